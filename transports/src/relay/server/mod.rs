//! The relay itself: it lets clients in, and sorts them into hosts and guests. It keeps nothing on disk.

mod calls;
mod guesses;
mod splice;

use std::cell::RefCell;
use std::net::{IpAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_io::Async;
use smol::io::AsyncWriteExt;

use super::channel::{Channel, GREETING};
use super::message::{Message, PakeShare, Refusal};
use super::token::Exchange;
use super::{RelayError, websocket};
use crate::connector::Stream;
use crate::host::limiter::{Limiter, network_of};
use crate::timer::within;
use crate::transport::tcp;
use calls::Calls;
use guesses::Guesses;

/// Hosts and guests at once: in all, and from one address.
pub(super) const MAX_CLIENTS: (usize, usize) = (1024, 256);
/// Connections that have not yet said what they speak, and as many that have not yet said what they want.
const MAX_HANDSHAKES: usize = 256;
/// For each of those two steps, and for a host to answer a call.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);
/// Hosts send a heartbeat and sessions a ping well within this.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Whom a relay serves. The default is anyone.
#[derive(Clone, Default)]
pub struct RelayConfig {
    /// What hosts must know in order to use it.
    pub token: Option<String>,
    /// The names and IP addresses by which hosts may dial it. If there are none, any will do.
    pub names: Vec<String>,
    /// Web servers in front of it, whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpAddr>,
}

struct Relay {
    config: RelayConfig,
    calls: Rc<Calls>,
    guesses: RefCell<Guesses>,
    handshakes: RefCell<Limiter>,
    clients: RefCell<Limiter>,
}

/// Serves until it is dropped.
pub(crate) async fn serve(listener: Async<TcpListener>, config: RelayConfig) {
    let (handshakes, clients) = (Limiter::new(MAX_HANDSHAKES).into(), Limiter::new(MAX_CLIENTS.0).into());
    let relay =
        Rc::new(Relay { config, calls: Rc::default(), guesses: RefCell::default(), handshakes, clients });
    let mut arrivals = Limiter::new(MAX_HANDSHAKES);
    loop {
        let (stream, from) = tcp::accept(&listener).await;
        arrivals.admit(network_of(from.ip()), relay.clone().arrive(stream, from.ip().to_canonical()));
    }
}

impl Relay {
    /// Finds out who the client is, so that from here on those behind one web server are limited apart.
    async fn arrive(self: Rc<Self>, mut stream: Async<TcpStream>, peer: IpAddr) -> Option<()> {
        let mut first = [0];
        if within(STEP_TIMEOUT, stream.peek(&mut first)).await.is_none() {
            // A client that waits for us to speak is of another version, and can tell so from this.
            return stream.write_all(&GREETING).await.ok();
        }
        // Closing this type passes the end of the stream on.
        let stream: Stream = Box::new(smol::net::TcpStream::from(stream));
        let (stream, forwarded_for) = match GREETING.starts_with(&first) {
            true => (stream, None),
            false => within(STEP_TIMEOUT, websocket::accept(stream)).await??,
        };
        let is_trusted = self.config.trusted_proxies.iter().any(|proxy| proxy.to_canonical() == peer);
        let from = network_of(forwarded_for.filter(|_| is_trusted).unwrap_or(peer));
        self.handshakes.borrow_mut().admit(from, within(STEP_TIMEOUT, self.clone().greet(stream, from)));
        Some(())
    }

    async fn greet(self: Rc<Self>, stream: Stream, from: IpAddr) -> Result<(), RelayError> {
        let mut channel = Channel::respond(stream).await?;
        let (calls, message) = (self.calls.clone(), channel.receive().await?);
        let verdict = match &message {
            Message::Register { share, name } => {
                self.check_host(&mut channel, from, name, share.as_ref()).await?
            }
            Message::Call { slot, signature } => calls.check_caller(&channel, slot, signature),
            _ => Ok(()),
        };
        // An answer takes no place of its own: it joins a guest that has one.
        let is_full =
            !matches!(message, Message::Answer(_)) && self.clients.borrow_mut().is_at(from, MAX_CLIENTS);
        match (verdict, message) {
            (Err(refusal), _) => refuse(channel, refusal).await,
            _ if is_full => refuse(channel, Refusal::Busy).await,
            (_, Message::Register { name, .. }) => {
                self.clients.borrow_mut().admit(from, calls.serve_host(channel, name))
            }
            (_, Message::Call { slot, .. }) => {
                self.clients.borrow_mut().admit(from, calls.serve_guest(channel, slot, from))
            }
            (_, Message::Answer(id)) => calls.answer(&id, channel),
            _ => {}
        }
        Ok(())
    }

    /// The outer error is a broken connection, and the inner one is for the host to hear.
    async fn check_host(
        &self,
        channel: &mut Channel,
        from: IpAddr,
        name: &str,
        share: Option<&PakeShare>,
    ) -> Result<Result<(), Refusal>, RelayError> {
        let RelayConfig { token, names, .. } = &self.config;
        if !names.is_empty() && !names.iter().any(|own| own.eq_ignore_ascii_case(name)) {
            return Ok(Err(Refusal::Name));
        }
        let Some(token) = token else { return Ok(Ok(())) };
        let Some(share) = share else { return Ok(Err(Refusal::Token)) };
        let exchange = Exchange::as_relay(token, &channel.binding, name);
        channel.send(&Message::TokenChallenge(exchange.share)).await?;
        let Message::TokenProof(proof) = channel.receive().await? else { return Ok(Err(Refusal::Token)) };
        Ok(self.guesses.borrow_mut().judge(from, Instant::now(), || exchange.verify(share, &proof)))
    }
}

async fn refuse(mut channel: Channel, refusal: Refusal) {
    let _ = channel.send(&Message::Refused(refusal)).await;
}
