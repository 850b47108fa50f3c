//! Secrets whose name is not linked to them by `=` or its like: it is another member, a heading, or a prefix.

use std::ops::Range;

use super::link::{self, Link};
use super::named::Named;
use super::values::{Style, is_secret};
use super::{Context, Names, Strength, Trust, strength};
use crate::redact::MARKER;
use crate::redact::bytes::{
    WALL, Words, byte_at, byte_before, holds, is_alnum, is_blank, is_name, run, run_back,
};
use crate::redact::kind::{KindId, Spans};
use crate::redact::lines::{Gutter, MAX_NAME, name_start};
use crate::redact::personal::is_ssn;
use crate::redact::randomness::is_filler;
use crate::redact::records::{self, Cell, Columns, Standing, quote_length};

/// A cell with one of these says something about a secret, and is none.
#[rustfmt::skip]
static EMPTY_CELLS: Words = Words::new(&[
    "null", "none", "nil", "nan", "n/a", "\\N", "true", "false", "yes", "no", "string", "text",
    "required", "optional", "str", "varchar", "empty", "unset", "tbd", "hidden", "generated", "auto-generated", "not set",
    "not needed", "—", "–",
]);
/// The names of functions that compare strings hold one of these.
const COMPARING: &[&str] = &["equal", "cmp", "compare"];

impl Context<'_> {
    /// Hides the values in the record, or the cells in the column, that `named` names.
    #[inline]
    pub(super) fn apart(&mut self, named: &Named<'_>, spans: &mut Spans) {
        let (text, end) = (named.text, named.name.end);
        let is_in_sentence =
            matches!(text[end..], [b' ', b'a'..=b'z', ..]) && !matches!(text[end + 1], b'v' | b'h' | b't');
        let is_vague = || named.said <= Some(Strength::Weak);
        if is_in_sentence && is_vague()
            || matches!(text[end..], [b'(' | b':' | b'=' | b'>' | b'[' | b'/', ..])
        {
            return;
        }
        let is_wanted = || named.strength().is_some();
        if !is_in_sentence {
            let found = &mut |label, value| hide_value(named, label, value, spans);
            self.records.values_beside(text, named.whole_name(), is_wanted, found);
        }
        // What is assigned is no heading.
        if byte_before(text, named.start) == b'=' {
            return;
        }
        let earlier = spans.found.len();
        self.records.columns(text, named.whole_name(), &mut SecretColumns { text, names: self.names, spans });
        if spans.found.len() > earlier {
            self.cells = earlier..spans.found.len();
        }
    }

    /// Whether `at`, which is no less than the last time, lies in a cell that has been hidden.
    #[inline(always)]
    pub(super) fn is_in_hidden_cell(&mut self, at: usize, spans: &Spans) -> bool {
        while !self.cells.is_empty() {
            let cell = &spans.found[self.cells.start].range;
            if at < cell.end {
                return cell.start <= at;
            }
            self.cells.start += 1;
        }
        false
    }

    /// Hides a string that a password is compared with, other than after `==`: `"…" == name`, `"…".equals(name)` and
    /// `strcmp(name, "…")`.
    #[inline]
    pub(super) fn compared(&mut self, named: &Named<'_>, spans: &mut Spans) {
        let text = named.text;
        let start =
            run_back(text, named.start.min(named.name.start), MAX_NAME, |byte| is_name(byte) || byte == b'$');
        let operator = run_back(text, start, 1, is_blank);
        let string_before = |end: usize| {
            let closer = end.checked_sub(1).filter(|&closer| matches!(text[closer], b'"' | b'\''))?;
            let body =
                run_back(text, closer, MAX_NAME, |byte| byte != text[closer] && byte >= b' ' && byte != WALL);
            (byte_before(text, body) == text[closer])
                .then(|| run_back(text, body - 1, 7, |byte| byte == b'\\'))
        };
        let literal = match text[..operator] {
            [.., b'=' | b'!', b'='] => {
                let sign = run_back(text, operator, 3, |byte| matches!(byte, b'=' | b'!'));
                string_before(run_back(text, sign, 1, is_blank))
            }
            [.., b'('] => {
                let callee = run_back(text, operator - 1, 32, is_name);
                let compares = |at: usize| COMPARING.iter().any(|word| holds(text, at, word));
                match byte_at(text, named.name.end) {
                    b')' if byte_at(text, callee) == b'.' && compares(callee + 1) => string_before(callee),
                    b',' => Some(run(text, named.name.end + 1, 1, is_blank))
                        .filter(|&next| quote_length(text, next) > 0 && (callee..operator).any(compares)),
                    _ => None,
                }
            }
            _ => None,
        };
        if let Some(literal) = literal.filter(|&at| text[at] != WALL) {
            self.value(
                &Named { link: Link::Compare, name: named.name.clone(), ..*named },
                literal,
                Trust::Full,
                spans,
            );
        }
    }

    /// Hides nine digits without gaps, if the name at `at` says what they are.
    pub(super) fn named_ssn(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let Some(end) = ssn_name_end(text, at).filter(|_| spans.wants(KindId::SSN)) else { return };
        let mut columns = SsnColumns { text, spans };
        // A table may have such a column beside those of secrets, so it is read apart from them.
        self.ssn_records.get_or_insert_default().columns(text, end..end, &mut columns);
        if let Some((_, value)) = link::after_name(text, end) {
            let start = value + quote_length(text, value);
            let range = start..run(text, start, 10, is_alnum);
            columns.cell((), Cell { range, is_member: false, standing: Standing::Column });
        }
    }

    /// Hides the value among the lines from `first` on, if `named` heads them as in YAML.
    pub(super) fn below(&mut self, named: &Named<'_>, gutter: Gutter<'_>, first: usize, spans: &mut Spans) {
        if named.link == Link::Colon
            && named.label_end == named.name.end
            && named.said >= Some(Strength::Likely)
        {
            let found = &mut |label, value| hide_value(named, label, value, spans);
            records::values_below(named.text, named.start, gutter, first, found);
        }
    }

    /// Hides the value in the object at `brace`, which `named` names.
    pub(super) fn inside(&mut self, named: &Named<'_>, brace: usize, spans: &mut Spans) {
        if named.strength() >= Some(Strength::Likely) {
            let found = &mut |label, value| hide_value(named, label, value, spans);
            records::values_inside(named.text, named.name.end, brace, found);
        }
    }
}

