//! A network within one process.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use smol::channel::{Receiver, Sender};
use smol::io::{AsyncRead, AsyncWrite};

const PIPE: usize = 64 << 10;

/// Joins one host and its guests, each configured with a clone.
#[derive(Debug, Clone)]
pub struct MemoryNetwork {
    dials: Sender<Duplex>,
    arrivals: Receiver<Duplex>,
}

impl Default for MemoryNetwork {
    fn default() -> Self {
        let (dials, arrivals) = smol::channel::bounded(64);
        Self { dials, arrivals }
    }
}

impl MemoryNetwork {
    pub(crate) async fn connect(&self) -> io::Result<Duplex> {
        let (near, far) = duplex();
        self.dials.send(far).await.map_err(|_| io::ErrorKind::ConnectionRefused)?;
        Ok(near)
    }

    pub(crate) async fn accept(&self) -> Option<Duplex> {
        self.arrivals.recv().await.ok()
    }
}

/// A reading half and a writing half, as one stream.
pub(crate) struct Duplex<R = piper::Reader, W = piper::Writer>(pub R, pub W);

pub(crate) fn duplex() -> (Duplex, Duplex) {
    let ((near_reader, far_writer), (far_reader, near_writer)) = (piper::pipe(PIPE), piper::pipe(PIPE));
    (Duplex(near_reader, near_writer), Duplex(far_reader, far_writer))
}

impl<R: AsyncRead + Unpin, W: Unpin> AsyncRead for Duplex<R, W> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<R: Unpin, W: AsyncWrite + Unpin> AsyncWrite for Duplex<R, W> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.1).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.1).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.1).poll_close(cx)
    }
}
