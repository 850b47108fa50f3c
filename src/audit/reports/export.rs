//! Events for other programs, as JSON, JSON Lines or CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::JsonList;
use crate::audit::Found;
use crate::audit::event::{Direction, Kind, Outcome, Verdict};
use crate::audit::line::timestamp;
use crate::text::visible;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One array of events
    Json,
    /// One event to a line
    Jsonl,
    /// One event to a row, under a header
    Csv,
}

/// Writes events as they come.
pub enum Exporter<W: Write> {
    Json(JsonList, W),
    Csv(Box<csv::Writer<W>>),
}

/// An event under the names of the `events` view.
#[derive(Serialize)]
struct Row<'a> {
    session_id: Option<Cow<'a, str>>,
    timestamp: String,
    kind: Kind,
    guest: Option<i64>,
    fingerprint: Option<Cow<'a, str>>,
    direction: Option<Direction>,
    message_id: Option<Cow<'a, str>>,
    method: Option<Cow<'a, str>>,
    tool_name: Option<Cow<'a, str>>,
    latency_ms: Option<f64>,
    size: Option<i64>,
    verdict: Option<Verdict>,
    rule: Option<Cow<'a, str>>,
    outcome: Option<Outcome>,
    is_error: bool,
    error_code: Option<i64>,
    redactions: u32,
    redacted_kinds: Option<Cow<'a, str>>,
    masked: u32,
    truncated: bool,
    detail: Option<Cow<'a, str>>,
    preview: Option<Cow<'a, str>>,
    payload: Option<Cow<'a, str>>,
    guest_name: Option<Cow<'a, str>>,
    server: Option<Cow<'a, str>>,
    decided_by: Option<Cow<'a, str>>,
    revealed: Option<u32>,
}

impl<W: Write> Exporter<W> {
    pub fn new(format: Format, output: W) -> Self {
        match format {
            Format::Json => Self::Json(JsonList::array(), output),
            Format::Jsonl => Self::Json(JsonList::lines(), output),
            // All text is quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a cell.
            Format::Csv => Self::Csv(
                csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(output).into(),
            ),
        }
    }

    pub fn push(&mut self, found: &Found<'_>) -> io::Result<()> {
        match self {
            Self::Json(list, output) => list.push(output, &Row::new(found, Cow::from)),
            Self::Csv(table) => {
                table.serialize(Row::new(found, cell)).map_err(|error| match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                })
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Json(list, mut output) => list.finish(&mut output),
            Self::Csv(mut table) => table.flush(),
        }
    }
}

impl<'a> Row<'a> {
    fn new(found: &'a Found<'_>, text: impl Fn(&'a str) -> Cow<'a, str> + Copy) -> Self {
        let event = &found.event;
        Self {
            session_id: Some(text(&found.session.id)),
            timestamp: format!("{:.6}", timestamp(event.at)),
            kind: event.kind,
            guest: event.guest,
            fingerprint: event.fingerprint.map(text),
            direction: event.direction,
            message_id: event.message_id.map(text),
            method: event.method.map(text),
            tool_name: event.tool.map(text),
            latency_ms: event.latency_us.map(|micros| micros as f64 / 1000.0),
            size: event.size,
            verdict: event.verdict,
            rule: event.rule.map(text),
            outcome: event.outcome,
            is_error: event.failed(),
            error_code: event.error_code,
            redactions: event.redactions,
            redacted_kinds: event.redacted_kinds.as_deref().map(text),
            masked: event.masked,
            truncated: event.truncated,
            detail: event.detail.as_deref().map(text),
            preview: event.preview.map(text),
            payload: event.payload.as_deref().map(text),
            guest_name: event.guest_name.map(text),
            server: Some(text(event.server.unwrap_or(&found.session.name))),
            decided_by: event.decided_by.map(text),
            revealed: event.revealed,
        }
    }
}

/// `text` as a cell that no spreadsheet takes for a formula, and no terminal for a command.
fn cell(text: &str) -> Cow<'_, str> {
    let text = visible(text);
    match text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        true => format!("'{text}").into(),
        false => text,
    }
}
