//! Tables as pandas and R print them: with no delimiter, each column flush right, and often an index with no heading.
//!
//! Places are counted from the end of a line, so that neither an index nor a gutter moves them.

use std::ops::Range;

use smallvec::SmallVec;

use super::layout::width;
use super::{Cell, Columns, Records, Standing, Table};
use crate::redact::bytes::{WALL, byte_at, class, run, run_back};
use crate::redact::lines::{Gutter, Line, break_length};
use crate::redact::search::{WIDTH, among, until, window};

const MAX_LINE: usize = 1024;

/// A word, or several that single spaces part.
pub(super) struct Word {
    range: Range<usize>,
    /// How many characters its start and its end lie before the end of the line.
    left: usize,
    right: usize,
}

/// Splits `line` into `words`, last first. With a `gap` of two, a single space parts none.
#[inline]
fn split(text: &[u8], line: Range<usize>, gap: usize, words: &mut Vec<Word>) {
    let (mut end, mut right) = (line.end, 0);
    words.clear();
    while end > line.start {
        let (mut start, mut left) = (end, right);
        while start > line.start && text[start - 1] != b' ' {
            start -= 1;
            left += width(&text[start..=start]);
        }
        match words.last_mut().filter(|last| right - last.left < gap) {
            Some(last) => (last.range.start, last.left) = (start, left),
            None => words.push(Word { range: start..end, left, right }),
        }
        end = run_back(text, start, start - line.start, |byte| byte == b' ');
        right = left + start - end;
    }
}

/// How many characters the line at `start` has, which was split into `words`.
fn line_width(words: &[Word], start: usize) -> usize {
    words.last().map_or(0, |first| first.left + first.range.start - start)
}

/// The numbers of a heading's first and last word.
#[derive(Clone, Copy)]
struct Heading {
    first: usize,
    last: usize,
}

struct Header<'a> {
    text: &'a [u8],
    line: Line,
    /// The headings, with the padding before them.
    range: Range<usize>,
    /// How many characters the line has up to their end.
    width: usize,
    words: &'a [Word],
    gutter: Gutter<'a>,
}

impl Header<'_> {
    /// The cell below `heading`, if `row`, which has these `values`, is a row of this table.
    fn cell(&self, row: Range<usize>, values: &[Word], heading: Heading) -> Option<Range<usize>> {
        self.flush_cell(row.clone(), values, heading).or_else(|| self.counted_cell(row, heading))
    }

    /// The same if most headings end where a word of the row does.
    fn flush_cell(&self, row: Range<usize>, values: &[Word], heading: Heading) -> Option<Range<usize>> {
        let text = self.text;
        let below = |heading: &Word| values.binary_search_by_key(&heading.right, |value| value.right).ok();
        let flush = || self.words.iter().filter_map(|heading| Some((heading, &values[below(heading)?])));
        // A line number in a gutter may have gained a digit.
        let is_as_wide = line_width(values, row.start).abs_diff(self.width) <= 1;
        if !is_as_wide || 2 * flush().count() <= self.words.len() {
            return None;
        }
        let last = below(&self.words[heading.last])?;
        let first = match self.words[heading.first + 1..].iter().find_map(below) {
            Some(next_column) => next_column - 1,
            None => {
                let goes_on = |pair: &&[Word]| {
                    pair[1].right == pair[0].left + 1 && pair[1].left <= width(&text[self.range.clone()])
                };
                last + values[last..].windows(2).take_while(|pair| goes_on(pair)).count()
            }
        };
        Some(values[first].range.start..values[last].range.end)
    }

    /// The same if the row has an index, and then as many cells as there are headings.
    fn counted_cell(&self, row: Range<usize>, heading: Heading) -> Option<Range<usize>> {
        let (text, start) = (self.text, self.after_index(row.clone())?);
        // With no padding between its words, the header may be a sentence above a numbered list.
        self.words.windows(2).find(|pair| pair[1].right > pair[0].left + 1)?;
        let (mut headings, mut values) = (Vec::new(), Vec::new());
        [1, 2].into_iter().find_map(|gap| {
            split(text, self.range.clone(), gap, &mut headings);
            split(text, start..row.end, gap, &mut values);
            let column = headings.iter().position(|other| other.right == self.words[heading.last].right)?;
            (headings.len() == values.len()).then(|| values[column].range.clone())
        })
    }

    /// Where the cells of `row` start, if it opens with a number that has no heading above it.
    fn after_index(&self, row: Range<usize>) -> Option<usize> {
        let (text, index) = (self.text, self.gutter.skip(self.text, row.start).0.min(row.end));
        let index = run(text, index, 1, |byte| matches!(byte, b'+' | b'-'));
        let end = run(text, index, 12, |byte| byte.is_ascii_digit());
        let first_heading = self.words.last()?.range.start - self.line.start;
        (end > index && end < row.end && text[end..].starts_with(b"  ") && end - row.start < first_heading)
            .then(|| run(text, end, row.end - end, |byte| byte == b' '))
    }

    /// Whether the first `row` shows a table, and not two lines of a text or a program whose words happen to line up.
    fn heads(&self, row: Range<usize>, values: &[Word]) -> bool {
        if self.after_index(row.clone()).is_some() {
            return true;
        }
        let text = self.text;
        let is_padded = |words: &[Word], word: &Word| {
            words.iter().any(|before| before.right > word.left) && text[..word.range.start].ends_with(b"  ")
        };
        let is_flush_right = |heading: &Word| {
            values.iter().find(|value| value.right == heading.right).is_some_and(|value| {
                value.left < heading.left && is_padded(values, value)
                    || heading.left < value.left && is_padded(self.words, heading)
            })
        };
        // The first column may be the only one that needs padding.
        let is_indented =
            text[self.range.start] == b' ' && byte_at(text, row.start + self.gutter.0.len()) != b' ';
        self.words.iter().any(is_flush_right) || is_indented && values.len() > 2
    }

    /// The line after the one that goes on from `end`, without the padding at its end.
    fn next_row(&self, end: usize) -> Option<Range<usize>> {
        let end = self.line.end(self.text, end, MAX_LINE)?;
        let start = Some(end + break_length(self.text, end)).filter(|&start| start > end)?;
        let end = self.line.end(self.text, start, MAX_LINE)?;
        Some(start..run_back(self.text, end, end - start, |byte| byte == b' '))
    }
}

