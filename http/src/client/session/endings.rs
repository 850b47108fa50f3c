//! What follows when an exchange ends: nothing, another try, a resumed stream, a new session or an error.

use std::time::Duration;

use hyper::StatusCode;
use mcpwire_engine::wire::{Id, compose};

use super::{Exchange, ExchangeId, Job, Phase, Purpose, Resume, Role, Session, Transport};
use crate::client::failure::Failure;
use crate::client::reply::Rejection;
use crate::message::{CALL_TOOL, INITIALIZE, Message};
use crate::metadata::{HEADER_MISMATCH, UNSUPPORTED_VERSION};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A server that asks for less, and ends each stream at once, would have us spin.
const SHORTEST_RETRY: Duration = Duration::from_millis(10);
/// A request fails once this many attempts in a row to resume its stream have brought nothing.
const MAX_FAILURES: u32 = 4;

enum Ending {
    /// A successful response has been read to its end.
    Complete,
    Rejected(Rejection),
    Failed(Failure),
}

impl Ending {
    fn into_failure(self) -> Failure {
        match self {
            Self::Complete => Failure::NoAnswer,
            Self::Rejected(rejection) => rejection.failure(),
            Self::Failed(failure) => failure,
        }
    }
}

impl Resume {
    /// The pause before the next attempt, which is counted.
    fn next_delay(&mut self) -> Duration {
        let first = self.retry.unwrap_or(FIRST_RETRY).max(SHORTEST_RETRY);
        let grown = first.mul_f64(1.5_f64.powi(self.failures.min(32) as i32));
        self.failures += 1;
        grown.min(LONGEST_RETRY.max(first))
    }
}

impl Session {
    /// Takes the end of a response, or the reason why there is none or no more of it.
    pub fn handle_end(&mut self, id: ExchangeId, outcome: Result<(), Failure>) {
        let Some(Exchange { purpose, generation, reply, mut resume }) = self.exchanges.remove(&id) else {
            return;
        };
        resume.last_event_id =
            reply.as_ref().and_then(|reply| reply.last_event_id()).or(resume.last_event_id);
        let ending = match (reply, outcome) {
            (Some(reply), _) if !reply.status.is_success() => Ending::Rejected(reply.into_rejection()),
            (_, Err(failure)) => Ending::Failed(failure),
            (None, Ok(())) => Ending::Complete,
            (Some(reply), Ok(())) => match reply.into_messages() {
                Ok(messages) => {
                    messages.into_iter().for_each(|message| self.receive_in(&purpose, message, generation));
                    Ending::Complete
                }
                Err(failure) => Ending::Failed(failure),
            },
        };
        let is_current = generation == self.generation && self.phase != Phase::Closed;
        match (purpose, ending) {
            (Purpose::Request(id), Ending::Rejected(rejection)) => {
                self.request_rejected(&id, rejection, is_current)
            }
            (Purpose::Request(id), ending) if matches!(self.transport, Transport::Old(_)) => match ending {
                Ending::Failed(failure) if !matches!(failure, Failure::NotMcp(_)) => self.fail(&id, &failure),
                _ if !is_current => self.fail(&id, &Failure::NoAnswer),
                // It was accepted, and the answer comes on the stream.
                _ => self.pending.get_mut(&id).into_iter().for_each(|job| job.exchange = None),
            },
            (Purpose::Request(id) | Purpose::Resumption(id), ending) => {
                self.stream_ended(&id, ending.into_failure(), resume, is_current);
            }
            _ if !is_current => {}
            (Purpose::Confirmation, ending) => {
                // A denied session is left for the next request to renew, or each renewal could start another.
                if let Ending::Rejected(rejection) = ending {
                    self.warn(&rejection.failure());
                }
                self.phase = Phase::Ready;
                if matches!(self.transport, Transport::Streamable) {
                    self.abort_all(|exchange| exchange.purpose == Purpose::Events);
                    self.open_stream(Purpose::Events, Duration::ZERO, Resume::default());
                }
            }
            (Purpose::OneWay, Ending::Complete | Ending::Failed(Failure::NotMcp(_))) => {}
            (Purpose::OneWay, ending) => {
                // The message itself is not repeated, since it would mean nothing to a new session.
                if matches!(&ending, Ending::Rejected(it) if self.has_session() && it.denies_session()) {
                    let ping = self.ping(Role::Probe);
                    self.enqueue_first(ping);
                }
                self.warn(&ending.into_failure());
            }
            (Purpose::Events, ending) => self.events_ended(ending, resume),
            (Purpose::OldEvents, ending) => self.old_events_ended(ending.into_failure()),
        }
        self.advance();
    }

