//! Secrets that only their surroundings give away: a name, a link such as `=`, and a value.

mod idioms;
mod link;
mod names;
mod setting;
mod stems;
mod values;

use std::ops::Range;

use super::armor;
use super::bytes::{
    WALL, after_glue, byte_at, byte_before, holds, is_among, is_blank, is_name, is_symbolic, is_value, run,
    run_back,
};
use super::kind::{KindId, Spans};
use link::Link;
pub(super) use names::{Strength, strength};
pub(super) use stems::STEMS;
use stems::{PASSWORD_STEMS, stem_at};
use values::{Style, bare_end, is_secret, quote_length, quoted, token_end};
pub(super) use values::{is_location, is_placeholder};

const MAX_NAME: usize = 64;
const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "key", "apikey", "api-key", "ssws", "oauth"];

/// How far each rule has read in the current text, so that no byte is read many times.
#[derive(Default)]
pub(super) struct Context {
    names_to: usize,
    values_to: usize,
    symbols_to: usize,
    keys_to: usize,
    cookies_to: usize,
    flags_to: usize,
    settings_to: usize,
}

/// A name and what follows it.
struct Named<'a> {
    text: &'a [u8],
    name: Range<usize>,
    link: Link,
    /// Whether the name may be a password's, whose value may be short.
    is_password: bool,
}

impl Context {
    #[inline(never)]
    pub fn find(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let Some(stem) = stem_at(text, at) else { return };
        match STEMS[stem].as_bytes() {
            b"wire" => return idioms::ticket(text, at, spans),
            b" -u " | b"--us" => return self.login(text, at, spans),
            b" -p" => return self.short_flag(text, at, spans),
            b"fied" => return idioms::identified_by(text, at, spans),
            b"key" if at >= self.keys_to => {
                if let Some(boundary) = armor::boundary(text, at) {
                    self.keys_to = armor::find(text, boundary, self.keys_to, spans);
                }
            }
            _ => {}
        }
        if at < self.names_to.max(self.values_to) {
            return;
        }
        self.names_to = run(text, at, usize::MAX, is_name);
        let Some((link, value)) = link::after_name(text, self.names_to) else { return };
        let later = &text[at + 3..self.names_to.clamp(at + 3, at + MAX_NAME)];
        let opens_password = |three: &[u8]| three[0] | 0x20 == b'p' && is_among(three, &["pas", "pwd"]);
        let is_password = stem < PASSWORD_STEMS || later.windows(3).any(opens_password);
        let named = Named { text, name: at..self.names_to, link, is_password };
        let ends_name = |word: &&str| holds(text, named.name.end.saturating_sub(word.len()), word);
        match link {
            Link::Colon | Link::Member
                if at >= self.cookies_to && later.len() == 3 && holds(text, at, "cookie") =>
            {
                self.cookies(text, value, spans)
            }
            Link::Call => self.arguments(&named, value, spans),
            // The name goes first here, since in base64 what follows a slash has no end.
            Link::Heading
                if !["key", "token", "secret", "password"].iter().any(ends_name)
                    || named.strength(named.whole_name()).is_none() => {}
            Link::Heading => _ = self.value(&named, value, Strength::Weak, spans),
            _ => self.assigned(&named, value, spans),
        }
    }

    fn assigned(&mut self, named: &Named<'_>, at: usize, spans: &mut Spans) {
        let text = named.text;
        if byte_at(text, at) == b'(' && named.link != Link::Space {
            self.arguments(named, at + 1, spans);
        } else if named.link != Link::Space
            && let Some(below) = link::next_line(text, at)
        {
            self.value(named, below, Strength::Weak, spans);
        } else if !self.value(named, at, Strength::Password, spans)
            && let Some((literal, is_argument)) = link::after_type(text, at, named.link)
            && quote_length(text, literal + usize::from(byte_at(text, literal) == b'b')) > 0
        {
            let most = if is_argument { Strength::Weak } else { Strength::Password };
            self.value(
                &Named { link: Link::Assign, name: named.name.clone(), ..*named },
                literal,
                most,
                spans,
            );
        }
    }

    /// `Client("vendor", "…")`: looks at the first few string arguments.
    fn arguments(&mut self, named: &Named<'_>, mut at: usize, spans: &mut Spans) {
        let text = named.text;
        for _ in 0..3 {
            at = run(text, at, 48, |byte| is_name(byte) || byte == b',' || byte.is_ascii_whitespace());
            let quote = quote_length(text, at);
            if quote == 0 || text[at] == WALL {
                return;
            }
            let Some(argument) = quoted(text, at..at + quote) else { return };
            self.value(named, at, Strength::Weak, spans);
            at = argument.end + quote;
        }
    }

