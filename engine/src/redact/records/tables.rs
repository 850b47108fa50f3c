//! Tables with a row on each line: CSV, TSV, Markdown, and what psql, mysql, sqlite and `pg_dump` print.

use std::ops::Range;

use super::{Cell, Columns, Records, Table, diff};
use crate::redact::bytes::{
    WALL, byte_at, byte_before, holds, is_alnum, is_blank, is_in_list, is_name, run, run_back,
};
use crate::redact::lines::{Gutter, Line, MAX_GUTTER, MAX_NAME, break_length, name_start};
use crate::redact::search::{WIDTH, until};

const MAX_HEADER: usize = 8 * 1024;
const BOX_BARS: [&str; 4] = ["│", "┃", "┆", "║"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Delimiter {
    Byte(u8),
    /// `|` with a space on each side, so that a cell may hold one.
    PaddedBar,
    BoxBar,
    /// Two spaces or more.
    Spaces,
    /// There is one column.
    None,
}

impl Delimiter {
    /// The delimiter on one side of the heading that fills `cell`, which must have one or an edge on both.
    fn beside(text: &[u8], cell: &Range<usize>) -> Option<Self> {
        let end = run(text, cell.end, 2, is_decoration);
        let start = run_back(text, cell.start, end - cell.end, is_decoration);
        if cell.start - start != end - cell.end {
            return None;
        }
        let (before, after) =
            (run_back(text, start, 256, |byte| byte == b' '), run(text, end, 256, |byte| byte == b' '));
        let bar = |is_padded: bool| if is_padded { Self::PaddedBar } else { Self::Byte(b'|') };
        Some(match (&text[..before], &text[after..]) {
            (_, [byte @ (b',' | b';' | b'\t'), ..]) => Self::Byte(*byte),
            (_, [b'|', ..]) => bar(after > end),
            _ if Self::BoxBar.length(text, after) > 0 => Self::BoxBar,
            _ if break_length(text, after) == 0 => return (after > end + 1).then_some(Self::Spaces),
            ([.., byte @ (b',' | b';' | b'\t')], _) => Self::Byte(*byte),
            ([.., b'|'], _) => bar(before < start),
            _ if Self::BoxBar.length(text, before.saturating_sub(3)) > 0 => Self::BoxBar,
            ([.., last], _) if before + 1 < start && is_alnum(*last) => Self::Spaces,
            _ => Self::None,
        })
    }

    /// Its length if it stands at `at`, and otherwise zero.
    #[inline]
    fn length(self, text: &[u8], at: usize) -> usize {
        let is_edge = |byte: u8| byte <= b' ' || byte == WALL;
        match (self, byte_at(text, at)) {
            (Self::Byte(delimiter), byte) => usize::from(byte == delimiter),
            (Self::PaddedBar, b'|') => {
                let next = byte_at(text, at + 1);
                usize::from(
                    next == b' '
                        || is_edge(byte_before(text, at)) && (is_edge(next) || matches!(next, b'\\' | b'"')),
                )
            }
            (Self::BoxBar, 0xE2) if BOX_BARS.iter().any(|bar| text[at..].starts_with(bar.as_bytes())) => 3,
            (Self::Spaces, b' ') if byte_at(text, at + 1) == b' ' => 2,
            _ => 0,
        }
    }
}

/// How a table's lines are written.
struct Layout<'a> {
    text: &'a [u8],
    line: Line,
    delimiter: Delimiter,
}

/// What the first line of a table says about the others.
struct Header<'a> {
    cells: Vec<Range<usize>>,
    gutter: Gutter<'a>,
    /// Its end, or that of the rule below it.
    end: usize,
    has_rule: bool,
    /// See [`Cell::is_doubtful`].
    is_doubtful: bool,
}

