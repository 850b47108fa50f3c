//! A host and its guests on a simulated internet, under a virtual clock.
//!
//! The real [`Publisher`] and [`Race`] exchange real packets with simulated routers and DHT nodes. What their
//! drivers leave to libraries is only modelled: a search by `mainline` is a delay and may stall, and a QUIC
//! handshake is one packet each way and then a delay.

mod dht;
mod invitations;
mod site;
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::ops::Range;
use std::time::{Duration, Instant};

use mainline::MutableItem;

use crate::dial::hole_punch::Local;
use crate::dial::race::{self, Race};
use crate::dial::route::{Failure, Route};
use crate::discovery::target;
use crate::host::publisher::{self, Found, Publisher};
use crate::ip::Scope;
use crate::nat::{SocketId, Transmit};
use crate::ticket::Purpose;
use crate::{CloseReason, Identity, PublishError, Ticket};
use dht::{Conditions, ELSEWHERE, NEAR_RECORD, Node};
use site::{Router, Site};

const ONE_WAY: Duration = Duration::from_millis(30);
/// Hops from one site's machine to another site's router.
const INTERNET_HOPS: u8 = 12;
/// After the first packets of a handshake: Noise, the hello, and the first request.
const REST_OF_HANDSHAKE: Duration = Duration::from_millis(180);
/// How long a search waits for its last dead node.
const SEARCH_TAIL: Duration = Duration::from_millis(1200);
const DIAL: &[u8] = b"QUIC";

/// Each peer has this many local ports, the host's first.
const PORTS_EACH: u16 = 500;
const FIRST_PORT: u16 = 2000;
/// The socket of a guest's direct dials.
const DIRECT: SocketId = SocketId::V4(9);

type Job = Box<dyn FnOnce(&mut World)>;

struct World {
    now: Instant,
    rng: fastrand::Rng,
    conditions: Conditions,
    jobs: BTreeMap<(Instant, usize), Job>,
    jobs_made: usize,
    nodes: Vec<Node>,
    /// The host's is first.
    sites: Vec<Site>,
    identity: Identity,
    host: Publisher,
    /// What the host's wall clock showed when the world began, in microseconds.
    wall_clock: (Instant, i64),
    listening: BTreeSet<SocketId>,
    reports: Vec<Result<usize, PublishError>>,
    guests: Vec<Guest>,
    /// Packets to a public address that belongs to nobody here.
    to_strangers: usize,
}

struct Guest {
    site: usize,
    race: Race,
    began: Instant,
    record: Option<MutableItem>,
    /// How long it took, and whether it connected.
    outcome: Option<(Duration, Result<(), Option<CloseReason>>)>,
}

#[derive(Clone, Copy)]
enum Peer {
    Host,
    Guest(usize),
}

impl World {
    fn new(seed: u64, conditions: Conditions, router: Router) -> Self {
        let (now, mut rng) = (Instant::now(), fastrand::Rng::with_seed(seed));
        let identity = Identity::from_seed(&[seed as u8; 32]);
        let mut world = Self {
            nodes: (0..ELSEWHERE.end).map(|index| Node::new(index, &conditions, &mut rng)).collect(),
            host: new_publisher(now, &identity, rng.fork()),
            sites: Vec::new(),
            jobs: BTreeMap::new(),
            jobs_made: 0,
            wall_clock: (now, 1_800_000_000_000_000),
            listening: BTreeSet::new(),
            reports: Vec::new(),
            guests: Vec::new(),
            to_strangers: 0,
            now,
            rng,
            conditions,
            identity,
        };
        world.add_site(router);
        world.tell_host_about_its_system();
        world
    }

    fn restart_host(&mut self) {
        self.jobs.clear();
        self.host = new_publisher(self.now, &self.identity, self.rng.fork());
        self.tell_host_about_its_system();
    }

    fn add_site(&mut self, router: Router) -> usize {
        self.sites.push(Site::new(router, Ipv4Addr::new(192, 0, 2, self.sites.len() as u8 + 1)));
        self.sites.len() - 1
    }

