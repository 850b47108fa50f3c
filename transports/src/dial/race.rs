//! Trying every route to a host at once, and again, until the caller has a connection that it likes.
//!
//! Nothing here does I/O or reads a clock. After any `handle_*` call, drain [`Race::poll_action`], and
//! arrange for [`Race::handle_timeout`] at [`Race::poll_timeout`].
//!
//! ```text
//!   flags, the cache ──────────────────────┬─► direct dials ─┐
//!   DHT search, rendezvous ──► the record ─┼─► the relay ────┼─► a connection
//!                                          └─► hole punch ───┘
//! ```
//!
//! An invitation's own record only points to the one with the addresses. The pointer may change, so both are
//! searched for.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ed25519_dalek::VerifyingKey;
use mainline::MutableItem;

use super::hole_punch::{HolePunch, Local, Outcome};
use super::progress::{Lookup, Progress, Punch};
use super::route::{Failure, Route};
use crate::discovery::record::{Record, Refusal};
use crate::ip::Scope;
use crate::nat::{SocketId, Transmit};
use crate::ticket::Purpose;
use crate::timer::backoff;
use crate::{CloseReason, Ticket};

/// The shortest pauses before a route is tried again.
const REDIAL: Duration = Duration::from_millis(100);
const REDIAL_RELAY: Duration = Duration::from_millis(500);
const REDIAL_WRONG_HOST: Duration = Duration::from_millis(800);
/// The host may get through to several of our sockets. One handshake gets this long before the next starts.
const HOLE_STAGGER: Duration = Duration::from_millis(500);
/// Between the starts of two searches. A slow one is not waited for, since it may have stalled.
const SEARCH_SPACING: (Duration, Duration) = (Duration::from_millis(1500), Duration::from_secs(10));
/// The same once the record is known, when a search only shows whether the host has restarted.
const RESEARCH_SPACING: Duration = Duration::from_secs(5);
/// A record that says "stopped for now", or names another link version, is believed only after this many
/// searches have ended with nothing newer.
const SEARCHES_TO_BELIEVE_OBSTACLE: usize = 2;
/// The second of those searches waits this long, for a share that is restarting at this very moment.
const RESTART_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) enum Action {
    Send(Transmit),
    /// Search the DHT for these tickets' records. Call `handle_record` for each copy, and then
    /// `handle_search_end`.
    Search {
        tickets: Vec<Ticket>,
        stalls: usize,
    },
    /// Make one attempt. Call `handle_failure` unless it ends the race.
    Connect(Route),
    /// This record of the ticket is the newest so far, and worth keeping for the next race.
    Keep(Ticket, MutableItem),
    /// Going on is pointless. With no reason, [`Race::progress`] says why.
    GiveUp(Option<CloseReason>),
}

pub(crate) struct Settings {
    pub ticket: Ticket,
    /// `None` if there is no DHT.
    pub scope: Option<Scope>,
    /// The routes that are known without a record.
    pub routes: Vec<Route>,
    /// The record of an earlier race.
    pub record: Option<MutableItem>,
    /// The record that it pointed to.
    pub shared_record: Option<MutableItem>,
    /// `None` for a race without hole punching.
    pub local: Option<Local>,
    /// Whether to wait for a share that has stopped and may return.
    pub awaits_restart: bool,
}

/// A record that we look for.
struct Source {
    ticket: Ticket,
    key: VerifyingKey,
    /// The highest `seq` from the network. An earlier race's record does not count: it may be from before
    /// the host's clock was set back.
    newest: Option<i64>,
}

impl Source {
    fn new(ticket: Ticket) -> Self {
        Self { ticket, key: ticket.blinded(Purpose::Record), newest: None }
    }
}

pub(crate) struct Race {
    settings: Settings,
    rng: fastrand::Rng,
    began: Instant,
    record: Record,
    own: Source,
    /// Where our own record points.
    shared: Option<Source>,
    /// Whose record the punch goes by.
    followed: Ticket,
    /// When each route is next tried. `None` while an attempt runs.
    routes: BTreeMap<Route, Option<Instant>>,
    uses_relays: bool,
    punch: Option<HolePunch>,
    next_hole_at: Instant,
    next_search: Option<Instant>,
    /// Searches started since a record last arrived, and searches ended since a newer one did.
    stalls: usize,
    searches_ended: usize,
    progress: Progress,
    actions: VecDeque<Action>,
}

