//! The server's home folder, in which `~/NAME` leads to the grant that the user calls `~/NAME`.

use std::path::{Component, Path, PathBuf};

use super::files::{Access, Files, is_database};
use crate::host_info::{HostInfo, Purpose};
use crate::policy::Policy;
use crate::trace::Kind;

/// By default, a folder that is new for each process.
#[derive(Debug, Clone, Default)]
pub struct Home {
    /// The user's own home folder, if a grant holds all of it. It is then the server's too.
    pub granted: Option<PathBuf>,
    /// Otherwise, the links to put in the new folder. None is below another.
    pub links: Vec<HomeLink>,
    /// The files to put there, by name: git's settings and patterns, unless the user's own are granted.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Where the files that the server leaves in the new folder are kept, if anywhere.
    pub kept_in: Option<PathBuf>,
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
        let empty = Self { kept_in: policy.kept_homes.clone(), ..Self::default() };
        let Some((home, real_home)) = &info.home else { return empty };
        let covering = files.covering(real_home).filter(|view| view.host == view.inner);
        if covering.is_some_and(|view| matches!(view.purpose, Purpose::Granted | Purpose::Anchor)) {
            return Self { granted: Some(real_home.clone()), ..Self::default() };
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

    /// Whether `~/name` leads into a grant.
    pub fn keeps(&self, name: &Path) -> bool {
        self.granted.is_some() || self.links.iter().any(|link| name.starts_with(&link.name))
    }
}
