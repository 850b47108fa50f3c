//! A small internet in network namespaces, with no route out of it. Needs root, iproute2 and nftables.
//!
//! ```text
//! host ── router(s) ── core ── router(s) ── guest
//!                       └── servers: DHT nodes and a relay
//! ```

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What stands between a machine and the core.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Nat {
    /// A plain router.
    None,
    /// Keeps ports where it can, and itself accepts what it did not ask for.
    Open,
    /// Keeps ports where it can, and drops what it did not ask for.
    Drop,
    /// As `Drop`, with a random port for each destination.
    Random,
    /// As `Drop`, and passes no UDP.
    NoUdp,
    /// Two `Drop` routers in a row.
    Double,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Host = 1,
    Guest = 2,
}

impl Side {
    pub fn machine(self) -> &'static str {
        if self == Self::Host { "host" } else { "guest" }
    }

    /// The router next to the core.
    pub fn router(self) -> &'static str {
        if self == Self::Host { "host-router" } else { "guest-router" }
    }

    /// That router's public network.
    pub fn wan(self) -> String {
        format!("198.18.{}", self as u8)
    }
}

pub const SERVERS: usize = 9;

pub fn server(index: usize) -> String {
    format!("198.18.0.{}", 10 + index)
}

pub const SERVER_V6: &str = "2001:db8::2";

/// The namespaces, which go when this does.
pub struct Network {
    prefix: String,
    spaces: Vec<String>,
    nats: [Nat; 2],
}

impl Network {
    pub fn new(host: Nat, guest: Nat) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("mcpwire-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut network = Self { prefix, spaces: Vec::new(), nats: [host, guest] };
        network.add("core");
        // A real path has more hops, in which probes with a short life die.
        network.filter("core", "distance", "forward", "ip ttl < 9 drop");
        network.attach("core", "servers", "198.18.0");
        for index in 0..SERVERS {
            network.shell("servers", &format!("ip addr add {}/24 dev up0", server(index)));
        }
        network.add_side(Side::Host, host);
        network.add_side(Side::Guest, guest);
        network
    }

    /// The arguments of `ip` that run a program in `space`.
    pub fn entering(&self, space: &str) -> [String; 3] {
        ["netns".into(), "exec".into(), self.name(space)]
    }

    #[track_caller]
    pub fn shell(&self, space: &str, script: &str) -> String {
        let output =
            Command::new("ip").args(self.entering(space)).args(["sh", "-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Adds a table of one nftables rule.
    pub fn filter(&self, space: &str, table: &str, hook: &str, rule: &str) {
        self.shell(space, &format!("nft 'table inet {table} {{ chain rules {{ type filter hook {hook} priority 0; {rule}; }}; }}'"));
    }

    /// The packets that the `counter` in a table has seen.
    pub fn counted(&self, space: &str, table: &str) -> f32 {
        let listing = self.shell(space, &format!("nft list table inet {table}"));
        listing.split("packets ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
    }

    pub fn unfilter(&self, space: &str, table: &str) {
        self.shell(space, &format!("nft delete table inet {table}"));
    }

    /// This side gets another public address, and its router forgets its mappings.
    pub fn renumber(&self, side: Side) {
        let (space, net) = match self.nats[side as usize - 1] {
            Nat::None => (side.machine(), format!("198.19.{}", side as u8)),
            _ => (side.router(), side.wan()),
        };
        self.move_to(space, &net);
    }

    /// Makes `space` `net`.77, behind `net`.1.
    pub fn move_to(&self, space: &str, net: &str) {
        self.shell(
            space,
            &format!(
                "ip -4 addr flush dev up0; ip addr add {net}.77/24 dev up0; ip route add default via {net}.1"
            ),
        );
    }

    /// Gives every machine a routed IPv6 address. A router that has a NAT gets a stateful firewall for it,
    /// as real ones have. Not for `Nat::Double`.
    pub fn add_ipv6(&self) {
        let link = |upper: &str, lower: &str, net: &str| {
            self.shell(upper, &format!("ip addr add {net}::1/64 dev {lower} nodad"));
            self.shell(
                lower,
                &format!("ip addr add {net}::2/64 dev up0 nodad; ip -6 route add default via {net}::1"),
            );
        };
        link("core", "servers", "2001:db8");
        for side in [Side::Host, Side::Guest] {
            let (wan, lan) = (format!("2001:db8:{}:1", side as u8), format!("2001:db8:{}:2", side as u8));
            link("core", side.router(), &wan);
            link(side.router(), side.machine(), &lan);
            self.shell("core", &format!("ip route add {lan}::/64 via {wan}::2"));
            if self.nats[side as usize - 1] != Nat::None {
                self.filter(
                    side.router(),
                    "firewall",
                    "forward",
                    "meta nfproto ipv6 iifname up0 ct state new drop",
                );
            }
        }
    }

    fn add_side(&mut self, side: Side, nat: Nat) {
        let (number, wan) = (side as u8, side.wan());
        self.attach("core", side.router(), &wan);
        if nat == Nat::None {
            self.attach(side.router(), side.machine(), &format!("198.19.{number}"));
            self.shell("core", &format!("ip route add 198.19.{number}.0/24 via {wan}.2"));
            return;
        }
        self.translate(side.router(), nat);
        let mut gateway = side.router().to_owned();
        if nat == Nat::Double {
            gateway = format!("{}-inner", side.machine());
            self.attach(side.router(), &gateway, &format!("100.64.{number}"));
            self.translate(&gateway, nat);
        }
        self.attach(&gateway, side.machine(), &format!("192.168.{number}"));
    }

    fn translate(&self, router: &str, nat: Nat) {
        let ports = if nat == Nat::Random { "fully-random" } else { "" };
        let chain = format!("type nat hook postrouting priority srcnat; oifname up0 masquerade {ports};");
        self.shell(router, &format!("nft 'table ip translation {{ chain rules {{ {chain} }}; }}'"));
        if nat != Nat::Open {
            self.filter(router, "unasked", "input", "meta nfproto ipv4 iifname up0 ct state new drop");
        }
        if nat == Nat::NoUdp {
            self.filter(router, "noudp", "forward", "meta l4proto udp drop");
        }
    }

    /// Makes `lower`, as `net`.2, with its default route through `upper`, as `net`.1.
    fn attach(&mut self, upper: &str, lower: &str, net: &str) {
        self.add(lower);
        let peer = self.name(lower);
        self.shell(
            upper,
            &format!(
                "ip link add {lower} up type veth peer up0 netns {peer}; ip addr add {net}.1/24 dev {lower}"
            ),
        );
        self.shell(
            lower,
            &format!("ip link set up0 up; ip addr add {net}.2/24 dev up0; ip route add default via {net}.1"),
        );
    }

    fn add(&mut self, space: &str) {
        let made = Command::new("ip").args(["netns", "add", &self.name(space)]).status();
        assert!(made.is_ok_and(|status| status.success()), "the lab needs root and iproute2");
        self.spaces.push(self.name(space));
        let settings = "echo 1 > ipv4/ip_forward; echo 1 > ipv6/conf/all/forwarding; echo 0 > ipv6/conf/default/accept_dad";
        self.shell(space, &format!("ip link set lo up; cd /proc/sys/net; {settings}"));
    }

    fn name(&self, space: &str) -> String {
        format!("{}-{space}", self.prefix)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for space in &self.spaces {
            let _ = Command::new("ip").args(["netns", "delete", space]).status();
        }
    }
}
