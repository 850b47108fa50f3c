//! Flags and a policy file, merged into one checked [`Config`] for `share` and `wrap`.

mod cache;
mod device_file;
mod exposure;
mod flags;
pub mod identity_file;
pub mod listen;
mod merge;
pub mod network;
mod offer;
mod path_guard;
pub mod pin_file;
mod policy_file;
pub mod quota_file;
mod record;
pub mod remote;
mod rules;
pub mod sandbox;
pub mod sector_file;
pub mod server;
mod share_draft;
mod share_file;
mod storage;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use std::sync::Arc;

use mcpwire_engine::Settings;
use mcpwire_engine::redact::{self, PERSONAL_KINDS, Redactor};
use mcpwire_engine::rules::{Glob, Rule, Rules};
use mcpwire_transports::HostConfig;

use self::exposure::OwnFile;
pub use self::flags::{Flags, Misplaced, ShareFlags, Typed, WrapFlags};
use self::merge::merge;
pub use self::merge::{Layer, takes_path};
use self::network::HostFlags;
pub use self::offer::{Offer, OfferedServer};
use self::pin_file::PinFile;
use self::policy_file::PolicyFile;
use self::quota_file::QuotaFile;
use self::remote::HeaderFlags;
use self::rules::globs;
pub use self::rules::{Redaction, RuleFlags};
use self::sandbox::{Confinement, ConfinementFlags, EnvFileContents, Inheritance, Scope, inheritable};
pub use self::share_file::ShareFile;
pub use self::storage::Storage;
use crate::UsageError;
use crate::audit::database::location::data_folder;
use crate::audit::sinks::text_log;
use crate::audit::{CREDENTIALS, Level, Masker, Mode, RecordFlags, Session, SessionSettings};

const DEFAULT_MAX_MEMORY: usize = 512 << 20;

/// The settings in force for one server.
#[derive(Clone)]
pub struct Config {
    mode: Mode,
    pub rules: RuleFlags,
    pub sandbox: ConfinementFlags,
    pub record: RecordFlags,
    pub host: HostFlags,
    pub share: ShareFlags,
    headers: HeaderFlags,
    /// The server's command line, or its URL alone.
    pub command: Vec<String>,
    /// Set if the server is a URL.
    remote_name: Option<String>,
    /// The variables whose values the server could learn.
    environment: Vec<(String, String)>,
    /// What its files of variables held when it was planned.
    env_file_contents: EnvFileContents,
    /// The policy file or the share file, and its text as it was read.
    policy_file: Option<PathBuf>,
    /// The file that holds the token of `--listen`.
    pub token_file: Option<PathBuf>,
    policy_text: Arc<str>,
    /// In a share file: the top level's rules, which a server's own lists cannot widen, and every server's pin file.
    outer: Option<RuleFlags>,
    all_pins: Vec<PathBuf>,
    /// The policy file's settings, then the command line's.
    layers: Vec<Layer>,
    argument_rules: Vec<Arc<dyn Rule>>,
}

impl Config {
    /// Reads the policy file, lays the `typed` flags over it, and checks all that does not depend on the
    /// server. It changes nothing, so a caller can load again to pick up a saved file.
    pub fn load(mode: Mode, typed: &Layer) -> Result<Self, UsageError> {
        let file = match typed.values("policy").unwrap_or_default() {
            [] => PolicyFile::default(),
            [path] => policy_file::read(Path::new(path))?,
            _ => return Err(UsageError("--policy takes one file; put all the rules in it".into())),
        };
        Self::checked(mode, file, std::slice::from_ref(typed))
    }

    fn checked(mode: Mode, file: PolicyFile, typed: &[Layer]) -> Result<Self, UsageError> {
        Self::new(mode, file, typed).map_err(|error| UsageError(error.to_string()))?.check()
    }

    fn check(self) -> Result<Self, UsageError> {
        self.rules.check()?;
        self.settings()?;
        record::check(&self.record)?;
        if !self.rules.redact_skip.is_empty() || !self.rules.redact_field.is_empty() {
            self.redactor()?;
        }
        Ok(self)
    }

