//! The queue of actions, and the ways in which a connection adds to it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::action::{Action, Label, Outgoing};
use crate::memory::Meter;
use crate::ration::Rations;
use crate::reason::CloseReason;
use crate::record::{
    CallId, ConnectionId, Message, MessageKind, Outcome, Record, RecordKind, Severity, Verdict,
};
use crate::refusal::Refusal;
use crate::rules::Principal;
use crate::time::Now;
use crate::wire::message::{Known, Method, Request, compose};
use crate::wire::{Id, Side};

/// The actions that the caller has yet to take, and the counters that all connections share.
pub(crate) struct Outbox {
    pub now: Now,
    pub actions: VecDeque<Action>,
    pub rations: Rations,
    /// See [`Event::RecordFull`](crate::Event::RecordFull).
    pub is_record_full: bool,
    /// What the ids of our own requests start with. It is random, and neither side may use it.
    own_prefix: String,
    serial: u64,
}

impl Outbox {
    pub fn new(seed: u128, now: Now, rations: Rations) -> Self {
        let own_prefix = format!("mcpwire-{seed:032x}-");
        Self { now, actions: VecDeque::new(), rations, is_record_full: false, own_prefix, serial: 0 }
    }

    /// Records something of `principal`'s, if its ration allows.
    pub fn record(&mut self, principal: Option<&Principal>, record: Record) {
        if matches!(record.kind, RecordKind::Closed(_) | RecordKind::Ended(..)) {
            self.record_summaries(Some(&record));
        }
        if self.rations.admit(self.now.steady, principal, &record) {
            self.actions.push_back(Action::Record(record));
        }
    }

    /// See [`Rations::take_summaries`].
    pub fn record_summaries(&mut self, next: Option<&Record>) {
        self.actions.extend(self.rations.take_summaries(self.now, next).into_iter().map(Action::Record));
    }
}

/// What a connection's actions are addressed by.
pub(crate) struct Address {
    pub connection: ConnectionId,
    pub principal: Principal,
    pub guest: Option<Arc<str>>,
    pub server: Arc<str>,
    pub is_client_open: bool,
    /// Set if there is a memory budget.
    pub meter: Option<Meter>,
}

/// What the record needs to know of a request when its response comes.
#[derive(Clone, Debug)]
pub(crate) struct Asked {
    pub call: CallId,
    pub method: Method,
    /// See [`Request::subject`].
    pub subject: Option<Arc<str>>,
    pub since: Duration,
}

/// A response, as far as the record cares.
pub(crate) struct Response<'a> {
    pub from: Side,
    pub id: Option<&'a Id>,
    pub asked: Option<&'a Asked>,
    pub line: Bytes,
    pub outcome: Outcome,
    pub listed: Option<usize>,
}

/// The outbox, as one connection sees it.
pub(crate) struct Output<'a> {
    pub outbox: &'a mut Outbox,
    pub address: &'a mut Address,
}

