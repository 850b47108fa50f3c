//! Strings, lists and objects as JSON, Python and most other languages write them.

use std::ops::Range;

use crate::redact::bytes::{WALL, byte_at, byte_before, holds, is_alnum, only, run, run_back};
use crate::redact::lines::break_length;
use crate::redact::search::{WIDTH, until, until_back};

/// The longest string inside another text.
const MAX_STRING: usize = 16 * 1024;

/// The length of the quote at `at`, with the backslashes that nested strings put before it.
#[inline(always)]
pub(in crate::redact) fn quote_length(text: &[u8], at: usize) -> usize {
    static QUOTES: [bool; 256] = only(&[b'"', b'\'', b'`', WALL]);
    match byte_at(text, at) {
        b'\\' => escaped_quote_length(text, at),
        byte => usize::from(QUOTES[usize::from(byte)]),
    }
}

#[inline(never)]
fn escaped_quote_length(text: &[u8], at: usize) -> usize {
    let backslashes = run(text, at, 7, |byte| byte == b'\\') - at;
    match byte_at(text, at + backslashes) {
        // An even run of backslashes is a string's own content.
        b'"' if backslashes.is_multiple_of(2) => 0,
        b'"' | b'\'' => backslashes + 1,
        _ => 0,
    }
}

/// The start of the quote that ends at `end`, or `end` if there is none.
#[inline]
pub(super) fn quote_start(text: &[u8], end: usize) -> usize {
    match byte_before(text, end) {
        b'"' | b'\'' => run_back(text, end - 1, 7, |byte| byte == b'\\'),
        WALL => end - 1,
        _ => end,
    }
}

