//! The system calls that a server may not make.

use std::collections::BTreeMap;
use std::io;

use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
    sock_filter,
};
use serde::{Deserialize, Serialize};

// Calls added since Linux 5.1 have one number on every architecture. libc does not name these on all.
const SYS_FCHMODAT2: c_long = 452;
const SYS_STATMOUNT: c_long = 457;
/// `setxattrat`, the first call that this filter was not written for. x32 numbers lie above it too.
const FIRST_UNKNOWN: u32 = 463;

const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const F_SETOWN_EX: u32 = 15;
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Calls that reach into other processes, and kernel interfaces that exploits use and servers do not.
const NEVER: &[c_long] = &[
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    SYS_STATMOUNT,
];

/// What namespaces would have kept apart, and Landlock does not.
const SHARED_WITH_HOST: &[c_long] = &[
    // Leaving the process group would let a daemon outlive us.
    libc::SYS_setsid,
    libc::SYS_setpgid,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_inotify_add_watch,
    libc::SYS_fanotify_init,
    libc::SYS_ioprio_set,
];

/// Landlock lets these act on any file that the user owns.
const MODE_CHANGES: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

#[cfg(target_arch = "x86_64")]
const OLD_MODE_CHANGES: &[c_long] = &[
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
    libc::SYS_utime,
    libc::SYS_utimes,
    libc::SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_MODE_CHANGES: &[c_long] = &[];

/// Which filter a process gets.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Filter {
    /// Inside bubblewrap. `unix_sockets` is for when Landlock can keep them to the server's own.
    Namespaced { unix_sockets: bool },
    /// With no namespaces. It holds the process id, so the process that it is for must compile it.
    OnHost { network: bool, signals_are_scoped: bool, may_change_modes: bool },
}

pub struct Program(BpfProgram);

/// An argument's position, and a comparison of its low 32 bits, which are all that these calls read.
type Test = (u8, SeccompCmpOp, u32);

/// For each call, the cases that are denied: each a list of tests that all hold. With no case, all are.
#[derive(Default)]
struct Denied(BTreeMap<c_long, Vec<Vec<Test>>>);

pub fn check_supported() -> Result<(), String> {
    let architecture = std::env::consts::ARCH;
    TargetArch::try_from(architecture)
        .map(drop)
        .map_err(|_| format!("mcpwire has no seccomp filter for {architecture}."))
}

impl Filter {
    pub fn compile(self) -> io::Result<Program> {
        let mut denied = Denied::default();
        denied.always(NEVER);
        let new_user = libc::CLONE_NEWUSER.cast_unsigned();
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            denied.when(call, [(0, MaskedEq(new_user.into()), new_user)]);
        }
        for typing in [libc::TIOCSTI, libc::TIOCLINUX] {
            denied.when(libc::SYS_ioctl, [(1, Eq, typing as u32)]);
        }
        match self {
            Self::Namespaced { unix_sockets } => denied.sockets(true, unix_sockets),
            Self::OnHost { network, signals_are_scoped, may_change_modes } => {
                denied.sockets(network, false);
                denied.always(SHARED_WITH_HOST);
                denied.other_processes(signals_are_scoped);
                if !may_change_modes {
                    denied.mode_changes();
                }
            }
        }
        denied.compile().map_err(io::Error::other)
    }
}

impl Denied {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    fn when(&mut self, call: c_long, tests: impl IntoIterator<Item = Test>) {
        self.0.entry(call).or_default().push(tests.into_iter().collect());
    }

    /// Families are allowed by name, because some, such as vsock, pass through a network namespace.
    fn sockets(&mut self, internet: bool, unix: bool) {
        let families = [
            (libc::AF_INET, internet),
            (libc::AF_INET6, internet),
            (libc::AF_NETLINK, internet),
            (libc::AF_UNIX, unix),
        ];
        let allowed = families.into_iter().filter(|&(_, allowed)| allowed).map(|(family, _)| family);
        // No socket is of the unspecified family: it keeps the list from being empty.
        self.when(
            libc::SYS_socket,
            allowed.chain([libc::AF_UNSPEC]).map(|family| (0, Ne, family.cast_unsigned())),
        );
        let netlink = (0, Eq, libc::AF_NETLINK.cast_unsigned());
        self.when(libc::SYS_socket, [netlink, (2, Ne, libc::NETLINK_ROUTE.cast_unsigned())]);
        self.when(libc::SYS_socketpair, [(0, Ne, libc::AF_UNIX.cast_unsigned())]);
        // Runtimes need stream pairs for their pipes, but either half of a datagram pair can send to any path.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW].into_iter().filter(|_| !unix) {
            self.when(libc::SYS_socketpair, [(1, MaskedEq(SOCKET_TYPE_MASK), kind.cast_unsigned())]);
        }
    }

    fn other_processes(&mut self, signals_are_scoped: bool) {
        let own = std::process::id();
        let is_other = |position| [(position, Ne, 0), (position, Ne, own)];
        for call in [
            libc::SYS_prlimit64,
            libc::SYS_sched_setscheduler,
            libc::SYS_sched_setparam,
            libc::SYS_sched_setattr,
        ] {
            self.when(call, is_other(0));
        }
        self.when(libc::SYS_setpriority, [(0, Ne, 0)]);
        self.when(libc::SYS_setpriority, is_other(1));
        if signals_are_scoped {
            return;
        }
        self.always(&[libc::SYS_tkill, libc::SYS_pidfd_send_signal]);
        for call in [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo]
        {
            self.when(call, is_other(0));
        }
        // A descriptor's owner is sent SIGIO.
        for (call, request) in [
            (libc::SYS_fcntl, libc::F_SETOWN.cast_unsigned()),
            (libc::SYS_fcntl, F_SETOWN_EX),
            (libc::SYS_ioctl, FIOSETOWN),
            (libc::SYS_ioctl, SIOCSPGRP),
        ] {
            self.when(call, [(1, Eq, request)]);
        }
    }

    fn mode_changes(&mut self) {
        self.always(MODE_CHANGES);
        self.always(OLD_MODE_CHANGES);
        for request in [libc::FS_IOC_SETFLAGS as u32, FS_IOC_FSSETXATTR] {
            self.when(libc::SYS_ioctl, [(1, Eq, request)]);
        }
    }

    fn compile(self) -> Result<Program, seccompiler::BackendError> {
        let condition = |(position, comparison, value): Test| {
            SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, value.into())
        };
        let rule =
            |tests: Vec<Test>| SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?);
        let rules = (self.0.into_iter())
            .map(|(call, cases)| Ok((call, cases.into_iter().map(rule).collect::<Result<_, _>>()?)))
            .collect::<Result<_, _>>()?;
        let deny = SeccompAction::Errno(libc::EPERM.cast_unsigned());
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, deny, std::env::consts::ARCH.try_into()?)?;
        Ok(Program([&absent_calls()[..], &BpfProgram::try_from(filter)?].concat()))
    }
}

/// Returns ENOSYS for `clone3`, whose flags a filter cannot read, and for every call newer than this list, so
/// that libraries fall back to an older call. Written by hand, as seccompiler has no ranges and only one errno.
fn absent_calls() -> [sock_filter; 4] {
    let step = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0, FIRST_UNKNOWN),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 0, 1, libc::SYS_clone3 as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned()),
    ]
}

impl Program {
    pub fn apply(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(io::Error::other)
    }

    /// As the kernel lays it out.
    pub fn to_bytes(&self) -> Vec<u8> {
        let bytes = |step: &sock_filter| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        };
        self.0.iter().flat_map(bytes).collect()
    }
}
