//! Sessions on networks that fail.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::lab::{Guest, Lab, relay};
use crate::network::{Nat, Side};
use crate::support::eventually;

/// Makes a call during which `trouble` strikes, and returns how long after that it was answered. It must
/// run once and be answered once, by the same server process.
pub fn survive(lab: &Lab, guest: &mut Guest, trouble: impl FnOnce()) -> Duration {
    let client = &mut guest.client;
    let (server, runs) =
        (client.text("pid", json!({})), || lab.home.server_log().matches("\"sleep\"").count());
    let earlier = runs();
    let call = client.begin_call("sleep", json!({ "ms": 700 }));
    eventually("the call to arrive", || (runs() > earlier).then_some(()));
    trouble();
    let struck = Instant::now();
    let answer = client.response(call);
    let took = struck.elapsed();
    assert!(answer.get("result").is_some(), "{answer}");
    assert_eq!(client.text("pid", json!({})), server);
    assert_eq!((runs(), client.others.len()), (earlier + 1, 0));
    took
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_call_survives_a_new_address_on_either_side() {
    let lab = Lab::new(Nat::Drop, Nat::Drop);
    let share = lab.share(&[]);
    let mut guest = lab.join(&share, &[]).unwrap();
    survive(&lab, &mut guest, || lab.network.renumber(Side::Guest));
    survive(&lab, &mut guest, || lab.network.renumber(Side::Host));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_call_moves_to_the_relay_when_udp_stops() {
    let lab = Lab::new(Nat::None, Nat::Drop);
    let share = lab.share(&["--relay", &relay()]);
    let mut guest = lab.join(&share, &[]).unwrap();
    guest.client.wait_for_stderr("direct QUIC");
    let relayed = |guest: &Guest| guest.client.stderr().matches(&format!("relay {}", relay())).count();
    let earlier = relayed(&guest);
    survive(&lab, &mut guest, || lab.network.filter("core", "noudp", "forward", "meta l4proto udp drop"));
    eventually("the guest to name the relay", || (relayed(&guest) > earlier).then_some(()));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_session_starts_on_the_relay_and_moves_off_it_when_a_hole_can_be_punched() {
    let lab = Lab::new(Nat::Drop, Nat::Drop);
    let share = lab.share(&["--relay", &relay()]);
    let between_peers = "meta l4proto udp iifname != servers oifname != servers drop";
    lab.network.filter("core", "apart", "forward", between_peers);
    let mut guest = lab.join(&share, &[]).unwrap();
    assert_eq!(guest.path(), "relay");
    survive(&lab, &mut guest, || lab.network.unfilter("core", "apart"));
    guest.client.wait_for_stderr("hole-punched QUIC");
    share.process.wait_for_stderr("hole-punched QUIC");
    survive(&lab, &mut guest, || lab.network.filter("servers", "down", "input", "drop"));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_large_result_survives_loss_and_a_new_address_halfway() {
    // A random letter has over four bits, so even when it is compressed, the result is more than twice this long.
    const HALFWAY: usize = 2_000_000;
    let lab = Lab::new(Nat::Drop, Nat::Drop);
    let mut random = fastrand::Rng::with_seed(1);
    let letters = (1..=4 * HALFWAY).map(|count| if count % 20 == 0 { ' ' } else { random.lowercase() });
    let whole: String = letters.collect();
    let file = json!({ "path": lab.home.write("letters.txt", &whole) });
    // So many random letters spell `pwd` here and there, and the next word would go.
    let share = lab.share(&["--no-redact"]);
    let mut guest = lab.join(&share, &[]).unwrap();
    // Packets that the sender joined must be lost one by one.
    lab.network.shell("host", "ip link set up0 gso_max_segs 1");
    lab.network.filter("core", "loss", "forward", "numgen random mod 100 < 5 drop");
    lab.network.filter("core", "halfway", "forward", &format!("quota over {HALFWAY} bytes drop"));
    let call = guest.client.begin_call("read_file", file);
    eventually("half of the result", || {
        lab.network
            .shell("core", "nft list table inet halfway")
            .contains(&format!("used {HALFWAY} bytes"))
            .then_some(())
    });
    lab.network.renumber(Side::Guest);
    lab.network.unfilter("core", "halfway");
    assert!(guest.client.response(call)["result"]["content"][0]["text"] == whole);
}

#[test]
#[ignore = "needs root, iproute2 and nftables, and takes over a minute"]
fn full_a_call_survives_an_outage_of_a_minute() {
    thread::scope(|scope| {
        for (nat, flags) in [(Nat::Drop, vec![]), (Nat::Random, vec!["--relay".into(), relay()])] {
            scope.spawn(move || {
                let lab = Lab::new(nat, nat);
                let share = lab.share(&Vec::from_iter(flags.iter().map(String::as_str)));
                let mut guest = lab.join(&share, &[]).unwrap();
                let took = survive(&lab, &mut guest, || {
                    lab.network.filter("core", "outage", "forward", "drop");
                    thread::sleep(Duration::from_secs(60));
                    lab.network.unfilter("core", "outage");
                });
                println!("{}: answered {took:.1?} after the outage", guest.path());
            });
        }
    });
}
