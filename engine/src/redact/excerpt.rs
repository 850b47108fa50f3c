//! Lines from the middle of a private key, as a diff, `grep` or a read from an offset shows them.
//!
//! Nothing in such lines tells a key from a certificate, so they go unless a line of armour beside them does.

use std::ops::Range;

use memchr::memmem;

use super::bytes::{WALL, after_glue, byte_at, is_base64, is_blank, run, run_back};
use super::encoded::opens_with_text;
use super::lines::{Line, MAX_GUTTER, break_length};
use super::randomness::looks_drawn;
use super::search::until_back;

/// PEM and PGP wrap at the first, and OpenSSH at the second.
const WIDTHS: [usize; 2] = [64, 70];
/// The lines of an RSA key of 8,192 bits. More, with no gutter, are some other file.
const MAX_BARE_LINES: usize = 100;
/// The weight of gutters that shows lines to be a tool's listing.
const SURE: usize = 2;
/// Room for armour and its headers above the first line, with their gutters.
const MAX_ABOVE: usize = 4 * MAX_GUTTER;

/// The excerpt whose first line has its base64 at `at`, and how far was read. It looks back no further than `floor`.
pub(super) fn find(text: &[u8], at: usize, floor: usize) -> (Option<Range<usize>>, usize) {
    let Some(first) = First::at(text, at) else { return (None, floor) };
    let (mut whole, mut line) = (first.end - first.width..first.end, first.line.start..first.end);
    let (mut count, mut gutters, mut is_drawn, mut is_text) = (0, 0, false, true);
    while let Some(start) = line.end.checked_sub(first.width).filter(|&start| start >= line.start)
        && text[start..line.end].iter().all(|&byte| is_base64(byte))
        && !text[start..line.end].iter().all(u8::is_ascii_hexdigit)
        && let Some(weight) = gutter_weight(&text[line.start..start])
    {
        (count, whole.end) = (count + 1, line.end);
        gutters += weight;
        is_drawn |= looks_drawn(&text[start..line.end]);
        is_text &= opens_with_text(text, start);
        line = first.line_after(line.end).unwrap_or(line.end..line.end);
    }
    let (start, read_to) = (first.line.start, whole.end);
    if !is_drawn || is_text {
        return (None, read_to);
    }
    let above = &text[until_back(text, start, MAX_ABOVE.min(start.saturating_sub(floor)), [WALL])..start];
    let is_all_there_is = matches!(text[..start], [] | [.., WALL])
        && break_length(text, first.end) > 0
        && count <= MAX_BARE_LINES
        && line.is_empty();
    let is_shown = gutters >= SURE || is_all_there_is || ends_in_hunk_header(above);
    if !is_shown || opens_public_armour(above) || first.public_armour_closes(line.clone()) {
        return (None, read_to);
    }
    // The key's last line is shorter.
    let padding = run_back(text, line.end, line.len().min(2), |byte| byte == b'=');
    let last = run_back(text, padding, first.width.min(padding - line.start), is_base64);
    if padding < line.end && gutter_weight(&text[line.start..last]).is_some() {
        whole.end = line.end;
    }
    (Some(whole), read_to)
}

/// An excerpt's first line.
struct First<'a> {
    text: &'a [u8],
    line: Line,
    end: usize,
    /// How much base64 it ends in.
    width: usize,
}

impl<'a> First<'a> {
    fn at(text: &'a [u8], at: usize) -> Option<Self> {
        let may_end_line = |far: usize| !matches!(byte_at(text, at + far), b' '..=b'[' | b']'..=0xFE);
        (WIDTHS[0]..WIDTHS[1] + 3).find(|&far| may_end_line(far))?;
        let start = after_glue(text, at);
        let end = run(text, start, WIDTHS[1] + 2, is_base64);
        // A diff's `+` is a character of base64 too.
        let has_mark = text[start] == b'+' && (end - start) % 2 == 1;
        let width = WIDTHS.into_iter().find(|width| end - start == width + usize::from(has_mark))?;
        if break_length(text, end) == 0 && !matches!(byte_at(text, end), 0 | WALL) {
            return None;
        }
        let line = Line::holding(text, end - width, MAX_GUTTER)?.ended_at(text, start, end);
        Some(Self { text, line, end, width })
    }

