//! The value that a link leads to: how far it reaches, and what its name and its place make of it.

use std::ops::Range;

use super::link::{self, Link};
use super::named::Named;
use super::sentence::is_stated_word;
use super::values::{Style, bare_end_after, is_field_name, is_lookup, is_secret, token_end};
use super::{Context, Strength, Trust};
use crate::redact::bytes::{
    WALL, byte_at, byte_before, holds, is_among, is_blank, is_symbolic, is_value, run, run_back,
};
use crate::redact::kind::{KindId, Spans};
use crate::redact::lines::MAX_NAME;
use crate::redact::randomness::{is_scrambled, looks_random};
use crate::redact::records::{quote_length, quoted};

impl Context<'_> {
    /// Hides the value at `at` if it is a secret, and gives its end.
    pub(super) fn value(
        &mut self,
        named: &Named<'_>,
        at: usize,
        trust: Trust,
        spans: &mut Spans,
    ) -> Option<usize> {
        let text = named.text;
        // A password's name takes long to judge in its place, so there the value's length is looked at first.
        if !named.is_password {
            named.strength()?;
        }
        let prefix = link::literal_prefix(text, at);
        let (at, prefixed) = (at + prefix, prefix > 0);
        let quote = quote_length(text, at);
        // A decoded quote (`WALL`) opens the value only if the string that holds the name has already closed.
        if byte_at(text, at) == WALL && !text[named.label_end..at].contains(&WALL) {
            return None;
        }
        if quote == 0
            && let Some(number) = named.member_number(at)
        {
            let end = named.is_numeric_password(number.len()).then_some(number.end)?;
            self.hide(number, KindId::PASSWORD, spans);
            return Some(end);
        }
        let mut start = at + quote;
        // If a token has been read and refused, a name inside it gets only as far as the next slash or escape.
        let mut end = match self.long_token.start < start && start < self.long_token.end {
            true => run(text, start, MAX_NAME * 4, |byte| is_value(byte) && !matches!(byte, b'/' | b'%')),
            false => token_end(text, start),
        };
        if end > (start + MAX_NAME).max(self.long_token.end) {
            self.long_token = start..end;
        }
        let scheme =
            (byte_at(text, end) == b' ' && named.is_scheme(&text[start..end])).then(|| &text[start..end]);
        if scheme.is_some() {
            // The scheme may be a string of its own: `"Bearer " + "…"`.
            start = run(text, end, 6, |byte| matches!(byte, b' ' | b'"' | b'\'' | b'+'));
            end = token_end(text, start);
        }
        let is_parameter = scheme.is_some() && byte_before(text, end) == b'=' && is_value(byte_at(text, end));
        let is_long = match named.is_password || matches!(trust, Trust::Login) {
            true if quote > 0 => {
                scheme.is_some()
                    || end - start >= 4
                    || byte_at(text, end) != text[at + quote - 1]
                    || text[at] == b'\''
            }
            true => {
                named.link == Link::Tight
                    || end - start >= 4
                    || run(text, end, 4, |byte| byte > b' ') >= start + 4
            }
            false => {
                end - start >= 8
                    || quote > 0
                        && run(text, start, 8, |byte| {
                            (byte.is_ascii_graphic() || byte == b' ' && named.ends_with("secret"))
                                && byte != text[start - 1]
                        }) == start + 8
                    || quote > 0 && text[start..text.len().min(start + 8)].contains(&b'\\')
                    || start >= self.read.symbols
                        && byte_before(text, end) != b'='
                        && run(text, start, 8, |byte| is_symbolic(byte) && byte != b'=') == start + 8
            }
        };
        // Only a password may be plain words where a program's names could stand, or when it is only near its name.
        let may_be_words = named.is_password
            || matches!(trust, Trust::Login)
            || matches!(trust, Trust::Full)
                && (quote > 0 && named.link != Link::Operand
                    || matches!(named.link, Link::Tight | Link::Element));
        let is_words = || {
            let token = &text[start..end];
            !matches!(byte_at(text, end), b'!'..=b'&' | b'*' | b'=' | b'?' | b'@' | b'\\' | b'^' | b'|')
                && !matches!(text[end..], [b':', next, ..] if next != b':')
                && !token.iter().any(u8::is_ascii_digit)
                && !looks_random(token)
        };
        if is_parameter || !is_long || !may_be_words && is_words() {
            return None;
        }
        let name = named.whole_name();
        let said = named.strength()?;
        let strength = match trust {
            _ if scheme.is_some() => said.min(Strength::Likely),
            Trust::Full => said,
            Trust::Loose if said < Strength::Password => said.min(Strength::Weak),
            Trust::Loose => Strength::Likely,
            Trust::Login => Strength::Password,
        };

        let in_quotes = if quote > 0 && scheme.is_none() { quoted(text, at..start) } else { None };
        let accepted = match in_quotes {
            Some(value) => {
                let is_key =
                    (prefixed || named.link == Link::Operand) && byte_at(text, value.end + quote) == b':';
                let between_strings = matches!(text[start], b' ' | b',' | b')' | b']' | b'}' | b';')
                    && !is_scrambled(&text[value.clone()]);
                let style = if named.is_data(name.clone(), true) { Style::Data } else { Style::Quoted };
                let is_name = strength <= Strength::Likely && is_field_name(&text[value.clone()]);
                (!is_key && !is_name && !between_strings && is_secret(&text[value.clone()], strength, style))
                    .then_some(value.end)
            }
            None if matches!(named.link, Link::Operand | Link::Compare) && scheme.is_none() => None,
            None if byte_at(text, end) != b';'
                && let Some(end) = named.field_end(name.start, start, said) =>
            {
                is_secret(&text[start..end], strength, Style::Data).then_some(end)
            }
            None => self
                .bare(named, name.clone(), start..end, strength)
                .map(|end| named.rest_of_word(&name, start..end)),
        };
        let end = accepted?;
        let label = scheme.unwrap_or(&text[name]);
        let kind = match said {
            _ if label.len() >= 6 && holds(label, label.len() - 6, "bearer") => KindId::BEARER,
            _ if is_among(label, &["basic"]) => KindId::BASIC,
            _ => said.kind(),
        };
        self.hide(start..end, kind, spans);
        Some(end)
    }

    /// The end of the bare value that opens with `token`, if it is a secret.
    fn bare(
        &mut self,
        named: &Named<'_>,
        name: Range<usize>,
        token: Range<usize>,
        strength: Strength,
    ) -> Option<usize> {
        let (text, start) = (named.text, token.start);
        let goes_on = is_symbolic(byte_at(text, token.end)) && byte_before(text, token.end) != b'=';
        let with_symbols = (strength >= Strength::Secret || goes_on) && start >= self.read.symbols;
        let end = match with_symbols {
            true => bare_end_after(text, token.clone()),
            false => run_back(text, token.end, token.len(), |byte| byte == b'.'),
        };
        if with_symbols {
            self.read.symbols = end;
        } else if matches!(byte_at(text, token.end), b'(' | b'[')
            || holds(text, end, "...")
            || holds(text, end, "::")
        {
            return None;
        }
        let rest = run(text, end, 8, is_blank);
        let style =
            match byte_at(text, rest) {
                _ if named.is_data(name.clone(), false)
                    && (named.link == Link::Space || !matches!(byte_at(text, end), b',' | b')')) =>
                {
                    Style::Data
                }
                // A sentence may end in any word.
                _ if named.has_verb() => {
                    let is_stated =
                        strength == Strength::Password && is_stated_word(named, name.start, start..end);
                    if is_stated { Style::Data } else { Style::Inline }
                }
                // So may a line of two words, unless the first is Redis's.
                _ if named.link == Link::Space && named.is_directive(&name) => {
                    if named.ends_with("requirepass") { Style::Data } else { Style::Inline }
                }
                0 | b'\n' | b'\r' | b'#' | WALL if named.is_yaml_word(&name, start..end) => Style::Data,
                0 | b'\n' | b'\r' | b'#' | WALL => Style::Line,
                b'\\' if byte_at(text, rest + 1) == b'n' => Style::Line,
                _ => Style::Inline,
            };
        let value = &text[start..end];
        // A program has no bare secrets but in its strings, where they are long and have no operators.
        let is_token = || value.len() >= 16 && token.end >= end && looks_random(value);
        let has_symbols = end > token.end;
        let is_hidden = !(has_symbols && is_lookup(&text[start..text.len().min(end + 1)]))
            && is_secret(value, strength, style)
            && (is_token() || !self.programs.holds(text, named.label_start()..end, start, has_symbols));
        is_hidden.then(|| if with_symbols { end } else { bare_end_after(text, token).max(end) })
    }
}
