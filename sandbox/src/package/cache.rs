//! The package cache. Only a download writes to it, and each download to a new folder, so a server never
//! sees its files change and cannot influence the next download.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::error::SandboxError;
use crate::trace::trace;

/// How long a package with no exact version is used before the registry is asked again.
const FRESH_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Holds the path of the program in the newest whole copy. The name carries the layout's version.
const CURRENT: &str = "current-1";
const COPY_PREFIX: &str = "copy-";
const MAX_LABEL: usize = 40;

/// The copies of one package.
pub struct CacheEntry {
    pub folder: PathBuf,
}

impl CacheEntry {
    /// `identity` is all that decides what is downloaded. Should its hash ever change, we only fetch again.
    pub fn new(cache: &Path, name: &str, identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        let words: Vec<_> =
            name.split(|at: char| !at.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let label = format!("{:.MAX_LABEL$}-{:016x}", words.join("-"), hasher.finish());
        Self { folder: trace(cache).real.join(label) }
    }

    /// The package's program, and a lease that keeps it in place. `download` fills a folder and names the
    /// program in it; it is told when an older copy can be fallen back on.
    pub fn take(
        &self,
        is_pinned: bool,
        download: impl FnOnce(&Path, bool) -> Result<PathBuf, SandboxError>,
    ) -> Result<(PathBuf, File), SandboxError> {
        let storage = |cause| SandboxError::Storage { path: self.folder.clone(), cause };
        fs::create_dir_all(&self.folder).map_err(storage)?;
        // The lock files are outside the folder, since a server could hold a lock on any file that it can open.
        let turn = self.lock_file("turn").map_err(storage)?;
        turn.lock().map_err(storage)?;

        let program = match self.current() {
            Some((program, age)) if is_pinned || age < FRESH_FOR => program,
            older => {
                let copy =
                    tempfile::Builder::new().prefix(COPY_PREFIX).tempdir_in(&self.folder).map_err(storage)?;
                let program = match (download(copy.path(), older.is_some()), older) {
                    (Ok(program), _) => {
                        let _ = copy.keep();
                        program
                    }
                    (Err(_), Some((program, _))) => program,
                    (Err(failure), None) => return Err(failure),
                };
                self.make_current(&program).map_err(storage)?;
                program
            }
        };
        let lease = self.lock_file("lease").map_err(storage)?;
        if lease.try_lock().is_ok() {
            self.remove_all_but(&program);
            lease.unlock().map_err(storage)?;
        }
        lease.lock_shared().map_err(storage)?;
        Ok((program, lease))
    }

    fn lock_file(&self, ending: &str) -> io::Result<File> {
        File::create(self.folder.with_extension(ending))
    }

    fn current(&self) -> Option<(PathBuf, Duration)> {
        let file = self.folder.join(CURRENT);
        let age = SystemTime::now().duration_since(fs::metadata(&file).ok()?.modified().ok()?);
        let program = self.folder.join(fs::read_to_string(&file).ok()?);
        // A virtualenv stops working when the Python that it links to is removed.
        let python = program.with_file_name("python");
        (program.is_file() && (python.exists() || !python.is_symlink()))
            .then_some((program, age.unwrap_or_default()))
    }

    fn make_current(&self, program: &Path) -> io::Result<()> {
        let relative = program.strip_prefix(&self.folder).map_err(io::Error::other)?;
        fs::write(self.folder.join(CURRENT), relative.as_os_str().as_encoded_bytes())
    }

    fn remove_all_but(&self, program: &Path) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(COPY_PREFIX)
                && !program.starts_with(entry.path())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn download(folder: &Path, _: bool) -> Result<PathBuf, SandboxError> {
        fs::write(folder.join("program"), "").unwrap();
        Ok(folder.join("program"))
    }

    fn offline(_: &Path, _: bool) -> Result<PathBuf, SandboxError> {
        Err(SandboxError::NoBackend("offline".into()))
    }

    fn age(entry: &CacheEntry) {
        let file = File::options().write(true).open(entry.folder.join(CURRENT)).unwrap();
        file.set_modified(SystemTime::now() - 2 * FRESH_FOR).unwrap();
    }

    #[test]
    fn a_copy_serves_while_it_is_fresh_or_pinned_or_the_registry_is_away() {
        let cache = tempfile::tempdir().unwrap();
        let entry = CacheEntry::new(cache.path(), "@scope/name", 1);
        assert!(entry.take(false, offline).is_err());
        let first = entry.take(false, download).unwrap().0;
        assert_eq!(entry.take(false, download).unwrap().0, first);
        age(&entry);
        assert_eq!(entry.take(true, download).unwrap().0, first);
        assert_eq!(entry.take(false, offline).unwrap().0, first);
    }

    #[test]
    fn an_old_copy_is_deleted_only_once_nobody_runs_from_it() {
        let cache = tempfile::tempdir().unwrap();
        let entry = CacheEntry::new(cache.path(), "name", 1);
        let (old, lease) = entry.take(false, download).unwrap();
        age(&entry);
        let (new, second_lease) = entry.take(false, download).unwrap();
        assert!(new != old && old.exists());
        // Dropping is not enough if another test is between fork and exec.
        lease.unlock().and(second_lease.unlock()).unwrap();
        entry.take(false, download).unwrap();
        assert!(new.exists() && !old.exists());
    }
}
