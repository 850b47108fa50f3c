//! A record that is safe to show, and its flat form.

use std::borrow::Cow;

use mcpwire_engine::record::{
    self, Cause, Decider, Message, MessageKind, Omitted, RecordKind, Severity, Stream,
};
use mcpwire_engine::{Record, Side};

use crate::audit::event::{Digest, Direction, Event, Kind, Outcome, Verdict, grouped, micros, now};
use crate::audit::line::counted;

/// A record with its secrets masked. Its text is not yet escaped for any display.
#[derive(Clone, Debug)]
pub struct Entry {
    pub record: Record,
    /// The start of a request's arguments.
    pub preview: Option<String>,
    /// The start of what a failed response says.
    pub error: Option<String>,
    /// How many secrets were masked.
    pub masked: u32,
    /// How many of those the client was given, if this went to the client and was looked through.
    pub revealed: Option<u32>,
    /// The hashes of the generated ones.
    pub secrets: Vec<Digest>,
}

impl Entry {
    /// A notice that does not come from the engine.
    pub(super) fn notice(severity: Severity, text: String) -> Self {
        let record = Record::new(now(), RecordKind::Notice(severity, text));
        Self { record, preview: None, error: None, masked: 0, revealed: None, secrets: Vec::new() }
    }

    /// The entry as logs keep it, with up to `payload_limit` bytes of a payload, if they keep it at all.
    pub(super) fn event(&self, payload_limit: Option<usize>) -> Option<Event<'_>> {
        let mut event = Event::new(micros(self.record.at), Kind::Notice);
        event.guest = self.record.connection.map(|guest| guest.0.cast_signed());
        (event.guest_name, event.server) = (self.record.guest.as_deref(), self.record.server.as_deref());
        (event.masked, event.revealed, event.secrets) = (self.masked, self.revealed, &self.secrets);
        let (kind, detail): (_, Cow<'_, str>) = match &self.record.kind {
            RecordKind::RoundTrip(_) => return None,
            RecordKind::Message(message) => return Some(self.message(event, message, payload_limit)),
            RecordKind::Opened { fingerprint, path } => {
                event.fingerprint = Some(fingerprint.as_str()).filter(|text| !text.is_empty());
                (Kind::Joined, path.into())
            }
            RecordKind::PathChanged(Some(path)) => (Kind::Path, path.into()),
            RecordKind::PathChanged(None) => (Kind::Silent, "waiting for it to come back".into()),
            RecordKind::Closed(reason) => (Kind::Left, reason.to_string().into()),
            RecordKind::Refused { fingerprint, path, reason } => {
                (Kind::Refused, format!("{fingerprint} ({path}): {reason}").into())
            }
            RecordKind::ServerOutput(stream, line) => {
                let (text, is_cut) = cut(line, LONGEST_OUTPUT);
                event.size = Some(line.len() as i64);
                event.truncated = is_cut;
                (if *stream == Stream::Stdout { Kind::Stdout } else { Kind::Stderr }, text)
            }
            RecordKind::ServerEnded(how) => (Kind::Exited, how.message.as_str().into()),
            RecordKind::EgressRefused { target, reason } => {
                event.verdict = Some(Verdict::Blocked);
                event.rule = Some("net");
                (Kind::Network, format!("{target}: {reason}").into())
            }
            RecordKind::Omitted(counts) => {
                (event.size, event.listed) =
                    (Some(counts.events.cast_signed()), Some(counts.blocked.cast_signed()));
                event.redactions = counts.redactions;
                (Kind::Omitted, describe_omitted(counts).into())
            }
            RecordKind::Notice(Severity::Info, text) => (Kind::Notice, text.into()),
            RecordKind::Notice(Severity::Warning, text) => (Kind::Warning, text.into()),
            RecordKind::Ended(ending, _) => (Kind::Ended, ending.to_string().into()),
        };
        Some(Event { kind, detail: Some(detail), ..event })
    }

    fn message<'a>(&'a self, mut event: Event<'a>, message: &'a Message, limit: Option<usize>) -> Event<'a> {
        event.direction = Some(match message.from {
            Side::Client => Direction::ToServer,
            Side::Server => Direction::ToClient,
        });
        event.message_id = message.id.as_deref();
        event.method = message.method.as_deref();
        event.tool = message.tool.as_deref();
        event.size = Some(message.size as i64);
        event.rule = message.refusal.map(Cause::name);
        (event.call, event.counted) = (message.call.map(|call| call.0.cast_signed()), message.counted);
        event.decided_by = message.decided_by.map(Decider::name);
        event.repeated = message.repeated;
        event.preview = self.preview.as_deref();
        event.detail = self.error.as_deref().map(Cow::from);
        event.kind = match message.kind {
            MessageKind::Request => Kind::Request,
            MessageKind::Notification => Kind::Notification,
            MessageKind::Unreadable => Kind::Unreadable,
            MessageKind::Response { outcome, latency, listed } => {
                event.latency_us = latency.map(micros);
                event.listed = listed.map(|count| count as i64);
                (event.outcome, event.error_code) = match outcome {
                    record::Outcome::Ok => (Some(Outcome::Ok), None),
                    record::Outcome::ToolError => (Some(Outcome::ToolError), None),
                    record::Outcome::Error(code) => (Some(Outcome::Error), Some(code)),
                };
                Kind::Response
            }
        };
        event.verdict = Some(match &message.verdict {
            record::Verdict::Forwarded => Verdict::Forwarded,
            record::Verdict::Own => Verdict::Own,
            record::Verdict::Redacted(findings) => {
                event.redactions = findings.values().sum();
                event.redacted_kinds = Some(findings.keys().cloned().collect::<Vec<_>>().join(",").into());
                Verdict::Redacted
            }
            record::Verdict::Blocked { cause, reason } => {
                event.rule = Some(cause.name());
                event.detail = Some(reason.into());
                Verdict::Blocked
            }
        });
        if let Some(limit) = limit {
            // Of a message that was too large there is nothing, and of a very long request only its arguments' start.
            let is_excerpt = (message.payload.is_empty() && message.size > 0)
                || message.arguments == Some(0..message.payload.len());
            let (payload, is_cut) = cut(message.payload.trim_ascii_end(), limit);
            event.truncated = is_cut || is_excerpt;
            event.payload = Some(payload);
        }
        event
    }
}

/// What was left out of the record, in words.
pub fn describe_omitted(counts: &Omitted) -> String {
    format!(
        "the {} sent too many messages other than calls, so the record only counts {} ({} blocked, {})",
        if counts.from == Side::Client { "guest" } else { "server" },
        counted(counts.events.cast_signed(), "event"),
        grouped(counts.blocked.cast_signed()),
        counted(counts.bytes.cast_signed(), "byte"),
    )
}

/// The most that is kept of one line of a server's output.
const LONGEST_OUTPUT: usize = 64 << 10;

/// The whole characters within `limit` bytes, and whether there were more.
pub(super) fn cut(bytes: &[u8], limit: usize) -> (Cow<'_, str>, bool) {
    let is_start = |&at: &usize| bytes.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
    let limit = limit.min(bytes.len());
    let kept = &bytes[..(limit.saturating_sub(3)..=limit).rfind(is_start).unwrap_or(limit)];
    // The strict check reads a word at a time, and the lossy one a byte.
    let text = str::from_utf8(kept).map_or_else(|_| String::from_utf8_lossy(kept), Cow::from);
    (text, kept.len() < bytes.len())
}
