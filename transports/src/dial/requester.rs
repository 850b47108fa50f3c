//! The guest's side of the rendezvous: learning our address from its nodes, and leaving a punch request on
//! each of them. Nothing here does I/O or reads a clock.
//!
//! A mailbox is shared by all guests, so it is read and then written with compare-and-swap. A guest that
//! loses to another on every node reads again, after a random pause, and puts again.

use std::net::{SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use ed25519_dalek::{SigningKey, VerifyingKey};
use mainline::MutableItem;

use crate::discovery::krpc::{Krpc, Query, Reply};
use crate::discovery::rendezvous::{Rendezvous, Sealed, read_mailbox, write_mailbox};
use crate::discovery::target;
use crate::ip::Scope;
use crate::nat::mapping::Reflections;
use crate::nat::{HOP_LIMITS, SocketId, Transmit};
use crate::{Mapping, Nat};

const COLLISION_PAUSE_MS: std::ops::Range<u64> = 20..300;
/// For one request. Nodes ban an address that keeps on.
const MAX_COLLISIONS: usize = 8;

/// The local port of each IPv4 socket.
pub(crate) type Ports = [u16; HOP_LIMITS.len()];

#[derive(PartialEq)]
enum Tag {
    Read,
    Write,
    GetRecord,
    /// For the public address of this IPv4 socket.
    Reflect(usize),
}

/// One node's mailbox, as far as we know.
struct Mailbox {
    token: Vec<u8>,
    seq: Option<i64>,
    requests: Vec<Sealed>,
}

pub(super) struct Requester {
    scope: Scope,
    mailbox_key: SigningKey,
    record_key: VerifyingKey,
    nodes: Vec<(SocketAddrV4, Option<Mailbox>)>,
    krpc: Krpc<Tag>,
    rng: fastrand::Rng,
    ports: Ports,
    reflections: Reflections,
    /// How one node saw each of the other sockets.
    other_views: [Option<SocketAddrV4>; HOP_LIMITS.len()],
    /// Our requests, the current one last.
    requests: Vec<Sealed>,
    is_posting: bool,
    collisions: usize,
    retry_at: Option<Instant>,
    /// Whether any node has answered since the last [`read_all`](Self::read_all).
    pub is_answered: bool,
    /// Whether any node has taken the current request.
    pub is_stored: bool,
}

impl Requester {
    pub fn new(
        scope: Scope,
        rendezvous: &Rendezvous,
        record_key: VerifyingKey,
        ports: Ports,
        rng: fastrand::Rng,
    ) -> Self {
        let mut reflections = Reflections::new(ports[0]);
        reflections.trust_one = scope != Scope::Public && rendezvous.nodes.len() == 1;
        Self {
            scope,
            mailbox_key: rendezvous.keys.mailbox_key(),
            record_key,
            nodes: rendezvous.nodes.iter().map(|node| (*node, None)).collect(),
            krpc: Krpc::new(),
            rng,
            ports,
            reflections,
            other_views: Default::default(),
            requests: Vec::new(),
            is_posting: false,
            collisions: 0,
            retry_at: None,
            is_answered: false,
            is_stored: false,
        }
    }

    /// The public addresses of our IPv4 sockets, as far as they are known. The main socket's is first.
    pub fn mappings(&self) -> Vec<Mapping> {
        let Some(main) = self.reflections.mapping() else { return Vec::new() };
        let (ip, keeps_ports) = (*main.address.ip(), main.address.port() == self.ports[0]);
        let other = |index: usize| {
            // One node's word is enough for a port, since a false one costs the host only a few probes.
            let seen = self.other_views[index].filter(|view| *view.ip() == ip);
            let address = seen.or(keeps_ports.then(|| SocketAddrV4::new(ip, self.ports[index])))?;
            (main.nat == Nat::Stable).then_some(Mapping { address, nat: Nat::Stable })
        };
        [main].into_iter().chain((1..self.ports.len()).filter_map(other)).collect()
    }

    /// Reads every mailbox and our addresses afresh. Nothing is written until the next [`post`](Self::post).
    pub fn read_all(&mut self, now: Instant) {
        (self.is_posting, self.is_answered, self.retry_at) = (false, false, None);
        for index in 0..self.nodes.len() {
            self.read(now, index);
        }
        let needs_no_asking = |main: Mapping| main.nat != Nat::Stable || main.address.port() == self.ports[0];
        if self.reflections.mapping().is_some_and(needs_no_asking) {
            return;
        }
        self.rng.shuffle(&mut self.nodes);
        for (socket, (node, _)) in (1..self.ports.len()).zip(self.nodes.iter().cycle()) {
            self.krpc.send(now, SocketId::V4(socket), *node, Query::Ping, Tag::Reflect(socket));
        }
    }

    /// Asks `count` nodes for a record that is newer than `seq`.
    pub fn get_record(&mut self, now: Instant, seq: i64, count: usize) {
        self.nodes.rotate_left(1);
        for (node, _) in self.nodes.iter().take(count) {
            let query = Query::Get { target: target(&self.record_key), newer_than: Some(seq) };
            self.krpc.send(now, SocketId::MAIN, *node, query, Tag::GetRecord);
        }
    }

    /// Leaves `request` on every node, in place of our earlier ones.
    pub fn post(&mut self, now: Instant, request: Sealed) {
        self.requests.drain(..self.requests.len().saturating_sub(3));
        self.requests.push(request);
        (self.is_posting, self.is_stored, self.collisions) = (true, false, 0);
        self.write(now);
    }

    /// Returns the host's record, if the datagram brought one.
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        from: SocketAddr,
        datagram: &[u8],
    ) -> Option<MutableItem> {
        let (tag, node, reply) = self.krpc.handle_datagram(from, datagram)?;
        let seen_as = reply.seen_as().filter(|seen_as| self.scope.contains(*seen_as.ip()));
        self.is_answered = true;
        match tag {
            Tag::GetRecord => return reply.item(&self.record_key),
            Tag::Reflect(socket) => self.other_views[socket] = seen_as,
            Tag::Read => {
                seen_as.map(|seen_as| self.reflections.observe(node, seen_as));
                let mailbox = self.mailbox_in(reply);
                self.set_mailbox(node, mailbox);
            }
            Tag::Write if reply.is_success() => self.is_stored = true,
            Tag::Write => self.handle_failed_write(now, node),
        }
        None
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        for (tag, node) in self.krpc.handle_timeout(now) {
            if tag == Tag::Write {
                self.handle_failed_write(now, node);
            }
        }
        // One node is enough. The guest that won has made the host poll all of them quickly.
        if self.retry_at.take_if(|at| *at <= now).is_some() && !self.is_stored {
            self.collisions += 1;
            let index = self.rng.usize(..self.nodes.len());
            self.read(now, index);
        }
    }

    /// Writes the current request to each mailbox that is known and lacks it.
    pub fn write(&mut self, now: Instant) {
        let Some(request) = self.requests.last().filter(|_| self.is_posting) else { return };
        for (node, mailbox) in &mut self.nodes {
            let Some(mailbox) = mailbox.as_mut().filter(|it| !it.requests.contains(request)) else {
                continue;
            };
            if self.krpc.is_awaiting(*node, &Tag::Write) {
                continue;
            }
            mailbox.requests.retain(|other| !self.requests.contains(other));
            mailbox.requests.insert(0, request.clone());
            // The host's own empty mailbox has 1, and may still be on its way.
            let seq = mailbox.seq.unwrap_or(1).saturating_add(1);
            let item = write_mailbox(&self.mailbox_key, seq, &mailbox.requests);
            let query =
                Query::Put { item: &item, token: &mailbox.token, replacing: mailbox.seq.replace(seq) };
            self.krpc.send(now, SocketId::MAIN, *node, query, Tag::Write);
        }
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.krpc.poll_timeout().into_iter().chain(self.retry_at).min()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.krpc.poll_transmit()
    }

    fn read(&mut self, now: Instant, index: usize) {
        let (node, mailbox) = &mut self.nodes[index];
        *mailbox = None;
        let query = Query::Get { target: target(&self.mailbox_key.verifying_key()), newer_than: None };
        self.krpc.send(now, SocketId::MAIN, *node, query, Tag::Read);
    }

    fn mailbox_in(&self, reply: Reply) -> Option<Mailbox> {
        let item = reply.item(&self.mailbox_key.verifying_key());
        let requests = item.as_ref().map(|item| read_mailbox(item.value())).unwrap_or_default();
        Some(Mailbox { token: reply.token()?.into(), seq: item.map(|item| item.seq()), requests })
    }

    fn handle_failed_write(&mut self, now: Instant, node: SocketAddrV4) {
        self.set_mailbox(node, None);
        if self.collisions < MAX_COLLISIONS && self.retry_at.is_none() {
            self.retry_at = Some(now + Duration::from_millis(self.rng.u64(COLLISION_PAUSE_MS)));
        }
    }

    fn set_mailbox(&mut self, node: SocketAddrV4, mailbox: Option<Mailbox>) {
        if let Some((_, known)) = self.nodes.iter_mut().find(|(address, _)| *address == node) {
            *known = mailbox;
        }
    }
}
