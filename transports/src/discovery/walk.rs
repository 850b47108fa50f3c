//! Storing an item on the few nodes nearest to it, by a Kademlia lookup that starts where the last one ended.
//!
//! `mainline` starts each search from its routing table, and stores on twenty nodes. That is too dear for
//! hundreds of items. A walk asks the nodes that held the item before. Their replies name their neighbours, so
//! it notices newer and nearer nodes, and replaces dead ones, for a few packets more. Nothing here does I/O or
//! reads a clock.

use std::net::{SocketAddr, SocketAddrV4};
use std::time::Instant;

use ed25519_dalek::VerifyingKey;
use mainline::{Id, MutableItem};

use super::krpc::{Krpc, Query, Reply};
use crate::ip::Scope;
use crate::nat::{SocketId, Transmit};

/// How many nodes get the item. If a third of them leave between two walks, all are lost once in 700 times.
pub(crate) const COPIES: usize = 6;
/// A walk across the public DHT asks about sixty. Nodes that keep naming nearer ones cannot make it more.
const MAX_ASKED: usize = 150;
const MAX_NODES_IN_REPLY: usize = 20;

/// A node, and how far it is from the item. The distance is unknown until somebody tells us the node's id.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Contact {
    pub address: SocketAddrV4,
    distance: Option<Id>,
}

#[derive(PartialEq)]
enum Tag {
    Get,
    Put,
}

#[derive(PartialEq)]
enum Step {
    Unasked,
    AwaitingToken,
    /// It gets the item if it is still among the nearest when they have all answered.
    Answered(Vec<u8>),
    AwaitingAck,
    Stored,
    Failed,
}

struct Candidate {
    contact: Contact,
    step: Step,
    /// It has an older version, which should not wait for the end of the walk.
    is_holder: bool,
}

pub(crate) struct Walk {
    scope: Scope,
    key: VerifyingKey,
    item: MutableItem,
    /// Whether to look for nearer nodes even when the holders answer.
    explores: bool,
    /// The nearest first.
    candidates: Vec<Candidate>,
    asked: usize,
    newer_seq: Option<i64>,
    krpc: Krpc<Tag>,
}

impl Walk {
    /// A walk that goes by the `seeds` only if the `holders` fail.
    pub fn new(
        scope: Scope,
        key: VerifyingKey,
        item: MutableItem,
        holders: &[Contact],
        seeds: &[SocketAddrV4],
    ) -> Self {
        let holder =
            |contact: &Contact| Candidate { contact: *contact, step: Step::Unasked, is_holder: true };
        let candidates = holders.iter().map(holder).collect();
        let mut walk = Self {
            scope,
            key,
            item,
            explores: true,
            candidates,
            asked: 0,
            newer_seq: None,
            krpc: Krpc::new(),
        };
        seeds.iter().for_each(|address| walk.add(Contact { address: *address, distance: None }));
        walk
    }

    /// Makes it a walk to the holders alone, which waits for no dead stranger.
    pub fn holders_only(mut self) -> Self {
        self.explores = false;
        self.candidates.retain(|candidate| candidate.is_holder);
        self
    }

    pub fn is_done(&self) -> bool {
        self.krpc.poll_timeout().is_none()
    }

    /// The nodes that took the item, nearest first.
    pub fn holders(&self) -> Vec<Contact> {
        let stored = self.candidates.iter().filter(|candidate| candidate.step == Step::Stored);
        stored.take(COPIES).map(|candidate| candidate.contact).collect()
    }

    /// The highest `seq` of a genuine version that outranks ours.
    pub fn newer_seq(&self) -> Option<i64> {
        self.newer_seq
    }

    /// Returns whether the datagram was a reply to us.
    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) -> bool {
        let Some((tag, node, reply)) = self.krpc.handle_datagram(from, datagram) else { return false };
        let step = match (tag, reply.token()) {
            (Tag::Get, Some(token)) => {
                self.learn(node, reply);
                Step::Answered(token.into())
            }
            (Tag::Put, _) if reply.is_success() => Step::Stored,
            _ => Step::Failed,
        };
        self.set_step(node, step);
        self.advance(now);
        true
    }

    /// The first call starts the walk.
    pub fn handle_timeout(&mut self, now: Instant) {
        for (_, node) in self.krpc.handle_timeout(now) {
            self.set_step(node, Step::Failed);
        }
        self.advance(now);
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.krpc.poll_timeout()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.krpc.poll_transmit()
    }

    fn learn(&mut self, node: SocketAddrV4, reply: Reply) {
        let target = *self.item.target();
        let seq = reply.item(&self.key).map(|item| item.seq()).filter(|seq| *seq >= self.item.seq());
        self.newer_seq = self.newer_seq.max(seq);
        for candidate in self.candidates.iter_mut().filter(|it| it.contact.address == node) {
            candidate.contact.distance = reply.id().map(|id| id.xor(&target));
        }
        if self.explores {
            for (id, address) in reply.nodes().take(MAX_NODES_IN_REPLY) {
                self.add(Contact { address, distance: Some(id.xor(&target)) });
            }
        }
        self.candidates.sort_by_key(|it| (it.contact.distance.is_none(), it.contact.distance));
    }

    fn add(&mut self, contact: Contact) {
        // On the public DHT, one machine must not fill all the places by using many ports.
        let is_same = |known: SocketAddrV4| {
            known == contact.address || (self.scope == Scope::Public && known.ip() == contact.address.ip())
        };
        if self.scope.allows_node(contact.address)
            && !self.candidates.iter().any(|it| is_same(it.contact.address))
        {
            self.candidates.push(Candidate { contact, step: Step::Unasked, is_holder: false });
        }
    }

    fn set_step(&mut self, node: SocketAddrV4, step: Step) {
        if let Some(candidate) = self.candidates.iter_mut().find(|it| it.contact.address == node) {
            candidate.step = step;
        }
    }

    /// Asks the nearest nodes that have not failed. Once they have all answered, gives them the item.
    fn advance(&mut self, now: Instant) {
        let Self { candidates, krpc, item, asked, .. } = self;
        let may_ask = *asked < MAX_ASKED;
        let is_usable =
            |it: &&mut Candidate| it.step != Step::Failed && (may_ask || it.step != Step::Unasked);
        let mut usable = Vec::from_iter(candidates.iter_mut().filter(is_usable));
        let is_settled =
            usable.iter().take(COPIES).all(|it| !matches!(it.step, Step::Unasked | Step::AwaitingToken));
        for (rank, candidate) in usable.iter_mut().enumerate() {
            let (node, is_near) = (candidate.contact.address, rank < COPIES);
            match &candidate.step {
                Step::Unasked if is_near => {
                    let query = Query::Get { target: *item.target(), newer_than: Some(item.seq() - 1) };
                    krpc.send(now, SocketId::MAIN, node, query, Tag::Get);
                    (candidate.step, *asked) = (Step::AwaitingToken, *asked + 1);
                }
                Step::Answered(token) if candidate.is_holder || (is_near && is_settled) => {
                    krpc.send(
                        now,
                        SocketId::MAIN,
                        node,
                        Query::Put { item, token, replacing: None },
                        Tag::Put,
                    );
                    candidate.step = Step::AwaitingAck;
                }
                _ => {}
            }
        }
    }
}
