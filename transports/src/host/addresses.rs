//! The addresses at which a host's sockets can be dialled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use super::acceptor::Acceptor;
use crate::discovery::record::MAX_ADDRESSES;
use crate::ip::interfaces;
use crate::nat::port_map::PortMapper;

pub(super) struct Addresses {
    pub bound: Vec<SocketAddr>,
    pub port_mapper: Option<PortMapper>,
}

impl Addresses {
    pub fn list(&self) -> Vec<SocketAddr> {
        let mut addresses = reachable(&self.bound);
        addresses.truncate(MAX_ADDRESSES - 1);
        addresses.extend(self.port_mapper.as_ref().and_then(PortMapper::address));
        addresses
    }

    /// Holds a port on the router for good, if that is wanted.
    pub async fn map_port(self: Rc<Self>, acceptor: Rc<Acceptor>) {
        let Some(mapper) = &self.port_mapper else { return };
        let report = |address| match address {
            Some(address) => acceptor.notify(false, format!("the router forwards {address} to this share")),
            None => acceptor
                .notify(true, "the router no longer forwards a port to this share; still trying".into()),
        };
        mapper.run(report).await;
    }
}

/// Spells out what is `bound` to all interfaces. Loopback stands in only where there is nothing else.
fn reachable(bound: &[SocketAddr]) -> Vec<SocketAddr> {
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
