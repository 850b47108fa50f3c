//! Judging what a server sends.

use bytes::Bytes;

use super::calls::Awaits;
use super::catalog::Progress;
use super::rounds::Round;
use super::{Context, Firewall, marker, resources, tasks};
use crate::action::{Action, Label};
use crate::output::{Response, request_record, response_label};
use crate::record::{Message, Outcome, Verdict};
use crate::redact::Coverage;
use crate::refusal::{Refusal, Withheld};
use crate::upstream::{MAX_REQUESTS, Pending};
use crate::wire::json::{Dialect, Document, Edits, Value};
use crate::wire::message::{Envelope, Known, Method, Request, Shape};
use crate::wire::{Id, PartialEnvelope, Side};

/// A server's line, read.
struct Incoming<'a> {
    line: &'a Bytes,
    document: &'a Document<'a>,
    envelope: Envelope<'a>,
}

impl Firewall {
    pub(super) fn server_line(&mut self, cx: &mut Context<'_>, line: &Bytes) {
        let Ok(document) = Document::parse(line, Dialect::Lenient) else {
            return self.strays.server_line(cx, line);
        };
        let root = document.root();
        // Each member of a batch becomes an action and a record at once, with no pause for a slow reader.
        if !Envelope::is_batch(root) || root.items().nth(MAX_REQUESTS).is_some() {
            return self.server_message(cx, line, &document);
        }
        for member in root.items() {
            let line = cx.out.track([member.raw(), b"\n"].concat().into());
            if let Ok(document) = Document::parse(&line, Dialect::Lenient) {
                self.server_message(cx, &line, &document);
            }
        }
    }

    fn server_message(&mut self, cx: &mut Context<'_>, line: &Bytes, document: &Document<'_>) {
        let envelope = Envelope::read(document.root());
        let incoming = Incoming { line, document, envelope };
        // A line that clients would read in two ways cannot be judged for both.
        match envelope.shape().filter(|_| envelope.imitated.is_none() && !envelope.is_mixed()) {
            Some(Shape::Request(id, method)) => {
                self.server_request(cx, Request::new(id, method, envelope.params, line.clone()), &incoming);
            }
            Some(Shape::Response(id)) => self.server_response(cx, id, &incoming),
            None => self.strays.server_line(cx, line),
        }
    }

    pub(super) fn server_line_too_large(
        &mut self,
        cx: &mut Context<'_>,
        seen: &PartialEnvelope,
        refusal: &Refusal,
    ) {
        if let Some(id) = seen.id.as_ref().filter(|_| seen.has_method) {
            cx.answer_with_error(Side::Server, Some(id), None, refusal);
        }
        if let Some(id) = seen.may_answer() {
            self.fail_answered(cx, &cx.upstream.pending.meant_by(id), refusal);
        }
    }

    /// Fails a request whose answer cannot be passed on.
    pub(super) fn fail_answered(&mut self, cx: &mut Context<'_>, id: &Id, refusal: &Refusal) {
        if cx.out.own_call(id).is_some() {
            self.own_response(cx, id, Err(refusal.code()));
        } else if let Some(pending) = cx.upstream.pending.take(id) {
            cx.fail(Side::Client, id, &pending, refusal);
        }
    }

    fn server_request(&mut self, cx: &mut Context<'_>, request: Request, incoming: &Incoming<'_>) {
        let params = incoming.envelope.params;
        if let Err(refusal) = self.check_server_request(cx, &request, params) {
            return cx.refuse(Side::Server, request, None, &refusal);
        }
        let mut edits = Edits::default();
        match (request.method.known, params) {
            (Some(Known::ListChanged(list)), _) => self.catalogs.list_changed(list),
            (Some(Known::TaskStatus), Some(state)) => {
                let (asked, _) = withhold_input_requests(cx, state, &mut edits);
                cx.access.tasks.update(cx.out.now(), state, asked);
            }
            (Some(Known::Acknowledged), Some(params))
                if cx.upstream.session.take_acknowledgement(&mut cx.out, params) =>
            {
                return cx.out.record_message(request_record(Side::Server, request, None, Verdict::Own));
            }
            _ => {}
        }
        let asked = cx.out.ask(&request, None);
        let (mut label, mut call) = (Label::Other, None);
        if let Some(id) = request.id.clone() {
            let shown_as = self.shown_as(&id);
            let original_id = (shown_as != id).then_some(id);
            if original_id.is_some() {
                incoming.envelope.replace_id(Some(&shown_as), &mut edits);
            }
            (label, call) = (Label::Request(shown_as.clone(), asked.call), Some(asked.call));
            let mut pending = Pending::new(asked);
            pending.original_id = original_id;
            self.shown.insert(shown_as, pending);
            self.has_asked = true;
        } else if let Some(id) = request.cancelled_id(params) {
            // A stateless server cancels only to end a listen, which is the client's request.
            let is_listen = cx.upstream.pending.get(&id).is_some_and(|pending| pending.is(Known::Listen));
            let shown_as = self.shown_as(&id);
            let shown = self.shown.take(&shown_as);
            if shown.as_ref().is_some_and(|shown| shown.original_id.is_some())
                && let Some(named) = params.and_then(|params| params.get("requestId"))
            {
                edits.replace(named.span(), shown_as.to_string());
            }
            let cancelled = shown.or_else(|| is_listen.then(|| cx.upstream.pending.take(&id))?);
            call = cancelled.map(|cancelled| cancelled.asked.call);
        }
        let delivered = deliver(cx, incoming, edits, label, &request.method.name);
        delivered.record(cx, request_record(Side::Server, request, call, Verdict::Forwarded));
    }

