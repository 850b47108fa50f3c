//! Searching the DHT and publishing there, with the `mainline` crate.

use std::cell::RefCell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, ToSocketAddrs, UdpSocket};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use ed25519_dalek::VerifyingKey;
use mainline::async_dht::AsyncDht;
use mainline::errors::PutMutableError;
use mainline::{DEFAULT_BOOTSTRAP_NODES, Id, MutableItem};
use smol::Task;
use smol::stream::Stream;

use super::cache::Hints;
use crate::Bootstrap;
use crate::ip::Scope;
use crate::task::spawn;
use crate::timer::{sleep, within};

/// How long a node gets to answer, by the number of searches that have stalled. A search ends only this
/// long after it asked its last dead node, so the first is short.
const REQUEST_TIMEOUTS_MS: [u64; 4] = [1200, 2000, 3000, 4000];
/// A client that can be reached turns itself into a DHT server after 15 minutes, so none gets that old.
const MAX_CLIENT_AGE: Duration = Duration::from_secs(600);
/// Once there is a node to start from, slower names get this long to resolve.
const RESOLVE_GRACE: Duration = Duration::from_millis(100);
const REMEMBERED_NODES: usize = 16;

/// One DHT: the nodes to start from, and the client in use.
pub(crate) struct Dht {
    bootstrap: Bootstrap,
    hints: Hints,
    routers: Vec<Rc<Router>>,
    remembered: RefCell<Vec<SocketAddrV4>>,
    /// With the task that retires it.
    current: RefCell<Option<(Rc<Client>, Task<()>)>>,
}

/// A bootstrap node that is known by name.
#[derive(Default)]
struct Router {
    name: String,
    addresses: RefCell<Vec<SocketAddrV4>>,
    resolving: RefCell<Option<Task<()>>>,
}

/// A `mainline` client. Its thread ends when it is dropped.
pub(crate) struct Client {
    inner: AsyncDht,
    /// The client's thread sleeps in a read of up to 50 ms. An empty datagram from here wakes it.
    waker: UdpSocket,
}

/// Why the DHT did not take a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PublishError {
    /// There is no node to start from.
    #[error("no bootstrap node's name resolves")]
    Unresolved,
    /// The system gave no socket.
    #[error("no UDP socket: {0}")]
    Socket(io::ErrorKind),
    /// The search found nobody.
    #[error("no node answered")]
    NoAnswer,
    /// Nodes answered the search, and not the put.
    #[error("no node stored the address record")]
    NotStored,
    /// Nodes hold a record with a higher `seq`.
    #[error("nodes hold a newer record")]
    Superseded,
}

impl Dht {
    pub fn new(bootstrap: Bootstrap, hints: Hints) -> Rc<Self> {
        let names = match &bootstrap {
            Bootstrap::Public => DEFAULT_BOOTSTRAP_NODES.map(String::from).into(),
            Bootstrap::Private { names, .. } => names.clone(),
            Bootstrap::None => Vec::new(),
        };
        let routers = names.into_iter().map(|name| Rc::new(Router { name, ..Router::default() })).collect();
        let mut remembered = hints.nodes(&bootstrap);
        remembered.truncate(REMEMBERED_NODES);
        Rc::new(Self {
            bootstrap,
            hints,
            routers,
            remembered: remembered.into(),
            current: RefCell::default(),
        })
    }

    /// The client in use or, after `stalls` searches that found nothing, a new one. `mainline` never drops
    /// a dead node from a search, so the same client would ask the same dead nodes again.
    pub async fn client(self: &Rc<Self>, stalls: usize) -> Result<Rc<Client>, PublishError> {
        if let Some((client, _)) = self.current.borrow().as_ref().filter(|_| stalls == 0) {
            return Ok(client.clone());
        }
        if stalls > 0 || self.bootstrap == Bootstrap::Public {
            self.resolve().await;
        }
        let nodes = self.starting_nodes();
        if nodes.is_empty() {
            return Err(PublishError::Unresolved);
        }
        let timeout = Duration::from_millis(REQUEST_TIMEOUTS_MS[stalls.min(REQUEST_TIMEOUTS_MS.len() - 1)]);
        let client = Client::new(self.bootstrap.scope(), &nodes, timeout);
        let client = Rc::new(client.map_err(|error| PublishError::Socket(error.kind()))?);
        let dht = Rc::downgrade(self);
        let retire = spawn(async move {
            sleep(MAX_CLIENT_AGE).await;
            dht.upgrade().inspect(|dht| dht.leave());
        });
        self.current.replace(Some((client.clone(), retire)));
        Ok(client)
    }

