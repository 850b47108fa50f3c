//! The fragments of names that the vector scan looks for.

use crate::redact::search::{WIDTH, small_letters, window};

/// Every name that matters holds one of these words, in either case. The scan looks for the stem, which is the first
/// four bytes of a row's words, or three, and has letters in second and third place.
///
/// Each row opens with its lane, of which the scan has [`LANES`]. A lane also matches any mixture of its stems, so those
/// share one whose mixtures are rare in code and prose.
#[rustfmt::skip]
const WORDS: [(usize, &[&str]); 32] = [
    (0, &["pass", "passwd", "password", "passwords", "passphrase", "passcode"]), (1, &["pwd"]), (2, &["phrase"]),
    (10, &["mnemonic"]), (3, &["secret", "secrets"]), (4, &["key", "keys"]), (5, &["token", "tokens"]), (6, &["api"]),
    (7, &["auth", "authorize", "authenticate", "authorization", "authenticator", "authentication"]),
    (8, &["creds", "credential", "credentials"]), (9, &["bearer"]), (10, &["sig="]), (2, &["_pat"]), (11, &["_pw"]),
    (12, &["ent("]), (8, &["login"]), (7, &["nit("]), (13, &["-user"]), (10, &["wire"]), (14, &["ssn"]), (14, &["psk"]),
    (5, &["cookie"]), (3, &["sessid", "sessionid"]), (2, &["ppid"]), (8, &["fied"]), (15, &["sqlplus"]),
    (5, &["hook", "hooks"]), (3, &["cess"]), (0, &["private"]), (9, &["net "]), (15, &["rabbitmqctl"]),
    (3, &["social"]),
];
pub(in crate::redact) const LANES: usize = 16;
pub(in crate::redact) const STEMS: [&str; WORDS.len()] = {
    let (mut stems, mut number) = ([""; WORDS.len()], 0);
    while number < WORDS.len() {
        let word = WORDS[number].1[0];
        stems[number] = if word.len() > 4 { word.split_at(4).0 } else { word };
        number += 1;
    }
    stems
};

pub(in crate::redact) const fn lane(stem: usize) -> usize {
    WORDS[stem].0
}

const FOLD: u32 = 0x2020_2020;

/// A stem's bytes in lower case, a mask of its length, and a bit for the length of each of its words.
type Slot = (u32, u32, u32);

/// A hash under which no two stems' first three bytes collide, and the stems by that hash.
static TABLE: (u32, [Slot; 256]) = {
    let mut multiplier = 0x9E37_79B1;
    loop {
        if let Some(slots) = fill(multiplier) {
            break (multiplier, slots);
        }
        multiplier += 0x0101_0102;
    }
};

const fn fill(multiplier: u32) -> Option<[Slot; 256]> {
    const EMPTY: Slot = (1, 0, 0);
    let (mut slots, mut number) = ([EMPTY; 256], 0);
    while number < STEMS.len() {
        let (bytes, mask) = match *STEMS[number].as_bytes() {
            [a, b, c] => ([a, b, c, 0], 0x00FF_FFFF),
            [a, b, c, d] => ([a, b, c, d], u32::MAX),
            _ => panic!("a stem has three or four bytes"),
        };
        let folded = (u32::from_le_bytes(bytes) | FOLD) & mask;
        let slot = &mut slots[hash(folded, multiplier)];
        if slot.1 != EMPTY.1 {
            return None;
        }
        let (mut lengths, mut words) = (0, WORDS[number].1);
        while let [word, rest @ ..] = words {
            let is_marked = !word.as_bytes()[word.len() - 1].is_ascii_alphabetic();
            (lengths, words) = (lengths | 1 << (word.len() - is_marked as usize), rest);
        }
        *slot = (folded, mask, lengths);
        number += 1;
    }
    Some(slots)
}

const fn hash(four: u32, multiplier: u32) -> usize {
    ((four << 8).wrapping_mul(multiplier) >> 24) as usize
}

/// Whether a stem starts at `at`, and no longer word goes on from it, as "author" and "keyword" do.
#[inline(always)]
pub(super) fn is_stem(text: &[u8], at: usize) -> bool {
    let bytes = window(text, at);
    let four = first_four(bytes);
    let (stem, mask, lengths) = TABLE.1[hash(four, TABLE.0)];
    // The first byte may be a capital or a mark.
    let length = (small_letters(bytes) | 1).trailing_ones();
    (four & mask == stem) & ((length < 3) | (lengths >> length & 1 == 1))
}

/// The four bytes at `at` in lower case, by which the stem there is known.
#[inline(always)]
pub(super) fn stem_at(text: &[u8], at: usize) -> [u8; 4] {
    first_four(window(text, at)).to_le_bytes()
}

#[inline(always)]
fn first_four([a, b, c, d, ..]: [u8; WIDTH]) -> u32 {
    u32::from_le_bytes([a, b, c, d]) | FOLD
}
