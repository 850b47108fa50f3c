//! The handshake: the guest proves that it has the ticket, and the host that it has the ticket's secret key.

use std::io;

use ring::hmac;
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use snow::{Builder, HandshakeState};

use crate::{Identity, Ticket};

/// AES-GCM because TCP and the relay go on to encrypt every byte with it, at twice ChaCha20's speed.
const PATTERN: &str = "Noise_NKpsk0_25519_AESGCM_SHA256";

/// An ephemeral key and a tag. Neither message has a payload, because the first can be replayed.
type Message = [u8; 48];

/// Sent in place of the second message, so that a wrong ticket does not look like a bad network.
const REJECTION: Message = [0; 48];

/// Sent in place of the second message by a host with invitations. Trying the opening under each of their
/// keys would let any stranger cost the host a key exchange for each. Checking a hint costs one HMAC.
const HINT_REQUEST: Message = [1; 48];

/// What answered at an address is a host, and has another ticket.
#[derive(Debug, thiserror::Error)]
#[error("what answered is not this ticket's host")]
pub(crate) struct WrongHost;

impl WrongHost {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// A hint was sent at once, and the host did not ask for one. So it is with the open ticket of a host that has
/// invitations too: its record is a pointer like theirs, but the host takes the hint for a broken frame.
#[derive(Debug, thiserror::Error)]
#[error("the handshake failed, and is repeated without a hint")]
pub(crate) struct UnwantedHint;

impl UnwantedHint {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Says which invitation an opening is for, to whoever has its ticket. To anyone else it is random.
pub(crate) type Hint = [u8; 32];

/// Makes and checks the hints of one ticket.
pub(crate) struct HintKey(hmac::Key);

impl HintKey {
    pub fn new(ticket: &Ticket) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, &ticket.secret("handshake hint")))
    }

    pub fn fits(&self, opening: &[u8], hint: &Hint) -> bool {
        hmac::verify(&self.0, opening, hint).is_ok()
    }
}

/// The identities that a host answers as.
pub(crate) trait Identities {
    /// The one that needs no hint.
    fn open(&self) -> Option<Identity>;

    fn has_invitations(&self) -> bool;

    /// The invitation that `hint` names.
    fn invited(&self, opening: &[u8], hint: &Hint) -> Option<Identity>;
}

/// What a finished handshake has established.
#[derive(Clone, Copy)]
pub(crate) struct Handshake {
    pub ticket: Ticket,
    /// Whether the host asked for a hint.
    pub is_invitation: bool,
    /// Unique to this connection.
    pub hash: [u8; 32],
}

impl Handshake {
    fn of(state: HandshakeState, ticket: Ticket, is_invitation: bool) -> (HandshakeState, Self) {
        let hash = state.get_handshake_hash().try_into().expect("SHA-256 gives 32 bytes");
        (state, Self { ticket, is_invitation, hash })
    }
}

/// Whom a guest dials.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub ticket: Ticket,
    /// Whether the host is expected to ask for a hint. Sending it unasked saves a round trip.
    pub needs_hint: bool,
}

impl From<Ticket> for Target {
    fn from(ticket: Ticket) -> Self {
        Self { ticket, needs_hint: false }
    }
}

/// The guest's half. `binding` ties the handshake to the channel that it runs in.
pub(crate) async fn initiate(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    Target { ticket, needs_hint }: Target,
    binding: &[u8],
) -> io::Result<(HandshakeState, Handshake)> {
    let (psk, host) = (ticket.secret("noise psk"), ticket.key().to_montgomery().to_bytes());
    let state =
        builder(&psk, binding).and_then(|builder| builder.remote_public_key(&host)?.build_initiator());
    let mut state = state.map_err(io::Error::other)?;
    let opening = write(&mut state)?;
    let hint = hmac::sign(&HintKey::new(&ticket).0, &opening);
    let (unasked, if_asked) = hint.as_ref().split_at(if needs_hint { size_of::<Hint>() } else { 0 });
    let reply = exchange(stream, &[&opening, unasked].concat()).await;
    // The host may have hung up before its reply was read.
    if needs_hint && !matches!(reply, Ok(HINT_REQUEST | REJECTION)) {
        return Err(io::Error::other(UnwantedHint));
    }
    let mut reply: Message = reply?;
    let is_invitation = reply == HINT_REQUEST;
    if is_invitation {
        reply = exchange(stream, if_asked).await?;
    }
    if reply == REJECTION {
        return Err(io::Error::other(WrongHost));
    }
    // Any other reply, such as a captive portal's page, says nothing about the host: it is worth trying again.
    state
        .read_message(&reply, &mut [])
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "what answered is not an mcpwire host"))?;
    Ok(Handshake::of(state, ticket, is_invitation))
}

