//! Checks on a single call.

use memchr::memmem;

use crate::json::{self, Value};
use crate::message::fold;
use crate::policy::Glob;
use crate::record::GuestId;
use crate::redact::{MARKER, in_base64};

/// A check on each tool call that `allow` and `deny` let through.
pub trait Rule {
    /// What the record calls this rule.
    fn name(&self) -> &'static str;

    /// `Err` refuses the call. The client is shown its text, so say what would be accepted.
    fn check(&mut self, call: &Call<'_>) -> Result<(), String>;
}

/// A tool call that has been read strictly: no key is in it twice, and the server will get these bytes.
#[derive(Debug)]
pub struct Call<'a> {
    /// Who calls.
    pub guest: GuestId,
    /// The tool's name.
    pub tool: &'a str,
    /// The arguments, if there are any.
    pub arguments: Option<Value<'a>>,
    folded_tool: String,
}

impl<'a> Call<'a> {
    pub(crate) fn new(guest: GuestId, tool: &'a str, arguments: Option<Value<'a>>) -> Self {
        Self { guest, tool, arguments, folded_tool: fold(tool.trim()) }
    }

    /// Whether this is a call to one of `tools`, in any spelling that a server might accept.
    pub fn is_to(&self, tools: &[Glob]) -> bool {
        tools.iter().any(|glob| glob.matches_folded(&self.folded_tool))
    }
}

/// An agent that reads a redacted file and writes it back would destroy the secrets in it.
pub(crate) struct NoMarker {
    /// The marker as text, and as it stands in a redacted blob.
    spellings: Vec<memmem::Finder<'static>>,
    escape: memmem::Finder<'static>,
}

impl NoMarker {
    pub fn new() -> Self {
        // Only the stem, because redacted keys are kept distinct by what follows it.
        let stem = MARKER.trim_end_matches(']').as_bytes();
        let spellings = in_base64(stem).into_iter().chain([stem.to_vec()]);
        Self {
            spellings: spellings.map(|spelling| memmem::Finder::new(&spelling).into_owned()).collect(),
            escape: memmem::Finder::new(br"\u00"),
        }
    }
}

impl Rule for NoMarker {
    fn name(&self) -> &'static str {
        "marker"
    }

    fn check(&mut self, call: &Call<'_>) -> Result<(), String> {
        let text = call.arguments.map(Value::raw).unwrap_or_default();
        let holds = |text: &[u8]| self.spellings.iter().any(|spelling| spelling.find(text).is_some());
        if holds(text) || (self.escape.find(text).is_some() && holds(json::unescape(text).as_bytes())) {
            return Err(format!(
                "its arguments hold {MARKER}, which stands for data that was hidden from you. Writing it back \
                 would destroy that data, so change only the parts that you can see"
            ));
        }
        Ok(())
    }
}
