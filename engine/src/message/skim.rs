//! Finding the id of a line that cannot be parsed, because it is broken or too large to keep.

use memchr::memmem;

use super::{Id, MAX_NAME};
use crate::json::{Dialect, Document};

/// What can be told of a line without parsing it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Glimpse {
    pub(crate) id: Option<Id>,
    pub(crate) has_method: bool,
    has_version: bool,
    /// Whether it has `result` or `error`.
    has_outcome: bool,
}

impl Glimpse {
    pub(crate) fn of(line: &[u8]) -> Self {
        let mut skimmer = Skimmer::default();
        skimmer.feed(line);
        skimmer.finish()
    }

    /// For a server's line, which may also be a reply behind stray text, or the last part of a broken one.
    pub(crate) fn of_stray(line: &[u8]) -> Self {
        let whole = Self::of(line);
        let may_hide_a_reply = whole.may_answer().is_none() && memmem::find(line, br#""method""#).is_none();
        match memmem::rfind(line, br#""jsonrpc""#).filter(|_| may_hide_a_reply) {
            Some(at) => Self::of(&[b"{", &line[at..]].concat()),
            None => whole,
        }
    }

    /// The id of the request that this line seems to answer. A JSON log line may have an `id` too.
    pub(crate) fn answers(&self) -> Option<&Id> {
        self.may_answer().filter(|_| !self.has_method)
    }

    /// The same, even if it has a method as well.
    pub(crate) fn may_answer(&self) -> Option<&Id> {
        self.id.as_ref().filter(|_| self.has_outcome || (self.has_version && !self.has_method))
    }

    /// Whether it is surely a response, which is never answered.
    pub(crate) fn has_outcome_only(&self) -> bool {
        self.has_outcome && !self.has_method
    }
}

/// Follows strings and brackets in constant memory, and keeps only the outermost keys and the id.
#[derive(Debug, Default)]
pub(crate) struct Skimmer {
    glimpse: Glimpse,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    awaits: Awaits,
    /// The key or id being read.
    token: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Awaits {
    #[default]
    Key,
    Id,
    OtherValue,
}

impl Skimmer {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        loop {
            if self.in_string && !self.after_backslash && !self.is_keeping() {
                bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
            }
            let Some((&byte, rest)) = bytes.split_first() else { return };
            bytes = rest;
            self.step(byte);
        }
    }

    /// An id that the line breaks off in could be the start of another id, so it does not count.
    pub fn finish(self) -> Glimpse {
        self.glimpse
    }

    fn step(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.after_backslash || byte != b'"';
            self.after_backslash = !self.after_backslash && byte == b'\\';
            return self.keep(byte);
        }
        match (byte, self.depth) {
            (b'{', 0) => self.depth = 1,
            (_, 0) => {}
            (b':', 1) if self.awaits == Awaits::Key => self.end_key(),
            (b',', 1) => self.end_value(),
            (b'}' | b']', 1) => {
                self.end_value();
                self.depth = 0;
            }
            (b'{' | b'[', _) => self.depth += 1,
            (b'}' | b']', _) => self.depth -= 1,
            _ => {
                self.in_string = byte == b'"';
                self.keep(byte);
            }
        }
    }

    fn is_keeping(&self) -> bool {
        self.depth == 1 && self.awaits != Awaits::OtherValue && self.token.len() <= MAX_NAME
    }

    fn keep(&mut self, byte: u8) {
        if self.is_keeping() {
            self.token.push(byte);
        }
    }

    fn end_key(&mut self) {
        let key = Document::parse(&self.token, Dialect::Lenient).ok();
        let is = |name| key.as_ref().is_some_and(|key| key.root().is(name));
        self.glimpse.has_method |= is("method");
        self.glimpse.has_version |= is("jsonrpc");
        self.glimpse.has_outcome |= is("result") || is("error");
        self.awaits = if is("id") { Awaits::Id } else { Awaits::OtherValue };
        self.token.clear();
    }

    fn end_value(&mut self) {
        if self.awaits == Awaits::Id {
            let id = Document::parse(&self.token, Dialect::Lenient).ok();
            self.glimpse.id = id.and_then(|id| Id::read(id.root()));
        }
        self.awaits = Awaits::Key;
        self.token.clear();
    }
}
