//! The UDP sockets behind each [`SocketId`].

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::rc::Rc;
use std::time::Duration;

use async_io::Async;
use smol::Task;
use smol::channel::{Receiver, Sender};

use super::{SocketId, Transmit};
use crate::task::spawn;
use crate::timer::sleep;
use crate::transport::quic::{self, Endpoint, Server};

const MAX_UNREAD: usize = 64;
/// More than any DHT node sends.
const MAX_DATAGRAM: usize = 2048;
const DEFAULT_HOP_LIMIT: u32 = 64;
const ERROR_PAUSE: Duration = Duration::from_millis(20);

/// A datagram that is not QUIC: the socket that it came to, its sender and its bytes.
pub(crate) type Received = (SocketId, SocketAddr, Vec<u8>);

/// Each socket has a task that passes on what it receives.
pub(crate) struct Sockets {
    sockets: BTreeMap<SocketId, (Socket, Task<()>)>,
    pool_ip: IpAddr,
    /// Lowered when descriptors run out.
    pool_limit: usize,
    received: (Sender<Received>, Receiver<Received>),
}

/// A QUIC endpoint costs far more than a socket, so a socket becomes one only when a hole leads to it.
enum Socket {
    Plain(Rc<Async<UdpSocket>>),
    Quic(Endpoint),
}

impl Sockets {
    pub fn new(pool_ip: IpAddr) -> Self {
        let received = smol::channel::bounded(MAX_UNREAD);
        Self { sockets: BTreeMap::new(), pool_ip, pool_limit: usize::MAX, received }
    }

    /// Binds a socket to any port of `ip`, and returns the port.
    pub fn bind(&mut self, id: SocketId, ip: IpAddr) -> io::Result<u16> {
        let socket = Rc::new(Async::new(quic::bind((ip, 0).into())?)?);
        let port = socket.get_ref().local_addr()?.port();
        let (reader, received) = (socket.clone(), self.received.0.clone());
        let reading = spawn(async move {
            let mut buffer = [0; MAX_DATAGRAM];
            loop {
                match reader.recv_from(&mut buffer).await {
                    Ok((length, from)) => _ = received.send((id, from, buffer[..length].to_vec())).await,
                    // Windows reports here that an earlier probe died on its way.
                    Err(_) => sleep(ERROR_PAUSE).await,
                }
            }
        });
        self.sockets.insert(id, (Socket::Plain(socket), reading));
        Ok(port)
    }

    /// Shares the socket of `endpoint`.
    pub fn adopt(&mut self, id: SocketId, endpoint: Endpoint) {
        let (datagrams, received) = (endpoint.side_channel.clone(), self.received.0.clone());
        let reading = spawn(async move {
            while let Ok((bytes, from)) = datagrams.recv().await {
                let _ = received.send((id, from, bytes)).await;
            }
        });
        self.sockets.insert(id, (Socket::Quic(endpoint), reading));
    }

    /// The QUIC endpoint on a socket, which is made now if there is none.
    pub fn endpoint(&mut self, id: SocketId, server: Option<&Server>) -> io::Result<Endpoint> {
        let endpoint = match &self.sockets.get(&id).ok_or(io::ErrorKind::NotFound)?.0 {
            Socket::Quic(endpoint) => return Ok(endpoint.clone()),
            Socket::Plain(socket) => Endpoint::new(socket.get_ref().try_clone()?, server)?,
        };
        self.adopt(id, endpoint.clone());
        Ok(endpoint)
    }

    /// A datagram that cannot be sent is lost, as it might be anywhere on its way.
    pub fn send(&mut self, transmit: &Transmit) {
        if let SocketId::Pool(index) = transmit.socket
            && index < self.pool_limit
            && !self.sockets.contains_key(&transmit.socket)
            && self.bind(transmit.socket, self.pool_ip).is_err()
        {
            // Descriptors ran out, and the rest of the process needs some.
            self.pool_limit = index * 3 / 4;
            self.sockets.split_off(&SocketId::Pool(self.pool_limit));
        }
        let socket = match self.sockets.get(&transmit.socket) {
            Some((Socket::Plain(socket), _)) => socket.get_ref(),
            Some((Socket::Quic(endpoint), _)) => endpoint.socket(),
            None => return,
        };
        let _ = transmit.hop_limit.map(|limit| socket.set_ttl(limit.into()));
        let _ = socket.send_to(&transmit.bytes, transmit.to);
        let _ = transmit.hop_limit.map(|_| socket.set_ttl(DEFAULT_HOP_LIMIT));
    }

    /// A socket that carries a connection stays open for as long as the connection does.
    pub fn close_pool(&mut self) {
        self.sockets.split_off(&SocketId::Pool(0));
        self.pool_limit = usize::MAX;
    }

    pub async fn receive(&self) -> Received {
        self.received.1.recv().await.expect("we hold a sender")
    }
}
