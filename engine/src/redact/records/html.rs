//! HTML's tables. Only the tags that open rows and cells are relied on, since those that close them are optional.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Cell, Columns, Records, Standing, Table};
use crate::redact::bytes::{WALL, byte_at, holds, is_alnum, run, run_back};
use crate::redact::lines::break_length;
use crate::redact::search::{after_last, among, until, window};

/// How far before a heading its row may open.
const MAX_HEADER: usize = 8 * 1024;
/// How many cells that reach down from earlier rows are allowed for.
const MAX_TALL_CELLS: usize = 16;

type Texts = SmallVec<[Range<usize>; 1]>;

/// A `<td>` or a `<th>`.
struct Element {
    /// The first column that it fills, and how many.
    columns: Range<usize>,
    /// How many rows it fills.
    height: usize,
    is_heading: bool,
    /// The stretches of text in it, a line at most each, without tags and padding.
    texts: Texts,
}

/// The tags that give a table its shape.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    /// `<table>` or `</table>`.
    Table,
    Row,
    Data,
    Heading,
    /// The end of a cell or a row.
    End,
}

/// The tag whose `<` is at `at`.
#[inline]
fn tag(text: &[u8], at: usize) -> Option<Tag> {
    let is_end = byte_at(text, at + 1) == b'/';
    let name = at + 1 + usize::from(is_end);
    let (tag, length) = match [byte_at(text, name) | 0x20, byte_at(text, name + 1) | 0x20] {
        [b't', b'a'] if holds(text, name, "table") => (Tag::Table, 5),
        [b't', b'r' | b'd' | b'h'] if is_end => (Tag::End, 2),
        [b't', b'r'] => (Tag::Row, 2),
        [b't', b'd'] => (Tag::Data, 2),
        [b't', b'h'] => (Tag::Heading, 2),
        _ => return None,
    };
    let next = byte_at(text, name + length);
    (!is_alnum(next) && next != b'/').then_some(tag)
}

/// Reads the row whose `<tr>` is at `start`. Gives its cells, and where the next row starts or the table ends.
/// The cells `above`, in order, reach down into it.
fn row(text: &[u8], start: usize, above: &[Element]) -> (Vec<Element>, usize) {
    let (mut cells, mut at, mut is_in_cell): (Vec<Element>, _, _) = (Vec::new(), start, false);
    while byte_at(text, at) == b'<' {
        let (tag, tag_end) = (tag(text, at), until(text, at + 1, usize::MAX, [b'<', b'>', WALL]));
        if at > start && matches!(tag, Some(Tag::Row | Tag::Table)) {
            break;
        } else if matches!(tag, Some(Tag::Data | Tag::Heading)) {
            let mut first = cells.last().map_or(0, |last| last.columns.end);
            for taken in above {
                first = if taken.columns.contains(&first) { taken.columns.end } else { first };
            }
            let [width, height] =
                ["colspan=", "rowspan="].map(|name| span(&text[at + 3..tag_end], name).unwrap_or(1));
            let is_heading = tag == Some(Tag::Heading);
            cells.push(Element { columns: first..first + width, height, is_heading, texts: Texts::new() });
            is_in_cell = true;
        } else if tag == Some(Tag::End) {
            is_in_cell = false;
        }
        let content = tag_end + usize::from(byte_at(text, tag_end) == b'>');
        at = if byte_at(text, content) == b'<' {
            content
        } else {
            until(text, content, usize::MAX, [b'<', WALL])
        };
        if let Some(cell) = cells.last_mut().filter(|_| is_in_cell) {
            add_lines(&text[..at], content, &mut cell.texts);
        }
    }
    (cells, at)
}

/// The number that the attribute `name` of `tag` has.
fn span(tag: &[u8], name: &str) -> Option<usize> {
    let value = (0..tag.len()).find(|&at| holds(tag, at, name))? + name.len();
    let digits = run(tag, value, 2, |byte| !is_alnum(byte));
    str::from_utf8(&tag[digits..run(tag, digits, 3, is_alnum)]).ok()?.parse().ok()
}

