//! A server process, on its pipes.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::process::ExitStatus;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::{Closure, Loss};
use mcpwire_transports::timer::Deadline;

use super::pipe::{Inflow, Outflow, duplicate};
use super::{End, EndEvent, Servers};
use mcpwire_sandbox::{GrantReplaced, Launcher, Process, Signal, Tree};

/// With the tree's own first wait, a server has two seconds between the end of its input and SIGTERM.
const CALM_WAIT: Duration = Duration::from_millis(1700);
/// The exit and the end of the output come in either order. This is how long one waits for the other.
const GRACE: Duration = Duration::from_millis(150);
/// After a signal, what a server wrote waits this long for room.
const LAST_READ: Duration = Duration::from_millis(1100);
const MAX_ECHO_BACKLOG: usize = 1 << 20;

/// How the server that ended last did so.
pub type LastStatus = Rc<Cell<Option<ExitStatus>>>;

/// One process for each guest.
pub struct Processes {
    launcher: Launcher,
    is_transparent: bool,
    prepared: Option<Server>,
    last_status: LastStatus,
}

impl Processes {
    /// Servers that start when they are needed.
    pub fn new(launcher: Launcher) -> Self {
        Self { launcher, is_transparent: false, prepared: None, last_status: LastStatus::default() }
    }

    /// One server, started now, whose stderr is copied to ours and to which our signals are passed on.
    pub fn transparent(launcher: Launcher) -> io::Result<Self> {
        let mut processes = Self { is_transparent: true, ..Self::new(launcher) };
        processes.prepared = Some(processes.start()?);
        Ok(processes)
    }

    /// Where each server's exit status is left.
    pub fn last_status(&self) -> LastStatus {
        self.last_status.clone()
    }

    fn start(&self) -> io::Result<Server> {
        let Process { stdin, stdout, stderr, tree } = self.launcher.spawn().map_err(io::Error::other)?;
        let echo = self.is_transparent.then(|| duplicate(io::stderr()).ok()).flatten();
        Ok(Server {
            input: Outflow::new(stdin)?,
            output: Inflow::new(stdout)?,
            log: Inflow::new(stderr)?,
            echo: echo.map(Outflow::shared),
            passes_signals: self.is_transparent,
            life: Life::Running(tree),
            status: None,
            replaced: None,
            closing: false,
            is_log_wanted: true,
            reported: false,
            stop_at: Deadline::default(),
            grace: Deadline::default(),
            give_up: Deadline::default(),
            last_status: self.last_status.clone(),
        })
    }
}

impl Servers for Processes {
    fn open(&mut self) -> Box<dyn End> {
        // One that died while it waited is replaced, unless its death is what the client came to see.
        let mut cx = Context::from_waker(Waker::noop());
        self.prepared.take_if(|server| {
            !self.is_transparent && (server.poll_life(&mut cx).is_some() || !server.refresh_grants())
        });
        match self.prepared.take().map_or_else(|| self.start(), Ok) {
            Ok(server) => Box::new(server),
            Err(error) => Box::new(Unstarted(Some(Loss::new(error.to_string())))),
        }
    }

    fn prepare(&mut self) {
        // A failure is reported when a guest asks for the server, and it is tried again.
        self.prepared = self.prepared.take().or_else(|| self.start().ok());
    }

    fn take_prepared(&mut self) -> Option<Box<dyn End>> {
        Some(Box::new(self.prepared.take()?))
    }
}

struct Server {
    input: Outflow,
    output: Inflow,
    log: Inflow,
    echo: Option<Outflow>,
    passes_signals: bool,
    life: Life,
    status: Option<ExitStatus>,
    /// Why we stopped it, if its sandbox could not follow a replaced file.
    replaced: Option<GrantReplaced>,
    closing: bool,
    is_log_wanted: bool,
    /// Whether its loss has been reported.
    reported: bool,
    stop_at: Deadline,
    grace: Deadline,
    give_up: Deadline,
    last_status: LastStatus,
}

enum Life {
    Running(Tree),
    Stopping(Pin<Box<dyn Future<Output = ExitStatus>>>),
    Over,
}

