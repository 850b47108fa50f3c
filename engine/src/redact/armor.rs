//! Private keys in PEM, OpenSSH and PGP armour, whole or cut short at either end.

use std::ops::Range;

use memchr::memmem;

use super::bytes::{WALL, after_glue, byte_at, holds, is_base64, run, run_back};
use super::kind::{KindId, Spans};
use super::lines::{Gutter, Line, MAX_GUTTER};
use super::randomness::looks_random;
use super::search::until;

/// The longest key. A PGP key with several 4096-bit subkeys takes about a fifth of this.
pub(super) const MAX_KEY: usize = 64 * 1024;
/// A shorter run of base64 could be a word.
const FULL_LINE: usize = 32;
/// Room for headers such as `DEK-Info` before the first line.
const MAX_HEADERS: usize = 256;
/// With no header to go by, a line must be as long as encoders make it.
const WRAPPED_LINE: usize = 60;
/// Room between lines for indentation, line numbers, comment marks or a program's quotes.
const MAX_GAP: usize = 64;

/// The line that opens or closes a private key.
pub(super) struct Boundary {
    pub range: Range<usize>,
    pub opens: bool,
}

/// The boundary whose word `KEY` is at `at`.
pub(super) fn boundary(text: &[u8], at: usize) -> Option<Boundary> {
    if !text[..at].ends_with(b"PRIVATE ") {
        return None;
    }
    let label_end = if holds(text, at, "KEY BLOCK") { at + 9 } else { at + 3 };
    let dashes = label_end + usize::from(byte_at(text, label_end) == b' ');
    let end = run(text, dashes, 5, |byte| byte == b'-');
    let label =
        run_back(text, at, 48, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ');
    let start = run_back(text, label, 5, |byte| byte == b'-');
    let words = text[label..].trim_ascii_start();
    let opens = words.starts_with(b"BEGIN ");
    (end - dashes >= 4 && label - start >= 4 && (opens || words.starts_with(b"END ")))
        .then_some(Boundary { range: start..end, opens })
}

/// Hides the key that `boundary` opens or closes, looking back no further than `floor`. Returns how far it read.
pub(super) fn find(text: &[u8], boundary: Boundary, floor: usize, spans: &mut Spans) -> usize {
    if boundary.opens {
        return find_from_start(text, boundary.range, spans);
    }
    let floor = floor.max(boundary.range.start.saturating_sub(MAX_KEY)).min(boundary.range.start);
    if let Some(start) = first_line_before(&text[floor..boundary.range.start]) {
        spans.add(floor + start..boundary.range.end, KindId::PRIVATE_KEY);
    }
    boundary.range.end
}

fn find_from_start(text: &[u8], header: Range<usize>, spans: &mut Spans) -> usize {
    let text = &text[..text.len().min(header.end + MAX_KEY)];
    let mut lines: Vec<Range<usize>> = Vec::new();
    let (mut at, mut last_full, mut only_base64) = (header.end, None, true);
    // Gutters do not count towards the room between lines. `gap` is where the last of them ended.
    let (gutter, mut skipped, mut gap) = (Gutter::before(text, header.start), 0, header.end);
    let footer = loop {
        let limit =
            last_full.map_or(header.end + MAX_HEADERS, |end| end + MAX_GAP) + skipped.min(4 * MAX_GUTTER);
        if at >= text.len() || at > limit {
            break None;
        }
        if text[at] == b'\n'
            && let (content, true) = gutter.skip(text, at + 1)
            && content > at + 1
        {
            // The footer is no part of a gutter, however alike they are.
            let footer = memmem::find(&text[at..text.len().min(content + 8)], b"-----END");
            let content = footer.map_or(content, |footer| content.min(at + footer));
            (skipped, at, gap) = (skipped + content - at, content, content);
            continue;
        }
        if text[at..].starts_with(b"----") {
            let key = until(text, at, 48, [b'K', b'\n', WALL]);
            break boundary(text, key).filter(|footer| !footer.opens);
        }
        let start = after_glue(text, at);
        let end = run(text, start, MAX_KEY, |byte| is_base64(byte) || byte == b'=');
        if end == start {
            only_base64 &= start > at || text[at].is_ascii_whitespace() || text[at] == b'\\';
            at += 1;
            continue;
        }
        // The line after the last full one ends the key, however short it is.
        let follows_full = lines
            .last()
            .is_some_and(|last| last.len() >= FULL_LINE && is_break(&text[last.end.max(gap)..start]));
        if end - start >= FULL_LINE {
            (last_full, skipped) = (Some(end), 0);
        }
        if end - start >= FULL_LINE || follows_full || lines.is_empty() && only_base64 && end - start >= 16 {
            lines.push(start..end);
        }
        // Another "PRIVATE KEY" ends this key. A stream relies on that, and checks only the last one.
        if text[..end].ends_with(b"PRIVATE") && text[end..].starts_with(b" KEY") {
            break None;
        }
        at = end;
    };
    let end = match (footer, lines.last()) {
        (Some(footer), Some(_)) => footer.range.end,
        (Some(footer), None) if only_base64 && !is_break(&text[gap..at]) => footer.range.end,
        (None, Some(last)) => last.end,
        _ => return header.end,
    };
    if memchr::memchr(WALL, &text[header.end..end]).is_none() {
        spans.add(header.start..end, KindId::PRIVATE_KEY);
    } else {
        // Its lines are separate strings.
        lines.into_iter().for_each(|line| spans.add(line, KindId::PRIVATE_KEY));
    }
    end
}

/// Whether nothing but a line break, in some spelling, stands between two lines.
fn is_break(gap: &[u8]) -> bool {
    gap.iter().all(|&byte| byte.is_ascii_whitespace() || matches!(byte, b'\\' | b'n' | b'r' | b',' | WALL))
}

/// Where the lines of base64 that end `text` begin.
fn first_line_before(text: &[u8]) -> Option<usize> {
    [first_word_before(text), first_guttered_line_before(text)].into_iter().flatten().min()
}

/// Reads each line from its end, where no gutter is.
fn first_guttered_line_before(text: &[u8]) -> Option<usize> {
    let (mut at, mut first, mut last, mut short_lines) = (text.len(), None, None, 0);
    while let Some(line) =
        Line::holding(text, at, MAX_GUTTER).filter(|line| line.start > 0 && text[line.start - 1] != WALL)
    {
        let end = run_back(text, line.start - 1, 4, |byte| byte == b'\r' || line.is_nested && byte == b'\\');
        at = after_glue(text, run_back(text, end, 128, |byte| is_base64(byte) || byte == b'=')).min(end);
        if end - at >= WRAPPED_LINE && !text[at..end].iter().all(u8::is_ascii_hexdigit) {
            first = Some(at);
        } else if at == end || first.is_some() || short_lines == 2 {
            break;
        } else {
            last = last.or((short_lines == 0 && may_be_last_line(text, at..end)).then_some(at));
            short_lines += 1;
        }
    }
    first.or(last)
}

/// Whether `word`, which ends a line, could be all that is left of a key. A stream must hold back such a line, so the
/// value of a setting does not count.
fn may_be_last_line(text: &[u8], word: Range<usize>) -> bool {
    let indented = run_back(text, word.start, MAX_GUTTER, |byte| byte == b' ');
    let opens_line = matches!(
        text[..indented],
        [] | [.., b'\n' | b'\t' | WALL] | [.., b'\\', b'n'] | [.., b'0'..=b'9' | b'-', b':' | b'-']
    );
    let body = &text[word.start..run_back(text, word.end, 2, |byte| byte == b'=').max(word.start)];
    opens_line
        && word.len().is_multiple_of(4)
        && !body.contains(&b'=')
        && !body.iter().all(u8::is_ascii_hexdigit)
        && looks_random(body)
}

/// Reads words that only white space parts, since a key's line breaks may have become spaces.
fn first_word_before(text: &[u8]) -> Option<usize> {
    let (mut at, mut first, mut short_lines) = (text.len(), None, 0);
    loop {
        let end = run_back(text, at, MAX_GAP, |byte| byte.is_ascii_whitespace());
        at = run_back(text, end, MAX_KEY, |byte| is_base64(byte) || byte == b'=');
        if end - at >= WRAPPED_LINE {
            first = Some(after_glue(text, at));
        } else if at == end || first.is_some() || short_lines == 2 {
            return first;
        } else {
            short_lines += 1;
        }
    }
}

/// Whether what follows `text` could still show its end to be part of a key.
pub(super) fn may_continue(text: &[u8]) -> bool {
    let last = |length: usize| text.len().saturating_sub(length);
    if first_line_before(&text[last(3 * (MAX_GUTTER + 128))..]).is_some() {
        return true;
    }
    let mut runs = text[last(MAX_GAP + FULL_LINE)..].split(|&byte| !is_base64(byte) && byte != b'=');
    let from = last(if runs.any(|run| run.len() >= FULL_LINE) { MAX_KEY } else { MAX_HEADERS + MAX_GAP });
    let label = memmem::rfind(&text[from..], b"PRIVATE KEY");
    label.and_then(|label| boundary(text, from + label + "PRIVATE ".len())).is_some_and(|found| found.opens)
}
