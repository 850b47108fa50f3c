//! With no rules: everything passes as it came, and is only followed for the record.

use bytes::Bytes;

use super::Context;
use super::stray::Strays;
use crate::action::Label;
use crate::output::{Response, request_label, request_record, response_label, unreadable_record};
use crate::record::{Message, Verdict};
use crate::upstream::{Pending, Requests};
use crate::wire::Side;
use crate::wire::json::{Dialect, Document, Edits};
use crate::wire::message::{Envelope, Known, Request, Shape};

/// Nothing is refused here, so past this many requests in flight the rest go unfollowed.
const MAX_FOLLOWED: usize = 1 << 16;

/// `shown` holds the server's requests.
pub(super) fn pass(cx: &mut Context<'_>, shown: &mut Requests, strays: &mut Strays, from: Side, line: Bytes) {
    let document = Document::parse(&line, Dialect::Lenient).ok();
    let root = document.as_ref().map(Document::root);
    let (envelope, mut edits) = (root.map(Envelope::read).unwrap_or_default(), Edits::default());
    let mut follower = Follower { cx, shown, strays, from };
    let label = if let Some(shape) = envelope.shape() {
        let label = follower.follow(&line, &envelope, shape, &mut edits);
        if from == Side::Server {
            super::denial::explain(cx, &envelope, &mut edits);
        }
        label
    } else if let Some(batch) = root.filter(|&root| Envelope::is_batch(root)) {
        for member in batch.items().map(|member| line.slice(member.span())) {
            let Ok(document) = Document::parse(&member, Dialect::Lenient) else { continue };
            let envelope = Envelope::read(document.root());
            envelope.shape().map(|shape| follower.follow(&member, &envelope, shape, &mut Edits::default()));
        }
        Label::Other
    } else if from == Side::Server {
        // A client may send what it likes, but its own input must hold nothing but messages.
        return strays.server_line(cx, &line);
    } else {
        if !line.trim_ascii().is_empty() {
            cx.out.record_message(unreadable_record(from, None, line.clone(), Verdict::Forwarded));
        }
        Label::Other
    };
    cx.forward(cx.out.outgoing(from.other(), label, edits.apply_to(&line)));
}

struct Follower<'a, 'b> {
    cx: &'a mut Context<'b>,
    shown: &'a mut Requests,
    strays: &'a mut Strays,
    from: Side,
}

impl Follower<'_, '_> {
    /// Records one message. The only edit is to an id that its receiver would not recognise.
    fn follow(&mut self, line: &Bytes, envelope: &Envelope<'_>, shape: Shape, edits: &mut Edits) -> Label {
        let (from, out) = (self.from, &mut self.cx.out);
        let asker = if matches!(shape, Shape::Request(..)) { from } else { from.other() };
        let requests = if asker == Side::Client { &mut self.cx.upstream.pending } else { &mut *self.shown };
        match shape {
            Shape::Request(id, method) => {
                let request = Request::new(id, method, envelope.params, line.clone());
                let asked = out.ask(&request, None);
                let (label, mut call) =
                    (request_label(&request, &asked), request.id.as_ref().map(|_| asked.call));
                if let Some(id) = request.id.clone().filter(|_| requests.count() < MAX_FOLLOWED) {
                    requests.insert(id, Pending::new(asked));
                } else if let Some(id) = request.cancelled_id(envelope.params) {
                    call = requests.cancel(&id);
                }
                let counted = from == Side::Client && request.method.is(Known::CallTool);
                out.record_message(Message {
                    counted,
                    ..request_record(from, request, call, Verdict::Forwarded)
                });
                label
            }
            Shape::Response(written) => {
                let id = written.as_ref().map(|id| requests.meant_by(id));
                if id != written {
                    envelope.replace_id(id.as_ref(), edits);
                }
                if from == Side::Server {
                    self.strays.answered(id.as_ref());
                }
                let asked = id.as_ref().and_then(|id| requests.take(id)).map(|pending| pending.asked);
                let list = asked.as_ref().and_then(|asked| asked.method.list());
                let listed = list.and_then(|list| Some(envelope.result?.get(list.key())?.items().count()));
                let (id, asked, outcome) = (id.as_ref(), asked.as_ref(), envelope.outcome());
                let response = Response { from, id, asked, line: line.clone(), outcome, listed };
                let mut record = out.response_record(response, Verdict::Forwarded);
                if let Some(asked) = asked.filter(|_| from == Side::Server) {
                    let tasks = &mut self.cx.access.tasks;
                    match envelope.result.filter(|_| asked.method.is(Known::CallTool)) {
                        Some(result) => tasks.start(out.now(), asked, result, Vec::new(), false),
                        None => record = tasks.attribute(asked, record),
                    }
                }
                out.record_message(record);
                response_label(id, asked)
            }
        }
    }
}
