//! Finds secrets and replaces them with a marker.
//!
//! ```
//! use mcpwire_engine::redact::{Redactor, Rules};
//!
//! let mut redactor = Redactor::new(&Rules::default())?;
//! let redacted = redactor.redact_text(b"Contact: root@corp.example.com").expect("it holds an address");
//! assert_eq!(redacted.bytes, b"Contact: [REDACTED_BY_MCPWIRE]");
//! assert_eq!(redacted.findings["email"], 1);
//! # Ok::<(), mcpwire_engine::redact::RulesError>(())
//! ```
//!
//! Every rule reads decoded text, without a terminal's escapes or the NULs of UTF-16 (`escapes`). One vector pass
//! (`scan`) names the few places worth a look, and a matcher for each sort of place decides: `formats`, `context`,
//! `address`, `card`, `personal`, `hash`, `armor`, `excerpt` and `encoded`. A rule that reads on into another line skips its gutter
//! (`lines`), and a value that stands apart from its name is reached through `records`, which the user's `fields` share.
//! A message is first decoded whole, and its structure is walked only if something was found (`message`).
//! Last, each secret is fitted to any JSON that it stands in (`syntax`).

mod address;
mod armor;
mod bytes;
mod card;
mod context;
mod coverage;
mod credentials;
mod encoded;
mod escapes;
mod excerpt;
mod fields;
mod find;
mod formats;
mod hash;
mod kind;
mod known;
mod lines;
mod literals;
mod message;
mod personal;
mod quoting;
mod randomness;
mod records;
#[cfg(feature = "testing")]
mod reference;
mod scan;
mod search;
mod stream;
mod syntax;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::wire::json::Document;
pub use coverage::Coverage;
pub use credentials::Credentials;
pub(crate) use encoded::in_each_encoding;
use find::Finder;
use kind::Tally;
pub use kind::{PERSONAL_KINDS, kinds};
pub use known::redact_arguments;
pub(crate) use known::{LEAST as LEAST_KNOWN, in_base64};
pub(crate) use literals::Literals;
pub(crate) use message::Numbering;
use message::View;
pub(crate) use records::is_value_label;
pub use stream::Stream;
use syntax::Syntax;

/// The redactor's insides, for its tests, benchmark and fuzzer. They may change in any release.
#[cfg(feature = "testing")]
pub mod testing {
    pub use super::formats::{Format, Shape};
    pub use super::reference::Reference;
}

/// What stands in the place of a secret.
pub const MARKER: &str = "[REDACTED_BY_MCPWIRE]";

/// What a [`Redactor`] looks for, beyond or short of the built-in kinds.
#[derive(Clone, Default)]
pub struct Rules {
    /// Kinds to leave alone.
    pub skip: Vec<String>,
    /// Names of members and columns whose values go, whatever they are. `*` matches any part of a name.
    pub fields: Vec<String>,
    /// More kinds: a name and a regular expression.
    pub patterns: Vec<(String, String)>,
    /// The environment that the server is given.
    pub server_environment: Vec<(String, String)>,
    /// The server's command line.
    pub server_command: Vec<String>,
    /// Secrets that are sent to the server, which may change later.
    pub credentials: Credentials,
}

/// Why a [`Redactor`] cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RulesError {
    /// A kind to skip does not exist.
    #[error(
        "no kind of secret is called {name:?}; did you mean {nearest:?}? `mcpwire redact --list` names them all"
    )]
    UnknownKind {
        /// The name given.
        name: String,
        /// The kind whose name is most like it.
        nearest: String,
    },
    /// A field's name cannot be used.
    #[error(
        "{0:?} is no field's name: use letters, digits, spaces, `_`, `-`, `.` and `*`, and commas between names"
    )]
    BadField(String),
    /// A pattern cannot be used.
    #[error("the redaction pattern {name:?} cannot be used: {reason}")]
    BadPattern {
        /// The pattern's name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
}

/// How many secrets of each kind were replaced.
pub type Findings = BTreeMap<Arc<str>, u32>;

/// Text with its secrets replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redacted {
    /// The text.
    pub bytes: Vec<u8>,
    /// What was replaced.
    pub findings: Findings,
    /// Where text was replaced, in order. Secrets inside a file of base64, and a message's numbers, are not listed.
    pub secrets: Vec<Secret>,
}

/// One secret that was replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// Where it stood in the input. In a message it is JSON-escaped there.
    pub original: Range<usize>,
    /// Where its marker stands in the output, with any quotes that were added.
    pub replacement: Range<usize>,
    /// Whether it is a credential that a machine seems to have drawn, so that nobody could guess it.
    pub is_generated: bool,
}

