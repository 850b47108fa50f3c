//! A view of a text without the bytes that a reader would not see: a terminal's escapes, and the NULs between the
//! letters of UTF-16 or UTF-32 that was read as UTF-8. Either may be real, or spelled in a nested string.

use std::ops::Range;

use super::bytes::{byte_at, holds, run};
use super::search::until;

const BELL: u8 = 0x07;
const ESCAPE: u8 = 0x1B;

/// The length of the escape or NUL that starts at `at`, or zero.
#[inline]
pub(super) fn unseen_length(text: &[u8], at: usize) -> usize {
    match control(text, at) {
        Some((ESCAPE, length)) => sequence_end(text, at + length).map_or(0, |end| end - at),
        // A NUL with no other beside it is a separator, as in `/proc/self/environ`.
        Some((_, length)) => {
            let is_nul = |at: usize| control(text, at) == Some((0, length));
            let is_near = |gap: &usize| is_nul(at + length + gap) || is_nul(at.wrapping_sub(length + gap));
            if [1, 0].iter().any(is_near) { length } else { 0 }
        }
        None => 0,
    }
}

/// The end of the sequence (ECMA-48) whose escape character stands before `opener`.
#[inline]
fn sequence_end(text: &[u8], opener: usize) -> Option<usize> {
    let ends_in_letter = |last: usize| byte_at(text, last).is_ascii_alphabetic().then_some(last + 1);
    match text[opener..] {
        [b'[', ..] => {
            let parameters = run(text, opener + 1, 48, |byte| matches!(byte, b'0'..=b'?'));
            ends_in_letter(run(text, parameters, 1, |byte| matches!(byte, b' ' | b'!')))
        }
        [b'(', ..] => ends_in_letter(opener + 1),
        [b'7' | b'8' | b'=' | b'>' | b'M', ..] => Some(opener + 1),
        // Only the end of a hyperlink. Its start holds an address, which must be read like any text.
        [b']', b'8', b';', b';', BELL, ..] => Some(opener + 5),
        [b']', b'8', b';', b';', ESCAPE, b'\\', ..] => Some(opener + 6),
        _ => None,
    }
}

/// The escape character or NUL at `at`, and the length of its spelling.
#[inline]
fn control(text: &[u8], at: usize) -> Option<(u8, usize)> {
    match *text.get(at)? {
        byte @ (0 | ESCAPE) => Some((byte, 1)),
        b'\\' => {
            let code = run(text, at, 4, |byte| byte == b'\\');
            let spellings = [("u001b", ESCAPE), ("x1b", ESCAPE), ("033", ESCAPE), ("u0000", 0), ("x00", 0)];
            let (spelling, byte) = spellings.into_iter().find(|spelling| holds(text, code, spelling.0))?;
            Some((byte, code + spelling.len() - at))
        }
        _ => None,
    }
}

/// The stretches of `text` that a reader sees, in order.
fn seen(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at;
        while at < text.len() {
            at = until(text, at, usize::MAX, [0, ESCAPE, b'\\']);
            let (end, length) = (at, unseen_length(text, at));
            at = text.len().min(at + length.max(1));
            if length > 0 {
                return Some(start..end);
            }
        }
        (start < at).then_some(start..at)
    })
}

pub(super) fn strip(text: &[u8]) -> Vec<u8> {
    let mut stripped = Vec::with_capacity(text.len());
    seen(text).for_each(|stretch| stripped.extend_from_slice(&text[stretch]));
    stripped
}

/// Turns positions of bytes in the stripped text into their positions in `text`.
pub(super) fn locate(text: &[u8], mut positions: Vec<&mut usize>) {
    positions.sort_by_key(|position| **position);
    let (mut stretches, mut stretch, mut passed) = (seen(text), 0..0, 0);
    for position in positions {
        while *position >= passed + stretch.len()
            && let Some(next) = stretches.next()
        {
            passed += std::mem::replace(&mut stretch, next).len();
        }
        *position = stretch.start + *position - passed;
    }
}
