//! The handshake: the guest proves that it has the ticket, and the host that it has the ticket's secret key.

use std::io;

use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use snow::{Builder, HandshakeState};

use crate::{Identity, Ticket};

/// AES-GCM because TCP and the relay go on to encrypt every byte with it, at twice ChaCha20's speed.
const PATTERN: &str = "Noise_NKpsk0_25519_AESGCM_SHA256";

/// An ephemeral key and a tag. Neither message has a payload, because the first can be replayed.
type Message = [u8; 48];

/// Sent in place of the second message, so that a wrong ticket does not look like a bad network.
const REJECTION: Message = [0; 48];

/// What answered at an address is a host, and has another ticket.
#[derive(Debug, thiserror::Error)]
#[error("what answered is not this ticket's host")]
pub(crate) struct WrongHost;

impl WrongHost {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// The guest's half. `binding` ties the handshake to the channel that it runs in.
pub(crate) async fn initiate(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    ticket: &Ticket,
    binding: &[u8],
) -> io::Result<HandshakeState> {
    let (psk, host) = (ticket.secret("noise psk"), ticket.key().to_montgomery().to_bytes());
    let state =
        builder(&psk, binding).and_then(|builder| builder.remote_public_key(&host)?.build_initiator());
    let mut state = state.map_err(io::Error::other)?;
    send(stream, &write(&mut state)?).await?;
    let mut reply = REJECTION;
    stream.read_exact(&mut reply).await?;
    if reply == REJECTION {
        return Err(io::Error::other(WrongHost));
    }
    // Any other reply, such as a captive portal's page, says nothing about the host: it is worth trying again.
    state
        .read_message(&reply, &mut [])
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "what answered is not an mcpwire host"))?;
    Ok(state)
}

/// The host's half. It proves nothing about the guest until a later message decrypts.
pub(crate) async fn respond(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    identity: &Identity,
    binding: &[u8],
) -> io::Result<HandshakeState> {
    let mut opening = REJECTION;
    stream.read_exact(&mut opening).await?;
    let (psk, key) = (identity.ticket().secret("noise psk"), identity.noise_key());
    let state = builder(&psk, binding).and_then(|builder| builder.local_private_key(&key)?.build_responder());
    let mut state = state.map_err(io::Error::other)?;
    if let Err(error) = state.read_message(&opening, &mut []) {
        send(stream, &REJECTION).await?;
        // Hanging up first could discard the rejection.
        let _ = stream.read(&mut [0]).await;
        return Err(io::Error::other(error));
    }
    send(stream, &write(&mut state)?).await?;
    Ok(state)
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &Message) -> io::Result<()> {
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
    use crate::transport::memory::duplex;

    fn meet(ticket: Ticket, host: &Identity, bindings: [&[u8]; 2]) -> (io::Result<()>, io::Result<()>) {
        let (mut near, mut far) = duplex();
        smol::block_on(smol::future::zip(
            async move { initiate(&mut near, &ticket, bindings[0]).await.map(drop) },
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
        let (guest, ()) = smol::block_on(smol::future::zip(initiate(&mut near, &ticket, b""), impostor));
        assert_eq!(guest.unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
