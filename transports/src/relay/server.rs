//! The relay itself. It keeps nothing but its open connections.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use async_io::Async;
use ed25519_dalek::VerifyingKey;
use ring::hmac;
use smol::channel::{Receiver, Sender, bounded};
use smol::future::{or, yield_now, zip};
use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::{Call, HELLO_LENGTH, Hello, MAGIC, READY, RelayError, STILL_HERE, Slot, challenge, token_key};
use crate::host::limiter::{Limiter, network_of};
use crate::random;
use crate::task::spawn;
use crate::timer::{sleep, within};
use crate::transport::tcp::{self, Stream};

/// Hosts and guests at once: in all, and from one address.
const MAX_CLIENTS: (usize, usize) = (1024, 256);
/// For a hello to arrive, and for a host to answer a call.
const WAIT: Duration = Duration::from_secs(5);
/// Hosts send a heartbeat and sessions a ping well within this.
const IDLE: Duration = Duration::from_secs(30);
const MAX_UNDELIVERED_CALLS: usize = 64;
const BUFFER: usize = 64 << 10;

#[derive(Default)]
struct Relay {
    token: Option<hmac::Key>,
    hosts: RefCell<HashMap<Slot, Sender<Call>>>,
    calls: RefCell<HashMap<Call, (Slot, Sender<Stream>)>>,
}

/// Serves until it is dropped.
pub(crate) async fn serve(listener: Async<TcpListener>, token: Option<String>) {
    let relay = Rc::new(Relay { token: token.as_deref().map(token_key), ..Relay::default() });
    let clients = Rc::new(RefCell::new(Limiter::new(MAX_CLIENTS.0)));
    let mut handshakes = Limiter::new(MAX_CLIENTS.1);
    loop {
        let (mut stream, from) = tcp::accept(&listener).await;
        let (relay, clients, from) = (relay.clone(), clients.clone(), network_of(from.ip()));
        let greeting = async move {
            let hello = within(WAIT, relay.greet(&mut stream)).await?.ok()?;
            let full = clients.borrow_mut().is_at(from, MAX_CLIENTS);
            match hello {
                Ok(Hello::Answer { call }) => {
                    drop(relay.calls.borrow_mut().remove(&call)?.1.try_send(stream))
                }
                Ok(_) if full => refuse(stream, RelayError::Busy).await?,
                Ok(Hello::Claim { slot, .. }) => clients.borrow_mut().admit(from, relay.host(stream, slot)),
                Ok(Hello::Call { slot }) => clients.borrow_mut().admit(from, relay.guest(stream, slot)),
                Err(refusal) => refuse(stream, refusal).await?,
            }
            Some(())
        };
        handshakes.admit(from, greeting);
    }
}

impl Relay {
    async fn greet(&self, stream: &mut Stream) -> io::Result<Result<Hello, RelayError>> {
        let (nonce, mut encoded) = (random(), [0; HELLO_LENGTH]);
        stream.write_all(&[&MAGIC[..], &nonce].concat()).await?;
        stream.read_exact(&mut encoded).await?;
        let hello = Hello::decode(&encoded);
        if let Some(Hello::Claim { slot, signature, mac }) = &hello {
            let challenge = challenge(&nonce, slot);
            if self.token.as_ref().is_some_and(|token| hmac::verify(token, &challenge, mac).is_err()) {
                return Ok(Err(RelayError::Token));
            }
            if VerifyingKey::from_bytes(slot)
                .and_then(|key| key.verify_strict(&challenge, &signature.into()))
                .is_err()
            {
                return Ok(Err(RelayError::Signature));
            }
        }
        Ok(hello.ok_or(RelayError::NotARelay))
    }

    async fn host(self: Rc<Self>, mut stream: Stream, slot: Slot) {
        // A host that claims its slot again has lost its old connection, and any calls sent down it.
        let (sender, calls) = bounded(MAX_UNDELIVERED_CALLS);
        for (call, _) in self.calls.borrow().iter().filter(|(_, (called, _))| *called == slot) {
            let _ = sender.try_send(*call);
        }
        self.hosts.borrow_mut().insert(slot, sender);
        if stream.write_all(&[READY]).await.is_ok() {
            while within(IDLE, tell_host(&mut stream, &calls)).await.flatten().is_some() {
                yield_now().await;
            }
        }
        if !calls.is_closed() {
            self.hosts.borrow_mut().remove(&slot);
        }
    }

