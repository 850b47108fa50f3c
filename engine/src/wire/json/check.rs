//! The one pass that decides whether a line is JSON.

use std::borrow::Cow;
use std::ops::Range;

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
    /// Where each large string, object and array starts and ends, in order of start.
    large: Vec<(u32, u32)>,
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
        let mut checker = Checker {
            text,
            strict,
            at: start,
            open: Vec::with_capacity(8),
            keys: Vec::with_capacity(if strict { 16 } else { 0 }),
            large: Vec::new(),
            spaced: false,
        };
        checker.value()?;
        if skip_space(text, checker.at) != text.len() {
            return Err(checker.syntax());
        }
        Ok(Self { text, root: start..checker.at, large: checker.large, spaced: checker.spaced })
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

    /// The position after the value that starts at `start`.
    pub(super) fn end_of(&self, start: usize) -> usize {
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

pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while text.get(at).copied().is_some_and(is_space) {
        at += 1;
    }
    at
}

/// An object or array whose end has not been reached.
struct Open {
    closer: u8,
    /// Its place in `Checker::large`.
    slot: usize,
    /// Where its keys begin in `Checker::keys`.
    first_key: usize,
}

struct Checker<'a> {
    text: &'a [u8],
    strict: bool,
    at: usize,
    open: Vec<Open>,
    keys: Vec<Cow<'a, [u8]>>,
    large: Vec<(u32, u32)>,
    spaced: bool,
}

impl Checker<'_> {
    fn value(&mut self) -> Result<(), JsonError> {
        loop {
            match self.peek() {
                b'"' => self.string()?,
                b'-' | b'0'..=b'9' => self.number()?,
                opener @ (b'{' | b'[') => {
                    let closer = opener + 2;
                    self.enter(closer)?;
                    if self.peek() != closer {
                        self.key_if(closer == b'}')?;
                        continue;
                    }
                }
                _ => self.word()?,
            }
            loop {
                let Some(&Open { closer, .. }) = self.open.last() else {
                    return Ok(());
                };
                match self.peek() {
                    b',' => {
                        self.at += 1;
                        self.key_if(closer == b'}')?;
                        break;
                    }
                    byte if byte == closer => self.leave()?,
                    _ => return Err(self.syntax()),
                }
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
            self.spaced = true;
            self.at += 1;
        }
    }

    #[inline(always)]
    fn enter(&mut self, closer: u8) -> Result<(), JsonError> {
        let limit = if self.strict { MAX_CLIENT_NESTING } else { MAX_SERVER_NESTING };
        if self.open.len() == limit {
            return Err(JsonError::TooDeep(limit));
        }
        self.open.push(Open { closer, slot: self.large.len(), first_key: self.keys.len() });
        self.large.push((self.at as u32, 0));
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn leave(&mut self) -> Result<(), JsonError> {
        self.at += 1;
        let Some(open) = self.open.pop() else { return Ok(()) };
        let span = &mut self.large[open.slot];
        span.1 = self.at as u32;
        if ((span.1 - span.0) as usize) < LARGE {
            self.large.truncate(open.slot);
        }
        if self.strict {
            let keys = &mut self.keys[open.first_key..];
            keys.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
            if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
                let key = String::from_utf8_lossy(&pair[0]);
                return Err(JsonError::DuplicateKey(key.chars().take(64).collect()));
            }
            self.keys.truncate(open.first_key);
        }
        Ok(())
    }

    #[inline(always)]
    fn key_if(&mut self, in_object: bool) -> Result<(), JsonError> {
        if !in_object {
            return Ok(());
        }
        if self.peek() != b'"' {
            return Err(self.syntax());
        }
        let start = self.at;
        self.string()?;
        if self.strict {
            if self.keys.len() == MAX_OPEN_KEYS {
                return Err(JsonError::TooWide(MAX_OPEN_KEYS));
            }
            let body = &self.text[start + 1..self.at - 1];
            self.keys.push(match body.contains(&b'\\') {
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
    fn string(&mut self) -> Result<(), JsonError> {
        let start = self.at;
        let checked = string::check(self.text, start).ok_or_else(|| self.syntax())?;
        self.at = checked.end;
        if self.strict && checked.has_surrogate {
            serde_json::from_slice::<String>(&self.text[start..self.at]).map_err(|_| JsonError::Unicode)?;
        }
        if self.at - start >= LARGE {
            self.large.push((start as u32, self.at as u32));
        }
        Ok(())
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
