//! What git keeps outside a working tree.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::tilde::expand_home;
use crate::trace::{Kind, trace};

/// The user's settings, in their home folder.
const USER_SETTINGS: &str = ".gitconfig";
pub const SYSTEM_SETTINGS: &str = "/etc/gitconfig";
/// The settings that decide whose a commit is and what goes into it. Others may hold tokens, or commands to run.
/// A required filter is passed on without its command, so git refuses a file that it would otherwise store unfiltered.
const PASSED_ON: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol|safecrlf|excludesfile|attributesfile)|filter\..*\.required)$";
/// Each setting that names a list of patterns, and that list's default name in git's XDG folder.
const PATTERN_LISTS: [(&str, &str); 2] =
    [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")];

/// Files for a server's home, by their names there, with which git treats `folder` as it does for the user.
/// The user's name and email are left out if there is no `writable` grant to commit in.
pub fn home_files(git: &Path, folder: &Path, writable: &[PathBuf]) -> Option<Vec<(PathBuf, Vec<u8>)>> {
    let home = env::home_dir()?;
    let xdg = env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty());
    let xdg = xdg.map_or(home.join(".config"), PathBuf::from).join("git");
    // On a Mac with no git, running `git` opens an installer.
    let has_own =
        env::var_os("GIT_CONFIG_GLOBAL").is_some() || home.join(USER_SETTINGS).exists() || xdg.exists();
    let scopes = [("--system", Path::new(SYSTEM_SETTINGS).exists()), ("--global", has_own)];
    let mut settings = BTreeMap::new();
    for (scope, _) in scopes.iter().filter(|(_, exists)| *exists) {
        settings.extend(read_settings(git, folder, scope)?);
    }
    settings.retain(|key, _| !writable.is_empty() || !key.starts_with("user."));

    let mut files = Vec::new();
    for (key, default) in PATTERN_LISTS {
        // A server that could choose the path would get a copy of any file.
        let path = match settings.remove(key) {
            Some(setting) if is_changeable(&setting.origin, writable) => continue,
            Some(setting) => expand_home(setting.value.as_ref()),
            None => xdg.join(default),
        };
        if is_changeable(&path, writable) || trace(&path).kind != Kind::File {
            continue;
        }
        let Ok(patterns) = fs::read(&path) else { continue };
        // Under its own name, it is also found by a server that was granted the user's settings.
        let is_plain = |name: &&Path| name.components().all(|step| matches!(step, Component::Normal(_)));
        let name = path.strip_prefix(&home).ok().filter(is_plain);
        let name = name.map_or(Path::new(".config/git").join(default), Into::into);
        settings.insert(key.into(), Setting { value: format!("~/{}", name.display()), origin: path });
        files.push((name, patterns));
    }
    let text: String = settings.iter().filter_map(|(key, setting)| section(key, &setting.value)).collect();
    files.extend((!text.is_empty()).then(|| (USER_SETTINGS.into(), text.into_bytes())));
    Some(files)
}

/// Whether a server could decide what `path` leads to, given its `writable` grants.
pub fn is_changeable(path: &Path, writable: &[PathBuf]) -> bool {
    let traced = trace(path);
    let mut places = traced.links.iter().map(|link| &link.at).chain([&traced.real]);
    !path.is_absolute() || places.any(|place| writable.iter().any(|grant| place.starts_with(grant)))
}

struct Setting {
    value: String,
    /// The file that sets it.
    origin: PathBuf,
}

/// The last value of each setting that is passed on, as it applies in `folder`.
fn read_settings(git: &Path, folder: &Path, scope: &str) -> Option<BTreeMap<String, Setting>> {
    let mut command = Command::new(git);
    command.args(["config", scope, "--includes", "--null", "--show-origin", "--get-regexp", PASSED_ON]);
    let listed = command.current_dir(folder).stdin(Stdio::null()).output().ok()?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    let (mut fields, mut settings) = (listed.split('\0'), BTreeMap::new());
    while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        let origin = origin.strip_prefix("file:").unwrap_or(origin).into();
        settings.insert(key.into(), Setting { value: value.into(), origin });
    }
    Some(settings)
}

/// One setting in the syntax of `.gitconfig`.
fn section(key: &str, value: &str) -> Option<String> {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " ");
    let (section, name) = key.rsplit_once('.')?;
    let header = section.split_once('.').map(|(kind, which)| format!("{kind} \"{}\"", escape(which)));
    // Some of git's imitators keep the quotes, so there are none unless they are needed.
    let quote = if value.contains(['#', ';']) { "\"" } else { "" };
    Some(format!("[{}]\n\t{name} = {quote}{}{quote}\n", header.as_deref().unwrap_or(section), escape(value)))
}

/// The folder that holds the history of the worktree or submodule at `root`, whose `.git` is only a file.
pub fn shared_git_folder(root: &Path) -> Option<PathBuf> {
    let read = |file: PathBuf| file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
    let own = root.join(read(root.join(".git"))?.strip_prefix("gitdir:")?.trim());
    let shared = trace(&own.join(read(own.join("commondir")).unwrap_or_default().trim())).real;
    (shared.join("HEAD").is_file() && shared.join("objects").is_dir()).then_some(shared)
}