    /// Hides the value at `at` if it is a secret, trusting the name no further than `most`.
    fn value(&mut self, named: &Named<'_>, at: usize, most: Strength, spans: &mut Spans) -> bool {
        let text = named.text;
        let prefixed =
            matches!(byte_at(text, at), b'b' | b'r' | b'@' | b'[' | b'{') && quote_length(text, at + 1) > 0;
        let at = at + if holds(text, at, "“") { 3 } else { usize::from(prefixed) };
        let quote = quote_length(text, at);
        // A wall opens a string only if the name's own string has ended.
        if byte_at(text, at) == WALL && !text[named.name.end..at].contains(&WALL) {
            return false;
        }
        let mut start = at + quote;
        let mut end = token_end(text, start);
        let scheme =
            (byte_at(text, end) == b' ' && named.is_scheme(&text[start..end])).then(|| &text[start..end]);
        if scheme.is_some() {
            // The scheme may be a string of its own: `"Bearer " + "…"`.
            start = run(text, end, 6, |byte| matches!(byte, b' ' | b'"' | b'\'' | b'+'));
            end = token_end(text, start);
        }
        let is_parameter = scheme.is_some() && byte_before(text, end) == b'=' && is_value(byte_at(text, end));
        // Working out what a name says takes longer than all the rest, so first rule out what is too short.
        let is_long = match named.is_password {
            true => {
                quote > 0 || named.link == Link::Tight || run(text, start, 4, |byte| byte > b' ') == start + 4
            }
            false => {
                end - start >= 8
                    || start >= self.symbols_to
                        && run(text, start, 8, |byte| is_symbolic(byte) && byte != b'=') == start + 8
            }
        };
        if is_parameter || !is_long {
            return false;
        }
        let name = named.whole_name();
        let Some(said) = named.strength(name.clone()) else { return false };
        let strength = said.min(if scheme.is_some() { Strength::Likely } else { most });

        let in_quotes = if quote > 0 && scheme.is_none() { quoted(text, at..start) } else { None };
        let accepted = match in_quotes {
            Some(value) => {
                let is_key =
                    (prefixed || named.link == Link::Operand) && byte_at(text, value.end + quote) == b':';
                let between_strings = matches!(text[start], b' ' | b',' | b')' | b']' | b'}' | b';');
                let style = if named.is_data(name.clone(), true) { Style::Data } else { Style::Quoted };
                (!is_key && !between_strings && is_secret(&text[value.clone()], strength, style))
                    .then_some(value.end)
            }
            None if named.link == Link::Operand && scheme.is_none() => None,
            None if let Some(end) = named.field_end(name.start, start, said) => {
                is_secret(&text[start..end], strength, Style::Data).then_some(end)
            }
            None => self.bare(named, name.clone(), start..end, strength),
        };
        let Some(end) = accepted else { return false };
        let label = scheme.unwrap_or(&text[name]);
        let kind = match said {
            _ if label.len() >= 6 && holds(label, label.len() - 6, "bearer") => KindId::BEARER,
            _ if is_among(label, &["basic"]) => KindId::BASIC,
            Strength::Password => KindId::PASSWORD,
            _ => KindId::NAMED,
        };
        spans.add(start..end, kind);
        if spans.wants(kind) {
            self.values_to = end;
        }
        true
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
        let with_symbols = (strength >= Strength::Secret || goes_on) && start >= self.symbols_to;
        let end = match with_symbols {
            true => bare_end(text, start),
            false => run_back(text, token.end, token.len(), |byte| byte == b'.'),
        };
        if with_symbols {
            self.symbols_to = end;
        } else if matches!(byte_at(text, token.end), b'(' | b'[')
            || holds(text, end, "...")
            || holds(text, end, "::")
        {
            return None;
        }
        let rest = run(text, end, 8, is_blank);
        let style = match byte_at(text, rest) {
            _ if named.is_data(name, false) && !matches!(byte_at(text, end), b',' | b')') => Style::Data,
            0 | b'\n' | b'\r' | b'#' | WALL => Style::Line,
            b'\\' if byte_at(text, rest + 1) == b'n' => Style::Line,
            _ => Style::Inline,
        };
        let is_member_number = named.link == Link::Member && text[start..end].iter().all(u8::is_ascii_digit);
        (!is_member_number && is_secret(&text[start..end], strength, style))
            .then(|| if with_symbols { end } else { bare_end(text, start).max(end) })
    }
}

impl Named<'_> {
    /// The name from its true start, which lies at or before the stem.
    fn whole_name(&self) -> Range<usize> {
        let end = self.name.end;
        after_glue(self.text, run_back(self.text, end, MAX_NAME, is_name)).min(end)..end
    }

    fn is_scheme(&self, word: &[u8]) -> bool {
        let is_header = self.link != Link::Space && holds(self.text, self.name.start, "authorization");
        is_among(word, SCHEMES) || is_header && word.len() < 20 && word.iter().all(|&byte| is_name(byte))
    }

    /// What the name says, allowing for how loosely it is linked to the value.
    fn strength(&self, name: Range<usize>) -> Option<Strength> {
        let text = self.text;
        let before = byte_before(text, name.start);
        // A field of an ARN, or the end of a path such as `AWS::ApiGateway::ApiKey`.
        let is_field = self.link == Link::Colon && before == b':' && !is_blank(byte_at(text, name.end + 1));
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
            Link::Tight | Link::Space
                if said == Strength::Callee && holds(text, name.end.saturating_sub(5), "login") =>
            {
                Some(said)
            }
            _ if said == Strength::Callee => None,
            Link::Heading => (said >= Strength::Secret).then_some(Strength::Weak),
            Link::Element if !matches!(before, b'<' | b':' | b'"' | b'\'') => None,
            Link::Space | Link::Operand if is_flag => Some(said),
            Link::Space if said == Strength::Password => Some(Strength::Likely),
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
    fn field_end(&self, name_start: usize, start: usize, said: Strength) -> Option<usize> {
        if self.link != Link::Tight
            || said != Strength::Password
            || byte_before(self.text, name_start) != b';'
        {
            return None;
        }
        let end = run(self.text, start, MAX_NAME, |byte| byte == b' ' || byte != b'=' && is_symbolic(byte));
        (byte_at(self.text, end) == b';' && self.text[start..end].contains(&b' ')).then_some(end)
    }

    /// Whether the value stands where a program's names cannot.
    fn is_data(&self, name: Range<usize>, in_quotes: bool) -> bool {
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
