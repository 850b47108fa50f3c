//! Judging what a server sends.

use bytes::Bytes;

use super::output::{Response, unreadable};
use super::requests::Pending;
use super::rounds::Question;
use super::watch::{cancelled_id, is_batch};
use super::{Guest, MAX_HELD_REQUESTS};
use crate::context::Context;
use crate::engine::Role;
use crate::event::Action;
use crate::framing::Frame;
use crate::json::{Dialect, Document, Edits, Value};
use crate::message::{Envelope, Glimpse, Id, Known, Method, Request, Shape};
use crate::record::{Message, Outcome, Side, Stream, Verdict};
use crate::refusal::{Refusal, Withheld};

/// A server's line, read.
struct Incoming<'a> {
    line: &'a Bytes,
    document: &'a Document<'a>,
    envelope: Envelope<'a>,
}

impl Guest {
    pub(super) fn server_frame(&mut self, cx: &mut Context, frame: Frame) {
        match frame {
            Frame::TooLarge { size, glimpse } => {
                let refusal = Refusal::TooLarge { size, limit: self.server_lines.limit() };
                let record = unreadable(Side::Server, glimpse.id.as_ref(), Bytes::new(), refusal.verdict());
                self.note(cx, Message { size, ..record });
                if let Some(id) = glimpse.id.as_ref().filter(|_| glimpse.has_method) {
                    self.answer_with_error(cx, Side::Server, Some(id), None, &refusal);
                }
                self.fail_answered(cx, &glimpse, &refusal);
            }
            Frame::Line(line) if !cx.guarded => self.watch(cx, Side::Server, line),
            Frame::Line(line) => self.server_line(cx, &line, true),
        }
    }

    fn server_line(&mut self, cx: &mut Context, line: &Bytes, may_be_batch: bool) {
        let Ok(document) = Document::parse(line, Dialect::Lenient) else { return self.stray_line(cx, line) };
        let root = document.root();
        if may_be_batch && is_batch(root) {
            // Each member becomes an action and a record at once, with no pause for a slow reader.
            if root.items().nth(MAX_HELD_REQUESTS).is_some() {
                return self.stray_line(cx, line);
            }
            let lines = root.items().map(|member| Bytes::from([member.raw(), b"\n"].concat()));
            return lines.for_each(|line| self.server_line(cx, &line, false));
        }
        let envelope = Envelope::read(root);
        let incoming = Incoming { line, document: &document, envelope };
        // A line that clients would read in two ways cannot be judged for both.
        match envelope.shape().filter(|_| envelope.imitated.is_none() && !envelope.is_mixed()) {
            Some(Shape::Request(id, method)) => {
                self.server_request(cx, Request::new(id, method, envelope.params, line.clone()), &incoming);
            }
            Some(Shape::Response(id)) => self.server_response(cx, id, &incoming),
            None => self.stray_line(cx, line),
        }
    }

    fn stray_line(&mut self, cx: &mut Context, line: &Bytes) {
        self.log_output(cx, Stream::Stdout, Frame::Line(line.clone()));
        self.fail_answered(cx, &Glimpse::of_stray(line), &Refusal::Unreadable);
    }

    /// Fails the request that a line which cannot be passed on seems to answer.
    fn fail_answered(&mut self, cx: &mut Context, glimpse: &Glimpse, refusal: &Refusal) {
        let Some(id) = glimpse.may_answer() else { return };
        let id = &self.client_requests.meant_by(id.clone());
        if cx.is_own(id) {
            self.own_response(cx, id, Err(refusal.code()));
        } else if let Some(pending) = self.client_requests.take(id) {
            self.fail(cx, Side::Client, id, &pending, refusal);
        }
    }

