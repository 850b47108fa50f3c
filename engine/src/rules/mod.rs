//! What may pass. Everything here is immutable, so one set of rules can serve many connections.

mod argument;
mod glob;
mod grant;
mod near_miss;
mod path;
mod pins;
mod rate;
mod rule;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use argument::{ArgumentRule, Condition, ConditionError};
pub use glob::Glob;
pub use grant::{Device, Devices, Grant, Principal, Quota, Usage};
pub use near_miss::Unmatched;
pub(crate) use path::may_leave_folder;
pub(crate) use pins::Match;
pub use pins::{Definitions, Pin, PinMode, Pins, Section};
pub use rate::{Rate, RateError};
pub use rule::{Call, Rule};

use crate::record::Cause;
use crate::redact::{Redactor, Stream};
use crate::refusal::Refusal;
use crate::wire::message::fold;

/// What may pass between a client and one server. The default lets everything through.
#[derive(Clone, Default)]
pub struct Rules {
    /// The only tools to expose. When set, resources, prompts and unknown methods are closed too.
    pub allow: Option<Vec<Glob>>,
    /// Tools to hide, whatever `allow` says.
    pub deny: Vec<Glob>,
    /// The only resources to expose. When set, it also holds for resources inside other results.
    pub allow_resources: Option<Vec<Glob>>,
    /// The only prompts to expose.
    pub allow_prompts: Option<Vec<Glob>>,
    /// Expose only tools that declare `readOnlyHint: true`.
    pub read_only: bool,
    /// Expose only definitions that were accepted.
    pub pins: Option<Arc<Pins>>,
    /// Further checks on each call, in order.
    pub checks: Vec<Arc<dyn Rule>>,
    /// Tools whose calls need approval.
    pub confirm: Vec<Glob>,
    /// Removes secrets on their way to the client.
    pub redactor: Option<SharedRedactor>,
    /// Tools in whose arguments a marker becomes its secret again, if the rest of its line is unchanged. When there
    /// are any, each marker has a tag.
    pub restore_in: Vec<Glob>,
    /// Whether the caller has already shown what [`unmatched`](Self::unmatched) finds, so that the engine need not
    /// warn of a pattern that matches no tool.
    pub are_names_checked: bool,
}

/// A [`Redactor`] that many connections use. Its lock guards only scratch buffers, of which one set is enough.
#[derive(Clone)]
pub struct SharedRedactor(Arc<Mutex<Redactor>>);

impl From<Redactor> for SharedRedactor {
    fn from(redactor: Redactor) -> Self {
        Self(Arc::new(Mutex::new(redactor)))
    }
}

impl SharedRedactor {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Redactor> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A redactor knows secrets, so nothing of the rules is printed.
impl fmt::Debug for Rules {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Rules").finish_non_exhaustive()
    }
}

impl Rules {
    /// These rules with a `role`'s on top. Nothing passes that these would stop, except that the role's redactor, if
    /// it has one, takes the place of this one, and so must find all that this one does. The pins stay as they are.
    pub fn narrowed(&self, role: Self) -> Self {
        // A list of tools closes resources and prompts too, which a list of those in the other rules must not undo.
        let narrow = |is_listed: bool, ours: Option<&[Glob]>, theirs: Option<&[Glob]>| {
            Glob::intersection(ours, theirs).filter(|_| is_listed)
        };
        Self {
            allow: Glob::intersection(self.allow.as_deref(), role.allow.as_deref()),
            allow_resources: narrow(
                self.allow_resources.is_some() || role.allow_resources.is_some(),
                self.resources(),
                role.resources(),
            ),
            allow_prompts: narrow(
                self.allow_prompts.is_some() || role.allow_prompts.is_some(),
                self.prompts(),
                role.prompts(),
            ),
            deny: [&self.deny[..], &role.deny].concat(),
            confirm: [&self.confirm[..], &role.confirm].concat(),
            checks: [&self.checks[..], &role.checks].concat(),
            read_only: self.read_only || role.read_only,
            redactor: role.redactor.or_else(|| self.redactor.clone()),
            ..self.clone()
        }
    }

