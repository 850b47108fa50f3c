//! A request or notification, apart from the document that it was read from.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Id, Known, MAX_NAME, Method};
use crate::wire::json::Value;

// From 2026-07-28 the protocol is stateless: there is no handshake, and each request says these things in its `_meta`.
/// The key of the protocol revision in `_meta`.
pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The key of the client's capabilities in `_meta`.
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const META_CLIENT: &str = "io.modelcontextprotocol/clientInfo";
/// The key under which a notification names the `subscriptions/listen` that it answers.
pub const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// `None` for a notification.
    pub id: Option<Id>,
    pub method: Method,
    /// The name of the tool or prompt, the resource's URI or the task's id.
    pub subject: Option<Arc<str>>,
    /// The protocol revision, which only a stateless request states.
    pub revision: Option<Arc<str>>,
    pub line: Bytes,
    /// Where in `line` a call's `arguments` stand, or any other method's `params`.
    pub arguments: Option<Range<usize>>,
}

impl Request {
    /// `params` must have been read from `line`.
    pub fn new(id: Option<Id>, method: Method, params: Option<Value<'_>>, line: Bytes) -> Self {
        let (is_call, subject_key) = (method.is(Known::CallTool), method.subject_key());
        let arguments = params.filter(|_| !is_call).map(Value::span);
        let mut request = Self { id, method, subject: None, revision: None, line, arguments };
        for member in params.into_iter().flat_map(Value::members) {
            if subject_key.is_some_and(|key| member.key.is(key)) {
                request.subject = short_text(member.value);
            } else if is_call && member.key.is("arguments") {
                request.arguments = Some(member.value.span());
            } else if member.key.is("_meta") {
                request.revision =
                    member.value.get(META_VERSION).map(|text| short_text(text).unwrap_or_default());
            }
        }
        request
    }

    /// The subject, or nothing if it is missing or too long, which no rule allows by name.
    pub fn subject(&self) -> &str {
        self.subject.as_deref().unwrap_or_default()
    }

    pub fn is_stateless(&self) -> bool {
        self.revision.is_some()
    }

    /// The arguments as JSON.
    pub fn arguments(&self) -> Bytes {
        self.arguments.clone().map_or(Bytes::from_static(b"{}"), |span| self.line.slice(span))
    }

    /// The id of the request that this notification cancels, if that is what it does.
    pub fn cancelled_id(&self, params: Option<Value<'_>>) -> Option<Id> {
        Id::read(params.filter(|_| self.method.is(Known::Cancelled))?.get("requestId")?)
    }
}

/// A string that is short enough to be kept after its message is gone.
pub(crate) fn short_text(value: Value<'_>) -> Option<Arc<str>> {
    (value.raw().len() <= MAX_NAME).then(|| value.as_str())?.map(Arc::from)
}