impl Records {
    /// Reads the table whose header has a word that ends at `name_end`.
    #[inline]
    pub(super) fn aligned_columns<C: Columns>(&mut self, text: &[u8], name_end: usize, columns: &mut C) {
        self.aligned_to = run(text, name_end, MAX_LINE, in_header);
        // pandas ends a header with a backslash if more columns follow below.
        let end = self.aligned_to
            + usize::from(
                text[..self.aligned_to].ends_with(b"  ") && text[self.aligned_to..].starts_with(b"\\\n"),
            );
        let below = end + break_length(text, end);
        if below == end || byte_at(text, below) == b'\n' {
            return;
        }
        // Padding shows within the first columns of the first row, or in the header. Indentation is none.
        let is_padded = |start: usize| {
            let start = run(text, start, 96, |byte| byte == b' ');
            let end = until(text, start, 96, [b'\n', WALL]);
            (start..end).step_by(WIDTH - 1).any(|at| {
                let spaces = among(window(text, at), [b' ']);
                (spaces & spaces >> 1).trailing_zeros() as usize + 1 < WIDTH.min(end - at)
            })
        };
        if is_padded(below) || is_padded(run_back(text, name_end, 96, in_header)) {
            self.read_aligned(text, name_end, end, columns);
        }
    }

    fn read_aligned<C: Columns>(
        &mut self,
        text: &[u8],
        name_end: usize,
        end: usize,
        columns: &mut C,
    ) -> Option<()> {
        let line = Line::holding(text, name_end, MAX_LINE)?.ended_at(text, name_end, end);
        let start = run_back(text, name_end, name_end - line.start, in_header);
        if matches!(text[..start + 1], [.., 0xE2, 0x94 | 0x95]) {
            return None;
        }
        // A first word that opens with no letter is the end of a gutter.
        let first = run(text, start, MAX_LINE, |byte| byte == b' ');
        let first_end = || until(text, first, name_end.saturating_sub(first), [b' ']);
        let start =
            if !text[first].is_ascii_alphabetic() && first_end() < name_end { first_end() } else { start };
        let range = start..run_back(text, self.aligned_to, MAX_LINE, |byte| byte == b' ');
        let ([words, values], gutter) = (&mut self.words, Gutter(&text[line.start..start]));
        split(text, range.clone(), 1, words);
        let rule = |last: usize| {
            let rule = |first: usize| columns.rule(words[first].range.start..words[last].range.end);
            (last..words.len()).take(3).find_map(|first| Some((Heading { first, last }, rule(first)?)))
        };
        let mut rules = SmallVec::<[_; 2]>::new();
        (0..words.len()).filter_map(rule).for_each(|found| rules.push(found));
        let header = Header {
            text,
            line,
            width: width(&text[line.start..start]) + line_width(words, start),
            range,
            words,
            gutter,
        };
        let mut row = header.next_row(end)?;
        // The index has a name, on a line of its own.
        if !text[gutter.skip(text, row.start).0.min(row.end)..row.end].contains(&b' ') {
            row = header.next_row(row.end)?;
        }
        split(text, row.clone(), 1, values);
        if rules.is_empty() || !header.heads(row.clone(), values) {
            return None;
        }
        let mut table =
            Table { header: line.start..row.end + break_length(text, row.end), ..Table::default() };
        loop {
            let mut is_row = false;
            for (range, rule) in rules
                .iter()
                .filter_map(|&(heading, rule)| Some((header.cell(row.clone(), values, heading)?, rule)))
            {
                columns.cell(rule, Cell { range, is_member: false, standing: Standing::Column });
                (is_row, self.aligned_to) = (true, row.end);
            }
            let Some(next) = header.next_row(row.end).filter(|_| is_row) else { break };
            table.rows.push(next.start);
            (table.is_open, row) = (next.start == text.len(), next);
            if row.is_empty() {
                break;
            }
            split(text, row.clone(), 1, values);
        }
        (!table.rows.is_empty()).then(|| self.table = Some(table))
    }
}

#[inline]
fn in_header(byte: u8) -> bool {
    static IN_HEADER: [bool; 256] = class(b"_-. ");
    // The lines of a box open with 0xE2.
    IN_HEADER[usize::from(byte)] || !byte.is_ascii() && !matches!(byte, 0xE2 | WALL)
}
