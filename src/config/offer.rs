//! What a share offers: its servers, and the rules under which each role may use them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use mcpwire_engine::rules::{Glob, Quota, Rules};

use super::path_guard::PathGuard;
use super::policy_file::{self, PolicyFile};
use super::sandbox::EnvFileContents;
use super::server::url_in;
use super::{Config, Layer, merge, network, remote, sandbox};
use crate::UsageError;

/// The keys that are read once, at the start, besides those of the network and the record.
const FIXED: [&str; 6] = ["name", "plain", "json", "max-guests", "max-message", "max-memory"];

pub struct Offer {
    /// The settings of the share as a whole.
    pub common: Config,
    pub servers: BTreeMap<Arc<str>, OfferedServer>,
    pub roles: BTreeMap<String, Role>,
}

#[derive(Clone)]
pub struct OfferedServer {
    /// The share's settings, with this server's own on top.
    pub config: Config,
    /// What its table in a share file says, alone.
    pub own: Option<Config>,
    /// Its command line, or its URL alone.
    pub words: Vec<OsString>,
}

pub struct Role {
    pub servers: BTreeSet<Arc<str>>,
    /// Its own settings alone.
    pub config: Config,
    pub(super) controls: PolicyFile,
}

impl Offer {
    pub(super) fn new(
        common: Config,
        mut servers: BTreeMap<Arc<str>, OfferedServer>,
        roles: BTreeMap<String, Role>,
    ) -> Self {
        // One server must not reach another's pins any more than its own.
        let pins: Vec<_> = servers.values().filter_map(|server| server.config.rules.pin.clone()).collect();
        servers.values_mut().for_each(|server| server.config.all_pins.clone_from(&pins));
        // Nor may it read another's variables, or choose them, which can make that one run anything.
        let env_files: Vec<_> = servers
            .iter()
            .map(|(name, server)| (name.clone(), server.config.sandbox.env_file.clone()))
            .collect();
        for (name, server) in
            servers.iter_mut().filter(|(_, server)| matches!(url_in(&server.words), Ok(None)))
        {
            let others = env_files.iter().filter(|(other, _)| other != name);
            let files: BTreeSet<_> = others.flat_map(|(_, files)| files).collect();
            server.config.sandbox.other_env_files = files.into_iter().cloned().collect();
        }
        Self { common, servers, roles }
    }

    /// What `share` offers.
    pub fn single(name: &str, config: Config, words: Vec<OsString>) -> Self {
        let server = OfferedServer { config: config.clone(), own: None, words };
        Self { common: config, servers: [(name.into(), server)].into(), roles: BTreeMap::new() }
    }

    /// The same servers and flags, under a policy file that now holds `text`.
    pub fn with_policy(&self, path: &Path, text: &str) -> Result<Self, UsageError> {
        let mut common =
            Config::checked(self.common.mode, policy_file::parse(path, text)?, &self.common.layers[1..])?;
        // An update of the pins is made once, at the start.
        common.rules.pin_update = false;
        let under_policy = |(name, server): (&Arc<str>, &OfferedServer)| {
            (name.clone(), OfferedServer { config: common.clone(), own: None, words: server.words.clone() })
        };
        Ok(Self { servers: self.servers.iter().map(under_policy).collect(), common, roles: BTreeMap::new() })
    }

