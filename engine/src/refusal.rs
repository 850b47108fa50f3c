//! Every error that we answer with, its code and its text.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::reason::{CloseReason, ExitReason};
use crate::record::{Cause, Verdict};
use crate::redact::MARKER;
use crate::wire::json::JsonError;
use crate::wire::message::strict::Ambiguity;

/// The code of [`Refusal::Gone`].
pub(crate) const GONE: i64 = -31006;
/// Bytes sent of the operator's reason for a denial.
const MAX_REASON: usize = 1024;

/// The first three texts are MCPWire's, which agents and scripts may match on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("[MCPWire Firewall] {what} '{name}' is not allowed by host.")]
    NotAllowed { what: &'static str, name: Arc<str>, cause: Cause },
    #[error("[MCPWire HITL] Host operator denied the call to '{}'.", shortened(.0))]
    Denied(Arc<str>),
    #[error("{} Reason: {}", Self::Denied(.tool.clone()), &.reason[..reason.floor_char_boundary(MAX_REASON)])]
    DeniedBecause { tool: Arc<str>, reason: Arc<str> },
    #[error("[MCPWire] Session call budget exhausted.")]
    BudgetSpent,
    #[error(
        "[MCPWire Firewall] {0} '{name}' is new or has changed since it was pinned. Review it, and accept it with --pin-update.",
        name = shortened(.1)
    )]
    NotPinned(&'static str, Arc<str>),
    #[error("[MCPWire Firewall] The call to '{}' was refused: {reason}.", shortened(.tool))]
    Rule { cause: Cause, tool: Arc<str>, reason: String },
    #[error(
        "[MCPWire Firewall] The message was refused: it holds {MARKER}, which stands for data that was hidden from \
         you. Send it again without that part."
    )]
    Marker,
    #[error(
        "[MCPWire Firewall] This resource cannot be read: a part of its URI was hidden from you, and stands as {MARKER}. \
         Ask the host for it."
    )]
    RedactedUri,
    #[error("[MCPWire] Rate limit reached. Retry in {:.1} s.", (.0.as_secs_f64() * 10.0).ceil() / 10.0)]
    Rate(Duration),
    #[error("[MCPWire Firewall] The message was refused: {0}.")]
    Json(JsonError),
    #[error("[MCPWire Firewall] The message was refused: {0}.")]
    Ambiguous(Ambiguity),
    #[error("[MCPWire Firewall] The message was refused: its id is already in use. Pick a fresh one.")]
    IdInUse,
    #[error("[MCPWire Firewall] The response answers no request that is waiting.")]
    Unasked,
    #[error("[MCPWire Firewall] {0}")]
    Withheld(Withheld),
    #[error("[MCPWire] The message is too large: {size} bytes, and the limit is {limit} (--max-message).")]
    TooLarge { size: usize, limit: usize },
    #[error("[MCPWire] Too many requests are waiting. Retry when some have been answered.")]
    Busy,
    #[error("[MCPWire] The host cannot record calls at the moment, so it runs none. Retry later.")]
    Unrecorded,
    #[error("[MCPWire] Too much was requested for the host to record. Retry in {seconds} s.")]
    RationSpent { seconds: i64 },
    #[error(
        "[MCPWire] The answer could not be read as one JSON-RPC message on one line, so it was not passed on."
    )]
    Unreadable,
    #[error("[MCPWire] The server's {0} could not be listed to check this call: {1}.")]
    Unlisted(&'static str, &'static str),
    #[error("[MCPWire] Not answered: {0}.")]
    Gone(String),
    #[error("[MCPWire] Not answered: {0}. The call may have run, and was not repeated.")]
    MayHaveRun(String),
}

/// Something of the client's that the server may not use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Withheld {
    #[error("Roots do not cross a share: the server uses only the folders that its host gave it.")]
    Roots,
    #[error(
        "Sampling is refused, because it would use the guest's model. The guest can permit it with `join --allow-sampling`."
    )]
    Sampling,
}

impl Withheld {
    /// Its name among a client's capabilities.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Roots => "roots",
            Self::Sampling => "sampling",
        }
    }
}

impl Refusal {
    /// The JSON-RPC code, and the cause in the record. Our own codes start at -31001, outside the range that
    /// JSON-RPC and MCP reserve.
    fn code_and_cause(&self) -> (i64, Cause) {
        match self {
            Self::NotAllowed { cause, .. } => (-32601, *cause),
            Self::NotPinned(..) => (-32601, Cause::Pin),
            Self::Withheld(Withheld::Roots) => (-32601, Cause::Roots),
            Self::Withheld(Withheld::Sampling) => (-32601, Cause::Sampling),
            Self::Denied(_) | Self::DeniedBecause { .. } => (-32000, Cause::Confirm),
            Self::BudgetSpent => (-32000, Cause::MaxCalls),
            Self::Json(JsonError::Syntax(_) | JsonError::Unicode) => (-32700, Cause::Malformed),
            Self::Ambiguous(Ambiguity::Member(..)) => (-32602, Cause::Malformed),
            Self::Json(_) | Self::Ambiguous(_) | Self::IdInUse => (-32600, Cause::Malformed),
            Self::Unasked => (-32600, Cause::Unasked),
            Self::Rule { cause, .. } => (-31001, *cause),
            Self::Marker | Self::RedactedUri => (-31001, Cause::Marker),
            Self::Rate(_) => (-31002, Cause::Rate),
            Self::TooLarge { .. } => (-31003, Cause::MaxMessage),
            Self::Busy => (-31004, Cause::Busy),
            Self::Unrecorded | Self::RationSpent { .. } => (-31004, Cause::Unrecorded),
            Self::Unreadable => (-31005, Cause::Unreadable),
            Self::Unlisted(..) => (-31005, Cause::Unlisted),
            Self::Gone(_) => (GONE, Cause::Ended),
            Self::MayHaveRun(_) => (-31007, Cause::Ended),
        }
    }

    pub fn not_allowed(what: &'static str, name: &str, cause: Cause) -> Self {
        Self::NotAllowed { what, name: shortened(name).into(), cause }
    }

    /// What the requests on a connection are told when it is closed for `reason`.
    pub fn closed(reason: &CloseReason) -> Self {
        match reason {
            CloseReason::Ended(ExitReason::BudgetSpent) => Self::BudgetSpent,
            // The details name a file of the host's.
            CloseReason::Ended(ExitReason::SaveFailed(_)) => {
                Self::Gone("the pin file or the quota could not be saved; mcpwire's log has the cause".into())
            }
            other => Self::Gone(other.to_string()),
        }
    }

    pub fn code(&self) -> i64 {
        self.code_and_cause().0
    }

    pub fn cause(&self) -> Cause {
        self.code_and_cause().1
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::Blocked { cause: self.cause(), reason: self.to_string() }
    }

    /// The `error` member of a response.
    pub fn to_json(&self) -> Value {
        let mut error = json!({ "code": self.code(), "message": self.to_string() });
        if let Self::Rate(wait) = self {
            error["data"] = json!({ "retryAfterMs": wait.as_micros().div_ceil(1000) as u64 });
        }
        error
    }
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(256)]
}
