//! A message with its strings decoded, so that no rule needs to know how JSON can spell a character.
//!
//! The view is the whole line with each escape replaced by its character, and each string's own quotes
//! by [`WALL`]. One scan then covers a megabyte of text and ten thousand small values alike.

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x64};

use crate::redact::bytes::WALL;
use crate::wire::json::{decode_escape, escaped_bytes, first_block};

/// Buffers that have grown past this are given back after use.
const KEPT_CAPACITY: usize = 4 << 20;

#[derive(Clone, Default)]
pub(in crate::redact) struct View {
    /// Only grows, so that it is not zeroed for each message.
    buffer: Vec<u8>,
    length: usize,
    /// Matching positions in the view and in the line, about one for each block.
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
        let (mut ahead, mut in_view, mut in_line) = (&self.landmarks[..], 0, 0);
        move |target| {
            while let [(view, line), rest @ ..] = ahead
                && *view as usize <= target
            {
                (ahead, in_view, in_line) = (rest, *view as usize, *line as usize);
            }
            while in_view < target {
                let plain = &line[in_line..in_line + (target - in_view)];
                let (read, written) = match plain.iter().position(|&byte| byte == b'\\') {
                    Some(0) => write_escape(&line[in_line..], &mut [0; 4]),
                    Some(length) => (length, length),
                    None => (plain.len(), plain.len()),
                };
                in_line += read;
                in_view += written;
            }
            in_line
        }
    }
}

#[inline(always)]
fn decode<S: Simd>(simd: S, line: &[u8], out: &mut [u8], landmarks: &mut Vec<(u32, u32)>) -> usize {
    let (mut read, mut written) = (0, 0);
    while read < line.len() {
        landmarks.push((written as u32, read as u32));
        let rest = &line[read..];
        let block = first_block(simd, rest);
        let length = rest.len().min(64);
        let backslashes = block.simd_eq(b'\\').to_bitmask();
        let quotes = block.simd_eq(b'"');
        // A 0xFF byte of invalid UTF-8 must not be mistaken for `WALL`.
        let mut decoded = block.min(WALL - 1);
        if backslashes == 0 {
            quotes.select(u8x64::splat(simd, WALL), decoded).store_slice(&mut out[written..written + 64]);
            read += length;
            written += length;
            continue;
        }
        // Each block starts between characters, so nothing carries over.
        let escaped = escaped_bytes(backslashes, &mut false);
        let escaping = backslashes & !escaped;
        let is_escaped = mask8x64::from_bitmask(simd, escaped);
        decoded = (quotes & !is_escaped).select(u8x64::splat(simd, WALL), decoded);
        let mut simple = quotes.to_bitmask() | backslashes | block.simd_eq(b'/').to_bitmask();
        for (letter, character) in [(b'n', b'\n'), (b't', b'\t'), (b'r', b'\r')] {
            let found = block.simd_eq(letter);
            simple |= found.to_bitmask();
            decoded = (found & is_escaped).select(u8x64::splat(simd, character), decoded);
        }
        decoded
            .compress(mask8x64::from_bitmask(simd, !escaping))
            .store_slice(&mut out[written..written + 64]);

        let unusual = escaping & !(simple >> 1);
        if unusual == 0 {
            read += length;
            written += length - escaping.count_ones() as usize;
            continue;
        }
        let usual = unusual.trailing_zeros() as usize;
        read += usual;
        written += usual - (escaping & !(u64::MAX << usual)).count_ones() as usize;
        while line.get(read) == Some(&b'\\') {
            let (taken, given) = write_escape(&line[read..], &mut out[written..]);
            read += taken;
            written += given;
        }
    }
    written
}

/// Writes the character of the escape that opens `text`. Returns the bytes read and written.
#[inline(always)]
fn write_escape(text: &[u8], out: &mut [u8]) -> (usize, usize) {
    let (character, read) = decode_escape(text);
    (read, character.encode_utf8(out).len())
}
