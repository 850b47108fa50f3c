//! A request or notification, apart from the document that it was read from.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Id, Known, MAX_NAME, Method};
use crate::json::Value;
use crate::record::{Message, MessageKind, Side, Verdict};

// The stateless era has no handshake: each request says these things in its `_meta`.
pub(crate) const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const META_CLIENT: &str = "io.modelcontextprotocol/clientInfo";
pub(crate) const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// `None` for a notification.
    pub id: Option<Id>,
    pub method: Method,
    pub tool: Option<Arc<str>>,
    pub line: Bytes,
    /// Where in `line` a call's `arguments` stand, or any other method's `params`.
    pub arguments: Option<Range<usize>>,
    /// Whether it is of the stateless era.
    pub stateless: bool,
}

impl Request {
    /// `params` must have been read from `line`.
    pub fn new(id: Option<Id>, method: Method, params: Option<Value<'_>>, line: Bytes) -> Self {
        let is_call = method.is(Known::CallTool);
        let mut request = Self { id, method, tool: None, line, arguments: None, stateless: false };
        request.arguments = params.filter(|_| !is_call).map(Value::span);
        for member in params.into_iter().flat_map(Value::members) {
            if is_call && member.key.is("name") {
                let name = Some(member.value).filter(|name| name.raw().len() <= MAX_NAME);
                request.tool = name.and_then(Value::as_str).map(Arc::from);
            } else if is_call && member.key.is("arguments") {
                request.arguments = Some(member.value.span());
            } else if member.key.is("_meta") {
                request.stateless = member.value.get(META_VERSION).is_some();
            }
        }
        request
    }

    /// The arguments as JSON.
    pub fn arguments(&self) -> Bytes {
        self.arguments.clone().map_or(Bytes::from_static(b"{}"), |span| self.line.slice(span))
    }

    pub fn into_record(self, from: Side, verdict: Verdict) -> Message {
        Message {
            from,
            kind: if self.id.is_some() { MessageKind::Request } else { MessageKind::Notification },
            id: self.id.map(|id| id.to_string()),
            method: Some(self.method.name),
            tool: self.tool,
            size: self.line.len(),
            payload: self.line,
            arguments: self.arguments,
            verdict,
            counted: false,
        }
    }
}
