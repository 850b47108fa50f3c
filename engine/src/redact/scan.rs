//! The one pass over the text: 64 bytes become bit masks, and the masks give the few places worth a look.
//!
//! A mask may name too many places, since each matcher checks for itself, but never too few.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

use super::bytes::WALL;
use super::context::STEMS;

/// A word is worth a look when it opens this many token bytes.
pub(super) const LONG_WORD: usize = 16;
/// A block is read with the bytes that a stem at its end reaches.
const WINDOW: usize = 64 + 3;
/// Blocks in a batch.
const BATCH: usize = 30;
const STEM_GROUPS: usize = STEMS.len().div_ceil(8);

/// For each group of eight stems and each of their four bytes: which stems allow each low nibble.
const STEM_NIBBLES: [[[u8; 16]; 4]; STEM_GROUPS] = {
    let mut tables = [[[0; 16]; 4]; STEM_GROUPS];
    let mut cell = 0;
    while cell < STEMS.len() * 64 {
        let (number, offset, nibble) = (cell / 64, cell / 16 % 4, cell % 16);
        let stem = STEMS[number].as_bytes();
        if offset >= stem.len() || stem[offset] as usize % 16 == nibble {
            tables[number / 8][offset][nibble] |= 1 << (number % 8);
        }
        cell += 1;
    }
    tables
};

/// Takes the places worth a look. Those of one sort come in order.
pub(super) trait Visitor {
    /// Whether a long word that starts here would be of interest. It is asked about other places too.
    fn may_open(&self, at: usize) -> bool;
    /// A word of at least [`LONG_WORD`] token bytes may start here.
    fn long_word(&mut self, at: usize);
    /// Such a word may be the value of a setting.
    fn setting(&mut self, at: usize);
    /// One of the [`STEMS`] may start here.
    fn stem(&mut self, at: usize);
    /// `@` or `%40` may stand here.
    fn at_sign(&mut self, at: usize);
    /// A card number may start here.
    fn digits(&mut self, at: usize);
    /// A string that opens with [`LONG_WORD`] bytes of base64 may start here.
    fn encoded(&mut self, at: usize);
}

/// Works in batches, in three steps that each keep their branches predictable: classify the bytes,
/// combine the masks, and only then look at the places that they name.
pub(super) fn scan(text: &[u8], visitor: &mut impl Visitor) {
    dispatch!(Level::new(), simd => scan_batches(simd, text, visitor));
}

#[inline(always)]
fn scan_batches<S: Simd>(simd: S, text: &[u8], visitor: &mut impl Visitor) {
    let (mut classes, mut places) = (Classes::default(), Places::default());
    for base in (0..text.len()).step_by(64 * BATCH) {
        let blocks = (text.len() - base).div_ceil(64).min(BATCH);
        // The block before and the block after are read too, for what reaches across their edges.
        for slot in usize::from(base == 0)..blocks + 2 {
            classes.read(simd, text.get(base + 64 * slot - 64..).unwrap_or_default(), slot);
        }
        places.combine(&classes, blocks);
        visit_words(&places.word[..blocks], base, visitor);
        each(&places.setting[..blocks], base, |at| visitor.setting(at));
        each(&classes.stem[1..=blocks], base, |at| visitor.stem(at));
        each(&places.card[..blocks], base, |at| visitor.digits(at));
        each(&places.at_sign[..blocks], base, |at| visitor.at_sign(at));
        each(&places.encoded[..blocks], base, |at| visitor.encoded(at));
    }
}

/// Long words are common and secrets are not, so the words are sifted with as few branches as can be.
#[inline(always)]
fn visit_words(masks: &[u64], base: usize, visitor: &mut impl Visitor) {
    let mut sifted = [0; BATCH];
    for (block, (&mask, sifted)) in masks.iter().zip(&mut sifted).enumerate() {
        let mut rest = mask;
        while rest != 0 {
            for _ in 0..4 {
                let lowest = rest & rest.wrapping_neg();
                let wanted = visitor.may_open(base + 64 * block + rest.trailing_zeros() as usize % 64);
                *sifted |= lowest * u64::from(wanted);
                rest ^= lowest;
            }
        }
    }
    each(&sifted[..masks.len()], base, |at| visitor.long_word(at));
}

