//! The files that a server needs in order to start, and is given without a grant.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::trace::{Kind, Traced, trace};

/// Gathers what a command needs in order to start.
pub struct Finder<'a> {
    /// The server's `PATH`.
    pub path: &'a OsStr,
    /// Ours, which no file of the server's can have set.
    pub own_path: &'a OsStr,
    pub working_folder: &'a Path,
    pub home: Option<PathBuf>,
    pub needs: Vec<Need>,
    /// The needs that are parts of an installed runtime or a virtualenv.
    pub runtimes: Vec<PathBuf>,
    /// Folders that go first on the server's `PATH`, so that it finds the same programs that we did.
    pub program_folders: Vec<PathBuf>,
}

/// Something that the server is given without the user asking.
pub struct Need {
    pub traced: Traced,
    pub purpose: Purpose,
}

/// Why a path is in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Granted,
    System,
    Package,
    Program,
    /// Python lists a folder in order to import from it.
    Imports,
    /// One of our own folders, inside a grant.
    Private,
    /// What `--hide` matches.
    HiddenFile,
    HiddenFolder,
    /// A folder on the way to something that the server must not replace.
    Anchor,
}

impl Finder<'_> {
    pub fn need(&mut self, path: &Path, purpose: Purpose) {
        let traced = trace(&self.working_folder.join(path));
        if traced.kind != Kind::Missing && !self.is_too_wide(&traced.real) {
            self.needs.push(Need { traced, purpose });
        }
    }

    /// Adds `folder/name`, unless it is a link that leads elsewhere: a server may have planted that.
    pub fn need_within(&mut self, folder: &Path, name: impl AsRef<Path>) {
        let traced = trace(&folder.join(name));
        let is_alias = || traced.real.ends_with("lib") && traced.real.parent() == Some(folder);
        if traced.kind != Kind::Missing && (traced.links.is_empty() || is_alias()) {
            self.needs.push(Need { traced, purpose: Purpose::Program });
        }
    }

    /// Whether `folder` is the home folder, holds it, or is a shared temp folder.
    pub fn is_too_wide(&self, folder: &Path) -> bool {
        self.home.as_ref().is_some_and(|home| home.starts_with(folder))
            || ["/tmp", "/var/tmp", "/private/tmp"].iter().any(|shared| Path::new(shared).starts_with(folder))
    }
}
