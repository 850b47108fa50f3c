//! JSON strings: finding their end, 64 bytes at a time, and decoding them.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

/// Keys and most values end within this many bytes, where setting up vectors would not pay.
const SHORT: usize = 24;

/// A string that was found to be well formed.
pub(super) struct Checked {
    /// The position after the closing quote.
    pub end: usize,
    /// Whether it spells a surrogate, which may then be unpaired.
    pub has_surrogate: bool,
}

/// Checks the string whose opening quote is at `start`.
#[inline]
pub(super) fn check(text: &[u8], start: usize) -> Option<Checked> {
    let body = text.get(start + 1..)?;
    let special = |&byte: &u8| byte == b'"' || byte == b'\\' || byte < b' ';
    match body.iter().take(SHORT).position(special) {
        Some(length) if body[length] == b'"' => {
            Some(Checked { end: start + length + 2, has_surrogate: false })
        }
        _ => dispatch!(Level::new(), simd => check_blocks(simd, text, start + 1)),
    }
}

#[inline(always)]
fn check_blocks<S: Simd>(simd: S, text: &[u8], mut at: usize) -> Option<Checked> {
    let mut has_surrogate = false;
    let mut carry = false;
    loop {
        // The padding is a control byte, so a string that is never closed fails below.
        let block = first_block(simd, &text[at..]);
        let quotes = block.simd_eq(b'"').to_bitmask();
        let backslashes = block.simd_eq(b'\\').to_bitmask();
        let escaped = escaped_bytes(backslashes, &mut carry);
        let closing = quotes & !escaped;
        let inside = closing.wrapping_sub(1) & !closing;
        if block.simd_lt(b' ').to_bitmask() & inside != 0 {
            return None;
        }
        let common = quotes | backslashes | block.simd_eq(b'n').to_bitmask();
        let mut unusual = escaped & inside & !common;
        while unusual != 0 {
            let letter = at + unusual.trailing_zeros() as usize;
            unusual &= unusual - 1;
            match text[letter] {
                b't' | b'r' | b'/' | b'b' | b'f' => {}
                b'u' => has_surrogate |= (0xD800..0xE000).contains(&code_unit(text, letter + 1)?),
                _ => return None,
            }
        }
        if closing != 0 {
            let end = at + closing.trailing_zeros() as usize + 1;
            return Some(Checked { end, has_surrogate });
        }
        at += 64;
    }
}

/// The first 64 bytes of `text`, padded with NULs.
#[inline(always)]
pub(crate) fn first_block<S: Simd>(simd: S, text: &[u8]) -> u8x64<S> {
    match text.first_chunk::<64>() {
        Some(bytes) => u8x64::from_slice(simd, bytes),
        None => {
            let mut padded = [0; 64];
            padded[..text.len()].copy_from_slice(text);
            u8x64::from_slice(simd, &padded)
        }
    }
}

/// The bytes of a block that follow an odd run of backslashes. `carry` links one block to the next.
#[inline(always)]
pub(crate) fn escaped_bytes(backslashes: u64, carry: &mut bool) -> u64 {
    const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let carried = u64::from(*carry);
    let starts = backslashes & !carried;
    // The subtraction borrows along each run, which flips the alternating pattern for the runs that
    // begin on an odd bit. What is left marks each escaping backslash and the end of each odd run.
    let marks = (((starts << 1) | ODD).wrapping_sub(starts)) ^ ODD;
    *carry = (marks & backslashes) >> 63 != 0;
    marks ^ (backslashes | carried)
}

/// The value of the four hexadecimal digits at `at`.
#[inline(always)]
fn code_unit(text: &[u8], at: usize) -> Option<u16> {
    static DIGITS: [u8; 256] = {
        let (mut digits, mut byte) = ([u8::MAX; 256], 0);
        while byte < 128 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                digits[byte] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    let [a, b, c, d] = text.get(at..)?.first_chunk()?.map(|byte| u16::from(DIGITS[usize::from(byte)]));
    (a | b | c | d < 16).then_some(a << 12 | b << 8 | c << 4 | d)
}

/// Decodes what stands between a string's quotes, as JavaScript and Python would show it: invalid
/// UTF-8 and unpaired surrogates become U+FFFD.
pub fn unescape(body: &[u8]) -> Cow<'_, str> {
    if memchr::memchr(b'\\', body).is_none() {
        // The check alone is several times faster than the lossy conversion.
        return simdutf8::basic::from_utf8(body)
            .map_or_else(|_| String::from_utf8_lossy(body), Cow::Borrowed);
    }
    let mut decoded = Vec::with_capacity(body.len());
    let mut rest = body;
    while let Some(at) = memchr::memchr(b'\\', rest) {
        decoded.extend_from_slice(&rest[..at]);
        let (character, length) = decode_escape(&rest[at..]);
        decoded.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[at + length..];
    }
    decoded.extend_from_slice(rest);
    Cow::Owned(String::from_utf8_lossy(&decoded).into_owned())
}

/// The character spelled by the escape that opens `text`, and the length of that escape.
#[inline(always)]
pub(crate) fn decode_escape(text: &[u8]) -> (char, usize) {
    let character = match text.get(1) {
        Some(b'u') if let Some(unit) = code_unit(text, 2) => {
            return char::from_u32(unit.into())
                .map_or_else(|| decode_surrogate(unit, &text[6..]), |whole| (whole, 6));
        }
        Some(b'n') => '\n',
        Some(b't') => '\t',
        Some(b'r') => '\r',
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(&plain @ (b'"' | b'\\' | b'/')) => char::from(plain),
        _ => return ('\\', 1),
    };
    (character, 2)
}

/// The same for an escape that spells the surrogate `first`, whose partner may open `rest`.
#[cold]
fn decode_surrogate(first: u16, rest: &[u8]) -> (char, usize) {
    let second = rest.strip_prefix(b"\\u").and_then(|digits| code_unit(digits, 0));
    match char::decode_utf16([first].into_iter().chain(second)).next() {
        Some(Ok(character)) => (character, 12),
        _ => (char::REPLACEMENT_CHARACTER, 6),
    }
}

/// `text` as a JSON string, quotes included.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
