//! Getting through NATs: what one does to our socket, the probes that open it, and asking it nicely.

pub(crate) mod knocks;
pub(crate) mod mapping;
pub(crate) mod port_map;
pub(crate) mod probe;

use std::net::{Ipv4Addr, SocketAddrV4};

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

/// Whether `ip` can be one machine other than this one.
pub(crate) fn is_remote(ip: Ipv4Addr) -> bool {
    !(ip.is_loopback() || ip.is_link_local() || matches!(ip.octets()[0], 0 | 224..))
}

/// Whether `ip` can be a machine on the internet.
pub(crate) fn is_public(ip: Ipv4Addr) -> bool {
    let carrier_grade = matches!(ip.octets(), [100, 64..128, ..]);
    is_remote(ip) && !ip.is_private() && !carrier_grade
}
