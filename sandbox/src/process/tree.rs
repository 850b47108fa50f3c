//! A server together with everything that it starts.

use std::pin::Pin;
use std::process::{Child, ExitStatus};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{io, thread};

use smol::future::poll_fn;
use smol::{Timer, channel};

#[cfg(unix)]
use super::home::{Home, Keeper};
use super::os::Group;
use super::signal::{KILL_GRACE, POLL_INTERVAL, Signal, TERM_GRACE};
use crate::error::GrantReplaced;
use crate::proxy::Proxy;
use crate::timeout::within;

/// A killed process can stay blocked in the kernel, as on a dead network drive. We wait only this long.
const REAP_TIMEOUT: Duration = Duration::from_millis(100);
const WAITER_STACK: usize = 64 * 1024;

/// A server and its descendants. Dropping it kills them all.
pub struct Tree {
    group: Group,
    exit: Pin<Box<dyn Future<Output = ExitStatus> + Send>>,
    status: Option<ExitStatus>,
    // Fields drop in order, so these are released only after the group has been killed.
    resources: Resources,
    #[cfg(unix)]
    keeper: Option<Keeper>,
}

/// What a sandbox holds for one process until it has ended.
#[derive(Default)]
pub struct Resources {
    /// Its temporary home.
    #[cfg(unix)]
    pub home: Option<Home>,
    pub _proxy: Option<Proxy>,
    /// Absent where rules go by path, and so follow a replaced file by themselves.
    pub refresh_grants: Option<Box<dyn FnMut() -> Result<(), GrantReplaced> + Send>>,
    /// If so, the kernel kills every descendant with the leader, and we need not wait for them to be reaped.
    pub has_pid_namespace: bool,
}

impl Tree {
    #[cfg_attr(not(unix), expect(unused_mut, unused_variables, reason = "only a sandbox has a home"))]
    pub(super) fn watch(
        mut child: Child,
        mut resources: Resources,
        notices: channel::Sender<String>,
    ) -> io::Result<Self> {
        let group = Group::adopt(&mut child)?;
        #[cfg(unix)]
        let keeper = resources.home.take().map(|home| home.watch(&child, notices)).transpose()?;
        let (report, reported) = channel::bounded(1);
        // A blocking wait works the same on every system, and its thread reaps the child even after the tree is dropped.
        thread::Builder::new().name("server-exit".into()).stack_size(WAITER_STACK).spawn(move || {
            if let Ok(status) = child.wait() {
                let _ = report.try_send(status);
            }
        })?;
        let exit = async move { reported.recv().await.unwrap_or_else(|_| Group::killed_status()) };
        Ok(Self {
            group,
            exit: Box::pin(exit),
            status: None,
            resources,
            #[cfg(unix)]
            keeper,
        })
    }

    /// The server's own exit status, as often as it is asked for. Its descendants may still be running.
    pub fn poll_exit(&mut self, context: &mut Context<'_>) -> Poll<ExitStatus> {
        if self.status.is_none() {
            self.status = Some(ready!(self.exit.as_mut().poll(context)));
        }
        self.status.map_or(Poll::Pending, Poll::Ready)
    }

    /// Shows the server any granted file that has been replaced. Call it before giving the server work, and
    /// stop the server if it fails. When nothing has changed, it costs two system calls for each grant.
    pub fn refresh_grants(&mut self) -> Result<(), GrantReplaced> {
        #[cfg(unix)]
        self.keeper.iter().for_each(Keeper::note_message);
        self.resources.refresh_grants.as_mut().map_or(Ok(()), |refresh| refresh())
    }

    /// Sends `signal` to every process of the tree.
    pub fn signal(&self, signal: Signal) {
        self.group.signal(signal);
    }

    /// Ends the tree, once the caller has closed the server's input: waits, terminates, then kills. What it
    /// left in its temporary home is then kept.
    pub async fn stop(mut self) -> ExitStatus {
        self.exit_within(TERM_GRACE).await;
        self.signal(Signal::Terminate);

        let deadline = Instant::now() + KILL_GRACE;
        self.exit_within(KILL_GRACE).await;
        while !self.resources.has_pid_namespace && !self.group.is_empty() && Instant::now() < deadline {
            Timer::after(POLL_INTERVAL).await;
        }
        self.group.kill();
        let status = self.exit_within(REAP_TIMEOUT).await.unwrap_or_else(Group::killed_status);
        #[cfg(unix)]
        if let Some(keeper) = self.keeper.take() {
            // The group's number is given up first, since the copy may take a while.
            drop(self);
            keeper.finish().await;
        }
        status
    }

    async fn exit_within(&mut self, limit: Duration) -> Option<ExitStatus> {
        within(limit, poll_fn(|context| self.poll_exit(context).map(Ok))).await.ok()
    }
}
