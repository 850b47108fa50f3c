//! Places where a secret stands by custom, with no name of its own.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::values::{Style, is_placeholder, is_secret};
use super::{Context, Strength};
use crate::redact::bytes::{
    WALL, byte_at, byte_before, holds, is_alnum, is_among, is_name, run, run_back, starts_word,
};
use crate::redact::kind::{KindId, Spans};
use crate::redact::lines::{Line, MAX_NAME};
use crate::redact::records::{quote_length, quoted};
use crate::redact::search::{until, until_back};

impl Context<'_> {
    pub(super) fn cookies(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let mut at = at + quote_length(text, at);
        loop {
            let equals = run(text, at, MAX_NAME, is_name);
            if equals == at || byte_at(text, equals) != b'=' {
                return;
            }
            let end = run(text, equals + 1, usize::MAX, |byte| {
                byte.is_ascii_graphic() && !b";,\"'\\".contains(&byte)
            });
            if is_secret(&text[equals + 1..end], Strength::Weak, Style::Data) {
                spans.add(equals + 1..end, KindId::COOKIE);
            }
            self.read.cookies = end;
            at = run(text, end, 2, |byte| matches!(byte, b';' | b' '));
            if at == end {
                return;
            }
        }
    }
}

/// The password on the line of a `.pgpass` file, `host:port:database:user:password`, whose first colon is at `at`.
pub(in crate::redact) fn pgpass(text: &[u8], at: usize) -> Option<Range<usize>> {
    let field = |colon: usize| {
        let end = run(text, colon + 1, MAX_NAME, |byte| is_name(byte) || matches!(byte, b'*' | b'@'));
        (end > colon + 1 && byte_at(text, end) == b':').then_some((&text[colon + 1..end], end))
    };
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    let (port, end) =
        field(at).filter(|(port, _)| *port == b"*" || (4..6).contains(&port.len()) && is_number(port))?;
    let (database, end) = field(end)?;
    let (user, end) = field(end)?;
    let is_hex = |word: &[u8]| word.len() <= 4 && word.iter().all(u8::is_ascii_hexdigit);
    let host = run_back(text, at, 256, |byte| is_name(byte) || matches!(byte, b'*' | b'/'));
    if host == at || is_number(database) || is_number(user) || is_hex(database) && is_hex(user) {
        return None;
    }
    let line = Line::opened_by(text, host)
        .or((byte_before(text, host) == b'"').then_some(Line { start: host, is_nested: true }))?;
    let password = end + 1..line.end(text, end + 1, 128)?;
    let value = &text[password.clone()];
    let has_field = value.windows(2).any(|pair| pair[1] == b':' && pair[0] != b'\\');
    // With another port it could as well be a file's name and a line's number.
    let is_sure = port == b"*" || matches!(port, [b'5' | b'6', b'4', b'3', _]);
    let is_password = match is_sure {
        true => value.len() >= 4 && !is_placeholder(value),
        false => {
            value.iter().any(|&byte| is_alnum(byte))
                && is_secret(value, Strength::Password, Style::Line)
                && !value.contains(&b' ')
        }
    };
    (is_password && !has_field && value[0] != b' ').then_some(password)
}

/// Hides a generated segment of a URL's path that follows `name`, the end of `/webhook` or `/api`, and any version.
pub(super) fn in_path(text: &[u8], name: Range<usize>, spans: &mut Spans) {
    let version = run(text, name.end + 2, 2, |byte| byte.is_ascii_digit());
    let start = if holds(text, name.end, "/v") && byte_at(text, version) == b'/' {
        version + 1
    } else {
        name.end + 1
    };
    // Most paths end before a token could.
    if !text.get(start + 19).is_some_and(|&byte| is_name(byte)) || !is_name(text[start + 6]) {
        return;
    }
    let segment = start..run(text, start, 256, |byte| is_alnum(byte) || matches!(byte, b'-' | b'_'));
    if segment.len() < 20 {
        return;
    }
    let (word, value) = (&text[run_back(text, name.start, 16, is_name)..name.end], &text[segment.clone()]);
    let is_hook = text[name.start] | 0x20 == b'h';
    let is_segment =
        byte_before(text, name.end - word.len()) == b'/' && (is_hook || is_among(word, &["api", "token"]));
    // Under `/api`, hexadecimal digits are more often the id of a thing.
    let is_id = !is_hook && value.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_segment && !is_id && is_secret(value, Strength::Callee, Style::Data) {
        spans.add(segment, KindId::NAMED);
    }
}

