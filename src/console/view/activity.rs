//! The second view: who is here, and what they are doing.

use std::time::Duration;

use mcpwire_engine::Side;
use mcpwire_engine::record::{Cause, Outcome};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::cell;
use crate::audit::event::micros;
use crate::audit::line::{counted, local_time, span};
use crate::console::activity::{Activity, Call, Entry, Guest, Origin, State, Tone, What};
use crate::console::app::App;
use crate::console::page::run_together;

const TIME: usize = "HH:MM:SS ".len();
/// The columns of the verdict and the latency.
const RIGHT: usize = 20;
/// Below this width the time and the latency make way for the call.
const NARROW: usize = 60;

/// The widths of the columns that say who called and on which server, each with the space after it.
#[derive(Clone, Copy)]
struct Columns {
    guest: usize,
    /// Zero on a share of one server.
    server: usize,
}

impl Columns {
    fn new<'a>(origins: impl Iterator<Item = &'a Origin>, app: &App, width: usize) -> Self {
        let fitted =
            |longest: Option<usize>, least: usize| longest.unwrap_or(0).min(width / 6).max(least) + 1;
        let guest = origins.filter_map(|origin| origin.guest.as_deref()).map(str::width).max();
        let server = app.share.servers.iter().map(|server| server.name.width()).max();
        let server = if app.share.servers.len() > 1 { fitted(server, "SERVER".len()) } else { 0 };
        Self { guest: fitted(guest, "GUEST".len()), server }
    }

    fn cells(self, guest: &str, server: &str) -> String {
        let cells = [(guest, self.guest), (server, self.server)].into_iter();
        cells.filter_map(|(text, width)| Some(cell(text, width.checked_sub(1)?) + " ")).collect()
    }

    /// What is left of `width` after these and the time.
    fn rest(self, width: usize) -> usize {
        width.saturating_sub(TIME + self.guest + self.server)
    }
}

pub fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App, activity: &Activity) {
    let width = usize::from(area.width);
    let guests = guest_list(activity, app, usize::from(area.height / 4), width);
    let heights = [Constraint::Length(guests.len() as u16), Constraint::Length(1), Constraint::Fill(1)];
    let [top, heading, list] = Layout::vertical(heights).areas(area);
    frame.render_widget(Paragraph::new(guests), top);
    let columns = Columns::new(activity.entries.values().map(|entry| &entry.origin), app, width);
    // On a narrow screen a row is laid out at full width, then its time is removed and its latency is clipped.
    let is_narrow = width < NARROW;
    let width = if is_narrow { width + TIME + "LATENCY ".len() + 1 } else { width };
    let listed = activity.listed(app.shows_routine);
    let middle = match activity.entries.len() - listed.len() {
        hidden @ 1.. if !is_narrow => format!("CALL  (v shows {hidden} routine)"),
        _ => "CALL".into(),
    };
    let middle = cell(&middle, columns.rest(width).saturating_sub(RIGHT));
    let (time, who) = (if is_narrow { "" } else { "TIME     " }, columns.cells("GUEST", "SERVER"));
    frame.render_widget(format!("{time}{who}{middle} VERDICT    LATENCY").dim(), heading);

    let chosen = app.chosen_row(&listed);
    app.entries_height = list.height.into();
    // The scroll position is an entry's number, so that the view does not move when old entries are dropped.
    let scroll = &mut app.entries_scroll;
    scroll.top = listed.partition_point(|&number| number < scroll.top);
    let window = scroll.window_around(chosen, listed.len(), list.height);
    scroll.top = listed.get(scroll.top).copied().unwrap_or(0);
    for (index, row) in window.zip(list.rows()) {
        let mut line = entry_row(&activity.entries[&listed[index]], columns, width);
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

fn guest_list(activity: &Activity, app: &App, most: usize, width: usize) -> Vec<Line<'static>> {
    if most == 0 {
        return Vec::new();
    }
    let count = activity.guests.len();
    let shown = if count > most { most - 1 } else { count };
    let mut rows: Vec<_> =
        activity.guests.values().take(shown).map(|guest| guest_row(guest, width)).collect();
    if count == 0 && app.locked {
        rows.push("The share is locked. Press l to admit guests again.".dim().into());
    } else if count == 0 && app.share.is_lasting() {
        rows.push("No guest is connected. Press i to invite one.".dim().into());
    } else if count == 0 {
        rows.push("Waiting for a guest. Press t to copy the ticket, or c for the config.".dim().into());
    } else if count > shown {
        rows.push(
            format!("  {} (d lists all)", counted((count - shown) as i64, "more connection")).dim().into(),
        );
    }
    rows.push(Line::default());
    rows
}

pub fn guest_row(guest: &Guest, width: usize) -> Line<'static> {
    let (mark, path) = match &guest.path {
        Some(path) => ("● ".green(), path.as_str()),
        None => ("○ ".yellow(), "out of reach, may come back"),
    };
    let round_trip = guest.round_trip.map(|time| format!("rtt {}", short_time(time))).unwrap_or_default();
    let figures = format!(" {:>10} {round_trip:>11}", counted(guest.calls, "call"));
    let name = guest.origin.name();
    let name = cell(&name, name.width().min(width / 4).max(8)) + " ";
    // A named guest is told apart by the server, and an unnamed one by the fingerprint.
    let server = guest.origin.server.as_deref().filter(|_| guest.origin.guest.is_some());
    let place = format!("{:8}  {path}", server.unwrap_or(&guest.fingerprint));
    let place = cell(&place, width.saturating_sub(2 + name.width() + 23));
    Line::from(vec![mark, name.bold(), place.into(), figures.into()])
}

fn entry_row(entry: &Entry, columns: Columns, width: usize) -> Line<'static> {
    let Origin { connection, guest, server } = &entry.origin;
    let number = connection.map(|id| id.0.to_string()).unwrap_or_default();
    let who = columns.cells(guest.as_deref().unwrap_or(&number), server.as_deref().unwrap_or_default());
    let mut row = Line::from(vec![local_time(micros(entry.at), "%H:%M:%S ").dim(), who.into()]);
    match &entry.what {
        What::Note(tone, text) => {
            let text = cell(text.lines().next().unwrap_or_default(), columns.rest(width));
            row.push_span(Span::styled(text, tone_style(*tone)));
        }
        What::Call(call) => row.extend(call_cells(call, columns.rest(width).saturating_sub(RIGHT))),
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
