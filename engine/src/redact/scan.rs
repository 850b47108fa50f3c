//! The one pass over the text: 64 bytes become bit masks, and the masks give the few places worth a look.
//!
//! A mask may name too many places, since each matcher checks for itself, but never too few.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64, u64x8};

use super::context::{LANES, STEMS};
use super::formats::Openings;

/// A word is worth a look when it opens this many token bytes.
pub(super) const LONG_WORD: usize = 16;
/// A block is read with the bytes that a stem at its end reaches.
const WINDOW: usize = 64 + 3;
/// Blocks in a batch.
const BATCH: usize = 32;
const STEM_GROUPS: usize = LANES / 8;

/// For each group of eight stems and each of their four bytes: which stems allow each low nibble.
const STEM_NIBBLES: [[[u8; 16]; 4]; STEM_GROUPS] = {
    let mut tables = [[[0; 16]; 4]; STEM_GROUPS];
    let mut cell = 0;
    while cell < STEMS.len() * 64 {
        let (number, offset, nibble) = (cell / 64, cell / 16 % 4, cell % 16);
        let stem = STEMS[number].as_bytes();
        if offset >= stem.len() || stem[offset] as usize % 16 == nibble {
            let lane = if number < LANES { number } else { number + LANES - STEMS.len() };
            tables[lane / 8][offset][nibble] |= 1 << (lane % 8);
        }
        cell += 1;
    }
    tables
};

/// Takes the places worth a look. Those of one sort come in order.
pub(super) trait Visitor {
    /// Whether the rest of the text is of no more interest.
    fn is_done(&self) -> bool;
    /// How the long words open that are of interest.
    fn openings(&self) -> Openings;
    /// A word of at least [`LONG_WORD`] token bytes may start here.
    fn long_word(&mut self, at: usize);
    /// Such a word may be the value of a setting.
    fn setting(&mut self, at: usize);
    /// Whether a stem that starts here would be of interest.
    fn may_be_stem(&self, at: usize) -> bool;
    /// One of the [`STEMS`] may start here, or the space before a short flag.
    fn stem(&mut self, at: usize);
    /// `@` or `%40` may stand here, or the last letter of a hash's scheme, or an escape or NUL, real or spelled.
    fn sign(&mut self, at: usize);
    /// A card number may start here.
    fn card(&mut self, at: usize);
    /// A social security number, an IBAN or a phone number may start here, or the `:` before a port.
    fn number(&mut self, at: usize);
    /// A run of at least [`LONG_WORD`] bytes of base64 starts here.
    fn encoded(&mut self, at: usize);
}

/// Works in batches, in three steps that each keep their branches predictable: classify the bytes,
/// combine the masks, and only then look at the places that they name.
pub(super) fn scan(text: &[u8], visitor: &mut impl Visitor) {
    dispatch!(Level::new(), simd => scan_batches(simd, text, visitor));
}

#[inline(always)]
fn scan_batches<S: Simd>(simd: S, text: &[u8], visitor: &mut impl Visitor) {
    let (mut classes, mut places) = (Classes::new(), Places::default());
    let ([list, spare], openings) = (&mut [[0; _]; 2], visitor.openings());
    for base in (0..text.len()).step_by(64 * BATCH) {
        let blocks = (text.len() - base).div_ceil(64).min(BATCH);
        // The block before and the block after are needed too, for what reaches across their edges.
        if base > 0 {
            classes.carry_over();
        }
        if base > 0
            && let Some(whole) = text.get(base + 64..).and_then(<[u8]>::first_chunk::<{ 64 * BATCH + 3 }>)
        {
            // The usual case, with no checks of bounds.
            for block in 0..BATCH {
                classes.read(simd, &whole[64 * block..][..WINDOW], block + 2);
            }
        } else {
            for slot in if base == 0 { 1 } else { 2 }..blocks + 2 {
                classes.read(simd, text.get(base + 64 * slot - 64..).unwrap_or_default(), slot);
            }
        }
        places.combine(simd, &classes, blocks);
        places.sign.each(base, |at| visitor.sign(at));
        if visitor.is_done() {
            return;
        }
        let head = |place: u16| {
            text[base + usize::from(place)..].first_chunk().copied().map_or(0, u64::from_le_bytes)
        };
        let words = sift(places.word.list(list), spare, |place| openings.may_open(head(place)));
        for &place in sift(words, list, |place| openings.may_go_on(head(place))) {
            visitor.long_word(base + usize::from(place));
        }
        places.setting.each(base, |at| visitor.setting(at));
        for &place in
            sift(places.stem.list(list), spare, |place| visitor.may_be_stem(base + usize::from(place)))
        {
            visitor.stem(base + usize::from(place));
        }
        places.card.each(base, |at| visitor.card(at));
        places.number.each(base, |at| visitor.number(at));
        places.encoded.each(base, |at| visitor.encoded(at));
    }
}

