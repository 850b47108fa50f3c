//! Writes MCPWire's wirelog, version 1, with some fields and types that its viewer ignores.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use mcpwire_engine::record::{Cause, Message, RecordKind, Verdict};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::file::{Special, deliver, is_special};
use super::{Batch, Sink};
use crate::audit::event::{Direction, Event, Kind, Outcome, now};
use crate::audit::{SessionRow, Spool};
use crate::private;

pub struct Wirelog {
    path: PathBuf,
    spool: Spool,
    text: Vec<u8>,
    is_started: bool,
    /// Whether there is no database, so that a share must not go on without this file.
    is_only_record: bool,
    fingerprints: Vec<(Option<i64>, String)>,
}

/// One line. It is a struct, not a map, because most of them are written at the rate of calls.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    ts: i64,
    t: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    guest: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args_preview: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ok: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decided_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeated: Option<bool>,
    #[serde(flatten)]
    more: Option<Value>,
}

fn create_file(path: &Path) -> io::Result<(File, Option<PathBuf>)> {
    let mut kept = None;
    loop {
        match private::create(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return Ok((created?, kept)),
        }
        if path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let name = reserve_name_beside(path)?;
        fs::rename(path, &name)?;
        kept = Some(name);
    }
}

/// Creates `NAME.1.EXT`, or the next that is free, so that a rename replaces nothing of value.
fn reserve_name_beside(path: &Path) -> io::Result<PathBuf> {
    let mut number = 0_u64;
    loop {
        number += 1;
        let name = path
            .with_extension(number.to_string())
            .with_added_extension(path.extension().unwrap_or_default());
        match private::create(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.map(|_| name),
        }
    }
}

impl Sink for Wirelog {
    fn may_drop(&self) -> bool {
        false
    }

    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String> {
        if !std::mem::replace(&mut self.is_started, true) {
            self.start(batch.session);
        }
        for entry in batch.entries {
            match (&entry.record.kind, entry.event(None)) {
                (RecordKind::Message(message), Some(event)) => self.message(message, &event),
                (kind, Some(event)) => self.other(kind, &event, batch.session),
                (_, None) => {}
            }
        }
        let delivered = deliver(&self.spool, &self.path, &String::from_utf8_lossy(&self.text), batch.is_last);
        self.text.clear();
        delivered
    }

    fn is_full(&self) -> bool {
        self.is_only_record && self.spool.is_filling()
    }

    fn has_work(&self) -> bool {
        self.is_only_record && self.spool.is_busy()
    }
}

impl Wirelog {
    /// Creates the file. One that is there already is moved to a free name, which is returned.
    pub fn create(path: &Path, is_only_record: bool) -> io::Result<(Self, Option<PathBuf>)> {
        let gap = |count| {
            let detail = format!(
                "{count} lines were left out here because this file could not be written fast enough"
            );
            format!(
                "{}\n",
                json!({"ts": now().as_millis(), "t": "note", "kind": Kind::Gap, "detail": detail})
            )
        };
        let (spool, kept) = match is_special(path) {
            true => (Spool::to_file(Special::new(path), gap)?, None),
            false => create_file(path).and_then(|(file, kept)| Ok((Spool::to_file(file, gap)?, kept)))?,
        };
        let (text, fingerprints) = Default::default();
        Ok((Self { path: path.into(), spool, text, is_started: false, is_only_record, fingerprints }, kept))
    }

    fn start(&mut self, session: &SessionRow) {
        let settings = &session.settings;
        let meta = json!({
            "v": 1,
            "name": session.name,
            "ticket": "",
            "cmd": session.command,
            "policy": {"allow": settings.allow, "deny": settings.deny, "confirm": settings.confirm},
            "redact": settings.redact,
            "ttlMs": settings.ttl_ms,
            "maxCalls": settings.max_calls,
            "version": session.version,
            "mode": session.mode,
            "session": session.id,
            "sandbox": settings.sandbox,
            "credentialsOnly": settings.credentials_only,
            "readOnly": settings.read_only,
            "fromShareFile": settings.from_share_file,
        });
        self.push(&Line { ts: session.started_at / 1000, t: "meta", more: Some(meta), ..Line::default() });
    }

