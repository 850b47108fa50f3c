//! With no rules: everything passes as it came, and is only followed for the record.

use bytes::Bytes;

use super::Guest;
use super::output::{Response, unreadable};
use super::requests::Pending;
use crate::context::Context;
use crate::framing::Frame;
use crate::json::{Dialect, Document, Kind, Value};
use crate::message::{Envelope, Id, Known, Request, Shape};
use crate::record::{Message, Side, Stream, Verdict};

/// Nothing is refused here, so past this many requests in flight the rest go unfollowed.
const MAX_FOLLOWED: usize = 1 << 16;

impl Guest {
    pub(super) fn watch(&mut self, cx: &mut Context, from: Side, line: Bytes) {
        let document = Document::parse(&line, Dialect::Lenient).ok();
        let Some(root) = document.as_ref().map(Document::root) else {
            return self.watch_other(cx, from, line.clone());
        };
        let envelope = Envelope::read(root);
        if let Some(shape) = envelope.shape() {
            self.send(cx, from.other(), None, line.clone());
            return self.follow(cx, from, line.clone(), &envelope, shape);
        }
        if !is_batch(root) {
            return self.watch_other(cx, from, line.clone());
        }
        self.send(cx, from.other(), None, line.clone());
        for member in root.items().map(|member| line.slice(member.span())) {
            let Ok(document) = Document::parse(&member, Dialect::Lenient) else { continue };
            let envelope = Envelope::read(document.root());
            if let Some(shape) = envelope.shape() {
                self.follow(cx, from, member.clone(), &envelope, shape);
            }
        }
    }

    /// A client may send what it likes, but its own input must hold nothing but messages.
    fn watch_other(&mut self, cx: &mut Context, from: Side, line: Bytes) {
        if from == Side::Server {
            return self.log_output(cx, Stream::Stdout, Frame::Line(line));
        }
        self.send(cx, Side::Server, None, line.clone());
        if !line.trim_ascii().is_empty() {
            self.note(cx, unreadable(from, None, line, Verdict::Forwarded));
        }
    }

    fn follow(&mut self, cx: &mut Context, from: Side, line: Bytes, envelope: &Envelope<'_>, shape: Shape) {
        match shape {
            Shape::Request(id, method) => {
                let request = Request::new(id, method, envelope.params, line);
                let requests = self.requests_of(from);
                if let Some(id) = request.id.clone().filter(|_| requests.count() < MAX_FOLLOWED) {
                    requests.insert(id, Pending::new(&request, cx.now.steady));
                } else if let Some(id) = cancelled_id(&request, envelope.params) {
                    requests.cancel(&id);
                }
                let counted = from == Side::Client && request.method.is(Known::CallTool);
                cx.totals.calls += u64::from(counted);
                self.note(cx, Message { counted, ..request.into_record(from, Verdict::Forwarded) });
            }
            Shape::Response(id) => {
                let requests = self.requests_of(from.other());
                let id = id.map(|id| requests.meant_by(id));
                let request = id.as_ref().and_then(|id| requests.take(id));
                let listing = request.as_ref().and_then(|request| request.method.listing());
                let listed = listing.and_then(|(key, _)| Some(envelope.result?.get(key)?.items().count()));
                let (id, request, outcome) = (id.as_ref(), request.as_ref(), envelope.outcome());
                self.note_response(
                    cx,
                    Response { from, id, request, line, outcome, listed },
                    Verdict::Forwarded,
                );
            }
        }
    }
}

/// Whether `root` is a list with a message in it.
pub(super) fn is_batch(root: Value<'_>) -> bool {
    root.kind() == Kind::Array && root.items().any(|member| Envelope::read(member).shape().is_some())
}

/// The request that `notification` cancels, if that is what it does.
pub(super) fn cancelled_id(notification: &Request, params: Option<Value<'_>>) -> Option<Id> {
    Id::read(params.filter(|_| notification.method.is(Known::Cancelled))?.get("requestId")?)
}
