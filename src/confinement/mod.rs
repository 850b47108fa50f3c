//! The flags that confine the server and set its environment.

mod environment;
mod flags;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

pub use flags::ConfinementFlags;
use mcpwire_runtime_smol::process::Launcher;

use crate::UsageError;

/// How the server will be run, checked and ready.
pub struct Confinement {
    command: Vec<OsString>,
    named: environment::Variables,
}

impl ConfinementFlags {
    /// Checks the flags against this machine. `private_files` are hidden from a sandboxed server.
    pub fn resolve(&self, command: &[OsString], _private_files: &[PathBuf]) -> anyhow::Result<Confinement> {
        if self.wants_sandbox() {
            return Err(UsageError("this build has no sandbox".into()).into());
        }
        Ok(Confinement { command: command.to_vec(), named: environment::named(self)? })
    }
}

impl Confinement {
    /// Every variable that the server will be handed.
    pub fn environment(&self) -> Vec<(String, String)> {
        let all: BTreeMap<_, _> = env::vars_os().chain(self.named.iter().cloned()).collect();
        all.iter()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect()
    }

    /// The plan, if `--sandbox-explain` asked for it.
    pub fn explain(&self) -> Option<String> {
        None
    }

    /// What the user should know before the server starts.
    pub fn notices(&self) -> Vec<String> {
        Vec::new()
    }

    /// Gets ready to start servers. This blocks while a package is fetched.
    pub fn launcher(self) -> anyhow::Result<Launcher> {
        Ok(Launcher::new(&self.command, self.named))
    }
}

/// Whether each sandbox back end works here, with the reason and the cure if it does not.
pub fn diagnose() -> Vec<(bool, String)> {
    vec![(false, "this build has no sandbox".into())]
}
