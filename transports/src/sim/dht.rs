//! Simulated DHT nodes, which speak real KRPC and have the faults of real ones.

use std::collections::{BTreeMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::time::{Duration, Instant};

use ed25519_dalek::VerifyingKey;
use mainline::{Id, MutableItem};

use crate::discovery::bencode::{Value, dictionary, integer, string};
use crate::discovery::verify;

/// The nodes nearest to the record, and the others, where each search for a rendezvous gets the next 30.
/// Keys are random, so nearness is assigned and not computed: a seed then always gives the same run.
pub const NEAR_RECORD: Range<usize> = 0..30;
pub const ELSEWHERE: Range<usize> = 30..180;

/// Shares are of all nodes, or of all packets.
#[derive(Debug, Clone)]
pub struct Conditions {
    pub dead: f32,
    /// Nodes that answer BEP 44 queries with an error.
    pub no_storage: f32,
    /// Nodes that do not say how they see the asker.
    pub no_reflection: f32,
    /// Nodes that report a false address, and serve forged items.
    pub liars: f32,
    pub loss: f32,
    pub round_trip_ms: Range<u64>,
    /// From the start of a search to the nodes nearest its target.
    pub search_ms: Range<u64>,
    /// Searches that end among dead nodes, short of their target.
    pub stalls: f32,
}

pub const TYPICAL: Conditions = Conditions {
    dead: 0.45,
    no_storage: 0.3,
    no_reflection: 0.2,
    liars: 0.0,
    loss: 0.03,
    round_trip_ms: 50..300,
    search_ms: 700..1500,
    stalls: 0.02,
};

pub const POOR: Conditions = Conditions {
    dead: 0.6,
    loss: 0.08,
    round_trip_ms: 150..600,
    search_ms: 2000..4500,
    stalls: 0.1,
    ..TYPICAL
};

pub struct Node {
    pub address: SocketAddrV4,
    pub id: [u8; 20],
    /// What it names as nearer nodes, in compact form.
    pub neighbours: Vec<u8>,
    pub round_trip: Duration,
    pub is_dead: bool,
    stores: bool,
    reflects: bool,
    lies: bool,
    /// A put at or below this `seq` gets error 302, as if the node held an item that it does not serve.
    pub hidden_seq: i64,
    pub items: BTreeMap<Id, MutableItem>,
    recent: VecDeque<(Instant, Ipv4Addr)>,
    /// Whether libtorrent would have banned anyone, for 50 packets within 10 s.
    pub has_banned: bool,
}

impl Node {
    pub fn new(index: usize, conditions: &Conditions, rng: &mut fastrand::Rng) -> Self {
        Self {
            address: SocketAddrV4::new([198, 51, 100, index as u8].into(), 6881),
            id: [0; 20],
            neighbours: vec![0; 8 * 26],
            round_trip: Duration::from_millis(rng.u64(conditions.round_trip_ms.clone())),
            is_dead: rng.f32() < conditions.dead,
            stores: rng.f32() >= conditions.no_storage,
            reflects: rng.f32() >= conditions.no_reflection,
            lies: rng.f32() < conditions.liars,
            hidden_seq: 0,
            items: BTreeMap::new(),
            recent: VecDeque::new(),
            has_banned: false,
        }
    }

    pub fn can_store(&self) -> bool {
        !self.is_dead && self.stores
    }

    pub fn answer(&mut self, now: Instant, from: SocketAddrV4, datagram: &[u8]) -> Option<Vec<u8>> {
        while self.recent.pop_front_if(|(at, _)| *at + Duration::from_secs(10) < now).is_some() {}
        self.recent.push_back((now, *from.ip()));
        self.has_banned |= self.recent.iter().filter(|(_, ip)| ip == from.ip()).count() >= 50;

        let query = Value(datagram);
        let (method, arguments) = (query.get("q")?.bytes()?, query.get("a")?);
        let outcome = match method {
            _ if self.is_dead => return None,
            b"ping" => Ok(Vec::new()),
            _ if !self.stores => Err(204),
            b"get" => Ok(self.get(from, arguments)?),
            _ => self.put(from, arguments)?.map(|()| Vec::new()),
        };
        let mut reply = vec![("t", query.get("t")?.0.to_vec())];
        match outcome {
            Ok(mut fields) => {
                fields.push(("id", string(self.id)));
                reply.extend([("y", string("r")), ("r", dictionary(fields))]);
            }
            Err(code) => {
                reply.extend([("y", string("e")), ("e", [b"l", &integer(code)[..], b"2:noe"].concat())])
            }
        }
        // Liars agree with each other, which is the worst case.
        let seen_as = if self.lies { SocketAddrV4::new([203, 0, 113, 66].into(), 666) } else { from };
        if self.reflects {
            reply.push(("ip", string([&seen_as.ip().octets()[..], &seen_as.port().to_be_bytes()].concat())));
        }
        Some(dictionary(reply))
    }

    /// As BEP 44 has it. Errors are KRPC codes.
    pub fn store(&mut self, item: &MutableItem, replacing: Option<i64>) -> Result<(), i64> {
        match self.items.get(item.target()) {
            _ if item.seq() <= self.hidden_seq => return Err(302),
            Some(held) if replacing.is_some_and(|seq| seq != held.seq()) => return Err(301),
            Some(held) if held.seq() >= item.seq() && held != item => return Err(302),
            _ => self.items.insert(*item.target(), item.clone()),
        };
        Ok(())
    }

    fn get(&self, from: SocketAddrV4, arguments: Value) -> Option<Vec<(&'static str, Vec<u8>)>> {
        let target = Id::from_bytes(arguments.get("target")?.bytes()?).ok()?;
        let mut fields = vec![("nodes", string(&self.neighbours)), ("token", string(token(from, target)))];
        if let Some(item) = self.items.get(&target) {
            fields.push(("seq", integer(item.seq() + i64::from(self.lies))));
            if self.lies || arguments.get("seq").and_then(Value::integer) < Some(item.seq()) {
                fields.extend([
                    ("k", string(item.key())),
                    ("sig", string(item.signature())),
                    ("v", string(item.value())),
                ]);
            }
        }
        Some(fields)
    }

    fn put(&mut self, from: SocketAddrV4, arguments: Value) -> Option<Result<(), i64>> {
        let bytes = |name| arguments.get(name)?.bytes();
        let key = VerifyingKey::try_from(bytes("k")?).ok()?;
        let item = verify(&key, arguments.get("seq")?.integer()?, bytes("v")?, bytes("sig")?)
            .expect("a valid signature");
        Some(match bytes("token")? == token(from, *item.target()) {
            true => self.store(&item, arguments.get("cas").and_then(Value::integer)),
            false => Err(203),
        })
    }
}

/// libtorrent binds a token to the address and the target.
fn token(from: SocketAddrV4, target: Id) -> [u8; 4] {
    std::array::from_fn(|index| from.ip().octets()[index] ^ target.as_bytes()[index])
}