/// Room for each place in a batch, and for those written past the last.
type List = [u16; 64 * BATCH + 6];

/// The `places` for which `keep` holds, found without a branch. They go into another `list`, since in their own each
/// read would have to wait for the write before it.
#[inline(always)]
fn sift<'a>(places: &[u16], list: &'a mut List, keep: impl Fn(u16) -> bool) -> &'a [u16] {
    let mut kept = 0;
    for &place in places {
        list[kept % (64 * BATCH)] = place;
        kept += usize::from(keep(place));
    }
    &list[..kept]
}

/// The places of one sort in a batch.
#[derive(Default)]
struct Masks {
    masks: [u64; BATCH],
    /// A bit for each block that has any.
    busy: u32,
}

impl Masks {
    /// Sets the masks of eight blocks from `first`, of which those in `present` lie in the text.
    #[inline(always)]
    fn set<S: Simd>(&mut self, first: usize, present: u32, masks: u64x8<S>) {
        masks.store_slice(&mut self.masks[first..first + 8]);
        let earlier = if first == 0 { 0 } else { self.busy };
        self.busy = earlier | (!masks.simd_eq(0).to_bitmask() as u32 & 0xFF) << first & present;
    }

    /// Lists the places. They are common and secrets are not, so this has as few branches as can be: it takes several
    /// at a time, and writes past the last without looking.
    #[inline(always)]
    fn list<'a>(&self, list: &'a mut List) -> &'a [u16] {
        let (mut count, mut busy) = (0, self.busy);
        while busy != 0 {
            let block = busy.trailing_zeros() as usize;
            busy &= busy - 1;
            let (mut rest, mut next) = (self.masks[block], count);
            count += rest.count_ones() as usize;
            while rest != 0 {
                for place in &mut list[next..next + 6] {
                    *place = (64 * block as u32 + rest.trailing_zeros()) as u16;
                    rest &= rest.wrapping_sub(1);
                }
                next += 6;
            }
        }
        &list[..count]
    }

    #[inline(always)]
    fn each(&self, base: usize, mut visit: impl FnMut(usize)) {
        let mut busy = self.busy;
        while busy != 0 {
            let block = busy.trailing_zeros() as usize;
            busy &= busy - 1;
            let mut mask = self.masks[block];
            while mask != 0 {
                visit(base + 64 * block + mask.trailing_zeros() as usize);
                mask &= mask - 1;
            }
        }
    }
}

/// One mask for each block of a batch, and for its two neighbours.
type Row = [u64; BATCH + 2];

struct Classes {
    alnum: Row,
    digit: Row,
    base64: Row,
    token: Row,
    stem: Row,
    /// `@`, an escape character, a NUL, or a letter or digit before `$`.
    sign: Row,
    percent: Row,
    /// Two bytes before an `=`, where a name in capitals, `signature` or `code` may end.
    setting: Row,
    backslash: Row,
    /// The byte before the `m` that may end a colour code whose escape character was lost.
    colour: Row,
    colon: Row,
    dash: Row,
}

impl Classes {
    #[inline(always)]
    fn new() -> Self {
        let [alnum, digit, base64, token, stem, sign, percent, setting, backslash, colour, colon, dash] =
            [[0; BATCH + 2]; 12];
        Self { alnum, digit, base64, token, stem, sign, percent, setting, backslash, colour, colon, dash }
    }

