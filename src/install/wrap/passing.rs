//! The flags that give a wrapped server what its entry, and the user's shell, gave the bare one.

use std::env;
use std::path::{Path, PathBuf};

use mcpwire_sandbox::interpreter_of;

use super::Request;
use crate::audit::database::location;
use crate::install::entry::Entry;

/// The controls that turn the sandbox on, or may.
const SANDBOX_CONTROLS: &[&str] =
    &["--sandbox", "--read", "--write", "--mount", "--net", "--hide", "--policy"];
/// On the `PATH` even of a client that was started from the desktop.
const USUAL_FOLDERS: &[&str] = &["/usr/bin", "/bin"];

impl Request<'_> {
    /// The user's controls, and those that this entry needs besides.
    pub(super) fn controls_for(&self, entry: &Entry) -> anyhow::Result<Vec<String>> {
        let mut controls = self.common_controls(entry)?;
        if may_sandbox(self.controls) {
            controls.extend(variables(entry));
        }
        controls.extend(search_path(entry));
        Ok(controls)
    }

    /// The same for a server that is a URL.
    pub(super) fn controls_for_url(&self, entry: &Entry) -> anyhow::Result<Vec<String>> {
        let is_sandboxed = self.settings.as_ref().is_some_and(|settings| settings.sandbox.wants_sandbox());
        anyhow::ensure!(
            !is_sandboxed,
            "it is a URL, which no sandbox can confine; wrap it without the sandbox flags"
        );
        let proxy = if self.has("--proxy") { Vec::new() } else { self.proxy.arguments(true)? };
        Ok([proxy, self.common_controls(entry)?].concat())
    }

    fn common_controls(&self, entry: &Entry) -> anyhow::Result<Vec<String>> {
        let mut controls = Vec::new();
        let settings = self.settings.as_ref();
        if !self.has("--name") && settings.is_none_or(|settings| settings.share.name.is_none()) {
            controls.extend(flag("--name", &entry.name));
        }
        controls.extend_from_slice(self.controls);
        let has_database = self.has("--db")
            || settings.is_some_and(|settings| settings.record.db.is_some())
            || entry.variables().any(|(name, _)| name == "MCPWIRE_DB");
        if !has_database && env::var_os("MCPWIRE_DB").is_some_and(|path| !path.is_empty()) {
            controls.extend(flag("--db", &location::database(None)?.to_string_lossy()));
        }
        Ok(controls)
    }
}

pub(super) fn may_sandbox(controls: &[String]) -> bool {
    controls.iter().any(|word| word.split('=').next().is_some_and(|flag| SANDBOX_CONTROLS.contains(&flag)))
}

/// A sandbox starts with no environment, and the entry's own is what the server needs.
pub(super) fn variables(entry: &Entry) -> Vec<String> {
    let file = entry.env_file().map(|file| flag("--env-file", file));
    let forwarded = entry.forwarded_variables().map(|name| flag("--env-optional", name));
    let set = entry.variables().map(|(name, _)| flag("--env", name));
    file.into_iter().chain(forwarded).chain(set).flatten().collect()
}

/// Where the server's program is now, and the interpreter that it names, such as `node` for `npx`.
pub(super) fn search_path(entry: &Entry) -> Vec<String> {
    let name = entry.command().first().map(|name| entry.expand(name)).unwrap_or_default();
    let program = which::which(&name).ok();
    let interpreter = program.as_deref().and_then(interpreter_of).map(PathBuf::from);
    let searched = [Some(name.into()), interpreter].into_iter().flatten();
    let found =
        searched.filter(|name| name.components().count() == 1).filter_map(|name| which::which(name).ok());
    let mut folders: Vec<_> = found.filter_map(|file| Some(lasting(file.parent()?))).collect();
    folders.retain(|folder| {
        folder.is_absolute() && !USUAL_FOLDERS.iter().any(|usual| folder == Path::new(usual))
    });
    folders.dedup();
    folders.iter().flat_map(|folder| flag("--search-path", &folder.to_string_lossy())).collect()
}

/// fnm puts a link on `PATH` that is made for one shell, and is gone after the next restart.
pub fn lasting(folder: &Path) -> PathBuf {
    let is_temporary = folder.iter().any(|step| step == "fnm_multishells");
    folder.canonicalize().ok().filter(|_| is_temporary).unwrap_or(folder.into())
}

/// After `=`, a value that starts with a dash cannot pass for a flag.
pub fn flag(name: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') { vec![format!("{name}={value}")] } else { vec![name.into(), value.into()] }
}
