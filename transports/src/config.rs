//! The checked settings of a host and of a guest.

use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use crate::ip::Scope;
use crate::{Connector, DeviceStore, Identity, MemoryNetwork};

/// What carries a direct connection.
#[derive(Debug, Clone)]
pub enum Transport {
    /// QUIC, authenticated by Noise. The only one that the DHT can find.
    Quic,
    /// Noise over TCP.
    Tcp,
    /// Noise over pipes within one process, for tests.
    Memory(MemoryNetwork),
}

/// Which DHT to use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Bootstrap {
    /// The public mainline DHT.
    Public,
    /// Only these nodes, and those that they name.
    Private {
        /// Their addresses.
        nodes: Vec<SocketAddrV4>,
        /// Those that were given as `name:port`, to be resolved again when the DHT stops answering.
        names: Vec<String>,
    },
    /// None: guests need an address or a relay.
    None,
}

impl Bootstrap {
    /// A private DHT whose nodes are known by address.
    pub fn private(nodes: Vec<SocketAddrV4>) -> Self {
        Self::Private { nodes, names: Vec::new() }
    }

    /// Whether the whole DHT is on this machine, in which case everything else stays here too.
    pub fn is_loopback(&self) -> bool {
        matches!(self, Self::Private { nodes, .. } if nodes.iter().all(|node| node.ip().is_loopback()))
    }

    pub(crate) fn scope(&self) -> Scope {
        match self {
            Self::Public => Scope::Public,
            _ if self.is_loopback() => Scope::Loopback,
            _ => Scope::Private,
        }
    }

    pub(crate) fn serves(&self, transport: &Transport) -> bool {
        *self != Self::None && matches!(transport, Transport::Quic)
    }
}

/// Keeps hints between runs, such as an address that worked. Losing one costs only time.
///
/// A name is a valid file name, and gives nothing of a ticket away. Both methods may block.
pub trait Cache: std::fmt::Debug + Send + Sync {
    /// The text last stored under `name`.
    fn load(&self, name: &str) -> Option<String>;

    /// Replaces the text under `name`.
    fn store(&self, name: &str, text: &str) -> std::io::Result<()>;
}

/// How a host listens and makes itself known.
#[derive(Clone)]
pub struct HostConfig {
    /// Its key.
    pub identity: Identity,
    /// Whether only [invitations](crate::Host::set_invitations) admit, and the key's own ticket does not.
    pub invited_only: bool,
    /// Whether the key is kept for another run. The last record tells guests so.
    pub may_return: bool,
    /// The protocol that guests connect with.
    pub transport: Transport,
    /// Where it publishes its addresses.
    pub bootstrap: Bootstrap,
    /// Where to remember DHT nodes that answered.
    pub cache: Option<Arc<dyn Cache>>,
    /// The one address to listen on. Otherwise all of them, or loopback if the DHT is on loopback.
    pub bind: Option<IpAddr>,
    /// The port to listen on, or 0 for any.
    pub port: u16,
    /// A relay to wait at, as the text of a [`RelayAddress`](crate::RelayAddress).
    pub relay: Option<String>,
    /// What that relay demands of hosts.
    pub relay_token: Option<String>,
    /// How the relay is reached.
    pub connector: Connector,
    /// Whether to ask the router for a port.
    pub port_map: bool,
    /// How long a silent guest's session is kept.
    pub resume_window: Duration,
    /// The largest message that the host takes. It is only passed on to guests.
    pub max_message: u64,
    /// How many bytes one guest may have in the host's memory, unconsumed. Half is the session's credit, and
    /// half is for what the transport holds while it waits for a lost packet. Less than 64 KiB counts as
    /// 64 KiB, and more than 16 MiB as 16 MiB.
    pub receive_window: u64,
}

impl HostConfig {
    /// The defaults, with no relay and no port mapping.
    pub fn new(identity: Identity, transport: Transport, bootstrap: Bootstrap) -> Self {
        Self {
            identity,
            transport,
            bootstrap,
            invited_only: false,
            may_return: false,
            cache: None,
            bind: None,
            port: 0,
            relay: None,
            relay_token: None,
            connector: Connector::default(),
            port_map: false,
            resume_window: Duration::from_secs(300),
            max_message: 64 << 20,
            receive_window: 8 << 20,
        }
    }
}

/// How a guest looks for its host.
#[derive(Debug, Clone)]
pub struct DialConfig {
    /// The protocol that the host uses.
    pub transport: Transport,
    /// Where to look for the host's record.
    pub bootstrap: Bootstrap,
    /// Addresses to dial, besides those in the record.
    pub peer_addresses: Vec<SocketAddr>,
    /// A relay to try, written as for a host, besides the one in the record.
    pub relay: Option<String>,
    /// How a relay is reached.
    pub connector: Connector,
    /// Where to remember DHT nodes, the host's record and the address that worked.
    pub cache: Option<Arc<dyn Cache>>,
    /// Which of the host's servers to ask for.
    pub server: Option<String>,
    /// Where this device's secret is kept. Without it, an invitation that binds a device does not admit.
    pub device: Option<Arc<dyn DeviceStore>>,
}

impl DialConfig {
    /// The defaults, with no address known beforehand.
    pub fn new(transport: Transport, bootstrap: Bootstrap) -> Self {
        Self {
            transport,
            bootstrap,
            peer_addresses: Vec::new(),
            relay: None,
            connector: Connector::default(),
            cache: None,
            server: None,
            device: None,
        }
    }
}
