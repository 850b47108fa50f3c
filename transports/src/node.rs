//! A private DHT node, and a relay beside it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::{io, thread};

use async_io::Async;
use smol::channel::Sender;

use crate::discovery::with_free_port;
use crate::transport::tcp;
use crate::{RelayConfig, relay, task};

/// mainline treats a node with no bootstrap list as a test, which lists clients that never answer and so
/// slows every query. A list that leads nowhere avoids that.
const NOWHERE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0);

/// What a [`Node`] does.
#[derive(Clone)]
pub struct NodeConfig {
    /// The DHT's UDP address and the relay's TCP address. The DHT is IPv4 only: `[::]` serves it on all
    /// IPv4 addresses, and any other IPv6 address serves only the relay.
    pub listen: SocketAddr,
    /// The only nodes that it joins.
    pub bootstrap: Vec<SocketAddrV4>,
    /// Whom to relay for, if anyone.
    pub relay: Option<RelayConfig>,
}

impl NodeConfig {
    /// A DHT node on its own.
    pub fn new(listen: SocketAddr) -> Self {
        Self { listen, bootstrap: Vec::new(), relay: None }
    }

    /// Where the DHT listens, if anywhere.
    pub fn dht_ip(&self) -> Option<Ipv4Addr> {
        match self.listen.ip() {
            IpAddr::V4(ip) => Some(ip),
            IpAddr::V6(ip) => ip.is_unspecified().then_some(Ipv4Addr::UNSPECIFIED),
        }
    }
}

/// Serves on threads of its own until it is dropped.
#[derive(Debug)]
pub struct Node {
    address: SocketAddr,
    _dht: Option<mainline::Dht>,
    _stop_relay: Sender<()>,
}

impl Node {
    /// Binds, and starts serving.
    pub fn start(config: NodeConfig) -> io::Result<Self> {
        let port = config.listen.port();
        match config.dht_ip() {
            Some(ip) => with_free_port(SocketAddrV4::new(ip, port), |port| Self::start_on(&config, port)),
            None => Self::start_on(&config, port),
        }
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn start_on(config: &NodeConfig, port: u16) -> io::Result<Self> {
        let mut address = config.listen;
        address.set_port(port);
        let (stop, stopped) = smol::channel::bounded(1);
        if let Some(relay) = config.relay.clone() {
            let listener = tcp::listen(address, true)?;
            address = listener.local_addr()?;
            thread::Builder::new().name("relay".into()).spawn(move || {
                let serving = relay::server::serve(Async::new(listener)?, relay);
                smol::block_on(task::scope(smol::future::or(serving, async { _ = stopped.recv().await })));
                io::Result::Ok(())
            })?;
        }
        let bootstrap = if config.bootstrap.is_empty() { &[NOWHERE][..] } else { &config.bootstrap };
        let serve = |ip| {
            mainline::Dht::builder().server_mode().bootstrap(bootstrap).bind_address(ip).port(port).build()
        };
        Ok(Self { address, _dht: config.dht_ip().map(serve).transpose()?, _stop_relay: stop })
    }
}
