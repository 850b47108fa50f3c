//! The flags that say what may pass.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use mcpwire_engine::policy::{
    DEFAULT_MAX_GUESTS, DEFAULT_MAX_MESSAGE, Glob, LARGEST_MAX_MESSAGE, Policy, Rate,
};
use serde::{Deserialize, Deserializer};

use crate::UsageError;
use crate::config::values::{Size, Span, one_or_many, typed};

const SMALLEST_MAX_MESSAGE: usize = 1024;

#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Rules", about = None, long_about = None)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct RuleFlags {
    /// Expose only these tools (comma-separated, * matches anything), and close resources and prompts
    #[arg(long, value_name = "LIST")]
    #[serde(deserialize_with = "some_list")]
    pub allow: Option<Vec<String>>,

    /// Hide these tools, whatever --allow says
    #[arg(long, value_name = "LIST")]
    #[serde(deserialize_with = "one_or_many")]
    pub deny: Vec<String>,

    /// Expose only tools that declare readOnlyHint
    #[arg(long)]
    pub read_only: bool,

    /// Expose only resources whose URI matches (repeatable)
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    pub allow_resource: Vec<String>,

    /// Expose only prompts whose name matches (repeatable)
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    pub allow_prompt: Vec<String>,

    /// Replace secrets on their way to the client
    #[arg(long, visible_alias = "redact")]
    #[serde(alias = "redact")]
    pub redact_secrets: bool,

    /// Leave these kinds alone, as in email,credit-card; `mcpwire redact --list` names them
    #[arg(long, value_name = "KINDS")]
    #[serde(deserialize_with = "one_or_many")]
    pub redact_skip: Vec<String>,

    /// Ask before every tool call; with nobody to ask, deny
    #[arg(long)]
    pub confirm: bool,

    /// Ask before calls to these tools
    #[arg(long, value_name = "LIST")]
    #[serde(deserialize_with = "one_or_many")]
    pub confirm_tool: Vec<String>,

    /// Hide a tool whose definition is not the one in this file, which is made on first use
    #[arg(long, value_name = "FILE")]
    pub pin: Option<PathBuf>,

    /// Accept the server's present tools into the pin file
    #[arg(long)]
    pub pin_update: bool,

    /// End after this long, as in 90s, 30m or 1h30m
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "typed")]
    pub ttl: Option<Span>,

    /// End after this many tool calls, over all guests
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "typed")]
    pub max_calls: Option<NonZeroU64>,

    /// Refuse tool calls faster than this, over all guests
    #[arg(long, value_name = "N/s|m|h")]
    #[serde(deserialize_with = "typed")]
    pub rate: Option<Rate>,

    /// Admit this many guests to a share at once [default: 32]
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "typed")]
    pub max_guests: Option<NonZeroUsize>,

    /// Fail a call whose request or answer is larger than this [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "typed")]
    pub max_message: Option<Size>,
}

impl RuleFlags {
    /// These flags laid over a policy file's: lists add up, and single values are replaced.
    pub fn or(self, file: Self) -> Self {
        Self {
            allow: [file.allow, self.allow]
                .into_iter()
                .flatten()
                .reduce(|file, flags| [file, flags].concat()),
            deny: [file.deny, self.deny].concat(),
            read_only: self.read_only || file.read_only,
            allow_resource: [file.allow_resource, self.allow_resource].concat(),
            allow_prompt: [file.allow_prompt, self.allow_prompt].concat(),
            redact_secrets: self.redact_secrets || file.redact_secrets,
            redact_skip: [file.redact_skip, self.redact_skip].concat(),
            confirm: self.confirm || file.confirm,
            confirm_tool: [file.confirm_tool, self.confirm_tool].concat(),
            pin: self.pin.or(file.pin),
            pin_update: self.pin_update || file.pin_update,
            ttl: self.ttl.or(file.ttl),
            max_calls: self.max_calls.or(file.max_calls),
            rate: self.rate.or(file.rate),
            max_guests: self.max_guests.or(file.max_guests),
            max_message: self.max_message.or(file.max_message),
        }
    }

    /// The part of the policy that needs nothing but these flags.
    pub fn policy(&self) -> Result<Policy, UsageError> {
        let max_message = self.max_message.map_or(DEFAULT_MAX_MESSAGE, |size| size.0);
        if !(SMALLEST_MAX_MESSAGE..=LARGEST_MAX_MESSAGE).contains(&max_message) {
            return Err(UsageError("--max-message must be between 1KiB and 1GiB".into()));
        }
        if self.pin_update && self.pin.is_none() {
            return Err(UsageError("--pin-update needs the file to update: add --pin FILE".into()));
        }
        Ok(Policy {
            allow: self.allow.as_deref().map(globs),
            deny: globs(&self.deny),
            // A URI may hold a comma, so each is taken whole.
            allow_resources: self.allow_resource.iter().map(|pattern| Glob::new(pattern.trim())).collect(),
            allow_prompts: globs(&self.allow_prompt),
            read_only: self.read_only,
            confirm: if self.confirm { vec![Glob::new("*")] } else { globs(&self.confirm_tool) },
            ttl: self.ttl.map(|span| span.0),
            max_calls: self.max_calls.map(NonZeroU64::get),
            rate: self.rate,
            max_guests: self.max_guests.map_or(DEFAULT_MAX_GUESTS, NonZeroUsize::get),
            max_message,
            ..Policy::default()
        })
    }

    /// The rules in force, one line each.
    pub fn summary(&self) -> Vec<String> {
        let listed =
            |label: &str, list: &[String]| (!list.is_empty()).then(|| format!("{label} {}", list.join(", ")));
        let tools = match self.allow.as_deref().map(globs).as_deref() {
            None if self.read_only => "only read-only tools".to_owned(),
            None => "all tools".to_owned(),
            Some([]) => "no tools".to_owned(),
            Some(allowed) => {
                let names: Vec<_> = allowed.iter().map(Glob::to_string).collect();
                format!("only {}{}", names.join(", "), if self.read_only { ", if read-only" } else { "" })
            }
        };
        let lines = [
            Some(tools),
            listed("never", &self.deny),
            listed("resources", &self.allow_resource),
            listed("prompts", &self.allow_prompt),
            self.pin.as_ref().map(|file| format!("pinned to {}", file.display())),
            self.confirm
                .then(|| "approval for every call".to_owned())
                .or(listed("approval for", &self.confirm_tool)),
            Some(if self.redact_secrets { "secrets redacted" } else { "no redaction" }.to_owned()),
            self.ttl.map(|span| format!("ends after {}", humantime::format_duration(span.0))),
            self.max_calls.map(|calls| format!("at most {calls} calls")),
            self.rate.map(|rate| format!("at most {rate}")),
        ];
        lines.into_iter().flatten().collect()
    }
}

pub fn globs(lists: &[String]) -> Vec<Glob> {
    lists.iter().flat_map(|list| Glob::list(list)).collect()
}

fn some_list<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    one_or_many(input).map(Some)
}
