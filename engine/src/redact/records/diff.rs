//! The lines that a unified diff puts among those of a file.

use crate::redact::bytes::{byte_at, run};

const NO_NEWLINE: &[u8] = b" No newline at end of file";

/// If the line at `start` is the diff's own, where its own text ends. After a hunk's ranges, git quotes an earlier line.
pub(super) fn note_end(text: &[u8], start: usize) -> Option<usize> {
    // In a string literal, the backslash is escaped.
    let words = run(text, start, 4, |byte| byte == b'\\');
    if words > start {
        return text[words..].starts_with(NO_NEWLINE).then_some(words + NO_NEWLINE.len());
    }
    if !text[start..].starts_with(b"@@ -") {
        return None;
    }
    let ranges_end = run(text, start + 2, 64, |byte| byte.is_ascii_digit() || b" -+,".contains(&byte));
    let end = text[ranges_end..].starts_with(b"@@").then_some(ranges_end + 2)?;
    Some(end + usize::from(byte_at(text, end) == b' '))
}

/// Whether `line` opens a hunk that starts at the top of its file.
pub(super) fn opens_file(line: &[u8]) -> bool {
    matches!(line, [b'@', b'@', b' ', b'-', b'0' | b'1', b',' | b' ', ..])
}
