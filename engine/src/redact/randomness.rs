//! Telling generated values from words, by which characters stand side by side.
//!
//! Entropy cannot do this: on twenty characters, a name scores as high as a key.

use super::bytes::only;

/// For each letter, the letters that follow it in 96% of English and program text.
#[rustfmt::skip]
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvy", "aeilorsu", "acehiklorstu", "adeilorsu", "acdefgilmnpqrstvwxy", "aefiloru",
    "aehinorsu", "aeiort", "abcdefglmnoprstvxz", "s", "eis", "adeilostuy", "abeimopsu", "acdefgiklnostuv",
    "abcdfgiklmnoprstuvw", "aeiloprstu", "u", "acdefgiklmnorstuy", "acehilmopstuy", "acehiloprstuy",
    "abcdegilmnprst", "aeio", "aehinors", "eipt", "inps", "e",
];

/// What a pair of characters says about the text that holds it. Each is a counter's unit in one `u64`.
const NATURAL: u64 = 1;
const ODD: u64 = 1 << 8;
const NUMERIC: u64 = 1 << 16;
const ODD_MARK: u64 = 1 << 24;
/// A longer value is judged by its start.
const SAMPLE: usize = 96;

/// The evidence of each pair of ASCII characters, as a shift count; 32 is none.
static PAIRS: [[u8; 128]; 128] = {
    let mut pairs = [[32; 128]; 128];
    let (mut both, odd_marks) = (0, ODD_MARKS);
    while both < 128 * 128 {
        let (first, second) = ((both / 128) as u8, (both % 128) as u8);
        if first.is_ascii_alphanumeric() && second.is_ascii_alphanumeric() {
            pairs[both / 128][both % 128] = evidence(first, second).trailing_zeros() as u8;
        } else if first == b'_' && second.is_ascii_alphabetic()
            || first.is_ascii_alphabetic() && second == b'_'
        {
            pairs[both / 128][both % 128] = NATURAL.trailing_zeros() as u8;
        } else if odd_marks[both / 128] >> second & 1 == 1 {
            pairs[both / 128][both % 128] = ODD_MARK.trailing_zeros() as u8;
        }
        both += 1;
    }
    pairs
};

const fn evidence(first: u8, second: u8) -> u64 {
    if first.is_ascii_digit() && second.is_ascii_digit() {
        return NUMERIC;
    }
    if first.is_ascii_digit() || first.is_ascii_lowercase() && second.is_ascii_uppercase() {
        return ODD;
    }
    let mut followers = FOLLOWERS[(first.to_ascii_lowercase() - b'a') as usize].as_bytes();
    while let [follower, rest @ ..] = followers {
        if *follower == second.to_ascii_lowercase() {
            return NATURAL;
        }
        followers = rest;
    }
    ODD
}

struct Pairs {
    natural: u32,
    odd: u32,
    numeric: u32,
    odd_marks: u32,
}

fn count(value: &[u8]) -> Pairs {
    let sample = &value[..value.len().min(SAMPLE)];
    let places = || sample.iter().map(|&byte| usize::from(byte.min(127)));
    let first = places().next().unwrap_or(0);
    let (sum, _) =
        places().skip(1).fold((0_u64, first), |(sum, last), next| (sum + (1 << PAIRS[last][next]), next));
    let field = |unit: u64| (sum / unit % 256) as u32;
    Pairs { natural: field(NATURAL), odd: field(ODD), numeric: field(NUMERIC), odd_marks: field(ODD_MARK) }
}

/// Whether a machine seems to have drawn it.
pub(super) fn looks_random(value: &[u8]) -> bool {
    let Pairs { natural, odd, numeric, .. } = count(value);
    let hex = || value.iter().take(SAMPLE).all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    odd >= 4 && 4 * odd + numeric.min(odd) >= 3 * natural + 4
        || odd >= 1 && numeric >= 3 && value.len() >= 16 && hex()
}

