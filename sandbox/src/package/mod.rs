//! `npx` and `uvx` in two steps: fetch with the network and nothing else, then run with no package manager.

mod cache;
mod npm;
mod options;
mod uv;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use cache::CacheEntry;
pub use npm::run_installed;
use smol::future;
pub use uv::run_in_project;

use crate::backend::Backend;
use crate::environment::{Variables, value_of};
use crate::host_info::{ExtraNeeds, HostInfo};
use crate::plan::Plan;
use crate::{Grant, Launcher, Network, Policy, Process, SandboxError};

const PROXY_VARIABLES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
const OUTPUT_LIMIT: u64 = 1024 * 1024;
const LINES_SHOWN: usize = 12;

/// A command that names a package to download.
pub struct Package {
    manager: Manager,
    /// The requirement as it was typed.
    pub name: String,
    /// The arguments meant for the server.
    arguments: Vec<OsString>,
    /// Where packages come from, and whether their build scripts run.
    settings: Variables,
    /// Where the package manager is looked for, after our own `PATH`.
    search_path: Vec<PathBuf>,
    entry: CacheEntry,
}

enum Manager {
    Npm(npm::Request),
    Uv(uv::Request),
}

/// A package that is on disk.
pub struct Fetched {
    /// The server's program and arguments.
    pub command: Vec<OsString>,
    pub lease: fs::File,
}

impl Package {
    /// The package that the policy's command would download, if it would.
    pub fn named_by(policy: &Policy) -> Result<Option<Self>, SandboxError> {
        let (Some((program, words)), Some(cache)) = (policy.command.split_first(), &policy.package_cache)
        else {
            return Ok(None);
        };
        let name = Path::new(program).file_name().and_then(OsStr::to_str);
        let runner =
            if name == Some("uv") && words.starts_with(&["tool".into(), "run".into()]) { 3 } else { 1 };
        let (manager, name, arguments) = if name == Some("npx") {
            let (request, name, arguments) = npm::Request::read(program, words)?;
            (Manager::Npm(request), name, arguments)
        } else if name == Some("uvx") || runner > 1 {
            let (request, name, arguments) =
                uv::Request::read(&policy.command[..runner], &policy.command[runner..])?;
            (Manager::Uv(request), name, arguments)
        } else {
            return Ok(None);
        };
        let known: Variables = env::vars_os().chain(policy.variables.iter().cloned()).collect();
        let mut settings = match &manager {
            Manager::Npm(_) => npm::settings(&known),
            Manager::Uv(_) => uv::settings(&known),
        };
        let request = &policy.command[..policy.command.len() - arguments.len()];
        let entry = CacheEntry::new(cache, &name, (request, &settings));
        let passed =
            PROXY_VARIABLES.iter().filter_map(|&name| Some((name.into(), value_of(&known, name)?.into())));
        settings.extend(passed);
        let search_path = policy.search_path.clone();
        Ok(Some(Self { manager, name, arguments: arguments.into(), settings, search_path, entry }))
    }

    /// The folder that will hold the package.
    pub fn folder(&self) -> &Path {
        &self.entry.folder
    }

    /// The command with everything but the server's own arguments left out, to plan with before the fetch.
    pub fn placeholder_command(&self, policy: &Policy) -> Vec<OsString> {
        policy.command[..1].iter().chain(&self.arguments).cloned().collect()
    }

    /// Downloads the package, unless a fresh enough copy is here.
    pub fn fetch(&self, backend: &Backend) -> Result<Fetched, SandboxError> {
        let is_pinned = self.name.rsplit_once(['@', '=']).is_some_and(|(_, version)| {
            version.starts_with(|first: char| first.is_ascii_digit()) && version.split('.').count() > 2
        });
        let (program, lease) = self.entry.take(is_pinned, |folder, is_refresh| match &self.manager {
            Manager::Npm(request) => {
                let (command, extras) = request.download(folder, is_refresh, &self.settings);
                self.run(command, &extras, folder, backend, npm::CURE)?;
                request.program(folder).map_err(|output| self.failure(npm::PROGRAM_CURE, output))
            }
            Manager::Uv(request) => {
                let (command, extras) = request.download(folder, &self.settings);
                let printed = self.run(command, &extras, folder, backend, uv::CURE)?;
                request.program(folder, &printed).map_err(|output| self.failure(uv::PROGRAM_CURE, output))
            }
        })?;
        let command = [program.into()].into_iter().chain(self.arguments.iter().cloned()).collect();
        Ok(Fetched { command, lease })
    }

    /// Runs a package manager in a sandbox that has the network and `folder`, and returns what it printed.
    fn run(
        &self,
        command: Vec<OsString>,
        extras: &ExtraNeeds,
        folder: &Path,
        backend: &Backend,
        cure: &'static str,
    ) -> Result<String, SandboxError> {
        let mut variables = self.settings.clone();
        variables.push(("UV_PYTHON_INSTALL_DIR".into(), folder.join("python").into()));
        let policy = Policy {
            command,
            working_folder: folder.into(),
            search_path: self.search_path.clone(),
            grants: vec![Grant { host: folder.into(), inner: None, writable: true }],
            network: Network::All,
            variables,
            ..Policy::default()
        };
        let mut plan = Plan::new(&policy, &HostInfo::gather(&policy, extras, backend)?, backend)?;
        plan.may_change_modes = true;
        let Process { stdin, stdout, stderr, mut tree, .. } = Launcher::confined(plan, None).spawn()?;
        drop(stdin);
        let (status, printed, complaints) = thread::scope(|scope| {
            let readers = (scope.spawn(|| read_text(stdout)), scope.spawn(|| read_text(stderr)));
            let status = smol::block_on(async {
                future::poll_fn(|context| tree.poll_exit(context)).await;
                tree.stop().await
            });
            (status, readers.0.join().unwrap_or_default(), readers.1.join().unwrap_or_default())
        });
        if status.success() {
            return Ok(printed);
        }
        let lines: Vec<_> = complaints.lines().filter(|line| !line.trim().is_empty()).collect();
        Err(self.failure(cure, lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")))
    }

    fn failure(&self, cure: &'static str, output: String) -> SandboxError {
        SandboxError::Fetch { package: self.name.clone(), cure, output }
    }
}

fn read_text(mut pipe: impl Read) -> String {
    let mut bytes = Vec::new();
    let _ = pipe.by_ref().take(OUTPUT_LIMIT).read_to_end(&mut bytes);
    let _ = io::copy(&mut pipe, &mut io::sink());
    String::from_utf8_lossy(&bytes).into_owned()
}
