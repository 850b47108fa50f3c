//! The server's home folder, in which `~/NAME` leads to the grant that the user calls `~/NAME`.

use std::path::{Component, Path, PathBuf};

use super::files::{Access, Files, is_database};
use crate::host_info::{HostInfo, Purpose};
use crate::policy::Policy;
use crate::tilde::join;
use crate::trace::Kind;

/// Where programs keep what they can do without.
const CACHES: &[&str] = if cfg!(target_os = "macos") { &[".cache", "Library/Caches"] } else { &[".cache"] };

/// By default, a folder that is new for each process and then deleted. It is read-only but for the caches, so that
/// a server which saves its data there fails, and does not lose it.
#[derive(Debug, Clone, Default)]
pub struct Home {
    /// The user's own home folder, if a grant holds all of it. It is then the server's too.
    pub granted: Option<PathBuf>,
    /// Otherwise, the links to put in the new folder. None is below another.
    pub links: Vec<HomeLink>,
    /// The files to put there, by name: git's settings and patterns, unless the user's own are granted.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Whether the user lets the server write anywhere in it.
    pub is_scratch: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HomeLink {
    /// Relative to the home folder.
    pub name: PathBuf,
    pub target: PathBuf,
    /// Programs often save a file by renaming another over it. That would replace the link and lose the
    /// data, so each back end has to make it fail. A database needs none, and must stay a link: SQLite
    /// follows it, and so never puts its journal in the folder that we delete.
    pub needs_protection: bool,
}

impl Home {
    pub fn arrange(policy: &Policy, info: &HostInfo, files: &Files) -> Self {
        let empty = Self { is_scratch: policy.scratch_home, ..Self::default() };
        let Some((home, real_home)) = &info.home else { return empty };
        let covering = files.covering(real_home).filter(|view| view.host == view.inner);
        if covering.is_some_and(|view| matches!(view.purpose, Purpose::Granted | Purpose::Anchor)) {
            return Self { granted: Some(real_home.clone()), ..empty };
        }
        let mut links = Vec::new();
        // A link for a --mount would reveal the name that the mount hides.
        for (grant, traced) in
            policy.grants.iter().zip(&info.grants).filter(|(grant, _)| grant.inner.is_none())
        {
            // A dotfile is often a link itself, so the name as typed counts as well as the real one.
            let typed = info.working_folder.join(&grant.host);
            let names = [
                typed.strip_prefix(home),
                typed.strip_prefix(real_home),
                traced.real.strip_prefix(real_home),
            ];
            let is_plain = |name: &&Path| name.components().all(|step| matches!(step, Component::Normal(_)));
            let is_writable = files.covering(&traced.real).is_some_and(|view| view.access == Access::Write);
            links.extend(names.into_iter().flatten().filter(is_plain).map(|name| HomeLink {
                name: name.into(),
                target: traced.real.clone(),
                needs_protection: is_writable && traced.kind == Kind::File && !is_database(&traced.real),
            }));
        }
        links.sort();
        links.dedup_by(|later, kept| later.name.starts_with(&kept.name));
        let mut files = info.git_files.clone();
        files.retain(|(name, _)| !links.iter().any(|link| name.starts_with(&link.name)));
        Self { links, files, ..empty }
    }

    /// The folders that the server may write to and that we delete, if its home is at `home`.
    pub fn scratch_folders(&self, home: &Path) -> Vec<PathBuf> {
        if self.is_scratch && self.granted.is_none() {
            return vec![home.into()];
        }
        CACHES.iter().filter(|name| !self.keeps(name.as_ref())).map(|name| home.join(name)).collect()
    }

    /// The granted path that `~/name` is a link to, or lies below.
    pub fn target_of(&self, name: &Path) -> Option<PathBuf> {
        self.links.iter().find_map(|link| Some(join(&link.target, name.strip_prefix(&link.name).ok()?)))
    }

    /// Whether `~/name` leads into a grant.
    pub fn keeps(&self, name: &Path) -> bool {
        self.granted.is_some() || self.links.iter().any(|link| name.starts_with(&link.name))
    }
}
