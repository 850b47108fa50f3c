//! Secrets that only their surroundings give away: a name, a link such as `=`, and a value.

mod apart;
mod commands;
mod idioms;
mod line;
pub(super) mod link;
mod linked;
mod named;
mod names;
mod phrases;
mod program;
mod sentence;
mod setting;
mod stems;
mod values;

use std::ops::Range;

use super::bytes::{WALL, byte_at, class, holds, is_among, is_name, run};
use super::kind::{KindId, Spans};
use super::lines::{Gutter, MAX_NAME, break_length, is_in_word, name_start, name_start_before};
use super::records::{Records, Table, quote_length, quoted};
pub(super) use commands::logon;
pub(super) use idioms::pgpass;
use link::Link;
use named::Named;
pub(super) use names::{Names, Strength, strength};
use program::Programs;
pub(super) use stems::{LANES, STEMS, lane};
use stems::{is_stem, stem_at};
use values::{Style, is_secret};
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
        let stem = stem_at(text, at);
        if self.by_stem(text, at, stem, spans).is_break()
            || at < self.read.names.max(self.read.values)
            || self.is_in_hidden_cell(at, spans)
        {
            return;
        }
        let word = run(text, at, MAX_NAME, is_in_word);
        self.read.names = run(text, word, usize::MAX, is_name);
        let end = self.read.names;
        if end - at >= 20 {
            apart::joined(text, at..end, spans);
        }
        if ends_in_code(text, end) {
            return;
        }
        let start = if word == end { name_start_before(text, at..end) } else { name_start(text, end) };
        let mut alone = Named::new(text, start, at..end, self.names);
        let is_cookie = end - at == 6 && holds(text, at, "cookie");
        // Many names have a keyword and say nothing, such as `key_length`.
        if alone.said.is_none() && !is_cookie {
            return;
        }
        let opens_password =
            |three: &[u8]| three[0] | 0x20 == b'p' && is_among(three, &["pas", "pwd", "phr"]);
        alone.is_password = matches!(&stem, b"pass" | [b'p', b'w', b'd', _] | b"phra" | b"mnem")
            || alone.said == Some(Strength::Password)
            || end - at >= 6 && text[at + 3..end.min(at + MAX_NAME)].windows(3).any(opens_password);
        self.apart(&alone, spans);
        if alone.is_password && byte_at(text, end) != b'=' {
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
            // What is below it has been read as a row.
            Link::Heading
                if !self.cells.is_empty()
                    && matches!(text[..named.start], [.., b',' | b';' | b'|' | b'\t']) => {}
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
            && link::may_lead_to_literal(text, at, named.link)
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
