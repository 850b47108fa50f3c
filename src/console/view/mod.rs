//! Drawing the console. Everything that colour shows is also said in words.

mod activity;
mod config;
mod dialog;
mod form;

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Wrap};

use super::activity::Activity;
use super::app::{App, Dialog, View};
use super::forms::Form;
use super::page::{Page, Scroll, columns};
use super::{Feed, span_of_time};
use crate::audit::line::counted;
use crate::text::visible;

const MIN_WIDTH: u16 = 40;
const MIN_HEIGHT: u16 = 10;

pub fn draw(frame: &mut Frame<'_>, app: &mut App, feed: &Feed) {
    let screen = frame.area();
    let area = screen.inner(Margin::new(1, 0));
    // Laying out large arguments is slow, so it is done before the lock on the activity is taken.
    dialog::lay_out_prompt(app, area.width);
    let mut activity = feed.activity();
    activity.undrawn = false;

    app.prompts.hidden = screen.width < MIN_WIDTH || screen.height < MIN_HEIGHT;
    if app.prompts.hidden {
        let text = format!("Still sharing. The console needs {MIN_WIDTH}×{MIN_HEIGHT}; q stops.");
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), screen);
    }
    let rows = [Constraint::Length(3), Constraint::Fill(1), Constraint::Length(2)];
    let [top, mut body, bottom] = Layout::vertical(rows).areas(area);
    header(frame, top, app, &activity);

    let mut more = 0;
    if let Some(form) = &mut app.form {
        app.prompts.hidden = form.covers_prompts();
        body = form::draw(frame, body, form, &app.prompts);
    }
    if app.prompts.first().is_some() && !app.prompts.hidden {
        body = dialog::prompt(frame, body, app, &activity);
    }
    let view = app.view(&activity);
    match (&mut app.dialog, app.prompts.first()) {
        (Some(dialog), None) => dialog::draw(frame, body, dialog, &activity, app.share.is_lasting()),
        _ if view == View::Config => more = config::draw(frame, body, app, &activity),
        _ => activity::draw(frame, body, app, &activity),
    }
    footer(frame, bottom, app, &activity, more);
}

fn header(frame: &mut Frame<'_>, area: Rect, app: &App, activity: &Activity) {
    let block = Block::new().borders(Borders::BOTTOM).border_style(Style::new().dim());
    let [first, second] = Layout::vertical([Constraint::Length(1); 2]).areas(block.inner(area));
    frame.render_widget(block, area);

    let guests = activity.present() as u64;
    let mut limits = vec![match guests {
        0 => "○ no guests".into(),
        _ => format!("● {}", counted(guests as i64, "guest")).green(),
    }];
    let urgent = |is_low| if is_low { Style::new().yellow().bold() } else { Style::new() };
    limits.push(match app.time_left().map(|left| left.as_secs()) {
        Some(left) => Span::styled(format!("{} left", span_of_time(left)), urgent(left < 60)),
        None => "no time limit".into(),
    });
    limits.extend(app.share.max_calls.map(|budget| {
        let left = budget.saturating_sub(activity.session.calls as u64);
        Span::styled(
            format!("{} left", counted(left.try_into().unwrap_or(i64::MAX), "call")),
            urgent(left <= budget / 10),
        )
    }));
    let name = Line::from(vec!["mcpwire ".cyan().bold(), visible(&app.share.name).bold()]);
    both_ends(frame, first, name, dotted(limits));

    let tab = |view, label: &'static str| match app.view(activity) == view {
        true => label.reversed().bold(),
        false => label.into(),
    };
    let mut tabs = Line::from(vec![tab(View::Config, " 1 Config "), tab(View::Activity, " 2 Activity ")]);
    if app.locked {
        tabs.push_span("  LOCKED".yellow().bold());
    }
    let totals = &activity.session;
    let tint = |count, style| if count > 0 { style } else { Style::new().dim() };
    let totals = dotted(vec![
        Span::styled(counted(totals.calls, "call").to_string(), tint(totals.calls, Style::new())),
        Span::styled(format!("{} blocked", totals.blocked), tint(totals.blocked, Style::new().red())),
        Span::styled(
            format!("{} redacted", totals.redactions),
            tint(totals.redactions, Style::new().magenta()),
        ),
    ]);
    let fits = tabs.width() + totals.width() < second.width.into();
    both_ends(frame, second, tabs, if fits { totals } else { Line::default() });
}

