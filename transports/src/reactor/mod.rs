//! The one thread that carries data: its tasks, and its wait for I/O.
//!
//! On Linux the thread waits on one edge-triggered epoll, so a message costs one wait, one read and one
//! write. Elsewhere it waits in async-io. Timers and rarely used sockets are async-io's everywhere.

#[cfg(target_os = "linux")]
mod epoll;
#[cfg(target_os = "linux")]
mod lookout;
#[cfg(not(target_os = "linux"))]
mod portable;

use std::io::{self, IoSlice, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use smol::io::{AsyncRead, AsyncWrite};

#[cfg(target_os = "linux")]
pub use epoll::{Io, block_on, spawn};
#[cfg(not(target_os = "linux"))]
pub use portable::{Io, block_on, spawn};

impl<T> Io<T> {
    /// Reads from a pipe or a stream socket. Not for terminals, where a short read may leave more behind.
    pub fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>>
    where
        for<'a> &'a T: Read,
    {
        let read = self.poll_read_with(cx, |mut source| source.read(buffer));
        if matches!(read, Poll::Ready(Ok(count)) if count > 0 && count < buffer.len()) {
            self.mark_drained();
        }
        read
    }

    /// Writes as much of `bytes` as fits.
    pub fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>
    where
        for<'a> &'a T: Write,
    {
        self.poll_write_with(cx, |mut sink| sink.write(bytes))
    }

    /// Writes as much of `slices` as fits, in one system call.
    pub fn poll_write_vectored(&self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>>
    where
        for<'a> &'a T: Write,
    {
        self.poll_write_with(cx, |mut sink| sink.write_vectored(slices))
    }
}

impl<T> AsyncRead for Io<T>
where
    for<'a> &'a T: Read,
{
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        Io::poll_read(&self, cx, buffer)
    }
}

impl<T> AsyncWrite for Io<T>
where
    for<'a> &'a T: Write,
{
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Io::poll_write(&self, cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Io::poll_write_vectored(&self, cx, slices)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use smol::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[test]
    fn a_hang_up_that_arrives_with_data_is_seen() {
        block_on(async {
            let (reader, mut writer) = io::pipe().unwrap();
            let mut reader = Io::new(reader).unwrap();
            let reading = spawn(async move {
                let mut text = String::new();
                reader.read_to_string(&mut text).await.map(|_| text)
            });
            smol::future::yield_now().await;
            writer.write_all(b"last words").unwrap();
            drop(writer);
            assert_eq!(reading.await.unwrap(), "last words");
        });
    }

    #[test]
    fn a_full_socket_holds_its_writer_until_the_reader_catches_up() {
        block_on(async {
            let (near, far) = UnixStream::pair().unwrap();
            let (mut near, mut far) = (Io::new(near).unwrap(), Io::new(far).unwrap());
            let sent: Vec<u8> = (0..4_000_000u32).map(|index| (index % 251) as u8).collect();
            let copy = sent.clone();
            let writing = spawn(async move { near.write_all(&copy).await });
            let mut received = Vec::new();
            far.read_to_end(&mut received).await.unwrap();
            writing.await.unwrap();
            assert!(received == sent);
        });
    }

    #[test]
    fn timers_and_other_threads_wake_the_loop() {
        let answer = block_on(spawn(async {
            smol::Timer::after(Duration::from_millis(2)).await;
            smol::unblock(|| 42).await
        }));
        assert_eq!(answer, 42);
    }

    #[test]
    fn a_task_that_never_rests_does_not_starve_io() {
        block_on(async {
            let _busy = spawn(async {
                loop {
                    smol::future::yield_now().await;
                }
            });
            let (reader, mut writer) = io::pipe().unwrap();
            let mut reader = Io::new(reader).unwrap();
            let _writing = spawn(async move { writer.write_all(b"x") });
            assert_eq!(reader.read(&mut [0; 8]).await.unwrap(), 1);
        });
    }
}
