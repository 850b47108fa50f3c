//! Which hosts a server may reach. Nothing here does I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::error::PolicyError;

const MAX_NAME: usize = 253;
const LOCALHOST: &str = "localhost";
/// Inside the sandbox, the listed names have the loopback addresses that follow this one.
const NAME_ADDRESSES: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 0);
/// What is forwarded of a host that is listed with no port.
const WEB_PORTS: &[u16] = &[80, 443];

/// The network that a server is given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Network {
    /// None at all.
    #[default]
    None,
    /// All that this machine has.
    All,
    /// Only these hosts, through our proxy.
    Listed(Allowlist),
}

/// Hosts, each with one port or with all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allowlist(Vec<Entry>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Entry {
    host: Host,
    /// `*.` stood before the name, which then means all names below it and not itself.
    below: bool,
    port: Option<u16>,
}

/// A host in canonical form: lower case, with no final dot, and never an IPv4-mapped IPv6 address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    Name(String),
    Address(IpAddr),
}

/// Where a server wants to connect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

/// An address in the sandbox's own network that leads to a listed port, for programs that use no proxy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Forward {
    pub inside: SocketAddr,
    pub target: Target,
}

impl Network {
    pub(crate) fn forwards(&self) -> Vec<Forward> {
        if let Self::Listed(allowlist) = self { allowlist.forwards() } else { Vec::new() }
    }

    /// Reads the values of `--net`, each of which may be a list.
    pub fn parse(values: &[String]) -> Result<Self, PolicyError> {
        let texts: Vec<_> = (values.iter().flat_map(|value| value.split([',', ' '])))
            .map(|text| text.trim().to_ascii_lowercase())
            .filter(|text| !text.is_empty())
            .collect();
        if texts.iter().all(|text| text == "none") {
            return Ok(Self::None);
        }
        if texts.iter().all(|text| text == "all") {
            return Ok(Self::All);
        }
        let entries = texts
            .into_iter()
            .map(|text| Entry::parse(&text).map_err(|fault| PolicyError::Network { entry: text, fault }));
        Ok(Self::Listed(Allowlist(entries.collect::<Result<_, _>>()?)))
    }
}

impl Entry {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "none" | "all" => return Err("this cannot be combined with another value; give it alone"),
            "*" => return Err("for every host, write --net all"),
            _ if text.contains('/') => return Err("give only the host and port, as in example.com:443"),
            _ => {}
        }
        let name = text.strip_prefix("*.");
        match split_authority(name.unwrap_or(text)) {
            Some((Host::Address(_), _)) if name.is_some() => Err("`*.` goes only before a name"),
            Some((host, port)) => Ok(Self { host, below: name.is_some(), port }),
            None => Err("expected a name in ASCII, *.name or an address, with or without :PORT"),
        }
    }

    fn matches(&self, host: &Host, port: u16) -> bool {
        let host_matches = match (&self.host, host) {
            (Host::Name(parent), Host::Name(name)) if self.below => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (listed, host) => listed == host,
        };
        host_matches && self.port.is_none_or(|listed| listed == port)
    }
}

impl Allowlist {
    /// Whether `target` may be looked up at all. A DNS query alone can leak data.
    pub fn lists(&self, target: &Target) -> bool {
        self.0.iter().any(|entry| entry.matches(&target.host, target.port))
    }

    /// Whether an address that a listed `host` resolved to may be dialled.
    pub(crate) fn may_dial(
        &self,
        host: &Host,
        address: SocketAddr,
        is_our_own: impl Fn(SocketAddr) -> bool,
    ) -> bool {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        let is_local_port =
            |entry: &Entry| entry.host == *host && host.is_loopback() && entry.port == Some(port);
        self.lists(&Target { host: Host::Address(ip), port })
            || (ip.is_loopback() && self.0.iter().any(is_local_port))
            || (is_public(ip) && !is_our_own(address))
    }

    /// Whether every port of this machine is listed, so that `localhost` cannot also mean the server's own.
    pub(crate) fn lists_whole_loopback(&self) -> bool {
        self.0
            .iter()
            .any(|entry| matches!(entry.host, Host::Address(ip) if ip.is_loopback()) && entry.port.is_none())
    }

    /// Whether some entry stands for names that cannot be known ahead.
    pub(crate) fn has_wildcard(&self) -> bool {
        self.0.iter().any(|entry| entry.below)
    }

    fn forwards(&self) -> Vec<Forward> {
        let mut forwards: Vec<Forward> = Vec::new();
        for (number, Entry { host, port, .. }) in (1..).zip(&self.0).filter(|(_, entry)| !entry.below) {
            let earlier = forwards.iter().find(|earlier| earlier.target.host == *host);
            let addresses = match host {
                Host::Address(address) => vec![*address],
                Host::Name(_) if host.is_loopback() => {
                    vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
                }
                Host::Name(_) => {
                    let new = Ipv4Addr::from_bits(NAME_ADDRESSES.to_bits() + number).into();
                    vec![earlier.map_or(new, |earlier| earlier.inside.ip())]
                }
            };
            let ports = if port.is_none() && !host.is_loopback() { WEB_PORTS } else { port.as_slice() };
            for inside in addresses.iter().flat_map(|ip| ports.iter().map(|port| SocketAddr::new(*ip, *port)))
            {
                if forwards.iter().all(|earlier| earlier.inside != inside) {
                    forwards
                        .push(Forward { inside, target: Target { host: host.clone(), port: inside.port() } });
                }
            }
        }
        forwards
    }
}

