//! `share --pick`: a checklist of the server's tools and a few questions, in place of flags.

mod form;
pub(super) mod rules;
mod view;

use anyhow::Context;
use ratatui::crossterm::event::{self, Event};

use self::form::{Form, Step};
use super::terminal::{Screen, is_interrupt};
use crate::mcp_client::Tool;

/// Asks what to share and under which rules. Returns the flags that say so, or `None` if cancelled.
/// `settled` are the flags of the questions that the command line or the policy file has answered.
///
/// It needs a terminal that is [available](super::available). Dropping the future gives that back.
async fn pick(tools: &[Tool], settled: &[&str]) -> anyhow::Result<Option<Vec<String>>> {
    let mut screen = Screen::enter().context("cannot open the checklist; name the tools with --allow")?;
    let mut form = Form::new(tools, settled);
    loop {
        screen.draw(|frame| view::draw(frame, &mut form))?;
        match smol::unblock(event::read).await? {
            Event::Key(key) if is_interrupt(key) => return Ok(None),
            Event::Key(key) if !key.is_release() => match form.handle_key(key.code) {
                Step::Stay => {}
                Step::Cancel => return Ok(None),
                Step::Done => return Ok(Some(form.flags())),
            },
            _ => {}
        }
    }
}
