//! The mainline DHT, where a host leaves its record and guests knock.

pub(crate) mod record;

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, ToSocketAddrs, UdpSocket};
use std::pin::pin;
use std::time::{Duration, Instant};

use mainline::async_dht::AsyncDht;
use mainline::{DEFAULT_BOOTSTRAP_NODES, Id, MutableItem};
use smol::stream::{Stream, StreamExt};

use crate::ticket::Purpose;
use crate::timer::{sleep, within};
use crate::{Bootstrap, Ticket};

/// One silent node holds up a whole query for this long, and a punch waits for two queries.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1200);

/// The hash under which guests announce themselves to one host.
pub(crate) type RendezvousKey = [u8; 20];

/// A client of the DHT. Its thread ends when it is dropped.
pub(crate) struct Dht {
    client: AsyncDht,
    bootstrap: Vec<SocketAddrV4>,
    /// The client's thread sleeps in a read of up to 50 ms. An empty datagram from here ends that.
    nudge: UdpSocket,
    has_written: Cell<bool>,
}

impl Dht {
    pub async fn join(bootstrap: &Bootstrap) -> io::Result<Self> {
        let nodes = match bootstrap {
            Bootstrap::Public => resolve_public().await,
            Bootstrap::Private(nodes) => nodes.clone(),
            Bootstrap::None => Vec::new(),
        };
        if nodes.is_empty() {
            return Err(io::Error::other("no bootstrap node's name resolves"));
        }
        let ip = if bootstrap.is_loopback() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let nudge = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (client, port) = with_free_port(SocketAddrV4::new(ip, 0), |port| {
            let mut builder = mainline::Dht::builder();
            builder.bootstrap(&nodes).bind_address(ip).port(port).request_timeout(REQUEST_TIMEOUT);
            Ok((builder.build()?.as_async(), port))
        })?;
        let _ = nudge.connect((Ipv4Addr::LOCALHOST, port));
        Ok(Self { client, bootstrap: nodes, nudge, has_written: Cell::new(false) })
    }

    /// Returns whether any node stored it.
    pub async fn publish(&self, item: MutableItem) -> bool {
        self.renew_tokens(*item.target()).await;
        self.ask(self.client.put_mutable(item, None)).await.is_ok()
    }

    /// The host's signed records, as nodes answer. A later one may be newer.
    pub fn lookup(&self, ticket: &Ticket) -> impl Stream<Item = MutableItem> + Unpin + use<> {
        self.nudged(self.client.get_mutable(ticket.blinded(Purpose::Record).as_bytes(), None, None))
    }

    /// Announces our public address, with `port`. Returns whether any node stored it.
    pub async fn knock(&self, door: RendezvousKey, port: u16) -> bool {
        self.renew_tokens(door.into()).await;
        self.ask(self.client.announce_peer(door.into(), Some(port))).await.is_ok()
    }

    pub fn knocks(&self, door: RendezvousKey) -> impl Stream<Item = SocketAddrV4> + Unpin + use<> {
        self.nudged(self.client.get_peers(door.into())).flat_map(smol::stream::iter)
    }

    /// Nodes that have answered us.
    pub async fn known_nodes(&self) -> Vec<SocketAddrV4> {
        self.ask(self.client.to_bootstrap()).await.iter().filter_map(|node| node.parse().ok()).collect()
    }

    /// Waits for a first search of the DHT, and returns the nodes that answered.
    pub async fn explore(&self) -> Vec<SocketAddrV4> {
        // A client that finds itself reachable takes a new id and forgets its nodes, so a search that was
        // answered may have to be made again.
        let began = Instant::now();
        loop {
            // The search's own verdict counts only nodes that others named, so a lone node would be missed.
            self.ask(self.client.bootstrapped()).await;
            let nodes = self.known_nodes().await;
            if !nodes.is_empty() || began.elapsed() >= REQUEST_TIMEOUT {
                return nodes;
            }
            sleep(REQUEST_TIMEOUT / 8).await;
        }
    }

    /// Nodes to ask what our address looks like.
    pub async fn reflectors(&self) -> Vec<SocketAddrV4> {
        if self.bootstrap.len() < 2 && self.known_nodes().await.len() < 2 {
            // It takes two to tell the kind of NAT, and the one bootstrap node may know of others.
            within(Duration::from_millis(300), self.explore()).await;
        }
        let mut nodes = self.known_nodes().await;
        nodes.extend(&self.bootstrap);
        let mut seen = std::collections::HashSet::new();
        nodes.retain(|node| seen.insert(*node));
        nodes
    }

    /// The client would reuse the write tokens of its last search, which die when our address changes.
    async fn renew_tokens(&self, target: Id) {
        if self.has_written.replace(true) {
            self.ask(self.client.get_closest_nodes(target)).await;
        }
    }

    async fn ask<T>(&self, request: impl Future<Output = T>) -> T {
        // The first poll is what hands the request to the thread.
        let mut request = pin!(request);
        match smol::future::poll_once(&mut request).await {
            Some(answer) => answer,
            None => self.nudged(request).await,
        }
    }

    fn nudged<T>(&self, request: T) -> T {
        let _ = self.nudge.send(&[]);
        request
    }
}

/// Calls `bind` with a port that was free a moment ago: the one in `address`, or any if that is zero.
/// mainline may panic when it cannot bind, so it must not be the first to try.
pub(crate) fn with_free_port<T>(
    address: SocketAddrV4,
    mut bind: impl FnMut(u16) -> io::Result<T>,
) -> io::Result<T> {
    for _ in 0..16 {
        let port = UdpSocket::bind(address)?.local_addr()?.port();
        match bind(port) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    Err(io::ErrorKind::AddrInUse.into())
}

async fn resolve_public() -> Vec<SocketAddrV4> {
    let mut nodes = Vec::new();
    for lookup in DEFAULT_BOOTSTRAP_NODES.map(|name| smol::unblock(move || name.to_socket_addrs())) {
        nodes.extend(lookup.await.into_iter().flatten().filter_map(|address| match address {
            SocketAddr::V4(address) => Some(address),
            SocketAddr::V6(_) => None,
        }));
    }
    nodes
}
