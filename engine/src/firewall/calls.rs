//! A request's way through the rules that may make it wait: definitions, the quota and approval.
//!
//! Whenever something that a held request waited for has happened, it is judged again from the start. So no request
//! is ever forwarded on the strength of rules or definitions that have since been replaced.
//!
//! ```text
//!          ┌── listed ─── Awaits::Listing ◄──┐
//!          ▼                                 │
//! new ─► judge ──────────────────────────────┼─► forward, or refuse
//!          ▲                                 │
//!          └── a yes ─── Awaits::Operator ◄──┘
//!                        or Awaits::Client
//! ```

use bytes::Bytes;
use serde_json::json;

use super::definitions::Catalogs;
use super::restore::Restored;
use super::rounds::{Round, Rounds};
use super::{Context, approval, marker, resources};
use crate::action::{Action, ApprovalId};
use crate::event::Answer;
use crate::output::{request_label, request_record};
use crate::record::{CallId, Cause, Decider, Message, Verdict};
use crate::refusal::Refusal;
use crate::rules::Call;
use crate::settings::Approver;
use crate::upstream::{Pending, Session};
use crate::wire::json::{Dialect, Document, Value};
use crate::wire::message::{Known, List, Method, Request};
use crate::wire::{Id, Side};

/// A shorter line may be a slice of a larger read, all of which it would keep alive while it is held.
const COPIED_BELOW: usize = 256 << 10;

/// A request or notification that has been read, and edited for the server.
#[derive(Debug)]
pub(super) struct Candidate {
    pub request: Request,
    /// What the server is to get.
    pub outgoing: Bytes,
    /// The call that it continues, or that it cancels.
    pub call: Option<CallId>,
    /// See [`rounds::digest`](super::rounds::digest).
    pub digest: Option<[u8; 32]>,
    /// How many rounds of the same call came before.
    pub round: u8,
    pub is_approved: bool,
    /// Who was asked about this round.
    pub decided_by: Option<Decider>,
    pub can_show_forms: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Awaits {
    Listing(List),
    Operator(ApprovalId),
    /// The client's answer to our own request with this id.
    Client(Id),
}

enum Step {
    /// With the secrets that its markers stand for, if it has any.
    Forward(Option<Restored>),
    List(List),
    Approve,
}

#[derive(Default)]
pub(super) struct Calls {
    /// Oldest first.
    held: Vec<(Candidate, Awaits)>,
    pub rounds: Rounds,
}

impl Calls {
    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn bytes(&self) -> usize {
        self.held.iter().map(|(held, _)| held.request.line.len()).sum()
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.held.iter().any(|(held, _)| held.request.id.as_ref() == Some(id))
    }

    pub fn has_paid_call(&self) -> bool {
        self.held.iter().any(|(held, _)| held.round > 0)
    }

    /// Takes a request that has just arrived, with its `arguments`.
    pub fn submit(
        &mut self,
        cx: &mut Context<'_>,
        catalogs: &mut Catalogs,
        candidate: Candidate,
        arguments: Option<Value<'_>>,
    ) {
        let step = judge(cx, catalogs, &candidate, arguments, true).and_then(|step| {
            let is_kept = !matches!(step, Step::Forward(_)) || Session::follows(&candidate.request.method);
            if is_kept && !self.has_memory_for(cx, &candidate) { Err(Refusal::Busy) } else { Ok(step) }
        });
        self.take_step(cx, catalogs, candidate, step);
    }

    /// What is held stays for as long as a person or a server likes, so it must fit without the reserve.
    fn has_memory_for(&self, cx: &Context<'_>, candidate: &Candidate) -> bool {
        let Some((shares, meter)) = cx.settings.shares().zip(cx.out.address.meter.as_ref()) else {
            return true;
        };
        let held = self.bytes() + cx.upstream.held_bytes() + candidate.request.line.len();
        held <= shares.guaranteed || meter.total() <= shares.pool
    }

