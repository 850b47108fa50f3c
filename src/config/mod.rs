//! The controls that `share` and `wrap` have in common: flags and a policy file, resolved once.

pub mod network;
pub mod pin_file;
mod policy_file;
mod record;
mod rules;
pub mod sandbox;
pub mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use mcpwire_engine::policy::{Glob, Policy, Rule};
use mcpwire_engine::redact::{Redactor, Rules};
use mcpwire_runtime_smol::PinStore;
use serde::Deserialize;

use self::network::HostFlags;
use self::policy_file::PolicyFile;
pub use self::record::{Level, RecordFlags};
pub use self::rules::RuleFlags;
use self::rules::globs;
use self::sandbox::{Confinement, ConfinementFlags};
use self::values::expand_home;
use crate::UsageError;
use crate::audit::{Masker, Mode, Session, SessionSettings};

#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Controls {
    /// Take controls, argument rules and redaction patterns from this TOML file
    #[arg(long, value_name = "FILE", help_heading = "Rules")]
    policy: Vec<PathBuf>,

    #[command(flatten)]
    rules: RuleFlags,

    #[command(flatten)]
    confinement: ConfinementFlags,

    #[command(flatten)]
    record: RecordFlags,
}

/// How a share presents itself.
#[derive(Clone, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Share", about = None, long_about = None)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ShareFlags {
    /// The name in the guest's config [default: teleported-X for a server-X or X-mcp, else teleported-mcp]
    #[arg(long)]
    pub name: Option<String>,

    /// Print plain lines in place of the console
    #[arg(long)]
    pub plain: bool,

    /// Print {"ticket", "addresses", "config"} as one line on stdout
    #[arg(long)]
    pub json: bool,

    /// Do not try the server before showing the ticket
    #[arg(long)]
    pub no_check: bool,
}

impl ShareFlags {
    fn or(self, file: Self) -> Self {
        Self {
            name: self.name.or(file.name),
            plain: self.plain || file.plain,
            json: self.json || file.json,
            no_check: self.no_check || file.no_check,
        }
    }
}

/// The flags laid over the policy file, for one server command.
pub struct Setup {
    pub rules: RuleFlags,
    pub record: RecordFlags,
    pub host: HostFlags,
    pub share: ShareFlags,
    pub command: Vec<String>,
    pub is_sandboxed: bool,
    /// What the server will be handed.
    environment: Vec<(String, String)>,
    argument_rules: Vec<Box<dyn Rule>>,
    argument_tools: Vec<Glob>,
    patterns: Vec<(String, String)>,
}

/// Without `--`, whatever follows the command goes to the server, and a rule there would be off in silence.
pub fn misplaced_control(command: &[OsString]) -> Option<String> {
    let is_separated = std::env::args_os().nth_back(command.len()).is_some_and(|word| word == "--");
    let controls = Controls::augment_args(clap::Command::new("controls"));
    let guards = controls.get_arguments().filter(|flag| flag.get_help_heading() != Some("Record"));
    let names: Vec<_> = guards.flat_map(|flag| flag.get_long_and_visible_aliases()).flatten().collect();
    let mut flags = command.iter().filter_map(|word| word.to_str()?.strip_prefix("--")?.split('=').next());
    let flag = flags.find(|flag| names.contains(flag)).filter(|_| !is_separated)?;
    Some(format!(
        "--{flag} follows the command, so it is the server's flag and no rule of ours. \
         Move it before the command, or put -- there if the server is meant to have it."
    ))
}

impl Controls {
    pub fn resolve(
        self,
        share: ShareFlags,
        host: HostFlags,
        command: &[OsString],
    ) -> anyhow::Result<(Setup, Confinement)> {
        let policy = self.policy.iter().map(|path| expand_home(path)).collect::<Vec<_>>();
        let (mut setup, confinement) = self.merge(share, host)?;
        let named = confinement.variables()?;
        let mut private_files = setup.record.private_files(&named);
        private_files
            .extend(policy.into_iter().chain(setup.rules.pin.clone()).chain(setup.host.identity.clone()));
        let confinement = confinement.resolve(command, named, &private_files)?;
        setup.command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        setup.environment = confinement.environment();
        Ok((setup, confinement))
    }

