//! The punctuation between a name and its value, in the usual languages and file formats.

use std::ops::Range;

use crate::redact::bytes::{
    WALL, Words, byte_at, class, holds, is_alnum, is_among, is_blank, is_name, is_value, run, run_back,
};
use crate::redact::lines::{Gutter, MAX_NAME, break_length, name_start};
use crate::redact::randomness::looks_random;
use crate::redact::records::quote_length;
use crate::redact::search::until;

const MAX_BLANKS: usize = 48;
/// What a property has before its value in C#.
const ACCESSORS: &str = "{ get; set; } =";
/// What stands between a variable and its default, if no comma does.
#[rustfmt::skip]
const FALLBACKS: &[&str] =
    &["||", "??", "?:", "or ", "{", "do ", "| default(",
      ".unwrap_or(", ".unwrap_or_else(|_|", ".unwrap_or_else(||", ".orElse(", ".getOrElse("];
/// The functions that take a name and a default open with one of these, or have `env` in their name.
const LOOKUPS: &[&str] = &["get", "fetch", "config", "setdefault", "define"];

/// The words that a sentence may have between a name and its value.
#[rustfmt::skip]
static FILLERS: Words = Words::new(&[
    "is", "was", "to", "as", "or", "for", "of", "value", "here", "now", "set", "reset", "still", "be", "will",
]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::redact) enum Link {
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
    /// `name == value`.
    Compare,
    /// `"name", value`, `name || value`.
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
pub(in crate::redact) fn after_name(text: &[u8], name_end: usize) -> Option<(Link, usize)> {
    let quote = quote_length(text, name_end);
    if (quote > 0 || matches!(byte_at(text, name_end), b'\n' | b'\r' | b'<'))
        && let Some(value) = labelled_value(text, name_end)
    {
        return Some((Link::Member, value));
    }
    let size_end = || run(text, name_end + 1, 4, |byte| byte.is_ascii_digit());
    let closed = match byte_at(text, name_end) {
        // C's `key[33]`.
        b'[' if byte_at(text, size_end()) == b']' => size_end() + 1,
        _ => run(text, name_end + quote, 2, |byte| matches!(byte, b']' | b'*') || quote > 0 && byte == b')'),
    };
    let at = after_padding(text, closed);
    let (link, length) = match text[at..] {
        [b':', b':', ..] => return None,
        [b'=' | b'!', b'=', b'=', ..] => (Link::Compare, 3),
        [b'=' | b'!', b'=', ..] => (Link::Compare, 2),
        [b'|', b'|', ..] | [b'?', b'?' | b':', ..] => (Link::Operand, 2),
        [b'=' | b'-', b'>', ..] | [b':' | b'?', b'=', ..] | [b'<', b'-', ..] => (Link::Assign, 2),
        [b'=', next, ..] if at == name_end && !is_blank(next) => (Link::Tight, 1),
        // In a shell, `NAME= word` sets nothing and runs the word.
        [b'=', b' ', b'.' | b'/', ..] if at == name_end => return None,
        [b'=', ..] => (Link::Assign, 1),
        [b'%', b'3', b'D' | b'd', ..] => (Link::Tight, 3),
        [b':', b'*', b'*', b' ', ..] | [0xEF, 0xBC, 0x9A, ..] => (Link::Colon, 3),
        [b':', b'-', ..] if at == name_end => (Link::Colon, 2),
        [b':', b' ', ..] => {
            let link = if quote > 0 { Link::Member } else { Link::Colon };
            return Some((link, after_properties(text, after_padding(text, at + 1))));
        }
        [b':', ..] if quote > 0 => (Link::Member, 1),
        [b':', ..] => (Link::Colon, 1),
        [b'>', ..] if at == name_end + quote => {
            (Link::Element, if holds(text, at, "><![CDATA[") { 10 } else { 1 })
        }
        [b'(', ..] if at == name_end => (Link::Call, 1),
        [b'/', ..] if at == name_end => (Link::Heading, 1),
        [b'\r' | b'\n', ..] if at == name_end => (Link::Heading, 0),
        [b'{', b'"', ..] if at == name_end => (Link::Assign, 1),
        [b'{', ..] if holds(text, at, ACCESSORS) => (Link::Assign, ACCESSORS.len()),
        [b',', ..] if quote > 0 => (Link::Operand, 1),
        [b'|', ..] | [b'-', b' ', ..] if at > closed => (Link::Space, 1),
        // A row of a table of settings.
        [b',' | b'|', ..] if at == name_end && run(text, at + 1, 8, is_value) == at + 9 => (Link::Space, 1),
        [b'T' | b't', b'y', b'p', b'e', b'=', ..] if at > closed => {
            let tag_end = until(text, at + 5, 160, [b'>', b'=', b'\n', WALL]);
            return (byte_at(text, tag_end) == b'>').then_some((Link::Element, tag_end + 1));
        }
        _ if at > closed => return Some((Link::Space, after_filler(text, at))),
        _ => return None,
    };
    Some((link, after_padding(text, at + length)))
}

#[inline]
fn after_padding(text: &[u8], at: usize) -> usize {
    run(text, at, MAX_BLANKS, is_blank)
}

/// Skips what YAML may put before a value: an anchor such as `&name`, and a tag such as `!!str`.
#[inline]
pub(super) fn after_properties(text: &[u8], mut at: usize) -> usize {
    for _ in 0..2 {
        let word = |start: usize| &text[start..run(text, start, 64, is_name)];
        let length = match text[at..] {
            // Rust's types are references too, as in `&mut Key`.
            [b'&', ..] if !is_among(word(at + 1), &["", "mut", "dyn", "impl"]) => 1 + word(at + 1).len(),
            [b'!', b'!', ..] if is_among(word(at + 2), &["str", "int", "binary"]) => 2 + word(at + 2).len(),
            _ => break,
        };
        // If no value follows, the word is itself the value, or the type in `&str = "…"`.
        let value = after_padding(text, at + length);
        if value == at + length || matches!(byte_at(text, value), 0..=b' ' | b'#' | b'=' | WALL) {
            break;
        }
        at = value;
    }
    at
}

/// The default in `${NAME:-default}` at `at`, in any of the forms that shells, Compose and Spring have.
#[inline(always)]
pub(super) fn variable_default(text: &[u8], at: usize) -> Option<Range<usize>> {
    let at = at + quote_length(text, at);
    holds(text, at, "${").then(|| default_in_braces(text, at)).flatten()
}

fn default_in_braces(text: &[u8], at: usize) -> Option<Range<usize>> {
    // With small letters it may be a reference, such as `${db-password}` or `${env:NAME}`.
    let name_end = run(text, at + 2, 64, |byte| byte == b'_' || is_alnum(byte) && !byte.is_ascii_lowercase());
    let start = match text[name_end..] {
        [b':', b'-' | b'=', ..] => name_end + 2,
        [b'-' | b'=', ..] | [b':', b'a'..=b'z' | b'A'..=b'Z', ..] => name_end + 1,
        _ => return None,
    };
    let end = run(text, start, 256, |byte| byte.is_ascii_graphic() && !b"{}\"'\\".contains(&byte));
    (byte_at(text, end) == b'}').then_some(start..end)
}

/// Where the string starts that stands in for an unset variable, whose name ends at `name_end`.
#[inline(always)]
pub(super) fn fallback(text: &[u8], name_end: usize) -> Option<usize> {
    if matches!(byte_at(text, name_end), b'=' | b':' | b'\n' | b',') {
        return None;
    }
    let quote = quote_length(text, name_end);
    let closed =
        name_end + quote + usize::from(quote > 0 && matches!(byte_at(text, name_end + quote), b')' | b']'));
    let at = closed + usize::from(byte_at(text, closed) == b' ');
    let may_follow = match text.get(at..)? {
        [b',' | b'{' | b'.', ..] | [b'd', b'o', b' ', ..] => quote > 0,
        [b'|', b'|', ..] | [b'|', b' ', b'd', ..] | [b'?', b'?' | b':', ..] | [b'o', b'r', b' ', ..] => true,
        _ => false,
    };
    may_follow.then(|| after_fallback_sign(text, name_end, at)).flatten()
}

fn after_fallback_sign(text: &[u8], name_end: usize, at: usize) -> Option<usize> {
    let is_comma = text[at] == b',';
    // After a comma it may be any second argument, or the next item of a list.
    let name = || run_back(text, name_end, MAX_NAME, is_name);
    let call =
        || text[..name().saturating_sub(quote_length(text, name_end))].trim_ascii_end().strip_suffix(b"(");
    let callee = if is_comma { Some(call()?) } else { None };
    let end = at + if is_comma { 1 } else { FALLBACKS.iter().find(|sign| holds(text, at, sign))?.len() };
    let literal = run(text, end, MAX_BLANKS, |byte| byte.is_ascii_whitespace());
    let literal = ["default=", "default: "]
        .iter()
        .find(|word| holds(text, literal, word))
        .map_or(literal, |word| literal + word.len());
    (quote_length(text, literal) > 0 && text[literal] != WALL && callee.is_none_or(looks_up))
        .then_some(literal)
}

/// Whether `callee` ends in the name of a function that looks a variable up.
fn looks_up(callee: &[u8]) -> bool {
    let callee = &callee[name_start(callee, callee.len())..];
    let function = callee.rsplit(|&byte| byte == b'.').next().unwrap_or(callee);
    LOOKUPS.iter().any(|verb| holds(function, 0, verb))
        || (0..callee.len()).any(|at| holds(callee, at, "env"))
}

/// Whether the expression at `at` may go on to a default, or from a type to a literal. Most are a name and no more.
#[inline(always)]
pub(super) fn may_lead_to_literal(text: &[u8], at: usize, link: Link) -> bool {
    let end = run(text, at, 48, is_name);
    match text[end..] {
        // After a space, only a type can come first.
        [b' ', next, ..] if link == Link::Space => next == b'=' || next == b'(' || holds(text, at, "new"),
        [b'=', ..] => end == at || matches!(link, Link::Colon | Link::Space),
        [b'|', next, ..] => matches!(next, b'|' | b' '),
        [b':', b'a'..=b'z', ..] => link != Link::Space,
        [b';' | b',' | b')' | b'}' | b'\n', ..] => false,
        _ => true,
    }
}

/// The end of the name by which the expression at `start` looks a variable up, as `env("NAME")` and `env.NAME` do.
pub(super) fn looked_up_name_end(text: &[u8], start: usize) -> usize {
    // In a template, it follows `<%=` or `{{`.
    let start = run(text, start, 5, |byte| matches!(byte, b'<' | b'%' | b'=' | b'$' | b'{' | b' '));
    let end = run(text, start, 48, |byte| is_name(byte) || byte == b'$' || byte == b':');
    match quote_length(text, end + 1) {
        quote @ 1.. if matches!(text[end], b'(' | b'[') => run(text, end + 1 + quote, 64, is_name),
        _ => end,
    }
}

/// The length of what stands before a literal's last opening quote, as in `b"`, `r#"`, `["` and `"""`.
#[inline(always)]
pub(in crate::redact) fn literal_prefix(text: &[u8], at: usize) -> usize {
    // No prefix has a letter or a digit in second place.
    if is_alnum(byte_at(text, at + 1)) { 0 } else { marked_prefix(text, at) }
}

fn marked_prefix(text: &[u8], at: usize) -> usize {
    let length = match text.get(at..).unwrap_or_default() {
        [0xE2, 0x80, 0x9C, ..] => return "“".len(),
        // That is the end of the message's own string, so the letter is a value and no prefix.
        [b'b' | b'f' | b'r' | b'u' | b'L' | b'N' | b'E' | b'@', WALL, ..] | [b'r', b'#', WALL, ..] => {
            return 0;
        }
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] | [b'r', b'#', ..] | [b'<', b'<', b'"', ..] => 2,
        [b'b' | b'f' | b'r' | b'u' | b'L' | b'N' | b'E' | b'@' | b'[' | b'{', ..] => 1,
        _ => return 0,
    };
    if quote_length(text, at + length) > 0 { length } else { 0 }
}

