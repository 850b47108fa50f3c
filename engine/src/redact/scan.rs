//! The one pass over the text: 64 bytes become bit masks, and the masks give the few places worth a look.
//!
//! A mask may name too many places, since each matcher checks for itself, but never too few.

use fearless_simd::{Level, dispatch, i8x64, prelude::*, u8x16, u8x64, u64x8};

use super::bytes::{byte_at, byte_before};
use super::context::{LANES, STEMS, lane};
use super::formats::Openings;

/// A word is worth a look when it opens this many token bytes.
pub(super) const LONG_WORD: usize = 16;
/// A block is read with the bytes that a stem at its end reaches.
const WINDOW: usize = 64 + 3;
/// Blocks in a batch.
const BATCH: usize = 64;
const STEM_GROUPS: usize = LANES / 8;

/// For each group of eight lanes and each of a stem's four bytes: which lanes allow each low nibble.
const STEM_NIBBLES: [[[u8; 16]; 4]; STEM_GROUPS] = {
    let mut tables = [[[0; 16]; 4]; STEM_GROUPS];
    let mut cell = 0;
    while cell < STEMS.len() * 64 {
        let (number, offset, nibble) = (cell / 64, cell / 16 % 4, cell % 16);
        let stem = STEMS[number].as_bytes();
        if offset >= stem.len() || stem[offset] as usize % 16 == nibble {
            let lane = lane(number);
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
    /// One of the [`STEMS`] starts here, or perhaps the space or quote before a short flag.
    fn stem(&mut self, at: usize);
    /// `@` or `%40` may stand here, or the last letter of a hash's scheme, or an escape or NUL, real or spelled.
    fn sign(&mut self, at: usize);
    /// A card number may start here.
    fn card(&mut self, at: usize);
    /// A social security number, an IBAN or a phone number may start here, or the `:` before a port.
    fn number(&mut self, at: usize);
    /// A run of at least [`LONG_WORD`] bytes of base64 starts here.
    fn encoded(&mut self, at: usize);
    /// A run of at least 64 does.
    fn wrapped(&mut self, at: usize);
}

/// What a scan works in. It is kept from one text to the next, since clearing it takes as long as scanning a small message.
#[derive(Clone)]
pub(super) struct Scanner {
    classes: Classes,
    places: Places,
    lists: [List; 2],
}

impl Default for Scanner {
    fn default() -> Self {
        Self { classes: Classes::new(), places: Places::default(), lists: [[0; _]; 2] }
    }
}

impl Scanner {
    /// Works in batches, in three steps that each keep their branches predictable: classify the bytes,
    /// combine the masks, and only then look at the places that they name.
    pub fn scan(&mut self, text: &[u8], visitor: &mut impl Visitor) {
        dispatch!(Level::new(), simd => scan_batches(simd, self, text, visitor));
    }
}

#[inline(always)]
fn scan_batches<S: Simd>(simd: S, scanner: &mut Scanner, text: &[u8], visitor: &mut impl Visitor) {
    let (Scanner { classes, places, lists: [list, spare] }, openings) = (scanner, visitor.openings());
    for base in (0..text.len()).step_by(64 * BATCH) {
        let blocks = (text.len() - base).div_ceil(64).min(BATCH);
        // The block before and the block after are needed too, for what reaches across their edges.
        for row in classes.rows() {
            (row[0], row[1]) = if base == 0 { (0, 0) } else { (row[BATCH], row[BATCH + 1]) };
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
        places.combine(simd, classes, blocks);
        places.sign.each(base, |at| visitor.sign(at));
        if visitor.is_done() {
            return;
        }
        let head = |place: u16| {
            let at = base + usize::from(place);
            text.get(at..at + 8).and_then(|head| head.try_into().ok()).map_or(0, u64::from_le_bytes)
        };
        let words = sift(places.word.list(list), spare, |place| openings.may_open(head(place)));
        for &place in sift(words, list, |place| openings.may_go_on(head(place))) {
            visitor.long_word(base + usize::from(place));
        }
        for &place in
            sift(places.setting.list(list), spare, |place| may_end_setting(text, base + usize::from(place)))
        {
            visitor.setting(base + usize::from(place));
        }
        for &place in
            sift(places.stem.list(list), spare, |place| visitor.may_be_stem(base + usize::from(place)))
        {
            visitor.stem(base + usize::from(place));
        }
        places.card.each(base, |at| visitor.card(at));
        places.number.each(base, |at| visitor.number(at));
        for &place in places.encoded.list(list) {
            visitor.encoded(base + usize::from(place));
        }
        places.wrapped.each(base, |at| visitor.wrapped(at));
    }
}

/// Whether the name before the value at `at` may be in capitals, or be `signature` or `code`.
#[inline(always)]
fn may_end_setting(text: &[u8], at: usize) -> bool {
    let equals = at.wrapping_sub(1 + usize::from(byte_before(text, at) != b'='));
    (byte_before(text, equals) < b'a') | matches!(byte_at(text, equals.wrapping_sub(2)), b'r' | b'd')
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
#[derive(Clone)]
struct Masks {
    masks: [u64; BATCH],
    /// A bit for each block that has any.
    busy: u64,
}

impl Default for Masks {
    fn default() -> Self {
        Self { masks: [0; BATCH], busy: 0 }
    }
}

impl Masks {
    /// Sets the masks of eight blocks from `first`, of which those in `present` lie in the text.
    #[inline(always)]
    fn set<S: Simd>(&mut self, first: usize, present: u64, masks: u64x8<S>) {
        masks.store_slice(&mut self.masks[first..first + 8]);
        let earlier = if first == 0 { 0 } else { self.busy };
        self.busy = earlier | (!masks.simd_eq(0).to_bitmask() & 0xFF) << first & present;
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

/// Sets of bytes, each with a bit of its own, from the lowest. A byte's highest bit decides, so one comparison finds a set
/// together with those after it. Two look-ups by nibble give the bits, so a set gains any byte that has the high nibble of
/// one member and the low nibble of another: the small letters, and `^` and DEL, which may pass for token bytes.
const RANKS: [&[u8]; 7] = [b"$-.", b":", b"_~", b"+/", b"ABCDEFGHIJKLMNOa", b"PQRSTUVWXYZp", b"0123456789"];

/// For each low nibble, and then for each high one, the bits of the [`RANKS`] that have it.
const RANK_NIBBLES: [[u8; 16]; 2] = {
    let (mut tables, mut rank) = ([[0; 16]; 2], 0);
    while rank < RANKS.len() {
        let mut bytes = RANKS[rank];
        while let [byte, rest @ ..] = bytes {
            tables[0][*byte as usize % 16] |= 1 << rank;
            tables[1][*byte as usize / 16] |= 1 << rank;
            bytes = rest;
        }
        rank += 1;
    }
    tables
};

/// The classes of a batch's bytes. Making a mask is the costly part, so each of the last three stands for several
/// bytes, which the others tell apart.
#[derive(Clone)]
struct Classes {
    digit: Row,
    alnum: Row,
    base64: Row,
    token: Row,
    stem: Row,
    /// `@`, an escape character, a NUL, `$` or `m`.
    sign: Row,
    /// A backslash, `%` or `-`.
    escape: Row,
    /// `=` or `:`.
    link: Row,
}

impl Classes {
    #[inline(always)]
    fn new() -> Self {
        let [digit, alnum, base64, token, stem, sign, escape, link] = [[0; BATCH + 2]; _];
        Self { digit, alnum, base64, token, stem, sign, escape, link }
    }

    #[inline(always)]
    fn rows(&mut self) -> [&mut Row; 8] {
        let Self { digit, alnum, base64, token, stem, sign, escape, link } = self;
        [digit, alnum, base64, token, stem, sign, escape, link]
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
        let rank: i8x64<S> = (look_up(simd, RANK_NIBBLES[0], bytes & 0x0F)
            & look_up(simd, RANK_NIBBLES[1], bytes >> 4))
        .bitcast();
        self.digit[slot] = rank.simd_gt(0x3F).to_bitmask();
        self.alnum[slot] = rank.simd_gt(0x0F).to_bitmask();
        self.base64[slot] = rank.simd_gt(0x07).to_bitmask();
        self.token[slot] = rank.simd_gt(0).to_bitmask();
        self.stem[slot] = stems(simd, window);
        self.sign[slot] =
            (is_one_of(simd, bytes, const { by_nibble(b"@\x1b$m") }) | bytes.simd_eq(0)).to_bitmask();
        self.escape[slot] = is_one_of(simd, bytes, const { by_nibble(b"\\%-") }).to_bitmask();
        self.link[slot] = is_one_of(simd, bytes, const { by_nibble(b"=:") }).to_bitmask();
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
    look_up(simd, table, bytes & 0x0F).simd_eq(bytes)
}

#[inline(always)]
fn look_up<S: Simd>(simd: S, table: [u8; 16], nibbles: u8x64<S>) -> u8x64<S> {
    u8x64::block_splat(u8x16::from_slice(simd, &table)).swizzle_dyn_within_blocks(nibbles)
}

#[derive(Clone, Default)]
struct Places {
    word: Masks,
    setting: Masks,
    stem: Masks,
    card: Masks,
    number: Masks,
    sign: Masks,
    encoded: Masks,
    wrapped: Masks,
}

impl Places {
    /// Works on the masks of eight blocks at once.
    #[inline(always)]
    fn combine<S: Simd>(&mut self, simd: S, classes: &Classes, blocks: usize) {
        let present = u64::MAX >> (BATCH - blocks);
        for first in (0..blocks.min(BATCH)).step_by(8) {
            let alnum = Bits::load(simd, &classes.alnum, first);
            let digit = Bits::load(simd, &classes.digit, first);
            let base64 = Bits::load(simd, &classes.base64, first);
            let token = Bits::load(simd, &classes.token, first);
            let sign = Bits::load(simd, &classes.sign, first);
            let (dash, escape) = Bits::load(simd, &classes.escape, first).parted_by(token);
            let (colon, equals) = Bits::load(simd, &classes.link, first).parted_by(token);
            let (letter_m, sign) = sign.parted_by(alnum);
            let (dollar, sign) = sign.parted_by(token);

            // A colour code, whose escape character may have been lost, ends in `m` after a digit, `[` or `;`.
            let colour = letter_m.after(1) & (digit.after(2) | !token.after(2));
            let glue = escape.after(2) | escape.after(3) | escape.after(6) | colour;
            let may_start = !alnum.after(1) | glue;
            let word_start = alnum.own & may_start;
            let word = word_start & token.runs_of_16().own;
            self.word.set(first, present, word);
            self.setting.set(first, present, word & (equals.after(1) | equals.after(2)));
            // By its low nibble alone, a space or a digit would pass for a letter.
            let third_is_letter = alnum.ahead(2) & !digit.ahead(2);
            let stem =
                Bits::load(simd, &classes.stem, first).own & token.own & alnum.ahead(1) & !digit.ahead(1);
            let flag = !token.own & dash.ahead(1);
            self.stem.set(first, present, (stem | flag) & third_is_letter);
            let (encoded, run_start) = (base64.runs_of_16(), !base64.after(1));
            self.encoded.set(first, present, run_start & encoded.own);
            self.wrapped.set(first, present, run_start & encoded.doubled(16).doubled(32).own);

            // However a card is grouped, these of its first fourteen characters are digits.
            let two = digit.doubled(1);
            let four = two.doubled(2);
            self.card.set(first, present, word_start & four.own & four.ahead(5) & two.ahead(12));
            // Every spelling of an escape has a digit in third place, as in `\x1b`, `\033` and `\u0000`.
            let spelled = escape.own & digit.ahead(2);
            self.sign.set(first, present, sign.own | spelled | alnum.own & dollar.ahead(1));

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

    /// Those of the class that are in `other` too, and the rest.
    #[inline(always)]
    fn parted_by(self, other: Self) -> (Self, Self) {
        let (previous, own, next) =
            (self.previous & other.previous, self.own & other.own, self.next & other.next);
        let rest = Self { previous: self.previous ^ previous, own: self.own ^ own, next: self.next ^ next };
        (Self { previous, own, next }, rest)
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
    fn runs_of_16(self) -> Self {
        self.doubled(1).doubled(2).doubled(4).doubled(8)
    }
}

/// Where four bytes have the low nibbles of a stem, which takes no account of case.
#[inline(always)]
fn stems<S: Simd>(simd: S, window: &[u8; WINDOW]) -> u64 {
    let mut groups = [u8x64::splat(simd, 0xFF); STEM_GROUPS];
    for offset in 0..4 {
        let nibbles = u8x64::from_slice(simd, &window[offset..offset + 64]) & 0x0F;
        for (group, tables) in groups.iter_mut().zip(&STEM_NIBBLES) {
            *group &= look_up(simd, tables[offset], nibbles);
        }
    }
    let mut any = u8x64::splat(simd, 0);
    for group in groups {
        any |= group;
    }
    !any.simd_eq(0).to_bitmask()
}
