//! The flags that confine the server and set its environment.

mod environment;
mod flags;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
pub use flags::ConfinementFlags;
pub use mcpwire_sandbox::diagnose;
use mcpwire_sandbox::{Grant, Network, Policy, Sandbox, SandboxError, Variables};
use mcpwire_sandbox::{Launcher, conceal_values};

use crate::UsageError;
use crate::audit::database::location::data_folder;
use crate::config::values::expand_home;
use crate::text::visible;

/// What to try when a confined server fails.
pub const FAILURE_HINT: &str =
    "if the server lacks a file in its sandbox, grant it with --read; --sandbox-explain shows what it has";

/// How the server will be run, checked and ready.
pub enum Confinement {
    Unconfined { command: Vec<OsString>, named: Variables },
    Sandboxed { sandbox: Box<Sandbox>, explains: bool },
}

impl ConfinementFlags {
    /// The variables that `--env` and `--env-file` name.
    pub fn variables(&self) -> Result<Variables, UsageError> {
        conceal_values(&self.env);
        environment::named(self)
    }

    /// Checks the flags against this machine. `private_files` are kept from a sandboxed server.
    pub fn resolve(
        &self,
        command: &[OsString],
        named: Variables,
        private_files: &[PathBuf],
    ) -> anyhow::Result<Confinement> {
        if !self.wants_sandbox() {
            return Ok(Confinement::Unconfined { command: command.to_vec(), named });
        }
        let cache = directories::BaseDirs::new().context("there is no home folder; set HOME")?;
        let policy = Policy {
            command: command.to_vec(),
            working_folder: env::current_dir().context("the current folder is gone; change to another")?,
            grants: self.grants()?,
            network: Network::parse(&self.net).map_err(|mistake| UsageError(mistake.to_string()))?,
            variables: named,
            variable_files: self.env_file.iter().map(|file| expand_home(file)).collect(),
            private_files: private_files.to_vec(),
            private_folders: data_folder().into_iter().collect(),
            package_cache: Some(cache.cache_dir().join("mcpwire").join("packages")),
        };
        let sandbox = Box::new(Sandbox::new(policy).map_err(blame)?);
        Ok(Confinement::Sandboxed { sandbox, explains: self.sandbox_explain })
    }

    fn grants(&self) -> Result<Vec<Grant>, UsageError> {
        let mut grants = Vec::new();
        for (paths, writable) in [(&self.read, false), (&self.write, true)] {
            grants.extend(paths.iter().map(|path| Grant { host: expand_home(path), inner: None, writable }));
        }
        for mount in &self.mount {
            grants.push(read_mount(mount).ok_or_else(|| {
                UsageError(format!(
                    "--mount {mount}: expected HOST:/INNER or HOST:/INNER:rw, as in ~/docs:/docs"
                ))
            })?);
        }
        Ok(grants)
    }
}

fn read_mount(text: &str) -> Option<Grant> {
    let (paths, writable) = match text.trim().rsplit_once(':')? {
        (paths, mode) if mode.eq_ignore_ascii_case("rw") => (paths, true),
        (paths, mode) if mode.eq_ignore_ascii_case("ro") => (paths, false),
        _ => (text.trim(), false),
    };
    let (host, inner) =
        paths.rsplit_once(':').filter(|(host, inner)| !host.is_empty() && inner.starts_with('/'))?;
    Some(Grant { host: expand_home(Path::new(host)), inner: Some(inner.into()), writable })
}

fn blame(error: SandboxError) -> anyhow::Error {
    match error {
        SandboxError::Policy(mistake) => UsageError(mistake.to_string()).into(),
        other => other.into(),
    }
}

impl Confinement {
    /// Every variable that the server will be handed.
    pub fn environment(&self) -> Vec<(String, String)> {
        let all: BTreeMap<_, _> = match self {
            Self::Unconfined { named, .. } => env::vars_os().chain(named.iter().cloned()).collect(),
            Self::Sandboxed { sandbox, .. } => sandbox.environment().iter().cloned().collect(),
        };
        all.iter()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect()
    }

    /// The plan, if `--sandbox-explain` asked for it.
    pub fn explain(&self) -> Option<String> {
        let Self::Sandboxed { sandbox, explains: true } = self else { return None };
        let rows = sandbox.explain().into_iter().flat_map(|(heading, lines)| {
            let headings = [heading].into_iter().chain(std::iter::repeat(""));
            headings.zip(lines).map(|(heading, line)| format!("{heading:<11}{}\n", visible(&line)))
        });
        Some(rows.collect())
    }

    /// What the user should know before the server starts.
    pub fn notices(&self) -> Vec<String> {
        match self {
            Self::Unconfined { .. } => Vec::new(),
            Self::Sandboxed { sandbox, .. } => sandbox.notices().to_vec(),
        }
    }

    /// Gets ready to start servers. This blocks while a package is fetched.
    pub fn launcher(self) -> anyhow::Result<Launcher> {
        match self {
            Self::Unconfined { command, named } => Ok(Launcher::new(&command, named)),
            Self::Sandboxed { sandbox, .. } => sandbox.launcher().map_err(blame),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::from_text;

    #[test]
    fn a_mount_is_read_only_unless_it_says_otherwise() {
        let read = |text| read_mount(text).map(|grant| (grant.host, grant.inner.unwrap(), grant.writable));
        assert_eq!(read("a:b:/c"), Some(("a:b".into(), "/c".into(), false)));
        assert_eq!(read("a:/c:ro"), Some(("a".into(), "/c".into(), false)));
        assert_eq!(read(" a:/c:RW "), Some(("a".into(), "/c".into(), true)));
        for mistake in ["a", "a:c", ":/c", "a:rw", "a:/c:w"] {
            assert_eq!(read(mistake), None, "{mistake}");
        }
    }

    #[test]
    fn flags_add_to_a_files_hosts_but_a_keyword_replaces_them() {
        let net =
            |flags: &[&str], file: &str| from_text(&format!("net = {file}"), flags).sandbox.net.join(",");
        assert_eq!(net(&["--net=a.test"], "['b.test']"), "b.test,a.test");
        assert_eq!(net(&["--net=none"], "['b.test']"), "none");
        assert_eq!(net(&["--net=a.test"], "'all'"), "a.test");
        assert_eq!(net(&[], "'all'"), "all");
    }
}
