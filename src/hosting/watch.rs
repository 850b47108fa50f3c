//! Noticing that a file was saved.
//!
//! The file is read a few times a second. That costs microseconds, and unlike the system's notifications it works
//! for every editor's way of saving, through links, and on network file systems.

use std::fs;
use std::path::PathBuf;

pub struct WatchedFile {
    pub path: PathBuf,
    /// What was last handed on, or why it could not be read.
    applied: Result<String, String>,
    seen: Result<String, String>,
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
        path.is_file().then(|| Self { path, applied: Ok(text.clone()), seen: Ok(text) })
    }

    /// The first half of a file can be valid and close far less than the whole, so a text counts only once it has
    /// been found twice in a row.
    pub(super) fn check(&mut self) -> Change {
        let now = fs::read_to_string(&self.path)
            .map_err(|error| format!("cannot read {}: {error}", self.path.display()));
        if std::mem::replace(&mut self.seen, now) != self.seen {
            return Change::Unsettled;
        }
        if self.applied == self.seen {
            return Change::None;
        }
        self.applied = self.seen.clone();
        Change::Saved(self.seen.clone())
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