fn footer(frame: &mut Frame<'_>, area: Rect, app: &App, activity: &Activity, more: usize) {
    let mut block = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    if app.form.as_ref().is_some_and(Form::covers_prompts) && app.prompts.first().is_some() {
        block = block.title(" A call waits behind this form ".not_dim().yellow().bold());
    } else if let Some(status) = app.status() {
        block = block.title(format!(" {} ", visible(status)).not_dim().yellow());
    } else if more > 0 && app.prompts.first().is_none() {
        block = block.title(more_lines(more));
    }
    let row = block.inner(area);
    frame.render_widget(block, area);

    let lock = ("l", if app.locked { "unlock" } else { "lock" });
    let keys = match (&app.dialog, app.view(activity)) {
        _ if app.stopping => return frame.render_widget("Stopping…".bold(), row),
        _ if let Some(form) = &app.form => form::keys(form),
        _ if app.prompts.first().is_some() && !app.prompts.is_ready(Instant::now()) => {
            return frame.render_widget("A call needs your answer…".dim(), row);
        }
        _ if app.prompts.first().is_some() => {
            vec![
                ("y", "allow"),
                ("n", "deny"),
                ("w", "deny, say why"),
                ("a", "always allow this tool"),
                ("d", "disconnect"),
            ]
        }
        (Some(Dialog::Disconnect(..)), _) => vec![("Enter", "disconnect"), ("Esc", "back"), ("↑↓", "choose")],
        (Some(_), _) => vec![("Esc", "back"), ("↑↓", "scroll")],
        (None, view) if app.share.is_lasting() => {
            let others = match view {
                View::Config if app.share.ticket.is_some() => [("t", "copy ticket"), ("c", "copy config")],
                View::Config => [("Tab", "activity"), lock],
                View::Activity => [("Enter", "details"), ("d", "disconnect")],
            };
            [[("i", "invite"), ("r", "revoke")], others, [("?", "keys"), ("q", "stop")]].concat()
        }
        (None, View::Config) => {
            vec![
                ("t", "copy ticket"),
                ("c", "copy config"),
                ("Tab", "activity"),
                lock,
                ("?", "keys"),
                ("q", "stop"),
            ]
        }
        (None, View::Activity) => {
            vec![
                ("↑↓", "choose"),
                ("Enter", "details"),
                ("d", "disconnect"),
                lock,
                ("?", "keys"),
                ("q", "stop"),
            ]
        }
    };
    frame.render_widget(key_hints(&keys, row.width), row);
}

/// Keys and what they do. If the line is too wide, the later keys are shown without a description.
pub fn key_hints(keys: &[(&'static str, &'static str)], width: u16) -> Line<'static> {
    let with_words = |count: usize| {
        let hints = keys.iter().enumerate().flat_map(|(index, (key, action))| {
            [key.cyan().bold(), if index < count { format!(" {action}  ").into() } else { "  ".into() }]
        });
        hints.collect::<Line<'static>>()
    };
    let fitting = (0..=keys.len()).rev().map(with_words).find(|line| line.width() <= usize::from(width) + 2);
    fitting.unwrap_or_default()
}

fn dotted(parts: Vec<Span<'_>>) -> Line<'_> {
    parts.into_iter().flat_map(|part| [" · ".dim(), part]).skip(1).collect()
}

/// Draws two texts at the ends of a row. If both do not fit, the left one is cut.
fn both_ends(frame: &mut Frame<'_>, area: Rect, left: Line<'_>, right: Line<'_>) {
    let columns = [Constraint::Fill(1), Constraint::Length(right.width() as u16)];
    let [left_area, right_area] = Layout::horizontal(columns).spacing(1).areas(area);
    frame.render_widget(left, left_area);
    frame.render_widget(right, right_area);
}

/// Draws the part of `page` that is scrolled to, and returns how many rows lie below it.
pub fn scrolled(frame: &mut Frame<'_>, area: Rect, page: &Page, scroll: &mut Scroll) -> usize {
    let window = scroll.window(page.rows.len(), area.height);
    for (line, row) in page.rows[window.clone()].iter().zip(area.rows()) {
        frame.render_widget(line, row);
    }
    page.rows.len() - window.end
}

fn more_lines(count: usize) -> Line<'static> {
    format!(" ↓ {} ", counted(count as i64, "more line")).not_dim().yellow().bold().into_right_aligned_line()
}

/// `text`, made visible, in exactly `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let text = visible(text);
    let is_cut = text.chars().map(columns).sum::<usize>() > width;
    let mut left = width.saturating_sub(is_cut.into());
    let fits = |&character: &char| left.checked_sub(columns(character)).map(|rest| left = rest).is_some();
    let shown: String = text.chars().take_while(fits).collect();
    format!("{shown}{}{:left$}", if is_cut && width > 0 { "…" } else { "" }, "")
}
