//! Keeping a host findable: its record in the DHT, its rendezvous, and its answers to punch requests.
//!
//! Nothing here does I/O or reads a clock. After any `handle_*` call, drain [`Publisher::poll_action`], and
//! arrange for [`Publisher::handle_timeout`] at [`Publisher::poll_timeout`].
//!
//! Publishing goes in rounds. A round searches the DHT, which also reads back the `seq` that is there,
//! tries new rendezvous nodes if it is short of them, and then puts the record.
//!
//! ```text
//!        the record changed, is half an hour old, or has not been read back yet
//!   Idle ──────────────────────────────────► Searching ──► TryingNodes ──► Putting
//!     ▲─────────────── nobody answered ──────────┘                            │
//!     └───────────────────────────────────────────────────────────────────────┘
//! ```
//!
//! A changed record also goes straight to the rendezvous nodes, where guests that know us look first.
//! With invitations, this record is the one that they share, and [`Pointers`] keeps theirs.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use mainline::{Id, MutableItem};

use super::hole_punch::HolePuncher;
use super::pointers::{Listing, Pointers};
use super::poller::{Event, Poller};
use crate::discovery::client::PublishError;
use crate::discovery::direct_put::DirectPut;
use crate::discovery::record::{Ended, Record};
use crate::discovery::rendezvous::Sealed;
use crate::ip::Scope;
use crate::link::VERSION;
use crate::nat::{SocketId, Transmit};
use crate::{Identity, Mapping, Ticket, push_bounded};

/// Nodes may drop a record after two hours (BEP 44), and those that hold it come and go.
const REFRESH: Duration = Duration::from_secs(1800);
/// On a private DHT of fewer nodes than this, rounds are cheap, and a node that has restarted may be the
/// only one that a guest asks. So the record is put more often: when all is well, and when a node is missing.
const SMALL_DHT: usize = 10;
const SMALL_DHT_REFRESH: (Duration, Duration) = (Duration::from_secs(300), Duration::from_secs(15));
/// The pause before another round. It doubles for as long as rounds do not end well.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// A search that nobody answers costs next to nothing, so that pause stays short.
const OFFLINE_PAUSE: Duration = Duration::from_secs(5);
/// The longest pause while nodes answer and take no record.
const REFUSED_PAUSE: Duration = Duration::from_secs(120);
/// How long requests for the previous record are still answered.
const OLD_RECORD_GRACE: Duration = Duration::from_secs(60);
/// The least time between two changes of keys that ticket holders can force.
const REKEY_SPACING: Duration = Duration::from_secs(60);
/// The wall clock has jumped if it differs this much from our own count, as after a sleep.
const CLOCK_JUMP_MICROS: u64 = 60_000_000;
/// The first leap over a newer record that nodes hold and do not show us. It doubles each time.
const SEQ_LEAP_MICROS: i64 = 2 * 3_600_000_000;
const MAX_HOLDERS: usize = 32;
const MAX_SEEN_REQUESTS: usize = 4096;

pub(crate) struct Settings {
    /// Whose record to publish, until [`Publisher::set_listings`] says otherwise.
    pub identity: Identity,
    pub scope: Scope,
    pub relay: Option<String>,
    /// The port of the main socket.
    pub port: u16,
    /// False if the main socket is only for the DHT, because the host does not listen on IPv4.
    pub listens_on_main: bool,
}

#[derive(Debug)]
pub(crate) enum Action {
    Send(Transmit),
    /// Search for the record of `ticket` and, if `near` is given, for the nodes there. Then call `handle_search`.
    Search {
        ticket: Ticket,
        stalls: usize,
        near: Option<Id>,
    },
    /// Put the record on the nodes that the search found. Then call `handle_put`.
    Put(MutableItem),
    /// A round is over. With success, that many nodes took the record.
    Report(Result<usize, PublishError>),
    /// A guest has found this socket of the pool, and will dial it.
    Listen(SocketId),
    ClosePool,
    /// Keep this [`Listing::refused_from`] for the next run.
    KeepRefusedFrom(Ticket, Ipv4Addr),
}

/// What a search of the DHT brought.
#[derive(Debug, Default)]
pub(crate) struct Found {
    /// The highest `seq` among the copies of our record.
    pub seq: Option<i64>,
    /// The nodes where the record belongs.
    pub holders: Vec<SocketAddrV4>,
    /// The nodes where the mailbox belongs.
    pub candidates: Vec<SocketAddrV4>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Idle {
        until: Instant,
    },
    Searching,
    TryingNodes,
    Putting,
    /// The last record is on its way.
    Withdrawing,
}

