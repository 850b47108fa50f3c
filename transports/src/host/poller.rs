//! The host's side of the rendezvous: choosing its nodes, and polling them for punch requests.
//!
//! Polls leave from the socket that guests dial. So they also hold its NAT mapping open, and each reply
//! says whether that mapping has changed. Nothing here does I/O or reads a clock.

use std::collections::VecDeque;
use std::net::{SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use ed25519_dalek::SigningKey;
use mainline::Id;

use crate::Mapping;
use crate::discovery::krpc::{Krpc, Query, Reply};
use crate::discovery::rendezvous::{HostKeys, MAX_NODES, Rendezvous, Sealed, read_mailbox, write_mailbox};
use crate::discovery::target;
use crate::ip::Scope;
use crate::nat::mapping::Reflections;
use crate::nat::{SocketId, Transmit};

/// What idle polling may cost, both ways and with IP and UDP headers: 37 MB a day.
const IDLE_BYTES_PER_SECOND: u32 = 430;
const HEADERS: usize = 28;
/// Between idle polls, however small or large a node's replies are.
const IDLE_INTERVAL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(2));
/// Between polls of the same node while guests are expected. libtorrent bans at five packets a second.
const ALERT_INTERVAL: Duration = Duration::from_millis(800);
const ALERT_TIME: Duration = Duration::from_secs(6);
const MAX_CANDIDATES: usize = 20;
/// Two round trips to a slow node.
const TRIAL_TIMEOUT: Duration = Duration::from_millis(1500);
/// Bad polls in a row after which a node is given up.
const MAX_FAILURES: u8 = 3;
/// A node that was given up is not tried again for this long.
const REJECTION_TIME: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq)]
pub(super) enum Event {
    /// A mailbox has changed. Some of these may have been seen before.
    Requests(Vec<Sealed>),
    /// The node has lost what we stored there, perhaps by restarting.
    Forgot(SocketAddrV4),
    /// No node answers any more.
    Lost,
    /// A ticket holder has raised the mailbox's `seq` so far that no guest could add to it.
    Jammed,
}

#[derive(PartialEq)]
enum Tag {
    Poll,
    CreateMailbox,
}

struct Node {
    address: SocketAddrV4,
    /// Of the last mailbox that we read there.
    seq: Option<i64>,
    failures: u8,
}

/// Candidates being tried. One passes by storing the mailbox and telling us our address.
struct Trial {
    ends: Instant,
    waiting: Vec<SocketAddrV4>,
    /// The fastest first.
    passed: Vec<SocketAddrV4>,
}

pub(super) struct Poller {
    scope: Scope,
    keys: HostKeys,
    mailbox_key: SigningKey,
    krpc: Krpc<Tag>,
    reflections: Reflections,
    nodes: VecDeque<Node>,
    trial: Option<Trial>,
    /// The most candidates that a search has brought.
    offered: usize,
    rejected: VecDeque<(SocketAddrV4, Instant)>,
    polled_at: Instant,
    alert_until: Instant,
    /// The sizes of the last poll and of its reply.
    exchange: (usize, usize),
    events: VecDeque<Event>,
}

impl Poller {
    pub fn new(now: Instant, scope: Scope, local_port: u16) -> Self {
        let keys = HostKeys::generate();
        Self {
            scope,
            mailbox_key: keys.public.mailbox_key(),
            keys,
            krpc: Krpc::new(),
            reflections: Reflections::new(local_port),
            nodes: VecDeque::new(),
            trial: None,
            offered: 0,
            rejected: VecDeque::new(),
            polled_at: now,
            alert_until: now,
            exchange: (0, 0),
            events: VecDeque::new(),
        }
    }

    pub fn keys(&self) -> &HostKeys {
        &self.keys
    }

    pub fn mapping(&self) -> Option<Mapping> {
        self.reflections.mapping()
    }

    pub fn rendezvous(&self) -> Option<Rendezvous> {
        let mut nodes = Vec::from_iter(self.nodes.iter().map(|node| node.address));
        nodes.sort();
        (!nodes.is_empty()).then_some(Rendezvous { keys: self.keys.public, nodes })
    }

    /// Where in the DHT to look for more nodes, if any are needed. The mailbox belongs near its own
    /// target, but if too few nodes there are usable, any others will do.
    pub fn wanted_near(&self) -> Option<Id> {
        let near = if self.offered == 0 { target(&self.mailbox_key.verifying_key()) } else { Id::random() };
        (self.working() < MAX_NODES).then_some(near)
    }

