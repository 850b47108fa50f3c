//! Confining the server process.
//!
//! A [`Policy`] says what the user asked for, and a survey gathers the facts about this machine. From the
//! two, a pure function makes a plan or refuses. A back end carries the plan out, once for each process.

// Without a back end, a plan is never carried out.
#![cfg_attr(not(any(target_os = "linux", target_os = "macos")), allow(dead_code))]

mod backend;
mod error;
pub(crate) mod launch;
mod network;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "unsupported.rs")]
pub(crate) mod os;
mod package;
mod plan;
mod policy;
mod process;
mod proxy;
#[cfg(any(target_os = "macos", all(test, unix)))]
mod seatbelt;
mod survey;

use std::ffi::OsString;
use std::fs;

use backend::Backend;
pub use error::{PolicyError, SandboxError};
use launch::Confined;
pub use network::{Allowlist, Network, Target};
use package::Package;
use plan::{Access, Plan};
pub use policy::{Grant, Policy, Variables};
pub use process::{Launcher, Process, Refusal, Signal, SpawnError, Tree, conceal_values, run_helper};
pub use proxy::{BadProxyRequest, ProxyRequest};
use survey::{Extras, Survey, trace};

/// A policy that this machine can enforce.
pub struct Sandbox {
    policy: Policy,
    /// What must be fetched first. Until then the plan has the package manager in the server's place.
    package: Option<Package>,
    plan: Plan,
}

impl Sandbox {
    /// Picks a back end and plans the launch, or refuses. Nothing is downloaded or changed.
    pub fn new(mut policy: Policy) -> Result<Self, SandboxError> {
        let writable = policy.grants.iter().filter(|grant| grant.writable);
        let writable: Vec<_> =
            writable.map(|grant| trace(&policy.working_folder.join(&grant.host)).real).collect();
        let backend = os::choose_backend(&writable)?;

        let mut extras = Extras::default();
        if let Some(command) = package::run_installed(&policy) {
            policy.command = command;
        } else if let Some((command, folder)) = package::run_in_project(&policy)? {
            policy.move_to(folder);
            policy.command = command;
        }
        let package = Package::named_by(&policy)?;
        let mut planned = policy.clone();
        if let Some(package) = &package {
            planned.command = package.stand_in(&policy);
            extras.package = Some(package.folder().into());
            extras.stands_for = Some(package.name.as_str().into());
        }
        let plan = Plan::new(&planned, &Survey::take(&planned, &extras, &backend)?, &backend)?;
        Ok(Self { policy, package, plan })
    }

    /// The variables that the server will be given, besides those that name its home, temp folder and proxy.
    pub fn environment(&self) -> &Variables {
        &self.plan.environment
    }

    /// What is weaker than it could be, what was withheld, and which flag would grant a path.
    pub fn notices(&self) -> &[String] {
        &self.plan.notices
    }

    /// The plan in words: headings, each with its lines. They quote paths and arguments as they are.
    pub fn explain(&self) -> Vec<(&'static str, Vec<String>)> {
        let line = |command: &[OsString]| command.join(" ".as_ref()).to_string_lossy().into_owned();
        self.plan.explain(&match self.package {
            Some(_) => format!("{} (fetched first, then run from the cache)", line(&self.policy.command)),
            None => line(&self.plan.command),
        })
    }

    /// Gets ready to start servers. This blocks while a package is fetched.
    pub fn launcher(self) -> Result<Launcher, SandboxError> {
        let Self { mut policy, package, mut plan } = self;
        let mut lease = None;
        if let Some(package) = package {
            let fetched = package.fetch(&plan.backend)?;
            (policy.command, lease) = (fetched.command, Some(fetched.lease));
            let extras = Extras { package: Some(package.folder().into()), ..Extras::default() };
            plan = Plan::new(&policy, &Survey::take(&policy, &extras, &plan.backend)?, &plan.backend)?;
        }
        // Only a folder that exists can be covered, and this one may be made while the server runs.
        for view in plan.files.views.iter().filter(|view| view.access == Access::Hidden) {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            let made = builder.recursive(true).create(&view.host);
            made.map_err(|cause| SandboxError::Storage { path: view.host.clone(), cause })?;
        }
        Ok(Launcher::confined(Confined::new(plan, lease)))
    }
}

/// Whether each of this system's back ends works, with the reason and the cure if it does not.
pub fn diagnose() -> Vec<(bool, String)> {
    os::diagnose()
}
