//! Where a named value ends, and whether it is a secret or only code, a reference or a placeholder.

use std::ops::Range;

use super::names::Strength;
use super::phrases::{has_both_quotes, has_grammar, is_caption, is_phrase, mentions_password};
use crate::redact::bytes::{
    WALL, Words, byte_at, holds, is_alnum, is_among, is_name, is_symbolic, is_value, run, run_back,
};
use crate::redact::encoded::decode_word;
use crate::redact::randomness::{is_filler, is_scrambled, looks_random, reads_as_words};

/// The longest value that is hidden whole. Of a longer one only the start is hidden, which makes it unusable.
const MAX_VALUE: usize = 16 * 1024;
/// A longer value is judged by its start.
const SAMPLE: usize = 96;

#[rustfmt::skip]
static STAND_INS: Words = Words::new(&[
    "username", "credentials", "password", "passwd", "pass", "pwd", "pw", "secret", "token", "key", "apikey",
    "none", "null", "nil", "true", "false", "undefined", "empty", "string", "str", "text", "bytes", "bool",
    "boolean", "required", "optional", "hidden", "masked", "value", "todo", "unknown", "default", "test", "foo",
    "bar", "baz", "any", "object", "number", "function",
]);
const STAND_IN_PARTS: &[&str] =
    &["your", "example", "placeholder", "redacted", "changeme", "dummy", "xxx", "***", "..."];

/// How a value is written, which says whether plain words could be a program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// Where only data stands: an environment file, a flag, a query, an element or a JSON member.
    Data,
    /// In quotes.
    Quoted,
    /// Bare, and last on its line, as in YAML or INI.
    Line,
    /// Bare, with more to follow.
    Inline,
}

/// The end of the generated value that starts at `start`.
#[inline]
pub(super) fn token_end(text: &[u8], start: usize) -> usize {
    let mut end = start;
    loop {
        end = run(text, end, MAX_VALUE, |byte| is_value(byte) && byte != b'%');
        // Inside an encoded query, these are the `&` and `=` of the next parameter.
        let is_separator = holds(text, end, "%26")
            || holds(text, end, "%3D") && byte_at(text, end + 3).is_ascii_alphanumeric();
        let skipped = if byte_at(text, end) == b'%' && !is_separator { 1 } else { escape_length(text, end) };
        if skipped == 0 || end - start >= MAX_VALUE {
            return run(text, end, 2, |byte| byte == b'=');
        }
        end += skipped;
    }
}

/// The length of the escape at `at`, if it is how some encoders of JSON write a character of base64.
#[inline]
fn escape_length(text: &[u8], at: usize) -> usize {
    if byte_at(text, at) != b'\\' {
        return 0;
    }
    [r"\/", r"\u002B", r"\u003D"]
        .iter()
        .find(|escape| holds(text, at, escape))
        .map_or(0, |escape| escape.len())
}

/// The end of a bare value that may hold symbols.
pub(super) fn bare_end(text: &[u8], start: usize) -> usize {
    bare_end_after(text, start..start)
}

/// The same for one that opens with a token, as [`token_end`] finds it.
#[inline]
pub(super) fn bare_end_after(text: &[u8], Range { start, end }: Range<usize>) -> usize {
    let limit = text.len().min(start + MAX_VALUE);
    let (mut at, mut bracketed) = (end.min(limit), false);
    loop {
        at = run(text, at, limit - at, is_value);
        let next = byte_at(text, at + 1);
        let ends = match byte_at(text, at) {
            // Three-byte characters are the punctuation and text of scripts without spaces.
            // A lone byte of Latin-1 is a letter, and so is the U+FFFD that a server has made of one.
            0..=b' ' | WALL => true,
            0xE0.. => next & 0xC0 == 0x80 && !holds(text, at, "\u{fffd}"),
            b'"' | b'\'' | b'`' => !next.is_ascii_alphanumeric(),
            b'<' => next == b'/' || holds(text, at, "<br"),
            b'\\' => matches!(next, b'n' | b'r' | b't' | b'u' | b'"' | b'\\') && escape_length(text, at) == 0,
            b'&' | b';' | b',' => {
                let name_end = run(text, at + 1, 32, is_name);
                !next.is_ascii_graphic()
                    || next == b'"'
                    || matches!(byte_at(text, name_end), b'=')
                    || holds(text, at, "&amp;")
            }
            b'(' | b'[' | b'{' => {
                bracketed = true;
                false
            }
            _ => false,
        };
        if ends || at == limit {
            let trails = |byte: u8| b".,;:".contains(&byte) || !bracketed && b")]}>".contains(&byte);
            let end = run_back(text, at, at - start, trails);
            return if text[end..at].starts_with(b"...") { at } else { end };
        }
        at += 1;
    }
}