    /// These settings with one more table's on top.
    fn with(&self, table: PolicyFile) -> Result<Self, UsageError> {
        let file = PolicyFile {
            text: self.policy_text.clone(),
            flags: self.layers[0].clone(),
            arguments: [&self.argument_rules[..], &table.arguments].concat(),
            patterns: [&self.record.patterns[..], &table.patterns].concat(),
        };
        let Self { rules, sandbox, record, share, headers, layers, argument_rules, .. } =
            Self::checked(self.mode, file, &[&self.layers[1..], &[table.flags]].concat())?;
        Ok(Self { rules, sandbox, record, share, headers, layers, argument_rules, ..self.clone() })
    }

    fn new(mode: Mode, file: PolicyFile, typed: &[Layer]) -> Result<Self, clap::Error> {
        let layers = [&[file.flags], typed].concat();
        let Flags { share, wrap, host } = merge(&layers)?;
        let fields = globs(&wrap.rules.redact_field).iter().map(Glob::to_string).collect();
        Ok(Self {
            mode,
            rules: wrap.rules,
            sandbox: wrap.sandbox,
            record: RecordFlags { patterns: file.patterns, fields, ..wrap.record },
            host,
            share,
            headers: wrap.headers,
            command: Vec::new(),
            remote_name: None,
            environment: Vec::new(),
            env_file_contents: EnvFileContents::default(),
            token_file: None,
            policy_file: wrap.policy.into_iter().next(),
            policy_text: file.text,
            outer: None,
            all_pins: Vec::new(),
            layers,
            argument_rules: file.arguments,
        })
    }

    /// Adds rules, as if these flags had been typed too. If they turn the sandbox on, call [`Self::server`] again.
    pub fn add_rules(&mut self, flags: &[String]) -> Result<(), clap::Error> {
        self.layers.push(Layer::from_words(flags)?);
        let Flags { share, wrap, .. } = merge(&self.layers)?;
        // An update of the pins that has been made already must not be made again.
        (self.rules, self.share) = (RuleFlags { pin_update: self.rules.pin_update, ..wrap.rules }, share);
        self.sandbox = wrap.sandbox;
        Ok(())
    }

    /// Settles how `command` will be run on this machine, and which variables it gets.
    fn confine(&mut self, command: &[OsString]) -> anyhow::Result<Confinement> {
        // This comes first, so that an edit between the two reads is never taken for applied.
        self.env_file_contents = EnvFileContents::read(&self.sandbox);
        let named = self.sandbox.variables()?;
        let mut own_files = self.own_files(&named);
        let private_files = self.private_paths(&named);
        if self.mode == Mode::Share && !self.sandbox.wants_sandbox() {
            let logins = remote::logins_folder().filter(|folder| folder.exists());
            own_files.extend(logins.map(|path| OwnFile { path, what: "the logins in", setting: None }));
            let device = device_file::path().filter(|path| path.exists());
            own_files.extend(device.map(|path| OwnFile { path, what: "this device's key", setting: None }));
            own_files.extend(record::stored_files(&self.record));
            own_files.extend(self.sandbox.other_env_files.iter().map(|path| OwnFile {
                path: path.clone(),
                what: "another server's variables in",
                setting: Some("env-file"),
            }));
            exposure::check(command, &own_files)?;
        }
        let scope = match self.mode {
            Mode::Share if self.share.inherit_env => Scope::SharedWhole,
            Mode::Share => Scope::Shared,
            _ => Scope::Local,
        };
        let inheritance = Inheritance { ours: inheritable(self.host.relay_token.as_deref()), scope };
        let confinement = self.sandbox.resolve(command, inheritance, named, &private_files)?;
        self.command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        self.environment = confinement.environment();
        Ok(confinement)
    }

