//! Records in which a name and its value are two members, as in `{"key": NAME, "value": VALUE}`, in either order.

use std::ops::Range;

use super::Records;
use super::literal::{opener, quote_length, quote_start, string_end};
use crate::redact::bytes::{WALL, byte_at, byte_before, holds, is_among, is_blank, is_name, run, run_back};
use crate::redact::lines::{Gutter, Line, break_length, indentation, name_start};
use crate::redact::search::until;

/// How far from its name a value is looked for. A stream keeps at least this much of what it has passed on.
const REACH: usize = 512;
/// The labels of a member that holds a name end in one of these.
const NAMING: &[&str] =
    &["name", "key", "variable", "field", "setting", "parameter", "property", "label", "env", "id"];
/// These hold a value in JSON. Elsewhere they open too many lines, each of which a stream would have to hold back.
const JSON_VALUES: &[&str] = &["v", "raw", "computed", "data", "plaintext", "secretstring"];

/// The label of the member whose `:` or `=` is at `link`.
fn label_before(text: &[u8], link: usize) -> Range<usize> {
    let end = quote_start(text, run_back(text, link, 16, is_blank));
    name_start(text, end)..end
}

#[inline(always)]
fn ends_in(text: &[u8], label: &Range<usize>, word: &str) -> bool {
    label.len() >= word.len() && holds(text, label.end - word.len(), word)
}

fn holds_value(text: &[u8], label: &Range<usize>) -> bool {
    let word = &text[label.clone()];
    ends_in(text, label, "value")
        || is_among(word, &["val", "values"])
        || is_among(word, JSON_VALUES) && quote_length(text, label.end) > 0
}

/// Whether a JSON member of this name may be the value in a record, which goes or stays by the name beside it.
pub(crate) fn is_value_label(name: &str) -> bool {
    holds_value(format!("{name}\"").as_bytes(), &(0..name.len()))
}

/// The label of the member whose whole value is the name that ends in `tail`, if it is one that holds names.
#[inline]
pub(super) fn naming_label(text: &[u8], tail: Range<usize>) -> Option<Range<usize>> {
    let start = run_back(text, tail.start, 128, |byte| is_name(byte) || byte == b'/');
    let link = run_back(text, quote_start(text, start), 16, is_blank);
    let link = match text[..link] {
        [.., b'=', b'>'] => link - 2,
        [.., b':' | b'='] => link - 1,
        _ => return None,
    };
    let label = label_before(text, link);
    holds_name(text, &label).then_some(label)
}

pub(super) fn holds_name(text: &[u8], label: &Range<usize>) -> bool {
    NAMING.iter().any(|word| ends_in(text, label, word)) || matches!(&text[label.clone()], b"k" | b"type")
}

/// Whether an item of a YAML list starts with the label at `at`.
fn opens_item(text: &[u8], at: usize) -> bool {
    text[..at].ends_with(b"- ")
        && !byte_before(text, at - 2).is_ascii_digit()
        && byte_at(text, at).is_ascii_alphabetic()
}

