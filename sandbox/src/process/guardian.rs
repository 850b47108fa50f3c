//! One small process that ends our servers if we are killed outright.
//!
//! It reads notes from a pipe that only we hold, which say what process groups to look after.
//! However we die, the kernel closes the pipe, and the guardian ends what is left.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use serde::{Deserialize, Serialize};

use super::tree::{BEFORE_KILL, BEFORE_TERMINATE, LOOK_INTERVAL};

pub(super) const ARGUMENT: &str = "--internal-guardian";

static WARDS: Mutex<Wards> = Mutex::new(Wards { groups: BTreeMap::new(), guardian: None });

struct Wards {
    /// Each group's note, to repeat to a new guardian.
    groups: BTreeMap<i32, String>,
    guardian: Option<Child>,
}

#[derive(Serialize, Deserialize)]
enum Note {
    Guard { group: i32, folder: Option<OsString> },
    Release { group: i32 },
}

impl Note {
    fn line(&self) -> String {
        serde_json::to_string(self).expect("a note is plain data") + "\n"
    }
}

/// Has `group` ended and `folder` deleted if we die. Starts the guardian if there is none, or it was killed.
pub(super) fn guard(group: Pid, folder: Option<&Path>) -> io::Result<()> {
    let line = Note::Guard { group: group.as_raw_pid(), folder: folder.map(Into::into) }.line();
    let mut wards = wards();
    wards.groups.insert(group.as_raw_pid(), line.clone());
    if wards.tell(&line).is_ok() {
        return Ok(());
    }
    if let Some(mut dead) = wards.guardian.replace(start()?) {
        let _ = dead.try_wait();
    }
    let all: String = wards.groups.values().map(String::as_str).collect();
    wards.tell(&all)
}

/// Forgets `group`, whose number the system may now give to another.
pub(super) fn release(group: Pid) {
    let mut wards = wards();
    wards.groups.remove(&group.as_raw_pid());
    let _ = wards.tell(&Note::Release { group: group.as_raw_pid() }.line());
}

/// How many servers are running.
#[cfg(target_os = "linux")]
pub(super) fn wards_count() -> usize {
    wards().groups.len()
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
    let mut wards = BTreeMap::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            // To `kill`, group 1 means every process there is.
            Ok(Note::Guard { group: group @ 2.., folder }) => drop(wards.insert(group, folder)),
            Ok(Note::Release { group }) => drop(wards.remove(&group)),
            _ => {}
        }
    }
    let mut groups = wards.keys().copied().filter_map(Pid::from_raw).collect();
    // Our death closed each server's input, which is the first step of stopping it.
    signal_after(BEFORE_TERMINATE, Signal::TERM, &mut groups);
    signal_after(BEFORE_KILL, Signal::KILL, &mut groups);
    for folder in wards.into_values().flatten() {
        let _ = fs::remove_dir_all(folder);
    }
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
