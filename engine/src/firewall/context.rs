//! What a firewall judges by and acts through, lent to it for one event.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::approval::Operator;
use super::pins::PinState;
use super::quota::QuotaState;
use super::restore::Originals;
use super::tasks::Tasks;
use crate::action::{Action, Outgoing};
use crate::output::{Asked, Output, Response, request_record, response_label};
use crate::record::{CallId, Cause, Decider, Message, Outcome, RecordKind, Stream, Verdict};
use crate::redact::Numbering;
use crate::refusal::{Refusal, Withheld};
use crate::rules::Rules;
use crate::settings::Settings;
use crate::upstream::{Pending, Upstream};
use crate::wire::message::{Request, compose};
use crate::wire::{Id, Side};

/// What one principal has come by on one server. It outlives the principal's connections.
#[derive(Default)]
pub(crate) struct Access {
    /// The tools that the operator has approved for good.
    pub always: BTreeSet<Arc<str>>,
    pub tasks: Tasks,
    pub originals: Originals,
    /// What keeps its redacted URIs distinct from one message to the next.
    pub uris: Numbering,
    /// The warnings about patterns that have been given, so that each is given once.
    pub warnings: BTreeSet<String>,
}

pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub rules: &'a Rules,
    pub out: Output<'a>,
    pub upstream: &'a mut Upstream,
    pub quota: &'a mut QuotaState,
    pub access: &'a mut Access,
    /// Set if the rules have pins.
    pub pins: Option<&'a mut PinState>,
    pub operator: &'a mut Operator,
    /// Whether the client still sends.
    pub can_client_answer: bool,
}

impl Context<'_> {
    /// Whether there is nothing to judge, and nothing to answer in the server's place.
    pub fn is_transparent(&self) -> bool {
        self.settings.is_local()
            && !self.rules.restricts()
            && !self.quota.is_limited()
            && self.upstream.check_takes_requests().is_ok()
    }

    /// Whether the server may not use this capability of its client's.
    pub fn withholds(&self, what: Withheld) -> bool {
        match what {
            Withheld::Roots => !self.settings.is_local(),
            Withheld::Sampling => !self.settings.allow_sampling,
        }
    }

    /// Whether a client reaches only the tasks that its principal made. A task of unknown origin may hold the output
    /// of any tool, so an allow list closes it even to the user's own client.
    pub fn guards_tasks(&self) -> bool {
        !self.settings.trust_client || self.rules.allow.is_some()
    }

    pub fn check_task(&self, id: &str) -> Result<(), Refusal> {
        let is_open = !self.guards_tasks() || self.access.tasks.contains(id);
        is_open.then_some(()).ok_or_else(|| Refusal::not_allowed("Task", id, Cause::Task))
    }

    pub fn save_pins(&mut self) {
        self.pins.iter_mut().for_each(|pins| pins.save(&mut self.out));
    }

    /// Writes a message that the rules allow.
    pub fn forward(&mut self, message: Outgoing) {
        match message.to {
            Side::Client => self.out.send_to_client(Action::Forward, message),
            Side::Server => self.upstream.send(&mut self.out, message),
        }
    }

    pub fn answer_with_error(&mut self, to: Side, id: Option<&Id>, asked: Option<&Asked>, refusal: &Refusal) {
        let error = self.out.error(to, id, asked, refusal);
        match to {
            Side::Client => self.out.send_to_client(Action::Block, error),
            Side::Server => self.upstream.send_error(&mut self.out, error),
        }
    }

    /// Stops a request or notification, which may be a later round of `call`. Only a request is answered.
    pub fn refuse(&mut self, from: Side, request: Request, call: Option<CallId>, refusal: &Refusal) {
        self.refuse_as_decided(from, request, call, refusal, None);
    }

    /// The same, for a call whose approval may have been decided.
    pub fn refuse_as_decided(
        &mut self,
        from: Side,
        request: Request,
        call: Option<CallId>,
        refusal: &Refusal,
        decided_by: Option<Decider>,
    ) {
        let answer = request.id.clone().map(|id| (id, self.out.ask(&request, call)));
        let call = answer.as_ref().map(|(_, asked)| asked.call);
        self.out
            .record_message(Message { decided_by, ..request_record(from, request, call, refusal.verdict()) });
        if let Some((id, asked)) = answer {
            self.answer_with_error(from, Some(&id), Some(&asked), refusal);
        }
    }

    /// Answers a request that was passed on, for the side that no longer can.
    pub fn fail(&mut self, asker: Side, id: &Id, pending: &Pending, refusal: &Refusal) {
        let id = pending.original_id.as_ref().unwrap_or(id);
        for _ in 0..pending.answers_due() {
            self.answer_with_error(asker, Some(id), Some(&pending.asked), refusal);
        }
    }

    /// Answers a client's request in the server's place.
    pub fn answer_with_result(&mut self, request: Request, call: Option<CallId>, result: &serde_json::Value) {
        let Some(id) = request.id.clone() else { return };
        let (asked, line) = (self.out.ask(&request, call), self.out.track(compose::result(&id, result)));
        self.forward(self.out.outgoing(Side::Client, response_label(Some(&id), Some(&asked)), line.clone()));
        self.out.record_message(request_record(Side::Client, request, Some(asked.call), Verdict::Own));
        let (id, listed, asked) = (Some(&id), asked.method.list().map(|_| 0), Some(&asked));
        let response = Response { from: Side::Server, id, asked, line, outcome: Outcome::Ok, listed };
        self.out.record_response(response, Verdict::Own);
    }

    /// Records a line of the server's that is no message.
    pub fn log(&mut self, stream: Stream, line: &Bytes) {
        let line = line.slice(..line.trim_ascii_end().len());
        if !line.is_empty() {
            self.out.record(RecordKind::ServerOutput(stream, line));
        }
    }
}
