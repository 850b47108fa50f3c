//! Walking a checked document.

use std::borrow::Cow;
use std::ops::Range;

use super::check::Document;
use super::string::unescape;

/// The type of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are JSON's own names")]
pub enum Kind {
    Object,
    Array,
    String,
    Number,
    Bool,
    Null,
}

/// One value of a [`Document`]: a range of its text.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    start: usize,
    end: usize,
}

/// One member of an object.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Its key, a string.
    pub key: Value<'a>,
    /// Its value.
    pub value: Value<'a>,
}

impl<'a> Value<'a> {
    pub(super) fn new(document: &'a Document<'a>, span: Range<usize>) -> Self {
        Self { document, start: span.start, end: span.end }
    }

    /// Where it stands in the document's text.
    pub fn span(self) -> Range<usize> {
        self.start..self.end
    }

    /// Its text as written, with a string's quotes.
    pub fn raw(self) -> &'a [u8] {
        &self.document.text()[self.span()]
    }

    /// Its type.
    pub fn kind(self) -> Kind {
        match self.document.text()[self.start] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Bool,
            b'n' => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// The decoded text of a string.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.body().map(unescape)
    }

    /// Whether it is the string `text`, in any spelling.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        // The first byte settles most comparisons, unless it begins an escape.
        let first = self.document.text().get(self.start + 1);
        (text.is_empty() || first == text.as_bytes().first() || first == Some(&b'\\')) && self.spells(text)
    }

    fn spells(self, text: &str) -> bool {
        self.body().is_some_and(|body| {
            let same = body.iter().zip(text.as_bytes()).take_while(|&(a, b)| a == b && *a != b'\\').count();
            match body.get(same) {
                // An escape takes at most six bytes for each byte that it stands for.
                Some(b'\\') => body.len() <= 6 * text.len() && unescape(body) == text,
                next => next.is_none() && same == text.len(),
            }
        })
    }

    /// Whether it is `true`.
    pub fn is_true(self) -> bool {
        self.raw() == b"true"
    }

    /// The value of a number, to the nearest `f64`.
    pub fn as_f64(self) -> Option<f64> {
        str::from_utf8(self.raw()).ok()?.parse().ok()
    }

    /// An object's value under `key`. The last of a repeated key counts, as in every MCP client.
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        let [value] = self.get_each([key]);
        value
    }

    /// The same for several keys, in one walk.
    pub(crate) fn get_each<const N: usize>(self, keys: [&str; N]) -> [Option<Value<'a>>; N] {
        let mut values = [None; N];
        for member in self.members() {
            if let Some(index) = keys.iter().position(|key| member.key.is(key)) {
                values[index] = Some(member.value);
            }
        }
        values
    }

    /// The value reached through nested objects by these keys.
    pub fn at(self, keys: &[&str]) -> Option<Value<'a>> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    /// This value and every value inside it, keys included, each before its children.
    pub fn descendants(self) -> impl Iterator<Item = Value<'a>> {
        // A stack of our own, since a server's message may nest deeper than the call stack allows.
        let (mut first, mut open) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            let mut value = first.take();
            while value.is_none() {
                value = Iterator::next(open.last_mut()?);
                open.pop_if(|_| value.is_none());
            }
            let container = value.filter(|value| matches!(value.kind(), Kind::Object | Kind::Array));
            open.extend(container.map(|container| container.children(container.kind())));
            value
        })
    }

    /// An object's members in order. Anything else has none.
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        Members(self.children(Kind::Object))
    }

    /// An array's items in order. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.children(Kind::Array)
    }

    fn children(self, of: Kind) -> Children<'a> {
        let closer = self.end - 1;
        Children {
            document: self.document,
            separator: if self.kind() == of { self.start } else { closer },
            closer,
        }
    }

    fn body(self) -> Option<&'a [u8]> {
        self.raw().strip_prefix(b"\"")?.strip_suffix(b"\"")
    }
}

/// The items of an array, or an object's keys and values in turn.
struct Children<'a> {
    document: &'a Document<'a>,
    /// Always the bracket, comma or colon before the next child.
    separator: usize,
    closer: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        let document = self.document;
        let start = document.skip_space(self.separator + 1);
        if start >= self.closer {
            return None;
        }
        let end = document.end_of(start);
        self.separator = document.skip_space(end);
        Some(Value { document, start, end })
    }
}

struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Member<'a>> {
        Some(Member { key: self.0.next()?, value: self.0.next()? })
    }
}
