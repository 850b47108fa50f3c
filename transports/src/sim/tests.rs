//! Claims about connecting, each over many seeds. Times are virtual, so they can be asserted.

use super::dht::{POOR, TYPICAL};
use super::site::{HOME, PHONE, RANDOM, Site};
use super::*;
use crate::discovery::record::{Ended, Record};
use crate::discovery::rendezvous::{PunchRequest, Rendezvous, write_mailbox};
use crate::{Mapping, Nat};

/// `SEEDS=2000 cargo test --workspace --lib sim::` looks harder.
fn seeds() -> Range<u64> {
    0..std::env::var("SEEDS").map_or(25, |count| count.parse().unwrap())
}

/// Runs `scene` for each seed with a share that has settled, and returns the median of all its times.
/// Every guest must get in, and nobody may be banned by a node or send to a stranger.
#[track_caller]
fn median(
    conditions: Conditions,
    host: Router,
    scene: impl Fn(&mut World) -> Vec<Result<f32, String>>,
) -> f32 {
    let mut times = Vec::new();
    for seed in seeds() {
        let mut world = World::new(seed, conditions.clone(), host);
        world.run_until(world.now + Duration::from_secs(120), |world| world.host.mapping().is_some());
        let age = 20.0 + 10.0 * world.rng.f32();
        world.wait(age);
        for time in scene(&mut world) {
            times.push(time.unwrap_or_else(|error| panic!("seed {seed}: {error}")));
        }
        assert_eq!(world.to_strangers, 0, "seed {seed}");
        assert!(!world.nodes.iter().any(|node| node.has_banned), "seed {seed}: banned");
    }
    times.sort_by(f32::total_cmp);
    println!("median {:.1} s, slowest {:.1} s", times[times.len() / 2], times[times.len() - 1]);
    times[times.len() / 2]
}

impl World {
    /// The newest record that a ticket holder could read.
    fn record(&self) -> (i64, Record) {
        let item = (0..self.nodes.len())
            .filter_map(|node| self.record_at(node, &self.identity.ticket()))
            .max_by_key(MutableItem::seq)
            .unwrap();
        (item.seq(), Record::open(&self.identity.ticket(), item.value()).unwrap())
    }

    fn rendezvous(&self) -> Rendezvous {
        self.record().1.rendezvous.unwrap()
    }

    fn rendezvous_nodes(&mut self) -> impl Iterator<Item = &mut Node> {
        let addresses = self.rendezvous().nodes;
        self.nodes.iter_mut().filter(move |node| addresses.contains(&node.address))
    }

    fn put_mailbox(&mut self, item: &MutableItem) {
        self.rendezvous_nodes().for_each(|node| _ = node.store(item, None));
    }

    /// The first guest again, with the record that it kept.
    fn rejoin(&mut self) -> Result<f32, String> {
        let guest = self.launch(self.guests[0].site, self.guests[0].record.clone());
        self.finish(guest)
    }

    /// A new public address, and a router that has forgotten its flows. The old one stays ours, and dead.
    pub(super) fn renumber(&mut self, site: usize) {
        let spare = self.add_site(self.sites[site].router);
        self.sites.swap(site, spare);
        self.sites[spare] = Site::new(HOME, self.sites[spare].ipv4);
    }
}

#[test]
fn two_home_routers_connect_in_three_seconds_and_in_six_on_a_poor_dht() {
    assert!(median(TYPICAL, HOME, |world| vec![world.join(HOME)]) < 3.0);
    assert!(median(POOR, HOME, |world| vec![world.join(HOME)]) < 6.0);
}

#[test]
fn a_nat_that_is_many_hops_away_costs_little_more() {
    for distance in [3, 5, 10] {
        assert!(median(TYPICAL, HOME, |world| vec![world.join(Router { distance, ..PHONE })]) < 4.0);
    }
    assert!(median(TYPICAL, PHONE, |world| vec![world.join(Router { distance: 5, ..RANDOM })]) < 6.0);
}

#[test]
fn lying_nodes_neither_stop_a_guest_nor_aim_anyone_at_a_stranger() {
    assert!(median(Conditions { liars: 0.1, ..TYPICAL }, HOME, |world| vec![world.join(HOME)]) < 4.0);
}

