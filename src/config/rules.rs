//! The flags that say what may pass.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use mcpwire_engine::DEFAULT_MAX_CONNECTIONS;
use mcpwire_engine::rules::{Glob, Quota, Rate, Rules};
use mcpwire_engine::wire::{DEFAULT_MAX_MESSAGE, LARGEST_MAX_MESSAGE};

use crate::UsageError;
use crate::values::{Size, Span};

const SMALLEST_MAX_MESSAGE: usize = 1024;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Rules", about = None, long_about = None)]
pub struct RuleFlags {
    /// Expose only these tools (comma-separated, * matches anything), and hide resources and prompts
    #[arg(long, value_name = "LIST")]
    pub allow: Option<Vec<String>>,

    /// Hide these tools, whatever --allow says
    #[arg(long, value_name = "LIST")]
    pub deny: Vec<String>,

    /// Expose only the tools that the server marks as read-only (readOnlyHint)
    #[arg(long)]
    pub read_only: bool,

    /// Expose only resources whose URI matches (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub allow_resource: Option<Vec<String>>,

    /// Expose only prompts whose name matches (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub allow_prompt: Option<Vec<String>>,

    /// Redact the credentials and personal data that mcpwire recognises [default: credentials for share, nothing for
    /// wrap]
    #[arg(long, visible_alias = "redact")]
    pub redact_secrets: bool,

    /// Do not redact these kinds of secret, as in email,credit-card; `mcpwire redact --list` names them
    #[arg(long, value_name = "KINDS")]
    pub redact_skip: Vec<String>,

    /// Replace the values of the JSON members and table columns with these names, as in dob,phone
    #[arg(long, value_name = "NAMES")]
    pub redact_field: Vec<String>,

    /// Let these tools write back redacted text: a marker in their arguments becomes its secret again, if the rest of
    /// its line is unchanged
    #[arg(long, value_name = "TOOLS")]
    pub restore_in: Vec<String>,

    /// Ask for approval before every tool call; if nobody can be asked, deny it
    #[arg(long)]
    pub confirm: bool,

    /// Ask for approval before calls to these tools
    #[arg(long, value_name = "LIST")]
    pub confirm_tool: Vec<String>,

    /// Store the server's tool and prompt definitions, pages and instructions in this file on first use, and hide any
    /// that change later
    #[arg(long, value_name = "FILE")]
    pub pin: Option<PathBuf>,

    /// Accept the server's current definitions into the pin file
    #[arg(long)]
    pub pin_update: bool,

    /// End after this long, as in 90s, 30m or 1h30m
    #[arg(long, value_name = "DURATION")]
    pub ttl: Option<Span>,

    /// End after this many tool calls, counting all guests together
    #[arg(long, value_name = "N")]
    pub max_calls: Option<NonZeroU64>,

    /// Refuse tool calls beyond this rate, as in 60/m, counting all guests together
    #[arg(long, value_name = "N/s|m|h")]
    pub rate: Option<Rate>,

    /// Admit this many guests to a share at once [default: 32]
    #[arg(long, value_name = "N")]
    pub max_guests: Option<NonZeroUsize>,

    /// Fail a call whose request or answer is larger than this [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    pub max_message: Option<Size>,
}

/// How much is replaced on its way to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redaction {
    Off,
    /// Only the fields that were named.
    Fields,
    Credentials,
    /// Personal data too.
    All,
}

impl RuleFlags {
    pub fn check(&self) -> Result<(), UsageError> {
        if !(SMALLEST_MAX_MESSAGE..=LARGEST_MAX_MESSAGE).contains(&self.max_message()) {
            return Err(UsageError("--max-message must be between 1KiB and 1GiB".into()));
        }
        if self.redact_field.iter().any(|list| Glob::list(list).is_empty()) {
            return Err(UsageError(
                "--redact-field needs the names of members or columns, as in dob,phone".into(),
            ));
        }
        if self.pin_update && self.pin.is_none() {
            return Err(UsageError("--pin-update needs the file to update: add --pin FILE".into()));
        }
        Ok(())
    }

    pub fn max_message(&self) -> usize {
        self.max_message.map_or(DEFAULT_MAX_MESSAGE, |size| size.0)
    }

    pub fn max_guests(&self) -> usize {
        self.max_guests.map_or(DEFAULT_MAX_CONNECTIONS, NonZeroUsize::get)
    }

    pub fn quota(&self) -> Quota {
        Quota {
            ttl: self.ttl.map(|span| span.0),
            max_calls: self.max_calls.map(NonZeroU64::get),
            rate: self.rate,
        }
    }

    /// The rules that need nothing but these flags.
    pub(super) fn by_name(&self) -> Rules {
        // A URI may hold a comma, so each is taken whole.
        let uris =
            |patterns: &Vec<String>| patterns.iter().map(|pattern| Glob::new(pattern.trim())).collect();
        Rules {
            allow: self.allow.as_deref().map(globs),
            deny: globs(&self.deny),
            allow_resources: self.allow_resource.as_ref().map(uris),
            allow_prompts: self.allow_prompt.as_deref().map(globs),
            read_only: self.read_only,
            restore_in: globs(&self.restore_in),
            confirm: if self.confirm { vec![Glob::new("*")] } else { globs(&self.confirm_tool) },
            ..Rules::default()
        }
    }

    /// The rules in force, one line each.
    pub fn summary(&self, redaction: Redaction) -> Vec<String> {
        let listed =
            |label: &str, list: &[String]| (!list.is_empty()).then(|| format!("{label} {}", list.join(", ")));
        let opened = |label: &str, list: &Option<Vec<String>>| {
            list.as_ref().map(|list| listed(label, list).unwrap_or_else(|| format!("no {label}")))
        };
        let tools = match self.allow.as_deref().map(globs).as_deref() {
            None if self.read_only => "only read-only tools".to_owned(),
            None => "all tools".to_owned(),
            Some([]) => "no tools".to_owned(),
            Some(allowed) => {
                let names: Vec<_> = allowed.iter().map(Glob::to_string).collect();
                format!("only {}{}", names.join(", "), if self.read_only { ", if read-only" } else { "" })
            }
        };
        let except = listed(", except", &self.redact_skip).unwrap_or_default();
        let lines = [
            Some(tools),
            listed("never", &self.deny),
            opened("resources", &self.allow_resource),
            opened("prompts", &self.allow_prompt),
            self.pin.as_ref().map(|file| format!("pinned to {}", file.display())),
            self.confirm
                .then(|| "approval for every call".to_owned())
                .or(listed("approval for", &self.confirm_tool)),
            Some(match redaction {
                Redaction::Off => "no redaction".to_owned(),
                Redaction::Fields => "credentials not redacted".to_owned(),
                Redaction::Credentials => format!("credentials redacted{except}"),
                Redaction::All => format!("credentials and personal data redacted{except}"),
            }),
            listed("fields redacted:", &self.redact_field),
            listed("secrets restored in", &self.restore_in),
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
