//! The flags that confine the server and set its environment.

mod environment;
mod flags;
mod inherited;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
pub use environment::{EnvFileContents, read_file as read_env_file};
pub use flags::ConfinementFlags;
pub use inherited::{inheritable, is_secret_name, needed};
pub use mcpwire_sandbox::diagnose;
use mcpwire_sandbox::{
    Grant, HidePattern, Launcher, Network, Policy, PolicyError, Sandbox, SandboxError, Variables,
    conceal_values, extended_path, follow_links,
};

use crate::UsageError;
use crate::audit::database::location::data_folder;
use crate::text::visible;
use crate::values::expand_home;

pub(super) const HEADING: &str = "Sandbox and environment";
/// What to try when a confined server fails.
pub const FAILURE_HINT: &str =
    "if the server lacks a file in its sandbox, grant it with --read; --sandbox-explain shows what it has";
const INHERITING_SANDBOX: &str =
    "--inherit-env would undo the sandbox's empty environment; drop it, and name each variable with --env";

/// How the server will be run, checked and ready.
pub struct Confinement {
    start: Start,
    notices: Vec<String>,
}

enum Start {
    Unconfined { command: Vec<OsString>, environment: Variables, named: Variables },
    Sandboxed { sandbox: Box<Sandbox>, explains: bool },
}

/// What a server may take from our environment without `--env`.
pub struct Inheritance {
    /// All of it but our own secrets.
    pub ours: Variables,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// A local client chose our environment for its server, which gets all of it unless it is sandboxed.
    Local,
    /// Guests can ask a server for its variables, so it gets only what programs need in order to run.
    Shared,
    /// A share with `--inherit-env`.
    SharedWhole,
}

impl ConfinementFlags {
    /// The variables that `--env` and `--env-file` name.
    pub fn variables(&self) -> Result<Variables, UsageError> {
        conceal_values(&self.env, '=');
        environment::named(self)
    }

    /// Checks the flags against this machine. `private_files` are kept from a sandboxed server.
    pub fn resolve(
        &self,
        command: &[OsString],
        Inheritance { ours, scope }: Inheritance,
        mut named: Variables,
        private_files: &[PathBuf],
    ) -> anyhow::Result<Confinement> {
        let mut notices: Vec<_> = (named.extract_if(.., |(name, _)| inherited::is_own_secret(name)))
            .map(|(name, _)| format!("{} is mcpwire's own secret, and no server is given it", name.display()))
            .collect();
        if self.wants_sandbox() {
            if scope == Scope::SharedWhole {
                return Err(UsageError(INHERITING_SANDBOX.into()).into());
            }
            let sandbox = Box::new(self.sandbox(command, named, private_files)?);
            notices.extend_from_slice(sandbox.notices());
            notices.extend(
                inherited::withheld(&ours, sandbox.environment()).map(|text| format!("the sandbox {text}")),
            );
            return Ok(Confinement {
                start: Start::Sandboxed { sandbox, explains: self.sandbox_explain },
                notices,
            });
        }
        let passed =
            if scope == Scope::Shared { inherited::needed(ours.clone(), command) } else { ours.clone() };
        let mut environment = [passed, named.clone()].concat();
        if !self.search_path.is_empty() {
            environment.push(("PATH".into(), extended_path(&environment, &self.search_path)));
        }
        if scope == Scope::Shared {
            let withheld = inherited::withheld(&ours, &environment);
            notices.extend(withheld.map(|text| format!("the share {text}, or all with --inherit-env")));
        }
        Ok(Confinement {
            start: Start::Unconfined { command: command.to_vec(), environment, named },
            notices,
        })
    }

    fn sandbox(
        &self,
        command: &[OsString],
        named: Variables,
        private_files: &[PathBuf],
    ) -> anyhow::Result<Sandbox> {
        let cache = directories::BaseDirs::new().context("there is no home folder; set HOME")?;
        let grants = self.grants()?;
        let hide = HidePattern::parse(&self.hide).map_err(|mistake| UsageError(mistake.to_string()))?;
        let foreign = self.foreign_env_files(&grants, &hide);
        let policy = Policy {
            command: command.to_vec(),
            working_folder: env::current_dir().context("the current folder is gone; change to another")?,
            search_path: self.search_path.clone(),
            grants,
            hide,
            network: Network::parse(&self.net).map_err(|mistake| UsageError(mistake.to_string()))?,
            variables: named,
            variable_files: self
                .env_file
                .iter()
                .chain(&self.other_env_files)
                .map(|file| expand_home(file))
                .collect(),
            private_files: [private_files, &foreign].concat(),
            private_folders: data_folder().into_iter().collect(),
            kept_homes: data_folder().map(|folder| folder.join("kept")),
            package_cache: Some(cache.cache_dir().join("mcpwire").join("packages")),
        };
        Sandbox::new(policy).map_err(|error| match error {
            SandboxError::Policy(PolicyError::Private { flag, private }) if foreign.contains(&private) => {
                UsageError(format!(
                    "{flag} would show the server {}, which holds another server's variables; move that file, or \
                     `hide` it if it is inside a grant",
                    private.display()
                ))
                .into()
            }
            other => blame(other),
        })
    }

    /// The real paths of the files of variables that only other servers are given, less those that `hide` closes.
    fn foreign_env_files(&self, grants: &[Grant], hide: &[HidePattern]) -> Vec<PathBuf> {
        let real = |path: &PathBuf| follow_links(path).0;
        let own: Vec<_> = self.env_file.iter().map(real).collect();
        let granted: Vec<_> = grants.iter().map(|grant| real(&grant.host)).collect();
        // A pattern hides nothing outside the grants, such as among the server's own code.
        let is_hidden = |path: &Path| {
            granted.iter().any(|grant| path.starts_with(grant))
                && hide.iter().any(|pattern| pattern.matches(path))
        };
        let files = self.other_env_files.iter().map(real);
        files.filter(|file| !own.contains(file) && !file.ancestors().any(is_hidden)).collect()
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
    /// Every variable whose value the server could learn, for the redactor. Without a sandbox that includes
    /// those that were withheld, since it can read the files that set them.
    pub fn environment(&self) -> Vec<(String, String)> {
        let all: BTreeMap<_, _> = match &self.start {
            Start::Unconfined { named, .. } => env::vars_os().chain(named.iter().cloned()).collect(),
            Start::Sandboxed { sandbox, .. } => sandbox.environment().iter().cloned().collect(),
        };
        all.iter()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect()
    }

    /// The plan, if `--sandbox-explain` asked for it.
    pub fn explain(&self) -> Option<String> {
        let Start::Sandboxed { sandbox, explains: true } = &self.start else { return None };
        let sections = sandbox.explain().into_iter().chain([("notices", self.notices())]);
        let rows = sections.flat_map(|(heading, lines)| {
            let headings = [heading].into_iter().chain(std::iter::repeat(""));
            headings.zip(lines).map(|(heading, line)| format!("{heading:<11}{}\n", visible(&line)))
        });
        Some(rows.collect())
    }

    /// What the user should know before the server starts.
    pub fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }

    /// Gets ready to start servers. This blocks while a package is fetched.
    pub fn launcher(self) -> anyhow::Result<Launcher> {
        match self.start {
            Start::Unconfined { command, environment, .. } => Ok(Launcher::new(&command, environment)),
            Start::Sandboxed { sandbox, .. } => sandbox.launcher().map_err(blame),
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
