//! Process groups.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{self, Pid, kill_process_group, test_kill_process_group};

use super::{Signal, guardian};

/// Makes the command's process the leader of a new group.
pub(super) fn isolate(command: &mut Command) {
    command.process_group(0);
}

/// Lets a large message cross in few system calls. The kernel may refuse, which only costs speed.
#[cfg(target_os = "linux")]
pub(super) fn enlarge_pipes(stdin: &std::process::ChildStdin, stdout: &std::process::ChildStdout) {
    // A user's pipes share 64 MiB, past which every new one shrinks to two pages: leave room for many guests.
    const SIZE: usize = 256 * 1024;
    let _ = rustix::pipe::fcntl_setpipe_size(stdin, SIZE);
    let _ = rustix::pipe::fcntl_setpipe_size(stdout, SIZE);
}

/// A process group that is killed when this is dropped, or when we die.
pub(super) struct Group(Pid);

impl Group {
    pub(super) fn adopt(leader: &mut Child) -> io::Result<Self> {
        let group = Self(Pid::from_child(leader));
        guardian::guard(group.0)?;
        Ok(group)
    }

    pub(super) fn signal(&self, signal: Signal) {
        let signal = match signal {
            Signal::Interrupt => process::Signal::INT,
            Signal::Terminate => process::Signal::TERM,
            Signal::Hangup => process::Signal::HUP,
        };
        let _ = kill_process_group(self.0, signal);
    }

    pub(super) fn kill(&self) {
        let _ = kill_process_group(self.0, process::Signal::KILL);
    }

    pub(super) fn is_empty(&self) -> bool {
        test_kill_process_group(self.0).is_err()
    }

    pub(super) fn killed_status() -> ExitStatus {
        ExitStatus::from_raw(process::Signal::KILL.as_raw())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        guardian::release(self.0);
    }
}