/// Where the next item starts, in a JSON or YAML list whose last ended at `end`.
pub(super) fn next_item(text: &[u8], end: usize, gutter: Gutter<'_>) -> Option<usize> {
    let closed = end + quote_length(text, end);
    let has_comma = byte_at(text, closed) == b',';
    let next = gutter.skip_space(text, closed + usize::from(has_comma));
    match has_comma {
        true => (quote_length(text, next) > 0).then_some(next),
        false => holds(text, next, "- ").then_some(next + 2),
    }
}

/// Where the value starts when name and value are two fields, as in Kubernetes, `web.config` and plists.
fn labelled_value(text: &[u8], mut at: usize) -> Option<usize> {
    let name_end = at;
    let between =
        |byte: u8| is_blank(byte) || matches!(byte, b'"' | b'\'' | b'\\' | b',' | b'<' | b'{' | WALL);
    let next_label = |at: usize| {
        let end = run(text, at, MAX_BLANKS, between);
        let end = end - usize::from(end > at && break_length(text, end - 1) > 0);
        // Looking at the gutter takes longer than ruling out a line that has no label.
        match break_length(text, end) > 0 && may_have_label(text, end + 2) {
            true => {
                let gutter = Gutter::before(text, name_start(text, name_end));
                run(text, gutter.skip_space(text, end), MAX_BLANKS, between)
            }
            false => end,
        }
    };
    if holds(text, at, "</") {
        at = run(text, at + 2, 8, is_name) + 1;
    }
    for _ in 0..2 {
        let label = next_label(at);
        let label = if holds(text, label, "android:") { label + 8 } else { label };
        if !matches!(byte_at(text, label) | 0x20, b'v' | b's' | b'c' | b'd' | b'p' | b't') {
            return None;
        }
        let label_end = run(text, label, 16, is_name);
        let word = text.get(label..label_end).filter(|word| word.len() >= 4)?;
        let is_value = is_among(word, &["value", "string", "content", "default", "parametervalue"]);
        if !is_value && !is_among(word, &["type", "sync", "sensitive"]) {
            return None;
        }
        let link = run(text, label_end + quote_length(text, label_end), 8, is_blank);
        let is_content_member = is_among(word, &["content"]) && byte_at(text, link) != b'=';
        if !matches!(byte_at(text, link), b'=' | b':' | b'>') || is_content_member {
            return None;
        }
        let value = run(text, link + 1, 2, is_blank);
        if is_value {
            return Some(value);
        }
        at = run(text, value + quote_length(text, value), 16, is_name);
    }
    None
}

