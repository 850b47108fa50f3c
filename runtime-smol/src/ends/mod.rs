//! What can be plugged into the two ends of the driver.

mod memory;
mod pipe;
mod server;
mod stdio;
pub(crate) mod tunnel;

use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::{Closure, Loss};

pub use self::memory::{Conversation, in_memory};
pub use self::server::{Absent, LastStatus, Processes};
pub use self::stdio::stdio;
use mcpwire_sandbox::Signal;

/// Short lines are handed on about this many bytes at a time.
const PORTION: usize = 4 << 10;

/// A client or a server, as the driver sees it: a byte stream with a life.
pub trait End {
    /// Queues bytes. The driver bounds the queue, by reading no more while it is long.
    fn send(&mut self, bytes: Bytes);

    /// Writes what it can. Ready while no more than `limit` bytes are left.
    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()>;

    /// What happened next. Without `want_data`, everything else is still reported.
    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndEvent>;

    /// Starts an orderly close. The end is polled until it is [`EndEvent::Done`].
    fn close(&mut self, reason: &Closure);

    /// We have received this signal. If it ends us, there is about a second left.
    fn signal(&mut self, _signal: Signal) {}

    /// Whether there is room for [`EndEvent::Stderr`].
    fn set_log_wanted(&mut self, _wanted: bool) {}

    /// Whether someone is waiting for an answer from this end.
    fn set_urgent(&mut self, _urgent: bool) {}
}

/// Something that happened at an [`End`].
#[derive(Debug)]
pub enum EndEvent {
    /// Bytes of the protocol.
    Data(Bytes),
    /// Bytes of a server's log.
    Stderr(Bytes),
    /// A host has admitted us, with this limit on one message.
    Connected(usize),
    /// The link is up by this path, or has fallen silent.
    Path(Option<String>),
    /// The link's round trip has changed.
    RoundTrip(Duration),
    /// A client sends no more, but still reads.
    Finished,
    /// Nothing more will come or go. A server always reports this, once.
    Lost(Loss),
    /// It has tidied up, and can be dropped.
    Done,
}

/// Takes the next few lines of `unread`. A line of two bytes can cost an error and two records, so the
/// driver must get to check for room, and to serve others, long before a whole read is used up.
fn portion(unread: &mut Bytes) -> Bytes {
    match unread.get(PORTION..).and_then(|rest| memchr::memchr(b'\n', rest)) {
        Some(length) if PORTION + length + 1 < unread.len() => unread.split_to(PORTION + length + 1),
        _ => std::mem::take(unread),
    }
}

/// Makes the server end for each guest.
pub trait Servers {
    /// Starts a server, or dials one. A failure comes as the end's [`EndEvent::Lost`].
    fn open(&mut self) -> Box<dyn End>;

    /// There is no guest at present, so one can be prepared for.
    fn prepare(&mut self) {}

    /// Gives up what was prepared, to be closed.
    fn take_prepared(&mut self) -> Option<Box<dyn End>> {
        None
    }
}
