//! One connection's two endpoints, and the back-pressure between them.

use std::task::{Context, Poll, Waker};

use mcpwire_engine::{MAX_HELD_BYTES, Side};

use crate::endpoints::{Endpoint, EndpointEvent};

/// A side is not read while this much waits for the side that its bytes would go to.
const HIGH_WATER: usize = 1 << 20;

pub(super) struct Connection {
    pub client: Option<Box<dyn Endpoint>>,
    pub server: Option<Box<dyn Endpoint>>,
    pub waker: Waker,
    /// The driver's count of events, when this connection had its latest.
    pub served_at: u64,
    /// The side that is asked first next time, so that neither can starve the other.
    first: Side,
    /// More than all that a client can have waiting for its server.
    most_for_server: usize,
}

impl Connection {
    pub fn new(waker: Waker, max_message: usize) -> Self {
        let most_for_server = MAX_HELD_BYTES + max_message + 2 * HIGH_WATER;
        // The server goes first, so that one which could not start is known before anything is sent to it.
        Self { client: None, server: None, waker, served_at: 0, first: Side::Server, most_for_server }
    }

    pub fn endpoint(&mut self, side: Side) -> &mut Option<Box<dyn Endpoint>> {
        match side {
            Side::Client => &mut self.client,
            Side::Server => &mut self.server,
        }
    }

    /// Writes what can be written, and gives the next event. That is data only if the record has room for it, the
    /// other side does, and `has_memory` says so.
    pub fn poll_event(
        &mut self,
        sink_has_room: bool,
        has_memory: impl FnOnce() -> bool,
    ) -> Option<(Side, EndpointEvent)> {
        let cx = &mut Context::from_waker(&self.waker);
        let mut has_room = |endpoint: &mut Option<Box<dyn Endpoint>>, limit| {
            endpoint.as_mut().is_none_or(|endpoint| endpoint.poll_drained(cx, limit).is_ready())
        };
        let client_has_room = has_room(&mut self.client, HIGH_WATER);
        let server_has_room = has_room(&mut self.server, HIGH_WATER);
        // A client's line may be answered by us, so it needs room both ways. A server that is busy writing does not
        // read, so it is read even when its input is full, unless that is because our own answers to it pile up.
        let read_server = sink_has_room
            && client_has_room
            && (server_has_room || has_room(&mut self.server, self.most_for_server))
            && has_memory();
        // A client often answers a server's last words with a new call. That waits until the engine knows of the end,
        // so that it goes to the next server, and is not failed as one that may have run.
        let is_ending = self.server.as_ref().is_some_and(|server| server.is_ending());
        let read_client = read_server && server_has_room && !is_ending;
        if let Some(server) = &mut self.server {
            server.set_log_wanted(sink_has_room);
        }
        for side in [self.first, self.first.other()] {
            let (endpoint, want_data) = match side {
                Side::Client => (&mut self.client, read_client),
                Side::Server => (&mut self.server, read_server),
            };
            if let Some(Poll::Ready(event)) =
                endpoint.as_mut().map(|endpoint| endpoint.poll_event(cx, want_data))
            {
                self.first = side.other();
                return Some((side, event));
            }
        }
        None
    }
}
