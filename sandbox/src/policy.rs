//! What the user asked for.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::{HidePattern, Network, Variables, shell_path};

/// What a server may reach. Whatever is not named here is closed.
#[derive(Clone, Default)]
pub struct Policy {
    /// The server's program and arguments.
    pub command: Vec<OsString>,
    /// The folder at which relative paths start.
    pub working_folder: PathBuf,
    /// Folders in which to look for programs, after those of `PATH`.
    pub search_path: Vec<PathBuf>,
    /// The user's files that are open.
    pub grants: Vec<Grant>,
    /// What is closed inside them.
    pub hide: Vec<HidePattern>,
    /// The hosts that are open.
    pub network: Network,
    /// The variables that the user named.
    pub variables: Variables,
    /// The files that they came from. A server that could change one could widen its next run.
    pub variable_files: Vec<PathBuf>,
    /// Files that no server may see, whether or not they exist yet. A grant that holds one is refused.
    pub private_files: Vec<PathBuf>,
    /// Folders that no server may see. They are hidden inside a grant where the back end can do that.
    pub private_folders: Vec<PathBuf>,
    /// Where `npx` and `uvx` packages are kept. It is private too.
    pub package_cache: Option<PathBuf>,
    /// Where the files that a server leaves in its temporary home are kept. Without it they are deleted.
    pub kept_homes: Option<PathBuf>,
}

impl Policy {
    /// Starts the server in another folder. The paths that the user gave keep their meaning.
    pub(crate) fn move_to(&mut self, folder: PathBuf) {
        let granted = self.grants.iter_mut().map(|grant| &mut grant.host);
        for path in granted
            .chain(&mut self.variable_files)
            .chain(&mut self.private_files)
            .chain(&mut self.private_folders)
        {
            *path = self.working_folder.join(&path);
        }
        self.working_folder = folder;
    }
}

/// One file or folder that the user opened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    /// Where it is on this machine.
    pub host: PathBuf,
    /// The name under which the server sees it, if not its own.
    pub inner: Option<PathBuf>,
    /// Whether the server may change it.
    pub writable: bool,
}

impl Grant {
    /// The flag that asks for this grant, for messages.
    pub(crate) fn flag(&self) -> String {
        let (flag, value) = match (&self.inner, self.writable) {
            (None, false) => ("--read", self.host.display().to_string()),
            (None, true) => ("--write", self.host.display().to_string()),
            (Some(inner), false) => ("--mount", format!("{}:{}", self.host.display(), inner.display())),
            (Some(inner), true) => ("--mount", format!("{}:{}:rw", self.host.display(), inner.display())),
        };
        format!("{flag} {}", shell_path(value))
    }
}
