//! The addresses at which a host's sockets can be dialled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// This machine's addresses that another could dial, IPv4 first.
pub(crate) fn interfaces() -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let usable = interfaces.filter(|it| it.is_oper_up() && !it.is_loopback() && !it.is_link_local());
    let mut ips: Vec<_> = usable.map(|interface| interface.ip()).collect();
    ips.sort_by_key(IpAddr::is_ipv6);
    ips
}

/// Spells out what is `bound` to all interfaces. Loopback stands in only where there is nothing else.
pub(super) fn reachable(bound: &[SocketAddr]) -> Vec<SocketAddr> {
    let Some(first) = bound.first().filter(|first| first.ip().is_unspecified()) else {
        return bound.to_vec();
    };
    let listening = |ip: &IpAddr| bound.iter().any(|socket| socket.is_ipv4() == ip.is_ipv4());
    let mut ips: Vec<_> = interfaces().into_iter().filter(listening).collect();
    if ips.is_empty() {
        ips.push(if first.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    ips.into_iter().map(|ip| SocketAddr::new(ip, first.port())).collect()
}
