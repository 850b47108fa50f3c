//! Reading and writing pipes, files and terminals without blocking the data thread.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use smol::Unblock;
use smol::io::{AsyncRead, AsyncWrite};

use super::portion;

const READ_SIZE: usize = 256 << 10;
/// A shorter read is copied out, so that it does not keep the whole buffer alive.
const LENT_SIZE: usize = 32 << 10;
const MAX_SLICES: usize = 64;

#[cfg(unix)]
pub(super) type Owned = std::os::fd::OwnedFd;
#[cfg(windows)]
pub(super) type Owned = std::os::windows::io::OwnedHandle;

thread_local! {
    /// Shared by all readers, so that an idle one holds no buffer.
    #[cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "it is const; the lint misreads MinGW's expansion"))]
    static SCRATCH: Cell<Bytes> = const { Cell::new(Bytes::new()) };
}

trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

/// Pipes and sockets are polled. Anything else, and any pipe on Windows, takes a thread.
fn unblocked(file: File) -> io::Result<Box<dyn Duplex>> {
    #[cfg(unix)]
    if is_pollable(&file) {
        return Ok(Box::new(mcpwire_transports::Polled::from(smol::Async::new(file)?)));
    }
    Ok(on_a_thread(file))
}

fn on_a_thread(file: File) -> Box<dyn Duplex> {
    Box::new(Unblock::with_capacity(READ_SIZE, file))
}

#[cfg(unix)]
fn is_pollable(file: &File) -> bool {
    use std::os::unix::fs::FileTypeExt;
    file.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo() || metadata.file_type().is_socket())
}

pub(super) struct Reader {
    source: Option<Box<dyn Duplex>>,
    unread: Bytes,
}

impl Reader {
    pub fn new(source: impl Into<Owned>) -> io::Result<Self> {
        Ok(Self { source: Some(unblocked(File::from(source.into()))?), unread: Bytes::new() })
    }

    pub fn has_ended(&self) -> bool {
        self.source.is_none()
    }

    /// Gives up what has not been read.
    pub fn close(&mut self) {
        (self.source, self.unread) = (None, Bytes::new());
    }

    /// The next bytes. It gives `None` once, at the end or on an error, and then stays pending.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if !self.unread.is_empty() {
            return Poll::Ready(Some(portion(&mut self.unread)));
        }
        let Some(source) = &mut self.source else { return Poll::Pending };
        // The last buffer is used again, unless messages that were sliced out of it are still alive.
        let reusable = SCRATCH.take().try_into_mut().ok().filter(|scratch| scratch.len() == READ_SIZE);
        let mut scratch = reusable.unwrap_or_else(|| BytesMut::zeroed(READ_SIZE));
        let read = Pin::new(source).poll_read(cx, &mut scratch);
        let scratch = scratch.freeze();
        let bytes = read.map(|count| match count.unwrap_or(0) {
            count @ LENT_SIZE.. => scratch.slice(..count),
            count => Bytes::copy_from_slice(&scratch[..count]),
        });
        SCRATCH.set(scratch);
        self.unread = ready!(bytes);
        if self.unread.is_empty() {
            self.source = None;
            return Poll::Ready(None);
        }
        Poll::Ready(Some(portion(&mut self.unread)))
    }
}

/// A queue to a pipe. Once the pipe breaks, what is sent is dropped.
pub(super) struct Writer {
    sink: Option<Box<dyn Duplex>>,
    queue: VecDeque<Bytes>,
    backlog: usize,
    /// Whether the last write left something over.
    is_full: bool,
}

impl Writer {
    pub fn new(sink: impl Into<Owned>) -> io::Result<Self> {
        Ok(Self::over(unblocked(File::from(sink.into()))?))
    }

    /// For a descriptor that others write to as well, and which must therefore stay blocking.
    pub fn shared(sink: Owned) -> Self {
        Self::over(on_a_thread(File::from(sink)))
    }

    fn over(sink: Box<dyn Duplex>) -> Self {
        Self { sink: Some(sink), queue: VecDeque::new(), backlog: 0, is_full: false }
    }

    pub fn is_closed(&self) -> bool {
        self.sink.is_none()
    }

    pub fn send(&mut self, bytes: Bytes) {
        if !self.is_closed() {
            self.backlog += bytes.len();
            // A slice that has to wait would keep alive all of the buffer that it was read into.
            let is_copied = self.is_full && bytes.len() < READ_SIZE;
            self.queue.push_back(if is_copied { Bytes::copy_from_slice(&bytes) } else { bytes });
        }
    }

    /// Writes what it can. Ready while no more than `limit` bytes are left.
    pub fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        while let Some(sink) = self.sink.as_mut().filter(|_| !self.queue.is_empty()) {
            let written = if let (Some(only), 1) = (self.queue.front(), self.queue.len()) {
                Pin::new(sink).poll_write(cx, only)
            } else {
                let slices: Vec<_> =
                    self.queue.iter().take(MAX_SLICES).map(|bytes| IoSlice::new(bytes)).collect();
                Pin::new(sink).poll_write_vectored(cx, &slices)
            };
            match written {
                Poll::Ready(Ok(count @ 1..)) => self.advance(count),
                Poll::Ready(_) => self.close(),
                Poll::Pending => break,
            }
        }
        self.is_full = self.backlog > 0;
        if self.backlog <= limit { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Writes everything, and then closes the pipe.
    pub fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.poll_drained(cx, 0));
        if let Some(sink) = &mut self.sink {
            let _ = ready!(Pin::new(sink).poll_flush(cx));
        }
        self.close();
        Poll::Ready(())
    }

    /// Closes the pipe at once.
    pub fn close(&mut self) {
        (self.sink, self.queue, self.backlog) = (None, VecDeque::new(), 0);
    }

    fn advance(&mut self, mut count: usize) {
        self.backlog -= count;
        while let Some(written) = self.queue.pop_front_if(|bytes| bytes.len() <= count) {
            count -= written.len();
        }
        if let Some(bytes) = self.queue.front_mut() {
            bytes.advance(count);
        }
    }
}

/// A descriptor of our own for one of the standard streams.
#[cfg(unix)]
pub(super) fn duplicate(stream: impl std::os::fd::AsFd) -> io::Result<Owned> {
    stream.as_fd().try_clone_to_owned()
}

/// A handle of our own for one of the standard streams.
#[cfg(windows)]
pub(super) fn duplicate(stream: impl std::os::windows::io::AsHandle) -> io::Result<Owned> {
    stream.as_handle().try_clone_to_owned()
}
