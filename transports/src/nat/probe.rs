//! Probes: tiny datagrams that open a NAT from inside, or find an opening from outside.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use ring::hmac;

use super::{SocketId, Transmit};
use crate::discovery::rendezvous::{GuestId, Keys};
use crate::link::Side;

/// With this many sockets in a pool, [`SEARCH_PROBES`] random ports hit one 99.7% of the time.
const POOL_SIZE: usize = 256;
/// The hop limits of a pool's opening probes, in turn. Most are high enough for a phone network.
const POOL_HOP_LIMITS: [u8; 6] = [8, 8, 4, 8, 8, 2];
pub(crate) const SEARCH_PROBES: usize = 1500;
/// 200 probes a second, in bursts of four.
const SEARCH_BURST: usize = 4;
const SEARCH_PAUSE: Duration = Duration::from_millis(20);
/// NATs pick their random ports from here up.
const FIRST_PORT: u16 = 1024;

/// Makes one side's probes, and knows the other's. A probe is a zero, a guest's id and its HMAC.
pub(crate) struct Prober {
    ours: hmac::Key,
    theirs: hmac::Key,
}

impl Prober {
    pub fn new(keys: &Keys, side: Side) -> Self {
        let [host, guest] =
            ["host probe", "guest probe"].map(|label| hmac::Key::new(hmac::HMAC_SHA256, &keys.secret(label)));
        match side {
            Side::Host => Self { ours: host, theirs: guest },
            Side::Guest => Self { ours: guest, theirs: host },
        }
    }

    /// The guest that `datagram` is about, if it is a probe of the other side.
    pub fn recognise(&self, datagram: &[u8]) -> Option<GuestId> {
        let (guest, tag) = datagram.strip_prefix(&[0])?.split_first_chunk()?;
        hmac::verify(&self.theirs, guest, tag).ok().map(|()| *guest)
    }

    /// A probe that goes all the way.
    pub fn probe(&self, guest: GuestId, socket: SocketId, to: impl Into<SocketAddr>) -> Transmit {
        Transmit::new(socket, to, [&[0], &guest[..], hmac::sign(&self.ours, &guest).as_ref()].concat())
    }

    /// The probes that give each socket of the pool its own random port on our NAT, open to `to`.
    pub fn open_pool(&self, guest: GuestId, to: SocketAddrV4, earlier_attempts: usize) -> Vec<Transmit> {
        let probe = self.probe(guest, SocketId::MAIN, to);
        // If the first attempts found nothing, our NAT may be farther away.
        let limits = POOL_HOP_LIMITS.map(|limit| if earlier_attempts >= 2 { limit * 2 } else { limit });
        let open = |(index, limit)| Transmit {
            socket: SocketId::Pool(index),
            hop_limit: Some(limit),
            ..probe.clone()
        };
        limits.into_iter().cycle().take(POOL_SIZE).enumerate().map(open).collect()
    }
}

/// Probes to random ports of one address, in the hope of hitting a socket of its pool.
pub(crate) struct Search {
    probe: Transmit,
    left: usize,
    next_at: Instant,
}

impl Search {
    pub fn new(now: Instant, prober: &Prober, guest: GuestId, ip: Ipv4Addr, probes: usize) -> Self {
        Self { probe: prober.probe(guest, SocketId::MAIN, (ip, 0)), left: probes, next_at: now }
    }

    /// The probes that are due.
    pub fn handle_timeout(&mut self, now: Instant, rng: &mut fastrand::Rng) -> Vec<Transmit> {
        if now < self.next_at {
            return Vec::new();
        }
        let count = self.left.min(SEARCH_BURST);
        (self.left, self.next_at) = (self.left - count, (self.next_at + SEARCH_PAUSE).max(now));
        let aim =
            |_| Transmit { to: (self.probe.to.ip(), rng.u16(FIRST_PORT..)).into(), ..self.probe.clone() };
        (0..count).map(aim).collect()
    }

    /// `None` once the search is over.
    pub fn poll_timeout(&self) -> Option<Instant> {
        (self.left > 0).then_some(self.next_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discovery::rendezvous::HostKeys;

    #[test]
    fn a_probe_counts_only_from_the_other_side_of_the_same_rendezvous() {
        let keys = HostKeys::generate().public;
        let (host, guest) = (Prober::new(&keys, Side::Host), Prober::new(&keys, Side::Guest));
        let from = |prober: &Prober| prober.probe([7; 8], SocketId::MAIN, ([192, 0, 2, 1], 9)).bytes;
        assert_eq!([guest.recognise(&from(&host)), host.recognise(&from(&guest))], [Some([7; 8]); 2]);
        assert_eq!(guest.recognise(&from(&guest)), None);
        assert_eq!(guest.recognise(&from(&Prober::new(&HostKeys::generate().public, Side::Host))), None);
    }
}
