//! Checks on a single call.

use super::{Glob, Unmatched};
use crate::wire::json::Value;
use crate::wire::message::fold;

/// A check on each tool call that `allow` and `deny` let through. A call that is held is checked again before it runs.
pub trait Rule: Send + Sync {
    /// What the record calls this rule.
    fn name(&self) -> &'static str;

    /// What it demands, in a few words, for whoever reads the record.
    fn describe(&self) -> String {
        self.name().into()
    }

    /// `Err` refuses the call. The client is shown its text, so say what would be accepted.
    fn check(&self, call: &Call<'_>) -> Result<(), String>;

    /// Whether it also hides the resource at this URI.
    fn closes_resource(&self, _uri: &str) -> bool {
        false
    }

    /// The patterns that this rule gives to [`Call::is_to`], so that a mistyped one is noticed.
    fn tools(&self) -> &[Glob] {
        &[]
    }
}

/// A tool call that has been read strictly: no key is in it twice, and the server will get these bytes.
#[derive(Debug)]
pub struct Call<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// The arguments, if there are any.
    pub arguments: Option<Value<'a>>,
    unmatched: &'a [Unmatched],
}

impl<'a> Call<'a> {
    pub(crate) fn new(tool: &'a str, unmatched: &'a [Unmatched], arguments: Option<Value<'a>>) -> Self {
        Self { tool, arguments, unmatched }
    }

    /// Whether this is a call to one of `tools`. Since the patterns restrict, doubt counts as a match: any spelling
    /// that a careless server would accept, and a pattern that is a mistyped form of this tool's name.
    pub fn is_to(&self, tools: &[Glob]) -> bool {
        if tools.is_empty() {
            return false;
        }
        let folded = fold(self.tool.trim());
        let is_meant = |typo: &Unmatched| typo.meant.iter().any(|name| fold(name) == folded);
        tools.iter().any(|glob| glob.matches_folded(&folded))
            || self.unmatched.iter().any(|typo| tools.contains(&typo.pattern) && is_meant(typo))
    }
}