/// The record in force.
struct Current {
    record: Record,
    sealed_at: Instant,
    copies: DirectPut,
}

pub(crate) struct Publisher {
    settings: Settings,
    addresses: Vec<SocketAddr>,
    /// A moment, and the wall clock then, in microseconds.
    clock: (Instant, i64),
    poller: Poller,
    puncher: HolePuncher,
    pointers: Pointers,
    phase: Phase,
    /// Rounds since the last that ended well.
    bad_rounds: u32,
    current: Option<Current>,
    /// The highest `seq` that is known to be taken.
    taken_seq: i64,
    /// The `seq` that was last put, and whether the latest search found that record.
    put_seq: Option<i64>,
    is_read_back: bool,
    /// Requests are answered if they name this `seq` or a later one. After the moment, only the current.
    oldest_valid: (i64, Instant),
    rekeyed_at: Option<Instant>,
    holders: VecDeque<SocketAddrV4>,
    /// The start of each request seen, which is its ephemeral key.
    seen: VecDeque<[u8; 16]>,
    requests_read: usize,
    actions: VecDeque<Action>,
}

impl Publisher {
    pub fn new(now: Instant, settings: Settings, mut rng: fastrand::Rng) -> Self {
        let poller = Poller::new(now, settings.scope, settings.port);
        Self {
            pointers: Pointers::new(settings.scope, rng.fork()),
            puncher: HolePuncher::new(settings.scope, &poller.keys().public, rng),
            poller,
            settings,
            addresses: Vec::new(),
            clock: (now, 0),
            phase: Phase::Idle { until: now },
            bad_rounds: 0,
            current: None,
            taken_seq: 0,
            put_seq: None,
            is_read_back: false,
            oldest_valid: (0, now),
            rekeyed_at: None,
            holders: VecDeque::new(),
            seen: VecDeque::new(),
            requests_read: 0,
            actions: VecDeque::new(),
        }
    }

    /// How nodes see the main socket.
    pub fn mapping(&self) -> Option<Mapping> {
        self.poller
            .mapping()
            .filter(|_| self.settings.listens_on_main && self.settings.scope != Scope::Loopback)
    }

    /// How many valid punch requests have arrived.
    pub fn requests_read(&self) -> usize {
        self.requests_read
    }

    /// Says where the host listens, and what the wall clock shows. Call it first, and every few seconds.
    pub fn handle_system(&mut self, now: Instant, addresses: Vec<SocketAddr>, unix_micros: i64) {
        if self.current.is_some() && self.wall_clock(now).abs_diff(unix_micros) > CLOCK_JUMP_MICROS {
            self.start_round_by(now);
            self.pointers.refresh(now, None);
        }
        (self.addresses, self.clock) = (addresses, (now, unix_micros));
        self.advance(now);
    }

    pub fn handle_search(&mut self, now: Instant, found: Result<Found, PublishError>) {
        if self.phase != Phase::Searching {
            return;
        }
        match found {
            Ok(found) if !found.holders.is_empty() => {
                self.is_read_back = self.put_seq.is_some() && found.seq >= self.put_seq;
                self.taken_seq = self.taken_seq.max(found.seq.unwrap_or(0));
                let nearest = found.holders.into_iter().take(MAX_HOLDERS).rev();
                for holder in nearest.filter(|node| self.settings.scope.allows_node(*node)) {
                    self.holders.retain(|known| *known != holder);
                    push_bounded(&mut self.holders, holder, MAX_HOLDERS);
                }
                self.pointers.set_seeds(self.holders.iter().copied().collect());
                self.poller.try_nodes(now, found.candidates);
                self.phase = Phase::TryingNodes;
            }
            Ok(_) => self.end_round(now, Err(PublishError::NoAnswer)),
            Err(error) => self.end_round(now, Err(error)),
        }
        self.advance(now);
    }

    pub fn handle_put(&mut self, now: Instant, outcome: Result<usize, PublishError>) {
        if self.phase != Phase::Putting {
            return;
        }
        if outcome == Err(PublishError::Superseded) {
            self.taken_seq = self.taken_seq.saturating_add(SEQ_LEAP_MICROS << self.bad_rounds.min(16));
        }
        if outcome.is_ok() {
            self.pointers.point_to(now, self.settings.identity.ticket());
        }
        self.end_round(now, outcome);
        self.advance(now);
    }

