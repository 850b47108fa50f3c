//! Every error that we answer with, its code and its text.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::json::JsonError;
use crate::message::strict::Ambiguity;
use crate::record::Verdict;

/// The code of [`Refusal::Gone`].
pub(crate) const GONE: i64 = -31006;

/// The first three texts are MCPWire's, which agents and scripts may match on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("[MCPWire Firewall] {what} '{}' is not allowed by host.", shortened(.name))]
    NotAllowed { what: &'static str, name: Arc<str>, rule: &'static str },
    #[error("[MCPWire HITL] Host operator denied the call to '{}'.", shortened(.0))]
    Denied(Arc<str>),
    #[error("[MCPWire] Session call budget exhausted.")]
    BudgetSpent,
    #[error(
        "[MCPWire Firewall] Tool '{}' is new or has changed since it was pinned. Review it, and accept it with --pin-update.",
        shortened(.0)
    )]
    NotPinned(Arc<str>),
    #[error("[MCPWire Firewall] The call to '{}' was refused: {reason}.", shortened(.tool))]
    Rule { rule: &'static str, tool: Arc<str>, reason: String },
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
    #[error("[MCPWire] The answer could not be read as JSON-RPC, so it was not passed on.")]
    Unreadable,
    #[error("[MCPWire] The server's tools could not be listed to check this call: {0}.")]
    Unlisted(&'static str),
    #[error("[MCPWire] Not answered: {0}.")]
    Gone(String),
    #[error("[MCPWire] Not answered: {0}. The call may have run, and was not repeated.")]
    MayHaveRun(String),
}

/// Something of the client's that the server may not use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Withheld {
    #[error("Roots do not cross a share: the server keeps the folders that its host gave it.")]
    Roots,
    #[error("Sampling would spend the guest's model. The guest can permit it with `join --allow-sampling`.")]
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
    /// The JSON-RPC code, and the rule's name in the record. Our own codes start at -31001, outside
    /// the range that JSON-RPC and MCP reserve.
    fn code_and_rule(&self) -> (i64, &'static str) {
        match self {
            Self::NotAllowed { rule, .. } => (-32601, rule),
            Self::NotPinned(_) => (-32601, "pin"),
            Self::Withheld(what) => (-32601, what.capability()),
            Self::Denied(_) => (-32000, "confirm"),
            Self::BudgetSpent => (-32000, "max-calls"),
            Self::Json(JsonError::Syntax(_) | JsonError::Unicode) => (-32700, "malformed"),
            Self::Ambiguous(Ambiguity::Member(..)) => (-32602, "malformed"),
            Self::Json(_) | Self::Ambiguous(_) | Self::IdInUse => (-32600, "malformed"),
            Self::Unasked => (-32600, "unasked"),
            Self::Rule { rule, .. } => (-31001, rule),
            Self::Rate(_) => (-31002, "rate"),
            Self::TooLarge { .. } => (-31003, "max-message"),
            Self::Busy => (-31004, "busy"),
            Self::Unreadable => (-31005, "unreadable"),
            Self::Unlisted(_) => (-31005, "unlisted"),
            Self::Gone(_) => (GONE, "ended"),
            Self::MayHaveRun(_) => (-31007, "ended"),
        }
    }

    pub fn code(&self) -> i64 {
        self.code_and_rule().0
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::Blocked { rule: self.code_and_rule().1, reason: self.to_string() }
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