    /// Lays the flags over the policy file, and checks what does not depend on the server.
    pub fn merge(self, share: ShareFlags, host: HostFlags) -> Result<(Setup, ConfinementFlags), UsageError> {
        let file = match &self.policy[..] {
            [] => PolicyFile::default(),
            [path] => policy_file::read(&expand_home(path))?,
            _ => return Err(UsageError("--policy takes one file; put all the rules in it".into())),
        };
        let (mut rules, mut record, mut host) =
            (self.rules.or(file.rules), self.record.or(file.record), host.or(file.host));
        for path in [&mut rules.pin, &mut host.identity].into_iter().flatten() {
            *path = expand_home(path);
        }
        record.patterns = file.patterns.clone();
        let confinement = self.confinement.or(file.confinement);
        let setup = Setup {
            is_sandboxed: confinement.wants_sandbox(),
            rules,
            record,
            host,
            share: share.or(file.share),
            command: Vec::new(),
            environment: Vec::new(),
            argument_rules: file.arguments.into_iter().map(|rule| Box::new(rule) as Box<dyn Rule>).collect(),
            argument_tools: file.argument_tools,
            patterns: file.patterns,
        };
        setup.rules.policy()?;
        setup.record.check()?;
        if !setup.rules.redact_skip.is_empty() {
            setup.redactor()?;
        }
        Ok((setup, confinement))
    }
}

impl Setup {
    /// The whole policy, with the pin file as it is now. It can be taken once.
    pub fn take_policy(&mut self) -> anyhow::Result<(Policy, Option<PinStore>)> {
        let (pinned, store) = self.pinned_policy()?;
        let policy = Policy {
            pins: pinned.pins,
            rules: std::mem::take(&mut self.argument_rules),
            redactor: self.rules.redact_secrets.then(|| self.redactor()).transpose()?,
            ..self.rules.policy()?
        };
        Ok((policy, store))
    }

    /// A policy of nothing but the pins.
    pub fn pinned_policy(&self) -> anyhow::Result<(Policy, Option<PinStore>)> {
        let opened = self.rules.pin.as_deref().map(|path| pin_file::open(path, self.rules.pin_update));
        let (pins, store) = opened.transpose()?.unzip();
        Ok((Policy { pins, ..Policy::default() }, store))
    }

    pub fn redactor(&self) -> Result<Redactor, UsageError> {
        let rules = Rules {
            skip: globs(&self.rules.redact_skip).iter().map(Glob::to_string).collect(),
            patterns: self.patterns.clone(),
            server_environment: self.environment.clone(),
            server_command: self.command.clone(),
        };
        Redactor::new(&rules).map_err(|error| UsageError(error.to_string()))
    }

    /// What keeps the server's secrets off the host's own screen, as it does out of the logs.
    pub fn masker(&self) -> Masker {
        Masker::for_session(&self.session(Mode::Share, String::new()), &self.record)
    }

    /// Each tool pattern in the rules, with where it was given.
    pub fn tool_patterns(&self) -> Vec<(&'static str, Glob)> {
        let lists = [
            ("--allow", self.rules.allow.as_deref().map(globs).unwrap_or_default()),
            ("--deny", globs(&self.rules.deny)),
            ("--confirm-tool", globs(&self.rules.confirm_tool)),
            ("an argument rule for", self.argument_tools.clone()),
        ];
        lists
            .into_iter()
            .flat_map(|(source, globs)| globs.into_iter().map(move |glob| (source, glob)))
            .collect()
    }

    /// The rules in force, one line each.
    pub fn summary(&self) -> Vec<String> {
        let mut lines = self.rules.summary();
        lines.extend((!self.argument_tools.is_empty()).then(|| "argument rules".to_owned()));
        lines.extend(self.is_sandboxed.then(|| "sandboxed".to_owned()));
        lines
    }

    /// What the server is called: `X` for `server-X`, `mcp-server-X` or `X-mcp` in its command.
    pub fn server_name(&self) -> Option<&str> {
        self.command.iter().filter(|word| !word.starts_with('-')).find_map(|word| {
            let file = word.rsplit(['/', '\\']).next()?.split(['@', '=', '.']).next()?;
            let name = file
                .strip_prefix("mcp-server-")
                .or(file.strip_prefix("server-"))
                .or(file.strip_suffix("-mcp"));
            name.filter(|name| !name.is_empty())
        })
    }

    pub fn session(&self, mode: Mode, name: String) -> Session {
        let rules = &self.rules;
        let settings = SessionSettings {
            allow: rules.allow.as_ref().map(|lists| lists.join(",")),
            deny: (!rules.deny.is_empty()).then(|| rules.deny.join(",")),
            confirm: rules.confirm || !rules.confirm_tool.is_empty(),
            confirm_tool: (!rules.confirm && !rules.confirm_tool.is_empty())
                .then(|| rules.confirm_tool.join(",")),
            redact: rules.redact_secrets,
            ttl_ms: rules.ttl.map(|span| span.0.as_millis().try_into().unwrap_or(u64::MAX)),
            max_calls: rules.max_calls.map(Into::into),
            sandbox: self.is_sandboxed,
            read_only: rules.read_only,
            ..SessionSettings::default()
        };
        Session { mode, name, command: self.command.clone(), environment: self.environment.clone(), settings }
    }
}
