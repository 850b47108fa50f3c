//! Keeping keys and URIs distinct once they are redacted, by numbering those that would be the same.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};

use memchr::memmem;

use crate::redact::MARKER;
use crate::redact::bytes::WALL;

/// The most digests in each table of a [`Numbering`]. Beyond it, every new name gets a number, and a new one each time.
const MAX_REMEMBERED: usize = 16 << 10;

/// The numbers that one receiver has been given. It holds digests only.
#[derive(Default)]
pub(crate) struct Numbering {
    /// The redacted names that have been given out without a number.
    bare: BTreeSet<u64>,
    /// The number of each original in a listing, which keeps it in later listings.
    listed: BTreeMap<u64, Option<usize>>,
    given: usize,
}

/// Numbers the names of one message.
pub(super) struct Names<'a> {
    text: &'a [u8],
    numbering: &'a mut Numbering,
    /// Only a listing repeats numbers. Elsewhere a guest could have a guess echoed, and compare its number.
    is_listing: bool,
    /// The strings that had a marker as they came, once they have been looked for.
    marked: Option<BTreeSet<&'a [u8]>>,
    numbers: BTreeMap<&'a [u8], Option<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(text: &'a [u8], numbering: &'a mut Numbering, is_listing: bool) -> Self {
        Self { text, numbering, is_listing, marked: None, numbers: BTreeMap::new() }
    }

    /// What to append to `redacted`, which was made from `original`.
    pub fn suffix(&mut self, original: &'a [u8], redacted: &[u8], separator: char) -> String {
        let suffix =
            |number: Option<usize>| number.map_or(String::new(), |number| format!("{separator}{number}"));
        let Numbering { bare, listed, given } = self.numbering;
        let earlier = listed.get(&digest(original)).filter(|_| self.is_listing);
        if let Some(&number) = self.numbers.get(original).or(earlier) {
            return suffix(number);
        }
        let marked = self.marked.get_or_insert_with(|| marked_strings(self.text));
        let mut number = None;
        let is_free = bare.len() < MAX_REMEMBERED && bare.insert(digest(redacted));
        while number.is_none() && !is_free
            || marked.contains(&[redacted, suffix(number).as_bytes()].concat()[..])
        {
            *given += 1;
            number = Some(*given + 1);
        }
        if self.is_listing && listed.len() < MAX_REMEMBERED {
            listed.insert(digest(original), number);
        }
        self.numbers.insert(original, number);
        suffix(number)
    }
}

fn marked_strings(text: &[u8]) -> BTreeSet<&[u8]> {
    let marker = memmem::Finder::new(MARKER);
    text.split(|&byte| byte == WALL).filter(|string| marker.find(string).is_some()).collect()
}

fn digest(name: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(name);
    hasher.finish()
}
