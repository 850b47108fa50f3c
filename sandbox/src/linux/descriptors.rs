//! Opening descriptors, and passing them between us and our helper processes.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{CWD, MemfdFlags, Mode, OFlags, ResolveFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const OWN_BINARY: &str = "/proc/self/exe";

/// A file's device and inode numbers.
pub type Identity = (u64, u64);

/// Descriptors that one child inherits, and no other.
#[derive(Default)]
pub struct Descriptors(Vec<OwnedFd>);

impl Descriptors {
    pub fn add(&mut self, descriptor: OwnedFd) -> RawFd {
        self.0.push_mut(descriptor).as_raw_fd()
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> io::Result<RawFd> {
        let mut file = File::from(memfd_create("mcpwire", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.add(file.into()))
    }

    /// Has `command` run the helper named `argument`, which inherits these descriptors and `request`.
    #[expect(unsafe_code, reason = "std cannot hand descriptors to a child")]
    pub fn start_helper(
        mut self,
        command: &mut Command,
        argument: &str,
        request: &impl Serialize,
    ) -> io::Result<()> {
        let request = self.add_bytes(&serde_json::to_vec(request)?)?;
        // The server's variables, such as LD_PRELOAD, must not act on anything that is not yet confined.
        command.args([argument, &request.to_string()]).env_clear();
        let keep_open =
            move || self.0.iter().try_for_each(|descriptor| Ok(fcntl_setfd(descriptor, FdFlags::empty())?));
        // SAFETY: between fork and exec this only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(keep_open) };
        Ok(())
    }
}

/// In a helper, the request that [`Descriptors::start_helper`] passed.
pub fn read_request<T: DeserializeOwned>() -> io::Result<T> {
    let descriptor: RawFd = std::env::args().nth(2).unwrap_or_default().parse().map_err(io::Error::other)?;
    Ok(serde_json::from_slice(&fs::read(format!("/proc/self/fd/{descriptor}"))?)?)
}

/// Opens a path, though not for reading or writing, and fails if any step of it is a link.
pub fn open_without_links(path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// Sends a descriptor over a unix socket.
pub fn send(socket: BorrowedFd<'_>, descriptor: BorrowedFd<'_>) -> io::Result<()> {
    let descriptors = [descriptor];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The other end of [`send`].
pub fn receive(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    received.ok_or(io::ErrorKind::UnexpectedEof.into())
}
