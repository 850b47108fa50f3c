//! What the console remembers of the record stream. All of it is bounded.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use mcpwire_engine::record::{
    CallId, Cause, ExitReason, Message, MessageKind, Outcome, RecordKind, Severity, Verdict,
};
use mcpwire_engine::redact::Findings;
use mcpwire_engine::{CloseReason, ConnectionId, Record, Side};

use super::span_of_time;
use crate::audit::SessionRow;
use crate::audit::line::counted;

const MAX_ENTRIES: usize = 1000;
/// Routine entries are counted apart, so that a chatty server cannot push the calls out.
const MAX_ROUTINE_ENTRIES: usize = 500;
const MAX_WARNINGS: usize = 5;
/// Bytes kept of a request's arguments, and of its response.
const MAX_EXCERPT: usize = 8 << 10;
/// Bytes kept of a name, a reason or a line of text.
const MAX_TEXT: usize = 2 << 10;

/// What clients ask when they connect and to stay up to date, besides the listings.
const ROUTINE_METHODS: [&str; 7] = [
    "initialize",
    "server/discover",
    "logging/setLevel",
    "subscriptions/listen",
    "completion/complete",
    "tasks/get",
    "resources/subscribe",
];

#[derive(Default)]
pub struct Activity {
    /// The guests that are here now.
    pub guests: BTreeMap<ConnectionId, Guest>,
    /// The latest entries, by a number that grows with each.
    pub entries: BTreeMap<usize, Entry>,
    /// The latest warnings. They outlast the console, in its summary.
    pub warnings: VecDeque<String>,
    /// The session, for its totals.
    pub session: SessionRow,
    /// Whether a record has come since the last frame.
    pub undrawn: bool,
    next_number: usize,
    /// The numbers of the entries that are not routine and of those that are, oldest first.
    numbers: [VecDeque<usize>; 2],
    /// The number of each entry whose call has no answer yet.
    running: HashMap<CallId, usize>,
    /// Why the share ended, and how long it ran.
    ending: Option<(ExitReason, Duration)>,
}

/// Whom a record concerns.
#[derive(Clone)]
pub struct Origin {
    pub connection: Option<ConnectionId>,
    /// The name on the guest's invitation.
    pub guest: Option<Arc<str>>,
    pub server: Option<Arc<str>>,
}

impl Origin {
    fn of(record: &Record) -> Self {
        Self { connection: record.connection, guest: record.guest.clone(), server: record.server.clone() }
    }

    /// `ann`, or `guest 2` on an open ticket.
    pub fn name(&self) -> String {
        let numbered = || self.connection.map(|id| format!("guest {}", id.0)).unwrap_or_default();
        self.guest.as_deref().map_or_else(numbered, String::from)
    }
}

/// One connection.
pub struct Guest {
    pub origin: Origin,
    pub fingerprint: String,
    /// `None` while it is out of reach.
    pub path: Option<String>,
    pub round_trip: Option<Duration>,
    pub calls: i64,
}

pub struct Entry {
    /// Since the Unix epoch.
    pub at: Duration,
    pub origin: Origin,
    pub what: What,
}

pub enum What {
    Call(Box<Call>),
    Note(Tone, String),
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Quiet,
    Warning,
}

pub struct Call {
    pub from: Side,
    /// The tool, or else the method.
    pub name: String,
    pub is_tool: bool,
    pub arguments: Excerpt,
    pub state: State,
    pub latency: Option<Duration>,
    pub response: Option<Excerpt>,
    pub redacted: Findings,
    id: Option<CallId>,
}

pub enum State {
    Running,
    /// It awaits no answer.
    Sent,
    Answered(Outcome),
    Blocked {
        cause: Cause,
        reason: String,
    },
    /// The caller gave it up, or left.
    Cancelled,
}

/// The start of a payload, copied so that the rest can be freed.
pub struct Excerpt {
    pub start: Vec<u8>,
    pub size: usize,
    pub is_cut: bool,
}

impl Excerpt {
    fn of(bytes: &[u8], size: usize) -> Self {
        let start = bytes[..bytes.len().min(MAX_EXCERPT)].to_vec();
        Self { start, size, is_cut: size > MAX_EXCERPT }
    }
}