    /// Makes the last batch's last block, and the one after it, the first two.
    #[inline(always)]
    fn carry_over(&mut self) {
        let Self {
            alnum,
            digit,
            base64,
            token,
            stem,
            sign,
            percent,
            setting,
            backslash,
            colour,
            colon,
            dash,
        } = self;
        for row in [alnum, digit, base64, token, stem, sign, percent, setting, backslash, colour, colon, dash]
        {
            (row[0], row[1]) = (row[BATCH], row[BATCH + 1]);
        }
    }

    #[inline(always)]
    fn read<S: Simd>(&mut self, simd: S, text: &[u8], slot: usize) {
        let mut padded;
        let window = match text.first_chunk::<WINDOW>() {
            Some(window) => window,
            None => {
                padded = [b'\n'; WINDOW];
                padded[..text.len()].copy_from_slice(text);
                &padded
            }
        };
        let bytes = u8x64::from_slice(simd, &window[..64]);
        let second = u8x64::from_slice(simd, &window[1..65]);
        let digit = (bytes - b'0').simd_lt(10);
        let alnum = ((bytes | 0x20) - b'a').simd_lt(26) | digit;
        // `+` and `/` differ in one bit, as do `@` and NUL, and `;` and `[` in two. From `-` to `:` all are token bytes.
        let base64 = alnum | (bytes | 4).simd_eq(b'/');
        let joiner = (bytes - b'-').simd_lt(14) | is_one_of(simd, bytes, const { by_nibble(b"_~$") });
        let ends_name = second.simd_lt(b'a') | is_one_of(simd, bytes, const { by_nibble(b"rd") });
        let sign = (bytes | b'@').simd_eq(b'@') | bytes.simd_eq(0x1B) | alnum & second.simd_eq(b'$');
        self.alnum[slot] = alnum.to_bitmask();
        self.digit[slot] = digit.to_bitmask();
        self.base64[slot] = base64.to_bitmask();
        self.token[slot] = (base64 | joiner).to_bitmask();
        self.stem[slot] = stems(simd, window);
        self.sign[slot] = sign.to_bitmask();
        self.percent[slot] = bytes.simd_eq(b'%').to_bitmask();
        self.setting[slot] = (ends_name & u8x64::from_slice(simd, &window[2..66]).simd_eq(b'=')).to_bitmask();
        self.backslash[slot] = bytes.simd_eq(b'\\').to_bitmask();
        self.colour[slot] = (second.simd_eq(b'm') & (digit | (bytes | 0x60).simd_eq(b'{'))).to_bitmask();
        self.dash[slot] = bytes.simd_eq(b'-').to_bitmask();
        self.colon[slot] = bytes.simd_eq(b':').to_bitmask();
    }
}

/// A table that has each of `bytes` at its low nibble, which must differ, and elsewhere a byte that cannot match.
const fn by_nibble(mut bytes: &[u8]) -> [u8; 16] {
    let mut table = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    while let [byte, rest @ ..] = bytes {
        (table[*byte as usize % 16], bytes) = (*byte, rest);
    }
    table
}

#[inline(always)]
fn is_one_of<S: Simd>(simd: S, bytes: u8x64<S>, table: [u8; 16]) -> fearless_simd::mask8x64<S> {
    u8x64::block_splat(u8x16::from_slice(simd, &table)).swizzle_dyn_within_blocks(bytes & 0x0F).simd_eq(bytes)
}

#[derive(Default)]
struct Places {
    word: Masks,
    setting: Masks,
    stem: Masks,
    card: Masks,
    number: Masks,
    sign: Masks,
    encoded: Masks,
}

