//! The addresses at which a host's sockets can be dialled.

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use igd_next::PortMappingProtocol;

use super::acceptor::Acceptor;
use crate::discovery::record::MAX_ADDRESSES;
use crate::ip::interfaces;
use crate::nat::port_map::{self, LEASE, Lease};
use crate::timer::sleep;

/// Between looks at this machine's addresses.
pub(super) const NETWORK_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Addresses {
    pub bound: Vec<SocketAddr>,
    pub lease: RefCell<Option<Lease>>,
}

impl Addresses {
    pub fn list(&self) -> Vec<SocketAddr> {
        let mut addresses = reachable(&self.bound);
        addresses.truncate(MAX_ADDRESSES - 1);
        addresses.extend(self.lease.borrow().as_ref().map(|lease| lease.public));
        addresses
    }

    /// Holds a port on the router for good, on whichever network we are.
    pub async fn map_port(
        self: Rc<Self>,
        acceptor: Rc<Acceptor>,
        protocol: PortMappingProtocol,
        local: (Ipv4Addr, u16),
    ) {
        loop {
            let held = self.lease.borrow().as_ref().map(|lease| lease.public);
            let wanted = held.map_or(local.1, |public| public.port());
            let request =
                move || Lease::request(port_map::find_router(local.0).ok()?, protocol, local, wanted);
            let lease = smol::unblock(request).await;
            if let Some(lease) = lease.as_ref().filter(|lease| Some(lease.public) != held) {
                acceptor.notify(false, format!("the router forwards {} to this share", lease.public));
            }
            // One renewal can fail while the lease still runs, and it must still be given back.
            if lease.is_some() || held.is_none() {
                self.lease.replace(lease);
            }
            let (asked, network) = (SystemTime::now(), interfaces());
            while asked.elapsed().is_ok_and(|age| age < LEASE / 3) && interfaces() == network {
                sleep(NETWORK_CHECK).await;
            }
        }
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
