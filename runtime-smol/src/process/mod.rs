//! The server process: starting it, and making sure that it ends.
