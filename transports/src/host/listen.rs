//! The loops that bring connections to the acceptor.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use async_io::Async;
use smol::future::or;

use super::acceptor::Acceptor;
use crate::relay::MAX_SLOTS;
use crate::relay::client::Registration;
use crate::timer::{Backoff, sleep};
use crate::transport::quic::{Endpoint, Server};
use crate::transport::{Connection, Path, tcp};
use crate::{Identity, MemoryNetwork, Refusal, RelayError};

const RECLAIM: Duration = Duration::from_millis(250);
/// A relay allows an address ten wrong tokens a minute, and other hosts may share ours.
const WRONG_TOKEN_PAUSE: Duration = Duration::from_secs(30);

pub(super) async fn quic(acceptor: Rc<Acceptor>, endpoint: Endpoint, server: Server) {
    while let Some(incoming) = endpoint.quic.accept().await {
        if acceptor.is_crowded() && !incoming.remote_address_validated() {
            let _ = incoming.retry();
            continue;
        }
        let (server, keyring) = (server.clone(), acceptor.keyring.clone());
        acceptor
            .greet(incoming.remote_address().ip(), async move { server.accept(incoming, &*keyring).await });
    }
}

pub(super) async fn tcp(acceptor: Rc<Acceptor>, listener: Async<TcpListener>) {
    loop {
        let (stream, from) = tcp::accept(&listener).await;
        let (stream, keyring) = (tcp::Stream::from(stream), acceptor.keyring.clone());
        acceptor
            .greet(from.ip(), async move { Connection::respond(stream, &*keyring, Path::Tcp(from)).await });
    }
}

pub(super) async fn memory(acceptor: Rc<Acceptor>, network: MemoryNetwork) {
    while let Some(stream) = network.accept().await {
        let keyring = acceptor.keyring.clone();
        let handshake = async move { Connection::respond(stream, &*keyring, Path::Memory).await };
        acceptor.greet(Ipv4Addr::LOCALHOST.into(), handshake);
    }
}

/// `settled` is dropped after the first attempt.
pub(super) async fn relay<T>(acceptor: Rc<Acceptor>, relay: String, settled: T) {
    let config = &acceptor.config;
    let (mut settled, mut working, mut backoff) = (Some(settled), None, Backoff::from(RECLAIM));
    loop {
        let claim = Registration::claim(&relay, config).await;
        settled.take();
        if working.replace(claim.is_ok()) != Some(claim.is_ok()) {
            match &claim {
                Ok(_) => {
                    acceptor.notify(false, format!("guests with no direct path can use the relay {relay}"))
                }
                Err(error) => {
                    acceptor.notify(true, format!("cannot use the relay {relay}: {error}; still trying"))
                }
            }
        }
        if matches!(claim, Err(RelayError::Refused(Refusal::Token))) {
            sleep(WRONG_TOKEN_PAUSE).await;
        }
        let Ok(mut registration) = claim else {
            backoff.pause().await;
            continue;
        };
        while registration.set_identities(&relay_identities(&acceptor)).await.is_ok() {
            let changed = async {
                acceptor.keyring.changed().await;
                true
            };
            if !or(changed, answer_calls(&acceptor, &relay, &mut registration)).await {
                break;
            }
        }
        sleep(RECLAIM).await;
        backoff = Backoff::from(RECLAIM);
    }
}

/// Returns false once the relay is lost.
async fn answer_calls(acceptor: &Rc<Acceptor>, relay: &str, registration: &mut Registration) -> bool {
    while let Some(mut call) = registration.next_call().await {
        let (path, keyring) = (Path::Relay(relay.into()), acceptor.keyring.clone());
        acceptor.greet_relayed(call.source, async move {
            let stream = call.answer().await.map_err(io::Error::other)?;
            Connection::respond(stream, &*keyring, path).await
        });
        smol::future::yield_now().await;
    }
    false
}

/// Ended invitations get the slots that are left, so that their guests can be told why. A relay shows them
/// nothing of our address.
fn relay_identities(acceptor: &Acceptor) -> Vec<Identity> {
    let live = acceptor.keyring.live();
    if let Some(excess @ 1..) = live.len().checked_sub(MAX_SLOTS) {
        let text = format!(
            "a relay accepts at most {MAX_SLOTS} invitations, so the last {excess} cannot use it: revoke some"
        );
        acceptor.notify(true, text);
    }
    live.into_iter().chain(acceptor.keyring.ended()).take(MAX_SLOTS).collect()
}
