//! Searches for the nearest of a few bytes, sixteen at a time.
//!
//! Most end within a line, and `memchr` takes longer than that to start. These use only the vectors that every processor
//! of the platform has, so they are inlined, and nothing is chosen at run time.

use fearless_simd::{Level, dispatch, prelude::*, u8x16};

pub(super) const WIDTH: usize = 16;

/// The bytes from `start`, with NULs for those outside the text. It may have wrapped around below zero.
#[inline(always)]
pub(super) fn window(text: &[u8], start: usize) -> [u8; WIDTH] {
    text.get(start..).and_then(<[u8]>::first_chunk).copied().unwrap_or_else(|| padded(text, start))
}

#[cold]
fn padded(text: &[u8], start: usize) -> [u8; WIDTH] {
    std::array::from_fn(|place| text.get(start.wrapping_add(place)).copied().unwrap_or(0))
}

/// A bit for each byte of `window` that is one of `marks`.
#[inline(always)]
pub(super) fn among<const N: usize>(window: [u8; WIDTH], marks: [u8; N]) -> u16 {
    #[inline(always)]
    fn compare<S: Simd, const N: usize>(simd: S, window: [u8; WIDTH], marks: [u8; N]) -> u16 {
        let bytes = u8x16::from_slice(simd, &window);
        let mut found = bytes.simd_eq(marks[0]);
        for &mark in &marks[1..] {
            found |= bytes.simd_eq(mark);
        }
        found.to_bitmask() as u16
    }
    dispatch!(Level::baseline(), simd => compare(simd, window, marks))
}

/// A bit for each byte of `window` that is a small letter.
#[inline(always)]
pub(super) fn small_letters(window: [u8; WIDTH]) -> u16 {
    dispatch!(Level::baseline(), simd => (u8x16::from_slice(simd, &window) - b'a').simd_lt(26).to_bitmask() as u16)
}

/// The first of `marks` from `start`, or else the end of the text or of `most` bytes.
#[inline(always)]
pub(super) fn until<const N: usize>(text: &[u8], start: usize, most: usize, marks: [u8; N]) -> usize {
    let (mut at, limit) = (start, text.len().min(start.saturating_add(most)));
    while at < limit {
        match among(window(text, at), marks) {
            0 => at += WIDTH,
            found => return limit.min(at + found.trailing_zeros() as usize),
        }
    }
    limit.max(start)
}

/// The place after the last of `marks` before `end`, or else the start of the text or of `most` bytes.
#[inline(always)]
pub(super) fn until_back<const N: usize>(text: &[u8], end: usize, most: usize, marks: [u8; N]) -> usize {
    let floor = end.saturating_sub(most);
    after_last(floor, end, |start| among(window(text, start), marks)).unwrap_or(floor)
}

/// The place after the last byte from `floor` to `end` that has a bit in the `mask` of its window.
#[inline(always)]
pub(super) fn after_last(floor: usize, mut end: usize, mask: impl Fn(usize) -> u16) -> Option<usize> {
    while end > floor {
        match mask(end.wrapping_sub(WIDTH)) {
            0 => end = end.saturating_sub(WIDTH),
            found => {
                return Some(end.saturating_sub(found.leading_zeros() as usize)).filter(|&at| at > floor);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::bytes::{run, run_back};

    #[test]
    fn a_search_ends_where_a_run_of_other_bytes_does() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = vec![b'a'; rng.usize(..50)];
            text.iter_mut().filter(|_| rng.u8(..20) == 0).for_each(|byte| *byte = 0);
            let (at, most) = (rng.usize(..=text.len()), rng.usize(..60));
            assert_eq!(until(&text, at, most, [b'\n', 0]), run(&text, at, most, |byte| byte != 0));
            assert_eq!(until_back(&text, at, most, [b'\n', 0]), run_back(&text, at, most, |byte| byte != 0));
        }
    }
}
