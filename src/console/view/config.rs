//! The first view: what to send to a guest, and what the guest may do with it.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::scrolled;
use crate::console::activity::Activity;
use crate::console::app::App;
use crate::console::page::Page;
use crate::console::{Invited, Share};

const LABEL: usize = 7;
const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();

/// Returns how many rows did not fit. There are no borders, so the mouse can select cleanly.
pub fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App, activity: &Activity) -> usize {
    let mut page = Page::new(area.width);
    if let Some(invited) = &app.share.ticket {
        page.line(0, 0).exact("Ticket ", BOLD).words(&invited.ticket, Style::new().green());
    }
    match (&app.share.ticket, &app.invitee) {
        // A new ticket is what the host came for, so the list of servers must not push its config down.
        (Some(invited), Some(name)) => {
            config(
                &mut page,
                &format!("Send {name} this config, in private. It is shown until your next invitation."),
                invited,
            );
            page.blank();
            servers(&mut page, &app.share, activity);
        }
        (Some(invited), None) => {
            servers(&mut page, &app.share, activity);
            config(
                &mut page,
                "Send your guest this config, in private: anyone who has it can join.",
                invited,
            );
        }
        (None, _) => {
            servers(&mut page, &app.share, activity);
            page.blank();
            page.line(0, 0).words("Only invited guests can join. Press i to invite one.", BOLD);
        }
    }
    scrolled(frame, area, &page, &mut app.config_scroll)
}

fn servers(page: &mut Page, share: &Share, activity: &Activity) {
    for server in &share.servers {
        let name = if share.is_lasting() { format!("{}: ", server.name) } else { String::new() };
        page.line(0, LABEL).exact("Server ", BOLD).words(&name, BOLD).words(&server.command, PLAIN);
        page.line(0, LABEL).exact("Rules  ", BOLD).words(&server.rules.join("; "), PLAIN);
    }
    for warning in &activity.warnings {
        for (index, line) in warning.lines().enumerate() {
            let (mark, style) = (if index == 0 { "Note" } else { "" }, Style::new().yellow());
            page.line(0, LABEL).exact(&format!("{mark:LABEL$}"), style.bold()).words(line, style);
        }
    }
}

fn config(page: &mut Page, advice: &str, invited: &Invited) {
    page.blank();
    page.line(0, 0).words(advice, BOLD);
    for line in invited.config.lines() {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        page.line(indent, indent + 2).words(text, PLAIN);
    }
}
