//! A host's and a guest's dealings with a relay.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use ed25519_dalek::{Signer, SigningKey};

use super::address::Scheme;
use super::channel::Channel;
use super::message::{CallId, Message, Slot, Source, call_challenge, claim_challenge};
use super::token::Exchange;
use super::{RelayAddress, RelayError, websocket};
use crate::connector::Stream;
use crate::ticket::Purpose;
use crate::timer::within;
use crate::{Connector, HostConfig, Identity, Ticket};

const TIMEOUT: Duration = Duration::from_secs(6);
/// A host whose address changed must be back at the relay within seconds.
const HEARTBEAT: Duration = Duration::from_secs(3);
/// Calls that arrive while the host waits for an answer of the relay's.
const MAX_WAITING_CALLS: usize = 256;

/// A guest's stream to its host.
pub(crate) async fn call(relay: &str, connector: &Connector, ticket: &Ticket) -> Result<Stream, RelayError> {
    in_time(async {
        let channel = Route::new(relay, connector)?.open().await?;
        let slot = slot_of(ticket);
        let signature = caller_key(ticket).sign(&call_challenge(&channel.binding, &slot)).to_bytes();
        splice(channel, &Message::Call { slot, signature }).await
    })
    .await
}

/// A host's wait for calls: one connection, for any number of tickets.
pub(crate) struct Registration {
    route: Route,
    channel: Channel,
    slots: HashMap<Slot, Identity>,
    calls: VecDeque<Call>,
    unanswered_pings: usize,
}

/// A guest that waits at the relay.
pub(crate) struct Call {
    route: Route,
    id: CallId,
    /// Whose ticket it holds.
    pub identity: Identity,
    pub source: Source,
}

impl Registration {
    /// Registers at `relay` as `config` says, and waits there for the guests of its open ticket, if any.
    pub async fn claim(relay: &str, config: &HostConfig) -> Result<Self, RelayError> {
        in_time(async {
            let mut route = Route::new(relay, &config.connector)?;
            let mut channel = route.open().await?;
            register(&mut channel, route.address.host(), config.relay_token.as_deref()).await?;
            let (slots, calls) = Default::default();
            let mut registration = Self { route, channel, slots, calls, unanswered_pings: 0 };
            if !config.invited_only {
                registration.set_identities(std::slice::from_ref(&config.identity)).await?;
            }
            Ok(registration)
        })
        .await
    }

    /// Waits for the guests of just these identities from now on, 256 at most. Only the changes are sent.
    pub async fn set_identities(&mut self, identities: &[Identity]) -> Result<(), RelayError> {
        let wanted = identities.iter().map(|identity| (slot_of(&identity.ticket()), identity.clone()));
        let held = std::mem::replace(&mut self.slots, wanted.collect());
        for slot in held.keys().filter(|slot| !self.slots.contains_key(*slot)) {
            self.channel.queue(&Message::Release(*slot))?;
        }
        for (slot, identity) in self.slots.iter().filter(|(slot, _)| !held.contains_key(*slot)) {
            let caller_key = caller_key(&identity.ticket()).verifying_key().to_bytes();
            let challenge =
                claim_challenge(&self.channel.binding, self.route.address.host(), slot, &caller_key);
            let signature = identity.sign_blinded(Purpose::RelaySlot, &challenge);
            self.channel.queue(&Message::Claim { slot: *slot, caller_key, signature })?;
        }
        self.calls.retain(|call| self.slots.contains_key(&slot_of(&call.identity.ticket())));
        in_time(self.ping()).await
    }

    /// `None` once the relay is lost. Cancelling it loses no call.
    pub async fn next_call(&mut self) -> Option<Call> {
        while self.calls.is_empty() {
            match within(HEARTBEAT, self.receive()).await {
                Some(received) => received.ok()?,
                None => within(HEARTBEAT, self.ping()).await?.ok()?,
            }
        }
        self.calls.pop_front()
    }

    async fn ping(&mut self) -> Result<(), RelayError> {
        self.unanswered_pings += 1;
        self.channel.send(&Message::Ping).await?;
        while self.unanswered_pings > 0 {
            self.receive().await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<(), RelayError> {
        match self.channel.receive().await? {
            Message::Ready if self.unanswered_pings > 0 => self.unanswered_pings -= 1,
            Message::Incoming { id, slot, source } => {
                if let Some(identity) = self.slots.get(&slot).filter(|_| self.calls.len() < MAX_WAITING_CALLS)
                {
                    self.calls.push_back(Call {
                        route: self.route.clone(),
                        id,
                        identity: identity.clone(),
                        source,
                    });
                }
            }
            _ => return Err(RelayError::NotARelay),
        }
        Ok(())
    }
}

impl Call {
    /// The host's stream to the guest.
    pub async fn answer(&mut self) -> Result<Stream, RelayError> {
        in_time(async { splice(self.route.open().await?, &Message::Answer(self.id)).await }).await
    }
}

/// The way to one relay.
#[derive(Clone)]
pub(super) struct Route {
    address: RelayAddress,
    connector: Connector,
    /// Which of the name's machines answered first: calls must be answered at the same one.
    pin: Option<SocketAddr>,
}

impl Route {
    pub fn new(relay: &str, connector: &Connector) -> Result<Self, RelayError> {
        Ok(Self { address: relay.parse()?, connector: connector.clone(), pin: None })
    }

    pub async fn open(&mut self) -> Result<Channel, RelayError> {
        let RelayAddress { scheme, host, port, .. } = &self.address;
        // These futures hold whole TLS and HTTP states. Unboxed, every caller's future would grow by as much.
        let connecting = self.connector.connect_pinned(host, *port, *scheme == Scheme::Wss, &mut self.pin);
        let mut stream = Box::pin(connecting).await?;
        if *scheme != Scheme::Tcp {
            stream = Box::pin(websocket::connect(&self.address, stream)).await?;
        }
        Box::pin(Channel::initiate(stream)).await
    }
}

pub(super) async fn register(
    channel: &mut Channel,
    name: &str,
    token: Option<&str>,
) -> Result<(), RelayError> {
    let exchange = token.map(|token| Exchange::as_host(token, &channel.binding, name));
    let share = exchange.as_ref().map(|exchange| exchange.share);
    channel.send(&Message::Register { share, name: name.into() }).await?;
    match (channel.receive().await?, exchange) {
        (Message::Ready, _) => Ok(()),
        (Message::TokenChallenge(share), Some(exchange)) => {
            request(channel, &Message::TokenProof(exchange.prove(&share).ok_or(RelayError::NotARelay)?)).await
        }
        _ => Err(RelayError::NotARelay),
    }
}

async fn splice(mut channel: Channel, message: &Message) -> Result<Stream, RelayError> {
    request(&mut channel, message).await?;
    Ok(channel.into_stream())
}

pub(super) async fn request(channel: &mut Channel, message: &Message) -> Result<(), RelayError> {
    channel.send(message).await?;
    if channel.receive().await? == Message::Ready { Ok(()) } else { Err(RelayError::NotARelay) }
}

async fn in_time<T>(work: impl Future<Output = Result<T, RelayError>>) -> Result<T, RelayError> {
    within(TIMEOUT, work).await.ok_or(io::Error::from(io::ErrorKind::TimedOut))?
}

pub(super) fn slot_of(ticket: &Ticket) -> Slot {
    ticket.blinded(Purpose::RelaySlot).to_bytes()
}

/// Every holder of the ticket has this key. The relay gets only its public half.
pub(super) fn caller_key(ticket: &Ticket) -> SigningKey {
    SigningKey::from_bytes(&ticket.secret("relay caller"))
}