/// Adds each line of `text` from `at` on that is not blank.
fn add_lines(text: &[u8], mut at: usize, lines: &mut Texts) {
    while at < text.len() {
        let start = run(text, at, usize::MAX, |byte| byte.is_ascii_whitespace());
        let end = (start..text.len()).find(|&at| break_length(text, at) > 0).unwrap_or(text.len());
        if end > start {
            lines.push(start..start + text[start..end].trim_ascii_end().len());
        }
        at = end + break_length(text, end);
    }
}

impl Records {
    /// Reads the table in which the name that ends at `name_end` fills a cell. A name in the first row heads a column,
    /// and any other heads its row.
    pub(super) fn html_columns<C: Columns>(&mut self, text: &[u8], name_end: usize, columns: &mut C) {
        let floor = name_end.saturating_sub(MAX_HEADER).max(std::mem::replace(&mut self.html_to, name_end));
        let last_tag = |floor: usize, mut at: usize| loop {
            at = after_last(floor, at, |start| among(window(text, start), [b'<', WALL]))? - 1;
            if text[at] == WALL {
                return None;
            } else if matches!(tag(text, at), Some(Tag::Row | Tag::Table)) {
                return Some(at);
            }
        };
        let is_row = |&at: &usize| tag(text, at) == Some(Tag::Row);
        let Some(start) = last_tag(floor, name_end).filter(is_row) else { return };
        let (cells, mut end) = row(text, start, &[]);
        self.html_to = end;
        let rule = |cell: &Element| cell.texts.iter().find_map(|name| columns.rule(name.clone()));
        let rules: Vec<_> =
            cells.iter().enumerate().filter_map(|(place, cell)| Some((place, rule(cell)?))).collect();
        if rules.is_empty() {
            return;
        }
        let mut hide = |cell: &Element, rule, standing| {
            for range in cell.texts.iter().cloned() {
                columns.cell(rule, Cell { range, is_member: false, standing });
            }
        };
        let is_first = || last_tag(start.saturating_sub(1024), start).is_some_and(|at| !is_row(&at));
        let is_word = |range: &Range<usize>| {
            run_back(text, range.end, 1, |byte| byte.is_ascii_alphabetic()) < range.end
        };
        let is_pair = cells.len() == 2 && rules[0].0 == 0;
        let is_header = cells.iter().all(|cell| cell.is_heading || cell.texts.is_empty())
            || !is_pair && cells.iter().flat_map(|cell| &cell.texts).all(is_word) && is_first();
        let mut table = Table { header: start..end, ..Table::default() };
        if !is_header {
            // Documentation has such rows too, with a description in the second cell.
            for (next, rule) in rules.iter().filter_map(|&(place, rule)| Some((cells.get(place + 1)?, rule)))
            {
                hide(next, rule, Standing::Doubtful);
            }
            self.table.get_or_insert(table);
            return;
        }
        let mut above = Vec::new();
        while byte_at(text, end) == b'<' && is_row(&end) {
            table.rows.push(end);
            let values;
            (values, end) = row(text, end, &above);
            for &(place, rule) in &rules {
                let column = &cells[place].columns;
                let is_below = |cell: &&Element| !cell.is_heading && column.contains(&cell.columns.start);
                values.iter().filter(is_below).for_each(|cell| hide(cell, rule, Standing::Column));
            }
            above.extend(values);
            above.retain_mut(|cell| {
                cell.height = cell.height.saturating_sub(1);
                cell.height > 0
            });
            above.sort_by_key(|cell| cell.columns.start);
            above.truncate(MAX_TALL_CELLS);
        }
        table.is_open = end == text.len();
        (self.html_to, self.table) = (end, Some(table));
    }
}
