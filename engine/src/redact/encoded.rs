//! Text in base64: a whole string that is a file, or a value in the middle of another text.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use super::bytes::{WALL, byte_at, byte_before, is_base64, run};
use super::lines::{Gutter, break_length};

/// Encoders wrap at 60, 64 or 76 characters. Shorter lines are a list of words.
const WRAPPED_LINE: usize = 60;
/// How much base64 is decoded to tell text from other data.
const SAMPLE: usize = 256;

/// Whether a string is base64 throughout, on one line or several.
pub(super) fn is_encoded(string: &[u8]) -> bool {
    let body = string.trim_ascii_end();
    let body = body.strip_suffix(b"==").or(body.strip_suffix(b"=")).unwrap_or(body);
    let line = body.iter().position(|&byte| !is_base64(byte)).unwrap_or(body.len());
    line == body.len()
        || line >= WRAPPED_LINE && body.iter().all(|&byte| is_base64(byte) || matches!(byte, b'\r' | b'\n'))
}

/// How a file's characters are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// UTF-8, or any other in which ASCII is itself, such as Latin-1.
    Bytes,
    /// UTF-16 or UTF-32, by the bytes in a unit.
    Wide { width: usize, is_big_endian: bool },
}

impl Encoding {
    /// The encoding of the text that opens with `sample`. `None` if it is no text.
    fn of(sample: &[u8]) -> Option<Self> {
        let wide = |width, is_big_endian| Some(Self::Wide { width, is_big_endian });
        let is_control = |byte: &&u8| matches!(byte, 0..=6 | 14..=26 | 28..=31);
        let is_wide = |width: usize, low: usize| {
            let is_ascii = |unit: &&[u8]| {
                !is_control(&&unit[low]) && unit.iter().filter(|&&byte| byte == 0).count() == width - 1
            };
            2 * sample.chunks_exact(width).filter(is_ascii).count() > sample.len() / width
        };
        match sample {
            // A PDF can be all text, but it stores byte offsets, which a marker of another length would spoil.
            [b'%', b'P', b'D', b'F', b'-', ..] => None,
            [0xFF, 0xFE, 0, 0, ..] => wide(4, false),
            [0, 0, 0xFE, 0xFF, ..] => wide(4, true),
            [0xFF, 0xFE, ..] => wide(2, false),
            [0xFE, 0xFF, ..] => wide(2, true),
            // One byte in ten of compressed or random data is a control character.
            _ if 32 * sample.iter().filter(is_control).count() <= sample.len() => Some(Self::Bytes),
            _ => [(4, 0), (4, 3), (2, 0), (2, 1)]
                .into_iter()
                .find(|&(width, low)| sample.contains(&0) && is_wide(width, low))
                .or_else(|| Some((2, low_byte_of_utf16(sample)?)))
                .and_then(|(width, low)| wide(width, low > 0)),
        }
    }

    /// `bytes` as the rules read them.
    fn decode(self, bytes: Vec<u8>) -> Vec<u8> {
        let Self::Wide { width, is_big_endian } = self else { return bytes };
        let push = |unit: u32, &byte: &u8| unit << 8 | u32::from(byte);
        let units = bytes.chunks_exact(width).map(|unit| match is_big_endian {
            true => unit.iter().fold(0, push),
            false => unit.iter().rev().fold(0, push),
        });
        let text: String = match width {
            2 => String::from_utf16_lossy(&units.map(|unit| unit as u16).collect::<Vec<_>>()),
            _ => units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect(),
        };
        text.into_bytes()
    }

    /// `text` in this encoding.
    pub fn encode(self, text: &[u8]) -> Vec<u8> {
        let Self::Wide { width, is_big_endian } = self else { return text.to_vec() };
        let text = String::from_utf8_lossy(text);
        let units: Vec<u32> = match width {
            2 => text.encode_utf16().map(u32::from).collect(),
            _ => text.chars().map(u32::from).collect(),
        };
        let shift = move |place: usize| 8 * if is_big_endian { width - 1 - place } else { place };
        units.into_iter().flat_map(|unit| (0..width).map(move |place| (unit >> shift(place)) as u8)).collect()
    }

    pub fn encode_in_base64(self, text: &[u8]) -> Vec<u8> {
        STANDARD.encode(self.encode(text)).into_bytes()
    }
}

/// Which byte of each pair is the low one, if `sample` is UTF-16 in any script. One unit in eight of other data is a
/// control character, a surrogate or for private use.
fn low_byte_of_utf16(sample: &[u8]) -> Option<usize> {
    let units =
        |low: usize| sample.chunks_exact(2).map(move |pair| u16::from_le_bytes([pair[low], pair[1 - low]]));
    let is_text = |&low: &usize| {
        sample.len() >= 96 && units(low).all(|unit| !matches!(unit, 0..=8 | 14..=26 | 0xD800..=0xF8FF))
    };
    [0, 1].into_iter().filter(is_text).max_by_key(|&low| units(low).filter(|&unit| unit < 0x80).count())
}

/// `text` in each encoding that a redacted file may have.
pub(crate) fn in_each_encoding(text: &[u8]) -> [Vec<u8>; 3] {
    // Without the last character's zeros, which leaves what both byte orders have in common.
    [1, 2, 4].map(|width| text.iter().map(|&byte| [byte]).collect::<Vec<_>>().join(&[0; 3][..width - 1]))
}