    /// Lets go of the client in use, which ends its thread and its traffic.
    pub fn leave(&self) {
        self.current.take();
    }

    /// Keeps some of the nodes that answered `client`, for later clients and later runs. Returns whether
    /// there are any.
    pub async fn remember(&self, client: &Client) -> bool {
        let nodes = client.ask(client.inner.to_bootstrap()).await;
        let mut nodes: Vec<SocketAddrV4> = nodes.iter().filter_map(|node| node.parse().ok()).collect();
        if nodes.is_empty() {
            return false;
        }
        fastrand::shuffle(&mut nodes);
        nodes.truncate(REMEMBERED_NODES);
        if !self.bootstrap.is_loopback() {
            self.hints.store_nodes(&self.bootstrap, &nodes);
        }
        self.remembered.replace(nodes);
        true
    }

    fn starting_nodes(&self) -> Vec<SocketAddrV4> {
        let mut nodes = self.remembered.borrow().clone();
        nodes.extend(self.routers.iter().flat_map(|router| router.addresses.borrow().clone()));
        nodes.retain(|node| self.bootstrap.scope().allows_node(*node));
        if let Bootstrap::Private { nodes: given, .. } = &self.bootstrap {
            nodes.extend(given);
        }
        nodes.sort();
        nodes.dedup();
        nodes
    }

    /// Looks up all names at once. One that answers after we stop waiting serves the next client.
    async fn resolve(&self) {
        let (sender, answers) = smol::channel::unbounded();
        for router in &self.routers {
            router.resolve(sender.clone());
        }
        drop(sender);
        while self.starting_nodes().is_empty() && answers.recv().await.is_ok() {}
        within(RESOLVE_GRACE, async { while answers.recv().await.is_ok() {} }).await;
    }
}

impl Router {
    /// Starts a DNS lookup, unless the last one still hangs. If it fails, the old addresses stay.
    fn resolve(self: &Rc<Self>, done: smol::channel::Sender<()>) {
        let mut resolving = self.resolving.borrow_mut();
        if resolving.as_ref().is_some_and(|task| !task.is_finished()) {
            return;
        }
        let (router, name) = (Rc::downgrade(self), self.name.clone());
        *resolving = Some(spawn(async move {
            let found = smol::unblock(move || name.to_socket_addrs()).await;
            if let (Some(router), Ok(found)) = (router.upgrade(), found) {
                let ipv4 = |address| if let SocketAddr::V4(address) = address { Some(address) } else { None };
                router.addresses.replace(found.filter_map(ipv4).collect());
            }
            let _ = done.try_send(());
        }));
    }
}

impl Client {
    fn new(scope: Scope, nodes: &[SocketAddrV4], timeout: Duration) -> io::Result<Self> {
        let waker = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (inner, port) = with_free_port(SocketAddrV4::new(scope.local_ip(), 0), |port| {
            let mut builder = mainline::Dht::builder();
            builder.bootstrap(nodes).bind_address(scope.local_ip()).port(port).request_timeout(timeout);
            Ok((builder.build()?.as_async(), port))
        })?;
        let _ = waker.connect((Ipv4Addr::LOCALHOST, port));
        Ok(Self { inner, waker })
    }

    /// The items that were signed under `key`, as nodes answer. A later one may be newer.
    pub fn get(&self, key: &VerifyingKey) -> impl Stream<Item = MutableItem> + Unpin + use<> {
        let items = self.inner.get_mutable(key.as_bytes(), None, None);
        self.wake();
        items
    }

    /// The nodes nearest to `target` that answered and can store items. It shares a running search.
    pub async fn closest(&self, target: Id) -> Vec<SocketAddrV4> {
        self.ask(self.inner.get_closest_nodes(target)).await.iter().map(|node| node.address()).collect()
    }

    /// Stores `item` on the nodes that the last search for it found, and returns how many took it.
    pub async fn put(&self, item: MutableItem) -> Result<usize, PublishError> {
        match self.ask(self.inner.put_mutable(item, None)).await {
            Ok(outcome) => Ok(outcome.stored_at as usize),
            Err(PutMutableError::Concurrency(_)) => Err(PublishError::Superseded),
            Err(PutMutableError::Query(_)) => Err(PublishError::NotStored),
        }
    }

    async fn ask<T>(&self, request: impl Future<Output = T>) -> T {
        // The first poll is what hands the request to the thread.
        let mut request = pin!(request);
        if let Some(answer) = smol::future::poll_once(&mut request).await {
            return answer;
        }
        self.wake();
        request.await
    }

    fn wake(&self) {
        let _ = self.waker.send(&[]);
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