    fn line_after(&self, end: usize) -> Option<Range<usize>> {
        let start = Some(end + break_length(self.text, end)).filter(|&start| start > end)?;
        Some(start..self.line.end(self.text, start, MAX_GUTTER + self.width)?)
    }

    /// Whether `line` closes armour that is no private key's, or would but for a shorter line and PGP's checksum.
    fn public_armour_closes(&self, line: Range<usize>) -> bool {
        let next = |line: &Range<usize>| {
            // A stream holds back only such lines.
            let word = run_back(self.text, line.end, line.len(), |byte| is_base64(byte) || byte == b'=');
            self.line_after(line.end).filter(|_| after_glue(self.text, word) < line.end)
        };
        let mut lines = std::iter::successors(Some(line), next).take(3).map(|line| &self.text[line]);
        lines.any(|line| has(line, "-----END ") && !has(line, "PRIVATE"))
    }
}

fn has(text: &[u8], word: &str) -> bool {
    memmem::find(text, word.as_bytes()).is_some()
}

/// Whether armour that is no private key's is still open at the end of `text`, with no lines left out.
fn opens_public_armour(text: &[u8]) -> bool {
    let rest = memmem::rfind(text, b"-----BEGIN ").map(|armour| &text[armour..]);
    rest.is_some_and(|rest| !["PRIVATE", "-----END ", "@@ -"].iter().any(|word| has(rest, word)))
}

fn ends_in_hunk_header(text: &[u8]) -> bool {
    let end = text.len().saturating_sub(2);
    Line::holding(text, end, MAX_ABOVE).is_some_and(|line| has(&text[line.start..], "@@ -"))
}

/// How surely a tool has put `head` before a line: [`SURE`] for a diff, `grep` or `cat -n`, half of that for what has a
/// time in it, and zero for indentation. `None` if it is the line's own text.
fn gutter_weight(head: &[u8]) -> Option<usize> {
    let (marks, padding) = head.split_at(run_back(head, head.len(), MAX_GUTTER, is_blank));
    let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
    let is_gutter = match marks.trim_ascii_start() {
        [] => return Some(0),
        // With one space after it, a dash opens an item of a list.
        [mark @ (b'+' | b'-' | b'<' | b'>')] => marks.len() == 1 && (*mark != b'-' || padding != b" "),
        // After a hunk's ranges, git quotes an earlier line.
        [b'@', b'@', b' ', b'-', .., b'@', b'@'] => true,
        [number @ .., b':' | b'-'] | [number @ .., b'\\', b't'] | [number @ .., 0xE2, 0x86, 0x92]
            if is_number(number) =>
        {
            true
        }
        // `grep` joins a file's name to the line, or to its number. A setting has a space after its name.
        [path @ .., mark @ (b':' | b'-')] if !path.iter().any(|byte| b" \"'=".contains(byte)) => {
            let number = run_back(path, path.len(), 9, |byte| byte.is_ascii_digit());
            let is_numbered = number < path.len() && path[..number].last() == Some(mark);
            is_numbered
                || *mark == b':' && padding.is_empty() && path.iter().any(|byte| b"./_".contains(byte))
        }
        number => is_number(number) && padding.starts_with(b"\t"),
    };
    let has_time = || marks.windows(3).any(|three| matches!(three, [b'0'..=b'9', b':', b'0'..=b'9']));
    let is_stamp = || !padding.is_empty() && has_time() && !marks.iter().any(|byte| b"\"'=".contains(byte));
    if is_gutter { Some(SURE) } else { is_stamp().then_some(SURE / 2) }
}
