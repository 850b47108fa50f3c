//! One run of `share` or `wrap`.

use serde::{Deserialize, Serialize};

use super::event::{Direction, Event, Kind, Verdict};

/// A row of the `sessions` table. Its counts are kept as it runs, so that listing never reads events.
#[derive(Clone, Debug, Default)]
pub struct SessionRow {
    /// What its entries refer to it by, once it is stored.
    pub number: i64,
    pub id: String,
    pub mode: String,
    pub name: String,
    pub command: String,
    pub settings: SessionSettings,
    pub version: String,
    pub pid: u32,
    /// Microseconds since the Unix epoch.
    pub started_at: i64,
    pub last_at: i64,
    pub ending: Option<String>,
    pub ending_detail: Option<String>,
    pub guests: i64,
    pub messages: i64,
    pub calls: i64,
    pub errors: i64,
    pub blocked: i64,
    pub redactions: i64,
    pub lost: i64,
}

/// The rules that a session ran under, stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionSettings {
    pub allow: Option<String>,
    pub deny: Option<String>,
    pub confirm: bool,
    pub redact: bool,
    pub ttl_ms: Option<u64>,
    pub max_calls: Option<u64>,
    pub sandbox: bool,
    pub read_only: bool,
    /// Whether payloads were kept.
    pub payloads: bool,
    /// Whether masking was off.
    pub raw: bool,
}

impl SessionRow {
    pub fn is_share(&self) -> bool {
        self.mode == "share"
    }

    /// Adds an event to the counts.
    pub fn count(&mut self, event: &Event<'_>) {
        let is_blocked = event.verdict == Some(Verdict::Blocked);
        let is_own = event.verdict == Some(Verdict::Own);
        let is_call = event.kind == Kind::Request
            && event.direction == Some(Direction::ToServer)
            && event.tool.is_some();
        self.last_at = self.last_at.max(event.at);
        self.guests += i64::from(event.kind == Kind::Joined);
        self.messages += i64::from(event.kind.is_message());
        self.calls += i64::from(is_call && !is_blocked && !is_own);
        self.errors += i64::from(event.failed());
        self.blocked += i64::from(is_blocked);
        self.redactions += i64::from(event.redactions);
    }
}
