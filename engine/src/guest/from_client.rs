//! Judging what a client sends.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::json;

use super::output::{Response, unreadable};
use super::requests::Pending;
use super::watch::cancelled_id;
use super::{Guest, MAX_HELD_BYTES, MAX_HELD_REQUESTS, elicitation};
use crate::context::Context;
use crate::engine::Role;
use crate::framing::Frame;
use crate::json::{Dialect, Document, Edits, JsonError, Kind, Value};
use crate::message::strict::{self, Ambiguity};
use crate::message::{Envelope, Glimpse, Id, Known, META_CAPABILITIES, Request, Shape, folds_to};
use crate::policy::{Policy, not_allowed};
use crate::record::{Message, Side, Verdict};
use crate::refusal::{Refusal, Withheld};

/// A request that has passed the rules which need no waiting.
#[derive(Debug)]
pub(super) struct Accepted {
    pub request: Request,
    /// What the server is to get.
    pub outgoing: Bytes,
    /// How many rounds of the same call came before.
    pub round: u8,
}

impl Guest {
    pub(super) fn client_frame(&mut self, cx: &mut Context, frame: Frame) {
        match frame {
            _ if !self.is_present() => {}
            Frame::TooLarge { size, glimpse } => {
                let refusal = Refusal::TooLarge { size, limit: self.client_lines.limit() };
                let record = unreadable(Side::Client, glimpse.id.as_ref(), Bytes::new(), refusal.verdict());
                self.note(cx, Message { size, ..record });
                self.answer_unread(cx, &glimpse, &refusal);
            }
            Frame::Line(line) if !cx.guarded => self.watch(cx, Side::Client, line),
            Frame::Line(line) if line.trim_ascii().is_empty() => {}
            Frame::Line(line) => self.client_line(cx, line),
        }
    }

    fn client_line(&mut self, cx: &mut Context, line: Bytes) {
        let document = match Document::parse(&line, Dialect::Strict) {
            Ok(document) => document,
            Err(error) => return self.refuse_line(cx, &line, &Refusal::Json(error)),
        };
        // White space is where line readers disagree, so a message is judged and sent without any.
        let compact = document.compact();
        if matches!(compact, Cow::Owned(_)) || compact.len() + 1 != line.len() {
            return self.client_line(cx, [&compact, &b"\n"[..]].concat().into());
        }
        let root = document.root();
        if root.kind() == Kind::Array {
            return self.refuse_line(cx, &line, &Refusal::Ambiguous(Ambiguity::Batch));
        }
        let envelope = Envelope::read(root);
        match strict::read(&envelope) {
            Ok(Shape::Request(id, method)) => {
                let request = Request::new(id, method, envelope.params, line.clone());
                match self.check_request(cx, &request, envelope.params) {
                    Ok(()) => self.client_request(cx, request, envelope.params),
                    Err(refusal) => self.refuse(cx, Side::Client, request, &refusal),
                }
            }
            Ok(Shape::Response(id)) => self.client_response(cx, id, &envelope, line.clone()),
            Err(ambiguity) => self.refuse_line(cx, &line, &Refusal::Ambiguous(ambiguity)),
        }
    }

    /// Refuses a line that is not one clear message, and answers whoever seems to wait on it.
    fn refuse_line(&mut self, cx: &mut Context, line: &Bytes, refusal: &Refusal) {
        let lenient = Document::parse(line, Dialect::Lenient).ok();
        let root = lenient.as_ref().map(Document::root);
        if let Some(batch) = root.filter(|root| root.items().next().is_some()) {
            self.note(cx, unreadable(Side::Client, None, line.clone(), refusal.verdict()));
            let mut members = batch.items().take(MAX_HELD_REQUESTS).map(|member| Glimpse::of(member.raw()));
            let waiting: Vec<_> = members.by_ref().filter(|member| member.id.is_some()).collect();
            if waiting.is_empty() {
                self.answer_unread(cx, &Glimpse::default(), refusal);
            }
            return waiting.iter().for_each(|member| self.answer_unread(cx, member, refusal));
        }
        let mut glimpse = Glimpse::of(line);
        let envelope = root.map(Envelope::read).unwrap_or_default();
        let mut record = unreadable(Side::Client, glimpse.id.as_ref(), line.clone(), refusal.verdict());
        if let Some(Shape::Request(id, method)) = envelope.shape() {
            record = Request::new(id, method, envelope.params, line.clone())
                .into_record(Side::Client, record.verdict);
        }
        self.note(cx, record);
        // Only what is plainly a notification goes unanswered.
        let is_broken = matches!(refusal, Refusal::Json(JsonError::Syntax(_))) && root.is_none();
        glimpse.has_method &= glimpse.id.is_some() || !(is_broken || envelope.id.is_some());
        self.answer_unread(cx, &glimpse, refusal);
    }

