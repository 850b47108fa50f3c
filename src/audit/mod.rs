//! The record of what happens: written while a session runs, and read afterwards.
//!
//! ```text
//! data path → queue → worker: mask, count → sinks: terminal or console, wirelog, text log, SQLite
//!                                                                       reports ← database ←┘
//! ```
//!
//! The data path only queues the engine's records. Everything else happens on the audit thread.

pub mod database;
mod entry;
pub mod event;
mod flags;
pub mod line;
mod mask;
mod queue;
pub mod reports;
mod secrets;
mod session;
pub mod sinks;
mod spool;
mod tickets;
pub mod when;
mod worker;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};

use anyhow::Context as _;
use bytes::Bytes;
use mcpwire_engine::record::{Message, MessageKind, Outcome, RecordKind, Verdict};
use mcpwire_engine::wire::json::unescape;
use mcpwire_engine::{Record, Side};
use mcpwire_runtime_smol::RecordSink;

pub use database::{Archive, Database, Filter, Found, Search, Selection};
pub use entry::{Entry, describe_omitted};
pub use flags::{Level, RecordFlags};
pub use mask::Masker;
use queue::Queue;
pub use secrets::{CREDENTIALS, Secrets};
pub use session::{SessionRow, SessionSettings};
use sinks::{Sink, Terminal};
pub use spool::Spool;

/// How much more of long arguments is masked than is kept. A secret that starts in the kept part ends within this.
const HEAD: usize = 128 << 10;
/// A message of this size is queued even if no sink uses it, since the audit thread is what frees memory afterwards.
const LARGE: usize = 64 << 10;

/// What is being recorded.
pub struct Session {
    pub mode: Mode,
    pub name: String,
    pub command: Vec<String>,
    /// The server's environment, which is used to recognise its secrets and is never stored.
    pub environment: Vec<(String, String)>,
    pub settings: SessionSettings,
}

/// The command that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Share,
    Wrap,
    /// The guest's end, which stores nothing.
    Join,
}

/// The data path's end of the record.
pub struct Audit {
    queue: Arc<Queue>,
    uses_forwarded: bool,
    /// Above this size, no sink uses a successful result.
    largest_result: usize,
    /// How much of a request's arguments has to be masked.
    request_head: usize,
    secrets: Secrets,
    printer: Spool,
    thread: Option<JoinHandle<()>>,
}

impl Audit {
    /// Starts recording. A `display` takes the place of the terminal lines.
    pub fn open(
        flags: &RecordFlags,
        session: Session,
        display: Option<Box<dyn Sink>>,
    ) -> anyhow::Result<Self> {
        let queue = Arc::new(Queue::default());
        let secrets = Secrets::of(&session, flags);
        let printer = Spool::to_stderr().context("cannot start a thread for the log")?;
        let (row, mut notices) = (SessionRow::start(&session, flags)?, Vec::new());
        let mut sinks = sinks::open(flags, &session, &queue, &mut notices)?;
        sinks.push(display.unwrap_or_else(|| Box::new(Terminal::new(flags, session.mode, printer.clone()))));
        let uses_forwarded = sinks.iter().any(|sink| sink.uses_forwarded());
        let largest_result = sinks.iter().map(|sink| sink.largest_result()).max().unwrap_or(0);
        // The console too shows every result under `--verbose`.
        let largest_result = if flags.verbose { usize::MAX } else { largest_result };
        let request_head =
            sinks.iter().map(|sink| sink.largest_request()).max().unwrap_or(0).saturating_add(HEAD);

        let (records, flags, known) = (queue.clone(), flags.clone(), secrets.clone());
        let start = move || {
            let mut masker = Masker::new(known, flags.audit_raw);
            let mut row = SessionRow { command: masker.command(&session.command), ..row };
            masker.string(&mut row.name);
            row.settings
                .arguments
                .iter_mut()
                .chain(&mut row.settings.allow_resource)
                .for_each(|rule| masker.string(rule));
            row.process = database::process::identity(row.pid);
            (masker, row)
        };
        let thread = thread::Builder::new()
            .name("audit".into())
            .spawn(move || worker::run(&records, sinks, notices, start))
            .context("cannot start a thread for the log")?;
        Ok(Self {
            queue,
            uses_forwarded,
            largest_result,
            request_head,
            secrets,
            printer,
            thread: Some(thread),
        })
    }

    /// The way to have more masked.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// The queue to stderr that the terminal lines use. A prompt can pause it.
    pub fn printer(&self) -> Spool {
        self.printer.clone()
    }

    /// Writes out everything that is queued.
    pub fn finish(self) {}
}

/// Whether it is a client's request, or a call that was sent without an id.
fn is_request(message: &Message) -> bool {
    message.from == Side::Client && (message.kind == MessageKind::Request || message.counted)
}

impl Drop for Audit {
    fn drop(&mut self) {
        self.queue.close();
        if let Some(thread) = self.thread.take() {
            // A panic there has been reported already.
            let _ = thread.join();
        }
        self.printer.close();
    }
}

impl RecordSink for Audit {
    fn record(&mut self, mut record: Record) {
        let is_routine = |message: &Message| message.verdict == Verdict::Forwarded && message.size < LARGE;
        if !self.uses_forwarded && matches!(&record.kind, RecordKind::Message(message) if is_routine(message))
        {
            return;
        }
        // Free an unused payload here, so that the next large message reuses its buffer while that is in the
        // CPU's cache.
        if let RecordKind::Message(message) = &mut record.kind
            && message.payload.len() > self.largest_result
        {
            if matches!(message.kind, MessageKind::Response { outcome: Outcome::Ok, .. }) {
                (message.payload, message.delivered) = (Bytes::new(), None);
            } else if let Some(arguments) = message.arguments.take_if(|span| span.len() > self.request_head) {
                // It is no longer JSON, so it is decoded here and masked as text.
                let head = unescape(&message.payload[arguments][..self.request_head]).into_owned();
                (message.arguments, message.payload) = (Some(0..head.len()), head.into());
            }
        }
        self.queue.push(record);
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.queue.poll_room(cx)
    }

    fn poll_full(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        self.queue.poll_full(cx)
    }
}
