//! Matching the table: a word's first three bytes pick its shapes, and a lazy DFA confirms the rest.

mod shape;
mod table;

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex_automata::Anchored;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;

use super::bytes::{after_glue, byte_at, is_alnum, is_base64, is_token, run_back, starts_word};
use super::kind::{KindId, Spans};
use super::randomness::{is_filler, looks_random, reads_as_words};
pub use shape::Shape;
use shape::Slot;

/// A credential that identifies itself.
#[derive(Clone, Copy, Debug)]
pub struct Format(&'static table::Row);

impl Format {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        std::iter::once(&table::GENERIC).chain(table::SERVICES).map(Self)
    }

    /// The name of its kind.
    pub fn name(self) -> &'static str {
        self.0.0
    }

    /// The ways to write it.
    pub fn shapes(self) -> impl Iterator<Item = Shape> {
        self.0.1.iter().map(|notation| Shape(notation))
    }
}

struct Rule {
    kind: KindId,
    generic: bool,
    lead: Option<(Slot, u8)>,
    shape: Shape,
    prefix: &'static [u8],
    /// How many letters and digits must follow the prefix.
    solid: usize,
    kept_slashes: Option<usize>,
    /// Most are never needed, and building them all would take longer than the rest of start-up.
    dfa: OnceLock<Box<DFA>>,
}

struct Index {
    /// In order of prefix.
    rules: Vec<Rule>,
    /// See [`Openings`].
    opens: Box<[u8; 1 << HASH_BITS]>,
    /// For each first two bytes, the first rule that opens with them and how many do.
    by_opening: Vec<[u16; 2]>,
    /// For each rule, up to eight bytes of its prefix, and a mask of that length.
    heads: Vec<(u64, u64)>,
}

const HASH_BITS: u32 = 14;

/// For each hash of a word's first bytes, which sorts of prefix open with them.
#[derive(Clone, Copy)]
pub(super) struct Openings(&'static [u8; 1 << HASH_BITS]);

impl Openings {
    /// A prefix of fewer than eight bytes opens with these three.
    const SHORT: u8 = 1;
    /// A longer one does.
    const LONG: u8 = 2;
    /// A longer one opens with these eight.
    const WHOLE: u8 = 4;

    /// Whether any shape may open a word, by the first three bytes of its `head`.
    #[inline(always)]
    pub fn may_open(self, head: u64) -> bool {
        self.0[hash(head & 0xFF_FFFF)] & (Self::SHORT | Self::LONG) != 0
    }

    /// The same by all eight, which tells `github.com` from `github_pat_`.
    #[inline(always)]
    pub fn may_go_on(self, head: u64) -> bool {
        self.0[hash(head & 0xFF_FFFF)] & Self::SHORT | self.0[hash(head)] & Self::WHOLE != 0
    }
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut rules = Vec::new();
    for (number, format) in Format::all().enumerate() {
        rules.extend(format.shapes().map(|whole| Rule {
            kind: KindId::format(number),
            generic: number == 0,
            lead: whole.lead(),
            shape: whole.anchored(),
            prefix: whole.anchored().prefix(),
            solid: whole.anchored().solid_length().min(12),
            kept_slashes: whole.kept_slashes(),
            dfa: OnceLock::new(),
        }));
    }
    rules.sort_by_key(|rule| rule.prefix);
    let mut opens = Box::new([0; 1 << HASH_BITS]);
    for rule in &rules {
        if let Some(&head) = rule.prefix.first_chunk() {
            opens[hash(u64::from_le_bytes(head) & 0xFF_FFFF)] |= Openings::LONG;
            opens[hash(u64::from_le_bytes(head))] |= Openings::WHOLE;
            continue;
        }
        let thirds = rule.prefix.get(2).map_or(0..=127, |&third| third..=third);
        for third in thirds.filter(|&third| is_token(third)) {
            opens[hash(u32::from_le_bytes([rule.prefix[0], rule.prefix[1], third, 0]).into())] |=
                Openings::SHORT;
        }
    }
    let mut by_opening = vec![[0; 2]; 128 * 128];
    for (number, rule) in rules.iter().enumerate().rev() {
        let [first, count] = &mut by_opening[opening(rule.prefix)];
        (*first, *count) = (number as u16, *count + 1);
        debug_assert!(*count <= 64, "rules that open alike are counted in one mask");
    }
    let head = |rule: &Rule| {
        let bytes = rule.prefix.iter().take(8).rev();
        bytes.fold((0, 0), |(head, mask), &byte| (head << 8 | u64::from(byte), mask << 8 | 0xFF))
    };
    let heads = rules.iter().map(head).collect();
    Index { rules, opens, by_opening, heads }
});

fn opening(word: &[u8]) -> usize {
    usize::from(word[0] % 128) * 128 + usize::from(word[1] % 128)
}

#[inline(always)]
fn hash(bytes: u64) -> usize {
    (bytes.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - HASH_BITS)) as usize
}

