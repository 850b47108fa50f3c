//! Finding out what this network allows, without sharing anything.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use smol::future::zip;

use crate::dial::{Goal, Lookup, Punch};
use crate::ip::interfaces;
use crate::nat::port_map;
use crate::relay::client::Registration;
use crate::timer::{sleep, within};
use crate::{
    Bootstrap, DialConfig, Dialer, Host, HostConfig, Identity, Mapping, PublishError, RelayError, Transport,
};

/// For each of publishing, looking up and the punch request.
const STEP_TIMEOUT: Duration = Duration::from_secs(12);

/// What a host would meet here. `None` is a test that its settings rule out.
#[derive(Debug)]
pub struct Netcheck {
    /// This machine's own addresses, without loopback.
    pub interfaces: Vec<IpAddr>,
    /// How far a share and a guest get with the DHT.
    pub dht: Option<Result<DhtCheck, PublishError>>,
    /// The public address of a router that speaks UPnP, if there is one.
    pub router: Option<Option<IpAddr>>,
    /// How long it took to claim a place at the relay.
    pub relay: Option<Result<Duration, RelayError>>,
}

/// What came of publishing a record, and of using it as a guest on the same machine would.
#[derive(Debug)]
pub struct DhtCheck {
    /// How many nodes took the record.
    pub stored_on: usize,
    /// Whether a second client found it.
    pub is_found: bool,
    /// Whether that client's punch request reached us. No hole is punched: that takes two networks.
    pub is_request_read: bool,
    /// How nodes on other machines see a UDP socket, if they agree.
    pub mapping: Option<Mapping>,
}

impl Netcheck {
    /// Whether the router's own outer address is private, in which case a host does not ask it for a port.
    pub fn router_is_behind_nat(&self) -> bool {
        matches!(self.router, Some(Some(IpAddr::V4(ip))) if !port_map::is_reachable(ip))
    }
}

/// Tries the DHT, the router and the relay of `config` at once. It usually takes a few seconds.
pub async fn netcheck(config: &HostConfig) -> Netcheck {
    let dht = async {
        match config.bootstrap.serves(&config.transport) {
            true => Some(check_dht(&config.bootstrap).await),
            false => None,
        }
    };
    let router =
        async { if config.port_map { Some(port_map::external_ip().await.map(IpAddr::from)) } else { None } };
    let relay = async {
        let began = Instant::now();
        let registration = Registration::claim(config.relay.as_ref()?, config).await;
        Some(registration.map(|_| began.elapsed()))
    };
    let (dht, (router, relay)) = zip(dht, zip(router, relay)).await;
    Netcheck { interfaces: interfaces(), dht, router, relay }
}

/// Runs a host with a throwaway ticket, and a guest that goes as far as asking it for a punch.
async fn check_dht(bootstrap: &Bootstrap) -> Result<DhtCheck, PublishError> {
    let host = Host::start(HostConfig::new(Identity::generate(), Transport::Quic, bootstrap.clone())).await;
    let host = host.map_err(|error| PublishError::Socket(error.kind()))?;
    let publishing = host.publishing().expect("the host has a DHT");
    wait_for(|| publishing.outcome().is_some()).await;
    let stored_on = publishing.outcome().unwrap_or(Err(PublishError::NoAnswer))?;

    let guest =
        Dialer::new(host.ticket(), DialConfig::new(Transport::Quic, bootstrap.clone())).race(Goal::Netcheck);
    let is_found = wait_for(|| guest.progress().lookup == Lookup::Found).await;
    let has_rendezvous = guest.progress().punch != Punch::Unused;
    let is_request_read = has_rendezvous && wait_for(|| publishing.publisher().requests_read() > 0).await;
    let mapping = publishing.publisher().mapping();
    Ok(DhtCheck { stored_on, is_found, is_request_read, mapping })
}

/// Returns whether `condition` came true in time.
async fn wait_for(condition: impl Fn() -> bool) -> bool {
    let waiting = async {
        while !condition() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    within(STEP_TIMEOUT, waiting).await.is_some()
}
