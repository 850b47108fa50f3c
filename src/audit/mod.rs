//! The readers of the engine's records: terminal lines, the wirelog, the text log and the database.
//!
//! The data path only queues records. One thread collects them, masks each once, and hands the batch
//! to every reader.

pub mod database;
mod entry;
pub mod event;
pub mod line;
mod mask;
mod printer;
mod queue;
pub mod reports;
mod session;
pub mod sinks;
mod tickets;
mod worker;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};

use anyhow::Context as _;
use bytes::Bytes;
use mcpwire_engine::Record;
use mcpwire_engine::json::unescape;
use mcpwire_engine::record::{Fact, MessageKind, Outcome};
use mcpwire_runtime_smol::Observer;

use crate::config::RecordFlags;
pub use database::{Archive, Database, Filter, Found, Search};
pub use entry::Entry;
pub use mask::Masker;
pub use printer::Printer;
use queue::Queue;
pub use session::{SessionRow, SessionSettings};
use tickets::Tickets;
use worker::Worker;

/// Of longer arguments, a preview needs only this much: no secret that reaches into it ends beyond.
const HEAD: usize = 128 << 10;

/// What is being recorded.
pub struct Session {
    pub mode: Mode,
    pub name: String,
    pub command: Vec<String>,
    /// The server's environment. It tells us which values are secret, and is never stored.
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

/// A display of what happens.
pub trait Reader: Send {
    /// Takes the next entries, on the journal's thread. Every other log waits for it to return.
    fn read(&mut self, entries: &[Entry]);
}

/// The data path's end of the record.
pub struct Audit {
    queue: Arc<Queue>,
    /// No reader would show a successful result above this size, nor all of such a request.
    largest_result: usize,
    tickets: Tickets,
    printer: Printer,
    thread: Option<JoinHandle<()>>,
}

impl Audit {
    /// Starts recording. `screen` takes the place of the terminal lines.
    pub fn open(
        flags: &RecordFlags,
        session: Session,
        screen: Option<Box<dyn Reader>>,
    ) -> anyhow::Result<Self> {
        let queue = Arc::new(Queue::default());
        let tickets = Tickets::in_command(&session.command);
        let printer = Printer::start().context("cannot start a thread for the log")?;
        let worker = Worker::new(flags, session, screen, printer.clone(), tickets.clone())?;
        let largest_result = worker.largest_result();
        let records = Arc::clone(&queue);
        let thread = thread::Builder::new()
            .name("journal".into())
            .spawn(move || worker.run(&records))
            .context("cannot start a thread for the log")?;
        Ok(Self { queue, largest_result, tickets, printer, thread: Some(thread) })
    }

    /// Keeps this ticket out of every log even where it stands without its `wire://`.
    pub fn conceal(&self, ticket: &str) {
        self.tickets.add(ticket);
    }

    /// The way to stderr that keeps order with the lines, and can hold them back.
    pub fn printer(&self) -> Printer {
        self.printer.clone()
    }

    /// Writes out everything that is queued.
    pub fn finish(self) {}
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

impl Observer for Audit {
    fn record(&mut self, mut record: Record) {
        // Let go of now, so that the next large message reuses this buffer while it is still in the cache.
        if let Fact::Message(message) = &mut record.fact
            && message.payload.len() > self.largest_result
        {
            if matches!(message.kind, MessageKind::Response { outcome: Outcome::Ok, .. }) {
                message.payload = Bytes::new();
            } else if let Some(arguments) = message.arguments.take_if(|span| span.len() > HEAD) {
                // It is no longer JSON, so it is decoded here and masked as text.
                let head = unescape(&message.payload[arguments][..HEAD]).into_owned();
                (message.arguments, message.payload) = (Some(0..head.len()), head.into());
            }
        }
        self.queue.push(record);
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.queue.poll_room(cx)
    }
}
