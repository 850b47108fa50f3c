//! Between many HTTP streams and the one line of messages that the engine reads and writes. There is no I/O here.
//!
//! Each session has a router, and so a server, of its own. All stateless clients share one, so their ids and progress
//! tokens are replaced on the way in and put back on the way out.
//!
//! A response, a progress report and a subscription's news say which request they belong to. On stdio a log message
//! or a server's request does not, so it goes on the newest open stream, where a client takes it just as well.
//! Stateless streams may be of different clients, so there a log message is passed on only if one alone asks for logs.

mod outgoing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};
use mcpwire_engine::wire::{Id, compose};
use serde_json::json;

use super::gate::Rejection;
use crate::message::{CANCELLED, CANCELLED_ID, LIST_TOOLS, LISTEN, Message};
use crate::metadata::Parameters;

/// How long a session lasts with no stream open.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
/// The same, if its client has dropped the GET stream or never went past `initialize`. Few clients send DELETE.
const ABANDONED_TIMEOUT: Duration = Duration::from_secs(60);
/// What is kept of a server's messages while its client has no stream open. The oldest go first.
const MAX_UNROUTED: usize = 256;
const MAX_UNROUTED_BYTES: usize = 1 << 20;
const MAX_REQUESTS: usize = 1024;
/// The engine's codes for a request that was not answered, and for too many at once.
const GONE: i64 = -31006;
pub(super) const BUSY: i64 = -31004;

const PROGRESS_TOKEN: [&str; 3] = ["params", "_meta", "progressToken"];
const LOG_LEVEL: [&str; 3] = ["params", "_meta", "io.modelcontextprotocol/logLevel"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Streamable HTTP with `Mcp-Session-Id`.
    Session,
    /// HTTP+SSE, where everything goes on the GET stream.
    Old,
    Stateless,
}

/// Names one response that is under way. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamId(u64);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    Line { line: Bytes, is_last: bool },
    Pending,
    End,
}

pub(super) struct Router {
    kind: Kind,
    streams: BTreeMap<StreamId, Stream>,
    /// The GET stream.
    standalone: Option<StreamId>,
    /// By the id that the engine knows.
    requests: BTreeMap<Id, Waiting>,
    unrouted: VecDeque<Bytes>,
    for_engine: VecDeque<Bytes>,
    /// The streams that have something new.
    ready: Vec<StreamId>,
    parameters: Parameters,
    counter: u64,
    last_used: Instant,
    is_abandoned: bool,
    is_closed: bool,
}

#[derive(Default)]
struct Stream {
    queue: VecDeque<Bytes>,
    /// It ends when this is zero and the queue is empty.
    unanswered: usize,
    /// Whether it takes messages that answer nothing.
    takes_others: bool,
}

struct Waiting {
    stream: StreamId,
    /// The id and the progress token as the client wrote them.
    id: Id,
    token: Option<Id>,
    lists_tools: bool,
}

