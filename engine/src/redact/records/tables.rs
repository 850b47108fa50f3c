//! Tables with a row on each line: CSV, TSV, Markdown, and what psql, mysql, sqlite and `pg_dump` print.

use std::ops::Range;

use super::layout::{BOX_BARS, Delimiter, Layout, is_decoration};
use super::rows::Header;
use super::{Columns, Records, Standing, diff};
use crate::redact::bytes::{
    WALL, byte_at, byte_before, holds, is_alnum, is_blank, is_in_list, is_name, run, run_back,
};
use crate::redact::lines::{Gutter, Line, MAX_GUTTER, MAX_NAME, break_length, name_start};
use crate::redact::search::{WIDTH, until};

const MAX_HEADER: usize = 8 * 1024;
const MAX_REMARK: usize = 16;

impl Layout<'_> {
    /// Where the header starts that has a heading at `cell`. What stands before that is a gutter.
    fn header_start(&self, cell: usize) -> usize {
        let (text, floor) = (self.text, self.line.start);
        let first_delimiter = |from: usize| (from..cell).find(|&at| self.delimiter.length(text, at) > 0);
        let from = match self.delimiter {
            Delimiter::Byte(delimiter) => {
                run_back(text, cell, cell - floor, |byte| byte == delimiter || in_heading(byte))
            }
            _ => run(text, floor, cell - floor, |byte| byte == b' '),
        };
        let Some(end) = first_delimiter(from) else {
            return run_back(text, cell, 2.min(cell.saturating_sub(floor)), is_decoration);
        };
        let word_end = run_back(text, end, end - from, |byte| byte == b' ');
        let line_end = self.line.end(text, cell, MAX_HEADER).unwrap_or(cell);
        let is_framed = BOX_BARS.iter().chain(&["|"]).any(|bar| text[..line_end].ends_with(bar.as_bytes()));
        match byte_before(text, word_end) {
            b'"' if word_end > from => (from..word_end).find(|&at| text[at] == b'"').unwrap_or(from),
            _ if is_framed && !matches!(self.delimiter, Delimiter::Byte(_)) => end,
            byte if is_name(byte) && !byte.is_ascii_digit() => heading_start(text, word_end).max(from),
            _ if matches!(self.delimiter, Delimiter::Byte(_)) => from,
            _ => end,
        }
    }

    /// Whether these `cells`, which end at `end`, are headings and not a row of data, a sentence or a program.
    /// The one to hide starts at `heading`.
    fn is_header(&self, cells: &[Range<usize>], heading: usize, end: usize, has_rule: bool) -> bool {
        let (text, line) = (self.text, &self.text[cells[0].start..end]);
        let above =
            Some(self.line.above(self.text)).filter(|above| !diff::opens_file(above)).unwrap_or_default();
        match self.delimiter {
            _ if has_rule => true,
            // A name that opens its line may as well head its row.
            Delimiter::PaddedBar | Delimiter::BoxBar => {
                let filled = || cells.iter().filter(|cell| !cell.is_empty());
                let is_heading = |cell: &Range<usize>| {
                    text[cell.clone()].iter().all(|&byte| is_name(byte) || byte == b' ')
                };
                let is_first = above.trim_ascii().is_empty() || above.ends_with("┐".as_bytes());
                is_first
                    && filled().all(is_heading)
                    && filled().next().is_some_and(|first| first.end < heading)
            }
            Delimiter::Spaces => {
                let is_shouted = !line.iter().any(u8::is_ascii_lowercase);
                let is_first =
                    || above.trim_ascii().is_empty() && (cells[0].end < heading || cells.len() > 2);
                let below = end + break_length(text, end) - self.line.start;
                let opens_cell = |at: usize| byte_at(text, at) > b' ' && text[..at].ends_with(b"  ");
                cells.len() > 1
                    && line.iter().all(|&byte| in_heading(byte))
                    && (is_shouted
                        || is_first() && cells[1..].iter().all(|cell| opens_cell(below + cell.start)))
            }
            Delimiter::None => above.trim_ascii().is_empty(),
            Delimiter::Byte(delimiter) => {
                let count = |line: &[u8], byte: u8| line.iter().filter(|&&other| other == byte).count();
                let is_heading = |cell: &Range<usize>| {
                    cell.len() <= MAX_NAME
                        && text[cell.clone()].iter().all(|&byte| in_heading(byte) && byte != b'"')
                };
                let is_word = |cell: &Range<usize>| byte_at(text, cell.start).is_ascii_alphabetic();
                let is_spaced = line.windows(2).any(|pair| pair == [delimiter, b' ']);
                cells.len() > 1
                    && cells.iter().all(is_heading)
                    && !holds(text, self.line.start, "select ")
                    && count(line, b'(') == count(line, b')')
                    && !(is_spaced
                        && (!above.trim_ascii().is_empty() || byte_before(text, cells[0].start) == b' '))
                    && !(cells[cells.len() - 1].is_empty() && (is_spaced || cells.len() < 4))
                    && (!self.follows_row(cells, delimiter)
                        || cells.len() > 2
                            && cells.iter().all(is_word)
                            && above.iter().any(u8::is_ascii_digit))
            }
        }
    }

    /// Whether the line above `cells` is a row of the same table, and not a title, a comment or a sentence.
    fn follows_row(&self, cells: &[Range<usize>], delimiter: u8) -> bool {
        let (above, gutter) = (self.line.above(self.text), &self.text[self.line.start..cells[0].start]);
        // In a diff, a removed line is not in the same file as an added one.
        if diff::note_end(above, 0).is_some() || above.starts_with(b"-") && gutter.starts_with(b"+") {
            return false;
        }
        let above = &above[Gutter(gutter.strip_suffix(b"\"").unwrap_or(gutter)).skip(above, 0).0..];
        let later_cells = || above.split(|&byte| byte == delimiter).skip(1);
        !above.starts_with(b"#")
            // A spreadsheet pads a title with empty cells.
            && later_cells().any(|cell| !cell.trim_ascii().is_empty())
            && later_cells().filter(|cell| !cell.starts_with(b" ")).count() >= cells.len() - 1
    }
}