#[inline]
pub(super) fn is_secret(value: &[u8], strength: Strength, style: Style) -> bool {
    let least = match strength {
        Strength::Password => 4,
        Strength::Secret | Strength::Likely => 8,
        Strength::Weak => 16,
        Strength::Callee => 20,
    };
    value.len() >= least && is_long_secret(value, strength, style)
}

/// The same for a value that is long enough.
fn is_long_secret(value: &[u8], strength: Strength, style: Style) -> bool {
    let is_alphabet = || value.starts_with(b"ABCDEFGH") && value.windows(4).any(|four| four == b"89+/");
    if value.len() >= 6 && (is_version_or_address(value) || is_alphabet()) {
        return false;
    }
    if strength >= Strength::Likely && is_encoded_secret(value) {
        return true;
    }
    let value = &value[..value.len().min(SAMPLE)];
    let bare = matches!(style, Style::Line | Style::Inline);
    let classes = classes(value);
    let has = |class: u16| classes & class != 0;
    if strength >= Strength::Secret
        && has(MARK)
        && is_scrambled(value)
        && !is_template(value)
        && !(bare && is_call(value))
    {
        return true;
    }
    let plain = !has(NOT_SYMBOLIC)
        || has(BACKSLASH)
            && (0..value.len()).all(|at| is_symbolic(value[at]) || escape_length(value, at) > 0);
    if plain && value.len() >= 12 && is_generated(value, strength) {
        let is_object_name = value.contains(&b'/') && value.contains(&b'-');
        let is_repeated = value[1..] == value[..value.len() - 1];
        return !(is_filler(value)
            || strength <= Strength::Weak && (is_repeated || is_object_name)
            || has(MARK) && (is_location(value) || is_reference(value))
            || bare && is_code(value, classes));
    }
    if strength <= Strength::Weak
        || strength == Strength::Likely && !plain
        || value[0] <= b'9' && is_constant(value)
    {
        return false;
    }
    let (has_digit, has_letter, has_symbol, spaced) = (has(DIGIT), has(LETTER), has(SYMBOL), has(SPACE));
    let chosen = match (strength, style) {
        (Strength::Likely, _) | (Strength::Secret, Style::Inline) => {
            has_digit && has(SMALL) && !is_compound(value)
        }
        (Strength::Password, Style::Data | Style::Quoted) if spaced => {
            return (is_phrase(value) || has_digit && value[0].is_ascii_alphanumeric() && !is_caption(value))
                && !is_placeholder(value);
        }
        (Strength::Secret, Style::Data | Style::Quoted) if spaced => {
            let is_long = value.iter().filter(|&&byte| byte == b' ').count() >= 3;
            return is_long && value[0].is_ascii_lowercase() && is_phrase(value) && !has_grammar(value);
        }
        (Strength::Secret, Style::Data) if value[1..].iter().all(u8::is_ascii_lowercase) => {
            value[0].is_ascii_lowercase()
        }
        _ if spaced => false,
        (Strength::Password, _) if !plain && has_both_quotes(value) => true,
        (_, Style::Data) => has_letter || has_digit,
        (Strength::Password, Style::Quoted) => has_digit || has_letter && (value.len() >= 6 || !has(MARK)),
        (Strength::Password, Style::Inline) => {
            has_digit && value.len() >= 6 && !is_compound(value)
                || has_symbol && value.len() >= 10 && looks_random(value)
        }
        (Strength::Password, Style::Line) if classes == SMALL => value.len() >= 8,
        _ => has_digit && (has_letter || value.len() >= 6) || has_symbol && value[0].is_ascii_alphabetic(),
    };
    chosen
        && !(is_stand_in(value, classes)
            || has(MARK) && is_location(value)
            || bare && is_code(value, classes)
            || is_label(value, classes, style))
}