/// Whether the line that goes on from `start` soon has a sign, after the last two letters of a label or after none.
fn may_have_label(text: &[u8], start: usize) -> bool {
    let mut sign = until(text, start, 80, *b"\n=:>");
    while matches!(byte_at(text, sign), b'=' | b':' | b'>') && sign < start + 80 {
        let ending = [text[sign - 2] | 0x20, text[sign - 1] | 0x20];
        if !is_alnum(text[sign - 1])
            || matches!(&ending, b"ue" | b"ng" | b"nt" | b"lt" | b"pe" | b"nc" | b"ve")
        {
            return true;
        }
        sign = until(text, sign + 1, 80, *b"\n=:>");
    }
    false
}

/// Skips the words of "key for production is: …".
fn after_filler(text: &[u8], mut at: usize) -> usize {
    if !matches!(
        byte_at(text, at) | 0x20,
        b'-' | b'(' | b'a' | b'b' | b'f' | b'h' | b'i' | b'n' | b'o' | b'r'..=b't' | b'v' | b'w'
    ) {
        return at;
    }
    if let Some(flag) = ["--body ", "--value "].iter().find(|flag| holds(text, at, flag)) {
        return at + flag.len();
    }
    if byte_at(text, at) == b'(' {
        let closed = until(text, at, 24, [b')']);
        return if holds(text, closed, "): ") { closed + 3 } else { at };
    }
    let mut any_word = false;
    for _ in 0..6 {
        let end = run(text, at, if any_word { 32 } else { 6 }, |byte| {
            byte.is_ascii_alphabetic() || any_word && (is_name(byte) || byte == b'@')
        });
        let word = &text[at..end];
        let filler = FILLERS.has(word);
        let is_owner = any_word && !word.is_empty() && !looks_random(word);
        if !(filler || is_owner) || !matches!(byte_at(text, end), b' ' | b':') {
            break;
        }
        let next = run(text, end, 3, |byte| matches!(byte, b' ' | b':' | b'='));
        any_word = (matches!(word, b"for" | b"of") || any_word && !filler) && text[end] == b' ';
        at = next;
    }
    at
}

