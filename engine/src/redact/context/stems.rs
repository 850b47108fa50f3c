//! The fragments of names that the vector scan looks for.

/// Every name that matters holds one of these, in either case. Each has letters in second and third place. The scan has
/// room for [`LANES`], so each of the last row shares the lane of the one above it.
#[rustfmt::skip]
pub(in crate::redact) const STEMS: [&str; 28] = [
    "pass", "pwd", "secr", "key", "toke", "api", "auth", "cred", "bear", "sig=", "_pat", "_pw",
    "ent(", "logi", "nit(", "-use", "wire", "sha}", "ssn", "psk", "cook", "sess", "ppid", "fied",
                                                                  "hook", "cess", "priv", "mnem",
];
pub(in crate::redact) const LANES: usize = 24;
/// The first stems are those of passwords.
pub(super) const PASSWORD_STEMS: usize = 2;

const FOLD: u32 = 0x2020_2020;

/// A stem's number, its bytes in lower case, and a mask of its length.
type Slot = (u8, u32, u32);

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
    const EMPTY: Slot = (0, 1, 0);
    let (mut slots, mut number) = ([EMPTY; 256], 0);
    while number < STEMS.len() {
        let (bytes, mask) = match *STEMS[number].as_bytes() {
            [a, b, c] => ([a, b, c, 0], 0x00FF_FFFF),
            [a, b, c, d] => ([a, b, c, d], u32::MAX),
            _ => panic!("a stem has three or four bytes"),
        };
        let folded = (u32::from_le_bytes(bytes) | FOLD) & mask;
        let slot = &mut slots[hash(folded, multiplier)];
        if slot.2 != EMPTY.2 {
            return None;
        }
        *slot = (number as u8, folded, mask);
        number += 1;
    }
    Some(slots)
}

const fn hash(four: u32, multiplier: u32) -> usize {
    ((four << 8).wrapping_mul(multiplier) >> 24) as usize
}

/// The number of the stem at `at`.
#[inline]
pub(super) fn stem_at(text: &[u8], at: usize) -> Option<usize> {
    let four = u32::from_le_bytes(*text.get(at..)?.first_chunk()?) | FOLD;
    let (number, stem, mask) = TABLE.1[hash(four, TABLE.0)];
    (four & mask == stem).then_some(number.into())
}
