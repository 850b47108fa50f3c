//! A server together with everything that it starts.

use std::pin::Pin;
use std::process::{Child, ExitStatus};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{io, thread};

use smol::future::{FutureExt, poll_fn};
use smol::{Timer, channel};
use tempfile::TempDir;

use super::os::Group;

/// With [`KILL_WAIT`] these make 1.2 s, because a client that has signalled us kills us after two.
pub(super) const BEFORE_TERMINATE: Duration = Duration::from_millis(300);
pub(super) const BEFORE_KILL: Duration = Duration::from_millis(800);
/// No system reports that a group has emptied, so while one is ending we look this often.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(5);
/// A killed process can linger in the kernel, on a dead network drive for one. We do not wait that out.
const KILL_WAIT: Duration = Duration::from_millis(100);
const WAITER_STACK: usize = 64 * 1024;

/// A server and its descendants. Dropping it kills them all.
pub struct Tree {
    group: Group,
    leader: Leader,
    /// Whether only the dead can be left in the group once the leader has gone. Some systems are slow to reap them.
    ends_whole: bool,
    // Fields drop in order, so these go only after the group has been killed.
    _folder: Option<TempDir>,
    _attachment: Box<dyn Send>,
}

enum Leader {
    Running(Pin<Box<dyn Future<Output = ExitStatus> + Send>>),
    Exited(ExitStatus),
}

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

impl Tree {
    pub(super) fn watch(
        mut child: Child,
        folder: Option<TempDir>,
        attachment: Box<dyn Send>,
        ends_whole: bool,
    ) -> io::Result<Self> {
        let group = Group::adopt(&mut child, folder.as_ref().map(TempDir::path))?;
        let (report, reported) = channel::bounded(1);
        // A parked thread waits alike on every system, and reaps the child even after the tree is dropped.
        thread::Builder::new().name("server-exit".into()).stack_size(WAITER_STACK).spawn(move || {
            if let Ok(status) = child.wait() {
                let _ = report.try_send(status);
            }
        })?;
        let exit = async move { reported.recv().await.unwrap_or_else(|_| Group::killed_status()) };
        Ok(Self {
            group,
            leader: Leader::Running(Box::pin(exit)),
            ends_whole,
            _folder: folder,
            _attachment: attachment,
        })
    }

    /// The server's own exit status, as often as it is asked for. Its descendants may still be running.
    pub fn poll_exit(&mut self, context: &mut Context<'_>) -> Poll<ExitStatus> {
        let status = match &mut self.leader {
            Leader::Running(exit) => ready!(exit.as_mut().poll(context)),
            Leader::Exited(status) => *status,
        };
        self.leader = Leader::Exited(status);
        Poll::Ready(status)
    }

    /// Sends `signal` to every process of the tree.
    pub fn signal(&self, signal: Signal) {
        self.group.signal(signal);
    }

    /// Ends the tree, once the caller has closed the server's input: waits, terminates, then kills.
    pub async fn stop(mut self) -> ExitStatus {
        self.exit_within(BEFORE_TERMINATE).await;
        self.signal(Signal::Terminate);

        let deadline = Instant::now() + BEFORE_KILL;
        self.exit_within(BEFORE_KILL).await;
        while !self.ends_whole && !self.group.is_empty() && Instant::now() < deadline {
            Timer::after(LOOK_INTERVAL).await;
        }
        self.group.kill();
        self.exit_within(KILL_WAIT).await.unwrap_or_else(Group::killed_status)
    }

    async fn exit_within(&mut self, limit: Duration) -> Option<ExitStatus> {
        let timeout = async {
            Timer::after(limit).await;
            None
        };
        poll_fn(|context| self.poll_exit(context).map(Some)).or(timeout).await
    }
}
