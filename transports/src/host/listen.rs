//! The loops that bring connections to the lobby.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use super::lobby::Lobby;
use crate::MemoryNetwork;
use crate::carrier::quic::{Endpoint, Server};
use crate::carrier::{Connection, Path, tcp};
use crate::reactor::Io;
use crate::relay::client::{Post, answer};
use crate::timer::{Backoff, sleep};

const RECLAIM: Duration = Duration::from_millis(250);

pub(super) async fn quic(lobby: Rc<Lobby>, endpoint: Endpoint, server: Server) {
    while let Some(incoming) = endpoint.quic.accept().await {
        if lobby.is_crowded() && !incoming.remote_address_validated() {
            let _ = incoming.retry();
            continue;
        }
        let (server, identity) = (server.clone(), lobby.config.identity.clone());
        lobby.greet(incoming.remote_address().ip(), async move { server.accept(incoming, &identity).await });
    }
}

pub(super) async fn tcp(lobby: Rc<Lobby>, listener: Io<TcpListener>) {
    loop {
        let (stream, from) = tcp::accept(&listener).await;
        let identity = lobby.config.identity.clone();
        lobby.greet(from.ip(), async move { Connection::respond(stream, &identity, Path::Tcp(from)).await });
    }
}

pub(super) async fn memory(lobby: Rc<Lobby>, network: MemoryNetwork) {
    while let Some(stream) = network.accept().await {
        let identity = lobby.config.identity.clone();
        let handshake = async move { Connection::respond(stream, &identity, Path::Memory).await };
        lobby.greet(Ipv4Addr::LOCALHOST.into(), handshake);
    }
}

/// `settled` is dropped after the first attempt.
pub(super) async fn relay<T>(lobby: Rc<Lobby>, relay: String, settled: T) {
    let config = &lobby.config;
    let (mut settled, mut working, mut backoff) = (Some(settled), None, Backoff::from(RECLAIM));
    loop {
        let claim = Post::claim(&relay, &config.identity, config.relay_token.as_deref()).await;
        settled.take();
        if working.replace(claim.is_ok()) != Some(claim.is_ok()) {
            match &claim {
                Ok(_) => lobby.notify(false, format!("guests with no direct path can use the relay {relay}")),
                Err(error) => {
                    lobby.notify(true, format!("cannot use the relay {relay}: {error}; still trying"))
                }
            }
        }
        let Ok(mut post) = claim else {
            backoff.pause().await;
            continue;
        };
        while let Some(call) = post.next_call().await {
            let (address, path, identity) = (post.relay, Path::Relay(relay.clone()), config.identity.clone());
            lobby.greet(address.ip(), async move {
                let stream = answer(&address.to_string(), call).await.map_err(io::Error::other)?;
                Connection::respond(stream, &identity, path).await
            });
            smol::future::yield_now().await;
        }
        sleep(RECLAIM).await;
        backoff = Backoff::from(RECLAIM);
    }
}