/// What stands between the quote at `quote` and its partner on the same line.
pub(in crate::redact) fn quoted(text: &[u8], quote: Range<usize>) -> Option<Range<usize>> {
    let (mark, escapes) = (text[quote.end - 1], quote.len() - 1);
    if mark == WALL {
        return memchr::memchr(WALL, &text[quote.end..]).map(|length| quote.end..quote.end + length);
    }
    let text = &text[..text.len().min(quote.end + MAX_STRING)];
    let near = until(text, quote.end, WIDTH, [b'"', b'\\', b'\n', WALL]);
    if escapes == 0 && mark == b'"' && byte_at(text, near) == mark {
        return Some(quote.end..near);
    }
    // An apostrophe that may itself be the second of two opens no string that runs on over others.
    let may_double = mark != b'"'
        && (byte_before(text, quote.start) != mark || holds(text, quote.end.saturating_sub(3), "'''"));
    let (mut skipped_to, mut at) = (0, quote.end - 1);
    loop {
        at = until(text, at + 1, MAX_STRING, [mark, b'\n', WALL]);
        let found = at - quote.end;
        if byte_at(text, at) != mark {
            return None;
        }
        // SQL and YAML double an apostrophe, and a shell leaves the string for one.
        let mut spellings = [&b"''"[..], br"'\''", br#"'"'"'"#].into_iter();
        if may_double
            && at >= skipped_to
            && found > 0
            && text[at - 1] != b'\\'
            && !text[at..].starts_with(b"\'\'\'")
            && let Some(apostrophe) = spellings.find(|spelling| text[at..].starts_with(spelling))
        {
            skipped_to = at + apostrophe.len();
        }
        if at < skipped_to {
            continue;
        }
        // At each level of nesting a backslash of the value doubles, and a closing quote keeps its own.
        let backslashes = at - run_back(text, at, found, |byte| byte == b'\\');
        if backslashes % (2 * escapes + 2) == escapes {
            let body = quote.end..at - escapes;
            return (mark == b'"' || !leaves_string(text, &body)).then_some(body);
        } else if mark == b'"' && backslashes < escapes
            || mark == b'"' && escapes > 0 && backslashes.is_multiple_of(2)
        {
            // The string around this one has ended.
            return None;
        }
    }
}

/// Whether `body`, between two apostrophes, starts inside one JSON string and ends in another.
fn leaves_string(text: &[u8], body: &Range<usize>) -> bool {
    within_string(text, b'"', body.start, body.clone()) != *body
}

/// `range`, cut off where the string ends that is open at `at`, if one is. Its quote is `mark`.
pub(in crate::redact) fn within_string(
    text: &[u8],
    mark: u8,
    at: usize,
    range: Range<usize>,
) -> Range<usize> {
    let is_bare = |&at: &usize| (at - run_back(text, at, 64, |byte| byte == b'\\')).is_multiple_of(2);
    let quotes = |range: Range<usize>| {
        memchr::memchr_iter(mark, &text[range.clone()]).map(move |at| range.start + at).filter(is_bare)
    };
    let is_followed =
        |&end: &usize| matches!(byte_at(text, end + 1), b',' | b':' | b']' | b'}' | b')' | b'\r' | b'\n');
    let Some(end) = quotes(at..range.end.max(at)).next().filter(is_followed) else { return range };
    // Before a quote that opens a string stands a bracket, a comma or a colon.
    let opens = |at: usize| matches!(text[..at].trim_ascii_end(), [.., b'[' | b'{' | b'(' | b',' | b':']);
    let line = until_back(text, at, 512, [b'\n', WALL]);
    let is_open = quotes(line..at).next_back().is_some_and(opens)
        && (line + 512 == at || quotes(line..at).count() % 2 == 1);
    if is_open { range.start.min(end)..end } else { range }
}

/// The end of the string that opens at `at`. An apostrophe inside a word opens none.
#[inline]
pub(super) fn string_end(text: &[u8], at: usize) -> Option<usize> {
    let quote = quote_length(text, at);
    let is_in_word = || is_alnum(byte_before(text, at)) && is_alnum(byte_before(text, at - 1));
    if quote == 0 || text[at] == b'\'' && is_in_word() {
        return None;
    }
    quoted(text, at..at + quote).map(|body| body.end + quote)
}

/// The end of the item of a list, or the value of a member, that starts at `start`. `is_member` says whether that
/// is the message's own, so that a wall opens a string and does not end the text.
pub(in crate::redact) fn item_end(text: &[u8], start: usize, is_member: bool) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while at < text.len() {
        match text[at] {
            WALL if !is_member => break,
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' | b',' | b'\r' | b'\n' if depth == 0 => break,
            b'\\' if depth == 0 && break_length(text, at) > 0 => break,
            b'}' | b']' | b')' => depth -= 1,
            b'"' | b'\'' | b'\\' | WALL => at = string_end(text, at).map_or(at, |end| end - 1),
            _ => {}
        }
        at += 1;
    }
    run_back(text, at, at - start, |byte| byte.is_ascii_whitespace())
}

/// The bracket that is open at `at`, if it stands at `floor` or later.
pub(super) fn opener(text: &[u8], mut at: usize, floor: usize, is_member: bool) -> Option<usize> {
    let mut depth = 0_usize;
    while at > floor {
        at -= 1;
        match text[at] {
            WALL if !is_member => return None,
            b'{' | b'[' | b'(' | b'<' if depth == 0 => return Some(at),
            b'{' | b'[' | b'(' => depth -= 1,
            b'}' | b']' | b')' => depth += 1,
            mark @ (b'"' | b'\'' | WALL) => {
                let backslashes = |at: usize| at - run_back(text, at, 15, |byte| byte == b'\\');
                // A string that opens with fewer backslashes than it closes with ends in a backslash.
                let most = if mark == WALL { usize::MAX } else { backslashes(at) };
                let is_partner = |&other: &usize| text[other] == mark && backslashes(other) <= most;
                at = (floor..at).rev().find(is_partner)?;
            }
            _ => {}
        }
    }
    None
}

/// What stands inside the quotes of `item`, or all of it if it is no string.
pub(in crate::redact) fn unquoted(text: &[u8], item: Range<usize>) -> Range<usize> {
    let quote = quote_length(text, item.start);
    let is_string =
        quote > 0 && item.len() >= 2 * quote && byte_at(text, item.end - 1) == text[item.start + quote - 1];
    if is_string { item.start + quote..item.end - quote } else { item }
}
