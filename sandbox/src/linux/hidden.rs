//! Keeping files hidden while the server runs.
//!
//! A file is hidden by a mount over it. The kernel takes that off when the file is replaced from outside, and a
//! new file has none, so the folders that were searched are watched.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::remount::Remounter;
use crate::error::GrantReplaced;
use crate::hide::{self, Found};
use crate::plan::{Access, Plan};
use crate::trace::Kind;

/// What is mounted over a hidden file. The mount allows no devices, so even root cannot open it.
///
/// git stops at a device, as it does at a pipe or an unreadable file. An empty file would let it go on, and commit
/// that in place of the secret.
pub const COVER: &str = "/dev/null";
const TOO_MANY_WATCHES: &str = "no more folders can be watched; grant fewer, or raise fs.inotify.max_user_watches and max_user_instances";

/// What is hidden from one process.
pub struct Hidden {
    /// As it was before anything was hidden.
    plan: Plan,
    events: OwnedFd,
    /// By watch descriptor.
    folders: BTreeMap<i32, PathBuf>,
    covered: BTreeSet<PathBuf>,
    /// What was hidden from the start. The server cannot move the folders above these.
    anchored: BTreeSet<PathBuf>,
}

impl Hidden {
    /// Starts watching, and gives the plan in which all that matches now is hidden.
    pub fn watch(plan: &Plan) -> io::Result<(Self, Plan)> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .map_err(|_| io::Error::other(format!("--hide: {TOO_MANY_WATCHES}")))?;
        let (folders, covered, anchored) = Default::default();
        let mut hidden = Self { plan: plan.clone(), events, folders, covered, anchored };
        let found = hidden.search()?;
        hidden.covered = found.keys().cloned().collect();
        hidden.anchored = hidden.covered.clone();
        Ok((hidden, plan.hiding(&found).map_err(io::Error::other)?))
    }

    /// Covers each file that has come to match, or names one for which that cannot be done.
    pub fn refresh(&mut self, remounter: &mut Remounter) -> Result<(), GrantReplaced> {
        if !self.take_events() {
            return Ok(());
        }
        let found = self.search().map_err(|cause| GrantReplaced::Unsearched { cause })?;
        for (path, kind) in found {
            if self.covered.contains(&path) {
                continue;
            }
            let names = self.plan.files.inner_names(&path);
            let is_covered = kind == Kind::File
                && self.stays_a_match(&path, &names)
                && remounter.remount(COVER.as_ref(), &names, false).is_ok();
            if let Some(name) = names.into_iter().next().filter(|_| !is_covered) {
                return Err(GrantReplaced::Unhidden { path: name });
            }
            self.covered.insert(path);
        }
        Ok(())
    }

    /// Whether the next server is sure to find the file hidden, however this one moves the folders above it.
    fn stays_a_match(&self, path: &Path, names: &[PathBuf]) -> bool {
        let is_fixed = |name: &PathBuf| {
            let view = self.plan.files.covering(name);
            view.is_some_and(|view| view.access != Access::Write || name.parent() == Some(&view.inner))
        };
        self.anchored.contains(path)
            || names.iter().all(is_fixed)
            || self.plan.hide.iter().any(|pattern| pattern.is_one_name() && pattern.matches(path))
    }

    fn search(&mut self) -> io::Result<Found> {
        hide::search(&self.plan, |folder| {
            let wanted = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::DONT_FOLLOW;
            match inotify::add_watch(&self.events, folder, wanted) {
                Ok(watch) => drop(self.folders.insert(watch, folder.into())),
                Err(Errno::NOSPC) => return Err(io::Error::other(TOO_MANY_WATCHES)),
                Err(cause) => return Err(cause.into()),
            }
            Ok(())
        })
    }

    /// Forgets each cover that may have come off, and says whether the folders must be searched again.
    fn take_events(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut events, mut has_changed) = (inotify::Reader::new(&self.events, &mut buffer), false);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.covered.clear();
                has_changed = true;
            } else if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                let (path, count) = (folder.join(OsStr::from_bytes(name.to_bytes())), self.covered.len());
                self.covered.retain(|covered| !covered.starts_with(&path));
                has_changed |= self.covered.len() < count
                    || event.events().contains(ReadFlags::ISDIR)
                    || self.plan.hide.iter().any(|pattern| pattern.matches(&path));
            }
        }
        has_changed
    }
}
