//! The rows below a header that has a column to hide.

use std::ops::Range;

use super::layout::{Delimiter, Layout, width};
use super::{Cell, Columns, Records, Standing, Table, diff};
use crate::redact::bytes::{byte_at, byte_before};
use crate::redact::lines::{Gutter, break_length};

/// What the first line of a table says about the others.
pub(super) struct Header<'a> {
    pub cells: Vec<Range<usize>>,
    pub gutter: Gutter<'a>,
    /// Its end, or that of the rule below it.
    pub end: usize,
    pub has_rule: bool,
    pub standing: Standing,
}

impl Records {
    pub(super) fn read_rows<C: Columns>(&mut self, layout: &Layout<'_>, header: Header<'_>, columns: &mut C) {
        let (text, Header { cells: headings, gutter, mut end, has_rule, standing }) = (layout.text, header);
        let (width, mut cells) = (headings.len(), Vec::new());
        let rules: Vec<_> = headings
            .iter()
            .enumerate()
            .filter_map(|(place, cell)| Some((place, columns.rule(cell.clone())?)))
            .collect();
        let next_row = |end: usize| {
            let line = Some(end + break_length(text, end)).filter(|&line| line > end)?;
            Some((line, gutter.skip(text, line)))
        };
        let first_row = end + break_length(text, end);
        let mut table = Table { header: layout.line.start..first_row, rows: Vec::new(), ..Table::default() };
        let mut awaits_new_header = gutter.0 == b"-";
        // The end of a line that is blank or too short for a row, if it is the last that was read.
        let mut gap = None;
        while let Some((line, (row, has_gutter))) = next_row(gap.unwrap_or(end)) {
            table.rows.push(line);
            table.is_open = line == text.len();
            if let Some(rule_end) = layout.is_rule(row) {
                if gap.is_some() {
                    break;
                }
                end = rule_end;
                continue;
            }
            // A diff's own lines do not end the table. That of a hunk may quote an earlier row.
            let note_end = diff::note_end(text, line);
            if note_end.is_some() && gap.is_some() {
                break;
            }
            let row_end = layout.split(note_end.unwrap_or(row), &mut cells);
            // If a diff removes the header, the first line that it adds may put the columns in other places.
            if awaits_new_header && byte_at(text, line) == b'+' {
                awaits_new_header = false;
                let places =
                    || (0..cells.len()).filter(|&place| columns.rule(cells[place].clone()).is_some());
                if places().next().is_some() && !places().eq(rules.iter().map(|&(place, _)| place)) {
                    break;
                }
            }
            let is_unclosed = |cell: &Range<usize>| {
                byte_at(text, cell.start) == b'"'
                    && !layout.line.is_nested
                    && memchr::memchr(b'"', &text[cell.start + 1..]).is_none()
            };
            table.open_row = table.open_row.or(cells.iter().any(is_unclosed).then_some(table.rows.len() - 1));
            let is_footer = matches!(
                text[row..row_end],
                [.., b' ', b'r', b'o', b'w', b')'] | [.., b' ', b'r', b'o', b'w', b's', b')']
            );
            let is_spaced = layout.delimiter == Delimiter::Spaces;
            let fits = match cells.len() {
                _ if is_footer || row == row_end || is_other_text(text, row..row_end, &cells) => false,
                count if gap.is_some() => count == width && is_data(text, &cells),
                count if count == width => true,
                _ if is_spaced && has_rule => cells.len() > 1,
                count => {
                    count > 1 && 2 * count > width && (has_rule || table.rows.len() > 1 || count > width)
                }
            };
            let lacks_gutter = !has_gutter && !gutter.0.trim_ascii().is_empty() && gutter.0.is_ascii();
            if note_end.is_none() && (!fits || lacks_gutter) {
                let may_go_on =
                    matches!(layout.delimiter, Delimiter::Byte(_)) && !has_rule && cells.len() < width;
                match gap.replace(row_end) {
                    None if may_go_on && !lacks_gutter => continue,
                    _ => break,
                }
            }
            for &(place, rule) in &rules {
                let range = match is_spaced && cells.len() < width {
                    true => cells_below(text, (layout.line.start, &headings), place, line, &cells),
                    false => counted_cells(text, place, cells.len().saturating_sub(width), &cells),
                };
                if let Some(range) = range {
                    columns.cell(rule, Cell { range, is_member: false, standing });
                }
            }
            (end, gap) = (row_end, None);
        }
        self.lines_to = end;
        self.table = Some(table);
    }
}

/// Whether `line` has the commas of a row only by chance: it is a JSON object, or the clauses of a sentence.
#[inline]
fn is_other_text(text: &[u8], line: Range<usize>, cells: &[Range<usize>]) -> bool {
    let is_clause =
        |cell: &Range<usize>| text[..cell.start].ends_with(b", ") && text[cell.clone()].contains(&b' ');
    cells.len() > 2 && cells[1..].iter().all(is_clause)
        || matches!(text[line], [b'{', b'"', .., b'}'])
            && cells.len() > 1
            && text[cells[0].end - 1] != b'}'
            && byte_at(text, cells[0].end) == b','
}

/// Whether `cells` are a row, and neither the header of another table nor the clauses of a sentence.
fn is_data(text: &[u8], cells: &[Range<usize>]) -> bool {
    let has_digit =
        |cell: &Range<usize>| text[cell.clone()].iter().any(|&byte| byte.is_ascii_digit() || byte == b'@');
    cells.iter().any(has_digit) && cells[1..].iter().all(|cell| byte_before(text, cell.start) != b' ')
}

/// The cell of `row` at `place`. If the row has `extra` delimiters, they may be in this cell or in an earlier one.
#[inline]
fn counted_cells(text: &[u8], place: usize, extra: usize, row: &[Range<usize>]) -> Option<Range<usize>> {
    let (first, last) = (row.get(place)?, row.get(place + extra)?);
    let is_quoted = |cell: &Range<usize>| byte_before(text, cell.start) == b'"';
    Some(first.start..if extra == 0 || is_quoted(first) || is_quoted(last) { first.end } else { last.end })
}

/// The cells of the `row` at `line` that stand below the heading at `place`, in a table whose columns are flush left.
/// With spaces for a delimiter, an empty cell leaves no other trace.
fn cells_below(
    text: &[u8],
    header: (usize, &[Range<usize>]),
    place: usize,
    line: usize,
    row: &[Range<usize>],
) -> Option<Range<usize>> {
    let (header_line, headings) = header;
    // A line number in a gutter may have gained a digit, and columns are at least two apart.
    let edge = |heading: &Range<usize>| width(&text[header_line..heading.start]).saturating_sub(1);
    let (left, right) = (edge(&headings[place]), headings.get(place + 1).map_or(usize::MAX, edge));
    let (mut at, mut column) = (line, 0);
    let mut below = row.iter().filter(|cell| {
        (column, at) = (column + width(&text[at..cell.start]), cell.start);
        column < right && column + width(&text[(*cell).clone()]) > left
    });
    let first = below.next()?;
    Some(first.start..below.last().unwrap_or(first).end)
}
