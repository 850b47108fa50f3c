//! Keeps a guest's requests off mcpwire's own files: the rules, the keys, the invitations and the record.
//!
//! A sandbox hides them, and a server whose arguments lead to one does not start. That leaves a server without a
//! sandbox that takes any path, or serves its working folder.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use mcpwire_engine::rules::{Call, Rule};
use mcpwire_engine::text::Words;
use mcpwire_sandbox::follow_links;
use percent_encoding::percent_decode_str;

use crate::values::expand_home;

/// What can spell a name without its letters: JSON's escapes, and a URL's.
const DISGUISES: [&str; 2] = ["\\u", "file:"];

/// Refuses a request with an argument or a URI that is a path to one of the files. Like any rule, it sees only text.
pub(super) struct PathGuard {
    working_folder: PathBuf,
    /// Files and folders, each as it was named and with links followed.
    paths: Vec<PathBuf>,
    /// Finds the last part of any of them, so that nearly every call is passed after one quick search.
    names: Words,
}

impl PathGuard {
    pub fn new(own: impl Iterator<Item = PathBuf>) -> Self {
        let working_folder = std::env::current_dir().unwrap_or_default();
        let paths: Vec<_> = own
            .flat_map(|path| [follow_links(&path).0, path])
            .map(|path| resolve(&working_folder, &path))
            .collect();
        let names = paths.iter().filter_map(|path| path.file_name()).map(|name| name.as_encoded_bytes());
        let names = Words::new(names.chain(DISGUISES.map(str::as_bytes)));
        Self { working_folder, paths, names }
    }

    /// No length is too great, since servers shorten `./././` before they open a path.
    fn is_named_by(&self, text: &str) -> bool {
        if !self.names.are_in(text.as_bytes()) {
            return false;
        }
        let text = path_in(text.trim());
        let typed = expand_home(Path::new(&*text));
        let path = resolve(&self.working_folder, &typed);
        // Without this, every word would be a path into a guarded folder that we were started in.
        let is_spelled = |name: &std::ffi::OsStr| typed.iter().any(|part| part.eq_ignore_ascii_case(name));
        self.paths.iter().any(|own| path.starts_with(own) && own.file_name().is_some_and(is_spelled))
    }
}

impl Rule for PathGuard {
    fn name(&self) -> &'static str {
        "own-file"
    }

    fn check(&self, call: &Call<'_>) -> Result<(), String> {
        let suspect = call.arguments.filter(|arguments| self.names.are_in(arguments.raw()));
        let values = suspect.into_iter().flat_map(|arguments| arguments.descendants());
        let mut texts = values.filter_map(|value| value.as_str());
        if texts.any(|text| self.is_named_by(&text)) { Err("that file is not shared".into()) } else { Ok(()) }
    }

    fn closes_resource(&self, uri: &str) -> bool {
        self.is_named_by(uri)
    }
}

/// The path of a `file:` URL, or else the text as it is.
fn path_in(text: &str) -> Cow<'_, str> {
    let Some((_, rest)) = text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))
    else {
        return text.into();
    };
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    // On Windows a slash stands before the drive's letter.
    let path = path.strip_prefix('/').filter(|_| cfg!(windows)).unwrap_or(path);
    percent_decode_str(path.split(['?', '#']).next().unwrap_or(path)).decode_utf8_lossy()
}

/// Absolute, without `.` and `..`, and in lower case, since some file systems ignore it.
fn resolve(working_folder: &Path, path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in working_folder.join(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part.as_os_str().to_ascii_lowercase()),
        }
    }
    resolved
}
