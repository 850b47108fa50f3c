//! A sans-IO firewall for MCP: framing, messages, policy and redaction.

#![forbid(unsafe_code)]

mod approval;
pub mod json;
pub mod record;
pub mod redact;
mod time;

pub use approval::{Answer, Approval, ApprovalId};
pub use record::{GuestId, Record, Side};
pub use time::Now;
