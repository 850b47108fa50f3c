//! What a user should hear before a confined server starts, or fails to.

use std::path::Path;

use super::files::{Access, Files};
use crate::backend::{Backend, LANDLOCK_MOVES};
use crate::host_info::{HostInfo, PathArgument, Purpose};
use crate::trace::Kind;
use crate::{Network, Policy, Variables};

const CREDENTIAL_WORDS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIALS", "DSN", "URL", "URI"];
const MAX_NAMED: usize = 5;

pub fn gather(
    policy: &Policy,
    info: &HostInfo,
    backend: &Backend,
    files: &Files,
    environment: &Variables,
) -> Vec<String> {
    let mut notices: Vec<_> = backend.weakness().into_iter().collect();
    notices.extend(info.path_arguments.iter().filter_map(|argument| ungranted(argument, files)));
    notices.extend(lone_databases(files));
    notices.extend(unsupported_launcher(&info.program));
    notices.extend(withheld(info, environment));
    if files.renames() && matches!(backend, Backend::Bubblewrap { landlock: ..LANDLOCK_MOVES, .. }) {
        notices
            .push("without Landlock (Linux 5.19), the server can read a mount's real path in /proc".into());
    }
    let runs_node = info.needs.iter().any(|need| need.traced.real.ends_with("node"));
    if runs_node && matches!(policy.network, Network::Listed(_)) {
        notices.push(
            "listed hosts are reached through HTTPS_PROXY, which Node's fetch obeys from 22.21 on".into(),
        );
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
    let (shown, real) = (typed.display(), traced.real.display());
    let text = typed.to_string_lossy();
    match traced.kind {
        Kind::File | Kind::Folder => Some(format!(
            "{shown} is outside the sandbox; add --read {real} to let the server read it, or --write to change it"
        )),
        Kind::Missing if *parent_exists && (text.contains('/') || is_database(typed)) => {
            let folder = traced.real.parent().filter(|folder| folder.parent().is_some())?;
            Some(format!(
                "{shown} is outside the sandbox; add --write {} to let the server create it",
                folder.display()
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

fn is_database(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["db", "sqlite", "sqlite3"].iter().any(|known| ending == *known))
}

/// A server that lacks its key often fails without saying so.
fn withheld(info: &HostInfo, environment: &Variables) -> Option<String> {
    let mut names: Vec<_> = (info.inherited.iter())
        .filter(|(name, _)| environment.iter().all(|(passed, _)| passed != name))
        .filter_map(|(name, _)| name.to_str())
        .filter(|name| name.split('_').any(|word| CREDENTIAL_WORDS.contains(&word)))
        .collect();
    names.sort_unstable();
    let more = names.len().checked_sub(MAX_NAMED).filter(|&count| count > 0);
    names.truncate(MAX_NAMED);
    let more = more.map_or(String::new(), |count| format!(" and {count} more"));
    (!names.is_empty())
        .then(|| format!("the sandbox withholds {}{more}; pass one with --env NAME", names.join(", ")))
}
