//! Finding out what this network allows, without sharing anything.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use smol::future::zip;

use crate::discovery::Dht;
use crate::host::addresses::interfaces;
use crate::nat::{mapping, port_map};
use crate::relay::client::Registration;
use crate::transport::quic::{self, Endpoint};
use crate::{HostConfig, Mapping, RelayError};

/// What a host would meet here. `None` is a test that its settings rule out.
#[derive(Debug)]
pub struct Netcheck {
    /// This machine's own addresses, without loopback.
    pub interfaces: Vec<IpAddr>,
    /// How many DHT nodes answered.
    pub dht: Option<io::Result<usize>>,
    /// How those nodes see a UDP socket, if they said.
    pub mapping: Option<Mapping>,
    /// The public address of a router that speaks UPnP, if there is one.
    pub router: Option<Option<IpAddr>>,
    /// How long it took to claim a place at the relay.
    pub relay: Option<Result<Duration, RelayError>>,
}

/// Tries the DHT, the router and the relay of `config` at once. It takes a few seconds at most.
pub async fn netcheck(config: &HostConfig) -> Netcheck {
    let dht = async {
        match config.bootstrap.serves(&config.transport) {
            true => Some(netcheck_dht(config).await),
            false => None,
        }
    };
    let router = async {
        let ask = || port_map::find_router(Ipv4Addr::UNSPECIFIED).ok()?.get_external_ip().ok();
        if config.port_map { Some(smol::unblock(ask).await) } else { None }
    };
    let relay = async {
        let began = Instant::now();
        let registration = Registration::claim(config.relay.as_ref()?, config).await;
        Some(registration.map(|_| began.elapsed()))
    };
    let (dht, (router, relay)) = zip(dht, zip(router, relay)).await;
    let mapping = dht.as_ref().and_then(|dht| dht.as_ref().ok()?.1);
    Netcheck { interfaces: interfaces(), dht: dht.map(|dht| Ok(dht?.0)), mapping, router, relay }
}

async fn netcheck_dht(config: &HostConfig) -> io::Result<(usize, Option<Mapping>)> {
    let dht = Dht::join(&config.bootstrap).await?;
    let nodes = dht.explore().await;
    if nodes.is_empty() {
        return Err(io::Error::other("no node answered"));
    }
    let ip = if config.bootstrap.is_loopback() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
    let endpoint = Endpoint::new(quic::bind(SocketAddr::from((ip, 0)))?, None)?;
    Ok((nodes.len(), mapping::measure(&endpoint, &mut dht.reflectors().await).await))
}
