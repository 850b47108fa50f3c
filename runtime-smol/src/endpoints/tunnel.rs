//! A session with a peer: a host's guest, or a guest's host.

use std::cell::OnceCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::record::Severity;
use mcpwire_engine::rules::Principal;
use mcpwire_engine::{
    Arrival, CloseReason, ConnectionEvent, ExitReason, Outgoing, UpstreamError, UpstreamErrorKind,
};
use mcpwire_sandbox::Signal;
use mcpwire_transports::timer::Deadline;
use mcpwire_transports::{
    self as transports, DialError, Dialer, Host, HostEvent, Session, SessionEvent, Ticket,
};

use super::{Endpoint, EndpointEvent, Incoming, Listener, ListenerEvent, Servers, descriptors, portion};

const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
const ROUND_TRIP_INTERVAL: Duration = Duration::from_secs(2);
/// After a signal, or when the operator stops us, the peer has this long to acknowledge our close.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

type Task<T> = Pin<Box<dyn Future<Output = T>>>;

/// A listener for whoever reaches a [`Host`] with its ticket, or with an invitation.
pub struct Guests<'a> {
    host: &'a Host,
    tickets: Tickets,
    warning: Option<String>,
}

/// What a host's guests hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tickets {
    ForOneRun,
    /// One ticket that works again after a restart, so guests are told to wait for one.
    Lasting,
    Invitations,
}

impl<'a> Guests<'a> {
    /// All of them act for the default principal. This raises the limit on open files to fit `most` of them.
    pub fn new(host: &'a Host, most: usize, keeps_ticket: bool) -> Self {
        let tickets = if keeps_ticket { Tickets::Lasting } else { Tickets::ForOneRun };
        Self { host, tickets, warning: descriptors::make_room(most).err() }
    }

    /// The same, but each acts for the [`principal`](Self::principal) of its invitation.
    pub fn invited(host: &'a Host, most: usize) -> Self {
        Self { tickets: Tickets::Invitations, ..Self::new(host, most, true) }
    }

    /// Whom the holder of this invitation acts for.
    pub fn principal(ticket: &Ticket) -> Principal {
        Principal(ticket.to_string().into())
    }
}

impl Listener for Guests<'_> {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<ListenerEvent> {
        if let Some(warning) = self.warning.take() {
            return Poll::Ready(ListenerEvent::Notice(Severity::Warning, warning));
        }
        let is_invited = self.tickets == Tickets::Invitations;
        Poll::Ready(match ready!(self.host.poll_event(cx)) {
            // The one server of an open ticket has no name to choose it by.
            HostEvent::Incoming(incoming) if !is_invited && incoming.server().is_some() => {
                incoming.refuse(transports::CloseReason::ChooseServer { offered: Vec::new() });
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            HostEvent::Incoming(incoming) => {
                let arrival = Arrival {
                    principal: if is_invited {
                        Self::principal(&incoming.ticket())
                    } else {
                        Principal::default()
                    },
                    device: incoming.device(),
                    // Names are compared as people type them.
                    server: incoming.server().map(|name| name.trim().to_ascii_lowercase().into()),
                    fingerprint: incoming.fingerprint(),
                    path: incoming.path(),
                };
                ListenerEvent::Incoming(arrival, Box::new(IncomingGuest { incoming, tickets: self.tickets }))
            }
            HostEvent::Notice { warning: true, text } => ListenerEvent::Notice(Severity::Warning, text),
            HostEvent::Notice { warning: false, text } => ListenerEvent::Notice(Severity::Info, text),
        })
    }
}

struct IncomingGuest {
    incoming: transports::Incoming,
    tickets: Tickets,
}

impl Incoming for IncomingGuest {
    fn accept(self: Box<Self>) -> Box<dyn Endpoint> {
        let mut tunnel = Tunnel::new(State::Open(self.incoming.accept()), Some(self.tickets));
        tunnel.measure_at.within(Duration::ZERO);
        Box::new(tunnel)
    }

    fn refuse(self: Box<Self>, reason: &CloseReason) {
        self.incoming.refuse(to_link(reason, self.tickets));
    }
}

struct Tunnel {
    state: State,
    /// Set at the host.
    tickets: Option<Tickets>,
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
    /// With the one message that the engine may send before the link is up.
    Dialling(Task<Result<Session, DialError>>, Rc<OnceCell<Bytes>>),
    Open(Session),
    AwaitingCloseAck(Task<()>),
    Done,
}