    fn server_request(&mut self, cx: &mut Context, request: Request, incoming: &Incoming<'_>) {
        let params = incoming.envelope.params;
        if let Err(refusal) = self.check_server_request(cx, &request, &incoming.envelope) {
            return self.refuse(cx, Side::Server, request, &refusal);
        }
        let mut edits = Edits::default();
        match (request.method.known, params) {
            (Some(Known::ToolsChanged), _) => self.catalog.invalidate(),
            (Some(Known::TaskStatus | Known::TaskChanged), Some(state)) => {
                let (asked, _) = withhold_input_requests(cx, state, &mut edits);
                self.tasks.update(cx.now.steady, state, asked);
            }
            (Some(Known::Acknowledged), Some(params)) if self.listen_acknowledged_again(cx, params) => {
                return self.note(cx, request.into_record(Side::Server, Verdict::Own));
            }
            _ => {}
        }
        if let Some(id) = &request.id {
            self.server_requests.insert(id.clone(), Pending::new(&request, cx.now.steady));
        } else if let Some(id) = cancelled_id(&request, params) {
            // A stateless server cancels only to end a listen, which is the client's request.
            if self.server_requests.take(&id).is_none() {
                self.client_requests.end_listen(&id);
            }
        }
        let verdict = self.deliver(cx, incoming, edits, &request.method.name);
        self.note(cx, request.into_record(Side::Server, verdict));
    }

    fn check_server_request(
        &self,
        cx: &Context,
        request: &Request,
        envelope: &Envelope<'_>,
    ) -> Result<(), Refusal> {
        if let Some(withheld) = withheld_by(cx, &request.method) {
            return Err(Refusal::Withheld(withheld));
        }
        if request.method.is(Known::ResourceUpdated) {
            let uri = envelope.params.and_then(|params| params.get("uri")?.as_str());
            cx.policy.check_resource(&uri.unwrap_or_default())?;
        }
        match &request.id {
            None => Ok(()),
            // Under one of our ids, the user's yes to the server would be taken as a yes to a call.
            Some(id) if cx.is_own(id) || self.server_requests.contains(id) => Err(Refusal::IdInUse),
            Some(_) if !self.client.can_answer() => {
                Err(Refusal::Gone("the client has closed its end".into()))
            }
            Some(_) if self.server_requests.count() >= MAX_HELD_REQUESTS => Err(Refusal::Busy),
            Some(_) => Ok(()),
        }
    }

    fn server_response(&mut self, cx: &mut Context, id: Option<Id>, incoming: &Incoming<'_>) {
        let (result, outcome) = (incoming.envelope.result, incoming.envelope.outcome());
        let id = id.map(|id| self.client_requests.meant_by(id));
        let request = id.as_ref().and_then(|id| self.client_requests.take(id));
        let mut response = Response {
            from: Side::Server,
            id: id.as_ref(),
            request: request.as_ref(),
            line: incoming.line.clone(),
            outcome,
            listed: None,
        };
        let Some((id, request)) = id.as_ref().zip(request.as_ref()) else {
            let own = id.as_ref().filter(|id| cx.is_own(id));
            let verdict = match own {
                Some(_) => Verdict::Own,
                None if id.is_none() && result.is_none() => self.deliver(cx, incoming, Edits::default(), ""),
                None => Refusal::Unasked.verdict(),
            };
            self.note_response(cx, response, verdict);
            if let Some(id) = own {
                let answer = if let Outcome::Error(code) = outcome { Err(code) } else { result.ok_or(0) };
                self.own_response(cx, id, answer);
            }
            return;
        };
        let mut edits = Edits::default();
        if let Some(result) = result {
            response.listed = self.filter_listing(cx, &request.method, result, &mut edits);
            if let Err(refusal) = self.follow_result(cx, request, result, &mut edits) {
                self.note_response(cx, response, refusal.verdict());
                return self.fail(cx, Side::Client, id, request, &refusal);
            }
        }
        if matches!(request.method.known, Some(Known::TaskResult | Known::CancelTask))
            && let Some(Ok(document)) =
                request.line.as_ref().map(|line| Document::parse(line, Dialect::Lenient))
            && let Some(params) = document.root().get("params")
        {
            self.tasks.finish(params);
        }
        let verdict = self.deliver(cx, incoming, edits, &request.method.name);
        self.note_response(cx, response, verdict);
    }

