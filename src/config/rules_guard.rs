//! Keeps a guest's calls off the file that sets the rules, since a change to it applies by itself.
//!
//! A sandbox hides that file, and a server whose arguments lead to it does not start. That leaves a server without a
//! sandbox that takes any path, or serves its working folder, which is often where the file is.

use std::path::{Component, Path, PathBuf};

use mcpwire_engine::rules::{Call, Rule};

use crate::values::expand_home;

/// No system has longer paths.
const MAX_PATH: usize = 32 << 10;

/// Refuses a call with an argument that is a path to the file. Like any argument rule, it sees only text.
pub(super) struct RulesGuard {
    working_folder: PathBuf,
    /// The file as it was named, and with links followed.
    paths: Vec<PathBuf>,
}

impl RulesGuard {
    pub fn new(file: &Path) -> Self {
        let mut guard =
            Self { working_folder: std::env::current_dir().unwrap_or_default(), paths: Vec::new() };
        guard.paths =
            [file.into()].into_iter().chain(file.canonicalize()).map(|path| guard.resolve(&path)).collect();
        guard
    }

    /// Absolute, without `.` and `..`, and in lower case, since some file systems ignore it.
    fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in self.working_folder.join(path).components() {
            match part {
                Component::ParentDir => drop(resolved.pop()),
                part => resolved.push(part.as_os_str().to_ascii_lowercase()),
            }
        }
        resolved
    }

    fn is_named_by(&self, text: &str) -> bool {
        let path = Path::new(text.trim().trim_start_matches("file://"));
        let has_its_name = |name: &std::ffi::OsStr| {
            self.paths.iter().filter_map(|own| own.file_name()).any(|own| own.eq_ignore_ascii_case(name))
        };
        path.file_name().is_some_and(has_its_name) && self.paths.contains(&self.resolve(&expand_home(path)))
    }
}

impl Rule for RulesGuard {
    fn name(&self) -> &'static str {
        "own-file"
    }

    fn check(&self, call: &Call<'_>) -> Result<(), String> {
        let values = call.arguments.into_iter().flat_map(|arguments| arguments.descendants());
        let mut texts =
            values.filter(|value| value.raw().len() <= MAX_PATH).filter_map(|value| value.as_str());
        if texts.any(|text| self.is_named_by(&text)) { Err("that file is not shared".into()) } else { Ok(()) }
    }
}
