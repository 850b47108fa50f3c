//! Confining the server process.