const DIGIT: u16 = 1;
const SMALL: u16 = 2;
const CAPITAL: u16 = 128;
const LETTER: u16 = SMALL | CAPITAL;
/// Anything but a digit or a letter.
const MARK: u16 = 4;
/// The marks that people put in passwords.
const SYMBOL: u16 = 8;
const SPACE: u16 = 16;
const BACKSLASH: u16 = 32;
const NOT_SYMBOLIC: u16 = 64;
/// `_` or `.`.
const JOINT: u16 = 256;
/// A mark that neither a name nor a caption has.
const NOT_IN_LABEL: u16 = 512;

/// The classes of all the bytes in `value`.
#[inline]
fn classes(value: &[u8]) -> u16 {
    static CLASSES: [u16; 256] = {
        let (mut classes, mut byte) = ([MARK | NOT_SYMBOLIC; 256], 0_u8);
        while byte < 128 {
            classes[byte as usize] = match byte {
                b'0'..=b'9' => DIGIT,
                b'a'..=b'z' => SMALL,
                b'A'..=b'Z' => CAPITAL,
                b'_' | b'.' => MARK | JOINT,
                b' ' => MARK | SPACE,
                b'-' | b':' => MARK,
                b'!' | b'@' | b'#' | b'$' | b'%' | b'^' | b'&' | b'*' | b'?' | b'~' | b'+' => {
                    MARK | NOT_IN_LABEL | SYMBOL
                }
                b'\\' => MARK | NOT_IN_LABEL | BACKSLASH,
                _ if byte.is_ascii_whitespace() => MARK | NOT_IN_LABEL | SPACE,
                _ => MARK | NOT_IN_LABEL,
            } | if is_symbolic(byte) { 0 } else { NOT_SYMBOLIC };
            byte += 1;
        }
        classes
    };
    value.iter().fold(0, |classes, &byte| classes | CLASSES[usize::from(byte)])
}

/// Whether it is the base64 of a password, or of a user's name and a password.
fn is_encoded_secret(value: &[u8]) -> bool {
    decode_word(value, &mut [0; SAMPLE]).is_some_and(|word| {
        let password = word.splitn(2, |&byte| byte == b':').last().unwrap_or(word);
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric();
        // Six bytes are printable by chance for one word in a hundred, but seldom letters.
        (value.ends_with(b"=") || 4 * word.iter().filter(|byte| is_plain(byte)).count() >= 3 * word.len())
            && !reads_as_words(value)
            && is_secret(password, Strength::Password, Style::Data)
    })
}

/// Whether it opens with a call or an index, of a name that is words or with brackets that close at its end.
fn is_call(value: &[u8]) -> bool {
    let name = &value[..run(value, 0, SAMPLE, |byte| is_name(byte) || matches!(byte, b':' | b'$'))];
    let count = |marks: &[u8]| value.iter().filter(|byte| marks.contains(byte)).count();
    let is_closed = || {
        let end = run_back(value, value.len(), 1, |byte| matches!(byte, b',' | b';'));
        matches!(value[end - 1], b')' | b']' | b'}') && count(b"([{") == count(b")]}")
    };
    (matches!(value[name.len()..], [b'(' | b'[' | b'<', ..]) || name.len() == 1 && holds(value, 1, "{"))
        && !name.is_empty()
        && name[0] != b'.'
        && (reads_as_words(name) || is_closed())
}

/// Whether it looks something up by a string, as `config["key"]` and `parser.get('key')` do.
pub(super) fn is_lookup(value: &[u8]) -> bool {
    let name = &value[..run(value, 0, SAMPLE, is_name)];
    matches!(value[name.len()..], [b'(' | b'[', b'"' | b'\'', ..])
        && name.len() >= 3
        && !name.iter().any(u8::is_ascii_uppercase)
}

/// Whether it is the name of a form's field, such as `password2`.
pub(super) fn is_field_name(value: &[u8]) -> bool {
    matches!(value, [word @ .., b'0'..=b'9'] if STAND_INS.has(word))
}

