//! Running `serve` from the user's login on, under the system's own service manager.
//!
//! Each manager is told what to run in one text file, the definition. All three are compiled everywhere, so that
//! one machine can test them.

mod job;
mod launchd;
mod systemd;
mod windows;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};

pub use self::job::{Job, UNATTENDED};
use crate::audit::database::location::data_folder;
use crate::private;

/// What a service's name starts with. The share's name follows.
const PREFIX: &str = "mcpwire-";
/// Every definition holds this, and a file without it is never replaced or removed.
const MARK: &str = "Written by mcpwire service install, which replaces this file.";

/// One system's service manager. `id` is the service's name there.
trait Manager {
    /// The folder of the definitions, and their extension.
    fn place(&self) -> (&Path, &'static str);
    /// One argument, as a definition holds it.
    fn argument(&self, text: &str) -> String;
    fn definition(&self, id: &str, job: &Job) -> anyhow::Result<String>;
    /// Starts the service now, and at each login.
    fn start(&self, id: &str, definition: &Path) -> anyhow::Result<()>;
    /// Undoes [`Self::start`].
    fn stop(&self, id: &str) -> anyhow::Result<()>;
    /// The file that holds the log, or the command that shows it.
    fn log(&self, id: &str) -> String;
    /// Called once a definition has been deleted.
    fn forget(&self) {}
}

/// The services of this user, by the names of their shares.
pub struct Services(Box<dyn Manager>);

impl Services {
    pub fn native() -> anyhow::Result<Self> {
        let folders = directories::BaseDirs::new().zip(data_folder());
        let (user, data) = folders.context("there is no home folder to keep a service in; set HOME")?;
        let own = data.join("services");
        Ok(Self(if cfg!(windows) {
            Box::new(windows::TaskScheduler { schtasks: "schtasks".into(), folder: own, user: account() })
        } else if cfg!(target_os = "macos") {
            let folder = user.home_dir().join("Library/LaunchAgents");
            Box::new(launchd::Launchd { launchctl: "launchctl".into(), folder, logs: own, user: account() })
        } else {
            let folder = user.config_dir().join("systemd/user");
            Box::new(systemd::Systemd { systemctl: "systemctl".into(), folder })
        }))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let (folder, extension) = self.0.place();
        folder.join(format!("{}.{extension}", id(name)))
    }

    pub fn log(&self, name: &str) -> String {
        self.0.log(&id(name))
    }

    pub fn is_installed(&self, name: &str) -> bool {
        fs::read_to_string(self.path(name)).is_ok_and(|text| text.contains(MARK))
    }

    /// The name under which `file` was installed. The file may since have been changed, broken or deleted.
    pub fn find(&self, file: &Path) -> Option<String> {
        let argument = self.0.argument(file.to_str()?);
        fs::read_dir(self.0.place().0).ok()?.flatten().map(|entry| entry.path()).find_map(|path| {
            let name = path.file_stem()?.to_str()?.strip_prefix(PREFIX)?;
            let text = fs::read_to_string(&path).ok().filter(|_| path == self.path(name))?;
            (text.contains(MARK) && text.contains(&argument)).then(|| name.to_owned())
        })
    }

    /// What [`Self::install`] should write, if it can be written.
    pub fn definition(&self, name: &str, job: &Job) -> anyhow::Result<String> {
        let is_plain = name.chars().all(|at| at.is_ascii_alphanumeric() || "-_.".contains(at));
        ensure!(
            is_plain,
            "a service's name may hold only letters, digits, '-', '_' and '.'; rename the share"
        );
        let path = self.path(name);
        if path.symlink_metadata().is_ok() && !self.is_installed(name) {
            bail!("{} was not written by mcpwire; remove it, or rename the share", path.display());
        }
        self.0.definition(&id(name), job)
    }

    /// Writes the definition and starts the service. If the manager refuses, nothing is left behind.
    pub fn install(&self, name: &str, definition: &str) -> anyhow::Result<()> {
        let path = self.path(name);
        private::create_folder(self.0.place().0)
            .and_then(|()| private::replace(&path, definition.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.0.start(&id(name), &path).context("the service was not installed").inspect_err(|_| {
            let _ = self.0.stop(&id(name));
            let _ = self.delete(name);
        })
    }

    pub fn uninstall(&self, name: &str) -> anyhow::Result<()> {
        self.0.stop(&id(name)).context("the service could not be stopped, and stays installed")?;
        self.delete(name)
    }

    fn delete(&self, name: &str) -> anyhow::Result<()> {
        let path = self.path(name);
        fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        self.0.forget();
        Ok(())
    }
}

fn id(name: &str) -> String {
    format!("{PREFIX}{name}")
}

/// The user, as the service manager names one.
#[cfg(unix)]
fn account() -> String {
    rustix::process::getuid().as_raw().to_string()
}

#[cfg(windows)]
fn account() -> String {
    ["USERDOMAIN", "USERNAME"].map(|name| std::env::var(name).unwrap_or_default()).join("\\")
}

/// Runs the manager's program. The error holds what it said.
fn run(program: &Path, arguments: &[&str]) -> anyhow::Result<()> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().with_context(|| {
        format!("cannot run {}; without it, have another supervisor run `mcpwire serve`", program.display())
    })?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success(),
        "`{} {}` failed: {}",
        program.display(),
        arguments.join(" "),
        said.trim()
    );
    Ok(())
}

fn xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
#[cfg(unix)]
mod tests;
