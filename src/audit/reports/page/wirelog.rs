//! Reads a wirelog: ours, or MCPWire's.
//!
//! This file uses nothing else in the binary, so that the fuzz target can include it.

use std::borrow::Cow;

use mcpwire_engine::wire::json::{Dialect, Document, Kind, Value};

/// A wirelog's first line.
#[derive(Debug, Default, PartialEq)]
pub struct Header {
    /// Microseconds since the Unix epoch.
    pub at: i64,
    pub name: String,
    pub ticket: String,
    pub command: String,
    pub version: String,
    /// Absent from MCPWire's.
    pub mode: Option<String>,
    pub session: Option<String>,
    pub allow: Option<String>,
    pub deny: Option<String>,
    pub confirm: bool,
    pub redact: bool,
    pub credentials_only: bool,
    pub sandbox: bool,
    pub read_only: bool,
    pub from_share_file: bool,
    pub ttl_ms: Option<u64>,
    pub max_calls: Option<u64>,
}

/// The types of line that we know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Connected,
    Disconnected,
    Request,
    Redacted,
    Response,
    Blocked,
    Note,
    End,
}

/// Any later line, with whichever fields it has.
#[derive(Debug, PartialEq)]
pub struct Line {
    pub at: i64,
    pub of: Type,
    pub guest: Option<i64>,
    /// The names of a guest that connects, and of its server.
    pub name: Option<String>,
    pub server: Option<String>,
    /// Absent from the wirelogs of MCPWire and of mcpwire 0.1.0.
    pub call: Option<i64>,
    /// As JSON.
    pub id: Option<String>,
    pub method: Option<String>,
    pub tool: Option<String>,
    pub preview: Option<String>,
    /// A peer's fingerprint, a note's kind, the kinds redacted, or the reason for a block or the end.
    pub label: Option<String>,
    pub detail: Option<String>,
    pub failed: bool,
    pub is_tool_error: bool,
    pub repeated: bool,
    pub code: Option<i64>,
    pub latency_us: Option<i64>,
    pub decided_by: Option<String>,
    /// How many of the events that a note counts were blocked.
    pub blocked: Option<i64>,
    /// Of bytes, or of redactions.
    pub count: Option<i64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Wirelog {
    pub header: Header,
    pub lines: Vec<Line>,
    /// How many lines could not be read, as when the writer died in the middle of the last.
    pub skipped: i64,
    pub first_skipped: Option<usize>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WirelogError {
    #[error(
        "it does not start with a wirelog's `meta` line, in UTF-8 and ended by a line feed; `mcpwire share --record FILE` writes one"
    )]
    NoHeader,
    #[error("it is not of version 1, the only one that this mcpwire knows; upgrade mcpwire")]
    Version,
}

impl Wirelog {
    pub fn read(text: &[u8]) -> Result<Self, WirelogError> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
        // Lenient, because MCPWire cuts its previews in the middle of surrogate pairs.
        let mut documents = (lines.filter(|(line, _)| !line.is_empty()))
            .map(|(line, number)| (Document::parse(line, Dialect::Lenient).ok(), number));
        let first = documents.next().and_then(|(document, _)| document).ok_or(WirelogError::NoHeader)?;
        let mut log = Self { header: header(first.root())?, ..Self::default() };
        for (document, number) in documents {
            match document.as_ref().map(Document::root).filter(|root| root.kind() == Kind::Object) {
                Some(root) => {
                    log.lines.extend(line(root, log.lines.last().map_or(log.header.at, |last| last.at)))
                }
                None => {
                    log.skipped += 1;
                    log.first_skipped.get_or_insert(number);
                }
            }
        }
        Ok(log)
    }

    /// Every text that could hold a secret.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let of_lines = (self.lines.iter_mut()).flat_map(|line| {
            [&mut line.id, &mut line.method, &mut line.tool, &mut line.preview, &mut line.detail]
        });
        [&mut self.header.name, &mut self.header.command].into_iter().chain(of_lines.flatten())
    }
}

