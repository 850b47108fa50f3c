//! Reading sockets and pipes with no more system calls than there are messages.
//!
//! async-io tries a read first, and waits only if that finds nothing. A task that watches several descriptors would
//! so read all of them on every wake-up, and the one that woke it twice. A short read already shows that nothing
//! more is there, so after one the next read waits for the reactor's word.

use std::io::{self, IoSlice, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_io::Async;
use smol::io::{AsyncRead, AsyncWrite};

/// A read of this much is part of a large message, of which more has probably arrived meanwhile.
const LARGE_READ: usize = 4 << 10;

/// Whether a descriptor is worth reading without asking the reactor.
#[derive(Debug, Default)]
pub(crate) struct Readiness {
    is_drained: bool,
}

/// What one read brought.
pub(crate) struct Filled {
    pub bytes: usize,
    /// Whether it stopped for lack of room.
    pub is_full: bool,
}

impl Readiness {
    pub fn poll_read<T>(
        &mut self,
        io: &Async<T>,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&T) -> io::Result<Filled>,
    ) -> Poll<io::Result<usize>> {
        loop {
            if self.is_drained {
                // The reactor also reports what arrived before it was asked, so nothing can be missed.
                ready!(io.poll_readable(cx))?;
            }
            let filled = read(io.get_ref());
            self.is_drained = match &filled {
                Ok(filled) => !filled.is_full && filled.bytes < LARGE_READ,
                Err(error) => error.kind() == io::ErrorKind::WouldBlock,
            };
            if filled.is_ok() || !self.is_drained {
                return Poll::Ready(filled.map(|filled| filled.bytes));
            }
        }
    }
}

/// A pipe or a stream socket that is read in this way.
#[derive(Debug)]
pub struct Polled<T> {
    io: Async<T>,
    readiness: Readiness,
}

impl<T> From<Async<T>> for Polled<T> {
    fn from(io: Async<T>) -> Self {
        Self { io, readiness: Readiness::default() }
    }
}

impl<T> Polled<T> {
    pub(crate) fn get_ref(&self) -> &T {
        self.io.get_ref()
    }
}

impl<T> AsyncRead for Polled<T>
where
    for<'a> &'a T: Read,
{
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let Self { io, readiness } = self.get_mut();
        readiness.poll_read(io, cx, |mut source| {
            source.read(buffer).map(|bytes| Filled { bytes, is_full: bytes == buffer.len() })
        })
    }
}

impl<T> AsyncWrite for Polled<T>
where
    for<'a> &'a T: Write,
{
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut &self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut &self.io).poll_write_vectored(cx, slices)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut &self.io).poll_flush(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::future::poll_fn;
    use std::os::unix::net::UnixStream;
    use std::task::Waker;

    use super::*;

    #[test]
    fn a_quiet_socket_is_not_read_and_what_follows_a_short_read_still_arrives() {
        let (near, mut far) = UnixStream::pair().unwrap();
        let (io, mut readiness, mut reads) = (Async::new(near).unwrap(), Readiness::default(), 0);
        let mut poll = |cx: &mut Context<'_>| {
            readiness.poll_read(&io, cx, |mut source| {
                reads += 1;
                source.read(&mut [0; 100]).map(|bytes| Filled { bytes, is_full: false })
            })
        };
        for message in ["one", "and two"] {
            far.write_all(message.as_bytes()).unwrap();
            assert_eq!(smol::block_on(poll_fn(&mut poll)).unwrap(), message.len());
        }
        assert!((0..10).all(|_| poll(&mut Context::from_waker(Waker::noop())).is_pending()));
        drop(far);
        assert_eq!(smol::block_on(poll_fn(&mut poll)).unwrap(), 0);
        assert_eq!(reads, 3);
    }
}
