//! An `ExportTraceServiceRequest`, as protobuf or as JSON. Numbers and names are those of opentelemetry-proto.

use serde_json::{Map, Value as Json};

use super::span::Span;

const KIND_SERVER: u64 = 2;
const STATUS_ERROR: u64 = 2;

/// A field's number, its name in JSON, and its value.
type Field<'a> = (u64, &'static str, Value<'a>);

pub enum Value<'a> {
    Text(&'a str),
    Id(&'a [u8]),
    Enum(u64),
    Fixed64(u64),
    Message(Vec<Field<'a>>),
    Repeated(Vec<Value<'a>>),
}

pub fn request<'a>(resource: &'a [(String, String)], spans: &'a [Span]) -> Value<'a> {
    use Value::{Message, Repeated, Text};
    let resource = resource.iter().map(|(key, value)| attribute(key, value)).collect();
    let scope = vec![(1, "name", Text("mcpwire")), (2, "version", Text(env!("CARGO_PKG_VERSION")))];
    let of_scope =
        vec![(1, "scope", Message(scope)), (2, "spans", Repeated(spans.iter().map(span).collect()))];
    let of_resource = vec![
        (1, "resource", Message(vec![(1, "attributes", Repeated(resource))])),
        (2, "scopeSpans", Repeated(vec![Message(of_scope)])),
    ];
    Message(vec![(1, "resourceSpans", Repeated(vec![Message(of_resource)]))])
}

fn span(span: &Span) -> Value<'_> {
    use Value::{Enum, Fixed64, Id, Message, Repeated, Text};
    let mut fields = vec![
        (1, "traceId", Id(&span.trace)),
        (2, "spanId", Id(&span.id)),
        (5, "name", Text(&span.name)),
        (6, "kind", Enum(KIND_SERVER)),
        (7, "startTimeUnixNano", Fixed64(span.start.as_nanos() as u64)),
        (8, "endTimeUnixNano", Fixed64(span.end.as_nanos() as u64)),
        (
            9,
            "attributes",
            Repeated(span.attributes.iter().map(|(key, value)| attribute(key, value)).collect()),
        ),
    ];
    fields.extend(span.trace_state.as_deref().map(|state| (3, "traceState", Text(state))));
    fields.extend(span.parent.as_ref().map(|parent| (4, "parentSpanId", Id(parent))));
    fields.extend(
        span.attributes
            .contains_key("error.type")
            .then(|| (15, "status", Message(vec![(3, "code", Enum(STATUS_ERROR))]))),
    );
    Message(fields)
}

fn attribute<'a>(key: &'a str, value: &'a str) -> Value<'a> {
    let value = Value::Message(vec![(1, "stringValue", Value::Text(value))]);
    Value::Message(vec![(1, "key", Value::Text(key)), (2, "value", value)])
}

impl Value<'_> {
    pub fn to_json(&self) -> Json {
        match self {
            Self::Text(text) => (*text).into(),
            Self::Id(id) => hex::encode(id).into(),
            Self::Enum(number) => (*number).into(),
            Self::Fixed64(number) => number.to_string().into(),
            Self::Message(fields) => fields
                .iter()
                .map(|(_, name, value)| (name.to_string(), value.to_json()))
                .collect::<Map<_, _>>()
                .into(),
            Self::Repeated(items) => items.iter().map(Self::to_json).collect(),
        }
    }

    /// A message's fields.
    pub fn to_protobuf(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Self::Message(fields) = self {
            fields.iter().for_each(|(number, _, value)| value.write(*number, &mut bytes));
        }
        bytes
    }

    fn write(&self, number: u64, bytes: &mut Vec<u8>) {
        let mut with_length = |content: &[u8]| {
            bytes.extend(varint(number << 3 | 2).chain(varint(content.len() as u64)));
            bytes.extend_from_slice(content);
        };
        match self {
            Self::Text(text) => with_length(text.as_bytes()),
            Self::Id(id) => with_length(id),
            Self::Message(_) => with_length(&self.to_protobuf()),
            Self::Enum(value) => bytes.extend(varint(number << 3).chain(varint(*value))),
            Self::Fixed64(value) => bytes.extend(varint(number << 3 | 1).chain(value.to_le_bytes())),
            Self::Repeated(items) => items.iter().for_each(|item| item.write(number, bytes)),
        }
    }
}

fn varint(value: u64) -> impl Iterator<Item = u8> {
    let parts = std::iter::successors(Some(value), |rest| Some(rest >> 7).filter(|&rest| rest > 0));
    parts.map(|rest| rest as u8 & 0x7F | if rest > 0x7F { 0x80 } else { 0 })
}

/// How many spans a collector says that it rejected, in a reply that is otherwise a success.
pub fn rejected(reply: &[u8], is_json: bool) -> u64 {
    if is_json {
        let reply: Json = serde_json::from_slice(reply).unwrap_or_default();
        let count = &reply["partialSuccess"]["rejectedSpans"];
        return count.as_u64().or_else(|| count.as_str()?.parse().ok()).unwrap_or(0);
    }
    // Field 1 of field 1: each is a tag and then a varint, the first being a length.
    let after = |bytes: &'_ [u8], tag: u8| {
        let length = 1 + bytes.strip_prefix(&[tag])?.iter().take(9).position(|byte| byte & 0x80 == 0)?;
        Some((
            bytes[1..=length].iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)),
            1 + length,
        ))
    };
    after(reply, 0x0A).and_then(|(_, used)| after(&reply[used..], 0x08)).map_or(0, |(count, _)| count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_success_is_counted_in_either_encoding() {
        assert_eq!(rejected(&[0x0A, 3, 0x08, 0xAC, 0x02], false), 300);
        assert_eq!(rejected(br#"{"partialSuccess":{"rejectedSpans":"7"}}"#, true), 7);
        for whole in [&[][..], &[0x0A, 0], &[0x0A, 0xFF]] {
            assert_eq!(rejected(whole, false), 0);
        }
    }
}
