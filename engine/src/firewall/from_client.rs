//! Reading what a client sends, and the rules that need no waiting.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::json;

use super::calls::{Awaits, Candidate};
use super::{Context, Firewall, approval, marker, resources, rounds};
use crate::event::Answer;
use crate::output::{Response, request_record, response_label, unreadable_record};
use crate::record::{CallId, Decider, Verdict};
use crate::refusal::{Refusal, Withheld};
use crate::rules::Rules;
use crate::upstream::{MAX_HELD_BYTES, MAX_REQUESTS};
use crate::wire::json::{Dialect, Document, Edits, JsonError, Kind, Value};
use crate::wire::message::strict::{self, Ambiguity};
use crate::wire::message::{Envelope, Known, List, META_CAPABILITIES, Request, Shape, folds_to};
use crate::wire::{Id, PartialEnvelope, Side};

impl Firewall {
    pub(super) fn client_line(&mut self, cx: &mut Context<'_>, line: Bytes) {
        let document = match Document::parse(&line, Dialect::Strict) {
            Ok(document) => document,
            Err(_) if line.trim_ascii().is_empty() => return,
            Err(error) => return self.refuse_line(cx, &line, &Refusal::Json(error)),
        };
        // White space is where line readers disagree, so a message is judged and sent without any.
        let compact = document.compact();
        if matches!(compact, Cow::Owned(_)) || compact.len() + 1 != line.len() {
            let compact = cx.out.track([&compact, &b"\n"[..]].concat().into());
            return self.client_line(cx, compact);
        }
        let root = document.root();
        if root.kind() == Kind::Array {
            return self.refuse_line(cx, &line, &Refusal::Ambiguous(Ambiguity::Batch));
        }
        let envelope = Envelope::read(root);
        match strict::read(&envelope) {
            Ok(Shape::Request(id, method)) => {
                let request = Request::new(id, method, envelope.params, line.clone());
                self.client_request(cx, request, envelope.params);
            }
            Ok(Shape::Response(id)) => self.client_response(cx, id, &envelope, &line),
            Err(ambiguity) => self.refuse_line(cx, &line, &Refusal::Ambiguous(ambiguity)),
        }
    }

    /// Refuses a line that is not one clear message, and answers whoever seems to wait on it.
    fn refuse_line(&mut self, cx: &mut Context<'_>, line: &Bytes, refusal: &Refusal) {
        let lenient = Document::parse(line, Dialect::Lenient).ok();
        let root = lenient.as_ref().map(Document::root);
        if let Some(batch) = root.filter(|root| root.items().next().is_some()) {
            cx.out.record_message(unreadable_record(Side::Client, None, line.clone(), refusal.verdict()));
            let members = batch.items().take(MAX_REQUESTS).map(|member| PartialEnvelope::of(member.raw()));
            let waiting: Vec<_> = members.filter(|member| member.id.is_some()).collect();
            if waiting.is_empty() {
                self.answer_unread(cx, &PartialEnvelope::default(), refusal);
            }
            return waiting.iter().for_each(|member| self.answer_unread(cx, member, refusal));
        }
        let (mut seen, envelope) = (PartialEnvelope::of(line), root.map(Envelope::read).unwrap_or_default());
        if let Some(Shape::Request(id, method)) = envelope.shape()
            && (id.is_some() || envelope.id.is_none())
            && (seen.id == id || id.is_none())
        {
            return cx.refuse(
                Side::Client,
                Request::new(id, method, envelope.params, line.clone()),
                None,
                refusal,
            );
        }
        cx.out.record_message(unreadable_record(
            Side::Client,
            seen.id.as_ref(),
            line.clone(),
            refusal.verdict(),
        ));
        // Only what is plainly a notification goes unanswered.
        let is_broken = matches!(refusal, Refusal::Json(JsonError::Syntax(_))) && root.is_none();
        seen.has_method &= seen.id.is_some() || !(is_broken || envelope.id.is_some());
        let spread = self
            .strays
            .client_lines
            .feed(line)
            .filter(|reply| seen.id.is_none() && reply.answers().is_some());
        self.answer_unread(cx, spread.as_ref().unwrap_or(&seen), refusal);
    }

    pub(super) fn answer_unread(&mut self, cx: &mut Context<'_>, seen: &PartialEnvelope, refusal: &Refusal) {
        if let Some(id) = seen.answers().map(|id| self.shown.meant_by(id)) {
            if cx.out.own_call(&id).is_some() {
                return self.calls.decide(cx, &mut self.catalogs, &Awaits::Client(id), Answer::No);
            }
            if let Some(pending) = self.shown.take(&id) {
                return cx.fail(Side::Server, &id, &pending, refusal);
            }
        }
        let is_notification = seen.has_method && seen.id.is_none();
        if !is_notification && !seen.has_outcome_only() {
            cx.answer_with_error(Side::Client, seen.id.as_ref(), None, refusal);
        }
    }

