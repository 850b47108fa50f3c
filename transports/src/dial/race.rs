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

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mainline::MutableItem;

use super::hole_punch::{HolePunch, Local, Outcome};
use super::progress::{Lookup, Progress, Punch};
use super::route::{Failure, Route};
use crate::discovery::record::Record;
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
    /// Search the DHT. Call `handle_record` for each copy, and then `handle_search_end`.
    Search {
        stalls: usize,
    },
    /// Make one attempt. Call `handle_failure` unless it ends the race.
    Connect(Route),
    /// This record is the newest so far, and worth keeping for the next race.
    Keep(MutableItem),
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
    /// `None` for a race without hole punching.
    pub local: Option<Local>,
    /// Whether to wait for a share that has stopped and may return.
    pub awaits_restart: bool,
}

pub(crate) struct Race {
    settings: Settings,
    rng: fastrand::Rng,
    began: Instant,
    record: Record,
    /// The highest `seq` from the network. An earlier race's record does not count: it may be from before
    /// the host's clock was set back.
    newest: Option<i64>,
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
        let earlier = settings.record.take();
        let mut race = Self {
            rng,
            began: now,
            record: Record::default(),
            newest: None,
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
        self.stalls = 0;
        let Some(record) = self.open(&item).filter(|_| Some(item.seq()) > self.newest) else { return };
        if self.newest.replace(item.seq()).is_none() {
            self.next_search = Some(now + RESEARCH_SPACING);
        }
        self.searches_ended = 0;
        self.progress.handle_record(&record);
        self.follow(now, item.seq(), record);
        self.actions.push_back(Action::Keep(item));
        match &self.progress.obstacle {
            Some(reason @ CloseReason::Stopped { may_return: false }) => {
                self.actions.push_back(Action::GiveUp(Some(reason.clone())));
            }
            // This may be an old copy on a node that the restarted host did not reach. Ask another client.
            Some(_) if !self.settings.awaits_restart => {
                self.next_search = Some(now.max(self.began + RESTART_GRACE))
            }
            _ => {}
        }
    }

    pub fn handle_search_end(&mut self, any_node_answered: bool) {
        if !any_node_answered {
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
            self.actions.push_back(Action::Search { stalls });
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

    fn open(&self, item: &MutableItem) -> Option<Record> {
        Some(Record::open(&self.settings.ticket, item.value())?.confine(self.settings.scope?))
    }

    fn follow(&mut self, now: Instant, seq: i64, record: Record) {
        if !self.punch.as_mut().is_some_and(|punch| punch.follow(now, seq, &record)) {
            let key = self.settings.ticket.blinded(Purpose::Record);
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
