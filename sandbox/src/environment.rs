//! Environment variables.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Where programs are looked for when a client has left us no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Names and values, of which a later one replaces an earlier one of the same name.
pub type Variables = Vec<(OsString, OsString)>;

pub fn value_of<'a>(variables: &'a Variables, name: &str) -> Option<&'a OsStr> {
    let is_named = |known: &OsStr| known == name || (cfg!(windows) && known.eq_ignore_ascii_case(name));
    variables.iter().rfind(|(known, _)| is_named(known)).map(|(_, value)| value.as_os_str())
}

/// The `PATH` among `variables`, and then those of `folders` that it lacks.
pub fn extended_path(variables: &Variables, folders: &[PathBuf]) -> OsString {
    let path = value_of(variables, "PATH").unwrap_or(DEFAULT_PATH.as_ref());
    let listed: Vec<_> = env::split_paths(path).collect();
    let added = folders.iter().filter(|folder| !listed.contains(folder));
    env::join_paths(listed.iter().chain(added)).unwrap_or_else(|_| path.into())
}
