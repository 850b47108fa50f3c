//! How the lines of a table are split into cells.

use std::ops::Range;

use crate::redact::bytes::{WALL, byte_at, byte_before, is_alnum, is_name, run, run_back};
use crate::redact::lines::{Line, break_length};

pub(super) const BOX_BARS: [&str; 4] = ["│", "┃", "┆", "║"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delimiter {
    Byte(u8),
    /// `|` with a space on each side, so that a cell may hold one.
    PaddedBar,
    BoxBar,
    /// Two spaces or more.
    Spaces,
    /// There is one column.
    None,
}

impl Delimiter {
    /// The delimiter on one side of the heading that fills `cell`, which must have one or an edge on both.
    pub fn beside(text: &[u8], cell: &Range<usize>) -> Option<Self> {
        let end = run(text, cell.end, 2, is_decoration);
        let start = run_back(text, cell.start, end - cell.end, is_decoration);
        if cell.start - start != end - cell.end {
            return None;
        }
        let (before, after) =
            (run_back(text, start, 256, |byte| byte == b' '), run(text, end, 256, |byte| byte == b' '));
        let bar = |is_padded: bool| if is_padded { Self::PaddedBar } else { Self::Byte(b'|') };
        Some(match (&text[..before], &text[after..]) {
            (_, [byte @ (b',' | b';' | b'\t'), ..]) => Self::Byte(*byte),
            (_, [b'|', ..]) => bar(after > end),
            _ if Self::BoxBar.length(text, after) > 0 => Self::BoxBar,
            _ if break_length(text, after) == 0 => return (after > end + 1).then_some(Self::Spaces),
            ([.., byte @ (b',' | b';' | b'\t')], _) => Self::Byte(*byte),
            ([.., b'|'], _) => bar(before < start),
            _ if Self::BoxBar.length(text, before.saturating_sub(3)) > 0 => Self::BoxBar,
            ([.., last], _) if before + 1 < start && is_alnum(*last) => Self::Spaces,
            _ => Self::None,
        })
    }

    /// Its length if it stands at `at`, and otherwise zero.
    #[inline]
    pub fn length(self, text: &[u8], at: usize) -> usize {
        let is_edge = |byte: u8| byte <= b' ' || byte == WALL;
        match (self, byte_at(text, at)) {
            (Self::Byte(delimiter), byte) => usize::from(byte == delimiter),
            (Self::PaddedBar, b'|') => {
                let next = byte_at(text, at + 1);
                usize::from(
                    next == b' '
                        || is_edge(byte_before(text, at)) && (is_edge(next) || matches!(next, b'\\' | b'"')),
                )
            }
            (Self::BoxBar, 0xE2) if BOX_BARS.iter().any(|bar| text[at..].starts_with(bar.as_bytes())) => 3,
            (Self::Spaces, b' ') if byte_at(text, at + 1) == b' ' => 2,
            _ => 0,
        }
    }
}

/// How a table's lines are written.
pub(super) struct Layout<'a> {
    pub text: &'a [u8],
    pub line: Line,
    pub delimiter: Delimiter,
}

impl Layout<'_> {
    /// Splits the row at `start` into `cells`, without their quotes and padding. Returns its end.
    pub fn split(&self, mut at: usize, cells: &mut Vec<Range<usize>>) -> usize {
        let (text, is_space) = (self.text, |byte: u8| byte == b' ');
        let ends_cell = |at: usize| self.line.ends_at(text, at) || self.delimiter.length(text, at) > 0;
        cells.clear();
        loop {
            let start = run(text, at, usize::MAX, is_space);
            match self.closing_quote(start).filter(|&quote| ends_cell(quote + 1)) {
                Some(quote) => {
                    cells.push(start + 1..quote);
                    at = quote + 1;
                }
                None => {
                    at = start;
                    while !ends_cell(at) {
                        at = run(text, at + 1, usize::MAX, is_name);
                    }
                    cells.push(start..run_back(text, at, at - start, is_space));
                }
            }
            if self.line.ends_at(text, at) {
                cells.pop_if(|last| self.delimiter == Delimiter::Spaces && last.start == last.end);
                return at;
            }
            at += self.delimiter.length(text, at);
        }
    }

    /// The end of the quoted cell at `start`, in which a quote is doubled (RFC 4180).
    fn closing_quote(&self, start: usize) -> Option<usize> {
        let text = self.text;
        let mut at = (byte_at(text, start) == b'"' && !self.line.is_nested).then_some(start + 1)?;
        loop {
            at += memchr::memchr2(b'"', WALL, &text[at..])?;
            match text[at..] {
                [b'"', b'"', ..] => at += 2,
                _ => return (text[at] == b'"').then_some(at),
            }
        }
    }

    /// Whether the line from `start` is only dashes and joints, like the one below a header.
    pub fn is_rule(&self, start: usize) -> Option<usize> {
        let mut at = start;
        while let rest @ ([b'-' | b'+' | b'=' | b'|' | b':' | b' ', ..] | [0xE2, 0x94 | 0x95, _, ..]) =
            &self.text[at..]
        {
            at += if rest[0].is_ascii() { 1 } else { 3 };
        }
        let has_dash =
            self.text[start..at].iter().any(|byte| matches!(byte, b'-' | b'=' | 0x80 | 0x81 | 0x90));
        (at - start >= 3 && has_dash && self.line.ends_at(self.text, at)).then_some(at)
    }
}

/// Whether it is a quote, or Markdown's emphasis, around a heading.
pub(in crate::redact) fn is_decoration(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`' | b'*')
}

/// How many characters `text` has.
#[inline]
pub(super) fn width(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count()
}