    fn answer_unread(&mut self, cx: &mut Context, glimpse: &Glimpse, refusal: &Refusal) {
        cx.totals.blocked += 1;
        if let Some(id) = glimpse.answers() {
            if cx.is_own(id) {
                return self.elicitation_answered(cx, id, None);
            }
            if let Some(pending) = self.server_requests.take(id) {
                return self.fail(cx, Side::Server, id, &pending, refusal);
            }
        }
        let is_notification = glimpse.has_method && glimpse.id.is_none();
        if !is_notification && !glimpse.has_outcome_only() {
            self.answer_with_error(cx, Side::Client, glimpse.id.as_ref(), None, refusal);
        }
    }

    fn check_request(
        &mut self,
        cx: &Context,
        request: &Request,
        params: Option<Value<'_>>,
    ) -> Result<(), Refusal> {
        if let Some(id) = &request.id {
            self.check_server_is_expected()?;
            if cx.is_own(id)
                || self.client_requests.contains(id)
                || self.held.iter().any(|held| held.has_id(id))
            {
                return Err(Refusal::IdInUse);
            }
            let held_bytes: usize = self.held.iter().map(|held| held.size()).sum();
            let bytes = held_bytes + self.client_requests.bytes() + self.recovery.queued_bytes();
            let is_heavy = bytes > 0 && bytes + request.line.len() > MAX_HELD_BYTES;
            if is_heavy || self.client_requests.count() + self.held.len() >= MAX_HELD_REQUESTS {
                return Err(Refusal::Busy);
            }
        }
        if request.method.is(Known::RootsChanged) && cx.withheld().contains(&Withheld::Roots) {
            return Err(Refusal::Withheld(Withheld::Roots));
        }
        check_subject(&cx.policy, request, params)
    }

    fn client_request(&mut self, cx: &mut Context, request: Request, params: Option<Value<'_>>) {
        if let Some(id) = cancelled_id(&request, params)
            && self.cancel(cx, &id)
        {
            return self.note(cx, request.into_record(Side::Client, Verdict::Own));
        }
        if let Some(result) = closed_listing(&cx.policy, &request) {
            return self.answer_with_result(cx, request, &result);
        }
        let mut edits = Edits::default();
        let Some(params) = params else {
            let outgoing = request.line.clone();
            return self.forward(cx, Accepted { request, outgoing, round: 0 });
        };
        let capabilities = self.read_capabilities(cx, &request, params, &mut edits);
        if request.method.is(Known::UpdateTask) && cx.role == Role::Share {
            self.tasks.keep_asked_responses(params, &mut edits);
        }
        let is_followed = request.method.has_rounds() && cx.role != Role::Join;
        let resumed = is_followed.then(|| self.rounds.resume(cx, &request, params, &mut edits)).flatten();
        let outgoing =
            if edits.is_empty() { request.line.clone() } else { edits.apply(&request.line).into() };
        let accepted = Accepted { request, outgoing, round: resumed.map_or(0, |resumed| resumed.round()) };
        if accepted.request.method.is(Known::CallTool) {
            let can_elicit = capabilities.map_or(self.can_elicit, elicitation::is_supported);
            self.call(cx, accepted, params.get("arguments"), resumed, can_elicit);
        } else {
            self.forward(cx, accepted);
        }
    }