impl Layout<'_> {
    /// Splits the row at `start` into `cells`, without their quotes and padding. Returns its end.
    fn split(&self, mut at: usize, cells: &mut Vec<Range<usize>>) -> usize {
        let (text, is_space) = (self.text, |byte: u8| byte == b' ');
        let ends_cell = |at: usize| self.line.ends_at(text, at) || self.delimiter.length(text, at) > 0;
        cells.clear();
        loop {
            let start = run(text, at, usize::MAX, is_space);
            match self.closing_quote(start).filter(|&quote| ends_cell(quote + 1)) {
                Some(quote) => {
                    cells.push(start + 1..quote);
                    at = quote + 1;
                }
                None => {
                    at = start;
                    while !ends_cell(at) {
                        at = run(text, at + 1, usize::MAX, is_name);
                    }
                    cells.push(start..run_back(text, at, at - start, is_space));
                }
            }
            if self.line.ends_at(text, at) {
                cells.pop_if(|last| self.delimiter == Delimiter::Spaces && last.start == last.end);
                return at;
            }
            at += self.delimiter.length(text, at);
        }
    }

    /// The end of the quoted cell at `start`, in which a quote is doubled (RFC 4180).
    fn closing_quote(&self, start: usize) -> Option<usize> {
        let text = self.text;
        let mut at = (byte_at(text, start) == b'"' && !self.line.is_nested).then_some(start + 1)?;
        loop {
            at += memchr::memchr2(b'"', WALL, &text[at..])?;
            match text[at..] {
                [b'"', b'"', ..] => at += 2,
                _ => return (text[at] == b'"').then_some(at),
            }
        }
    }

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

    /// Whether the line from `start` is only dashes and joints, like the one below a header.
    fn is_rule(&self, start: usize) -> Option<usize> {
        let mut at = start;
        while let rest @ ([b'-' | b'+' | b'=' | b'|' | b':' | b' ', ..] | [0xE2, 0x94 | 0x95, _, ..]) =
            &self.text[at..]
        {
            at += if rest[0].is_ascii() { 1 } else { 3 };
        }
        let has_dash =
            self.text[start..at].iter().any(|byte| matches!(byte, b'-' | b'=' | 0x80 | 0x81 | 0x90));
        (at - start >= 3 && has_dash && self.line.ends_at(self.text, at)).then_some(at)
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

/// Whether it is a quote, or Markdown's emphasis, around a heading.
pub(in crate::redact) fn is_decoration(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`' | b'*')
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

fn in_heading(byte: u8) -> bool {
    is_name(byte) || b" \"'`#$%&()*/?".contains(&byte) || !byte.is_ascii() && byte != WALL
}

/// The start of the heading, of up to three words, that ends at `end`.
fn heading_start(text: &[u8], end: usize) -> usize {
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
        let cell = heading_start(text, end)..end;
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
        let header =
            Header { cells, gutter, end: rule_end.unwrap_or(end), has_rule: rule_end.is_some(), is_doubtful };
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
        let header = Header { cells, gutter, end, has_rule: false, is_doubtful: false };
        self.read_rows(&Layout { text, line, delimiter: Delimiter::Byte(b'\t') }, header, columns);
    }

    fn read_rows<C: Columns>(&mut self, layout: &Layout<'_>, header: Header<'_>, columns: &mut C) {
        let (text, Header { mut cells, gutter, mut end, has_rule, is_doubtful }) = (layout.text, header);
        let width = cells.len();
        let rules: Vec<_> = cells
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
        while let Some((line, (row, has_gutter))) = next_row(end) {
            table.rows.push(line);
            table.is_open = line == text.len();
            if let Some(rule_end) = layout.is_rule(row) {
                end = rule_end;
                continue;
            }
            // A diff's own lines do not end the table. That of a hunk may quote an earlier row.
            let note_end = diff::note_end(text, line);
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
            let fits = match cells.len() {
                _ if is_footer || row == row_end => false,
                count if count == width => true,
                count => {
                    count > 1 && 2 * count > width && (has_rule || table.rows.len() > 1 || count > width)
                }
            };
            let lacks_gutter = !has_gutter && !gutter.0.trim_ascii().is_empty() && gutter.0.is_ascii();
            if note_end.is_none() && (!fits || lacks_gutter) {
                break;
            }
            for &(place, rule) in rules.iter().take_while(|(place, _)| *place < cells.len()) {
                // A delimiter too many may be in this cell or in an earlier one.
                let last = place + cells.len().saturating_sub(width);
                let is_quoted = |cell: &Range<usize>| byte_before(text, cell.start) == b'"';
                let last = if is_quoted(&cells[place]) || is_quoted(&cells[last]) { place } else { last };
                let range = cells[place].start..cells[last].end;
                columns.cell(rule, Cell { range, is_member: false, is_doubtful });
            }
            end = row_end;
        }
        self.lines_to = end;
        self.table = Some(table);
    }
}
