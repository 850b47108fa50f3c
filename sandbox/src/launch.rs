//! What every back end does to start one process.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use crate::environment::{Variables, value_of};
use crate::host_info::Purpose;
use crate::plan::{Access, Plan};
use crate::proxy::{JAVA_OPTIONS, Proxy};
use crate::tilde::expand_argument;
use crate::trace::{Kind, trace};

/// Checks that the plan's paths, which had no links in them, still have none, and makes the folders to hide.
///
/// A share starts servers for hours. The error may reach a guest, so it has the server's name for the path.
pub fn prepare_paths(plan: &Plan) -> io::Result<()> {
    for view in plan.files.views.iter().filter(|view| view.purpose != Purpose::System) {
        let (now, shown) = (trace(&view.host), view.inner.display());
        if !now.links.is_empty() {
            return Err(io::Error::other(format!(
                "{shown} now goes through a link, and the link's target was not granted; undo that, or restart mcpwire to grant it"
            )));
        }
        if now.kind == Kind::Missing && view.purpose == Purpose::Granted {
            return Err(io::Error::other(format!("{shown} was granted, and no longer exists; put it back")));
        }
        // Only a folder that exists can be hidden, so make it now, before another mcpwire does.
        if view.access == Access::Hidden {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            let made = builder.recursive(true).create(&view.host);
            made.map_err(|cause| io::Error::other(format!("cannot make {shown}: {cause}")))?;
        }
    }
    Ok(())
}

/// The command line of one process, whose own home folder is `home`.
pub fn command(plan: &Plan, home: &Path) -> Vec<OsString> {
    plan.command.iter().map(|word| expand_argument(word, home)).collect()
}

/// The whole environment of one process.
pub fn environment(plan: &Plan, home: &Path, temp: &Path, proxy_port: Option<u16>) -> Variables {
    let home = plan.home.granted.as_deref().unwrap_or(home);
    let own = [("HOME".into(), home.into()), ("TMPDIR".into(), temp.into())];
    let mut variables: Variables = own.into_iter().chain(plan.environment.iter().cloned()).collect();
    for (name, value) in
        proxy_port.into_iter().flat_map(|port| Proxy::variables(port, plan.has_own_loopback()))
    {
        let mut value = OsString::from(value);
        if let Some(given) = value_of(&variables, name).filter(|_| name == JAVA_OPTIONS) {
            value.extend([" ".as_ref(), given]);
        }
        variables.push((name.into(), value));
    }
    variables
}

/// A private folder holding `home` and `tmp`, for a back end that has no file tree of its own.
#[cfg(unix)]
pub fn own_folder(plan: &Plan) -> io::Result<tempfile::TempDir> {
    use std::os::unix::fs::PermissionsExt;

    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("mcpwire-sandbox-").permissions(private).tempdir()?;
    fs::create_dir(folder.path().join("home"))?;
    fs::create_dir(folder.path().join("tmp"))?;
    for link in &plan.home.links {
        let path = folder.path().join("home").join(&link.name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        std::os::unix::fs::symlink(&link.target, path)?;
    }
    for (name, bytes) in &plan.home.files {
        let path = folder.path().join("home").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, bytes)?;
    }
    Ok(folder)
}

/// Gives the command a new session, and with it a new process group and no terminal.
#[cfg(unix)]
#[expect(unsafe_code, reason = "std has no stable `setsid`")]
pub fn start_session(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;

    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}
