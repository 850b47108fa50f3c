//! JSON-RPC messages as lines, with the few members that HTTP routes them by.

use bytes::Bytes;
use mcpwire_engine::wire::json::{Dialect, Document, Edits, JsonError, Kind, Value};
use mcpwire_engine::wire::{Id, META_VERSION};

pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const CANCELLED: &str = "notifications/cancelled";
pub(crate) const CALL_TOOL: &str = "tools/call";
pub(crate) const LIST_TOOLS: &str = "tools/list";
pub(crate) const LISTEN: &str = "subscriptions/listen";
/// Where a cancellation names its request.
pub(crate) const CANCELLED_ID: &[&str] = &["params", "requestId"];

/// A short message takes many times its size once it is read, so the limit on a body is not enough.
const MAX_BATCH: usize = 1024;

/// One message.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    /// All of it, with a line feed at its end and nowhere else.
    pub line: Bytes,
    pub id: Option<Id>,
    /// `None` for a response.
    pub method: Option<String>,
    /// The name of the tool or prompt, the resource's URI or the task's id.
    pub subject: Option<String>,
    /// The protocol revision, which only a stateless message states.
    pub revision: Option<String>,
    pub error_code: Option<i64>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("not a JSON-RPC message")]
    NoMessage,
    #[error("a batch of more than {MAX_BATCH} messages")]
    LongBatch,
}

impl Message {
    /// The message in an HTTP body or an event, or those of a batch.
    pub fn read_body(mut body: Vec<u8>) -> Result<Vec<Self>, ReadError> {
        if body.starts_with("\u{feff}".as_bytes()) {
            body.drain(..3);
        }
        body.truncate(body.trim_ascii_end().len());
        if memchr::memchr2(b'\n', b'\r', &body).is_some() {
            body = Document::parse(&body, Dialect::Lenient)?.compact().into_owned();
        }
        body.push(b'\n');
        Self::read_line(body.into())
    }

    /// The message in a line, or those of a batch.
    pub fn read_line(line: Bytes) -> Result<Vec<Self>, ReadError> {
        let document = Document::parse(&line, Dialect::Lenient)?;
        let root = document.root();
        if root.kind() != Kind::Array {
            return Ok(vec![Self::read(root, line.clone())?]);
        } else if root.items().nth(MAX_BATCH).is_some() {
            return Err(ReadError::LongBatch);
        }
        root.items().map(|item| Self::read(item, [item.raw(), b"\n"].concat().into())).collect()
    }

    /// A line that we composed.
    pub fn own(line: Bytes) -> Self {
        Self::read_line(line).ok().and_then(|mut one| one.pop()).expect("we compose valid messages")
    }

    fn read(root: Value<'_>, line: Bytes) -> Result<Self, ReadError> {
        let text = |value: Value<'_>| value.as_str().map(String::from);
        let (method, params) = (root.get("method").and_then(text), root.get("params"));
        let error = root.get("error").filter(|error| error.kind() == Kind::Object);
        if method.is_none() && error.or(root.get("result")).is_none() {
            return Err(ReadError::NoMessage);
        }
        let subject_key = match method.as_deref() {
            Some(CALL_TOOL | "prompts/get") => Some("name"),
            Some("resources/read" | "resources/subscribe" | "resources/unsubscribe") => Some("uri"),
            Some("tasks/get" | "tasks/update" | "tasks/cancel") => Some("taskId"),
            _ => None,
        };
        Ok(Self {
            id: root.get("id").and_then(Id::read),
            subject: params.zip(subject_key).and_then(|(params, key)| text(params.get(key)?)),
            revision: params.and_then(|params| text(params.at(&["_meta", META_VERSION])?)),
            error_code: error.map(|error| error.get("code").and_then(Value::as_f64).unwrap_or(0.0) as i64),
            method,
            line,
        })
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// Its id, if it is a request.
    pub fn request_id(&self) -> Option<&Id> {
        self.id.as_ref().filter(|_| self.method.is_some())
    }

    /// Its id, if it is a response.
    pub fn response_id(&self) -> Option<&Id> {
        self.id.as_ref().filter(|_| self.method.is_none())
    }

    /// Whether it is meant as a request, but with an id that no response could carry.
    pub fn has_unusable_id(&self) -> bool {
        let needs_id = self.method.as_ref().is_some_and(|method| !method.starts_with("notifications/"));
        needs_id && self.id.is_none() && self.find(|root| root.get("id").map(drop)).is_some()
    }

    /// Whether it is an error as JSON-RPC defines one. Gateways write `{"error": {...}}` too. A client would discard
    /// that, and go on waiting for its answer.
    pub fn is_whole_error(&self) -> bool {
        let is_whole = |root: Value<'_>| {
            let (code, text) = (root.at(&["error", "code"])?.as_f64()?, root.at(&["error", "message"])?);
            Some(root.get("jsonrpc")?.is("2.0") && code.fract() == 0.0 && text.as_str().is_some())
        };
        self.find(is_whole) == Some(true)
    }

    /// Its error as the response to request `id`, if it is a whole one.
    pub fn as_error_for(&self, id: &Id) -> Option<Self> {
        let error = self.json_at(&["error"]).filter(|_| self.is_whole_error())?;
        Some(Self::own(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n").into()))
    }

    /// The start of its error's message, or of the error itself if that has none.
    pub fn error_text(&self) -> String {
        let text = self.find(|root| root.at(&["error", "message"])?.as_str().map(String::from));
        crate::excerpt(text.or_else(|| self.json_at(&["error"])).unwrap_or_default().as_bytes())
    }

    /// What `read` finds in it.
    pub fn find<T>(&self, read: impl FnOnce(Value<'_>) -> Option<T>) -> Option<T> {
        read(Document::parse(&self.line, Dialect::Lenient).ok()?.root())
    }

    /// The id or token at these keys.
    pub fn id_at(&self, keys: &[&str]) -> Option<Id> {
        self.find(|root| Id::read(root.at(keys)?))
    }

    /// The JSON text at these keys.
    pub fn json_at(&self, keys: &[&str]) -> Option<String> {
        self.find(|root| Some(String::from_utf8_lossy(root.at(keys)?.raw()).into_owned()))
    }

    /// Makes the changes that `choose` asks for. Every other byte stays.
    pub fn edit(&mut self, choose: impl FnOnce(Value<'_>, &mut Edits)) {
        let mut edits = Edits::default();
        let Ok(document) = Document::parse(&self.line, Dialect::Lenient) else { return };
        choose(document.root(), &mut edits);
        if !edits.is_empty() {
            self.line = edits.apply(&self.line).into();
        }
    }

    /// Puts each id in the line, in the place of what stands at its keys, if anything does.
    pub fn replace_ids(&mut self, changes: &[(&[&str], &Id)]) {
        self.edit(|root, edits| {
            for (keys, id) in changes {
                root.at(keys).into_iter().for_each(|old| edits.replace(old.span(), id.to_string()));
            }
        });
    }

    /// All of it but the line feed.
    pub fn body(&self) -> Bytes {
        self.line.slice(..self.line.trim_ascii_end().len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_bounded() {
        let read =
            |count| Message::read_body(format!("[{}]", vec![r#"{"result":0}"#; count].join(",")).into());
        assert!(read(1024).is_ok() && read(1025).is_err());
    }
}
