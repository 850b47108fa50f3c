//! The UDP socket under QUIC, which NAT traversal shares, since a NAT maps each socket separately.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_io::Async;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use smol::channel::Sender;

use super::MAX_PAYLOAD;
use super::offload::Offload;
use crate::readiness::{Filled, Readiness};
use crate::timer::Deadline;

/// Buffers filled by one system call. Each takes up to 64 KiB, and stays resident once it was used.
const BATCH: usize = 8;
/// After this many failed reads in a row the socket itself is taken to be at fault, and reading pauses.
const MAX_FAILED_READS: u32 = 32;
const FAILURE_PAUSE: Duration = Duration::from_millis(100);

/// A datagram that is not QUIC, and its sender.
pub(crate) type Datagram = (Vec<u8>, SocketAddr);

#[derive(Debug)]
pub(super) struct Socket {
    pub io: Async<UdpSocket>,
    offload: Offload,
    side_channel: Sender<Datagram>,
    reading: Mutex<Reading>,
}

#[derive(Debug, Default)]
struct Reading {
    readiness: Readiness,
    /// Reads that failed in a row.
    failed: u32,
    /// When the next may be tried.
    pause: Deadline,
}

impl Socket {
    pub fn new(socket: UdpSocket, side_channel: Sender<Datagram>) -> io::Result<Self> {
        let offload = Offload::new(&socket);
        Ok(Self { io: Async::new(socket)?, offload, side_channel, reading: Mutex::default() })
    }
}

/// Probes start with a zero, which QUIC never does, and a DHT node's reply is a bencoded dictionary.
fn is_not_quic(datagram: &[u8]) -> bool {
    matches!(datagram, [0, ..] | [b'd', b'1' | b'2', b':', .., b'e'])
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.offload.send(self.io.get_ref(), transmit);
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let Reading { readiness, failed, pause } =
            &mut *self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        if *failed == MAX_FAILED_READS {
            ready!(pause.poll(cx));
            *failed = 0;
        }
        let (batch, mut count) = (buffers.len().min(BATCH), 0);
        let read = |socket: &UdpSocket| {
            count = self.offload.receive(socket, &mut buffers[..batch], meta)?;
            Ok(Filled { bytes: meta[..count].iter().map(|meta| meta.len).sum(), is_full: count == batch })
        };
        // An error mostly concerns one datagram, and quinn would give up the whole endpoint for it.
        if ready!(readiness.poll_read(&self.io, cx, read)).is_err() {
            *failed += 1;
            if *failed == MAX_FAILED_READS {
                pause.within(FAILURE_PAUSE);
            }
            return Poll::Ready(Ok(0));
        }
        *failed = 0;
        for (buffer, meta) in buffers.iter().zip(meta).take(count) {
            let first = &buffer[..meta.stride.min(meta.len)];
            if is_not_quic(first) {
                let _ = self.side_channel.try_send((first.to_vec(), meta.addr));
                meta.len = 0;
            }
        }
        Poll::Ready(Ok(count))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.io.get_ref().local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.offload.transmit_segments()
    }

    /// quinn sizes each buffer by this, and the kernel never joins more than 64 KiB.
    fn max_receive_segments(&self) -> usize {
        self.offload.receive_segments().min((64usize << 10).div_ceil(MAX_PAYLOAD.into()))
    }

    fn may_fragment(&self) -> bool {
        self.offload.may_fragment()
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::future::poll_fn;
    use std::time::Instant;

    use socket2::{Domain, Type};

    use super::*;

    #[test]
    fn a_socket_that_always_fails_is_read_at_intervals() {
        // Every read of a stream socket that is not connected fails.
        let broken = socket2::Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        broken.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let socket = Socket::new(broken.into(), smol::channel::bounded(1).0).unwrap();
        let (mut buffer, mut meta, began) = ([0; 100], [RecvMeta::default()], Instant::now());
        for _ in 0..=2 * MAX_FAILED_READS {
            let read = poll_fn(|cx| socket.poll_recv(cx, &mut [IoSliceMut::new(&mut buffer)], &mut meta));
            assert_eq!(smol::block_on(read).unwrap(), 0);
        }
        assert!(began.elapsed() >= 2 * FAILURE_PAUSE);
    }
}