    /// Starts a guest, with the record that it knows from before.
    fn launch(&mut self, site: usize, record: Option<MutableItem>) -> usize {
        let peer = Peer::Guest(self.guests.len());
        let local = Local {
            ports: std::array::from_fn(|index| port_of(peer, SocketId::V4(index))),
            ipv6_port: Some(port_of(peer, SocketId::V6)),
            interfaces: self.sites[site].interfaces(),
        };
        let settings = race::Settings {
            ticket: self.identity.ticket(),
            scope: Some(Scope::Public),
            routes: Vec::new(),
            record: record.clone(),
            shared_record: None,
            local: Some(local),
            awaits_restart: false,
        };
        let race = Race::new(self.now, settings, self.rng.fork());
        self.guests.push(Guest { site, race, began: self.now, record, outcome: None });
        self.guests.len() - 1
    }

    /// Runs for the 30 s that `join` allows, or until the guest is done. Returns the seconds that it took.
    fn finish(&mut self, guest: usize) -> Result<f32, String> {
        self.run_until(self.guests[guest].began + Duration::from_secs(30), |it| {
            it.guests[guest].outcome.is_some()
        });
        let Guest { outcome, race, .. } = &mut self.guests[guest];
        match outcome.get_or_insert((Duration::ZERO, Err(None))) {
            (took, Ok(())) => Ok(took.as_secs_f32()),
            (_, Err(Some(reason))) => Err(reason.to_string()),
            (_, Err(None)) => Err(race.progress().to_string()),
        }
    }

    /// A new guest from a new site.
    fn join(&mut self, router: Router) -> Result<f32, String> {
        let site = self.add_site(router);
        let guest = self.launch(site, None);
        self.finish(guest)
    }

    fn wait(&mut self, seconds: f32) {
        self.run_until(self.now + Duration::from_secs_f32(seconds), |_| false);
    }

    fn run_until(&mut self, end: Instant, is_done: impl Fn(&Self) -> bool) {
        let mut steps_without_time = 0;
        loop {
            self.drain();
            if is_done(self) {
                return;
            }
            let racing = self.guests.iter().filter(|guest| guest.outcome.is_none());
            let job = self.jobs.first_key_value().map(|((at, _), _)| *at);
            let timers = racing.map(|guest| guest.race.poll_timeout()).chain([self.host.poll_timeout(), job]);
            let next = timers.flatten().fold(end, Instant::min).max(self.now);
            steps_without_time = if next == self.now { steps_without_time + 1 } else { 0 };
            assert!(steps_without_time < 10_000, "a state machine would spin");
            self.now = next;
            if next >= end {
                return;
            }
            if job.is_some_and(|at| at <= next) {
                self.jobs.pop_first().unwrap().1(self);
            }
            if self.host.poll_timeout().is_some_and(|at| at <= next) {
                self.host.handle_timeout(next);
            }
            for Guest { race, .. } in self.guests.iter_mut().filter(|guest| guest.outcome.is_none()) {
                if race.poll_timeout().is_some_and(|at| at <= next) {
                    race.handle_timeout(next);
                }
            }
        }
    }

    fn after(&mut self, delay: Duration, job: impl FnOnce(&mut Self) + 'static) {
        self.jobs_made += 1;
        self.jobs.insert((self.now + delay, self.jobs_made), Box::new(job));
    }

    fn tell_host_about_its_system(&mut self) {
        let address = |ip: IpAddr| SocketAddr::new(ip, port_of(Peer::Host, SocketId::facing((ip, 0).into())));
        let addresses = self.sites[0].interfaces().into_iter().map(address).collect();
        let wall_clock = self.wall_clock.1 + (self.now - self.wall_clock.0).as_micros() as i64;
        self.host.handle_system(self.now, addresses, wall_clock);
        self.after(Duration::from_secs(2), Self::tell_host_about_its_system);
    }

    fn drain(&mut self) {
        while let Some(action) = self.host.poll_action() {
            self.act_for_host(action);
        }
        for index in 0..self.guests.len() {
            while self.guests[index].outcome.is_none()
                && let Some(action) = self.guests[index].race.poll_action()
            {
                self.act_for_guest(index, action);
            }
        }
    }

