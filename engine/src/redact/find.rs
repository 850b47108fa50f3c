//! Every rule, run over one decoded text.

use std::mem::take;
use std::ops::Range;

use memchr::{memchr2, memrchr2};
use regex_automata::meta::Regex;

use super::bytes::{WALL, byte_at, byte_before, is_base64, is_token, run, without_walls};
use super::context::{Context, Names, logon, pgpass};
use super::fields::Fields;
use super::formats::{Formats, Openings};
use super::kind::{KindId, Span, Spans};
use super::known::Known;
use super::literals::Literals;
use super::randomness::{is_scrambled, looks_random};
use super::records::Table;
use super::scan::{LONG_WORD, Scanner, Visitor};
use super::search::{until, until_back};
use super::{Credentials, Rules, RulesError, address, card, encoded, escapes, excerpt, hash, personal};

/// How many layers of base64 are opened. A Docker config inside a Kubernetes Secret has two.
const MAX_LAYERS: usize = 2;

/// How much is read on each side of a line that spells an escape.
const MARGIN: usize = 96;

/// A shorter secret could be there again by chance.
const LEAST_GENERATED: usize = 8;

/// What has been found in a text while another inside it is read.
type Progress = (Vec<Span>, Vec<Span>, Vec<usize>, bool);

#[derive(Clone)]
pub(super) struct Finder {
    formats: Formats,
    /// Absent before the first scan, and during each.
    scanner: Option<Box<Scanner>>,
    known: Option<Known>,
    patterns: Vec<(Regex, KindId)>,
    credentials: Credentials,
    pub fields: Option<Fields>,
    pub spans: Spans,
    /// Where the strings that may be base64 start, in the last text.
    pub files: Vec<usize>,
    /// The last text's last tables with columns to hide: that of secrets, and that of fields.
    pub tables: [Option<Table>; 2],
    /// For a stream, the generated values of what it has passed on.
    pub earlier: Literals,
    /// Try every rule at every byte. This is the reference that the vector scan is tested against.
    pub exhaustive: bool,
    /// Whether nothing was found anywhere in the last message.
    pub is_clean: bool,
}

impl Finder {
    pub fn new(rules: &Rules) -> Result<Self, RulesError> {
        let names = || rules.patterns.iter().map(|(name, _)| name.trim());
        let mut finder = Self {
            formats: Formats::new(),
            scanner: None,
            known: None,
            patterns: Vec::new(),
            credentials: rules.credentials.clone(),
            fields: None,
            spans: Spans::new(names(), &rules.skip)?,
            files: Vec::new(),
            tables: [None, None],
            earlier: Literals::default(),
            exhaustive: false,
            is_clean: false,
        };
        if finder.spans.wants(KindId::SERVER) {
            finder.known = Known::new(&rules.server_environment, &rules.server_command, &mut finder);
        }
        finder.fields = Fields::new(&rules.fields)?;
        for (number, (name, pattern)) in rules.patterns.iter().enumerate() {
            finder.patterns.push((compile(name, pattern)?, KindId::pattern(number)));
        }
        Ok(finder)
    }

    /// [`Self::find`] for bytes that are not a decoded message, in which a byte that equals [`WALL`] is ordinary data.
    pub fn find_in_plain(&mut self, text: &[u8], more: &Literals) -> &[Span] {
        match memchr::memchr(WALL, text) {
            Some(_) => self.find(&without_walls(text), more),
            None => self.find(text, more),
        }
    }

    /// The secrets in `text`, in order and apart. `more` are secrets that the caller knows.
    pub fn find(&mut self, text: &[u8], more: &Literals) -> &[Span] {
        self.find_in_layer(text, more, 0);
        &self.spans.found
    }

    fn find_in_layer(&mut self, text: &[u8], more: &Literals, layer: usize) {
        if !self.apply_rules(text, more, layer, true) {
            self.find_without_escapes(text, more, layer);
        }
    }

    fn find_without_escapes(&mut self, text: &[u8], more: &Literals, layer: usize) {
        self.apply_rules(&escapes::strip(text), more, layer, false);
        let Spans { found, members, .. } = &mut self.spans;
        // An end is located by the last byte before it, so that an escape which follows a secret stays.
        let mut positions: Vec<_> = self.files.iter_mut().collect();
        for Span { range, .. } in found.iter_mut().chain(members.iter_mut()) {
            range.end -= 1;
            positions.extend([&mut range.start, &mut range.end]);
        }
        for Table { header, rows, .. } in self.tables.iter_mut().flatten() {
            positions.extend(rows.iter_mut().chain([&mut header.start, &mut header.end]));
        }
        escapes::locate(text, positions);
        found.iter_mut().chain(members).for_each(|span| span.range.end += 1);
    }