    fn take_step(
        &mut self,
        cx: &mut Context<'_>,
        catalogs: &mut Catalogs,
        candidate: Candidate,
        step: Result<Step, Refusal>,
    ) {
        match step {
            Ok(Step::Forward(restored)) => {
                let refresh = catalogs.refresh(cx, &candidate);
                forward(cx, candidate, restored);
                if let Some(request) = refresh {
                    cx.forward(request);
                }
            }
            Ok(Step::List(list)) => {
                if let Some(request) = catalogs.start_listing(cx, list, &candidate) {
                    cx.forward(request);
                }
                self.hold(cx, candidate, Awaits::Listing(list));
            }
            Ok(Step::Approve) => self.ask(cx, candidate),
            Err(refusal) => cx.refuse(Side::Client, candidate.request, candidate.call, &refusal),
        }
    }

    fn ask(&mut self, cx: &mut Context<'_>, mut candidate: Candidate) {
        if !can_ask(cx, &candidate) {
            cx.operator.explain_denial(&mut cx.out, cx.settings.approver);
        } else if cx.settings.approver == Approver::Client {
            return self.ask_client(cx, candidate);
        } else {
            candidate.detach(cx);
            if let Some(approval) = cx.operator.prompt(&mut cx.out, &candidate.request) {
                self.held.push((candidate, Awaits::Operator(approval.id)));
                return cx.out.act(Action::Prompt(approval));
            }
        }
        deny(cx, candidate, Decider::Nobody);
    }

    fn ask_client(&mut self, cx: &mut Context<'_>, candidate: Candidate) {
        let (id, form) = (cx.out.own_id(), approval::form(&candidate.request));
        if let (Some(digest), Id::Text(state)) = (candidate.digest, &id) {
            // A stateless client takes no requests. Its call is answered with a question, and comes again.
            let call = cx.out.ask(&candidate.request, candidate.call).call;
            let round = Round { call, number: 0, asked: Vec::new() };
            self.rounds.expect(cx.out.now(), &candidate.request.method, digest, Some(state), round);
            let questions = json!({ approval::QUESTION: { "method": "elicitation/create", "params": form } });
            let result =
                json!({ "resultType": "input_required", "inputRequests": questions, "requestState": state });
            return cx.answer_with_result(candidate.request, Some(call), &result);
        }
        let question = cx.out.compose(Side::Client, Some(&id), "elicitation/create", &form);
        cx.forward(question);
        self.hold(cx, candidate, Awaits::Client(id));
    }

    fn hold(&mut self, cx: &Context<'_>, mut candidate: Candidate, awaits: Awaits) {
        candidate.detach(cx);
        self.held.push((candidate, awaits));
    }

    /// Takes the answer to a prompt, or to our form.
    pub fn decide(
        &mut self,
        cx: &mut Context<'_>,
        catalogs: &mut Catalogs,
        question: &Awaits,
        answer: Answer,
    ) {
        let Some((mut call, _)) = self.held.extract_if(.., |(_, awaits)| awaits == question).next() else {
            return;
        };
        let decider = if matches!(question, Awaits::Client(_)) { Decider::Client } else { Decider::Operator };
        match answer {
            Answer::NoBecause(reason) if !reason.trim().is_empty() => {
                let refusal = Refusal::DeniedBecause { tool: call.request.subject().into(), reason };
                return cx.refuse_as_decided(Side::Client, call.request, call.call, &refusal, Some(decider));
            }
            Answer::No | Answer::NoBecause(_) => return deny(cx, call, decider),
            Answer::Always => drop(cx.access.always.insert(call.request.subject().into())),
            Answer::Yes => {}
        }
        (call.is_approved, call.decided_by) = (true, Some(decider));
        let step = judge_again(cx, catalogs, &call);
        self.take_step(cx, catalogs, call, step);
    }

