//! One run of `share` or `wrap`.

use anyhow::anyhow;
use mcpwire_engine::record::RecordKind;
use serde::{Deserialize, Serialize};

use super::event::{Direction, Event, Kind, Verdict, micros, now};
use super::line::timestamp;
use super::{Entry, Mode, Session};
use crate::audit::{Level, RecordFlags};
use crate::text::visible;

/// What clients send by themselves when they connect, besides listings.
pub(super) const ROUTINE_METHODS: [&str; 7] = [
    "initialize",
    "server/discover",
    "ping",
    "logging/setLevel",
    "subscriptions/listen",
    "resources/subscribe",
    "resources/unsubscribe",
];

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
    /// What tells its process from others with that id.
    pub process: Option<String>,
    /// Microseconds since the Unix epoch.
    pub started_at: i64,
    pub last_at: i64,
    pub ending: Option<String>,
    pub ending_detail: Option<String>,
    pub guests: i64,
    pub messages: i64,
    pub calls: i64,
    /// Forwarded requests that are neither tool calls nor routine, such as reads of resources.
    pub other_calls: i64,
    pub errors: i64,
    pub blocked: i64,
    pub redactions: i64,
    pub lost: i64,
    /// Events that were only counted, since their sender was over its ration.
    pub omitted: i64,
    /// Its events before this time have been deleted.
    pub pruned_before: Option<i64>,
}

/// The rules that a session ran under, stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionSettings {
    pub allow: Option<String>,
    pub deny: Option<String>,
    pub confirm: bool,
    /// The tools that need approval, where not all do.
    pub confirm_tool: Option<String>,
    pub redact: bool,
    /// Whether redaction left personal data alone.
    pub credentials_only: bool,
    pub ttl_ms: Option<u64>,
    pub max_calls: Option<u64>,
    pub sandbox: bool,
    pub read_only: bool,
    /// The rules about arguments, each in words.
    pub arguments: Vec<String>,
    pub rate: Option<String>,
    pub allow_resource: Option<String>,
    pub allow_prompt: Option<String>,
    pub pin: bool,
    /// Whether the rules above are only a share file's top level, which its servers and roles add to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_share_file: bool,
    /// Whether payloads were kept.
    pub payloads: bool,
    /// Whether masking was off.
    pub raw: bool,
}

impl SessionRow {
    /// The row of a session that starts now. Its name is not yet masked, and its command is left out.
    pub(super) fn start(session: &Session, flags: &RecordFlags) -> anyhow::Result<Self> {
        let (mut id, started_at) = ([0; 6], micros(now()));
        getrandom::fill(&mut id).map_err(|error| anyhow!("cannot generate a session id: {error}"))?;
        let payloads = flags.level(session.mode) == Level::Full;
        Ok(Self {
            id: hex::encode(id),
            mode: if session.mode == Mode::Share { "share" } else { "wrap" }.into(),
            name: session.name.clone(),
            settings: SessionSettings { payloads, raw: flags.audit_raw, ..session.settings.clone() },
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at,
            last_at: started_at,
            ..Self::default()
        })
    }

    pub fn is_share(&self) -> bool {
        self.mode == "share"
    }

    /// What tells its lines from those of other sessions.
    pub fn label(&self) -> String {
        format!("{} {}", visible(&self.id), visible(&self.name))
    }

    /// How it ended, or else whether it is still running, in a word.
    pub fn status(&self) -> &str {
        self.ending.as_deref().unwrap_or_else(|| {
            match super::database::process::is_running(self.pid, self.process.as_deref()) {
                Some(true) => "running",
                Some(false) => "killed",
                None => "unfinished",
            }
        })
    }

    /// The session as `--json` and the timeline page give it.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({
            "id": self.id,
            "mode": self.mode,
            "name": self.name,
            "command": self.command,
            "settings": self.settings,
            "version": self.version,
            "started_at": format!("{:.6}", timestamp(self.started_at)),
            "last_at": format!("{:.6}", timestamp(self.last_at)),
            "status": self.status(),
            "ending_detail": self.ending_detail,
            "guests": self.guests,
            "messages": self.messages,
            "calls": self.calls,
            "errors": self.errors,
            "blocked": self.blocked,
            "redactions": self.redactions,
            "lost": self.lost,
            "omitted": self.omitted,
            "pruned_before": self.pruned_before.map(|at| format!("{:.6}", timestamp(at))),
        })
    }

    /// Takes in what has just happened.
    pub(super) fn note(&mut self, entry: &Entry) {
        if let Some(event) = entry.event(None) {
            self.count(&event);
        }
        if let RecordKind::Ended(ending, _) = &entry.record.kind {
            (self.ending, self.ending_detail) = (Some(ending.name().into()), Some(ending.to_string()));
        }
    }

    /// Adds an event to the totals. `sessions`, the console, the wirelog and the page all show these.
    pub fn count(&mut self, event: &Event<'_>) {
        self.last_at = self.last_at.max(event.at);
        self.guests += i64::from(event.kind == Kind::Joined);
        self.messages += i64::from(event.kind.is_message());
        self.calls += i64::from(event.counted);
        let is_other = |method: &str| {
            method != "tools/call" && !method.ends_with("/list") && !ROUTINE_METHODS.contains(&method)
        };
        self.other_calls += i64::from(
            (event.kind, event.direction, event.verdict)
                == (Kind::Request, Some(Direction::ToServer), Some(Verdict::Forwarded))
                && event.method.is_some_and(is_other),
        );
        self.errors += i64::from(event.failed() && event.rule.is_none() && !event.repeated);
        self.blocked += i64::from(event.verdict == Some(Verdict::Blocked) && !event.cancels());
        if event.kind == Kind::Omitted {
            self.omitted = self.omitted.saturating_add(event.size.unwrap_or(0));
            self.blocked += event.listed.unwrap_or(0);
        }
        self.redactions += i64::from(event.redactions);
    }
}
