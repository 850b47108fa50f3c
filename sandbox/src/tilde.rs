//! `~` and `$HOME` in paths. Clients start us with no shell, so they arrive as they were typed.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Makes a path that starts with `~`, `$HOME` or `${HOME}` start at the user's home folder.
pub fn expand_home(path: &Path) -> PathBuf {
    below_home(path).zip(env::home_dir()).map_or_else(|| path.into(), |(rest, home)| join(&home, rest))
}

/// The rest of `path`, if it starts with a name for the home folder.
pub fn below_home(path: &Path) -> Option<&Path> {
    ["~", "$HOME", "${HOME}"].iter().find_map(|name| path.strip_prefix(name).ok())
}

/// Expands an argument that is such a path, or is `--option=` or `-o` and such a path, to a path in `home`.
pub fn expand_argument(argument: &OsStr, home: &Path) -> OsString {
    let expanded = argument.to_str().and_then(split_option).and_then(|(option, value)| {
        Some(OsString::from_iter([option.as_ref(), join(home, below_home(value.as_ref())?).as_os_str()]))
    });
    expanded.unwrap_or_else(|| argument.into())
}

/// An argument's `--option=` or `-o`, which may be empty, and its value. A bare option has no value.
pub fn split_option(argument: &str) -> Option<(&str, &str)> {
    let long =
        || Some(argument.split_at(if argument.starts_with('-') { argument.find('=')? + 1 } else { 0 }));
    split_short_option(argument).or_else(long)
}

/// The parts of `-oPATH`. Only a path from the root or the home folder can be told from more options' letters.
pub fn split_short_option(argument: &str) -> Option<(&str, &str)> {
    let (option, value) = argument.split_at_checked(2)?;
    let is_option = matches!(option.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic());
    (is_option && (value.starts_with('/') || below_home(value.as_ref()).is_some())).then_some((option, value))
}

/// Unlike `Path::join`, this adds no slash when `rest` is empty.
pub fn join(folder: &Path, rest: &Path) -> PathBuf {
    folder.iter().chain(rest).collect()
}
