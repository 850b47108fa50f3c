//! A private DHT node, and a relay beside it.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use async_io::Async;
use mainline::{RequestFilter, RequestSpecific, ServerSettings};
use smol::channel::Sender;

use crate::discovery::client::with_free_port;
use crate::ip::interfaces;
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
        // One list is often given to every node of a DHT, so it may name this one.
        let own = interfaces();
        let is_ours = |ip: Ipv4Addr| match config.dht_ip() {
            Some(Ipv4Addr::UNSPECIFIED) => ip.is_loopback() || own.contains(&ip.into()),
            bound => bound == Some(ip),
        };
        let mut bootstrap = config.bootstrap.clone();
        bootstrap.retain(|node| node.port() != port || !is_ours(*node.ip()));
        if bootstrap.is_empty() {
            bootstrap.push(NOWHERE);
        }
        let serve = |ip| {
            let settings =
                ServerSettings { filter: Box::new(LoopBreaker::default()), ..ServerSettings::default() };
            let mut builder = mainline::Dht::builder();
            builder
                .server_mode()
                .server_settings(settings)
                .bootstrap(&bootstrap)
                .bind_address(ip)
                .port(port)
                .build()
        };
        Ok(Self { address, _dht: config.dht_ip().map(serve).transpose()?, _stop_relay: stop })
    }
}

/// Ignores a request that keeps coming back at once.
///
/// A lone `mainline` node that reaches itself, as through its router's public address, answers itself, finds
/// that it still knows nobody, and asks again with no pause. Without the answer it waits for its timeout.
#[derive(Debug, Clone, Default)]
struct LoopBreaker(Arc<Mutex<VecDeque<(Instant, RequestSpecific)>>>);

impl LoopBreaker {
    const PERIOD: Duration = Duration::from_secs(1);
    const MAX_REPEATS: usize = 4;
    const REMEMBERED: usize = 64;
}

impl RequestFilter for LoopBreaker {
    fn allow_request(&self, request: &RequestSpecific, _: SocketAddrV4) -> bool {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let repeats =
            recent.iter().filter(|(at, earlier)| earlier == request && at.elapsed() < Self::PERIOD).count();
        crate::push_bounded(&mut recent, (Instant::now(), request.clone()), Self::REMEMBERED);
        repeats < Self::MAX_REPEATS
    }
}
