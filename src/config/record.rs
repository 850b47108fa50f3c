//! The record's files, which must not clash with each other or be within a server's reach.

use std::path::Path;

use super::exposure::OwnFile;
use crate::UsageError;
use crate::audit::database::location;
use crate::audit::{Level, Mode, RecordFlags};

/// Refuses a wirelog at the database's path, since creating a wirelog renames any file that is there.
pub fn check(flags: &RecordFlags) -> Result<(), UsageError> {
    let wirelog = flags.record.as_deref().and_then(|path| std::path::absolute(path).ok());
    match wirelog.filter(|wirelog| database_files(flags).iter().any(|file| file.path == *wirelog)) {
        Some(path) => {
            Err(UsageError(format!("{} is the database; give --record another file", path.display())))
        }
        None => Ok(()),
    }
}

pub fn database_files(flags: &RecordFlags) -> Vec<OwnFile> {
    files_of(flags.db.as_deref(), "--db").collect()
}

/// The database that a share will write, and whatever other runs have stored.
pub fn stored_files(flags: &RecordFlags) -> Vec<OwnFile> {
    let is_recording = flags.level(Mode::Share) != Level::Off;
    let mut files = database_files(flags);
    files.retain(|file| is_recording || file.path.exists());
    files.extend(files_of(None, "MCPWIRE_DB").filter(|file| file.path.exists()));
    let entries =
        location::data_folder().into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    files.extend(entries.map(|entry| OwnFile {
        path: entry.path(),
        what: "the record's data",
        setting: None,
    }));
    files
}

fn files_of(flag: Option<&Path>, setting: &'static str) -> impl Iterator<Item = OwnFile> {
    location::database(flag).into_iter().flat_map(|path| location::with_companions(&path)).map(move |path| {
        let is_in_data_folder = location::data_folder().is_some_and(|folder| path.starts_with(folder));
        OwnFile { path, what: "the record", setting: (!is_in_data_folder).then_some(setting) }
    })
}
