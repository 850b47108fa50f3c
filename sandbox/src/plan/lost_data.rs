//! Refusing a command that would save its data in the server's own home or temp folder, which we delete.
//!
//! Such a write succeeds, so nothing later could report the loss. The check is the same on every back end,
//! so that a config which works on one machine is safe on the next.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::files::Files;
use super::home::Home;
use crate::backend::{OWN_FOLDER, TEMP};
use crate::error::PolicyError;
use crate::host_info::HostInfo;
use crate::policy::Policy;
use crate::tilde::{below_home, join, split_option, split_short_option};

const DELETED: &[&str] = &[TEMP, "/dev/shm", OWN_FOLDER];
/// Variables that name no data: a list of programs, and scratch space.
const EXEMPT: &[&str] = &["PATH", "TMPDIR", "TMP", "TEMP"];
const DATA_ENDINGS: &[&str] = &["db", "duckdb", "json", "jsonl", "sqlite", "sqlite3"];

struct Check<'a> {
    info: &'a HostInfo,
    files: &'a Files,
    home: &'a Home,
}

pub fn check(policy: &Policy, info: &HostInfo, files: &Files, home: &Home) -> Result<(), PolicyError> {
    let check = Check { info, files, home };
    for (index, argument) in policy.command.iter().enumerate().skip(1) {
        let resolved = info.path_arguments.iter().find(|argument| argument.index == index);
        let text = argument.to_string_lossy();
        let (option, value) = split_option(&text).unwrap_or((&text, ""));
        let in_value = check.lost_path(value, resolved.map(|argument| &*argument.traced.real));
        // What looks like an option may hold a path too, as `-dsqlite:////tmp/a` does.
        if let Some(path) = in_value.or_else(|| check.lost_path(option, None)) {
            return Err(check.refusal(format!("the server's argument {}", path.display()), &path));
        }
    }
    for (name, value) in &policy.variables {
        let name = name.to_string_lossy();
        let is_exempt = EXEMPT.contains(&&*name) || name.to_ascii_uppercase().contains("CACHE");
        if !is_exempt && let Some(path) = check.lost_path(&value.to_string_lossy(), None) {
            return Err(check.refusal(format!("the path in the variable {name}"), &path));
        }
    }
    Ok(())
}

impl Check<'_> {
    /// The first path in `text` that leads to a deleted folder. `real` is where all of `text` leads.
    fn lost_path(&self, text: &str, real: Option<&Path>) -> Option<PathBuf> {
        let whole = Path::new(text);
        if below_home(whole).is_none() && !whole.is_absolute() {
            return embedded_paths(text).into_iter().find(|path| self.is_lost(path)).map(Into::into);
        }
        // A whole path is rewritten to its real or mounted place. Outside a grant that place is read-only,
        // but only a folder on the way to a grant, or to the server's code, is of any use there.
        let in_home =
            below_home(whole).zip(self.info.home.as_ref()).map(|(name, (_, home))| join(home, name));
        let real = real.or(in_home.as_deref()).unwrap_or(whole);
        let is_parent = in_home.is_some() && self.files.views.iter().any(|view| view.host.starts_with(real));
        if self.files.inner_name(real).is_none() && !is_parent && self.is_lost(whole) {
            return Some(whole.into());
        }
        // It may be the first of a list.
        let (_, rest) = text.split_once([',', ':'])?;
        self.lost_path(rest, None)
    }

    fn is_lost(&self, path: &Path) -> bool {
        if let Some(name) = below_home(path) {
            // A name with a space in it was cut short if it stood in a longer text.
            let cut = format!("{} ", name.display());
            let is_cut = self.home.links.iter().any(|link| link.name.to_string_lossy().starts_with(&cut));
            return !self.home.keeps(name) && !is_cut;
        }
        let read_only = self.files.read_only_in_temp(&self.info.working_folder);
        let mut kept = read_only.iter().chain(self.files.links.iter().map(|link| &link.at));
        DELETED.iter().any(|folder| path.starts_with(folder))
            && self.files.covering(path).is_none()
            && !kept.any(|folder| path.starts_with(folder))
    }

    fn refusal(&self, subject: String, path: &Path) -> PolicyError {
        // A file's folder is suggested, since a file may not exist yet and SQLite writes a journal beside it.
        let folder = path.extension().and(path.parent()).unwrap_or(path);
        let is_shared =
            below_home(folder) == Some("".as_ref()) || DELETED.iter().any(|at| folder == Path::new(at));
        let cure = match is_shared {
            true => "move it into a folder of its own, and grant that with --write".into(),
            false => format!("add --write {}", crate::shell_path(folder)),
        };
        PolicyError::LostData { subject, cure }
    }
}

/// The paths inside a longer text: `KEY=PATH`, `sqlite:///PATH`, JSON, or a command line for `sh -c`.
///
/// A script may well use a scratch file, so a path that stands alone counts only after a long option, or
/// if it is named like a database.
fn embedded_paths(text: &str) -> Vec<&Path> {
    let mut paths = Vec::new();
    let mut previous = "";
    for word in text.split_whitespace() {
        let follows_key = previous.starts_with("--") || previous.ends_with(':');
        // `user@host:PATH` is on another machine.
        let parts = word.split(['=', ':', ',', ';', '?']).take_while(|part| !part.contains('@'));
        for (position, part) in parts.enumerate() {
            let part = part.trim_matches(['"', '\'', '[', ']']).split('"').next().unwrap_or_default();
            let part = split_short_option(part).map_or(part, |(_, value)| value);
            let unrooted = Path::new(part.trim_start_matches('/'));
            let is_in_home = below_home(unrooted).is_some_and(|name| name != Path::new(""));
            // In a URL, two slashes start a host, and more start a path.
            let is_host = part.starts_with("//") && !part.starts_with("///");
            let path = if is_in_home { unrooted } else { Path::new(part) };
            let is_data =
                path.extension().and_then(OsStr::to_str).is_some_and(|end| DATA_ENDINGS.contains(&end));
            if (is_in_home || (path.is_absolute() && !is_host)) && (position > 0 || follows_key || is_data) {
                paths.push(path);
            }
        }
        previous = word;
    }
    paths
}
