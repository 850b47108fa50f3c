//! One line on stderr for each thing that happens.

use super::{Batch, Sink};
use crate::audit::RecordFlags;
use crate::audit::event::{Event, Kind, Verdict};
use crate::audit::line::{Clock, Lines, wants_colour};
use crate::audit::{Mode, Spool};

/// Lines are handed to the printer in pieces of about this size.
const PIECE: usize = 64 << 10;

pub struct Terminal {
    printer: Spool,
    lines: Lines,
    mode: Mode,
    quiet: bool,
    /// Present when payloads are shown.
    payload_limit: Option<usize>,
    text: String,
}

impl Terminal {
    pub fn new(flags: &RecordFlags, mode: Mode, printer: Spool) -> Self {
        let coloured = wants_colour(&std::io::stderr());
        let lines = Lines::new(Clock::TimeOfDay, coloured);
        let payload_limit = flags.verbose.then_some(usize::MAX);
        Self { printer, lines, mode, quiet: flags.quiet, payload_limit, text: String::new() }
    }

    fn shows(&self, event: &Event<'_>) -> bool {
        match (self.mode, event.kind) {
            (_, Kind::Warning) => true,
            _ if self.quiet => false,
            // `wrap` already passes the server's stderr through, byte for byte.
            (Mode::Wrap, Kind::Stderr) => false,
            _ if self.payload_limit.is_some() => true,
            (Mode::Wrap | Mode::Join, Kind::Joined | Kind::Left | Kind::Ended) => false,
            (Mode::Join, kind) if kind.is_message() => {
                event.verdict == Some(Verdict::Blocked)
                    || (event.verdict == Some(Verdict::Own) && event.failed())
            }
            _ => true,
        }
    }
}

impl Sink for Terminal {
    fn may_drop(&self) -> bool {
        true
    }

    fn uses_forwarded(&self) -> bool {
        self.shows(&Event { verdict: Some(Verdict::Forwarded), ..Event::new(0, Kind::Request) })
    }

    fn write(&mut self, Batch { session, entries, .. }: &Batch<'_>) -> Result<(), String> {
        self.lines.set_session(session);
        for (index, entry) in entries.iter().enumerate() {
            if let Some(event) = entry.event(self.payload_limit).filter(|event| self.shows(event)) {
                self.lines.write(&mut self.text, "", &event);
            }
            if self.text.len() >= PIECE || (index + 1 == entries.len() && !self.text.is_empty()) {
                self.printer.print(&self.text);
                self.text.clear();
                self.text.shrink_to(2 * PIECE);
            }
        }
        Ok(())
    }
}
