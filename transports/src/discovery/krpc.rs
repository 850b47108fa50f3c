//! Single queries to known DHT nodes (BEP 5 and BEP 44). Nothing here does I/O or reads a clock.

use std::collections::VecDeque;
use std::net::{SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use ed25519_dalek::VerifyingKey;
use mainline::{Id, MutableItem};

use super::bencode::{Value, dictionary, integer, string};
use crate::nat::{SocketId, Transmit};
use crate::random;

/// An unanswered query is sent once more after this long.
const RESEND_AFTER: Duration = Duration::from_millis(700);
const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Query<'a> {
    Ping,
    /// The node leaves the value out unless its `seq` is above `newer_than`.
    Get {
        target: Id,
        newer_than: Option<i64>,
    },
    /// With `replacing`, the node refuses unless that is the `seq` that it holds (compare-and-swap).
    Put {
        item: &'a MutableItem,
        token: &'a [u8],
        replacing: Option<i64>,
    },
}

/// What a node answered.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reply<'a>(pub Value<'a>);

/// The queries in flight. Each has a tag, by which its caller knows the reply.
pub(crate) struct Krpc<T> {
    id: [u8; 20],
    pending: Vec<Pending<T>>,
    transmits: VecDeque<Transmit>,
}

struct Pending<T> {
    tag: T,
    node: SocketAddrV4,
    transaction: [u8; 4],
    transmit: Transmit,
    resend_at: Option<Instant>,
    expires: Instant,
}

impl<T: PartialEq> Krpc<T> {
    pub fn new() -> Self {
        Self { id: random(), pending: Vec::new(), transmits: VecDeque::new() }
    }

    /// Sends `query`, in place of any to the same node with the same tag. Returns its size.
    pub fn send(
        &mut self,
        now: Instant,
        socket: SocketId,
        node: SocketAddrV4,
        query: Query,
        tag: T,
    ) -> usize {
        self.pending.retain(|pending| pending.node != node || pending.tag != tag);
        let transaction = random();
        let transmit = Transmit::new(socket, node, query.encode(&self.id, transaction));
        let size = transmit.bytes.len();
        self.transmits.push_back(transmit.clone());
        let (resend_at, expires) = (Some(now + RESEND_AFTER), now + TIMEOUT);
        self.pending.push(Pending { tag, node, transaction, transmit, resend_at, expires });
        size
    }

    /// The query that `datagram` answers, if it answers one.
    pub fn handle_datagram<'a>(
        &mut self,
        from: SocketAddr,
        datagram: &'a [u8],
    ) -> Option<(T, SocketAddrV4, Reply<'a>)> {
        let transaction = Value(datagram).get("t")?.bytes()?;
        let is_answered = |it: &Pending<T>| from == it.node.into() && it.transaction == transaction;
        let pending = self.pending.remove(self.pending.iter().position(is_answered)?);
        Some((pending.tag, pending.node, Reply(Value(datagram))))
    }

    /// Sends again what is due, and returns the queries that have run out of time.
    pub fn handle_timeout(&mut self, now: Instant) -> Vec<(T, SocketAddrV4)> {
        let expired =
            self.pending.extract_if(.., |it| it.expires <= now).map(|it| (it.tag, it.node)).collect();
        for pending in &mut self.pending {
            if pending.resend_at.take_if(|at| *at <= now).is_some() {
                self.transmits.push_back(pending.transmit.clone());
            }
        }
        expired
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.pending.iter().map(|pending| pending.resend_at.unwrap_or(pending.expires)).min()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.transmits.pop_front()
    }

    /// Gives up the queries to the other nodes.
    pub fn retain(&mut self, keep: impl Fn(SocketAddrV4) -> bool) {
        self.pending.retain(|pending| keep(pending.node));
    }

    pub fn is_awaiting(&self, node: SocketAddrV4, tag: &T) -> bool {
        self.pending.iter().any(|pending| pending.node == node && pending.tag == *tag)
    }
}

