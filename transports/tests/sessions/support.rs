use std::future::poll_fn;
use std::net::Ipv4Addr;
use std::time::Duration;

use mcpwire_transports::*;
use smol::future::{or, zip};

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs a test, which fails rather than hangs.
pub fn run(test: impl Future<Output = ()>) {
    smol::block_on(task::scope(or(test, async {
        smol::Timer::after(TIMEOUT * 2).await;
        panic!("the test hung");
    })));
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Memory,
    Tcp,
    Quic,
    Dht,
    Relay,
    WebSocket,
}

pub struct Share {
    pub host: Host,
    pub config: HostConfig,
    pub dial: DialConfig,
    _node: Node,
}

pub fn node(relay_token: Option<&str>) -> Node {
    let config = NodeConfig::new((Ipv4Addr::LOCALHOST, 0).into());
    let relay = RelayConfig { token: relay_token.map(Into::into), ..RelayConfig::default() };
    Node::start(NodeConfig { relay: Some(relay), ..config }).unwrap()
}

pub fn dht(node: &Node) -> Bootstrap {
    Bootstrap::private(vec![node.address().to_string().parse().unwrap()])
}

impl Share {
    pub async fn start(way: Way) -> Self {
        Self::start_with(way, |_| {}).await
    }

    pub async fn start_with(way: Way, adjust: impl FnOnce(&mut HostConfig)) -> Self {
        let node = node(None);
        let transport = match way {
            Way::Memory => Transport::Memory(MemoryNetwork::default()),
            Way::Tcp | Way::Relay | Way::WebSocket => Transport::Tcp,
            Way::Quic | Way::Dht => Transport::Quic,
        };
        let bootstrap = if way == Way::Dht { dht(&node) } else { Bootstrap::None };
        let mut config = HostConfig::new(Identity::generate(), transport.clone(), bootstrap.clone());
        config.bind = Some(Ipv4Addr::LOCALHOST.into());
        config.relay = match way {
            Way::Relay => Some(node.address().to_string()),
            Way::WebSocket => Some(format!("ws://{}", node.address())),
            _ => None,
        };
        adjust(&mut config);
        let host = Host::start(config.clone()).await.unwrap();
        assert!(host.published().await);
        let mut dial = DialConfig { relay: config.relay.clone(), ..DialConfig::new(transport, bootstrap) };
        if matches!(way, Way::Tcp | Way::Quic) {
            dial.peer_addresses = host.addresses();
        }
        Self { host, config, dial, _node: node }
    }

    pub fn dialer(&self) -> Dialer {
        Dialer::new(self.host.ticket(), self.dial.clone())
    }

    pub async fn incoming(&self) -> Incoming {
        loop {
            if let HostEvent::Incoming(incoming) = poll_fn(|cx| self.host.poll_event(cx)).await {
                return incoming;
            }
        }
    }

    /// The guest's end and the host's end of a new session.
    pub async fn join(&self) -> (Session, Session) {
        let guest = async { self.dialer().connect(TIMEOUT).await.unwrap() };
        zip(guest, async { self.incoming().await.accept() }).await
    }
}

pub async fn event(session: &Session) -> SessionEvent {
    poll_fn(|cx| session.poll_event(cx, true)).await
}

/// Reads until there are `length` bytes or the session ends.
pub async fn read(session: &Session, length: usize) -> (Vec<u8>, Option<CloseReason>) {
    let mut bytes = Vec::new();
    while bytes.len() < length {
        match event(session).await {
            SessionEvent::Data(data) => bytes.extend_from_slice(&data),
            SessionEvent::Closed(reason) => return (bytes, Some(reason)),
            SessionEvent::Silent | SessionEvent::Path(_) => {}
        }
    }
    (bytes, None)
}

pub async fn ending(session: &Session) -> CloseReason {
    read(session, usize::MAX).await.1.unwrap()
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}
