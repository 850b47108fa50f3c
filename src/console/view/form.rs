//! Drawing the forms.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::activity::marked;
use super::cell;
use super::dialog::{FRAME, boxed, boxed_page};
use crate::console::forms::{Form, Invite, Revoke};
use crate::console::page::{Page, Scroll};
use crate::console::prompts::Prompts;

/// Draws the form at the foot of `area`, as tall as it needs, and returns what is left above.
pub fn draw(frame: &mut Frame<'_>, area: Rect, form: &mut Form, prompts: &Prompts) -> Rect {
    let mut page = Page::new(area.width.saturating_sub(FRAME));
    let mut scroll = Scroll::default();
    let title = match form {
        Form::Reason(id, reason) => {
            reason.lay_out(&mut page, "Reason ");
            // If it does not fit, the end is where the typing is.
            scroll.top = usize::MAX;
            match prompts.first() {
                Some(first) if first.id == *id => "Tell the agent why",
                _ => "That call no longer waits",
            }
        }
        Form::Invite(form) => {
            invite(&mut page, form);
            "Invite a guest"
        }
        Form::Revoke(form) => {
            revoke(&mut page, form, area);
            "Revoke whose invitation?"
        }
    };
    let height = (page.rows.len() + 2).min(area.height.into()) as u16;
    let [rest, area] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
    boxed_page(frame, area, boxed(title), &page, &mut scroll);
    rest
}

pub fn keys(form: &Form) -> Vec<(&'static str, &'static str)> {
    let mut keys = match form {
        Form::Reason(..) => vec![("Enter", "deny")],
        Form::Invite(form) if form.roles.is_empty() => vec![("Enter", "invite")],
        Form::Invite(_) => vec![("Enter", "invite"), ("←→", "role")],
        Form::Revoke(form) if form.is_confirming => vec![("y", "revoke")],
        Form::Revoke(_) => vec![("Enter", "revoke"), ("↑↓", "choose")],
    };
    keys.push(("Esc", "back"));
    keys
}

fn invite(page: &mut Page, form: &Invite) {
    form.name.lay_out(page, "Name ");
    if !form.roles.is_empty() {
        page.line(0, 5).exact("Role ", Style::new().bold());
        for (index, role) in form.roles.iter().map(String::as_str).chain(["no role"]).enumerate() {
            match index == form.role {
                true => page.words(&format!("[{role}] "), Style::new().green().bold()),
                false => page.words(&format!(" {role}  "), Style::new().dim()),
            };
        }
    }
    warn(page, form.error.as_deref());
}

fn revoke(page: &mut Page, form: &mut Revoke, area: Rect) {
    let question = format!("Revoke {} for good? Press y.", form.names[form.row]);
    let mut foot = Page::new(area.width.saturating_sub(FRAME));
    warn(&mut foot, form.error.as_deref().or(form.is_confirming.then_some(&question)));
    let room = area.height.saturating_sub(2 + foot.rows.len() as u16);
    for row in form.scroll.window_around(form.row, form.names.len(), room) {
        let line = Line::from(cell(&form.names[row], area.width.saturating_sub(FRAME).into()));
        page.rows.push(if row == form.row { marked(&line) } else { line });
    }
    page.rows.append(&mut foot.rows);
}

fn warn(page: &mut Page, text: Option<&str>) {
    for line in text.into_iter().flat_map(str::lines) {
        page.line(0, 0).words(line, Style::new().yellow().bold());
    }
}