impl Query<'_> {
    /// Queries are marked read-only (BEP 43), so that no node lists our socket as a node.
    fn encode(&self, id: &[u8; 20], transaction: [u8; 4]) -> Vec<u8> {
        let mut arguments = vec![("id", string(id))];
        let method = match *self {
            Self::Ping => "ping",
            Self::Get { target, newer_than } => {
                arguments.push(("target", string(target.as_bytes())));
                arguments.extend(newer_than.map(|seq| ("seq", integer(seq))));
                "get"
            }
            Self::Put { item, token, replacing } => {
                arguments.extend([
                    // BEP 44 has no `target` in a put, but `mainline` nodes demand one.
                    ("target", string(item.target().as_bytes())),
                    ("token", string(token)),
                    ("k", string(item.key())),
                    ("seq", integer(item.seq())),
                    ("sig", string(item.signature())),
                    ("v", string(item.value())),
                ]);
                arguments.extend(replacing.map(|seq| ("cas", integer(seq))));
                "put"
            }
        };
        dictionary(vec![
            ("a", dictionary(arguments)),
            ("q", string(method)),
            ("ro", integer(1)),
            ("t", string(transaction)),
            ("y", string("q")),
        ])
    }
}

impl<'a> Reply<'a> {
    pub fn is_success(self) -> bool {
        self.0.get("r").is_some()
    }

    /// Whether a put was refused because the node holds another version: errors 301 and 302.
    pub fn is_conflict(self) -> bool {
        matches!(self.0.get("e").and_then(Value::first).and_then(Value::integer), Some(301 | 302))
    }

    /// The address that the node saw the query come from (BEP 42).
    pub fn seen_as(self) -> Option<SocketAddrV4> {
        compact_address(self.0.get("ip")?.bytes()?)
    }

    /// The id that the node claims.
    pub fn id(self) -> Option<Id> {
        Id::from_bytes(self.field("id")?.bytes()?).ok()
    }

    /// The nodes that it knows nearest to the target.
    pub fn nodes(self) -> impl Iterator<Item = (Id, SocketAddrV4)> {
        let list = self.field("nodes").and_then(Value::bytes).unwrap_or_default();
        list.chunks_exact(26)
            .filter_map(|node| Some((Id::from_bytes(&node[..20]).ok()?, compact_address(&node[20..])?)))
    }

    /// What the node wants to see in a put, as proof that the address is ours.
    pub fn token(self) -> Option<&'a [u8]> {
        self.field("token")?.bytes()
    }

    /// The `seq` that the node claims to hold. Only [`item`](Self::item) is proof of one.
    pub fn seq(self) -> Option<i64> {
        self.field("seq")?.integer()
    }

    /// The item in the reply, if there is one that was signed under `key`.
    pub fn item(self, key: &VerifyingKey) -> Option<MutableItem> {
        super::verify(key, self.seq()?, self.field("v")?.bytes()?, self.field("sig")?.bytes()?)
    }

    fn field(self, name: &str) -> Option<Value<'a>> {
        self.0.get("r")?.get(name)
    }
}

fn compact_address(bytes: &[u8]) -> Option<SocketAddrV4> {
    let [a, b, c, d, high, low] = *bytes else { return None };
    Some(SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_asked_nodes_reply_to_our_own_query_counts() {
        let (mut krpc, node) = (Krpc::new(), "192.0.2.9:6881".parse().unwrap());
        krpc.send(Instant::now(), SocketId::MAIN, node, Query::Ping, ());
        let query = krpc.poll_transmit().unwrap().bytes;
        let ours = Value(&query).get("t").unwrap().bytes().unwrap();
        let deep = ["l".repeat(100_000), "e".repeat(100_000)].concat();
        let reply = |transaction: &[u8]| {
            let seen = string(b"\xc0\x00\x02\x01\x0f\xa0");
            dictionary(vec![("a", deep.clone().into()), ("ip", seen), ("t", string(transaction))])
        };
        assert!(krpc.handle_datagram(node.into(), &reply(b"other")).is_none());
        assert!(krpc.handle_datagram("192.0.2.8:6881".parse().unwrap(), &reply(ours)).is_none());
        let genuine = reply(ours);
        let (.., answer) = krpc.handle_datagram(node.into(), &genuine).unwrap();
        assert_eq!(answer.seen_as(), "192.0.2.1:4000".parse().ok());
        assert!(krpc.handle_datagram(node.into(), &genuine).is_none());
    }
}