#[test]
fn searches_that_stall_are_made_again() {
    let stalling = |world: &mut World| {
        world.conditions.stalls = 1.0;
        world.after(Duration::from_secs(4), |world| world.conditions.stalls = 0.0);
        vec![world.join(HOME)]
    };
    assert!(median(TYPICAL, HOME, stalling) < 8.0);
}

#[test]
fn guests_that_start_together_all_get_in() {
    for (host, guest, count, limit) in
        [(HOME, PHONE, 8, 3.5), (RANDOM, HOME, 4, 10.0), (HOME, RANDOM, 4, 10.0)]
    {
        let together = |world: &mut World| {
            let site = world.add_site(guest);
            let guests = Vec::from_iter((0..count).map(|_| world.launch(site, None)));
            guests.into_iter().map(|guest| world.finish(guest)).collect()
        };
        // With equal searches, their puts collide.
        assert!(median(Conditions { search_ms: 1000..1001, ..TYPICAL }, host, together) < limit);
    }
}

#[test]
fn ipv6_is_punched_where_two_random_nats_cannot_be() {
    let dual = Router { has_ipv6: true, ..RANDOM };
    let scene = |world: &mut World| {
        let error = world.join(RANDOM).unwrap_err();
        assert!(error.contains("both NATs pick random ports"), "{error}");
        vec![world.join(dual)]
    };
    assert!(median(TYPICAL, dual, scene) < 3.0);
}

#[test]
fn a_guest_that_has_connected_before_needs_no_search_even_hours_later() {
    let scene = |world: &mut World| {
        world.join(HOME).unwrap();
        let away = if world.rng.u8(..8) == 0 { 4000.0 } else { 30.0 };
        world.wait(away);
        world.conditions.stalls = 1.0;
        vec![world.rejoin()]
    };
    assert!(median(TYPICAL, HOME, scene) < 2.0);
}

#[test]
fn a_new_address_at_either_end_is_found_within_two_seconds_of_noticing() {
    for site in [0, 1] {
        let scene = |world: &mut World| {
            world.join(HOME).unwrap();
            world.wait(10.0);
            world.renumber(site);
            // The link takes this long to count as silent.
            world.wait(3.0);
            vec![world.rejoin()]
        };
        assert!(median(TYPICAL, HOME, scene) < 2.0);
    }
}

#[test]
fn a_host_outlives_its_rendezvous_nodes_and_its_own_network() {
    let troubles: [fn(&mut World); 4] = [
        |world| world.rendezvous_nodes().take(2).for_each(|node| node.is_dead = true),
        |world| world.rendezvous_nodes().for_each(|node| node.is_dead = true),
        |world| world.nodes[ELSEWHERE].iter_mut().for_each(|node| node.items.clear()),
        |world| {
            world.sites[0].is_online = false;
            world.wait(600.0);
            assert_eq!(world.reports.last(), Some(&Err(PublishError::NoAnswer)));
            world.renumber(0);
        },
    ];
    for trouble in troubles {
        let scene = |world: &mut World| {
            trouble(world);
            world.wait(40.0);
            vec![world.join(HOME)]
        };
        assert!(median(Conditions { dead: 0.2, ..TYPICAL }, HOME, scene) < 3.0);
    }
}

#[test]
fn idle_polls_cost_under_forty_megabytes_a_day_and_searches_are_rare() {
    for (seed, conditions) in [(1, TYPICAL), (2, POOR), (3, Conditions { liars: 0.1, ..TYPICAL })] {
        let mut world = World::new(seed, conditions, HOME);
        world.wait(3.0 * 3600.0);
        let per_day = world.sites[0].traffic * 8;
        assert!(per_day < 40_000_000 && world.reports.len() <= 12, "{per_day} bytes, {:?}", world.reports);
        world.join(HOME).unwrap();
    }
}

#[test]
fn a_clock_that_stepped_back_does_not_hide_a_restarted_host() {
    let scene = |world: &mut World| {
        world.join(HOME).unwrap();
        world.wall_clock.1 -= 86_400_000_000;
        world.restart_host();
        world.reports.clear();
        world.wait(15.0);
        assert!(!world.reports.contains(&Err(PublishError::Superseded)));
        vec![world.join(HOME), world.rejoin()]
    };
    assert!(median(TYPICAL, HOME, scene) < 3.0);
}

