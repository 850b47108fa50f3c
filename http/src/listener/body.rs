//! The bodies of responses, and the deadline that closes a connection which is not getting anywhere.

use std::cell::Cell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use mcpwire_transports::timer::Deadline;

use super::sessions::Reader;

/// A stream with nothing to say gets a comment this often. Clients give up on one that is silent for minutes.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(15);
/// A shorter event is sent as one chunk.
const COPIED_SIZE: usize = 16 << 10;
/// For the headers of a connection's first request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// For each part of a body, whichever way it goes. It covers a heartbeat.
const STALL_TIMEOUT: Duration = Duration::from_secs(45);
/// Between requests. It is longer than clients keep a connection, so that a request never crosses our close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// What is known of one connection.
pub(super) struct Activity {
    deadline: Cell<Instant>,
    /// Whether it has shown the token.
    is_trusted: Cell<bool>,
    is_busy: Cell<bool>,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            deadline: Cell::new(Instant::now() + GREETING_TIMEOUT),
            is_trusted: Cell::new(false),
            is_busy: Cell::new(false),
        }
    }

    /// A request with the token has come, or its exchange has moved on.
    pub fn progress(&self) {
        self.is_trusted.set(true);
        self.is_busy.set(true);
        self.deadline.set(Instant::now() + STALL_TIMEOUT);
    }

    fn rest(&self) {
        if self.is_busy.replace(false) {
            self.deadline.set(Instant::now() + IDLE_TIMEOUT);
        }
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.deadline.get() <= now
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy.get()
    }

    /// The lowest is closed first when room is needed. One that is in use has none.
    pub fn rank(&self) -> Option<(bool, Instant)> {
        (!self.is_busy()).then(|| (self.is_trusted.get(), self.deadline.get()))
    }
}

#[derive(Default)]
pub(super) struct Body {
    parts: VecDeque<Bytes>,
    events: Option<(Reader, Deadline)>,
    pub activity: Option<Rc<Activity>>,
}

impl Body {
    pub fn whole(bytes: Bytes) -> Self {
        let mut body = Self::default();
        body.parts.push_back(bytes);
        body
    }

    /// An event stream that starts with `opening`. That is never empty, so that the head is sent at once.
    pub fn events(opening: Bytes, first: Option<Bytes>, reader: Reader) -> Self {
        let mut body = Self::whole(opening);
        first.into_iter().for_each(|line| body.add_event(line));
        body.events = Some((reader, Deadline::default()));
        body
    }

    fn add_event(&mut self, mut line: Bytes) {
        // In JSON a carriage return can only be white space, but here it would end the field.
        if memchr::memchr(b'\r', &line).is_some() {
            line = line.iter().copied().filter(|byte| *byte != b'\r').collect();
        }
        let parts = [Bytes::from_static(b"event: message\ndata: "), line, Bytes::from_static(b"\n")];
        match parts[1].len() {
            ..COPIED_SIZE => self.parts.push_back(parts.concat().into()),
            _ => self.parts.extend(parts),
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let body = &mut *self;
        if let (Some((reader, heartbeat)), true) = (&mut body.events, body.parts.is_empty()) {
            heartbeat.within(HEARTBEAT);
            match reader.poll_next(cx) {
                Poll::Ready(next) => next.into_iter().for_each(|(line, _)| body.add_event(line)),
                Poll::Pending if heartbeat.take_passed(cx) => {
                    body.parts.push_back(Bytes::from_static(b":\n\n"))
                }
                Poll::Pending => return Poll::Pending,
            }
        }
        body.activity.iter().filter(|activity| activity.is_busy()).for_each(|activity| activity.progress());
        Poll::Ready(body.parts.pop_front().map(|part| Ok(Frame::data(part))))
    }

    fn is_end_stream(&self) -> bool {
        self.events.is_none() && self.parts.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        match self.events {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.parts.iter().map(|part| part.len() as u64).sum()),
        }
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.activity.iter().for_each(|activity| activity.rest());
    }
}
