//! What happened, as one stream of typed records that every log and screen reads.
//!
//! Text in a record comes from peers and servers as it arrived: a reader masks secrets in it, and
//! escapes it for wherever it is shown.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::redact::Findings;

/// One client and the server process that serves it. The caller picks the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GuestId(pub u64);

/// One end of an MCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The agent's end.
    Client,
    /// The end that has the tools.
    Server,
}

impl Side {
    /// The opposite end.
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// When, since the Unix epoch.
    pub at: Duration,
    /// The guest that it concerns, if one.
    pub guest: Option<GuestId>,
    /// What happened.
    pub fact: Fact,
}

/// The things that can happen.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// A message was judged, or made.
    Message(Message),
    /// A guest was admitted.
    GuestJoined {
        /// A short name for its session, such as `b7fe859d`. Empty for a local client.
        fingerprint: String,
        /// How it is connected, such as `direct 192.0.2.7:4011` or `stdio`.
        path: String,
    },
    /// A guest is now reached another way, or has fallen silent (`None`) and may come back.
    PathChanged(Option<String>),
    /// A guest's round trip was measured. This is for live displays, and is not worth storing.
    RoundTrip(Duration),
    /// A guest's session ended, for this reason.
    GuestLeft(String),
    /// A guest was not admitted, for this reason.
    GuestRefused(String),
    /// The server wrote a line, given without its ending, that is no protocol message.
    ServerOutput(Stream, Bytes),
    /// The server process ended, as in `server exited with status 3`.
    ServerEnded(String),
    /// The sandbox refused a connection.
    ConnectionRefused {
        /// The host and port that the server asked for.
        target: String,
        /// Why not.
        reason: String,
    },
    /// Something that the operator should know. It may hold several lines.
    Notice(Severity, String),
    /// Everything has ended. This is the last record.
    Ended(Ending, Totals),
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
    /// Its id, as JSON.
    pub id: Option<String>,
    /// Its method. A response has that of its request.
    pub method: Option<Arc<str>>,
    /// The tool, for a tool call and its response.
    pub tool: Option<Arc<str>>,
    /// The line as it arrived, before any redaction, with its ending. Empty if it was too large.
    pub payload: Bytes,
    /// The length of the line.
    pub size: usize,
    /// Where a request's arguments stand in `payload`: a call's `arguments`, otherwise `params`.
    pub arguments: Option<Range<usize>>,
    /// What we did with it.
    pub verdict: Verdict,
    /// Whether it used up one call of the budget. Later rounds of the same call do not.
    pub counted: bool,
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

/// How a request fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has a result.
    Ok,
    /// It has a result with `isError`.
    ToolError,
    /// It has a JSON-RPC error with this code.
    Error(i64),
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
        /// The rule that stopped it, such as `allow`, `deny`, `confirm` or `max-calls`.
        rule: &'static str,
        /// The cause in words.
        reason: String,
    },
    /// It is one of our own, or the answer to one.
    Own,
}

/// Why everything ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The time limit passed.
    Expired,
    /// The call budget was spent.
    BudgetSpent,
    /// The process received SIGINT.
    Interrupted,
    /// The process received SIGTERM, SIGHUP or SIGQUIT.
    Terminated,
    /// The operator asked for it.
    Operator,
    /// The local client closed the connection.
    ClientLeft,
    /// The server or the link to it is gone for good, for this reason.
    ServerGone(String),
}

impl Ending {
    /// A short, stable name for logs.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Expired => "ttl",
            Self::BudgetSpent => "max-calls",
            Self::Interrupted => "sigint",
            Self::Terminated => "sigterm",
            Self::Operator => "user",
            Self::ClientLeft => "eof",
            Self::ServerGone(_) => "server",
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Expired => "the time limit expired",
            Self::BudgetSpent => "the call budget was spent",
            Self::Interrupted | Self::Terminated => "stopped by a signal",
            Self::Operator => "stopped by the operator",
            Self::ClientLeft => "the client closed the connection",
            Self::ServerGone(cause) => cause,
        })
    }
}

/// Counts over the engine's whole life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// How long it ran.
    pub duration: Duration,
    /// Tool calls forwarded, which is what the budget counts.
    pub calls: u64,
    /// Requests refused.
    pub blocked: u64,
    /// Secrets replaced.
    pub redactions: u64,
    /// Guests admitted.
    pub guests: u64,
}
