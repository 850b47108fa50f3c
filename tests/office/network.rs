//! An office that lets nothing out but its proxy, and nginx on the outside.
//!
//! It is a network namespace, in which `RELAY` is one more address of the loopback device.

use std::process::Command;

use crate::support::{Home, Running, eventually};

pub const RELAY: &str = "192.0.2.1";
pub const PROXY: &str = "http://ann:secret@127.0.0.1:3128";

/// The `location` is the one in `docs/guides/company-firewall.md`.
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

pub struct Office {
    daemons: Vec<Running>,
    namespace: Running,
    pub home: Home,
}

impl Office {
    /// The relay is not running yet.
    pub fn without_relay(tls_version: &str) -> Self {
        let home = Home::new();
        let mut command = home.program("unshare");
        command.args(["--net", "sh", "-ec", SETUP]);
        let mut namespace = Running::start(command);
        namespace.receive_line();
        let manual = include_str!("../../docs/guides/company-firewall.md");
        let location = manual.split_once("```nginx").unwrap().1.split_once("```").unwrap().0;
        let nginx =
            home.write("nginx.conf", NGINX.replace("LOCATION", location).replace("TLS_VERSION", tls_version));
        let tinyproxy = home.write("tinyproxy.conf", TINYPROXY);

        let mut office = Self { daemons: Vec::new(), namespace, home };
        office.daemons = vec![
            Running::start(office.command("nginx", &["-p", &office.home.path(""), "-c", &nginx])),
            Running::start(office.command("tinyproxy", &["-d", "-c", &tinyproxy])),
        ];
        office.wait_for_listeners(2);
        office
    }

    /// Keeps `node` running, and waits until it listens.
    pub fn add_relay(&mut self, node: Running) {
        self.daemons.push(node);
        self.wait_for_listeners(3);
    }

    fn wait_for_listeners(&self, count: usize) {
        eventually("the servers to listen", || {
            let listening =
                String::from_utf8(self.command("ss", &["-Hltn"]).output().unwrap().stdout).unwrap();
            (listening.lines().count() == count).then_some(())
        });
    }

    /// The words that run a program in the namespace.
    pub fn entrance(&self) -> [String; 4] {
        ["nsenter", "--net", "--target", &self.namespace.id().to_string()].map(String::from)
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let [nsenter, flags @ ..] = self.entrance();
        let mut command = self.home.program(&nsenter);
        command.args(flags).arg(program).args(arguments);
        command
    }
}
