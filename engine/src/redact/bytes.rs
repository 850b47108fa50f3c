//! Classes of bytes, and where words begin.

/// Replaces the quotes around a message's own strings once they are decoded, so that no rule mistakes them for quotes
/// inside a string. UTF-8 never holds this byte.
pub(super) const WALL: u8 = 0xFF;

/// `text` as the rules read it if it is no decoded message, so that a byte which equals [`WALL`] is ordinary data.
pub(super) fn without_walls(text: &[u8]) -> Vec<u8> {
    text.iter().map(|&byte| byte.min(WALL - 1)).collect()
}

/// A table of whether each byte is one of `bytes`.
pub(super) const fn only(mut bytes: &[u8]) -> [bool; 256] {
    let mut table = [false; 256];
    while let [byte, rest @ ..] = bytes {
        (table[*byte as usize], bytes) = (true, rest);
    }
    table
}

/// The same for letters, digits and these bytes `also`.
pub(super) const fn class(also: &[u8]) -> [bool; 256] {
    let (mut table, mut at) = (only(also), 0);
    while at < 128 {
        table[at] |= (at as u8).is_ascii_alphanumeric();
        at += 1;
    }
    table
}

/// Whether it can stand early in a credential.
#[inline(always)]
pub(super) fn is_token(byte: u8) -> bool {
    static TOKEN: [bool; 256] = class(b"_-./+~:$");
    TOKEN[usize::from(byte)]
}

/// Whether it can be part of a variable's, header's or flag's name.
#[inline(always)]
pub(super) fn is_name(byte: u8) -> bool {
    static NAME: [bool; 256] = class(b"_-.");
    NAME[usize::from(byte)]
}

/// Whether it can be part of a list of SQL's column names.
#[inline(always)]
pub(super) fn is_in_list(byte: u8) -> bool {
    static LIST: [bool; 256] = class(b"_-., `\"");
    LIST[usize::from(byte)]
}

/// Whether it can be part of a generated value, padding aside.
#[inline(always)]
pub(super) fn is_value(byte: u8) -> bool {
    static VALUE: [bool; 256] = class(b"_-./+~%");
    VALUE[usize::from(byte)]
}

/// Whether it can be part of a value that was generated with symbols, or joined from several parts.
#[inline(always)]
pub(super) const fn is_symbolic(byte: u8) -> bool {
    static SYMBOLIC: [bool; 256] = class(b"_-./+~%=:|!@#$^&*?");
    SYMBOLIC[byte as usize]
}

#[inline(always)]
pub(super) fn is_base64(byte: u8) -> bool {
    static BASE64: [bool; 256] = class(b"+/");
    BASE64[usize::from(byte)]
}

#[inline(always)]
pub(super) fn is_alnum(byte: u8) -> bool {
    static ALNUM: [bool; 256] = class(b"");
    ALNUM[usize::from(byte)]
}

#[inline(always)]
pub(super) fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

/// The byte at `at`, or zero past the end.
#[inline(always)]
pub(super) fn byte_at(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

/// The byte before `at`, or zero at the start.
#[inline(always)]
pub(super) fn byte_before(text: &[u8], at: usize) -> u8 {
    byte_at(text, at.wrapping_sub(1))
}

/// The end of the run of at most `most` bytes that starts at `start`.
#[inline(always)]
pub(super) fn run(text: &[u8], start: usize, most: usize, within: impl Fn(u8) -> bool) -> usize {
    // Most runs are empty, and need no limit worked out.
    if most == 0 || !text.get(start).is_some_and(|&byte| within(byte)) {
        return start;
    }
    let (mut at, limit) = (start + 1, text.len().min(start.saturating_add(most)));
    while at < limit && within(text[at]) {
        at += 1;
    }
    at
}

/// The start of the run of at most `most` bytes that ends at `end`.
#[inline(always)]
pub(super) fn run_back(text: &[u8], end: usize, most: usize, within: impl Fn(u8) -> bool) -> usize {
    if most == 0 || !text.get(end.wrapping_sub(1)).is_some_and(|&byte| within(byte)) {
        return end;
    }
    let (mut at, floor) = (end - 1, end.saturating_sub(most));
    while at > floor && within(text[at - 1]) {
        at -= 1;
    }
    at
}

/// Whether `text` holds `word` at `at`, in either case.
#[inline(always)]
pub(super) fn holds(text: &[u8], at: usize, word: &str) -> bool {
    // For a constant word this comes to one comparison a byte, of which the first nearly always decides.
    let is_same = |found: u8, byte: u8| match byte.is_ascii_alphabetic() {
        true => found | 0x20 == byte | 0x20,
        false => found == byte,
    };
    word.bytes().next().is_none_or(|first| is_same(byte_at(text, at), first))
        && text
            .get(at..at + word.len())
            .is_some_and(|found| found.iter().zip(word.bytes()).all(|(&found, byte)| is_same(found, byte)))
}

/// Whether `word` is in `list`, in either case.
#[inline]
pub(super) fn is_among(word: &[u8], list: &[&str]) -> bool {
    let Some(first) = word.first().map(|first| first | 0x20) else { return list.contains(&"") };
    list.iter().any(|other| {
        other.len() == word.len()
            && other.as_bytes()[0] | 0x20 == first
            && word.eq_ignore_ascii_case(other.as_bytes())
    })
}

/// A long list of words, which turns most others away by their first letter and their length.
pub(super) struct Words {
    list: &'static [&'static str],
    /// For each first letter, a bit for each length.
    lengths: [u32; 32],
}

impl Words {
    pub const fn new(list: &'static [&'static str]) -> Self {
        let (mut lengths, mut rest) = ([0; 32], list);
        while let [word, others @ ..] = rest {
            lengths[word.as_bytes()[0] as usize % 32] |= 1 << (word.len() % 32);
            rest = others;
        }
        Self { list, lengths }
    }

    /// As [`is_among`].
    #[inline(always)]
    pub fn has(&self, word: &[u8]) -> bool {
        self.lengths[usize::from(byte_at(word, 0) % 32)] >> (word.len() % 32) & 1 == 1
            && is_among(word, self.list)
    }
}

/// Whether a word may begin at `at`: after punctuation, or after the end of an escape or a colour code.
pub(super) fn starts_word(text: &[u8], at: usize) -> bool {
    if !byte_before(text, at).is_ascii_alphanumeric() {
        return true;
    }
    let start = run_back(text, at, 6, |byte| byte.is_ascii_alphanumeric());
    after_glue(text, start) == at
}

/// Skips the end of an escape (`\n`, `\u003d`, `%3D`) or of a colour code that lies at `start`.
pub(super) fn after_glue(text: &[u8], start: usize) -> usize {
    let hex =
        |from: usize, count: usize| run(text, from, count, |byte| byte.is_ascii_hexdigit()) == from + count;
    match (byte_before(text, start), byte_at(text, start)) {
        (b'\\', b'n' | b'r' | b't') => start + 1,
        (b'\\', b'u') if hex(start + 1, 4) => start + 5,
        (b'%', _) if hex(start, 2) => start + 2,
        (b'[' | b';', b'0'..=b'9' | b'm') => {
            let last = run(text, start, 3, |byte| byte.is_ascii_digit());
            if byte_at(text, last) == b'm' { last + 1 } else { start }
        }
        _ => start,
    }
}
