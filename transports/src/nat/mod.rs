//! Getting through NATs: address mappings, hole punching, and port mapping by UPnP.

pub(crate) mod mapping;
pub(crate) mod port_map;
pub(crate) mod probe;
pub(crate) mod punch_requests;

use std::net::SocketAddrV4;

/// How a NAT chooses a socket's public port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nat {
    /// The same for every destination. No NAT at all looks the same.
    Stable = 1,
    /// Another for each destination.
    Random = 2,
    /// Only one node answered, which is too few to tell.
    Unknown = 0,
}

/// How a socket looks from outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mapping {
    /// Its public address. Behind a [`Nat::Random`] the port is 0.
    pub address: SocketAddrV4,
    /// The kind of NAT.
    pub nat: Nat,
}

/// A guest that has no port to announce, and wants the host to search for one, announces one below this.
pub(crate) const FIRST_REAL_PORT: u16 = 1024;

/// Who has to search for whose port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plan {
    BothKnown,
    GuestSearches,
    HostSearches,
}

impl Plan {
    /// `None` if both ports are random: the odds of a hit are too poor.
    pub fn between(host: Nat, guest: Nat) -> Option<Self> {
        match (host, guest) {
            (Nat::Random, Nat::Random) => None,
            (Nat::Stable, Nat::Stable) => Some(Self::BothKnown),
            (Nat::Random, _) | (Nat::Unknown, Nat::Stable) => Some(Self::GuestSearches),
            (_, Nat::Random | Nat::Unknown) => Some(Self::HostSearches),
        }
    }
}