    fn act_for_host(&mut self, action: publisher::Action) {
        match action {
            publisher::Action::Send(transmit) => self.send(Peer::Host, transmit),
            publisher::Action::Search { ticket, near, .. } => {
                let (took, holders) = self.search(0, NEAR_RECORD);
                let first = ELSEWHERE.start + self.reports.len() * NEAR_RECORD.len() % ELSEWHERE.len();
                let candidates =
                    near.map(|_| self.search(0, first..first + NEAR_RECORD.len()).1).unwrap_or_default();
                let addresses =
                    |nodes: &[usize]| nodes.iter().map(|node| self.nodes[*node].address).collect();
                let seq = holders
                    .iter()
                    .filter_map(|node| self.record_at(*node, &ticket))
                    .map(|item| item.seq())
                    .max();
                let found = Found { seq, holders: addresses(&holders), candidates: addresses(&candidates) };
                self.after(took + SEARCH_TAIL, |world| world.host.handle_search(world.now, Ok(found)));
            }
            publisher::Action::Put(item) => self.after(Duration::from_millis(300), move |world| {
                let holders = world.nodes[NEAR_RECORD].iter_mut().filter(|node| node.can_store());
                let outcomes = Vec::from_iter(holders.map(|node| node.store(&item, None)));
                let outcome = match outcomes.iter().filter(|outcome| outcome.is_ok()).count() {
                    0 if outcomes.contains(&Err(302)) => Err(PublishError::Superseded),
                    0 => Err(PublishError::NotStored),
                    stored => Ok(stored),
                };
                world.host.handle_put(world.now, outcome);
            }),
            publisher::Action::Report(outcome) => self.reports.push(outcome),
            publisher::Action::Listen(socket) => _ = self.listening.insert(socket),
            publisher::Action::ClosePool | publisher::Action::KeepRefusedFrom(..) => {}
        }
    }

    fn act_for_guest(&mut self, index: usize, action: race::Action) {
        match action {
            race::Action::Send(transmit) => self.send(Peer::Guest(index), transmit),
            race::Action::Search { tickets, .. } => {
                let site = self.guests[index].site;
                let (took, holders) = self.search(site, NEAR_RECORD);
                for (node, ticket) in holders.iter().flat_map(|node| tickets.iter().map(|it| (*node, *it))) {
                    self.after(took + self.nodes[node].round_trip / 2, move |world| {
                        if let Some(item) = world.record_at(node, &ticket) {
                            world.guests[index].race.handle_record(world.now, item);
                        }
                    });
                }
                let is_online = self.sites[site].is_online;
                self.after(took + SEARCH_TAIL, move |world| {
                    world.guests[index].race.handle_search_end(&tickets, is_online)
                });
            }
            race::Action::Connect(route) => {
                let (socket, to) = match route {
                    Route::Direct(to) => (DIRECT, to),
                    Route::Punched(socket, to) => (socket, to),
                    Route::Relay(..) | Route::Memory => unreachable!("the simulation has neither"),
                };
                for delay in [0, 300, 900, 2100].map(Duration::from_millis) {
                    self.after(delay, move |world| {
                        world.send(Peer::Guest(index), Transmit::new(socket, to, DIAL.into()))
                    });
                }
                self.after(Duration::from_secs(4), move |world| {
                    world.guests[index].race.handle_failure(
                        world.now,
                        route,
                        Failure::Other("timed out".into()),
                    );
                });
            }
            race::Action::Keep(_, item) => self.guests[index].record = Some(item),
            race::Action::GiveUp(reason) => {
                self.guests[index].outcome = Some((self.now - self.guests[index].began, Err(reason)));
            }
        }
    }

    /// How long a search takes to get among `nodes`, and which of them answer it.
    fn search(&mut self, site: usize, nodes: Range<usize>) -> (Duration, Vec<usize>) {
        let took = Duration::from_millis(self.rng.u64(self.conditions.search_ms.clone()));
        let arrives = self.sites[site].is_online && self.rng.f32() >= self.conditions.stalls;
        let answers =
            |node: &usize| arrives && self.nodes[*node].can_store() && self.rng.f32() >= self.conditions.loss;
        (took, nodes.filter(answers).collect())
    }

