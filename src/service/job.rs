//! What a service runs, and with which environment.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::config::sandbox::{inheritable, needed};
use crate::install::own_path;
use crate::install::wrap::lasting;

/// Set for a service, where nobody can answer a prompt. On Windows it has a console all the same, a hidden one.
pub const UNATTENDED: &str = "MCPWIRE_UNATTENDED";
const RELAY_TOKEN: &str = "MCPWIRE_RELAY_TOKEN";
/// These describe one login, and would be wrong at the next.
const OF_THIS_LOGIN: &str = "TERM DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_SESSION_TYPE XDG_RUNTIME_DIR TMPDIR TMP TEMP \
                             FNM_MULTISHELL_PATH";

/// No text in it holds a control character, which would end a line of a definition.
pub struct Job {
    pub program: String,
    /// The share file's absolute path.
    pub file: String,
    /// The working folder, which is the share file's.
    pub folder: String,
    pub environment: BTreeMap<String, String>,
}

impl Job {
    /// Serves `file` with this process's settings, which a service manager would not know, and none of its credentials.
    pub fn new(file: &Path) -> anyhow::Result<Self> {
        let program = own_path()?;
        // For our own name this keeps the DHT and the relay, so a private network stays private.
        let mut variables = needed(inheritable(None), &["mcpwire".into()]);
        variables.retain(|(name, _)| !OF_THIS_LOGIN.split(' ').any(|own| name.eq_ignore_ascii_case(own)));
        if let Some(database) = env::var_os("MCPWIRE_DB").filter(|path| !path.is_empty()) {
            let database = crate::audit::database::location::database(Some(database.as_ref()))?;
            variables.push(("MCPWIRE_DB".into(), database.into()));
        }
        let mut environment = BTreeMap::from([(UNATTENDED.into(), "1".into())]);
        for (name, mut value) in variables {
            if name.eq_ignore_ascii_case("PATH") {
                value = env::join_paths(lasting_folders(&value))?;
            }
            environment
                .insert(one_line(&name, "a variable's name")?, one_line(&value, &name.to_string_lossy())?);
        }
        Ok(Self {
            program: one_line(program.as_ref(), "the path of mcpwire")?,
            file: one_line(file.as_ref(), "the share file's path")?,
            folder: one_line(file.parent().unwrap_or(file).as_ref(), "the share file's path")?,
            environment,
        })
    }

    pub fn arguments(&self) -> [&str; 3] {
        ["serve", &self.file, "--plain"]
    }

    /// The variables that are set here and that the service will lack, of those that the share file's `text` may read.
    pub fn missing_variables(&self, text: &str) -> Vec<String> {
        let words = text.split_inclusive(|at: char| !at.is_ascii_alphanumeric() && at != '_');
        // `env = ["NAME"]` and `${NAME}` read a variable, and `NAME=value` does not.
        let read: Vec<_> = words.filter_map(|word| word.strip_suffix(['"', '\'', '}'])).collect();
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let is_wanted = |name: &String| name == RELAY_TOKEN || read.contains(&name.as_str());
        names.filter(|name| is_wanted(name) && !self.environment.contains_key(name)).collect()
    }
}

/// The folders of `path` that will mean the same at the next login.
fn lasting_folders(path: &OsStr) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for folder in env::split_paths(path).filter(|folder| folder.is_absolute()).map(|folder| lasting(&folder))
    {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn one_line(text: &OsStr, what: &str) -> anyhow::Result<String> {
    let text = text.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
    text.with_context(|| {
        format!("{what} holds a control character or is not UTF-8, so no service can be given it")
    })
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    #[test]
    fn the_path_loses_what_depends_on_this_shell() {
        let scratch = tempfile::tempdir().unwrap();
        let (node, link) =
            (scratch.path().canonicalize().unwrap().join("v22"), scratch.path().join("fnm_multishells"));
        std::fs::create_dir_all(node.join("bin")).unwrap();
        std::os::unix::fs::symlink(&node, &link).unwrap();
        let path = format!("{}/bin:.::/bin:node_modules/.bin:/bin", link.display());
        assert_eq!(lasting_folders(path.as_ref()), [node.join("bin"), "/bin".into()]);
    }
}
