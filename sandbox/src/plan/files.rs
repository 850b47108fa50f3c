//! Which files a server sees, where, and with what rights.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::backend::{OWN_FOLDER, TEMP};
use crate::hide::{Found, HidePattern};
use crate::host_info::{HostInfo, Purpose};
use crate::trace::{Kind, Link, Traced};
use crate::{Grant, Policy, PolicyError};

/// The sandbox has its own of each, and the host's would let a server out.
const RESERVED: &[&str] = &["/proc", "/dev", OWN_FOLDER];

/// One file or folder as the server sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct View {
    pub host: PathBuf,
    pub inner: PathBuf,
    pub access: Access,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Write,
    Read,
    Hidden,
}

/// The server's file tree. A view overrides the views above it.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// Sorted so that a folder comes before what is in it.
    pub views: Vec<View>,
    pub links: Vec<Link>,
    /// Folders whose names may be listed, on back ends where listing is a separate right.
    pub listed: Vec<PathBuf>,
    /// The real paths of the server's code, less its runtime. One may lie inside another view.
    pub own_code: Vec<PathBuf>,
}

impl Files {
    pub fn arrange(policy: &Policy, info: &HostInfo) -> Result<Self, PolicyError> {
        let grants: Vec<_> = policy.grants.iter().zip(&info.grants).collect();
        let mut files = Self::default();
        files.add_grants(&grants, &policy.hide, info)?;
        files.hide_private_folders(info);
        files.add_needs(info)?;
        files.add_links(&grants, info);
        for (grant, traced) in &grants {
            files.check_against_the_rest(grant, traced)?;
        }
        files.anchor();
        files.views.sort_by(|one, other| one.inner.cmp(&other.inner));
        Ok(files)
    }

    /// The view that decides what is at `inner`.
    pub fn covering(&self, inner: &Path) -> Option<&View> {
        let above = self.views.iter().filter(|view| inner.starts_with(&view.inner));
        above.max_by_key(|view| view.inner.as_os_str().len())
    }

    /// Where the server sees the real path `host`, if it does. Its own name is preferred.
    pub fn inner_name(&self, host: &Path) -> Option<PathBuf> {
        self.inner_names(host).into_iter().min_by_key(|inner| inner != host)
    }

    /// Each place where the server sees it.
    pub fn inner_names(&self, host: &Path) -> Vec<PathBuf> {
        let mut names = Vec::new();
        for inner in self.views.iter().filter_map(|view| view.inner_name(host)) {
            if !names.contains(&inner)
                && self.covering(&inner).is_some_and(|view| view.access != Access::Hidden)
            {
                names.push(inner);
            }
        }
        names
    }

    /// Closes what was `found` under each of its names, and keeps it from being moved aside.
    pub fn hide(&mut self, found: &Found) -> Result<(), PolicyError> {
        for (host, kind) in found {
            let purpose = if *kind == Kind::Folder { Purpose::HiddenFolder } else { Purpose::HiddenFile };
            for inner in self.inner_names(host) {
                // Code is opened on a guess, which takes in files such as `secrets.py`, so a pattern overrules that.
                let is_open = |view: &&View| {
                    view.access != Access::Hidden
                        && view.purpose != Purpose::Anchor
                        && !(view.purpose == Purpose::Program && self.own_code.contains(&view.host))
                };
                if let Some(open) =
                    self.views.iter().filter(is_open).find(|view| view.inner.starts_with(&inner))
                {
                    return Err(PolicyError::HiddenGrant { path: open.inner.clone() });
                }
                self.views.retain(|view| !view.inner.starts_with(&inner));
                self.views.push(View { host: host.clone(), inner, access: Access::Hidden, purpose });
            }
        }
        self.anchor();
        self.views.sort_by(|one, other| one.inner.cmp(&other.inner));
        Ok(())
    }

    pub fn is_writable(&self, host: &Path) -> bool {
        self.inner_names(host)
            .iter()
            .filter_map(|inner| self.covering(inner))
            .any(|view| view.access == Access::Write)
    }

    pub fn renames(&self) -> bool {
        self.views.iter().any(|view| view.host != view.inner)
    }

    /// The folders in `/tmp` that exist only to hold a view, or to be the working folder. They are made
    /// read-only, or a file saved beside a grant would seem to be kept and then be lost.
    pub fn read_only_in_temp(&self, working_folder: &Path) -> BTreeSet<PathBuf> {
        let paths = self.views.iter().map(|view| &*view.inner).chain([working_folder]);
        let in_temp = paths.filter_map(|path| path.strip_prefix(TEMP).ok());
        let tops = in_temp.map(|rest| Path::new(TEMP).iter().chain(rest.iter().take(1)).collect::<PathBuf>());
        tops.filter(|top| self.covering(top).is_none()).collect()
    }

