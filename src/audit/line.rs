//! An event as a line of text, the same live, in a replay and in a search.

use std::fmt::{Display, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::SessionRow;
use super::event::{Direction, Event, Kind, Outcome, Verdict, grouped};
use crate::text::visible;

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();
const MAGENTA: Style = AnsiColor::Magenta.on_default();

/// How a line tells the time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// `14:03:22.481`, local.
    TimeOfDay,
    /// `2026-05-01 14:03:22.481`, local.
    DateAndTime,
    /// `2026-05-01T12:03:22.481Z`.
    Iso,
}

/// Writes events as lines.
pub struct Lines {
    /// Whether to say which guest an event concerns.
    names_guests: bool,
    /// A server of this name goes without saying.
    session_name: String,
    clock: Clock,
    coloured: bool,
    /// The last second that was written, and its text.
    second: Option<(i64, String)>,
}

/// A line under construction, whose words are set apart by spaces.
struct Line<'a> {
    text: &'a mut String,
    coloured: bool,
}

impl Lines {
    pub fn new(clock: Clock, coloured: bool) -> Self {
        Self { names_guests: false, session_name: String::new(), clock, coloured, second: None }
    }

    /// Says whose events come next.
    pub fn set_session(&mut self, session: &SessionRow) {
        self.names_guests = session.is_share();
        self.session_name.clone_from(&session.name);
    }

    /// Appends the line for `event`, and its payload if it has one. `label` must be safe to show.
    pub fn write(&mut self, text: &mut String, label: &str, event: &Event<'_>) {
        let mut line = Line { text, coloured: self.coloured };
        let zone = if self.clock == Clock::Iso { "Z" } else { "" };
        let millisecond = event.at.rem_euclid(1_000_000) / 1000;
        line.paint(FAINT, format_args!("{}.{millisecond:03}{zone}", self.second(event.at)));
        if !label.is_empty() {
            line.word(FAINT, label);
        }
        if let Some(guest) = event.guest.filter(|_| self.names_guests) {
            line.word(MAGENTA, format_args!("guest {guest}"));
        }
        if let Some(name) = event.guest_name {
            line.word(MAGENTA, format_args!("({})", visible(name)));
        }
        if let Some(server) = event.server.filter(|&name| self.names_guests && name != self.session_name) {
            line.word(FAINT, format_args!("[{}]", visible(server)));
        }
        match event.kind.is_message() {
            true => line.message(event),
            false => line.other(event),
        }
        line.text.push('\n');
        if let Some(payload) = &event.payload {
            let cut = if event.truncated { " … (cut)" } else { "" };
            line.paint(FAINT, format_args!("    {}{cut}", visible(payload)));
            line.text.push('\n');
        }
    }

    fn second(&mut self, at: i64) -> &str {
        let second = at.div_euclid(1_000_000);
        self.second.take_if(|(known, _)| *known != second);
        let (_, text) = self.second.get_or_insert_with(|| {
            let text = match self.clock {
                Clock::TimeOfDay => local_time(at, "%H:%M:%S"),
                Clock::DateAndTime => local_time(at, "%Y-%m-%d %H:%M:%S"),
                Clock::Iso => timestamp(at).strftime("%Y-%m-%dT%H:%M:%S").to_string(),
            };
            (second, text)
        });
        text
    }
}

