//! The boxes: a prompt, a call's details, the choice of a guest and the list of keys.

use mcpwire_engine::record::Outcome;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::widgets::{Block, BorderType, Padding};

use super::activity::{guest_row, marked, short_time, tone_style, verdict};
use super::{more_lines, scrolled};
use crate::audit::event::micros;
use crate::audit::line::{counted, local_time};
use crate::console::activity::{Activity, Call, Excerpt, Origin, State, What};
use crate::console::app::{App, Dialog};
use crate::console::page::{Page, Scroll};

/// The columns that a box takes for its borders and padding.
pub const FRAME: u16 = 4;
const LABEL: usize = 10;

const KEYS: [(&str, &str); 12] = [
    ("Tab ← → 1 2", "Switch between config and activity"),
    ("↑ ↓ PgUp PgDn", "Scroll, or choose a call; End follows new calls again"),
    ("Enter", "Show the chosen call, or the newest, in detail"),
    ("v", "Show or hide handshakes, listings and the server's output"),
    ("t c", "Copy the ticket, or the client config"),
    ("d", "Disconnect a guest"),
    ("l", "Lock the share: guests stay and may resume, but none joins"),
    ("y n Esc", "At a prompt: allow or deny the call"),
    ("w", "At a prompt: deny the call, and tell the agent why"),
    ("a", "At a prompt: allow that tool for that ticket from now on"),
    ("Ctrl+L", "Draw the screen again"),
    ("q Ctrl+C", "Stop sharing"),
];
const LASTING_KEYS: [(&str, &str); 2] = [("i", "Invite a guest"), ("r", "Revoke an invitation")];

pub fn lay_out_prompt(app: &mut App, width: u16) {
    let Some(approval) = app.prompts.first() else {
        app.prompt_page = None;
        return;
    };
    match &app.prompt_page {
        Some((id, laid_out, _)) if *id == approval.id && *laid_out == width => return,
        Some((id, ..)) if *id == approval.id => {}
        _ => app.prompt_scroll = Scroll::default(),
    }
    let mut page = Page::new(width.saturating_sub(FRAME));
    page.line(0, 0).exact(&approval.tool, Style::new().bold());
    page.json(&approval.arguments);
    app.prompt_page = Some((approval.id, width, page));
}

/// Draws the first prompt at the foot of `area`, as tall as it needs, and returns what is left above.
pub fn prompt(frame: &mut Frame<'_>, area: Rect, app: &mut App, activity: &Activity) -> Rect {
    let (Some(approval), Some((.., page))) = (app.prompts.first(), &app.prompt_page) else { return area };
    let height = (page.rows.len() + 2).min(area.height.into()) as u16;
    let [rest, area] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
    let (guest, server) = (approval.guest.clone(), Some(approval.server.clone()));
    let origin = Origin { connection: Some(approval.connection), guest, server };
    let mut block = boxed(&format!("Allow this call from {}?", activity.describe(&origin)))
        .border_type(BorderType::Thick)
        .border_style(Style::new().yellow());
    if let waiting @ 1.. = app.prompts.len() - 1 {
        block = block.title_bottom(format!(" {waiting} more waiting "));
    }
    boxed_page(frame, area, block, page, &mut app.prompt_scroll);
    rest
}

pub fn draw(frame: &mut Frame<'_>, area: Rect, dialog: &mut Dialog, activity: &Activity, is_lasting: bool) {
    let width = area.width.saturating_sub(FRAME);
    let mut page = Page::new(width);
    let (title, scroll) = match dialog {
        Dialog::Details(number, scroll) => {
            details(&mut page, *number, activity);
            ("Details", scroll)
        }
        Dialog::Disconnect(chosen, scroll) => {
            for (id, guest) in &activity.guests {
                let row = guest_row(guest, width.into());
                page.rows.push(if id == chosen { marked(&row) } else { row });
            }
            let row = activity.guests.range(..*chosen).count();
            scroll.window_around(row, page.rows.len(), area.height.saturating_sub(2));
            ("Disconnect which guest?", scroll)
        }
        Dialog::Help(scroll) => {
            for (keys, action) in LASTING_KEYS.into_iter().filter(|_| is_lasting).chain(KEYS) {
                let keys = format!("{keys:15}");
                page.line(0, 15).exact(&keys, Style::new().cyan().bold()).words(action, Style::new());
            }
            ("Keys", scroll)
        }
    };
    boxed_page(frame, area, boxed(title), &page, scroll);
}

fn details(page: &mut Page, number: usize, activity: &Activity) {
    let Some(entry) = activity.entries.get(&number) else {
        page.line(0, 0).words("This has left the console's history. `mcpwire replay` has it.", Style::new());
        return;
    };
    field(page, "Time", &local_time(micros(entry.at), "%Y-%m-%d %H:%M:%S%.3f"), Style::new());
    if entry.origin.connection.is_some() || entry.origin.guest.is_some() {
        field(page, "Guest", &activity.describe(&entry.origin), Style::new());
    }
    match &entry.what {
        What::Call(call) => call_details(page, call),
        What::Note(tone, text) => {
            page.blank();
            for line in text.lines() {
                page.line(0, 2).words(line, tone_style(*tone));
            }
        }
    }
}

fn call_details(page: &mut Page, call: &Call) {
    field(page, if call.is_tool { "Tool" } else { "Method" }, &call.name, Style::new().bold());
    let (word, style) = verdict(&call.state);
    let verdict = match &call.state {
        State::Blocked { cause, reason } => format!("{word} ({}): {reason}", cause.name()),
        State::Answered(Outcome::Error(code)) => format!("{word} {code}"),
        _ => word.to_owned(),
    };
    field(page, "Verdict", &verdict, style);
    if let Some(latency) = call.latency {
        field(page, "Latency", &short_time(latency), Style::new());
    }
    if !call.redacted.is_empty() {
        let kinds: Vec<_> = call.redacted.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        field(page, "Redacted", &kinds.join(", "), Style::new().magenta());
    }
    excerpt(page, "Arguments", &call.arguments, "");
    if let Some(response) = &call.response {
        excerpt(page, "Response", response, if call.redacted.is_empty() { "" } else { ", before redaction" });
    }
}

fn field(page: &mut Page, label: &str, value: &str, style: Style) {
    page.line(0, LABEL).exact(&format!("{label:LABEL$}"), Style::new().dim()).words(value, style);
}

fn excerpt(page: &mut Page, label: &str, excerpt: &Excerpt, remark: &str) {
    if excerpt.size == 0 {
        return;
    }
    page.blank();
    let size = counted(excerpt.size as i64, "byte");
    let part = if excerpt.is_cut && !excerpt.start.is_empty() { "the start of " } else { "" };
    field(page, label, &format!("{part}{size}{remark}"), Style::new().dim());
    page.json(&excerpt.start);
}

pub fn boxed(title: &str) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .padding(Padding::horizontal(1))
        .title(format!(" {} ", crate::text::visible(title)).bold())
}

pub fn boxed_page(frame: &mut Frame<'_>, area: Rect, mut block: Block<'_>, page: &Page, scroll: &mut Scroll) {
    if let below @ 1.. = scrolled(frame, block.inner(area), page, scroll) {
        block = block.title_bottom(more_lines(below));
    }
    if scroll.top > 0 {
        block = block.title_top(format!(" ↑ {} ", scroll.top).yellow().into_right_aligned_line());
    }
    frame.render_widget(block, area);
}