impl Places {
    /// Works on the masks of eight blocks at once.
    #[inline(always)]
    fn combine<S: Simd>(&mut self, simd: S, classes: &Classes, blocks: usize) {
        let present = u32::MAX >> (BATCH - blocks);
        for first in (0..blocks.min(BATCH)).step_by(8) {
            let alnum = Bits::load(simd, &classes.alnum, first);
            let digit = Bits::load(simd, &classes.digit, first);
            let base64 = Bits::load(simd, &classes.base64, first);
            let token = Bits::load(simd, &classes.token, first);
            let percent = Bits::load(simd, &classes.percent, first);
            let setting = Bits::load(simd, &classes.setting, first);
            let backslash = Bits::load(simd, &classes.backslash, first);
            let colon = Bits::load(simd, &classes.colon, first);
            let colour = Bits::load(simd, &classes.colour, first);

            let glue = backslash.after(2) | backslash.after(6) | percent.after(3) | colour.after(2);
            let may_start = !alnum.after(1) | glue;
            let word_start = alnum.own & may_start;
            let word = word_start & token.runs_of_16();
            self.word.set(first, present, word);
            self.setting.set(first, present, word & (setting.after(3) | setting.after(4)));
            // By its low nibble alone, a space or a digit would pass for a letter.
            let third_is_letter = alnum.ahead(2) & !digit.ahead(2);
            let stem =
                Bits::load(simd, &classes.stem, first).own & token.own & alnum.ahead(1) & !digit.ahead(1);
            let flag = !token.own & Bits::load(simd, &classes.dash, first).ahead(1);
            self.stem.set(first, present, (stem | flag) & third_is_letter);
            self.encoded.set(first, present, !base64.after(1) & base64.runs_of_16());

            // However a card is grouped, these of its first fourteen characters are digits.
            let two = digit.doubled(1);
            let four = two.doubled(2);
            self.card.set(first, present, word_start & four.own & four.ahead(5) & two.ahead(12));
            // Every spelling of an escape has a digit in third place, as in `\x1b`, `\033` and `\u0000`.
            let spelled = backslash.own & digit.ahead(2) | percent.own & two.ahead(1);
            self.sign.set(first, present, Bits::load(simd, &classes.sign, first).own | spelled);

            let ssn = two.own & digit.ahead(2) & !alnum.ahead(3) & two.ahead(4) & four.ahead(7);
            let iban = !(digit.own | digit.ahead(1)) & alnum.ahead(1) & two.ahead(2) & alnum.ahead(13);
            let phone = base64.own & !alnum.own & digit.ahead(1) & may_start;
            let port = four.ahead(1) & (colon.ahead(5) | colon.ahead(6)) | !token.ahead(1) & colon.ahead(2);
            self.number.set(first, present, word_start & (ssn | iban) | phone | colon.own & port);
        }
    }
}

/// One class's masks for eight blocks, with those of the block before and the block after each.
#[derive(Clone, Copy)]
struct Bits<S: Simd> {
    previous: u64x8<S>,
    own: u64x8<S>,
    next: u64x8<S>,
}

impl<S: Simd> Bits<S> {
    #[inline(always)]
    fn load(simd: S, row: &Row, first: usize) -> Self {
        Self {
            previous: u64x8::from_slice(simd, &row[first..first + 8]),
            own: u64x8::from_slice(simd, &row[first + 1..first + 9]),
            next: u64x8::from_slice(simd, &row[first + 2..first + 10]),
        }
    }

    /// The places that lie `distance` after one of the class.
    #[inline(always)]
    fn after(self, distance: u32) -> u64x8<S> {
        self.own << distance | self.previous >> (64 - distance)
    }

    /// The places that have one of the class `distance` ahead.
    #[inline(always)]
    fn ahead(self, distance: u32) -> u64x8<S> {
        self.own >> distance | self.next << (64 - distance)
    }

    /// From where runs of `length` start to where runs of twice that do. The result can only be read ahead.
    #[inline(always)]
    fn doubled(self, length: u32) -> Self {
        Self { own: self.own & self.ahead(length), next: self.next & self.next >> length, ..self }
    }

    #[inline(always)]
    fn runs_of_16(self) -> u64x8<S> {
        self.doubled(1).doubled(2).doubled(4).doubled(8).own
    }
}

/// Where four bytes have the low nibbles of a stem, which takes no account of case.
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
    !any.simd_eq(0).to_bitmask()
}
