//! What a relay and its clients say to each other. `docs/how-it-works/protocol.md` lists the layouts.

/// One ticket's place at a relay: a blinded key, which says nothing about the ticket.
pub(crate) type Slot = [u8; 32];
/// Known only to the relay and the host that is to answer.
pub(crate) type CallId = [u8; 16];
/// Equal for calls from one network, and otherwise meaningless.
pub(crate) type Source = u64;
/// One side's SPAKE2 message.
pub(crate) type PakeShare = [u8; 33];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Message {
    /// A host opens its registration, at the relay that it knows by `name`. With a token, it starts SPAKE2.
    Register { share: Option<PakeShare>, name: String },
    /// The relay's half of SPAKE2.
    TokenChallenge(PakeShare),
    /// The host shows that it got the same key from SPAKE2.
    TokenProof([u8; 32]),
    /// The host takes the calls to `slot` that are signed under `caller_key`.
    Claim { slot: Slot, caller_key: [u8; 32], signature: [u8; 64] },
    /// The host takes no more calls to this slot.
    Release(Slot),
    /// The host asks for `Ready`, which also says that everything before was accepted.
    Ping,
    /// A guest asks for its host.
    Call { slot: Slot, signature: [u8; 64] },
    /// The relay tells the host of a call.
    Incoming { id: CallId, slot: Slot, source: Source },
    /// The host takes a call, on a new connection.
    Answer(CallId),
    /// The relay agrees.
    Ready,
    /// The relay does not, and hangs up.
    Refused(Refusal),
}

/// Why a relay said no.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Nobody holds the slot.
    #[error("the host is not registered there (it must share with the same --relay)")]
    NoHost = 1,
    /// The token is missing or wrong.
    #[error("it requires the right --relay-token")]
    Token,
    /// A claim or a call is not signed with the right key, or not for this connection.
    #[error("it did not accept our signature")]
    Signature,
    /// A limit was reached.
    #[error("it has too many connections")]
    Busy,
    /// The relay has a list of its names, and was dialled by another.
    #[error("it does not accept that name: use one of those in its --relay-name")]
    Name,
    /// This address has guessed at the token too often.
    #[error("it has had too many wrong tokens from this address: check --relay-token, and wait a minute")]
    TooManyGuesses,
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let join = |kind: u8, fields: &[&[u8]]| [&[kind], &*fields.concat()].concat();
        match self {
            Self::Register { share: None, name } => join(1, &[name.as_bytes()]),
            Self::Register { share: Some(share), name } => join(2, &[share, name.as_bytes()]),
            Self::TokenChallenge(share) => join(3, &[share]),
            Self::TokenProof(mac) => join(4, &[mac]),
            Self::Claim { slot, caller_key, signature } => join(5, &[slot, caller_key, signature]),
            Self::Release(slot) => join(6, &[slot]),
            Self::Ping => vec![7],
            Self::Call { slot, signature } => join(8, &[slot, signature]),
            Self::Incoming { id, slot, source } => join(9, &[id, slot, &source.to_be_bytes()]),
            Self::Answer(id) => join(10, &[id]),
            Self::Ready => vec![11],
            Self::Refused(refusal) => vec![12, *refusal as u8],
        }
    }

    /// Bytes after the fields of a message without a name are left for later releases to use.
    pub fn decode(mut encoded: &[u8]) -> Option<Self> {
        let body = &mut encoded;
        let text = |rest: &[u8]| String::from_utf8(rest.into()).ok();
        Some(match take(body)? {
            [1] => Self::Register { share: None, name: text(body)? },
            [2] => Self::Register { share: Some(take(body)?), name: text(body)? },
            [3] => Self::TokenChallenge(take(body)?),
            [4] => Self::TokenProof(take(body)?),
            [5] => Self::Claim { slot: take(body)?, caller_key: take(body)?, signature: take(body)? },
            [6] => Self::Release(take(body)?),
            [7] => Self::Ping,
            [8] => Self::Call { slot: take(body)?, signature: take(body)? },
            [9] => {
                Self::Incoming { id: take(body)?, slot: take(body)?, source: u64::from_be_bytes(take(body)?) }
            }
            [10] => Self::Answer(take(body)?),
            [11] => Self::Ready,
            [12] => Self::Refused(Refusal::decode(take(body)?)?),
            _ => return None,
        })
    }
}

impl Refusal {
    fn decode([code]: [u8; 1]) -> Option<Self> {
        let all = [Self::NoHost, Self::Token, Self::Signature, Self::Busy, Self::Name, Self::TooManyGuesses];
        all.into_iter().find(|refusal| *refusal as u8 == code)
    }
}

fn take<const N: usize>(body: &mut &[u8]) -> Option<[u8; N]> {
    body.split_off(..N)?.try_into().ok()
}

/// What a host signs to claim a slot. It names the relay twice: as the host dialled it, and by the `binding`
/// that only this connection to it has. So a relay can do nothing with the signature at another.
pub(super) fn claim_challenge(binding: &[u8], name: &str, slot: &Slot, caller_key: &[u8; 32]) -> Vec<u8> {
    [b"mcpwire relay claim", binding, slot, caller_key, name.as_bytes()].concat()
}

/// What a guest signs to show that it holds the ticket, and has not merely seen the slot.
pub(super) fn call_challenge(binding: &[u8], slot: &Slot) -> Vec<u8> {
    [b"mcpwire relay call", binding, slot].concat()
}