    /// Whether one node can fail and two still agree, or a small private DHT has no more to offer.
    pub fn has_enough_nodes(&self) -> bool {
        let enough = MAX_NODES - 1;
        self.working() >= if self.scope == Scope::Public { enough } else { self.offered.clamp(1, enough) }
    }

    pub fn is_trying_nodes(&self) -> bool {
        self.trial.is_some()
    }

    /// Tries the first of `candidates` all at once, and keeps the fastest.
    pub fn try_nodes(&mut self, now: Instant, mut candidates: Vec<SocketAddrV4>) {
        self.offered = self.offered.max(candidates.len());
        self.rejected.retain(|(_, at)| now < *at + REJECTION_TIME);
        candidates.retain(|candidate| {
            self.scope.allows_node(*candidate)
                && self.nodes.iter().all(|node| node.address != *candidate)
                && self.rejected.iter().all(|(node, _)| node != candidate)
        });
        candidates.truncate(MAX_CANDIDATES);
        candidates.iter().for_each(|candidate| self.poll(now, *candidate));
        self.reflections.trust_one =
            self.scope != Scope::Public && self.offered == 1 && self.nodes.len() <= 1;
        self.trial = Some(Trial { ends: now + TRIAL_TIMEOUT, waiting: candidates, passed: Vec::new() });
        self.conclude_trial(now);
    }

    /// Makes new keys. Guests need the new record before they can leave a request or send a probe.
    pub fn replace_keys(&mut self, now: Instant) {
        self.keys = HostKeys::generate();
        self.mailbox_key = self.keys.public.mailbox_key();
        self.krpc = Krpc::new();
        self.nodes.iter_mut().for_each(|node| node.seq = None);
        self.poll_all(now);
    }

    /// Polls faster for a while. One guest often brings others, such as a client's other windows.
    pub fn expect_guests(&mut self, now: Instant) {
        self.alert_until = now + ALERT_TIME;
    }

