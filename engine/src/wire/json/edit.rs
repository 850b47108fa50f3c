//! Changing a document while every other byte stays as it was.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;

use super::value::{Member, Value};

/// Replacements to make in one document's text. One that lies inside another is dropped.
#[derive(Debug, Default)]
pub struct Edits(Vec<(Range<usize>, Vec<u8>)>);

impl Edits {
    /// Whether there is nothing to change.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts `json` in the place of `span`.
    pub fn replace(&mut self, span: Range<usize>, json: impl Into<Vec<u8>>) {
        self.0.push((span, json.into()));
    }

    /// Removes the members of `object` for which `keep` is false.
    pub fn retain_members<'a>(&mut self, object: Value<'a>, mut keep: impl FnMut(Member<'a>) -> bool) {
        let span = |member: Member<'_>| member.key.span().start..member.value.span().end;
        self.retain(object.members().map(|member| (span(member), keep(member))));
    }

    /// Removes the items of `array` for which `keep` is false.
    pub fn retain_items<'a>(&mut self, array: Value<'a>, mut keep: impl FnMut(Value<'a>) -> bool) {
        self.retain(array.items().map(|item| (item.span(), keep(item))));
    }

    fn retain(&mut self, children: impl Iterator<Item = (Range<usize>, bool)>) {
        let mut previous_end = None;
        let mut kept_any = false;
        for (span, keep) in children {
            // The comma before a child goes with it, and also when nothing before it is left.
            let from = previous_end.replace(span.end).unwrap_or(span.start);
            if !keep {
                self.replace(from..span.end, "");
            } else if !kept_any && from < span.start {
                self.replace(from..span.start, "");
            }
            kept_any |= keep;
        }
    }

    /// The same as [`apply`](Self::apply), with no copy if there is nothing to change.
    pub(crate) fn apply_to(self, line: &Bytes) -> Bytes {
        if self.is_empty() { line.clone() } else { self.apply(line).into() }
    }

    /// `text` with the replacements made.
    pub fn apply(mut self, text: &[u8]) -> Vec<u8> {
        self.0.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        let added: usize = self.0.iter().map(|(_, json)| json.len()).sum();
        let mut edited = Vec::with_capacity(text.len() + added);
        let mut at = 0;
        for (span, json) in &self.0 {
            if span.start < at {
                continue;
            }
            edited.extend_from_slice(&text[at..span.start]);
            edited.extend_from_slice(json);
            at = span.end;
        }
        edited.extend_from_slice(&text[at..]);
        edited
    }
}
