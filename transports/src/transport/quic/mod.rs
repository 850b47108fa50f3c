//! QUIC: one stream of one connection, authenticated by a Noise handshake at its start.

mod offload;
mod runtime;
mod socket;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use quinn::congestion::CubicConfig;
use quinn::{AckFrequencyConfig, RecvStream, SendStream, TransportConfig, VarInt};
use smol::channel::Receiver;
use socket2::{Domain, Type};

use super::memory::Duplex;
use super::noise::{Handshake, Identities, Target};
use super::{Connection, Path, SecureStream, noise};
use crate::link::WINDOW;
use socket::{Datagram, Socket};

/// The packet size on loopback. Ten of them, quinn's most for one system call, must fit in 64 KiB.
const MAX_PAYLOAD: u16 = 6500;
/// What a peer may send before the handshake has shown who it is.
const UNAUTHENTICATED_WINDOW: u32 = 16 << 10;
/// The link's own credit is what limits a host, so a guest's QUIC window is a little wider.
const OPEN_WINDOW: u32 = WINDOW as u32 * 3 / 2;
/// Room for the replies of the DHT when a host writes many invitations' records at once.
const MAX_SIDE_DATAGRAMS: usize = 256;

/// A UDP socket that speaks QUIC. Datagrams that are not QUIC arrive on `side_channel`.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub quic: quinn::Endpoint,
    socket: Arc<Socket>,
    pub side_channel: Receiver<Datagram>,
}

/// A host's QUIC settings.
#[derive(Clone)]
pub(crate) struct Server {
    remote: quinn::ServerConfig,
    loopback: Arc<quinn::ServerConfig>,
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Ok(socket.into())
}

impl Endpoint {
    /// Without `server`, it only dials.
    pub fn new(socket: UdpSocket, server: Option<&Server>) -> io::Result<Self> {
        let (sender, side_channel) = smol::channel::bounded(MAX_SIDE_DATAGRAMS);
        let socket = Arc::new(Socket::new(socket, sender)?);
        let mut config = quinn::EndpointConfig::default();
        config.grease_quic_bit(false).max_udp_payload_size(MAX_PAYLOAD).map_err(io::Error::other)?;
        let server = server.map(|server| server.remote.clone());
        let runtime = Arc::new(runtime::DataThread);
        let quic = quinn::Endpoint::new_with_abstract_socket(config, server, socket.clone(), runtime)?;
        Ok(Self { quic, socket, side_channel })
    }

    pub fn socket(&self) -> &UdpSocket {
        self.socket.io.get_ref()
    }

    pub async fn connect(&self, address: SocketAddr, target: Target) -> io::Result<Connection> {
        let mut config = quinn::ClientConfig::new(tls::client()?);
        config.transport_config(transport(address.ip().is_loopback(), 0));
        let connection =
            self.quic.connect_with(config, address, "mcpwire").map_err(io::Error::other)?.await?;
        let (send, receive) = connection.open_bi().await?;
        let mut stream = Duplex(receive, send);
        let (_, handshake) = noise::initiate(&mut stream, target, &binding(&connection)?).await?;
        connection.set_receive_window(OPEN_WINDOW.into());
        Ok(open(connection, stream, handshake))
    }
}

impl Server {
    pub fn new() -> io::Result<Self> {
        let mut remote = quinn::ServerConfig::with_crypto(tls::server()?);
        remote.max_incoming(256).incoming_buffer_size(UNAUTHENTICATED_WINDOW.into());
        let mut loopback = remote.clone();
        remote.transport_config(transport(false, 1));
        loopback.transport_config(transport(true, 1));
        Ok(Self { remote, loopback: Arc::new(loopback) })
    }

    pub async fn accept(
        self,
        incoming: quinn::Incoming,
        identities: &impl Identities,
    ) -> io::Result<Connection> {
        let connection = match incoming.remote_address().ip().is_loopback() {
            true => incoming.accept_with(self.loopback)?.await?,
            false => incoming.accept()?.await?,
        };
        let (send, receive) = connection.accept_bi().await?;
        let mut stream = Duplex(receive, send);
        let (_, handshake) = noise::respond(&mut stream, identities, &binding(&connection)?).await?;
        // The stream is the only one: closing it must not make room for another.
        connection.set_max_concurrent_bi_streams(0u8.into());
        Ok(open(connection, stream, handshake))
    }
}

fn transport(loopback: bool, incoming_streams: u8) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(incoming_streams.into())
        .max_concurrent_uni_streams(0u8.into())
        .datagram_receive_buffer_size(None)
        .receive_window(UNAUTHENTICATED_WINDOW.into())
        .stream_receive_window(OPEN_WINDOW.into())
        .send_window(OPEN_WINDOW.into())
        .initial_rtt(Duration::from_millis(100));
    if loopback {
        // Fewer acknowledgements spare each small call a packet. They also make the sender burst, which
        // overruns short queues, so a real network keeps QUIC's default of every second packet.
        let mut acks = AckFrequencyConfig::default();
        acks.ack_eliciting_threshold(9u8.into());
        config.ack_frequency_config(Some(acks));
        // The default first window would hold only one packet of this size.
        let mut cubic = CubicConfig::default();
        cubic.initial_window(10 * u64::from(MAX_PAYLOAD));
        config
            .initial_mtu(MAX_PAYLOAD)
            .mtu_discovery_config(None)
            .congestion_controller_factory(Arc::new(cubic));
    }
    Arc::new(config)
}

/// A value that only the two ends of this very connection share.
fn binding(connection: &quinn::Connection) -> io::Result<[u8; 32]> {
    let mut binding = [0; 32];
    let exported = connection.export_keying_material(&mut binding, b"EXPORTER-mcpwire-noise", b"");
    exported.map(|()| binding).map_err(|_| io::ErrorKind::Unsupported.into())
}

fn open(
    connection: quinn::Connection,
    Duplex(receive, send): Duplex<RecvStream, SendStream>,
    handshake: Handshake,
) -> Connection {
    let path = Path::Quic(connection.remote_address());
    Connection::new(Stream { connection, receive, send }, handshake, path)
}

struct Stream {
    connection: quinn::Connection,
    receive: RecvStream,
    send: SendStream,
}

impl SecureStream for Stream {
    /// quinn holds a chunk for each packet. One copy here spares every later step that many.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let mut chunks = [const { Bytes::new() }; 48];
        let count = ready!(pin!(self.receive.read_chunks(&mut chunks)).poll(cx))?;
        Poll::Ready(match &mut chunks[..count.ok_or(io::ErrorKind::UnexpectedEof)?] {
            [only] => Ok(std::mem::take(only)),
            several => Ok(several.concat().into()),
        })
    }

    fn poll_send(&mut self, cx: &mut Context<'_>, chunks: &mut VecDeque<Bytes>) -> Poll<io::Result<()>> {
        while !chunks.is_empty() {
            let written = ready!(pin!(self.send.write_chunks(chunks.make_contiguous())).poll(cx))?;
            chunks.drain(..written.chunks);
        }
        Poll::Ready(Ok(()))
    }

    fn set_receive_window(&mut self, bytes: u64) {
        self.connection.set_receive_window(VarInt::from_u64(bytes).unwrap_or(VarInt::MAX));
    }
}
