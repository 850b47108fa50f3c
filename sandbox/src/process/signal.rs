//! Signals, and how long a server is given before each when it is stopped.

use std::time::Duration;

/// From closing a server's input to SIGTERM.
pub const TERM_GRACE: Duration = Duration::from_millis(300);
/// From SIGTERM to SIGKILL. The whole stop must fit in the two seconds after which a client kills us.
pub const KILL_GRACE: Duration = Duration::from_millis(800);
/// No system reports that a process group is empty, so a group that is ending is polled.
pub const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A signal that a server may handle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT.
    Interrupt,
    /// SIGTERM.
    Terminate,
    /// SIGHUP.
    Hangup,
    /// SIGQUIT.
    Quit,
    /// SIGUSR1.
    User1,
    /// SIGUSR2.
    User2,
}
