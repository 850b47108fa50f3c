//! Authenticated peer-to-peer sessions, found by a ticket.

pub mod reactor;