/// Whether it is wholly a variable, a template's field or a regular expression.
fn is_template(value: &[u8]) -> bool {
    let is_variable = |name: &[u8]| {
        name.iter().all(|&byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
    };
    match value {
        [b'$', b'{' | b'(', .., b'}' | b')'] | [b'{', b'{', .., b'}', b'}'] | [b'<', b'%', .., b'>'] => true,
        [b'$', name @ ..] | [b'%', name @ .., b'%'] | [b'<' | b'[' | b'{', name @ .., b'>' | b']' | b'}']
            if is_variable(name) =>
        {
            true
        }
        _ => {
            value.windows(3).any(|three| matches!(three, b"a-z" | b"A-Z" | b"0-9" | b"(?=" | b"==="))
                || value[..2].iter().all(u8::is_ascii_lowercase)
                    && value.windows(4).any(|four| four[0].is_ascii_lowercase() && &four[1..] == b"://")
        }
    }
}

/// Whether it looks drawn at random, all of it or after a prefix such as `vendor_production_`.
fn is_generated(value: &[u8], strength: Strength) -> bool {
    let tail = last_part(value);
    looks_random(value)
        || tail.len() >= 16 && tail.len() < value.len() && !value.contains(&b'/') && looks_random(tail)
        || strength >= Strength::Likely && value.len() >= 20 && value.iter().all(u8::is_ascii_digit)
}

fn last_part(value: &[u8]) -> &[u8] {
    &value[run_back(value, value.len(), SAMPLE, is_alnum)..]
}

/// Whether it is an error code or an object identifier, which programs often name after secrets.
fn is_constant(value: &[u8]) -> bool {
    value.starts_with(b"0x") && value.len() <= 10
        || value.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.') && value.contains(&b'.')
}

/// Whether it is a package's version, such as `v5.0.2-beta.1`, or the address of an Ethereum token.
fn is_version_or_address(value: &[u8]) -> bool {
    let start = usize::from(value[0] == b'v');
    let end = run(value, start, 16, |byte| byte.is_ascii_digit() || byte == b'.');
    let is_version =
        || value[start..end].split(|&byte| byte == b'.').filter(|part| !part.is_empty()).count() == 3;
    byte_at(value, end) == b'-' && is_version() || value.len() == 42 && value.starts_with(b"0x")
}

/// Whether it stands for a secret that is not there.
pub(in crate::redact) fn is_placeholder(value: &[u8]) -> bool {
    let value = &value[..value.len().min(SAMPLE)];
    is_stand_in(value, classes(value))
}

/// The same for a sample that has these `classes`.
#[inline]
fn is_stand_in(value: &[u8], classes: u16) -> bool {
    let has_part = |at: usize| STAND_IN_PARTS.iter().any(|part| holds(value, at, part));
    let opens_part = |at: &usize| {
        matches!(
            &[value[*at] | 0x20, value[*at + 1] | 0x20],
            b"yo" | b"ex" | b"pl" | b"re" | b"ch" | b"du" | b"xx" | b"**" | b".."
        )
    };
    is_filler(value)
        || classes & MARK != 0 && is_reference(value)
        || classes & !LETTER == 0 && STAND_INS.has(value)
        || (0..value.len().saturating_sub(2)).filter(opens_part).any(has_part)
}

/// Whether it is a variable, a template's field or a format's.
fn is_reference(value: &[u8]) -> bool {
    let is_variable = |name: &[u8]| {
        let one_case = !name.iter().any(u8::is_ascii_lowercase) || !name.iter().any(u8::is_ascii_digit);
        one_case && name.iter().all(|&byte| is_name(byte) || byte == b':')
    };
    match value {
        [b'$', name @ ..] if is_variable(name) => true,
        [b'%', .., b'%'] | [b'%', _] | [b'%', b'(', ..] | [b'<', .., b'>'] | [b'[', .., b']'] => true,
        [b'{' | b'(', .., b'}' | b')']
        | [b'.', b'*' | b'+', ..]
        | [b'<', b'%' | b'?', ..]
        | [b'_', b'_', .., b'_', b'_'] => true,
        _ => value.windows(2).any(|pair| matches!(pair, b"${" | b"{{" | b"$(" | b"#{" | b"{}")),
    }
}

/// Whether it says where a secret is kept.
pub(in crate::redact) fn is_location(value: &[u8]) -> bool {
    let is_path =
        matches!(value, [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'\\', ..]);
    let has_folder = || {
        value
            .split(|&byte| byte == b'/')
            .any(|part| part.len() >= 3 && part.iter().all(u8::is_ascii_lowercase))
    };
    let extension = value.rsplit(|&byte| byte == b'.').next().filter(|last| last.len() < value.len());
    let files =
        ["pem", "key", "json", "txt", "der", "crt", "p12", "pub", "png", "jpg", "csv", "pdf", "html", "gz"];
    is_path && (has_folder() || !looks_random(value))
        || value.windows(3).any(|three| three == b"://")
        || value.starts_with(b"arn:")
        || extension.is_some_and(|extension| is_among(extension, &files))
}

/// Whether a bare value is an expression.
#[inline]
fn is_code(value: &[u8], classes: u16) -> bool {
    classes & MARK != 0 && is_expression(value) || value.ends_with(b"Key") || value.ends_with(b"Api")
}

fn is_expression(value: &[u8]) -> bool {
    let name_end =
        run(value, 0, SAMPLE, |byte| is_name(byte) || matches!(byte, b'&' | b'*' | b'@' | b'!' | b'$'));
    let continues =
        matches!(value[name_end..], [b'(' | b'[' | b'<' | b'{', ..] | [b':', b':', ..] | [b'>', ..]);
    let is_word =
        |part: &[u8]| part.len() >= 3 && part.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'_');
    let is_member = value.contains(&b'.') && value.split(|&byte| byte == b'.').next().is_some_and(is_word);
    continues
        && (name_end < 8 || !looks_random(&value[..name_end]))
        && !value.iter().any(|byte| b"#%^~".contains(byte))
        || is_member
            && !(last_part(value).len() >= 20 && looks_random(last_part(value))
                || value.len() >= 32 && looks_random(value))
}

