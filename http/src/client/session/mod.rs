//! One client's conversation with a remote server, with no I/O: messages and parts of responses go in, and
//! requests to make and messages to deliver come out.
//!
//! The client picks the protocol revision. A stateless message is posted with its `Mcp-*` headers and needs nothing
//! else. `initialize` starts a session, which goes through these phases. Messages wait in a queue in all but `Ready`.
//!
//! ```text
//!          initialize                 answered
//! Ready ───────────────► Initializing ────────► Ready ──── the server denies the session ──► Expired
//!                           ▲    │                                                              │
//!                           │    └── 400, 404 or 405: GET, await `endpoint`, post there (HTTP+SSE)
//!                           └────────────── a message waits: repeat the handshake ──────────────┘
//! ```
//!
//! A request is posted again only if the server's status says that it did not run: an unknown session, or headers
//! that do not match. A stream that is cut is resumed with a GET, which runs nothing.

mod answers;
mod endings;
mod questions;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method, StatusCode};
use mcpwire_engine::wire::{Id, compose};
use serde_json::json;
use url::Url;

use self::questions::Questions;
use self::requests::declare_client_credentials;
use super::Audience;
use super::failure::Failure;
use super::handshake::{Handshake, INITIALIZED};
use super::reply::{Item, Rejection, Reply};
use crate::agent::Request;
use crate::message::{CANCELLED, CANCELLED_ID, INITIALIZE, Message};
use crate::metadata::{Parameters, SESSION_ID};

/// Each exchange takes a connection. Further messages wait.
const MAX_EXCHANGES: usize = 128;
/// Of the answers that have grown to this size, only one is read at a time.
const LARGE_ANSWER: usize = 1 << 20;

/// Names one HTTP request and its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ExchangeId(u64);

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "half of all outputs are requests")]
pub(super) enum Output {
    /// Make this request after `delay`. If `timeout` passes after that, call [`Session::handle_timeout`].
    Start { id: ExchangeId, request: Request, delay: Duration, timeout: Option<Duration> },
    /// Close this exchange's connection.
    Abort(ExchangeId),
    /// Nothing more is wanted from this exchange, which should be about to end.
    Release(ExchangeId),
    /// Give this line to the client.
    Deliver(Bytes),
    /// Tell the operator.
    Warn(String),
}

pub(super) struct Settings {
    pub url: Url,
    pub audience: Audience,
    pub max_message: usize,
    /// Whether the login is a machine's, which the server must be told.
    pub has_client_credentials: bool,
    /// Random text that keeps the ids of our own requests apart from the client's.
    pub id_prefix: String,
}

pub(super) struct Session {
    settings: Settings,
    phase: Phase,
    transport: Transport,
    id: Option<HeaderValue>,
    /// Counts the sessions, so that a late word about an old one does not end the new one.
    generation: u64,
    /// The rejection of a request that last ended a session.
    denial: Option<Rejection>,
    handshake: Handshake,
    questions: Questions,
    parameters: Parameters,
    queue: VecDeque<Job>,
    queued_bytes: usize,
    /// The requests that were posted and are not answered.
    pending: BTreeMap<Id, Job>,
    exchanges: BTreeMap<ExchangeId, Exchange>,
    counter: u64,
    outputs: VecDeque<Output>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    Ready,
    /// The `initialize` with this id is under way.
    Initializing(Id),
    /// `notifications/initialized` is under way, and a request must not overtake it.
    Confirming,
    Expired,
    Closed,
}

enum Transport {
    Streamable,
    /// The server rejected `initialize` so, and may speak HTTP+SSE.
    Probing(Failure),
    /// HTTP+SSE, with the endpoint that the present stream has named.
    Old(Option<Url>),
}

/// A message on its way to the server.
struct Job {
    message: Message,
    role: Role,
    exchange: Option<ExchangeId>,
    /// The exchange that posted it, which may end before the answer comes on another.
    posted_in: Option<ExchangeId>,
    /// Whether a refusal is final, as it is after one that we could cure.
    is_second_try: bool,
    /// Whether it was posted, and has not been turned down since.
    may_have_run: bool,
    /// For a `subscriptions/listen`: whether the client has had its acknowledgement, and no cancellation since.
    is_acknowledged: bool,
}

