//! Real processes in a [`Network`].

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::network::{Nat, Network, SERVERS, Side, server};
use crate::support::{Home, MCPWIRE, Running, Share, eventually, mock_server};

pub const PORT: u16 = 6881;

pub struct Lab {
    daemons: Vec<Running>,
    pub network: Network,
    pub home: Home,
    bootstrap: String,
}

/// A guest whose first request was answered.
pub struct Guest {
    pub client: Running,
    /// From its launch to that answer.
    pub took: Duration,
}

impl Guest {
    /// `direct`, `hole-punched` or `relay`, as the guest reports its first path.
    pub fn path(&self) -> &'static str {
        let kinds = [("direct QUIC", "direct"), ("hole-punched QUIC", "hole-punched"), ("relay ", "relay")];
        eventually("the guest to name its path", || {
            let said = self.client.stderr();
            kinds
                .iter()
                .filter_map(|(words, kind)| Some((said.find(words)?, *kind)))
                .min()
                .map(|(_, kind)| kind)
        })
    }
}

pub fn relay() -> String {
    format!("{}:{PORT}", server(0))
}

impl Lab {
    /// With two of our own nodes as the DHT. The first is a relay too.
    pub fn new(host: Nat, guest: Nat) -> Self {
        Self::bare(host, guest).with_nodes(2)
    }

    pub fn bare(host: Nat, guest: Nat) -> Self {
        Self {
            daemons: Vec::new(),
            network: Network::new(host, guest),
            home: Home::new(),
            bootstrap: "none".into(),
        }
    }

    /// Each node joins those before it, and peers start from the last.
    pub fn with_nodes(mut self, count: usize) -> Self {
        for index in 0..count {
            let address = format!("{}:{PORT}", server(index));
            self.node(&address);
            self.bootstrap = address;
        }
        self
    }

    pub fn node(&mut self, address: &str) {
        let mut node = Running::start(self.mcpwire("servers", &["node", "--listen", address, "--relay"]));
        node.receive_line();
        self.daemons.push(node);
    }

    pub fn with_libtorrent(mut self) -> Self {
        let mut command = self.program("servers", "python3");
        command
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/libtorrent_nodes.py"))
            .arg(PORT.to_string());
        command.args((0..SERVERS).map(server));
        let mut nodes = Running::start(command);
        nodes.receive_line();
        self.daemons.push(nodes);
        self.bootstrap = format!("{}:{PORT}", server(SERVERS - 1));
        self
    }

    /// A third of the nodes stay listed by the others, and answer nothing.
    pub fn silence_a_third(&self) {
        let silent: Vec<_> = (1..SERVERS).step_by(3).map(server).collect();
        self.network.filter(
            "servers",
            "silence",
            "input",
            &format!("ip daddr {{ {} }} drop", silent.join(", ")),
        );
    }

    /// Runs miniupnpd on the host's router.
    pub fn with_upnp(mut self) -> Self {
        let router = Side::Host.router();
        // miniupnpd refuses every reserved range. This address, like the rest, exists only within the lab.
        self.network.shell("core", &format!("ip addr add 198.20.0.1/24 dev {router}"));
        self.network.move_to(router, "198.20.0");
        let chains = "chain miniupnpd {}; chain prerouting_miniupnpd {}; chain postrouting_miniupnpd {}; \
                      chain arriving { type nat hook prerouting priority dstnat; jump prerouting_miniupnpd; };";
        self.network.shell(router, &format!("nft 'table inet filter {{ {chains} }}'"));
        let settings = "ext_ifname=up0\nlistening_ip=host\nenable_natpmp=no\nsecure_mode=yes\n\
                        uuid=6d637077-6972-4500-8000-000000000001\nallow 1024-65535 192.168.0.0/16 1024-65535\n";
        let mut command = self.program(router, "miniupnpd");
        command.args([
            "-d",
            "-f",
            &self.home.write("upnp.conf", settings),
            "-P",
            &self.home.path("upnp.pid"),
        ]);
        let daemon = Running::start(command);
        daemon.wait_for_stderr("HTTP listening");
        self.daemons.push(daemon);
        self
    }

    pub fn mcpwire(&self, space: &str, arguments: &[&str]) -> Command {
        let mut command = self.program(space, MCPWIRE);
        command.args(arguments).env("MCPWIRE_BOOTSTRAP", &self.bootstrap);
        command
    }

    pub fn share(&self, flags: &[&str]) -> Share {
        Share::start(self.mcpwire("host", &[&["share", "--json"], flags, &["--", &mock_server()]].concat()))
    }

    /// Joins with the ticket, `flags` and no memory of earlier guests.
    pub fn join(&self, share: &Share, flags: &[&str]) -> Result<Guest, String> {
        let _ = std::fs::remove_dir_all(self.home.path(".cache"));
        self.rejoin(share, flags)
    }

    pub fn rejoin(&self, share: &Share, flags: &[&str]) -> Result<Guest, String> {
        let began = Instant::now();
        let mut client = Running::start(self.mcpwire("guest", &[&["join", share.ticket()], flags].concat()));
        match client.initialize(json!({}))["error"]["message"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(Guest { client, took: began.elapsed() }),
        }
    }

    fn program(&self, space: &str, program: &str) -> Command {
        let mut command = self.home.program("ip");
        command.args(self.network.entering(space)).arg(program);
        command
    }
}
