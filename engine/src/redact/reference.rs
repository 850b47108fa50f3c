//! The slow way, which the property tests and the fuzzer compare the fast way with.

use super::bytes::{WALL, holds};
use super::find::Finder;
use super::records::{LABELS, value_links};
use super::{Literals, Numbering, Redacted, Rules, RulesError, message};
use crate::wire::json::{Document, unescape};

/// A redactor with no vectors: it decodes one character at a time, and tries every rule at every byte.
pub struct Reference(Finder);

impl Reference {
    /// As [`Redactor::new`](super::Redactor::new).
    pub fn new(rules: &Rules) -> Result<Self, RulesError> {
        let mut finder = Finder::new(rules)?;
        finder.exhaustive = true;
        Ok(Self(finder))
    }

    /// As [`Redactor::redact_text`](super::Redactor::redact_text).
    pub fn redact_text(&mut self, text: &[u8]) -> Option<Redacted> {
        super::redact_text(&mut self.0, &Literals::default(), text)
    }

    /// Whether the last text had a table with a column to hide.
    pub fn saw_table(&self) -> bool {
        self.0.tables.iter().any(Option::is_some)
    }

    /// Whether `text` has the label of a record's value, such as `value:` or `<value>`, or a list after a label
    /// such as `columns`.
    pub fn has_record_label(text: &[u8]) -> bool {
        let is_list_label = |at: usize| {
            LABELS.iter().any(|word| holds(text, at, word))
                && text[at..].iter().any(|byte| b"[(".contains(byte))
        };
        value_links(text, 0).next().is_some()
            || (0..text.len()).any(|at| is_list_label(at) || holds(text, at, "value"))
    }

    /// As [`Redactor::redact_message`](super::Redactor::redact_message).
    pub fn redact_message(&mut self, message: &Document<'_>, method: &str) -> Option<Redacted> {
        let line = message.text();
        let (mut view, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
        while at < line.len() {
            let (decoded, length) = match line[at] {
                b'"' => (vec![WALL], 1),
                b'\\' => {
                    let longest = &line[at..line.len().min(at + 12)];
                    let character = unescape(longest).chars().next().unwrap_or_default();
                    let length = if line[at + 1] == b'u' { 6 * character.len_utf16() } else { 2 };
                    (character.to_string().into_bytes(), length)
                }
                byte => (vec![byte.min(WALL - 1)], 1),
            };
            origins.extend(decoded.iter().map(|_| at));
            view.extend(decoded);
            at += length;
        }
        origins.push(at);
        message::redact(
            &mut self.0,
            &Literals::default(),
            &mut Numbering::default(),
            message,
            Some(method),
            &view,
            || |position: usize| origins[position],
        )
    }
}
