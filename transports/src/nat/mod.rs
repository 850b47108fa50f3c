//! Getting through NATs and firewalls: address mappings, hole punching, and port mapping by UPnP.
//!
//! A NAT lets a packet in only from an address that the inside has sent to. To punch a hole, each side
//! learns its public address from DHT nodes and tells the other: the host in its record, the guest in a
//! punch request at the rendezvous. Then both send. The guest's first packets have a low hop limit, so that
//! they open its own NAT and die before the host's.
//!
//! ```text
//! guest                        rendezvous nodes                        host
//!   │── get ────────────────────────►│◄──────────────── get, once a second ──│
//!   │◄── our address, the mailbox ───│                                       │
//!   │── opening probes ──► ×         │                                       │
//!   │── put, with our request ──────►│── the mailbox ───────────────────────►│
//!   │◄────────────────────────────────────────────────────────────── probe ──│
//!   │── probe, and the QUIC handshake ──────────────────────────────────────►│
//! ```
//!
//! A NAT that picks a random port for each destination makes its side's port unknown. That side then opens
//! a pool of sockets, and the other probes random ports until it hits one (see [`Plan`]). The two halves are
//! `dial::hole_punch` and `host::hole_punch`.

pub(crate) mod mapping;
pub(crate) mod port_map;
pub(crate) mod probe;
pub(crate) mod sockets;

use std::net::{SocketAddr, SocketAddrV4};

/// The hop limits of opening probes, each on a socket of its own. A probe must pass all of our NATs, which
/// on a phone network may be many hops away. It must not reach the peer's: some routers remember a packet
/// that they did not ask for, and then give the peer another port than the one that we were told.
pub(crate) const HOP_LIMITS: [u8; 4] = [2, 4, 8, 16];

/// How a NAT chooses a socket's public port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nat {
    /// The same for every destination. No NAT at all looks the same.
    Stable = 1,
    /// Another for each destination.
    Random = 2,
    /// The DHT has only one node, which is too few to tell.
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

/// How the state machines, which hold no sockets, name one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SocketId {
    /// A guest has one for each of the [`HOP_LIMITS`]. A host has only the first.
    V4(usize),
    V6,
    /// Bound when it is first sent from.
    Pool(usize),
}

impl SocketId {
    /// The socket that talks to the rendezvous nodes.
    pub const MAIN: Self = Self::V4(0);

    pub fn facing(address: SocketAddr) -> Self {
        if address.is_ipv4() { Self::MAIN } else { Self::V6 }
    }
}

/// A datagram to send.
#[derive(Debug, Clone)]
pub(crate) struct Transmit {
    pub socket: SocketId,
    pub to: SocketAddr,
    pub bytes: Vec<u8>,
    /// For IPv4 only, since IPv6 has firewalls and no NATs.
    pub hop_limit: Option<u8>,
}

impl Transmit {
    pub fn new(socket: SocketId, to: impl Into<SocketAddr>, bytes: Vec<u8>) -> Self {
        Self { socket, to: to.into(), bytes, hop_limit: None }
    }
}