fn hide_value(named: &Named<'_>, label: Range<usize>, value: usize, spans: &mut Spans) {
    let named = Named { name: named.name.clone(), label_end: label.end, link: Link::Member, value, ..*named };
    // It may stand before the name, or after other names that have yet to be looked at.
    Context::new(named.names).assigned(&named, value, spans);
}

struct SecretColumns<'a> {
    text: &'a [u8],
    names: &'a Names,
    spans: &'a mut Spans,
}

impl Columns for SecretColumns<'_> {
    type Rule = Strength;

    fn rule(&self, name: Range<usize>) -> Option<Strength> {
        let name = name.start..records::before_remark(self.text, &name);
        // A column that is called only "key" or "access" holds ids or levels.
        self.names
            .strength(self.text, name.clone())
            .filter(|&said| said > Strength::Weak || said == Strength::Weak && name.len() > 7)
    }

    fn cell(&mut self, said: Strength, cell: Cell) {
        let value = &self.text[cell.range.clone()];
        let is_hidden = match (cell.standing, said) {
            (Standing::Doubtful, _) => !value.contains(&b' ') && is_secret(value, said, Style::Inline),
            _ if is_about_secret(value) => false,
            (Standing::Column, Strength::Password | Strength::Secret) => {
                value.len() > 2 && !(is_filler(value) || value == MARKER.as_bytes())
            }
            _ => is_secret(value, said, Style::Data),
        };
        if is_hidden {
            self.spans.add(cell.range, said.kind());
        }
    }
}

/// Whether a cell only says something about a secret: that there is none, which variable has it, or where to read more.
#[inline]
fn is_about_secret(cell: &[u8]) -> bool {
    let mut word = cell;
    while let [b'(' | b'<' | b'*' | b'_' | b'`', inside @ .., b')' | b'>' | b'*' | b'_' | b'`'] = word {
        word = inside;
    }
    EMPTY_CELLS.has(word)
        || word.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'_')) && word.contains(&b'_')
        || matches!(cell, [b'[', .., b')']) && cell.windows(6).any(|six| six == b"](http")
}

/// Hides the generated end of a word such as `vendor-api-key-…`, whose start is a name.
pub(super) fn joined(text: &[u8], Range { start, end }: Range<usize>, spans: &mut Spans) {
    let mut joints = (start + 3..end - 16).take(24).filter(|&at| text[at] == b'-');
    let is_named = |&joint: &usize| {
        let value = &text[joint + 1..end];
        let first_word = run(value, 0, 8, |byte| byte.is_ascii_alphabetic());
        // The names of files, images and pods also end in something generated.
        byte_at(value, first_word) != b'-'
            && value.len() >= 20
            && value.iter().all(|&byte| is_alnum(byte) || byte == b'-')
            && run(value, 0, 8, is_alnum) == 8
            && strength(&text[name_start(text, joint)..joint]).is_some_and(|said| said >= Strength::Weak)
            && is_secret(value, Strength::Callee, Style::Data)
    };
    if byte_at(text, end) != b'/'
        && let Some(joint) = joints.find(is_named)
    {
        spans.add(joint + 1..end, KindId::NAMED);
    }
}

/// The end of the name at `at`, if it says that its value is a social security number.
fn ssn_name_end(text: &[u8], at: usize) -> Option<usize> {
    let word = |at: usize, word: &str| {
        let start = run(text, at, 1, |byte| matches!(byte, b'_' | b'-' | b' '));
        holds(text, start, word).then_some(start + word.len())
    };
    let end = word(at, "ssn").or_else(|| word(word(at, "social")?, "security"))?;
    let end = word(end, "number").or_else(|| word(end, "no")).unwrap_or(end);
    let end = end + usize::from(byte_at(text, end) == b'#');
    let is_inside_word = byte_before(text, at).is_ascii_alphabetic() && text[at] == b's';
    (!is_inside_word && !is_name(byte_at(text, end))).then_some(end)
}

struct SsnColumns<'a> {
    text: &'a [u8],
    spans: &'a mut Spans,
}

impl Columns for SsnColumns<'_> {
    type Rule = ();

    fn rule(&self, mut name: Range<usize>) -> Option<()> {
        let end = name.end;
        name.any(|at| ssn_name_end(&self.text[..end], at).is_some()).then_some(())
    }

    fn cell(&mut self, (): (), cell: Cell) {
        if is_ssn(&self.text[cell.range.clone()]) {
            self.spans.add(cell.range, KindId::SSN);
        }
    }
}