impl Activity {
    pub fn note(&mut self, record: &Record) {
        let guest = record.connection.and_then(|id| self.guests.get_mut(&id));
        let (tone, text) = match &record.kind {
            RecordKind::Message(message) => return self.message(record, message),
            RecordKind::RoundTrip(time) => {
                if let Some(guest) = guest {
                    guest.round_trip = Some(*time);
                }
                return;
            }
            RecordKind::Ended(ending, duration) => {
                self.ending = Some((ending.clone(), *duration));
                return;
            }
            RecordKind::Opened { fingerprint, path } => {
                let (fingerprint, known) = (fingerprint.clone(), Some(path.clone()));
                let guest = Guest {
                    origin: Origin::of(record),
                    fingerprint,
                    path: known,
                    round_trip: None,
                    calls: 0,
                };
                self.guests.extend(record.connection.map(|id| (id, guest)));
                (Tone::Plain, format!("joined, {path}"))
            }
            RecordKind::PathChanged(path) => {
                if let Some(guest) = guest {
                    (guest.path, guest.round_trip) = (path.clone(), None);
                }
                (Tone::Plain, path.as_ref().map_or("out of reach".into(), |path| format!("now {path}")))
            }
            RecordKind::Closed(reason) => {
                self.guests.retain(|id, _| Some(*id) != record.connection);
                self.running.retain(|_, number| {
                    let Some(Entry { origin, what, .. }) = self.entries.get_mut(number) else { return false };
                    if let (true, What::Call(call)) = (origin.connection == record.connection, what) {
                        call.state = State::Cancelled;
                    }
                    origin.connection != record.connection
                });
                (Tone::Plain, format!("left: {reason}"))
            }
            RecordKind::Refused { fingerprint, path, reason } => {
                (Tone::Warning, format!("a guest was refused: {fingerprint} ({path}): {reason}"))
            }
            RecordKind::ServerOutput(_, line) => (
                Tone::Quiet,
                format!("server: {}", String::from_utf8_lossy(&line[..line.len().min(MAX_TEXT)])),
            ),
            RecordKind::ServerEnded(how) => (Tone::Plain, how.to_string()),
            RecordKind::EgressRefused { target, reason } => {
                (Tone::Warning, format!("the sandbox refused {target}: {reason}"))
            }
            RecordKind::Omitted(counts) => (Tone::Warning, crate::audit::describe_omitted(counts)),
            RecordKind::Notice(Severity::Info, text) => (Tone::Plain, text.clone()),
            RecordKind::Notice(Severity::Warning, text) => {
                self.warnings.push_back(shortened(text));
                self.warnings.drain(..self.warnings.len().saturating_sub(MAX_WARNINGS));
                (Tone::Warning, text.clone())
            }
        };
        // If a server's end matters, it is the reason for a close.
        let is_routine = matches!(
            record.kind,
            RecordKind::Opened { .. }
                | RecordKind::PathChanged(_)
                | RecordKind::ServerOutput(..)
                | RecordKind::ServerEnded(_)
                | RecordKind::Closed(CloseReason::ClientLeft(_))
        );
        self.push(record, What::Note(tone, shortened(&text)), is_routine);
    }

