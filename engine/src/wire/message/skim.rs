//! Finding the id of a line that cannot be parsed, because it is broken or too large to keep.

use memchr::memmem;

use super::{Id, MAX_NAME};
use crate::wire::json::{Dialect, Document};

/// What can be told of a line's outermost members without parsing it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartialEnvelope {
    pub(crate) id: Option<Id>,
    pub(crate) has_method: bool,
    pub(crate) has_version: bool,
    /// Whether it has `result` or `error`.
    has_outcome: bool,
}

impl PartialEnvelope {
    pub(crate) fn of(line: &[u8]) -> Self {
        let mut skimmer = Skimmer::default();
        skimmer.feed(line);
        skimmer.finish()
    }

    /// Reads a line that may also be a reply behind stray text, or the last part of a broken one.
    fn of_stray(line: &[u8]) -> Self {
        let whole = Self::of(line);
        let may_hide_a_reply = whole.may_answer().is_none() && memmem::find(line, br#""method""#).is_none();
        match memmem::rfind(line, br#""jsonrpc""#).filter(|_| may_hide_a_reply) {
            Some(at) => Self::of(&[b"{", &line[at..]].concat()),
            None => whole,
        }
    }

    /// The id of the request that this line seems to answer. An `id` alone is not enough, since a JSON log line
    /// may have one too.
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

/// Follows the lines of a stream that are not messages, to find the request that they were meant to answer. A peer
/// that indents its JSON, or leaves a line feed in a string, spreads one reply over many such lines.
#[derive(Debug, Default)]
pub(crate) struct StrayLines {
    /// The oldest and the newest object that is still open. A log line with a stray brace can open the first.
    open: Vec<Skimmer>,
}

impl StrayLines {
    /// Takes the next such line, and gives what is known of the reply that it seems to be a part of.
    pub fn feed(&mut self, line: &[u8]) -> Option<PartialEnvelope> {
        if self.open.is_empty() || line.trim_ascii_end().ends_with(b"{") && !line.starts_with(b" ") {
            self.open.truncate(1);
            self.open.push(Skimmer::default());
        }
        let mut reply = None;
        self.open.retain_mut(|skimmer| {
            skimmer.feed(line);
            let seen = &skimmer.envelope;
            let is_reply =
                seen.answers().is_some() && seen.has_outcome && (seen.has_version || skimmer.depth == 0);
            reply = reply.take().or(is_reply.then(|| seen.clone()));
            skimmer.depth > 0
        });
        let reply = reply
            .or_else(|| Some(PartialEnvelope::of_stray(line)).filter(|seen| seen.may_answer().is_some()))?;
        self.reset();
        Some(reply)
    }

    /// Forgets the lines so far, which nothing can continue any more.
    pub fn reset(&mut self) {
        self.open.clear();
    }
}

/// Follows strings and brackets in constant memory, and keeps only the outermost keys and the id.
#[derive(Debug, Default)]
pub(crate) struct Skimmer {
    envelope: PartialEnvelope,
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
    pub fn finish(self) -> PartialEnvelope {
        self.envelope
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
        self.envelope.has_method |= is("method");
        self.envelope.has_version |= is("jsonrpc");
        self.envelope.has_outcome |= is("result") || is("error");
        self.awaits = if is("id") { Awaits::Id } else { Awaits::OtherValue };
        self.token.clear();
    }

    fn end_value(&mut self) {
        if self.awaits == Awaits::Id {
            let id = Document::parse(&self.token, Dialect::Lenient).ok();
            self.envelope.id = id.and_then(|id| Id::read(id.root()));
        }
        self.awaits = Awaits::Key;
        self.token.clear();
    }
}