/// What one redactor remembers about one rule.
#[derive(Clone, Default)]
struct Memory {
    cache: Option<Box<Cache>>,
    /// How far it has read. It never goes back, or `eyJ-eyJ-…` would take quadratic time.
    read_to: u64,
}

#[derive(Clone)]
pub(super) struct Formats {
    index: &'static Index,
    memories: Vec<Memory>,
    /// Positions count on from one text to the next, so that nothing needs clearing in between.
    origin: u64,
}

impl Formats {
    pub fn new() -> Self {
        Self { index: &INDEX, memories: vec![Memory::default(); INDEX.rules.len()], origin: 0 }
    }

    pub fn finish(&mut self, text: &[u8]) {
        self.origin += text.len() as u64;
    }

    pub fn openings(&self) -> Openings {
        Openings(&self.index.opens)
    }

    #[inline(never)]
    pub fn find(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let word = &text[at..];
        let Some(head) = word.first_chunk().copied().map(u64::from_le_bytes) else { return };
        let [first, count] = self.index.by_opening[opening(word)].map(usize::from);
        let candidates = first..first + count;
        let heads = self.index.heads[candidates.clone()].iter().rev();
        let mut matching =
            heads.fold(0_u64, |all, (other, mask)| all << 1 | u64::from(head & mask == *other));
        while matching != 0 {
            let number = candidates.start + matching.trailing_zeros() as usize;
            matching &= matching - 1;
            let (rule, memory) = (&self.index.rules[number], &mut self.memories[number]);
            let fresh = self.origin + (at + rule.prefix.len()) as u64 > memory.read_to;
            if !(fresh && rule.may_match(word) && starts_word(text, at)) {
                continue;
            }
            let Some(start) = rule.start(text, at) else { continue };
            let (length, read) = rule.longest_match(word, &mut memory.cache);
            memory.read_to = self.origin + (at + read) as u64;
            if let Some(secret) = length.and_then(|length| rule.secret(text, start, at..at + length)) {
                spans.add(secret, rule.kind);
            }
        }
    }
}

impl Rule {
    /// A quick look, which spares most words the DFA, and most runs the building of one.
    fn may_match(&self, word: &[u8]) -> bool {
        let slot = self.prefix.len();
        word.get(slot..slot + self.solid).is_some_and(|solid| solid.iter().all(|&byte| is_alnum(byte)))
            && (slot <= 8 || word.starts_with(self.prefix))
    }

    /// Where the credential starts, given where its fixed characters do.
    fn start(&self, text: &[u8], at: usize) -> Option<usize> {
        let Some((slot, separator)) = &self.lead else { return Some(at) };
        let end = at.checked_sub(1).filter(|&end| text[end] == *separator)?;
        let start = run_back(text, end, slot.most?, |byte| slot.admits(byte));
        let start = after_glue(text, start).min(end);
        (end - start >= slot.least).then_some(start)
    }

    /// The length of the match that opens `word`, and how many bytes fitted the shape.
    fn longest_match(&self, word: &[u8], cache: &mut Option<Box<Cache>>) -> (Option<usize>, usize) {
        const NEVER_QUITS: &str = "a DFA with no quit bytes and no limit on cache clearing cannot fail";
        let dfa = self.dfa.get_or_init(|| {
            Box::new(DFA::new(&self.shape.regex()).expect("the tests compile every shape of the table"))
        });
        let cache = cache.get_or_insert_with(|| Box::new(dfa.create_cache()));
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut state = dfa.start_state(cache, &anchored).expect(NEVER_QUITS);
        let mut length = None;
        for (read, &byte) in word.iter().enumerate() {
            state = dfa.next_state(cache, state, byte).expect(NEVER_QUITS);
            if state.is_match() {
                // A DFA reports each match one byte late.
                length = Some(read);
            } else if state.is_dead() {
                return (length, length.map_or(read, |length| length.max(read - 1)));
            }
        }
        let at_end = dfa.next_eoi_state(cache, state).expect(NEVER_QUITS).is_match();
        (if at_end { Some(word.len()) } else { length }, word.len())
    }

    /// The part of a match to hide, unless it is a piece of something longer, a name or a placeholder.
    fn secret(&self, text: &[u8], start: usize, found: Range<usize>) -> Option<Range<usize>> {
        let in_base64 = matches!(byte_at(text, found.end), b'+' | b'/')
            && run_back(text, start, 40, is_base64) + 40 == start;
        if in_base64 || byte_at(text, found.end).is_ascii_alphanumeric() {
            return None;
        }
        let end = run_back(text, found.end, 3, |byte| byte == b'.');
        let kept = self.kept_slashes.and_then(|slashes| {
            memchr::memchr_iter(b'/', &text[found.clone()])
                .nth(slashes - 1)
                .map(|slash| found.start + slash + 1)
        });
        let tail = text.get(kept.unwrap_or(found.start + self.prefix.len())..end)?;
        let genuine = if self.generic { looks_random(tail) } else { !reads_as_words(tail) };
        (genuine && !is_filler(tail)).then_some(kept.unwrap_or(start)..end)
    }
}