    /// False if it `stops_at_escapes` and has found a real one.
    fn apply_rules(&mut self, text: &[u8], more: &Literals, layer: usize, stops_at_escapes: bool) -> bool {
        self.spans.clear();
        self.files.clear();
        let (exhaustive, mut scanner) = (self.exhaustive, self.scanner.take().unwrap_or_default());
        let names = Names::default();
        let mut pass = Pass::new(text, self, &names, stops_at_escapes);
        if exhaustive {
            pass.visit_every_byte()
        } else {
            scanner.scan(text, &mut pass)
        }
        let Pass { has_escapes, spelled, values, context, .. } = pass;
        let table = context.into_table();
        self.formats.finish(text);
        self.scanner = Some(scanner);
        if has_escapes {
            return false;
        }
        if layer < MAX_LAYERS && !values.is_empty() {
            self.find_in_encoded(text, values, more, layer);
        }
        if !spelled.is_empty() {
            self.find_in_stretches(text, &spelled, more, layer);
        }
        let field_table = self.fields.as_ref().and_then(|fields| fields.find(text, &mut self.spans));
        self.tables = [table, field_table];
        if let Some(known) = &self.known {
            known.find(text, &mut self.spans);
        }
        self.credentials.find(text, &mut self.spans);
        more.find(text, std::iter::once(0..text.len()), |copy, kind| self.spans.add(copy, kind));
        self.find_patterns(text);
        // A limit on length may have cut a character in two.
        for span in &mut self.spans.found {
            span.range.end = run(text, span.range.end, 3, |byte| byte & 0xC0 == 0x80);
        }
        self.spans.merge();
        self.find_copies(text);
        true
    }

    /// Reads the `stretches` again without the escapes that they spell out. Programs spell many, and a string that does
    /// lies on one line, so the rest of the text is not read again.
    fn find_in_stretches(&mut self, text: &[u8], stretches: &[Range<usize>], more: &Literals, layer: usize) {
        let mut added = Vec::new();
        for stretch in stretches {
            let outer = self.set_aside();
            self.find_without_escapes(&text[stretch.clone()], more, layer);
            let moved = |span: Span| Span {
                range: stretch.start + span.range.start..stretch.start + span.range.end,
                ..span
            };
            added.extend(self.take_back(outer).into_iter().map(moved));
        }
        // What was found with an escape in it has now been judged without, unless it reaches beyond its stretch.
        self.spans.found.retain(|Span { range, .. }| {
            let stretch = stretches.get(stretches.partition_point(|stretch| stretch.end < range.end));
            let is_judged = |stretch: &Range<usize>| stretch.start <= range.start;
            !stretch.is_some_and(is_judged) || range.clone().all(|at| escapes::unseen_length(text, at) == 0)
        });
        self.spans.found.append(&mut added);
    }

    fn set_aside(&mut self) -> Progress {
        (
            take(&mut self.spans.found),
            take(&mut self.spans.members),
            take(&mut self.files),
            self.spans.is_open,
        )
    }

    /// Returns to the `outer` text, and gives what was found in the inner.
    fn take_back(&mut self, outer: Progress) -> Vec<Span> {
        let inner = take(&mut self.spans.found);
        (self.spans.found, self.spans.members, self.files, self.spans.is_open) = outer;
        inner
    }

    /// Hides each value of base64 at `starts` whose text holds a secret. They are read as the strings of one text.
    fn find_in_encoded(&mut self, text: &[u8], starts: Vec<usize>, more: &Literals, layer: usize) {
        let (mut decoded, mut read_to) = (Vec::new(), 0);
        let mut values: Vec<(usize, Range<usize>)> = Vec::new();
        for start in starts {
            if start < read_to {
                continue;
            }
            let (range, value) = encoded::decode_value(text, start);
            read_to = range.end;
            if let Some(value) = value {
                values.push((decoded.len(), range));
                decoded.push(WALL);
                decoded.extend(value.iter().map(|&byte| byte.min(WALL - 1)));
                decoded.extend([WALL, b'}']);
            }
        }
        if values.is_empty() {
            return;
        }
        let outer = self.set_aside();
        self.find_in_layer(&decoded, more, layer + 1);
        for Span { range, kind, .. } in self.take_back(outer) {
            let value = values.partition_point(|(start, _)| *start <= range.start) - 1;
            self.spans.add(values[value].1.clone(), kind);
        }
    }

