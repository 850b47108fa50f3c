//! The punctuation between a name and its value, in the usual languages and file formats.

use super::values::quote_length;
use crate::redact::bytes::{WALL, byte_at, holds, is_among, is_blank, is_name, run};

const MAX_BLANKS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    /// `NAME=value`, with no space.
    Tight,
    /// `name = value`, `name := value`, `name => value`.
    Assign,
    /// `name: value`.
    Colon,
    /// `"name": value`, or `name="NAME" value=…` and its like.
    Member,
    /// `<name>value`.
    Element,
    /// `"name", value`, `name == value`, `name || value`.
    Operand,
    /// `name(…, value)`.
    Call,
    /// `name value`, `name is value`.
    Space,
    /// `name/value`, or the name alone on the line above.
    Heading,
}

/// The link after a name that ends at `name_end`, and where it ends.
#[inline]
pub(super) fn after_name(text: &[u8], name_end: usize) -> Option<(Link, usize)> {
    let quote = quote_length(text, name_end);
    if (quote > 0 || matches!(byte_at(text, name_end), b'\n' | b'\r' | b'<'))
        && let Some(value) = labelled_value(text, name_end)
    {
        return Some((Link::Member, value));
    }
    let size_end = run(text, name_end + 1, 4, |byte| byte.is_ascii_digit());
    let closed = match (byte_at(text, name_end), byte_at(text, size_end)) {
        // C's `key[33]`.
        (b'[', b']') => size_end + 1,
        _ => run(text, name_end + quote, 2, |byte| matches!(byte, b']' | b'*') || quote > 0 && byte == b')'),
    };
    let at = run(text, closed, MAX_BLANKS, is_blank);
    let (link, length) = match text[at..] {
        [b':', b':', ..] => return None,
        [b'=' | b'!', b'=', b'=', ..] => (Link::Operand, 3),
        [b'=' | b'!', b'=', ..] | [b'|', b'|', ..] | [b'?', b'?' | b':', ..] => (Link::Operand, 2),
        [b'=' | b'-', b'>', ..] | [b':' | b'?', b'=', ..] | [b'<', b'-', ..] => (Link::Assign, 2),
        [b'=', next, ..] if at == name_end && !is_blank(next) => (Link::Tight, 1),
        // In a shell, `NAME= word` sets nothing and runs the word.
        [b'=', b' ', b'.' | b'/', ..] if at == name_end => return None,
        [b'=', ..] => (Link::Assign, 1),
        [b'%', b'3', b'D' | b'd', ..] => (Link::Tight, 3),
        [b':', b'*', b'*', b' ', ..] | [0xEF, 0xBC, 0x9A, ..] => (Link::Colon, 3),
        [b':', b'-', ..] if at == name_end => (Link::Colon, 2),
        [b':', ..] if quote > 0 => (Link::Member, 1),
        [b':', ..] => (Link::Colon, 1),
        [b'>', ..] if at == name_end + quote => {
            (Link::Element, if holds(text, at, "><![CDATA[") { 10 } else { 1 })
        }
        [b'(', ..] if at == name_end => (Link::Call, 1),
        [b'/' | b'\n', ..] if at == name_end => (Link::Heading, 1),
        [b'\r', b'\n', ..] if at == name_end => (Link::Heading, 2),
        [b',', ..] if quote > 0 => (Link::Operand, 1),
        [b'|', ..] | [b'-', b' ', ..] if at > closed => (Link::Space, 1),
        [b'T' | b't', b'y', b'p', b'e', b'=', ..] if at > closed => {
            let tag_end = run(text, at + 5, 160, |byte| !matches!(byte, b'>' | b'=' | b'\n' | WALL));
            return (byte_at(text, tag_end) == b'>').then_some((Link::Element, tag_end + 1));
        }
        _ if at > closed => return Some((Link::Space, after_filler(text, at))),
        _ => return None,
    };
    Some((link, run(text, at + length, MAX_BLANKS, is_blank)))
}

/// Where the value starts when name and value are two fields, as in Kubernetes, `web.config` and plists.
fn labelled_value(text: &[u8], mut at: usize) -> Option<usize> {
    let between = |byte: u8| {
        byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'' | b'\\' | b',' | b'<' | b'{' | WALL)
    };
    if holds(text, at, "</") {
        at = run(text, at + 2, 8, is_name) + 1;
    }
    let label = run(text, at, MAX_BLANKS, between);
    let label = if holds(text, label, "android:") { label + 8 } else { label };
    let label_end = run(text, label, 8, is_name);
    if !is_among(text.get(label..label_end)?, &["value", "string", "content", "default"]) {
        return None;
    }
    let link = run(text, label_end + quote_length(text, label_end), 8, is_blank);
    let is_content_member = holds(text, label, "content") && byte_at(text, link) != b'=';
    (matches!(byte_at(text, link), b'=' | b':' | b'>') && !is_content_member)
        .then(|| run(text, link + 1, 2, is_blank))
}

/// Skips the words of "key for production is: …".
fn after_filler(text: &[u8], mut at: usize) -> usize {
    let mut any_word = false;
    for _ in 0..4 {
        let end = run(text, at, 16, |byte| byte.is_ascii_alphabetic());
        let word = &text[at..end];
        let filler = word.len() <= 5
            && is_among(word, &["is", "was", "to", "as", "or", "for", "value", "here", "now"]);
        if !(filler || any_word && !word.is_empty()) || !matches!(byte_at(text, end), b' ' | b':') {
            break;
        }
        any_word = word == b"for";
        at = run(text, end, 3, |byte| matches!(byte, b' ' | b':' | b'='));
    }
    at
}

/// Where a value starts that was put on the next line.
pub(super) fn next_line(text: &[u8], at: usize) -> Option<usize> {
    let line_end = run(text, at, 3, |byte| matches!(byte, b'|' | b'>' | b'-' | b'\\' | b'[' | b'(' | b'\r'));
    (byte_at(text, line_end) == b'\n')
        .then(|| run(text, line_end + 1, MAX_BLANKS, |byte| is_blank(byte) || byte == b'-'))
}

/// Where the literal starts in `: &str = "…"` or `= SecretString::from("…")`, and whether it is an argument.
pub(super) fn after_type(text: &[u8], at: usize, link: Link) -> Option<(usize, bool)> {
    let in_type = |byte: u8| is_name(byte) || matches!(byte, b'&' | b'[' | b']' | b'<' | b'>' | b'?' | b'!');
    let start =
        ["&'static ", "new "].iter().find(|word| holds(text, at, word)).map_or(at, |word| at + word.len());
    // A lone colon belongs to the next name, so no text is read for two of them.
    let mut end = run(text, start, 32, in_type);
    for _ in 0..2 {
        if holds(text, end, "::") {
            end = run(text, end + 2, 32, in_type);
        }
    }
    let end = run(text, end, 1, is_blank);
    match (byte_at(text, end), link) {
        (b'=', Link::Colon | Link::Space) => Some((run(text, end + 1, 2, is_blank), false)),
        (b'(', _) if link != Link::Space => Some((end + 1, true)),
        _ => None,
    }
}
