//! Numbers that identify a person: social security numbers, IBANs and international phone numbers.

use std::ops::Range;

use super::bytes::{byte_at, byte_before, holds, is_alnum, run, starts_word};
use super::lines::follows_line_number;

/// The countries that have IBANs, by the length of theirs from 15 up (ISO 13616).
#[rustfmt::skip]
const IBAN_COUNTRIES: [&str; 19] = [
    "NO", "BE", "", "DK FI FK FO GL NL SD", "MK SI", "AT BA EE KZ LT LU MN XK", "CH HR LI LV",
    "BG BH CR DE GB GE IE ME RS VA", "AE GI IL IQ OM SO TL", "AD CZ ES MD PK RO SA SE SK TN VG", "LY PT ST", "IS TR",
    "BI DJ FR GR IT MC MR SM", "AL AZ BY CY DO GT HN HU LB NI PL SV", "BR EG PS QA UA", "JO KW MU YE", "MT SC", "LC",
    "RU",
];
/// The calling codes of two digits. Those of three fill the gaps, less [`UNASSIGNED`].
const SHORT_CODES: [u8; 44] = [
    20, 27, 30, 31, 32, 33, 34, 36, 39, 40, 41, 43, 44, 45, 46, 47, 48, 49, 51, 52, 53, 54, 55, 56, 57, 58,
    60, 61, 62, 63, 64, 65, 66, 81, 82, 84, 86, 90, 91, 92, 93, 94, 95, 98,
];
#[rustfmt::skip]
const UNASSIGNED: [(u32, u32); 13] = [
    (0, 99), (214, 215), (217, 217), (219, 219), (280, 289), (292, 296), (422, 422), (424, 429), (693, 699),
    (801, 849), (857, 879), (887, 899), (999, 999),
];

/// Whether nothing that would make it part of a longer code is joined to `number`.
fn stands_alone(text: &[u8], number: &Range<usize>) -> bool {
    let joins = |joiner: u8, beyond: u8| matches!(joiner, b'-' | b'_') && is_alnum(beyond);
    let (start, end) = (number.start, number.end);
    let is_fraction = byte_at(text, end) == b'.' && byte_at(text, end + 1).is_ascii_digit();
    starts_word(text, start)
        && (!joins(byte_before(text, start), byte_before(text, start.saturating_sub(1)))
            || follows_line_number(text, start))
        && !(is_alnum(byte_at(text, end)) || is_fraction || joins(byte_at(text, end), byte_at(text, end + 1)))
}

/// Whether nine digits are a number that the US may issue: no part is zero, and no area is 666 or over 899.
pub(super) fn is_ssn(digits: &[u8]) -> bool {
    let is_zero = |part: &[u8]| part.iter().all(|&digit| digit == b'0');
    digits.len() == 9
        && digits.iter().all(u8::is_ascii_digit)
        && !(is_zero(&digits[..3]) || is_zero(&digits[3..5]) || is_zero(&digits[5..]))
        && !matches!(digits, [b'9', ..] | [b'6', b'6', b'6', ..])
}

/// The social security number that starts at `start`, in groups of three, two and four.
pub(super) fn ssn(text: &[u8], start: usize) -> Option<Range<usize>> {
    let &[a, b, c, gap @ (b'-' | b' '), d, e, other, f, g, h, i] = text[start..].first_chunk()? else {
        return None;
    };
    let number = start..start + 11;
    let in_row = gap == b' '
        && (matches!(text[..start], [.., b'0'..=b'9', b' '])
            || matches!(text[number.end..], [b' ', b'0'..=b'9', ..]));
    (gap == other && is_ssn(&[a, b, c, d, e, f, g, h, i]) && !in_row && stands_alone(text, &number))
        .then_some(number)
}

