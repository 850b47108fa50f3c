//! Lines as tools print them: behind a gutter, and perhaps inside a string that spells its line breaks.
//!
//! A gutter is whatever a tool puts before each line: a number, a file name, a diff's mark or a timestamp. There are
//! too many to list, so a rule that reads on into another line skips there what resembles the start of its own line.

use std::ops::Range;

use super::bytes::{
    WALL, after_glue, byte_at, byte_before, class, holds, is_alnum, is_blank, is_name, run, run_back,
};
use super::search::{after_last, among, until, until_back, window};

/// The longest gutter, with the indentation after it.
pub(super) const MAX_GUTTER: usize = 200;
pub(super) const MAX_NAME: usize = 64;

/// The start of a line.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub start: usize,
    /// Whether it lies in a string literal, where `\n` ends a line and a quote ends the last.
    pub is_nested: bool,
}

impl Line {
    /// The line that holds `at`, if it starts at most `most` bytes before.
    pub fn holding(text: &[u8], at: usize, most: usize) -> Option<Self> {
        let floor = at.saturating_sub(most);
        let breaks = |start: usize| {
            let (bytes, before) = (window(text, start), window(text, start.wrapping_sub(1)));
            among(bytes, [b'\n', WALL]) | among(bytes, [b'n']) & among(before, [b'\\'])
        };
        match after_last(floor, at, breaks) {
            Some(start) => Some(Self { start, is_nested: text[start - 1] == b'n' }),
            None => (floor == 0).then_some(Self { start: 0, is_nested: false }),
        }
    }

    /// This line, which holds `at` and ends at `end`. If a spelled break ends it, it is a string literal's, and the first
    /// line of that starts after the quote.
    pub fn ended_at(self, text: &[u8], at: usize, end: usize) -> Self {
        match byte_at(text, end) == b'\\' && break_length(text, end) > 0 && !self.is_nested {
            true => Self { start: until_back(text, at, at - self.start, [b'"']), is_nested: true },
            false => self,
        }
    }

    /// The line whose first word, after any gutter, is at `at`.
    #[inline]
    pub fn opened_by(text: &[u8], at: usize) -> Option<Self> {
        // Most words show by what is just before them that they open no line, or that they do.
        let indented = run_back(text, at, MAX_GUTTER, is_blank);
        match text[..indented] {
            [] | [.., b'\n' | WALL] => Some(Self { start: indented, is_nested: false }),
            [.., b'"' | b'\'' | b'=' | b'{' | b'(' | b',' | b';' | b'.' | b'&'] => None,
            _ => Self::opened_after_gutter(text, at),
        }
    }

    fn opened_after_gutter(text: &[u8], at: usize) -> Option<Self> {
        let line = Self::holding(text, at, MAX_GUTTER)?;
        let head = text[line.start..at].trim_ascii();
        let head = head.strip_suffix(b"export").map_or(head, <[u8]>::trim_ascii_end);
        let is_gutter = match head {
            [] | [b'0'..=b'9' | b'[', ..] => true,
            [.., last] => last.is_ascii_digit() || b":-+|>])#".contains(last) || !last.is_ascii(),
        };
        (is_gutter && !head.iter().any(|byte| matches!(byte, b'"' | b'\'' | b'`' | b'=' | b'{')))
            .then_some(line)
    }

    /// The end of the line before this one, or all of it if it is short.
    pub fn above(self, text: &[u8]) -> &[u8] {
        let end = match text[..self.start] {
            [.., b'\n'] => self.start - 1,
            [.., b'\\', b'n'] => self.start - 2,
            _ => return b"",
        };
        let start = Self::holding(text, end, 256).map_or(end.saturating_sub(256), |line| line.start);
        // The first line of a string literal starts after the quote.
        let is_quote = |&at: &usize| text[at] == b'"' && self.ends_at(text, at);
        let quote = self.is_nested.then(|| (start..end).rfind(is_quote)).flatten();
        &text[quote.map_or(start, |quote| quote + 1)..end]
    }

    #[inline]
    pub fn ends_at(self, text: &[u8], at: usize) -> bool {
        match text.get(at) {
            None | Some(&(b'\n' | b'\r' | 0 | WALL)) => true,
            Some(b'\\') => self.is_nested && break_length(text, at) > 0,
            Some(b'"') => {
                self.is_nested && (at - run_back(text, at, 64, |byte| byte == b'\\')).is_multiple_of(2)
            }
            Some(_) => false,
        }
    }

