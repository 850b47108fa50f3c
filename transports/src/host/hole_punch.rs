//! The host's half of hole punching: answering punch requests with probes. [`crate::nat`] has the whole
//! exchange. Nothing here does I/O or reads a clock.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use crate::discovery::rendezvous::{GuestId, Keys, PunchRequest};
use crate::ip::{Scope, is_private};
use crate::link::Side;
use crate::nat::probe::{Prober, SEARCH_PROBES, Search};
use crate::nat::{Plan, SocketId, Transmit};
use crate::{Mapping, push_bounded};

/// When each of a guest's addresses is probed, until the guest answers.
const PROBE_TIMES_MS: [u64; 5] = [0, 100, 300, 700, 1500];
/// The lead that each of a guest's hop limits has over the next higher one. A port that was opened with too
/// high a limit can spoil our own mapping, so it is probed only if the lower ones get no answer.
const HOP_LIMIT_STAGGER: Duration = Duration::from_millis(150);
/// As long as a guest searches for the pool.
const POOL_TIME: Duration = Duration::from_secs(15);
/// A guest that reached us this recently needs no help.
const REACHED_GRACE: Duration = Duration::from_secs(2);
const MAX_GUESTS: usize = 256;

/// A ticket holder can name any address as its own, so the answers are rationed.
const RATION_PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Answer {
    Probes,
    Pool,
    Search,
}

impl Answer {
    /// How many there may be in a period: in all, and to one address.
    fn ration(self) -> (usize, usize) {
        match self {
            Self::Probes => (120, 48),
            Self::Pool => (48, 24),
            Self::Search => (8, 4),
        }
    }
}

pub(super) struct HolePuncher {
    scope: Scope,
    prober: Prober,
    rng: fastrand::Rng,
    /// Probes to come, and whom they are for.
    scheduled: Vec<(Instant, GuestId, Transmit)>,
    /// One search serves all the guests behind an address.
    searches: Vec<(Ipv4Addr, Search, Vec<GuestId>)>,
    pool_closes: Option<Instant>,
    /// The guests that we have opened the pool for, once for each time.
    pooled: VecDeque<GuestId>,
    reached: VecDeque<(Instant, GuestId)>,
    spent: VecDeque<(Instant, IpAddr, Answer)>,
    transmits: VecDeque<Transmit>,
}

impl HolePuncher {
    pub fn new(scope: Scope, keys: &Keys, rng: fastrand::Rng) -> Self {
        let (scheduled, searches, pool_closes, pooled, reached, spent, transmits) = Default::default();
        let prober = Prober::new(keys, Side::Host);
        Self { scope, prober, rng, scheduled, searches, pool_closes, pooled, reached, spent, transmits }
    }

    pub fn replace_keys(&mut self, keys: &Keys) {
        self.prober = Prober::new(keys, Side::Host);
    }

    pub fn handle_request(&mut self, now: Instant, mut request: PunchRequest, ours: Option<Mapping>) {
        let guest = request.guest;
        request.mappings.retain(|mapping| self.scope.contains(*mapping.address.ip()));
        let theirs = request.mappings.first().copied();
        // All of a guest's sockets are behind the same address, and the ration goes by that.
        request.mappings.retain(|it| theirs.is_some_and(|first| first.address.ip() == it.address.ip()));
        let ip = theirs.map_or(Ipv4Addr::UNSPECIFIED, |theirs| *theirs.address.ip());
        let has_reached = self.reached.iter().any(|(at, id)| *id == guest && now < *at + REACHED_GRACE);
        if has_reached || !self.afford(now, ip, Answer::Probes) {
            return;
        }

        self.scheduled.retain(|(_, id, _)| *id != guest);
        // Another LAN's addresses would be those of strangers on ours.
        let is_neighbour = ours.is_some_and(|ours| *ours.address.ip() == ip);
        for address in request.addresses {
            let is_lan = match address.ip().to_canonical() {
                IpAddr::V4(ip) => is_private(ip),
                IpAddr::V6(ip) => ip.is_unique_local(),
            };
            if self.scope.allows_peer(address) && (is_neighbour || !is_lan) {
                self.schedule(now, guest, SocketId::facing(address), address);
            }
        }
        let Some((ours, theirs)) = ours.zip(theirs) else { return };
        let Some(plan) = Plan::between(ours.nat, theirs.nat) else { return };
        for (rank, mapping) in (0..).zip(request.mappings).filter(|(_, mapping)| mapping.address.port() != 0)
        {
            self.schedule(now + HOP_LIMIT_STAGGER * rank, guest, SocketId::MAIN, mapping.address.into());
        }
        match plan {
            Plan::HostSearches => self.search(now, guest, ip),
            Plan::GuestSearches if self.afford(now, ip, Answer::Pool) => {
                let earlier = self.pooled.iter().filter(|id| **id == guest).count();
                self.transmits.extend(self.prober.open_pool(guest, theirs.address, earlier));
                self.pool_closes = Some(now + POOL_TIME);
                push_bounded(&mut self.pooled, guest, MAX_GUESTS);
            }
            Plan::GuestSearches | Plan::BothKnown => {}
        }
    }