/// Whether it seems drawn from digits and letters of both cases, as few things but credentials are.
pub(super) fn looks_drawn(value: &[u8]) -> bool {
    let sample = &value[..value.len().min(SAMPLE)];
    let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    classes.iter().all(|class| sample.iter().any(class)) && looks_random(sample)
}

/// Whether it is plainly made of words, as `your-api-key-here` is.
pub(super) fn reads_as_words(value: &[u8]) -> bool {
    let Pairs { natural, odd, numeric, .. } = count(value);
    natural >= 6 && 3 * (odd + numeric) < natural
}

/// Whether someone has already blanked it out, as in `xxxxxxxx` or `00000000`.
pub(super) fn is_filler(value: &[u8]) -> bool {
    let sample = &value[..value.len().min(SAMPLE)];
    static BLANKS: [bool; 256] = only(b"xX0*-_.#");
    let mut allowed = sample.len() / 4 + 1;
    sample.iter().all(|&byte| {
        allowed -= usize::from(!BLANKS[usize::from(byte)]);
        allowed > 0
    })
}

/// Whether it seems drawn from letters, digits and punctuation, as a password manager draws.
///
/// Marks count as letters do: by whether a program or a sentence would have them side by side.
pub(super) fn is_scrambled(value: &[u8]) -> bool {
    let sample = &value[..value.len().min(SAMPLE)];
    if sample.len() < 8 {
        return false;
    }
    let classes = sample.iter().fold(0, |classes, &byte| classes | CLASSES[usize::from(byte)]);
    if classes & (RARE_MARK | NOT_GRAPHIC) != RARE_MARK {
        return false;
    }
    let Pairs { natural, odd, odd_marks, .. } = count(sample);
    let (odd, classes) = (odd + odd_marks, (classes & 7).count_ones());
    classes > 0 && odd + classes >= 5 && odd + classes > natural + 1 && 4 * odd as usize >= sample.len()
}

/// A mark that base64 and names do not have.
const RARE_MARK: u8 = 8;
const NOT_GRAPHIC: u8 = 16;

/// For each byte, one of those two, or a lower bit for a digit, a small letter or a capital.
static CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([NOT_GRAPHIC; 256], b'!');
    while byte <= b'~' {
        classes[byte as usize] = match byte {
            b'0'..=b'9' => 1,
            b'a'..=b'z' => 2,
            b'A'..=b'Z' => 4,
            b'_' | b'-' | b'.' | b'/' | b'+' | b'=' => 0,
            _ => RARE_MARK,
        };
        byte += 1;
    }
    classes
};

/// For each character, a bit for each other that seldom follows it in a program, where either is a mark.
const ODD_MARKS: [u128; 128] = {
    let (mut odd, mut both) = ([0; 128], 0);
    while both < 128 * 128 {
        let (first, second) = ((both / 128) as u8, (both % 128) as u8);
        let is_odd = match (first.is_ascii_punctuation(), second.is_ascii_punctuation()) {
            (false, false) => false,
            (false, true) => !matches!(
                second,
                b'.' | b'_'
                    | b'-'
                    | b','
                    | b';'
                    | b':'
                    | b'/'
                    | b'('
                    | b')'
                    | b'['
                    | b']'
                    | b'}'
                    | b'>'
                    | b'\''
                    | b'"'
            ),
            (true, false) => {
                !matches!(first, b'.' | b'_' | b'-' | b'/' | b'(' | b'[' | b'{' | b'<' | b'$' | b'\'' | b'"')
            }
            (true, true) => first != second,
        };
        odd[both / 128] |= (is_odd as u128) << second;
        both += 1;
    }
    let mut usual: &[u8] = br#"() [] {} (" (' ") ') [" [' "] '] ); ), ]; ], ). ]. )] ]) }) ({ ([ ${ $( $_ -> => ", ', "; '; ?. :/ ._ >( >, >; }, }; ][ "#;
    while let [first, second, _, rest @ ..] = usual {
        odd[*first as usize] &= !(1 << *second);
        usual = rest;
    }
    odd
};
