//! A message with its strings decoded, so that no rule needs to know how JSON can spell a character.
//!
//! The view is the whole line with each escape replaced by its character, and each string's own quotes
//! by [`WALL`]. One scan then covers a megabyte of text and ten thousand small values alike.

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x16, u8x64};

use crate::redact::bytes::{WALL, run};
use crate::redact::search::{WIDTH, until};
use crate::wire::json::{decode_escape, escaped_bytes, first_block};

/// Buffers that have grown past this are given back after use.
const KEPT_CAPACITY: usize = 4 << 20;
const LANDMARK_SPACING: usize = 256;
/// What `\r`, `\t`, `\f` and `\n` stand for, by the letter's low nibble. `\b` has the same nibble as `\r`.
const CONTROLS: [u8; 16] = *b"\0\0\r\0\t\0\x0c\0\0\0\0\0\0\0\n\0";

#[derive(Clone, Default)]
pub(in crate::redact) struct View {
    /// Only grows, so that it is not zeroed for each message.
    buffer: Vec<u8>,
    length: usize,
    /// Matching positions in the view and in the line, about [`LANDMARK_SPACING`] apart.
    landmarks: Vec<(u32, u32)>,
}

impl View {
    /// Decodes a line that [`Document::parse`](crate::wire::json::Document::parse) accepted.
    pub fn decode(&mut self, line: &[u8]) {
        if self.buffer.len() < line.len() + 64 {
            self.buffer = vec![0; (line.len() + 64).next_multiple_of(4096)];
        }
        self.landmarks.clear();
        self.length =
            dispatch!(Level::new(), simd => decode(simd, line, &mut self.buffer, &mut self.landmarks));
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn release(&mut self) {
        if self.buffer.len() > KEPT_CAPACITY {
            *self = Self::default();
        }
    }

    /// Turns positions in the view, given in order, into positions in `line`.
    pub fn locator<'a>(&'a self, line: &'a [u8]) -> impl FnMut(usize) -> usize + 'a {
        // The line has no escape from `in_line` to `plain_to`.
        let (mut ahead, mut in_view, mut in_line, mut plain_to) = (&self.landmarks[..], 0, 0, 0);
        move |target| {
            while let [(view, line), rest @ ..] = ahead
                && *view as usize <= target
            {
                (ahead, in_view, in_line) = (rest, *view as usize, *line as usize);
            }
            while in_view < target {
                let (read, written) = match line[in_line..] {
                    _ if in_line < plain_to => {
                        let plain = (plain_to - in_line).min(target - in_view);
                        (plain, plain)
                    }
                    [b'\\', b'u', ..] => write_escape(&line[in_line..], &mut [0; 4]),
                    [b'\\', ..] => (2, 1),
                    _ => {
                        // For a near escape, a search would take longer.
                        let near = run(line, in_line, WIDTH / 2, |byte| byte != b'\\');
                        let reach = if near - in_line == WIDTH / 2 { LANDMARK_SPACING } else { 0 };
                        plain_to = until(line, near, reach, [b'\\']);
                        continue;
                    }
                };
                (in_line, in_view) = (in_line + read, in_view + written);
            }
            in_line
        }
    }
}

#[inline(always)]
fn decode<S: Simd>(simd: S, line: &[u8], out: &mut [u8], landmarks: &mut Vec<(u32, u32)>) -> usize {
    let (mut read, mut written) = (0, 0);
    // Whether the last block ended in the backslash of an escape, and a bit for each recent block that had any.
    let (mut carry, mut recent) = (false, 0_u8);
    let mut next_landmark = 0;
    while read < line.len() {
        if read >= next_landmark {
            landmarks.push((written as u32, (read - usize::from(carry)) as u32));
            next_landmark = read + LANDMARK_SPACING;
        }
        let block = first_block(simd, &line[read..]);
        let backslashes = block.simd_eq(b'\\').to_bitmask();
        // A 0xFF byte of invalid UTF-8 must not be mistaken for `WALL`.
        let decoded = block.simd_eq(b'"').select(u8x64::splat(simd, WALL), block.min(WALL - 1));
        // In text with lines, whether one block has an escape cannot be predicted. Whether eight have can.
        recent = recent << 1 | u8::from(backslashes != 0);
        if recent == 0 {
            decoded.store_slice(&mut out[written..written + 64]);
            (read, written) = (read + 64, written + 64);
            continue;
        }
        let escaped = escaped_bytes(backslashes, &mut carry);
        let escaping = backslashes & !escaped;
        // After a backslash a mark stands for itself, and a letter for a control character.
        let controls =
            u8x64::block_splat(u8x16::from_slice(simd, &CONTROLS)).swizzle_dyn_within_blocks(block & 0x0F);
        let meaning = block.simd_lt(b'a').select(block, controls);
        let decoded = mask8x64::from_bitmask(simd, escaped).select(meaning, decoded);
        // One register at a time: for a wider vector, AVX2's `compress` takes branches that cannot be predicted.
        let (mut end, width) = (written, S::u8s::LEN);
        for (number, part) in decoded.as_slice().chunks_exact(width).enumerate() {
            let kept = !escaping >> (number * width) & u64::MAX >> (64 - width);
            let part = S::u8s::from_slice(simd, part).compress(S::mask8s::from_bitmask(simd, kept));
            part.store_slice(&mut out[end..end + width]);
            end += kept.count_ones() as usize;
        }

        let unusual = escaped & (block.simd_eq(b'u') | block.simd_eq(b'b')).to_bitmask();
        if unusual == 0 {
            (read, written) = (read + 64, end);
            continue;
        }
        let letter = unusual.trailing_zeros() as usize;
        written += letter - (escaping & !(u64::MAX << letter)).count_ones() as usize;
        (read, carry) = (read + letter - 1, false);
        while line.get(read) == Some(&b'\\') {
            let (taken, given) = write_escape(&line[read..], &mut out[written..]);
            read += taken;
            written += given;
        }
    }
    // The last block's padding was written too.
    written - (read - line.len())
}

/// Writes the character of the escape that opens `text`. Returns the bytes read and written.
#[inline(always)]
fn write_escape(text: &[u8], out: &mut [u8]) -> (usize, usize) {
    let (character, read) = decode_escape(text);
    (read, character.encode_utf8(out).len())
}
