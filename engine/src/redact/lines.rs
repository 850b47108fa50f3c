//! Lines as tools print them: behind a gutter, and perhaps inside a string that spells its line breaks.
//!
//! A gutter is whatever a tool puts before each line: a number, a file name, a diff's mark or a timestamp. There are
//! too many to list, so a rule that reads on into another line skips there what resembles the start of its own line.

use memchr::{memrchr_iter, memrchr2};

use super::bytes::{
    NEAR, WALL, after_glue, byte_at, byte_before, class, is_alnum, is_blank, is_name, only, run, run_back,
};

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
        let near = run_back(text, at, most.min(NEAR), |byte| !matches!(byte, b'\n' | b'\\' | WALL));
        if at - near < most && matches!(byte_before(text, near), b'\n' | WALL) {
            return Some(Self { start: near, is_nested: false });
        }
        let floor = at.saturating_sub(most);
        let real = memrchr2(b'\n', WALL, &text[floor..at]).map(|found| floor + found + 1);
        let from = real.unwrap_or(floor);
        let mut escapes = memrchr_iter(b'\\', &text[from..at]).map(|found| from + found + 2);
        match escapes.find(|&end| end <= at && text[end - 1] == b'n') {
            Some(start) => Some(Self { start, is_nested: true }),
            None => (real.is_some() || floor == 0).then_some(Self { start: from, is_nested: false }),
        }
    }

    /// This line, which holds `at` and ends at `end`. If a spelled break ends it, it is a string literal's, and the first
    /// line of that starts after the quote.
    pub fn ended_at(self, text: &[u8], at: usize, end: usize) -> Self {
        match byte_at(text, end) == b'\\' && break_length(text, end) > 0 && !self.is_nested {
            true => Self { start: run_back(text, at, at - self.start, |byte| byte != b'"'), is_nested: true },
            false => self,
        }
    }

    /// The line whose first word, after any gutter, is at `at`.
    pub fn opened_by(text: &[u8], at: usize) -> Option<Self> {
        // Most words show by what is just before them that they open no line, or that they do.
        let indented = run_back(text, at, MAX_GUTTER, is_blank);
        match text[..indented] {
            [] | [.., b'\n' | WALL] => return Some(Self { start: indented, is_nested: false }),
            [.., b'"' | b'\'' | b'=' | b'{' | b'(' | b',' | b';' | b'.' | b'&'] => return None,
            _ => {}
        }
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
    pub fn end(self, text: &[u8], from: usize, most: usize) -> Option<usize> {
        (from..=from + most).find(|&at| self.ends_at(text, at))
    }
}

/// The length of the line break at `at`, whether it is real or spelled.
#[inline]
pub(super) fn break_length(text: &[u8], at: usize) -> usize {
    let spelled = |at: usize, letter: u8| {
        let end = run(text, at, 4, |byte| byte == b'\\');
        if end > at && byte_at(text, end) == letter { end + 1 - at } else { 0 }
    };
    match byte_at(text, at) {
        b'\n' => 1,
        b'\r' if byte_at(text, at + 1) == b'\n' => 2,
        b'\\' => match spelled(at + spelled(at, b'r'), b'n') {
            0 => 0,
            length => spelled(at, b'r') + length,
        },
        _ => 0,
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
            b'[' => !is_alnum(byte_at(head, at + 1)),
            byte => matches!(byte, b'"' | b'\'' | b'\\' | b'{' | b'<'),
        };
        Self(&head[..(0..head.len()).find(is_content).unwrap_or(head.len())])
    }

    /// Where the content starts in the line at `start`, and whether that line has all of this gutter.
    pub fn skip(self, text: &[u8], start: usize) -> (usize, bool) {
        // `grep` follows a match with `:` and its context with `-`. A diff has `+`, `-` or a space.
        let is_mark = |byte: u8| matches!(byte, b':' | b'-' | b'+');
        let (mut model, mut at, mut content) = (self.0, start, start);
        if model.first() == Some(&b' ') && matches!(text[at..], [b'+' | b'-', b' ', ..] | [b'+', ..]) {
            at += 1;
        }
        loop {
            let gap = run(model, 0, MAX_GUTTER, |byte| is_blank(byte) || is_mark(byte));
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
                let end = is_blame
                    .then(|| run(text, start, MAX_GUTTER, |byte| !matches!(byte, b')' | b'\n' | WALL)));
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
    static IN_WORD: [bool; 256] = class(b"_.");
    let start = run_back(text, end, MAX_NAME, |byte| IN_WORD[usize::from(byte)]);
    static MAY_GO_ON: [bool; 256] = only(b"-\\%[;");
    match MAY_GO_ON[usize::from(byte_before(text, start))] {
        true => joined_name_start(text, end),
        false => start,
    }
}

/// The same for a name with a dash in it, or after what may be an escape.
fn joined_name_start(text: &[u8], end: usize) -> usize {
    let start = after_glue(text, run_back(text, end, MAX_NAME, is_name)).min(end);
    let mut after_dashes = (start + 1..end).rev().filter(|&at| text[at - 1] == b'-');
    let ends_gutter =
        |&at: &usize| follows_line_number(text, at) || follows_diff_mark(text, at) && text[at] != b'-';
    after_dashes.find(ends_gutter).unwrap_or(start)
}