    fn record_at(&self, node: usize, ticket: &Ticket) -> Option<MutableItem> {
        self.nodes[node].items.get(&target(&ticket.blinded(Purpose::Record))).cloned()
    }

    fn send(&mut self, peer: Peer, Transmit { socket, to, bytes, hop_limit }: Transmit) {
        let site = &mut self.sites[if let Peer::Guest(index) = peer { self.guests[index].site } else { 0 }];
        let hops = hop_limit.unwrap_or(u8::MAX);
        let stays_inside =
            hops <= site.router.distance || matches!(to.ip(), IpAddr::V4(ip) if ip.is_private());
        if stays_inside || !site.is_online {
            return;
        }
        site.traffic += bytes.len() + 28;
        let Some(from) = site.send(self.now, port_of(peer, socket), to, &mut self.rng) else { return };
        if hops < INTERNET_HOPS {
            return;
        }
        let node = self.nodes.iter().position(|node| to == node.address.into());
        match (node, from) {
            (Some(node), SocketAddr::V4(from)) => self.ask(node, from, bytes),
            _ if self.rng.f32() < self.conditions.loss / 4.0 => {}
            _ => self.after(ONE_WAY, move |world| world.deliver(from, to, bytes)),
        }
    }

    fn ask(&mut self, node: usize, from: SocketAddrV4, query: Vec<u8>) {
        let Node { address, round_trip, .. } = self.nodes[node];
        self.after(round_trip / 2, move |world| {
            let reply = world.nodes[node].answer(world.now, from, &query);
            if let Some(reply) = reply.filter(|_| world.rng.f32() >= world.conditions.loss) {
                world.after(round_trip / 2, move |world| world.deliver(address.into(), from.into(), reply));
            }
        });
    }

    fn deliver(&mut self, from: SocketAddr, to: SocketAddr, bytes: Vec<u8>) {
        let Some(site) = self.sites.iter_mut().find(|site| site.owns(to.ip())) else {
            return self.to_strangers += 1;
        };
        site.traffic += bytes.len() + 28;
        let Some((peer, socket)) = site.receive(self.now, to.port(), from).map(socket_at) else { return };
        match peer {
            Peer::Host if bytes != DIAL => self.host.handle_datagram(self.now, socket, from, &bytes),
            Peer::Host if matches!(socket, SocketId::Pool(_)) && !self.listening.contains(&socket) => {}
            Peer::Host => self.send(Peer::Host, Transmit::new(socket, from, bytes)),
            Peer::Guest(index) if bytes != DIAL => {
                self.guests[index].race.handle_datagram(self.now, socket, from, &bytes)
            }
            Peer::Guest(index) => {
                let guest = &mut self.guests[index];
                guest.outcome.get_or_insert((self.now + REST_OF_HANDSHAKE - guest.began, Ok(())));
            }
        }
    }
}

fn new_publisher(now: Instant, identity: &Identity, rng: fastrand::Rng) -> Publisher {
    let settings = publisher::Settings {
        identity: identity.clone(),
        scope: Scope::Public,
        relay: None,
        port: port_of(Peer::Host, SocketId::MAIN),
        listens_on_main: true,
    };
    Publisher::new(now, settings, rng)
}

fn port_of(peer: Peer, socket: SocketId) -> u16 {
    let first = FIRST_PORT + PORTS_EACH * if let Peer::Guest(index) = peer { index as u16 + 1 } else { 0 };
    match socket {
        SocketId::V4(index) => first + index as u16,
        SocketId::V6 => first + 10,
        SocketId::Pool(index) => first + 11 + index as u16,
    }
}

fn socket_at(port: u16) -> (Peer, SocketId) {
    let (peer, offset) =
        (usize::from((port - FIRST_PORT) / PORTS_EACH), usize::from((port - FIRST_PORT) % PORTS_EACH));
    let socket = match offset {
        ..10 => SocketId::V4(offset),
        10 => SocketId::V6,
        _ => SocketId::Pool(offset - 11),
    };
    (peer.checked_sub(1).map_or(Peer::Host, Peer::Guest), socket)
}