impl Servers for Dialer {
    fn open(&mut self, _server: &str) -> Box<dyn Endpoint> {
        let (dialer, first) = (self.clone(), Rc::new(OnceCell::new()));
        let early = first.clone();
        let dial = async move { dialer.connect_with(DIAL_TIMEOUT, &early).await };
        Box::new(Tunnel::new(State::Dialling(Box::pin(dial), first), None))
    }
}

impl Tunnel {
    fn new(state: State, tickets: Option<Tickets>) -> Self {
        let (unread, round_trip, measure_at, give_up) = Default::default();
        Self { state, tickets, is_closing: false, unread, new_path: None, round_trip, measure_at, give_up }
    }

    fn session(&self) -> Option<&Session> {
        if let State::Open(session) = &self.state { Some(session) } else { None }
    }

    fn end(&mut self, error: UpstreamError) -> Poll<EndpointEvent> {
        if let State::Open(session) = std::mem::replace(&mut self.state, State::Done) {
            self.state = State::AwaitingCloseAck(Box::pin(async move { session.closed().await }));
        }
        Poll::Ready(EndpointEvent::Lost(error))
    }
}

impl Endpoint for Tunnel {
    fn send(&mut self, message: Outgoing) {
        match &self.state {
            State::Open(session) => session.send(message.bytes),
            State::Dialling(_, first) => drop(first.set(message.bytes)),
            State::AwaitingCloseAck(_) | State::Done => {}
        }
    }