    /// The end of the line, if it is at most `most` bytes after `from`.
    #[inline]
    pub fn end(self, text: &[u8], from: usize, most: usize) -> Option<usize> {
        let (mut at, limit) = (from, from + most);
        while at <= limit {
            at = match self.is_nested {
                true => until(text, at, limit - at, [b'\n', b'\r', 0, WALL, b'\\', b'"']),
                false => until(text, at, limit - at, [b'\n', b'\r', 0, WALL]),
            };
            if self.ends_at(text, at) {
                return Some(at);
            }
            at += 1;
        }
        None
    }
}

/// The length of the line break at `at`, whether it is real or spelled.
#[inline(always)]
pub(super) fn break_length(text: &[u8], at: usize) -> usize {
    match byte_at(text, at) {
        b'\n' => 1,
        b'\r' if byte_at(text, at + 1) == b'\n' => 2,
        // Python's `csv` writes this on Windows, if the file was opened as text.
        b'\r' if holds(text, at, "\r\r\n") => 3,
        b'\\' => spelled_break_length(text, at),
        _ => 0,
    }
}

fn spelled_break_length(text: &[u8], at: usize) -> usize {
    let spelled = |at: usize, letter: u8| {
        let end = run(text, at, 4, |byte| byte == b'\\');
        if end > at && byte_at(text, end) == letter { end + 1 - at } else { 0 }
    };
    let carriage_return = spelled(at, b'r');
    match spelled(at + carriage_return, b'n') {
        0 => 0,
        length => carriage_return + length,
    }
}

/// What stands before the content of one line, as a model for the lines after it.
#[derive(Clone, Copy)]
pub(super) struct Gutter<'a>(pub &'a [u8]);

impl<'a> Gutter<'a> {
    /// The gutter of the line that holds `at`.
    pub fn before(text: &'a [u8], at: usize) -> Self {
        if matches!(byte_before(text, at), 0 | b'\n' | WALL) {
            return Self(&[]);
        }
        let head = Line::holding(text, at, MAX_GUTTER).map_or(&[][..], |line| &text[line.start..at]);
        let is_content = |at: &usize| match head[*at] {
            b'[' | b'\\' => !is_alnum(byte_at(head, at + 1)),
            byte => matches!(byte, b'"' | b'\'' | b'{' | b'<'),
        };
        Self(&head[..(0..head.len()).find(is_content).unwrap_or(head.len())])
    }

    /// Where the content starts in the line at `start`, and whether that line has all of this gutter.
    #[inline]
    pub fn skip(self, text: &[u8], start: usize) -> (usize, bool) {
        match self.0 {
            [] => (run(text, start, MAX_GUTTER, |byte| byte == b' '), true),
            _ => self.skip_alike(text, start),
        }
    }

    fn skip_alike(self, text: &[u8], start: usize) -> (usize, bool) {
        // `grep` follows a match with `:` and its context with `-`. A diff has `+`, `-` or a space.
        let is_mark = |byte: u8| matches!(byte, b':' | b'-' | b'+');
        let (mut model, mut at, mut content) = (self.0, start, start);
        if model.first() == Some(&b' ') && matches!(text[at..], [b'+' | b'-', b' ', ..] | [b'+', ..]) {
            at += 1;
        }
        // Most of a gutter is often the same as its model, and can be skipped up to the last gap in that part.
        let is_gap = |byte: u8| is_blank(byte) || is_mark(byte);
        let same = model.iter().zip(&text[start..]).take_while(|(ours, theirs)| ours == theirs).count();
        let same = run_back(model, run_back(model, same, same, |byte| !is_gap(byte)), same, is_gap);
        (model, at) = (&model[same..], at + same);
        loop {
            let gap = run(model, 0, MAX_GUTTER, is_gap);
            let mut marks = model[..gap].iter().filter(|&&byte| is_mark(byte)).count();
            model = &model[gap..];
            let word_end = at;
            while at - word_end < MAX_GUTTER {
                match byte_at(text, at) {
                    b' ' => {}
                    b'\t' if gap > 0 => {}
                    byte if is_mark(byte) && marks > 0 => marks -= 1,
                    _ => break,
                }
                at += 1;
            }
            if model.is_empty() {
                return (at, true);
            }
            content = if at > word_end { at } else { content };
            let (ours, theirs) = (first_word(model), first_word(&text[at..]));
            if !are_alike(ours, theirs) {
                // `git blame` has other words on each line, but always the same end.
                let is_blame = self.0.trim_ascii_end().ends_with(b")") && self.0.contains(&b'(');
                let end = is_blame.then(|| until(text, start, MAX_GUTTER, [b')', b'\n', WALL]));
                return match end
                    .filter(|&end| byte_at(text, end) == b')' && byte_before(text, end).is_ascii_digit())
                {
                    Some(end) => (run(text, end + 1, MAX_GUTTER, is_blank), true),
                    None => (content, false),
                };
            }
            (model, at) = (&model[ours.len()..], at + theirs.len());
        }
    }