/// Where the line ends, if a value that should start at `at` was put on the next.
#[inline]
pub(super) fn empty_line_end(text: &[u8], at: usize) -> Option<usize> {
    let end = run(text, at, 2, |byte| matches!(byte, b'|' | b'>' | b'-' | b'+' | b'[' | b'('));
    let end = end + usize::from(matches!(text[end..], [b'\\', b'\r' | b'\n', ..]));
    (break_length(text, end) > 0).then_some(end)
}

/// Where the literal starts in `: &str = "…"` or `= SecretString::from("…")`, and whether it is an argument.
pub(super) fn after_type(text: &[u8], at: usize, link: Link) -> Option<(usize, bool)> {
    static IN_TYPE: [bool; 256] = class(b"_-.&[]<>?!");
    let in_type = |byte: u8| IN_TYPE[usize::from(byte)];
    let start =
        ["&'static ", "new "].iter().find(|word| holds(text, at, word)).map_or(at, |word| at + word.len());
    // Stop at a lone colon, which belongs to the next name, so that no text is scanned twice.
    let mut end = run(text, start, 32, in_type);
    for _ in 0..2 {
        if holds(text, end, "::") {
            end = run(text, end + 2, 32, in_type);
        }
    }
    let end = run(text, end, 1, is_blank);
    match (byte_at(text, end), link) {
        (b'=', Link::Colon | Link::Space) => {
            let literal = run(text, end + 1, 2, is_blank);
            after_type(text, literal, Link::Assign).or(Some((literal, false)))
        }
        (b'(', _) if holds(text, end, "(default=") => Some((end + "(default=".len(), false)),
        (b'(', _) if link != Link::Space => Some((end + 1, true)),
        _ => None,
    }
}
