//! Names whose values stand apart from them: in another member of the same record, along a row, or down a column.
//!
//! These functions find the values and do not judge them, so they serve secrets and the user's fields alike.

mod aligned;
mod arrays;
mod diff;
mod html;
mod layout;
mod literal;
mod members;
mod rows;
mod settings;
mod tables;

use std::ops::Range;

use super::bytes::{byte_at, holds, is_in_list, run};
#[cfg(feature = "testing")]
pub(super) use arrays::LABELS;
pub(super) use layout::is_decoration;
pub(super) use literal::{item_end, quote_length, quoted, unquoted, within_string};
pub(crate) use members::is_value_label;
#[cfg(feature = "testing")]
pub(super) use members::value_links;
pub(super) use members::{may_await_name, values_below, values_inside};
pub(super) use tables::{before_remark, is_expanded_row};

/// What follows the names of the columns in a dump of Postgres.
const COPIED: &str = "FROM stdin;";

/// Decides about columns. A column's `Rule` says how its cells are judged.
pub(super) trait Columns {
    type Rule: Copy;
    /// The rule for the column of this name, if it is one to hide.
    fn rule(&self, name: Range<usize>) -> Option<Self::Rule>;
    fn cell(&mut self, rule: Self::Rule, cell: Cell);
}

/// One cell of a column to hide.
pub(super) struct Cell {
    /// Without its quotes.
    pub range: Range<usize>,
    /// Whether it is a value of the message itself, and not a part of a string.
    pub is_member: bool,
    pub standing: Standing,
}

/// How surely a cell holds what its name says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// It is data in a column of such values.
    Column,
    /// It is a setting's value, so it may as well be a translation or a reference.
    Setting,
    /// It may be only the text below a heading, or a description.
    Doubtful,
}

/// Where the last table lay, so that a stream can keep its header for the rows that are still to come.
#[derive(Clone, Default)]
pub(super) struct Table {
    /// From the start of the header to the first row.
    pub header: Range<usize>,
    /// Where each row starts, and where the next would.
    pub rows: Vec<usize>,
    /// Whether it may go on after the end of the text.
    pub is_open: bool,
    /// The number of the row that has a quoted cell which the text does not close.
    pub open_row: Option<usize>,
}

/// How far each search has read in the current text, so that no byte is read many times.
#[derive(Default)]
pub(super) struct Records {
    members_to: usize,
    lines_to: usize,
    arrays_to: usize,
    names_to: usize,
    aligned_to: usize,
    html_to: usize,
    /// Room for the words of an aligned header, and of a row.
    words: [Vec<aligned::Word>; 2],
    pub settings: settings::Settings,
    pub table: Option<Table>,
}

impl Records {
    /// If the name that ends in `tail` heads a column, gives `columns` the cells of that table.
    #[inline(always)]
    pub fn columns(&mut self, text: &[u8], tail: Range<usize>, columns: &mut impl Columns) {
        let name_end = tail.end;
        let next = byte_at(text, name_end);
        if matches!(next, b' ' | b'\r' | b'\n' | b'\\') && name_end > self.aligned_to.max(self.lines_to) {
            self.aligned_columns(text, name_end, columns);
        }
        if name_end > self.html_to && ends_element(text, name_end) {
            self.html_columns(text, name_end, columns);
        }
        if matches!(text[name_end..], [b' ', b'a'..=b'z', ..]) && !holds(text, name_end, " hash") {
            return;
        }
        self.settings.row(text, name_end, columns);
        let mut values = None;
        if let Some(closer) = self.list_end(text, name_end) {
            let word = run(text, closer + 1, 8, |byte| byte.is_ascii_whitespace());
            if holds(text, word, "values") {
                values = Some(word + "values".len());
            } else if holds(text, word, COPIED) && name_end > self.lines_to {
                self.copied_columns(text, closer, word + COPIED.len(), columns);
            }
        }
        if name_end > self.arrays_to && (values.is_some() || quote_length(text, name_end) > 0) {
            self.array_columns(text, tail, values, columns);
        }
        if name_end > self.lines_to {
            self.line_columns(text, name_end, columns);
        }
    }

    /// The `)` that closes a list of SQL's column names, one of which ends at `name_end`.
    #[inline]
    fn list_end(&mut self, text: &[u8], name_end: usize) -> Option<usize> {
        if !matches!(byte_at(text, name_end), b',' | b')' | b'`' | b'"') {
            return None;
        }
        if name_end > self.names_to {
            self.names_to = run(text, name_end, 2048, is_in_list);
        }
        (byte_at(text, self.names_to) == b')').then_some(self.names_to)
    }
}

/// Whether a tag follows the name that ends at `name_end`, or the one more word of a heading such as "Password Hash".
#[inline]
fn ends_element(text: &[u8], name_end: usize) -> bool {
    let next = byte_at(text, name_end);
    let end = || if holds(text, name_end, " hash") { name_end + " hash".len() } else { name_end };
    next == b'<'
        || next <= b' ' && byte_at(text, run(text, end(), 64, |byte| byte.is_ascii_whitespace())) == b'<'
}
