//! Starts a server process, confines it, and makes sure that it ends. This crate knows no MCP.
//!
//! A [`Policy`] says what the user asked for, and `HostInfo` holds the facts about this machine. From the
//! two, a pure function makes a `Plan` or refuses. A [`Launcher`] has a back end carry the plan out, once
//! for each process.

// Without a back end, a plan is never carried out.
#![cfg_attr(not(any(target_os = "linux", target_os = "macos")), allow(dead_code))]

mod backend;
mod denial;
mod environment;
mod error;
mod git;
mod hide;
mod host_info;
mod launch;
mod launcher;
mod network;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "unsupported.rs")]
mod os;
mod package;
mod plan;
mod policy;
mod process;
mod proxy;
#[cfg(any(target_os = "macos", all(test, unix)))]
mod seatbelt;
mod shell;
mod system;
mod tilde;
mod timeout;
mod trace;

use std::ffi::OsString;
use std::process::ExitCode;

pub use denial::Denials;
pub use environment::{Variables, extended_path};
pub use error::{GrantReplaced, PolicyError, SandboxError, SpawnError};
pub use git::shared_git_folder;
pub use hide::HidePattern;
pub use host_info::interpreter_of;
use host_info::{ExtraNeeds, HostInfo};
pub use launcher::Launcher;
pub use network::{Allowlist, Network, Target, is_public};
pub use os::diagnose;
use package::Package;
use plan::Plan;
pub use policy::{Grant, Policy};
pub use process::{Process, Signal, Tree, conceal, conceal_from, conceal_values};
pub use proxy::{BadProxyRequest, ProxyRequest, Refusal};
pub use shell::{shell_path, shell_word};
pub use system::CERTIFICATE_VARIABLES;
pub use tilde::expand_home;
pub use trace::follow_links;
use trace::trace;

/// A policy that this machine can enforce.
pub struct Sandbox {
    policy: Policy,
    /// What must be fetched first. Until then the plan has the package manager in the server's place.
    package: Option<Package>,
    plan: Plan,
    /// The plan with what `--hide` matches now. Each process gets a search of its own.
    shown: Plan,
}

impl Sandbox {
    /// Picks a back end and plans the launch, or refuses. Nothing is downloaded or changed.
    pub fn new(mut policy: Policy) -> Result<Self, SandboxError> {
        let writable = policy.grants.iter().filter(|grant| grant.writable);
        let writable: Vec<_> =
            writable.map(|grant| trace(&policy.working_folder.join(&grant.host)).real).collect();
        let backend = os::choose_backend(&writable)?;

        let mut extras = ExtraNeeds { is_server: true, ..ExtraNeeds::default() };
        if let Some(command) = package::run_installed(&policy) {
            policy.command = command;
        } else if let Some((command, folder)) = package::run_in_project(&policy)? {
            policy.move_to(folder);
            policy.command = command;
        }
        let package = Package::named_by(&policy)?;
        let mut planned = policy.clone();
        if let Some(package) = &package {
            planned.command = package.placeholder_command(&policy);
            extras.package = Some(package.folder().into());
            extras.final_program = Some(package.name.as_str().into());
        }
        let mut plan = Plan::new(&planned, &HostInfo::gather(&planned, &extras, &backend)?, &backend)?;
        let mut hidden = hide::Found::new();
        if !plan.hide.is_empty() {
            hidden = hide::search(&plan, |_| Ok(())).map_err(SpawnError::Sandbox)?;
            let unused = plan.hide.iter().filter(|pattern| !hidden.keys().any(|path| pattern.matches(path)));
            plan.notices.extend(unused.map(|pattern| {
                format!("--hide {pattern} matches no file in a grant or in the server's own code at present")
            }));
        }
        let shown = plan.hiding(&hidden)?;
        Ok(Self { policy, package, plan, shown })
    }

    /// The variables that the server will be given, besides those that name its home, temp folder and proxy.
    pub fn environment(&self) -> &Variables {
        &self.plan.environment
    }

    /// What is weaker than it could be, and which flag would grant a path.
    pub fn notices(&self) -> &[String] {
        &self.plan.notices
    }

    /// The plan in words: headings, each with its lines. Paths and arguments in them are not escaped.
    pub fn explain(&self) -> Vec<(&'static str, Vec<String>)> {
        let line = |command: &[OsString]| command.join(" ".as_ref()).to_string_lossy().into_owned();
        self.shown.explain(&match self.package {
            Some(_) => format!("{} (fetched first, then run from the cache)", line(&self.policy.command)),
            None => line(&self.plan.command),
        })
    }

    /// Gets ready to start servers. This blocks while a package is fetched.
    pub fn launcher(self) -> Result<Launcher, SandboxError> {
        let Self { mut policy, package, mut plan, .. } = self;
        let mut lease = None;
        if let Some(package) = package {
            let fetched = package.fetch(&plan.backend)?;
            (policy.command, lease) = (fetched.command, Some(fetched.lease));
            let extras = ExtraNeeds {
                package: Some(package.folder().into()),
                is_server: true,
                ..ExtraNeeds::default()
            };
            plan = Plan::new(&policy, &HostInfo::gather(&policy, &extras, &plan.backend)?, &plan.backend)?;
        }
        Ok(Launcher::confined(plan, lease))
    }
}

/// Does the work of a helper process, if this process was started as one. Call it first in `main`.
pub fn run_helper() -> Option<ExitCode> {
    match std::env::args_os().nth(1)?.to_str()? {
        #[cfg(unix)]
        process::watchdog::ARGUMENT => Some(process::watchdog::run()),
        #[cfg(target_os = "linux")]
        os::entry::ARGUMENT => Some(os::entry::run()),
        #[cfg(target_os = "linux")]
        os::remount::ARGUMENT => Some(os::remount::run()),
        #[cfg(target_os = "linux")]
        os::ports::ARGUMENT => Some(os::ports::run()),
        _ => None,
    }
}
