//! Keeping the host's record true: its addresses, its NAT mapping and its port on the router.

use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use igd_next::PortMappingProtocol;
use smol::channel::{Receiver, Sender};
use smol::future::or;

use super::acceptor::Acceptor;
use super::addresses::{interfaces, reachable};
use super::hole_punch::HolePuncher;
use crate::discovery::record::{MAX_ADDRESSES, Punch, Record};
use crate::discovery::{Dht, RendezvousKey};
use crate::nat::mapping::measure;
use crate::nat::port_map::{self, LEASE, Lease};
use crate::timer::{Backoff, sleep, within};
use crate::transport::quic::{Endpoint, Server};
use crate::{Bootstrap, Mapping, random};

/// Nodes may drop a record after two hours, and those that hold it come and go.
const REFRESH: Duration = Duration::from_secs(600);
/// A private DHT may be one node, which forgets the record when it restarts. A guest tries for 30 s.
const PRIVATE_REFRESH: Duration = Duration::from_secs(15);
/// Between looks at our addresses while guests depend on them, and otherwise. Both hold a mapping open.
const WATCH: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(15));

/// What is known about the ways to this host.
pub(super) struct Publisher {
    pub acceptor: Rc<Acceptor>,
    bound: Vec<SocketAddr>,
    pub mapping: Cell<Option<Mapping>>,
    pub door: Cell<RendezvousKey>,
    pub lease: RefCell<Option<Lease>>,
    /// Whether the latest attempt to publish worked.
    pub published: Cell<Option<bool>>,
    changes: (Sender<()>, Receiver<()>),
}

impl Publisher {
    pub fn new(acceptor: Rc<Acceptor>, bound: Vec<SocketAddr>) -> Self {
        let (mapping, lease, published) = Default::default();
        let changes = smol::channel::bounded(1);
        Self { acceptor, bound, mapping, door: Cell::new(random()), lease, published, changes }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        let mut addresses = reachable(&self.bound);
        addresses.truncate(MAX_ADDRESSES - 1);
        addresses.extend(self.lease.borrow().as_ref().map(|lease| lease.public));
        addresses
    }

    /// Has the record looked at again.
    pub fn touch(&self) {
        let _ = self.changes.0.try_send(());
    }

    /// Publishes, watches and answers knocks for good. `settled` is dropped after the first attempt.
    pub async fn run<T>(self: Rc<Self>, ipv4: Option<(Endpoint, Server)>, settled: T) {
        let mut settled = Some(settled);
        let backoff = Backoff::from(Duration::from_secs(2));
        let dht = loop {
            match Dht::join(&self.acceptor.config.bootstrap).await {
                Ok(dht) => break dht,
                Err(error) => self.report(Err(&error.to_string()), &mut settled),
            }
            backoff.pause().await;
        };
        let local = self.bound.iter().all(|socket| socket.ip().is_loopback());
        match ipv4.filter(|_| !local && !self.acceptor.config.bootstrap.is_loopback()) {
            Some((endpoint, server)) => {
                let puncher = HolePuncher::new(self.clone(), endpoint.clone(), server);
                let publishing = async {
                    // The first look at the mapping belongs in the first record.
                    let _ = self.changes.1.recv().await;
                    self.publish(&dht, settled).await;
                };
                or(publishing, or(self.watch(&dht, &endpoint), puncher.run(&dht))).await;
            }
            None => self.publish(&dht, settled).await,
        }
    }

    async fn publish<T>(&self, dht: &Dht, mut settled: Option<T>) {
        let (mut sequence, mut current, mut backoff) = (0, None, Backoff::from(Duration::from_secs(1)));
        let refresh =
            if self.acceptor.config.bootstrap == Bootstrap::Public { REFRESH } else { PRIVATE_REFRESH };
        loop {
            let record = self.record();
            // The wall clock goes on through a sleep, and so does a record's expiry.
            let is_fresh = |(published, at): &(Record, SystemTime)| {
                *published == record && at.elapsed().is_ok_and(|age| age < refresh)
            };
            if !current.as_ref().is_some_and(is_fresh) {
                // By the clock, so that a restarted host supersedes its own last record.
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                sequence = (now.as_micros() as i64).max(sequence + 1);
                if !dht.publish(record.seal(&self.acceptor.config.identity, sequence)).await {
                    self.report(Err("no node took the record"), &mut settled);
                    current = None;
                    or(backoff.pause(), async { _ = self.changes.1.recv().await }).await;
                    continue;
                }
                self.report(Ok(()), &mut settled);
                current = Some((record, SystemTime::now()));
            }
            within(WATCH.1, self.changes.1.recv()).await;
            backoff = Backoff::from(Duration::from_secs(1));
        }
    }

    fn record(&self) -> Record {
        let punch = self.mapping.get().map(|mapping| Punch { mapping, door: self.door.get() });
        Record { addresses: self.addresses(), punch, relay: self.acceptor.config.relay.clone() }
    }

    fn report<T>(&self, outcome: Result<(), &str>, settled: &mut Option<T>) {
        match (self.published.replace(Some(outcome.is_ok())), outcome) {
            (Some(false), Ok(())) => self.acceptor.notify(false, "the DHT is in reach: the ticket alone works".into()),
            (None | Some(true), Err(cause)) => self.acceptor.notify(
                true,
                format!("the DHT is out of reach ({cause}): until it is back, new guests need --peer-address or --relay"),
            ),
            _ => {}
        }
        settled.take();
    }

    async fn watch(&self, dht: &Dht, endpoint: &Endpoint) {
        let mut reflectors = Vec::new();
        loop {
            if reflectors.len() < 2 {
                reflectors = dht.reflectors().await;
            }
            let measured = measure(endpoint, &mut reflectors).await;
            if measured.is_none_or(|mapping| mapping.nat == crate::Nat::Unknown) {
                reflectors.clear();
            }
            // A lost answer says nothing against what we knew.
            let vague = |new: &Mapping| {
                let same_ip = self.mapping.get().is_some_and(|old| match old.nat {
                    crate::Nat::Random => old.address.ip() == new.address.ip(),
                    _ => old.address == new.address,
                });
                same_ip && new.nat == crate::Nat::Unknown
            };
            if let Some(mapping) = measured.filter(|new| !vague(new)) {
                self.mapping.set(Some(mapping));
            }
            self.touch();
            let looked = Instant::now();
            while {
                sleep(WATCH.0).await;
                measured.is_some() && self.acceptor.sessions().is_empty() && looked.elapsed() < WATCH.1
            } {}
        }
    }

    /// Holds a port on the router for good, on whichever network we are.
    pub async fn map_port(self: Rc<Self>, protocol: PortMappingProtocol, local: (Ipv4Addr, u16)) {
        loop {
            let held = self.lease.borrow().as_ref().map(|lease| lease.public);
            let wanted = held.map_or(local.1, |public| public.port());
            let request =
                move || Lease::request(port_map::find_router(local.0).ok()?, protocol, local, wanted);
            let lease = smol::unblock(request).await;
            if let Some(lease) = lease.as_ref().filter(|lease| Some(lease.public) != held) {
                self.acceptor.notify(false, format!("the router forwards {} to this share", lease.public));
            }
            // One renewal can fail while the lease still runs, and it must still be given back.
            if lease.is_some() || held.is_none() {
                self.lease.replace(lease);
            }
            self.touch();
            let (asked, network) = (SystemTime::now(), interfaces());
            while asked.elapsed().is_ok_and(|age| age < LEASE / 3) && interfaces() == network {
                sleep(WATCH.0).await;
            }
        }
    }
}