impl Line<'_> {
    fn message(&mut self, event: &Event<'_>) {
        match event.direction {
            Some(Direction::ToClient) => self.plain(GREEN, "◀──"),
            _ => self.plain(CYAN, "──▶"),
        }
        let unnamed = if event.kind == Kind::Response { "response" } else { "unreadable line" };
        self.plain(PLAIN, &visible(event.method.unwrap_or(unnamed)));
        if let Some(tool) = event.tool {
            self.plain(BOLD, &visible(tool));
        }
        if let Some(preview) = event.preview.filter(|_| event.payload.is_none()) {
            self.plain(FAINT, &visible(preview));
        }
        // For our refusal of a blocked request, the request's own line has already given the reason.
        if event.kind == Kind::Response && event.verdict == Some(Verdict::Own) && event.rule.is_some() {
            return match event.error_code {
                Some(code) => self.word(RED, format_args!("refused ({code})")),
                None => self.plain(RED, "refused"),
            };
        }
        let detail = visible(event.detail.as_deref().unwrap_or_default());
        let colon = if detail.is_empty() { "" } else { ": " };
        match (event.outcome, event.listed, event.size) {
            _ if event.verdict == Some(Verdict::Blocked) => {
                let rule = visible(event.rule.unwrap_or("a rule"));
                self.word(RED.bold(), format_args!("BLOCKED ({rule}){colon}{detail}"));
            }
            (Some(Outcome::ToolError), ..) => self.word(RED, format_args!("tool error{colon}{detail}")),
            (Some(Outcome::Error), ..) => match event.error_code {
                Some(code) => self.word(RED, format_args!("error {code}{colon}{detail}")),
                None => self.word(RED, format_args!("error{colon}{detail}")),
            },
            (_, Some(count), _) => self.word(FAINT, format_args!("({})", counted(count, listed_noun(event)))),
            (.., Some(size)) if matches!(event.kind, Kind::Response | Kind::Unreadable) => {
                self.word(FAINT, format_args!("({})", counted(size, "byte")));
            }
            _ => {}
        }
        if let Some(latency) = event.latency_us {
            self.word(YELLOW, span(latency));
        }
        if event.redactions > 0 {
            let kinds = visible(event.redacted_kinds.as_deref().unwrap_or_default());
            self.word(MAGENTA, format_args!("redacted {} ({kinds})", event.redactions));
        }
        if let Some(count @ 1..) = event.revealed {
            self.word(YELLOW, format_args!("[the client got {}]", counted(count.into(), "secret")));
        }
        if let Some(decider) = event.decided_by {
            let decision = if event.verdict == Some(Verdict::Blocked) { "denied" } else { "approved" };
            match decider {
                "always" => self.plain(YELLOW, "[approved by the operator's \"always\"]"),
                "client" => self.word(YELLOW, format_args!("[{decision} by the client's user]")),
                "nobody" => self.plain(YELLOW, "[denied, with nobody to ask]"),
                other => self.word(YELLOW, format_args!("[{decision} by the {}]", visible(other))),
            }
        }
        if event.verdict == Some(Verdict::Own) && !event.failed() {
            self.plain(FAINT, "[for mcpwire]");
        }
    }

    fn other(&mut self, event: &Event<'_>) {
        let (style, heading) = match event.kind {
            Kind::Joined => (GREEN, "connected:"),
            Kind::Path => (CYAN, "path:"),
            Kind::Silent => (YELLOW, "link is silent:"),
            Kind::Left => (YELLOW, "disconnected:"),
            Kind::Refused => (RED, "guest refused:"),
            Kind::Stdout => (FAINT, "[server stdout]"),
            Kind::Stderr => (FAINT, "[server]"),
            Kind::Network => (RED.bold(), "BLOCKED (net):"),
            Kind::Warning | Kind::Gap | Kind::Omitted => (YELLOW.bold(), "warning:"),
            Kind::Ended => (BOLD, "ended:"),
            _ => (FAINT, "mcpwire:"),
        };
        self.plain(style, heading);
        if let Some(fingerprint) = event.fingerprint {
            self.plain(BOLD, &visible(fingerprint));
        }
        // Further lines are indented, so that none can pass for an event.
        for (index, part) in event.detail.iter().flat_map(|detail| detail.lines()).enumerate() {
            if index > 0 {
                self.text.push_str("\n   ");
            }
            self.plain(PLAIN, &visible(part));
        }
    }

    /// Like [`Self::word`], but skips the formatting machinery when colour is off.
    fn plain(&mut self, style: Style, word: &str) {
        self.text.push(' ');
        match self.coloured {
            true => self.paint(style, word),
            false => self.text.push_str(word),
        }
    }

    fn word(&mut self, style: Style, word: impl Display) {
        self.text.push(' ');
        self.paint(style, word);
    }

    fn paint(&mut self, style: Style, text: impl Display) {
        // Writing to a string cannot fail.
        let _ = match self.coloured {
            true => write!(self.text, "{style}{text}{style:#}"),
            false => write!(self.text, "{text}"),
        };
    }
}

fn listed_noun(event: &Event<'_>) -> &'static str {
    match event.method {
        Some("tools/list") => "tool",
        Some("prompts/list") => "prompt",
        Some("resources/list") => "resource",
        Some("resources/templates/list") => "template",
        _ => "item",
    }
}

/// Whether `stream` is a terminal that takes colour, going by `NO_COLOR` and its like.
pub fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// As in `1 tool` or `2,847 bytes`.
pub fn counted(count: i64, noun: &str) -> impl Display {
    std::fmt::from_fn(move |formatter| {
        write!(formatter, "{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
    })
}

/// A length of time given in microseconds, to about three figures.
pub fn span(micros: i64) -> impl Display {
    std::fmt::from_fn(move |formatter| {
        let (millis, seconds) = (micros / 1000, micros / 1_000_000);
        match seconds {
            _ if millis < 10 => write!(formatter, "{millis}.{:02}ms", micros % 1000 / 10),
            ..1 => write!(formatter, "{millis}ms"),
            1..60 => write!(formatter, "{seconds}.{}s", millis % 1000 / 100),
            60..3600 => write!(formatter, "{}m{:02}s", seconds / 60, seconds % 60),
            _ => write!(formatter, "{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        }
    })
}

pub fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

pub fn local_time(micros: i64, format: &str) -> String {
    timestamp(micros).to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