fn opens_paragraph(text: &[u8], at: usize) -> bool {
    let start = run_back(text, at, 256, |byte| is_name(byte) || matches!(byte, b' ' | b','));
    byte_at(text, start) != b' '
        && matches!(text[..start], [] | [.., WALL] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'])
}

/// Whether the name at `name` opens a row of psql's expanded display. A header looks alike, but has no row above it.
pub(in crate::redact) fn is_expanded_row(text: &[u8], name: usize) -> bool {
    let is_row = |line: Line| {
        let above = line.above(text);
        above.contains(&b'|')
            || above.split(|&byte| byte == b'[').skip(1).any(|rest| rest.starts_with(b" RECORD"))
    };
    byte_before(text, run_back(text, name, MAX_GUTTER, is_blank)) != b'|'
        && Line::opened_by(text, name).is_some_and(is_row)
}

/// Skips a remark of one word after the heading that ends at `end`, as in "Password (staging)".
#[inline]
fn after_remark(text: &[u8], end: usize) -> usize {
    let closer = holds(text, end, " (").then(|| run(text, end + 2, MAX_REMARK, is_alnum));
    closer.filter(|&closer| byte_at(text, closer) == b')').map_or(end, |closer| closer + 1)
}

/// The end of `heading` without such a remark.
#[inline]
pub(in crate::redact) fn before_remark(text: &[u8], heading: &Range<usize>) -> usize {
    if byte_before(text, heading.end) != b')' {
        return heading.end;
    }
    heading.clone().find(|&at| after_remark(text, at) == heading.end).unwrap_or(heading.end)
}

fn in_heading(byte: u8) -> bool {
    is_name(byte) || b" \"'`#$%&()*/?".contains(&byte) || !byte.is_ascii() && byte != WALL
}

/// The start of the heading, of up to three words, that ends at `end`.
pub(super) fn heading_start(text: &[u8], end: usize) -> usize {
    let mut start = name_start(text, end);
    for _ in 0..2 {
        let Some(space) = start.checked_sub(1).filter(|&space| text[space] == b' ') else { break };
        let word = name_start(text, space);
        if word == space || !text[word..space].iter().all(u8::is_ascii_alphabetic) {
            break;
        }
        start = word;
    }
    start
}

impl Records {
    pub(super) fn line_columns<C: Columns>(&mut self, text: &[u8], name_end: usize, columns: &mut C) {
        // One more word may follow, as in "Password Hash".
        let has_word = matches!(text[name_end..], [b' ', b'A'..=b'Z', ..]) || holds(text, name_end, " hash");
        let end =
            if has_word { run(text, name_end + 1, 8, |byte| byte.is_ascii_alphabetic()) } else { name_end };
        let (heading_end, end) = (end, after_remark(text, end));
        // A program or a sentence has a space after each comma, and so does a table only after a blank line.
        if text[end..].starts_with(b", ") && !opens_paragraph(text, end) {
            return;
        }
        let closed = run(text, end, 2, is_decoration);
        match text[closed..] {
            [b',' | b';' | b'\t' | b'|' | b'\r' | b'\n' | b'\\', ..]
            | [b' ', b' ' | b'|' | b'\n' | 0xE2, ..] => {}
            [b' ' | 0xE2, ..] if closed > end => {}
            _ => return,
        }
        // A header has a row below it.
        let near = until(text, end, WIDTH, [b'\n', WALL]);
        if matches!(text[near..], [b'\n', b'\n', ..]) && !text[end..near].contains(&b'\\') {
            return;
        }
        let cell = heading_start(text, heading_end)..end;
        if text[end - 1] == b'-'
            || matches!(byte_before(text, cell.start), b'(' | b'&' | b'=' | b'$' | b'{' | b'<')
        {
            return;
        }
        // One column that is flush right has been read as such.
        let is_read = |delimiter: &Delimiter| {
            *delimiter == Delimiter::None
                && self.aligned_to > end + 1
                && text[end] != b' '
                && text[..cell.start].ends_with(b"  ")
        };
        let Some(delimiter) = Delimiter::beside(text, &cell).filter(|delimiter| !is_read(delimiter)) else {
            return;
        };
        // Alone on its line, a name heads a column only at the top of a paragraph or above a rule.
        if delimiter == Delimiter::None
            && matches!(text[..cell.start], [.., b'!'..=b'~', b'\n'])
            && byte_at(text, end + break_length(text, end)).is_ascii_alphanumeric()
        {
            return;
        }
        let line =
            Line::holding(text, cell.start, MAX_HEADER.min(cell.start.saturating_sub(self.lines_to) + 256));
        let Some(mut layout) = line.map(|line| Layout { text, line, delimiter }) else {
            self.lines_to = until(text, end, MAX_HEADER, [b'\n', b'\\', WALL]);
            return;
        };
        let stop = until(text, end, MAX_HEADER, [b'\n', b'\\', b'"', WALL]);
        layout.line = layout.line.ended_at(text, cell.start, stop);
        if columns.rule(cell.clone()).is_some() {
            self.read_table(&layout, cell.start, columns);
        } else {
            self.lines_to = self.lines_to.max(end);
        }
    }

    fn read_table<C: Columns>(&mut self, layout: &Layout<'_>, heading: usize, columns: &mut C) {
        let (text, mut cells) = (layout.text, Vec::new());
        let start = layout.header_start(heading);
        let mut gutter = Gutter(&text[layout.line.start..start]);
        // If the rows open with a number, the earlier line that git quotes above a hunk is the header.
        if diff::note_end(text, layout.line.start).is_some() {
            gutter = Gutter(b" ");
        }
        let end = layout.line.end(text, start, text.len()).unwrap_or(start);
        self.lines_to = end;
        let second_line = end + break_length(text, end);
        // No heading has a line break, so a quote that the line does not close shows that it is no header.
        let is_unclosed = || text[start..end].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        if second_line == end || !layout.line.is_nested && is_unclosed() {
            return;
        }
        Layout { text: &text[..second_line], ..*layout }.split(start, &mut cells);
        if cells.is_empty() {
            return;
        }
        // Skipping a gutter takes longer than looking at the other end of the line.
        let last = layout.line.end(text, second_line, text.len()).map_or(0, |end| byte_before(text, end));
        let may_be_rule = matches!(last, b'-' | b'+' | b'=' | b'|' | b':' | b' ' | 0x80..);
        let rule_end = may_be_rule.then(|| layout.is_rule(gutter.skip(text, second_line).0)).flatten();
        let is_cut_short = second_line == text.len();
        if !is_cut_short && !layout.is_header(&cells, heading, end, rule_end.is_some()) {
            return;
        }
        // Alone on its line, a name heads a column for sure only as psql prints it: indented, and with a rule.
        let is_doubtful = cells.len() == 1 && !(rule_end.is_some() && byte_before(text, start) == b' ');
        let standing = if is_doubtful { Standing::Doubtful } else { Standing::Column };
        let header =
            Header { cells, gutter, end: rule_end.unwrap_or(end), has_rule: rule_end.is_some(), standing };
        self.read_rows(layout, header, columns);
    }

    /// Reads the table that `pg_dump` writes: `COPY table (a, b) FROM stdin;`, and then rows with tabs. The list of
    /// names closes at `closer`, and the statement ends at `end`.
    pub(super) fn copied_columns<C: Columns>(
        &mut self,
        text: &[u8],
        closer: usize,
        end: usize,
        columns: &mut C,
    ) {
        let opener = run_back(text, closer, MAX_HEADER, is_in_list);
        let Some(line) = Line::holding(text, opener, MAX_GUTTER) else { return };
        let Some(statement) = (line.start..opener).find(|&at| holds(text, at, "COPY ")) else { return };
        let mut cells = Vec::new();
        Layout { text: &text[..closer], line, delimiter: Delimiter::Byte(b',') }.split(opener, &mut cells);
        let gutter = Gutter(&text[line.start..statement]);
        let line = Line { is_nested: byte_at(text, end) == b'\\', ..line };
        let header = Header { cells, gutter, end, has_rule: false, standing: Standing::Column };
        self.read_rows(&Layout { text, line, delimiter: Delimiter::Byte(b'\t') }, header, columns);
    }
}
