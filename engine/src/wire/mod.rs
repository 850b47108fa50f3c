//! Bytes to messages and back: line framing, JSON read in place, and JSON-RPC.
//!
//! Nothing here knows a rule. It says what a line is, and whether every parser would agree.

pub mod framing;
pub mod json;
pub(crate) mod message;

use std::sync::Arc;

pub use message::{
    Id, META_CAPABILITIES, META_SUBSCRIPTION, META_VERSION, Outcome, PartialEnvelope, Side, compose,
};

/// The default limit on one message.
pub const DEFAULT_MAX_MESSAGE: usize = 64 << 20;
/// The most that the limit on one message can be raised to.
pub const LARGEST_MAX_MESSAGE: usize = 1 << 30;

/// The URI of the page that a tool's definition names, if the tool is an MCP App.
pub fn page_of(tool: json::Value<'_>) -> Option<Arc<str>> {
    // As MCP Apps has it, as its draft had it, and as ChatGPT's apps do.
    let places: [&[&str]; 3] = [&["ui", "resourceUri"], &["ui/resourceUri"], &["openai/outputTemplate"]];
    let meta = tool.get("_meta")?;
    places.into_iter().find_map(|keys| message::short_text(meta.at(keys)?))
}
