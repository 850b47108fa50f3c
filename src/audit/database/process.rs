//! Whether the process that was writing a session still runs. Its id alone does not say, since ids are used again.

/// `None` where the platform cannot tell. `then` is the process's [`identity`], which 0.1.0 did not store.
#[cfg(unix)]
pub fn is_running(pid: u32, then: Option<&str>) -> Option<bool> {
    use rustix::process::{Pid, test_kill_process};
    // The database is its owner's alone, so a process that we may not signal is not the writer.
    let exists = test_kill_process(Pid::from_raw(pid.try_into().ok()?)?).is_ok();
    let is_mcpwire =
        || std::fs::read_to_string(format!("/proc/{pid}/comm")).map_or(true, |name| name.contains("mcpwire"));
    Some(exists && then.map_or_else(is_mcpwire, |then| identity(pid).is_none_or(|now| now == then)))
}

#[cfg(not(unix))]
pub fn is_running(_pid: u32, _then: Option<&str>) -> Option<bool> {
    None
}

/// What tells a process from every other that has had its id: the boot, and its start in ticks since then.
#[cfg(target_os = "linux")]
pub fn identity(pid: u32) -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The start is field 22 in proc(5). The name, which is field 2, may hold anything.
    let start = status.rsplit_once(')')?.1.split_whitespace().nth(19)?;
    Some(format!("{} {start}", boot.trim()))
}

/// What tells a process from every other that has had its id: when it started.
#[cfg(all(unix, not(target_os = "linux")))]
pub fn identity(pid: u32) -> Option<String> {
    let mut ps = std::process::Command::new("/bin/ps");
    let output =
        ps.env_clear().env("TZ", "UTC").args(["-o", "lstart=", "-p", &pid.to_string()]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

#[cfg(not(unix))]
pub fn identity(_pid: u32) -> Option<String> {
    None
}
