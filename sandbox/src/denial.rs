//! Telling from a server's complaint what its sandbox refused it.
//!
//! No back end reports a denied file, so the paths in the complaint are looked up in the plan. The disk is not
//! looked at: a guest can choose those paths, and must not learn which of them exist.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::backend::{OWN_FOLDER, TEMP};
use crate::host_info::Purpose;
use crate::network::Network;
use crate::plan::{Access, Plan};
use crate::proxy::Refusal;
use crate::{hide, shell_path};

const KEPT_REFUSALS: usize = 16;
const MAX_PATH: usize = 512;
/// What C, Node, Python, Java and Go say, in lower case.
const ABSENT: &[&str] = &[
    "enoent",
    "no such file",
    "nosuchfile",
    "cannot find module",
    "does not exist",
    "not a git repo",
    "unable to access jarfile",
];
const FORBIDDEN: &[&str] = &["eacces", "eperm", "permission denied", "not permitted", "accessdenied"];
const UNWRITABLE: &[&str] =
    &["erofs", "read-only file system", "ebusy", "resource busy", "exdev", "cross-device"];
const OFFLINE: &[&str] = &[
    "enotfound",
    "eai_again",
    "econnrefused",
    "enetunreach",
    "name resolution",
    "name or service not known",
    "network is unreachable",
    "connection refused",
    "could not resolve",
    "unknownhost",
    "no such host",
    "fetch failed",
    "connection attempts failed",
    "connection issue",
    "connecterror",
    "tunnel connection failed",
    "proxyerror",
    "unable to tunnel",
];

/// The latest connections that the proxy refused, for one process.
#[derive(Clone, Default)]
pub struct RecentRefusals(Arc<Mutex<VecDeque<Refusal>>>);

impl RecentRefusals {
    pub fn add(&self, refusal: Refusal) {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.push_front(refusal);
        recent.truncate(KEPT_REFUSALS);
    }

    fn take_all(&self) -> VecDeque<Refusal> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Explains the failures of one confined process.
#[derive(Clone)]
pub struct Denials {
    pub(crate) plan: Arc<Plan>,
    pub(crate) refusals: RecentRefusals,
}

impl Denials {
    /// What the sandbox refused and which flag would allow it, if `complaint` points to something.
    pub fn explain(&self, complaint: &str) -> Option<String> {
        // An error's last lines say the most.
        let of_file = complaint.lines().rev().find_map(|line| self.file_denial(line));
        let complaint = complaint.to_ascii_lowercase();
        of_file.or_else(|| database_denial(&complaint)).or_else(|| self.network_denial(&complaint))
    }

    fn file_denial(&self, line: &str) -> Option<String> {
        let lower = line.to_ascii_lowercase();
        let (is_forbidden, is_unwritable) = (says(&lower, FORBIDDEN), says(&lower, UNWRITABLE));
        (is_forbidden || is_unwritable || says(&lower, ABSENT)).then_some(())?;
        let paths = paths_in(line);
        let own_files = self.plan.files.views.iter().filter(|view| view.purpose == Purpose::Granted);
        // Saving by renaming fails at the draft beside the file, or else at the rename.
        let saved = own_files
            .filter(|view| view.access == Access::Write && self.plan.single_files.contains(&view.host))
            .find(|view| {
                let name = view.inner.file_name().unwrap_or_default().to_string_lossy();
                let is_draft = |path: &&Path| {
                    path.file_name().is_some_and(|draft| draft.to_string_lossy().contains(&*name))
                        || (is_unwritable && path.parent() == view.inner.parent())
                };
                (is_forbidden || is_unwritable) && paths.iter().any(is_draft)
            });
        if let Some((file, folder)) =
            saved.and_then(|view| Some((view.inner.display(), shell_path(view.inner.parent()?))))
        {
            return Some(format!(
                "{file} is granted without its folder, so it cannot be replaced by renaming; --write {folder} would allow that"
            ));
        }
        paths.iter().find_map(|path| {
            self.history_denial(path).or_else(|| self.path_denial(path, is_forbidden, is_unwritable))
        })
    }

    /// git names only the worktree's own part of the history, and needs all of it.
    fn history_denial(&self, path: &Path) -> Option<String> {
        // A submodule names its history by a path that starts with `..`.
        let mut plain = PathBuf::new();
        for step in self.plan.working_folder.join(path).components() {
            match step {
                Component::ParentDir => drop(plain.pop()),
                _ => plain.push(step),
            }
        }
        let history = self.plan.closed_histories.iter().find(|history| plain.starts_with(&history.folder))?;
        Some(format!(
            "the history of this git worktree or submodule is outside the sandbox; {} would grant it",
            history.cure
        ))
    }

