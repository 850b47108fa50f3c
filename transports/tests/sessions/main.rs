//! Hosts and guests in one process, over real loopback sockets.

mod every_path;
mod finding;
mod invitations;
mod resuming;
mod support;
