//! `node` and `doctor`, as real processes on loopback.

mod support;

use std::net::{SocketAddr, UdpSocket};

use serde_json::json;
use support::{Home, Running};

fn node(home: &Home, flags: &[&str]) -> (Running, String) {
    let mut node = home.start(&[&["node", "--listen", "127.0.0.1:0"], flags].concat());
    let address: SocketAddr = String::from_utf8(node.receive_line()).unwrap().trim().parse().unwrap();
    (node, address.to_string())
}

#[test]
fn a_guest_finds_a_share_through_a_node_that_joined_the_hosts() {
    let home = Home::new();
    let (_first, first) = node(&home, &[]);
    let (_second, second) = node(&home, &["--bootstrap", &first]);
    let share = home.share(&["--bootstrap", &first]);
    assert_eq!(share.join_arguments()[2..], ["--bootstrap", &first]);
    let mut client = home.start(&["join", share.ticket(), "--bootstrap", &second]);
    client.initialize(json!({}));
    assert_eq!(client.text("echo", json!({ "text": "found" })), "found");
}

#[test]
fn the_printed_config_names_the_relay_but_not_its_token() {
    let home = Home::new();
    let (_node, relay) = node(&home, &["--relay", "--relay-token", "sesame"]);
    let share = home.share(&["--relay", &relay, "--relay-token", "sesame"]);
    assert!(
        share.join_arguments().contains(&relay.as_str()) && !share.printed.to_string().contains("sesame")
    );
    let mut client = home.start(&["join", share.ticket(), "--relay", &relay]);
    client.initialize(json!({}));
    assert_eq!(client.text("echo", json!({ "text": "relayed" })), "relayed");
    client.wait_for_stderr(&format!("relay {relay}"));
}

#[test]
fn doctor_fails_only_for_what_it_was_given_and_cannot_reach() {
    let home = Home::new();
    let (_node, address) = node(&home, &["--relay", "--relay-token", "sesame"]);
    let doctor = |dht: &str, token: &str| {
        home.run(&["doctor", "--bootstrap", dht, "--relay", &address, "--relay-token", token])
    };

    let healthy = doctor(&address, "sesame");
    assert!(
        healthy.status.success() && healthy.stdout.contains("1 node of the private DHT"),
        "{}",
        healthy.stdout
    );
    assert!(healthy.stdout.contains("ok    Relay") && healthy.stdout.contains("Sandbox"));

    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let ill = doctor(&silent.local_addr().unwrap().to_string(), "guess");
    assert_eq!(ill.status.code(), Some(1));
    assert!(
        ill.stdout.contains("FAIL  DHT") && ill.stdout.contains("wants the right --relay-token"),
        "{}",
        ill.stdout
    );
    assert!(home.run(&["doctor"]).status.success());
}

#[test]
fn a_node_says_why_it_cannot_start() {
    let home = Home::new();
    let (_node, address) = node(&home, &[]);
    // The DHT's thread races its caller to report this.
    for _ in 0..20 {
        let taken = home.run(&["node", "--listen", &address]);
        assert_eq!(taken.status.code(), Some(1), "{}", taken.stderr);
        assert!(taken.stderr.contains(&format!("cannot listen on {address}")));
    }
    assert_eq!(home.run(&["node", "--listen", "[::1]:0"]).status.code(), Some(2));
    assert_eq!(
        home.run(&["node", "--listen", "127.0.0.1:0", "--relay", "--relay-token", ""]).status.code(),
        Some(2)
    );
}

#[cfg(unix)]
#[test]
fn a_signal_is_a_planned_end_for_a_node() {
    let (node, _) = node(&Home::new(), &["--relay"]);
    node.signal(rustix::process::Signal::TERM);
    assert!(node.wait().status.success());
}