    /// Notes what a result leaves open: another round, a task, or state to restore after a loss.
    fn follow_result(
        &mut self,
        cx: &mut Context,
        request: &Pending,
        result: Value<'_>,
        edits: &mut Edits,
    ) -> Result<(), Refusal> {
        let now = cx.now.steady;
        let (asked, withheld) = withhold_input_requests(cx, result, edits);
        if request.method.is_about_a_task() {
            self.tasks.update(now, result, asked);
            return Ok(());
        }
        let needs_input = || result.get("resultType").is_some_and(|kind| kind.is("input_required"));
        if let Some(withheld) = withheld.filter(|_| asked.is_empty() && needs_input()) {
            return Err(Refusal::Withheld(withheld));
        }
        match &request.line {
            Some(line) if cx.role == Role::Join => self.recovery.remember(&request.method, line, result),
            Some(line) if needs_input() => {
                let state = result.get("requestState").and_then(Value::as_str).map(Into::into);
                self.rounds.expect(now, request.method.known, line, request.round, Question { state, asked });
            }
            _ if request.method.is(Known::CallTool) && !request.cancelled => {
                self.tasks.start(now, result, asked)
            }
            _ => {}
        }
        Ok(())
    }

    /// `answer` is a result, or an error's code.
    fn own_response(&mut self, cx: &mut Context, id: &Id, answer: Result<Value<'_>, i64>) {
        if self.catalog.awaits(id) {
            self.take_page(cx, answer.ok());
        } else {
            self.handshake_answered(cx, id, answer.err());
        }
    }

    /// Sends a message to the client, edited and then redacted.
    fn deliver(&mut self, cx: &mut Context, incoming: &Incoming<'_>, edits: Edits, method: &str) -> Verdict {
        let is_edited = !edits.is_empty();
        let line = if is_edited { edits.apply(incoming.line).into() } else { incoming.line.clone() };
        let redacted = match &mut cx.policy.redactor {
            None => None,
            Some(redactor) if !is_edited => redactor.redact_message(incoming.document, method),
            Some(redactor) => match Document::parse(&line, Dialect::Lenient) {
                Ok(edited) => redactor.redact_message(&edited, method),
                Err(_) => return Refusal::Unreadable.verdict(),
            },
        };
        let Some(redacted) = redacted else {
            self.send(cx, Side::Client, None, line);
            return Verdict::Forwarded;
        };
        if self.is_writable(Side::Client) {
            cx.act(Action::Redact { guest: self.id, bytes: redacted.bytes.into() });
        }
        cx.totals.redactions += redacted.findings.values().map(|&count| u64::from(count)).sum::<u64>();
        Verdict::Redacted(redacted.findings)
    }
}

fn withheld_by(cx: &Context, method: &Method) -> Option<Withheld> {
    let wanted = match method.known? {
        Known::ListRoots => Withheld::Roots,
        Known::CreateMessage => Withheld::Sampling,
        _ => return None,
    };
    cx.withheld().contains(&wanted).then_some(wanted)
}

/// Takes out of `holder`'s `inputRequests` what the server may not ask for. Gives the keys that are
/// left, and something that was taken out.
fn withhold_input_requests(
    cx: &Context,
    holder: Value<'_>,
    edits: &mut Edits,
) -> (Vec<String>, Option<Withheld>) {
    let (mut asked, mut taken) = (Vec::new(), None);
    if let Some(requests) = holder.get("inputRequests") {
        edits.retain_members(requests, |request| {
            let method = request.value.get("method").and_then(Value::as_str);
            let withheld = method.and_then(|method| withheld_by(cx, &Method::new(&method)));
            asked.extend(request.key.as_str().filter(|_| withheld.is_none()).map(Into::into));
            taken = taken.or(withheld);
            withheld.is_none()
        });
    }
    (asked, taken)
}
