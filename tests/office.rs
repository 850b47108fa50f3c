//! A relay behind nginx, reached through tinyproxy, as from an office that lets nothing else out.
//!
//! Each test has a network namespace of its own, in which `RELAY` is one more address of the loopback device.

#![cfg(target_os = "linux")]

mod support;

use std::process::Command;

use serde_json::json;
use support::{Home, MCPWIRE, Running, Share, eventually, mock_server};

const RELAY: &str = "192.0.2.1";
const URL: &str = "wss://192.0.2.1/mcpwire";
const PROXY: &str = "http://ann:secret@127.0.0.1:3128";

/// The `location` is the one in `docs/reference/networks.md`.
const NGINX: &str = "
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    server {
        listen 192.0.2.1:443 ssl;
        ssl_protocols TLS_VERSION;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        LOCATION
        location / { return 404; }
    }
}";

const TINYPROXY: &str = "Port 3128\nListen 127.0.0.1\nBind 192.0.2.2\nTimeout 60\nLogLevel Connect\n\
                         LogFile \"proxy.log\"\nConnectPort 443\nConnectPort 6881\nBasicAuth ann secret\n";

/// Only the proxy, which dials from 192.0.2.2, gets out.
const SETUP: &str = "
ip link set lo up; ip address add 192.0.2.1 dev lo; ip address add 192.0.2.2 dev lo
nft 'table ip office { chain out { type filter hook output priority 0;
    ip daddr 192.0.2.1 ip saddr != 192.0.2.2 tcp dport { 443, 6881 } reject with tcp reset; }; }'
new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \"$@\"; }
new -subj /CN=Office -keyout ca.key -out ca.pem
new -subj /CN=Relay -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext subjectAltName=IP:192.0.2.1 -addext basicConstraints=CA:FALSE
echo ready; exec cat";

struct Office {
    daemons: Vec<Running>,
    namespace: Running,
    home: Home,
}

impl Office {
    fn new(tls_version: &str) -> Self {
        let home = Home::new();
        let mut command = home.program("unshare");
        command.args(["--net", "sh", "-ec", SETUP]);
        let mut namespace = Running::start(command);
        namespace.receive_line();
        let manual = include_str!("../docs/reference/networks.md");
        let location = manual.split_once("```nginx").unwrap().1.split_once("```").unwrap().0;
        let nginx =
            home.write("nginx.conf", NGINX.replace("LOCATION", location).replace("TLS_VERSION", tls_version));
        let tinyproxy = home.write("tinyproxy.conf", TINYPROXY);

        let mut office = Self { daemons: Vec::new(), namespace, home };
        let node = "node --listen 0.0.0.0:6881 --relay --relay-token sesame --relay-name 192.0.2.1 --trusted-proxy 127.0.0.1";
        office.daemons = vec![
            Running::start(office.command(MCPWIRE, &Vec::from_iter(node.split(' ')))),
            Running::start(office.command("nginx", &["-p", &office.home.path(""), "-c", &nginx])),
            Running::start(office.command("tinyproxy", &["-d", "-c", &tinyproxy])),
        ];
        eventually("the three servers to listen", || {
            let listening =
                String::from_utf8(office.command("ss", &["-Hltn"]).output().unwrap().stdout).unwrap();
            (listening.lines().count() == 3).then_some(())
        });
        office
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = self.home.program("nsenter");
        command.args(["--net", "--target", &self.namespace.id().to_string(), program]).args(arguments);
        command
    }

    /// The host finds the proxy and the CA in its environment. The guest, like one that a client started, has flags.
    fn calls_through(&self, relay: &str) {
        let flags =
            ["share", "--json", "--bind", "127.0.0.1", "--relay", relay, "--relay-token", "sesame", "--"];
        let mut share = self.command(MCPWIRE, &flags);
        share.arg(mock_server()).env("https_proxy", PROXY).env("SSL_CERT_FILE", self.home.path("ca.pem"));
        let share = Share::start(share);
        assert!(share.join_arguments().contains(&relay) && !share.printed.to_string().contains("3128"));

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
