//! The ways to a host that a race tries, and how each can fail.

use std::net::SocketAddr;

use crate::ip::Scope;
use crate::nat::SocketId;

/// One way to try.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Route {
    Direct(SocketAddr),
    /// From the socket that the host's probe reached.
    Punched(SocketId, SocketAddr),
    /// With a scope if the name came from the record: its addresses must then fit that.
    Relay(String, Option<Scope>),
    Memory,
}

/// Why an attempt brought no session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Failure {
    /// Something answered that does not have the ticket's key.
    WrongHost,
    /// The host proved itself, and then did not answer our hello.
    NoWelcome,
    Other(String),
}
