//! Environment variables.

use std::ffi::{OsStr, OsString};

/// Where programs are looked for when a client has left us no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Names and values, of which a later one replaces an earlier one of the same name.
pub type Variables = Vec<(OsString, OsString)>;

pub fn value_of<'a>(variables: &'a Variables, name: &str) -> Option<&'a OsStr> {
    let is_named = |known: &OsStr| known == name || (cfg!(windows) && known.eq_ignore_ascii_case(name));
    variables.iter().rfind(|(known, _)| is_named(known)).map(|(_, value)| value.as_os_str())
}