    fn message(&mut self, message: &Message, event: &Event<'_>) {
        // An id that was masked or cut may no longer be JSON.
        let quoted;
        let id = match event.message_id.map(|id| (id, serde_json::from_str::<&RawValue>(id))) {
            None => None,
            Some((_, Ok(id))) => Some(id),
            Some((id, Err(_))) => {
                quoted = serde_json::value::to_raw_value(id).ok();
                quoted.as_deref()
            }
        };
        let line =
            |t| Line { ts: event.at / 1000, t, guest: event.guest, id, tool: event.tool, ..Line::default() };
        let whole = |t| Line {
            call: event.call,
            method: event.method,
            args_preview: event.preview,
            bytes: event.size,
            decided_by: event.decided_by,
            ..line(t)
        };

        if event.redactions > 0 {
            let kinds: Vec<_> = event.redacted_kinds.iter().flat_map(|kinds| kinds.split(',')).collect();
            self.push(&Line {
                more: Some(json!({"count": event.redactions, "kinds": kinds})),
                ..line("redacted")
            });
        }
        if let Verdict::Blocked { cause, .. } = message.verdict {
            let reason = match cause {
                Cause::Confirm => "hitl",
                Cause::MaxCalls => "max-calls",
                _ => "firewall",
            };
            let more = json!({"reason": reason, "rule": event.rule, "detail": event.detail});
            let tool = event.tool.or(event.method).or(Some(""));
            return self.push(&Line { tool, more: Some(more), ..whole("blocked") });
        }
        let is_own = message.verdict == Verdict::Own;
        // The format has a place only for the client's requests and their answers, and `blocked` has
        // already stood for a refusal.
        match (event.kind, event.direction) {
            (Kind::Request | Kind::Notification, Some(Direction::ToServer)) if !is_own => {
                self.push(&whole("req"))
            }
            (Kind::Response, Some(Direction::ToClient))
                if !is_own || (event.failed() && event.rule.is_none()) =>
            {
                self.push(&Line {
                    ok: Some(!event.failed()),
                    ms: Some(event.latency_us.unwrap_or_default() as f64 / 1000.0),
                    more: match event.outcome {
                        Some(Outcome::ToolError) => Some(json!({"isError": true})),
                        _ => event.error_code.map(|code| json!({"code": code})),
                    },
                    repeated: event.repeated.then_some(true),
                    ..whole("res")
                });
            }
            _ => {}
        }
    }

    fn other(&mut self, kind: &RecordKind, event: &Event<'_>, session: &SessionRow) {
        let (t, more) = match kind {
            RecordKind::Opened { fingerprint, path } => {
                // In MCPWire's form, such as `#4e2d...a84`.
                let ends = fingerprint.get(..4).zip(fingerprint.get(fingerprint.len().saturating_sub(3)..));
                let fingerprint = ends.map(|(start, end)| format!("#{start}...{end}")).unwrap_or_default();
                self.fingerprints.push((event.guest, fingerprint.clone()));
                let more = json!({
                    "event": "connected",
                    "fingerprint": fingerprint,
                    "name": event.guest_name,
                    "server": event.server,
                    "detail": path,
                });
                ("peer", more)
            }
            RecordKind::Closed(reason) => {
                let known = self.fingerprints.iter().position(|(guest, _)| *guest == event.guest);
                let fingerprint =
                    known.map(|index| self.fingerprints.swap_remove(index).1).unwrap_or_default();

                (
                    "peer",
                    json!({"event": "disconnected", "fingerprint": fingerprint, "detail": reason.to_string()}),
                )
            }
            RecordKind::Ended(ending, duration) => (
                "end",
                json!({
                    "reason": ending.name(),
                    "durationMs": duration.as_millis(),
                    "calls": session.calls,
                    "blocked": session.blocked,
                    "redactions": session.redactions,
                    "peers": session.guests,
                    "detail": event.detail,
                }),
            ),
            // A wirelog is often sent to others, so it leaves out what the server printed.
            RecordKind::ServerOutput(..) => return,
            RecordKind::Omitted(counts) => {
                ("note", json!({"kind": event.kind, "detail": event.detail, "blocked": counts.blocked}))
            }
            _ => ("note", json!({"kind": event.kind, "detail": event.detail})),
        };
        self.push(&Line { ts: event.at / 1000, t, guest: event.guest, more: Some(more), ..Line::default() });
    }

    fn push(&mut self, line: &Line<'_>) {
        serde_json::to_writer(&mut self.text, line).expect("a line is an object, and memory takes any write");
        self.text.push(b'\n');
    }
}
