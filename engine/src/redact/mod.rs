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
//! Every rule reads decoded text. One vector pass (`scan`) names the few places worth a look, and a
//! matcher for each sort of place decides: `formats`, `context`, `address`, `card` and `armor`. A message
//! is first decoded whole, and its structure is walked only if something was found (`message`).

mod address;
mod armor;
mod bytes;
mod card;
mod context;
mod credentials;
mod find;
mod formats;
mod kind;
mod known;
mod message;
mod randomness;
mod reference;
mod scan;
mod stream;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::wire::json::Document;
pub use credentials::Credentials;
use find::Finder;
pub use formats::{Format, Shape};
pub use kind::{PERSONAL_KINDS, kinds};
pub(crate) use known::in_base64;
pub use known::redact_arguments;
use message::View;
#[doc(hidden)]
pub use reference::Reference;
pub use stream::Stream;

/// What stands in the place of a secret.
pub const MARKER: &str = "[REDACTED_BY_MCPWIRE]";

/// What a [`Redactor`] looks for, beyond or short of the built-in kinds.
#[derive(Clone, Default)]
pub struct Rules {
    /// Kinds to leave alone.
    pub skip: Vec<String>,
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
}

/// Finds secrets and replaces them with [`MARKER`].
#[derive(Clone)]
pub struct Redactor {
    finder: Finder,
    view: View,
}

impl Redactor {
    /// Builds a redactor.
    pub fn new(rules: &Rules) -> Result<Self, RulesError> {
        Ok(Self { finder: Finder::new(rules)?, view: View::default() })
    }

    /// Redacts one message of `method`, or the response to one. `None` means that it holds no secret.
    pub fn redact_message(&mut self, message: &Document<'_>, method: &str) -> Option<Redacted> {
        self.view.decode(message.text());
        let locator = || self.view.locator(message.text());
        let redacted = message::redact(&mut self.finder, message, method, self.view.text(), locator);
        self.view.release();
        redacted
    }

    /// Redacts any bytes. `None` means that they hold no secret.
    pub fn redact_text(&mut self, text: &[u8]) -> Option<Redacted> {
        redact_text(&mut self.finder, text)
    }
}

fn redact_text(finder: &mut Finder, text: &[u8]) -> Option<Redacted> {
    let spans = finder.find_in_plain(text);
    if spans.is_empty() {
        return None;
    }
    let bytes = splice(text, spans.iter().map(|span| (span.range.clone(), MARKER.as_bytes())));
    let mut findings = Findings::new();
    finder.spans.tally(finder.spans.found.iter().map(|span| span.kind), &mut findings);
    Some(Redacted { bytes, findings })
}

/// `text` with these replacements, which are in order and apart.
fn splice<'a>(text: &[u8], edits: impl Iterator<Item = (Range<usize>, &'a [u8])>) -> Vec<u8> {
    let mut spliced = Vec::with_capacity(text.len() + edits.size_hint().0 * MARKER.len());
    let mut at = 0;
    for (range, replacement) in edits {
        spliced.extend_from_slice(&text[at..range.start]);
        spliced.extend_from_slice(replacement);
        at = range.end;
    }
    spliced.extend_from_slice(&text[at..]);
    spliced
}
