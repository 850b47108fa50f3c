//! What the sandbox of `--pick` opens: the paths that the server's command names.

use std::ffi::OsString;

use crate::install::wrap::{flag as flag_words, paths_named_by};

pub struct Grants {
    /// Each flag with its path, or why the server cannot be confined to them.
    proposed: Result<Vec<(&'static str, String)>, String>,
}

impl Default for Grants {
    fn default() -> Self {
        Self { proposed: Ok(Vec::new()) }
    }
}

impl Grants {
    pub fn for_command(command: &[OsString]) -> Self {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        Self { proposed: paths_named_by(&words) }
    }

    pub fn obstacle(&self) -> Option<&str> {
        self.proposed.as_ref().err().map(String::as_str)
    }

    pub fn flags(&self, may_write: bool) -> Vec<String> {
        let grants = self.proposed.iter().flatten();
        let flags = grants.flat_map(|(flag, path)| flag_words(if may_write { flag } else { "--read" }, path));
        let flags: Vec<_> = flags.collect();
        if flags.is_empty() { vec!["--sandbox".into()] } else { flags }
    }
}
