//! What a user should hear before a confined server starts, or fails to.

use std::path::Path;

use super::files::{Access, Files, is_database};
use super::{ClosedHistory, closed_histories};
use crate::backend::{Backend, LANDLOCK_MOVES};
use crate::host_info::{HostInfo, PathArgument, Purpose};
use crate::trace::Kind;
use crate::{Network, Policy, shell_path};

pub fn gather(policy: &Policy, info: &HostInfo, backend: &Backend, files: &Files) -> Vec<String> {
    let mut notices: Vec<_> = backend.weakness().into_iter().collect();
    notices.extend(info.path_arguments.iter().filter_map(|argument| ungranted(argument, files)));
    notices.extend(lone_databases(files));
    notices.extend(unsupported_launcher(&info.program));
    if files.renames() && matches!(backend, Backend::Bubblewrap { landlock: ..LANDLOCK_MOVES, .. }) {
        notices
            .push("without Landlock (Linux 5.19), the server can read a mount's real path in /proc".into());
    }
    let runs_node = info.needs.iter().any(|need| need.traced.real.ends_with("node"));
    if runs_node
        && matches!(&policy.network, Network::Listed(list) if list.has_wildcard() || !backend.has_own_root())
    {
        notices.push(
            "some listed hosts are reached only through HTTPS_PROXY, which Node's fetch obeys from 22.21 on"
                .into(),
        );
    }
    for ClosedHistory { worktree, cure, .. } in closed_histories(info, files) {
        let root = worktree.display();
        notices.push(format!(
            "{root} is a git worktree or submodule, whose history is outside the sandbox; add {cure}"
        ));
    }
    notices
}

fn ungranted(argument: &PathArgument, files: &Files) -> Option<String> {
    let PathArgument { typed, traced, parent_exists, .. } = argument;
    let is_open = |path: &Path| files.inner_name(path).is_some();
    let is_project = files.views.iter().any(|view| view.host == traced.real.join("package.json"));
    if is_open(&traced.real) || files.covering(typed).is_some() || is_project {
        return None;
    }
    let (shown, real) = (typed.display(), shell_path(&traced.real));
    let text = typed.to_string_lossy();
    match traced.kind {
        Kind::File | Kind::Folder => Some(format!(
            "{shown} is outside the sandbox; add --read {real} to let the server read it, or --write to change it"
        )),
        Kind::Missing if *parent_exists && (text.contains('/') || is_database(typed)) => {
            let folder = traced.real.parent().filter(|folder| folder.parent().is_some())?;
            Some(format!(
                "{shown} is outside the sandbox; add --write {} to let the server create it",
                shell_path(folder)
            ))
        }
        Kind::Missing => None,
    }
}

fn unsupported_launcher(program: &Path) -> Option<String> {
    Some(match program.file_name()?.to_str()? {
        name @ ("bunx" | "pnpx" | "pnpm" | "yarn" | "pipx") => {
            format!(
                "{name} finds none of its packages in the sandbox; use npx or uvx, or run the installed program"
            )
        }
        name @ ("docker" | "podman") => {
            format!("{name} cannot work in the sandbox; confine the container with its own options")
        }
        _ => return None,
    })
}

fn lone_databases(files: &Files) -> impl Iterator<Item = String> {
    let granted = files.views.iter().filter(|view| view.purpose == Purpose::Granted);
    granted.filter(|view| view.access == Access::Write && is_database(&view.host)).map(|view| {
        format!(
            "SQLite writes a journal beside {}, so changes will fail unless --write grants its folder",
            view.host.display()
        )
    })
}
