//! Claims about invitations' records. Those of upkeep run on a larger DHT than [`World`]'s, whose nodes have
//! ids and name their neighbours, so that a walk is a real lookup.

use super::dht::TYPICAL;
use super::site::HOME;
use super::*;
use crate::discovery::bencode::Value;
use crate::discovery::record::{Record, Refusal};
use crate::host::pointers::{Listing, Pointers};

const NODES: usize = 1 << 16;
const HOUR: Duration = Duration::from_secs(3600);
/// The share of live nodes that leave in ten minutes, which is a fifth in an hour. As many others come.
const CHURN: f32 = 0.036;
const HOST: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 2000);

fn listing(id: u8, refusal: Option<Refusal>) -> Listing {
    Listing { identity: Identity::from_seed(&[9; 32]).derive(&[id]), refusal, refused_from: None }
}

/// Node `i` has an id that starts with `i`, so nearness is the XOR of indices.
struct Kademlia {
    began: Instant,
    now: Instant,
    rng: fastrand::Rng,
    nodes: Vec<Node>,
    pointers: Pointers,
    public_ip: Ipv4Addr,
    replies: BTreeMap<(Instant, usize), (SocketAddrV4, Vec<u8>)>,
    traffic: usize,
}

impl Kademlia {
    fn new(listings: Vec<Listing>, shared: Ticket) -> Self {
        let (now, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
        let mut nodes = Vec::from_iter((0..NODES).map(|index| Node::new(index, &TYPICAL, &mut rng)));
        for (index, node) in nodes.iter_mut().enumerate() {
            node.address.set_ip(Ipv4Addr::from_bits(0xc612_0000 + index as u32));
            node.id[..2].copy_from_slice(&(index as u16).to_be_bytes());
        }
        let mut pointers = Pointers::new(Scope::Public, rng.fork());
        pointers.set_seeds(nodes.iter().filter(|it| it.can_store()).take(20).map(|it| it.address).collect());
        pointers.set_listings(now, listings, true);
        pointers.point_to(now, shared);
        let (public_ip, replies) = (*HOST.ip(), BTreeMap::new());
        Self { began: now, now, rng, nodes, pointers, public_ip, replies, traffic: 0 }
    }

    fn clock(&self) -> i64 {
        1 + (self.now - self.began).as_micros() as i64
    }

    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.pointers.advance(self.now, self.clock(), Some(self.public_ip));
            while let Some(transmit) = self.pointers.poll_transmit() {
                self.ask(transmit);
            }
            let reply = self.replies.first_key_value().map(|((at, _), _)| *at);
            self.now =
                self.pointers.poll_timeout().into_iter().chain(reply).fold(end, Instant::min).max(self.now);
            if reply == Some(self.now) {
                let (from, bytes) = self.replies.pop_first().unwrap().1;
                self.pointers.handle_datagram(self.now, from.into(), &bytes);
            } else {
                self.pointers.handle_timeout(self.now);
            }
        }
    }

    fn ask(&mut self, Transmit { to, bytes, .. }: Transmit) {
        let SocketAddr::V4(to) = to else { unreachable!("the DHT is IPv4") };
        let index = to.ip().to_bits() as usize % NODES;
        let target = Value(&bytes).get("a").and_then(|it| it.get("target")?.bytes()).map(index_of).unwrap();
        // A node knows eight of the nodes that share one more bit with the target than it does.
        let bucket = (1 << (index ^ target).max(8).ilog2()) as usize;
        let known = (0..8).map(|rank| target ^ if bucket > 8 { self.rng.usize(..bucket) } else { rank });
        let known = known.chain((8..16).map(|rank| target ^ rank).filter(|_| index ^ target < 16));
        let mut known = Vec::from_iter(known.filter(|other| *other != index));
        // Near the target, each knows a different eight of its neighbours.
        self.rng.shuffle(&mut known);
        let compact = |other: &usize| {
            let Node { id, address, .. } = &self.nodes[*other];
            [&id[..], &address.ip().octets(), &address.port().to_be_bytes()].concat()
        };
        self.nodes[index].neighbours = known.iter().take(8).flat_map(compact).collect();

        self.traffic += bytes.len() + 28;
        let node = &mut self.nodes[index];
        if let Some(reply) = node.answer(self.now, HOST, &bytes).filter(|_| self.rng.f32() >= TYPICAL.loss) {
            self.traffic += reply.len() + 28;
            self.replies.insert((self.now + node.round_trip, self.traffic), (to, reply));
        }
    }

    fn churn(&mut self) {
        for node in &mut self.nodes {
            let chance = if node.is_dead { CHURN * (1.0 - TYPICAL.dead) / TYPICAL.dead } else { CHURN };
            if self.rng.f32() < chance {
                node.is_dead = !node.is_dead;
                node.items.clear();
            }
        }
    }

    /// The newest copy, under two hours old, on the twenty nodes where a guest's search ends.
    fn find(&self, id: u8) -> Option<Record> {
        let ticket = listing(id, None).identity.ticket();
        let target = target(&ticket.blinded(Purpose::Record));
        let nearest = (0..20).map(|rank| &self.nodes[index_of(target.as_bytes()) ^ rank]);
        let item = nearest.filter_map(|node| node.items.get(&target)).max_by_key(|item| item.seq())?;
        Record::open(&ticket, item.value())
            .filter(|_| self.clock() - item.seq() < 2 * HOUR.as_micros() as i64)
    }

    /// Seconds until each of `ids` points to `shared`.
    fn seconds_until(&mut self, mut ids: Vec<u8>, shared: Ticket) -> u32 {
        let all_point = |_: &u32| {
            self.wait(Duration::from_secs(1));
            while ids.pop_if(|id| self.find(*id).is_some_and(|it| it.pointer == Some(shared))).is_some() {}
            ids.is_empty()
        };
        (1..600).find(all_point).expect("every record is written")
    }
}