    pub fn handle_datagram(&mut self, now: Instant, socket: SocketId, from: SocketAddr, datagram: &[u8]) {
        if self.puncher.handle_datagram(now, socket, from, datagram) {
            self.actions.extend(matches!(socket, SocketId::Pool(_)).then_some(Action::Listen(socket)));
        } else if !self.poller.handle_datagram(now, from, datagram)
            && !self.pointers.handle_datagram(now, from, datagram)
            && let Some(current) = &mut self.current
        {
            current.copies.handle_datagram(now, from, datagram);
        }
        self.advance(now);
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.poller.handle_timeout(now);
        self.pointers.handle_timeout(now);
        if self.puncher.handle_timeout(now) {
            self.actions.push_back(Action::ClosePool);
        }
        if let Some(current) = &mut self.current {
            current.copies.handle_timeout(now);
        }
        if matches!(self.phase, Phase::Idle { until } if until <= now) {
            self.phase = Phase::Searching;
            self.actions.push_back(Action::Search {
                ticket: self.settings.identity.ticket(),
                stalls: self.bad_rounds as usize,
                near: self.poller.wanted_near(),
            });
        }
        self.advance(now);
    }

    /// Publishes as `shared` from now on, and keeps a record for each of `listings`. Nothing more is written
    /// under the previous identity, so call this before [`replace_keys`](Self::replace_keys).
    pub fn set_listings(&mut self, now: Instant, shared: Identity, listings: Vec<Listing>) {
        if self.phase == Phase::Withdrawing {
            return;
        }
        let has_moved = shared.ticket() != self.settings.identity.ticket();
        self.pointers.set_listings(now, listings, has_moved);
        if has_moved {
            self.settings.identity = shared;
            (self.phase, self.bad_rounds, self.put_seq) = (Phase::Idle { until: now }, 0, None);
            self.holders.clear();
            if self.current.is_some() {
                self.seal(now, self.record());
            }
        }
        self.advance(now);
    }

    /// Replaces the rendezvous keys. Whoever cannot read the next record can no longer ask for a punch.
    pub fn replace_keys(&mut self, now: Instant) {
        self.rekeyed_at = Some(now);
        self.poller.replace_keys(now);
        self.puncher.replace_keys(&self.poller.keys().public);
        self.advance(now);
    }

    /// Writes the last record, which tells guests that the share has ended.
    pub fn withdraw(&mut self, now: Instant, ended: Ended) {
        self.phase = Phase::Withdrawing;
        if self.current.is_some() {
            let holders = std::mem::take(&mut self.holders);
            let copies = self.seal(now, Record { ended: Some(ended), ..Record::default() });
            holders.into_iter().for_each(|holder| copies.store_on(now, holder));
        }
    }

