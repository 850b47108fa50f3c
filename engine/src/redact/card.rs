//! Card numbers. One number in ten passes Luhn's check, so issuer, length and grouping must fit as well.

use std::ops::{Range, RangeInclusive};

use super::bytes::{byte_at, byte_before, is_blank, run, run_back, starts_word};
use super::lines::follows_line_number;

/// The first four digits that each issuer uses, and its numbers' length.
const ISSUERS: [(RangeInclusive<u32>, usize); 13] = [
    (4000..=4999, 16), // Visa
    (5100..=5599, 16), // Mastercard
    (2221..=2720, 16),
    (3400..=3499, 15), // American Express
    (3700..=3799, 15),
    (6011..=6011, 16), // Discover
    (6440..=6599, 16),
    (3528..=3589, 16), // JCB
    (6200..=6299, 16), // UnionPay
    (2200..=2204, 16), // Mir
    (3000..=3059, 14), // Diners Club
    (3600..=3699, 14),
    (3800..=3899, 14),
];

/// The card number that starts at `start`. `previous_end` is where the last one ended.
pub(super) fn find(text: &[u8], start: usize, previous_end: usize) -> Option<Range<usize>> {
    let first = text[start..].first_chunk::<4>().filter(|first| first.iter().all(u8::is_ascii_digit))?;
    let issuer = first.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    let length = ISSUERS.iter().find(|(range, _)| range.contains(&issuer))?.1;
    let gap = byte_at(text, start + 4);
    let layouts: &[&[usize]] = match (gap, length) {
        (b' ' | b'-', 16) => &[&[4, 4, 4, 4, 3], &[4, 4, 4, 4]],
        (b' ' | b'-', 15) => &[&[4, 6, 5]],
        (b' ' | b'-', _) => &[&[4, 6, 4]],
        _ => &[&[length]],
    };
    let end = layouts.iter().find_map(|groups| {
        end_of_groups(text, start, groups, gap).filter(|&end| passes_luhn(&text[start..end]))
    })?;
    let follows_card = previous_end > 0 && start - previous_end <= 2;
    let in_table = || {
        if gap == b' ' {
            follows_group(text, start) || precedes_groups(text, end)
        } else {
            has_long_neighbours(text, start..end)
        }
    };
    (stands_alone(text, start..end) && (follows_card || !in_table())).then_some(start..end)
}

fn end_of_groups(text: &[u8], mut at: usize, groups: &[usize], gap: u8) -> Option<usize> {
    for (number, &size) in groups.iter().enumerate() {
        if number > 0 {
            at = (byte_at(text, at) == gap).then_some(at + 1)?;
        }
        at = (run(text, at, size + 1, |byte| byte.is_ascii_digit()) == at + size).then_some(at + size)?;
    }
    Some(at)
}

fn passes_luhn(number: &[u8]) -> bool {
    const WEIGHTED: [[u8; 10]; 2] = [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], [0, 2, 4, 6, 8, 1, 3, 5, 7, 9]];
    let digits = number.iter().rev().filter(|byte| byte.is_ascii_digit()).enumerate();
    let sum: u8 = digits.map(|(place, digit)| WEIGHTED[place % 2][usize::from(digit - b'0')]).sum();
    sum.is_multiple_of(10)
}

fn is_indented(text: &[u8], start: usize) -> bool {
    let indent = run_back(text, start, 64, is_blank);
    indent + 4 <= start && matches!(byte_before(text, indent), 0 | b'\n')
}

/// Whether the list that has an item at `start` is the value of a JSON member, as far as the lines above show.
fn is_in_json_list(text: &[u8], start: usize) -> bool {
    let items = run_back(text, start, 1024, |byte| {
        byte.is_ascii_digit() || byte.is_ascii_whitespace() || byte == b','
    });
    text[..items].ends_with(b"\": [") || text[..items].ends_with(b"\"")
}

/// Whether it is no part of a fraction, a name, a longer code or a program's table of constants.
fn stands_alone(text: &[u8], Range { start, end }: Range<usize>) -> bool {
    let joined = |joiner: u8, beyond: u8| matches!(joiner, b'.' | b'-') && beyond.is_ascii_digit();
    let is_part = joined(byte_before(text, start), byte_before(text, start.saturating_sub(1)))
        && !follows_line_number(text, start)
        || joined(byte_at(text, end), byte_at(text, end + 1))
        || matches!(text[..start], [.., b'(' | b'-' | b'*' | b'=' | b',', b'.'])
        || byte_at(text, end).is_ascii_alphanumeric();
    let is_constant = text[..start].ends_with(b" -")
        || text[end..].starts_with(b",\n") && is_indented(text, start) && !is_in_json_list(text, start);
    starts_word(text, start) && !is_part && !is_constant
}

/// Whether two other long numbers that are no cards stand beside it with no word between, as in an array.
fn has_long_neighbours(text: &[u8], number: Range<usize>) -> bool {
    let in_array = |byte: u8| byte.is_ascii_digit() || b" ,[](){}\t".contains(&byte);
    let before = &text[run_back(text, number.start, 128, |byte| in_array(byte) || byte.is_ascii_whitespace())
        ..number.start];
    let after = &text[number.end..run(text, number.end, 64, in_array)];
    let is_other = |digits: &&[u8]| digits.len() >= 15 && !passes_luhn(&digits[..digits.len().min(20)]);
    // A column of ids beside a column of cards is no array: it has a card on each row.
    let numbers = || [before, after].into_iter().flat_map(|side| side.split(|byte| !byte.is_ascii_digit()));
    let long = numbers().filter(|digits| digits.len() >= 14).count();
    let others = numbers().filter(is_other).count();
    others >= 2 && 4 * others >= 3 * long
}

/// Whether more groups of four digits follow `end`, and are not another card.
fn precedes_groups(text: &[u8], end: usize) -> bool {
    let groups = |sizes: &[usize]| end_of_groups(text, end + 1, sizes, b' ');
    byte_at(text, end) == b' '
        && groups(&[4; 3]).is_some()
        && !groups(&[4; 4]).is_some_and(|next| passes_luhn(&text[end..next]))
}

/// Whether a space and a lone group of four digits stand before `start`, as in a row of numbers.
fn follows_group(text: &[u8], start: usize) -> bool {
    if byte_before(text, start) != b' ' {
        return false;
    }
    let group = run_back(text, start - 1, 5, |byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    group + 5 == start
        && text[group].is_ascii_digit()
        && !matches!(byte_before(text, group), b'/' | b'-' | b'.')
}