/// Whether the word `password` at `name` stands in a `.netrc` file: after `machine HOST`, or `default login USER`.
pub(super) fn is_in_netrc(text: &[u8], name: usize) -> bool {
    let before = &text[until_back(text, name, 200, [WALL])..name];
    let words = || {
        before
            .rsplit(|&byte| !byte.is_ascii_graphic() || byte == b':')
            .filter(|word| !word.is_empty())
            .take(32)
    };
    let is = |word: &[u8], keyword: &str| word.ends_with(keyword.as_bytes());
    let follows_entry =
        || words().nth(1).is_some_and(|word| is(word, "login") || is(word, "machine") || is(word, "account"));
    static KEYWORDS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["machine", "default"].map(Finder::new));
    KEYWORDS.iter().any(|keyword| keyword.find(before).is_some())
        && (follows_entry() || Line::opened_by(text, name).is_some())
        && words()
            .any(|word| is(word, "machine") || is(word, "default") && words().any(|word| is(word, "login")))
}

/// SQL's `IDENTIFIED BY '…'` or `IDENTIFIED WITH plugin BY '…'`, whose `FIED` is at `at`. Oracle's has no quotes.
pub(super) fn identified_by(text: &[u8], at: usize, spans: &mut Spans) {
    if at < 6 || !holds(text, at - 6, "identified ") {
        return;
    }
    let word = at + "fied ".len();
    let by = if holds(text, word, "with ") {
        let plugin = word + "with ".len();
        run(text, plugin, 34, |byte| is_name(byte) || byte == b'\'') + 1
    } else {
        word
    };
    if !holds(text, by, "by ") {
        return;
    }
    // Elsewhere it may be a sentence, as in "a row is identified by 'username'".
    let statement = until_back(text, at, 160, [b';', WALL]);
    let opens_statement = |at: usize| {
        ["create user ", "alter user ", "create role ", "alter role ", "grant "]
            .iter()
            .any(|verb| holds(text, at, verb))
            && starts_word(text, at)
    };
    let verbs = std::iter::successors(Some(statement), |&from| {
        Some(until(text, from + 1, at.saturating_sub(from), *b"aAcCgG"))
    });
    let is_statement = verbs.take_while(|&verb| verb < at).any(opens_statement);
    let (start, is_shouted) = (by + "by ".len(), text[at] == b'F');
    let quote = quote_length(text, start);
    let password = match quote {
        0 if is_statement => {
            Some(start..run(text, start, 64, |byte| is_alnum(byte) || b"_#$!".contains(&byte)))
                .filter(|word| !is_among(&text[word.clone()], &["random", "values"]))
        }
        1.. if text[start] != WALL && (is_statement || text[start] == b'\'') => {
            quoted(text, start..start + quote)
        }
        _ => None,
    };
    let style = if is_statement || is_shouted { Style::Data } else { Style::Inline };
    if let Some(password) =
        password.filter(|password| is_secret(&text[password.clone()], Strength::Password, style))
    {
        spans.add(password, KindId::PASSWORD);
    }
}

pub(super) fn ticket(text: &[u8], at: usize, spans: &mut Spans) {
    let Some(scheme) =
        ["wire://", r"wire:\/\/", "wire%3A%2F%2F"].iter().find(|scheme| holds(text, at, scheme))
    else {
        return;
    };
    let end = run(text, at + scheme.len(), usize::MAX, |byte| byte.is_ascii_hexdigit());
    if end - at - scheme.len() >= 64 {
        spans.add(at..end, KindId::TICKET);
    }
}
