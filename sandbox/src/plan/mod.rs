//! From a policy and the facts to a launch plan. Nothing here does I/O.

mod explain;
mod files;
mod home;
mod lost_data;
mod notices;
#[cfg(all(test, unix))]
mod tests;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use files::{Access, Files, View};
pub use home::Home;
#[cfg(target_os = "linux")]
pub use home::HomeLink;

use crate::backend::Backend;
use crate::environment::{Variables, value_of};
use crate::hide::{Found, HidePattern};
use crate::host_info::{HostInfo, PathArgument, Purpose};
use crate::system;
use crate::tilde::{below_home, join};
use crate::trace::Kind;
use crate::{Network, Policy, PolicyError, SandboxError};

/// Everything that a back end needs in order to start the server.
#[derive(Debug, Clone)]
pub struct Plan {
    pub backend: Backend,
    pub files: Files,
    /// Not yet applied to `files`: see [`Plan::hiding`].
    pub hide: Vec<HidePattern>,
    /// The grants that are files, and not folders.
    pub single_files: Vec<PathBuf>,
    /// The histories of granted git worktrees that are not granted themselves.
    pub closed_histories: Vec<ClosedHistory>,
    pub home: Home,
    pub network: Network,
    /// With paths as the server sees them, the program's among them. A `~` in it is the server's own home.
    pub command: Vec<OsString>,
    pub working_folder: PathBuf,
    /// Without what differs for each process: its home, its temp folder and its proxy.
    pub environment: Variables,
    /// Under Landlock, whether modes and times may be changed. That right cannot be limited to a folder.
    pub may_change_modes: bool,
    pub notices: Vec<String>,
}

/// The folder that git needs in order to work in a granted worktree or submodule.
#[derive(Debug, Clone)]
pub struct ClosedHistory {
    pub worktree: PathBuf,
    pub folder: PathBuf,
    /// The flag, with its value, that would open it as far as the worktree is open.
    pub cure: String,
}

impl Plan {
    pub fn new(policy: &Policy, info: &HostInfo, backend: &Backend) -> Result<Self, SandboxError> {
        let files = Files::arrange(policy, info)?;
        check_enforceable(policy, &files, backend)?;
        let home = Home::arrange(policy, info, &files);
        lost_data::check(policy, info, &files, &home)?;
        // A working folder outside the grants is read-only, so that saving a file there fails instead of losing it.
        let ungranted = if files.renames() { "/".into() } else { info.working_folder.clone() };
        Ok(Self {
            backend: backend.clone(),
            hide: policy.hide.clone(),
            single_files: info
                .grants
                .iter()
                .filter(|it| it.kind == Kind::File)
                .map(|it| it.real.clone())
                .collect(),
            closed_histories: closed_histories(info, &files),
            network: policy.network.clone(),
            command: command(policy, info, &files, &home),
            working_folder: files.inner_name(&info.working_folder).unwrap_or(ungranted),
            may_change_modes: false,
            notices: notices::gather(policy, info, backend, &files),
            environment: environment(policy, info, &files, &home),
            files,
            home,
        })
    }

    /// Whether `localhost` is the server's own, but for the ports that are forwarded.
    pub fn has_own_loopback(&self) -> bool {
        self.backend.has_own_root()
            && matches!(&self.network, Network::Listed(list) if !list.lists_whole_loopback())
    }

    /// The same plan, with all that was `found` hidden.
    pub fn hiding(&self, found: &Found) -> Result<Self, PolicyError> {
        let mut plan = self.clone();
        plan.files.hide(found)?;
        Ok(plan)
    }
}

fn closed_histories(info: &HostInfo, files: &Files) -> Vec<ClosedHistory> {
    let closed = info.worktrees.iter().filter(|(_, folder)| files.inner_name(folder).is_none());
    let describe = |(worktree, folder): (PathBuf, PathBuf)| {
        let flag = if files.is_writable(&worktree) { "--write" } else { "--read" };
        ClosedHistory { cure: format!("{flag} {}", crate::shell_path(&folder)), worktree, folder }
    };
    closed.cloned().map(describe).collect()
}