    fn path_denial(&self, path: &Path, is_forbidden: bool, is_unwritable: bool) -> Option<String> {
        let plan = &self.plan;
        let path = plan.working_folder.join(path);
        let path: PathBuf = path.components().collect();
        let (shown, typed, folder) = (path.display(), shell_path(&path), shell_path(path.parent()?));
        let is_own = |folder: &&str| path.starts_with(folder);
        let is_in_own_temp = path.starts_with(TEMP)
            && !plan.files.read_only_in_temp(&plan.working_folder).iter().any(|top| path.starts_with(top));
        let is_through_link = plan.files.links.iter().any(|link| path.starts_with(&link.at));
        if is_through_link || path.components().any(|step| step == Component::ParentDir) {
            return None;
        }
        let is_hidden = path.ancestors().any(|above| plan.hide.iter().any(|pattern| pattern.matches(above)));
        match plan.files.covering(&path) {
            Some(view) if view.access == Access::Hidden => {
                Some(format!("{shown} is mcpwire's own, and no flag can grant it"))
            }
            Some(view) if is_hidden && matches!(view.purpose, Purpose::Granted | Purpose::Anchor) => {
                Some(format!("{shown} is hidden by --hide"))
            }
            Some(_) if hide::hides_ungranted(plan, &path) => Some(format!("{shown} is hidden by --hide")),
            Some(view)
                if view.access == Access::Read
                    && (is_unwritable || (is_forbidden && !plan.backend.has_own_root())) =>
            {
                Some(match view.purpose {
                    Purpose::Granted => format!(
                        "{shown} is read-only; --write in place of --read would let the server change it"
                    ),
                    _ => format!(
                        "{shown} is part of the server's code, which is read-only; have it save in a folder that --write grants"
                    ),
                })
            }
            Some(_) => None,
            None if ["/proc", "/dev", "/sys", OWN_FOLDER].iter().any(is_own) => None,
            None if is_unwritable => Some(format!(
                "{shown} is outside the sandbox; --write {folder} would let the server save there"
            )),
            // Without a root of its own, the server is told truly whether a file exists.
            None if !plan.backend.has_own_root() && !is_forbidden => None,
            None if plan.backend.has_own_root() && is_in_own_temp => Some(format!(
                "the server has a {TEMP} of its own; if {shown} is in yours, --read or --write would grant it"
            )),
            None => Some(format!(
                "{shown} is outside the sandbox; --read {typed} would grant it, or --write to change it"
            )),
        }
    }

    fn network_denial(&self, complaint: &str) -> Option<String> {
        let is_offline = says(complaint, OFFLINE);
        let refusals = self.refusals.take_all();
        let is_named = |refusal: &&Refusal| {
            refusal.target.rsplit_once(':').is_some_and(|(host, _)| complaint.contains(host))
        };
        let latest = refusals.front().filter(|_| is_offline || complaint.contains("403"));
        if let Some(Refusal { target, reason }) = refusals.iter().find(is_named).or(latest) {
            return Some(format!("a connection to {target} was refused: {reason}"));
        }
        // Under Landlock it is the making of a socket that fails, so the error names no file.
        let lacks_sockets = !self.plan.backend.has_own_root()
            && says(complaint, &["eperm", "not permitted"])
            && !complaint.contains('/');
        match self.plan.network {
            Network::None if is_offline || lacks_sockets => {
                Some("the server has no network; --net HOST:PORT or --net all would give it one".into())
            }
            Network::Listed(_) if is_offline => {
                Some("the server reaches only the hosts and ports that --net lists".into())
            }
            _ => None,
        }
    }
}

/// SQLite's errors name no file.
fn database_denial(complaint: &str) -> Option<String> {
    says(complaint, &["unable to open database file", "attempt to write a readonly database"]).then(|| {
        "SQLite needs --write on a database's folder to change it, and in WAL mode even to read it".into()
    })
}

/// A phrase counts at the start of a word, or `FileNotFoundError` would hold `ENOTFOUND`.
fn says(text: &str, phrases: &[&str]) -> bool {
    let mut places = phrases.iter().flat_map(|phrase| text.match_indices(phrase));
    places.any(|(at, _)| !text[..at].ends_with(char::is_alphabetic))
}

/// The quoted paths of a line or, with none, its absolute ones. A leading path is that of whoever complains.
fn paths_in(line: &str) -> Vec<&Path> {
    let is_path = |text: &&str| {
        (2..MAX_PATH).contains(&text.len())
            && text.contains(['/', '.'])
            && !text.contains("://")
            && !text.contains(char::is_control)
    };
    let in_quotes = |quote| line.split(quote).skip(1).step_by(2).take(line.matches(quote).count() / 2);
    let mut paths: Vec<_> = in_quotes('\'').filter(is_path).collect();
    if paths.is_empty() {
        paths = in_quotes('"').filter(is_path).collect();
    }
    if paths.is_empty() {
        let words = line.split_whitespace().map(|word| word.trim_matches([':', ',', '(', ')', '\'', '"']));
        paths = words.filter(|word| word.starts_with('/')).filter(is_path).rev().take(1).collect();
    }
    paths.into_iter().map(Path::new).collect()
}