/// Where the lines of the record begin that has a label at `label`: at its dash, or at a value that opens a paragraph.
fn block_start(text: &[u8], label: usize, floor: usize) -> Option<usize> {
    let opens_paragraph =
        |at: usize| matches!(text[..at], [] | [.., WALL] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n']);
    let start = (floor..=label).rev().find(|&at| opens_item(text, at) || opens_paragraph(at))?;
    (opens_item(text, start) || holds_value(text, &(start..run(text, start, 32, is_name)))).then_some(start)
}

impl Records {
    /// If the name that ends in `tail` is a member of a record, gives `found` the label and the start of each
    /// value in that record. `is_wanted` is asked about the name first.
    #[inline]
    pub fn values_beside(
        &mut self,
        text: &[u8],
        tail: Range<usize>,
        is_wanted: impl FnOnce() -> bool,
        found: &mut dyn FnMut(Range<usize>, usize),
    ) {
        let name_end = tail.end;
        if holds(text, name_end, "</") {
            return elements_beside(text, name_end, is_wanted, found);
        }
        let quote = quote_length(text, name_end);
        let ends_member = match byte_at(text, name_end) {
            b' ' => {
                let next = run(text, name_end + 1, 16, is_name);
                matches!(byte_at(text, next), b'#' | b'}')
                    || byte_at(text, next) == b'=' && next > name_end + 1
            }
            byte => quote > 0 || matches!(byte, b'\n' | b'\r' | b',' | b'\\' | b'}' | 0),
        };
        if !ends_member {
            return;
        }
        let Some(label) = naming_label(text, tail).filter(|_| is_wanted()) else { return };
        let floor = label.start.saturating_sub(REACH).max(self.members_to).min(label.start);
        self.members_to = name_end;
        let is_member = byte_at(text, label.end) == WALL;
        let is_block = byte_at(text, label.end) == b':'
            && !matches!(byte_at(text, name_end + quote), b',' | b'}')
            && Line::opened_by(text, label.start).is_some();
        let own =
            if quote_length(text, label.end) > 0 { quote_start(text, label.start) } else { label.start };
        let start = match is_block {
            true => block_start(text, own, floor),
            false => opener(text, own, floor, is_member).map(|opener| opener + 1),
        };
        let has_end = is_block || quote > 0 && text[name_end] == text[label.end];
        let member = own..if has_end { name_end + quote } else { own };
        Record { text, is_block, is_member, naming: label, member }.values(start.unwrap_or(own), found);
    }
}

/// The same for a record of XML's elements, as in `<name>NAME</name><note>…</note><value>VALUE</value>`.
fn elements_beside(
    text: &[u8],
    name_end: usize,
    is_wanted: impl FnOnce() -> bool,
    found: &mut dyn FnMut(Range<usize>, usize),
) {
    let label_at = |start: usize| start..run(text, start, 32, is_name);
    let naming = label_at(name_end + "</".len());
    if !holds_name(text, &naming) || !is_wanted() {
        return;
    }
    // A sibling is two tags, one that opens and one that closes. Anything else, or the next name, ends the record.
    let value_among = |tags: &mut dyn Iterator<Item = usize>| loop {
        let (one, other) = (tags.next()?, tags.next()?);
        let (label, closer) = (label_at(one.min(other) + 1), one.max(other));
        if !holds(text, closer, "</") || label.is_empty() || text[label.clone()] == text[naming.clone()] {
            return None;
        } else if holds_value(text, &label) {
            return Some(label);
        }
    };
    let is_tag = |at: &usize| text[*at] == b'<';
    let in_string = |at: &usize| text[*at] != WALL;
    let mut after = (naming.end..text.len().min(naming.end + REACH)).take_while(in_string).filter(is_tag);
    let mut before =
        (name_end.saturating_sub(REACH)..name_end).rev().take_while(in_string).filter(is_tag).skip(1);
    if let Some(label) = value_among(&mut after).or_else(|| value_among(&mut before)) {
        let tag_end = until(text, label.end, 64, [b'>', b'<', WALL]);
        if byte_at(text, tag_end) == b'>' {
            found(label, tag_end + 1);
        }
    }
}

/// Gives `found` the values in the object at `brace`, as in `"NAME": {"type": "string", "value": VALUE}`, or in a column
/// as pandas writes it, `"NAME": {"0": VALUE, "1": VALUE}`.
pub(in crate::redact) fn values_inside(
    text: &[u8],
    name_end: usize,
    brace: usize,
    found: &mut dyn FnMut(Range<usize>, usize),
) {
    let is_member = byte_at(text, name_end) == WALL;
    Record { text, is_block: false, is_member, naming: brace..brace, member: 0..0 }.values(brace + 1, found);
}

/// The same for the lines of YAML from `first` on that are indented below the name at `name`.
pub(in crate::redact) fn values_below(
    text: &[u8],
    name: usize,
    gutter: Gutter<'_>,
    first: usize,
    found: &mut dyn FnMut(Range<usize>, usize),
) {
    let (depth, mut line) = (indentation(text, first), Some(first));
    while let Some(start) = line.filter(|&start| start < first + REACH && indentation(text, start) == depth) {
        let label = start..run(text, start, 32, is_name);
        if byte_at(text, label.end) != b':' || depth <= indentation(text, name) {
            return;
        } else if holds_value(text, &label) {
            return found(label.clone(), run(text, label.end + 1, 48, is_blank));
        }
        line = gutter.next_line(text, until(text, label.end, REACH, [b'\r', b'\n', b'\\', WALL]));
    }
}

struct Record<'a> {
    text: &'a [u8],
    /// Whether it is YAML, whose values may hold any bracket or quote.
    is_block: bool,
    /// Whether it is an object of the message itself.
    is_member: bool,
    /// The label of its name. Where that comes again, so has another record.
    naming: Range<usize>,
    /// All of that member, if its end is known.
    member: Range<usize>,
}