/// Whether it is several words joined, as a program's names are.
fn is_compound(value: &[u8]) -> bool {
    let joints = value.windows(2).filter(|pair| {
        matches!(pair[0], b'_' | b'-' | b'.' | b'/' | b':')
            || !pair[0].is_ascii_uppercase() && pair[1].is_ascii_uppercase()
    });
    joints.count() > 0 && !looks_random(value) && !value.ends_with(b"123")
}

/// Whether it is the name of a setting, such as `DB_PASSWORD` or `x-api-key`, or a caption.
fn is_label(value: &[u8], classes: u16, style: Style) -> bool {
    if classes & NOT_IN_LABEL != 0 {
        return false;
    }
    let mentions = |word: &&str| (0..value.len()).any(|at| holds(value, at, word));
    let (has_digit, joined, shouted) = (classes & DIGIT != 0, classes & JOINT != 0, classes & SMALL == 0);
    let on_topic = || ["pass", "pwd", "secret", "token", "key", "auth"].iter().any(mentions);
    match style {
        _ if !has_digit
            && is_translation(value)
            && value[1..].iter().all(|byte| !byte.is_ascii_uppercase()) =>
        {
            true
        }
        _ if joined && shouted => reads_as_words(value) || on_topic(),
        Style::Data => {
            !has_digit
                && classes != SMALL
                && (classes & SPACE != 0 && on_topic() || !value.is_ascii() || is_keyword_form(value))
        }
        Style::Quoted => !has_digit && (on_topic() || !value.is_ascii()),
        Style::Inline if STAND_INS.has(&value[..value.len() - 1]) => true,
        Style::Line | Style::Inline => {
            joined && reads_as_words(value) && !value[value.len() - 2].is_ascii_digit()
        }
    }
}

/// Whether it is a name that itself says "secret" and little more, such as `new-password` or `apiKey`.
fn is_keyword_form(value: &[u8]) -> bool {
    value.len() <= 16 && is_compound(value) && super::names::strength(value).is_some()
}

/// Whether it is the word for a password in some language, or a caption with that word.
fn is_translation(value: &[u8]) -> bool {
    mentions_password(value) && (value[0].is_ascii_uppercase() || value.len() <= 11 || value.contains(&b' '))
}