    /// The rule for each method that a server may send.
    fn check_server_request(
        &self,
        cx: &Context<'_>,
        request: &Request,
        params: Option<Value<'_>>,
    ) -> Result<(), Refusal> {
        if let Some(withheld) = withheld_by(cx, &request.method) {
            return Err(Refusal::Withheld(withheld));
        }
        match request.method.known {
            Some(Known::ResourceUpdated) => {
                let uri = params.and_then(|params| params.get("uri")?.as_str());
                cx.rules.check_resource(&uri.unwrap_or_default())?;
            }
            Some(Known::TaskStatus) => cx.check_task(&params.and_then(tasks::task_id).unwrap_or_default())?,
            _ => {}
        }
        match &request.id {
            None => Ok(()),
            // Under one of our ids, the user's yes to the server would be taken as a yes to a call.
            Some(id) if cx.out.own_call(id).is_some() || self.shown.get(&self.shown_as(id)).is_some() => {
                Err(Refusal::IdInUse)
            }
            Some(_) if !cx.can_client_answer => Err(Refusal::Gone("the client has closed its end".into())),
            Some(_) if self.shown.count() >= MAX_REQUESTS => Err(Refusal::Busy),
            Some(_) => Ok(()),
        }
    }

    fn server_response(&mut self, cx: &mut Context<'_>, written: Option<Id>, incoming: &Incoming<'_>) {
        let (result, outcome) = (incoming.envelope.result, incoming.envelope.outcome());
        let pending = &mut cx.upstream.pending;
        let id = written.as_ref().map(|id| pending.meant_by(id));
        let (is_mended, id) = (id != written, id.as_ref());
        let is_misplaced =
            id.zip(result).is_some_and(|(id, result)| pending.is_misplaced(id, is_mended, result));
        let request = id.and_then(|id| pending.take(id));
        self.strays.answered(id);
        let asked = request.as_ref().map(|request| &request.asked);
        let mut response =
            Response { from: Side::Server, id, asked, line: incoming.line.clone(), outcome, listed: None };

        let Some((id, request)) = id.zip(request.as_ref()) else {
            let own = id.filter(|id| cx.out.own_call(id).is_some());
            let verdict = match own {
                Some(_) => Verdict::Own,
                None if id.is_none() && result.is_none() => {
                    let delivered = deliver(cx, incoming, Edits::default(), Label::Other, "");
                    return delivered.record(cx, cx.out.response_record(response, Verdict::Forwarded));
                }
                None => Refusal::Unasked.verdict(),
            };
            cx.out.record_response(response, verdict);
            if let Some(id) = own {
                let answer = if let Outcome::Error(code) = outcome { Err(code) } else { result.ok_or(0) };
                self.own_response(cx, id, answer);
            }
            return;
        };
        let mut edits = Edits::default();
        if is_mended {
            incoming.envelope.replace_id(Some(id), &mut edits);
        }
        let judged = match result {
            Some(_) if is_misplaced => Err(Refusal::Unreadable),
            Some(result) => self.judge_result(cx, request, result, &mut edits),
            None => Ok(None),
        };
        if request.is(Known::TaskResult) || request.is(Known::CancelTask) {
            cx.access.tasks.finish(request.subject());
        }
        match judged {
            Ok(listed) => {
                response.listed = listed;
                super::denial::explain(cx, &incoming.envelope, &mut edits);
                let label = response_label(Some(id), asked);
                let delivered = deliver(cx, incoming, edits, label, &request.asked.method.name);
                // A log's own rules do not know the secrets that were put back, which an answer may quote.
                if request.has_secrets {
                    response.line = delivered.line.clone();
                }
                let record = cx.out.response_record(response, Verdict::Forwarded);
                let record = cx.access.tasks.attribute(&request.asked, record);
                delivered.record(cx, record);
            }
            Err(refusal) => {
                cx.out.record_response(response, refusal.verdict());
                cx.fail(Side::Client, id, request, &refusal);
            }
        }
    }

