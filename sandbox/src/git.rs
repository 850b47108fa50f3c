//! What git keeps outside a working tree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::trace::trace;

/// The user's settings, in their home folder.
pub const GIT_SETTINGS: &str = ".gitconfig";

/// Settings that hold only the name and email with which the user commits in `folder`. The user's own file may
/// also hold tokens, and commands to run.
pub fn identity(git: &Path, folder: &Path) -> Option<String> {
    // On a Mac with no git, running `git` opens an installer.
    let home = env::home_dir()?;
    let is_moved = ["GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"].iter().any(|name| env::var_os(name).is_some());
    (is_moved || home.join(GIT_SETTINGS).exists() || home.join(".config/git").exists()).then_some(())?;

    let mut command = Command::new(git);
    command.args(["config", "--global", "--includes", "--null", "--get-regexp", r"^user\.(name|email)$"]);
    let listed =
        String::from_utf8(command.current_dir(folder).stdin(Stdio::null()).output().ok()?.stdout).ok()?;
    let lines = listed.split('\0').filter_map(|setting| {
        let (key, value) = setting.strip_prefix("user.")?.split_once('\n')?;
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " ");
        // Some of git's imitators keep the quotes, so there are none unless they are needed.
        let quote = if value.contains(['#', ';']) { "\"" } else { "" };
        Some((key, format!("\t{key} = {quote}{escaped}{quote}\n")))
    });
    let last: String = lines.collect::<BTreeMap<_, _>>().into_values().collect();
    (!last.is_empty()).then(|| format!("[user]\n{last}"))
}

/// The folder that holds the history of the worktree or submodule at `root`, whose `.git` is only a file.
pub fn shared_git_folder(root: &Path) -> Option<PathBuf> {
    let read = |file: PathBuf| file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
    let own = root.join(read(root.join(".git"))?.strip_prefix("gitdir:")?.trim());
    let shared = trace(&own.join(read(own.join("commondir")).unwrap_or_default().trim())).real;
    (shared.join("HEAD").is_file() && shared.join("objects").is_dir()).then_some(shared)
}