    /// The data folder, and each of our files that is kept elsewhere. The `variables` are the server's.
    fn private_paths(&self, variables: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Vec<PathBuf> {
        let files = self.own_files(variables).into_iter().chain(record::database_files(&self.record));
        data_folder().into_iter().chain(files.map(|file| file.path)).collect()
    }

    /// The files of this run, besides the database, that must stay out of the server's reach.
    fn own_files(&self, variables: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Vec<OwnFile> {
        let rules_file = match self.outer {
            Some(_) => ("the share file", "its invitations follow it"),
            None => ("the policy file", "--policy"),
        };
        let named = [
            (&self.host.identity, "the identity file", "--identity"),
            (&self.host.identity.as_deref().map(QuotaFile::path_for), "the ticket's limits", "--identity"),
            (&self.token_file, "the token file", "--token-file"),
            (&self.policy_file, rules_file.0, rules_file.1),
            (&self.rules.pin, "the pin file", "--pin"),
            (&self.pin_file().map(|file| file.clients_path()), "the pin file's list of clients", "--pin"),
            (&self.record.record, "the wirelog", "--record"),
            (&text_log::path(variables), "the text log", text_log::VARIABLE),
        ];
        let own = |(path, what, setting): (&Option<_>, _, _)| {
            Some(OwnFile { path: path.clone()?, what, setting: Some(setting) })
        };
        let pins =
            self.all_pins.iter().flat_map(|path| [path.clone(), PinFile::new(path, false).clients_path()]);
        let pins = pins.map(|path| OwnFile { path, what: "the pin file", setting: Some("pin") });
        named.into_iter().filter_map(own).chain(pins).collect()
    }

    /// What is kept from the client.
    pub fn redaction(&self) -> Redaction {
        match self.mode {
            _ if self.rules.redact_secrets => Redaction::All,
            Mode::Share if !self.share.no_redact => Redaction::Credentials,
            Mode::Share if !self.rules.redact_field.is_empty() => Redaction::Fields,
            Mode::Share => Redaction::Off,
            _ if !self.rules.redact_field.is_empty() || !self.rules.restore_in.is_empty() => {
                Redaction::Credentials
            }
            _ => Redaction::Off,
        }
    }

    /// Whom the engine trusts under this command, and its limits.
    pub fn settings(&self) -> Result<Settings, UsageError> {
        let (max_message, max_connections) = (self.rules.max_message(), self.rules.max_guests());
        if self.mode != Mode::Share {
            return Ok(Settings { max_message, ..Settings::wrap() });
        }
        let least = max_message.saturating_mul(8);
        let max_memory = self.share.max_memory.map_or(DEFAULT_MAX_MEMORY.max(least), |size| size.0);
        if max_memory < least {
            return Err(UsageError(format!(
                "--max-memory must hold eight of the largest messages: raise it to {least}, or give --max-message {}",
                max_memory / 8
            )));
        }
        let records_results = self.record.level(self.mode) == Level::Full;
        Ok(Settings {
            max_message,
            max_connections,
            max_memory: Some(max_memory),
            records_results,
            ..Settings::share()
        })
    }

    /// What may pass, with the pin file as it is now.
    pub fn engine_rules(&self) -> anyhow::Result<Rules> {
        Ok(Rules {
            pins: self.pin_file().as_ref().map(PinFile::load).transpose()?,
            redactor: (self.redaction() != Redaction::Off || self.lends_credentials())
                .then(|| self.redactor())
                .transpose()?
                .map(Into::into),
            ..self.rules_by_name()
        })
    }

    /// The rules that name tools, resources and prompts.
    pub fn rules_by_name(&self) -> Rules {
        let (own, outer) =
            (self.rules.by_name(), self.outer.as_ref().map(RuleFlags::by_name).unwrap_or_default());
        let within = |outer: &Option<Vec<Glob>>, own: &Option<Vec<Glob>>| {
            Glob::intersection(outer.as_deref(), own.as_deref())
        };
        Rules {
            allow: within(&outer.allow, &own.allow),
            allow_resources: within(&outer.allow_resources, &own.allow_resources),
            allow_prompts: within(&outer.allow_prompts, &own.allow_prompts),
            checks: self.argument_rules.clone(),
            ..own
        }
    }

    /// The policy file or the share file, and its text as it was read.
    pub fn policy_file(&self) -> Option<(PathBuf, String)> {
        self.policy_file.clone().map(|path| (path, self.policy_text.to_string()))
    }

    /// How a share listens, with a new identity.
    pub fn host_config(&self) -> anyhow::Result<HostConfig> {
        let (mut network, settings) = (self.host.resolve()?, self.settings()?);
        network.max_message = settings.max_message as u64;
        if let Some(shares) = settings.shares() {
            network.receive_window = network.receive_window.min(shares.receive_window as u64);
        }
        Ok(network)
    }

    pub fn pin_file(&self) -> Option<PinFile> {
        self.rules.pin.as_deref().map(|path| PinFile::new(path, self.rules.pin_update))
    }

    pub fn redactor(&self) -> Result<Redactor, UsageError> {
        let mut skip: Vec<_> = globs(&self.rules.redact_skip).iter().map(Glob::to_string).collect();
        match self.redaction() {
            Redaction::Credentials => skip.extend(PERSONAL_KINDS.map(String::from)),
            Redaction::Fields => skip.extend(redact::kinds().map(|(kind, _)| kind.to_owned())),
            Redaction::Off | Redaction::All => {}
        }
        if self.lends_credentials() {
            if self.redaction() == Redaction::Off {
                skip.extend(redact::kinds().map(|(name, _)| name.to_owned()));
            }
            skip.retain(|kind| !kind.trim().eq_ignore_ascii_case("server-secret"));
        }
        let rules = redact::Rules {
            skip,
            fields: self.record.fields.clone(),
            patterns: self.record.patterns.clone(),
            server_environment: self.environment.clone(),
            server_command: self.command.clone(),
            credentials: CREDENTIALS.clone(),
        };
        Redactor::new(&rules).map_err(|error| UsageError(error.to_string()))
    }

    /// Whether guests reach a remote server with the host's headers or tokens, which no flag lets them see.
    fn lends_credentials(&self) -> bool {
        self.remote_name.is_some() && self.mode != Mode::Wrap
    }

    /// A masker like that of the logs, for text that is shown to the host.
    pub fn masker(&self) -> Masker {
        Masker::for_session(&self.session(String::new()), &self.record)
    }

    /// The rules in force, one line each.
    pub fn summary(&self) -> Vec<String> {
        let mut lines = self.rules.summary(self.redaction());
        let outer = self.outer.as_ref().and_then(|outer| outer.allow.as_ref());
        let outer = outer.filter(|outer| self.rules.allow.as_ref() != Some(outer));
        lines.extend(outer.map(|outer| format!("within {}", outer.join(", "))));
        lines.extend((!self.argument_rules.is_empty()).then(|| "argument rules".to_owned()));
        lines.extend(self.sandbox.wants_sandbox().then(|| "sandboxed".to_owned()));
        lines
    }

    /// What the server is called: `X` for `server-X`, `mcp-server-X` or `X-mcp` in its command, or after its host.
    pub fn server_name(&self) -> Option<&str> {
        if self.remote_name.is_some() {
            return self.remote_name.as_deref();
        }
        self.command.iter().filter(|word| !word.starts_with('-')).find_map(|word| {
            let file = word.rsplit(['/', '\\']).next()?.split(['@', '=', '.']).next()?;
            let name = file
                .strip_prefix("mcp-server-")
                .or(file.strip_prefix("server-"))
                .or(file.strip_suffix("-mcp"));
            name.filter(|name| !name.is_empty())
        })
    }

    pub fn session(&self, name: String) -> Session {
        let rules = &self.rules;
        let settings = SessionSettings {
            allow: rules.allow.as_ref().map(|lists| lists.join(",")),
            deny: (!rules.deny.is_empty()).then(|| rules.deny.join(",")),
            confirm: rules.confirm || !rules.confirm_tool.is_empty(),
            confirm_tool: (!rules.confirm && !rules.confirm_tool.is_empty())
                .then(|| rules.confirm_tool.join(",")),
            redact: self.redaction() != Redaction::Off,
            credentials_only: self.redaction() == Redaction::Credentials,
            ttl_ms: rules.ttl.map(|span| span.0.as_millis().try_into().unwrap_or(u64::MAX)),
            max_calls: rules.max_calls.map(Into::into),
            sandbox: self.sandbox.wants_sandbox(),
            read_only: rules.read_only,
            arguments: self.argument_rules.iter().map(|rule| rule.describe()).collect(),
            rate: rules.rate.map(|rate| rate.to_string()),
            allow_resource: rules.allow_resource.as_ref().map(|globs| globs.join(", ")),
            allow_prompt: rules.allow_prompt.as_ref().map(|lists| lists.join(",")),
            pin: rules.pin.is_some(),
            ..SessionSettings::default()
        };
        Session {
            mode: self.mode,
            name,
            command: self.command.clone(),
            environment: self.environment.clone(),
            settings,
        }
    }
}

/// The settings of a policy file with this text, under these flags.
#[cfg(test)]
fn from_text(policy: &str, flags: &[&str]) -> Config {
    let file = policy_file::parse(Path::new("policy.toml"), &format!("version = 1\n{policy}")).unwrap();
    let flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
    Config::new(Mode::Share, file, &[Layer::from_words(&flags).unwrap()]).unwrap()
}
