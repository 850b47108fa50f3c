//! Tables as arrays: a list of column names, and before or after it a list for each row.

use std::ops::Range;

use super::literal::{item_end, opener, quote_length, quote_start, unquoted, within_string};
use super::members::naming_label;
use super::{Cell, Columns, Records, Standing, Table};
use crate::redact::bytes::{WALL, byte_at, byte_before, holds, is_name, run, run_back};
use crate::redact::lines::{Gutter, name_start};
use crate::redact::search::until_back;

const MAX_HEADER: usize = 16 * 1024;
/// How much may stand between the names and the rows, such as a count and a list of types.
const MAX_BETWEEN: usize = 1024;
/// The label of a list of names holds one of these.
pub(in crate::redact) const LABELS: &[&str] =
    &["col", "field", "head", "schema", "names", "meta", "desc", "keys"];

pub(super) struct Lists<'a> {
    pub text: &'a [u8],
    pub gutter: Gutter<'a>,
    pub is_member: bool,
}

impl Lists<'_> {
    fn opens_list(&self, at: usize) -> bool {
        matches!(byte_at(self.text, at), b'[' | b'(')
    }

    fn skip_space(&self, at: usize) -> usize {
        self.gutter.skip_space(self.text, at)
    }

    /// Splits the list at `start` into `items`. Returns its end, unless it is cut short.
    pub fn split(&self, start: usize, items: &mut Vec<Range<usize>>) -> Option<usize> {
        items.clear();
        let mut at = self.skip_space(start + 1);
        while !matches!(byte_at(self.text, at), b']' | b')' | b'}') {
            let end = item_end(self.text, at, self.is_member);
            items.push(at..end);
            at = self.skip_space(end);
            match byte_at(self.text, at) {
                b',' => at = self.skip_space(at + 1),
                b']' | b')' | b'}' => {}
                _ => return None,
            }
        }
        Some(at + 1)
    }

    /// The name that an item of a header gives: a string, or an object's member that holds a name.
    fn name(&self, item: Range<usize>) -> Option<Range<usize>> {
        if quote_length(self.text, item.start) > 0
            || self.text[item.clone()].iter().all(|&byte| is_name(byte))
        {
            return Some(unquoted(self.text, item));
        }
        if self.text[item.start] != b'{' {
            return None;
        }
        let is_name_end = |&at: &usize| is_name(self.text[at - 1]) && quote_length(self.text, at) > 0;
        let is_naming = |&at: &usize| {
            naming_label(self.text, at..at).is_some_and(|label| {
                !holds(self.text, label.start, "table") && !holds(self.text, label.start, "type")
            })
        };
        let end = (item.start + 1..item.end).filter(is_name_end).find(is_naming)?;
        Some(name_start(self.text, end)..end)
    }

    /// The first row, if a list of rows opens soon after `header_end`.
    fn rows_after(&self, header_end: usize) -> Option<usize> {
        let limit = self.text.len().min(header_end + MAX_BETWEEN);
        let mut near = (header_end..limit).take_while(|&at| self.is_member || self.text[at] != WALL);
        near.find_map(|at| {
            self.opens_list(at).then(|| self.skip_space(at + 1)).filter(|&row| self.opens_list(row))
        })
    }

    /// The first row, if a list of rows closes shortly before `header`.
    fn rows_before(&self, header: usize, floor: usize) -> Option<usize> {
        let mut near = (floor.max(header.saturating_sub(MAX_BETWEEN))..header).rev();
        let last_row = near.find(|&at| {
            matches!(self.text[at], b']' | b')') && byte_at(self.text, self.skip_space(at + 1)) == b']'
        })?;
        let rows = opener(self.text, self.skip_space(last_row + 1), floor, self.is_member)?;
        Some(self.skip_space(rows + 1)).filter(|&row| self.opens_list(row))
    }
}

