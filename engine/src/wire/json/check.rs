//! The one pass that decides whether a line is JSON.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

use super::string;
use super::value::Value;

/// The deepest a client's message may nest. Python servers fail at about 200 levels.
const MAX_CLIENT_NESTING: usize = 128;
/// The deepest a server's message may nest.
const MAX_SERVER_NESTING: usize = 10_000;
/// The most keys that a client's object, with those around it, may have. Each is held to find a repeat.
const MAX_OPEN_KEYS: usize = 1_000_000;
/// Values this long have their end noted, so that walking a document never scans them again.
const LARGE: usize = 96;
/// Shorter values have their length noted if they start within this many bytes. That is where a message has the
/// members that each rule looks up in turn.
const HEAD: usize = 512;

/// Where each large string, object and array starts and ends, in order of start.
type Spans = SmallVec<[(u32, u32); 8]>;

/// How closely a line must follow the standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Only what every parser reads alike: valid Unicode, and no key twice in an object.
    Strict,
    /// Whatever an official MCP client reads: also invalid Unicode, repeated keys and `NaN`.
    Lenient,
}

/// Why a line is not a JSON document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// It breaks JSON's grammar at this byte.
    #[error("invalid JSON at byte {0}")]
    Syntax(usize),
    /// It holds invalid UTF-8 or an unpaired surrogate.
    #[error("invalid Unicode")]
    Unicode,
    /// An object holds this key twice.
    #[error("the key {0:?} appears twice in one object")]
    DuplicateKey(String),
    /// It nests deeper than this.
    #[error("nested deeper than {0} levels")]
    TooDeep(usize),
    /// An object, with those around it, has more keys than this.
    #[error("an object has more than {0} keys")]
    TooWide(usize),
    /// Positions in it would not fit 32 bits.
    #[error("longer than 4 GiB")]
    TooLong,
}

/// A line that holds exactly one JSON value.
#[derive(Debug)]
pub struct Document<'a> {
    text: &'a [u8],
    root: Range<usize>,
    large: Spans,
    /// The length of the short value that starts at each position, or zero.
    lengths: [u8; HEAD],
    spaced: bool,
}

impl<'a> Document<'a> {
    /// Checks `text`, in time proportional to its length and without recursion.
    pub fn parse(text: &'a [u8], dialect: Dialect) -> Result<Self, JsonError> {
        u32::try_from(text.len()).map_err(|_| JsonError::TooLong)?;
        let strict = dialect == Dialect::Strict;
        if strict && simdutf8::basic::from_utf8(text).is_err() {
            return Err(JsonError::Unicode);
        }
        let start = skip_space(text, 0);
        let mut document = Self { text, root: 0..0, large: Spans::new(), lengths: [0; HEAD], spaced: false };
        let end = Checker { text, strict, at: start, document: &mut document }.value()?;
        if skip_space(text, end) != text.len() {
            return Err(JsonError::Syntax(end));
        }
        document.root = start..end;
        Ok(document)
    }

