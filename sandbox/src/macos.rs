//! Starting a server under `sandbox-exec`.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;

use crate::backend::Backend;
use crate::error::SandboxError;
use crate::launch::{self, environment, own_folder, start_session};
use crate::plan::Plan;
use crate::process::{Home, Launch, Resources};
use crate::proxy::{EgressPolicy, Proxy};
use crate::seatbelt::Profile;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub fn choose_backend(_writable: &[PathBuf]) -> Result<Backend, SandboxError> {
    probe().map(|()| Backend::Seatbelt).map_err(SandboxError::NoBackend)
}

/// Whether each of this system's back ends works, with the reason and the cure if it does not.
pub fn diagnose() -> Vec<(bool, String)> {
    vec![probe().map_or_else(|fault| (false, fault), |()| (true, "Seatbelt works".into()))]
}

fn probe() -> Result<(), String> {
    match Command::new(SANDBOX_EXEC).args(["-p", "(version 1)(allow default)", "/usr/bin/true"]).output() {
        Ok(output) if output.status.success() => Ok(()),
        _ => {
            Err("sandbox-exec fails, as it does inside another sandbox; run mcpwire outside that one".into())
        }
    }
}

pub fn prepare(plan: &Plan, egress: Option<EgressPolicy>) -> io::Result<Launch> {
    let folder = own_folder(plan)?;
    let own = folder.path().canonicalize()?;
    let (mut proxy, mut port) = (None, None);
    if let Some(egress) = egress {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        port = Some(listener.local_addr()?.port());
        proxy = Some(Proxy::start(egress, || Ok(vec![(listener, None)]))?);
    }
    let profile = Profile::new(plan, &own, port);
    let mut command = Command::new(SANDBOX_EXEC);
    for (number, path) in profile.paths.into_iter().enumerate() {
        command.arg("-D").arg(OsString::from_iter([format!("P{number}=").into(), path.into_os_string()]));
    }
    command
        .arg("-p")
        .arg(profile.text)
        .args(launch::command(plan, &own.join("home")))
        .current_dir(&plan.working_folder);
    command.env_clear().envs(environment(plan, &own.join("home"), &own.join("tmp"), port));
    start_session(&mut command);
    Ok(Launch {
        command,
        resources: Resources {
            home: Some(Home::on_disk(plan, folder)?),
            _proxy: proxy,
            ..Resources::default()
        },
    })
}