impl Records {
    /// Reads the lists that a name heads. In SQL's `INSERT`, its rows start at `values`.
    pub(super) fn array_columns<C: Columns>(
        &mut self,
        text: &[u8],
        tail: Range<usize>,
        values: Option<usize>,
        columns: &mut C,
    ) {
        let name_end = tail.end;
        let after = name_end + quote_length(text, name_end);
        if !matches!(byte_at(text, after), b',' | b']' | b')' | b'}' | b'\r' | b'\n' | b' ') {
            return;
        }
        let start = run_back(text, tail.start, 64, |byte| is_name(byte) || byte == b' ');
        let (quote, is_member) = (quote_start(text, start), text[name_end] == WALL);
        if quote == start && values.is_none() || columns.rule(start..name_end).is_none() {
            return;
        }
        let rows_floor = self.arrays_to;
        let floor = quote.saturating_sub(MAX_HEADER).max(self.arrays_to);
        self.arrays_to = after;
        let mut header = opener(text, quote, floor, is_member);
        if let Some(object) = header.filter(|&at| text[at] == b'{') {
            header = naming_label(text, tail).and_then(|_| opener(text, object, floor, is_member));
        }
        let Some(header) = header.filter(|&at| matches!(text[at], b'[' | b'(')) else { return };

        // The names are either a labelled member, or the first row.
        let link = run_back(text, header, 16, |byte| byte == b' ');
        let label_end = quote_start(text, run_back(text, link, 3, |byte| matches!(byte, b':' | b'=' | b' ')));
        let label = name_start(text, label_end);
        let is_labelled =
            label_end < link && (label..label_end).any(|at| LABELS.iter().any(|word| holds(text, at, word)));
        let is_row = !is_labelled && values.is_none();
        let first_row = until_back(text, header, 256, [b'[', b']', b',', b'"', WALL]);
        if is_row && byte_before(text, first_row) != b'[' {
            return;
        }
        let lists = Lists { text, gutter: Gutter::before(text, header), is_member };
        if is_row && (lists.skip_space(first_row) != header || follows_names(text, first_row - 1, rows_floor))
        {
            return;
        }
        let mut items = Vec::new();
        let header_end = lists.split(header, &mut items);
        self.arrays_to = items.last().map_or(after, |last| last.end.max(after));
        let names: Option<Vec<_>> = items.iter().map(|item| lists.name(item.clone())).collect();
        let (Some(header_end), Some(names)) = (header_end, names) else { return };
        let rules: Vec<_> = names
            .iter()
            .enumerate()
            .filter_map(|(place, name)| Some((place, columns.rule(name.clone())?)))
            .collect();

        let next_row = |end: usize| {
            let comma = lists.skip_space(end);
            if byte_at(text, comma) == b',' { lists.skip_space(comma + 1) } else { comma }
        };
        let mut read_rows = |first: usize| {
            let mut table = Table {
                header: label.min(header.saturating_sub(256))..first,
                rows: Vec::new(),
                ..Table::default()
            };
            let mut row = first;
            while lists.opens_list(row) {
                let end = lists.split(row, &mut items);
                if end.is_some() && items.len() != names.len() && row == first {
                    return None;
                }
                for (item, rule) in rules.iter().filter_map(|&(place, rule)| Some((items.get(place)?, rule)))
                {
                    columns.cell(
                        rule,
                        Cell {
                            range: within_string(text, b'"', item.start, unquoted(text, item.clone())),
                            is_member,
                            standing: Standing::Column,
                        },
                    );
                }
                table.rows.push(row);
                row = end.map_or(items.last().map_or(row, |last| lists.skip_space(last.end)), next_row);
                if end.is_none() {
                    let is_last = text[row..].trim_ascii_start().is_empty();
                    table.open_row = is_last.then_some(table.rows.len() - 1);
                    break;
                }
            }
            table.is_open = run(text, row, 256, |byte| byte.is_ascii_whitespace()) == text.len();
            (row > first).then_some((table, row))
        };
        let read = match is_labelled {
            _ if let Some(values) = values => read_rows(lists.skip_space(values)),
            true => lists
                .rows_after(header_end)
                .and_then(&mut read_rows)
                .or_else(|| read_rows(lists.rows_before(header, rows_floor)?)),
            // `[["password", "…"], ["user", "…"]]` is a list of pairs.
            false
                if names.len() == 2
                    && rules.iter().all(|(place, _)| *place == 0)
                    && !names.iter().all(|name| is_heading(&text[name.clone()])) =>
            {
                None
            }
            false => read_rows(next_row(header_end)),
        };
        if let Some((table, end)) = read {
            self.arrays_to = self.arrays_to.max(end);
            self.table = Some(table).filter(|table| table.header.end > header);
        }
    }
}

/// Whether the list at `rows` is a member of that name, after one that has the columns. Its first row is then no header.
fn follows_names(text: &[u8], rows: usize, floor: usize) -> bool {
    let label = quote_start(text, run_back(text, rows, 4, |byte| matches!(byte, b':' | b' ')));
    let before = &text[rows.saturating_sub(MAX_BETWEEN).max(floor).min(label)..label];
    before.ends_with(b"rows") && memchr::memmem::find(before, b"columns").is_some()
}

fn is_heading(name: &[u8]) -> bool {
    name.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'_')
}