/// Finds secrets and replaces them with [`MARKER`].
#[derive(Clone)]
pub struct Redactor {
    finder: Finder,
    view: View,
    coverage: Coverage,
}

impl Redactor {
    /// Builds a redactor.
    pub fn new(rules: &Rules) -> Result<Self, RulesError> {
        Ok(Self { finder: Finder::new(rules)?, view: View::default(), coverage: Coverage::new(rules) })
    }

    /// Redacts one message of `method`, or the response to one. `None` means that it holds no secret.
    pub fn redact_message(&mut self, message: &Document<'_>, method: &str) -> Option<Redacted> {
        self.redact_message_with(message, method, &Literals::default(), &mut Numbering::default())
    }

    /// Redacts a message for a log, where even ids, names and cursors may change.
    pub fn redact_for_log(&mut self, message: &Document<'_>) -> Option<Redacted> {
        self.redact(message, None, &Literals::default(), &mut Numbering::default())
    }

    /// As [`redact_message`](Self::redact_message), with `more` secrets that only this message's receiver must be kept
    /// from, and the numbers that have kept its `uris` distinct so far.
    pub(crate) fn redact_message_with(
        &mut self,
        message: &Document<'_>,
        method: &str,
        more: &Literals,
        uris: &mut Numbering,
    ) -> Option<Redacted> {
        self.redact(message, Some(method), more, uris)
    }

    fn redact(
        &mut self,
        message: &Document<'_>,
        method: Option<&str>,
        more: &Literals,
        uris: &mut Numbering,
    ) -> Option<Redacted> {
        self.view.decode(message.text());
        let locator = || self.view.locator(message.text());
        let redacted =
            message::redact(&mut self.finder, more, uris, message, method, self.view.text(), locator);
        self.view.release();
        redacted
    }

    /// Redacts any bytes. `None` means that they hold no secret.
    pub fn redact_text(&mut self, text: &[u8]) -> Option<Redacted> {
        redact_text(&mut self.finder, &Literals::default(), text)
    }

    /// What it looks for.
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// The same, if the last message held nothing to find, not even in a part that must not change.
    pub(crate) fn cleared_by(&self) -> Option<Coverage> {
        self.finder.is_clean.then(|| self.coverage.clone())
    }

    /// Whether any of [`Rules::fields`] were given.
    pub(crate) fn has_fields(&self) -> bool {
        self.finder.fields.is_some()
    }
}

fn redact_text(finder: &mut Finder, more: &Literals, text: &[u8]) -> Option<Redacted> {
    let spans = finder.find_in_plain(text, more);
    if spans.is_empty() {
        return None;
    }
    let (mut splicer, mut syntax, mut tally) =
        (Splicer::new(text, spans.len()), Syntax::new(text), Tally::default());
    for span in spans {
        let pieces = syntax.pieces(span);
        if !pieces.is_empty() {
            tally.add(span.kind);
        }
        for (range, quote) in pieces {
            splicer.hide(range.clone(), quote, span.is_generated && *range == span.range);
        }
    }
    let mut findings = Findings::new();
    finder.spans.report(&tally, &mut findings);
    (!findings.is_empty()).then(|| splicer.finish(findings))
}

/// Copies a text with replacements, which are given in order and apart.
struct Splicer<'a> {
    text: &'a [u8],
    copied_to: usize,
    bytes: Vec<u8>,
    secrets: Vec<Secret>,
}

impl<'a> Splicer<'a> {
    fn new(text: &'a [u8], count: usize) -> Self {
        let bytes = Vec::with_capacity(text.len() + count * MARKER.len());
        Self { text, copied_to: 0, bytes, secrets: Vec::with_capacity(count) }
    }

    #[inline(always)]
    fn replace(&mut self, range: Range<usize>, replacement: &[u8]) {
        self.bytes.extend_from_slice(&self.text[self.copied_to..range.start]);
        self.bytes.extend_from_slice(replacement);
        self.copied_to = range.end;
    }

    #[inline(always)]
    fn hide(&mut self, original: Range<usize>, quote: &[u8], is_generated: bool) {
        let start = self.bytes.len() + original.start - self.copied_to;
        match quote {
            [] => self.replace(original.clone(), MARKER.as_bytes()),
            _ => self.replace(original.clone(), &[quote, MARKER.as_bytes(), quote].concat()),
        }
        self.secrets.push(Secret { original, replacement: start..self.bytes.len(), is_generated });
    }

    fn finish(mut self, findings: Findings) -> Redacted {
        self.bytes.extend_from_slice(&self.text[self.copied_to..]);
        Redacted { bytes: self.bytes, findings, secrets: self.secrets }
    }
}
