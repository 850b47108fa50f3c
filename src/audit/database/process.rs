//! Whether the process that was writing a session still exists.

/// `None` where the platform cannot tell.
#[cfg(unix)]
pub fn exists(pid: u32) -> Option<bool> {
    use rustix::process::{Pid, test_kill_process};
    // The database is its owner's alone, so a process that we may not signal is not the writer.
    Some(test_kill_process(Pid::from_raw(pid.try_into().ok()?)?).is_ok())
}

#[cfg(not(unix))]
pub fn exists(_pid: u32) -> Option<bool> {
    None
}
