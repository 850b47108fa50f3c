//! What every back end does to start one process.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use smol::channel::{self, Receiver};
use tempfile::TempDir;

use super::plan::Plan;
use super::proxy::{Gate, Proxy};
use super::{Network, Variables, os};
use crate::process::Refusal;

const REFUSAL_QUEUE: usize = 256;

/// A plan that is ready to be carried out, any number of times.
pub(crate) struct Confined {
    plan: Plan,
    gate: Option<(Gate, Receiver<Refusal>)>,
    /// Keeps a fetched package from being deleted while servers run from it.
    _lease: Option<fs::File>,
}

/// One process, about to start.
pub(crate) struct Launch {
    /// It makes its process the leader of a new group.
    pub command: Command,
    /// To be deleted when the process has ended.
    pub folder: Option<TempDir>,
    /// To be kept until then.
    pub attachment: Box<dyn Send>,
    /// Whether the kernel ends all its descendants with it.
    pub ends_whole: bool,
}

impl Confined {
    pub(super) fn new(plan: Plan, lease: Option<fs::File>) -> Self {
        let gate = match &plan.network {
            Network::None | Network::All => None,
            Network::Listed(allowlist) => {
                let (refusals, receiver) = channel::bounded(REFUSAL_QUEUE);
                Some((Gate { allowlist: allowlist.clone(), refusals }, receiver))
            }
        };
        Self { plan, gate, _lease: lease }
    }

    pub fn prepare(&self) -> io::Result<Launch> {
        os::prepare(&self.plan, self.gate.as_ref().map(|(gate, _)| gate.clone()))
    }

    pub fn refusals(&self) -> Option<Receiver<Refusal>> {
        self.gate.as_ref().map(|(_, receiver)| receiver.clone())
    }
}

/// The whole environment of one process.
pub(super) fn environment(plan: &Plan, home: &Path, temp: &Path, proxy_port: Option<u16>) -> Variables {
    let own = [("HOME".into(), home.into()), ("TMPDIR".into(), temp.into())];
    let proxy =
        proxy_port.into_iter().flat_map(Proxy::variables).map(|(name, value)| (name.into(), value.into()));
    own.into_iter().chain(plan.environment.iter().cloned()).chain(proxy).collect()
}

/// A private folder holding `home` and `tmp`, for a back end that has no file tree of its own.
#[cfg(unix)]
pub(super) fn own_folder() -> io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;

    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("mcpwire-sandbox-").permissions(private).tempdir()?;
    fs::create_dir(folder.path().join("home"))?;
    fs::create_dir(folder.path().join("tmp"))?;
    Ok(folder)
}

/// Gives the command a new session, and with it a new process group and no terminal.
#[cfg(unix)]
#[expect(unsafe_code, reason = "std has no stable `setsid`")]
pub(super) fn start_session(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}
