//! Noticing that a granted file or folder was replaced while the server runs.
//!
//! A bind mount and a Landlock rule are both tied to an inode, and editors save by renaming a new file over
//! the old. The server would go on reading the old text, and writing to a file that no longer has a name.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::descriptors::{Identity, open_without_links};
use super::remount::Remounter;
use crate::error::GrantReplaced;
use crate::host_info::Purpose;
use crate::plan::{Access, HomeLink, Plan, View};

/// The files that one process was given, as they were when it started or was last refreshed.
pub struct Grants(Vec<Granted>);

struct Granted {
    view: View,
    /// Its paths in the sandbox.
    names: Vec<PathBuf>,
    /// Held open, so that the file system cannot give its inode number to the replacement.
    _file: File,
    found: Metadata,
    can_remount: bool,
}

impl Grants {
    /// `names` gives the paths at which a view appears in the sandbox.
    pub fn open(plan: &Plan, names: impl Fn(&View) -> Vec<PathBuf>) -> io::Result<Self> {
        let watched =
            |view: &&View| matches!(view.purpose, Purpose::Granted | Purpose::Anchor | Purpose::Private);
        let open = |view: &View| {
            let file = open_without_links(&view.host)?;
            let (found, can_remount) = (file.metadata()?, can_remount(plan, view));
            Ok(Granted { view: view.clone(), names: names(view), _file: file, found, can_remount })
        };
        plan.files.views.iter().filter(watched).map(open).collect::<io::Result<_>>().map(Self)
    }

    /// What the entry stage must find at each path. bubblewrap follows links, and one could be planted
    /// between our check and its mount.
    pub fn expected(&self) -> Vec<(std::ffi::OsString, Identity)> {
        let visible = self.0.iter().filter(|granted| granted.view.access != Access::Hidden);
        let each = visible
            .flat_map(|granted| granted.names.iter().map(|name| (name.into(), identity(&granted.found))));
        each.collect()
    }

    /// Mounts each replacement in the place of the old file, or names one for which that cannot be done.
    pub fn refresh(&mut self, mut remounter: Option<&mut Remounter>) -> Result<(), GrantReplaced> {
        for granted in &mut self.0 {
            let now = fs::symlink_metadata(&granted.view.host);
            if now.is_ok_and(|now| identity(&now) == identity(&granted.found)) {
                continue;
            }
            let remounter = remounter.as_deref_mut().filter(|_| granted.can_remount);
            if remounter.is_none_or(|remounter| granted.remount(remounter).is_err()) {
                return Err(GrantReplaced::OnHost { path: granted.view.inner.clone() });
            }
        }
        Ok(())
    }
}

impl Granted {
    fn remount(&mut self, remounter: &mut Remounter) -> io::Result<()> {
        let file = open_without_links(&self.view.host)?;
        let found = file.metadata()?;
        if found.file_type() != self.found.file_type() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        remounter.remount(&self.view.host, &self.names, self.view.access == Access::Write)?;
        (self._file, self.found) = (file, found);
        Ok(())
    }
}

/// Fails if the server has removed one of `links` from its `home`, as `rm -r ~/data; mkdir ~/data` does. Linux
/// cannot forbid that in a folder that is writable, and from then on the name leads to a folder that we delete.
pub fn check_home_links(home: BorrowedFd<'_>, links: &[HomeLink]) -> Result<(), GrantReplaced> {
    let is_intact = |link: &HomeLink| {
        let target = rustix::fs::readlinkat(home, &link.name, Vec::new());
        target.is_ok_and(|target| target.as_bytes() == link.target.as_os_str().as_bytes())
    };
    let broken = links.iter().find(|link| !is_intact(link));
    broken.map_or(Ok(()), |link| Err(GrantReplaced::InHome { path: link.name.clone() }))
}

/// Whether nothing else in the sandbox is tied to the view's inode.
fn can_remount(plan: &Plan, view: &View) -> bool {
    let holds_mount =
        plan.files.views.iter().any(|other| other != view && other.inner.starts_with(&view.inner));
    // To keep real paths out of `/proc`, each top-level name has a Landlock rule of its own.
    let has_rule = plan.files.renames() && view.inner.parent() == Some(Path::new("/"));
    // A new folder would have to be searched for `--hide` before the server saw it.
    let is_searched = !plan.hide.is_empty() && view.host.is_dir();
    view.purpose == Purpose::Granted
        && !is_searched
        && !holds_mount
        && !has_rule
        && !plan.working_folder.starts_with(&view.inner)
}

fn identity(found: &Metadata) -> Identity {
    (found.dev(), found.ino())
}