impl Output<'_> {
    /// The steady clock.
    pub fn now(&self) -> Duration {
        self.outbox.now.steady
    }

    pub fn act(&mut self, action: Action) {
        self.outbox.actions.push_back(action);
    }

    /// A number that has not been used for anything else.
    pub fn serial(&mut self) -> u64 {
        self.outbox.serial += 1;
        self.outbox.serial
    }

    /// A fresh id for a request of our own.
    pub fn own_id(&mut self) -> Id {
        let serial = self.serial();
        Id::Text(format!("{}{serial}", self.outbox.own_prefix))
    }

    /// Set if `id` is of the form that we keep for our own requests.
    pub fn own_call(&self, id: &Id) -> Option<CallId> {
        let Id::Text(text) = id else { return None };
        Some(CallId(text.strip_prefix(&self.outbox.own_prefix)?.parse().unwrap_or(0)))
    }

    /// Starts following a request, as a new call or as a later round of `call`.
    pub fn ask(&mut self, request: &Request, call: Option<CallId>) -> Asked {
        let call = call.unwrap_or_else(|| CallId(self.serial()));
        Asked { call, method: request.method.clone(), subject: request.subject.clone(), since: self.now() }
    }

    /// Counts `bytes` against the memory budget while they are alive.
    pub fn track(&self, bytes: Bytes) -> Bytes {
        match &self.address.meter {
            Some(meter) => meter.track(bytes),
            None => bytes,
        }
    }

    pub fn outgoing(&self, to: Side, label: Label, bytes: Bytes) -> Outgoing {
        Outgoing { connection: self.address.connection, to, label, bytes }
    }

    /// Writes to the client, if it is still there. `action` is one of the three that carry a message.
    pub fn send_to_client(&mut self, action: fn(Outgoing) -> Action, message: Outgoing) {
        if self.address.is_client_open {
            self.act(action(message));
        }
    }

    pub fn close(&mut self, side: Side, reason: CloseReason) {
        self.act(Action::Close { connection: self.address.connection, side, reason });
    }

    /// Makes a request or notification of our own for that side, and records it.
    pub fn compose(&mut self, to: Side, id: Option<&Id>, method: &str, params: &impl Display) -> Outgoing {
        let line = compose::request(id, method, params);
        let call = id.and_then(|id| self.own_call(id));
        let request = Request::new(id.cloned(), Method::new(method), None, line.clone());
        self.record_message(request_record(to.other(), request, call, Verdict::Own));
        self.outgoing(
            to,
            id.cloned().zip(call).map_or(Label::Other, |(id, call)| Label::Request(id, call)),
            line,
        )
    }

    pub fn notify_client(&mut self, method: &str, params: &serde_json::Value) {
        let message = self.compose(Side::Client, None, method, params);
        self.send_to_client(Action::Forward, message);
    }

    /// Tells the client that a request to it needs no answer any more.
    pub fn cancel_at_client(&mut self, id: &Id) {
        let params = format_args!(r#"{{"requestId":{id}}}"#);
        let message = self.compose(Side::Client, None, "notifications/cancelled", &params);
        self.send_to_client(Action::Forward, message);
    }

    /// Makes our error response for that side, and records it.
    pub fn error(&mut self, to: Side, id: Option<&Id>, asked: Option<&Asked>, refusal: &Refusal) -> Outgoing {
        let line = self.track(compose::error(id, &refusal.to_json()));
        let outcome = Outcome::Error(refusal.code());
        let response = Response { from: to.other(), id, asked, line: line.clone(), outcome, listed: None };
        let record = self.response_record(response, Verdict::Own);
        // A request that was passed on and then lost was not refused.
        let is_loss = matches!(refusal, Refusal::Gone(_) | Refusal::MayHaveRun(_));
        self.record_message(Message { refusal: (!is_loss).then(|| refusal.cause()), ..record });
        self.outgoing(to, response_label(id, asked), line)
    }

    pub fn record(&mut self, kind: RecordKind) {
        let (connection, server) = (Some(self.address.connection), Some(self.address.server.clone()));
        let guest = self.address.guest.clone();
        let record = Record { at: self.outbox.now.wall, connection, guest, server, kind };
        self.outbox.record(Some(&self.address.principal), record);
    }

    pub fn warn(&mut self, text: String) {
        self.record(RecordKind::Notice(Severity::Warning, text));
    }

    pub fn record_message(&mut self, message: Message) {
        self.record(RecordKind::Message(message));
    }

    pub fn record_response(&mut self, response: Response<'_>, verdict: Verdict) {
        self.record_message(self.response_record(response, verdict));
    }

    pub fn response_record(&self, response: Response<'_>, verdict: Verdict) -> Message {
        let Response { from, id, asked, line, outcome, listed } = response;
        let latency = asked.map(|asked| self.now().saturating_sub(asked.since));
        Message {
            kind: MessageKind::Response { outcome, latency, listed },
            call: asked.map(|asked| asked.call).or_else(|| self.own_call(id?)),
            method: asked.map(|asked| asked.method.name.clone()),
            tool: asked
                .filter(|asked| asked.method.is(Known::CallTool))
                .and_then(|asked| asked.subject.clone()),
            ..unreadable_record(from, id, line, verdict)
        }
    }
}

pub(crate) fn response_label(id: Option<&Id>, asked: Option<&Asked>) -> Label {
    id.zip(asked).map_or(Label::Other, |(id, asked)| Label::Response(id.clone(), asked.call))
}

pub(crate) fn request_label(request: &Request, asked: &Asked) -> Label {
    request.id.clone().map_or(Label::Other, |id| Label::Request(id, asked.call))
}

/// `call` is the request's own, or the one that a notification is about.
pub(crate) fn request_record(
    from: Side,
    request: Request,
    call: Option<CallId>,
    verdict: Verdict,
) -> Message {
    Message {
        kind: if request.id.is_some() { MessageKind::Request } else { MessageKind::Notification },
        call,
        tool: request.subject.filter(|_| request.method.is(Known::CallTool)),
        method: Some(request.method.name),
        arguments: request.arguments,
        ..unreadable_record(from, request.id.as_ref(), request.line, verdict)
    }
}

/// The record of a line of which at most the id is known.
pub(crate) fn unreadable_record(from: Side, id: Option<&Id>, line: Bytes, verdict: Verdict) -> Message {
    Message {
        from,
        kind: MessageKind::Unreadable,
        call: None,
        id: id.map(Id::to_string),
        method: None,
        tool: None,
        size: line.len(),
        payload: line,
        delivered: None,
        cleared_by: None,
        arguments: None,
        verdict,
        refusal: None,
        counted: false,
        repeated: false,
        decided_by: None,
    }
}
