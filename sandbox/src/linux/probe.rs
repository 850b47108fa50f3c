//! Finding out which back end works here.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use super::{landlock, seccomp, start};
use crate::backend::Backend;
use crate::environment::DEFAULT_PATH;
use crate::host_info::Purpose;
use crate::plan::{Access, Files, Home, Plan, View};
use crate::system;
use crate::trace::trace;
use crate::{Network, SandboxError};

const INSTALL: &str =
    "bubblewrap is not installed; install the package `bubblewrap` with apt, dnf or pacman.";
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const APPARMOR_CURE: &str = "AppArmor restricts user namespaces here. To allow them for bubblewrap: sudo apt install \
    apparmor-profiles && sudo ln -s /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
    sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";
const NAMESPACE_CURE: &str = "It needs user namespaces: check `sysctl user.max_user_namespaces`, or in a container, \
    that its seccomp profile allows them.";

/// The best back end. A `bwrap` in one of the `writable` folders is not trusted.
pub fn choose_backend(writable: &[PathBuf]) -> Result<Backend, SandboxError> {
    seccomp::check_supported().map_err(SandboxError::NoBackend)?;
    bubblewrap(writable).or_else(|instead_of| match landlock_version() {
        Ok(version) => Ok(Backend::Landlock { version, instead_of }),
        Err(fault) => Err(SandboxError::NoBackend(format!("{instead_of} {fault}"))),
    })
}

/// Whether each of this system's back ends works, with the reason and the cure if it does not.
pub fn diagnose() -> Vec<(bool, String)> {
    if let Err(fault) = seccomp::check_supported() {
        return vec![(false, fault)];
    }
    let bubblewrap = bubblewrap(&[]).map(|_| "bubblewrap works, and is what --sandbox uses".to_owned());
    let role = if bubblewrap.is_ok() {
        "as a fallback"
    } else {
        "and is what --sandbox uses, without --mount or host lists"
    };
    let landlock = landlock_version().map(|version| format!("Landlock (version {version}) works, {role}"));
    [bubblewrap, landlock].map(|finding| (finding.is_ok(), finding.unwrap_or_else(|fault| fault))).into()
}

fn landlock_version() -> Result<u32, String> {
    match landlock::version() {
        0 => {
            Err("Landlock is off; it needs Linux 6.2 or later, with `landlock` in the `lsm=` boot option."
                .into())
        }
        1..landlock::TRUNCATION => {
            Err("Landlock is too old to protect files; it needs Linux 6.2 or later.".into())
        }
        version => Ok(version),
    }
}

fn bubblewrap(writable: &[PathBuf]) -> Result<Backend, String> {
    let here = env::current_dir().unwrap_or_default();
    // `npx` puts a project's `node_modules/.bin` first on PATH, and a package could ship any `bwrap`.
    let is_trusted = |folder: &PathBuf| folder.is_absolute() && !folder.ends_with("node_modules/.bin");
    let is_planted = |file: &Path| {
        let is_local = !file.starts_with("/usr");
        is_local && (file.parent() == Some(&here) || writable.iter().any(|folder| file.starts_with(folder)))
    };
    let path = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let program = (env::split_paths(&path).filter(is_trusted).map(|folder| folder.join("bwrap")))
        .filter(|file| file.is_file() && !is_planted(file))
        .map(|file| trace(&file).real)
        .find(|file| !is_planted(file))
        .ok_or(INSTALL)?;

    let backend = Backend::Bubblewrap { program, landlock: landlock::version() };
    let fault = match dry_run(&backend) {
        Ok(output) if output.status.success() => return Ok(backend),
        Ok(output) => {
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("no reason given").into()
        }
        Err(cause) => cause.to_string(),
    };
    let is_apparmor = fs::read(APPARMOR_SWITCH).is_ok_and(|value| value.starts_with(b"1"));
    Err(format!("bubblewrap fails ({fault}). {}", if is_apparmor { APPARMOR_CURE } else { NAMESPACE_CURE }))
}

/// Goes through a whole launch with no server at the end of it.
fn dry_run(backend: &Backend) -> io::Result<std::process::Output> {
    let plan = Plan {
        backend: backend.clone(),
        files: system_programs(),
        home: Home::default(),
        hide: Vec::new(),
        single_files: Vec::new(),
        closed_histories: Vec::new(),
        network: Network::None,
        command: Vec::new(),
        working_folder: "/".into(),
        environment: Vec::new(),
        may_change_modes: false,
        notices: Vec::new(),
    };
    start::prepare(&plan, None)?.command.stdin(Stdio::null()).output()
}

/// Enough for our own binary to start.
fn system_programs() -> Files {
    let paths = system::PROGRAMS.iter().map(PathBuf::from).filter(|path| path.exists());
    let view =
        |host: PathBuf| View { inner: host.clone(), host, access: Access::Read, purpose: Purpose::System };
    Files { views: paths.map(view).collect(), ..Files::default() }
}