    /// The role of this name, whatever its letter case.
    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.get(&name.trim().to_ascii_lowercase())
    }

    /// The servers that a guest may use: all without a role, and none with a role that is gone.
    pub fn servers_of(&self, role: Option<&str>) -> Vec<Arc<str>> {
        match role {
            None => self.servers.keys().cloned().collect(),
            Some(name) => self.role(name).into_iter().flat_map(|role| role.servers.iter().cloned()).collect(),
        }
    }

    /// The limits on each guest in this role.
    pub fn quota_of(&self, role: Option<&str>) -> Quota {
        let common = self.common.rules.quota();
        let own =
            role.and_then(|name| self.role(name)).map(|role| role.config.rules.quota()).unwrap_or_default();
        let max_calls = common.max_calls.into_iter().chain(own.max_calls).min();
        Quota { max_calls, rate: own.rate.or(common.rate), ..common }
    }

    /// The rules of one server for guests without a role, and for each role that has it.
    pub fn rules_of(&self, server: &str) -> anyhow::Result<BTreeMap<Option<String>, Arc<Rules>>> {
        let mut config = self.servers[server].config.clone();
        // Servers on one machine can often read each other's secrets, so each redactor knows them all.
        let others = self.servers.iter().filter(|(name, _)| ***name != *server);
        config.environment.extend(others.flat_map(|(_, other)| other.config.environment.iter().cloned()));
        let mut rules = Rules { are_names_checked: !config.share.no_check, ..config.engine_rules()? };
        if !config.sandbox.wants_sandbox() {
            let own = &self.servers[server].config;
            // `share` leaves its one server's `env-file` open, since that often lies in the folder that is shared.
            let of_share_file = self.servers.values().filter(|server| server.config.outer.is_some());
            let env_files = of_share_file.flat_map(|server| server.config.sandbox.env_file.clone());
            let private = own.private_paths(&own.environment).into_iter().chain(env_files);
            rules.checks.push(Arc::new(PathGuard::new(private)));
        }
        let mut by_role = BTreeMap::new();
        for (name, role) in self.roles.iter().filter(|(_, role)| role.servers.contains(server)) {
            let redacts = ["redact-secrets", "redact-field"]
                .iter()
                .any(|key| role.controls.flags.values(key).is_some());
            let redactor = redacts.then(|| config.with(role.controls.clone())?.redactor()).transpose()?;
            let own = Rules { redactor: redactor.map(Into::into), ..role.config.rules_by_name() };
            let restores = role.controls.flags.values("restore-in").map(|_| &own.restore_in[..]);
            let restore_in = Glob::intersection(Some(&rules.restore_in), restores).unwrap_or_default();
            by_role.insert(Some(name.clone()), Arc::new(Rules { restore_in, ..rules.narrowed(own) }));
        }
        by_role.insert(None, Arc::new(rules));
        Ok(by_role)
    }

    pub fn asks_for_approval(&self) -> bool {
        let configs = self.servers.values().map(|server| &server.config);
        let mut configs = configs.chain(self.roles.values().map(|role| &role.config));
        configs.any(|config| !config.rules_by_name().confirm.is_empty())
    }

    /// The keys that differ from `earlier`, and that take effect only at the next start.
    pub fn needs_restart(&self, earlier: &Self) -> Vec<String> {
        let is_fixed = |heading: &str, key: &str| {
            [network::HEADING, "Record"].contains(&heading) || FIXED.contains(&key)
        };
        let (now, then) = (self.common.settings_where(is_fixed), earlier.common.settings_where(is_fixed));
        let differing =
            now.iter().chain(&then).filter(|setting| !now.contains(setting) || !then.contains(setting));
        differing.map(|(key, _)| key.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl OfferedServer {
    /// Whether a process of `earlier` is one of this server too. If so, what was found out about it carries over.
    pub fn continues(&mut self, earlier: &Self) -> bool {
        let launch = |Self { config, words, .. }: &Self| {
            let settings =
                config.settings_where(|heading, _| [sandbox::HEADING, remote::HEADING].contains(&heading));
            let of_others = (config.all_pins.clone(), config.sandbox.other_env_files.clone());
            (words.clone(), settings, config.rules.pin.clone(), of_others)
        };
        let is_same = launch(self) == launch(earlier)
            && !EnvFileContents::read(&self.config.sandbox).replaces(&earlier.config.env_file_contents);
        if is_same {
            self.learn_from(&earlier.config);
        }
        is_same
    }

    /// Whether all that its settings name is there on this machine now.
    pub fn can_be_planned(&self) -> bool {
        self.config.clone().server(&self.words).is_ok()
    }

    /// Takes over what [`Config::server`] has found out about the server, on another copy of its settings.
    pub fn learn_from(&mut self, planned: &Config) {
        self.config.command.clone_from(&planned.command);
        self.config.environment.clone_from(&planned.environment);
        self.config.env_file_contents.clone_from(&planned.env_file_contents);
        self.config.remote_name.clone_from(&planned.remote_name);
    }
}

impl Config {
    /// These settings with one server's on top. Lists add up, except those that open something, which narrow.
    pub(super) fn for_server(&self, mut own: PolicyFile, is_remote: bool) -> Result<Self, UsageError> {
        let mut server = Self { outer: Some(self.rules.clone()), ..self.clone() };
        // A list of tools closes resources and prompts too, which the top level's list of those must not undo.
        for (key, outer) in
            [("allow-resource", &self.rules.allow_resource), ("allow-prompt", &self.rules.allow_prompt)]
        {
            if outer.is_some() && own.flags.values("allow").is_some() && own.flags.values(key).is_none() {
                own.flags.0.push((key.into(), Vec::new()));
            }
        }
        // The top level's sandbox and variables are for those servers that run here.
        let local = self.settings_where(|heading, _| is_remote && heading == sandbox::HEADING);
        let is_replaced = |key: &str| {
            (key.starts_with("allow") && own.flags.values(key).is_some())
                || local.iter().any(|(name, _)| name == key)
        };
        server.layers.iter_mut().for_each(|layer| layer.0.retain(|(key, _)| !is_replaced(key)));
        server.with(own)
    }

    /// The settings that were given for the flags whose heading and name pass `is_wanted`.
    fn settings_where(&self, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<(String, Vec<OsString>)> {
        let parser = merge::parser();
        let flags = parser.get_arguments().filter_map(|flag| flag.get_help_heading().zip(flag.get_long()));
        let wanted: Vec<_> =
            flags.filter(|(heading, key)| is_wanted(heading, key)).map(|(_, key)| key).collect();
        let given = self.layers.iter().flat_map(|Layer(settings)| settings);
        given.filter(|(key, _)| wanted.contains(&key.as_str())).cloned().collect()
    }
}
