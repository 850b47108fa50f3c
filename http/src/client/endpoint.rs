//! The I/O of one [`Session`]: it makes the requests that the session asks for, and hands back what arrives.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::Response;
use mcpwire_engine::{CloseReason, Outgoing, UpstreamError};
use mcpwire_runtime_smol::endpoints::{Endpoint, EndpointEvent};
use mcpwire_transports::timer::Deadline;
use smol::Timer;
use smol::channel::Sender;

use super::cookies::Hold;
use super::failure::Failure;
use super::session::{ExchangeId, Output, Session};
use super::{Audience, Remote};
use crate::agent::Body;
use crate::jar::Jar;

/// How long the last notifications and the DELETE may take. Clients send SIGTERM after two seconds.
const CLOSE_GRACE: Duration = Duration::from_secs(1);
/// How many parts of responses are read before others get their turn.
const TURN: usize = 64;

type Task<T> = Pin<Box<dyn Future<Output = T>>>;

pub(super) struct RemoteEndpoint {
    remote: Remote,
    audience: Audience,
    session: Session,
    jar: Rc<RefCell<Jar>>,
    exchanges: BTreeMap<ExchangeId, Exchange>,
    /// The exchange that was read last, so that one which never pauses cannot starve the rest.
    last_read: Option<ExchangeId>,
    for_client: VecDeque<Bytes>,
    /// Each is kept until the client has had all that its exchange may bring.
    cookies: BTreeMap<ExchangeId, Hold>,
    warn: Sender<String>,
    life: Life,
}

struct Exchange {
    stage: Stage,
    timeout: Deadline,
}

enum Stage {
    AwaitingHead(Task<Result<Response<Body>, Failure>>),
    Reading(Body),
}

enum Life {
    Open,
    Closing(Deadline),
    /// A refresh that was cut short could lose the only valid refresh token, so its end is awaited.
    AwaitingRefresh(Task<()>),
}

impl RemoteEndpoint {
    pub fn new(remote: Remote, audience: Audience, session: Session, warn: Sender<String>) -> Self {
        let (jar, exchanges, last_read, for_client, cookies) = Default::default();
        Self {
            remote,
            audience,
            session,
            jar,
            exchanges,
            last_read,
            for_client,
            cookies,
            warn,
            life: Life::Open,
        }
    }

    fn take_outputs(&mut self) {
        while let Some(output) = self.session.poll_output() {
            match output {
                Output::Start { id, request, delay, timeout: limit } => {
                    let (remote, jar, audience, mut timeout) =
                        (self.remote.clone(), self.jar.clone(), self.audience, Deadline::default());
                    limit.into_iter().for_each(|limit| timeout.within(delay + limit));
                    let sending = async move {
                        if !delay.is_zero() {
                            Timer::after(delay).await;
                        }
                        remote.send(request, &jar, audience).await
                    };
                    self.exchanges
                        .insert(id, Exchange { stage: Stage::AwaitingHead(Box::pin(sending)), timeout });
                }
                Output::Abort(id) => drop((self.exchanges.remove(&id), self.cookies.remove(&id))),
                Output::Release(id) => {
                    if let Some(Exchange { stage: Stage::Reading(body), .. }) = self.exchanges.remove(&id) {
                        body.release();
                    }
                }
                Output::Deliver(line) => self.for_client.push_back(line),
                Output::Warn(text) => drop(self.warn.try_send(text)),
            }
        }
    }

    /// Moves one exchange along by one step. Bodies are read only if `want_data`.
    fn poll_exchanges(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<()> {
        let mut ids: Vec<_> = self.exchanges.keys().copied().collect();
        let read_before = ids.partition_point(|id| Some(*id) <= self.last_read);
        ids.rotate_left(read_before);
        let Some(id) = ids.into_iter().find(|id| self.poll_exchange(cx, *id, want_data).is_ready()) else {
            return Poll::Pending;
        };
        self.last_read = Some(id);
        self.take_outputs();
        Poll::Ready(())
    }

    fn poll_exchange(&mut self, cx: &mut Context<'_>, id: ExchangeId, want_data: bool) -> Poll<()> {
        let Some(exchange) = self.exchanges.get_mut(&id) else { return Poll::Pending };
        if exchange.timeout.take_passed(cx) {
            self.session.handle_timeout(id);
            return Poll::Ready(());
        }
        let outcome = match &mut exchange.stage {
            Stage::AwaitingHead(sending) => match std::task::ready!(sending.as_mut().poll(cx)) {
                Ok(mut response) => {
                    if self.for_client.is_empty() {
                        self.cookies.retain(|id, _| self.session.is_awaited(*id));
                    }
                    self.cookies.extend(response.extensions_mut().remove().map(|hold| (id, hold)));
                    self.session.handle_head(id, response.status(), response.headers());
                    exchange.stage = Stage::Reading(response.into_body());
                    return Poll::Ready(());
                }
                Err(failure) => Err(failure),
            },
            Stage::Reading(_) if !want_data || !self.session.may_read(id) => return Poll::Pending,
            Stage::Reading(body) => match std::task::ready!(body.poll_chunk(cx)) {
                Ok(Some(chunk)) => {
                    self.session.handle_chunk(id, chunk);
                    return Poll::Ready(());
                }
                Ok(None) => Ok(()),
                Err(error) => Err(error.into()),
            },
        };
        self.exchanges.remove(&id);
        self.session.handle_end(id, outcome);
        Poll::Ready(())
    }
}

impl Endpoint for RemoteEndpoint {
    fn send(&mut self, message: Outgoing) {
        if matches!(self.life, Life::Open) {
            self.session.handle_line(message.bytes);
            self.take_outputs();
        }
    }

    /// The queue shrinks only in `poll_event`, which then wakes the driver.
    fn poll_drained(&mut self, _cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        if self.session.queued_bytes() <= limit { Poll::Ready(()) } else { Poll::Pending }
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent> {
        if let Life::AwaitingRefresh(refresh) = &mut self.life {
            return refresh.as_mut().poll(cx).map(|()| EndpointEvent::Done);
        }
        let (queued, is_closing) = (self.session.queued_bytes(), !matches!(self.life, Life::Open));
        let mut steps = 0;
        while (self.for_client.is_empty() || !want_data)
            && self.poll_exchanges(cx, want_data || is_closing).is_ready()
        {
            steps += 1;
            if steps == TURN {
                break;
            }
        }
        if steps == TURN || self.session.queued_bytes() < queued {
            cx.waker().wake_by_ref();
        }
        if want_data && let Some(line) = self.for_client.pop_front() {
            return Poll::Ready(EndpointEvent::Data(line));
        }
        if let Life::Closing(grace) = &mut self.life
            && ((self.exchanges.is_empty() && self.for_client.is_empty()) || grace.take_passed(cx))
        {
            let keeper = self.remote.0.keeper.clone();
            self.exchanges.clear();
            self.life = Life::AwaitingRefresh(Box::pin(async move { keeper.settle().await }));
            return Poll::Ready(EndpointEvent::Lost(UpstreamError::lost("the session was closed")));
        }
        Poll::Pending
    }

    fn close(&mut self, _reason: &CloseReason) {
        if matches!(self.life, Life::Open) {
            let mut grace = Deadline::default();
            grace.within(CLOSE_GRACE);
            self.life = Life::Closing(grace);
            self.session.close();
            self.take_outputs();
        }
    }
}
