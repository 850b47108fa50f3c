//! Noticing that a file was saved.
//!
//! The file is read a few times a second. That costs microseconds, and unlike the system's notifications it works
//! for every editor's way of saving, through links, and on network file systems.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct WatchedFile {
    pub path: PathBuf,
    /// What was last handed on.
    applied: Version,
    seen: Version,
}

#[derive(Clone, PartialEq)]
struct Version {
    /// Or why it could not be read.
    text: Result<String, String>,
    /// Saving the same text counts too, since that is how the host has the files that it names read again.
    saved: Option<SystemTime>,
}

fn saved_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

pub(super) enum Change {
    None,
    /// It differs, but may be half written.
    Unsettled,
    Saved(Result<String, String>),
}

impl WatchedFile {
    /// Watches for anything but `text`. A pipe, as in `--policy <(…)`, can be read only once, and is not watched.
    pub fn new(path: PathBuf, text: String) -> Option<Self> {
        let seen = Version { text: Ok(text), saved: saved_at(&path) };
        path.is_file().then(|| Self { path, applied: seen.clone(), seen })
    }

    /// The first half of a file can be valid and close far less than the whole, so a text counts only once it has
    /// been found twice in a row.
    pub(super) fn check(&mut self) -> Change {
        let text = fs::read_to_string(&self.path)
            .map_err(|error| format!("cannot read {}: {error}", self.path.display()));
        let now = Version { text, saved: saved_at(&self.path) };
        if std::mem::replace(&mut self.seen, now) != self.seen {
            return Change::Unsettled;
        }
        if self.applied == self.seen {
            return Change::None;
        }
        self.applied = self.seen.clone();
        Change::Saved(self.seen.text.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_file_is_never_handed_on_and_a_whole_one_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut watched = WatchedFile::new(file.path().into(), String::new()).unwrap();
        for text in ["deny = 'a'", "deny = 'a'\nallow = 'b'"] {
            fs::write(file.path(), text).unwrap();
            assert!(matches!(watched.check(), Change::Unsettled));
        }
        assert!(matches!(watched.check(), Change::Saved(Ok(text)) if text.ends_with("'b'")));
        assert!(matches!(watched.check(), Change::None));
    }
}