impl Race {
    pub fn new(now: Instant, mut settings: Settings, rng: fastrand::Rng) -> Self {
        let (mut earlier, earlier_shared) = (settings.record.take(), settings.shared_record.take());
        let mut race = Self {
            rng,
            began: now,
            record: Record::default(),
            own: Source::new(settings.ticket),
            shared: None,
            followed: settings.ticket,
            routes: BTreeMap::new(),
            uses_relays: true,
            punch: None,
            next_hole_at: now,
            next_search: settings.scope.map(|_| now),
            stalls: 0,
            searches_ended: 0,
            progress: Progress::new(settings.scope.is_some()),
            actions: VecDeque::new(),
            settings,
        };
        if let Some(own) = earlier.as_ref().and_then(|item| race.open(item)) {
            // A host does not keep a refusal in the DHT for ever. It holds unless a search finds better.
            race.progress.obstacle = own.refusal.map(Refusal::reason);
            race.shared = own.pointer.map(Source::new);
            earlier = if race.shared.is_some() { earlier_shared } else { earlier };
        }
        if let Some(item) = earlier
            && let Some(record) = race.open(&item).filter(|record| record.ended.is_none())
        {
            race.follow(now, item.seq(), record);
            race.punch.iter_mut().for_each(|punch| punch.refresh_record(now));
        }
        race.update_routes(now);
        race.handle_timeout(now);
        race
    }

    /// How far the race has got.
    pub fn progress(&self) -> Progress {
        let punch = match &self.punch {
            Some(punch) if punch.has_two_random_nats() => Punch::TwoRandomNats,
            Some(punch) if punch.is_request_stored() => Punch::Requested,
            Some(_) => Punch::NotStored,
            None => Punch::Unused,
        };
        Progress { punch, ..self.progress.clone() }
    }

    /// Looks only for direct paths from now on, because the caller has a relayed one.
    pub fn stop_relays(&mut self) {
        self.uses_relays = false;
        self.routes.retain(|route, _| !matches!(route, Route::Relay(..)));
        self.actions.retain(|action| !matches!(action, Action::Connect(Route::Relay(..))));
    }

    /// Says what this machine's addresses are now.
    pub fn handle_interfaces(&mut self, interfaces: &[std::net::IpAddr]) {
        for local in self.settings.local.iter_mut().chain(self.punch.as_mut().map(|punch| &mut punch.local)) {
            local.interfaces = interfaces.into();
        }
    }

    /// Takes a copy of the record, whose signature has been checked.
    pub fn handle_record(&mut self, now: Instant, item: MutableItem) {
        if item.key() == self.source().key.as_bytes() {
            self.stalls = 0;
        }
        let Some(record) = self.open(&item) else { return };
        let is_own = item.key() == self.own.key.as_bytes();
        let source = self.shared.as_mut().filter(|_| !is_own).unwrap_or(&mut self.own);
        if Some(item.seq()) <= source.newest {
            return;
        }
        let is_first = source.newest.replace(item.seq()).is_none();
        self.actions.push_back(Action::Keep(source.ticket, item.clone()));
        if is_own && let Some(shared) = record.pointer {
            return self.follow_pointer(shared);
        }
        self.shared.take_if(|_| is_own);
        if is_first {
            self.next_search = Some(now + RESEARCH_SPACING);
        }
        self.searches_ended = 0;
        self.progress.handle_record(&record);
        self.follow(now, item.seq(), record);
        match &self.progress.obstacle {
            Some(
                reason @ (CloseReason::Stopped { may_return: false }
                | CloseReason::Revoked
                | CloseReason::InvitationExpired),
            ) => {
                self.actions.push_back(Action::GiveUp(Some(reason.clone())));
            }
            // This may be an old copy on a node that the restarted host did not reach. Ask another client.
            Some(_) if !self.settings.awaits_restart => {
                self.next_search = Some(now.max(self.began + RESTART_GRACE))
            }
            _ => {}
        }
    }

    pub fn handle_search_end(&mut self, tickets: &[Ticket], any_node_answered: bool) {
        if !any_node_answered || !tickets.contains(&self.source().ticket) {
            return;
        }
        self.progress.lookup = self.progress.lookup.max(Lookup::NoRecord);
        self.searches_ended += 1;
        if let Some(reason) = &self.progress.obstacle
            && self.searches_ended >= SEARCHES_TO_BELIEVE_OBSTACLE
            && !self.settings.awaits_restart
        {
            self.actions.push_back(Action::GiveUp(Some(reason.clone())));
        }
    }

    pub fn handle_datagram(&mut self, now: Instant, socket: SocketId, from: SocketAddr, datagram: &[u8]) {
        match self.punch.as_mut().and_then(|punch| punch.handle_datagram(now, socket, from, datagram)) {
            Some(Outcome::Record(item)) => self.handle_record(now, item),
            Some(Outcome::Hole(socket, from)) => {
                let route = Route::Punched(socket, from);
                if now >= self.next_hole_at && !self.routes.contains_key(&route) {
                    self.next_hole_at = now + HOLE_STAGGER;
                    self.routes.insert(route.clone(), None);
                    self.actions.push_back(Action::Connect(route));
                }
            }
            None => {}
        }
    }

