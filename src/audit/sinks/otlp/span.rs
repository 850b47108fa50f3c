//! A span for each of a client's requests, by OpenTelemetry's conventions for MCP.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpwire_engine::record::{CallId, ConnectionId, Message, MessageKind, Outcome, RecordKind, Verdict};
use mcpwire_engine::wire::json::{Dialect, Document, Value};
use mcpwire_engine::{Record, Side};

use super::settings::Sampler;
use crate::audit::event::Event;
use crate::audit::{Entry, SessionRow};

/// Requests may go unanswered for good. Past this many, the oldest is dropped.
const MAX_OPEN: usize = 1 << 14;
/// The most that is sent of a text that a client chose.
const LONGEST_TEXT: usize = 512;
const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";

pub struct Span {
    pub trace: [u8; 16],
    pub id: [u8; 8],
    pub parent: Option<[u8; 8]>,
    pub trace_state: Option<String>,
    pub name: String,
    pub start: Duration,
    pub end: Duration,
    pub attributes: BTreeMap<&'static str, String>,
}

pub struct Spans {
    sampler: Sampler,
    open: BTreeMap<CallId, Span>,
    /// The attributes that hold for all of a connection's spans.
    connections: BTreeMap<Option<ConnectionId>, BTreeMap<&'static str, String>>,
    /// Spans that never ended.
    pub dropped: u64,
}

impl Spans {
    pub fn new(sampler: Sampler) -> Self {
        Self { sampler, open: BTreeMap::new(), connections: BTreeMap::new(), dropped: 0 }
    }

    /// Takes the next entry, and gives the span that it ends.
    pub fn take(&mut self, session: &SessionRow, entry: &Entry) -> Option<Span> {
        let record = &entry.record;
        let message = match &record.kind {
            RecordKind::Message(message) => message,
            RecordKind::Opened { fingerprint, path } => {
                self.connections.insert(record.connection, of_connection(session, record, fingerprint, path));
                return None;
            }
            RecordKind::Closed(_) => return self.connections.remove(&record.connection).and(None),
            _ => return None,
        };
        let (call, event) = (message.call?, entry.event(None)?);
        if message.kind == MessageKind::Request && message.from == Side::Client {
            let span = self.start(record, message, &event)?;
            self.open.insert(call, span);
            if self.open.len() > MAX_OPEN {
                self.dropped += u64::from(self.open.pop_first().is_some());
            }
        }
        let (error, latency) = match message.kind {
            _ if event.cancels() => (Some("cancelled".into()), None),
            // Our refusal follows.
            _ if matches!(message.verdict, Verdict::Blocked { .. }) => return None,
            MessageKind::Response { outcome, latency, .. } if message.from == Side::Server => match outcome {
                Outcome::Ok => (None, latency),
                Outcome::ToolError => (Some("tool_error".into()), latency),
                Outcome::Error(code) => (Some(code.to_string()), latency),
            },
            _ => return None,
        };
        let mut span = self.open.remove(&call)?;
        // A request that waited for approval is recorded only when that ends.
        (span.start, span.end) =
            (latency.map_or(span.start, |latency| record.at.saturating_sub(latency)), record.at);
        let verdict =
            if event.rule.is_some() { Some("blocked") } else { (event.redactions > 0).then_some("redacted") };
        span.attributes.extend(present([
            ("error.type", error),
            ("rpc.response.status_code", event.error_code.map(|code| code.to_string())),
            ("mcpwire.verdict", verdict.map(Into::into)),
            ("mcpwire.rule", event.rule.map(Into::into)),
        ]));
        Some(span)
    }

    /// `None` if the request is not sampled.
    fn start(&mut self, record: &Record, message: &Message, event: &Event<'_>) -> Option<Span> {
        let document = Document::parse(&message.payload, Dialect::Lenient).ok();
        let text = |path: &[&str]| {
            let text = document.as_ref()?.root().get("params")?.at(path).and_then(Value::as_str)?;
            Some(text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned())
        };
        let method = event.method?;
        let connection = self.connections.entry(record.connection).or_default();
        if method == "initialize" {
            connection.extend(present([("mcp.protocol.version", text(&["protocolVersion"]))]));
        }
        let parent = text(&["_meta", "traceparent"]).and_then(|header| read_traceparent(&header));
        let trace = parent.map_or_else(random, |(trace, ..)| trace);
        let is_sampled = match parent {
            Some((.., is_sampled)) if self.sampler.follows_parent => is_sampled,
            // The last seven bytes of a trace's id are its random part.
            _ => {
                ((u128::from_be_bytes(trace) % (1 << 56)) as u64)
                    < (self.sampler.ratio * (1_u64 << 56) as f64) as u64
            }
        };
        let prompt = text(&["name"]).filter(|_| method == "prompts/get");
        let name =
            event.tool.or(prompt.as_deref()).map_or(method.into(), |target| format!("{method} {target}"));
        let mut attributes = connection.clone();
        attributes.extend(present([
            ("mcp.method.name", Some(method.into())),
            (
                "jsonrpc.request.id",
                event.message_id.map(|id| serde_json::from_str(id).unwrap_or_else(|_| id.into())),
            ),
            ("gen_ai.tool.name", event.tool.map(Into::into)),
            ("gen_ai.operation.name", event.tool.map(|_| "execute_tool".into())),
            ("gen_ai.prompt.name", prompt),
            ("mcp.resource.uri", text(&["uri"]).filter(|_| method.starts_with("resources/"))),
            ("mcp.protocol.version", text(&["_meta", META_VERSION])),
            ("mcpwire.verdict", event.verdict.map(|verdict| verdict.name().into())),
            ("mcpwire.rule", event.rule.map(Into::into)),
            ("mcpwire.decided_by", event.decided_by.map(Into::into)),
        ]));
        is_sampled.then(|| Span {
            trace,
            id: random(),
            parent: parent.map(|(_, id, _)| id),
            trace_state: parent.and(text(&["_meta", "tracestate"])),
            name,
            start: record.at,
            end: record.at,
            attributes,
        })
    }
}

fn of_connection(
    session: &SessionRow,
    record: &Record,
    fingerprint: &str,
    path: &str,
) -> BTreeMap<&'static str, String> {
    let guest = record.guest.as_deref().or(Some(fingerprint).filter(|text| !text.is_empty()));
    present([
        ("mcp.session.id", record.connection.map(|connection| format!("{}-{}", session.id, connection.0))),
        ("network.transport", (path == "stdio").then(|| "pipe".into())),
        ("mcpwire.guest", guest.map(Into::into)),
        ("mcpwire.server", record.server.as_deref().map(Into::into)),
    ])
    .collect()
}

fn present<const N: usize>(
    all: [(&'static str, Option<String>); N],
) -> impl Iterator<Item = (&'static str, String)> {
    all.into_iter().filter_map(|(key, value)| Some((key, value?)))
}

/// The trace, the parent and whether it is sampled, as W3C Trace Context has them.
fn read_traceparent(header: &str) -> Option<([u8; 16], [u8; 8], bool)> {
    fn bytes<const N: usize>(digits: Option<&str>) -> Option<[u8; N]> {
        hex::decode(digits?).ok()?.try_into().ok()
    }
    let mut parts = header.trim().split('-');
    let ([version], trace, parent, [flags]) =
        (bytes(parts.next())?, bytes(parts.next())?, bytes(parts.next())?, bytes(parts.next())?);
    let is_valid =
        version != 0xFF && (version > 0 || parts.next().is_none()) && trace != [0; 16] && parent != [0; 8];
    is_valid.then_some((trace, parent, flags & 1 == 1))
}

pub(super) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes
}
