//! Keeping JSON inside a text valid, whatever a rule has matched.
//!
//! No token of JSON spans a line break, so each line shows by itself whether it could be JSON. In such a line a marker
//! replaces only a part of one string, between whole escapes, or a whole value, and then it has quotes.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr, memrchr2};

use super::bytes::{WALL, byte_at, is_name, only, run, run_back};
use super::kind::{KindId, Span};
use super::quoting::Quoting;
use super::search::{WIDTH, until, until_back};
use crate::wire::json::{Dialect, Document, decode_escape};

/// A stretch of text to replace, and the quote to put around its marker.
pub(super) type Piece<'a> = (Range<usize>, &'a [u8]);

/// Fits the secrets of one text, which come in order, to the JSON that they stand in.
#[derive(Default)]
pub(super) struct Syntax<'a> {
    text: &'a [u8],
    /// The end of the last line that was looked at, and whether it could be JSON.
    line: Option<(usize, bool)>,
    /// The same for the last string of a message, or all of any other text, and whether it is an object or an array.
    document: Option<(usize, bool)>,
    /// The last token that was read in that line.
    token: Range<usize>,
    /// Where an escape or a character starts in that token, if it is a string.
    character: usize,
    replaced_to: usize,
    /// From the last plain secret to here, there is no quote and no backslash.
    unquoted_to: usize,
    quoting: Quoting,
    pieces: Vec<Piece<'a>>,
}

impl<'a> Syntax<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, ..Self::default() }
    }

    /// What to replace for `span`. That is nothing if it holds only JSON's punctuation.
    #[inline(always)]
    pub fn pieces(&mut self, span: &Span) -> &[Piece<'a>] {
        self.pieces.clear();
        match span.kind != KindId::FIELD && self.is_plain(&span.range) {
            true => self.push(span.range.clone(), b""),
            false => self.fit(span),
        }
        &self.pieces
    }

    /// [`is_plain_text`], with one search for all the secrets that stand between two quotes.
    #[inline(always)]
    fn is_plain(&mut self, range: &Range<usize>) -> bool {
        if range.end > self.unquoted_to {
            if !is_plain_text(self.text, range) {
                return false;
            }
            self.unquoted_to = until(self.text, range.end, 4 * WIDTH, [b'"', b'\\']);
            return true;
        }
        self.text[range.clone()].iter().any(|&byte| !may_be_outside_strings(byte))
    }

    fn fit(&mut self, span: &Span) {
        let (text, mut rest) = (self.text, span.range.start.max(self.replaced_to)..span.range.end);
        let is_value = span.kind == KindId::FIELD || text[span.range.clone()].iter().all(u8::is_ascii_digit);
        // Only from here on can the rest be plain text. Asking at each token would read it again and again.
        let plain = until_back(text, rest.end, rest.len(), [b'"', b'\\'])
            ..run_back(text, rest.end, rest.len(), may_be_outside_strings);
        let is_plain =
            |rest: &Range<usize>| !is_value && plain.contains(&rest.start) && is_plain_text(text, rest);
        while !rest.is_empty() && !is_plain(&rest) && self.is_in_json(rest.start) {
            while self.token.end <= rest.start {
                self.token = self.token.end..token_end(text, self.token.end).unwrap_or(self.token.end + 1);
            }
            let (token, first) = (self.token.clone(), text[self.token.start]);
            if first == b'"' {
                let start = self.between_escapes(rest.start.max(token.start + 1), false);
                let end = self.between_escapes(rest.end.min(token.end - 1), true);
                // The string may hold JSON too, whose quotes are escaped.
                let quote = if is_value { self.quoting.quote(text, &(start..end)) } else { b"" };
                self.push(start..end, if quote == b"\"" { b"" } else { quote });
            } else if matches!(first, b'{' | b'[')
                && span.kind == KindId::FIELD
                && rest.start == span.range.start
                && is_json(&text[rest.clone()])
            {
                self.push_value(rest.clone(), rest.clone());
            } else if is_name(first) {
                self.push_value(token.clone(), rest.start..rest.end.min(token.end));
            }
            rest.start = token.end.max(self.replaced_to);
        }
        if !rest.is_empty() {
            let quote = if is_value { self.quoting.quote(text, &rest) } else { b"" };
            self.push(rest, quote);
        }
    }

    #[inline(always)]
    fn push(&mut self, range: Range<usize>, quote: &'a [u8]) {
        let range = range.start.max(self.replaced_to)..range.end;
        if !range.is_empty() {
            self.replaced_to = range.end;
            self.pieces.push((range, quote));
        }
    }

    /// Replaces all of a `value` that is no string, or only its secret `part` if the line is rather a row of numbers.
    fn push_value(&mut self, value: Range<usize>, part: Range<usize>) {
        match self.quoting.quote(self.text, &value) {
            [] if !self.is_in_document(value.start) => self.push(part, b""),
            _ => self.push(value, b"\""),
        }
    }

    /// `at`, in the current string, moved out of any escape. A secret's `end` takes in an escape of which it has more than
    /// the backslash, and its start takes in any.
    fn between_escapes(&mut self, at: usize, is_end: bool) -> usize {
        self.character = self.character.max(self.token.start);
        while let Some(plain) = self.text.get(self.character..at).and_then(|part| memchr(b'\\', part)) {
            let escape = self.character + plain;
            let end = escape + decode_escape(&self.text[escape..]).1;
            if end > at && !(is_end && at > escape + 1) {
                self.character = escape;
                return escape;
            }
            self.character = end;
        }
        self.character = self.character.max(at);
        self.character
    }

    fn is_in_json(&mut self, at: usize) -> bool {
        let text = self.text;
        if self.line.is_none_or(|(end, _)| at > end) {
            let start = memrchr2(b'\n', WALL, &text[..at]).map_or(0, |edge| edge + 1);
            let end = memchr2(b'\n', WALL, &text[at..]).map_or(text.len(), |length| at + length);
            (self.line, self.token) = (Some((end, is_tokens(&text[start..end]))), start..start);
        }
        self.line.is_some_and(|(_, is_json)| is_json)
    }

    fn is_in_document(&mut self, at: usize) -> bool {
        let text = self.text;
        if self.document.is_none_or(|(end, _)| at > end) {
            let start = memrchr(WALL, &text[..at]).map_or(0, |wall| wall + 1);
            let end = memchr(WALL, &text[at..]).map_or(text.len(), |length| at + length);
            let whole = text[start..end].trim_ascii();
            self.document = Some((end, matches!(whole, [b'{' | b'[', ..]) && is_json(whole)));
        }
        self.document.is_some_and(|(_, is_json)| is_json)
    }
}