    /// Returns whether the datagram was a reply to us.
    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) -> bool {
        let Some((tag, node, reply)) = self.krpc.handle_datagram(from, datagram) else { return false };
        match tag {
            _ if !reply.is_success() && !reply.is_conflict() => self.fail(now, node),
            Tag::Poll => {
                self.exchange.1 = datagram.len();
                self.handle_poll_reply(now, node, reply);
            }
            Tag::CreateMailbox => self.pass(node),
        }
        self.conclude_trial(now);
        true
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        for (_, node) in self.krpc.handle_timeout(now) {
            self.fail(now, node);
        }
        self.conclude_trial(now);
        if self.next_poll().is_some_and(|at| at <= now) {
            self.polled_at = now;
            self.nodes.rotate_left(1);
            let node = self.nodes[0].address;
            if !self.krpc.is_awaiting(node, &Tag::Poll) {
                self.poll(now, node);
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let trial = self.trial.as_ref().map(|trial| trial.ends);
        [self.krpc.poll_timeout(), trial, self.next_poll()].into_iter().flatten().min()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.krpc.poll_transmit()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The nodes take turns. Guests write to all of them, so any one will do.
    fn next_poll(&self) -> Option<Instant> {
        let alert = ALERT_INTERVAL.checked_div(self.nodes.len() as u32)?;
        let bytes = (self.exchange.0 + self.exchange.1 + 2 * HEADERS) as u64;
        let idle =
            (Duration::from_secs(bytes) / IDLE_BYTES_PER_SECOND).clamp(IDLE_INTERVAL.0, IDLE_INTERVAL.1);
        Some(self.polled_at + if self.polled_at < self.alert_until { alert } else { idle })
    }

    fn poll(&mut self, now: Instant, address: SocketAddrV4) {
        let newer_than = self.node(address).and_then(|node| node.seq);
        let query = Query::Get { target: target(&self.mailbox_key.verifying_key()), newer_than };
        self.exchange.0 = self.krpc.send(now, SocketId::MAIN, address, query, Tag::Poll);
    }

    fn poll_all(&mut self, now: Instant) {
        for index in 0..self.nodes.len() {
            self.poll(now, self.nodes[index].address);
        }
    }

    fn handle_poll_reply(&mut self, now: Instant, address: SocketAddrV4, reply: Reply) {
        let seen_as = reply.seen_as().filter(|seen_as| self.scope.contains(*seen_as.ip()));
        let Some((seen_as, token)) = seen_as.zip(reply.token()) else { return self.fail(now, address) };
        let known = self.mapping();
        let has_changed = self.reflections.observe(address, seen_as);
        if known.is_some() && self.mapping() != known {
            // The guests that we had will have to punch again.
            self.expect_guests(now);
        }
        let last_read = self.node(address).and_then(|node| node.seq);
        if reply.seq() < last_read.or(Some(0)) {
            let item = write_mailbox(&self.mailbox_key, 1, &[]);
            let query = Query::Put { item: &item, token, replacing: None };
            self.krpc.send(now, SocketId::MAIN, address, query, Tag::CreateMailbox);
            if let Some(node) = self.node(address) {
                node.seq = None;
                self.events.push_back(Event::Forgot(address));
                self.fail(now, address);
            }
        } else {
            let is_served = reply.seq() == last_read || self.read_requests(address, reply);
            match is_served && (self.mapping().is_none() || self.reflections.is_confirmed(address)) {
                true => self.pass(address),
                false => self.fail(now, address),
            }
        }
        if has_changed {
            let others =
                Vec::from_iter(self.nodes.iter().map(|node| node.address).filter(|it| *it != address));
            for other in others {
                if !self.krpc.is_awaiting(other, &Tag::Poll) {
                    self.poll(now, other);
                }
            }
        }
    }

    /// Returns whether the reply held a genuine mailbox.
    fn read_requests(&mut self, address: SocketAddrV4, reply: Reply) -> bool {
        let Some(item) = reply.item(&self.mailbox_key.verifying_key()) else { return false };
        if let Some(node) = self.node(address) {
            node.seq = Some(item.seq());
        }
        self.events.push_back(Event::Requests(read_mailbox(item.value())));
        if item.seq() > i64::MAX / 2 {
            self.events.push_back(Event::Jammed);
        }
        true
    }

    fn pass(&mut self, address: SocketAddrV4) {
        if let Some(trial) = &mut self.trial {
            trial.passed.extend(trial.waiting.extract_if(.., |node| *node == address));
        }
        // Taking a put proves nothing about a node in use: it has to serve the mailbox too.
        if self.node(address).is_some_and(|node| node.seq.is_some()) {
            // If all were failing, it was our own network that was down.
            let was_offline = self.nodes.iter().all(|node| node.failures > 0);
            let recovered = self.nodes.iter_mut().filter(|node| was_offline || node.address == address);
            recovered.for_each(|node| node.failures = 0);
        }
    }

    fn fail(&mut self, now: Instant, address: SocketAddrV4) {
        if let Some(trial) = &mut self.trial {
            trial.waiting.retain(|node| *node != address);
        }
        let was_working = self.working() > 0;
        let Some(node) = self.node(address) else { return };
        node.failures = node.failures.saturating_add(1);
        if node.failures >= MAX_FAILURES && self.nodes.iter().any(|node| node.failures == 0) {
            self.nodes.retain(|node| node.address != address);
            self.rejected.push_back((address, now));
            self.forget_other_views();
        } else if was_working && self.working() == 0 {
            self.events.push_back(Event::Lost);
        }
    }

    fn conclude_trial(&mut self, now: Instant) {
        let Some(trial) = &self.trial else { return };
        let is_truthful = |node: &&SocketAddrV4| self.reflections.is_confirmed(**node);
        let mut chosen = Vec::from_iter(trial.passed.iter().filter(is_truthful).copied());
        if self.working() + chosen.len() < MAX_NODES && !trial.waiting.is_empty() && now < trial.ends {
            return;
        }
        if self.mapping().is_none() {
            // The nodes do not agree on our address. They can still carry requests for IPv6 and the LAN.
            chosen.clone_from(&trial.passed);
        }
        if !chosen.is_empty() {
            self.nodes.retain(|node| node.failures < MAX_FAILURES);
        }
        self.nodes.extend(chosen.into_iter().map(|address| Node { address, seq: None, failures: 0 }));
        self.nodes.truncate(MAX_NODES);
        self.trial = None;
        self.krpc.retain(|address| self.nodes.iter().any(|node| node.address == address));
        self.forget_other_views();
    }

    fn forget_other_views(&mut self) {
        self.reflections.retain(|address| self.nodes.iter().any(|node| node.address == address));
        self.reflections.trust_one =
            self.scope != Scope::Public && self.nodes.len() == 1 && self.offered < MAX_NODES;
    }

    fn working(&self) -> usize {
        self.nodes.iter().filter(|node| node.failures < MAX_FAILURES).count()
    }

    fn node(&mut self, address: SocketAddrV4) -> Option<&mut Node> {
        self.nodes.iter_mut().find(|node| node.address == address)
    }
}
