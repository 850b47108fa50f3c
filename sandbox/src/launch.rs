//! What every back end does to start one process.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

use crate::environment::Variables;
use crate::plan::Plan;
use crate::proxy::Proxy;

/// The whole environment of one process.
pub fn environment(plan: &Plan, home: &Path, temp: &Path, proxy_port: Option<u16>) -> Variables {
    let own = [("HOME".into(), home.into()), ("TMPDIR".into(), temp.into())];
    let proxy =
        proxy_port.into_iter().flat_map(Proxy::variables).map(|(name, value)| (name.into(), value.into()));
    own.into_iter().chain(plan.environment.iter().cloned()).chain(proxy).collect()
}

/// A private folder holding `home` and `tmp`, for a back end that has no file tree of its own.
#[cfg(unix)]
pub fn own_folder() -> io::Result<TempDir> {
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
pub fn start_session(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}