    /// Judges again the held requests that `which` picks by what they await and by their subject.
    pub fn reconsider(
        &mut self,
        cx: &mut Context<'_>,
        catalogs: &mut Catalogs,
        which: impl Fn(&Context<'_>, &Awaits, &str) -> bool,
    ) {
        let picked = self.held.extract_if(.., |(held, awaits)| which(cx, awaits, held.request.subject()));
        for (candidate, awaits) in picked.collect::<Vec<_>>() {
            match judge_again(cx, catalogs, &candidate) {
                Ok(Step::Approve) if !matches!(awaits, Awaits::Listing(_)) && can_ask(cx, &candidate) => {
                    self.held.push((candidate, awaits));
                }
                step => {
                    take_back_question(cx, &awaits);
                    self.take_step(cx, catalogs, candidate, step);
                }
            }
        }
    }

    /// Forgets a held request that the client has cancelled, and gives its call.
    pub fn cancel(&mut self, cx: &mut Context<'_>, id: &Id) -> Option<CallId> {
        let (held, awaits) =
            self.held.extract_if(.., |(held, _)| held.request.id.as_ref() == Some(id)).next()?;
        take_back_question(cx, &awaits);
        let call = cx.out.ask(&held.request, held.call).call;
        let reason = "The client cancelled it while it waited.".into();
        let verdict = Verdict::Blocked { cause: Cause::Cancelled, reason };
        cx.out.record_message(request_record(Side::Client, held.request, Some(call), verdict));
        Some(call)
    }

    pub fn refuse_where(&mut self, cx: &mut Context<'_>, which: impl Fn(&Awaits) -> bool, refusal: &Refusal) {
        for (held, awaits) in self.held.extract_if(.., |(_, awaits)| which(awaits)) {
            take_back_question(cx, &awaits);
            cx.refuse(Side::Client, held.request, held.call, refusal);
        }
    }
}

impl Candidate {
    /// Gives a short request a buffer of its own.
    fn detach(&mut self, cx: &Context<'_>) {
        if self.request.line.len() < COPIED_BELOW {
            let is_unedited = self.request.line.as_ptr() == self.outgoing.as_ptr();
            self.request.line = cx.out.track(Bytes::copy_from_slice(&self.request.line));
            if is_unedited {
                self.outgoing = self.request.line.clone();
            }
        }
    }
}

fn judge_again(cx: &mut Context<'_>, catalogs: &mut Catalogs, held: &Candidate) -> Result<Step, Refusal> {
    let text = held.request.arguments.clone().filter(|_| !cx.rules.checks.is_empty());
    let document = text.and_then(|span| Document::parse(&held.request.line[span], Dialect::Lenient).ok());
    judge(cx, catalogs, held, document.as_ref().map(Document::root), false)
}

fn judge(
    cx: &mut Context<'_>,
    catalogs: &mut Catalogs,
    candidate: &Candidate,
    arguments: Option<Value<'_>>,
    is_new: bool,
) -> Result<Step, Refusal> {
    let (rules, subject, now) = (cx.rules, candidate.request.subject(), cx.out.now());
    let restored = restore(cx, candidate)?;
    let Request { id, method, .. } = &candidate.request;
    if !cx.settings.trust_client
        && (id.is_some() || !method.is_notification())
        && Method::is_call(&method.name)
    {
        if cx.out.outbox.is_record_full {
            return Err(Refusal::Unrecorded);
        }
        if !method.is(Known::CallTool) {
            cx.out.outbox.rations.check_call(now, &cx.out.address.principal, cx.quota.limits_calls())?;
        }
    }
    // However short a listing's life, it serves for the requests that waited for it.
    let is_current = |catalogs: &Catalogs, list, is_refused: bool| match is_new {
        true => catalogs.get(list).is_fresh(now) && !(is_refused && catalogs.get(list).has_zero_lifetime()),
        false => catalogs.get(list).is_known(),
    };
    match candidate.request.method.known {
        Some(Known::CallTool) => {
            let may_be_mistyped = catalogs.may_be_mistyped(rules, subject);
            let call = Call::new(subject, &catalogs.get(List::Tools).unmatched, arguments);
            rules.check_call(&call)?;
            if let Some(restored) = restored.as_ref().filter(|_| !rules.checks.is_empty()) {
                // The rules must hold for what the server gets too, but their reasons could quote a secret.
                let document = Document::parse(&restored.request, Dialect::Lenient).ok();
                let arguments =
                    document.as_ref().and_then(|document| document.root().at(&["params", "arguments"]));
                let call = Call::new(subject, &catalogs.get(List::Tools).unmatched, arguments);
                rules.check_call(&call).map_err(|_| marker::refusal(&candidate.request, false))?;
            }
            let verdict = catalogs.check_tool(rules, subject);
            if may_be_mistyped
                || rules.judges_definitions() && !is_current(catalogs, List::Tools, verdict.is_err())
            {
                return Ok(Step::List(List::Tools));
            }
            verdict?;
            if candidate.round == 0 {
                cx.quota.check(now)?;
            }
            if !candidate.is_approved && call.is_to(&rules.confirm) && !cx.access.always.contains(subject) {
                return Ok(Step::Approve);
            }
        }
        Some(Known::GetPrompt) => {
            rules.check_prompt(subject)?;
            let verdict = catalogs.check_prompt(rules, subject);
            if rules.pins.is_some() && !is_current(catalogs, List::Prompts, verdict.is_err()) {
                return Ok(Step::List(List::Prompts));
            }
            verdict?;
        }
        Some(Known::ReadResource) => {
            if resources::depends_on_tools(rules, subject) && !catalogs.get(List::Tools).is_known() {
                return Ok(Step::List(List::Tools));
            }
            catalogs.check_resource(rules, subject)?;
        }
        _ => {}
    }
    Ok(Step::Forward(restored))
}

/// What the server is to get in place of a request that has markers. A held request keeps its markers, so neither a
/// prompt nor the record ever has the secrets.
fn restore(cx: &Context<'_>, candidate: &Candidate) -> Result<Option<Restored>, Refusal> {
    let Candidate { request, outgoing, .. } = candidate;
    if cx.rules.redactor.is_none() || !marker::is_in(outgoing) {
        return Ok(None);
    }
    let may_restore = request.method.is(Known::CallTool)
        && cx.rules.restore_in.iter().any(|tool| tool.matches(request.subject()));
    let restored =
        may_restore.then(|| cx.access.originals.restore(outgoing, cx.settings.max_message)).flatten();
    match restored.filter(|restored| !marker::is_in(&restored.request)) {
        None => Err(marker::refusal(request, may_restore)),
        restored => Ok(restored),
    }
}

fn can_ask(cx: &Context<'_>, call: &Candidate) -> bool {
    match cx.settings.approver {
        Approver::Operator => cx.operator.is_present,
        Approver::Client => call.can_show_forms && cx.can_client_answer,
    }
}

fn deny(cx: &mut Context<'_>, call: Candidate, decider: Decider) {
    let refusal = Refusal::Denied(call.request.subject().into());
    cx.refuse_as_decided(Side::Client, call.request, call.call, &refusal, Some(decider));
}

fn take_back_question(cx: &mut Context<'_>, awaits: &Awaits) {
    match awaits {
        Awaits::Listing(_) => {}
        Awaits::Operator(id) => cx.out.act(Action::Withdraw(*id)),
        Awaits::Client(id) => cx.out.cancel_at_client(id),
    }
}

fn forward(cx: &mut Context<'_>, candidate: Candidate, restored: Option<Restored>) {
    let Candidate { request, mut outgoing, call, digest, round, decided_by, .. } = candidate;
    let has_secrets = restored.is_some();
    if let Some((restored, redactor)) = restored.zip(cx.rules.redactor.as_ref()) {
        cx.access.originals.note(&restored, &mut redactor.lock());
        outgoing = cx.out.track(restored.request.into());
    }
    let counted = round == 0 && request.method.is(Known::CallTool);
    let is_always = counted && cx.access.always.contains(request.subject());
    let decided_by = decided_by.or(is_always.then_some(Decider::Always));
    if counted && let Some(save) = cx.quota.spend(cx.out.outbox.now) {
        cx.out.act(Action::Save(save));
    }
    let asked = cx.out.ask(&request, call);
    let (label, call) = (request_label(&request, &asked), request.id.as_ref().map(|_| asked.call).or(call));
    if let Some(id) = request.id.clone() {
        let mut pending = Pending::new(asked);
        (pending.revision, pending.digest, pending.round) = (request.revision.clone(), digest, round);
        pending.has_secrets = has_secrets;
        pending.line =
            Session::follows(&request.method).then(|| cx.out.track(Bytes::copy_from_slice(&outgoing)));
        cx.upstream.pending.insert(id, pending);
    }
    cx.forward(cx.out.outgoing(Side::Server, label, outgoing));
    cx.out.record_message(Message {
        counted,
        decided_by,
        ..request_record(Side::Client, request, call, Verdict::Forwarded)
    });
}
