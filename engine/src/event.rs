//! What goes into the engine, and what comes out.

use bytes::Bytes;

use crate::approval::{Answer, Approval, ApprovalId};
use crate::policy::Definitions;
use crate::record::{Ending, GuestId, Record, Side};

/// Something that happened outside the engine.
#[derive(Clone, Debug)]
pub enum Event {
    /// A client wants in. The answer is [`Action::Open`] or [`Action::Close`].
    Arrived {
        /// A number that no guest has had before.
        guest: GuestId,
        /// A short name for its session.
        fingerprint: String,
        /// How it is connected.
        path: String,
    },
    /// Something happened to one guest, or to its server.
    Guest(GuestId, GuestEvent),
    /// The operator answered an [`Action::Prompt`].
    Answered(ApprovalId, Answer),
    /// There is nobody to ask any more, so every call that needs approval is denied.
    OperatorLeft,
    /// Refuse new guests, or admit them again.
    Lock(bool),
    /// End everything.
    Stop(Ending),
    /// The time given by [`Engine::poll_timeout`](crate::Engine::poll_timeout) has come.
    Timeout,
}

/// Something that happened to one guest, or to its server.
#[derive(Clone, Debug)]
pub enum GuestEvent {
    /// Bytes from one side, cut anywhere.
    Bytes(Side, Bytes),
    /// Bytes from the server's stderr, cut anywhere.
    Stderr(Bytes),
    /// The client will send no more, but still reads its answers.
    ClientFinished,
    /// The client is gone, for this reason.
    ClientLeft(String),
    /// The link is up by this path, or has fallen silent (`None`) and may come back.
    Path(Option<String>),
    /// The operator wants this guest gone.
    Disconnect,
    /// The host has admitted us. Only [`Role::Join`](crate::Role::Join) waits for this.
    Connected {
        /// The host's limit on one message.
        max_message: usize,
    },
    /// The server has ended or could not be reached, and all its output has been handed in.
    ServerEnded(Loss),
}

/// How a server was lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// The cause in words, as in `server exited with status 3`.
    pub cause: String,
    /// Set if trying again would be of no use.
    pub ending: Option<Ending>,
}

impl Loss {
    /// A loss that a new connection might make good.
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ending: None }
    }
}

/// Something for the caller to do. Bytes are always whole lines.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Write these bytes to that side.
    Forward {
        /// Whose connection.
        guest: GuestId,
        /// Which end of it.
        to: Side,
        /// The message.
        bytes: Bytes,
    },
    /// A message was stopped or cannot be answered: write our error to the side that waits.
    Block {
        /// Whose connection.
        guest: GuestId,
        /// Which end of it.
        to: Side,
        /// The error response.
        bytes: Bytes,
    },
    /// Write this message, from which secrets were removed, to the client.
    Redact {
        /// Whose client.
        guest: GuestId,
        /// The message.
        bytes: Bytes,
    },
    /// Ask the operator, and report back with [`Event::Answered`].
    Prompt(Approval),
    /// Close one side, after writing what was queued for it. Closing the server is reported back
    /// with [`GuestEvent::ServerEnded`].
    Close {
        /// Whose connection.
        guest: GuestId,
        /// Which end of it.
        side: Side,
        /// Why.
        reason: Closure,
    },
    /// Take back a prompt that was not answered.
    Withdraw(ApprovalId),
    /// Start this guest's server, or dial its host.
    Open(GuestId),
    /// Store these accepted tool definitions, in place of those stored before.
    SavePins(Definitions),
    /// Hand this to whatever keeps or shows the record.
    Record(Record),
    /// Everything has ended. This is the last action.
    Exit(Ending),
}

/// Why a connection is closed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Closure {
    /// Everything is ending.
    #[error("{0}")]
    Ended(Ending),
    /// The share has as many guests as it may.
    #[error("the share is full")]
    Full,
    /// The share admits no new guests.
    #[error("the share is locked")]
    Locked,
    /// The operator disconnected this guest.
    #[error("disconnected by the host")]
    Disconnected,
    /// This guest was silent, and another needed its place.
    #[error("silent, and its place was needed")]
    Evicted,
    /// This guest's server ended.
    #[error("{0}")]
    ServerEnded(String),
    /// This guest's client has left.
    #[error("{0}")]
    ClientLeft(String),
}
