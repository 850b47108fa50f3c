//! The guest's half of hole punching: open our own NAT, leave a request, and dial wherever the host's probe
//! comes from. [`crate::nat`] has the whole exchange. Nothing here does I/O or reads a clock.
//!
//! It works in rounds, each of which asks again what our addresses are and leaves a new request. All
//! sockets keep listening through all rounds, so a late probe is as good as an early one.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use ed25519_dalek::VerifyingKey;
use mainline::MutableItem;

use super::requester::{Ports, Requester};
use crate::discovery::record::Record;
use crate::discovery::rendezvous::{GuestId, Keys, MAX_GUEST_ADDRESSES, MAX_NODES, PunchRequest};
use crate::ip::Scope;
use crate::link::Side;
use crate::nat::probe::{Prober, SEARCH_PROBES, Search};
use crate::nat::{HOP_LIMITS, Plan, SocketId, Transmit};
use crate::{Nat, random};

/// A request costs the DHT and the host something, so a direct dial gets its chance first.
const HEAD_START: Duration = Duration::from_millis(150);
/// If some of our public addresses are still unknown by then, a request goes out without them.
const MAPPING_TIMEOUT: Duration = Duration::from_millis(600);
/// The length of each round, the last for good. A request stays in the mailbox, so there is no hurry.
const ROUND_SECONDS: [u64; 3] = [3, 6, 10];
/// The length of a round in which no node answers, which costs them nothing.
const OFFLINE_ROUND: Duration = Duration::from_secs(2);
/// Between repeats of the opening probes, and between looks for a newer record.
const TICK: Duration = Duration::from_secs(1);
/// A machine with containers has many LAN addresses, which must leave room for IPv6.
const MAX_LAN_ADDRESSES: usize = 3;
const MAX_HOLES: usize = 16;

/// The guest's sockets, and its machine's addresses.
#[derive(Debug, Clone, Default)]
pub(crate) struct Local {
    pub ports: Ports,
    pub ipv6_port: Option<u16>,
    pub interfaces: Vec<IpAddr>,
}

/// What a datagram brought.
pub(super) enum Outcome {
    /// The host's probe got through, so the host can be dialled from that socket.
    Hole(SocketId, SocketAddr),
    Record(MutableItem),
}

pub(super) struct HolePunch {
    id: GuestId,
    keys: Keys,
    prober: Prober,
    requester: Requester,
    rng: fastrand::Rng,
    pub local: Local,
    host: Record,
    host_seq: i64,
    began: Instant,
    round_began: Instant,
    /// Rounds in which nodes answered, and ticks.
    rounds: usize,
    ticks: u32,
    /// The next moment at which the request may become due.
    next_check: Option<Instant>,
    next_tick: Instant,
    /// What this round has asked for.
    posted: Option<PunchRequest>,
    search: Option<Search>,
    holes: Vec<(SocketId, SocketAddr)>,
    transmits: VecDeque<Transmit>,
}

impl HolePunch {
    /// `None` if the record names no rendezvous.
    pub fn new(
        now: Instant,
        scope: Scope,
        record_key: VerifyingKey,
        (host_seq, host): (i64, Record),
        local: Local,
        mut rng: fastrand::Rng,
    ) -> Option<Self> {
        let rendezvous = host.rendezvous.as_ref()?;
        let mut requester = Requester::new(scope, rendezvous, record_key, local.ports, rng.fork());
        requester.read_all(now);
        Some(Self {
            id: random(),
            keys: rendezvous.keys,
            prober: Prober::new(&rendezvous.keys, Side::Guest),
            requester,
            rng,
            local,
            host,
            host_seq,
            began: now,
            round_began: now,
            rounds: 0,
            ticks: 0,
            next_check: Some(now + HEAD_START),
            next_tick: now + TICK,
            posted: None,
            search: None,
            holes: Vec::new(),
            transmits: VecDeque::new(),
        })
    }

    /// Asks all the nodes for a newer record, because ours is from an earlier connection.
    pub fn refresh_record(&mut self, now: Instant) {
        self.requester.get_record(now, self.host_seq, MAX_NODES);
    }

    /// Goes on with a newer record. Returns false if that has another rendezvous.
    pub fn follow(&mut self, now: Instant, seq: i64, host: &Record) -> bool {
        let is_same = host.rendezvous == self.host.rendezvous;
        if is_same {
            (self.host_seq, self.host) = (seq, host.clone());
            self.advance(now);
        }
        is_same
    }

    pub fn is_request_stored(&self) -> bool {
        self.requester.is_stored
    }

    pub fn has_two_random_nats(&self) -> bool {
        self.host.mapping.is_some() && !self.requester.mappings().is_empty() && self.plan().is_none()
    }

