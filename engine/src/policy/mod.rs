//! The rules that an engine enforces.

mod argument;
mod glob;
mod path;
mod pins;
mod rate;
mod rule;

use std::time::Duration;

pub use argument::{ArgumentRule, Condition, ConditionError};
pub use glob::Glob;
pub use pins::{Definitions, Pins};
pub use rate::{Rate, RateError};
pub(crate) use rule::NoMarker;
pub use rule::{Call, Rule};

use crate::message::fold;
use crate::redact::Redactor;
use crate::refusal::Refusal;

/// The default limit on one message.
pub const DEFAULT_MAX_MESSAGE: usize = 64 << 20;
/// The most that the limit on one message can be raised to.
pub const LARGEST_MAX_MESSAGE: usize = 1 << 30;
/// The default limit on guests.
pub const DEFAULT_MAX_GUESTS: usize = 32;

/// What may pass. The default lets everything through.
pub struct Policy {
    /// The only tools to expose. When set, resources, prompts and unknown methods are closed too.
    pub allow: Option<Vec<Glob>>,
    /// Tools to hide, whatever `allow` says.
    pub deny: Vec<Glob>,
    /// The only resources to expose, if there are any here or `allow` is set.
    pub allow_resources: Vec<Glob>,
    /// The only prompts to expose, if there are any here or `allow` is set.
    pub allow_prompts: Vec<Glob>,
    /// Expose only tools that declare `readOnlyHint: true`.
    pub read_only: bool,
    /// Expose only tools whose definitions were accepted.
    pub pins: Option<Pins>,
    /// Further checks on each call, in order.
    pub rules: Vec<Box<dyn Rule>>,
    /// Tools whose calls need approval.
    pub confirm: Vec<Glob>,
    /// Removes secrets on their way to the client.
    pub redactor: Option<Redactor>,
    /// How long until everything ends.
    pub ttl: Option<Duration>,
    /// How many tool calls, over all guests, until everything ends.
    pub max_calls: Option<u64>,
    /// How fast tools may be called, over all guests.
    pub rate: Option<Rate>,
    /// How many guests at once.
    pub max_guests: usize,
    /// The longest message, in bytes.
    pub max_message: usize,
    /// Under [`Role::Join`](crate::Role::Join), whether the host may use the client's model.
    pub allow_sampling: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allow: None,
            deny: Vec::new(),
            allow_resources: Vec::new(),
            allow_prompts: Vec::new(),
            read_only: false,
            pins: None,
            rules: Vec::new(),
            confirm: Vec::new(),
            redactor: None,
            ttl: None,
            max_calls: None,
            rate: None,
            max_guests: DEFAULT_MAX_GUESTS,
            max_message: DEFAULT_MAX_MESSAGE,
            allow_sampling: false,
        }
    }
}

impl Policy {
    /// Whether `allow` and `deny` let this tool through.
    pub fn exposes_tool(&self, name: &str) -> bool {
        self.rule_against_tool(name).is_none()
    }

    /// Whether any rule depends on what messages say.
    pub(crate) fn judges_messages(&self) -> bool {
        self.filters_tools()
            || self.filters_resources()
            || self.filters_prompts()
            || !self.rules.is_empty()
            || !self.confirm.is_empty()
            || self.redactor.is_some()
            || self.max_calls.is_some()
            || self.rate.is_some()
            || self.ttl.is_some()
    }

    pub(crate) fn judges_definitions(&self) -> bool {
        self.read_only || self.pins.is_some()
    }

    pub(crate) fn filters_tools(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty() || self.judges_definitions()
    }

    pub(crate) fn filters_resources(&self) -> bool {
        self.allow.is_some() || !self.allow_resources.is_empty()
    }

    pub(crate) fn filters_prompts(&self) -> bool {
        self.allow.is_some() || !self.allow_prompts.is_empty()
    }

    pub(crate) fn needs_approval(&self, tool: &str) -> bool {
        any_may_mean(&self.confirm, tool)
    }

    pub(crate) fn check_tool(&self, name: &str) -> Result<(), Refusal> {
        self.rule_against_tool(name).map_or(Ok(()), |rule| Err(not_allowed("Tool", name, rule)))
    }

    pub(crate) fn check_resource(&self, uri: &str) -> Result<(), Refusal> {
        let open = !self.filters_resources() || (any_is(&self.allow_resources, uri) && !path::may_climb(uri));
        open.then_some(()).ok_or_else(|| not_allowed("Resource", uri, "allow-resource"))
    }

    pub(crate) fn check_prompt(&self, name: &str) -> Result<(), Refusal> {
        let open = !self.filters_prompts() || any_is(&self.allow_prompts, name);
        open.then_some(()).ok_or_else(|| not_allowed("Prompt", name, "allow-prompt"))
    }

    pub(crate) fn check_unknown_method(&self, name: &str) -> Result<(), Refusal> {
        // We cannot tell what such a method is about, so a rule on its family closes it whole.
        let rule = match fold(name.trim()).split('/').next() {
            _ if self.allow.is_some() => "allow",
            Some("resources" | "skills") if self.filters_resources() => "allow-resource",
            Some("prompts") if self.filters_prompts() => "allow-prompt",
            _ => return Ok(()),
        };
        Err(not_allowed("Method", name, rule))
    }

    fn rule_against_tool(&self, name: &str) -> Option<&'static str> {
        if any_may_mean(&self.deny, name) {
            return Some("deny");
        }
        self.allow.as_ref().is_some_and(|allow| !any_is(allow, name)).then_some("allow")
    }
}

pub(crate) fn not_allowed(what: &'static str, name: &str, rule: &'static str) -> Refusal {
    Refusal::NotAllowed { what, name: name.into(), rule }
}

/// A pattern that opens something matches exactly.
fn any_is(globs: &[Glob], name: &str) -> bool {
    globs.iter().any(|glob| glob.matches(name))
}

/// A pattern that restricts something also matches what a careless server would take for it.
fn any_may_mean(globs: &[Glob], name: &str) -> bool {
    if globs.is_empty() {
        return false;
    }
    let folded = fold(name.trim());
    globs.iter().any(|glob| glob.matches_folded(&folded))
}
