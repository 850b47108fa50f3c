//! Redacting text of any length as it arrives, in bounded memory.

use memchr::{memchr, memrchr};

use super::armor::{self, MAX_KEY};
use super::find::Finder;
use super::{Findings, MARKER, Redactor};

/// The most text that is held back.
const WINDOW: usize = 1 << 20;
/// Text already passed on is read again this far back, since a name may stand on the line before its value.
const CONTEXT: usize = 1024;

/// Redacts a stream of bytes. The output does not depend on how the input is cut.
///
/// Each line is passed on as soon as it ends, unless it may belong to a private key.
pub struct Stream {
    finder: Finder,
    /// Context, and then the text that is held back.
    buffer: Vec<u8>,
    /// Where the held text starts.
    held: usize,
    findings: Findings,
}

impl Stream {
    /// Starts a stream. The redactor's own patterns and server secrets are matched within a line.
    pub fn new(redactor: Redactor) -> Self {
        Self { finder: redactor.finder, buffer: Vec::new(), held: 0, findings: Findings::new() }
    }

    /// Takes more input, and appends to `output` whatever is settled.
    pub fn push(&mut self, mut input: &[u8], output: &mut Vec<u8>) {
        while !input.is_empty() {
            let seen = self.buffer.len();
            let (piece, rest) = input.split_at(input.len().min(self.held + WINDOW - seen));
            input = rest;
            self.buffer.extend_from_slice(piece);
            if let Some(cut) = self.last_cut(seen) {
                self.pass_on(cut, cut, output);
            } else if self.buffer.len() == self.held + WINDOW {
                // No secret is longer than the part that stays behind.
                self.pass_on(self.buffer.len() - 2 * MAX_KEY, self.buffer.len(), output);
            }
        }
    }

    /// Ends the input, appends the rest to `output`, and says what was replaced.
    pub fn finish(mut self, output: &mut Vec<u8>) -> Findings {
        self.pass_on(self.buffer.len(), self.buffer.len(), output);
        self.findings
    }

    /// The end of the last line, after `seen`, that no secret can reach across.
    fn last_cut(&self, seen: usize) -> Option<usize> {
        let text = &self.buffer[..];
        let mut end = text.len();
        loop {
            let cut = seen + memrchr(b'\n', text.get(seen..end)?)? + 1;
            if !armor::may_continue(&text[..cut]) {
                return Some(cut);
            }
            end = cut - 1;
        }
    }

    /// Passes on the held text up to `cut`, or to the end of a secret that spans it, reading up to `end`.
    fn pass_on(&mut self, cut: usize, end: usize, output: &mut Vec<u8>) {
        let text = &self.buffer[..end];
        let (held, mut at) = (self.held, self.held);
        self.finder.find_in_plain(text);
        let spans =
            self.finder.spans.found.iter().filter(|span| span.range.end > held && span.range.start < cut);
        for span in spans.clone() {
            output.extend_from_slice(&text[at..span.range.start.max(at)]);
            output.extend_from_slice(MARKER.as_bytes());
            at = span.range.end;
        }
        self.finder.spans.tally(spans.map(|span| span.kind), &mut self.findings);
        let cut = cut.max(at);
        output.extend_from_slice(&text[at..cut]);

        let floor = cut.saturating_sub(CONTEXT);
        let line = memchr(b'\n', &text[floor..floor.max(cut.saturating_sub(CONTEXT / 2))]);
        let context = line.filter(|_| floor > 0).map_or(floor, |newline| floor + newline + 1);
        self.buffer.drain(..context);
        self.held = cut - context;
    }
}