    /// Whether the last record is out.
    pub fn has_withdrawn(&self) -> bool {
        self.phase == Phase::Withdrawing
            && self.current.as_ref().is_none_or(|current| current.copies.is_done())
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        let kept =
            self.pointers.poll_refusal_written().map(|(ticket, ip)| Action::KeepRefusedFrom(ticket, ip));
        kept.or_else(|| self.actions.pop_front()).or_else(|| {
            let transmit = self.puncher.poll_transmit().or_else(|| self.poller.poll_transmit());
            let transmit = transmit.or_else(|| self.current.as_mut()?.copies.poll_transmit());
            transmit.or_else(|| self.pointers.poll_transmit()).map(Action::Send)
        })
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let round = if let Phase::Idle { until } = self.phase { Some(until) } else { None };
        let copies = self.current.as_ref().and_then(|current| current.copies.poll_timeout());
        [round, copies, self.poller.poll_timeout(), self.puncher.poll_timeout(), self.pointers.poll_timeout()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Does whatever the last input has made possible.
    fn advance(&mut self, now: Instant) {
        while let Some(event) = self.poller.poll_event() {
            match event {
                _ if self.phase == Phase::Withdrawing => {}
                Event::Requests(requests) => requests.iter().for_each(|sealed| self.answer(now, sealed)),
                Event::Forgot(node) => {
                    self.current.iter_mut().for_each(|it| it.copies.store_on(now, node));
                    self.pointers.refresh(now, Some(node));
                }
                Event::Lost => self.start_round_by(now),
                Event::Jammed if self.rekeyed_at.is_some_and(|at| now < at + REKEY_SPACING) => {}
                Event::Jammed => self.replace_keys(now),
            }
        }
        let public_ip = self.poller.mapping().map(|mapping| *mapping.address.ip());
        self.pointers.advance(now, self.wall_clock(now), public_ip);
        let is_due = self.phase == Phase::TryingNodes && !self.poller.is_trying_nodes();
        if self.phase == Phase::Withdrawing || (self.current.is_none() && !is_due) {
            return;
        }
        let record = self.record();
        let is_stale = |current: &Current| {
            let is_old = now >= current.sealed_at + REFRESH || current.copies.item.seq() < self.taken_seq;
            current.record != record || (is_due && is_old)
        };
        if self.current.as_ref().is_none_or(is_stale) {
            self.seal(now, record);
            self.start_round_by(now + FIRST_PAUSE);
        }
        if let Some(current) = self.current.as_ref().filter(|_| is_due) {
            (self.phase, self.put_seq) = (Phase::Putting, Some(current.copies.item.seq()));
            self.actions.push_back(Action::Put(current.copies.item.clone()));
        }
    }

    fn record(&self) -> Record {
        Record {
            addresses: self.addresses.clone(),
            mapping: self.mapping(),
            rendezvous: self.poller.rendezvous(),
            relay: self.settings.relay.clone(),
            link_version: Some(VERSION),
            ..Record::default()
        }
    }

    /// Makes `record` the current one, and sends it to the rendezvous nodes.
    fn seal(&mut self, now: Instant, record: Record) -> &mut DirectPut {
        // By the wall clock, so that it supersedes an earlier run's record even if the search missed that.
        self.taken_seq = self.wall_clock(now).max(self.taken_seq.saturating_add(1));
        let mut copies = DirectPut::new(record.seal(&self.settings.identity, self.taken_seq));
        self.poller.rendezvous().iter().flat_map(|it| &it.nodes).for_each(|node| copies.store_on(now, *node));
        self.oldest_valid = (self.oldest_valid_seq(now), now + OLD_RECORD_GRACE);
        &mut self.current.insert(Current { record, sealed_at: now, copies }).copies
    }

    fn answer(&mut self, now: Instant, sealed: &Sealed) {
        let Some(id) = sealed.first_chunk().filter(|id| !self.seen.contains(id)) else { return };
        push_bounded(&mut self.seen, *id, MAX_SEEN_REQUESTS);
        let request = self.poller.keys().open(sealed);
        if let Some(request) = request.filter(|request| request.record_seq >= self.oldest_valid_seq(now)) {
            self.requests_read += 1;
            self.poller.expect_guests(now);
            self.puncher.handle_request(now, request, self.mapping());
        }
    }

    fn oldest_valid_seq(&self, now: Instant) -> i64 {
        match &self.current {
            Some(current) if now >= self.oldest_valid.1 => current.copies.item.seq(),
            _ => self.oldest_valid.0,
        }
    }

    fn start_round_by(&mut self, at: Instant) {
        if let Phase::Idle { until } = &mut self.phase {
            *until = at.min(*until);
        }
    }

    fn end_round(&mut self, now: Instant, outcome: Result<usize, PublishError>) {
        let is_current = self.current.as_ref().map(|current| current.copies.item.seq()) == self.put_seq;
        let is_good = outcome.is_ok() && self.is_read_back && self.poller.has_enough_nodes();
        let is_small = self.settings.scope != Scope::Public && self.holders.len() < SMALL_DHT;
        let longest = match outcome {
            Ok(_) if !is_current => FIRST_PAUSE,
            Ok(_) if is_small && is_good => SMALL_DHT_REFRESH.0,
            Ok(_) if is_small => SMALL_DHT_REFRESH.1,
            Ok(_) | Err(PublishError::Superseded) => REFRESH,
            Err(PublishError::NotStored) => REFUSED_PAUSE,
            Err(_) => OFFLINE_PAUSE,
        };
        let pause = if is_good { longest } else { longest.min(FIRST_PAUSE * 2u32.pow(self.bad_rounds)) };
        // Rounds while offline do not count, or the first pause after a long outage would be long too.
        self.bad_rounds = if is_good { 0 } else { self.bad_rounds + u32::from(pause < longest) };
        self.phase = Phase::Idle { until: now + pause };
        self.actions.push_back(Action::Report(outcome));
    }

    fn wall_clock(&self, now: Instant) -> i64 {
        self.clock.1 + (now - self.clock.0).as_micros() as i64
    }
}
