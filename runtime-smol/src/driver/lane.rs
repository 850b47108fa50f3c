//! One guest's two ends, and the rule for when each may be read.

use std::task::{Context, Poll, Waker};

use mcpwire_engine::Side;

use crate::ends::{End, EndEvent};

/// A side is not read while this much waits for the side that its bytes would go to.
const HIGH_WATER: usize = 1 << 20;

pub(super) struct Lane {
    pub client: Option<Box<dyn End>>,
    pub server: Option<Box<dyn End>>,
    pub waker: Waker,
    /// Whether `server` has reported its loss, which it does only once.
    pub is_server_lost: bool,
    /// The driver's count of events, when this lane had its latest.
    pub served_at: u64,
    /// The side that is asked first next time, so that neither can starve the other.
    first: Side,
    /// More than all that a client can have waiting for its server.
    most_for_server: usize,
}

impl Lane {
    pub fn new(client: Option<Box<dyn End>>, waker: Waker, max_message: usize) -> Self {
        Self {
            client,
            server: None,
            waker,
            is_server_lost: false,
            served_at: 0,
            first: Side::Client,
            most_for_server: mcpwire_engine::MAX_HELD_BYTES + max_message + 2 * HIGH_WATER,
        }
    }

    pub fn end(&mut self, side: Side) -> &mut Option<Box<dyn End>> {
        match side {
            Side::Client => &mut self.client,
            Side::Server => &mut self.server,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.client.is_none() && self.server.is_none()
    }

    /// Writes what can be written, and gives the next event. Without `may_read` that is never data.
    pub fn poll_event(&mut self, may_read: bool) -> Option<(Side, EndEvent)> {
        let cx = &mut Context::from_waker(&self.waker);
        let mut has_room = |end: &mut Option<Box<dyn End>>, limit| {
            end.as_mut().is_none_or(|end| end.poll_drained(cx, limit).is_ready())
        };
        let client_has_room = has_room(&mut self.client, HIGH_WATER);
        let server_has_room = has_room(&mut self.server, HIGH_WATER);
        // A client's line may be answered by us, so it needs room both ways. A server that is busy
        // writing does not read, so it is read regardless, short of our own answers to it piling up.
        let read_client = may_read && client_has_room && server_has_room;
        let read_server = may_read
            && client_has_room
            && (server_has_room || has_room(&mut self.server, self.most_for_server));
        if let Some(server) = &mut self.server {
            server.set_log_wanted(may_read);
        }
        for side in [self.first, self.first.other()] {
            let (end, want_data) = match side {
                Side::Client => (&mut self.client, read_client),
                Side::Server => (&mut self.server, read_server),
            };
            if let Some(Poll::Ready(event)) = end.as_mut().map(|end| end.poll_event(cx, want_data)) {
                self.first = side.other();
                self.is_server_lost |= side == Side::Server && matches!(event, EndEvent::Lost(_));
                return Some((side, event));
            }
        }
        None
    }
}