fn header(meta: Value<'_>) -> Result<Header, WirelogError> {
    if !meta.get("t").is_some_and(|t| t.is("meta")) {
        return Err(WirelogError::NoHeader);
    }
    if meta.get("v").and_then(Value::as_f64) != Some(1.0) {
        return Err(WirelogError::Version);
    }
    let text = |keys: &[&str]| meta.at(keys).and_then(string);
    let flag = |keys: &[&str]| meta.at(keys).is_some_and(Value::is_true);
    let limit = |key| meta.get(key).and_then(Value::as_f64).map(|limit| limit as u64);
    Ok(Header {
        at: meta.get("ts").and_then(micros).unwrap_or_default(),
        name: text(&["name"]).unwrap_or_default(),
        ticket: text(&["ticket"]).unwrap_or_default(),
        command: text(&["cmd"]).unwrap_or_default(),
        version: text(&["version"]).unwrap_or_default(),
        mode: text(&["mode"]),
        session: text(&["session"]),
        allow: text(&["policy", "allow"]),
        deny: text(&["policy", "deny"]),
        confirm: flag(&["policy", "confirm"]),
        redact: flag(&["redact"]),
        credentials_only: flag(&["credentialsOnly"]),
        sandbox: flag(&["sandbox"]),
        read_only: flag(&["readOnly"]),
        from_share_file: flag(&["fromShareFile"]),
        ttl_ms: limit("ttlMs"),
        max_calls: limit("maxCalls"),
    })
}

/// `None` for a type that we do not know, which the format allows.
fn line(object: Value<'_>, previous_at: i64) -> Option<Line> {
    let members: Vec<_> = object.members().collect();
    let get = |key: &str| members.iter().rfind(|member| member.key.is(key)).map(|member| member.value);
    let text = |key| get(key).and_then(string);
    let number = |key| get(key).and_then(Value::as_f64).map(|number| number as i64);
    let (of, label) = match &*get("t")?.as_str()? {
        "peer" if get("event")?.is("connected") => (Type::Connected, text("fingerprint")),
        "peer" => (Type::Disconnected, text("fingerprint")),
        "req" => (Type::Request, None),
        "res" => (Type::Response, None),
        "redacted" => {
            let kinds =
                get("kinds").map(|kinds| kinds.items().filter_map(string).collect::<Vec<_>>().join(","));
            (Type::Redacted, kinds)
        }
        "blocked" => (Type::Blocked, text("rule").or_else(|| text("reason"))),
        "note" => (Type::Note, text("kind")),
        "end" => (Type::End, text("reason")),
        _ => return None,
    };
    Some(Line {
        at: get("ts").and_then(micros).unwrap_or(previous_at),
        of,
        guest: number("guest"),
        name: text("name"),
        server: text("server"),
        call: number("call").filter(|call| *call >= 0),
        id: get("id").map(|id| String::from_utf8_lossy(id.raw()).into_owned()),
        method: text("method"),
        tool: text("tool"),
        preview: text("argsPreview"),
        label,
        detail: text("detail"),
        failed: get("ok").is_some_and(|ok| !ok.is_true()),
        repeated: get("repeated").is_some_and(Value::is_true),
        is_tool_error: get("isError").is_some_and(Value::is_true),
        code: number("code"),
        latency_us: get("ms").and_then(micros),
        decided_by: text("decidedBy"),
        blocked: number("blocked").map(|count| count.clamp(0, 1 << 40)),
        count: number("count").or_else(|| number("bytes")),
    })
}

fn string(value: Value<'_>) -> Option<String> {
    value.as_str().map(Cow::into_owned)
}

/// Milliseconds as microseconds, within the years that a page can show.
fn micros(milliseconds: Value<'_>) -> Option<i64> {
    milliseconds.as_f64().map(|number| (number * 1000.0).round().clamp(0.0, 9e15) as i64)
}
