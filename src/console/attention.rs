//! The bell and the window's title, for a host who is looking elsewhere while a call waits.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use mcpwire_engine::{Approval, ApprovalId};

use super::prompts::asker;
use super::terminal::Screen;
use crate::text::visible;

/// The least time between two rings, so that a guest cannot make a din by asking and cancelling.
const QUIET: Duration = Duration::from_secs(5);
const MAX_TITLE: usize = 100;

#[derive(Default)]
pub struct Bell {
    rung: Option<Instant>,
}

impl Bell {
    pub fn ring(&mut self, terminal: &mut impl Write, now: Instant) -> io::Result<()> {
        if self.rung.is_some_and(|rung| now < rung + QUIET) {
            return Ok(());
        }
        self.rung = Some(now);
        terminal.write_all(b"\x07")
    }
}

#[derive(Default)]
pub struct Attention {
    bell: Bell,
    /// The prompt that the title names.
    shown: Option<ApprovalId>,
}

impl Attention {
    /// Marks the title while there is a `first` prompt, and rings when one comes and none was waiting.
    pub fn update(&mut self, screen: &mut Screen, first: Option<&Approval>) -> io::Result<()> {
        let before = std::mem::replace(&mut self.shown, first.map(|approval| approval.id));
        if before == self.shown {
            return Ok(());
        }
        if before.is_none() {
            self.bell.ring(&mut io::stderr(), Instant::now())?;
        }
        screen.set_title(first.map(title).as_deref())
    }
}

/// The guest chose the tool's name, so that comes last and is spelled out.
fn title(approval: &Approval) -> String {
    let title = format!("(!) mcpwire: {} asks to call {:.MAX_TITLE$}", asker(approval), approval.tool);
    // In UTF-8 a letter may hold the byte that ends a title in an 8-bit terminal, so only ASCII is sent.
    let ascii = |character: char| match character.is_ascii() {
        true => character.to_string(),
        false => character.escape_unicode().to_string(),
    };
    format!("{:.MAX_TITLE$}", visible(&title).chars().map(ascii).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bell_keeps_quiet_between_rings() {
        let (mut bell, mut heard, start) = (Bell::default(), Vec::new(), Instant::now());
        for second in 0..11 {
            bell.ring(&mut heard, start + Duration::from_secs(second)).unwrap();
        }
        assert_eq!(heard, b"\x07\x07\x07");
    }
}