fn check_enforceable(policy: &Policy, files: &Files, backend: &Backend) -> Result<(), SandboxError> {
    let refuse = |request: String, otherwise: &str| {
        let cure = match backend {
            Backend::Landlock { instead_of, .. } => format!("{otherwise}, or use bubblewrap. {instead_of}"),
            _ => otherwise.into(),
        };
        Err(SandboxError::Unenforceable { request, backend: backend.name(), cure })
    };
    if !backend.has_own_root() && files.renames() {
        return refuse("--mount".into(), "grant the folder with --read or --write");
    }
    if !backend.has_own_root() && !policy.hide.is_empty() {
        return refuse("--hide".into(), "grant only the folders that hold no secret");
    }
    if !matches!(backend, Backend::Landlock { .. }) {
        return Ok(());
    }
    if matches!(policy.network, Network::Listed(_)) {
        return refuse("a list of hosts for --net".into(), "choose --net none or --net all");
    }
    // Landlock's rules only add rights: nothing below a grant can have fewer.
    for view in files.views.iter().filter(|view| view.access != Access::Write) {
        let above = view.inner.parent().and_then(|parent| files.covering(parent));
        let path = view.host.display();
        if view.access == Access::Hidden {
            return refuse(format!("hiding {path} inside a grant"), "grant a narrower folder");
        }
        if view.purpose == Purpose::Granted && above.is_some_and(|above| above.access == Access::Write) {
            return refuse(format!("keeping {path} read-only inside --write"), "make less writable");
        }
    }
    Ok(())
}

fn command(policy: &Policy, info: &HostInfo, files: &Files, home: &Home) -> Vec<OsString> {
    let mut command = policy.command.clone();
    command[0] = files.inner_name(&info.program).unwrap_or_else(|| info.program.clone()).into();
    for argument in &info.path_arguments {
        if let Some(path) = rewrite(argument, files, home) {
            command[argument.index] = OsString::from_iter([argument.option.as_ref(), path.as_os_str()]);
        }
    }
    command
}

/// What the server must be told in place of a path among its arguments, if that differs.
fn rewrite(argument: &PathArgument, files: &Files, home: &Home) -> Option<PathBuf> {
    // A server may check its client's paths against a folder that it was given. Named through the server's
    // own home, the folder matches both `~/docs/a` and, once its link is resolved, the real path.
    if let Some(name) = &argument.in_home
        && argument.traced.kind == Kind::Folder
        && home.granted.is_none()
        && home.keeps(name)
    {
        return Some(join("~".as_ref(), name));
    }
    // A bare word may be a subcommand, and a name may be meant as the server sees it.
    let typed = argument.typed.to_string_lossy();
    let is_path = match argument.traced.kind {
        Kind::Missing => typed.starts_with('/') || (typed.contains('/') && argument.parent_exists),
        Kind::File | Kind::Folder => typed.contains(['/', '.']),
    };
    let is_mounted = files.renames() && is_path && files.covering(&argument.typed).is_none();
    let mounted = files.inner_name(&argument.traced.real).filter(|_| is_mounted);
    mounted.or_else(|| argument.in_home.as_ref().map(|_| argument.typed.clone()))
}

/// The value of a variable, with `~` expanded to the place where the server finds that path.
fn expand_value(value: &OsString, info: &HostInfo, files: &Files, home: &Home) -> OsString {
    let Some((name, (_, real_home))) = below_home(Path::new(value)).zip(info.home.as_ref()) else {
        return value.clone();
    };
    let linked =
        home.links.iter().find_map(|link| Some(join(&link.target, name.strip_prefix(&link.name).ok()?)));
    let path = linked.unwrap_or_else(|| join(real_home, name));
    files.inner_name(&path).unwrap_or(path).into()
}

fn environment(policy: &Policy, info: &HostInfo, files: &Files, home: &Home) -> Variables {
    let inherited = info.inherited.iter().filter(|(name, _)| system::is_inherited(name));
    let named =
        policy.variables.iter().map(|(name, value)| (name.clone(), expand_value(value, info, files, home)));
    let mut variables: BTreeMap<_, _> = inherited.cloned().chain(named).collect();

    let mut folders = Vec::new();
    for (written, real) in &info.path {
        let holds_program = files.views.iter().any(|view| view.inner.parent() == Some(real))
            || files.links.iter().any(|link| link.at.parent() == Some(real));
        let folder = files.inner_name(real).or(holds_program.then(|| real.clone()));
        let folder = folder.or(files.covering(written).map(|_| written.clone()));
        folders.extend(folder.filter(|folder| !folders.contains(folder)));
    }
    if value_of(&policy.variables, "PATH").is_none() || !policy.search_path.is_empty() {
        variables.insert("PATH".into(), env::join_paths(folders).unwrap_or_default());
    }
    variables.into_iter().collect()
}