#[test]
fn a_guest_of_an_ended_share_is_told_so() {
    for (may_return, limit) in [(false, 2.0), (true, 4.5)] {
        let scene = |world: &mut World| {
            world.host.withdraw(world.now, Ended { may_return });
            world.run_until(world.now + Duration::from_secs(1), |world| world.host.has_withdrawn());
            world.sites[0].is_online = false;
            assert_eq!(world.join(HOME), Err(CloseReason::Stopped { may_return }.to_string()));
            vec![Ok(world.guests[0].outcome.as_ref().unwrap().0.as_secs_f32())]
        };
        assert!(median(TYPICAL, HOME, scene) < limit);
    }
}

#[test]
fn nodes_that_refuse_every_put_end_in_an_error_that_says_so() {
    let mut world = World::new(1, TYPICAL, HOME);
    world.wait(20.0);
    world.nodes.iter_mut().for_each(|node| node.hidden_seq = i64::MAX);
    assert!(world.join(HOME).unwrap_err().contains("no DHT node took our punch request"));
    assert!(!world.nodes.iter().any(|node| node.has_banned));
}

#[test]
fn a_request_is_answered_only_once_only_in_time_and_only_under_the_current_keys() {
    let mut world = World::new(1, TYPICAL, HOME);
    world.wait(20.0);
    let (record_seq, keys) = (world.record().0, world.rendezvous().keys);
    let mappings = vec![Mapping { address: "203.0.113.1:9".parse().unwrap(), nat: Nat::Stable }];
    let request = PunchRequest { guest: [1; 8], record_seq, mappings, addresses: Vec::new() };
    let mut seq = 10;
    let mut is_answered = |world: &mut World, sealed: &[u8]| {
        (seq, world.to_strangers) = (seq + 1, 0);
        world.put_mailbox(&write_mailbox(&keys.mailbox_key(), seq, &[sealed.into()]));
        world.wait(10.0);
        world.to_strangers > 0
    };
    let sealed = keys.seal(&request).unwrap();
    assert!(is_answered(&mut world, &sealed));
    assert!(!is_answered(&mut world, &sealed));

    world.wait(2000.0);
    assert!(!is_answered(&mut world, &keys.seal(&request).unwrap()));
    let current =
        |world: &World| keys.seal(&PunchRequest { record_seq: world.record().0, ..request.clone() }).unwrap();
    let sealed = current(&world);
    assert!(is_answered(&mut world, &sealed));

    world.host.replace_keys(world.now);
    world.wait(10.0);
    let sealed = current(&world);
    assert!(!is_answered(&mut world, &sealed));
}

#[test]
fn a_ticket_holder_cannot_jam_the_mailbox_for_good() {
    let scene = |world: &mut World| {
        let key = world.rendezvous().keys.mailbox_key();
        world.put_mailbox(&write_mailbox(&key, i64::MAX, &[]));
        vec![world.join(HOME)]
    };
    assert!(median(TYPICAL, HOME, scene) < 4.0);
}

#[test]
fn a_host_of_the_first_release_is_named_as_the_end_to_upgrade() {
    let mut world = World::new(1, TYPICAL, HOME);
    world.sites[0].is_online = false;
    let item = Record::default().seal(&world.identity, 1);
    world.nodes[NEAR_RECORD].iter_mut().for_each(|node| _ = node.store(&item, None));
    assert!(world.join(HOME).unwrap_err().ends_with("upgrade mcpwire on the host"));
    assert!(world.now - world.guests[0].began < Duration::from_secs(10));
}

#[test]
fn a_host_leaps_over_a_newer_record_that_its_search_does_not_show() {
    let mut world = World::new(1, TYPICAL, HOME);
    let tomorrow = world.wall_clock.1 + 86_400_000_000;
    world.nodes[NEAR_RECORD].iter_mut().for_each(|node| node.hidden_seq = tomorrow);
    world.wait(120.0);
    assert!(world.reports.contains(&Err(PublishError::Superseded)));
    world.join(HOME).unwrap();
}
