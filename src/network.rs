//! The flags that say how a host and its guests find each other.
