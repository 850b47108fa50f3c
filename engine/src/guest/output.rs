//! The ways a message leaves the engine, each with its record.

use bytes::Bytes;

use super::Guest;
use super::lifecycle::Server;
use super::requests::Pending;
use crate::context::Context;
use crate::event::Action;
use crate::message::{Id, Method, Request, compose};
use crate::record::{Fact, Message, MessageKind, Outcome, Side, Verdict};
use crate::refusal::Refusal;

/// A response, as far as the record cares.
pub(super) struct Response<'a> {
    pub from: Side,
    pub id: Option<&'a Id>,
    pub request: Option<&'a Pending>,
    pub line: Bytes,
    pub outcome: Outcome,
    pub listed: Option<usize>,
}

impl Guest {
    /// Writes a line to one side. `id` is that of a request, which may be withdrawn while it waits for a link.
    pub(super) fn send(&mut self, cx: &mut Context, to: Side, id: Option<&Id>, bytes: Bytes) {
        if self.is_writable(to) {
            cx.act(Action::Forward { guest: self.id, to, bytes });
        } else if to == Side::Server && self.server.is_expected() {
            self.recovery.queue(id, &bytes);
        }
    }

    pub(super) fn is_writable(&self, side: Side) -> bool {
        match side {
            Side::Client => self.is_present(),
            Side::Server => matches!(self.server, Server::Up),
        }
    }

    /// Makes a request or notification of our own, to be sent for `from`, and records it.
    pub(super) fn compose(
        &self,
        cx: &mut Context,
        from: Side,
        id: Option<&Id>,
        method: &str,
        params: &str,
    ) -> Bytes {
        let line = compose::request(id, method, params);
        let request = Request::new(id.cloned(), Method::new(method), None, line.clone());
        self.note(cx, request.into_record(from, Verdict::Own));
        line
    }

    /// Tells the client that a request to it needs no answer any more.
    pub(super) fn cancel_at_client(&mut self, cx: &mut Context, id: &Id) {
        let line = self.compose(
            cx,
            Side::Server,
            None,
            "notifications/cancelled",
            &format!(r#"{{"requestId":{id}}}"#),
        );
        self.send(cx, Side::Client, None, line);
    }

    /// Stops a request or notification. Only a request is answered.
    pub(super) fn refuse(&mut self, cx: &mut Context, from: Side, request: Request, refusal: &Refusal) {
        let answer = request.id.clone().map(|id| (id, Pending::new(&request, cx.now.steady)));
        self.note(cx, request.into_record(from, refusal.verdict()));
        if let Some((id, pending)) = answer {
            cx.totals.blocked += u64::from(from == Side::Client);
            self.answer_with_error(cx, from, Some(&id), Some(&pending), refusal);
        }
    }

    /// Answers for the side that no longer can.
    pub(super) fn fail(
        &mut self,
        cx: &mut Context,
        asker: Side,
        id: &Id,
        pending: &Pending,
        refusal: &Refusal,
    ) {
        for _ in 0..pending.answers_due() {
            self.answer_with_error(cx, asker, Some(id), Some(pending), refusal);
        }
    }

    pub(super) fn answer_with_error(
        &mut self,
        cx: &mut Context,
        to: Side,
        id: Option<&Id>,
        request: Option<&Pending>,
        refusal: &Refusal,
    ) {
        let line = compose::error(id, &refusal.to_json());
        if self.is_writable(to) {
            cx.act(Action::Block { guest: self.id, to, bytes: line.clone() });
        }
        let outcome = Outcome::Error(refusal.code());
        self.note_response(
            cx,
            Response { from: to.other(), id, request, line, outcome, listed: None },
            Verdict::Own,
        );
    }

    /// Answers a client's request in the server's place.
    pub(super) fn answer_with_result(
        &mut self,
        cx: &mut Context,
        request: Request,
        result: &serde_json::Value,
    ) {
        let Some(id) = request.id.clone() else { return };
        let pending = Pending::new(&request, cx.now.steady);
        let line = compose::result(&id, result);
        self.send(cx, Side::Client, None, line.clone());
        self.note(cx, request.into_record(Side::Client, Verdict::Own));
        let (id, request, listed) = (Some(&id), Some(&pending), pending.method.listing().map(|_| 0));
        let response = Response { from: Side::Server, id, request, line, outcome: Outcome::Ok, listed };
        self.note_response(cx, response, Verdict::Own);
    }

    pub(super) fn note(&self, cx: &mut Context, message: Message) {
        cx.record(Some(self.id), Fact::Message(message));
    }

    pub(super) fn note_response(&self, cx: &mut Context, response: Response<'_>, verdict: Verdict) {
        let Response { from, id, request, line, outcome, listed } = response;
        let latency = request.map(|request| cx.now.steady.saturating_sub(request.since));
        let message = Message {
            kind: MessageKind::Response { outcome, latency, listed },
            method: request.map(|request| request.method.name.clone()),
            tool: request.and_then(|request| request.tool.clone()),
            ..unreadable(from, id, line, verdict)
        };
        self.note(cx, message);
    }
}

/// The record of a line of which at most the id is known.
pub(super) fn unreadable(from: Side, id: Option<&Id>, line: Bytes, verdict: Verdict) -> Message {
    Message {
        from,
        kind: MessageKind::Unreadable,
        id: id.map(Id::to_string),
        method: None,
        tool: None,
        size: line.len(),
        payload: line,
        arguments: None,
        verdict,
        counted: false,
    }
}