fn is_json(text: &[u8]) -> bool {
    Document::parse(text, Dialect::Lenient).is_ok()
}

/// Whether, in JSON, `range` could only lie inside one string and clear of its escapes. Nearly every secret does.
#[inline(always)]
fn is_plain_text(text: &[u8], range: &Range<usize>) -> bool {
    // The longest escape that it could start in is `\u0000`.
    let before = range.start.min(5);
    let mut mark = until(text, range.start - before, before + range.len(), [b'"', b'\\']);
    while mark < range.start && text[mark] == b'"' {
        mark = until(text, mark + 1, range.end - mark - 1, [b'"', b'\\']);
    }
    mark == range.end && text[range.clone()].iter().any(|&byte| !may_be_outside_strings(byte))
}

#[inline(always)]
fn may_be_outside_strings(byte: u8) -> bool {
    static OUTSIDE_STRINGS: [bool; 256] = only(b"0123456789+-.E{}[]:, \t\r\ntruefalsenullNaNInfinity");
    OUTSIDE_STRINGS[usize::from(byte)]
}

/// Whether `line` is nothing but JSON's tokens, with punctuation between any two values.
fn is_tokens(line: &[u8]) -> bool {
    let (mut at, mut follows_value) = (0, false);
    while at < line.len() {
        let is_value = line[at] == b'"' || is_name(line[at]);
        let Some(end) = token_end(line, at).filter(|_| !(is_value && follows_value)) else { return false };
        follows_value = is_value || follows_value && line[at].is_ascii_whitespace();
        at = end;
    }
    true
}

/// The end of the token, or the one byte of white space, at `start`.
fn token_end(text: &[u8], start: usize) -> Option<usize> {
    match byte_at(text, start) {
        b'{' | b'}' | b'[' | b']' | b':' | b',' | b' ' | b'\t' | b'\r' | b'\n' => Some(start + 1),
        b'"' => {
            let mut at = start + 1;
            loop {
                at += memchr2(b'"', b'\\', &text[at..])?;
                if text[at] == b'"' {
                    return Some(at + 1);
                }
                at += Some(decode_escape(&text[at..]).1).filter(|&length| length > 1)?;
            }
        }
        first => {
            let end = run(text, start, usize::MAX, |byte| is_name(byte) || byte == b'+');
            let word = str::from_utf8(&text[start..end]).ok()?;
            (matches!(word, "true" | "false" | "null") || first != b'+' && word.parse::<f64>().is_ok())
                .then_some(end)
        }
    }
}
