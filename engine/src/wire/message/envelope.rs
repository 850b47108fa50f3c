//! The outermost members of a message.

use super::{Id, MAX_NAME, Method, folds_to};
use crate::wire::json::{Edits, Kind, Value};

const KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Envelope<'a> {
    pub version: Option<Value<'a>>,
    pub id: Option<Value<'a>>,
    pub method: Option<Value<'a>>,
    pub params: Option<Value<'a>>,
    pub result: Option<Value<'a>>,
    pub error: Option<Value<'a>>,
    /// A protocol key that some other key only case-folds to.
    pub imitated: Option<&'static str>,
}

/// What a message is.
#[derive(Debug)]
pub(crate) enum Shape {
    /// A request, or without an id a notification.
    Request(Option<Id>, Method),
    /// An error may lack its id.
    Response(Option<Id>),
}

/// How a request fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has a result.
    Ok,
    /// It has a result with `isError`, or one that tells of a task that failed.
    ToolError,
    /// It has a JSON-RPC error with this code.
    Error(i64),
}

impl<'a> Envelope<'a> {
    /// Whether `root` is a list with a message in it.
    pub fn is_batch(root: Value<'_>) -> bool {
        root.kind() == Kind::Array && root.items().any(|member| Envelope::read(member).shape().is_some())
    }

    pub fn read(message: Value<'a>) -> Self {
        let mut envelope = Self::default();
        for member in message.members() {
            let slot = match KEYS.iter().position(|key| member.key.is(key)) {
                Some(0) => &mut envelope.version,
                Some(1) => &mut envelope.id,
                Some(2) => &mut envelope.method,
                Some(3) => &mut envelope.params,
                Some(4) => &mut envelope.result,
                Some(_) => &mut envelope.error,
                None => {
                    let name = member.key.as_str().unwrap_or_default();
                    envelope.imitated =
                        envelope.imitated.or(KEYS.into_iter().find(|key| folds_to(&name, key)));
                    continue;
                }
            };
            *slot = Some(member.value);
        }
        envelope
    }

    /// What a lenient reader takes it for. `None` if it is no JSON-RPC message at all.
    pub fn shape(&self) -> Option<Shape> {
        if !self.version?.is("2.0") {
            return None;
        }
        let id = self.id.and_then(Id::read);
        // Servers that use one type for every message write the members that they lack as null.
        match self.method.filter(|method| method.kind() != Kind::Null) {
            Some(method) if method.raw().len() > MAX_NAME => None,
            Some(method) => Some(Shape::Request(id, Method::new(&method.as_str()?))),
            None => self.result.or(self.error).map(|_| Shape::Response(id)),
        }
    }

    /// Spells its id as `id` is spelled, if it is not already.
    pub fn replace_id(&self, id: Option<&Id>, edits: &mut Edits) {
        let is_same =
            |written: Value<'_>, id: &Id| Id::read(written).as_ref() == Some(id) && id.is_plain(written);
        if let Some((written, id)) = self.id.zip(id).filter(|&(written, id)| !is_same(written, id)) {
            edits.replace(written.span(), id.to_string());
        }
    }

    /// Whether one parser could take it for a request and another for a response.
    pub fn is_mixed(&self) -> bool {
        self.method.is_some() && self.result.or(self.error).is_some()
    }

    /// How the request that this answers fared.
    pub fn outcome(&self) -> Outcome {
        if let Some(error) = self.error.filter(|error| error.kind() != Kind::Null) {
            return Outcome::Error(error.get("code").and_then(Value::as_f64).unwrap_or(0.0) as i64);
        }
        let Some(result) = self.result else { return Outcome::Ok };
        let [is_error, task, task_id] = result.get_each(["isError", "task", "taskId"]);
        // A task's state is the result itself or its `task`, and may hold the tool's own result.
        let state = task.map_or(task_id.map(|_| result), |task| task.get("taskId").map(|_| task));
        match is_error.is_some_and(Value::is_true) || state.is_some_and(has_task_failed) {
            true => Outcome::ToolError,
            false => Outcome::Ok,
        }
    }
}

/// Whether a task's `state` says that it failed, or holds a result that does.
pub(crate) fn has_task_failed(state: Value<'_>) -> bool {
    state.get("status").is_some_and(|status| status.is("failed"))
        || state.at(&["result", "isError"]).is_some_and(Value::is_true)
}
