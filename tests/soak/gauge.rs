//! What a process holds, as `/proc` has it.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::MIB;
use crate::support::{Home, Share, WAIT_TIMEOUT, eventually};

/// What the database's cache and a fragmented heap may keep. After a crowd that is between 5 and 8 MiB.
const SLACK: usize = 16 * MIB;
/// The bounds are for a release build. A debug build has about this many more MiB of code resident.
const DEBUG_CODE: usize = if cfg!(debug_assertions) { 24 } else { 0 };

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Resident bytes that no file backs.
    pub memory: usize,
    pub descriptors: usize,
    pub threads: usize,
    /// Child processes, including zombies.
    pub children: usize,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        Self {
            memory: status(pid, "RssAnon:") << 10,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            threads: status(pid, "Threads:"),
            children: children(pid).len(),
        }
    }

    /// The most that it holds over half a second, in which threads and files come into use.
    pub fn settled(pid: u32) -> Self {
        let samples = (0..5).map(|_| {
            std::thread::sleep(Duration::from_millis(100));
            Self::of(pid)
        });
        samples.max_by_key(|usage| usage.descriptors + usage.threads).unwrap()
    }

    /// What a share holds once it has served a guest and is waiting for the next.
    pub fn at_rest(home: &Home, share: &Share) -> Self {
        let mut guest = home.join(share, &[]);
        let server = guest.text("pid", json!({})).parse().unwrap();
        guest.finish();
        let pid = share.process.id();
        // The watchdog, and a server that is ready for the next guest.
        let is_ready = |children: Vec<u32>| children.len() == 2 && !children.contains(&server);
        eventually("the share to rest", || is_ready(children(pid)).then_some(()));
        Self::settled(pid)
    }

    /// Waits until the process holds no more than this again.
    #[track_caller]
    pub fn is_regained_by(self, pid: u32) -> Self {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        loop {
            let now = Self::of(pid);
            if now.memory <= self.memory + SLACK
                && now.descriptors <= self.descriptors
                && now.threads <= self.threads
                && now.children <= self.children
            {
                return now;
            }
            assert!(Instant::now() < deadline, "it grew from {self:?} to {now:?}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Prints the most that the process ever had resident, which must be within `bound` MiB.
#[track_caller]
pub fn assert_peak(what: &str, pid: u32, bound: usize) {
    let (peak, bound) = (status(pid, "VmHWM:") >> 10, bound + DEBUG_CODE);
    println!("{what}: peak {peak} MiB of {bound}");
    assert!(peak <= bound, "{what}: {peak} MiB, and the bound is {bound}");
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// For the test itself, which holds three pipes for each guest.
pub fn allow_all_descriptors() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

fn status(pid: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    value.expect("the process is alive").parse().unwrap()
}
