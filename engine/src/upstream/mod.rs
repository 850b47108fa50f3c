//! One connection's server: whether it is there, what it has yet to answer, and how it is got back.
//!
//! A process is `Up` from the start, and ends once. A link ([`Settings::reconnect`]) goes round the loop below. When
//! it is lost, requests in flight fail, because they may have run and are never sent twice. Later requests wait in a
//! queue while the link is dialled again and the client's handshake is repeated on it.
//!
//! One message does not wait for the first link: the client's first request, if it only asks what the server is or
//! has. It may travel with the link's own hello, which can be repeated, and such a request is harmless to repeat.
//!
//! ```text
//!             Connected               answered
//! Connecting ──────────► Handshaking ─────────► Up
//!     ▲ │                     │                 │
//!     │ └───── lost ──────────┴────── lost ─────┤
//!     │                                         ▼
//!     └──────── time passes, or a request ── Backoff
//!
//! any state ── we close it ──► Closing ── it reports its end ──► Ended
//! any state ── it is lost for good ────────────────────────────► Ended
//! ```

mod requests;
mod session;

use std::time::Duration;

use bytes::Bytes;

pub use self::requests::MAX_HELD_BYTES;
pub(crate) use self::requests::{MAX_REQUESTS, Pending, Requests};
pub(crate) use self::session::{Session, chosen_revision};
use crate::action::{Action, Label, Outgoing};
use crate::output::Output;
use crate::reason::{CloseReason, ExitReason, UpstreamError, UpstreamErrorKind};
use crate::record::{CallId, RecordKind, Severity};
use crate::refusal::{self, Refusal};
use crate::settings::{Lifetime, Settings};
use crate::wire::json::{Dialect, Document, Value};
use crate::wire::message::{Known, Method};
use crate::wire::{Id, Side};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// A session that lasted this long was no part of a run of crashes.
const STEADY_SESSION: Duration = Duration::from_secs(60);
/// After this many losses in a row, only a request makes us dial.
const EAGER_RETRIES: u32 = 3;
/// A restarted server may have to download or index first. After this long its session is given up for another.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(600);
/// A client learns why its server is gone only from an error, so we wait this long for a request to answer.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Upstream {
    state: State,
    /// The client's requests that the server has yet to answer.
    pub pending: Requests,
    pub session: Session,
    /// Set if the server is confined.
    pub explainer: Option<crate::event::Explainer>,
    /// What waits for the link.
    queue: Vec<Outgoing>,
    queued_bytes: usize,
    /// Whether nothing has been sent or queued yet.
    is_unused: bool,
    /// When the present or latest session on a link began.
    connected_at: Option<Duration>,
    /// How many sessions in a row were lost soon after they began.
    losses: u32,
    /// Why the connection ends, if it is the server that ends it.
    exit_reason: Option<ExitReason>,
}

enum State {
    Connecting,
    Handshaking {
        id: Id,
        until: Duration,
    },
    Up,
    /// It is dialled no sooner than `at`, and unless `is_eager` only for a request.
    Backoff {
        at: Duration,
        is_eager: bool,
    },
    /// It was told to end. Requests are refused with this, if it is set.
    Closing(Option<Refusal>),
    /// The session was told to end, so that another can be tried.
    Abandoning(UpstreamError),
    /// Until `linger` has passed, requests are answered with `refusal`.
    Ended {
        refusal: Refusal,
        linger: Option<Duration>,
    },
}

/// What the end of a server, or of a session with it, means for its client.
pub(crate) struct Loss {
    /// What to answer its requests with.
    pub refusal: Refusal,
    /// Set if it is to be closed now.
    pub close: Option<CloseReason>,
}

impl Upstream {
    pub fn new(settings: &Settings) -> Self {
        Self {
            state: if settings.reconnect { State::Connecting } else { State::Up },
            pending: Requests::default(),
            session: Session::default(),
            explainer: None,
            queue: Vec::new(),
            queued_bytes: 0,
            is_unused: true,
            connected_at: None,
            losses: 0,
            exit_reason: None,
        }
    }

