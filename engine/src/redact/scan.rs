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
    /// A word of at least [`LONG_WORD`] token bytes may start here.
    fn long_word(&mut self, at: usize);
    /// One of the [`STEMS`] may start here.
    fn stem(&mut self, at: usize);
    /// `@` or `%40` may stand here.
    fn at_sign(&mut self, at: usize);
    /// A card number may start here.
    fn digits(&mut self, at: usize);
    /// A string that opens with [`LONG_WORD`] bytes of base64 may start here.
    fn encoded(&mut self, at: usize);
}

pub(super) fn scan(text: &[u8], visitor: &mut impl Visitor) {
    dispatch!(Level::new(), simd => scan_blocks(simd, text, visitor));
}

#[inline(always)]
fn scan_blocks<S: Simd>(simd: S, text: &[u8], visitor: &mut impl Visitor) {
    let mut carry = Carry { after_alnum: 0, after_glue: 0, after_wall: 0 };
    let mut block = Masks::read(simd, text, 0, &mut carry);
    for base in (0..text.len()).step_by(64) {
        let next = Masks::read(simd, text, base + 64, &mut carry);
        let wide = |mask: fn(&Masks) -> u64| u128::from(mask(&block)) | u128::from(mask(&next)) << 64;

        let long = runs_of_16(wide(|masks| masks.token));
        each(block.word_start & long, base, |at| visitor.long_word(at));

        let digit = wide(|masks| masks.digit);
        let two_digits = digit & digit >> 1;
        let four_digits = two_digits & two_digits >> 2;
        let card = (four_digits & four_digits >> 5 & two_digits >> 12) as u64 & block.word_start;
        let at_sign = block.at_sign | block.percent & (two_digits >> 1) as u64;
        let encoded = block.string_start & long;
        if block.stem | card | at_sign | encoded != 0 {
            each(block.stem, base, |at| visitor.stem(at));
            each(card, base, |at| visitor.digits(at));
            each(at_sign, base, |at| visitor.at_sign(at));
            if encoded != 0 {
                each(encoded & runs_of_16(wide(|masks| masks.base64)), base, |at| visitor.encoded(at));
            }
        }
        block = next;
    }
}

#[inline(always)]
fn runs_of_16(mask: u128) -> u64 {
    let two = mask & mask >> 1;
    let four = two & two >> 2;
    let eight = four & four >> 4;
    (eight & eight >> 8) as u64
}

#[inline(always)]
fn each(mut mask: u64, base: usize, mut visit: impl FnMut(usize)) {
    while mask != 0 {
        visit(base + mask.trailing_zeros() as usize);
        mask &= mask - 1;
    }
}

/// The bits that one block's last bytes set in the next.
struct Carry {
    after_alnum: u64,
    after_glue: u64,
    after_wall: u64,
}

#[derive(Default)]
struct Masks {
    word_start: u64,
    string_start: u64,
    token: u64,
    base64: u64,
    digit: u64,
    stem: u64,
    at_sign: u64,
    percent: u64,
}

impl Masks {
    #[inline(always)]
    fn read<S: Simd>(simd: S, text: &[u8], base: usize, carry: &mut Carry) -> Self {
        let rest = text.get(base..).unwrap_or_default();
        let mut padded;
        let window = match rest.first_chunk::<WINDOW>() {
            Some(window) => window,
            None if rest.is_empty() => return Self::default(),
            None => {
                padded = [0; WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let bytes = u8x64::from_slice(simd, &window[..64]);
        let letter = ((bytes | 0x20) - b'a').simd_lt(26).to_bitmask();
        let digit = (bytes - b'0').simd_lt(10).to_bitmask();
        let alnum = letter | digit;
        let base64 = alnum | (bytes | 4).simd_eq(b'/').to_bitmask();
        let joiners =
            (bytes - b'-').simd_lt(14) | bytes.simd_eq(b'_') | bytes.simd_eq(b'~') | bytes.simd_eq(b'$');
        let percent = bytes.simd_eq(b'%').to_bitmask();
        let wall = bytes.simd_eq(WALL).to_bitmask();

        let backslash = u128::from(bytes.simd_eq(b'\\').to_bitmask());
        let before_colour_end = digit | bytes.simd_eq(b'[').to_bitmask() | bytes.simd_eq(b';').to_bitmask();
        let colour = u8x64::from_slice(simd, &window[1..65]).simd_eq(b'm').to_bitmask() & before_colour_end;
        let glue = (backslash | u128::from(colour)) << 2 | backslash << 6 | u128::from(percent) << 3;

        let masks = Self {
            word_start: alnum & (!(alnum << 1 | carry.after_alnum) | glue as u64 | carry.after_glue),
            string_start: wall << 1 | carry.after_wall,
            token: base64 | joiners.to_bitmask(),
            base64,
            digit,
            stem: stems(simd, window),
            at_sign: bytes.simd_eq(b'@').to_bitmask(),
            percent,
        };
        *carry = Carry { after_alnum: alnum >> 63, after_glue: (glue >> 64) as u64, after_wall: wall >> 63 };
        masks
    }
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