impl Record<'_> {
    fn values(&self, start: usize, found: &mut dyn FnMut(Range<usize>, usize)) {
        let text = self.text;
        let (mut at, mut depth, mut limit) = (start, 0, self.naming.end + REACH);
        // How deep the labels count: further inside a value that is an object, or a list of them.
        let mut read_depth = 0;
        let is_tag = byte_before(text, start) == b'<';
        while at < text.len().min(limit) && (0..3).contains(&depth) {
            match text[at] {
                _ if at == self.member.start && depth == 0 && !self.member.is_empty() => {
                    (at, read_depth) = (self.member.end - 1, 0)
                }
                WALL if !self.is_member => return,
                b'>' if is_tag => return,
                b'\n' if break_length(text, at + 1) > 0 => return,
                b' ' if self.is_block && at > start && opens_item(text, at + 1) => return,
                b':' | b'=' if depth <= read_depth => {
                    let label = label_before(text, at);
                    if label.start > self.naming.end
                        && !label.is_empty()
                        && text[label.clone()] == text[self.naming.clone()]
                    {
                        return;
                    }
                    let is_row = self.naming.is_empty()
                        && !label.is_empty()
                        && text[label.clone()].iter().all(u8::is_ascii_digit);
                    if is_row || holds_value(text, &label) {
                        let value = run(text, at + 1 + usize::from(holds(text, at, "=>")), 48, is_blank);
                        read_depth = match text[value..] {
                            [b'{', ..] => 1,
                            [b'[', ..] if depth == 0 => 2,
                            _ => depth,
                        };
                        limit = if is_row && depth == 0 { at + REACH } else { limit };
                        found(label, value);
                    } else if depth == 0 {
                        read_depth = 0;
                    }
                }
                _ if self.is_block => {}
                b'{' | b'[' | b'(' => depth += 1,
                b'}' | b']' | b')' => depth -= 1,
                b'"' | b'\'' | b'\\' | WALL => at = string_end(text, at).map_or(at, |end| end - 1),
                _ => {}
            }
            at += 1;
        }
    }
}

/// Whether `text` ends inside a record that has a value on a line of its own, and may yet give it a name.
pub(in crate::redact) fn may_await_name(text: &[u8]) -> bool {
    let opens_line = |&link: &usize| {
        let label = label_before(text, link);
        match text[link] {
            b'>' => byte_before(text, label.start) == b'<',
            _ => quote_length(text, label.end) > 0 || Line::opened_by(text, label.start).is_some(),
        }
    };
    let last = value_links(text, text.len().saturating_sub(REACH)).find(opens_line);
    last.is_some_and(|link| {
        let next_line = until(text, link, REACH, [b'\n']);
        !(next_line..text.len()).any(|at| opens_item(text, at) || text[at..].starts_with(b"\n\n"))
            && !matches!(text[link..].trim_ascii_end(), [.., b'}' | b']' | b')'])
    })
}

/// The `:`, `=` or `>` after each label of a value, from the end of `text` back to `floor`.
pub(in crate::redact) fn value_links(text: &[u8], floor: usize) -> impl Iterator<Item = usize> {
    let links = memchr::memrchr3_iter(b':', b'=', b'>', &text[floor..]).map(move |link| floor + link);
    links.filter(|&link| holds_value(text, &label_before(text, link)))
}