    fn add_grants(
        &mut self,
        grants: &[(&Grant, &Traced)],
        hide: &[HidePattern],
        info: &HostInfo,
    ) -> Result<(), PolicyError> {
        let is_hidden = |path: &Path| hide.iter().any(|pattern| pattern.matches(path));
        let mut views = Vec::new();
        for (grant, traced) in grants {
            let view = View::granted(grant, traced)?;
            if is_hidden(&view.host) {
                return Err(PolicyError::HiddenGrant { path: view.inner });
            }
            if let Some(private) = exposed_by(&view, info) {
                return Err(PolicyError::Private { flag: grant.flag(), private });
            }
            let mut steps = info.variable_files.iter().flat_map(|file| {
                file.links.iter().map(|link| &link.at).chain(Some(&file.real).filter(|real| !is_hidden(real)))
            });
            if let Some(file) = steps.find(|step| grant.writable && step.starts_with(&view.host)) {
                return Err(PolicyError::ChangeableVariables { flag: grant.flag(), file: file.clone() });
            }
            views.push((view, *grant));
        }
        check_contradictions(&views)?;
        views.sort_by(|(one, _), (other, _)| (&one.inner, one.access).cmp(&(&other.inner, other.access)));
        for (view, grant) in views {
            match self.covering(&view.inner) {
                Some(above) if above.inner_name(&view.host).as_ref() != Some(&view.inner) => {
                    return Err(PolicyError::Collision { flag: grant.flag(), other: above.inner.clone() });
                }
                Some(above) if above.access == view.access => {}
                _ => self.views.push(view),
            }
        }
        Ok(())
    }

    fn hide_private_folders(&mut self, info: &HostInfo) {
        let mut folders: Vec<_> = info.private_folders.iter().map(|folder| &folder.real).collect();
        folders.sort();
        for host in folders {
            let names: Vec<_> = self.views.iter().filter_map(|view| view.inner_name(host)).collect();
            for inner in names {
                if self.covering(&inner).is_some_and(|above| above.access != Access::Hidden) {
                    let (access, purpose) = (Access::Hidden, Purpose::Private);
                    self.views.push(View { host: host.clone(), inner, access, purpose });
                }
            }
        }
    }

    fn add_needs(&mut self, info: &HostInfo) -> Result<(), PolicyError> {
        let mut needs: Vec<_> = info.needs.iter().map(|need| (&need.traced.real, need.purpose)).collect();
        needs.sort();
        needs.dedup();
        let is_installed = |host| info.runtimes.contains(host) || needs.contains(&(host, Purpose::System));
        let own = needs.iter().filter(|(host, purpose)| *purpose == Purpose::Program && !is_installed(*host));
        self.own_code = own.map(|(host, _)| (*host).clone()).collect();
        for (host, purpose) in needs {
            // Code under a --mount is not added under its host path too, which would reveal that path.
            if self.inner_name(host).is_some_and(|inner| inner == *host || purpose != Purpose::System) {
                continue;
            }
            if purpose == Purpose::Imports {
                self.listed.push(host.clone());
                continue;
            }
            let view = View { host: host.clone(), inner: host.clone(), access: Access::Read, purpose };
            let holds_folder = info.private_folders.iter().find(|folder| folder.real.starts_with(host));
            let private = exposed_by(&view, info).or(holds_folder.map(|folder| folder.real.clone()));
            if let Some(private) = private.filter(|_| purpose != Purpose::Package) {
                let flag = format!("running the server, which needs {},", host.display());
                return Err(PolicyError::Private { flag, private });
            }
            self.views.push(view);
        }
        Ok(())
    }

    fn add_links(&mut self, grants: &[(&Grant, &Traced)], info: &HostInfo) {
        let granted = grants.iter().filter(|(grant, _)| grant.inner.is_none()).map(|(_, traced)| *traced);
        let arguments = info.path_arguments.iter().map(|argument| &argument.traced);
        let mut links: Vec<_> = (granted.chain(arguments).chain(info.needs.iter().map(|need| &need.traced)))
            .filter(|traced| self.inner_name(&traced.real).as_ref() == Some(&traced.real))
            .flat_map(|traced| traced.links.clone())
            .filter(|link| self.covering(&link.at).is_none() && !is_reserved(&link.at))
            .collect();
        links.sort();
        links.dedup();
        self.links = links;
    }

