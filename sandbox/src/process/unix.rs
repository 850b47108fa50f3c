//! Process groups.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::{fs, io};

use rustix::process::{self, Pid, kill_process_group, test_kill_process_group};

use super::signal::Signal;
use super::watchdog;

/// Makes the command's process the leader of a new group.
pub fn isolate(command: &mut Command) {
    command.process_group(0);
}

/// Lets a large message cross in few system calls. The kernel may refuse, which only costs speed.
#[cfg(target_os = "linux")]
pub fn enlarge_pipes(stdin: &std::process::ChildStdin, stdout: &std::process::ChildStdout) {
    const SIZE: usize = 256 * 1024;
    // A user's pipes share 64 MiB, past which every new one, in any program, shrinks to two pages.
    if watchdog::watched_count() >= 32 {
        return;
    }
    let _ = rustix::pipe::fcntl_setpipe_size(stdin, SIZE);
    let _ = rustix::pipe::fcntl_setpipe_size(stdout, SIZE);
}

/// Overwrites these `parts` of the argument `typed` in our own command line, which any user can list. Linux only.
pub fn conceal(typed: &str, parts: &[Range<usize>]) {
    if cfg!(target_os = "linux") && !parts.is_empty() {
        overwrite(typed, parts);
    }
}

fn overwrite(typed: &str, parts: &[Range<usize>]) -> Option<()> {
    // proc_pid_stat(5): the arguments' address is field 48, and the name, which may hold spaces, is field 2.
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let mut end: u64 = status.rsplit(')').next()?.split_whitespace().nth(48 - 3)?.parse().ok()?;
    let memory = fs::File::options().write(true).open("/proc/self/mem").ok()?;
    for word in fs::read("/proc/self/cmdline").ok()?.split(|&byte| byte == 0) {
        end += word.len() as u64;
        if word.ends_with(typed.as_bytes()) {
            for part in parts {
                memory.write_all_at(&vec![b'*'; part.len()], end - (typed.len() - part.start) as u64).ok()?;
            }
        }
        end += 1;
    }
    Some(())
}

/// A process group that is killed when this is dropped, or when we die.
pub struct Group(Pid);

impl Group {
    pub fn adopt(leader: &mut Child) -> io::Result<Self> {
        let group = Self(Pid::from_child(leader));
        watchdog::watch(group.0)?;
        Ok(group)
    }

    pub fn signal(&self, signal: Signal) {
        let signal = match signal {
            Signal::Interrupt => process::Signal::INT,
            Signal::Terminate => process::Signal::TERM,
            Signal::Hangup => process::Signal::HUP,
            Signal::Quit => process::Signal::QUIT,
            Signal::User1 => process::Signal::USR1,
            Signal::User2 => process::Signal::USR2,
        };
        let _ = kill_process_group(self.0, signal);
    }

    pub fn kill(&self) {
        let _ = kill_process_group(self.0, process::Signal::KILL);
    }

    pub fn is_empty(&self) -> bool {
        test_kill_process_group(self.0).is_err()
    }

    pub fn killed_status() -> ExitStatus {
        ExitStatus::from_raw(process::Signal::KILL.as_raw())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        watchdog::release(self.0);
    }
}
