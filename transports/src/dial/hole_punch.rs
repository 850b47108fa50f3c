//! The guest's half of hole punching: open our own NAT, knock, and dial wherever the host's probe came from.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use smol::future::or;

use super::race::{DIAL_TIMEOUT, Race};
use crate::discovery::Dht;
use crate::discovery::record::Punch;
use crate::link::Side;
use crate::nat::mapping::measure;
use crate::nat::probe::{OPENING_HOPS, Openings, Prober, SEARCH_PROBES};
use crate::nat::{FIRST_REAL_PORT, Plan};
use crate::timer::{Backoff, sleep, within};
use crate::transport::quic::{self, Endpoint};
use crate::transport::{Connection, Path};

/// A knock costs the DHT and the host something, so a direct dial gets its chance first.
const HEAD_START: Duration = Duration::from_millis(150);
/// The host's slowest poll, and a little more.
const HOST_DELAY: Duration = Duration::from_secs(7);
/// That, and a whole search.
const SEARCH_TIME: Duration = Duration::from_secs(14);

pub(super) async fn run(race: Rc<Race>, dht: Rc<Dht>, host: Punch) {
    sleep(HEAD_START).await;
    let backoff = Backoff::from(Duration::from_millis(500));
    let mut reflectors = Vec::new();
    for hops in OPENING_HOPS.into_iter().cycle() {
        let (endpoint, plan, port) = loop {
            if reflectors.len() < 2 {
                reflectors = dht.reflectors().await;
            }
            if let Ok(endpoint) =
                quic::bind((Ipv4Addr::UNSPECIFIED, 0).into()).and_then(|it| Endpoint::new(it, None))
                && let Some(ours) = measure(&endpoint, &mut reflectors).await
            {
                let plan = Plan::between(host.mapping.nat, ours.nat);
                race.progress.borrow_mut().two_random_nats = plan.is_none();
                match plan {
                    Some(plan) => break (endpoint, plan, ours.address.port()),
                    // Until we are on another network.
                    None => sleep(HOST_DELAY / 2).await,
                }
            }
            backoff.pause().await;
        };
        let attempt = Attempt {
            race: &race,
            dht: &dht,
            host,
            prober: Prober::new(&race.dialer.ticket, Side::Guest),
            hops,
        };
        let found = match plan {
            Plan::HostSearches => within(SEARCH_TIME, attempt.be_found()).await,
            Plan::GuestSearches => within(SEARCH_TIME, attempt.find(endpoint, port, true)).await,
            Plan::BothKnown => within(HOST_DELAY, attempt.find(endpoint, port, false)).await,
        };
        if let Some(connection) = attempt.dial(found.flatten()).await {
            return race.offer(connection);
        }
        backoff.pause().await;
    }
}

struct Attempt<'a> {
    race: &'a Race,
    dht: &'a Dht,
    host: Punch,
    prober: Prober,
    hops: u32,
}

/// The endpoint that the host's probe reached, and where it came from.
type Hole = (Endpoint, SocketAddr);

impl Attempt<'_> {
    /// Our port is known. If the host's is not, we `search` for one of its openings.
    async fn find(&self, endpoint: Endpoint, port: u16, search: bool) -> Option<Hole> {
        let host = self.host.mapping.address;
        if host.port() != 0 {
            self.prober.open(endpoint.socket(), host, self.hops);
        }
        let probe = async {
            loop {
                let (datagram, from) = endpoint.side_channel.recv().await.ok()?;
                if self.prober.recognises(&datagram) {
                    return Some((endpoint.clone(), from));
                }
            }
        };
        let searching = async {
            if search {
                // The first part of it may pass before the host has heard the knock.
                self.prober.search(endpoint.socket(), *host.ip(), SEARCH_PROBES * 3 / 2).await;
            }
            std::future::pending().await
        };
        or(probe, or(self.knock(port), searching)).await
    }

    async fn be_found(&self) -> Option<Hole> {
        let openings =
            Openings::new(&self.prober, Ipv4Addr::UNSPECIFIED, self.host.mapping.address, self.hops);
        let hit = async {
            let (socket, from) = openings.hit(&self.prober).await;
            Some((Endpoint::new(socket, None).ok()?, from))
        };
        // A fresh number each time, or a second knock would look like the first.
        or(hit, self.knock(fastrand::u16(1..FIRST_REAL_PORT))).await
    }

    /// Returns only if the knock failed.
    async fn knock(&self, port: u16) -> Option<Hole> {
        match self.dht.knock(self.host.door, port).await {
            true => std::future::pending().await,
            false => None,
        }
    }

    async fn dial(&self, hole: Option<Hole>) -> Option<Connection> {
        let (endpoint, host) = hole?;
        let mut connection =
            within(DIAL_TIMEOUT, endpoint.connect(host, &self.race.dialer.ticket)).await?.ok()?;
        connection.path = Path::Punched(host);
        Some(connection)
    }
}
