//! A session as its user sees it.

mod pump;

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::CloseReason;
use crate::link::Side;
pub(crate) use pump::{State, start};

/// One guest's byte stream to or from its host. It outlives any connection: nothing is lost, doubled or
/// reordered while it lasts. Dropping it closes it.
pub struct Session(Rc<RefCell<State>>);

/// What happens to a session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SessionEvent {
    /// The peer's next bytes, cut anywhere.
    Data(Bytes),
    /// The session is connected again, or by another path, as described.
    Path(String),
    /// No connection answers. The guest is redialling.
    Silent,
    /// The last event, after all data.
    Closed(CloseReason),
}

impl Session {
    /// Queues `bytes` without waiting. The caller bounds the queue, by [`backlog`](Self::backlog).
    ///
    /// What one call queues may be compressed as a whole, and never together with anything else.
    pub fn send(&self, bytes: Bytes) {
        self.change(|state| state.link.send(bytes));
    }

    /// Counts the first message as sent, since it went out behind the hello.
    pub(crate) fn sent_early(&self, bytes: Bytes) {
        self.change(|state| state.link.handle_sent_early(bytes));
    }

    /// Bytes queued that no connection has taken yet.
    pub fn backlog(&self) -> usize {
        self.0.borrow().link.backlog()
    }

    /// Ready once the backlog is empty or less than `below`.
    pub fn poll_drained(&self, cx: &mut Context<'_>, below: usize) -> Poll<()> {
        let below = below.max(1);
        if self.backlog() < below {
            return Poll::Ready(());
        }
        self.0.borrow_mut().writer = Some((below, cx.waker().clone()));
        Poll::Pending
    }

    /// The next event. Without `want_data` the peer's data waits, and in time so does the peer.
    ///
    /// A host that wants no data still learns that its guest is gone, and that guest's data is dropped.
    pub fn poll_event(&self, cx: &mut Context<'_>, want_data: bool) -> Poll<SessionEvent> {
        let state = &mut *self.0.borrow_mut();
        state.want_data = want_data;
        let Some(event) = state.next_event() else {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        match &event {
            SessionEvent::Data(_) if state.link.owes_credit() => state.wake_pump(),
            SessionEvent::Data(_) => {}
            SessionEvent::Path(_) => (state.reported.silent, state.reported.path) = (false, true),
            SessionEvent::Silent => state.reported.silent = true,
            SessionEvent::Closed(_) => state.reported.closed = true,
        }
        Poll::Ready(event)
    }

    /// Sends what is queued and then `reason`. That goes on after a drop, while the peer keeps reading.
    pub fn close(&self, reason: CloseReason) {
        self.change(|state| state.link.close(reason, Instant::now()));
    }

    /// Waits until the session has ended, which after [`close`](Self::close) means that the peer has heard
    /// or is out of reach.
    pub async fn closed(&self) {
        poll_fn(|cx| self.0.borrow_mut().poll_until(cx, |link| link.ended().is_some())).await;
    }

    /// Whether it has ended, even if data that came before the end has yet to be taken.
    pub fn has_ended(&self) -> bool {
        self.0.borrow().link.ended().is_some()
    }

    /// Says whether a call is in flight, in which case 3 s of silence is too much.
    pub fn set_urgent(&self, urgent: bool) {
        let state = &mut *self.0.borrow_mut();
        let deadline = state.link.poll_timeout();
        state.link.set_urgent(urgent);
        if state.link.poll_timeout() < deadline {
            state.wake_pump();
        }
    }

    /// The latest round trip to the peer.
    pub fn round_trip(&self) -> Option<Duration> {
        self.0.borrow().link.round_trip()
    }

    /// How the peer is reached, or last was: `direct QUIC 192.0.2.7:4000`, for example.
    pub fn path(&self) -> String {
        self.0.borrow().path.to_string()
    }

    /// The largest message that the host takes.
    pub fn max_message(&self) -> u64 {
        self.0.borrow().terms.max_message
    }

    /// How long the host keeps the session while it is silent.
    pub fn resume_window(&self) -> Duration {
        self.0.borrow().terms.resume_window
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.0.borrow_mut();
        change(state);
        state.wake_pump();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let side = self.0.borrow().side;
        self.close(if side == Side::Guest { CloseReason::Goodbye } else { CloseReason::SessionLost });
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Session").field(&self.path()).finish()
    }
}

/// The state last reported to the user. An event is made when the real state differs, so none are queued.
struct Reported {
    silent: bool,
    path: bool,
    closed: bool,
}

impl State {
    fn next_event(&mut self) -> Option<SessionEvent> {
        self.next_notice()
            .or_else(|| self.wants_data().then(|| self.link.poll_data())?.map(SessionEvent::Data))
    }

    fn wants_data(&self) -> bool {
        self.want_data && !self.reported.closed && self.link.has_data()
    }

    fn next_notice(&self) -> Option<SessionEvent> {
        let (link, reported) = (&self.link, &self.reported);
        if reported.closed {
            return None;
        }
        match link.ended() {
            Some(reason) => (!link.has_data() || (self.side == Side::Host && !self.want_data))
                .then(|| SessionEvent::Closed(reason.clone())),
            None if self.is_migrating => None,
            None if link.is_silent() => (!reported.silent).then_some(SessionEvent::Silent),
            None => (reported.silent || !reported.path).then(|| SessionEvent::Path(self.path.to_string())),
        }
    }
}