    pub fn handle_failure(&mut self, now: Instant, route: Route, failure: Failure) {
        let shortest = match (&route, &failure) {
            (Route::Relay(..), _) | (_, Failure::NoWelcome) => REDIAL_RELAY,
            (_, Failure::WrongHost) => REDIAL_WRONG_HOST,
            _ => REDIAL,
        };
        self.progress.handle_failure(&route, failure);
        // A hole is dialled again when another probe comes through it.
        if self.routes.remove(&route).is_some() && !matches!(route, Route::Punched(..)) {
            self.routes.insert(route, Some(now + backoff(now - self.began, shortest, &mut self.rng)));
        }
        let has_relay = self.routes.keys().any(|route| matches!(route, Route::Relay(..)));
        if self.settings.scope.is_none() && !has_relay && self.progress.only_wrong_hosts() {
            self.actions.push_back(Action::GiveUp(None));
        }
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        for (route, next_attempt) in &mut self.routes {
            if next_attempt.take_if(|at| *at <= now).is_some() {
                self.progress.handle_attempt(route);
                self.actions.push_back(Action::Connect(route.clone()));
            }
        }
        if self.next_search.is_some_and(|at| at <= now) {
            let stalls = self.stalls.max(self.progress.obstacle.is_some().into());
            let tickets = [&self.own].into_iter().chain(&self.shared).map(|it| it.ticket).collect();
            self.actions.push_back(Action::Search { tickets, stalls });
            self.stalls += 1;
            self.next_search = Some(now + ((now - self.began) / 2).clamp(SEARCH_SPACING.0, SEARCH_SPACING.1));
        }
        if let Some(punch) = &mut self.punch {
            punch.handle_timeout(now);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.punch
            .as_mut()
            .and_then(HolePunch::poll_transmit)
            .map(Action::Send)
            .or_else(|| self.actions.pop_front())
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let punch = self.punch.as_ref().map(HolePunch::poll_timeout);
        self.routes.values().copied().chain([self.next_search, punch]).flatten().min()
    }

    /// The record that holds the addresses.
    fn source(&self) -> &Source {
        self.shared.as_ref().unwrap_or(&self.own)
    }

    fn open(&self, item: &MutableItem) -> Option<Record> {
        let source =
            [&self.own].into_iter().chain(&self.shared).find(|it| it.key.as_bytes() == item.key())?;
        Some(Record::open(&source.ticket, item.value())?.confine(self.settings.scope?))
    }

    /// The routes of the previous record stay in the race until the next one is found.
    fn follow_pointer(&mut self, shared: Ticket) {
        if self.source().ticket != shared {
            self.shared = Some(Source::new(shared));
            (self.progress.obstacle, self.stalls, self.searches_ended) = (None, 0, 0);
            self.actions.push_back(Action::Search { tickets: vec![shared], stalls: 0 });
        }
    }

    fn follow(&mut self, now: Instant, seq: i64, record: Record) {
        let Source { ticket, key, .. } = *self.source();
        let has_moved = std::mem::replace(&mut self.followed, ticket) != ticket;
        if has_moved || !self.punch.as_mut().is_some_and(|punch| punch.follow(now, seq, &record)) {
            self.punch = (self.settings.scope.zip(self.settings.local.clone())).and_then(|(scope, local)| {
                HolePunch::new(now, scope, key, (seq, record.clone()), local, self.rng.fork())
            });
        }
        self.record = record;
        self.update_routes(now);
    }

    /// Brings the routes in line with the record, leaving alone those that it still names.
    fn update_routes(&mut self, now: Instant) {
        let Self { settings, record, .. } = self;
        let mapped =
            record.mapping.map(|it| SocketAddr::V4(it.address)).filter(|address| address.port() != 0);
        let relay =
            record.relay.clone().filter(|name| !settings.routes.contains(&Route::Relay(name.clone(), None)));
        let mut wanted = settings.routes.clone();
        wanted.extend(record.addresses.iter().copied().chain(mapped).map(Route::Direct));
        wanted.extend(relay.map(|name| Route::Relay(name, settings.scope)));
        wanted.retain(|route| self.uses_relays || !matches!(route, Route::Relay(..)));
        self.routes.retain(|route, _| wanted.contains(route) || matches!(route, Route::Punched(..)));
        for route in wanted {
            self.routes.entry(route).or_insert(Some(now));
        }
    }
}
