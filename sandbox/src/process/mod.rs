//! The server process: starting it, and making sure that it ends.

#[cfg(unix)]
mod home;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod signal;
mod tree;
#[cfg(unix)]
pub mod watchdog;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, Stdio};

use smol::channel::{self, Receiver};

#[cfg(unix)]
pub use home::Home;
pub use os::{conceal, isolate};
pub use signal::Signal;
pub use tree::{Resources, Tree};

use crate::error::SpawnError;

/// A running server. The pipes are blocking until the caller says otherwise.
pub struct Process {
    /// The server's input. Closing it is the first step of stopping the server.
    pub stdin: ChildStdin,
    /// The server's output.
    pub stdout: ChildStdout,
    /// The server's log.
    pub stderr: ChildStderr,
    /// The server and everything that it starts.
    pub tree: Tree,
    /// Set if it is confined.
    pub denials: Option<crate::Denials>,
    /// What the user should know about files in its temporary home. The last comes before [`Tree::stop`] ends.
    pub notices: Receiver<String>,
}

/// One process, about to start.
pub struct Launch {
    /// It must make its process the leader of a new group.
    pub command: Command,
    pub resources: Resources,
}

impl Launch {
    pub fn spawn(self) -> Result<Process, SpawnError> {
        let Self { mut command, resources } = self;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|cause| SpawnError::Start { program: command.get_program().into(), cause })?;
        let stdin = child.stdin.take().expect("stdin is piped");
        let stdout = child.stdout.take().expect("stdout is piped");
        let stderr = child.stderr.take().expect("stderr is piped");
        #[cfg(target_os = "linux")]
        os::enlarge_pipes(&stdin, &stdout);
        let (notify, notices) = channel::unbounded();
        Ok(Process {
            notices,
            denials: None,
            stdin,
            stdout,
            stderr,
            tree: Tree::watch(child, resources, notify).map_err(SpawnError::Watch)?,
        })
    }
}

/// The file that `program` names. On Windows this tries each ending in `PATHEXT`.
pub fn find_program(program: &OsStr, path: &OsStr, working_folder: &Path) -> Result<PathBuf, SpawnError> {
    match which::which_in(program, Some(path), working_folder) {
        Ok(file) => Ok(file),
        // Running it gives a more exact reason than "not found".
        Err(_) if Path::new(program).components().count() > 1 => Ok(program.into()),
        Err(_) => Err(SpawnError::NotFound { program: program.into(), path: path.into() }),
    }
}

/// Overwrites the argument `typed` from this byte on, as [`conceal`] does.
pub fn conceal_from(typed: &str, start: usize) {
    conceal(typed, std::slice::from_ref(&(start..typed.len())));
}

/// Overwrites the value of each `NAME=VALUE` that is written with this `separator`, as [`conceal`] does.
pub fn conceal_values(assignments: &[String], separator: char) {
    for assignment in assignments {
        if let Some(at) = assignment.find(separator) {
            conceal_from(assignment, at + separator.len_utf8());
        }
    }
}