    /// Takes out of a result what the rules hide, and notes what it leaves open: another round, a task, or state to
    /// restore after a loss. Gives how many entries are left of a listing.
    fn judge_result(
        &mut self,
        cx: &mut Context<'_>,
        request: &Pending,
        result: Value<'_>,
        edits: &mut Edits,
    ) -> Result<Option<usize>, Refusal> {
        let (now, method) = (cx.out.now(), &request.asked.method);
        cx.upstream.session.remember(request, result);
        let listed = self.catalogs.filter_result(cx, request, result, edits)?;
        let (asked, withheld) = withhold_input_requests(cx, result, edits);
        if method.is_about_a_task() {
            // Again, since the rules may have been replaced while the server worked.
            cx.check_task(request.subject())?;
            cx.access.tasks.update(now, result, asked);
        } else if result.get("resultType").is_some_and(|kind| kind.is("input_required")) {
            if let Some(withheld) = withheld.filter(|_| asked.is_empty()) {
                return Err(Refusal::Withheld(withheld));
            }
            if let Some(digest) = request.digest.filter(|_| !request.cancelled) {
                let state = result.get("requestState").and_then(Value::as_str);
                let round = Round { call: request.asked.call, number: request.round + 1, asked };
                self.calls.rounds.expect(now, method, digest, state.as_deref(), round);
            }
        } else if method.is(Known::CallTool) {
            cx.access.tasks.start(now, &request.asked, result, asked, !request.cancelled);
        }
        Ok(listed)
    }

    /// `answer` is a result, or an error's code.
    fn own_response(&mut self, cx: &mut Context<'_>, id: &Id, answer: Result<Value<'_>, i64>) {
        let Some((list, progress)) = self.catalogs.take_page(cx, id, answer.ok()) else {
            return cx.upstream.handshake_answered(&mut cx.out, id, answer);
        };
        let is_waiting = |awaits: &Awaits| *awaits == Awaits::Listing(list);
        match progress {
            Progress::Ask(request) => cx.forward(request),
            Progress::Done => {
                self.calls.reconsider(cx, &mut self.catalogs, |_, awaits, _| is_waiting(awaits))
            }
            Progress::Failed(refusal) => self.calls.refuse_where(cx, is_waiting, &refusal),
        }
    }
}

/// What was done with a message, and what the client got.
struct Delivered {
    verdict: Verdict,
    line: Bytes,
    /// See [`Message::cleared_by`].
    cleared_by: Option<Coverage>,
}

impl Delivered {
    /// Records `message` with what became of it.
    fn record(self, cx: &mut Context<'_>, message: Message) {
        let Self { verdict, line, cleared_by } = self;
        let delivered = (line.as_ptr() != message.payload.as_ptr()).then_some(line);
        cx.out.record_message(Message { verdict, delivered, cleared_by, ..message });
    }
}

/// Sends a message to the client, edited and then redacted.
fn deliver(
    cx: &mut Context<'_>,
    incoming: &Incoming<'_>,
    mut edits: Edits,
    label: Label,
    method: &str,
) -> Delivered {
    resources::hide_embedded(cx.rules, incoming.document.root(), &mut edits);
    let is_edited = !edits.is_empty();
    let line = if is_edited { cx.out.track(edits.apply_to(incoming.line)) } else { incoming.line.clone() };
    let (restored, uris) = (&cx.access.originals.restored, &mut cx.access.uris);
    let mut cleared_by = None;
    let redacted = match &cx.rules.redactor {
        None => None,
        Some(redactor) if !is_edited => {
            let mut redactor = redactor.lock();
            let redacted = redactor.redact_message_with(incoming.document, method, restored, uris);
            cleared_by = redactor.cleared_by();
            redacted
        }
        Some(redactor) => match Document::parse(&line, Dialect::Lenient) {
            Ok(edited) => redactor.lock().redact_message_with(&edited, method, restored, uris),
            Err(_) => {
                return Delivered { verdict: Refusal::Unreadable.verdict(), line: Bytes::new(), cleared_by };
            }
        },
    };
    let Some(redacted) = redacted else {
        cx.forward(cx.out.outgoing(Side::Client, label, line.clone()));
        return Delivered { verdict: Verdict::Forwarded, line, cleared_by };
    };
    // Fresh tags would make each listing seem to have changed.
    let has_tags = !cx.rules.restore_in.is_empty() && !method.ends_with("/list");
    let bytes =
        if has_tags { cx.access.originals.tag(&mut cx.out, &line, &redacted) } else { redacted.bytes };
    let line = cx.out.track(marker::drop_redacted_defaults(bytes).into());
    cx.out.send_to_client(Action::Redact, cx.out.outgoing(Side::Client, label, line.clone()));
    Delivered { verdict: Verdict::Redacted(redacted.findings), line, cleared_by }
}

fn withheld_by(cx: &Context<'_>, method: &Method) -> Option<Withheld> {
    let wanted = match method.known? {
        Known::ListRoots => Withheld::Roots,
        Known::CreateMessage => Withheld::Sampling,
        _ => return None,
    };
    cx.withholds(wanted).then_some(wanted)
}

/// Takes out of `holder`'s `inputRequests` what the server may not ask for. Gives the keys that are
/// left, and something that was taken out.
fn withhold_input_requests(
    cx: &Context<'_>,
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
