//! Asking the operator about a call.

use std::sync::Arc;

use bytes::Bytes;

use crate::record::GuestId;

/// Names one question. No number is used twice, so a late answer cannot approve another call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApprovalId(pub u64);

/// A call that waits for the operator's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    /// What to name in the answer.
    pub id: ApprovalId,
    /// Who asks.
    pub guest: GuestId,
    /// The tool to be called.
    pub tool: Arc<str>,
    /// All of its arguments, unmasked, as the valid JSON that the server would get.
    pub arguments: Bytes,
}

/// The operator's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Run this call.
    Yes,
    /// Refuse this call.
    No,
    /// Run this call, and every later one of this tool from any guest.
    Always,
}