    pub fn exit_reason(&self) -> Option<ExitReason> {
        self.exit_reason.clone()
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up)
    }

    /// Whether it is there, or may yet be.
    pub fn is_expected(&self) -> bool {
        !matches!(self.state, State::Closing(_) | State::Ended { .. })
    }

    /// Why it takes no more requests, if it does not.
    pub fn check_takes_requests(&self) -> Result<(), Refusal> {
        match &self.state {
            State::Closing(Some(refusal)) | State::Ended { refusal, .. } => Err(refusal.clone()),
            _ => Ok(()),
        }
    }

    /// Whether it has ended, and its client has had time to learn why.
    pub fn is_over(&self, now: Duration, may_ask: bool) -> bool {
        matches!(self.state, State::Ended { linger, .. } if !may_ask || linger.is_none_or(|until| until <= now))
    }

    /// The bytes of the client's requests that are kept here.
    pub fn held_bytes(&self) -> usize {
        self.pending.bytes() + self.queued_bytes
    }

    /// Writes a message to the server, or queues it until the link is up.
    pub fn send(&mut self, out: &mut Output<'_>, message: Outgoing) {
        let is_first = std::mem::take(&mut self.is_unused);
        if self.is_up() || (is_first && self.may_go_early(&message)) {
            out.act(Action::Forward(message));
        } else if self.is_expected() {
            self.enqueue(message);
        }
    }

    fn may_go_early(&self, message: &Outgoing) -> bool {
        let Label::Request(id, _) = &message.label else { return false };
        matches!(self.state, State::Connecting)
            && self.pending.get(id).is_some_and(|request| !Method::is_call(&request.asked.method.name))
    }

    /// Writes our error response to the server. One for a lost session is of no use to the next.
    pub fn send_error(&self, out: &mut Output<'_>, error: Outgoing) {
        if self.is_up() {
            out.act(Action::Block(error));
        }
    }

    fn enqueue(&mut self, mut message: Outgoing) {
        // Requests were refused before they came this far. Notifications cannot be, so they are dropped.
        let has_room = self.queue.len() < 4 * MAX_REQUESTS && self.queued_bytes < MAX_HELD_BYTES;
        if has_room || matches!(message.label, Label::Request(..)) {
            self.queued_bytes += message.bytes.len();
            // A copy, because a slice would keep alive all of the buffer that it was read into.
            message.bytes = Bytes::copy_from_slice(&message.bytes);
            self.queue.push(message);
        }
    }

    fn take_queue(&mut self) -> Vec<Outgoing> {
        self.queued_bytes = 0;
        std::mem::take(&mut self.queue)
    }

    /// Forgets a request that is still in the queue, and gives its call.
    pub fn unqueue(&mut self, id: &Id) -> Option<CallId> {
        let found = self.queue.iter().position(|queued| is_request(queued, id))?;
        self.queued_bytes -= self.queue.remove(found).bytes.len();
        self.pending.take(id).map(|pending| pending.asked.call)
    }

    /// Takes the news that the link is up. False if none was awaited.
    pub fn connected(&mut self, out: &mut Output<'_>) -> bool {
        if !matches!(self.state, State::Connecting) {
            return false;
        }
        if self.connected_at.replace(out.now()).is_some() {
            out.record(RecordKind::Notice(Severity::Info, "Started a fresh session.".into()));
        }
        if let Some(params) = self.session.handshake() {
            let id = out.own_id();
            let handshake = out.compose(Side::Server, Some(&id), "initialize", &params);
            out.act(Action::Forward(handshake));
            self.state = State::Handshaking { id, until: out.now() + HANDSHAKE_TIMEOUT };
        } else {
            self.come_up(out, Vec::new());
        }
        true
    }

    /// Takes the answer to a request of our own, which is a result or an error's code.
    pub fn handshake_answered(&mut self, out: &mut Output<'_>, id: &Id, answer: Result<Value<'_>, i64>) {
        if !matches!(&self.state, State::Handshaking { id: awaited, .. } if awaited == id) {
            return;
        }
        let failure = match answer.map(chosen_revision) {
            // The host is ending this session, and will say whether to try another.
            Err(refusal::GONE) => return,
            Err(code) => format!("the restarted server refused the handshake (error {code})"),
            Ok(revision) if revision != self.session.revision() => format!(
                "the restarted server speaks protocol {}, and the client has agreed on {}; restart the client",
                revision.unwrap_or_default(),
                self.session.revision().unwrap_or_default()
            ),
            Ok(_) => {
                let first = self.session.restore(out);
                self.come_up(out, first);
                return self.session.announce_changes(out);
            }
        };
        let reason = ExitReason::ServerGone(failure);
        self.exit_reason = Some(reason.clone());
        self.close(out, CloseReason::Ended(reason));
    }

    fn come_up(&mut self, out: &mut Output<'_>, first: Vec<Outgoing>) {
        self.state = State::Up;
        first.into_iter().chain(self.take_queue()).for_each(|message| out.act(Action::Forward(message)));
    }

    /// Tells the client that the lists may have changed, in the way of its protocol revision.
    pub fn announce_changes(&self, out: &mut Output<'_>) {
        self.session.announce_changes(out);
        for (id, listen) in self.pending.live().filter(|(_, pending)| pending.is(Known::Listen)) {
            if let Some(Ok(document)) =
                listen.line.as_ref().map(|line| Document::parse(line, Dialect::Lenient))
                && let Some(params) = document.root().get("params")
            {
                session::announce_on_listen(out, id, params);
            }
        }
    }

    /// Tells the server to end. True if there is none to tell, so that no report of its end will come.
    pub fn close(&mut self, out: &mut Output<'_>, reason: CloseReason) -> bool {
        if !self.is_expected() {
            return false;
        }
        let refusal = matches!(reason, CloseReason::Ended(_)).then(|| Refusal::closed(&reason));
        match std::mem::replace(&mut self.state, State::Closing(refusal)) {
            State::Backoff { .. } => return true,
            State::Abandoning(_) => {}
            _ => out.close(Side::Server, reason),
        }
        false
    }

    /// Takes the end of the server or the link, and decides whether to dial again. `None` if it had ended before.
    pub fn ended(&mut self, out: &mut Output<'_>, settings: &Settings, error: UpstreamError) -> Option<Loss> {
        let (error, given) = match &self.state {
            State::Ended { .. } => return None,
            State::Abandoning(error) => (error.clone(), None),
            State::Closing(given) => (error, Some(given.clone())),
            _ => (error, None),
        };
        let was_asked = given.is_some();
        if !(was_asked && settings.reconnect) {
            out.record(RecordKind::ServerEnded(error.clone()));
        }
        if !was_asked && error.is_temporary() && self.connected_at.is_some() {
            self.back_off(out.now());
            return Some(Loss { refusal: Refusal::Gone(error.message), close: None });
        }
        let refusal = given.flatten().unwrap_or_else(|| match error.kind {
            UpstreamErrorKind::BudgetSpent => Refusal::BudgetSpent,
            _ => Refusal::Gone(error.message.clone()),
        });
        // A client that is closed sees only a broken pipe. That says enough if its own server process has exited.
        let needs_explaining = settings.reconnect || error.kind == UpstreamErrorKind::Unavailable;
        let lingers = !was_asked && needs_explaining && settings.lifetime == Lifetime::Connection;
        self.exit_reason.get_or_insert(error.exit_reason());
        self.state = State::Ended { refusal: refusal.clone(), linger: lingers.then(|| out.now() + LINGER) };
        Some(Loss { refusal, close: (!lingers).then_some(CloseReason::ServerEnded(error.message)) })
    }

    fn back_off(&mut self, now: Duration) {
        let was_connected = !matches!(self.state, State::Connecting);
        if was_connected && self.connected_at.is_some_and(|at| now.saturating_sub(at) >= STEADY_SESSION) {
            self.losses = 0;
        }
        let backoff = FIRST_BACKOFF.saturating_mul(1 << self.losses.min(16)).min(LONGEST_BACKOFF);
        self.losses = self.losses.saturating_add(1);
        self.state =
            State::Backoff { at: now + backoff, is_eager: was_connected && self.losses <= EAGER_RETRIES };
    }

    /// Answers the client's pending requests with `refusal`. A listen is kept if the link is about to be dialled again.
    pub fn fail_pending(&mut self, out: &mut Output<'_>, refusal: &Refusal, may_return: bool) {
        let will_return = may_return && matches!(self.state, State::Backoff { is_eager: true, .. });
        let unsent = self.take_queue();
        for (id, pending) in self.pending.take_all() {
            let was_sent = !unsent.iter().any(|queued| is_request(queued, &id));
            if let Some(line) = pending.line.clone().filter(|_| will_return && pending.is(Known::Listen)) {
                self.session.repeated_listens.extend(was_sent.then(|| id.clone()));
                self.enqueue(out.outgoing(
                    Side::Server,
                    Label::Request(id.clone(), pending.asked.call),
                    line,
                ));
                self.pending.insert(id, pending);
                continue;
            }
            self.session.repeated_listens.retain(|repeated| *repeated != id);
            for _ in 0..pending.answers_due() {
                let failure = pending.failure(refusal, was_sent);
                let error = out.error(Side::Client, Some(&id), Some(&pending.asked), &failure);
                out.send_to_client(Action::Block, error);
            }
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) next has something to do.
    pub fn poll_timeout(&self) -> Option<Duration> {
        match self.state {
            State::Handshaking { until, .. } => Some(until),
            State::Backoff { at, is_eager } => (is_eager || !self.queue.is_empty()).then_some(at),
            State::Ended { linger, .. } => linger,
            _ => None,
        }
    }

    pub fn handle_timeout(&mut self, out: &mut Output<'_>) {
        match self.state {
            _ if self.poll_timeout().is_none_or(|at| at > out.now()) => {}
            State::Backoff { .. } => {
                self.state = State::Connecting;
                out.act(Action::Open {
                    connection: out.address.connection,
                    server: out.address.server.clone(),
                });
            }
            State::Handshaking { .. } => {
                let error = UpstreamError::lost("the restarted server did not answer the handshake");
                out.close(Side::Server, CloseReason::ServerEnded(error.message.clone()));
                self.state = State::Abandoning(error);
            }
            _ => {}
        }
    }
}

fn is_request(message: &Outgoing, id: &Id) -> bool {
    matches!(&message.label, Label::Request(own, _) if own == id)
}
