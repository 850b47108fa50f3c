//! Places where a secret stands by custom, with no name of its own.

use super::values::{Style, bare_end, is_secret, quote_length, quoted};
use super::{Context, MAX_NAME, Strength};
use crate::redact::bytes::{WALL, byte_at, holds, is_name, is_value, run, run_back};
use crate::redact::kind::{KindId, Spans};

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

    /// `-p` takes a password only in some commands, and `mysql` wants it joined on.
    pub(super) fn short_flag(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        if !text[at..].starts_with(b" -p") || at < self.symbols_to {
            return;
        }
        let from = run_back(text, at, (at - self.flags_to).min(120), |byte| {
            !matches!(byte, b'\n' | b'|' | b';' | b'&' | WALL)
        });
        self.flags_to = at;
        let spaced = byte_at(text, at + 3) == b' ';
        let commands: &[&str] =
            if spaced { &[" login", "sshpass"] } else { &["mysql", "mariadb", "sshpass"] };
        if !(from..at).any(|word| commands.iter().any(|command| text[word..].starts_with(command.as_bytes())))
        {
            return;
        }
        let start = at + 3 + usize::from(spaced);
        let quote = start..start + quote_length(text, start);
        let (start, in_quotes) = (quote.end, (!quote.is_empty()).then(|| quoted(text, quote)).flatten());
        let style = if in_quotes.is_some() { Style::Quoted } else { Style::Line };
        self.symbols_to = in_quotes.map_or_else(|| bare_end(text, start), |value| value.end);
        let value = &text[start..self.symbols_to];
        // `docker run --name mysql -p3306:3306` publishes a port.
        let is_ports = value.contains(&b':') && value.iter().all(|byte| matches!(byte, b'0'..=b':' | b'.'));
        if !is_ports && is_secret(value, Strength::Password, style) {
            spans.add(start..self.symbols_to, KindId::PASSWORD);
        }
    }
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
