//! Secrets that only their surroundings give away: a name, a link such as `=`, and a value.

mod apart;
mod commands;
mod idioms;
mod line;
pub(super) mod link;
mod named;
mod names;
mod phrases;
mod program;
mod sentence;
mod setting;
mod stems;
mod values;

use std::ops::Range;

use super::armor;
use super::bytes::{
    WALL, byte_at, byte_before, class, holds, is_among, is_blank, is_name, is_symbolic, is_value, run,
    run_back,
};
use super::kind::{KindId, Spans};
use super::lines::{Gutter, MAX_NAME, break_length, is_in_word, name_start, name_start_before};
use super::randomness::{is_scrambled, looks_random};
use super::records::{Records, Table, quote_length, quoted};
use super::search::{until, until_back};
pub(super) use commands::logon;
pub(super) use idioms::pgpass;
use link::Link;
use named::Named;
pub(super) use names::{Names, Strength, strength};
use program::Programs;
use sentence::is_stated_word;
pub(super) use stems::{LANES, STEMS, lane};
use stems::{is_stem, stem_at};
use values::{Style, bare_end_after, is_field_name, is_lookup, is_secret, token_end};
pub(super) use values::{is_location, is_placeholder};

/// What the rules remember of the current text, so that no byte is read many times.
pub(super) struct Context<'a> {
    names: &'a Names,
    read: Progress,
    /// The last long token that was read as a value.
    long_token: Range<usize>,
    /// Which of the spans are the hidden cells of the last table, less those that have been passed.
    cells: Range<usize>,
    programs: Programs,
    records: Records,
    ssn_records: Option<Box<Records>>,
}

/// How far each sort of thing has been read.
#[derive(Default)]
struct Progress {
    names: usize,
    values: usize,
    symbols: usize,
    keys: usize,
    cookies: usize,
    flags: [usize; commands::SPACED_FLAGS.len() + 1],
    settings: usize,
    lines: usize,
    words: usize,
    subcommands: usize,
}

/// How closely a value is tied to its name.
#[derive(Clone, Copy)]
enum Trust {
    /// It was assigned to it.
    Full,
    /// It is an argument, an item, or on another line, so it must also look like a secret.
    Loose,
    /// It follows a user's name in a call that logs in.
    Login,
}

impl<'a> Context<'a> {
    pub fn new(names: &'a Names) -> Self {
        let (read, programs, records) = Default::default();
        Self { names, read, long_token: 0..0, cells: 0..0, programs, records, ssn_records: None }
    }

    /// Whether [`find`](Self::find) may have anything to do at `at`.
    #[inline(always)]
    pub fn may_find(text: &[u8], at: usize) -> bool {
        is_stem(text, at) | matches!(byte_at(text, at), b' ' | b'"' | b'\'')
    }

