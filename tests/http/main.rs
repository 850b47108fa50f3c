//! Remote servers, logins and `--listen`, against scripted HTTP peers on loopback.

mod install;
mod listen;
mod login;
mod provider;
mod remote;
#[path = "../support/mod.rs"]
mod support;
mod web;

#[cfg(target_os = "linux")]
impl support::Running {
    /// What `ps` shows to any user.
    fn command_line(&self) -> String {
        std::fs::read_to_string(format!("/proc/{}/cmdline", self.id())).unwrap()
    }
}
