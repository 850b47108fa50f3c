//! A name in its place: what it says there, and how far its value reaches.

use std::ops::Range;

use super::MAX_NAME;
use super::link::Link;
use super::names::{self, Strength, strength};
use crate::redact::bytes::{
    WALL, after_glue, byte_at, byte_before, holds, is_among, is_blank, is_name, is_symbolic, run, run_back,
};
use crate::redact::randomness::looks_random;

const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "key", "apikey", "api-key", "ssws", "oauth"];
/// The most of a line that is taken for the rest of a password.
const MAX_REST: usize = 128;

/// A name and what follows it.
pub(super) struct Named<'a> {
    pub text: &'a [u8],
    pub name: Range<usize>,
    pub link: Link,
    /// Whether the name may be a password's, whose value may be short.
    pub is_password: bool,
}

impl Named<'_> {
    /// The name from its true start, which lies at or before the stem.
    pub fn whole_name(&self) -> Range<usize> {
        let end = self.name.end;
        after_glue(self.text, run_back(self.text, end, MAX_NAME, is_name)).min(end)..end
    }

    pub fn ends_with(&self, word: &str) -> bool {
        holds(self.text, self.name.end.saturating_sub(word.len()), word)
    }

    pub fn is_scheme(&self, word: &[u8]) -> bool {
        let is_header = self.link != Link::Space && holds(self.text, self.name.start, "authorization");
        is_among(word, SCHEMES) || is_header && word.len() < 20 && word.iter().all(|&byte| is_name(byte))
    }

    /// What the name says, allowing for how loosely it is linked to the value.
    pub fn strength(&self, name: Range<usize>) -> Option<Strength> {
        let text = self.text;
        let before = byte_before(text, name.start);
        // A field of an ARN, an image and its tag, or the end of a path such as `AWS::ApiGateway::ApiKey`.
        let is_field = self.link == Link::Colon
            && matches!(before, b':' | b'/')
            && !is_blank(byte_at(text, name.end + 1));
        if is_field || self.link == Link::Member && text[..name.start].ends_with(b"::") {
            return None;
        }
        let is_flag = byte_at(text, name.start) == b'-';
        // In "API key" and "public key" the word before belongs to the name.
        let lone = before == b' ' && name.len() <= 5;
        let start = if lone {
            run_back(text, name.start - 1, 16, |byte| byte.is_ascii_alphabetic())
        } else {
            name.start
        };
        let said = strength(&text[start..name.end])?;
        match self.link {
            Link::Call => (!names::is_lookup(&text[name])).then_some(said),
            Link::Tight | Link::Space if said == Strength::Callee && self.ends_with("login") => Some(said),
            _ if said == Strength::Callee => None,
            Link::Heading => (said >= Strength::Secret).then_some(Strength::Weak),
            Link::Element if !matches!(before, b'<' | b':' | b'"' | b'\'') => None,
            Link::Space | Link::Operand if is_flag => Some(said),
            Link::Space | Link::Operand if said == Strength::Password => Some(Strength::Likely),
            Link::Space if holds(text, name.start, "bearer") => Some(Strength::Likely),
            // "key" and a hash is too often a fingerprint or a cache entry.
            Link::Space
                if said == Strength::Weak && text[name.clone()].iter().all(u8::is_ascii_alphabetic) =>
            {
                None
            }
            Link::Space | Link::Operand => Some(Strength::Weak),
            Link::Tight
                if said == Strength::Likely && self.is_data(name, false) && start + 6 < self.name.end =>
            {
                Some(Strength::Secret)
            }
            _ => Some(said),
        }
    }

    /// The end of a password with spaces in it, in a connection string such as `User=sa;Password=a b;`.
    pub fn field_end(&self, name_start: usize, start: usize, said: Strength) -> Option<usize> {
        if self.link != Link::Tight
            || said != Strength::Password
            || byte_before(self.text, name_start) != b';'
        {
            return None;
        }
        let end = run(self.text, start, MAX_NAME, |byte| byte == b' ' || byte != b'=' && is_symbolic(byte));
        (byte_at(self.text, end) == b';' && self.text[start..end].contains(&b' ')).then_some(end)
    }

    /// Where a secret ends that is known to fill `value`. If its name opens the line, as in an environment
    /// or YAML file, the marks that would end it elsewhere are part of it.
    pub fn rest_of_line(&self, name: &Range<usize>, value: Range<usize>, said: Strength) -> usize {
        let text = self.text;
        let head = &text[..run_back(text, name.start, MAX_NAME, is_blank)];
        let opens_line = matches!(head, [] | [.., b'\n' | WALL]) || head.ends_with(b"export");
        let in_line = |byte: u8| byte >= b' ' && !matches!(byte, b'"' | b'\\' | WALL);
        match self.link {
            _ if !opens_line => value.end,
            Link::Tight if self.is_data(name.clone(), false) && text[name.start] != b'-' => {
                let end = run(text, value.end, MAX_REST, |byte| byte != b' ' && in_line(byte));
                run_back(text, end, end - value.end, |byte| b".,;:)'".contains(&byte))
            }
            Link::Colon
                if said == Strength::Password
                    && byte_at(text, value.end) == b' '
                    && !looks_random(&text[value.clone()]) =>
            {
                let end = run(text, value.end, MAX_REST, |byte| in_line(byte) && !b"#(".contains(&byte));
                run_back(text, end, end - value.end, is_blank)
            }
            _ => value.end,
        }
    }

    /// Whether the value stands where a program's names cannot.
    pub fn is_data(&self, name: Range<usize>, in_quotes: bool) -> bool {
        let shouted = !self.text[name.clone()].iter().any(u8::is_ascii_lowercase);
        let is_flag = byte_at(self.text, name.start) == b'-';
        match self.link {
            Link::Tight => {
                shouted || is_flag || matches!(byte_before(self.text, name.start), b'?' | b'&' | b';' | b'/')
            }
            Link::Colon => shouted && in_quotes,
            Link::Member => in_quotes,
            Link::Element => !matches!(byte_before(self.text, name.start), b'"' | b'\''),
            Link::Operand => is_flag,
            Link::Assign | Link::Call | Link::Space | Link::Heading => false,
        }
    }
}
