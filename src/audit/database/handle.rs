//! A connection for writing, which notices when its files are moved, deleted or emptied.
//!
//! SQLite goes on writing to a file that has lost its name, and keeps recent rows in a log that it finds by name. So a
//! moved database would lack those rows, and a new one in its place would be corrupted by the old log. We therefore
//! compare the files with the ones that we opened before each use, and keep no connection open while idle.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::{AuditError, disk, location, schema};
use crate::private;

/// How long one attempt waits for a lock.
const LOCK_WAIT: Duration = Duration::from_millis(30);
/// More than the index of any log of ours takes: 32 KiB serve for 4,096 pages.
const LARGE_INDEX: u64 = 1 << 20;

pub struct Handle {
    pub connection: Connection,
    /// The database, its log and the log's index, each as it was when opened.
    files: [(PathBuf, Option<Seen>); 3],
}

#[derive(Clone, Copy)]
struct Seen {
    identity: (u64, u64),
    length: u64,
}

#[derive(PartialEq, Eq)]
enum Fate {
    Intact,
    /// One of the files has lost its name.
    Moved,
    /// The database or the index was cut short. The index is mapped into memory, where using it would raise SIGBUS.
    Truncated,
}

impl Handle {
    /// Opens the database, and creates it or adds the columns that it lacks.
    pub fn open(path: &Path) -> Result<Self, AuditError> {
        let folder = path.parent().unwrap_or(path);
        private::create_folder(folder)?;
        Self::open_on(path, disk::is_remote(folder))
    }

    fn open_on(path: &Path, is_remote: bool) -> Result<Self, AuditError> {
        let [database, log, index, ..] = location::with_companions(path);
        let is_new = || see(&database).is_none_or(|file| file.length == 0);
        let lock = is_new().then(|| lock_folder(&database)).transpose()?;
        if lock.is_some() && is_new() {
            start_afresh(&database, [&log, &index])?;
        }
        guard_companions(&database, [&log, &index])?;
        let before = see(&database);
        let mut connection = Connection::open(&database)?;
        connection.busy_timeout(LOCK_WAIT)?;
        // In WAL mode this survives any crash of ours, and a power cut costs only the last commits.
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 33554432")?;
        // A small cache is enough, since appending seldom reads a page twice.
        connection.execute_batch("PRAGMA cache_size = -512")?;
        // Otherwise moving rows between pages leaves copies behind, which `prune` would never reach.
        connection.execute_batch("PRAGMA secure_delete = FAST")?;
        let is_created = schema::is_created(&connection)?;
        if !is_created {
            // These hold only if they come before the first write. Large pages suit large payloads.
            connection.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        // The log's index is shared memory, so SQLite's WAL mode does not work over a network file system.
        let mode = connection.pragma_update(None, "journal_mode", if is_remote { "DELETE" } else { "WAL" });
        // The mode cannot change while another process has the file open, and a later opening sees to it.
        mode.or_else(|error| if is_created { Ok(()) } else { Err(error) })?;
        if !is_created || !schema::missing_columns(&connection)?.is_empty() {
            schema::create(&mut connection)?;
        }
        // Again, since another process may have deleted the companion files before this connection opened them.
        guard_companions(&database, [&log, &index])?;
        let [log, index] = [log, index].map(|path| (path.clone(), see(&path)));
        Ok(Self { connection, files: [(database, before), log, index] })
    }

    /// Whether what it writes can still be found under the database's name.
    pub fn is_intact(&self) -> bool {
        self.fate() == Fate::Intact
    }

    /// The bytes in the log, which the database needs as much room for again.
    pub fn log_size(&self) -> u64 {
        see(&self.files[1].0).map_or(0, |log| log.length)
    }

    /// Moves the log into the database, as far as readers allow.
    pub fn checkpoint(&self) -> rusqlite::Result<()> {
        self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
    }

    fn fate(&self) -> Fate {
        let [database, log, index] = self.files.each_ref().map(|(path, then)| {
            then.map(|then| {
                see(path).filter(|now| now.identity == then.identity).map(|now| (then.length, now.length))
            })
        });
        match (database, index) {
            (Some(Some((_, 0))), _) => Fate::Truncated,
            (_, Some(Some((then, now)))) if now < then => Fate::Truncated,
            _ if [database, log, index].contains(&Some(None)) => Fate::Moved,
            _ => Fate::Intact,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let fate = self.fate();
        if fate == Fate::Intact {
            return;
        }
        // Nothing can be done about a failure here, and the next opening reports any that lasts.
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        if fate == Fate::Moved {
            // The open files are still ours, wherever they are now, so this makes the moved database whole.
            let _ = self.connection.busy_timeout(10 * LOCK_WAIT).and_then(|()| self.checkpoint());
            let [(database, _), companions @ ..] = &self.files;
            let Ok(_lock) = lock_folder(database) else { return };
            for (path, then) in companions {
                if see(path).zip(*then).is_some_and(|(now, then)| now.identity == then.identity) {
                    let _ = fs::remove_file(path);
                }
            }
        }
    }
}

fn see(path: &Path) -> Option<Seen> {
    fs::metadata(path).ok().map(|file| Seen { identity: disk::identity(&file), length: file.len() })
}

/// Keeps other processes from replacing the database's files at the same time, where a folder can be locked.
fn lock_folder(database: &Path) -> Result<Option<File>, AuditError> {
    let folder = database.parent().and_then(|folder| File::open(folder).ok());
    match folder.as_ref().map(File::try_lock) {
        Some(Err(TryLockError::WouldBlock)) => Err(AuditError::Locked),
        _ => Ok(folder),
    }
}

/// Makes an empty, private database file that shares nothing with one that had its name.
fn start_afresh(database: &Path, companions: [&Path; 2]) -> io::Result<()> {
    // Once the index has no name, a process that has it mapped cannot see that it was cut short.
    if let Ok(index) = File::options().write(true).open(companions[1])
        && cfg!(unix)
    {
        index.set_len(index.metadata()?.len().max(LARGE_INDEX))?;
    }
    let removed = companions.iter().filter(|path| cfg!(unix) && fs::remove_file(path).is_ok()).count();
    if removed > 0 && database.is_file() {
        // It was emptied, and other processes have it open. They notice a new file, but not a refilled one.
        let _ = fs::remove_file(database);
    }
    match private::create(database) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && database.is_file() => {
            private::restrict(database)
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop),
    }
}

/// On Unix, SQLite gives its log and index the database's permissions. On Windows they would get the folder's.
fn guard_companions(database: &Path, companions: [&Path; 2]) -> io::Result<()> {
    for path in companions.into_iter().filter(|_| cfg!(windows) && database.is_file()) {
        private::create(path).map(drop).or_else(|_| private::restrict(path))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_on_a_network_file_system_uses_no_shared_memory() {
        let folder = tempfile::tempdir().unwrap();
        for (is_remote, expected) in [(true, "delete"), (false, "wal"), (true, "delete")] {
            let handle = Handle::open_on(&folder.path().join("audit.db"), is_remote).unwrap();
            let mode: String =
                handle.connection.pragma_query_value(None, "journal_mode", |row| row.get(0)).unwrap();
            assert_eq!(mode, expected);
        }
    }
}