    fn check_against_the_rest(&self, grant: &Grant, traced: &Traced) -> Result<(), PolicyError> {
        // Otherwise a server could choose what its next run is granted.
        let is_changeable = |link: &&Link| {
            let holds = |view: &View| link.at.starts_with(&view.host) && !traced.real.starts_with(&view.host);
            self.views.iter().any(|view| view.access == Access::Write && holds(view))
        };
        if let Some(link) = traced.links.iter().find(is_changeable) {
            return Err(PolicyError::ChangeableLink { flag: grant.flag(), link: link.at.clone() });
        }
        let Some(inner) = grant.inner.as_ref().filter(|inner| **inner != traced.real) else { return Ok(()) };
        let needed =
            self.views.iter().filter(|view| !matches!(view.purpose, Purpose::Granted | Purpose::Private));
        let mut others = needed.map(|view| &view.inner).chain(self.links.iter().map(|link| &link.at));
        match others.find(|other| other.starts_with(inner) || inner.starts_with(other)) {
            Some(other) => Err(PolicyError::Collision { flag: grant.flag(), other: other.clone() }),
            None => Ok(()),
        }
    }

    /// A mount point cannot be renamed, but the folders above it can, and something else be put in its place.
    /// So inside a writable grant, each folder on the way to another view becomes a mount point too.
    fn anchor(&mut self) {
        let writable = self.views.iter().filter(|view| view.access == Access::Write);
        let steps: Vec<_> = (writable.flat_map(|outer| {
            let steps = self.views.iter().flat_map(|view| view.host.ancestors());
            steps.filter_map(|host| Some((host.to_owned(), outer.inner_name(host)?)))
        }))
        .collect();
        for (host, inner) in steps {
            if self
                .covering(&inner)
                .is_some_and(|above| above.access == Access::Write && above.inner != inner)
            {
                self.views.push(View { host, inner, access: Access::Write, purpose: Purpose::Anchor });
            }
        }
    }
}

impl View {
    fn granted(grant: &Grant, traced: &Traced) -> Result<Self, PolicyError> {
        let host = traced.real.clone();
        if traced.kind == Kind::Missing {
            return Err(PolicyError::Missing { flag: grant.flag() });
        }
        if is_reserved(&host) {
            return Err(PolicyError::TooWide { flag: grant.flag() });
        }
        let inner: PathBuf = grant.inner.as_ref().unwrap_or(&host).components().collect();
        if is_reserved(&inner) || inner.components().any(|step| step == Component::ParentDir) {
            return Err(PolicyError::Collision { flag: grant.flag(), other: "the system's folders".into() });
        }
        let access = if grant.writable { Access::Write } else { Access::Read };
        Ok(Self { host, inner, access, purpose: Purpose::Granted })
    }

    fn inner_name(&self, host: &Path) -> Option<PathBuf> {
        Some(self.inner.iter().chain(host.strip_prefix(&self.host).ok()?).collect())
    }
}

/// A `--read` inside a `--write` is an exception to it. But if the two name the same file, or a writable
/// grant shows the file under another name as well, the server could change what was meant to be read-only.
fn check_contradictions(views: &[(View, &Grant)]) -> Result<(), PolicyError> {
    let with = |access| views.iter().filter(move |(view, _)| view.access == access);
    for (read, read_grant) in with(Access::Read) {
        let is_protected = |name: &Path, outer: &View| {
            with(Access::Read)
                .any(|(view, _)| name.starts_with(&view.inner) && view.inner.starts_with(&outer.inner))
        };
        let opens = |write: &View| {
            let is_open = write.inner_name(&read.host).is_some_and(|name| !is_protected(&name, write));
            write.host == read.host || (is_open && read_grant.inner.is_none())
        };
        if let Some((_, write_grant)) = with(Access::Write).find(|(write, _)| opens(write)) {
            return Err(PolicyError::Contradiction {
                read_only: read_grant.flag(),
                writable: write_grant.flag(),
            });
        }
    }
    Ok(())
}

/// The private path that `view` would expose even with every private folder below it hidden.
///
/// A single file cannot be hidden: a mount over it comes off when the file is replaced, as editors do.
fn exposed_by(view: &View, info: &HostInfo) -> Option<PathBuf> {
    let folders = || info.private_folders.iter().map(|folder| &folder.real);
    let is_open = |path: &&PathBuf| path.starts_with(&view.host) && !folders().any(|at| path.starts_with(at));
    let links = (info.private_files.iter().chain(&info.private_folders))
        .flat_map(|private| &private.links)
        .filter(|_| view.access == Access::Write);
    let mut paths = info.private_files.iter().map(|file| &file.real).chain(links.map(|link| &link.at));
    paths.find(is_open).or(folders().find(|folder| view.host.starts_with(folder))).cloned()
}

fn is_reserved(path: &Path) -> bool {
    let overlaps = |reserved: &&str| path.starts_with(reserved) || Path::new(reserved).starts_with(path);
    RESERVED.iter().any(overlaps) && !path.starts_with("/dev/shm")
}

/// Goes by the name, since the file may not exist yet.
pub fn is_database(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["db", "sqlite", "sqlite3"].iter().any(|known| ending == *known))
}
