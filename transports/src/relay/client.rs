//! A host's and a guest's dealings with a relay.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use ring::hmac;
use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::{Call, Hello, MAGIC, Nonce, READY, RelayError, STILL_HERE, challenge, token_key};
use crate::task::spawn;
use crate::ticket::Purpose;
use crate::timer::{sleep, within};
use crate::transport::tcp::{self, Stream};
use crate::{Identity, Ticket};

const TIMEOUT: Duration = Duration::from_secs(6);
/// A host whose address changed must be back at the relay within seconds.
const HEARTBEAT: Duration = Duration::from_secs(3);
/// The lead that each of a name's addresses has over the next (RFC 8305).
const STAGGER: Duration = Duration::from_millis(250);

/// A guest's stream to its host.
pub(crate) async fn call(relay: &str, ticket: &Ticket) -> Result<Stream, RelayError> {
    greet(relay, |_| Hello::Call { slot: ticket.blinded(Purpose::RelaySlot).to_bytes() }).await
}

/// A host's stream to the guest that is calling.
pub(crate) async fn answer(relay: &str, call: Call) -> Result<Stream, RelayError> {
    greet(relay, |_| Hello::Answer { call }).await
}

/// A host's wait for calls.
pub(crate) struct Registration {
    stream: Stream,
    /// Which of the name's addresses this is: calls must be answered at the same one.
    pub relay: SocketAddr,
}

impl Registration {
    pub async fn claim(relay: &str, identity: &Identity, token: Option<&str>) -> Result<Self, RelayError> {
        let stream = greet(relay, |nonce| {
            let slot = identity.ticket().blinded(Purpose::RelaySlot).to_bytes();
            let challenge = challenge(nonce, &slot);
            let mut mac = [0; 32];
            if let Some(token) = token {
                mac.copy_from_slice(hmac::sign(&token_key(token), &challenge).as_ref());
            }
            Hello::Claim { slot, signature: identity.sign_blinded(Purpose::RelaySlot, &challenge), mac }
        });
        let stream = stream.await?;
        Ok(Self { relay: stream.get_ref().peer_addr()?, stream })
    }

    /// `None` once the relay is lost.
    pub async fn next_call(&mut self) -> Option<Call> {
        let (mut call, mut filled, mut asked) = (STILL_HERE, 0, false);
        loop {
            match within(HEARTBEAT, self.stream.read(&mut call[filled..])).await {
                Some(Ok(count @ 1..)) => (filled, asked) = ((filled + count) % call.len(), false),
                None if !asked => {
                    within(HEARTBEAT, self.stream.write_all(&[0])).await?.ok()?;
                    asked = true;
                    continue;
                }
                _ => return None,
            }
            if filled == 0 && call != STILL_HERE {
                return Some(call);
            }
        }
    }
}

async fn greet(relay: &str, hello: impl FnOnce(&Nonce) -> Hello) -> Result<Stream, RelayError> {
    let greeting = async {
        let mut stream = connect(relay).await?;
        let (mut magic, mut nonce, mut status) = ([0; MAGIC.len()], Nonce::default(), [0]);
        stream.read_exact(&mut magic).await?;
        if magic != MAGIC {
            return Err(RelayError::NotARelay);
        }
        stream.read_exact(&mut nonce).await?;
        stream.write_all(&hello(&nonce).encode()).await?;
        stream.read_exact(&mut status).await?;
        if status == [READY] { Ok(stream) } else { Err(RelayError::from_status(status[0])) }
    };
    within(TIMEOUT, greeting).await.ok_or(io::Error::from(io::ErrorKind::TimedOut))?
}

async fn connect(relay: &str) -> io::Result<Stream> {
    if let Ok(address) = relay.parse() {
        return tcp::connect(address).await;
    }
    let name = relay.to_owned();
    let addresses = smol::unblock(move || name.to_socket_addrs()).await?;
    let (sender, results) = smol::channel::unbounded();
    let attempt = move |(rank, address)| {
        let sender = sender.clone();
        spawn(async move {
            sleep(STAGGER * rank).await;
            let _ = sender.try_send(tcp::connect(address).await);
        })
    };
    let _attempts: Vec<_> = (0..4).zip(addresses).map(attempt).collect();
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    while outcome.is_err()
        && let Ok(next) = results.recv().await
    {
        outcome = next;
    }
    outcome
}
