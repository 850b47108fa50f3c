//! A session with a peer: a host's guest, or a guest's host.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::record::Ending;
use mcpwire_engine::{Closure, Loss};
use mcpwire_transports::timer::Deadline;
use mcpwire_transports::{CloseReason, DialError, Dialer, Session, SessionEvent};

use super::{End, EndEvent, Servers, portion};
use mcpwire_sandbox::Signal;

const DIAL_PATIENCE: Duration = Duration::from_secs(30);
const ROUND_TRIP_INTERVAL: Duration = Duration::from_secs(2);
const LAST_WORDS: Duration = Duration::from_secs(1);

type Task<T> = Pin<Box<dyn Future<Output = T>>>;

pub(crate) struct Tunnel {
    state: State,
    /// Set at the host: whether its ticket will work again after a restart.
    may_return: Option<bool>,
    is_closing: bool,
    unread: Bytes,
    /// The path, from when a dial succeeds until it has been reported.
    new_path: Option<String>,
    /// As last reported.
    round_trip: Duration,
    measure_at: Deadline,
    give_up: Deadline,
}

enum State {
    Dialling(Task<Result<Session, DialError>>),
    Open(Session),
    AwaitingGoodbye(Task<()>),
    Done,
}

impl Servers for Dialer {
    fn open(&mut self) -> Box<dyn End> {
        let dialer = self.clone();
        Box::new(Tunnel::new(
            State::Dialling(Box::pin(async move { dialer.connect(DIAL_PATIENCE).await })),
            None,
        ))
    }
}

impl Tunnel {
    pub fn accepted(session: Session, may_return: bool) -> Self {
        let mut tunnel = Self::new(State::Open(session), Some(may_return));
        tunnel.measure_at.within(Duration::ZERO);
        tunnel
    }

    fn new(state: State, may_return: Option<bool>) -> Self {
        let (unread, round_trip, measure_at, give_up) = Default::default();
        Self { state, may_return, is_closing: false, unread, new_path: None, round_trip, measure_at, give_up }
    }

    fn session(&self) -> Option<&Session> {
        if let State::Open(session) = &self.state { Some(session) } else { None }
    }

    fn end(&mut self, loss: Loss) -> Poll<EndEvent> {
        if let State::Open(session) = std::mem::replace(&mut self.state, State::Done) {
            self.state = State::AwaitingGoodbye(Box::pin(async move { session.closed().await }));
        }
        Poll::Ready(EndEvent::Lost(loss))
    }
}

impl End for Tunnel {
    fn send(&mut self, bytes: Bytes) {
        if let Some(session) = self.session() {
            session.send(bytes);
        }
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        self.session().map_or(Poll::Ready(()), |session| session.poll_drained(cx, limit + 1))
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndEvent> {
        let has_given_up = self.give_up.take_passed(cx);
        match &mut self.state {
            State::Dialling(_) if self.is_closing => self.end(Loss::new("the dial was abandoned")),
            State::Dialling(dial) => match ready!(dial.as_mut().poll(cx)) {
                Ok(session) => {
                    let max_message = usize::try_from(session.max_message()).unwrap_or(usize::MAX);
                    self.new_path = Some(session.path());
                    self.state = State::Open(session);
                    Poll::Ready(EndEvent::Connected(max_message))
                }
                Err(DialError::Refused(reason)) => self.end(loss(&reason)),
                Err(error) => self.end(Loss::new(error.to_string())),
            },
            State::Open(_) if has_given_up => {
                self.state = State::Done;
                self.end(Loss::new("the peer did not answer our goodbye"))
            }
            State::Open(_) if self.new_path.is_some() => Poll::Ready(EndEvent::Path(self.new_path.take())),
            State::Open(session) => {
                if self.measure_at.take_passed(cx) {
                    self.measure_at.within(ROUND_TRIP_INTERVAL);
                    cx.waker().wake_by_ref();
                    let is_news = |time: &Duration| time.abs_diff(self.round_trip) > self.round_trip / 4;
                    if let Some(time) = session.round_trip().filter(is_news) {
                        self.round_trip = time;
                        return Poll::Ready(EndEvent::RoundTrip(time));
                    }
                }
                let want_data = want_data || self.is_closing;
                match self.unread.is_empty() {
                    false if want_data => return Poll::Ready(EndEvent::Data(portion(&mut self.unread))),
                    // A guest hears of the end only after all that came before it. A host need not.
                    false if self.may_return.is_none() => return Poll::Pending,
                    _ => {}
                }
                Poll::Ready(match ready!(session.poll_event(cx, want_data)) {
                    SessionEvent::Data(bytes) => {
                        self.unread = bytes;
                        EndEvent::Data(portion(&mut self.unread))
                    }
                    SessionEvent::Path(path) => EndEvent::Path(Some(path)),
                    SessionEvent::Silent => EndEvent::Path(None),
                    SessionEvent::Closed(reason) => return self.end(loss(&reason)),
                })
            }
            State::AwaitingGoodbye(goodbye) if !has_given_up => {
                goodbye.as_mut().poll(cx).map(|()| EndEvent::Done)
            }
            State::AwaitingGoodbye(_) | State::Done => Poll::Ready(EndEvent::Done),
        }
    }

    fn close(&mut self, reason: &Closure) {
        self.is_closing = true;
        if let Some(session) = self.session() {
            session.close(
                self.may_return.map_or(CloseReason::Goodbye, |may_return| close_reason(reason, may_return)),
            );
        }
    }

    fn signal(&mut self, signal: Signal) {
        if crate::signals::ending(signal).is_some() {
            self.give_up.within(LAST_WORDS);
        }
    }

    fn set_urgent(&mut self, urgent: bool) {
        if let Some(session) = self.session() {
            session.set_urgent(urgent);
        }
    }
}

/// What a guest is told.
pub(crate) fn close_reason(reason: &Closure, may_return: bool) -> CloseReason {
    match reason {
        Closure::Ended(Ending::Expired) => CloseReason::Expired,
        Closure::Ended(Ending::BudgetSpent) => CloseReason::BudgetSpent,
        Closure::Ended(Ending::Interrupted | Ending::Terminated) => CloseReason::Stopped { may_return },
        Closure::Ended(_) => CloseReason::Stopped { may_return: false },
        Closure::Full => CloseReason::Full,
        Closure::Locked => CloseReason::Locked,
        Closure::Disconnected => CloseReason::Disconnected,
        Closure::Evicted => CloseReason::SessionLost,
        Closure::ServerEnded(cause) => CloseReason::ServerEnded(cause.clone()),
        Closure::ClientLeft(_) => CloseReason::Goodbye,
    }
}

/// What the peer's reason means for trying again.
fn loss(reason: &CloseReason) -> Loss {
    let ending = match reason {
        CloseReason::Expired => Some(Ending::Expired),
        CloseReason::BudgetSpent => Some(Ending::BudgetSpent),
        CloseReason::Stopped { may_return: false } => Some(Ending::Operator),
        CloseReason::Disconnected | CloseReason::Version { .. } => {
            Some(Ending::ServerGone(reason.to_string()))
        }
        _ => None,
    };
    Loss { cause: reason.to_string(), ending }
}