    /// Where the content of the next line starts, if a line ends at `end`.
    pub fn next_line(self, text: &[u8], end: usize) -> Option<usize> {
        let length = break_length(text, end);
        (length > 0).then(|| self.skip(text, end + length).0)
    }

    /// Skips white space from `at`, with the gutters in it.
    pub fn skip_space(self, text: &[u8], mut at: usize) -> usize {
        for _ in 0..4 {
            at = run(text, at, MAX_GUTTER, is_blank);
            let Some(next) = self.next_line(text, at) else { break };
            at = next;
        }
        at
    }
}

fn first_word(text: &[u8]) -> &[u8] {
    &text[..run(text, 0, MAX_GUTTER, is_alnum).max(text.len().min(1))]
}

/// Whether two words could have the same place in two gutters, as line numbers, times and log levels do.
fn are_alike(ours: &[u8], theirs: &[u8]) -> bool {
    let both = |test: fn(&[u8]) -> bool| test(ours) && test(theirs);
    ours == theirs
        || both(|word| (1..10).contains(&word.len()) && word.iter().all(u8::is_ascii_digit))
        || both(|word| (3..9).contains(&word.len()) && word.iter().all(u8::is_ascii_uppercase))
        || ours.len() == theirs.len() && both(|word| word.len() < 12 && word.iter().any(u8::is_ascii_digit))
}

/// How deep the content at `at` is indented. A diff's mark takes the place of a space.
pub(super) fn indentation(text: &[u8], at: usize) -> usize {
    let start = run_back(text, at, MAX_GUTTER, |byte| byte == b' ');
    at - start + usize::from(follows_diff_mark(text, start))
}

fn follows_diff_mark(text: &[u8], at: usize) -> bool {
    matches!(text[..at], [b'+' | b'-'] | [.., b'\n' | WALL, b'+' | b'-'] | [.., b'\\', b'n', b'+' | b'-'])
}

/// Whether `at` follows the `12-` or `file-12-` by which `grep` opens a line of context.
pub(super) fn follows_line_number(text: &[u8], at: usize) -> bool {
    let Some(dash) = at.checked_sub(1).filter(|&dash| text[dash] == b'-') else { return false };
    let number = run_back(text, dash, 7, |byte| byte.is_ascii_digit());
    number < dash && matches!(text[..number], [] | [.., b'\n' | WALL] | [.., b'a'..=b'z', b'-'])
}

/// The start of the name that ends at `end`, without a gutter that is joined to it.
#[inline]
pub(super) fn name_start(text: &[u8], end: usize) -> usize {
    name_start_before(text, end..end)
}

/// The same for a name that ends in `tail`, which is known to be one [word](is_in_word).
#[inline(always)]
pub(super) fn name_start_before(text: &[u8], tail: Range<usize>) -> usize {
    let start = run_back(text, tail.start, MAX_NAME - tail.len(), is_in_word);
    let may_go_on = match byte_before(text, start) {
        b'[' | b';' => matches!(byte_at(text, start), b'0'..=b'9' | b'm'),
        byte => matches!(byte, b'-' | b'\\' | b'%'),
    };
    if may_go_on { joined_name_start(text, tail.end) } else { start }
}

/// Whether it can be part of a name, and is no dash, which may also end a gutter.
#[inline(always)]
pub(super) fn is_in_word(byte: u8) -> bool {
    static IN_WORD: [bool; 256] = class(b"_.");
    IN_WORD[usize::from(byte)]
}

/// The same for a name with a dash in it, or after what may be an escape.
fn joined_name_start(text: &[u8], end: usize) -> usize {
    let start = after_glue(text, run_back(text, end, MAX_NAME, is_name)).min(end);
    let mut after_dashes = (start + 1..end).rev().filter(|&at| text[at - 1] == b'-');
    let ends_gutter =
        |&at: &usize| follows_line_number(text, at) || follows_diff_mark(text, at) && text[at] != b'-';
    after_dashes.find(ends_gutter).unwrap_or(start)
}