    async fn guest(self: Rc<Self>, mut guest: Stream, slot: Slot) -> Option<()> {
        let (call, (sender, answer)) = (random(), bounded(1));
        let placed = self.hosts.borrow().get(&slot).map(|host| host.try_send(call));
        match placed {
            Some(Ok(())) => self.calls.borrow_mut().insert(call, (slot, sender)),
            Some(Err(_)) => return refuse(guest, RelayError::Busy).await,
            None => return refuse(guest, RelayError::NoHost).await,
        };
        let host = within(WAIT, answer.recv()).await;
        self.calls.borrow_mut().remove(&call);
        let Some(Ok(mut host)) = host else { return refuse(guest, RelayError::NoHost).await };
        host.write_all(&[READY]).await.ok()?;
        guest.write_all(&[READY]).await.ok()?;
        splice(guest, host).await;
        Some(())
    }
}

async fn refuse(mut stream: Stream, refusal: RelayError) -> Option<()> {
    stream.write_all(&[refusal.status()]).await.ok()
}

/// Passes on one call, or answers one heartbeat.
async fn tell_host(stream: &mut Stream, calls: &Receiver<Call>) -> Option<()> {
    let heartbeat = async { matches!(stream.read(&mut [0; 16]).await, Ok(1..)).then_some(STILL_HERE) };
    let message = or(async { calls.recv().await.ok() }, heartbeat).await?;
    stream.write_all(&message).await.ok()
}

async fn splice(guest: Stream, host: Stream) {
    let (guest, host, active) = (Rc::new(guest), Rc::new(host), Rc::new(Cell::new(true)));
    let up = spawn(copy(guest.clone(), host.clone(), active.clone()));
    let down = spawn(copy(host, guest, active.clone()));
    let idle = async {
        while active.replace(false) {
            sleep(IDLE).await;
        }
    };
    or(async { _ = zip(up, down).await }, idle).await;
}

async fn copy(from: Rc<Stream>, to: Rc<Stream>, active: Rc<Cell<bool>>) {
    let mut buffer = vec![0; BUFFER];
    while let Ok(count @ 1..) = (&*from).read(&mut buffer).await
        && (&*to).write_all(&buffer[..count]).await.is_ok()
    {
        active.set(true);
        if count == BUFFER {
            yield_now().await;
        }
    }
    let _ = to.get_ref().shutdown(Shutdown::Write);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;
    use crate::relay::client::Registration;
    use crate::task::block_on;
    use crate::ticket::Purpose;

    #[test]
    fn one_address_gets_only_its_share_of_the_relay() {
        block_on(async {
            let listener = tcp::listen("127.0.0.1:0".parse().unwrap(), false).unwrap();
            let address = listener.local_addr().unwrap().to_string();
            let _relay = spawn(serve(Async::new(listener).unwrap(), None));
            let claim = async || Registration::claim(&address, &Identity::generate(), None).await;
            let mut registrations = Vec::new();
            for _ in 0..MAX_CLIENTS.1 {
                registrations.push(claim().await.unwrap());
            }
            assert!(matches!(claim().await, Err(RelayError::Busy)));
        });
    }

    #[test]
    fn a_ticket_holder_cannot_claim_the_hosts_slot() {
        block_on(async {
            let listener = tcp::listen("127.0.0.1:0".parse().unwrap(), false).unwrap();
            let address = listener.local_addr().unwrap();
            let _relay = spawn(serve(Async::new(listener).unwrap(), None));
            let host = Identity::generate();
            let slot = host.ticket().blinded(Purpose::RelaySlot).to_bytes();
            for (signer, expected) in [(Identity::generate(), RelayError::Signature.status()), (host, READY)]
            {
                let mut stream = tcp::connect(address).await.unwrap();
                let (mut greeting, mut status) = ([0; 40], [9]);
                stream.read_exact(&mut greeting).await.unwrap();
                let signature = signer
                    .sign_blinded(Purpose::RelaySlot, &challenge(greeting.last_chunk().unwrap(), &slot));
                stream.write_all(&Hello::Claim { slot, signature, mac: [0; 32] }.encode()).await.unwrap();
                stream.read_exact(&mut status).await.unwrap();
                assert_eq!(status, [expected]);
            }
        });
    }
}
