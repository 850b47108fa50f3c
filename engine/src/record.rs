//! What happened, as one stream of typed records that every log and screen reads.
//!
//! Text in a record comes from peers and servers as it arrived: a reader masks secrets in it, and
//! escapes it for wherever it is shown.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use crate::reason::{CloseReason, ExitReason, UpstreamError};
use crate::redact::Findings;
pub use crate::wire::Outcome;
use crate::wire::Side;
use crate::wire::message::Method;

/// One client and the server that serves it. Connections are numbered from 1, in the order of their admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// One request, with everything that belongs to it: its response, its cancellation, and the later rounds of a call
/// that the server asked to see again. No number is used twice in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Something that happened.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// When, since the Unix epoch.
    pub at: Duration,
    /// The connection that it concerns, if one.
    pub connection: Option<ConnectionId>,
    /// The [name](crate::rules::Grant::name) of that connection's principal, or of the one that was refused.
    pub guest: Option<Arc<str>>,
    /// The name of that connection's server.
    pub server: Option<Arc<str>>,
    /// What happened.
    pub kind: RecordKind,
}

impl Record {
    /// A record that concerns no one connection.
    pub fn new(at: Duration, kind: RecordKind) -> Self {
        Self { at, connection: None, guest: None, server: None, kind }
    }
}

/// The things that can happen.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every record is a message, which a box would only slow")]
pub enum RecordKind {
    /// A message was judged, or made.
    Message(Message),
    /// A connection was admitted.
    Opened {
        /// A short name for its session, such as `b7fe859d`. Empty for a local client.
        fingerprint: String,
        /// How it is connected, such as `direct 192.0.2.7:4011` or `stdio`.
        path: String,
    },
    /// A connection now takes another path, or has fallen silent (`None`) and may come back.
    PathChanged(Option<String>),
    /// A connection's round trip was measured. This is for live displays, and is not worth storing.
    RoundTrip(Duration),
    /// A connection was closed.
    Closed(CloseReason),
    /// A client was not admitted.
    Refused {
        /// A short name for its session.
        fingerprint: String,
        /// How it came.
        path: String,
        /// Why not.
        reason: CloseReason,
    },
    /// The server wrote a line, given without its ending, that is no protocol message.
    ServerOutput(Stream, Bytes),
    /// The server ended, or the link to it did.
    ServerEnded(UpstreamError),
    /// The sandbox kept a server from connecting somewhere.
    EgressRefused {
        /// The host and port that the server asked for.
        target: String,
        /// Why not.
        reason: String,
    },
    /// One side caused more records than its ration allows, and these were only counted.
    Omitted(Omitted),
    /// Something that the operator should know. It may hold several lines.
    Notice(Severity, String),
    /// Everything has ended, after running for this long. This is the last record.
    Ended(ExitReason, Duration),
}

/// Counts of what was left out of the record. A forwarded call never is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Omitted {
    /// The side that caused it.
    pub from: Side,
    /// How many records there would have been.
    pub events: u64,
    /// How many of those were of something that was blocked.
    pub blocked: u64,
    /// How many secrets were redacted in them.
    pub redactions: u32,
    /// Their size.
    pub bytes: u64,
}

/// A process's output stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How much a notice matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// All is well.
    Info,
    /// Something may need the operator's attention.
    Warning,
}

/// One line of the protocol, and what became of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The side that sent it or, for one of our own, the side that we spoke for.
    pub from: Side,
    /// What sort of message it is.
    pub kind: MessageKind,
    /// The call that it belongs to. `None` for a notification, and for a line that belongs to no known request.
    pub call: Option<CallId>,
    /// Its id, as JSON.
    pub id: Option<String>,
    /// Its method. A response has that of its request.
    pub method: Option<Arc<str>>,
    /// The tool, for a tool call, its response, and any response about the task that it started.
    pub tool: Option<Arc<str>>,
    /// The line as it arrived, before any redaction, with its ending. Empty if it was too large.
    pub payload: Bytes,
    /// What the client was given in its place, if anything was redacted or hidden.
    pub delivered: Option<Bytes>,
    /// Set if redaction found nothing anywhere in `payload`, to what it looked for.
    pub cleared_by: Option<crate::redact::Coverage>,
    /// The length of the line.
    pub size: usize,
    /// Where a request's arguments stand in `payload`: a call's `arguments`, otherwise `params`.
    pub arguments: Option<Range<usize>>,
    /// What we did with it.
    pub verdict: Verdict,
    /// For an error response of ours, why the message that it stands in for was blocked.
    pub refusal: Option<Cause>,
    /// Whether it used up one call of the budget. Later rounds of the same call do not.
    pub counted: bool,
    /// Whether it tells of a task's failure that an earlier response has told of.
    pub repeated: bool,
    /// For a call that needed approval, who gave or refused it. The verdict says which.
    pub decided_by: Option<Decider>,
}

