//! One small process that ends our servers if we are killed outright.
//!
//! It reads lines from a pipe that only we hold: `+GROUP` for a process group to look after, and `-GROUP`
//! for one that has ended. However we die, the kernel closes the pipe, and the guardian ends what is left.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::Haste;
use super::tree::LOOK_INTERVAL;

pub(super) const ARGUMENT: &str = "--internal-guardian";

static WARDS: Mutex<Wards> = Mutex::new(Wards { groups: BTreeSet::new(), guardian: None });

struct Wards {
    groups: BTreeSet<i32>,
    guardian: Option<Child>,
}

/// Has `group` ended if we die, starting the guardian if there is none or it was killed.
pub(super) fn guard(group: Pid) -> io::Result<()> {
    let mut wards = wards();
    wards.groups.insert(group.as_raw_pid());
    if wards.tell(&format!("+{}\n", group.as_raw_pid())).is_ok() {
        return Ok(());
    }
    if let Some(mut dead) = wards.guardian.replace(start()?) {
        let _ = dead.try_wait();
    }
    let all: String = wards.groups.iter().map(|group| format!("+{group}\n")).collect();
    wards.tell(&all)
}

/// Forgets `group`, whose number the system may now give to another.
pub(super) fn release(group: Pid) {
    let mut wards = wards();
    wards.groups.remove(&group.as_raw_pid());
    let _ = wards.tell(&format!("-{}\n", group.as_raw_pid()));
}

fn wards() -> MutexGuard<'static, Wards> {
    WARDS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Wards {
    fn tell(&mut self, lines: &str) -> io::Result<()> {
        let pipe = self.guardian.as_mut().and_then(|guardian| guardian.stdin.as_mut());
        pipe.ok_or(io::ErrorKind::BrokenPipe)?.write_all(lines.as_bytes())
    }
}

fn start() -> io::Result<Child> {
    // This name still works after an upgrade has replaced the file.
    let ourselves =
        if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    // In a group of its own, it survives whatever is sent to ours.
    Command::new(ourselves)
        .arg0("mcpwire")
        .arg(ARGUMENT)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

/// The guardian's whole life.
pub(super) fn run() -> ExitCode {
    let mut groups = Vec::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let Ok(number) = line.parse::<i32>() else { continue };
        // To `kill`, group 1 means every process there is.
        let Some(group) = number.checked_abs().filter(|&group| group > 1).and_then(Pid::from_raw) else {
            continue;
        };
        groups.retain(|&known| known != group);
        if number > 0 {
            groups.push(group);
        }
    }
    // Our death closed each server's input, which is the first step of stopping it.
    let (before_terminate, before_kill) = Haste::Hurry.waits();
    signal_after(before_terminate, Signal::TERM, &mut groups);
    signal_after(before_kill, Signal::KILL, &mut groups);
    ExitCode::SUCCESS
}

fn signal_after(wait: Duration, signal: Signal, groups: &mut Vec<Pid>) {
    let deadline = Instant::now() + wait;
    while !groups.is_empty() && Instant::now() < deadline {
        thread::sleep(LOOK_INTERVAL);
        groups.retain(|&group| test_kill_process_group(group).is_ok());
    }
    for &group in groups.iter() {
        let _ = kill_process_group(group, signal);
    }
}
