//! The members and columns that the user has named, whose values go whatever they look like.

use std::ops::Range;

use memchr::memmem;
use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

use super::bytes::{WALL, byte_at, byte_before, is_among, is_blank, is_name, run, run_back, starts_word};
use super::context::link::{self, Link};
use super::kind::{KindId, Spans};
use super::lines::{Gutter, Line, indentation, name_start};
use super::records::{
    Cell, Columns, Records, Standing, Table, before_remark, is_decoration, is_expanded_row, item_end,
    quote_length, quoted, unquoted, within_string,
};
use super::search::until;
use super::{MARKER, RulesError};

/// A member of the message may turn out to be the protocol's, so its inside is searched too. Of this many inside each
/// other, one is the server's own data, and goes whole.
const MAX_OPEN_MEMBERS: usize = 12;
/// The longest value in a pair.
const MAX_PAIRED: usize = 256;

#[derive(Clone)]
pub(super) struct Fields {
    /// Finds the names in a text.
    anywhere: Regex,
    /// Matches a whole name.
    whole: Regex,
}

impl Fields {
    pub fn new(names: &[String]) -> Result<Option<Self>, RulesError> {
        let patterns =
            names.iter().map(|name| pattern(name).ok_or_else(|| RulesError::BadField(name.clone())));
        let mut patterns = patterns.collect::<Result<Vec<_>, _>>()?;
        // The first alternative that matches is taken, so `phone_number` must come before `phone`.
        patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.len()));
        let compile = |form: &str| {
            Regex::new(&form.replace("NAMES", &patterns.join("|")))
                .map_err(|_| RulesError::BadField(names.join(",")))
        };
        match patterns.is_empty() {
            true => Ok(None),
            false => Ok(Some(Self { anywhere: compile("(?i)NAMES")?, whole: compile("(?i)(?:NAMES)$")? })),
        }
    }

    /// Whether `name` is one of the fields, perhaps after its table's name.
    pub fn contains(&self, name: &[u8]) -> bool {
        let name = name.trim_ascii_start();
        let name = &name[run(name, 0, 2, is_decoration)..];
        let name = &name[..run_back(name, name.len(), 2, is_decoration)];
        let own = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
        [name, own].iter().any(|name| self.whole.is_match(Input::new(name).anchored(Anchored::Yes)))
    }

    /// Hides the fields' values, and gives the last table that has one of them.
    pub fn find(&self, text: &[u8], spans: &mut Spans) -> Option<Table> {
        let (mut search, mut records, mut read_to) =
            (Search { fields: self, text, spans }, Records::default(), 0);
        let mut open_members = Vec::new();
        for found in self.anywhere.find_iter(text) {
            let name = found.range();
            let is_whole = !is_name(byte_at(text, name.end))
                && starts_word(text, name.start)
                && (byte_before(text, name.start) == b'.' || name_start(text, name.start + 1) == name.start);
            open_members.retain(|&end| end > name.start);
            if !is_whole || name.start < read_to || open_members.len() == MAX_OPEN_MEMBERS {
                continue;
            }
            // SQLite numbers a repeated column, as in `phone:1`.
            let numbered = run(text, name.end + 1, 2, |byte| byte.is_ascii_digit());
            let is_repeated = byte_at(text, name.end) == b':'
                && numbered > name.end + 1
                && quote_length(text, numbered) > 0
                && byte_at(text, numbered + quote_length(text, numbered)) == b':';
            let name = if is_repeated { name.start..numbered } else { name };
            records.columns(text, name.end..name.end, &mut search);
            records.values_beside(text, name.end..name.end, || true, &mut |label, value| {
                // A column's description has a name and a default value, too.
                if !is_among(&text[value..run(text, value, 5, is_name)], &["null", "none"]) {
                    let link =
                        if byte_before(text, label.start) == b'<' { Link::Element } else { Link::Colon };
                    search.hide_value(label, link, value);
                }
            });
            if let Some((link, value)) = link::after_name(text, name.end) {
                let is_member = byte_at(text, name.end) == WALL;
                let end = search.hide_value(name, link, value);
                if is_member { open_members.push(end) } else { read_to = end }
            }
        }
        records.table
    }
}

/// `date_of_birth` also matches `dateOfBirth` and `Date of birth`, and `*` matches any part of a name.
fn pattern(name: &str) -> Option<String> {
    let (mut pattern, mut previous) = (String::new(), ' ');
    for character in name.trim().chars() {
        if matches!(character, '_' | '-' | '.' | ' ') || character.is_uppercase() && previous.is_lowercase() {
            pattern += "[-_. ]?";
        }
        match character {
            '_' | '-' | '.' | ' ' => {}
            '*' => pattern += "(?-u:[-_0-9a-z]{0,64})",
            _ if character.is_alphanumeric() => pattern.push(character),
            _ => return None,
        }
        previous = character;
    }
    name.contains(char::is_alphanumeric).then_some(pattern)
}

struct Search<'a> {
    fields: &'a Fields,
    text: &'a [u8],
    spans: &'a mut Spans,
}