    fn message(&mut self, record: &Record, message: &Message) {
        let redacted = match &message.verdict {
            Verdict::Redacted(findings) => findings.clone(),
            _ => Findings::new(),
        };
        let blocked = match &message.verdict {
            Verdict::Blocked { cause: Cause::Cancelled, .. } => Some(State::Cancelled),
            Verdict::Blocked { cause, reason } => {
                Some(State::Blocked { cause: *cause, reason: shortened(reason) })
            }
            _ => None,
        };
        let method = message.method.as_deref().unwrap_or("unreadable message");
        let arguments = message.arguments.clone().and_then(|span| message.payload.get(span)).unwrap_or(&[]);

        if let MessageKind::Response { outcome, latency, .. } = message.kind
            && blocked.is_none()
        {
            if let Some(call) = self.finish(message.call) {
                (call.state, call.latency) = (State::Answered(outcome), latency);
                call.response = Some(Excerpt::of(&message.payload, message.size));
                call.redacted.extend(redacted);
            }
            return;
        }
        // The only notification that belongs to a call is its cancellation.
        if message.kind == MessageKind::Notification
            && let Some(call) = self.finish(message.call)
        {
            call.state = State::Cancelled;
        }
        if let Some(guest) = record.connection.and_then(|id| self.guests.get_mut(&id)) {
            guest.calls += i64::from(message.counted);
        }
        let is_request = message.kind == MessageKind::Request;
        let is_untouched = blocked.is_none() && redacted.is_empty();
        if is_untouched && (!is_request || method == "ping" || message.verdict == Verdict::Own) {
            return;
        }
        let is_routine = is_untouched && (method.ends_with("/list") || ROUTINE_METHODS.contains(&method));
        let id = message.call.filter(|_| is_request && blocked.is_none());
        self.running.extend(id.map(|id| (id, self.next_number)));
        let call = Call {
            from: message.from,
            name: shortened(message.tool.as_deref().unwrap_or(method)),
            is_tool: message.tool.is_some(),
            arguments: Excerpt::of(arguments, arguments.len()),
            state: blocked.unwrap_or(if id.is_some() { State::Running } else { State::Sent }),
            latency: None,
            response: None,
            redacted,
            id,
        };
        self.push(record, What::Call(Box::new(call)), is_routine);
    }

    fn finish(&mut self, id: Option<CallId>) -> Option<&mut Call> {
        let number = self.running.remove(&id?)?;
        match &mut self.entries.get_mut(&number)?.what {
            What::Call(call) => Some(call),
            What::Note(..) => None,
        }
    }

    fn push(&mut self, record: &Record, what: What, is_routine: bool) {
        self.entries.insert(self.next_number, Entry { at: record.at, origin: Origin::of(record), what });
        let numbers = &mut self.numbers[usize::from(is_routine)];
        numbers.push_back(self.next_number);
        self.next_number += 1;
        if numbers.len() > if is_routine { MAX_ROUTINE_ENTRIES } else { MAX_ENTRIES }
            && let Some(oldest) = numbers.pop_front()
            && let Some(Entry { what: What::Call(call), .. }) = self.entries.remove(&oldest)
            && let Some(id) = call.id
            && self.running.get(&id) == Some(&oldest)
        {
            self.running.remove(&id);
        }
    }

    /// The numbers of the entries to list, oldest first.
    pub fn listed(&self, with_routine: bool) -> Vec<usize> {
        if with_routine { self.entries.keys().copied().collect() } else { self.numbers[0].clone().into() }
    }

    /// How many guests are here. All the connections of one invitation are one guest.
    pub fn present(&self) -> usize {
        self.guests.values().map(|guest| guest.origin.name()).collect::<BTreeSet<_>>().len()
    }

    /// `ann on db`, or `guest 2 4e2d9a84` on an open ticket.
    pub fn describe(&self, origin: &Origin) -> String {
        let guest = origin.connection.and_then(|id| self.guests.get(&id));
        match (&origin.guest, &origin.server, guest) {
            (Some(name), Some(server), _) => format!("{name} on {server}"),
            (None, _, Some(guest)) => format!("{} {}", origin.name(), guest.fingerprint),
            _ => origin.name(),
        }
    }

    /// What stays on the terminal once the console has gone.
    pub fn summary(&self) -> String {
        let mut summary = String::new();
        for warning in &self.warnings {
            let _ = writeln!(summary, "warning: {}", warning.replace('\n', "\n  "));
        }
        let SessionRow { guests, calls, blocked, redactions, .. } = self.session;
        if let Some((ending, duration)) = &self.ending {
            let _ =
                writeln!(summary, "The share ended after {}: {ending}.", span_of_time(duration.as_secs()));
        }
        let (guests, calls) = (counted(guests, "guest"), counted(calls, "call"));
        let _ =
            writeln!(summary, "{guests}, {calls}, {blocked} blocked, {}.", counted(redactions, "redaction"));
        summary
    }
}

fn shortened(text: &str) -> String {
    match text.floor_char_boundary(MAX_TEXT) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}
