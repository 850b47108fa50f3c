//! What git keeps outside a working tree.

use std::fs;
use std::path::{Path, PathBuf};

use crate::trace::trace;

/// The folder that holds the history of the worktree or submodule at `root`, whose `.git` is only a file.
pub fn shared_git_folder(root: &Path) -> Option<PathBuf> {
    let read = |file: PathBuf| file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
    let own = root.join(read(root.join(".git"))?.strip_prefix("gitdir:")?.trim());
    let shared = trace(&own.join(read(own.join("commondir")).unwrap_or_default().trim())).real;
    (shared.join("HEAD").is_file() && shared.join("objects").is_dir()).then_some(shared)
}
