//! Redacting text of any length as it arrives, in bounded memory.

use std::ops::Range;

use memchr::{memchr, memrchr};

use super::armor::{self, MAX_KEY};
use super::bytes::without_walls;
use super::find::Finder;
use super::kind::Tally;
use super::literals::Literals;
use super::records::{self, Table};
use super::syntax::Syntax;
use super::{Findings, MARKER, Redactor, escapes};

/// The most text that is held back.
const WINDOW: usize = 1 << 20;
/// Text already passed on is read again this far back, since a name may stand some lines before its value.
const CONTEXT: usize = 2048;
/// The longest header and row with which a table is carried into the text that is still to come.
const MAX_CARRIED: usize = 64 << 10;

/// Redacts a stream of bytes.
///
/// Each line is passed on as soon as it ends, unless it may belong to a private key, or holds a value whose name may
/// follow. The output is that for the whole text, however the input is cut, with two exceptions. A copy of a secret stays
/// if it was passed on before the secret was found, which a second reading after [`rewind`](Self::rewind) mends. And where
/// a malformed record or table ends can depend on the cuts.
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
                self.pass_on(cut, cut, true, output);
            }
            if self.buffer.len() == self.held + WINDOW {
                // The part that is still held is longer than any secret, so none is cut in two.
                self.pass_on(self.buffer.len() - 2 * MAX_KEY, self.buffer.len(), false, output);
            }
        }
    }

    /// Ends the input, appends the rest to `output`, and says what was replaced.
    pub fn finish(mut self, output: &mut Vec<u8>) -> Findings {
        self.pass_on(self.buffer.len(), self.buffer.len(), false, output);
        self.findings
    }

    /// Ends the input and starts again, knowing the secrets that were found, so as to hide their earlier copies too.
    pub fn rewind(&mut self) {
        self.pass_on(self.buffer.len(), self.buffer.len(), false, &mut Vec::new());
        (self.buffer, self.held, self.findings) = Default::default();
    }

    /// The end of the last line, after `seen`, that no secret can reach across.
    fn last_cut(&self, seen: usize) -> Option<usize> {
        let text = &self.buffer[..];
        let mut end = text.len();
        loop {
            let cut = seen + memrchr(b'\n', text.get(seen..end)?)? + 1;
            let recent = escapes::strip(&text[cut.saturating_sub(CONTEXT / 2)..cut]);
            let is_in_key = armor::may_continue(&text[..cut]) || armor::may_continue(&recent);
            if !is_in_key && !records::may_await_name(&recent) {
                return Some(cut);
            }
            end = cut - 1;
        }
    }

    /// Passes on the held text up to `cut`, or to the end of a secret that spans it, reading up to `end`. If it
    /// `may_wait`, a secret or a row that the next lines may continue is held back.
    fn pass_on(&mut self, cut: usize, end: usize, may_wait: bool, output: &mut Vec<u8>) {
        let text = &self.buffer[..end];
        let (held, mut at, mut syntax) = (self.held, self.held, Syntax::new(text));
        self.finder.find_in_plain(text, &Literals::default());
        let Finder { spans, earlier, tables, .. } = &mut self.finder;
        let open_secret = spans.found.last().filter(|_| spans.is_open).map(|span| span.range.start);
        let open_rows = tables.iter().flatten().filter_map(|table| Some(table.rows[table.open_row?]));
        let cut =
            open_rows.chain(open_secret).min().filter(|_| may_wait).map_or(cut, |start| start.max(held));
        let due = spans.found.iter().filter(|span| span.range.end > held && span.range.start.max(held) < cut);
        let mut tally = Tally::default();
        for span in due {
            let pieces = syntax.pieces(span);
            if pieces.first().is_some_and(|(first, _)| first.start >= held) {
                tally.add(span.kind);
            }
            for (range, quote) in pieces {
                // A secret of several lines, whose first has been passed on, already has its marker.
                if range.start >= at {
                    for part in [&text[at..range.start], quote, MARKER.as_bytes(), quote] {
                        output.extend_from_slice(part);
                    }
                }
                at = at.max(range.end);
            }
            if span.is_generated {
                earlier
                    .insert_original(&escapes::strip(&without_walls(&text[span.range.clone()])), span.kind);
            }
        }
        spans.report(&tally, &mut self.findings);
        let cut = cut.max(at);
        output.extend_from_slice(&text[at..cut]);

        let floor = cut.saturating_sub(CONTEXT);
        let line = memchr(b'\n', &text[floor..floor.max(cut.saturating_sub(CONTEXT / 2))]);
        let context = line.filter(|_| floor > 0).map_or(floor, |newline| floor + newline + 1);
        let open = self.finder.tables.iter().flatten().find_map(|table| carried(table, context, cut));
        let (header, context) = open.unwrap_or((0..0, context));
        self.held = header.len() + cut - context;
        self.buffer.drain(header.end..context);
        self.buffer.drain(..header.start);
    }
}

/// If `table` goes on past `cut` and its header lies before `context`: that header, and the row to join it to.
fn carried(table: &Table, context: usize, cut: usize) -> Option<(Range<usize>, usize)> {
    let goes_on = table.is_open || table.rows.last().is_some_and(|&row| row >= cut);
    let row = table.rows.iter().copied().take_while(|&row| row <= context).last().unwrap_or(table.header.end);
    (goes_on && table.header.start < context && row <= cut && table.header.len() + cut - row <= MAX_CARRIED)
        .then(|| (table.header.clone(), row))
}
