//! Refusing a client message that two servers could read differently.

use super::{Envelope, Id, Known, MAX_NAME, META_CAPABILITIES, META_VERSION, Method, Shape, folds_to};
use crate::wire::json::{Kind, Value};

/// The members of `params` that some rule reads.
const PARAMS: [&str; 11] = [
    "name",
    "arguments",
    "uri",
    "ref",
    "_meta",
    "capabilities",
    "inputResponses",
    "requestState",
    "requestId",
    "notifications",
    "taskId",
];

/// The members that some rule reads inside those.
const NESTED: [(&str, &[&str]); 3] = [
    ("_meta", &[META_VERSION, META_CAPABILITIES]),
    ("ref", &["type", "name", "uri"]),
    ("notifications", &["resourceSubscriptions"]),
];

/// Why a client's line, though it is JSON, is not one unambiguous message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Ambiguity {
    #[error("batches are not accepted; send one message on each line")]
    Batch,
    #[error("it is not a JSON-RPC 2.0 request, notification or response")]
    NotJsonRpc,
    #[error("it mixes the members of a request, a result and an error")]
    Mixed,
    #[error("a name in it differs from '{0}' only in case or spacing; spell it exactly")]
    Imitation(&'static str),
    #[error("an id must be a string of at most {MAX_NAME} bytes, or a plain integer below 2^53")]
    Id,
    #[error("a request needs an id, and a notification must not have one")]
    WrongKind,
    #[error("'{0}' must be {1}")]
    Member(&'static str, &'static str),
}

pub(crate) fn read(envelope: &Envelope<'_>) -> Result<Shape, Ambiguity> {
    if let Some(key) = envelope.imitated {
        return Err(Ambiguity::Imitation(key));
    }
    if envelope.is_mixed() || (envelope.result.is_some() && envelope.error.is_some()) {
        return Err(Ambiguity::Mixed);
    }
    let shape = envelope.shape().ok_or(Ambiguity::NotJsonRpc)?;
    let Shape::Request(id, method) = &shape else { return Ok(shape) };
    if envelope.id.is_some_and(|value| !id.as_ref().is_some_and(|id: &Id| id.is_plain(value))) {
        return Err(Ambiguity::Id);
    }
    if let Some(name) = method.imitates() {
        return Err(Ambiguity::Imitation(name));
    }
    if method.known.is_some() && method.is_notification() == id.is_some() {
        return Err(Ambiguity::WrongKind);
    }
    check_params(method, envelope.params)?;
    Ok(shape)
}

fn check_params(method: &Method, params: Option<Value<'_>>) -> Result<(), Ambiguity> {
    if method.known.is_none() {
        return Ok(());
    }
    let is_object = |value: Value<'_>| matches!(value.kind(), Kind::Object | Kind::Null);
    if !params.is_none_or(is_object) {
        return Err(Ambiguity::Member("params", "an object"));
    }
    let subject = method.subject_key();
    // A request with no subject is the server's to refuse, since only it knows whether it has the method. Rules
    // treat such a subject as one that they do not allow.
    let mut is_subject_valid = !method.is(Known::CallTool);
    for member in params.into_iter().flat_map(Value::members) {
        let key = spelled_exactly(member.key, &PARAMS)?;
        match key {
            Some("uri") if subject == key => is_subject_valid = member.value.kind() == Kind::String,
            Some(_) if subject == key => is_subject_valid = is_name(member.value),
            Some(key @ ("arguments" | "inputResponses" | "capabilities")) if !is_object(member.value) => {
                return Err(Ambiguity::Member(key, "an object"));
            }
            _ => {}
        }
        if let Some((_, keys)) = NESTED.iter().find(|(outer, _)| Some(*outer) == key) {
            member.value.members().try_for_each(|inner| spelled_exactly(inner.key, keys).map(drop))?;
        }
    }
    match subject {
        Some(key) if !is_subject_valid => Err(Ambiguity::Member(key, "a string of printable text")),
        _ => Ok(()),
    }
}

/// Which of `keys` this key is. One that only resembles one of them is an error.
fn spelled_exactly(key: Value<'_>, keys: &[&'static str]) -> Result<Option<&'static str>, Ambiguity> {
    if let Some(exact) = keys.iter().find(|known| key.is(known)) {
        return Ok(Some(exact));
    }
    let key = key.as_str().unwrap_or_default();
    keys.iter().find(|known| folds_to(&key, known)).map_or(Ok(None), |known| Err(Ambiguity::Imitation(known)))
}

fn is_name(value: Value<'_>) -> bool {
    value.raw().len() <= MAX_NAME && value.as_str().is_some_and(|name| !name.contains('\0'))
}
