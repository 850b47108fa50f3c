//! Which host holds each slot, and the calls that wait for an answer.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::rc::Rc;

use ed25519_dalek::VerifyingKey;
use smol::channel::{Receiver, Sender, bounded};
use smol::future::or;

use super::splice::splice;
use super::{IDLE_TIMEOUT, MAX_CLIENTS, STEP_TIMEOUT, refuse};
use crate::random;
use crate::relay::MAX_SLOTS;
use crate::relay::RelayError;
use crate::relay::channel::Channel;
use crate::relay::message::{CallId, Message, Refusal, Slot, Source, call_challenge, claim_challenge};
use crate::timer::within;

/// To one slot from one address. Nothing else limits a host's calls, so a flood holds up only its sender.
const MAX_UNANSWERED: usize = 32;

#[derive(Default)]
pub(super) struct Calls {
    holders: RefCell<HashMap<Slot, Holder>>,
    waiting: RefCell<HashMap<CallId, Waiting>>,
    /// Makes a [`Source`] of an address, so that hosts can tell callers apart without learning where they are.
    sources: RandomState,
}

struct Holder {
    caller_key: [u8; 32],
    host: Sender<Message>,
}

struct Waiting {
    slot: Slot,
    source: Source,
    answer: Sender<Channel>,
}

/// One host's connection.
struct Host {
    calls: Rc<Calls>,
    channel: Channel,
    /// What it calls this relay.
    name: String,
    slots: HashSet<Slot>,
    incoming: (Sender<Message>, Receiver<Message>),
}

impl Calls {
    pub async fn serve_host(self: Rc<Self>, channel: Channel, name: String) -> Option<()> {
        let mut host =
            Host { calls: self, channel, name, slots: HashSet::new(), incoming: bounded(MAX_CLIENTS.0) };
        within(IDLE_TIMEOUT, host.channel.send(&Message::Ready)).await?.ok()?;
        loop {
            within(IDLE_TIMEOUT, host.step()).await?.ok()?;
        }
    }

    /// A call that fails this takes no place, and its host never hears of it.
    pub fn check_caller(&self, channel: &Channel, slot: &Slot, signature: &[u8; 64]) -> Result<(), Refusal> {
        let caller_key = self.holders.borrow().get(slot).ok_or(Refusal::NoHost)?.caller_key;
        verify(&caller_key, &call_challenge(&channel.binding, slot), signature)
    }

    pub async fn serve_guest(self: Rc<Self>, mut guest: Channel, slot: Slot, from: IpAddr) {
        let mut host = match self.ring(slot, self.sources.hash_one((slot, from))).await {
            Ok(host) => host,
            Err(refusal) => return refuse(guest, refusal).await,
        };
        if host.send(&Message::Ready).await.is_ok() && guest.send(&Message::Ready).await.is_ok() {
            splice(guest.into_stream(), host.into_stream()).await;
        }
    }

    pub fn answer(&self, id: &CallId, host: Channel) {
        if let Some(call) = self.waiting.borrow_mut().remove(id) {
            let _ = call.answer.try_send(host);
        }
    }

    /// Tells the host of a call, and waits for the connection on which it answers.
    async fn ring(&self, slot: Slot, source: Source) -> Result<Channel, Refusal> {
        if self.waiting.borrow().values().filter(|call| call.source == source).count() >= MAX_UNANSWERED {
            return Err(Refusal::Busy);
        }
        let (id, (answer, answered)) = (random(), bounded(1));
        let host = self.holders.borrow().get(&slot).ok_or(Refusal::NoHost)?.host.clone();
        host.try_send(Message::Incoming { id, slot, source }).map_err(|_| Refusal::Busy)?;
        self.waiting.borrow_mut().insert(id, Waiting { slot, source, answer });
        let host = within(STEP_TIMEOUT, answered.recv()).await;
        self.waiting.borrow_mut().remove(&id);
        host.and_then(Result::ok).ok_or(Refusal::NoHost)
    }
}

impl Host {
    /// Passes on one call, or acts on one message.
    async fn step(&mut self) -> Result<(), RelayError> {
        enum Event {
            Call(Message),
            Said(Result<Message, RelayError>),
        }
        let call = async { Event::Call(self.incoming.1.recv().await.expect("the host holds a sender")) };
        match or(call, async { Event::Said(self.channel.receive().await) }).await {
            Event::Call(incoming) => self.channel.send(&incoming).await?,
            Event::Said(message) => match message? {
                Message::Ping => self.channel.send(&Message::Ready).await?,
                Message::Release(slot) => self.release(&slot),
                Message::Claim { slot, caller_key, signature } => {
                    if let Err(refusal) = self.claim(slot, caller_key, &signature) {
                        self.channel.send(&Message::Refused(refusal)).await?;
                        // Hanging up on claims that are still unread could discard the refusal.
                        while self.channel.receive().await? != Message::Ping {}
                        return Err(refusal.into());
                    }
                }
                _ => return Err(RelayError::NotARelay),
            },
        }
        Ok(())
    }

    fn claim(&mut self, slot: Slot, caller_key: [u8; 32], signature: &[u8; 64]) -> Result<(), Refusal> {
        if self.slots.len() >= MAX_SLOTS {
            return Err(Refusal::Busy);
        }
        verify(&slot, &claim_challenge(&self.channel.binding, &self.name, &slot, &caller_key), signature)?;
        // A host that claims a slot again has lost its old connection, and any calls sent down it.
        for (id, call) in self.calls.waiting.borrow().iter().filter(|(_, call)| call.slot == slot) {
            let _ = self.incoming.0.try_send(Message::Incoming { id: *id, slot, source: call.source });
        }
        self.calls.holders.borrow_mut().insert(slot, Holder { caller_key, host: self.incoming.0.clone() });
        self.slots.insert(slot);
        Ok(())
    }

    /// Gives up `slot`, unless another connection has claimed it since.
    fn release(&mut self, slot: &Slot) {
        self.slots.remove(slot);
        let holders = &mut self.calls.holders.borrow_mut();
        if holders.get(slot).is_some_and(|holder| holder.host.same_channel(&self.incoming.0)) {
            holders.remove(slot);
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for slot in std::mem::take(&mut self.slots) {
            self.release(&slot);
        }
    }
}

fn verify(key: &[u8; 32], challenge: &[u8], signature: &[u8; 64]) -> Result<(), Refusal> {
    let verified =
        VerifyingKey::from_bytes(key).and_then(|key| key.verify_strict(challenge, &signature.into()));
    verified.map_err(|_| Refusal::Signature)
}
