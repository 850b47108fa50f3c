//! Changing one mount of a running bubblewrap sandbox.
//!
//! Only a process with one thread can enter a user namespace, so our own binary is run again to do it. It
//! needs no privilege: the user who made the sandbox's user namespace has every capability in it.

#![expect(unsafe_code, reason = "rustix has no `mount_setattr` or `NS_GET_USERNS`, and `unshare` is unsafe")]

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::mount::{MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::thread::{UnshareFlags, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use super::descriptors::{self, Descriptors, OWN_BINARY, open_without_links};

pub const ARGUMENT: &str = "--internal-remount";
/// How long a sandbox that is still starting is waited for.
const START_TIMEOUT: Duration = Duration::from_secs(5);

/// Our handle on one sandbox's mounts.
pub struct Remounter {
    /// The entry stage sends the two descriptors here, once bubblewrap has finished building the sandbox.
    socket: UnixStream,
    inside: Option<Inside>,
}

struct Inside {
    namespace: OwnedFd,
    home: OwnedFd,
}

/// What the helper is to do. Its standard input is the mount namespace.
#[derive(Serialize, Deserialize)]
struct Request {
    host: OsString,
    names: Vec<OsString>,
    writable: bool,
}

impl Remounter {
    /// Also returns the socket to give to the entry stage.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(START_TIMEOUT))?;
        Ok((Self { socket, inside: None }, theirs.into()))
    }

    /// The server's own home folder, unless the sandbox is still starting. This does not wait for that.
    pub fn home(&mut self) -> Option<BorrowedFd<'_>> {
        let has_started =
            self.inside.is_some() || rustix::io::ioctl_fionread(&self.socket).is_ok_and(|count| count > 0);
        Some(has_started.then(|| self.inside().ok())??.home.as_fd())
    }

    fn inside(&mut self) -> io::Result<&Inside> {
        let receive = || descriptors::receive(&self.socket);
        let inside = match self.inside.take() {
            Some(inside) => inside,
            None => Inside { namespace: receive()?, home: receive()? },
        };
        Ok(self.inside.insert(inside))
    }

    /// Shows the server what is now at `host`, under each of `names`. This blocks for a few milliseconds.
    pub fn remount(&mut self, host: &Path, names: &[PathBuf], writable: bool) -> io::Result<()> {
        let mut command = Command::new(OWN_BINARY);
        command.stdin(self.inside()?.namespace.try_clone()?).stdout(Stdio::null());
        let request = Request { host: host.into(), names: names.iter().map(Into::into).collect(), writable };
        Descriptors::default().start_helper(&mut command, ARGUMENT, &request)?;
        if command.status()?.success() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
    }
}

/// The helper's `main`.
pub fn run() -> ExitCode {
    let Err(fault) = descriptors::read_request().and_then(|request| remount(&request)) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("mcpwire: cannot show the server a replaced file: {fault}");
    ExitCode::FAILURE
}

fn remount(request: &Request) -> io::Result<()> {
    let namespace = io::stdin();
    move_into_link_name_space(owner_of(namespace.as_fd())?.as_fd(), None)?;
    // Our capabilities hold only over mounts of that user namespace, so work on a copy of the host's.
    // SAFETY: only unsharing the descriptor table is unsafe, and that is not asked for.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS)? };
    let source = open_without_links(request.host.as_ref())?;
    let mounts = request.names.iter().map(|_| detached_mount(source.as_fd(), request.writable));
    let mounts: Vec<_> = mounts.collect::<io::Result<_>>()?;

    move_into_link_name_space(namespace.as_fd(), None)?;
    for (name, mount) in request.names.iter().map(Path::new).zip(mounts) {
        // The server can change some of the folders on the way, so no link is followed.
        let (folder, file) = name.parent().zip(name.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = open_without_links(folder)?;
        rustix::process::fchdir(&folder)?;
        // Inside another grant, the kernel took the old mount off when its mount point was replaced.
        match rustix::mount::unmount(file, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Ok(()) | Err(rustix::io::Errno::INVAL) => {}
            Err(cause) => return Err(cause.into()),
        }
        rustix::mount::move_mount(&mount, "", &folder, file, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    }
    Ok(())
}

/// The user namespace that owns `namespace`.
pub fn owner_of(namespace: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    // SAFETY: this request takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        match libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) {
            -1 => Err(io::Error::last_os_error()),
            owner => Ok(OwnedFd::from_raw_fd(owner)),
        }
    }
}

/// A bind mount of `source`, with the flags that bubblewrap gives to its own.
fn detached_mount(source: BorrowedFd<'_>, writable: bool) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    let mount = rustix::mount::open_tree(source, "", whole | OpenTreeFlags::OPEN_TREE_CLONE)?;
    let read_only = if writable { 0 } else { libc::MOUNT_ATTR_RDONLY };
    let attr_set = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV | read_only;
    let flags = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the path is a C string, and `flags` is the structure that the call reads, of this size.
    let result = unsafe {
        let (mount, size) = (mount.as_raw_fd(), size_of_val(&flags));
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), whole.bits(), &raw const flags, size)
    };
    if result == 0 { Ok(mount) } else { Err(io::Error::last_os_error()) }
}
