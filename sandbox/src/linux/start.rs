//! The command that starts one process under bubblewrap or Landlock.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};

use super::descriptors::{self, Descriptors, OWN_BINARY};
use super::entry::{self, Config};
use super::grants::{Grants, check_home_links};
use super::hidden::Hidden;
use super::remount::Remounter;
use super::{bubblewrap, landlock, ports, seccomp};
use crate::backend::{Backend, LANDLOCK_SIGNALS};
use crate::launch::{self, environment, own_folder, start_session};
use crate::network::Network;
use crate::plan::{Access, Plan};
use crate::process::{Home, Launch, Resources};
use crate::proxy::{EgressPolicy, Proxy};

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
    let (mut hidden, hiding) = (!plan.hide.is_empty()).then(|| Hidden::watch(plan)).transpose()?.unzip();
    let plan = hiding.as_ref().unwrap_or(plan);
    let mut inherited = Descriptors::default();
    let (mut proxy, mut proxy_socket) = (None, None);
    if let Some(egress) = egress {
        let ((ours, theirs), forwards) = (UnixStream::pair()?, plan.network.forwards());
        proxy_socket = Some(inherited.add(theirs.into()));
        proxy = Some(Proxy::start(egress, move || ports::listeners(ours, &forwards))?);
    }
    let port = proxy_socket.map(|_| entry::PROXY_PORT);
    let own_sockets = landlock >= landlock::UNIX_SOCKETS;
    let (home, temp) = (bubblewrap::home(), bubblewrap::temp(plan));
    let mut grants = Grants::open(plan, |view| bubblewrap::names(plan, view))?;
    let (mut remounter, remount_socket) = Remounter::new()?;
    let (home_receiver, home_socket) = UnixStream::pair()?;
    let config = Config {
        command: launch::command(plan, &home),
        remount_socket: Some(inherited.add(remount_socket)),
        home_socket: Some(inherited.add(home_socket.into())),
        expected: grants.expected(),
        working_folder: plan.working_folder.clone().into(),
        environment: environment(plan, &home, &temp, port),
        proxy_socket,
        has_forwards: !plan.network.forwards().is_empty(),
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
    let links: Vec<_> =
        plan.home.links.iter().filter(|link| !bubblewrap::is_mounted(plan, link)).cloned().collect();
    let refresh = Box::new(move || {
        grants.refresh(Some(&mut remounter))?;
        hidden.as_mut().map_or(Ok(()), |hidden| hidden.refresh(&mut remounter))?;
        remounter.home().map_or(Ok(()), |home| check_home_links(home, &links))
    });
    let home = Some(Home::in_sandbox(plan, move || descriptors::receive(&home_receiver).map(Into::into)));
    let resources = Resources { home, refresh_grants: Some(refresh), _proxy: proxy, has_pid_namespace: true };
    Ok(Launch { command: finish(command, &config, inherited)?, resources })
}

fn under_landlock(plan: &Plan, version: u32) -> io::Result<Launch> {
    let folder = own_folder(plan)?;
    let own = folder.path().canonicalize()?;
    let with = |access| {
        let views = plan.files.views.iter().filter(move |view| view.access == access);
        views.map(|view| view.host.clone().into_os_string())
    };
    let (home, temp) = (own.join("home"), own.join("tmp"));
    // Rights cannot be taken away below a folder, so one link that must stay restricts the whole home.
    let keeps_links = plan.home.links.iter().any(|link| link.needs_protection);
    let mut grants = Grants::open(plan, |view| vec![view.host.clone()])?;
    let (opened_home, links) = (descriptors::open_without_links(&home)?, plan.home.links.clone());
    let config = Config {
        command: launch::command(plan, &home),
        remount_socket: None,
        home_socket: None,
        expected: grants.expected(),
        working_folder: plan.working_folder.clone().into(),
        environment: environment(plan, &home, &temp, None),
        proxy_socket: None,
        has_forwards: false,
        rules: landlock::Rules::Standalone {
            version,
            read: with(Access::Read).collect(),
            write: with(Access::Write).chain([if keeps_links { temp } else { own }.into()]).collect(),
            add_only: vec![home.into()],
            list: plan.files.listed.iter().map(Into::into).collect(),
        },
        filter: Some(seccomp::Filter::OnHost {
            network: plan.network == Network::All,
            signals_are_scoped: version >= LANDLOCK_SIGNALS,
            may_change_modes: plan.may_change_modes,
        }),
    };
    let command = finish(Command::new(OWN_BINARY), &config, Descriptors::default())?;
    let refresh = Box::new(move || grants.refresh(None).and(check_home_links(opened_home.as_fd(), &links)));
    let home = Some(Home::on_disk(plan, folder)?);
    let resources = Resources { home, refresh_grants: Some(refresh), ..Resources::default() };
    Ok(Launch { command, resources })
}

#[expect(unsafe_code, reason = "std cannot set a child's signal dispositions")]
fn finish(mut command: Command, config: &Config, inherited: Descriptors) -> io::Result<Command> {
    inherited.start_helper(&mut command, entry::ARGUMENT, config)?;
    start_session(&mut command);
    // A signal to the group would kill bubblewrap, and with it the server, before the server's handler ran.
    let ignore_signals = || {
        entry::set_relayed_signals(libc::SIG_IGN);
        Ok(())
    };
    // SAFETY: between fork and exec this only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(ignore_signals) };
    Ok(command)
}
