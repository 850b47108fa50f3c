//! Connections: authenticated, ordered byte streams, whatever carries them.

pub(crate) mod memory;
pub(crate) mod noise;
pub(crate) mod quic;
mod records;
pub(crate) mod tcp;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::{Bytes, BytesMut};

use crate::link::{CLOSE_ACK_TIMEOUT, Decoder, Frame, Violation};
use crate::timer::within;
use noise::Handshake;

/// An ordered byte stream whose far end has passed the Noise handshake.
pub(crate) trait SecureStream {
    /// The next bytes. The end of the stream is an error, since a session ends with a frame.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>>;

    /// Takes from the front of `chunks`. Ready once they are all on their way.
    fn poll_send(&mut self, cx: &mut Context<'_>, chunks: &mut VecDeque<Bytes>) -> Poll<io::Result<()>>;

    /// Sets how many bytes the stream may hold that have not been received from it. Only a stream that puts
    /// packets in order holds any.
    fn set_receive_window(&mut self, _bytes: u64) {}
}

/// How a connection reaches its peer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Path {
    Quic(SocketAddr),
    Punched(SocketAddr),
    Tcp(SocketAddr),
    Relay(String),
    Memory,
}

impl Path {
    /// Whether the peer is on this machine, as far as the address tells.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Quic(address) | Self::Punched(address) | Self::Tcp(address) => {
                address.ip().to_canonical().is_loopback()
            }
            Self::Relay(_) => false,
            Self::Memory => true,
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quic(address) => write!(formatter, "direct QUIC {address}"),
            Self::Punched(address) => write!(formatter, "hole-punched QUIC {address}"),
            Self::Tcp(address) => write!(formatter, "direct TCP {address}"),
            Self::Relay(address) => write!(formatter, "relay {address}"),
            Self::Memory => formatter.write_str("memory"),
        }
    }
}

/// Why no more frames come.
pub(crate) enum Broken {
    Lost,
    Violated(Violation),
}

/// A stream that speaks in link frames.
pub(crate) struct Connection {
    stream: Box<dyn SecureStream>,
    decoder: Decoder,
    unread: Bytes,
    /// The size of the buffer that `unread` is the rest of.
    buffer_size: usize,
    pub outgoing: VecDeque<Bytes>,
    pub handshake: Handshake,
    pub path: Path,
}

impl Connection {
    fn new(stream: impl SecureStream + 'static, handshake: Handshake, path: Path) -> Self {
        let (decoder, unread, outgoing) = Default::default();
        Self { stream: Box::new(stream), decoder, unread, buffer_size: 0, outgoing, handshake, path }
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Frame, Broken>> {
        loop {
            if let Some(mut frame) = self.decoder.next(&mut self.unread).map_err(Broken::Violated)? {
                // Data keeps its whole buffer alive, and only the data counts against the peer's credit.
                if let Frame::Data(data) = &mut frame
                    && data.len() < self.buffer_size / 8 * 7
                {
                    *data = Bytes::copy_from_slice(data);
                }
                return Poll::Ready(Ok(frame));
            }
            // Even an empty slice keeps its buffer alive.
            self.unread = Bytes::new();
            self.unread = ready!(self.stream.poll_receive(cx)).map_err(|_| Broken::Lost)?;
            self.buffer_size = self.unread.len();
        }
    }

    pub fn set_receive_window(&mut self, bytes: u64) {
        self.stream.set_receive_window(bytes);
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.poll_send(cx, &mut self.outgoing)
    }

    pub fn queue(&mut self, frame: &Frame) {
        let mut buffer = BytesMut::new();
        frame.encode(&mut buffer);
        self.outgoing.push_back(buffer.freeze());
    }

    /// Sends what is queued, and then waits for a frame.
    pub async fn exchange(&mut self) -> Option<Frame> {
        poll_fn(|cx| self.poll_flush(cx)).await.ok()?;
        poll_fn(|cx| self.poll_frame(cx)).await.ok()
    }

    /// Sends what is queued and lets the peer hang up first, since hanging up discards what is in flight.
    pub async fn close_gracefully(mut self) {
        let peer_is_done = async {
            while self.exchange().await.is_some_and(|frame| frame != Frame::CloseAck) {
                smol::future::yield_now().await;
            }
        };
        within(CLOSE_ACK_TIMEOUT, peer_is_done).await;
    }
}
