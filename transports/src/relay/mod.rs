//! The relay: it pairs a guest's TCP connection with one from its host, and copies ciphertext between them.

pub(crate) mod client;
pub(crate) mod server;

use std::io;

use ring::hmac;

/// What both a greeting and a hello start with. The last byte is the version.
const MAGIC: [u8; 8] = *b"mcpwire\x01";
pub(crate) const HELLO_LENGTH: usize = MAGIC.len() + 1 + 32 + 96;

/// A host's place at a relay: a blinded key, which says nothing about the ticket.
type Slot = [u8; 32];
type Nonce = [u8; 32];
/// What a relay sends to a waiting host: a call to answer, or [`STILL_HERE`].
type Call = [u8; 16];
const STILL_HERE: Call = [0; 16];
/// The status byte that is not a refusal.
const READY: u8 = 0;

/// A client's one message to a relay.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Hello {
    /// A host waits for calls. It proves itself with a signature, and a token with a MAC, of the nonce.
    Claim { slot: Slot, signature: [u8; 64], mac: [u8; 32] },
    /// A guest asks for its host.
    Call { slot: Slot },
    /// A host takes a call, on a new connection.
    Answer { call: Call },
}

/// Why a relay is of no use.
#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    /// No connection, or a broken one.
    #[error("it cannot be reached ({0})")]
    Unreachable(#[from] io::Error),
    /// Something else listens there.
    #[error("what listens there is not a relay of this release (start one with `mcpwire node --relay`)")]
    NotARelay,
    /// Nobody holds the slot.
    #[error("the host is not waiting there (it must share with the same --relay)")]
    NoHost,
    /// The token is missing or wrong.
    #[error("it wants the right --relay-token")]
    Token,
    /// The signature does not match the slot.
    #[error("it did not accept the host's signature")]
    Signature,
    /// A limit was reached.
    #[error("it has too many connections")]
    Busy,
}

impl RelayError {
    fn status(&self) -> u8 {
        match self {
            Self::NoHost => 1,
            Self::Token => 2,
            Self::Signature => 3,
            Self::Busy => 4,
            Self::Unreachable(_) | Self::NotARelay => u8::MAX,
        }
    }

    fn from_status(status: u8) -> Self {
        let refusals = [Self::NoHost, Self::Token, Self::Signature, Self::Busy];
        refusals.into_iter().find(|refusal| refusal.status() == status).unwrap_or(Self::NotARelay)
    }
}

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        let mut encoded = match self {
            Self::Claim { slot, signature, mac } => [&MAGIC[..], &[1], slot, signature, mac].concat(),
            Self::Call { slot } => [&MAGIC[..], &[2], slot].concat(),
            Self::Answer { call } => [&MAGIC[..], &[3], call].concat(),
        };
        encoded.resize(HELLO_LENGTH, 0);
        encoded
    }

    pub fn decode(encoded: &[u8]) -> Option<Self> {
        let (kind, body) = encoded.strip_prefix(&MAGIC)?.split_first()?;
        let (slot, rest) = body.split_first_chunk()?;
        let (signature, mac) = rest.split_first_chunk()?;
        match kind {
            1 => Some(Self::Claim { slot: *slot, signature: *signature, mac: mac.try_into().ok()? }),
            2 => Some(Self::Call { slot: *slot }),
            3 => Some(Self::Answer { call: *body.first_chunk()? }),
            _ => None,
        }
    }
}

/// What a claim signs, and what its MAC covers.
fn challenge(nonce: &Nonce, slot: &Slot) -> Vec<u8> {
    [&MAGIC[..], nonce, slot].concat()
}

fn token_key(token: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes())
}
