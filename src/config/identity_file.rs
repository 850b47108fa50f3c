//! `--identity FILE`: the host's secret key, kept between runs.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use mcpwire_transports::Identity;

use super::quota_file::QuotaFile;
use crate::private;

const FORMAT: &str = "mcpwire-identity-1";
const WARNING: &str = "Whoever has this key can pose as the share. Guests need only the ticket.";
const MAX_FILE: u64 = 4096;
/// The sizes from a bare key to three times what we write.
const USUAL_SIZES: RangeInclusive<u64> = 64..=512;
/// A share that was just told to stop needs this long at most.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// A key, and the lock that keeps other shares from using its file for as long as this lives.
pub struct IdentityFile {
    pub identity: Identity,
    _lock: File,
}

/// Why an identity file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    /// The file or its folder cannot be reached.
    #[error("cannot use the identity file {0}: {1}")]
    Io(PathBuf, io::Error),
    /// The file holds something else, and was left alone.
    #[error("{} is not an identity file of this release: give a path that does not exist yet, and mcpwire creates one there", .0.display())]
    Malformed(PathBuf),
    /// Other users can read or replace the key.
    #[error(
        "other users can reach the key in {}: run `{}`, or delete it for a new ticket",
        .0.display(), private::restrict_command(.0)
    )]
    Exposed(PathBuf),
    /// Two shares under one ticket would take each other's guests.
    #[error("another share is using {}: stop it, or give this one a file of its own", .0.display())]
    InUse(PathBuf),
}

impl IdentityFile {
    /// The identity kept at `path`, which is created, for its owner alone, if it is missing.
    pub fn open(path: &Path) -> Result<Self, IdentityError> {
        let failed = |error| IdentityError::Io(path.into(), error);
        if !path.exists() {
            make(path).map_err(failed)?;
        }
        let file = File::open(path).map_err(failed)?;
        let give_up = Instant::now() + LOCK_WAIT;
        // A file system without locks is no reason to refuse.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if Instant::now() > give_up {
                return Err(IdentityError::InUse(path.into()));
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(Self { identity: read_from(&file, path)?, _lock: file })
    }
}

/// Makes an identity file, unless there is one.
pub fn make(path: &Path) -> io::Result<()> {
    create(path, FORMAT, WARNING)
}

/// The identity kept at `path`, for one who does not need it alone.
pub fn read(path: &Path) -> Result<Identity, IdentityError> {
    read_from(&File::open(path).map_err(|error| IdentityError::Io(path.into(), error))?, path)
}

/// Whether `path` is some share's identity file. A whole folder is searched with this, so it opens few files.
pub(super) fn is_identity(path: &Path) -> bool {
    let is_likely =
        |size| USUAL_SIZES.contains(&size) || (size <= MAX_FILE && QuotaFile::beside(path).exists());
    let mut content = String::new();
    path.metadata().is_ok_and(|file| file.is_file() && is_likely(file.len()))
        && File::open(path).and_then(|file| file.take(MAX_FILE).read_to_string(&mut content)).is_ok()
        && parse(FORMAT, &content).is_some()
}

fn read_from(file: &File, path: &Path) -> Result<Identity, IdentityError> {
    let (failed, mut content) = (|error| IdentityError::Io(path.into(), error), Vec::new());
    file.take(MAX_FILE).read_to_end(&mut content).map_err(failed)?;
    let seed =
        parse(FORMAT, &String::from_utf8_lossy(&content)).ok_or(IdentityError::Malformed(path.into()))?;
    if private::is_exposed(path).map_err(failed)? {
        return Err(IdentityError::Exposed(path.into()));
    }
    Ok(Identity::from_seed(&seed))
}

/// Writes a new seed. The file appears whole or not at all, and never replaces one that another process just made.
pub(super) fn create(path: &Path, format: &str, warning: &str) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    let mut file = private::draft_in(folder)?;
    writeln!(file, "# {warning}")?;
    writeln!(file, "{format} {}", hex::encode(Identity::generate().seed()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(&path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        // The name must outlast a power cut too. Windows cannot open a folder, and some file systems cannot sync one.
        _ => File::open(folder).and_then(|folder| folder.sync_all()).or(Ok(())),
    }
}

pub(super) fn parse(format: &str, content: &str) -> Option<[u8; 32]> {
    let lines = content.trim_start_matches('\u{feff}').lines();
    let mut words = lines.filter_map(|line| line.split('#').next()).flat_map(str::split_whitespace);
    words.next().filter(|word| word.eq_ignore_ascii_case(format))?;
    let seed = hex::FromHex::from_hex(words.next()?).ok()?;
    words.next().is_none().then_some(seed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_survives_a_restart_and_an_editor() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys/share");
        let ticket = IdentityFile::open(&path).unwrap().identity.ticket();
        let saved = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, format!("\u{feff}{}  \r\n", saved.to_uppercase().replace('\n', " \r\n")))
            .unwrap();
        assert_eq!(IdentityFile::open(&path).unwrap().identity.ticket(), ticket);
    }

    #[test]
    fn another_kind_of_file_is_left_alone() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"my notes").unwrap();
        assert!(matches!(IdentityFile::open(file.path()), Err(IdentityError::Malformed(_))));
        assert_eq!(std::fs::read(file.path()).unwrap(), b"my notes");
    }

    #[test]
    fn two_shares_cannot_use_one_file() {
        let folder = tempfile::tempdir().unwrap();
        let _first = IdentityFile::open(&folder.path().join("key")).unwrap();
        assert!(matches!(IdentityFile::open(&folder.path().join("key")), Err(IdentityError::InUse(_))));
    }

    #[cfg(unix)]
    #[test]
    fn the_key_is_private_and_an_exposed_one_is_refused() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        IdentityFile::open(&path).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
        assert!(matches!(IdentityFile::open(&path), Err(IdentityError::Exposed(_))));
    }
}
