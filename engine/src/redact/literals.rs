//! A set of exact texts that grows one at a time, and so costs nothing to build for a single message.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;

use memchr::memmem;

use super::kind::KindId;

/// A shorter text could be there by chance.
const LEAST: usize = 8;
/// Up to this many, a vector search for each is faster than one filter for all.
const FEW: usize = 12;
const FILTER_BITS: u32 = 18;
/// How many findings are looked for again, and the longest of them.
const MAX_ORIGINALS: usize = 1024;
const MAX_ORIGINAL: usize = 1024;

/// What to hide where a text is found.
#[derive(Clone)]
struct Literal {
    /// The secret part of the text.
    secret: Range<usize>,
    kind: KindId,
}

/// Secrets to look for by their exact text.
#[derive(Clone, Default)]
pub(crate) struct Literals {
    texts: BTreeMap<Vec<u8>, Literal>,
    /// A bit for the hash of each text's first bytes, once there are more than a few.
    filter: Vec<u64>,
}

impl Literals {
    pub(crate) fn len(&self) -> usize {
        self.texts.len()
    }

    /// Adds a secret that stands at `secret` in `text`.
    pub(crate) fn insert_secret(&mut self, text: &[u8], secret: Range<usize>) {
        self.insert(text, Literal { secret, kind: KindId::NAMED });
    }

    /// Adds a finding whose copies are to go too, if there is room.
    pub(super) fn insert_original(&mut self, text: &[u8], kind: KindId) {
        if text.len() <= MAX_ORIGINAL && self.len() < MAX_ORIGINALS {
            self.insert(text, Literal { secret: 0..text.len(), kind });
        }
    }

    fn insert(&mut self, text: &[u8], literal: Literal) {
        if text.len() < LEAST || self.texts.contains_key(text) {
            return;
        }
        self.texts.insert(text.to_vec(), literal);
        if self.texts.len() == FEW + 1 {
            self.filter = vec![0; 1 << (FILTER_BITS - 6)];
            self.texts.keys().map(|text| hash(text)).for_each(|bit| self.filter[bit / 64] |= 1 << (bit % 64));
        } else if self.texts.len() > FEW {
            self.filter[hash(text) / 64] |= 1 << (hash(text) % 64);
        }
    }

    /// Gives `found` each secret whose text lies in one of the `parts` of `text`.
    pub(super) fn find(
        &self,
        text: &[u8],
        parts: impl Iterator<Item = Range<usize>> + Clone,
        mut found: impl FnMut(Range<usize>, KindId),
    ) {
        let parts = parts.filter(|part| part.len() >= LEAST);
        let mut report = |at: usize, literal: &Literal| {
            found(at + literal.secret.start..at + literal.secret.end, literal.kind);
        };
        if self.filter.is_empty() {
            for (needle, literal) in &self.texts {
                let finder = memmem::Finder::new(needle);
                for part in parts.clone().filter(|part| part.len() >= needle.len()) {
                    finder.find_iter(&text[part.clone()]).for_each(|at| report(part.start + at, literal));
                }
            }
            return;
        }
        for part in parts {
            for (at, opening) in (part.start..).zip(text[part.clone()].windows(LEAST)) {
                if self.filter[hash(opening) / 64] >> (hash(opening) % 64) & 1 == 1
                    && let Some(literal) = self.longest_prefix(&text[at..part.end])
                {
                    report(at, literal);
                }
            }
        }
    }

    fn longest_prefix(&self, mut text: &[u8]) -> Option<&Literal> {
        while text.len() >= LEAST {
            let (nearest, literal) = self.texts.range::<[u8], _>((Unbounded, Included(text))).next_back()?;
            let common = nearest.iter().zip(text).take_while(|(a, b)| a == b).count();
            if common == nearest.len() {
                return Some(literal);
            }
            text = &text[..common];
        }
        None
    }
}

#[inline(always)]
fn hash(text: &[u8]) -> usize {
    let opening = text.first_chunk().copied().map_or(0, u64::from_le_bytes);
    (opening.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - FILTER_BITS)) as usize
}
