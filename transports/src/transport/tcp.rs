//! TCP sockets, for direct connections and for the relay.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use async_io::Async;
use socket2::{Domain, Socket, Type};

use crate::Polled;
use crate::timer::sleep;

pub(crate) type Stream = Polled<TcpStream>;

pub(crate) async fn connect(address: SocketAddr) -> io::Result<Stream> {
    prepare(Async::<TcpStream>::connect(address).await?).map(Polled::from)
}

/// A listener on an IPv6 address takes IPv4 too only if `dual_stack`.
pub(crate) fn listen(address: SocketAddr, dual_stack: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(!dual_stack)?;
    }
    // A restart must not wait for old connections to time out. On Windows the option means something else.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket.into())
}

pub(crate) async fn accept(listener: &Async<TcpListener>) -> (Async<TcpStream>, SocketAddr) {
    loop {
        // A flood of connections must leave time for those already made.
        smol::future::yield_now().await;
        match listener.accept().await.and_then(|(stream, from)| Ok((prepare(stream)?, from))) {
            Ok(accepted) => return accepted,
            // Most likely descriptors ran out, and some will be free again.
            Err(_) => sleep(Duration::from_millis(20)).await,
        }
    }
}

fn prepare(stream: Async<TcpStream>) -> io::Result<Async<TcpStream>> {
    stream.get_ref().set_nodelay(true)?;
    Ok(stream)
}