/// The text that a string of base64 holds, and how it was written.
pub(super) fn decode_file(string: &[u8]) -> Option<(Vec<u8>, Encoding)> {
    let opening = run(string, 0, SAMPLE, is_base64);
    if opening < WRAPPED_LINE && !matches!(byte_at(string, opening), 0 | b'=' | b'\r' | b'\n') {
        return None;
    }
    let decode = || {
        STANDARD_PAD_INDIFFERENT.decode(string).ok().or_else(|| {
            let joined =
                || string.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>();
            is_encoded(string).then(|| STANDARD_PAD_INDIFFERENT.decode(joined()).ok())?
        })
    };
    // A long string is most often an image, so its start is decoded first.
    let (length, mut sample) = (opening / 4 * 3, [0; SAMPLE]);
    let short = if string.len() <= SAMPLE { Some(decode()?) } else { None };
    let encoding = Encoding::of(match &short {
        Some(decoded) => decoded.get(..length)?,
        None => {
            STANDARD.decode_slice(&string[..opening / 4 * 4], &mut sample).map(|_| &sample[..length]).ok()?
        }
    })?;
    let decoded = short.or_else(decode)?;
    // A short word or id decodes to bytes of any value, of which a text has few outside ASCII.
    let is_chance = length < 48
        && encoding == Encoding::Bytes
        && 4 * decoded.iter().filter(|byte| !byte.is_ascii()).count() > decoded.len()
        && str::from_utf8(&decoded).is_err();
    (!is_chance).then(|| (encoding.decode(decoded), encoding))
}

/// For each place in a group of four characters, those that leave the top bit of a decoded byte clear.
static KEEPS_ASCII: [u8; 256] = {
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut table, mut value) = ([0; 256], 0);
    while value < 64 {
        table[alphabet[value] as usize] =
            (value & 32 == 0) as u8 | ((value & 8 == 0) as u8) << 1 | ((value & 2 == 0) as u8) << 2;
        value += 1;
    }
    table
};

/// Whether the base64 at `at` opens with a byte order mark, or soon has nine bytes of ASCII. This turns away nearly every
/// long word.
#[inline(always)]
pub(super) fn opens_with_text(text: &[u8], at: usize) -> bool {
    let is_ascii = |at: usize| {
        text[at..].first_chunk::<12>().is_some_and(|twelve| {
            let keeps = |place: usize| KEEPS_ASCII[usize::from(twelve[place])] >> (place % 4);
            [0, 1, 2, 4, 5, 6, 8, 9, 10].into_iter().fold(1, |all, place| all & keeps(place)) == 1
        })
    };
    // A text that has other characters at its start still opens with a comment's mark, a capital or a bracket.
    let may_follow = || matches!(text[at], b'I'..=b'W' | b'e') && is_base64(byte_at(text, at + 32));
    let later = || (at + 12..run(text, at, SAMPLE, is_base64)).step_by(8);
    is_ascii(at)
        || matches!(text[at..], [b'/', b'/', ..] | [b'7', b'7', b'u', b'/', ..])
        || may_follow() && later().any(is_ascii)
}

/// The value that starts at `start` in a longer text, with the lines that it was wrapped onto, and its decoded text.
pub(super) fn decode_value(text: &[u8], start: usize) -> (Range<usize>, Option<Vec<u8>>) {
    let word_end = |start: usize| run(text, run(text, start, usize::MAX, is_base64), 2, |byte| byte == b'=');
    let mut line = start..word_end(start);
    let width = line.len();
    let mut joined = Cow::Borrowed(&text[line.clone()]);
    let gutter = (width >= WRAPPED_LINE && width % 4 == 0).then(|| Gutter::before(text, start));
    loop {
        let is_full = line.len() == width && text[line.end - 1] != b'=';
        let next = gutter.filter(|_| is_full).and_then(|gutter| gutter.next_line(text, line.end));
        let fills_line = |next: &Range<usize>| {
            (1..=width).contains(&next.len())
                && next.len().is_multiple_of(4)
                && (break_length(text, next.end) > 0 || matches!(byte_at(text, next.end), 0 | b'"' | WALL))
        };
        match next.map(|next| next..word_end(next)).filter(fills_line) {
            Some(next) => line = next,
            None => break,
        }
        joined.to_mut().extend_from_slice(&text[line.clone()]);
    }
    // A whole string is a file, which keeps all but its secrets.
    let after = run(text, line.end, 2, |byte| byte.is_ascii_whitespace());
    let is_file = byte_before(text, start) == WALL && byte_at(text, after) == WALL;
    (start..line.end, (!is_file).then(|| decode_file(&joined)).flatten().map(|(decoded, _)| decoded))
}

/// The printable text that a short value is the base64 of.
pub(super) fn decode_word<'a>(value: &[u8], buffer: &'a mut [u8; 96]) -> Option<&'a [u8]> {
    if value.len() < 8 || !value.len().is_multiple_of(4) || KEEPS_ASCII[usize::from(value[0])] & 1 == 0 {
        return None;
    }
    let length = STANDARD.decode_slice(value, buffer).ok()?;
    let word = buffer[..length].trim_ascii_end();
    word.iter().all(|byte| matches!(byte, b' '..=b'~')).then_some(word)
}
