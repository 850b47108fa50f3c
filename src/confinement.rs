//! The flags that confine the server and set its environment.