    /// Takes what the server may not use out of the client's capabilities, and gives a stateless request's.
    fn read_capabilities<'a>(
        &mut self,
        cx: &Context,
        request: &Request,
        params: Value<'a>,
        edits: &mut Edits,
    ) -> Option<Value<'a>> {
        let in_handshake = request.method.is(Known::Initialize).then(|| params.get("capabilities")).flatten();
        if let Some(capabilities) = in_handshake {
            self.can_elicit = elicitation::is_supported(capabilities);
        }
        let in_request = params.at(&["_meta", META_CAPABILITIES]);
        for capabilities in in_handshake.into_iter().chain(in_request) {
            edits.retain_members(capabilities, |member| {
                let name = member.key.as_str().unwrap_or_default();
                !cx.withheld().iter().any(|withheld| folds_to(&name, withheld.capability()))
            });
        }
        in_request
    }

    /// Ends the wait for a request. True if the server has never seen it, and so need not be told.
    fn cancel(&mut self, cx: &mut Context, id: &Id) -> bool {
        if self.withdraw(cx, id) {
            return true;
        }
        if self.recovery.unqueue(id) {
            self.client_requests.take(id);
            return true;
        }
        self.client_requests.cancel(id);
        false
    }

    pub(super) fn forward(&mut self, cx: &mut Context, accepted: Accepted) {
        let Accepted { request, outgoing, round } = accepted;
        if let Some(id) = &request.id {
            let mut pending = Pending::new(&request, cx.now.steady);
            pending.round = round;
            let is_needed = match cx.role {
                Role::Join => super::recovery::is_repeated(&request.method),
                _ => request.method.is_about_a_task() || (request.method.has_rounds() && request.stateless),
            };
            // A copy, because a slice would keep alive all of the buffer that it was read into.
            pending.line = is_needed.then(|| Bytes::copy_from_slice(&outgoing));
            self.client_requests.insert(id.clone(), pending);
        }
        self.send(cx, Side::Server, request.id.as_ref(), outgoing);
        let counted = round == 0 && request.method.is(Known::CallTool);
        if counted {
            cx.allowance.spend(cx.now.steady);
            cx.totals.calls += 1;
        }
        self.note(cx, Message { counted, ..request.into_record(Side::Client, Verdict::Forwarded) });
    }

    fn client_response(&mut self, cx: &mut Context, id: Option<Id>, envelope: &Envelope<'_>, line: Bytes) {
        // Servers differ on whether `1.0` answers request 1, so only the plain spelling does.
        let id = id.filter(|id| envelope.id.is_some_and(|value| id.is_plain(value)));
        let request = id.as_ref().and_then(|id| self.server_requests.take(id));
        let own = id.as_ref().filter(|id| cx.is_own(id));
        let verdict = match (&request, own) {
            (Some(_), _) => Verdict::Forwarded,
            (None, Some(_)) => Verdict::Own,
            (None, None) => Refusal::Unasked.verdict(),
        };
        if request.is_some() {
            self.send(cx, Side::Server, None, line.clone());
        }
        let (request, outcome) = (request.as_ref(), envelope.outcome());
        let response = Response { from: Side::Client, id: id.as_ref(), request, line, outcome, listed: None };
        self.note_response(cx, response, verdict);
        if let Some(id) = own {
            self.elicitation_answered(cx, id, envelope.result);
        }
    }
}

/// Checks the tool, prompt or resource that a request is about.
fn check_subject(policy: &Policy, request: &Request, params: Option<Value<'_>>) -> Result<(), Refusal> {
    let at = |keys: &[&str]| params.and_then(|params| params.at(keys));
    let text = |keys: &[&str]| at(keys).and_then(Value::as_str).unwrap_or_default();
    match request.method.known {
        None => policy.check_unknown_method(&request.method.name),
        Some(Known::CallTool) => policy.check_tool(request.tool.as_deref().unwrap_or_default()),
        Some(Known::GetPrompt) => policy.check_prompt(&text(&["name"])),
        Some(Known::ReadResource | Known::Subscribe | Known::Unsubscribe) => {
            policy.check_resource(&text(&["uri"]))
        }
        Some(Known::Complete) => {
            // Some servers go by the type and some by which member is there, so both must pass.
            let (kind, name, uri) = (text(&["ref", "type"]), at(&["ref", "name"]), at(&["ref", "uri"]));
            if kind != "ref/resource" || (name.is_some() && uri.is_none()) {
                policy.check_prompt(&text(&["ref", "name"]))?;
            }
            if kind != "ref/prompt" || uri.is_some() {
                policy.check_resource(&text(&["ref", "uri"]))?;
            }
            Ok(())
        }
        Some(Known::Listen) if policy.filters_resources() => {
            match at(&["notifications", "resourceSubscriptions"]) {
                Some(uris) if uris.kind() == Kind::Array => {
                    uris.items().try_for_each(|uri| policy.check_resource(&uri.as_str().unwrap_or_default()))
                }
                Some(other) if other.kind() != Kind::Null => {
                    Err(not_allowed("Resource", &String::from_utf8_lossy(other.raw()), "allow-resource"))
                }
                _ => Ok(()),
            }
        }
        Some(_) => Ok(()),
    }
}

/// The empty result of a listing in which nothing could be shown.
fn closed_listing(policy: &Policy, request: &Request) -> Option<serde_json::Value> {
    let is_closed = match request.method.known? {
        Known::ListPrompts => policy.filters_prompts() && policy.allow_prompts.is_empty(),
        Known::ListResources | Known::ListTemplates => {
            policy.filters_resources() && policy.allow_resources.is_empty()
        }
        _ => false,
    };
    let (entries, _) = request.method.listing().filter(|_| is_closed)?;
    Some(match request.stateless {
        true => json!({ entries: [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }),
        false => json!({ entries: [] }),
    })
}
