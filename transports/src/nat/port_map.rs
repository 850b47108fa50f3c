//! Asking the router for a port, by UPnP IGD. These calls block.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use igd_next::{Gateway, PortMappingProtocol, SearchOptions};

/// If we are killed outright, the router forgets the port after this long.
pub(crate) const LEASE: Duration = Duration::from_secs(1200);
const SEARCH: Duration = Duration::from_secs(2);
const DESCRIPTION: &str = "mcpwire";

/// A port that the router forwards to us.
#[derive(Debug, Clone)]
pub(crate) struct Lease {
    router: Gateway,
    protocol: PortMappingProtocol,
    pub public: SocketAddr,
}

pub(crate) fn find_router(local: Ipv4Addr) -> Result<Gateway, igd_next::SearchError> {
    let mut options = SearchOptions::default();
    options.bind_addr = (local, 0).into();
    (options.timeout, options.single_search_timeout) = (Some(SEARCH), Some(SEARCH));
    igd_next::search_gateway(options)
}

impl Lease {
    /// Maps `local`, to the public port `wanted` if that is free. Asking again is how a lease is renewed.
    pub fn request(
        router: Gateway,
        protocol: PortMappingProtocol,
        local: (Ipv4Addr, u16),
        wanted: u16,
    ) -> Option<Self> {
        // Connecting sends nothing, and shows which of our addresses faces the router.
        let facing = UdpSocket::bind((local.0, 0)).ok()?;
        facing.connect(router.addr).ok()?;
        let local = SocketAddr::new(facing.local_addr().ok()?.ip(), local.1);
        let ip = router.get_external_ip().ok().filter(|ip| !ip.is_unspecified())?;
        let seconds = LEASE.as_secs() as u32;
        let port = match router.add_port(protocol, wanted, local, seconds, DESCRIPTION) {
            Ok(()) => wanted,
            Err(_) => router.add_any_port(protocol, local, seconds, DESCRIPTION).ok()?,
        };
        Some(Self { router, protocol, public: SocketAddr::new(ip, port) })
    }

    pub fn release(self) {
        let _ = self.router.remove_port(self.protocol, self.public.port());
    }
}
