//! A client inside this process, for commands that speak MCP themselves.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use mcpwire_engine::{CloseReason, Outgoing, UpstreamError};
use smol::channel::{Receiver, Sender, bounded, unbounded};
use smol::stream::StreamExt;

use super::{Endpoint, EndpointEvent, OneClient};

/// The client's side of an in-memory connection. Dropping it ends the connection.
pub struct Conversation {
    outgoing: Sender<Bytes>,
    incoming: Receiver<Bytes>,
}

/// The client runs on this thread and makes one request at a time, so little can gather either way.
struct Memory {
    incoming: Pin<Box<Receiver<Bytes>>>,
    outgoing: Sender<Bytes>,
    closed: bool,
}

/// One client for the driver, and the means to speak through it.
pub fn in_memory() -> (OneClient, Conversation) {
    let (to_driver, from_client) = bounded(1);
    let (to_client, from_driver) = unbounded();
    let client = Memory { incoming: Box::pin(from_client), outgoing: to_client, closed: false };
    (OneClient(Some(Box::new(client))), Conversation { outgoing: to_driver, incoming: from_driver })
}

impl Conversation {
    /// Sends one message, which must end in a line feed. If the connection has ended, `receive` tells.
    pub async fn send(&self, line: impl Into<Bytes>) {
        let _ = self.outgoing.send(line.into()).await;
    }

    /// The next message, or `None` once the connection has ended.
    pub async fn receive(&self) -> Option<Bytes> {
        self.incoming.recv().await.ok()
    }
}

impl Endpoint for Memory {
    fn send(&mut self, message: Outgoing) {
        let _ = self.outgoing.try_send(message.bytes);
    }

    fn poll_drained(&mut self, _cx: &mut Context<'_>, _limit: usize) -> Poll<()> {
        Poll::Ready(())
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, _want_data: bool) -> Poll<EndpointEvent> {
        if self.closed {
            return Poll::Ready(EndpointEvent::Done);
        }
        self.incoming.poll_next(cx).map(|line| {
            line.map_or(EndpointEvent::Lost(UpstreamError::lost("finished")), EndpointEvent::Data)
        })
    }

    fn close(&mut self, _reason: &CloseReason) {
        self.closed = true;
    }
}
