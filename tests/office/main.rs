//! A relay behind nginx, reached through tinyproxy, as from an office that lets nothing else out.

#![cfg(target_os = "linux")]

mod network;
#[path = "../support/mod.rs"]
mod support;

use network::{Office, PROXY, RELAY};
use serde_json::json;
use support::{MCPWIRE, Running, Share, mock_server};

const URL: &str = "wss://192.0.2.1/mcpwire";

impl Office {
    fn new(tls_version: &str) -> Self {
        let mut office = Self::without_relay(tls_version);
        let node = "node --listen 0.0.0.0:6881 --relay --relay-token sesame --relay-name 192.0.2.1 --trusted-proxy 127.0.0.1";
        office.add_relay(Running::start(office.command(MCPWIRE, &Vec::from_iter(node.split(' ')))));
        office
    }

    /// The host finds the proxy and the CA in its environment. The guest, like one that a client started, has flags.
    fn calls_through(&self, relay: &str) {
        let flags =
            ["share", "--json", "--bind", "127.0.0.1", "--relay", relay, "--relay-token", "sesame", "--"];
        let mut share = self.command(MCPWIRE, &flags);
        share.arg(mock_server()).env("https_proxy", PROXY).env("SSL_CERT_FILE", self.home.path("ca.pem"));
        let share = Share::start(share);
        assert!(share.join_arguments().contains(&relay) && !share.printed.to_string().contains(":3128"));

        let flags = ["join", share.ticket(), "--relay", relay, "--proxy", PROXY, "--ca-file", "ca.pem"];
        let mut client = Running::start(self.command(MCPWIRE, &flags));
        client.initialize(json!({}));
        for text in ["through".to_owned(), "the office ".repeat(500_000)] {
            assert!(client.text("echo", json!({ "text": text })) == text);
        }
        client.wait_for_stderr(&format!("relay {relay}"));
    }

    fn doctor(&self, relay: &str, flags: &[&str], variables: &[(&str, &str)]) -> String {
        let mut command = self.command(MCPWIRE, &["doctor", "--relay", relay, "--relay-token", "sesame"]);
        command.args(flags).envs(variables.iter().copied());
        let report = Running::start(command).finish();
        Vec::from_iter((report.stdout + &report.stderr).split_whitespace()).join(" ")
    }
}

#[test]
#[ignore = "needs root, iproute2, nftables, openssl, nginx and tinyproxy"]
fn a_call_passes_a_proxy_and_a_web_server_on_port_443() {
    for tls_version in ["TLSv1.2", "TLSv1.3"] {
        Office::new(tls_version).calls_through(URL);
    }
}

#[test]
#[ignore = "needs root, iproute2, nftables, openssl, nginx and tinyproxy"]
fn a_call_passes_a_proxy_to_a_plain_relay() {
    Office::new("TLSv1.3").calls_through(&format!("{RELAY}:6881"));
}

#[test]
#[ignore = "needs root, iproute2, nftables, openssl, nginx and tinyproxy"]
fn doctor_names_the_step_that_fails() {
    let office = Office::new("TLSv1.3");
    let (ca, proxy) = (["--ca-file", "ca.pem"], ("HTTPS_PROXY", PROXY));
    for (report, expected) in [
        (office.doctor(URL, &ca, &[proxy]), "ok Relay"),
        (office.doctor(URL, &ca, &[]), "cannot be reached"),
        (office.doctor(URL, &ca, &[proxy, ("NO_PROXY", "192.0.2.0/24")]), "cannot be reached"),
        (office.doctor(URL, &["--no-proxy", RELAY], &[proxy]), "cannot be reached"),
        (office.doctor(URL, &["--proxy", "none"], &[proxy]), "cannot be reached"),
        (office.doctor(URL, &["--proxy", "127.0.0.1:3128"], &[proxy]), "wants a user and password"),
        (office.doctor(URL, &["--proxy", "127.0.0.1:9"], &[]), "the proxy 127.0.0.1:9 cannot be used"),
        (office.doctor(URL, &[], &[proxy]), "pass --ca-file"),
        (office.doctor("wss://192.0.2.1/other", &ca, &[proxy]), "status 404"),
        (office.doctor("192.0.2.1:6882", &[], &[proxy]), "only port 443"),
        (office.doctor("192.0.2.2:6881", &[], &[proxy]), "--relay-name"),
    ] {
        assert!(report.contains(expected) && !report.contains("ann:"), "{expected}: {report}");
    }
}

#[test]
#[ignore = "needs root, iproute2, nftables, openssl, nginx and tinyproxy"]
fn a_ca_file_works_however_an_editor_saved_it() {
    let office = Office::new("TLSv1.3");
    let pem = std::fs::read_to_string(office.home.path("ca.pem")).unwrap();
    for (contents, expected) in [
        (format!("\u{feff}{}", pem.replace('\n', " \r\n  ")), "ok Relay"),
        (format!("# Our CA\n\n{}", pem.trim_end()), "ok Relay"),
        (pem[..200].to_owned(), "is damaged"),
        (String::new(), "expected PEM certificates"),
    ] {
        let file = office.home.write("saved.pem", contents);
        let report = office.doctor(URL, &["--proxy", PROXY, "--ca-file", &file], &[]);
        assert!(report.contains(expected), "{expected}: {report}");
    }
}
