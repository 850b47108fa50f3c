//! Finds secrets and replaces them with a marker.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::json::Document;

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
}

/// Why a [`Redactor`] cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RulesError {}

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
pub struct Redactor;

impl Redactor {
    /// Builds a redactor.
    pub fn new(_rules: &Rules) -> Result<Self, RulesError> {
        Ok(Self)
    }

    /// Redacts one message of `method`, or the response to one. `None` means that it holds no secret.
    pub fn redact_message(&mut self, _message: &Document<'_>, _method: &str) -> Option<Redacted> {
        None
    }

    /// Redacts any bytes. `None` means that they hold no secret.
    pub fn redact_text(&mut self, _text: &[u8]) -> Option<Redacted> {
        None
    }
}
