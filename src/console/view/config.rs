//! The first view: what to send to a guest, and what the guest may do with it.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::scrolled;
use crate::console::activity::Activity;
use crate::console::app::App;
use crate::console::page::Page;

const LABEL: usize = 7;

/// Returns how many rows did not fit. There are no borders, so the mouse can select cleanly.
pub fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App, activity: &Activity) -> usize {
    let (plain, label) = (Style::new(), Style::new().bold());
    let share = &app.share;
    let mut page = Page::new(area.width);
    if let Some(invited) = &share.ticket {
        page.line(0, 0).exact("Ticket ", label).words(&invited.ticket, Style::new().green());
    }
    for server in &share.servers {
        let name = if share.ticket.is_some() { String::new() } else { format!("{}: ", server.name) };
        page.line(0, LABEL).exact("Server ", label).words(&name, label).words(&server.command, plain);
        page.line(0, LABEL).exact("Rules  ", label).words(&server.rules.join("; "), plain);
    }
    for warning in &activity.warnings {
        for (index, line) in warning.lines().enumerate() {
            let (mark, style) = (if index == 0 { "Note" } else { "" }, Style::new().yellow());
            page.line(0, LABEL).exact(&format!("{mark:LABEL$}"), style.bold()).words(line, style);
        }
    }
    let Some(invited) = &share.ticket else { return scrolled(frame, area, &page, &mut app.config_scroll) };
    page.blank();
    page.line(0, 0).words("Send your guest this config, in private: anyone who has it can join.", label);
    for line in invited.config.lines() {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        page.line(indent, indent + 2).words(text, plain);
    }
    scrolled(frame, area, &page, &mut app.config_scroll)
}