    /// The whole line, as given.
    pub fn text(&self) -> &'a [u8] {
        self.text
    }

    /// The outermost value.
    pub fn root(&self) -> Value<'_> {
        Value::new(self, self.root.clone())
    }

    /// The outermost value with no white space between its tokens.
    pub fn compact(&self) -> Cow<'a, [u8]> {
        if !self.spaced {
            return Cow::Borrowed(&self.text[self.root.clone()]);
        }
        let mut compact = Vec::with_capacity(self.text.len() + 1);
        let mut at = self.root.start;
        while at < self.root.end {
            let end = if self.text[at] == b'"' { self.end_of(at) } else { at + 1 };
            compact.extend_from_slice(&self.text[at..end]);
            at = skip_space(self.text, end);
        }
        Cow::Owned(compact)
    }

    /// The start of the first token from `at`, which lies inside the outermost value.
    #[inline]
    pub(super) fn skip_space(&self, at: usize) -> usize {
        if self.spaced { skip_space(self.text, at) } else { at }
    }

    /// The position after the value that starts at `start`.
    #[inline]
    pub(super) fn end_of(&self, start: usize) -> usize {
        match self.lengths.get(start) {
            Some(&length @ 1..) => start + usize::from(length),
            _ => self.search_end_of(start),
        }
    }

    fn search_end_of(&self, start: usize) -> usize {
        let text = self.text;
        if !matches!(text[start], b'"' | b'{' | b'[') {
            let ends = |byte: &u8| matches!(byte, b',' | b']' | b'}') || is_space(*byte);
            return text[start..].iter().position(ends).map_or(text.len(), |length| start + length);
        }
        if let Ok(found) = self.large.binary_search_by_key(&(start as u32), |span| span.0) {
            return self.large[found].1 as usize;
        }
        let (mut at, mut depth) = (start, 0_usize);
        loop {
            match text[at] {
                b'"' => {
                    at += 1;
                    while text[at] != b'"' {
                        at += if text[at] == b'\\' { 2 } else { 1 };
                    }
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            at += 1;
            if depth == 0 {
                return at;
            }
        }
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn skip_space(text: &[u8], mut at: usize) -> usize {
    while text.get(at).copied().is_some_and(is_space) {
        at += 1;
    }
    at
}

/// An object or array whose end has not been reached.
struct Open {
    closer: u8,
    /// Its place in `Document::large`.
    slot: usize,
    /// Where its keys begin among those of all open objects.
    first_key: usize,
}

/// The keys of the open objects, outermost first. Only the strict dialect collects them.
type Keys<'a> = SmallVec<[Cow<'a, [u8]>; 16]>;

struct Checker<'a, 'd> {
    text: &'a [u8],
    strict: bool,
    at: usize,
    document: &'d mut Document<'a>,
}

impl<'a> Checker<'a, '_> {
    /// Checks one value, and gives its end.
    fn value(mut self) -> Result<usize, JsonError> {
        let (mut open, mut keys) = (SmallVec::<[Open; 8]>::new(), Keys::new());
        let limit = if self.strict { MAX_CLIENT_NESTING } else { MAX_SERVER_NESTING };
        loop {
            let (first, start) = (self.peek(), self.at);
            match first {
                b'"' => _ = self.string()?,
                b'-' | b'0'..=b'9' => self.number()?,
                b'{' | b'[' if open.len() == limit => return Err(JsonError::TooDeep(limit)),
                b'{' | b'[' => {
                    let closer = first + 2;
                    open.push(Open { closer, slot: self.document.large.len(), first_key: keys.len() });
                    self.document.large.push((start as u32, 0));
                    self.at += 1;
                    if self.peek() != closer {
                        self.key_if(closer == b'}', &mut keys)?;
                        continue;
                    }
                }
                _ => self.word()?,
            }
            // An empty object or array is noted again when it is left.
            self.note_length(start);
            loop {
                let Some(inner) = open.last() else { return Ok(self.at) };
                match self.peek() {
                    b',' => {
                        self.at += 1;
                        self.key_if(inner.closer == b'}', &mut keys)?;
                        break;
                    }
                    byte if byte == inner.closer => self.leave(inner, &mut keys)?,
                    _ => return Err(self.syntax()),
                }
                open.pop();
            }
        }
    }

    /// The next byte that is not white space, or zero at the end.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            let byte = self.text.get(self.at).copied().unwrap_or(0);
            if byte > b' ' || !is_space(byte) {
                return byte;
            }
            self.document.spaced = true;
            self.at += 1;
        }
    }

    /// Notes the value from `start` to here, if it is in the head.
    #[inline(always)]
    fn note_length(&mut self, start: usize) {
        if let Some(length) = self.document.lengths.get_mut(start) {
            *length = u8::try_from(self.at - start).unwrap_or(0);
        }
    }

    #[inline(always)]
    fn leave(&mut self, open: &Open, keys: &mut Keys<'a>) -> Result<(), JsonError> {
        self.at += 1;
        let span = &mut self.document.large[open.slot];
        span.1 = self.at as u32;
        let start = span.0 as usize;
        if self.at - start < LARGE {
            self.document.large.truncate(open.slot);
        }
        self.note_length(start);
        if self.strict {
            let own = &mut keys[open.first_key..];
            own.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.iter().cmp(b.iter())));
            if let Some(pair) = own.windows(2).find(|pair| pair[0] == pair[1]) {
                let key = String::from_utf8_lossy(&pair[0]);
                return Err(JsonError::DuplicateKey(key.chars().take(64).collect()));
            }
            keys.truncate(open.first_key);
        }
        Ok(())
    }

    #[inline(always)]
    fn key_if(&mut self, in_object: bool, keys: &mut Keys<'a>) -> Result<(), JsonError> {
        if !in_object {
            return Ok(());
        }
        if self.peek() != b'"' {
            return Err(self.syntax());
        }
        let start = self.at;
        let checked = self.string()?;
        self.note_length(start);
        if self.strict {
            if keys.len() == MAX_OPEN_KEYS {
                return Err(JsonError::TooWide(MAX_OPEN_KEYS));
            }
            let body = &self.text[start + 1..self.at - 1];
            keys.push(match checked.may_have_escapes {
                true => Cow::Owned(string::unescape(body).into_owned().into_bytes()),
                false => Cow::Borrowed(body),
            });
        }
        if self.peek() != b':' {
            return Err(self.syntax());
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<string::Checked, JsonError> {
        let start = self.at;
        let checked = string::check(self.text, start).ok_or_else(|| self.syntax())?;
        self.at = checked.end;
        if self.strict && checked.has_surrogate {
            serde_json::from_slice::<String>(&self.text[start..self.at]).map_err(|_| JsonError::Unicode)?;
        }
        if self.at - start >= LARGE {
            self.document.large.push((start as u32, self.at as u32));
        }
        Ok(checked)
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), JsonError> {
        if self.eat(b"-") && self.text.get(self.at) == Some(&b'I') {
            return self.word();
        }
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), JsonError> {
        let start = self.at;
        while self.text.get(self.at).is_some_and(u8::is_ascii_digit) {
            self.at += 1;
        }
        if self.at == start { Err(self.syntax()) } else { Ok(()) }
    }

    #[inline(always)]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.text.get(self.at).is_some_and(|next| any_of.iter().any(|byte| byte == next));
        self.at += usize::from(found);
        found
    }

    fn word(&mut self) -> Result<(), JsonError> {
        self.at += match &self.text[self.at..] {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            [b'N', b'a', b'N', ..] if !self.strict => 3,
            rest if !self.strict && rest.starts_with(b"Infinity") => 8,
            _ => return Err(self.syntax()),
        };
        Ok(())
    }

    fn syntax(&self) -> JsonError {
        JsonError::Syntax(self.at)
    }
}
