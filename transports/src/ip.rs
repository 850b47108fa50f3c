//! Classes of IP addresses, and which of them other people may send us to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

/// The network that a DHT is on. Addresses that come from the DHT are used only if they fit it, so that
/// a hostile record or punch request cannot aim us at services that it could not reach itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Loopback,
    Private,
    Public,
}

impl Scope {
    /// Whether a peer can be at `address`. That includes a LAN, since we may be on the same one.
    pub fn allows_peer(self, address: SocketAddr) -> bool {
        let ip = address.ip();
        address.port() != 0 && if self == Self::Loopback { ip.is_loopback() } else { is_remote(ip) }
    }

    /// Whether a DHT node can be at `ip`, or can see a peer there.
    pub fn contains(self, ip: Ipv4Addr) -> bool {
        self.allows_peer((ip, 1).into()) && !(self == Self::Public && is_private(ip))
    }

    pub fn allows_node(self, node: SocketAddrV4) -> bool {
        node.port() != 0 && self.contains(*node.ip())
    }

    /// The address for a socket that talks to the DHT.
    pub fn local_ip(self) -> Ipv4Addr {
        if self == Self::Loopback { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED }
    }
}

/// Between looks at this machine's addresses.
pub(crate) const NETWORK_CHECK: Duration = Duration::from_secs(2);

/// Whether `ip` can be one machine other than this one, on the internet or on a private network.
pub(crate) fn is_remote(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    let is_special = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.is_unspecified(),
    };
    !(is_special || ip.is_loopback() || ip.is_multicast())
}

/// Whether `ip` is in a range that is used behind NATs: a LAN's (RFC 1918) or a carrier's (RFC 6598).
pub(crate) fn is_private(ip: Ipv4Addr) -> bool {
    ip.is_private() || matches!(ip.octets(), [100, 64..128, ..])
}

/// This machine's addresses that another could dial, IPv4 first.
pub(crate) fn interfaces() -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let usable = interfaces.filter(|it| it.is_oper_up() && !it.is_loopback() && !it.is_link_local());
    let mut ips: Vec<_> = usable.map(|interface| interface.ip()).collect();
    ips.sort_by_key(IpAddr::is_ipv6);
    ips
}