/// Reads `host`, `host:port`, `[v6]`, `[v6]:port` or a bare IPv6 address.
pub(crate) fn split_authority(text: &str) -> Option<(Host, Option<u16>)> {
    if let Some(host) = Host::parse(text) {
        return Some((host, None));
    }
    let (host, port) = text.rsplit_once(':')?;
    let port = port.parse().ok().filter(|&number| number != 0 && !port.starts_with('+'))?;
    Some((Host::parse(host)?, Some(port)))
}

impl Host {
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == LOCALHOST,
            Self::Address(address) => address.is_loopback(),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // Resolvers read `127.1` and `0x7f000001` as addresses, and no top-level domain starts with a digit.
        let is_numeric = name.rsplit('.').next()?.starts_with(|first: char| first.is_ascii_digit());
        (name.len() <= MAX_NAME && name.split('.').all(is_label) && !is_numeric)
            .then(|| Self::Name(name.to_ascii_lowercase()))
    }
}

/// Whether `address` is one on the internet, by IANA's special-purpose address registries.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let special = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(special || address.is_loopback() || address.is_private() || address.is_link_local())
        }
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high, low| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        [0x2001, 0, ..] => false,
        [first, ..] => first >> 13 == 1,
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(out),
            Self::Address(IpAddr::V6(address)) => write!(out, "[{address}]"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Allowlist {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Entry { host, below, port }) in self.0.iter().enumerate() {
            write!(out, "{}{}{host}", if index > 0 { ", " } else { "" }, if *below { "*." } else { "" })?;
            port.map_or(Ok(()), |port| write!(out, ":{port}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Allowlist {
        match Network::parse(&[text.into()]) {
            Ok(Network::Listed(list)) => list,
            other => panic!("{text}: {other:?}"),
        }
    }

    fn target(text: &str) -> Target {
        let (host, port) = split_authority(text).unwrap();
        Target { host, port: port.unwrap() }
    }

    #[test]
    fn a_list_matches_whole_labels_and_its_ports() {
        let list = list(" API.example.org. , *.example.com:443,[::1]:80,");
        for listed in ["api.example.org:22", "A.b.EXAMPLE.com.:443", "[0:0::1]:80"] {
            assert!(list.lists(&target(listed)), "{listed}");
        }
        for other in
            ["example.com:443", "badexample.com:443", "a.example.com:80", "x.api.example.org:443", "[::1]:81"]
        {
            assert!(!list.lists(&target(other)), "{other}");
        }
    }

    #[test]
    fn each_listed_port_has_one_address_inside() {
        let list = list("db.test:5432,*.a.test:1,127.0.0.1,10.0.0.5:22,localhost:9,127.0.0.1:9,db.test");
        let forwards: Vec<_> =
            list.forwards().iter().map(|it| format!("{}>{}", it.inside, it.target)).collect();
        let expected = "127.77.0.1:5432>db.test:5432 10.0.0.5:22>10.0.0.5:22 127.0.0.1:9>localhost:9 \
            [::1]:9>localhost:9 127.77.0.1:80>db.test:80 127.77.0.1:443>db.test:443";
        assert_eq!(forwards.join(" "), expected);
    }

    #[test]
    fn mistaken_lists_are_refused() {
        for text in
            ["all,a.com", "none,all", "*", "https://a.com", "a.com:0", "a.com:x", "a*.com", "127.1", "é.fr"]
        {
            assert!(Network::parse(&[text.into()]).is_err(), "{text}");
        }
        assert_eq!(Network::parse(&["ALL ".into()]), Ok(Network::All));
        assert_eq!(Network::parse(&[String::new()]), Ok(Network::None));
    }

    #[test]
    fn only_public_or_listed_addresses_are_dialled() {
        let list = list("example.com,10.0.0.5:443");
        let host = Host::Name("example.com".into());
        let may_dial =
            |ip: &str, port| list.may_dial(&host, SocketAddr::new(ip.parse().unwrap(), port), |_| false);
        let closed = "127.0.0.1 0.0.0.0 10.0.0.6 172.31.0.1 192.168.1.1 169.254.0.1 100.100.0.1 224.0.0.1 \
            255.255.255.255 ::1 :: fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for ip in closed.split_whitespace() {
            assert!(!may_dial(ip, 443), "{ip}");
        }
        for ip in ["203.0.113.7", "2001:db8::1", "64:ff9b::cb00:7107", "10.0.0.5", "::ffff:10.0.0.5"] {
            assert!(may_dial(ip, 443), "{ip}");
        }
        assert!(!may_dial("10.0.0.5", 22));
        assert!(!list.may_dial(&host, "203.0.113.7:443".parse().unwrap(), |_| true));
    }
}
