//! A simulated home or phone network: a NAT for IPv4 and a stateful firewall for IPv6.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

/// Linux forgets an unanswered UDP flow after this long.
const FLOW_TIMEOUT: Duration = Duration::from_secs(30);

/// How the NAT picks a socket's public port.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ports {
    Kept,
    /// One port for all destinations, but not the socket's own.
    Changed,
    Random,
}

#[derive(Debug, Clone, Copy)]
pub struct Router {
    pub ports: Ports,
    /// The hop at which it stands.
    pub distance: u8,
    pub has_ipv6: bool,
}

pub const HOME: Router = Router { ports: Ports::Kept, distance: 1, has_ipv6: false };
pub const PHONE: Router = Router { ports: Ports::Changed, distance: 5, ..HOME };
pub const RANDOM: Router = Router { ports: Ports::Random, ..HOME };

pub struct Site {
    pub router: Router,
    pub ipv4: Ipv4Addr,
    pub is_online: bool,
    /// Bytes in both directions, with headers.
    pub traffic: usize,
    /// By local port and remote address: the public port.
    outbound: BTreeMap<(u16, SocketAddr), u16>,
    /// By public port and remote address: the local port, and when it last sent.
    inbound: BTreeMap<(u16, SocketAddr), (u16, Instant)>,
}

impl Site {
    pub fn new(router: Router, ipv4: Ipv4Addr) -> Self {
        Self {
            router,
            ipv4,
            is_online: true,
            traffic: 0,
            outbound: BTreeMap::new(),
            inbound: BTreeMap::new(),
        }
    }

    pub fn ipv6(&self) -> Option<IpAddr> {
        self.router
            .has_ipv6
            .then(|| Ipv6Addr::from(0x2001_0db8 << 96 | u128::from(self.ipv4.to_bits())).into())
    }

    /// The addresses of the one machine inside.
    pub fn interfaces(&self) -> Vec<IpAddr> {
        [IpAddr::from([192, 168, 1, 2])].into_iter().chain(self.ipv6()).collect()
    }

    pub fn owns(&self, ip: IpAddr) -> bool {
        ip == self.ipv4 || Some(ip) == self.ipv6()
    }

    /// Records a flow from a local port, and returns its public source.
    pub fn send(
        &mut self,
        now: Instant,
        port: u16,
        to: SocketAddr,
        rng: &mut fastrand::Rng,
    ) -> Option<SocketAddr> {
        let ip = if to.is_ipv4() { self.ipv4.into() } else { self.ipv6()? };
        let public = *self.outbound.entry((port, to)).or_insert_with(|| match self.router.ports {
            Ports::Changed if to.is_ipv4() => port + 30_000,
            Ports::Random if to.is_ipv4() => rng.u16(1024..),
            _ => port,
        });
        self.inbound.insert((public, to), (port, now));
        Some(SocketAddr::new(ip, public))
    }

    /// The local port that a packet is let in to.
    pub fn receive(&self, now: Instant, public: u16, from: SocketAddr) -> Option<u16> {
        let (port, used) = self.inbound.get(&(public, from))?;
        (self.is_online && now < *used + FLOW_TIMEOUT).then_some(*port)
    }
}