impl End for Server {
    fn send(&mut self, bytes: Bytes) {
        if self.refresh_grants() {
            self.input.send(bytes);
        }
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        self.input.poll_drained(cx, limit)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndEvent> {
        // These come first, since a server may write for ever.
        if self.closing {
            let _ = self.input.poll_close(cx);
        }
        let status = self.poll_life(cx);
        if self.give_up.take_passed(cx) {
            self.output.close();
            self.log.close();
        }
        if want_data && let Poll::Ready(Some(bytes)) = self.output.poll_next(cx) {
            return Poll::Ready(EndEvent::Data(bytes));
        }
        if let Some(bytes) = self.poll_log(cx).filter(|_| !self.reported) {
            return Poll::Ready(EndEvent::Stderr(bytes));
        }
        if self.reported {
            let is_echoed = self.echo.as_mut().is_none_or(|echo| echo.poll_close(cx).is_ready());
            let is_over = matches!(self.life, Life::Over) && (is_echoed || self.grace_has_passed(cx));
            return if is_over { Poll::Ready(EndEvent::Done) } else { Poll::Pending };
        }
        // What it wrote before it died is read first, however slow its reader.
        let is_due = match status {
            Some(_) if self.output.has_ended() && self.log.has_ended() => true,
            Some(_) => {
                self.is_log_wanted && (want_data || self.output.has_ended()) && self.grace_has_passed(cx)
            }
            None => self.output.has_ended() && !self.closing && self.grace_has_passed(cx),
        };
        if !is_due {
            return Poll::Pending;
        }
        self.reported = true;
        self.grace = Deadline::default();
        self.begin_close();
        let cause = self.replaced.as_ref().map(ToString::to_string).or(status.map(describe));
        Poll::Ready(EndEvent::Lost(Loss::new(cause.unwrap_or("server closed its output".into()))))
    }

    fn close(&mut self, _reason: &Closure) {
        self.begin_close();
    }

    fn signal(&mut self, signal: Signal) {
        if let (Life::Running(tree), true) = (&self.life, self.passes_signals) {
            tree.signal(signal);
        }
        if crate::signals::ending(signal).is_some() {
            self.stop_at.within(Duration::ZERO);
            self.give_up.within(LAST_READ);
        }
    }

    fn set_log_wanted(&mut self, wanted: bool) {
        self.is_log_wanted = wanted;
    }
}

impl Server {
    /// Whether it sees its granted files as they are now. If not it is stopped, or its writes would be lost.
    fn refresh_grants(&mut self) -> bool {
        if let (Life::Running(tree), None) = (&mut self.life, &self.replaced)
            && let Err(replaced) = tree.refresh_grants()
        {
            tree.signal(Signal::Terminate);
            self.stop_at.within(Duration::ZERO);
            self.replaced = Some(replaced);
        }
        self.replaced.is_none()
    }

    fn begin_close(&mut self) {
        self.closing = true;
        self.stop_at.within(CALM_WAIT);
    }

    fn grace_has_passed(&mut self, cx: &mut Context<'_>) -> bool {
        self.grace.within(GRACE);
        self.grace.take_passed(cx)
    }

    fn poll_log(&mut self, cx: &mut Context<'_>) -> Option<Bytes> {
        if self.echo.as_mut().is_some_and(|echo| echo.poll_drained(cx, MAX_ECHO_BACKLOG).is_pending()) {
            return None;
        }
        if !self.is_log_wanted {
            return None;
        }
        let Poll::Ready(Some(bytes)) = self.log.poll_next(cx) else { return None };
        if let Some(echo) = &mut self.echo {
            echo.send(bytes.clone());
        }
        Some(bytes)
    }

    /// Moves the process along towards its end, and gives its status once it has one.
    fn poll_life(&mut self, cx: &mut Context<'_>) -> Option<ExitStatus> {
        if let Life::Running(tree) = &mut self.life {
            if let Poll::Ready(status) = tree.poll_exit(cx) {
                self.status = Some(status);
            }
            if (self.status.is_some() || self.stop_at.take_passed(cx))
                && let Life::Running(tree) = std::mem::replace(&mut self.life, Life::Over)
            {
                self.input.close();
                self.life = Life::Stopping(Box::pin(tree.stop()));
            }
        }
        if let Life::Stopping(stopping) = &mut self.life
            && let Poll::Ready(status) = stopping.as_mut().poll(cx)
        {
            self.life = Life::Over;
            self.status = Some(status);
            self.last_status.set(Some(status));
        }
        self.status
    }
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("server exited with status {code}"),
        None => format!("server was ended by {status}"),
    }
}

/// No server at all, for a reason that is known beforehand.
pub struct Absent(Loss);

impl Absent {
    /// Every attempt to open one fails with `cause`.
    pub fn new(cause: String) -> Self {
        Self(Loss::new(cause))
    }
}

impl Servers for Absent {
    fn open(&mut self) -> Box<dyn End> {
        Box::new(Unstarted(Some(self.0.clone())))
    }
}

/// A server that could not be started.
struct Unstarted(Option<Loss>);

impl End for Unstarted {
    fn send(&mut self, _bytes: Bytes) {}

    fn poll_drained(&mut self, _cx: &mut Context<'_>, _limit: usize) -> Poll<()> {
        Poll::Ready(())
    }

    fn poll_event(&mut self, _cx: &mut Context<'_>, _want_data: bool) -> Poll<EndEvent> {
        Poll::Ready(self.0.take().map_or(EndEvent::Done, EndEvent::Lost))
    }

    fn close(&mut self, _reason: &Closure) {}
}
