//! A server process, on its pipes.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::record::RecordKind;
use mcpwire_engine::redact::Stream;
use mcpwire_engine::{CloseReason, ConnectionEvent, Explainer, Outgoing, UpstreamError, UpstreamErrorKind};
use mcpwire_transports::timer::Deadline;
use smol::channel::Receiver;
use smol::stream::StreamExt;

use super::pipe::{Reader, Writer, duplicate};
use super::{Endpoint, EndpointEvent, Servers};
use mcpwire_sandbox::{Denials, GrantReplaced, Launcher, Process, Refusal, Signal, Tree};

/// With the tree's own first wait, a server has two seconds between the end of its input and SIGTERM.
const EXIT_GRACE: Duration = Duration::from_millis(1700);
/// The exit and the end of the output come in either order. This is how long one waits for the other.
const OUTPUT_GRACE: Duration = Duration::from_millis(150);
/// After a signal, what a server wrote waits this long for room.
const READ_GRACE: Duration = Duration::from_millis(1100);
const KEPT_LOG: usize = 8 * 1024;
const MAX_ECHO_BACKLOG: usize = 1 << 20;

/// How the server that ended last did so.
pub type LastStatus = Rc<Cell<Option<ExitStatus>>>;

/// One process for each connection.
pub struct Processes {
    launcher: Launcher,
    is_transparent: bool,
    prepares: bool,
    refusals: Option<Pin<Box<Receiver<Refusal>>>>,
    prepared: Option<Server>,
    last_status: LastStatus,
}

impl Processes {
    /// Servers that start when they are needed.
    pub fn new(launcher: Launcher) -> Self {
        let (refusals, last_status) = (launcher.refusals().map(Box::pin), LastStatus::default());
        Self { launcher, is_transparent: false, prepares: false, refusals, prepared: None, last_status }
    }

    /// The same, but while there is no connection one is started ahead, so that the next client need not wait.
    pub fn prestarted(launcher: Launcher) -> Self {
        Self { prepares: true, ..Self::new(launcher) }
    }

    /// One server, started now, to which our signals are passed on. Its stderr is copied to ours through `filter`,
    /// which is [`Rules::stderr_filter`](mcpwire_engine::rules::Rules::stderr_filter).
    pub fn transparent(launcher: Launcher, filter: Option<Stream>) -> io::Result<Self> {
        let mut processes = Self { is_transparent: true, ..Self::new(launcher) };
        processes.prepared = Some(Server { filter, ..processes.start()? });
        Ok(processes)
    }

    /// Where each server's exit status is left.
    pub fn last_status(&self) -> LastStatus {
        self.last_status.clone()
    }

