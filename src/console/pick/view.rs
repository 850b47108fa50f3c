//! Drawing the checklist and the questions.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders};
use unicode_width::UnicodeWidthStr;

use super::form::{Form, can_be_named};
use crate::console::page::{Page, Scroll};
use crate::console::view::{cell, key_hints, scrolled};

pub fn draw(frame: &mut Frame<'_>, form: &mut Form<'_>) {
    let area = frame.area().inner(Margin::new(1, 0));
    let about_height = (area.height / 5).min(5);
    let heights =
        [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(about_height), Constraint::Length(1)];
    let [title, body, about, keys] = Layout::vertical(heights).areas(area);
    let rules = Block::new().borders(Borders::TOP | Borders::BOTTOM).border_style(Style::new().dim());
    let list = rules.inner(body);
    frame.render_widget(rules, body);
    form.height = list.height.into();

    let (heading, text, hints): (_, _, &[_]) = if let Some(name) = &form.file_name {
        let mut page = Page::new(list.width);
        name.lay_out(&mut page, "File ");
        scrolled(frame, list, &page, &mut Scroll::default());
        let help = "A share file is for `mcpwire serve`, which admits only guests whom you invite. Nothing is shared now.";
        ("Save as a share file".to_owned(), help, &[("Enter", "save"), ("Esc", "back")])
    } else if form.is_asking {
        questions(frame, list, form);
        let hints = &[
            ("Enter", "share"),
            ("s", "save as a file"),
            ("←→", "change"),
            ("↑↓", "move"),
            ("Esc", "back"),
            ("q", "cancel"),
        ];
        ("Under which rules?".to_owned(), form.questions[form.cursor].help, hints)
    } else {
        checklist(frame, list, form);
        let hints = &[
            ("Space", "tick"),
            ("Enter", "next"),
            ("a", "all"),
            ("n", "none"),
            ("r", "read-only"),
            ("q", "cancel"),
        ];
        let heading =
            format!("Which tools may guests use? {} of {}", form.ticked().count(), form.tools.len());
        (heading, form.tools[form.cursor].0.description.as_str(), hints)
    };
    frame.render_widget(Line::from(vec!["mcpwire ".cyan().bold(), heading.bold()]), title);
    let mut page = Page::new(about.width);
    match &form.complaint {
        Some(complaint) => page.line(0, 0).words(complaint, Style::new().yellow().bold()),
        None => page.line(0, 0).words(&one_line(text), Style::new()),
    };
    scrolled(frame, about, &page, &mut Scroll::default());
    frame.render_widget(key_hints(hints, keys.width), keys);
}

fn checklist(frame: &mut Frame<'_>, area: Rect, form: &mut Form<'_>) {
    let width = usize::from(area.width);
    let longest = form.tools.iter().map(|(tool, _)| tool.name.width()).max().unwrap_or(0);
    let name_width = longest.clamp(8, (width / 2).max(8));
    let window = form.scroll.window_around(form.cursor, form.tools.len(), area.height);
    for (index, row) in window.zip(area.rows()) {
        let (tool, ticked) = form.tools[index];
        let name = cell(&tool.name, name_width);
        let line = vec![
            pointer(index == form.cursor),
            match (ticked, can_be_named(tool)) {
                (true, _) => "[x] ".green().bold(),
                (false, true) => "[ ] ".into(),
                (false, false) => "[-] ".dim(),
            },
            if index == form.cursor { name.bold() } else { name.into() },
            if tool.read_only { "  read-only  ".green() } else { "  may write  ".yellow() },
            cell(&one_line(&tool.description), width.saturating_sub(name_width + 19)).dim(),
        ];
        frame.render_widget(Line::from(line), row);
    }
}

fn questions(frame: &mut Frame<'_>, area: Rect, form: &mut Form<'_>) {
    let mut page = Page::new(area.width);
    for (index, question) in form.questions.iter().enumerate() {
        let mut line =
            Line::from(vec![pointer(index == form.cursor), format!("{:16}", question.label).into()]);
        for (choice, (label, _)) in question.choices.iter().enumerate() {
            let is_chosen = choice == question.chosen;
            line.push_span(if is_chosen {
                format!("[{label}]").green().bold()
            } else {
                format!(" {label} ").dim()
            });
            line.push_span(" ");
        }
        page.rows.push(line);
    }
    page.blank();
    page.line(2, 2).words(&form.flags().join(" "), Style::new().dim());
    form.scroll.window_around(form.cursor, page.rows.len(), area.height);
    scrolled(frame, area, &page, &mut form.scroll);
}

fn pointer(is_here: bool) -> ratatui::text::Span<'static> {
    if is_here { "> ".cyan().bold() } else { "  ".into() }
}

/// The start of a description, which is often written as several indented lines.
fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(2000)].split_whitespace().collect::<Vec<_>>().join(" ")
}
