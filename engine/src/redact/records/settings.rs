//! Tables of settings, in which one column has the names and another the values, as in `id,key,type,value`.

use std::ops::Range;

use super::arrays::Lists;
use super::layout::{Delimiter, Layout, is_decoration};
use super::literal::{opener, quote_length, quote_start, unquoted};
use super::members::holds_name;
use super::tables::heading_start;
use super::{Cell, Columns, Standing};
use crate::redact::bytes::{WALL, byte_before, holds, is_among, run, run_back};
use crate::redact::lines::{Gutter, Line, MAX_NAME, name_start};
use crate::redact::search::{WIDTH, after_last, among, until, window};

/// How far from the start of its row a name or a heading may be.
const REACH: usize = 512;
const VALUE: &str = "value";

#[derive(Default)]
pub(in crate::redact) struct Settings {
    read_to: usize,
    /// With no header, there is nothing to do before this.
    next_heading: usize,
    /// The end of the last name whose value was not the next cell.
    apart_to: usize,
    /// The last header that had a column of names and one of values.
    header: Option<Header>,
    cells: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Header {
    /// `None` if the header and the rows are lists.
    delimiter: Option<Delimiter>,
    width: usize,
    name: usize,
    value: usize,
}

impl Settings {
    /// If the name that ends at `name_end` is in a row of such a table, gives `columns` that row's value.
    #[inline(always)]
    pub(super) fn row(&mut self, text: &[u8], name_end: usize, columns: &mut impl Columns) {
        if name_end > self.read_to.max(self.next_heading) && may_end_cell(text, name_end) {
            self.read_row(text, name_end, columns);
            if self.header.is_none() && self.read_to >= name_end {
                let mut starts = (name_end..text.len()).step_by(WIDTH);
                self.next_heading =
                    starts.find(|&start| heading_starts(text, start) != 0).unwrap_or(text.len());
            }
        }
    }

    fn read_row(&mut self, text: &[u8], name_end: usize, columns: &mut impl Columns) -> Option<()> {
        columns.rule(heading_start(text, name_end)..name_end)?;
        let floor = std::mem::replace(&mut self.read_to, name_end);
        let is_member = text[name_end] == WALL;
        let ends_table = |start: usize| {
            let (bytes, before) = (window(text, start), window(text, start.wrapping_sub(1)));
            among(bytes, [b'\n']) & among(before, [b'\n']) | if is_member { 0 } else { among(bytes, [WALL]) }
        };
        let floor = after_last(floor, name_end, ends_table).inspect(|_| self.header = None).unwrap_or(floor);
        if let Some(heading) = last_heading(text, floor, name_end) {
            // If it has the shape of the table above, it is one more row.
            let shape = |header: Header| (header.delimiter, header.width);
            let header = self.read_header(&text[..name_end], heading, floor);
            self.header = header.filter(|&new| self.header.map(shape) != Some(shape(new))).or(self.header);
        }
        let Header { delimiter, width, name, value } = self.header?;
        self.read_to = name_end.max(self.split(text, name_start(text, name_end), floor, delimiter)?);
        let is_apart = value != name + 1;
        let (name, value) =
            (self.cells.get(name)?, self.cells.get(value).filter(|_| self.cells.len() == width)?);
        let name_end = undecorated(text, name).end;
        // In a list, anything but a string may be a program's.
        if delimiter.is_none() && quote_length(text, value.end) == 0 {
            return None;
        }
        let rule = columns.rule(heading_start(text, name_end).clamp(name.start, name_end)..name_end)?;
        // Documentation has such tables too, in Markdown.
        let is_doubtful = delimiter == Some(Delimiter::PaddedBar)
            && text[value.clone()].iter().any(|byte| b" `".contains(byte));
        let ticks = usize::from(matches!(text[value.clone()], [b'`', .., b'`']));
        let value = value.start + ticks..value.end - ticks;
        let standing = if is_doubtful { Standing::Doubtful } else { Standing::Setting };
        columns.cell(rule, Cell { range: value, is_member, standing });
        self.apart_to = if is_apart { name_end } else { 0 };
        Some(())
    }

    /// Whether the name that ends at `name_end` has had its value read, and that is not the next cell.
    pub fn has_value_apart(&self, name_end: usize) -> bool {
        self.apart_to == name_end
    }

