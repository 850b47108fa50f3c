//! Why a sandbox was refused.

use std::io;
use std::path::PathBuf;

use crate::process::SpawnError;

/// Why a server cannot be confined as asked. It is then not run at all.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// The request is at fault, on any machine.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// No back end works here.
    #[error("the server was not started, because no sandbox works here. {0}")]
    NoBackend(String),
    /// The back end that works here cannot do this.
    #[error("{request} cannot be enforced by {backend}; {cure}")]
    Unenforceable {
        /// What was asked for.
        request: String,
        /// The back end's name.
        backend: &'static str,
        /// What to do instead.
        cure: String,
    },
    /// The server's program is missing.
    #[error(transparent)]
    Program(#[from] SpawnError),
    /// The package manager failed.
    #[error("cannot fetch {package}. {cure}\n{output}")]
    Fetch {
        /// The package as it was typed.
        package: String,
        /// What to try.
        cure: &'static str,
        /// The end of what the package manager printed. This is someone else's text.
        output: String,
    },
    /// One of our own folders cannot be used.
    #[error("cannot use {}: {cause}; check its permissions and the disk's free space", path.display())]
    Storage {
        /// The file or folder.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
}

/// A mistake in a request. `flag` is the request as the user would type it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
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
        "{flag} goes through the link {}, which the server can change; grant the place that it leads to",
        link.display()
    )]
    ChangeableLink { flag: String, link: PathBuf },
    #[error("{flag} would let the server rewrite {}, and so choose its next run's variables; move that file out of the grant", file.display())]
    ChangeableVariables { flag: String, file: PathBuf },
    #[error("{flag} collides with {} inside the sandbox; choose another name, such as /data", other.display())]
    Collision { flag: String, other: PathBuf },
    #[error("--net {entry}: {fault}")]
    Network { entry: String, fault: &'static str },
    #[error(
        "{runner} {what} does not work in the sandbox; install the package yourself, and run its program"
    )]
    Runner { runner: &'static str, what: String },
}