    fn find_patterns(&mut self, text: &[u8]) {
        for (regex, kind) in &self.patterns {
            // String by string, so that `^` and `$` mean what the pattern's author expects.
            let mut start = 0;
            for end in memchr::memchr_iter(WALL, text).chain([text.len()]) {
                for found in regex.find_iter(&text[start..end]) {
                    self.spans.add(start + found.start()..start + found.end(), *kind);
                }
                start = end + 1;
            }
        }
    }

    /// Hides each generated secret wherever else it stands. A chosen one may be a word that has other uses.
    fn find_copies(&mut self, text: &[u8]) {
        let (mut values, mut last) = (Literals::default(), (&text[..0], false));
        for span in self
            .spans
            .found
            .iter_mut()
            .filter(|span| span.range.len() >= LEAST_GENERATED && span.kind.is_credential())
        {
            let value = &text[span.range.clone()];
            let is_new = value != last.0;
            if is_new {
                last = (value, is_generated(value));
            }
            span.is_generated = last.1;
            if is_new && span.is_generated {
                values.insert_original(value, span.kind);
            }
        }
        let (found, mut copies) = (&self.spans.found, Vec::new());
        let starts = [0].into_iter().chain(found.iter().map(|span| span.range.end));
        let ends = found.iter().map(|span| span.range.start).chain([text.len()]);
        let gaps = starts.zip(ends).map(|(start, end)| start..end);
        for literals in [&self.earlier, &values] {
            literals.find(text, gaps.clone(), |range, kind| {
                copies.push(Span { range, kind, is_generated: true })
            });
        }
        if !copies.is_empty() {
            self.spans.found.append(&mut copies);
            self.spans.merge();
        }
    }
}

/// Whether nobody would write `value` by chance. A mistake here is repeated for each copy, so a short one needs a digit.
fn is_generated(value: &[u8]) -> bool {
    let is_long = value.len() >= 12 || value.iter().any(u8::is_ascii_digit);
    is_long && (looks_random(value) || is_scrambled(value))
}

fn compile(name: &str, pattern: &str) -> Result<Regex, RulesError> {
    let refuse = |reason: String| RulesError::BadPattern { name: name.to_owned(), reason };
    let regex = Regex::new(pattern).map_err(|error| {
        refuse(error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string))
    })?;
    match regex.is_match("") {
        true => Err(refuse("it matches empty text; use + in place of *".to_owned())),
        false => Ok(regex),
    }
}

/// Hands each place that the scan names to the rules for such places.
struct Pass<'a> {
    text: &'a [u8],
    finder: &'a mut Finder,
    context: Context<'a>,
    stops_at_escapes: bool,
    has_escapes: bool,
    /// The lines that spell out an escape, with their margins.
    spelled: Vec<Range<usize>>,
    /// Where the values that may be text in base64 start.
    values: Vec<usize>,
    cards_to: usize,
    hashes_to: usize,
    excerpts_to: usize,
}

impl<'a> Pass<'a> {
    fn new(text: &'a [u8], finder: &'a mut Finder, names: &'a Names, stops_at_escapes: bool) -> Self {
        let context = Context::new(names);
        let (has_escapes, spelled, values, cards_to, hashes_to, excerpts_to) = Default::default();
        Self {
            text,
            finder,
            context,
            stops_at_escapes,
            has_escapes,
            spelled,
            values,
            cards_to,
            hashes_to,
            excerpts_to,
        }
    }

