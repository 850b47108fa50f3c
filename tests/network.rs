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
fn install_writes_the_proxy_for_a_relay_but_no_password_unasked() {
    let home = Home::new();
    let (ticket, file) =
        (mcpwire_transports::Identity::generate().ticket().to_string(), home.path("client.json"));
    let install = |proxy: &str, flags: &[&str]| {
        home.write("client.json", "{}");
        let mut command = home.command(&["install", &ticket, "--client", "cursor", "--config", &file]);
        command
            .args(["--offline", "--peer-address", "127.0.0.1:9"])
            .args(flags)
            .env("https_proxy", proxy)
            .env("NO_PROXY", "corp.example");
        let finished = Running::start(command).finish();
        (std::fs::read_to_string(&file).unwrap().replace([' ', '\n'], ""), finished.stderr)
    };
    let (relay, secret) = ("--relay=wss://relay.example", "http://ann:secret@proxy.example");
    let (written, said) = install("proxy.example:3128", &[relay]);
    assert!(
        written.contains(r#""--proxy","proxy.example:3128","--no-proxy","corp.example""#),
        "{written} {said}"
    );
    for (written, _) in [install(secret, &[]), install(secret, &[relay, "--proxy=none"])] {
        assert!(written.contains("join") && !written.contains("proxy"), "{written}");
    }
    let (written, said) = install(secret, &[relay]);
    assert!(written == "{}" && said.contains("--proxy") && !said.contains("secret"), "{said}");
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
    assert!(healthy.stdout.contains("ok    Rendezvous"), "{}", healthy.stdout);
    assert!(healthy.stdout.contains("ok    Relay") && healthy.stdout.contains("Sandbox"));

    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let ill = doctor(&silent.local_addr().unwrap().to_string(), "guess");
    assert_eq!(ill.status.code(), Some(1));
    assert!(
        ill.stdout.contains("FAIL  DHT") && ill.stdout.contains("requires the right --relay-token"),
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

#[cfg(unix)]
#[test]
fn under_nohup_a_hangup_is_ignored() {
    let home = Home::new();
    let mut command = home.program("nohup");
    command.args([support::MCPWIRE, "share", "--json", "--bind", "127.0.0.1", "--", &support::mock_server()]);
    let share = support::Share::start(command);
    share.process.signal(rustix::process::Signal::HUP);
    assert_eq!(home.join(&share, &[]).text("echo", json!({ "text": "still here" })), "still here");
}

#[test]
fn a_share_is_found_again_after_its_only_node_restarts() {
    let home = Home::new();
    let (first, address) = node(&home, &[]);
    let share = home.share(&["--bootstrap", &address]);
    drop(first);
    let mut second = home.start(&["node", "--listen", &address]);
    second.receive_line();
    assert_eq!(home.join(&share, &[]).text("echo", json!({ "text": "found" })), "found");
}

#[test]
fn a_call_fails_at_once_when_another_share_has_taken_the_hosts_place() {
    let home = Home::new();
    let first = home.share(&["--transport", "tcp"]);
    let port = first.printed["addresses"][0].as_str().unwrap().rsplit(':').next().unwrap().to_owned();
    let mut client = home.join(&first, &[]);
    client.text("echo", json!({}));
    drop(first);
    let _second = home.share(&["--transport", "tcp", "--port", &port]);
    client.wait_for_stderr("has another ticket");
    assert!(client.refusal("echo", json!({})).contains("has another ticket"));
}
