//! Recognising minified code, in which `NAME=value` assigns an expression and nothing marks where it ends.

use std::ops::Range;

use crate::redact::bytes::{WALL, Words, byte_before, holds, is_alnum, run};
use crate::redact::search::{WIDTH, among, until, window};

/// How far to each side of a value the code is looked at.
const REACH: usize = 96;
static KEYWORDS: Words =
    Words::new(&["const", "var", "let", "function", "return", "if", "for", "class", "export", "this", "new"]);

/// Remembers the verdict on the last stretch that was looked at.
#[derive(Default)]
pub(super) struct Programs {
    read_to: usize,
    is_program: bool,
}

impl Programs {
    /// Whether `setting`, a name and the bare value that starts at `value`, is a part of a program. Only a value
    /// that `has_symbols` can have an operator.
    pub fn holds(&mut self, text: &[u8], setting: Range<usize>, value: usize, has_symbols: bool) -> bool {
        let is_expression =
            || holds(text, value, "this.") || has_symbols && has_operator(&text[value..setting.end]);
        if is_in_object(text, setting.start, value) || is_expression() {
            return true;
        }
        // Data has a line for each setting, or spaces between them.
        if matches!(byte_before(text, setting.start), 0 | b'\n' | b'\t' | WALL)
            || byte_before(text, value) == b' '
        {
            return false;
        }
        if setting.start >= self.read_to {
            let floor = setting.start.saturating_sub(REACH).max(self.read_to);
            let start =
                memchr::memrchr2(b'\n', WALL, &text[floor..setting.start]).map_or(floor, |at| floor + at);
            self.read_to = until(text, setting.end, 2 * REACH, [b'\n', WALL]);
            self.is_program = signs(&text[start..self.read_to]).count_ones() >= 2;
        }
        self.is_program
    }
}

/// A bit for each sort of thing in `text` that scripts have, and neither settings nor a shell's commands do.
fn signs(text: &[u8]) -> u32 {
    let sign = |at: usize| match text[at..] {
        [b')', b'{', ..] => 1,
        [b'=', b'>', next, ..] if next != b' ' => 2,
        [b'&', b'&', next, ..] | [b'|', b'|', next, ..] if next != b' ' => 4,
        [b'!', b'0' | b'1', next, ..] if !is_alnum(next) => 8,
        [b'=' | b'!', b'=', b'=', ..] => 16,
        [b'}', b')', ..] | [b')', b'}', ..] => 32,
        [b't', b'h', ..] if holds(text, at, "this.") => 64,
        [b';' | b'{' | b'}', b'a'..=b'z', ..]
            if KEYWORDS.has(&text[at + 1..run(text, at + 1, 9, is_alnum)]) =>
        {
            128
        }
        [b',' | b'{' | b'(' | b'=' | b':', b'a'..=b'z', b'.', b'a'..=b'z', ..] => 256,
        [b',' | b'(', b'a'..=b'z', b',' | b')' | b'=', ..] => 512,
        _ => 0,
    };
    let mut signs = 0;
    for start in (0..text.len()).step_by(WIDTH) {
        let [first, second, third] = [0, 1, 2].map(|place| window(text, start + place));
        let mut places = among(first, *b")=&|!}") & among(second, *b"{>&|01=)}")
            | among(first, *b";{}") & among(second, *b"cvlfrietn")
            | among(first, *b",{(=:") & among(third, *b".,)=")
            | among(first, *b"t") & among(second, *b"h");
        while places != 0 {
            signs |= sign(start + places.trailing_zeros() as usize);
            places &= places - 1;
        }
    }
    signs
}

/// Whether a value shows by itself that it is code: it compares, or is a short operand and the next statement.
fn has_operator(value: &[u8]) -> bool {
    let operand = run(value, 0, 6, |byte| is_alnum(byte) || matches!(byte, b'!' | b'.'));
    let next_word = || &value[operand + 1..run(value, operand + 1, 9, is_alnum)];
    let is_member = || matches!(value[run(value, 2, 32, is_alnum)..], [b',' | b';' | b'}' | b')', ..]);
    matches!(value, [b'a'..=b'z', b'.', b'a'..=b'z', ..]) && is_member()
        || value.windows(3).any(|three| matches!(three, b"===" | b"!=="))
        || matches!(value[operand..], [b';' | b',' | b'}', ..]) && KEYWORDS.has(next_word())
}

/// Whether a name at `name` and a value at `value` are like `{password:e,`: a member with a minifier's variable.
fn is_in_object(text: &[u8], name: usize, value: usize) -> bool {
    let end = || run(text, value, 2, |byte| is_alnum(byte) || matches!(byte, b'$' | b'_'));
    matches!(byte_before(text, name), b'{' | b',')
        && byte_before(text, value) == b':'
        && end() > value
        && matches!(text[end()..], [b',' | b'}', ..])
}