/// Who wants the answer.
enum Role {
    Client,
    /// It repeats the handshake.
    Renewal,
    /// It restores a setting of the expired session.
    Restore,
    /// It asks for this page of the tools, to learn the headers of a call that was rejected.
    Relist {
        call: Box<Job>,
        page: usize,
    },
    /// It finds out whether the session is gone, as the rejection of a notification or a response suggests.
    Probe,
    /// It finds out whether the session is gone, as the `rejection` of a request suggests.
    Check {
        call: Box<Job>,
        rejection: Box<Rejection>,
    },
}

struct Exchange {
    purpose: Purpose,
    generation: u64,
    reply: Option<Reply>,
    resume: Resume,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Purpose {
    /// It posts this request.
    Request(Id),
    /// It reads the rest of this request's stream.
    Resumption(Id),
    /// It posts a notification or a response, or ends the session.
    OneWay,
    Confirmation,
    /// It reads what the server sends unasked.
    Events,
    /// It reads everything that an HTTP+SSE server sends.
    OldEvents,
}

/// What a stream passes on to the one that continues it.
#[derive(Clone, Default)]
struct Resume {
    last_event_id: Option<HeaderValue>,
    retry: Option<Duration>,
    /// Attempts in a row that brought nothing.
    failures: u32,
    has_opened: bool,
}

impl Job {
    fn new(message: Message, role: Role) -> Self {
        Self {
            message,
            role,
            exchange: None,
            posted_in: None,
            is_second_try: false,
            may_have_run: false,
            is_acknowledged: false,
        }
    }
}

impl Session {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            phase: Phase::Ready,
            transport: Transport::Streamable,
            id: None,
            generation: 0,
            denial: None,
            handshake: Handshake::default(),
            questions: Questions::default(),
            parameters: Parameters::default(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            pending: BTreeMap::new(),
            exchanges: BTreeMap::new(),
            counter: 0,
            outputs: VecDeque::new(),
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// The size of the messages that have yet to be posted.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// Whether more of this response may be read. Large answers take turns, so that they are not all held at once.
    pub fn may_read(&self, id: ExchangeId) -> bool {
        let held = |exchange: &Exchange| exchange.reply.as_ref().map_or(0, |reply| reply.held);
        let own = self.exchanges.get(&id).map_or(0, held);
        own < LARGE_ANSWER || self.exchanges.values().all(|other| held(other) <= own)
    }

    /// Whether this exchange is under way, or has posted a request that is still unanswered.
    pub fn is_awaited(&self, id: ExchangeId) -> bool {
        self.exchanges.contains_key(&id) || self.pending.values().any(|job| job.posted_in == Some(id))
    }

    /// Takes a line from the client. A batch is taken apart, since only one revision allows it over HTTP.
    pub fn handle_line(&mut self, line: Bytes) {
        let is_blank = line.trim_ascii().is_empty();
        match Message::read_line(line) {
            Ok(messages) => messages.into_iter().for_each(|message| self.handle_message(message)),
            Err(_) if is_blank => {}
            Err(error) => {
                let error = json!({ "code": -32700, "message": format!("[MCPWire] Not sent: {error}.") });
                self.outputs.push_back(Output::Deliver(compose::error(None, &error)));
            }
        }
        self.advance();
    }

    fn handle_message(&mut self, mut message: Message) {
        if message.is(CANCELLED) {
            return self.cancel(message);
        }
        if self.settings.has_client_credentials {
            declare_client_credentials(&mut message);
        }
        // The server may be waiting for a response before it answers anything, `initialize` included.
        if message.method.is_none() {
            if self.note_answer(&mut message) {
                self.post(Job::new(message, Role::Client), Duration::ZERO);
            }
            return;
        }
        self.queued_bytes += message.line.len();
        self.queue.push_back(Job::new(message, Role::Client));
    }

    fn cancel(&mut self, notification: Message) {
        let Some(id) = notification.id_at(CANCELLED_ID) else { return };
        let is_it = |job: &Job| match &job.role {
            Role::Relist { call, .. } | Role::Check { call, .. } => call.message.id.as_ref() == Some(&id),
            _ => job.message.id.as_ref() == Some(&id) && !job.message.is(INITIALIZE),
        };
        if let Some(job) = self.queue.iter().position(is_it).and_then(|at| self.queue.remove(at)) {
            self.queued_bytes -= job.message.line.len();
        }
        let Some((_, job)) = self.pending.extract_if(.., |_, job| is_it(job)).next() else { return };
        // In the stateless protocol, closing the stream is the cancellation.
        job.exchange.into_iter().for_each(|exchange| self.abort(exchange));
        if job.message.revision.is_none() && self.phase == Phase::Ready {
            self.post(Job::new(notification, Role::Client), Duration::ZERO);
        }
    }

    /// Gives up what is unanswered, and ends the session at the server.
    pub fn close(&mut self) {
        let is_one_way =
            |exchange: &Exchange| matches!(exchange.purpose, Purpose::OneWay | Purpose::Confirmation);
        self.abort_all(|exchange| !is_one_way(exchange));
        (self.pending, self.queue, self.queued_bytes) = Default::default();
        self.phase = Phase::Closed;
        self.advance();
    }

    /// Starts whatever may start now.
    fn advance(&mut self) {
        if self.phase == Phase::Closed && self.exchanges.is_empty() && self.id.is_some() {
            let request = self.request(Method::DELETE, Bytes::new());
            self.id = None;
            self.start(Purpose::OneWay, request, Duration::ZERO, Resume::default());
        }
        if self.phase == Phase::Expired && !self.queue.is_empty() {
            self.renew(Duration::ZERO);
        }
        while self.phase == Phase::Ready
            && self.exchanges.len() < MAX_EXCHANGES
            && let Some(job) = self.queue.pop_front()
        {
            self.queued_bytes -= job.message.line.len();
            self.post(job, Duration::ZERO);
        }
    }

    fn enqueue_first(&mut self, job: Job) {
        self.queued_bytes += job.message.line.len();
        self.queue.push_front(Job { exchange: None, may_have_run: false, ..job });
    }

    fn renew(&mut self, delay: Duration) {
        let id = self.own_id();
        self.post(Job::new(self.handshake.request(&id), Role::Renewal), delay);
    }

    fn expire(&mut self) {
        self.abort_all(|exchange| matches!(exchange.purpose, Purpose::Events | Purpose::OldEvents));
        (self.id, self.phase) = (None, Phase::Expired);
        self.generation += 1;
        self.cancel_questions();
        if let Transport::Old(endpoint) = &mut self.transport {
            *endpoint = None;
            // Their answers would have come on the stream.
            let accepted = self.pending.extract_if(.., |_, job| job.exchange.is_none()).collect::<Vec<_>>();
            accepted.into_iter().for_each(|(_, job)| self.fail_job(job, &Failure::NoAnswer));
        }
    }

    fn post(&mut self, mut job: Job, delay: Duration) {
        let purpose = match job.message.request_id().cloned() {
            Some(id) if self.pending.contains_key(&id) => {
                let error =
                    json!({ "code": -32600, "message": "[MCPWire] Not sent: its id is already in use." });
                return self.outputs.push_back(Output::Deliver(compose::error(Some(&id), &error)));
            }
            Some(id) if job.message.is(INITIALIZE) => {
                if self.phase != Phase::Initializing(id.clone()) {
                    self.expire();
                    self.phase = Phase::Initializing(id.clone());
                }
                if matches!(self.transport, Transport::Old(None) | Transport::Probing(_)) {
                    self.pending.insert(id, Job { exchange: None, ..job });
                    self.open_stream(Purpose::OldEvents, delay, Resume::default());
                    return;
                }
                Purpose::Request(id)
            }
            Some(id) => Purpose::Request(id),
            None if job.message.is(INITIALIZED) => {
                self.phase = Phase::Confirming;
                Purpose::Confirmation
            }
            None => Purpose::OneWay,
        };
        let request = self.post_request(&job.message);
        job.exchange = Some(self.start(purpose.clone(), request, delay, Resume::default()));
        if let Purpose::Request(id) = purpose {
            self.pending.insert(id, Job { may_have_run: true, posted_in: job.exchange, ..job });
        }
    }

    fn abort(&mut self, id: ExchangeId) {
        self.outputs.extend(self.exchanges.remove(&id).map(|_| Output::Abort(id)));
    }

    fn abort_all(&mut self, mut is_meant: impl FnMut(&Exchange) -> bool) {
        let aborted = self.exchanges.extract_if(.., |_, exchange| is_meant(exchange));
        self.outputs.extend(aborted.map(|(id, _)| Output::Abort(id)));
    }

    fn own_id(&mut self) -> Id {
        self.counter += 1;
        Id::Text(format!("{}{}", self.settings.id_prefix, self.counter))
    }

    fn is_own(&self, id: &Id) -> bool {
        matches!(id, Id::Text(text) if text.starts_with(&self.settings.id_prefix))
    }

    /// Takes the status and the headers of a response.
    pub fn handle_head(&mut self, id: ExchangeId, status: StatusCode, headers: &HeaderMap) {
        let Some(exchange) = self.exchanges.get_mut(&id) else { return };
        let reply = exchange.reply.insert(Reply::new(status, headers, self.settings.max_message));
        exchange.resume.has_opened |= reply.is_stream();
        if let (Purpose::Request(request), Phase::Initializing(awaited)) = (&exchange.purpose, &self.phase)
            && request == awaited
            && status.is_success()
        {
            self.id = headers.get(SESSION_ID).cloned();
        }
    }

    /// Takes the next part of a response's body.
    pub fn handle_chunk(&mut self, id: ExchangeId, chunk: Bytes) {
        let Some(Exchange { reply: Some(reply), resume, generation, purpose }) = self.exchanges.get_mut(&id)
        else {
            return;
        };
        let (purpose, generation, mut items) = (purpose.clone(), *generation, Vec::new());
        let fed = reply.feed(chunk, &mut items);
        if reply.is_stream() {
            resume.failures = 0;
        }
        for item in items {
            match item {
                Item::Message(message) => self.receive_in(&purpose, message, generation),
                Item::Endpoint(endpoint) => self.take_endpoint(id, &endpoint),
                Item::Retry(wait) => {
                    self.exchanges.get_mut(&id).into_iter().for_each(|it| it.resume.retry = Some(wait))
                }
            }
        }
        if let Err(failure) = fed {
            self.give_up(id, failure);
        }
        self.advance();
    }

    /// Takes the news that an exchange's `timeout` has passed.
    pub fn handle_timeout(&mut self, id: ExchangeId) {
        let is_stream =
            self.exchanges.get(&id).is_some_and(|exchange| exchange.purpose == Purpose::OldEvents);
        if !(is_stream && matches!(self.transport, Transport::Old(Some(_)))) {
            self.give_up(id, Failure::Timeout);
        }
    }

    fn give_up(&mut self, id: ExchangeId, failure: Failure) {
        self.outputs.push_back(Output::Abort(id));
        self.handle_end(id, Err(failure));
    }

    fn take_endpoint(&mut self, stream: ExchangeId, endpoint: &str) {
        let is_awaited =
            self.exchanges.get(&stream).is_some_and(|exchange| exchange.purpose == Purpose::OldEvents);
        if !is_awaited || matches!(self.transport, Transport::Old(Some(_))) {
            return;
        }
        let own = &self.settings.url;
        let endpoint = own.join(endpoint.trim()).ok().filter(|endpoint| endpoint.origin() == own.origin());
        self.transport = Transport::Old(endpoint.clone());
        if endpoint.is_none() {
            self.give_up(stream, Failure::ForeignEndpoint);
        } else if let Phase::Initializing(id) = &self.phase
            && let Some(job) = self.pending.remove(id)
        {
            self.post(job, Duration::ZERO);
        }
    }
}