impl Router {
    pub fn new(kind: Kind, now: Instant) -> Self {
        Self {
            kind,
            streams: BTreeMap::new(),
            standalone: None,
            requests: BTreeMap::new(),
            unrouted: VecDeque::new(),
            for_engine: VecDeque::new(),
            ready: Vec::new(),
            parameters: Parameters::default(),
            counter: 0,
            last_used: now,
            is_abandoned: true,
            is_closed: false,
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// When it should be ended, if nothing happens until then. `None` while it is in use.
    pub fn expires_at(&self) -> Option<Instant> {
        let timeout = match self.kind {
            Kind::Old => Duration::ZERO,
            Kind::Session if self.is_abandoned => ABANDONED_TIMEOUT,
            _ => IDLE_TIMEOUT,
        };
        self.streams.is_empty().then(|| self.last_used + timeout)
    }

    /// The size of what waits for clients to read it.
    pub fn bytes_for_clients(&self) -> usize {
        self.streams.values().flat_map(|stream| &stream.queue).map(Bytes::len).sum()
    }

    pub fn bytes_for_engine(&self) -> usize {
        self.for_engine.iter().map(Bytes::len).sum()
    }

    pub fn poll_engine(&mut self) -> Option<Bytes> {
        self.for_engine.pop_front()
    }

    /// A stream for which [`poll_stream`](Self::poll_stream) has something new.
    pub fn poll_ready(&mut self) -> Option<StreamId> {
        self.ready.pop()
    }

    pub fn poll_stream(&mut self, id: StreamId) -> Next {
        let Some(stream) = self.streams.get_mut(&id) else { return Next::End };
        match stream.queue.pop_front() {
            Some(line) => Next::Line { line, is_last: stream.unanswered == 0 && stream.queue.is_empty() },
            None if stream.unanswered == 0 => Next::End,
            None => Next::Pending,
        }
    }

    /// Takes the body of a POST, and gives the stream for its answers if it needs one.
    pub fn handle_post(
        &mut self,
        now: Instant,
        headers: &HeaderMap,
        messages: Vec<Message>,
        takes_events: bool,
    ) -> Result<Option<StreamId>, Rejection> {
        self.check(headers, &messages)?;
        (self.last_used, self.is_abandoned) = (now, self.counter == 0);
        let unanswered = messages.iter().filter_map(Message::request_id).count();
        let stream = (unanswered > 0 && self.kind != Kind::Old).then(|| {
            let wants_logs = self.kind != Kind::Stateless
                || (!messages[0].is(LISTEN) && messages[0].json_at(&LOG_LEVEL).is_some());
            self.open(Stream { unanswered, takes_others: takes_events && wants_logs, ..Stream::default() })
        });
        for mut message in messages {
            if let Some((stream, id)) = stream.zip(message.request_id().cloned()) {
                let (token, lists_tools) = (message.id_at(&PROGRESS_TOKEN), message.is(LIST_TOOLS));
                let known_as =
                    if self.kind == Kind::Stateless { Id::Integer(stream.0 as i64) } else { id.clone() };
                if self.kind == Kind::Stateless {
                    message.replace_ids(&[(&["id"], &known_as), (&PROGRESS_TOKEN, &known_as)]);
                }
                self.requests.insert(known_as, Waiting { stream, id, token, lists_tools });
            } else if message.is(CANCELLED) {
                // The id could be any stateless client's. They cancel by closing the stream.
                if self.kind == Kind::Stateless {
                    continue;
                }
                message.id_at(CANCELLED_ID).into_iter().for_each(|id| self.finish(&id, None));
            }
            self.for_engine.push_back(message.line);
        }
        Ok(stream)
    }

    fn check(&self, headers: &HeaderMap, messages: &[Message]) -> Result<(), Rejection> {
        for (index, message) in messages.iter().enumerate() {
            let Some(id) = message.request_id() else { continue };
            let is_taken = || {
                self.requests.contains_key(id)
                    || messages[..index].iter().any(|it| it.request_id() == Some(id))
            };
            let rejection = if self.requests.len() + messages.len() > MAX_REQUESTS {
                Some(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, BUSY, "Too many requests are waiting."))
            } else if self.kind == Kind::Stateless {
                self.parameters
                    .mismatch(message, headers)
                    .map(|name| Rejection::header_mismatch(name.as_str()))
            } else {
                is_taken().then(|| Rejection::invalid(StatusCode::BAD_REQUEST, "That id is already in use."))
            };
            if let Some(rejection) = rejection {
                return Err(rejection.answering(Some(id)));
            }
        }
        Ok(())
    }

    /// Opens the GET stream. An earlier one ends, since its client may have lost it without our knowing.
    pub fn handle_get(&mut self) -> StreamId {
        self.end_standalone();
        let stream = self.open(Stream { unanswered: 1, takes_others: true, ..Stream::default() });
        (self.standalone, self.is_abandoned) = (Some(stream), false);
        stream
    }

    fn open(&mut self, mut stream: Stream) -> StreamId {
        if stream.takes_others {
            stream.queue.append(&mut self.unrouted);
        }
        self.counter += 1;
        self.streams.insert(StreamId(self.counter), stream);
        StreamId(self.counter)
    }

    fn end_standalone(&mut self) {
        let Some(id) = self.standalone.take() else { return };
        self.streams.get_mut(&id).into_iter().for_each(|stream| stream.unanswered = 0);
        self.ready.push(id);
    }

    /// A stream has been read to its end, or its client has dropped it.
    pub fn handle_stream_closed(&mut self, now: Instant, id: StreamId) {
        self.streams.remove(&id);
        self.last_used = now;
        self.is_abandoned |= self.standalone.take_if(|standalone| *standalone == id).is_some();
        for (request, _) in self.requests.extract_if(.., |_, waiting| waiting.stream == id) {
            // Before the stateless protocol, a dropped stream is not a cancellation.
            if self.kind == Kind::Stateless {
                self.for_engine.push_back(compose::request(
                    None,
                    CANCELLED,
                    &format!(r#"{{"requestId":{request}}}"#),
                ));
            }
        }
    }

    /// A request has its answer, or will get none.
    fn finish(&mut self, request: &Id, answer: Option<Bytes>) {
        let Some(Waiting { stream: id, .. }) = self.requests.remove(request) else { return };
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.queue.extend(answer);
            stream.unanswered -= 1;
            self.ready.push(id);
        }
    }

    /// Answers every request with `cause`, and ends every stream once it has been read.
    pub fn close(&mut self, cause: &str) {
        let error = json!({ "code": GONE, "message": format!("[MCPWire] Not answered: {cause}.") });
        while let Some((known_as, waiting)) = self.requests.first_key_value() {
            self.finish(&known_as.clone(), Some(compose::error(Some(&waiting.id), &error)));
        }
        self.end_standalone();
        self.is_closed = true;
    }
}