    fn escape(&mut self, at: usize) {
        let text = self.text;
        let read_to = self.spelled.last().map_or(0, |last| last.end);
        let is_spelled = text[at] == b'\\';
        let is_covered = at < read_to && (at + MARGIN <= read_to || byte_at(text, read_to) != b'\n');
        if !self.stops_at_escapes || is_spelled && is_covered || escapes::unseen_length(text, at) == 0 {
            return;
        } else if !is_spelled {
            return self.has_escapes = true;
        }
        let floor = read_to.min(at);
        let before = until_back(text, at, MARGIN.min(at - floor), [WALL]);
        let start = memrchr2(b'\n', WALL, &text[floor..before]).map_or(floor, |edge| floor + edge + 1);
        let after = until(text, at, 2 * MARGIN, [WALL]);
        let end = memchr2(b'\n', WALL, &text[after..]).map_or(text.len(), |length| after + length);
        match self.spelled.last_mut() {
            Some(last) if start <= last.end + 1 && text[last.end] != WALL => last.end = end,
            _ => self.spelled.push(start..end),
        }
    }

    fn visit_every_byte(&mut self) {
        let text = self.text;
        for at in 0..text.len() {
            let opens = |class: fn(u8) -> bool| run(text, at, LONG_WORD, class) == at + LONG_WORD;
            if opens(is_token) {
                self.long_word(at);
                self.setting(at);
            }
            if !is_base64(byte_before(text, at)) && opens(is_base64) {
                self.encoded(at);
                self.wrapped(at);
            }
            if self.may_be_stem(at) {
                self.stem(at);
            }
            self.sign(at);
            self.card(at);
            self.number(at);
        }
    }
}

impl Visitor for Pass<'_> {
    #[inline(always)]
    fn is_done(&self) -> bool {
        self.has_escapes
    }

    #[inline(always)]
    fn openings(&self) -> Openings {
        self.finder.formats.openings()
    }

    #[inline(always)]
    fn long_word(&mut self, at: usize) {
        self.finder.formats.find(self.text, at, &mut self.finder.spans);
    }

    #[inline(always)]
    fn setting(&mut self, at: usize) {
        self.context.setting(self.text, at, &mut self.finder.spans);
    }

    #[inline(always)]
    fn may_be_stem(&self, at: usize) -> bool {
        Context::may_find(self.text, at)
    }

    #[inline(always)]
    fn stem(&mut self, at: usize) {
        self.context.find(self.text, at, &mut self.finder.spans);
    }

    #[inline(never)]
    fn sign(&mut self, at: usize) {
        match self.text[at..] {
            // A mention, a decorator, or the mark of a diff's hunk.
            [b'@', ..] if matches!(byte_before(self.text, at), 0..=b' ' | b'@') => {}
            [b'@', ..] => {
                address::find(self.text, at, &mut self.finder.spans);
                logon(self.text, at, &mut self.finder.spans);
            }
            [b'%', ..] => address::find(self.text, at, &mut self.finder.spans),
            [last, b'$', ..] if last.is_ascii_alphanumeric() && at >= self.hashes_to => {
                let found;
                (found, self.hashes_to) = hash::find(self.text, at + 1);
                self.finder.spans.add(found.unwrap_or_default(), KindId::HASH);
            }
            _ => self.escape(at),
        }
    }

    #[inline(never)]
    fn card(&mut self, at: usize) {
        if at >= self.cards_to
            && let Some(number) = card::find(self.text, at, self.cards_to)
        {
            self.cards_to = number.end;
            self.finder.spans.add(number, KindId::CARD);
        }
    }

    #[inline(never)]
    fn number(&mut self, at: usize) {
        let (found, kind) = match self.text[at] {
            b'+' => (personal::phone(self.text, at), KindId::PHONE),
            b':' => (pgpass(self.text, at), KindId::PASSWORD),
            b'0'..=b'9' => (personal::ssn(self.text, at), KindId::SSN),
            _ => (personal::iban(self.text, at), KindId::IBAN),
        };
        self.finder.spans.add(found.unwrap_or_default(), kind);
    }

    #[inline(always)]
    fn encoded(&mut self, at: usize) {
        match byte_before(self.text, at) {
            WALL => self.finder.files.push(at),
            b'*' | b'}' => {
                self.finder.spans.add(hash::find_marked(self.text, at).unwrap_or_default(), KindId::HASH)
            }
            _ => {}
        }
        if encoded::opens_with_text(self.text, at) {
            self.values.push(at);
        }
    }

    #[inline(never)]
    fn wrapped(&mut self, at: usize) {
        if at >= self.excerpts_to {
            let found;
            (found, self.excerpts_to) = excerpt::find(self.text, at, self.excerpts_to);
            self.finder.spans.add(found.unwrap_or_default(), KindId::PRIVATE_KEY);
        }
    }
}