fn index_of(id: &[u8]) -> usize {
    u16::from_be_bytes([id[0], id[1]]).into()
}

#[test]
fn two_hundred_records_stay_findable_for_less_than_the_traffic_of_one_share() {
    let mut share = World::new(1, TYPICAL, HOME);
    share.wait(3600.0);
    let [shared, next] = [1, 2].map(|seed| Identity::from_seed(&[seed; 32]).ticket());
    let mut dht = Kademlia::new((0..200).map(|id| listing(id, None)).collect(), shared);
    let first = dht.seconds_until((0..200).collect(), shared);
    dht.wait(HOUR / 2);
    let (start, mut missing) = (std::mem::take(&mut dht.traffic), 0);
    for step in 1..=60 {
        dht.churn();
        dht.wait(HOUR / 6);
        missing += (0..200).filter(|id| step % 6 == 0 && dht.find(*id).is_none()).count();
    }
    let (one, upkeep) = (share.sites[0].traffic, dht.traffic / 10);

    dht.pointers.set_listings(dht.now, (0..200).map(|id| listing(id, None)).collect(), true);
    dht.pointers.point_to(dht.now, next);
    let moved = dht.seconds_until((0..200).collect(), next);
    println!("bytes an hour: {one} for a share, {upkeep} for 200 records; {missing} of 2,000 searches fail");
    println!("all written in {first} s with {start} bytes, and rewritten in {moved} s");
    assert!(upkeep < one && missing <= 10 && moved < 25);
    assert!(!dht.nodes.iter().any(|node| node.has_banned));
}

