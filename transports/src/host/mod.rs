//! The host: it listens, makes itself known, and hands over each guest that holds the ticket.

mod acceptor;
mod addresses;
mod driver;
mod hole_punch;
mod keyring;
pub(crate) mod limiter;
mod listen;
pub(crate) mod pointers;
mod poller;
pub(crate) mod publisher;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_io::Async;
use smol::Task;
use smol::channel::Receiver;

use crate::nat::port_map::{PortMapper, Protocol};
use crate::task::spawn;
use crate::timer::within;
use crate::transport::quic::{self, Endpoint, Server};
use crate::transport::tcp;
use crate::{CloseReason, HostConfig, Ticket, Transport};
use acceptor::Acceptor;
pub use acceptor::Incoming;
use addresses::Addresses;
pub(crate) use driver::Publishing;
pub use keyring::Invitation;

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// The listening end of one ticket, or of many invitations.
pub struct Host {
    acceptor: Rc<Acceptor>,
    addresses: Rc<Addresses>,
    publishing: Option<Publishing>,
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

impl StartError {
    pub(crate) fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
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
        let (mut tasks, mut bound, mut endpoints) = (Vec::new(), Vec::<SocketAddr>::new(), Vec::new());
        for ip in ips {
            let address = SocketAddr::new(ip, bound.first().map_or(config.port, SocketAddr::port));
            let listen = || match &config.transport {
                Transport::Quic => {
                    let server = Server::new()?;
                    let endpoint = Endpoint::new(quic::bind(address)?, Some(&server))?;
                    bound.push(endpoint.socket().local_addr()?);
                    endpoints.push(endpoint.clone());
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
            SocketAddr::V4(socket) if !socket.ip().is_loopback() => Some(*socket),
            _ => None,
        });
        let protocol = if endpoints.is_empty() { Protocol::Tcp } else { Protocol::Udp };
        let port_mapper = mappable.filter(|_| config.port_map).map(|local| PortMapper::new(protocol, local));
        let addresses = Rc::new(Addresses { bound, port_mapper });
        let (unsettled, settled) = smol::channel::bounded(1);
        tasks.push(spawn(addresses.clone().map_port(acceptor.clone())));
        if let Some(relay) = &config.relay {
            tasks.push(spawn(listen::relay(acceptor.clone(), relay.clone(), unsettled.clone())));
        }
        let publish = || Publishing::start(acceptor.clone(), addresses.clone(), endpoints, unsettled);
        let publishing = config.bootstrap.serves(&config.transport).then(publish);
        Ok(Self { acceptor, addresses, publishing, tasks: RefCell::new(tasks), settled })
    }

    /// What guests need.
    pub fn ticket(&self) -> Ticket {
        self.acceptor.config.identity.ticket()
    }

    /// The port that it listens on, or 0 if its transport has none.
    pub fn port(&self) -> u16 {
        self.addresses.bound.first().map_or(0, SocketAddr::port)
    }

    /// Where guests can dial at the moment.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.addresses.list()
    }

    /// Waits until the DHT and the relay have each been tried once. Returns false if there is a DHT and it
    /// does not have the record.
    pub async fn published(&self) -> bool {
        within(PUBLISH_TIMEOUT, self.settled.recv()).await;
        self.publishing.as_ref().is_none_or(|publishing| matches!(publishing.outcome(), Some(Ok(_))))
    }

    /// Whether a guest needs one of the [`addresses`](Self::addresses) besides the ticket: there is no DHT,
    /// publishing has failed, or the host listens on loopback, where no guest follows a record from outside.
    /// Publishing that is only slow is no reason.
    pub fn guests_need_address(&self) -> bool {
        let is_local = self.addresses.bound.iter().all(|address| address.ip().is_loopback());
        self.publishing.as_ref().is_none_or(|publishing| matches!(publishing.outcome(), Some(Err(_))))
            || (is_local && !self.acceptor.config.bootstrap.is_loopback())
    }

    /// Replaces the list of invitations. One that has ended is refused with its reason, and its sessions
    /// are closed. One that has left the list is a stranger's ticket from now on. Either way the rendezvous
    /// keys change, so that its holder cannot learn where the host is by asking for a hole punch.
    ///
    /// Records are written in the order of the list, so put the newest first.
    pub fn set_invitations(&self, invitations: Vec<Invitation>) {
        let has_one_ended = self.acceptor.keyring.replace(invitations);
        self.acceptor.close_uninvited();
        self.publishing.iter().for_each(|publishing| publishing.follow_invitations(has_one_ended));
    }

    pub(crate) fn publishing(&self) -> Option<&Publishing> {
        self.publishing.as_ref()
    }

    /// The next event.
    pub fn poll_event(&self, cx: &mut Context<'_>) -> Poll<HostEvent> {
        self.acceptor.poll_event(cx)
    }

    /// Stops listening, closes any session that is still open, lets guests hear why, leaves a last record
    /// in the DHT, and gives the router its port back. It takes a second at most.
    pub async fn shutdown(&self) {
        self.acceptor.stop();
        self.tasks.take();
        let sessions = self.acceptor.sessions();
        for session in &sessions {
            let state = &mut *session.borrow_mut();
            state.link.close(CloseReason::Stopped { may_return: false }, Instant::now());
            state.wake_pump();
        }
        let addresses = self.addresses.clone();
        let release = spawn(async move {
            if let Some(mapper) = &addresses.port_mapper {
                mapper.release().await;
            }
        });
        let close_acks = async {
            for session in sessions {
                poll_fn(|cx| {
                    session.borrow_mut().poll_until(cx, |link| link.ended().is_some() || link.is_silent())
                })
                .await;
            }
            release.await;
        };
        let last_record = async {
            if let Some(publishing) = &self.publishing {
                publishing.withdraw().await;
            }
        };
        within(SHUTDOWN_TIMEOUT, smol::future::zip(close_acks, last_record)).await;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.acceptor.stop();
    }
}