#[inline(always)]
fn each(masks: &[u64], base: usize, mut visit: impl FnMut(usize)) {
    let mut busy =
        masks.iter().enumerate().fold(0_u32, |busy, (block, &mask)| busy | u32::from(mask != 0) << block);
    while busy != 0 {
        let block = busy.trailing_zeros() as usize;
        busy &= busy - 1;
        let mut mask = masks[block];
        while mask != 0 {
            visit(base + 64 * block + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
}

/// One mask for each block of a batch, and for its two neighbours.
type Row = [u64; BATCH + 2];

#[derive(Default)]
struct Classes {
    alnum: Row,
    digit: Row,
    base64: Row,
    token: Row,
    stem: Row,
    at_sign: Row,
    percent: Row,
    /// Two bytes before an `=`, where a name in capitals, `signature` or `code` may end.
    setting: Row,
    backslash: Row,
    /// The byte before the `m` that may end a colour code.
    colour: Row,
    wall: Row,
}

impl Classes {
    #[inline(always)]
    fn read<S: Simd>(&mut self, simd: S, text: &[u8], slot: usize) {
        let mut padded;
        let window = match text.first_chunk::<WINDOW>() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW];
                padded[..text.len()].copy_from_slice(text);
                &padded
            }
        };
        let bytes = u8x64::from_slice(simd, &window[..64]);
        let digit = (bytes - b'0').simd_lt(10);
        let alnum = ((bytes | 0x20) - b'a').simd_lt(26) | digit;
        // `+` and `/` differ in one bit, as do `;` and `[` in two. From `-` to `:` all are token bytes.
        let base64 = alnum | (bytes | 4).simd_eq(b'/');
        let joiner =
            (bytes - b'-').simd_lt(14) | bytes.simd_eq(b'_') | bytes.simd_eq(b'~') | bytes.simd_eq(b'$');
        let second = u8x64::from_slice(simd, &window[1..65]);
        let ends_name = second.simd_lt(b'a') | bytes.simd_eq(b'r') | bytes.simd_eq(b'd');
        self.alnum[slot] = alnum.to_bitmask();
        self.digit[slot] = digit.to_bitmask();
        self.base64[slot] = base64.to_bitmask();
        self.token[slot] = (base64 | joiner).to_bitmask();
        self.stem[slot] = stems(simd, window);
        self.at_sign[slot] = bytes.simd_eq(b'@').to_bitmask();
        self.percent[slot] = bytes.simd_eq(b'%').to_bitmask();
        self.setting[slot] = (ends_name & u8x64::from_slice(simd, &window[2..66]).simd_eq(b'=')).to_bitmask();
        self.backslash[slot] = bytes.simd_eq(b'\\').to_bitmask();
        self.colour[slot] = (second.simd_eq(b'm') & (digit | (bytes | 0x60).simd_eq(b'{'))).to_bitmask();
        self.wall[slot] = bytes.simd_eq(WALL).to_bitmask();
    }
}

#[derive(Default)]
struct Places {
    word: [u64; BATCH],
    setting: [u64; BATCH],
    card: [u64; BATCH],
    at_sign: [u64; BATCH],
    encoded: [u64; BATCH],
}

impl Places {
    #[inline(always)]
    fn combine(&mut self, classes: &Classes, blocks: usize) {
        for block in 0..blocks.min(BATCH) {
            let after = |row: &Row, distance: u32| row[block + 1] << distance | row[block] >> (64 - distance);
            let runs = |row: &Row| (row[block + 1], row[block + 2]);
            let Classes { alnum, backslash, .. } = classes;
            let glue = after(backslash, 2)
                | after(backslash, 6)
                | after(&classes.percent, 3)
                | after(&classes.colour, 2);
            let word_start = alnum[block + 1] & (!after(alnum, 1) | glue);
            self.word[block] = word_start & runs_of_16(runs(&classes.token));
            self.setting[block] =
                self.word[block] & (after(&classes.setting, 3) | after(&classes.setting, 4));
            self.encoded[block] = after(&classes.wall, 1) & runs_of_16(runs(&classes.base64));

            // However a card is grouped, these of its first fourteen characters are digits.
            let two = doubled(runs(&classes.digit), 1);
            let four = doubled(two, 2);
            self.card[block] = word_start & four.0 & ahead(four, 5) & ahead(two, 12);
            self.at_sign[block] = classes.at_sign[block + 1] | classes.percent[block + 1] & ahead(two, 1);
        }
    }
}

/// A block's mask, moved back by `distance`, with the start of the next block's moved in.
#[inline(always)]
fn ahead((mask, next): (u64, u64), distance: u32) -> u64 {
    mask >> distance | next << (64 - distance)
}

/// From where runs of `length` start to where runs of twice that do.
#[inline(always)]
fn doubled(runs: (u64, u64), length: u32) -> (u64, u64) {
    (runs.0 & ahead(runs, length), runs.1 & runs.1 >> length)
}

#[inline(always)]
fn runs_of_16(masks: (u64, u64)) -> u64 {
    doubled(doubled(doubled(doubled(masks, 1), 2), 4), 8).0
}

/// Where four bytes have the low nibbles of a stem, which takes no account of case, and the third is a letter.
#[inline(always)]
fn stems<S: Simd>(simd: S, window: &[u8; WINDOW]) -> u64 {
    let mut groups = [u8x64::splat(simd, 0xFF); STEM_GROUPS];
    for offset in 0..4 {
        let nibbles = u8x64::from_slice(simd, &window[offset..offset + 64]) & 0x0F;
        for (group, tables) in groups.iter_mut().zip(&STEM_NIBBLES) {
            let table = u8x64::block_splat(u8x16::from_slice(simd, &tables[offset]));
            *group &= table.swizzle_dyn_within_blocks(nibbles);
        }
    }
    let mut any = u8x64::splat(simd, 0);
    for group in groups {
        any |= group;
    }
    let third_is_letter = ((u8x64::from_slice(simd, &window[2..66]) | 0x20) - b'a').simd_lt(26);
    third_is_letter.to_bitmask() & !any.simd_eq(0).to_bitmask()
}