    #[inline(never)]
    pub fn find(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        match text[at..] {
            [b' ' | b'"' | b'\'', b'-', letter, ..] if letter.is_ascii_alphabetic() => {
                return self.short_flag(text, at, spans);
            }
            [b' ' | b'"' | b'\'', ..] => return,
            _ => {}
        }
        let stem = stem_at(text, at);
        match &stem {
            b"wire" => return idioms::ticket(text, at, spans),
            b"-use" => return self.login(text, at.saturating_sub(1), spans),
            [b'a', b'p', b'i', _] | b"hook" | b"toke"
                if let end = until(text, at, 8, [b'/'])
                    && byte_at(text, end) == b'/'
                    && run(text, at, 8, is_name) == end =>
            {
                idioms::in_path(text, at..end, spans);
                if &stem != b"toke" {
                    return;
                }
            }
            b"hook" => return,
            // "login" matters only as a call, a command or a setting, and logs are full of it as a path.
            b"logi" if byte_before(text, at) == b'/' && byte_at(text, at + 5) == b' ' => return,
            [b's', b's', b'n', _] | b"soci" => return self.named_ssn(text, at, spans),
            // Only "access" and "private" matter, and only as a name's last word.
            b"cess" if !holds(text, at.saturating_sub(2), "ac") => return,
            b"priv" if !holds(text, at, "private") || holds(text, at, "private ") && text[at] == b'p' => {
                return;
            }
            b"pass" if holds(text, at, "password-stdin") => self.piped_password(text, at, spans),
            b"pass" if holds(text, at, "passwd") => self.password_command(text, at, spans),
            b"auth" => self.subcommand(text, at, spans),
            b"rabb" => {
                // Flags, such as `-n NODE`, may come before the subcommand.
                let end = until(text, at, 96, [b'\n', b'_', WALL]);
                return self.subcommand(text, until_back(text, end, end - at, [b' ']), spans);
            }
            b"net " => return self.net(text, at, spans),
            b"sqlp" => return commands::sqlplus(text, at, spans),
            b"fied" => return idioms::identified_by(text, at, spans),
            [b'k', b'e', b'y', _] if at >= self.read.keys && text[..at].ends_with(b"E ") => {
                if let Some(boundary) = armor::boundary(text, at) {
                    self.read.keys = armor::find(text, boundary, self.read.keys, spans);
                }
            }
            _ => {}
        }
        if at < self.read.names.max(self.read.values) || self.is_in_hidden_cell(at, spans) {
            return;
        }
        let word = run(text, at, MAX_NAME, is_in_word);
        self.read.names = run(text, word, usize::MAX, is_name);
        let end = self.read.names;
        let later = &text[at + 3..end.min(at + MAX_NAME).max(at + 3)];
        if later.len() >= 17 {
            apart::joined(text, at..end, spans);
        }
        if ends_in_code(text, end) {
            return;
        }
        let start = if word == end { name_start_before(text, at..end) } else { name_start(text, end) };
        let mut alone = Named::new(text, start, at..end, self.names);
        let is_cookie = later.len() == 3 && holds(text, at, "cookie");
        // Many names have a keyword and say nothing, such as `key_length`.
        if alone.said.is_none() && !is_cookie {
            return;
        }
        let opens_password =
            |three: &[u8]| three[0] | 0x20 == b'p' && is_among(three, &["pas", "pwd", "phr"]);
        alone.is_password = matches!(&stem, b"pass" | [b'p', b'w', b'd', _] | b"phra" | b"mnem")
            || alone.said == Some(Strength::Password)
            || later.windows(3).any(opens_password);
        self.apart(&alone, spans);
        if alone.is_password {
            self.compared(&alone, spans);
        }
        if self.records.settings.has_value_apart(end) || self.fallback(&alone, end, spans).is_some() {
            return;
        }
        let Some((link, value)) = link::after_name(text, end) else { return };
        let named = Named { link, value, ..alone };
        match link {
            Link::Colon | Link::Member if is_cookie && at >= self.read.cookies => {
                self.cookies(text, value, spans)
            }
            Link::Space if named.precedes_short_word() => {}
            Link::Call => self.arguments(&named, value, spans),
            Link::Heading => self.headed(&named, spans),
            Link::Colon if commands::is_pass_source(text, at..value) => {
                self.word_is_password(text, value, spans);
            }
            Link::Colon if named.is_in_path(at) => {}
            _ => self.assigned(&named, value, spans),
        }
    }

    pub fn into_table(self) -> Option<Table> {
        self.records.table.or_else(|| self.ssn_records?.table)
    }

    fn hide(&mut self, value: Range<usize>, kind: KindId, spans: &mut Spans) {
        if spans.wants(kind) {
            self.read.values = value.end;
        }
        spans.add(value, kind);
    }

    fn assigned(&mut self, named: &Named<'_>, at: usize, spans: &mut Spans) {
        let text = named.text;
        if let Some(default) = link::variable_default(text, at)
            && let Some(said) = named.strength()
            && is_secret(&text[default.clone()], said, Style::Quoted)
        {
            return self.hide(default, said.kind(), spans);
        }
        if named.may_be_chosen()
            && self.whole_line(named, spans).or_else(|| self.whole_word(named, spans)).is_some()
        {
            return;
        }
        if named.link != Link::Space
            && let Some(end) = link::empty_line_end(text, at)
        {
            let gutter = Gutter::before(text, named.label_start());
            let below = gutter.skip_space(text, end);
            if !matches!(text[at], b'|' | b'>') || self.block(named, below, spans).is_none() {
                let first = if holds(text, below, "- ") { below + 2 } else { below };
                self.items(named, first, Trust::Loose, spans);
                if end == at {
                    self.below(named, gutter, below, spans);
                }
            }
        } else if byte_at(text, at) == b'(' && named.link != Link::Space {
            self.arguments(named, at + 1, spans);
        } else if byte_at(text, at) == b'[' {
            self.items(named, at, Trust::Full, spans);
        } else if byte_at(text, at) == b'{' && named.link == Link::Member && named.label_end == named.name.end
        {
            self.inside(named, at, spans);
        } else if self.value(named, at, Trust::Full, spans).is_none()
            && (named.link == Link::Space
                || self.fallback(named, link::looked_up_name_end(text, at), spans).is_none())
            && let Some((literal, is_argument)) = link::after_type(text, at, named.link)
            && quote_length(text, literal + link::literal_prefix(text, literal)) > 0
        {
            let trust = if is_argument { Trust::Loose } else { Trust::Full };
            self.value(
                &Named { link: Link::Assign, name: named.name.clone(), ..*named },
                literal,
                trust,
                spans,
            );
        }
    }