#[test]
fn a_refusal_is_never_written_from_a_later_address() {
    let mut dht = Kademlia::new(vec![listing(0, Some(Refusal::Revoked))], Identity::generate().ticket());
    dht.wait(3 * HOUR);
    assert_eq!(dht.find(0), Some(Record { refusal: Some(Refusal::Revoked), ..Record::default() }));
    let refused_from = dht.pointers.poll_refusal_written().map(|(_, ip)| ip);
    (dht.public_ip, dht.traffic) = (Ipv4Addr::new(192, 0, 2, 2), 0);
    dht.wait(3 * HOUR);
    // The same after a restart, which knows only what was kept.
    dht.pointers.set_listings(dht.now, Vec::new(), false);
    dht.pointers.set_listings(
        dht.now,
        vec![Listing { refused_from, ..listing(0, Some(Refusal::Revoked)) }],
        false,
    );
    dht.wait(3 * HOUR);
    assert_eq!(dht.traffic, 0);
}

impl World {
    fn invite(&mut self, shared: u8, refusals: [Option<Refusal>; 2]) {
        let listings = (0..).zip(refusals).map(|(id, refusal)| listing(id, refusal)).collect();
        self.host.set_listings(self.now, Identity::from_seed(&[shared; 32]), listings);
    }

    fn join_as(&mut self, id: u8) -> Result<f32, String> {
        self.identity = listing(id, None).identity;
        self.join(HOME)
    }

    /// Every record that `ticket` opens.
    fn readable_with(&self, ticket: &Ticket) -> Vec<Record> {
        let items = self.nodes.iter().flat_map(|node| node.items.values());
        items.filter_map(|item| Record::open(ticket, item.value())).collect()
    }
}

#[test]
fn a_revoked_guest_is_told_at_once_and_reads_nothing_of_a_later_address() {
    let (mut joins, mut refusals) = (Vec::new(), Vec::new());
    for seed in 0..25 {
        let mut world = World::new(seed, TYPICAL, HOME);
        world.invite(101, [None, None]);
        world.wait(30.0);
        joins.extend([world.join_as(0).unwrap(), world.join_as(1).unwrap()]);

        world.invite(102, [Some(Refusal::Revoked), None]);
        world.host.replace_keys(world.now);
        let keys = world.readable_with(&Identity::from_seed(&[101; 32]).ticket());
        // One that starts at this very moment gets in too.
        world.join_as(1).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(world.join_as(0), Err(CloseReason::Revoked.to_string()));
        refusals.push(world.guests[3].outcome.as_ref().unwrap().0.as_secs_f32());

        world.renumber(0);
        world.wait(60.0);
        joins.push(world.join_as(1).unwrap());
        let old = world.readable_with(&Identity::from_seed(&[101; 32]).ticket());
        assert!(!old.is_empty() && old.iter().all(|record| keys.contains(record)), "seed {seed}");
        let next = Some(Identity::from_seed(&[102; 32]).ticket());
        let own = world.readable_with(&listing(0, None).identity.ticket());
        assert!(own.iter().all(|record| record.pointer != next && record.mapping.is_none()));
    }
    for (times, limit) in [(&mut joins, 4.5), (&mut refusals, 2.0)] {
        times.sort_by(f32::total_cmp);
        println!("median {:.1} s, slowest {:.1} s", times[times.len() / 2], times[times.len() - 1]);
        assert!(times[times.len() / 2] < limit);
    }
}

#[test]
fn eight_joins_of_one_invitation_from_one_machine_take_little_longer_than_one() {
    let median_of_slowest = |count| {
        let slowest = |seed| {
            let mut world = World::new(seed, TYPICAL, HOME);
            world.invite(101, [None, None]);
            world.wait(30.0);
            world.identity = listing(0, None).identity;
            let site = world.add_site(HOME);
            let guests = Vec::from_iter((0..count).map(|_| world.launch(site, None)));
            guests.into_iter().map(|guest| world.finish(guest).unwrap()).fold(0.0, f32::max)
        };
        let mut times = Vec::from_iter((0..25).map(slowest));
        times.sort_by(f32::total_cmp);
        times[times.len() / 2]
    };
    let [one, eight] = [1, 8].map(median_of_slowest);
    println!("one joins in {one:.1} s, and the last of eight in {eight:.1} s");
    assert!(eight < 1.5 * one);
}
