//! Listening on the listed ports inside a bubblewrap sandbox's network.
//!
//! That network has only loopback, and nothing in the sandbox may add an address or bind a low port. So a helper
//! enters it from outside, as for a [remount](super::remount), and hands the listening sockets back to us.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::thread::move_into_link_name_space;

use super::descriptors::{self, Descriptors, OWN_BINARY};
use super::remount::owner_of;
use crate::network::Forward;
use crate::proxy::Listener;

pub const ARGUMENT: &str = "--internal-listen";
/// Loopback is the first interface of every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// Takes the proxy's socket from the entry stage, and then, if there are `forwards`, its network namespace. The
/// entry stage waits for a byte before it starts the server.
pub fn listeners(mut entry: UnixStream, forwards: &[Forward]) -> io::Result<Vec<Listener>> {
    let mut listeners = vec![(descriptors::receive(&entry)?.into(), None)];
    if forwards.is_empty() {
        return Ok(listeners);
    }
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(OWN_BINARY);
    command.stdin(descriptors::receive(&entry)?).stdout(OwnedFd::from(theirs));
    let addresses: Vec<_> = forwards.iter().map(|forward| forward.inside).collect();
    Descriptors::default().start_helper(&mut command, ARGUMENT, &addresses)?;
    let mut helper = command.spawn()?;
    // This closes our copy of the helper's end, so that the loop ends with the helper.
    drop(command);
    while let Ok(listener) = descriptors::receive(&ours).map(TcpListener::from) {
        let forward =
            forwards.iter().find(|forward| listener.local_addr().is_ok_and(|at| at == forward.inside));
        listeners.extend(forward.map(|forward| (listener, Some(forward.target.clone()))));
    }
    helper.wait()?;
    entry.write_all(&[0])?;
    Ok(listeners)
}

/// The helper's `main`. Its standard input is the network namespace, and its output a socket to us.
pub fn run() -> ExitCode {
    let Err(fault) = descriptors::read_request().and_then(listen) else { return ExitCode::SUCCESS };
    eprintln!("mcpwire: the listed hosts can be reached only through the proxy: {fault}");
    ExitCode::FAILURE
}

fn listen(addresses: Vec<SocketAddr>) -> io::Result<()> {
    let namespace = io::stdin();
    move_into_link_name_space(owner_of(namespace.as_fd())?.as_fd(), None)?;
    move_into_link_name_space(namespace.as_fd(), None)?;
    for address in addresses {
        let added = if address.ip().is_loopback() { Ok(()) } else { add_to_loopback(address.ip()) };
        match added.and_then(|()| TcpListener::bind(address)) {
            Ok(listener) => descriptors::send(io::stdout().as_fd(), listener.as_fd())?,
            // IPv6 may be turned off, and `localhost` has its other address.
            Err(_) if address.is_ipv6() && address.ip().is_loopback() => {}
            Err(cause) => eprintln!("mcpwire: {address} can be reached only through the proxy: {cause}"),
        }
    }
    Ok(())
}

/// As `ip address replace ADDRESS dev lo nodad`: an `nlmsghdr`, an `ifaddrmsg` and one attribute. See rtnetlink(7).
fn add_to_loopback(address: IpAddr) -> io::Result<()> {
    let (family, octets) = match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let size = octets.len() as u8;
    let flags = libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_REPLACE;
    let request = [
        &(28 + u32::from(size)).to_ne_bytes()[..],
        &libc::RTM_NEWADDR.to_ne_bytes(),
        &(flags as u16).to_ne_bytes(),
        &[0; 8],
        &[family as u8, size * 8, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_HOST],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &(4 + u16::from(size)).to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &octets,
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &request.concat(), SendFlags::empty())?;
    // The answer is a header and a negated error number. What follows them is cut off.
    let mut answer = [0; 20];
    rustix::net::recv(&socket, &mut answer, RecvFlags::empty())?;
    match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