    /// Returns whether the datagram was a guest's probe. That guest is then probed back, and nowhere else.
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        socket: SocketId,
        from: SocketAddr,
        datagram: &[u8],
    ) -> bool {
        let Some(guest) = self.prober.recognise(datagram) else { return false };
        self.scheduled.retain(|(_, id, _)| *id != guest);
        self.searches.retain_mut(|(.., guests)| {
            guests.retain(|id| *id != guest);
            !guests.is_empty()
        });
        // A search hits a socket only once, so the answer must not be lost. Other probes are repeated.
        match self.pooled.contains(&guest) && self.reached.iter().all(|(_, id)| *id != guest) {
            true => self.schedule(now, guest, socket, from),
            false => self.transmits.push_back(self.prober.probe(guest, socket, from)),
        }
        push_bounded(&mut self.reached, (now, guest), MAX_GUESTS);
        true
    }

    /// Returns whether the pool's time is over.
    pub fn handle_timeout(&mut self, now: Instant) -> bool {
        self.transmits.extend(self.scheduled.extract_if(.., |(at, ..)| *at <= now).map(|(.., probe)| probe));
        self.searches.retain_mut(|(_, search, _)| {
            self.transmits.extend(search.handle_timeout(now, &mut self.rng));
            search.poll_timeout().is_some()
        });
        self.pool_closes.take_if(|at| *at <= now).is_some()
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let searches = self.searches.iter().filter_map(|(_, search, _)| search.poll_timeout());
        self.scheduled.iter().map(|(at, ..)| *at).chain(searches).chain(self.pool_closes).min()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.transmits.pop_front()
    }

    fn schedule(&mut self, first: Instant, guest: GuestId, socket: SocketId, to: SocketAddr) {
        let probe = self.prober.probe(guest, socket, to);
        self.scheduled
            .extend(PROBE_TIMES_MS.map(|ms| (first + Duration::from_millis(ms), guest, probe.clone())));
    }

    fn search(&mut self, now: Instant, guest: GuestId, ip: Ipv4Addr) {
        if let Some((.., guests)) = self.searches.iter_mut().find(|(searched, ..)| *searched == ip) {
            guests.push(guest);
        } else if self.afford(now, ip, Answer::Search) {
            self.searches.push((ip, Search::new(now, &self.prober, guest, ip, SEARCH_PROBES), vec![guest]));
        }
    }

    /// Takes one `answer` from the ration, if there is one left.
    fn afford(&mut self, now: Instant, ip: Ipv4Addr, answer: Answer) -> bool {
        while self.spent.pop_front_if(|(at, ..)| *at + RATION_PERIOD <= now).is_some() {}
        let spent = self.spent.iter().filter(|(.., kind)| *kind == answer);
        let (all, each) = answer.ration();
        let is_affordable =
            spent.clone().count() < all && spent.filter(|(_, to, _)| *to == ip).count() < each;
        if is_affordable {
            self.spent.push_back((now, ip.into(), answer));
        }
        is_affordable
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Nat;
    use crate::discovery::rendezvous::HostKeys;

    fn mapping(address: &str, nat: Nat) -> Mapping {
        Mapping { address: address.parse().unwrap(), nat }
    }

    /// Where the probes go that a host behind a stable NAT sends for `requests`, which come 100 ms apart.
    fn probed(requests: impl Iterator<Item = (Mapping, Vec<SocketAddr>)>) -> Vec<SocketAddr> {
        let mut puncher =
            HolePuncher::new(Scope::Public, &HostKeys::generate().public, fastrand::Rng::with_seed(1));
        let mut now = Instant::now();
        for (guest, (theirs, addresses)) in (0u64..).zip(requests) {
            let request =
                PunchRequest { guest: guest.to_be_bytes(), record_seq: 0, mappings: vec![theirs], addresses };
            puncher.handle_request(now, request, Some(mapping("192.0.2.1:1", Nat::Stable)));
            now += Duration::from_millis(100);
        }
        while let Some(at) = puncher.poll_timeout() {
            puncher.handle_timeout(at);
        }
        std::iter::from_fn(|| puncher.poll_transmit()).map(|probe| probe.to).collect()
    }

    #[test]
    fn a_flood_of_requests_buys_only_a_ration_of_probes() {
        let flood = |machines: usize, port, nat| {
            let from = |index| mapping(&format!("203.0.113.{}:{port}", index % machines), nat);
            probed((0..500).map(|index| (from(index), Vec::new()))).len()
        };
        assert_eq!([flood(200, 9, Nat::Stable), flood(1, 9, Nat::Stable)], [120 * 5, 48 * 5]);
        assert_eq!(
            [flood(200, 0, Nat::Random), flood(1, 0, Nat::Random)],
            [8 * SEARCH_PROBES, SEARCH_PROBES]
        );
    }

    #[test]
    fn only_a_guest_behind_our_own_nat_can_aim_probes_at_our_lan_and_none_at_our_machine() {
        let named =
            ["10.0.0.1:9", "[fd00::1]:9", "[::ffff:10.0.0.1]:9", "127.0.0.1:9", "[::1]:9", "224.0.0.1:9"];
        let named = named.map(|address| address.parse().unwrap());
        let targets =
            |from| BTreeSet::from_iter(probed([(mapping(from, Nat::Stable), named.into())].into_iter()));
        assert_eq!(targets("203.0.113.1:9"), ["203.0.113.1:9".parse().unwrap()].into());
        assert_eq!(targets("10.0.0.1:9"), [].into());
        assert_eq!(
            targets("192.0.2.1:9"),
            ["192.0.2.1:9".parse().unwrap(), named[0], named[1], named[2]].into()
        );
    }
}
