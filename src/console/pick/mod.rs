//! `share --pick`: a checklist of the server's tools and a few questions, in place of flags.

mod form;
mod grants;
pub(super) mod rules;
mod view;

use anyhow::Context;
use ratatui::crossterm::event::{self, Event};

use self::form::{Form, Step};
use super::terminal::{Screen, is_interrupt};
use crate::mcp_client::Tool;

/// How the user left the checklist. The flags say what they chose.
enum Outcome {
    Cancelled,
    Share(Vec<String>),
    /// The share file was written, and this says what to do with it.
    Saved(String),
}

/// Asks what to share and under which rules. `save` writes the flags as a share file of the given name.
///
/// It needs a terminal that is [available](super::available). Dropping the future gives that back.
async fn pick(
    mut form: Form<'_>,
    save: impl Fn(&[String], &str) -> anyhow::Result<String>,
) -> anyhow::Result<Outcome> {
    let mut screen = Screen::enter().context("cannot open the checklist; name the tools with --allow")?;
    loop {
        screen.draw(|frame| view::draw(frame, &mut form))?;
        match smol::unblock(event::read).await? {
            Event::Key(key) if is_interrupt(key) => return Ok(Outcome::Cancelled),
            Event::Key(key) if !key.is_release() => match form.handle_key(key) {
                Step::Stay => {}
                Step::Cancel => return Ok(Outcome::Cancelled),
                Step::Done => return Ok(Outcome::Share(form.flags())),
                Step::Save(name) => match save(&form.flags(), &name) {
                    Ok(advice) => return Ok(Outcome::Saved(advice)),
                    Err(error) => form.complaint = Some(format!("{error:#}")),
                },
            },
            Event::Paste(text) => form.file_name.iter_mut().for_each(|name| name.insert(&text)),
            _ => {}
        }
    }
}