    /// `is_current` says whether the request was posted in the present session.
    fn request_rejected(&mut self, id: &Id, rejection: Rejection, is_current: bool) {
        let Some(job) = self.pending.remove(id) else { return };
        let (code, is_stateless) = (rejection.error_code(), job.message.revision.is_some());
        let has_session = !is_current || self.has_session();
        if job.message.is(INITIALIZE) {
            let is_answer =
                rejection.names(id) || matches!(code, Some(UNSUPPORTED_VERSION..=HEADER_MISMATCH));
            let may_be_old = matches!(rejection.status.as_u16(), 400 | 404 | 405) && !is_answer;
            if may_be_old
                && matches!(self.transport, Transport::Streamable)
                && self.handshake.revision.is_none()
            {
                self.transport = Transport::Probing(rejection.failure());
                return self.post(job, Duration::ZERO);
            }
        } else if !is_stateless && has_session && rejection.denies_session() && !job.is_second_try {
            // Only a 404 means by the specification that the session is gone. A 400 is judged by its words.
            let is_call = job.message.is(CALL_TOOL);
            let is_doubtful = is_call && (rejection.status != StatusCode::NOT_FOUND || rejection.names(id));
            // Some servers answer 404 for a missing resource, prompt or task too.
            let may_lack_subject = !is_call && job.message.subject.is_some();
            if is_current && (is_doubtful || may_lack_subject) {
                return self.check_session(job, rejection);
            } else if is_current {
                self.expire();
                self.denial = Some(rejection);
            } else if is_doubtful && !self.denial.as_ref().is_some_and(|denial| denial.is_like(&rejection)) {
                // Its session has ended since, so a ping would prove nothing.
                return self.pass_on(job, &rejection);
            }
            let job = if let Role::Check { call, .. } = job.role { *call } else { job };
            return self.enqueue_first(Job { is_second_try: true, ..job });
        } else if is_stateless
            && (rejection.status, code) == (StatusCode::BAD_REQUEST, Some(HEADER_MISMATCH))
            && job.message.is(CALL_TOOL)
            && !job.is_second_try
        {
            return self.relist(Job { is_second_try: true, may_have_run: false, ..job }, None, 1);
        }
        let Some(error) = rejection.response_to(id) else { return self.fail_job(job, &rejection.failure()) };
        self.pending.insert(id.clone(), job);
        self.receive(error, self.generation);
    }

    fn has_session(&self) -> bool {
        self.id.is_some() || matches!(self.transport, Transport::Old(_))
    }

    /// `rejection` may be about a missing resource, or come from a tool that ran and be about a session of that
    /// tool's own, such as a browser's. Then ours still answers a ping.
    fn check_session(&mut self, call: Job, rejection: Rejection) {
        let ping = self.ping(Role::Check { call: Box::new(call), rejection: Box::new(rejection) });
        self.post(ping, Duration::ZERO);
    }

    fn ping(&mut self, role: Role) -> Job {
        Job::new(Message::own(compose::request(Some(&self.own_id()), "ping", &"{}")), role)
    }

    /// A request's stream has ended, perhaps before its answer.
    fn stream_ended(&mut self, id: &Id, failure: Failure, mut resume: Resume, is_current: bool) {
        let Some(mut job) = self.pending.remove(id) else { return };
        let may_go_on = failure.is_temporary() && resume.failures < MAX_FAILURES;
        let exchange = if may_go_on && job.is_acknowledged {
            // A stateless stream cannot be resumed, but listening again runs nothing.
            let request = self.post_request(&job.message);
            self.start(Purpose::Request(id.clone()), request, resume.next_delay(), resume)
        } else if may_go_on && is_current && resume.last_event_id.is_some() && job.message.revision.is_none()
        {
            self.open_stream(Purpose::Resumption(id.clone()), resume.next_delay(), resume)
        } else if resume.failures > 0 {
            // Whatever kept us from resuming, the request itself had arrived.
            self.warn(&failure);
            return self.fail_job(job, &Failure::NoAnswer);
        } else {
            return self.fail_job(job, &failure);
        };
        job.exchange = Some(exchange);
        self.pending.insert(id.clone(), job);
    }

    fn events_ended(&mut self, ending: Ending, mut resume: Resume) {
        // A server with no such stream should answer 405, but some answer 404, so that counts only after a success.
        let is_denied = matches!(&ending, Ending::Rejected(rejection) if rejection.denies_session());
        if is_denied && resume.has_opened && self.id.is_some() {
            return self.lose_session();
        }
        let failure = ending.into_failure();
        // Others answer 500, so only a status that means "later" leaves hope of a stream that has never opened.
        let is_absent = !resume.has_opened
            && match &failure {
                Failure::Status { status, .. } => !matches!(status.as_u16(), 429 | 503),
                other => matches!(other, Failure::NoAnswer),
            };
        let may_recover =
            failure.is_temporary() || matches!(failure, Failure::Login(_) | Failure::TooLarge(_));
        if matches!(failure, Failure::TooLarge(_)) {
            self.warn(&failure);
            resume.last_event_id = None;
        }
        if may_recover && !is_absent {
            self.open_stream(Purpose::Events, resume.next_delay(), resume);
        } else if resume.last_event_id.take().is_some() {
            // The server may have forgotten that event.
            self.open_stream(Purpose::Events, resume.next_delay(), resume);
        }
    }

    /// In HTTP+SSE the stream is the session.
    fn old_events_ended(&mut self, failure: Failure) {
        let failure = match std::mem::replace(&mut self.transport, Transport::Old(None)) {
            Transport::Probing(first) if !matches!(failure, Failure::Login(_) | Failure::HeaderRefused) => {
                first
            }
            _ => failure,
        };
        match self.phase.clone() {
            Phase::Initializing(id) => self.fail(&id, &failure),
            _ => self.lose_session(),
        }
    }

    /// The next request renews it. A client with subscriptions may make none, and yet expects news.
    fn lose_session(&mut self) {
        self.expire();
        if self.handshake.has_subscriptions() {
            self.renew(FIRST_RETRY);
        }
    }
}