impl Message {
    /// Whether it is a client's request that has a server do something, and was passed on, or the response to one.
    /// A handshake, a ping or a listing is not.
    pub fn is_forwarded_call(&self) -> bool {
        let was_passed_on = self.from == Side::Client && self.verdict == Verdict::Forwarded;
        let is_of_client = match self.kind {
            MessageKind::Request => was_passed_on,
            // A server may act on a request that lacks its id.
            MessageKind::Notification => {
                was_passed_on
                    && self.method.as_deref().is_some_and(|name| !name.starts_with("notifications/"))
            }
            MessageKind::Response { .. } => self.from == Side::Server && self.refusal.is_none(),
            MessageKind::Unreadable => false,
        };
        self.counted || is_of_client && self.method.as_deref().is_some_and(Method::is_call)
    }
}

/// Who decided about a call that needed approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decider {
    /// The operator, at a prompt.
    Operator,
    /// The operator, by answering "always" about an earlier call of this tool.
    Always,
    /// The client's user, in a form.
    Client,
    /// Nobody could be asked, so it was denied.
    Nobody,
}

impl Decider {
    /// A short, stable name for logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Always => "always",
            Self::Client => "client",
            Self::Nobody => "nobody",
        }
    }
}

/// The sorts of message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// It awaits a response.
    Request,
    /// It awaits nothing.
    Notification,
    /// It answers a request.
    Response {
        /// How the request fared.
        outcome: Outcome,
        /// The time since its request arrived, if that is known.
        latency: Option<Duration>,
        /// How many entries the client was given, if it answers a listing.
        listed: Option<usize>,
    },
    /// It could not be read as one message.
    Unreadable,
}

/// What we did with a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It was passed on.
    Forwarded,
    /// It was passed on without these secrets.
    Redacted(Findings),
    /// It was not passed on. For a request, our error follows as a record of its own.
    Blocked {
        /// What stopped it.
        cause: Cause,
        /// The same in words.
        reason: String,
    },
    /// It is one of our own, or the answer to one.
    Own,
}

/// Why a message was blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The tool or method is not on the allow list.
    Allow,
    /// The tool is on the deny list.
    Deny,
    /// The tool does not declare that it is read-only.
    ReadOnly,
    /// The definition is not the pinned one.
    Pin,
    /// The resource is not allowed.
    AllowResource,
    /// The prompt is not allowed.
    AllowPrompt,
    /// The task is not this principal's.
    Task,
    /// Roots do not cross.
    Roots,
    /// The server may not use the client's model.
    Sampling,
    /// The message holds the redaction marker.
    Marker,
    /// The [`Rule`](crate::rules::Rule) of this name refused the call.
    Rule(&'static str),
    /// The call was not approved.
    Confirm,
    /// The call budget is spent.
    MaxCalls,
    /// The call is over the rate.
    Rate,
    /// The message is too large.
    MaxMessage,
    /// Too many requests are waiting.
    Busy,
    /// The record takes no more, or no more of this guest's, and no call may run unrecorded.
    Unrecorded,
    /// The client's message is malformed or ambiguous.
    Malformed,
    /// The response answers nothing that was asked.
    Unasked,
    /// The answer could not be read.
    Unreadable,
    /// The server's definitions could not be listed.
    Unlisted,
    /// The client cancelled the request while it was held.
    Cancelled,
    /// The server, the link or the run ended first.
    Ended,
}

impl Cause {
    /// A short, stable name for logs. For a rule it is the name of its flag.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::ReadOnly => "read-only",
            Self::Pin => "pin",
            Self::AllowResource => "allow-resource",
            Self::AllowPrompt => "allow-prompt",
            Self::Task => "task",
            Self::Roots => "roots",
            Self::Sampling => "sampling",
            Self::Marker => "marker",
            Self::Rule(name) => name,
            Self::Confirm => "confirm",
            Self::MaxCalls => "max-calls",
            Self::Rate => "rate",
            Self::MaxMessage => "max-message",
            Self::Busy => "busy",
            Self::Unrecorded => "unrecorded",
            Self::Malformed => "malformed",
            Self::Unasked => "unasked",
            Self::Unreadable => "unreadable",
            Self::Unlisted => "unlisted",
            Self::Cancelled => "cancelled",
            Self::Ended => "ended",
        }
    }
}
