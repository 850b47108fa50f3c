//! The Linux back ends.
//!
//! Both run our own binary once more, as the [`entry`] stage, which shuts the last doors and becomes the
//! server. All that it needs travels in inherited descriptors, so no process list shows a path or a value.

mod bubblewrap;
pub(crate) mod entry;
mod landlock;
mod probe;
mod seccomp;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use entry::Order;
pub(super) use probe::{choose_backend, diagnose};
use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};

use super::launch::{Launch, environment, own_folder, start_session};
use super::plan::{Access, Plan};
use super::proxy::{Gate, Proxy};
use super::{Backend, Network};

const OURSELVES: &str = "/proc/self/exe";

pub(super) fn prepare(plan: &Plan, gate: Option<Gate>) -> io::Result<Launch> {
    match &plan.backend {
        Backend::Bubblewrap { program, landlock } => {
            under_bubblewrap(plan, gate, Command::new(program), *landlock)
        }
        Backend::Landlock { version, .. } => under_landlock(plan, *version),
        Backend::Seatbelt => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn under_bubblewrap(
    plan: &Plan,
    gate: Option<Gate>,
    mut command: Command,
    landlock: u32,
) -> io::Result<Launch> {
    let mut handed = Descriptors::default();
    let (mut proxy, mut proxy_socket) = (None, None);
    if let Some(gate) = gate {
        let (ours, theirs) = UnixStream::pair()?;
        proxy_socket = Some(handed.add(theirs.into()));
        proxy = Some(Proxy::start(gate, move || entry::receive_listener(&ours))?);
    }
    let port = proxy_socket.map(|_| entry::PROXY_PORT);
    let own_sockets = landlock >= landlock::UNIX_SOCKETS;
    let (home, temp) = (bubblewrap::home(), bubblewrap::temp(plan));
    let order = Order {
        command: plan.command.clone(),
        working_folder: plan.working_folder.clone().into(),
        environment: environment(plan, &home, &temp, port),
        proxy_socket,
        rules: landlock::Rules::Gaps {
            version: landlock,
            own_folders: [home.into(), temp.into()],
            hide_mounts: plan.files.renames(),
        },
        filter: None,
    };
    let filter = seccomp::Filter::Namespaced { unix_sockets: own_sockets };
    let options = bubblewrap::options(plan, &filter.compile()?, &mut handed)?;
    // By descriptor, our binary needs no place inside, and is still this version after an upgrade.
    let ourselves = handed.add(rustix::fs::open(OURSELVES, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    command.arg0("bwrap").arg("--args").arg(handed.add_bytes(&options)?.to_string());
    command.arg(format!("/proc/self/fd/{ourselves}"));
    Ok(Launch {
        command: finish(command, &order, handed)?,
        folder: None,
        attachment: Box::new(proxy),
        ends_whole: true,
    })
}

fn under_landlock(plan: &Plan, version: u32) -> io::Result<Launch> {
    let folder = own_folder()?;
    let own = folder.path().canonicalize()?;
    let with = |access| {
        let views = plan.files.views.iter().filter(move |view| view.access == access);
        views.map(|view| view.host.clone().into_os_string())
    };
    let order = Order {
        command: plan.command.clone(),
        working_folder: plan.working_folder.clone().into(),
        environment: environment(plan, &own.join("home"), &own.join("tmp"), None),
        proxy_socket: None,
        rules: landlock::Rules::Whole {
            version,
            read: with(Access::Read).collect(),
            write: with(Access::Write).chain([own.into()]).collect(),
            list: plan.files.listed.iter().map(Into::into).collect(),
        },
        filter: Some(seccomp::Filter::OnHost {
            network: plan.network == Network::All,
            signals_are_scoped: version >= super::backend::LANDLOCK_SIGNALS,
            may_change_modes: plan.may_change_modes,
        }),
    };
    let command = finish(Command::new(OURSELVES), &order, Descriptors::default())?;
    Ok(Launch { command, folder: Some(folder), attachment: Box::new(()), ends_whole: false })
}

#[expect(unsafe_code, reason = "std cannot hand descriptors to a child")]
fn finish(mut command: Command, order: &Order, mut handed: Descriptors) -> io::Result<Command> {
    let order = handed.add_bytes(&serde_json::to_vec(order)?)?;
    // The server's variables, such as LD_PRELOAD, must not act on anything that is not yet confined.
    command.args([entry::ARGUMENT, &order.to_string()]).env_clear();
    start_session(&mut command);
    let hand_over = move || {
        // bubblewrap would die of a signal to the group, and the server with it before its handler ran.
        entry::set_relayed_signals(libc::SIG_IGN);
        handed.0.iter().try_for_each(|descriptor| Ok(fcntl_setfd(descriptor, FdFlags::empty())?))
    };
    // SAFETY: between fork and exec this only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(hand_over) };
    Ok(command)
}

/// Descriptors that one child inherits, and no other.
#[derive(Default)]
struct Descriptors(Vec<OwnedFd>);

impl Descriptors {
    fn add(&mut self, descriptor: OwnedFd) -> RawFd {
        self.0.push_mut(descriptor).as_raw_fd()
    }

    fn add_bytes(&mut self, bytes: &[u8]) -> io::Result<RawFd> {
        let mut file = File::from(memfd_create("mcpwire", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.add(file.into()))
    }
}
