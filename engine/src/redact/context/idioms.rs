//! Places where a secret stands by custom, with no name of its own.

use std::ops::Range;

use super::values::{Style, bare_end, is_placeholder, is_secret};
use super::{Context, Strength};
use crate::redact::bytes::{
    WALL, byte_at, byte_before, holds, is_alnum, is_among, is_name, is_value, run, run_back,
};
use crate::redact::kind::{KindId, Spans};
use crate::redact::lines::{Line, MAX_NAME};
use crate::redact::records::{quote_length, quoted};

/// The short flags that take a password, and the commands in which they do.
pub(super) const SPACED_FLAGS: &[(u8, &[&str])] = &[
    (
        b'p',
        &["login", "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "cqlsh", "unlock-keychain"],
    ),
    (b'P', &["unzip", "zip", "sqlcmd", "bcp", "ipmitool", "mosquitto_pub", "mosquitto_sub", "ssh-keygen"]),
    (b'k', &["openssl"]),
    (b'K', &["openssl"]),
    (b'a', &["redis-cli", "valkey-cli"]),
    (b'w', &["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "add-generic-password"]),
    (b'N', &["ssh-keygen"]),
];
/// The commands whose `-p` has the password joined on.
const JOINING: &[&str] =
    &["mysql", "mysqldump", "mysqladmin", "mariadb", "mariadb-dump", "sshpass", "7z", "7za", "rar", "unrar"];

impl Context {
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
            self.cookies_to = end;
            at = run(text, end, 2, |byte| matches!(byte, b';' | b' '));
            if at == end {
                return;
            }
        }
    }

    /// `curl -u name:password`, or a key in the place of the name.
    pub(super) fn login(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let Some(flag) = [" -u ", "--user "].iter().find(|flag| text[at..].starts_with(flag.as_bytes()))
        else {
            return;
        };
        let user = at + flag.len() + quote_length(text, at + flag.len());
        let colon = run(text, user, 128, |byte| is_value(byte) || matches!(byte, b'@' | b'=' | b'$'));
        let is_address_type =
            (1..20).contains(&(colon - user)) && !text[user..colon].iter().any(u8::is_ascii_lowercase);
        if byte_at(text, colon) != b':' || is_address_type || colon < self.symbols_to {
            return;
        }
        self.symbols_to = bare_end(text, colon + 1);
        for (part, strength) in
            [(user..colon, Strength::Callee), (colon + 1..self.symbols_to, Strength::Password)]
        {
            // `docker run -u 1000:1000` names a user and a group.
            let value = &text[part.clone()];
            if value.iter().any(u8::is_ascii_alphabetic) && is_secret(value, strength, Style::Inline) {
                spans.add(part, KindId::BASIC);
            }
        }
    }

    /// A short flag, whose dash follows the space at `at`, takes a password only in some commands.
    pub(super) fn short_flag(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let (letter, is_spaced) = (byte_at(text, at + 2), byte_at(text, at + 3) == b' ');
        let commands = match SPACED_FLAGS.iter().find(|flag| flag.0 == letter) {
            _ if letter == b'u' => return self.login(text, at, spans),
            Some(flag) if is_spaced => flag.1,
            _ if letter == b'p' => JOINING,
            _ => return,
        };
        if at < self.symbols_to {
            return;
        }
        // A command may be continued on the next line.
        let ends_command = |at: &usize| match text[*at] {
            b'\n' => byte_before(text, *at) != b'\\',
            byte => matches!(byte, b'|' | b';' | b'&' | WALL),
        };
        // The words before the last flag of this sort have been read, and were not one of these commands.
        let sort =
            SPACED_FLAGS.iter().position(|flag| is_spaced && flag.0 == letter).unwrap_or(SPACED_FLAGS.len());
        let floor = at.saturating_sub(240).max(std::mem::replace(&mut self.flags_to[sort], at));
        let from = (floor..at).rev().find(ends_command).unwrap_or(floor);
        if !text[from..at]
            .split(|&byte| !is_name(byte))
            .any(|word| word.len() > 1 && is_among(word, commands))
        {
            return;
        }
        self.word_is_password(text, at + 3 + usize::from(is_spaced), spans);
    }

    /// Hides the word of a command line that starts at `start`, unless it stands for a password or is something else.
    pub(super) fn word_is_password(&mut self, text: &[u8], start: usize, spans: &mut Spans) {
        let quote = start..start + quote_length(text, start);
        let (start, in_quotes) = (quote.end, (!quote.is_empty()).then(|| quoted(text, quote)).flatten());
        self.symbols_to = in_quotes.map_or_else(|| bare_end(text, start), |value| value.end);
        let value = &text[start..self.symbols_to];
        // `docker run --name mysql -p3306:3306` publishes a port.
        let is_ports = value.contains(&b':') && value.iter().all(|byte| matches!(byte, b'0'..=b':' | b'.'));
        if !is_ports && byte_at(text, start) != b'-' && is_secret(value, Strength::Password, Style::Data) {
            spans.add(start..self.symbols_to, KindId::PASSWORD);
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
    let before = &text[run_back(text, name, 200, |byte| byte != WALL)..name];
    let words = || {
        before
            .rsplit(|&byte| !byte.is_ascii_graphic() || byte == b':')
            .filter(|word| !word.is_empty())
            .take(32)
    };
    let is = |word: &[u8], keyword: &str| word.ends_with(keyword.as_bytes());
    let follows_entry =
        words().nth(1).is_some_and(|word| is(word, "login") || is(word, "machine") || is(word, "account"));
    (follows_entry || Line::opened_by(text, name).is_some())
        && words()
            .any(|word| is(word, "machine") || is(word, "default") && words().any(|word| is(word, "login")))
}

/// SQL's `IDENTIFIED BY '…'`, whose `FIED` is at `at`.
pub(super) fn identified_by(text: &[u8], at: usize, spans: &mut Spans) {
    let quote = at + "fied by ".len();
    if at >= 6
        && holds(text, at - 6, "identified by '")
        && let Some(password) = quoted(text, quote..quote + 1)
        && text[at] == b'F'
        && is_secret(&text[password.clone()], Strength::Password, Style::Quoted)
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
