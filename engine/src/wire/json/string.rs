//! JSON strings: finding their end, 64 bytes at a time, and decoding them.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

/// Keys and most values end within this many words of eight bytes, where setting up vectors would not pay.
const SHORT: usize = 16;

/// A string that was found to be well formed.
pub(super) struct Checked {
    /// The position after the closing quote.
    pub end: usize,
    /// Whether it spells a surrogate, which may then be unpaired.
    pub has_surrogate: bool,
    /// False only if it has none.
    pub may_have_escapes: bool,
}

/// Checks the string whose opening quote is at `start`.
#[inline(always)]
pub(super) fn check(text: &[u8], start: usize) -> Option<Checked> {
    let body = text.get(start + 1..)?;
    match first_special(body) {
        Some(length) if body[length] == b'"' => {
            Some(Checked { end: start + length + 2, has_surrogate: false, may_have_escapes: false })
        }
        _ => check_long(text, start + 1),
    }
}

/// Where the first quote, backslash or control byte is, if that is within [`SHORT`] words.
#[inline(always)]
fn first_special(body: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // A byte's high bit is set if it is below the limit. A borrow can only mark bytes after the first that is.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = body[..body.len().min(8 * SHORT)].as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let special = equal(word, b'"') | equal(word, b'\\') | below(word, b' ');
        if special != 0 {
            return Some(8 * index + special.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + tail.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?)
}

#[inline(never)]
fn check_long(text: &[u8], at: usize) -> Option<Checked> {
    dispatch!(Level::new(), simd => check_blocks(simd, text, at))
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
            return Some(Checked { end, has_surrogate, may_have_escapes: true });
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
