//! Each way of getting through, once.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::lab::{Lab, PORT, relay};
use crate::network::{Nat, SERVER_V6, SERVERS, Side, server};
use crate::support::Running;

/// Joins a fresh share, makes a call, and returns the path, which both ends must name.
fn path(lab: &Lab, host_flags: &[&str], guest_flags: &[&str]) -> &'static str {
    let share = lab.share(host_flags);
    let mut guest =
        lab.join(&share, guest_flags).unwrap_or_else(|error| panic!("{error}\n{}", share.process.stderr()));
    assert_eq!(guest.client.text("echo", json!({ "text": "through" })), "through");
    share.process.wait_for_stderr(guest.path());
    guest.path()
}

fn doctor(lab: &Lab, space: &str, flags: &[&str]) -> String {
    Running::start(lab.mcpwire(space, &[&["doctor"], flags].concat())).finish().stdout
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_public_host_is_dialled_directly_and_then_without_the_dht() {
    let lab = Lab::new(Nat::None, Nat::Random);
    let share = lab.share(&[]);
    assert_eq!(lab.join(&share, &[]).unwrap().path(), "direct");
    lab.network.filter("servers", "down", "input", "drop");
    assert_eq!(lab.rejoin(&share, &[]).unwrap().path(), "direct");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn home_routers_are_punched_through() {
    for (host, guest) in [(Nat::Open, Nat::Open), (Nat::Drop, Nat::Double), (Nat::Double, Nat::Open)] {
        assert_eq!(path(&Lab::new(host, guest), &[], &[]), "hole-punched", "{host:?} and {guest:?}");
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn one_phone_after_another_gets_through_a_router_that_remembers_early_packets() {
    let lab = Lab::new(Nat::Open, Nat::Drop);
    lab.network.filter(Side::Guest.router(), "far", "prerouting", "iifname != up0 ip ttl <= 5 drop");
    let share = lab.share(&[]);
    for _ in 0..4 {
        assert_eq!(lab.join(&share, &[]).unwrap().path(), "hole-punched");
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn four_windows_get_in_at_once_with_a_random_nat_on_either_side() {
    for (host, guest) in [(Nat::Random, Nat::Drop), (Nat::Drop, Nat::Random)] {
        let lab = Lab::new(host, guest);
        let share = lab.share(&[]);
        let mut windows = [(); 4].map(|()| Running::start(lab.mcpwire("guest", &["join", share.ticket()])));
        for window in &mut windows {
            let answer = window.initialize(json!({}));
            assert!(answer.get("result").is_some(), "{answer}");
        }
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_node_whose_bootstrap_list_names_itself_stays_quiet() {
    // By its own address, and by one that is translated back to it, as a cloud machine's public address is.
    for (name, most) in [(relay(), 0.0), (format!("198.18.0.99:{PORT}"), 100.0)] {
        let lab = Lab::bare(Nat::None, Nat::None);
        let chain =
            format!("type nat hook output priority -100; ip daddr 198.18.0.99 dnat to {};", server(0));
        lab.network.shell("servers", &format!("nft 'table ip back {{ chain rules {{ {chain} }}; }}'"));
        lab.network.filter("servers", "own", "input", &format!("udp dport {PORT} counter"));
        let mut node =
            Running::start(lab.mcpwire("servers", &["node", "--listen", &relay(), "--bootstrap", &name]));
        node.receive_line();
        let began = Instant::now();
        std::thread::sleep(Duration::from_secs(3));
        let rate = lab.network.counted("servers", "own") / began.elapsed().as_secs_f32();
        assert!(rate <= most, "{rate} packets a second through {name}");
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_random_nat_on_either_side_is_punched_through_even_with_one_dht_node() {
    for (host, guest, nodes) in [
        (Nat::Random, Nat::Open, 2),
        (Nat::Open, Nat::Random, 2),
        (Nat::Random, Nat::Drop, 1),
        (Nat::Drop, Nat::Random, 1),
    ] {
        assert_eq!(
            path(&Lab::bare(host, guest).with_nodes(nodes), &[], &[]),
            "hole-punched",
            "{host:?} and {guest:?}"
        );
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn two_random_nats_meet_at_the_relay_that_the_record_names() {
    assert_eq!(path(&Lab::new(Nat::Random, Nat::Random), &["--relay", &relay()], &[]), "relay");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn without_udp_both_ends_name_the_relay() {
    let flags = ["--relay", &relay()];
    assert_eq!(path(&Lab::new(Nat::Drop, Nat::NoUdp), &flags, &flags), "relay");
    assert_eq!(path(&Lab::new(Nat::NoUdp, Nat::Drop), &flags, &flags), "relay");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn ipv6_is_punched_past_two_random_nats_and_works_with_no_ipv4_at_all() {
    let mut lab = Lab::new(Nat::Random, Nat::Random);
    lab.network.add_ipv6();
    assert_eq!(path(&lab, &[], &[]), "hole-punched");
    lab.network.unfilter(Side::Host.router(), "firewall");
    assert_eq!(path(&lab, &[], &[]), "direct");

    for side in [Side::Host, Side::Guest] {
        lab.network.shell(side.machine(), "ip -4 addr flush dev up0");
    }
    let share = lab.share(&[]);
    assert_eq!(lab.join(&share, &share.join_arguments()[2..]).unwrap().path(), "direct");
    let relay = format!("[{SERVER_V6}]:{PORT}");
    lab.node(&relay);
    assert_eq!(path(&lab, &["--relay", &relay], &["--relay", &relay]), "relay");
}

#[test]
#[ignore = "needs root, iproute2, nftables and miniupnpd"]
fn a_port_is_mapped_only_when_asked_for_and_given_back_on_exit() {
    let lab = Lab::new(Nat::Random, Nat::Random).with_upnp();
    let is_mapped =
        || lab.network.shell(Side::Host.router(), "nft list table inet filter").contains("dnat ip to");
    let _private = lab.share(&[]);
    assert!(doctor(&lab, "host", &["--port-map"]).contains("ok    Port mapping"));
    assert!(!is_mapped());

    let share = lab.share(&["--port-map"]);
    assert_eq!(lab.join(&share, &[]).unwrap().path(), "direct");
    assert!(is_mapped());
    share.process.signal(Signal::TERM);
    share.process.wait();
    assert!(!is_mapped());
}

#[test]
#[ignore = "needs root, iproute2, nftables and miniupnpd"]
fn the_router_is_asked_directly_whatever_proxy_is_set() {
    let lab = Lab::new(Nat::Drop, Nat::Drop).with_upnp();
    let mut command = lab.mcpwire("host", &["doctor", "--port-map"]);
    command.envs(["http_proxy", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, "http://127.0.0.1:9")));
    let report = Running::start(command).finish().stdout;
    assert!(report.contains("ok    Port mapping"), "{report}");
}

#[test]
#[ignore = "needs root, iproute2, nftables and Python's libtorrent"]
fn libtorrent_nodes_serve_as_the_dht_even_with_a_third_silent() {
    let lab = Lab::bare(Nat::Drop, Nat::Drop).with_libtorrent();
    assert_eq!(path(&lab, &[], &[]), "hole-punched");
    lab.silence_a_third();
    assert_eq!(path(&lab, &[], &[]), "hole-punched");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn our_own_nodes_serve_with_a_third_silent() {
    let lab = Lab::bare(Nat::Drop, Nat::Drop).with_nodes(SERVERS);
    lab.silence_a_third();
    assert_eq!(path(&lab, &[], &[]), "hole-punched");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn an_idle_share_is_gentle_with_its_own_dht_and_sends_nothing_elsewhere() {
    let lab = Lab::bare(Nat::Drop, Nat::Drop).with_nodes(SERVERS);
    let sent = |table| lab.network.counted("host", table);
    // The DHT client pings its own public address once, to learn whether it can be reached.
    let elsewhere = "meta l4proto { udp, tcp } oifname up0 ip daddr != { 198.18.0.0/24, 198.18.1.2 } counter";
    lab.network.filter("host", "elsewhere", "output", elsewhere);
    let _shares = [lab.share(&[]), lab.share(&["--transport", "tcp"]), lab.share(&["--bootstrap", "none"])];
    let began = Instant::now();
    lab.network.filter("host", "nodes", "output", "ip daddr 198.18.0.0/24 counter");
    std::thread::sleep(Duration::from_secs(10));
    let rate = sent("nodes") / began.elapsed().as_secs_f32() / SERVERS as f32;
    println!("{rate:.2} packets a second to each node");
    assert!(rate > 0.0 && rate < 3.0, "nodes ban at 5");
    assert_eq!(sent("elsewhere"), 0.0);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn doctor_names_the_kind_of_nat() {
    let lab = Lab::new(Nat::None, Nat::Random);
    for (side, kind) in [("host", "none: 198.19.1.2"), ("guest", "random ports at")] {
        let report = doctor(&lab, side, &[]);
        assert!(report.contains(kind), "{report}");
    }
    let lab = Lab::new(Nat::Drop, Nat::NoUdp);
    let report = doctor(&lab, "host", &[]);
    assert!(report.contains("stable ports at") && report.contains("ok    Rendezvous"), "{report}");
    let report = doctor(&lab, "guest", &["--relay", &relay()]);
    assert!(report.contains("FAIL  DHT") && report.contains("ok    Relay"), "{report}");
}
