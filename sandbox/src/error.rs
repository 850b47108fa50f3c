//! Why a sandbox was refused, or a server did not start.

#![expect(missing_docs, reason = "each message documents its variant")]

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// Why a server cannot be confined as asked. It is then not run at all.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// The request is at fault, on any machine.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("the server was not started, because no sandbox works here. {0}")]
    NoBackend(String),
    #[error("{request} cannot be enforced by {backend}; {cure}")]
    Unenforceable { request: String, backend: &'static str, cure: String },
    #[error(transparent)]
    Program(#[from] SpawnError),
    /// `output` is the end of what the package manager printed, and is untrusted text.
    #[error("cannot fetch {package}. {cure}\n{output}")]
    Fetch { package: String, cure: &'static str, output: String },
    #[error("cannot use {}: {cause}; check its permissions and the disk's free space", path.display())]
    Storage { path: PathBuf, cause: io::Error },
}

/// A mistake in a request. `flag` is the request as the user would type it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("{flag}: no such file or folder; create it, or grant the folder that will hold it")]
    Missing { flag: String },
    #[error(
        "{flag} would open the machine's processes, devices or sockets; grant the folders that the server needs"
    )]
    TooWide { flag: String },
    #[error(
        "{flag} would show the server {}, which mcpwire keeps private; move that, or grant a narrower folder",
        private.display()
    )]
    Private { flag: String, private: PathBuf },
    #[error(
        "{flag} goes through the link {}, which the server can change; grant the link's target instead",
        link.display()
    )]
    ChangeableLink { flag: String, link: PathBuf },
    #[error("{flag} would let the server rewrite {}, and so change its own environment on the next run; move that file out of the grant, or --hide it", file.display())]
    ChangeableVariables { flag: String, file: PathBuf },
    #[error("{flag} collides with {} inside the sandbox; choose another name, such as /data", other.display())]
    Collision { flag: String, other: PathBuf },
    #[error(
        "{read_only} contradicts {writable}, which lets the server change the same files; keep one of them"
    )]
    Contradiction { read_only: String, writable: String },
    #[error(
        "{subject} is outside every grant, so what the server saved there would be lost; {cure}. \
         If the server only reads it, use --read"
    )]
    LostData { subject: String, cure: String },
    #[error("--hide {pattern}: {fault}")]
    Hide { pattern: String, fault: &'static str },
    #[error("{} is granted, or is the server's own code, and --hide would hide it; remove the grant or the pattern", path.display())]
    HiddenGrant { path: PathBuf },
    #[error("--net {entry}: {fault}")]
    Network { entry: String, fault: &'static str },
    #[error(
        "{runner} {what} does not work in the sandbox; install the package yourself, and run its program"
    )]
    Runner { runner: &'static str, what: String },
}

/// A running server's path no longer leads to the file that it was granted. `path` is the server's name for it.
#[derive(Debug, thiserror::Error)]
pub enum GrantReplaced {
    #[error(
        "the server was stopped because {} was replaced or removed, and its sandbox still held the old one; \
         start the server again, or grant the folder above instead",
        path.display()
    )]
    OnHost { path: PathBuf },
    #[error(
        "the server was stopped because it replaced or removed ~/{}, its link to a grant, and what it has saved \
         there since is not in the grant; grant the folder above instead",
        path.display()
    )]
    InHome { path: PathBuf },
    #[error(
        "the server was stopped because {} is new, and cannot be hidden from a server that is running; start it again",
        path.display()
    )]
    Unhidden { path: PathBuf },
    #[error("the server was stopped because {cause}")]
    Unsearched { cause: io::Error },
}

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("no server command was given; put it after `--`")]
    NoCommand,
    #[error(
        "cannot find `{}`; install it, or give its full path. The PATH searched was: {}",
        program.display(), path.display()
    )]
    NotFound { program: OsString, path: OsString },
    #[error("cannot start `{}`: {cause}{}", program.display(), cure(program, cause))]
    Start { program: PathBuf, cause: io::Error },
    #[error("cannot prepare the sandbox: {0}")]
    Sandbox(io::Error),
    /// The server could have outlived us, so it was ended.
    #[error("cannot start the watchdog for the server's processes: {0}")]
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
