//! Counting a message's secrets. A server sends its result twice, as text and as structured content, and a secret that
//! stands in both counts once.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use crate::redact::Findings;
use crate::redact::kind::{KindId, Spans, Tally};

pub(super) struct Count {
    /// For each secret's digest, how often it has stood outside the structured content and inside it. `None` if the
    /// message has secrets on only one side.
    seen: Option<BTreeMap<u64, [u32; 2]>>,
    tally: Tally,
    in_files: Findings,
}

impl Count {
    pub fn new(has_both_sides: bool) -> Self {
        Self { seen: has_both_sides.then(BTreeMap::new), tally: Tally::default(), in_files: Findings::new() }
    }

    #[inline]
    pub fn add(&mut self, secret: &[u8], is_data: bool, kind: KindId) {
        if self.seen.is_none() || self.is_new(secret, is_data) {
            self.tally.add(kind);
        }
    }

    pub fn add_file(&mut self, file: &[u8], is_data: bool, findings: Findings) {
        if self.is_new(file, is_data) {
            findings.into_iter().for_each(|(kind, count)| *self.in_files.entry(kind).or_default() += count);
        }
    }

    fn is_new(&mut self, secret: &[u8], is_data: bool) -> bool {
        let Some(seen) = &mut self.seen else { return true };
        // The text is often the structured content as JSON, so white space and escapes make no difference.
        let mut digest = DefaultHasher::new();
        for (number, piece) in secret.split(|&byte| byte == b'\\').enumerate() {
            let escape = match piece {
                [b'n' | b'r' | b't', ..] if number > 0 => 1,
                [b'u', _, _, _, _, ..] if number > 0 => 5,
                _ => 0,
            };
            piece[escape..].split(|byte| !byte.is_ascii_alphanumeric()).for_each(|word| digest.write(word));
        }
        let sides = seen.entry(digest.finish()).or_default();
        sides[usize::from(is_data)] += 1;
        sides[usize::from(is_data)] > sides[usize::from(!is_data)]
    }

    pub fn finish(mut self, spans: &Spans) -> Findings {
        spans.report(&self.tally, &mut self.in_files);
        self.in_files
    }
}
