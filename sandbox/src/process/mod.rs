//! The server process: starting it, and making sure that it ends.

#[cfg(unix)]
mod guardian;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod tree;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::{env, io};

pub use os::conceal_values;
use smol::channel::Receiver;
pub use tree::{Signal, Tree};

use crate::Variables;
use crate::launch::{Confined, Launch};

/// Where programs are looked for when a client has left us no `PATH`.
pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Starts any number of copies of one server.
#[derive(Clone)]
pub struct Launcher(Arc<Recipe>);

enum Recipe {
    Unconfined { command: Vec<OsString>, added_environment: Variables },
    Confined(Box<Confined>),
}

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
}

/// A connection that a sandboxed server asked for and did not get.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The host and port.
    pub target: String,
    /// Why it was refused.
    pub reason: String,
}

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    /// The command is empty.
    #[error("no server command was given; put it after `--`")]
    NoCommand,
    /// No folder on `PATH` holds the program.
    #[error(
        "cannot find `{}`; install it, or give its full path. The PATH searched was: {}",
        program.display(), path.display()
    )]
    NotFound {
        /// The program as it was typed.
        program: OsString,
        /// The value of `PATH`.
        path: OsString,
    },
    /// The system refused to run the program.
    #[error("cannot start `{}`: {cause}{}", program.display(), cure(program, cause))]
    Start {
        /// The file that was run.
        program: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// The system had no room for another sandbox.
    #[error("cannot prepare the sandbox: {0}")]
    Sandbox(io::Error),
    /// The server could have outlived us, so it was ended.
    #[error("cannot watch over the server's processes: {0}")]
    Watch(io::Error),
}

fn cure(program: &Path, cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound if program.exists() => "; install the interpreter that its first line names",
        io::ErrorKind::NotFound => "; check the path",
        io::ErrorKind::PermissionDenied => "; make it executable, or put its interpreter before it",
        _ => "",
    }
}

impl Launcher {
    /// Runs `command` unconfined, with `added_environment` laid over our own.
    pub fn new(command: &[OsString], added_environment: Variables) -> Self {
        Self(Arc::new(Recipe::Unconfined { command: command.to_vec(), added_environment }))
    }

    pub(crate) fn confined(sandbox: Confined) -> Self {
        Self(Arc::new(Recipe::Confined(Box::new(sandbox))))
    }

    /// Starts one copy of the server. The calling thread must outlive it.
    pub fn spawn(&self) -> Result<Process, SpawnError> {
        start(match &*self.0 {
            Recipe::Unconfined { command, added_environment } => unconfined(command, added_environment)?,
            Recipe::Confined(sandbox) => sandbox.prepare().map_err(SpawnError::Sandbox)?,
        })
    }

    /// The connections that the sandbox's proxy refused, if there is a proxy.
    pub fn refusals(&self) -> Option<Receiver<Refusal>> {
        match &*self.0 {
            Recipe::Unconfined { .. } => None,
            Recipe::Confined(sandbox) => sandbox.refusals(),
        }
    }
}

fn unconfined(command: &[OsString], added_environment: &Variables) -> Result<Launch, SpawnError> {
    let (program, arguments) = command.split_first().ok_or(SpawnError::NoCommand)?;
    let added_path = added_environment.iter().rfind(|(name, _)| name == "PATH");
    let path = added_path.map(|(_, value)| value.clone()).or_else(|| env::var_os("PATH"));
    let here = env::current_dir().unwrap_or_default();
    let mut command =
        Command::new(find_program(program, &path.unwrap_or_else(|| DEFAULT_PATH.into()), &here)?);
    command.args(arguments).envs(added_environment.iter().cloned());
    os::isolate(&mut command);
    Ok(Launch { command, folder: None, attachment: Box::new(()), ends_whole: false })
}

/// The file that `program` names. On Windows this tries each ending in `PATHEXT`.
pub(crate) fn find_program(
    program: &OsStr,
    path: &OsStr,
    working_folder: &Path,
) -> Result<PathBuf, SpawnError> {
    let found = which::which_in(program, Some(path), working_folder);
    match found {
        Ok(file) => Ok(file),
        // Running it gives a more exact reason than "not found".
        Err(_) if Path::new(program).components().count() > 1 => Ok(program.into()),
        Err(_) => Err(SpawnError::NotFound { program: program.into(), path: path.into() }),
    }
}

fn start(Launch { mut command, folder, attachment, ends_whole }: Launch) -> Result<Process, SpawnError> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .map_err(|cause| SpawnError::Start { program: command.get_program().into(), cause })?;
    let stdin = child.stdin.take().expect("stdin is piped");
    let stdout = child.stdout.take().expect("stdout is piped");
    let stderr = child.stderr.take().expect("stderr is piped");
    #[cfg(target_os = "linux")]
    os::enlarge_pipes(&stdin, &stdout);
    Ok(Process {
        stdin,
        stdout,
        stderr,
        tree: Tree::watch(child, folder, attachment, ends_whole).map_err(SpawnError::Watch)?,
    })
}

/// Does the work of a helper process, if this process was started as one. Call it first in `main`.
pub fn run_helper() -> Option<ExitCode> {
    match env::args_os().nth(1)?.to_str()? {
        #[cfg(unix)]
        guardian::ARGUMENT => Some(guardian::run()),
        #[cfg(target_os = "linux")]
        crate::os::entry::ARGUMENT => Some(crate::os::entry::run()),
        _ => None,
    }
}
