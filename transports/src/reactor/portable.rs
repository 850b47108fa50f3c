//! The loop on systems without epoll: smol's executor under async-io.

use std::io;
#[cfg(unix)]
use std::os::fd::AsFd as Pollable;
#[cfg(windows)]
use std::os::windows::io::AsSocket as Pollable;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use async_io::Async;
use smol::{LocalExecutor, Task};

thread_local! {
    static EXECUTOR: Rc<LocalExecutor<'static>> = Rc::default();
}

/// Runs `future`, and this thread's tasks, until `future` is done.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    async_io::block_on(EXECUTOR.with(Rc::clone).run(future))
}

/// Starts a task on this thread. It runs while the thread is in [`block_on`].
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    EXECUTOR.with(|executor| executor.spawn(future))
}

/// A pipe or socket in non-blocking mode.
#[derive(Debug)]
pub struct Io<T>(Async<T>);

impl<T: Pollable> Io<T> {
    /// Sets `inner` non-blocking and watches it.
    pub fn new(inner: T) -> io::Result<Self> {
        Async::new(inner).map(Self)
    }
}

impl<T> Io<T> {
    /// The pipe or socket itself.
    pub fn get_ref(&self) -> &T {
        self.0.get_ref()
    }

    /// Tries a read of the caller's own, and waits if it would block.
    pub fn poll_read_with<R>(
        &self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        loop {
            match read(self.get_ref()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready!(self.0.poll_readable(cx))?,
                result => return Poll::Ready(result),
            }
        }
    }

    /// Tries a write of the caller's own, and waits if it would block.
    pub fn poll_write_with<R>(
        &self,
        cx: &mut Context<'_>,
        mut write: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        loop {
            match write(self.get_ref()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready!(self.0.poll_writable(cx))?,
                result => return Poll::Ready(result),
            }
        }
    }

    /// Says that the last read left nothing behind. Only the epoll loop can use that.
    pub fn mark_drained(&self) {}
}