    fn is_ending(&self) -> bool {
        self.session().is_some_and(Session::has_ended)
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        self.session().map_or(Poll::Ready(()), |session| session.poll_drained(cx, limit + 1))
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent> {
        let has_given_up = self.give_up.take_passed(cx);
        match &mut self.state {
            State::Dialling(..) if self.is_closing => {
                self.end(UpstreamError::lost("the attempt to connect was abandoned"))
            }
            State::Dialling(dial, _) => match ready!(dial.as_mut().poll(cx)) {
                Ok(session) => {
                    let max_message = usize::try_from(session.max_message()).unwrap_or(usize::MAX);
                    self.new_path = Some(session.path());
                    self.state = State::Open(session);
                    Poll::Ready(EndpointEvent::Other(ConnectionEvent::Connected { max_message }))
                }
                Err(DialError::Refused(reason)) => self.end(from_link(&reason)),
                Err(error @ DialError::NoDeviceKey(_)) => {
                    self.end(UpstreamError::new(UpstreamErrorKind::Rejected, error.to_string()))
                }
                Err(error) => self.end(UpstreamError::new(UpstreamErrorKind::Unavailable, error.to_string())),
            },
            State::Open(_) if has_given_up => {
                self.state = State::Done;
                self.end(UpstreamError::lost("the other end did not acknowledge the close"))
            }
            State::Open(_) if self.new_path.is_some() => {
                Poll::Ready(EndpointEvent::Other(ConnectionEvent::Path(self.new_path.take())))
            }
            State::Open(session) => {
                if self.measure_at.take_passed(cx) {
                    self.measure_at.within(ROUND_TRIP_INTERVAL);
                    cx.waker().wake_by_ref();
                    let is_news = |time: &Duration| time.abs_diff(self.round_trip) > self.round_trip / 4;
                    if let Some(time) = session.round_trip().filter(is_news) {
                        self.round_trip = time;
                        return Poll::Ready(EndpointEvent::Other(ConnectionEvent::RoundTrip(time)));
                    }
                }
                let want_data = want_data || self.is_closing;
                match self.unread.is_empty() {
                    false if want_data => return Poll::Ready(EndpointEvent::Data(portion(&mut self.unread))),
                    // A guest must read the last answers before it is told that the session ended. A host
                    // may drop what a guest that has left still sent.
                    false if self.tickets.is_none() => return Poll::Pending,
                    _ => {}
                }
                Poll::Ready(match ready!(session.poll_event(cx, want_data)) {
                    SessionEvent::Data(bytes) => {
                        self.unread = bytes;
                        EndpointEvent::Data(portion(&mut self.unread))
                    }
                    SessionEvent::Path(path) => EndpointEvent::Other(ConnectionEvent::Path(Some(path))),
                    SessionEvent::Silent => EndpointEvent::Other(ConnectionEvent::Path(None)),
                    SessionEvent::Closed(reason) => return self.end(from_link(&reason)),
                })
            }
            State::AwaitingCloseAck(goodbye) if !has_given_up => {
                goodbye.as_mut().poll(cx).map(|()| EndpointEvent::Done)
            }
            State::AwaitingCloseAck(_) | State::Done => Poll::Ready(EndpointEvent::Done),
        }
    }

    fn close(&mut self, reason: &CloseReason) {
        self.is_closing = true;
        if matches!(reason, CloseReason::Ended(ExitReason::Operator)) {
            self.give_up.within(CLOSE_GRACE);
        }
        if let Some(session) = self.session() {
            session.close(
                self.tickets.map_or(transports::CloseReason::Goodbye, |tickets| to_link(reason, tickets)),
            );
        }
    }

    fn signal(&mut self, signal: Signal) {
        if crate::signals::exit_reason(signal).is_some() {
            self.give_up.within(CLOSE_GRACE);
        }
    }

    fn set_urgent(&mut self, urgent: bool) {
        if let Some(session) = self.session() {
            session.set_urgent(urgent);
        }
    }
}

/// The engine's reason in the link's terms, for a guest.
fn to_link(reason: &CloseReason, tickets: Tickets) -> transports::CloseReason {
    use transports::CloseReason as Link;
    match reason {
        CloseReason::Ended(ExitReason::Expired) if tickets == Tickets::Invitations => Link::InvitationExpired,
        CloseReason::Ended(ExitReason::Expired) => Link::Expired,
        CloseReason::Ended(ExitReason::BudgetSpent) => Link::BudgetSpent,
        // Invitations outlive any run, however it ends.
        CloseReason::Ended(_) if tickets == Tickets::Invitations => Link::Stopped { may_return: true },
        CloseReason::Ended(reason) => {
            Link::Stopped { may_return: tickets != Tickets::ForOneRun && reason.is_interruption() }
        }
        CloseReason::Full => Link::Full,
        CloseReason::Locked => Link::Locked,
        CloseReason::Disconnected | CloseReason::Flooding => Link::Disconnected,
        CloseReason::Revoked => Link::Revoked,
        CloseReason::NoServers => Link::NoServers,
        CloseReason::OtherDevice => Link::OtherDevice,
        CloseReason::UnknownServer { offered } => Link::ChooseServer { offered: offered.clone() },
        CloseReason::Evicted | CloseReason::Stalled => Link::SessionLost,
        CloseReason::ServerEnded(cause) => Link::ServerEnded(cause.clone()),
        CloseReason::ClientLeft(_) => Link::Goodbye,
    }
}

/// The peer's reason in the engine's terms.
fn from_link(reason: &transports::CloseReason) -> UpstreamError {
    use transports::CloseReason as Link;
    let kind = match reason {
        Link::Expired | Link::InvitationExpired => UpstreamErrorKind::Expired,
        Link::BudgetSpent => UpstreamErrorKind::BudgetSpent,
        Link::Stopped { may_return: false } => UpstreamErrorKind::Stopped,
        Link::Disconnected
        | Link::Version { .. }
        | Link::Revoked
        | Link::OtherDevice
        | Link::ChooseServer { .. } => UpstreamErrorKind::Rejected,
        Link::Full | Link::Locked | Link::NoServers => UpstreamErrorKind::Unavailable,
        _ => UpstreamErrorKind::Lost,
    };
    UpstreamError::new(kind, reason.to_string())
}

#[cfg(test)]
mod tests {
    use std::future::{pending, poll_fn};

    use mcpwire_transports::timer::within;

    use super::*;

    #[test]
    fn an_operator_who_stops_does_not_wait_for_a_guest_that_never_answers() {
        let mut tunnel = Tunnel::new(State::AwaitingCloseAck(Box::pin(pending())), Some(Tickets::ForOneRun));
        tunnel.close(&CloseReason::Ended(ExitReason::Operator));
        let event =
            smol::block_on(within(Duration::from_secs(60), poll_fn(|cx| tunnel.poll_event(cx, true))));
        assert!(matches!(event, Some(EndpointEvent::Done)));
    }
}