    fn client_request(&mut self, cx: &mut Context<'_>, request: Request, params: Option<Value<'_>>) {
        if let Err(refusal) = self.check_room(cx, &request).and_then(|()| check_subject(cx, &request, params))
        {
            return cx.refuse(Side::Client, request, None, &refusal);
        }
        let mut call = None;
        if let Some(id) = request.cancelled_id(params) {
            // The server need not hear of a request that it has never seen.
            if let Some(call) = self.calls.cancel(cx, &id).or_else(|| cx.upstream.unqueue(&id)) {
                return cx.out.record_message(request_record(
                    Side::Client,
                    request,
                    Some(call),
                    Verdict::Own,
                ));
            }
            call = cx.upstream.pending.cancel(&id);
        }
        if let Some(result) = closed_listing(cx.rules, &request) {
            return cx.answer_with_result(request, None, &result);
        }
        let (mut candidate, mut edits) = (self.candidate(request, call), Edits::default());
        let edited = params.map_or(Ok(()), |params| self.edit_params(cx, &mut candidate, params, &mut edits));
        if !edits.is_empty() {
            candidate.outgoing = cx.out.track(edits.apply_to(&candidate.request.line));
        }
        match edited {
            Ok(()) => self.calls.submit(
                cx,
                &mut self.catalogs,
                candidate,
                params.and_then(|params| params.get("arguments")),
            ),
            Err(refusal) => {
                let Candidate { request, call, decided_by, .. } = candidate;
                cx.refuse_as_decided(Side::Client, request, call, &refusal, decided_by);
            }
        }
    }

    fn check_room(&self, cx: &Context<'_>, request: &Request) -> Result<(), Refusal> {
        let Some(id) = &request.id else { return Ok(()) };
        cx.upstream.check_takes_requests()?;
        if cx.out.own_call(id).is_some() || cx.upstream.pending.get(id).is_some() || self.calls.contains(id) {
            return Err(Refusal::IdInUse);
        }
        let bytes = self.calls.bytes() + cx.upstream.held_bytes();
        let is_heavy = bytes > 0 && bytes + request.line.len() > MAX_HELD_BYTES;
        let is_full = cx.upstream.pending.count() + self.calls.count() >= MAX_REQUESTS;
        if is_heavy || is_full { Err(Refusal::Busy) } else { Ok(()) }
    }

    fn candidate(&self, request: Request, call: Option<CallId>) -> Candidate {
        let (outgoing, digest, can_show_forms) =
            (request.line.clone(), rounds::digest(&request), self.can_show_forms);
        Candidate {
            request,
            outgoing,
            call,
            digest,
            round: 0,
            is_approved: false,
            decided_by: None,
            can_show_forms,
        }
    }

    /// Learns what `params` say of the client and of earlier rounds, and takes out what the server must not get.
    fn edit_params(
        &mut self,
        cx: &mut Context<'_>,
        candidate: &mut Candidate,
        params: Value<'_>,
        edits: &mut Edits,
    ) -> Result<(), Refusal> {
        let request = &candidate.request;
        let in_handshake = request.method.is(Known::Initialize).then(|| params.get("capabilities")).flatten();
        let in_request = params.at(&["_meta", META_CAPABILITIES]);
        self.can_show_forms = in_handshake.map_or(self.can_show_forms, approval::can_show_forms);
        candidate.can_show_forms = in_request.map_or(self.can_show_forms, approval::can_show_forms);
        let withheld = [Withheld::Roots, Withheld::Sampling].into_iter().filter(|&what| cx.withholds(what));
        for capabilities in in_handshake.into_iter().chain(in_request) {
            edits.retain_members(capabilities, |member| {
                let name = member.key.as_str().unwrap_or_default();
                !withheld.clone().any(|what| folds_to(&name, what.capability()))
            });
        }
        if cx.pins.is_some() {
            self.catalogs.note_client(params);
        }
        match request.method.known {
            Some(Known::Listen) => resources::drop_hidden_subscriptions(cx.rules, params, edits)?,
            // The cancellation itself must get through, even if its reason quotes a redacted text.
            Some(Known::Cancelled) if cx.rules.redactor.is_some() && marker::is_in(params.raw()) => {
                edits.retain_members(params, |member| member.key.is("requestId"));
            }
            Some(Known::UpdateTask) if !cx.settings.trust_client => {
                let asked = cx.access.tasks.asked(request.subject());
                // Sent on empty, it would succeed, and the client would think that its input had arrived.
                return keep_asked_responses(params, asked, edits).then_some(()).ok_or(Refusal::Unasked);
            }
            _ if request.method.has_rounds() => return self.resume(cx, candidate, params, edits),
            _ => {}
        }
        Ok(())
    }

