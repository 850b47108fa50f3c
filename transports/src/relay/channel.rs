//! The encrypted start of each connection to a relay.
//!
//! The handshake is anonymous. It hides slots and call ids from the network, and yields a value that only the
//! two ends of this connection share, which every signature and token proof then covers.

use std::io;

use smol::io::{AsyncReadExt, AsyncWriteExt};
use snow::{Builder, HandshakeState, TransportState};

use super::message::Message;
use super::{RelayError, VERSION};
use crate::connector::Stream;

/// What each end starts with. The last byte is the version, and every release can read this far.
pub(super) const GREETING: [u8; 8] = [b'm', b'c', b'p', b'w', b'i', b'r', b'e', VERSION];
const PATTERN: &str = "Noise_NN_25519_AESGCM_SHA256";
/// The client's key, and then the relay's with a tag.
const OPENING: usize = 32;
const REPLY: usize = 48;
const LENGTH: usize = 2;
const MAX_RECORD: usize = 512;

/// Sending and receiving can be cancelled and tried again without losing a byte.
pub(super) struct Channel {
    stream: Stream,
    cipher: TransportState,
    /// The handshake's hash.
    pub binding: Vec<u8>,
    partial: Vec<u8>,
    unwritten: Vec<u8>,
}

impl Channel {
    /// A client's end.
    pub async fn initiate(mut stream: Stream) -> Result<Self, RelayError> {
        let mut state = builder().and_then(Builder::build_initiator).map_err(io::Error::other)?;
        write_handshake(&mut stream, &mut state).await?;
        read_handshake(&mut stream, &mut state, &mut [0; REPLY]).await?;
        Self::new(stream, state)
    }

    /// The relay's end. A client of another version is told ours.
    pub async fn respond(mut stream: Stream) -> Result<Self, RelayError> {
        let mut state = builder().and_then(Builder::build_responder).map_err(io::Error::other)?;
        let opening = read_handshake(&mut stream, &mut state, &mut [0; OPENING]).await;
        if let Err(RelayError::Version(_)) = opening {
            stream.write_all(&GREETING).await?;
            stream.flush().await?;
            // Hanging up with bytes unread could discard the greeting.
            smol::io::copy(&mut stream.take(MAX_RECORD as u64), smol::io::sink()).await?;
            return Err(RelayError::NotARelay);
        }
        opening?;
        write_handshake(&mut stream, &mut state).await?;
        Self::new(stream, state)
    }

    fn new(stream: Stream, state: HandshakeState) -> Result<Self, RelayError> {
        let binding = state.get_handshake_hash().to_vec();
        let cipher = state.into_transport_mode().map_err(io::Error::other)?;
        Ok(Self { stream, cipher, binding, partial: Vec::new(), unwritten: Vec::new() })
    }

    /// Adds `message` to what the next [`send`](Self::send) writes.
    pub fn queue(&mut self, message: &Message) -> io::Result<()> {
        let mut record = [0; MAX_RECORD];
        let length = self.cipher.write_message(&message.encode(), &mut record).map_err(io::Error::other)?;
        self.unwritten.extend((length as u16).to_be_bytes());
        self.unwritten.extend(&record[..length]);
        Ok(())
    }

    pub async fn send(&mut self, message: &Message) -> io::Result<()> {
        self.queue(message)?;
        while !self.unwritten.is_empty() {
            match self.stream.write(&self.unwritten).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.unwritten.drain(..count),
            };
        }
        self.stream.flush().await
    }

    /// The next message. A refusal is an error.
    pub async fn receive(&mut self) -> Result<Message, RelayError> {
        // A peer that never pauses must not keep other tasks waiting.
        smol::future::yield_now().await;
        self.fill(LENGTH).await?;
        let length = usize::from(u16::from_be_bytes([self.partial[0], self.partial[1]]));
        if length > MAX_RECORD {
            return Err(RelayError::NotARelay);
        }
        self.fill(LENGTH + length).await?;
        let (record, mut plain) = (std::mem::take(&mut self.partial), [0; MAX_RECORD]);
        let length = self.cipher.read_message(&record[LENGTH..], &mut plain).ok();
        match length.and_then(|length| Message::decode(&plain[..length])) {
            Some(Message::Refused(refusal)) => Err(refusal.into()),
            message => message.ok_or(RelayError::NotARelay),
        }
    }

    /// The connection itself, once the relay has spliced it.
    pub fn into_stream(self) -> Stream {
        self.stream
    }

    /// Reads no further than `length`, since the session's bytes follow the last message.
    async fn fill(&mut self, length: usize) -> io::Result<()> {
        let mut buffer = [0; MAX_RECORD];
        while self.partial.len() < length {
            match self.stream.read(&mut buffer[..length - self.partial.len()]).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.partial.extend(&buffer[..count]),
            }
        }
        Ok(())
    }
}

fn builder() -> Result<Builder<'static>, snow::Error> {
    Builder::new(PATTERN.parse()?).prologue(&GREETING)
}

async fn write_handshake(stream: &mut Stream, state: &mut HandshakeState) -> io::Result<()> {
    let mut message = [0; REPLY];
    let length = state.write_message(&[], &mut message).map_err(io::Error::other)?;
    stream.write_all(&[&GREETING, &message[..length]].concat()).await?;
    stream.flush().await
}

async fn read_handshake(
    stream: &mut Stream,
    state: &mut HandshakeState,
    message: &mut [u8],
) -> Result<(), RelayError> {
    let mut greeting = [0; GREETING.len()];
    stream.read_exact(&mut greeting).await?;
    match greeting {
        GREETING => stream.read_exact(message).await?,
        [name @ .., version] if GREETING.starts_with(&name) => return Err(RelayError::Version(version)),
        _ => return Err(RelayError::NotARelay),
    }
    state.read_message(message, &mut []).map(drop).map_err(|_| RelayError::NotARelay)
}
