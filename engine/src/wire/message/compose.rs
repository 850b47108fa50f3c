//! Messages of our own, each as one line.

use std::fmt::Display;

use bytes::Bytes;
use serde_json::{Value, json};

use super::Id;

/// An error response. An id that could not be read is left out, since TypeScript clients reject `"id":null`.
pub fn error(id: Option<&Id>, error: &Value) -> Bytes {
    line(id, format_args!(r#""error":{error}"#))
}

pub(crate) fn result(id: &Id, result: &Value) -> Bytes {
    line(Some(id), format_args!(r#""result":{result}"#))
}

/// A request, or without an id a notification.
pub fn request(id: Option<&Id>, method: &str, params: &impl Display) -> Bytes {
    line(id, format_args!(r#""method":{},"params":{params}"#, json!(method)))
}

/// Written as text, because an id and a client's `params` must keep their number text, which a `Value` would round.
fn line(id: Option<&Id>, members: std::fmt::Arguments<'_>) -> Bytes {
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    format!("{{\"jsonrpc\":\"2.0\",{id}{members}}}\n").into()
}
