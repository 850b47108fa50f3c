//! The second view: who is here, and what they are doing.

use std::time::Duration;

use mcpwire_engine::record::{Cause, Outcome};
use mcpwire_engine::{ConnectionId, Side};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::cell;
use crate::audit::event::micros;
use crate::audit::line::{counted, local_time, span};
use crate::console::activity::{Activity, Call, Entry, Guest, State, Tone, What};
use crate::console::app::App;
use crate::console::page::run_together;

/// The columns of the time and the guest, and those of the verdict and the latency.
const LEFT: usize = 15;
const RIGHT: usize = 20;
/// Below this width the time and the latency make way for the call.
const NARROW: usize = 60;

pub fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App, activity: &Activity) {
    let width = usize::from(area.width);
    let guests = guest_list(activity, app.locked, usize::from(area.height / 4), width);
    let heights = [Constraint::Length(guests.len() as u16), Constraint::Length(1), Constraint::Fill(1)];
    let [top, heading, list] = Layout::vertical(heights).areas(area);
    frame.render_widget(Paragraph::new(guests), top);
    // On a narrow screen a row is laid out at full width, then its time is removed and its latency is clipped.
    let is_narrow = width < NARROW;
    let width = if is_narrow { width + "HH:MM:SS ".len() + "LATENCY ".len() + 1 } else { width };
    let middle = cell("CALL", width.saturating_sub(LEFT + RIGHT));
    let time = if is_narrow { "" } else { "TIME     " };
    frame.render_widget(format!("{time}GUEST {middle} VERDICT    LATENCY").dim(), heading);

    let count = activity.entries.len();
    let chosen =
        app.selected.map_or(count.saturating_sub(1), |number| number.saturating_sub(activity.dropped));
    app.entries_height = list.height.into();
    // The scroll position is an entry's number, so that the view does not move when old entries are dropped.
    let scroll = &mut app.entries_scroll;
    scroll.top = scroll.top.saturating_sub(activity.dropped);
    let window = scroll.window_around(chosen, count, list.height);
    scroll.top += activity.dropped;
    for (index, row) in window.zip(list.rows()) {
        let mut line = entry_row(&activity.entries[index], width);
        if is_narrow {
            line.spans.remove(0);
        }
        let is_marked = index == chosen && app.selected.is_some();
        frame.render_widget(if is_marked { marked(&line) } else { line }, row);
    }
}

/// The selected row, in reverse video, which shows without colour too.
pub fn marked(line: &Line<'_>) -> Line<'static> {
    line.to_string().reversed().into()
}

fn guest_list(activity: &Activity, locked: bool, most: usize, width: usize) -> Vec<Line<'static>> {
    if most == 0 {
        return Vec::new();
    }
    let count = activity.guests.len();
    let shown = if count > most { most - 1 } else { count };
    let mut rows: Vec<_> =
        activity.guests.iter().take(shown).map(|(id, guest)| guest_row(*id, guest, width)).collect();
    if count == 0 && locked {
        rows.push("The share is locked. Press l to admit guests again.".dim().into());
    } else if count == 0 {
        rows.push("Waiting for a guest. Press t to copy the ticket, or c for the config.".dim().into());
    } else if count > shown {
        rows.push(format!("  {} (d lists all)", counted((count - shown) as i64, "more guest")).dim().into());
    }
    rows.push(Line::default());
    rows
}

pub fn guest_row(id: ConnectionId, guest: &Guest, width: usize) -> Line<'static> {
    let (mark, path) = match &guest.path {
        Some(path) => ("● ".green(), path.as_str()),
        None => ("○ ".yellow(), "out of reach, may come back"),
    };
    let name = format!("guest {}", id.0);
    let round_trip = guest.round_trip.map(|time| format!("rtt {}", short_time(time))).unwrap_or_default();
    let figures = format!(" {:>10} {round_trip:>11}", counted(guest.calls, "call"));
    let name = format!("{name:8} ");
    let place = cell(&format!("{}  {path}", guest.fingerprint), width.saturating_sub(2 + name.len() + 23));
    Line::from(vec![mark, name.bold(), place.into(), figures.into()])
}

fn entry_row(entry: &Entry, width: usize) -> Line<'static> {
    let guest = entry.guest.map(|guest| guest.0.to_string()).unwrap_or_default();
    let mut row = Line::from(vec![local_time(micros(entry.at), "%H:%M:%S ").dim(), cell(&guest, 6).into()]);
    match &entry.what {
        What::Note(tone, text) => {
            let text = cell(text.lines().next().unwrap_or_default(), width.saturating_sub(LEFT));
            row.push_span(Span::styled(text, tone_style(*tone)));
        }
        What::Call(call) => row.extend(call_cells(call, width.saturating_sub(LEFT + RIGHT))),
    }
    row
}

fn call_cells(call: &Call, width: usize) -> [Span<'static>; 5] {
    let redactions: u32 = call.redacted.values().sum();
    let redacted =
        if redactions > 0 && width > 24 { format!(" {redactions} redacted") } else { String::new() };
    let width = width - redacted.len();
    let name = if call.from == Side::Server { format!("server: {}", call.name) } else { call.name.clone() };
    let name = cell(&name, width).trim_end().to_owned().into();
    let name = Span::style(name, if call.is_tool { Style::new().bold() } else { Style::new() });
    let arguments = &call.arguments.start[..call.arguments.start.len().min(8 * width)];
    let arguments = if call.is_tool { format!(" {}", run_together(arguments)) } else { String::new() };
    let arguments = cell(&arguments, width.saturating_sub(name.width()));
    let (verdict, style) = verdict(&call.state);
    let latency = call.latency.map(short_time).unwrap_or_default();
    [
        name,
        arguments.dim(),
        redacted.magenta(),
        Span::styled(format!(" {verdict:11}"), style),
        format!("{latency:>7} ").into(),
    ]
}

pub fn verdict(state: &State) -> (&'static str, Style) {
    match state {
        State::Running => ("running", Style::new().cyan()),
        State::Sent => ("sent", Style::new()),
        State::Answered(Outcome::Ok) => ("ok", Style::new().green()),
        State::Answered(Outcome::ToolError) => ("tool error", Style::new().yellow()),
        State::Answered(Outcome::Error(_)) => ("error", Style::new().yellow()),
        State::Blocked { cause: Cause::Confirm, .. } => ("denied", Style::new().red().bold()),
        State::Blocked { .. } => ("blocked", Style::new().red().bold()),
        State::Cancelled => ("cancelled", Style::new().dim()),
    }
}

pub fn tone_style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Quiet => Style::new().dim(),
        Tone::Warning => Style::new().yellow(),
    }
}

pub fn short_time(time: Duration) -> String {
    span(micros(time)).to_string()
}