    /// Matches a request to the round that it continues.
    fn resume(
        &mut self,
        cx: &Context<'_>,
        candidate: &mut Candidate,
        params: Value<'_>,
        edits: &mut Edits,
    ) -> Result<(), Refusal> {
        let round =
            candidate.digest.and_then(|digest| self.calls.rounds.resume(cx.out.now(), digest, params));
        if let Some(round) = &round {
            (candidate.call, candidate.round, candidate.is_approved) = (Some(round.call), round.number, true);
        }
        if round.as_ref().is_some_and(|round| round.number == 0) {
            candidate.decided_by = Some(Decider::Client);
            edits.retain_members(params, |member| {
                !member.key.is("requestState") && !member.key.is("inputResponses")
            });
            if !params.at(&["inputResponses", approval::QUESTION]).is_some_and(approval::is_approved) {
                return Err(Refusal::Denied(candidate.request.subject().into()));
            }
        } else if !cx.settings.trust_client {
            keep_asked_responses(params, round.as_ref().map_or(&[], |round| &round.asked), edits);
        }
        Ok(())
    }

    fn client_response(
        &mut self,
        cx: &mut Context<'_>,
        written: Option<Id>,
        envelope: &Envelope<'_>,
        line: &Bytes,
    ) {
        let id = written.map(|id| self.shown.meant_by(&id));
        let request = id.as_ref().and_then(|id| self.shown.take(id));
        let own = id.clone().filter(|id| cx.out.own_call(id).is_some());
        let has_marker = cx.rules.redactor.is_some() && marker::is_in(line);
        let verdict = match (&request, &own) {
            (Some(_), _) if has_marker => Refusal::Marker.verdict(),
            (Some(_), _) => Verdict::Forwarded,
            (None, Some(_)) => Verdict::Own,
            (None, None) => Refusal::Unasked.verdict(),
        };
        let (id, asked, outcome) =
            (id.as_ref(), request.as_ref().map(|request| &request.asked), envelope.outcome());
        let response = Response { from: Side::Client, id, asked, line: line.clone(), outcome, listed: None };
        cx.out.record_response(response, verdict);
        match (id.zip(request.as_ref()), own) {
            (Some((id, request)), _) if has_marker => cx.fail(Side::Server, id, request, &Refusal::Marker),
            (Some((id, request)), _) => {
                // Servers differ on which request `1.0` or `"1"` answers, so each gets its own spelling back.
                let (id, mut edits) = (request.original_id.as_ref().or(Some(id)), Edits::default());
                envelope.replace_id(id, &mut edits);
                let bytes = if edits.is_empty() { line.clone() } else { cx.out.track(edits.apply_to(line)) };
                cx.forward(cx.out.outgoing(Side::Server, response_label(id, asked), bytes));
            }
            (None, Some(id)) => {
                let answer =
                    if envelope.result.is_some_and(approval::is_approved) { Answer::Yes } else { Answer::No };
                self.calls.decide(cx, &mut self.catalogs, &Awaits::Client(id), answer);
            }
            (None, None) => {}
        }
    }
}

/// The rule for each method that a client may send. Tool calls, prompts and resource reads may have to wait for a
/// listing, so `calls` judges those. What a listing shows is judged when its answer comes.
fn check_subject(cx: &Context<'_>, request: &Request, params: Option<Value<'_>>) -> Result<(), Refusal> {
    let subject = request.subject();
    match request.method.known {
        _ if !request.method.is_for(Side::Client) => cx.rules.check_unknown_method(&request.method.name),
        Some(Known::Subscribe | Known::Unsubscribe) => cx.rules.check_resource(subject),
        Some(Known::Complete) => resources::check_completion(cx.rules, params),
        Some(Known::RootsChanged) if cx.withholds(Withheld::Roots) => Err(Refusal::Withheld(Withheld::Roots)),
        _ if request.method.is_about_a_task() => cx.check_task(subject),
        _ => Ok(()),
    }
}

/// The empty result of a listing in which nothing could be shown.
fn closed_listing(rules: &Rules, request: &Request) -> Option<serde_json::Value> {
    let list = request.method.list()?;
    let open = match list {
        List::Prompts => rules.prompts(),
        List::Resources | List::Templates => rules.resources(),
        List::Tools | List::Tasks => None,
    };
    open?.is_empty().then(|| match request.is_stateless() {
        true => json!({ list.key(): [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }),
        false => json!({ list.key(): [] }),
    })
}

/// Servers hand a tool whatever `inputResponses` come, asked for or not, and roots could be among them.
/// False if there were some and none is left.
fn keep_asked_responses(params: Value<'_>, asked: &[String], edits: &mut Edits) -> bool {
    let Some(responses) = params.get("inputResponses") else { return true };
    let is_asked = |key: Value<'_>| asked.iter().any(|asked| key.is(asked));
    edits.retain_members(responses, |response| is_asked(response.key));
    responses.members().next().is_none() || responses.members().any(|response| is_asked(response.key))
}
