//! One small process that ends our servers if we are killed outright.
//!
//! We tell it which process groups to watch, through a pipe whose writing end only we hold.
//! However we die, the kernel closes the pipe, and the watchdog ends what is left. It also holds each
//! temporary home open, and keeps the files in those that we had not finished with.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use serde::{Deserialize, Serialize};

use super::home::Rescue;
use super::signal::{KILL_GRACE, POLL_INTERVAL, TERM_GRACE};

pub const ARGUMENT: &str = "--internal-watchdog";

static WATCHED: Mutex<Watched> =
    Mutex::new(Watched { groups: BTreeMap::new(), homes: BTreeMap::new(), watchdog: None });

struct Watched {
    /// Each group's message, to send again to a new watchdog.
    groups: BTreeMap<i32, String>,
    /// The same for each home, by its path.
    homes: BTreeMap<OsString, String>,
    watchdog: Option<Child>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Watch { group: i32 },
    Release { group: i32 },
    Hold(Rescue),
    LetGo { path: OsString },
}

impl Message {
    fn line(&self) -> String {
        serde_json::to_string(self).expect("a message is plain data") + "\n"
    }
}

/// If we die, the watchdog will end `group`. Starts the watchdog if there is none, or it was killed.
pub fn watch(group: Pid) -> io::Result<()> {
    let line = Message::Watch { group: group.as_raw_pid() }.line();
    let mut watched = watched();
    watched.groups.insert(group.as_raw_pid(), line.clone());
    if watched.send(&line).is_ok() {
        return Ok(());
    }
    if let Some(mut dead) = watched.watchdog.replace(start()?) {
        let _ = dead.try_wait();
    }
    let all: String = watched.groups.values().chain(watched.homes.values()).map(String::as_str).collect();
    watched.send(&all)
}

/// Forgets `group`, whose number the system may now give to another.
pub fn release(group: Pid) {
    let mut watched = watched();
    watched.groups.remove(&group.as_raw_pid());
    let _ = watched.send(&Message::Release { group: group.as_raw_pid() }.line());
}

/// If we die, the watchdog will keep this home's files and delete its folder.
pub fn hold(home: &Rescue) {
    let line = Message::Hold(home.clone()).line();
    let mut watched = watched();
    let _ = watched.send(&line);
    watched.homes.insert(home.path.clone(), line);
}

/// Forgets a home that we have finished with.
pub fn let_go(home: &Rescue) {
    let mut watched = watched();
    watched.homes.remove(&home.path);
    let _ = watched.send(&Message::LetGo { path: home.path.clone() }.line());
}

/// How many servers are running.
#[cfg(target_os = "linux")]
pub fn watched_count() -> usize {
    watched().groups.len()
}

fn watched() -> MutexGuard<'static, Watched> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watched {
    fn send(&mut self, lines: &str) -> io::Result<()> {
        let pipe = self.watchdog.as_mut().and_then(|watchdog| watchdog.stdin.as_mut());
        pipe.ok_or(io::ErrorKind::BrokenPipe)?.write_all(lines.as_bytes())
    }
}

fn start() -> io::Result<Child> {
    // This name still works after an upgrade has replaced the file.
    let own_binary =
        if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    // In a group of its own, it survives whatever is sent to ours.
    Command::new(own_binary)
        .arg0("mcpwire")
        .arg(ARGUMENT)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

/// The watchdog's `main`.
pub fn run() -> ExitCode {
    let (mut watched, mut homes) = (BTreeSet::new(), BTreeMap::new());
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            // To `kill`, group 1 means every process there is.
            Ok(Message::Watch { group: group @ 2.. }) => drop(watched.insert(group)),
            Ok(Message::Release { group }) => drop(watched.remove(&group)),
            Ok(Message::Hold(home)) => drop(homes.insert(home.path.clone(), (home.open(), home))),
            Ok(Message::LetGo { path }) => drop(homes.remove(&path)),
            _ => {}
        }
    }
    let mut groups = watched.into_iter().filter_map(Pid::from_raw).collect();
    // Our death closed each server's input, which is the first step of stopping it.
    signal_after(TERM_GRACE, Signal::TERM, &mut groups);
    signal_after(KILL_GRACE, Signal::KILL, &mut groups);
    for (opened, home) in homes.into_values() {
        if let Some(notice) = opened.and_then(|opened| home.keep(&opened)) {
            home.leave_unsaid(&notice);
        }
        let _ = home.folder.map(fs::remove_dir_all);
    }
    ExitCode::SUCCESS
}

fn signal_after(wait: Duration, signal: Signal, groups: &mut Vec<Pid>) {
    wait_for(wait, groups);
    for &group in groups.iter() {
        let _ = kill_process_group(group, signal);
    }
}

/// Waits at most this long for `groups` to end, and leaves in it those that have not.
pub fn wait_for(wait: Duration, groups: &mut Vec<Pid>) {
    let deadline = Instant::now() + wait;
    while !groups.is_empty() && Instant::now() < deadline {
        thread::sleep(POLL_INTERVAL);
        groups.retain(|&group| test_kill_process_group(group).is_ok());
    }
}
