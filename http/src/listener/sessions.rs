//! The table of sessions, each of which is one client to the driver.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use hyper::StatusCode;
use mcpwire_engine::{CloseReason, Outgoing, UpstreamError};
use mcpwire_runtime_smol::endpoints::{Endpoint, EndpointEvent, Incoming};
use smol::channel::Sender;

use super::gate::Rejection;
use super::router::{BUSY, Kind, Next, Router, StreamId};

/// The key of the session that stateless clients share. No header can name it.
const STATELESS: &str = "\n";

/// One [`Router`], and those who wait on it.
#[derive(Clone)]
pub(super) struct Session(Rc<RefCell<State>>);

struct State {
    router: Router,
    driver: Option<Waker>,
    readers: BTreeMap<StreamId, Waker>,
    /// Why we have ended it, until the driver has been told.
    left: Option<&'static str>,
}

/// A response's end of a stream. Dropping it closes the stream.
pub(super) struct Reader {
    session: Session,
    id: StreamId,
}

pub(super) struct Sessions {
    by_id: BTreeMap<String, Session>,
    most: usize,
    arrivals: Sender<Session>,
}

impl Sessions {
    pub fn new(most: usize, arrivals: Sender<Session>) -> Self {
        Self { by_id: BTreeMap::new(), most, arrivals }
    }

    /// A new session and its id. If the table is full, the one that is nearest to expiring makes room.
    pub fn open(&mut self, kind: Kind) -> Result<(String, Session), Rejection> {
        self.expire(Instant::now());
        if self.by_id.len() >= self.most {
            let idle =
                self.by_id.iter().filter_map(|(id, session)| Some((session.expires_at()?, id.clone())));
            let text = format!("All {} sessions are in use (--max-sessions).", self.most);
            let (_, id) = idle.min().ok_or(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, BUSY, &text))?;
            self.end(&id, "its session was idle, and another client needed the place");
        }
        let id = if kind == Kind::Stateless { STATELESS.into() } else { crate::random_hex::<16>() };
        let state = State {
            router: Router::new(kind, Instant::now()),
            driver: None,
            readers: BTreeMap::new(),
            left: None,
        };
        let session = Session(Rc::new(RefCell::new(state)));
        if self.arrivals.try_send(session.clone()).is_err() {
            return Err(Rejection::new(
                StatusCode::SERVICE_UNAVAILABLE,
                BUSY,
                "No session can be started now.",
            ));
        }
        self.by_id.insert(id.clone(), session.clone());
        Ok((id, session))
    }

    pub fn stateless(&mut self) -> Result<Session, Rejection> {
        self.find(STATELESS, Kind::Stateless).or_else(|_| Ok(self.open(Kind::Stateless)?.1))
    }

    pub fn find(&self, id: &str, kind: Kind) -> Result<Session, Rejection> {
        let is_meant =
            |session: &&Session| session.read(|router| router.kind() == kind && !router.is_closed());
        let gone = || {
            Rejection::invalid(
                StatusCode::NOT_FOUND,
                "That session has ended. Send `initialize` for a new one.",
            )
        };
        self.by_id.get(id).filter(is_meant).cloned().ok_or_else(gone)
    }

    pub fn end(&mut self, id: &str, cause: &'static str) {
        if let Some(session) = self.by_id.remove(id) {
            session.0.borrow_mut().left = Some(cause);
            session.change(|router| router.close(cause));
        }
    }

    pub fn expire(&mut self, now: Instant) {
        self.by_id.retain(|_, session| !session.read(Router::is_closed));
        let is_due = |session: &Session| session.expires_at().is_some_and(|at| at <= now);
        let due: Vec<_> =
            self.by_id.iter().filter(|(_, session)| is_due(session)).map(|(id, _)| id.clone()).collect();
        due.iter().for_each(|id| self.end(id, "the client has gone"));
    }
}

impl Session {
    pub fn read<T>(&self, read: impl FnOnce(&Router) -> T) -> T {
        read(&self.0.borrow().router)
    }

    /// Changes the router from the HTTP side, and wakes whoever that concerns.
    pub fn change<T>(&self, change: impl FnOnce(&mut Router) -> T) -> T {
        let mut state = self.0.borrow_mut();
        let outcome = change(&mut state.router);
        state.wake_readers();
        state.driver.take().into_iter().for_each(Waker::wake);
        outcome
    }

    pub fn reader(&self, id: StreamId) -> Reader {
        Reader { session: self.clone(), id }
    }

    fn expires_at(&self) -> Option<Instant> {
        self.read(Router::expires_at)
    }
}

impl State {
    fn wake_readers(&mut self) {
        while let Some(stream) = self.router.poll_ready() {
            self.readers.remove(&stream).into_iter().for_each(Waker::wake);
        }
    }
}

impl Reader {
    /// The next line, and whether it is the last.
    pub fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<(Bytes, bool)>> {
        let mut state = self.session.0.borrow_mut();
        match state.router.poll_stream(self.id) {
            Next::Line { line, is_last } => {
                // The driver may be waiting for room.
                state.driver.take().into_iter().for_each(Waker::wake);
                Poll::Ready(Some((line, is_last)))
            }
            Next::End => Poll::Ready(None),
            Next::Pending => {
                state.readers.insert(self.id, cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.session.0.borrow_mut().readers.remove(&self.id);
        self.session.change(|router| router.handle_stream_closed(Instant::now(), self.id));
    }
}

impl Incoming for Session {
    fn accept(self: Box<Self>) -> Box<dyn Endpoint> {
        self
    }

    fn refuse(mut self: Box<Self>, reason: &CloseReason) {
        self.close(reason);
    }
}

impl Endpoint for Session {
    fn send(&mut self, message: Outgoing) {
        let mut state = self.0.borrow_mut();
        state.router.handle_outgoing(message.label, message.bytes);
        state.wake_readers();
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        let mut state = self.0.borrow_mut();
        if state.router.bytes_for_clients() <= limit {
            return Poll::Ready(());
        }
        state.driver = Some(cx.waker().clone());
        Poll::Pending
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent> {
        let mut state = self.0.borrow_mut();
        // Notifications that were accepted before a DELETE still count.
        if let Some(line) = want_data.then(|| state.router.poll_engine()).flatten() {
            return Poll::Ready(EndpointEvent::Data(line));
        }
        if let Some(cause) = state.left.take() {
            return Poll::Ready(EndpointEvent::Lost(UpstreamError::lost(cause)));
        }
        if state.router.is_closed() {
            return Poll::Ready(EndpointEvent::Done);
        }
        state.driver = Some(cx.waker().clone());
        Poll::Pending
    }

    fn close(&mut self, reason: &CloseReason) {
        self.change(|router| router.close(&reason.to_string()));
    }
}
