//! What can be plugged into the driver: a [`Listener`] for clients, [`Servers`], and the [`Endpoint`]s that both give.

mod descriptors;
mod memory;
mod pipe;
mod process;
mod stdio;
mod tunnel;

use std::task::{Context, Poll};

use bytes::Bytes;
use mcpwire_engine::record::{RecordKind, Severity};
use mcpwire_engine::{Arrival, CloseReason, ConnectionEvent, Event, Outgoing, UpstreamError};
use mcpwire_sandbox::Signal;

pub use self::descriptors::make_room;
pub use self::memory::{Conversation, in_memory};
pub use self::process::{Absent, LastStatus, Processes};
pub use self::stdio::stdio;
pub use self::tunnel::Guests;

/// Short lines are handed on about this many bytes at a time.
const PORTION: usize = 4 << 10;

/// A client or a server, as the driver sees it: a byte stream with a life.
pub trait Endpoint {
    /// Queues a message. The driver bounds the queue, by reading no more while it is long.
    fn send(&mut self, message: Outgoing);

    /// Writes what it can. Ready while no more than `limit` bytes are left.
    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()>;

    /// What happened next. Without `want_data`, everything else is still reported.
    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent>;

    /// Starts an orderly close. It is polled until it is [`EndpointEvent::Done`].
    fn close(&mut self, reason: &CloseReason);

    /// Whether it takes no more messages, and will report [`EndpointEvent::Lost`] once its last data is read.
    fn is_ending(&self) -> bool {
        false
    }

    /// We have received this signal. If it ends us, there is about a second left.
    fn signal(&mut self, _signal: Signal) {}

    /// Whether there is room for [`ConnectionEvent::Stderr`].
    fn set_log_wanted(&mut self, _wanted: bool) {}

    /// Whether someone is waiting for an answer from this endpoint.
    fn set_urgent(&mut self, _urgent: bool) {}
}

/// Something that happened at an [`Endpoint`].
#[derive(Debug)]
pub enum EndpointEvent {
    /// Bytes of the protocol.
    Data(Bytes),
    /// Anything else that the engine should know, such as a server's stderr or a change of path.
    Other(ConnectionEvent),
    /// Something that the operator should be warned of, even if the connection has closed.
    Warning(String),
    /// Nothing more will come or go. A server always reports this, once.
    Lost(UpstreamError),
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

/// Where clients come from.
pub trait Listener {
    /// What happened next. It stays pending once no more clients will come.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<ListenerEvent>;
}

/// Something that happened at a [`Listener`].
pub enum ListenerEvent {
    /// A client wants in, and the engine is to decide.
    Incoming(Arrival, Box<dyn Incoming>),
    /// Something that the operator should know.
    Notice(Severity, String),
    /// Who may come, or under which rules, has changed.
    Changed(Event),
}

/// A client that has yet to be admitted or refused.
pub trait Incoming {
    /// Admits it.
    fn accept(self: Box<Self>) -> Box<dyn Endpoint>;

    /// Tells it why not.
    fn refuse(self: Box<Self>, reason: &CloseReason);
}

/// A listener for one local client.
pub struct OneClient(Option<Box<dyn Endpoint>>);

impl Listener for OneClient {
    fn poll_event(&mut self, _cx: &mut Context<'_>) -> Poll<ListenerEvent> {
        let Some(client) = self.0.take() else { return Poll::Pending };
        Poll::Ready(ListenerEvent::Incoming(
            Arrival { path: "stdio".into(), ..Arrival::default() },
            Box::new(client),
        ))
    }
}

impl Incoming for Box<dyn Endpoint> {
    fn accept(self: Box<Self>) -> Box<dyn Endpoint> {
        *self
    }

    fn refuse(self: Box<Self>, _reason: &CloseReason) {}
}

/// Makes the server endpoint for each connection.
pub trait Servers {
    /// Starts the server of this name, or dials it. A failure comes as the endpoint's [`EndpointEvent::Lost`].
    fn open(&mut self, server: &str) -> Box<dyn Endpoint>;

    /// There is no connection at present, so a server may be started ahead of the next.
    fn prepare(&mut self) {}

    /// Starts to close a server that was prepared and never used, and gives it up.
    fn close_prepared(&mut self) -> Option<Box<dyn Endpoint>> {
        None
    }

    /// The next thing for the record that concerns no one connection, such as a sandbox's refusal.
    fn poll_record(&mut self, _cx: &mut Context<'_>) -> Poll<RecordKind> {
        Poll::Pending
    }
}
