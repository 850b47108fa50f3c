//! Keeps mcpwire's own files from the guests of a server that has no sandbox.
//!
//! Such a server can open anything, but nearly all serve the folders that their arguments name. So a share
//! does not start if one of those leads to its key, another share's key, its rules or the record.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpwire_sandbox::follow_links;

use super::identity_file::is_identity;
use crate::UsageError;
use crate::text::command_line;
use crate::values::expand_home;

/// How many entries of a named folder are looked at for links and keys, nearest the top first.
const MAX_ENTRIES: usize = 10_000;
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "fish", "cmd", "powershell", "pwsh"];

/// A file that no guest may read or change. It need not exist yet.
pub struct OwnFile {
    pub path: PathBuf,
    /// What it is, as in `the identity file`.
    pub what: &'static str,
    /// The flag or variable that puts it elsewhere. Without one it is in the data folder, which a sandbox hides.
    pub setting: Option<&'static str>,
}

/// Refuses a `command` with an argument that names one of `files` or any identity file, or a folder that leads to one.
pub fn check(command: &[OsString], files: &[OwnFile]) -> Result<(), UsageError> {
    // Each file, and each link on the way to it, can be reached from every folder above it.
    let mut ways_in = Vec::new();
    for file in files {
        let (real, places) = follow_links(&file.path);
        let folders = [&real].into_iter().chain(&places).flat_map(|place| place.ancestors());
        ways_in.extend(folders.map(|folder| (file_id(folder), folder.to_owned(), file)));
    }
    let leads_to = |path: &Path| {
        let id = file_id(path);
        let found = ways_in.iter().find(|(its_id, way, _)| way == path || (id.is_some() && *its_id == id));
        found.map(|(.., file)| *file)
    };
    let mut named: Vec<_> = named_paths(command).iter().map(|path| follow_links(path).0).collect();
    named.sort();
    named.dedup();
    for path in named {
        if let Some(file) = leads_to(&path) {
            return Err(refusal(&path, None, file));
        }
        check_no_identity(&path, None, &path)?;
        for (entry, is_link) in entries(&path) {
            let target = if is_link { follow_links(&entry).0 } else { entry.clone() };
            if let Some(file) = leads_to(&target) {
                return Err(refusal(&path, Some(&entry), file));
            }
            check_no_identity(&path, is_link.then_some(&entry), &target)?;
        }
    }
    Ok(())
}

/// With another share's key a guest could pose as that share, and by moving the limits beside it revive its ticket.
fn check_no_identity(named: &Path, link: Option<&Path>, path: &Path) -> Result<(), UsageError> {
    if !is_identity(path) {
        return Ok(());
    }
    let file =
        OwnFile { path: path.into(), what: "another share's identity file", setting: Some("--identity") };
    Err(refusal(named, link, &file))
}

fn refusal(named: &Path, link: Option<&Path>, file: &OwnFile) -> UsageError {
    let cure = match (link, file.setting) {
        (Some(link), _) => format!("remove the link {}", link.display()),
        (None, Some(setting)) => format!("keep that file elsewhere ({setting})"),
        (None, None) => {
            let grant = command_line(&["--read", &named.to_string_lossy()]);
            format!("add {grant} (or --write), since the sandbox hides that file")
        }
    };
    UsageError(format!(
        "the server's arguments name {}, so a guest could reach {} {}. Share a narrower folder, or {cure}.",
        named.display(),
        file.what,
        file.path.display(),
    ))
}

/// Everything in the arguments that a server could take for a path.
fn named_paths(command: &[OsString]) -> Vec<PathBuf> {
    let (mut texts, mut in_shell) = (Vec::new(), false);
    for pair in command.windows(2) {
        let (before, word) = (pair[0].to_string_lossy(), pair[1].to_string_lossy());
        let program = Path::new(&pair[0]).file_stem().unwrap_or_default();
        in_shell |= SHELLS.iter().any(|shell| program.eq_ignore_ascii_case(shell));
        // An empty path, as `"$UNSET"` leaves, is the current folder to most programs.
        texts.push(if word.is_empty() && !before.starts_with('-') { ".".into() } else { word.to_string() });
        if in_shell {
            texts.extend(shlex::split(&word.replace([';', '&', '|', '(', ')'], " ")).unwrap_or_default());
        }
        if let Ok(json) = serde_json::from_str(&word) {
            add_strings(json, &mut texts);
        }
    }
    let parts = texts.iter().flat_map(|text| parts(text)).filter(|part| !part.is_empty());
    // The arguments themselves come too, since one need not be Unicode.
    let whole = command.iter().skip(1).filter(|word| !word.is_empty()).map(PathBuf::from);
    parts.flat_map(spellings).chain(whole).collect()
}

fn add_strings(json: serde_json::Value, texts: &mut Vec<String>) {
    match json {
        serde_json::Value::String(text) => texts.push(text),
        serde_json::Value::Array(items) => items.into_iter().for_each(|item| add_strings(item, texts)),
        serde_json::Value::Object(members) => members.into_values().for_each(|item| add_strings(item, texts)),
        _ => {}
    }
}

/// A word, and the values in `--root=PATH`, `-dPATH`, `PATH,PATH`, `PATH:/inner` or `file://PATH`.
fn parts(word: &str) -> Vec<&str> {
    let short_flag =
        word.strip_prefix('-').filter(|rest| !rest.starts_with('-')).and_then(|rest| rest.get(1..));
    let values = [Some(word), short_flag, word.split_once('=').map(|(_, value)| value)].into_iter().flatten();
    let mut parts = Vec::new();
    for value in values.flat_map(|value| [value].into_iter().chain(value.split([',', ';', '=']))) {
        parts.push(value);
        match value.split_once("://") {
            // A URL with no host names a local file. SQLite's have one more slash than `file:` has.
            Some((_, path)) if path.starts_with('/') => parts.extend([path, &path[1..]]),
            Some(_) => {}
            None => {
                parts.extend(value.rsplit_once(':').map(|(host, _)| host));
                parts.extend(value.split(':').filter(|_| cfg!(unix)));
            }
        }
    }
    parts
}

/// `text` as it stands, and as a server or a shell would expand it.
fn spellings(text: &str) -> [PathBuf; 2] {
    let mut expanded = text.trim().replace("%20", " ");
    for (name, folder) in [("HOME", "~"), ("USERPROFILE", "~"), ("PWD", ".")] {
        for variable in [format!("${{{name}}}"), format!("${name}"), format!("%{name}%")] {
            expanded = expanded.replace(&variable, folder);
        }
    }
    [text.into(), if expanded.is_empty() { text.into() } else { expand_home(Path::new(&expanded)) }]
}

/// The first entries under `folder`, and whether each is a symbolic link. Those are not followed.
fn entries(folder: &Path) -> Vec<(PathBuf, bool)> {
    let (mut found, mut folders) = (Vec::new(), VecDeque::from([folder.to_owned()]));
    while let Some(folder) = folders.pop_front().filter(|_| found.len() < MAX_ENTRIES) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES - found.len()) {
            let Ok(kind) = entry.file_type() else { continue };
            folders.extend(kind.is_dir().then(|| entry.path()));
            found.push((entry.path(), kind.is_symlink()));
        }
    }
    found
}

/// The same for every name of a file, whether by a hard link, a bind mount or another letter case.
#[cfg(unix)]
fn file_id(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn file_id(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}
