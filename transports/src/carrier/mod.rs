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

use crate::link::{Decoder, FAREWELL_WAIT, Frame, Violation};
use crate::timer::within;

/// An ordered byte stream whose far end has passed the Noise handshake.
pub(crate) trait Carrier {
    /// The next bytes. The end of the stream is an error, since a session ends with a frame.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>>;

    /// Takes from the front of `chunks`. Ready once they are all on their way.
    fn poll_send(&mut self, cx: &mut Context<'_>, chunks: &mut VecDeque<Bytes>) -> Poll<io::Result<()>>;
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

/// A carrier that speaks in link frames.
pub(crate) struct Connection {
    carrier: Box<dyn Carrier>,
    decoder: Decoder,
    unread: Bytes,
    pub outgoing: VecDeque<Bytes>,
    pub path: Path,
}

impl Connection {
    fn new(carrier: impl Carrier + 'static, path: Path) -> Self {
        let (decoder, unread, outgoing) = Default::default();
        Self { carrier: Box::new(carrier), decoder, unread, outgoing, path }
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Frame, Broken>> {
        loop {
            if let Some(frame) = self.decoder.next(&mut self.unread).map_err(Broken::Violated)? {
                return Poll::Ready(Ok(frame));
            }
            // Even an empty slice keeps its buffer alive.
            self.unread = Bytes::new();
            self.unread = ready!(self.carrier.poll_receive(cx)).map_err(|_| Broken::Lost)?;
        }
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.carrier.poll_send(cx, &mut self.outgoing)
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
    pub async fn part(mut self) {
        let peer_is_done = async {
            while self.exchange().await.is_some_and(|frame| frame != Frame::Farewell) {
                smol::future::yield_now().await;
            }
        };
        within(FAREWELL_WAIT, peer_is_done).await;
    }
}