    /// Whether `allow` and `deny` let this tool through.
    pub fn exposes_tool(&self, name: &str) -> bool {
        self.check_tool(&Call::new(name, &[], None)).is_ok()
    }

    /// What a server's stderr must go through before the client's side sees it, since clients keep it in a log.
    /// `None` if it may pass as it is.
    pub fn stderr_filter(&self) -> Option<Stream> {
        self.redactor.as_ref().map(|redactor| Stream::new(redactor.lock().clone()))
    }

    /// Whether there is any rule at all.
    pub(crate) fn restricts(&self) -> bool {
        self.filters_tools()
            || self.resources().is_some()
            || self.prompts().is_some()
            || !self.checks.is_empty()
            || !self.confirm.is_empty()
            || self.redactor.is_some()
    }

    pub(crate) fn judges_definitions(&self) -> bool {
        self.read_only || self.pins.is_some()
    }

    pub(crate) fn filters_tools(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty() || self.judges_definitions()
    }

    /// The patterns of the open resources. `None` if all are open.
    pub(crate) fn resources(&self) -> Option<&[Glob]> {
        self.allow_resources.as_deref().or(self.allow.as_ref().map(|_| &[][..]))
    }

    /// The patterns of the open prompts. `None` if all are open.
    pub(crate) fn prompts(&self) -> Option<&[Glob]> {
        self.allow_prompts.as_deref().or(self.allow.as_ref().map(|_| &[][..]))
    }

    pub(crate) fn check_tool(&self, call: &Call<'_>) -> Result<(), Refusal> {
        if call.is_to(&self.deny) {
            return Err(Refusal::not_allowed("Tool", call.tool, Cause::Deny));
        }
        check_open(self.allow.as_deref(), "Tool", call.tool, Cause::Allow)
    }

    /// Checks the tool's name, and then the arguments.
    pub(crate) fn check_call(&self, call: &Call<'_>) -> Result<(), Refusal> {
        self.check_tool(call)?;
        self.checks.iter().try_for_each(|rule| {
            let cause = Cause::Rule(rule.name());
            rule.check(call).map_err(|reason| Refusal::Rule { cause, tool: call.tool.into(), reason })
        })
    }

    pub(crate) fn check_resource(&self, uri: &str) -> Result<(), Refusal> {
        if let Some(rule) = self.checks.iter().find(|rule| rule.closes_resource(uri)) {
            return Err(Refusal::not_allowed("Resource", uri, Cause::Rule(rule.name())));
        }
        let open = self.resources().map(|open| if path::may_climb(uri) { &[] } else { open });
        check_open(open, "Resource", uri, Cause::AllowResource)
    }

    pub(crate) fn check_prompt(&self, name: &str) -> Result<(), Refusal> {
        check_open(self.prompts(), "Prompt", name, Cause::AllowPrompt)
    }

    pub(crate) fn check_unknown_method(&self, name: &str) -> Result<(), Refusal> {
        // We cannot tell what such a method is about, so a rule on its family closes it whole.
        let cause = match fold(name.trim()).split('/').next() {
            _ if self.allow.is_some() => Cause::Allow,
            Some("resources" | "skills") if self.allow_resources.is_some() => Cause::AllowResource,
            Some("prompts") if self.allow_prompts.is_some() => Cause::AllowPrompt,
            _ => return Ok(()),
        };
        Err(Refusal::not_allowed("Method", name, cause))
    }
}

/// A pattern that opens something must match exactly, and none opens a missing name.
fn check_open(open: Option<&[Glob]>, what: &'static str, name: &str, cause: Cause) -> Result<(), Refusal> {
    let is_open = open.is_none_or(|open| !name.is_empty() && open.iter().any(|glob| glob.matches(name)));
    is_open.then_some(()).ok_or_else(|| Refusal::not_allowed(what, name, cause))
}