    pub fn handle_datagram(
        &mut self,
        now: Instant,
        socket: SocketId,
        from: SocketAddr,
        datagram: &[u8],
    ) -> Option<Outcome> {
        if self.prober.recognise(datagram).is_none() {
            let record = self.requester.handle_datagram(now, from, datagram);
            self.advance(now);
            return record.map(Outcome::Record);
        }
        // The host stops probing for us once it hears this. It answers each probe, so we answer only once.
        if !self.holes.contains(&(socket, from)) && self.holes.len() < MAX_HOLES {
            self.holes.push((socket, from));
            self.transmits.push_back(self.prober.probe(self.id, socket, from));
        }
        self.search = None;
        Some(Outcome::Hole(socket, from))
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.requester.handle_timeout(now);
        if let Some(search) = &mut self.search {
            self.transmits.extend(search.handle_timeout(now, &mut self.rng));
        }
        if self.next_check.take_if(|at| *at <= now).is_some() {
            self.next_check = Some(self.round_began + MAPPING_TIMEOUT).filter(|at| now < *at);
        }
        if now >= self.round_ends() {
            self.rounds += usize::from(self.requester.is_answered);
            (self.round_began, self.posted, self.next_check) = (now, None, Some(now + MAPPING_TIMEOUT));
            self.requester.read_all(now);
        }
        if now >= self.next_tick {
            (self.ticks, self.next_tick) = (self.ticks + 1, now + TICK);
            self.open();
            if self.ticks <= 4 || self.ticks.is_multiple_of(3) {
                self.requester.get_record(now, self.host_seq, 1);
            }
        }
        self.advance(now);
    }

    pub fn poll_timeout(&self) -> Instant {
        let search = self.search.as_ref().and_then(Search::poll_timeout);
        let others = [search, self.next_check, self.requester.poll_timeout()].into_iter().flatten();
        others.fold(self.next_tick.min(self.round_ends()), Instant::min)
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        // Our NAT must be open before the request can bring a probe to it.
        self.transmits.pop_front().or_else(|| self.requester.poll_transmit())
    }

    /// Leaves a request once there is something to say, and another whenever that changes.
    fn advance(&mut self, now: Instant) {
        let request = self.request();
        // Each write costs four packets, so a request is not sent again for every port that turns up.
        let is_partial = match request.mappings[..] {
            [main, ..] => main.nat == Nat::Stable && request.mappings.len() < HOP_LIMITS.len(),
            [] => true,
        };
        let is_news = |posted: &PunchRequest| {
            posted.record_seq != request.record_seq || posted.mappings.first() != request.mappings.first()
        };
        let can_wait = is_partial
            && (now < self.round_began + MAPPING_TIMEOUT
                || self.posted.as_ref().is_some_and(|it| !is_news(it)));
        let is_ready = self.requester.is_answered && now >= self.began + HEAD_START && !can_wait;
        if is_ready && self.posted.as_ref() != Some(&request) {
            self.keys.seal(&request).into_iter().for_each(|sealed| self.requester.post(now, sealed));
            self.posted = Some(request);
            self.open();
            match self.plan().zip(self.host.mapping) {
                Some((Plan::HostSearches, host)) => {
                    self.transmits.extend(self.prober.open_pool(self.id, host.address, self.rounds));
                }
                // The first part of the search passes before the host has read the request.
                Some((Plan::GuestSearches, host)) => {
                    let probes = SEARCH_PROBES * 3 / 2;
                    self.search = Some(Search::new(now, &self.prober, self.id, *host.address.ip(), probes));
                }
                _ => self.search = None,
            }
        }
        self.requester.write(now);
    }

    fn request(&self) -> PunchRequest {
        let Local { ports, ipv6_port, interfaces } = &self.local;
        let ipv4 = interfaces.iter().filter(|ip| ip.is_ipv4()).map(|ip| SocketAddr::new(*ip, ports[0]));
        let ipv6 = interfaces
            .iter()
            .filter(|ip| ip.is_ipv6())
            .filter_map(|ip| Some(SocketAddr::new(*ip, (*ipv6_port)?)));
        let addresses = ipv4.take(MAX_LAN_ADDRESSES).chain(ipv6).take(MAX_GUEST_ADDRESSES).collect();
        PunchRequest {
            guest: self.id,
            record_seq: self.host_seq,
            mappings: self.requester.mappings(),
            addresses,
        }
    }

    /// Opens our NATs and firewalls to the host's addresses, once we have asked it to probe us.
    fn open(&mut self) {
        let Some(ours) = self.posted.as_ref().map(|request| request.mappings.first()) else { return };
        let probe = |socket, to| self.prober.probe(self.id, socket, to);
        let host = self.host.mapping.map(|mapping| mapping.address);
        let is_neighbour = host.zip(ours).is_some_and(|(host, ours)| host.ip() == ours.address.ip());
        let own = self.host.addresses.iter().filter(|address| address.is_ipv6() || is_neighbour);
        self.transmits.extend(own.map(|address| probe(SocketId::facing(*address), *address)));
        if let Some(host) = host.filter(|host| host.port() != 0) {
            let open = |(index, limit)| Transmit {
                hop_limit: Some(limit),
                ..probe(SocketId::V4(index), host.into())
            };
            self.transmits.extend(HOP_LIMITS.into_iter().enumerate().map(open));
        }
    }

    fn plan(&self) -> Option<Plan> {
        Plan::between(self.host.mapping?.nat, self.requester.mappings().first()?.nat)
    }

    fn round_ends(&self) -> Instant {
        let length = Duration::from_secs(ROUND_SECONDS[self.rounds.min(ROUND_SECONDS.len() - 1)]);
        self.round_began + if self.requester.is_answered { length } else { OFFLINE_ROUND }
    }
}
