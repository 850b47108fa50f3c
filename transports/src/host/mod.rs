//! The host: it listens, makes itself known, and hands over each guest that holds the ticket.

mod acceptor;
pub(crate) mod addresses;
mod hole_punch;
pub(crate) mod limiter;
mod listen;
mod publisher;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_io::Async;
use igd_next::PortMappingProtocol;
use smol::Task;
use smol::channel::Receiver;

use crate::task::spawn;
use crate::timer::within;
use crate::transport::quic::{self, Endpoint, Server};
use crate::transport::tcp;
use crate::{CloseReason, HostConfig, Ticket, Transport};
use acceptor::Acceptor;
pub use acceptor::Incoming;
use publisher::Publisher;

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// One ticket's listening end.
pub struct Host {
    acceptor: Rc<Acceptor>,
    publisher: Rc<Publisher>,
    tasks: RefCell<Vec<Task<()>>>,
    /// Closes once the DHT and the relay have each been tried.
    settled: Receiver<Infallible>,
}

/// What a host's user must decide on, or should know.
#[derive(Debug)]
pub enum HostEvent {
    /// A guest wants a new session.
    Incoming(Incoming),
    /// Something changed about how the host can be reached.
    Notice {
        /// Whether it is bad news.
        warning: bool,
        /// One line for the operator.
        text: String,
    },
}

/// Why a host cannot listen.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; check --port and --bind")]
pub struct StartError {
    address: SocketAddr,
    cause: io::Error,
}

impl Host {
    /// Binds. Publishing, port mapping and the relay go on in the background.
    pub async fn start(config: HostConfig) -> Result<Self, StartError> {
        let ips = match config.bind {
            Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => {
                vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()]
            }
            Some(ip) => vec![ip],
            None if config.bootstrap.is_loopback() => vec![Ipv4Addr::LOCALHOST.into()],
            None => vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()],
        };
        let acceptor = Rc::new(Acceptor::new(config));
        let config = &acceptor.config;
        let (mut tasks, mut bound, mut ipv4) = (Vec::new(), Vec::<SocketAddr>::new(), None);
        for ip in ips {
            let address = SocketAddr::new(ip, bound.first().map_or(config.port, SocketAddr::port));
            let listen = || match &config.transport {
                Transport::Quic => {
                    let server = Server::new()?;
                    let endpoint = Endpoint::new(quic::bind(address)?, Some(&server))?;
                    bound.push(endpoint.socket().local_addr()?);
                    if ip.is_ipv4() {
                        ipv4 = Some((endpoint.clone(), server.clone()));
                    }
                    Ok(spawn(listen::quic(acceptor.clone(), endpoint, server)))
                }
                Transport::Tcp => {
                    let listener = Async::new(tcp::listen(address, false)?)?;
                    bound.push(listener.get_ref().local_addr()?);
                    Ok(spawn(listen::tcp(acceptor.clone(), listener)))
                }
                Transport::Memory(network) => Ok(spawn(listen::memory(acceptor.clone(), network.clone()))),
            };
            match { listen }() {
                Ok(task) => tasks.push(task),
                Err(cause) if tasks.is_empty() => return Err(StartError { address, cause }),
                // Not every machine has the second family.
                Err(_) => {}
            }
        }

        let mappable = bound.iter().find_map(|socket| match socket {
            SocketAddr::V4(socket) if !socket.ip().is_loopback() => Some((*socket.ip(), socket.port())),
            _ => None,
        });
        let publisher = Rc::new(Publisher::new(acceptor.clone(), bound));
        let (unsettled, settled) = smol::channel::bounded(1);
        if let Some(local) = mappable.filter(|_| config.port_map) {
            let protocol = if ipv4.is_some() { PortMappingProtocol::UDP } else { PortMappingProtocol::TCP };
            tasks.push(spawn(publisher.clone().map_port(protocol, local)));
        }
        if let Some(relay) = &config.relay {
            tasks.push(spawn(listen::relay(acceptor.clone(), relay.clone(), unsettled.clone())));
        }
        if config.bootstrap.serves(&config.transport) {
            tasks.push(spawn(publisher.clone().run(ipv4, unsettled)));
        }
        Ok(Self { acceptor, publisher, tasks: RefCell::new(tasks), settled })
    }

    /// What guests need.
    pub fn ticket(&self) -> Ticket {
        self.acceptor.config.identity.ticket()
    }

    /// Where guests can dial at the moment.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.publisher.addresses()
    }

    /// Waits until the DHT and the relay have each been tried once. Returns false if there is a DHT and it
    /// does not have the record.
    pub async fn published(&self) -> bool {
        within(PUBLISH_TIMEOUT, self.settled.recv()).await;
        self.is_in_dht() || !self.acceptor.config.bootstrap.serves(&self.acceptor.config.transport)
    }

    /// Whether the ticket is enough to find this host.
    pub fn is_in_dht(&self) -> bool {
        self.publisher.published.get() == Some(true)
    }

    /// The next event.
    pub fn poll_event(&self, cx: &mut Context<'_>) -> Poll<HostEvent> {
        self.acceptor.poll_event(cx)
    }

    /// Stops listening, closes any session that is still open, lets guests hear why, and gives the router
    /// its port back. It takes a second at most.
    pub async fn shutdown(&self) {
        self.acceptor.stop();
        self.tasks.take();
        let sessions = self.acceptor.sessions();
        for session in &sessions {
            let state = &mut *session.borrow_mut();
            state.link.close(CloseReason::Stopped { may_return: false }, Instant::now());
            state.wake_pump();
        }
        let release = self.publisher.lease.take().map(|lease| smol::unblock(|| lease.release()));
        let close_acks = async {
            for session in sessions {
                poll_fn(|cx| {
                    session.borrow_mut().poll_until(cx, |link| link.ended().is_some() || link.is_silent())
                })
                .await;
            }
            if let Some(release) = release {
                release.await;
            }
        };
        within(SHUTDOWN_TIMEOUT, close_acks).await;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.acceptor.stop();
    }
}