    /// Hides the value that follows a heading, after a slash or on the next line.
    fn headed(&mut self, named: &Named<'_>, spans: &mut Spans) {
        let (text, value) = (named.text, named.value);
        // Check the name before the value: base64 is full of slashes, and reading a value after each would be slow.
        let is_plain = named.ends_with("key")
            || named.ends_with("token")
            || named.ends_with("secret")
            || named.ends_with("password");
        if is_plain && named.strength().is_some() {
            let below = || Gutter::before(text, named.label_start()).next_line(text, value);
            let start = (break_length(text, value) > 0).then(below).flatten().unwrap_or(value);
            // In a YAML list of arguments, a flag's value is the next item.
            if start > value && text[..named.start].ends_with(b"- ") && text[named.start] == b'-' {
                let is_item = text[..start].ends_with(b"- ") && byte_at(text, start) != b'-';
                let argument = Named { link: Link::Member, name: named.name.clone(), ..*named };
                is_item.then(|| self.value(&argument, start, Trust::Full, spans));
            } else {
                self.value(named, start, Trust::Loose, spans);
            }
        }
    }

    /// Hides the default of the variable whose name ends at `name_end`, which is `named` or is assigned to it.
    #[inline(always)]
    fn fallback(&mut self, named: &Named<'_>, name_end: usize, spans: &mut Spans) -> Option<usize> {
        let literal = link::fallback(named.text, name_end)?;
        // The default of an environment variable is data, in which a plain word counts.
        let is_variable =
            name_end == named.name.end && !named.text[named.name.clone()].iter().any(u8::is_ascii_lowercase);
        let link = if is_variable { Link::Member } else { Link::Assign };
        self.value(&Named { link, name: named.name.clone(), ..*named }, literal, Trust::Full, spans)
    }

    /// Hides the value at `at`, and then the items of the list that it opens, for as long as they are secrets.
    fn items(&mut self, named: &Named<'_>, mut at: usize, trust: Trust, spans: &mut Spans) {
        let mut gutter = None;
        while let Some(end) = self.value(named, at, trust, spans) {
            let gutter = gutter.get_or_insert_with(|| Gutter::before(named.text, named.label_start()));
            let Some(next) = link::next_item(named.text, end, *gutter) else { return };
            at = next;
        }
    }

    /// `Client("vendor", "…")`: looks at the first few string arguments.
    fn arguments(&mut self, named: &Named<'_>, mut at: usize, spans: &mut Spans) {
        let text = named.text;
        for place in 0..3 {
            at = next_argument(text, at);
            let quote = quote_length(text, at);
            if quote == 0 || text[at] == WALL {
                return;
            }
            let Some(argument) = quoted(text, at..at + quote) else { return };
            let is_login = place == 1
                && ["login", "auth", "credential", "credentials"].iter().any(|word| named.ends_with(word));
            let trust = if is_login { Trust::Login } else { Trust::Loose };
            let is_own =
                named.ends_with(".equals") || place == 0 && named.link == Link::Call && named.sets_password();
            self.value(named, at, if is_own { Trust::Full } else { trust }, spans);
            at = argument.end + quote;
        }
    }

    /// Hides the value at `at` if it is a secret, and gives its end.
    fn value(&mut self, named: &Named<'_>, at: usize, trust: Trust, spans: &mut Spans) -> Option<usize> {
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
            true => {
                quote > 0 || named.link == Link::Tight || run(text, start, 4, |byte| byte > b' ') == start + 4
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

/// Whether what follows a name's `end` shows at a glance that it has no value, as in `Key::new` and `token(x)`.
#[inline]
fn ends_in_code(text: &[u8], end: usize) -> bool {
    match text[end..] {
        [b':', b':', ..] | [b'!', b'[' | b'(', ..] => true,
        [b'(', ..] => quote_length(text, next_argument(text, end + 1)) == 0,
        _ => false,
    }
}

/// Skips the arguments from `at` that are only names.
#[inline]
fn next_argument(text: &[u8], at: usize) -> usize {
    static BETWEEN: [bool; 256] = class(b"_-., \t\r\n");
    run(text, at, 48, |byte| BETWEEN[usize::from(byte)])
}
