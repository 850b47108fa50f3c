//! The last step before the server: our own binary, already inside bubblewrap if that is the back end.

#![expect(unsafe_code, reason = "inherited descriptors and signal dispositions have no safe interface")]

use std::error::Error;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, fs};

use rustix::thread::{CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::descriptors::{self, Identity};
use super::{bubblewrap, landlock, seccomp};
use crate::{SpawnError, Variables};

pub const ARGUMENT: &str = "--internal-sandbox";
/// The sandbox's network is empty, so any port is free. This one is unlikely to be wanted by a server.
pub const PROXY_PORT: u16 = 61080;
/// What shells return for a program that could not be run.
const CANNOT_RUN: u8 = 126;

/// What the entry stage is to do.
#[derive(Serialize, Deserialize)]
pub struct Config {
    /// Empty for a dry run.
    pub command: Vec<OsString>,
    pub working_folder: OsString,
    pub environment: Variables,
    /// Where to send the proxy's listening socket.
    pub proxy_socket: Option<RawFd>,
    /// Whether to send the network namespace there too, and wait until its ports are forwarded.
    pub has_forwards: bool,
    /// Where to send the mount namespace and the home folder.
    pub remount_socket: Option<RawFd>,
    /// Where to send the home folder again, for the thread that keeps what is left in it.
    pub home_socket: Option<RawFd>,
    /// The file that each granted path must lead to.
    pub expected: Vec<(OsString, Identity)>,
    pub rules: landlock::Rules,
    /// The filter, unless bubblewrap has applied it.
    pub filter: Option<seccomp::Filter>,
}

/// Executes the server, or says why it cannot.
pub fn run() -> ExitCode {
    let Err(fault) = enter() else { return ExitCode::SUCCESS };
    eprintln!("mcpwire: in the sandbox: {fault}");
    ExitCode::from(CANNOT_RUN)
}

fn enter() -> Result<(), Box<dyn Error>> {
    set_relayed_signals(libc::SIG_DFL);
    let config: Config = descriptors::read_request()?;
    for (path, identity) in &config.expected {
        if !fs::symlink_metadata(path).is_ok_and(|found| (found.dev(), found.ino()) == *identity) {
            return Err(
                format!("{} was replaced while the server was starting; try again", path.display()).into()
            );
        }
    }
    // SAFETY: our parent left these descriptors open for us, and nothing here closes them.
    let inherited = |socket| unsafe { BorrowedFd::borrow_raw(socket) };
    if let Some(socket) = config.proxy_socket.map(inherited) {
        // A socket stays in the network namespace where it was made, so the proxy outside can accept on this one.
        descriptors::send(socket, TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?.as_fd())?;
        if config.has_forwards {
            descriptors::send(socket, fs::File::open("/proc/self/ns/net")?.as_fd())?;
            rustix::io::read(socket, &mut [0])?;
        }
    }
    if let Some(socket) = config.remount_socket.map(inherited) {
        descriptors::send(socket, fs::File::open("/proc/self/ns/mnt")?.as_fd())?;
    }
    for socket in config.remount_socket.into_iter().chain(config.home_socket).map(inherited) {
        descriptors::send(socket, fs::File::open(bubblewrap::home())?.as_fd())?;
    }
    close_descriptors_on_exec()?;
    env::set_current_dir(&config.working_folder)?;

    // With no new privileges, not even root regains a capability by running a program.
    rustix::thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    config.rules.enforce()?;
    if let Some(filter) = config.filter {
        // A server that replaces a file cannot give it the old mode here, and must not open it to others.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
        filter.compile()?.apply()?;
    }

    let Some((program, arguments)) = config.command.split_first() else { return Ok(()) };
    let cause = Command::new(program).args(arguments).env_clear().envs(config.environment).exec();
    Err(SpawnError::Start { program: program.into(), cause }.into())
}

pub fn set_relayed_signals(disposition: libc::sighandler_t) {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2] {
        // SAFETY: the disposition is "ignore" or "default", so no code of ours becomes a handler.
        unsafe { libc::signal(signal, disposition) };
    }
}

/// Whatever started mcpwire may have left it an open file or socket, which no rule would cover.
fn close_descriptors_on_exec() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Some(descriptor @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
            // SAFETY: this sets a flag on a descriptor, and touches no memory.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}
