//! Records in which a name and its value are two members, as in `{"key": NAME, "value": VALUE}`, in either order.

use std::ops::Range;

use super::Records;
use super::literal::{opener, quote_length, quote_start, string_end};
use crate::redact::bytes::{WALL, byte_at, byte_before, holds, is_among, is_blank, is_name, run, run_back};
use crate::redact::lines::{Line, break_length, name_start};

/// How far from its name a value is looked for. A stream keeps at least this much of what it has passed on.
const REACH: usize = 512;
/// The labels of a member that holds a name end in one of these.
const NAMING: &[&str] =
    &["name", "key", "variable", "field", "setting", "parameter", "property", "label", "env", "id"];

/// The label of the member whose `:` or `=` is at `link`.
fn label_before(text: &[u8], link: usize) -> Range<usize> {
    let end = quote_start(text, run_back(text, link, 16, is_blank));
    name_start(text, end)..end
}

fn ends_in(text: &[u8], label: &Range<usize>, word: &str) -> bool {
    label.len() >= word.len() && holds(text, label.end - word.len(), word)
}

fn holds_value(text: &[u8], label: &Range<usize>) -> bool {
    ends_in(text, label, "value") || is_among(&text[label.clone()], &["val", "values"])
}

/// The label of the member whose whole value is the name that ends at `name_end`, if it is one that holds names.
#[inline]
pub(super) fn naming_label(text: &[u8], name_end: usize) -> Option<Range<usize>> {
    let start = run_back(text, name_end, 128, |byte| is_name(byte) || byte == b'/');
    let link = run_back(text, quote_start(text, start), 16, is_blank);
    let link = match text[..link] {
        [.., b'=', b'>'] => link - 2,
        [.., b':' | b'='] => link - 1,
        _ => return None,
    };
    let label = label_before(text, link);
    NAMING.iter().any(|word| ends_in(text, &label, word)).then_some(label)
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
    /// If the name that ends at `name_end` is a member of a record, gives `found` the label and the start of each
    /// value in that record. `is_wanted` is asked about the name first.
    #[inline]
    pub fn values_beside(
        &mut self,
        text: &[u8],
        name_end: usize,
        is_wanted: impl FnOnce() -> bool,
        found: &mut dyn FnMut(Range<usize>, usize),
    ) {
        let quote = quote_length(text, name_end);
        let ends_member = match byte_at(text, name_end) {
            b' ' => matches!(byte_at(text, run(text, name_end + 1, 16, is_name)), b'=' | b'#' | b'}'),
            byte => quote > 0 || matches!(byte, b'\n' | b'\r' | b',' | b'\\' | b'}' | 0),
        };
        if !ends_member {
            return;
        }
        let Some(label) = naming_label(text, name_end).filter(|_| is_wanted()) else { return };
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
        Record { text, is_block, is_member, naming: label }.values(start.unwrap_or(own), found);
    }
}

/// Gives `found` the values in the object at `brace`, as in `"NAME": {"type": "string", "value": VALUE}`.
pub(in crate::redact) fn values_inside(
    text: &[u8],
    name_end: usize,
    brace: usize,
    found: &mut dyn FnMut(Range<usize>, usize),
) {
    let is_member = byte_at(text, name_end) == WALL;
    Record { text, is_block: false, is_member, naming: brace..brace }.values(brace + 1, found);
}

struct Record<'a> {
    text: &'a [u8],
    /// Whether it is YAML, whose values may hold any bracket or quote.
    is_block: bool,
    /// Whether it is an object of the message itself.
    is_member: bool,
    /// The label of its name. Where that comes again, so has another record.
    naming: Range<usize>,
}

impl Record<'_> {
    fn values(&self, start: usize, found: &mut dyn FnMut(Range<usize>, usize)) {
        let text = self.text;
        let (mut at, mut depth) = (start, 0);
        let is_tag = byte_before(text, start) == b'<';
        while at < text.len().min(self.naming.end + REACH) && (0..3).contains(&depth) {
            match text[at] {
                WALL if !self.is_member => return,
                b'>' if is_tag => return,
                b'\n' if break_length(text, at + 1) > 0 => return,
                b' ' if self.is_block && at > start && opens_item(text, at + 1) => return,
                b':' | b'=' if depth == 0 => {
                    let label = label_before(text, at);
                    if label.start > self.naming.end
                        && !label.is_empty()
                        && text[label.clone()] == text[self.naming.clone()]
                    {
                        return;
                    }
                    if holds_value(text, &label) {
                        let link_end = at + 1 + usize::from(holds(text, at, "=>"));
                        found(label, run(text, link_end, 48, is_blank));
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
    let from = text.len().saturating_sub(REACH);
    let is_value = |&link: &usize| {
        let label = label_before(text, link);
        holds_value(text, &label)
            && (quote_length(text, label.end) > 0 || Line::opened_by(text, label.start).is_some())
    };
    let last = memchr::memrchr2_iter(b':', b'=', &text[from..]).map(|link| from + link).find(is_value);
    last.is_some_and(|link| {
        let next_line = run(text, link, REACH, |byte| byte != b'\n');
        !(next_line..text.len()).any(|at| opens_item(text, at) || text[at..].starts_with(b"\n\n"))
            && !matches!(text[link..].trim_ascii_end(), [.., b'}' | b']' | b')'])
    })
}
