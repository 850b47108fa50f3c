//! The signals that we receive.

use std::io;
use std::task::{Context, Poll, ready};

use async_signal::Signal as Os;
use mcpwire_engine::ExitReason;
use smol::stream::StreamExt;

use mcpwire_sandbox::Signal;

#[cfg(unix)]
const CAUGHT: [(Os, Signal); 6] = [
    (Os::Int, Signal::Interrupt),
    (Os::Term, Signal::Terminate),
    (Os::Hup, Signal::Hangup),
    (Os::Quit, Signal::Quit),
    (Os::Usr1, Signal::User1),
    (Os::Usr2, Signal::User2),
];
#[cfg(windows)]
const CAUGHT: [(Os, Signal); 1] = [(Os::Int, Signal::Interrupt)];

/// Catches signals from when it is made until the process ends.
pub struct Signals(async_signal::Signals);

impl Signals {
    /// Starts catching.
    pub fn catch() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        end_with_npx()?;
        let wanted = CAUGHT.into_iter().filter(|&(_, signal)| signal != Signal::Hangup || !ignores_hangup());
        async_signal::Signals::new(wanted.map(|(os, _)| os)).map(Self)
    }

    /// Catches none, for a run of the driver inside another.
    pub fn none() -> io::Result<Self> {
        async_signal::Signals::new::<Os>([]).map(Self)
    }

    /// Waits for a signal that ends us.
    pub async fn exit_reason(&mut self) -> ExitReason {
        loop {
            if let Some(reason) = exit_reason(smol::future::poll_fn(|cx| self.poll_next(cx)).await) {
                return reason;
            }
        }
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Signal> {
        let received = ready!(self.0.poll_next(cx)).and_then(Result::ok);
        CAUGHT
            .into_iter()
            .find(|&(os, _)| Some(os) == received)
            .map_or(Poll::Pending, |(_, signal)| Poll::Ready(signal))
    }
}

/// Whether we run under `nohup`.
#[cfg(unix)]
#[expect(unsafe_code, reason = "rustix has no call that reads a signal's disposition")]
fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut present) == 0
            && present.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(not(unix))]
fn ignores_hangup() -> bool {
    false
}

/// `npx` starts us through `sh`, and signals only that. Debian's `sh` then dies without telling us.
#[cfg(target_os = "linux")]
fn end_with_npx() -> io::Result<()> {
    use rustix::process::{Signal, set_parent_process_death_signal};
    let variable = |name| std::env::var(name).unwrap_or_default();
    let script = variable("npm_lifecycle_script");
    if variable("npm_lifecycle_event") == "npx" && script.trim_matches(['\'', '"']) == "mcpwire" {
        set_parent_process_death_signal(Some(Signal::TERM))?;
    }
    Ok(())
}

/// The reason to exit that a signal gives. The others are only passed on.
pub(crate) fn exit_reason(signal: Signal) -> Option<ExitReason> {
    match signal {
        Signal::Interrupt => Some(ExitReason::Interrupted),
        Signal::Terminate | Signal::Hangup | Signal::Quit => Some(ExitReason::Terminated),
        Signal::User1 | Signal::User2 => None,
    }
}