impl Search<'_> {
    /// Hides the value at `start`, which `link` ties to `label`. Returns how far it read.
    fn hide_value(&mut self, label: Range<usize>, link: Link, start: usize) -> usize {
        let text = self.text;
        let is_member = byte_at(text, label.end) == WALL;
        let is_quoted_label = quote_length(text, label.end) > 0;
        let between = &text[label.end..start];
        let at = start
            + if matches!(byte_at(text, start), b'[' | b'{') { 0 } else { link::literal_prefix(text, start) };
        let quote = quote_length(text, at);
        let line = Line::opened_by(text, label.start);
        let rest_of_line = |line: Line| line.end(text, start, text.len()).unwrap_or(start);
        let is_content = match link {
            Link::Element => matches!(byte_before(text, label.start), b'<' | b':' | b'"' | b'\''),
            _ => between.starts_with(b"</") && between.ends_with(b">"),
        };
        let value = match link {
            _ if is_content => {
                let string = &text[start..until(text, start, usize::MAX, [WALL, b'<'])];
                start..start + string.len()
            }
            // psql's expanded display.
            Link::Space if between.contains(&b'|') && is_expanded_row(text, label.start) => {
                start..line.map_or(start, rest_of_line)
            }
            Link::Tight | Link::Assign | Link::Colon | Link::Member
                if is_member || byte_at(text, start) != WALL =>
            {
                let string = (quote > 0).then(|| quoted(text, at..at + quote)).flatten();
                match (string, line) {
                    (Some(string), _) => string,
                    (None, _) if !is_member && let Some(block) = self.block(&label, start) => {
                        self.spans.is_open |= text[block.end..].trim_ascii_start().is_empty();
                        block
                    }
                    (None, _) if quote > 0 => at + quote..rest_of_line(Line { start, is_nested: false }),
                    (None, _) if is_quoted_label || matches!(byte_at(text, start), b'[' | b'{') => {
                        start..item_end(text, start, is_member)
                    }
                    (None, Some(line)) if !text[start..rest_of_line(line)].contains(&b'=') => {
                        start..rest_of_line(line)
                    }
                    (None, _) => start..inline_end(text, start),
                }
            }
            Link::Operand if let Some(value) = paired_value(text, &label, start) => value,
            _ => return label.end,
        };
        // A quote that opens nothing may be the last thing on its line.
        let value = value.start.min(value.end)..value.end;
        let within = |value, mark| within_string(text, mark, start, value);
        let value = if is_member { value } else { [b'"', b'\''].into_iter().fold(value, within) };
        let end = value.end;
        self.cell((), Cell { range: value, is_member, standing: Standing::Column });
        end
    }

    /// The lines below `label` that are indented further, or are the items of its list, if its own line ends at `at`.
    fn block(&self, label: &Range<usize>, at: usize) -> Option<Range<usize>> {
        let text = self.text;
        let line = Line::opened_by(text, label.start)?;
        let gutter = Gutter::before(text, label.start);
        let dash = if text[..label.start].ends_with(b"- ") { 2 } else { 0 };
        let depth = indentation(text, label.start - dash) + dash;
        let header = if matches!(byte_at(text, at), b'|' | b'>') { 2 } else { 0 };
        let (mut end, mut block): (_, Option<Range<usize>>) =
            (run(text, at, header, |byte| matches!(byte, b'|' | b'>' | b'-' | b'+')), None);
        while let Some(next) = gutter.next_line(text, end)
            && (indentation(text, next) > depth
                || indentation(text, next) == depth && text[next..].starts_with(b"- "))
        {
            end = line.end(text, next, text.len())?;
            if end > next {
                block.get_or_insert(next..end).end = end;
            }
        }
        block
    }
}

/// The second item of a pair such as `('dob', VALUE)`, unless it is a word that may be the next name in a list of names.
fn paired_value(text: &[u8], label: &Range<usize>, start: usize) -> Option<Range<usize>> {
    let opener = label.start.checked_sub(quote_length(text, label.end) + 1)?;
    let is_in_list = || matches!(text[..opener].trim_ascii_end(), [.., b'[' | b'(' | b',']);
    if !matches!(text[opener], b'(' | b'[') || !is_in_list() {
        return None;
    }
    let end = item_end(&text[..text.len().min(start + MAX_PAIRED)], start, byte_at(text, label.end) == WALL);
    let value = unquoted(text, start..end);
    let is_word = text[value.clone()].iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'_');
    (matches!(byte_at(text, end), b')' | b']') && !is_word).then_some(value)
}

/// The end of a bare value among others on a line, as in `dob=1980-01-02 phone=020 7946 0958`.
fn inline_end(text: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    loop {
        let names_next = || matches!(text[run(text, at + 1, 64, is_name)..], [b'=', ..] | [b':', b' ', ..]);
        match byte_at(text, at) {
            0 | b'\r' | b'\n' | WALL => break,
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b',' | b';' | b'&' | b')' | b']' | b'}' | b'"' | b'\\' | b'|' if depth == 0 => break,
            b'>' if at > start && !byte_at(text, at + 1).is_ascii_alphanumeric() => break,
            b' ' if depth == 0 && names_next() => break,
            _ => {}
        }
        at += 1;
    }
    run_back(text, at, at - start, is_blank)
}

impl Columns for Search<'_> {
    type Rule = ();

    fn rule(&self, name: Range<usize>) -> Option<()> {
        self.fields.contains(&self.text[name.start..before_remark(self.text, &name)]).then_some(())
    }

    fn cell(&mut self, (): (), cell: Cell) {
        let value = &self.text[cell.range.clone()];
        let is_last = || self.text[cell.range.end..].trim_ascii_start().is_empty();
        let count = |marks: &[u8]| value.iter().filter(|byte| marks.contains(byte)).count();
        self.spans.is_open |=
            is_last() && (matches!(value, [b'{' | b'[' | b'|' | b'>', ..]) || count(b"{[(") > count(b"}])"));
        if value.len() > MARKER.len() + 2 || memmem::find(value, MARKER.as_bytes()).is_none() {
            self.spans.add_value(cell.range, KindId::FIELD, cell.is_member);
        }
    }
}
