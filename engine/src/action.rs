//! What comes out of the engine.

use std::sync::Arc;

use bytes::Bytes;

use crate::reason::{CloseReason, ExitReason};
use crate::record::{CallId, ConnectionId, Record};
use crate::rules::{Definitions, Device, Principal, Usage};
use crate::wire::{Id, Side};

/// Something for the caller to do.
#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::large_enum_variant,
    reason = "every message has a record, so boxing would cost more than moving"
)]
pub enum Action {
    /// Write this message, which the rules allow.
    Forward(Outgoing),
    /// Write this error response, in place of a message that was refused or can no longer be answered.
    Block(Outgoing),
    /// Write this message, from which secrets were removed.
    Redact(Outgoing),
    /// Ask the operator, and report back with [`Event::Answered`](crate::Event::Answered).
    Prompt(Approval),
    /// Close one side, after writing what was queued for it. Closing the server is reported back with
    /// [`ConnectionEvent::ServerEnded`](crate::ConnectionEvent::ServerEnded).
    Close {
        /// Which connection.
        connection: ConnectionId,
        /// Which end of it.
        side: Side,
        /// Why.
        reason: CloseReason,
    },
    /// Take back a prompt that was not answered.
    Withdraw(ApprovalId),
    /// Start this connection's server, or dial its host.
    Open {
        /// Which connection.
        connection: ConnectionId,
        /// The server's name in the grant.
        server: Arc<str>,
    },
    /// Store this before taking the next action. Report a failure with
    /// [`Event::SaveFailed`](crate::Event::SaveFailed).
    Save(Save),
    /// Hand this to whatever keeps or shows the record.
    Record(Record),
    /// Everything has ended. This is the last action.
    Exit(ExitReason),
}

/// One message to write.
#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    /// Which connection.
    pub connection: ConnectionId,
    /// Which end of it.
    pub to: Side,
    /// Which message it is, so that a transport can route it without reading it.
    pub label: Label,
    /// The message as one line, with its line feed.
    pub bytes: Bytes,
}

/// Which message an [`Outgoing`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Label {
    /// A request with this id, which belongs to that call in the record.
    Request(Id, CallId),
    /// The response to the request with this id, which belongs to that call in the record.
    Response(Id, CallId),
    /// Anything else: a notification, an error that answers no known request, or a line passed on unread.
    Other,
}

/// Names one prompt. No number is used twice, so a late answer cannot approve another call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApprovalId(pub u64);

/// A call that waits for the operator's answer. Drop it once it is answered or withdrawn: while too many are
/// alive, further calls are denied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    /// What to name in the answer.
    pub id: ApprovalId,
    /// Who asks.
    pub connection: ConnectionId,
    /// The [name](crate::rules::Grant::name) of that connection's principal.
    pub guest: Option<Arc<str>>,
    /// The name of that connection's server.
    pub server: Arc<str>,
    /// The tool to be called.
    pub tool: Arc<str>,
    /// All of its arguments, unmasked, as the valid JSON that the server would get.
    pub arguments: Bytes,
}

/// State that has to outlive the process.
#[derive(Clone, Debug, PartialEq)]
pub enum Save {
    /// Definitions that were accepted. Each replaces what is stored under its name, and the rest stay.
    Pins {
        /// Whose definitions.
        server: Arc<str>,
        /// The ones that are new or have changed.
        accepted: Definitions,
    },
    /// A client from which a definition was hidden. Servers can show each client something else, so whoever updates
    /// the pins should ask as this client did. No rule depends on it, so a failure to store it need not be reported.
    PinClient {
        /// Whose definitions.
        server: Arc<str>,
        /// Its `protocolVersion`, `capabilities` and `clientInfo`, and whether it is `stateless`.
        client: serde_json::Value,
    },
    /// What a principal has used, with the call that is about to be forwarded. See [`Grant::usage`](crate::rules::Grant::usage).
    Usage(Principal, Usage),
    /// A device that is bound to a principal from now on. Its client is welcomed only once this is stored.
    Device(Principal, Device),
    /// How many clients a principal now has. Like its usage, this is saved only if its grant asks for that.
    Presence(Principal, usize),
    /// Whether new connections are refused.
    Lock(bool),
}
