//! The command that starts one process under bubblewrap or Landlock.

use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};

use super::descriptors::Descriptors;
use super::entry::{self, Config};
use super::{bubblewrap, landlock, seccomp};
use crate::backend::{Backend, LANDLOCK_SIGNALS};
use crate::launch::{environment, own_folder, start_session};
use crate::network::Network;
use crate::plan::{Access, Plan};
use crate::process::{Launch, Resources};
use crate::proxy::{EgressPolicy, Proxy};

const OWN_BINARY: &str = "/proc/self/exe";

pub fn prepare(plan: &Plan, egress: Option<EgressPolicy>) -> io::Result<Launch> {
    match &plan.backend {
        Backend::Bubblewrap { program, landlock } => {
            under_bubblewrap(plan, egress, Command::new(program), *landlock)
        }
        Backend::Landlock { version, .. } => under_landlock(plan, *version),
        Backend::Seatbelt => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn under_bubblewrap(
    plan: &Plan,
    egress: Option<EgressPolicy>,
    mut command: Command,
    landlock: u32,
) -> io::Result<Launch> {
    let mut inherited = Descriptors::default();
    let (mut proxy, mut proxy_socket) = (None, None);
    if let Some(egress) = egress {
        let (ours, theirs) = UnixStream::pair()?;
        proxy_socket = Some(inherited.add(theirs.into()));
        proxy = Some(Proxy::start(egress, move || entry::receive_listener(&ours))?);
    }
    let port = proxy_socket.map(|_| entry::PROXY_PORT);
    let own_sockets = landlock >= landlock::UNIX_SOCKETS;
    let (home, temp) = (bubblewrap::home(), bubblewrap::temp(plan));
    let config = Config {
        command: plan.command.clone(),
        working_folder: plan.working_folder.clone().into(),
        environment: environment(plan, &home, &temp, port),
        proxy_socket,
        rules: landlock::Rules::UnderBubblewrap {
            version: landlock,
            own_folders: [home.into(), temp.into()],
            hide_mounts: plan.files.renames(),
        },
        filter: None,
    };
    let filter = seccomp::Filter::Namespaced { unix_sockets: own_sockets };
    let options = bubblewrap::options(plan, &filter.compile()?, &mut inherited)?;
    // Run by descriptor, our binary needs no path in the sandbox, and is still this version after an upgrade.
    let own_binary =
        inherited.add(rustix::fs::open(OWN_BINARY, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    command.arg0("bwrap").arg("--args").arg(inherited.add_bytes(&options)?.to_string());
    command.arg(format!("/proc/self/fd/{own_binary}"));
    let resources = Resources { folder: None, _proxy: proxy, has_pid_namespace: true };
    Ok(Launch { command: finish(command, &config, inherited)?, resources })
}

fn under_landlock(plan: &Plan, version: u32) -> io::Result<Launch> {
    let folder = own_folder()?;
    let own = folder.path().canonicalize()?;
    let with = |access| {
        let views = plan.files.views.iter().filter(move |view| view.access == access);
        views.map(|view| view.host.clone().into_os_string())
    };
    let config = Config {
        command: plan.command.clone(),
        working_folder: plan.working_folder.clone().into(),
        environment: environment(plan, &own.join("home"), &own.join("tmp"), None),
        proxy_socket: None,
        rules: landlock::Rules::Standalone {
            version,
            read: with(Access::Read).collect(),
            write: with(Access::Write).chain([own.into()]).collect(),
            list: plan.files.listed.iter().map(Into::into).collect(),
        },
        filter: Some(seccomp::Filter::OnHost {
            network: plan.network == Network::All,
            signals_are_scoped: version >= LANDLOCK_SIGNALS,
            may_change_modes: plan.may_change_modes,
        }),
    };
    let command = finish(Command::new(OWN_BINARY), &config, Descriptors::default())?;
    Ok(Launch { command, resources: Resources { folder: Some(folder), ..Resources::default() } })
}

#[expect(unsafe_code, reason = "std cannot hand descriptors to a child")]
fn finish(mut command: Command, config: &Config, mut inherited: Descriptors) -> io::Result<Command> {
    let config = inherited.add_bytes(&serde_json::to_vec(config)?)?;
    // The server's variables, such as LD_PRELOAD, must not act on anything that is not yet confined.
    command.args([entry::ARGUMENT, &config.to_string()]).env_clear();
    start_session(&mut command);
    let hand_over = move || {
        // A signal to the group would kill bubblewrap, and with it the server, before the server's handler ran.
        entry::set_relayed_signals(libc::SIG_IGN);
        inherited.0.iter().try_for_each(|descriptor| Ok(fcntl_setfd(descriptor, FdFlags::empty())?))
    };
    // SAFETY: between fork and exec this only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(hand_over) };
    Ok(command)
}
