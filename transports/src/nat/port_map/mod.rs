//! Holding a port on the router, by UPnP, on whichever network this machine is.

mod igd;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, SystemTime};

use crate::ip::{NETWORK_CHECK, interfaces, is_private, is_remote};
use crate::timer::sleep;
pub(crate) use igd::Protocol;
use igd::{Fault, Router};

/// If we are killed outright, the router forgets the port after this long.
const LEASE: Duration = Duration::from_secs(1200);
/// After a port was lost. Routers restart in about this time.
const RETRY: Duration = Duration::from_secs(60);
/// Tried when the port that we want is taken or not allowed.
const OTHER_PORTS: usize = 4;

/// One socket's port on the router.
pub(crate) struct PortMapper {
    protocol: Protocol,
    local: SocketAddrV4,
    /// Where routers are searched for.
    search: SocketAddrV4,
    lease: RefCell<Option<Lease>>,
}

#[derive(Clone)]
struct Lease {
    router: Router,
    public: SocketAddrV4,
    /// `None` if the router takes only permanent leases.
    expiry: Option<SystemTime>,
    /// Whether the latest request worked. If not, the port is no longer published, but is still given back.
    is_confirmed: bool,
}

/// The address that the router says it has on its far side, if one answers.
pub(crate) async fn external_ip() -> Option<Ipv4Addr> {
    Some(Router::find(Ipv4Addr::UNSPECIFIED, igd::SSDP).await?.external_ip)
}

/// Whether a port at this external address is worth having. Otherwise another NAT lies beyond the router.
pub(crate) fn is_reachable(external_ip: Ipv4Addr) -> bool {
    is_remote(external_ip.into()) && !is_private(external_ip)
}

impl PortMapper {
    /// Nothing is sent before [`run`](Self::run).
    pub fn new(protocol: Protocol, local: SocketAddrV4) -> Self {
        Self { protocol, local, search: igd::SSDP, lease: RefCell::default() }
    }

    /// Where the router forwards from, while that can be relied on.
    pub fn address(&self) -> Option<SocketAddr> {
        self.held().filter(|lease| lease.is_confirmed).map(|lease| lease.public.into())
    }

    /// Asks and renews for good. `on_change` hears of each new [`address`](Self::address).
    pub async fn run(&self, on_change: impl Fn(Option<SocketAddr>)) {
        let mut reported = None;
        loop {
            let network = interfaces();
            self.renew().await;
            let address = self.address();
            if std::mem::replace(&mut reported, address) != address {
                on_change(address);
            }
            let pause = if address.is_none() && self.held().is_some() { RETRY } else { LEASE / 3 };
            // The wall clock goes on while this machine sleeps, and so does the lease.
            let asked = SystemTime::now();
            while asked.elapsed().is_ok_and(|age| age < pause) && interfaces() == network {
                sleep(NETWORK_CHECK).await;
            }
        }
    }

    /// Gives the port back.
    pub async fn release(&self) {
        if let Some(lease) = self.held() {
            self.lease.take();
            let _ = lease.router.delete_mapping(self.protocol, lease.public.port()).await;
        }
    }

    /// An expired lease is not ours: by now the port may be somebody else's.
    fn held(&self) -> Option<Lease> {
        self.lease.borrow().clone().filter(|lease| lease.expiry.is_none_or(|at| SystemTime::now() < at))
    }

    /// Asking again is how a lease is renewed.
    async fn renew(&self) {
        let granted = self.request().await;
        let unconfirmed = || self.held().map(|lease| Lease { is_confirmed: false, ..lease });
        self.lease.replace(granted.or_else(unconfirmed));
    }

    async fn request(&self) -> Option<Lease> {
        let router =
            Router::find(*self.local.ip(), self.search).await.filter(|it| is_reachable(it.external_ip))?;
        let wanted = self.held().map_or(self.local.port(), |lease| lease.public.port());
        let others = std::iter::repeat_with(|| fastrand::u16(32768..)).take(OTHER_PORTS);
        for port in std::iter::once(wanted).chain(others) {
            let add = |duration| router.add_mapping(self.protocol, port, self.local.port(), duration);
            let expiry = SystemTime::now() + LEASE;
            let outcome = match add(LEASE).await {
                // 725 is the standard's answer to a timed lease. Some routers say "invalid arguments" instead.
                Err(Fault::Code(725 | 402)) => add(Duration::ZERO).await.map(|()| None),
                outcome => outcome.map(|()| Some(expiry)),
            };
            match outcome {
                Ok(expiry) => {
                    let public = SocketAddrV4::new(router.external_ip, port);
                    return Some(Lease { router, public, expiry, is_confirmed: true });
                }
                Err(Fault::Code(_)) => {}
                Err(Fault::NoAnswer) => break,
            }
        }
        None
    }
}