    fn read_header(&mut self, text: &[u8], heading: usize, floor: usize) -> Option<Header> {
        let delimiter = match self.split(text, heading, floor, None) {
            Some(end)
                if quote_start(text, heading) < heading
                    || holds(text, run(text, end, 8, |byte| byte <= b' '), "values") =>
            {
                None
            }
            Some(_) => return None,
            None => Some(Delimiter::beside(text, &(heading..heading + VALUE.len()))?),
        };
        if delimiter.is_some() {
            self.split(text, heading, floor, delimiter)?;
        }
        let value = self.cells.iter().position(|cell| cell.contains(&heading))?;
        let is_naming = |cell: Range<usize>| holds_name(text, &cell) || is_among(&text[cell], &["secret"]);
        let names =
            || (0..self.cells.len()).filter(|&place| is_naming(undecorated(text, &self.cells[place])));
        // An `id` holds the name only if no other column does.
        let is_id = |&place: &usize| matches!(text[self.cells[place].clone()], [.., b'd' | b'D']);
        let name = names()
            .find(|place| !is_id(place) && &text[self.cells[*place].clone()] != b"type")
            .or(names().next())?;
        Some(Header { delimiter, width: self.cells.len(), name, value })
    }

    /// Splits the row that has a cell at `at`, and gives its end.
    fn split(&mut self, text: &[u8], at: usize, floor: usize, delimiter: Option<Delimiter>) -> Option<usize> {
        let floor = floor.max(at.saturating_sub(REACH)).min(at);
        let Some(delimiter) = delimiter else {
            let is_member = byte_before(text, at) == WALL;
            let start = opener(text, quote_start(text, at), floor, is_member)
                .filter(|&at| matches!(text[at], b'[' | b'('))?;
            let end =
                Lists { text, gutter: Gutter::before(text, start), is_member }.split(start, &mut self.cells);
            self.read_to = self.read_to.max(self.cells.last()?.end);
            self.cells.iter_mut().for_each(|cell| *cell = unquoted(text, cell.clone()));
            return end;
        };
        let line = Line::holding(text, at, at - floor + MAX_NAME)?;
        let line = line.ended_at(text, at, until(text, at, REACH, [b'\n', b'\\', b'"', WALL]));
        Some(Layout { text, line, delimiter }.split(line.start, &mut self.cells))
    }
}

/// `cell` without the quote or emphasis at its end. At its start, a gutter may come first.
fn undecorated(text: &[u8], cell: &Range<usize>) -> Range<usize> {
    cell.start..run_back(text, cell.end, cell.len(), is_decoration)
}

/// Whether a delimiter or the end of a row may follow the name that ends at `end`. In a program, a space would follow a bare name's comma.
#[inline(always)]
fn may_end_cell(text: &[u8], end: usize) -> bool {
    match text[end + quote_length(text, end)..] {
        [b',', b' ' | b'\n', ..] => text[end] != b',',
        [b',' | b';' | b'\t' | b'|', next, ..] => next != b'\n',
        [b' ', b' ' | b'|' | 0xE2, ..] | [b'\r' | b'\n', ..] => true,
        _ => false,
    }
}

/// A bit for each place from `start` on where the word `value` may stand.
#[inline(always)]
fn heading_starts(text: &[u8], start: usize) -> u16 {
    among(window(text, start), *b"vV") & among(window(text, start.wrapping_add(3)), *b"uU")
}

/// The last word `value` from `floor` to `end` that may fill a cell.
fn last_heading(text: &[u8], floor: usize, mut end: usize) -> Option<usize> {
    loop {
        end = after_last(floor, end, |start| heading_starts(text, start))? - 1;
        let before = run_back(text, quote_start(text, end), 2, |byte| matches!(byte, b' ' | b'`'));
        let follows_delimiter = before + 2 == end
            || byte_before(text, end) == WALL
            || matches!(byte_before(text, before), 0..=b' ' | b',' | b';' | b'|' | 0x80..=0xBF);
        let after = end + VALUE.len();
        let is_last = || {
            matches!(
                text[after + quote_length(text, after)..],
                [b'\\' | b']' | b')', ..] | [b',', ..] | [b' ', b'\n', ..]
            )
        };
        if holds(text, end, VALUE) && follows_delimiter && (may_end_cell(text, after) || is_last()) {
            return Some(end);
        }
    }
}