/// The IBAN that starts at `start`, whole or in groups of four.
pub(super) fn iban(text: &[u8], start: usize) -> Option<Range<usize>> {
    let &[first, second, b'0'..=b'9', b'0'..=b'9', gap] = text[start..].first_chunk()? else { return None };
    // In small letters it must not be an id in hexadecimal, of which one in 97 passes the checksum.
    let is_small =
        first.is_ascii_lowercase() && second.is_ascii_lowercase() && byte_before(text, start) != b'\\';
    let may_be_id = || gap != b' ' && first.is_ascii_hexdigit() && second.is_ascii_hexdigit();
    if !(first.is_ascii_uppercase() && second.is_ascii_uppercase() || is_small && !may_be_id()) {
        return None;
    }
    let country = [first, second].map(|letter| letter.to_ascii_uppercase());
    let has_country = |list: &&str| list.as_bytes().chunks(3).any(|code| code[..2] == country);
    let length = 15 + IBAN_COUNTRIES.iter().position(has_country)?;
    let gap = [" ", "-", "\u{a0}"].into_iter().find(|gap| holds(text, start + 4, gap)).unwrap_or_default();
    let place = |index: usize| start + index + index / 4 * gap.len();
    // The first four characters count last, and a letter counts as two digits.
    let remainder = (4..length).chain(0..4).try_fold(0_u64, |sum, index| {
        let value = u64::from(char::from(byte_at(text, place(index))).to_digit(36)?);
        let sum = sum * if value < 10 { 10 } else { 100 } + value;
        Some(if sum >> 48 == 0 { sum } else { sum % 97 })
    })? % 97;
    let number = start..place(length - 1) + 1;
    let has_gaps = || (4..length).step_by(4).all(|index| holds(text, place(index) - gap.len(), gap));
    (remainder == 1 && has_gaps() && stands_alone(text, &number)).then_some(number)
}

/// The phone number whose `+` is at `start`.
pub(super) fn phone(text: &[u8], start: usize) -> Option<Range<usize>> {
    // After an operand, a plus sign adds.
    if text[start] != b'+'
        || !starts_word(text, start)
        || matches!(byte_before(text, start), b')' | b']' | b'+' | b'_')
    {
        return None;
    }
    let (mut digits, mut count, mut groups, mut dots) = ([0; 16], 0, 0, 0);
    let (mut at, mut end) = (start + 1, start);
    loop {
        let group = at..run(text, at, 16, |byte| byte.is_ascii_digit());
        let most = if count > 0 && digits[0] == b'1' { 11 } else { 15 };
        // A date, a time or an amount that follows a whole number is not part of it.
        let is_other = count >= 10
            && (is_alnum(byte_at(text, group.end))
                || matches!(text[group.end..], [b':' | b'/', b'0'..=b'9', ..])
                || groups == 1);
        if group.is_empty() || count + group.len() > most || is_other {
            break;
        }
        digits[count..count + group.len()].copy_from_slice(&text[group.clone()]);
        dots += usize::from(text[at - 1] == b'.');
        (count, groups, end) = (count + group.len(), groups + 1, group.end);
        at = match text[end..] {
            [b' ', b'(', b'0', b')', b' ', ..] => end + 5,
            [b' ' | b'-', b'(', ..] | [b')', b' ' | b'-', ..] | [0xC2, 0xA0, ..] => end + 2,
            // Hyphens and dashes, and narrow spaces.
            [0xE2, 0x80, 0x89 | 0x90..=0x93 | 0xAF, ..] => end + 3,
            [b'/', ..] if groups == 2 && count <= 7 => end + 1,
            [b' ' | b'-' | b'.' | b'(' | b')', ..] => end + 1,
            _ => break,
        };
    }
    let value =
        |length: usize| digits[..length].iter().fold(0, |sum, digit| sum * 10 + u32::from(digit & 15));
    let is_number = match digits[..count] {
        [b'1', area, ..] => count == 11 && area >= b'2',
        [b'7', ..] => count == 11,
        _ if SHORT_CODES.contains(&(value(2) as u8)) => count >= 10 || count == 9 && groups > 2,
        _ => count >= 10 && !UNASSIGNED.iter().any(|&(from, to)| (from..=to).contains(&value(3))),
    };
    // A diff opens a line with `+`, and the line may open with a decimal, an address or a date.
    let first = run(text, start + 1, 16, |byte| byte.is_ascii_digit()) - start - 1;
    let is_other = dots == 1
        || dots == 3 && groups == 4 && text[end - 4..end].contains(&b'.')
        || first == 4 && matches!(text[start + 5..], [b'-', _, _, b'-', ..]);
    (is_number && !is_other && stands_alone(text, &(start..end))).then_some(start..end)
}