    fn start(&self) -> io::Result<Server> {
        let Process { stdin, stdout, stderr, tree, denials, notices } =
            self.launcher.spawn().map_err(io::Error::other)?;
        let echo = self.is_transparent.then(|| duplicate(io::stderr()).ok()).flatten();
        Ok(Server {
            input: Writer::new(stdin)?,
            output: Reader::new(stdout)?,
            log: Reader::new(stderr)?,
            echo: echo.map(Writer::shared),
            filter: None,
            passes_signals: self.is_transparent,
            life: Life::Running(Box::new(tree)),
            status: None,
            replaced: None,
            unannounced: denials.clone(),
            notices: denials.is_some().then(|| Box::pin(notices)),
            denials,
            last_log: Vec::new(),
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
    fn open(&mut self, _server: &str) -> Box<dyn Endpoint> {
        // One that died while it waited is replaced, unless its death is what the client came to see.
        let mut cx = Context::from_waker(Waker::noop());
        self.prepared.take_if(|server| {
            !self.is_transparent && (server.poll_life(&mut cx).is_some() || !server.refresh_grants())
        });
        match self.prepared.take().map_or_else(|| self.start(), Ok) {
            Ok(server) => Box::new(server),
            Err(error) => Absent(error.to_string()).open(""),
        }
    }

    fn prepare(&mut self) {
        // A failure is reported when a client asks for the server, and it is tried again.
        self.prepared = self.prepared.take().or_else(|| self.prepares.then(|| self.start().ok())?);
    }

    fn close_prepared(&mut self) -> Option<Box<dyn Endpoint>> {
        let mut server = self.prepared.take()?;
        server.begin_close();
        Some(Box::new(server))
    }

    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<RecordKind> {
        match self.refusals.as_mut().map(|refusals| refusals.poll_next(cx)) {
            Some(Poll::Ready(Some(Refusal { target, reason }))) => {
                Poll::Ready(RecordKind::EgressRefused { target, reason })
            }
            _ => Poll::Pending,
        }
    }
}

struct Server {
    input: Writer,
    output: Reader,
    log: Reader,
    echo: Option<Writer>,
    filter: Option<Stream>,
    passes_signals: bool,
    /// About the files in a confined server's temporary home. It is dropped before `life`, so that a notice
    /// which nobody would read is left for the next run.
    notices: Option<Pin<Box<Receiver<String>>>>,
    life: Life,
    status: Option<ExitStatus>,
    /// Why we stopped it, if its sandbox could not follow a replaced file.
    replaced: Option<GrantReplaced>,
    /// Set if it is confined.
    denials: Option<Denials>,
    /// The same, until the engine has been given them.
    unannounced: Option<Denials>,
    /// The end of a confined server's stderr, which may say why it exited.
    last_log: Vec<u8>,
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
    Running(Box<Tree>),
    Stopping(Pin<Box<dyn Future<Output = ExitStatus>>>),
    Over,
}

impl Endpoint for Server {
    fn send(&mut self, message: Outgoing) {
        if self.refresh_grants() {
            self.input.send(message.bytes);
        }
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        self.input.poll_drained(cx, limit)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent> {
        if let Some(denials) = self.unannounced.take() {
            let explainer = Explainer(Arc::new(move |text| denials.explain(text)));
            return Poll::Ready(EndpointEvent::Other(ConnectionEvent::Confined(explainer)));
        }
        // These come first, since a server may write for ever.
        if self.closing {
            let _ = self.input.poll_close(cx);
        }
        let status = self.poll_life(cx);
        if let Some(Poll::Ready(Some(text))) = self.notices.as_mut().map(|notices| notices.poll_next(cx)) {
            return Poll::Ready(EndpointEvent::Warning(text));
        }
        if self.give_up.take_passed(cx) {
            self.output.close();
            self.log.close();
        }
        if want_data && let Poll::Ready(Some(bytes)) = self.output.poll_next(cx) {
            return Poll::Ready(EndpointEvent::Data(bytes));
        }
        if let Some(bytes) = self.poll_log(cx).filter(|_| !self.reported) {
            return Poll::Ready(EndpointEvent::Other(ConnectionEvent::Stderr(bytes)));
        }
        if self.reported {
            self.finish_echo();
            let is_echoed = self.echo.as_mut().is_none_or(|echo| echo.poll_close(cx).is_ready());
            let is_over = matches!(self.life, Life::Over) && (is_echoed || self.grace_has_passed(cx));
            return if is_over { Poll::Ready(EndpointEvent::Done) } else { Poll::Pending };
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
        Poll::Ready(EndpointEvent::Lost(self.loss(status)))
    }

    fn close(&mut self, _reason: &CloseReason) {
        self.begin_close();
    }

    fn signal(&mut self, signal: Signal) {
        if let (Life::Running(tree), true) = (&self.life, self.passes_signals) {
            tree.signal(signal);
        }
        if crate::signals::exit_reason(signal).is_some() {
            self.stop_at.within(Duration::ZERO);
            self.give_up.within(READ_GRACE);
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

    fn loss(&self, status: Option<ExitStatus>) -> UpstreamError {
        if let Some(replaced) = &self.replaced {
            return UpstreamError::lost(replaced.to_string());
        }
        let cause = status.map_or("server closed its output".into(), describe);
        let denials = self.denials.as_ref().filter(|_| status.is_some_and(|status| !status.success()));
        match denials.and_then(|denials| denials.explain(&String::from_utf8_lossy(&self.last_log))) {
            // Of this kind, the error is kept for a client whose first request has yet to come.
            Some(denial) => UpstreamError::new(
                UpstreamErrorKind::Unavailable,
                format!("{cause}. mcpwire's sandbox: {denial}"),
            ),
            None => UpstreamError::lost(cause),
        }
    }

    fn begin_close(&mut self) {
        self.closing = true;
        self.stop_at.within(EXIT_GRACE);
    }

    fn grace_has_passed(&mut self, cx: &mut Context<'_>) -> bool {
        self.grace.within(OUTPUT_GRACE);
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
        if self.denials.is_some() {
            self.last_log.extend(&bytes);
            self.last_log.drain(..self.last_log.len().saturating_sub(KEPT_LOG));
        }
        match (&mut self.echo, &mut self.filter) {
            (Some(echo), Some(filter)) => {
                let mut filtered = Vec::new();
                filter.push(&bytes, &mut filtered);
                send_any(echo, filtered);
            }
            (Some(echo), None) => echo.send(bytes.clone()),
            (None, _) => {}
        }
        Some(bytes)
    }

    /// Copies what the filter still holds. Nothing is read after that, since it would pass unfiltered.
    fn finish_echo(&mut self) {
        if let Some((echo, filter)) = self.echo.as_mut().zip(self.filter.take()) {
            let mut rest = Vec::new();
            filter.finish(&mut rest);
            send_any(echo, rest);
            self.log.close();
        }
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

/// A writer would take a write of no bytes for a closed pipe.
fn send_any(writer: &mut Writer, bytes: Vec<u8>) {
    if !bytes.is_empty() {
        writer.send(bytes.into());
    }
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("server exited with status {code}"),
        None => format!("server was ended by {status}"),
    }
}

/// No server at all. Every attempt to open one fails with this text.
pub struct Absent(pub String);

impl Servers for Absent {
    fn open(&mut self, _server: &str) -> Box<dyn Endpoint> {
        Box::new(Unstarted(Some(UpstreamError::new(UpstreamErrorKind::Unavailable, &self.0))))
    }
}

/// A server that could not be started.
struct Unstarted(Option<UpstreamError>);

impl Endpoint for Unstarted {
    fn send(&mut self, _message: Outgoing) {}

    fn poll_drained(&mut self, _cx: &mut Context<'_>, _limit: usize) -> Poll<()> {
        Poll::Ready(())
    }

    fn poll_event(&mut self, _cx: &mut Context<'_>, _want_data: bool) -> Poll<EndpointEvent> {
        Poll::Ready(self.0.take().map_or(EndpointEvent::Done, EndpointEvent::Lost))
    }

    fn close(&mut self, _reason: &CloseReason) {}
}