/// The host's half. It proves nothing about the guest until a later message decrypts.
pub(crate) async fn respond(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    identities: &impl Identities,
    binding: &[u8],
) -> io::Result<(HandshakeState, Handshake)> {
    let mut opening = REJECTION;
    stream.read_exact(&mut opening).await?;
    let mut accepted = identities.open().and_then(|identity| accept(&identity, &opening, binding));
    let is_invitation = accepted.is_none() && identities.has_invitations();
    if is_invitation {
        let hint = exchange(stream, &HINT_REQUEST).await?;
        accepted = identities.invited(&opening, &hint).and_then(|it| accept(&it, &opening, binding));
    }
    let Some((mut state, ticket)) = accepted else {
        send(stream, &REJECTION).await?;
        // Hanging up first could discard the rejection. A hint that was not asked for may still be unread.
        let _ = stream.read_exact(&mut [0; size_of::<Hint>() + 1]).await;
        return Err(io::ErrorKind::PermissionDenied.into());
    };
    send(stream, &write(&mut state)?).await?;
    Ok(Handshake::of(state, ticket, is_invitation))
}

/// `None` unless `opening` was made with the ticket of `identity`.
fn accept(identity: &Identity, opening: &Message, binding: &[u8]) -> Option<(HandshakeState, Ticket)> {
    let (psk, key) = (identity.ticket().secret("noise psk"), identity.noise_key());
    let mut state = builder(&psk, binding).ok()?.local_private_key(&key).ok()?.build_responder().ok()?;
    state.read_message(opening, &mut []).ok()?;
    Some((state, identity.ticket()))
}

async fn exchange<const N: usize>(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    message: &[u8],
) -> io::Result<[u8; N]> {
    send(stream, message).await?;
    let mut reply = [0; N];
    stream.read_exact(&mut reply).await?;
    Ok(reply)
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &[u8]) -> io::Result<()> {
    stream.write_all(message).await?;
    stream.flush().await
}

fn builder<'a>(psk: &'a [u8; 32], binding: &'a [u8]) -> Result<Builder<'a>, snow::Error> {
    Builder::new(PATTERN.parse()?).psk(0, psk)?.prologue(binding)
}

fn write(state: &mut HandshakeState) -> io::Result<Message> {
    let mut message = REJECTION;
    state.write_message(&[], &mut message).map_err(io::Error::other)?;
    Ok(message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::memory::{Duplex, duplex};

    impl Identities for Identity {
        fn open(&self) -> Option<Identity> {
            Some(self.clone())
        }

        fn has_invitations(&self) -> bool {
            false
        }

        fn invited(&self, _: &[u8], _: &Hint) -> Option<Identity> {
            None
        }
    }

    fn meet(ticket: Ticket, host: &Identity, bindings: [&[u8]; 2]) -> (io::Result<()>, io::Result<()>) {
        let (mut near, mut far) = duplex();
        smol::block_on(smol::future::zip(
            async move { initiate(&mut near, ticket.into(), bindings[0]).await.map(drop) },
            async move { respond(&mut far, host, bindings[1]).await.map(drop) },
        ))
    }

    #[test]
    fn the_handshake_holds_only_within_one_channel() {
        let host = Identity::generate();
        assert!(matches!(meet(host.ticket(), &host, [b"one", b"one"]), (Ok(()), Ok(()))));
        // A proxy that ends TLS has a different exporter on each side.
        let (guest, host) = meet(host.ticket(), &host, [b"one", b"two"]);
        assert!(WrongHost::caused(&guest.unwrap_err()) && host.is_err());
    }

    struct Invited(Identity);

    impl Identities for Invited {
        fn open(&self) -> Option<Identity> {
            None
        }

        fn has_invitations(&self) -> bool {
            true
        }

        fn invited(&self, opening: &[u8], hint: &Hint) -> Option<Identity> {
            HintKey::new(&self.0.ticket()).fits(opening, hint).then(|| self.0.clone())
        }
    }

    #[test]
    fn a_guest_that_knows_of_its_invitation_says_everything_before_it_hears_anything() {
        let host = Invited(Identity::generate());
        let target = Target { ticket: host.0.ticket(), needs_hint: true };
        let mut unanswered = Duplex(smol::io::empty(), Vec::new());
        assert!(smol::block_on(initiate(&mut unanswered, target, b"")).is_err());
        let mut said = Duplex(&unanswered.1[..], smol::io::sink());
        let (_, accepted) = smol::block_on(respond(&mut said, &host, b"")).unwrap();
        assert!(accepted.is_invitation);

        let (mut near, mut far) = duplex();
        let both = smol::future::zip(initiate(&mut near, target, b""), respond(&mut far, &host, b""));
        let (made, accepted) = smol::block_on(both);
        let (made, accepted) = (made.unwrap().1, accepted.unwrap().1);
        assert!(made.is_invitation && made.hash == accepted.hash);
    }

    #[test]
    fn a_ticket_holder_cannot_pose_as_the_host() {
        let ticket = Identity::generate().ticket();
        let (mut near, mut far) = duplex();
        let impostor = async {
            let (psk, key) = (ticket.secret("noise psk"), Identity::generate().noise_key());
            let builder = builder(&psk, b"").unwrap().local_private_key(&key).unwrap();
            let mut opening = REJECTION;
            far.read_exact(&mut opening).await.unwrap();
            assert!(builder.build_responder().unwrap().read_message(&opening, &mut []).is_err());
            far.write_all(&opening).await.unwrap();
        };
        let (guest, ()) =
            smol::block_on(smol::future::zip(initiate(&mut near, ticket.into(), b""), impostor));
        assert_eq!(guest.map(drop).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
