//! The `Mcp-*` headers, in which a stateless request repeats parts of its body (2026-07-28, "Request Metadata").

use std::collections::BTreeMap;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use mcpwire_engine::wire::json::{Kind, Value};

use crate::message::{CALL_TOOL, Message};

pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// The error code for headers that differ from the body.
pub(crate) const HEADER_MISMATCH: i64 = -32020;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

const ANNOTATION: &str = "x-mcp-header";
const BASE64: (&str, &str) = ("=?base64?", "?=");
/// Tools with annotations that are remembered for one server.
const MAX_TOOLS: usize = 4096;
/// Annotations of one tool. Servers take about a hundred headers in all.
const MAX_PARAMETERS: usize = 64;
const MAX_DEPTH: usize = 64;

/// For each tool that has any, the arguments that travel as headers too.
#[derive(Default)]
pub(crate) struct Parameters(BTreeMap<String, Vec<Parameter>>);

struct Parameter {
    header: HeaderName,
    /// The keys that lead to it from a call's `arguments`.
    path: Path,
}

/// The keys are shared, since a long one may have many properties below it.
type Path = Vec<Rc<str>>;

/// What a header must say, before encoding.
enum Due {
    Text(String),
    Number(f64),
    /// The argument is missing or null, so the header must be left out.
    Nothing,
}

/// Why a tool's annotations cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidAnnotation {
    #[error("is not a valid header name")]
    Name,
    #[error("is used twice")]
    Duplicate,
    #[error("is not on a string, an integer or a boolean")]
    Type,
    #[error("is not reached through `properties` alone")]
    Place,
    #[error("is one of more than {MAX_PARAMETERS}")]
    Count,
}

impl Parameters {
    /// Takes one entry of a tool list.
    pub fn learn(&mut self, tool: Value<'_>) -> Result<(), InvalidAnnotation> {
        let name = tool.get("name").and_then(Value::as_str).unwrap_or_default();
        self.0.remove(&*name);
        let mut found = Vec::new();
        if let Some(schema) = tool.get("inputSchema") {
            collect(schema, Some(Vec::new()), 0, &mut found)?;
        }
        if !found.is_empty() && self.0.len() < MAX_TOOLS {
            self.0.insert(name.into_owned(), found);
        }
        Ok(())
    }

    /// Each header that the body of a stateless `message` decides.
    fn due(&self, message: &Message) -> Vec<(HeaderName, Due)> {
        let standard =
            [(PROTOCOL_VERSION, &message.revision), (METHOD, &message.method), (NAME, &message.subject)];
        let mut due: Vec<_> = standard
            .into_iter()
            .filter_map(|(name, value)| Some((name, Due::Text(value.clone()?))))
            .collect();
        let tool = message.subject.as_ref().filter(|_| message.is(CALL_TOOL));
        if let Some(parameters) = tool.and_then(|tool| self.0.get(tool)) {
            message.find(|root| {
                let arguments = root.at(&["params", "arguments"]);
                due.extend(parameters.iter().map(|Parameter { header, path }| {
                    let value = path.iter().fold(arguments, |value, key| value?.get(key));
                    (header.clone(), value.and_then(Due::of).unwrap_or(Due::Nothing))
                }));
                Some(())
            });
        }
        due
    }

    /// The first header that a stateless message lacks, or that says something else than its body.
    pub fn mismatch(&self, message: &Message, headers: &HeaderMap) -> Option<HeaderName> {
        let matches = |(name, due): &(HeaderName, Due)| {
            let given: Vec<_> = headers.get_all(name).iter().map(decode).collect();
            match (due, &given[..]) {
                (Due::Text(text), [Some(given)]) => given == text,
                // `42.0` is `42`.
                (Due::Number(number), [Some(given)]) => given.parse() == Ok(*number),
                (Due::Nothing, []) => true,
                _ => false,
            }
        };
        self.due(message).into_iter().find(|due| !matches(due)).map(|(name, _)| name)
    }

    /// The headers for a stateless message.
    pub fn headers(&self, message: &Message) -> HeaderMap {
        let header = |(name, due)| match due {
            Due::Text(text) => Some((name, encode(&text))),
            Due::Number(number) => Some((name, encode(&number.to_string()))),
            Due::Nothing => None,
        };
        self.due(message).into_iter().filter_map(header).collect()
    }
}

impl Due {
    fn of(argument: Value<'_>) -> Option<Self> {
        match argument.kind() {
            Kind::String => argument.as_str().map(|text| Self::Text(text.into())),
            Kind::Bool => Some(Self::Text(argument.is_true().to_string())),
            Kind::Number => argument.as_f64().filter(|number| !number.is_nan()).map(Self::Number),
            Kind::Null | Kind::Object | Kind::Array => None,
        }
    }
}

/// Gathers the annotations in `schema`. `path` is `None` once the way has led through anything but `properties`.
fn collect(
    schema: Value<'_>,
    path: Option<Path>,
    depth: usize,
    found: &mut Vec<Parameter>,
) -> Result<(), InvalidAnnotation> {
    if depth > MAX_DEPTH {
        return Ok(());
    }
    schema.items().try_for_each(|item| collect(item, None, depth + 1, found))?;
    for member in schema.members() {
        match &*member.key.as_str().unwrap_or_default() {
            ANNOTATION => found.push(parameter(schema, member.value, path.clone(), found)?),
            // The keys below these are names that the tool's author chose, and no keywords.
            keyword @ ("properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions") => {
                for property in member.value.members() {
                    let mut path = path.clone().filter(|_| keyword == "properties");
                    path.iter_mut().for_each(|path| path.extend(property.key.as_str().map(Rc::from)));
                    collect(property.value, path, depth + 1, found)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(member.value, None, depth + 1, found)?,
        }
    }
    Ok(())
}

fn parameter(
    schema: Value<'_>,
    annotation: Value<'_>,
    path: Option<Path>,
    earlier: &[Parameter],
) -> Result<Parameter, InvalidAnnotation> {
    let path = path.filter(|path| !path.is_empty()).ok_or(InvalidAnnotation::Place)?;
    let name = annotation.as_str().filter(|name| !name.is_empty()).ok_or(InvalidAnnotation::Name)?;
    let header = HeaderName::try_from(format!("mcp-param-{name}")).map_err(|_| InvalidAnnotation::Name)?;
    let is_primitive = |kind: Value<'_>| ["string", "integer", "boolean"].iter().any(|name| kind.is(name));
    // `["string", "null"]` is how many generators write an optional argument.
    let is_optional_primitive = |kinds: Value<'_>| {
        kinds.items().any(is_primitive) && kinds.items().all(|kind| is_primitive(kind) || kind.is("null"))
    };
    if !schema.get("type").is_some_and(|kind| is_primitive(kind) || is_optional_primitive(kind)) {
        return Err(InvalidAnnotation::Type);
    }
    if earlier.iter().any(|other| other.header == header) {
        return Err(InvalidAnnotation::Duplicate);
    }
    if earlier.len() == MAX_PARAMETERS {
        return Err(InvalidAnnotation::Count);
    }
    Ok(Parameter { header, path })
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with(BASE64.0) && text.ends_with(BASE64.1));
    let text = if is_plain { text.into() } else { [BASE64.0, &STANDARD.encode(text), BASE64.1].concat() };
    HeaderValue::try_from(text).expect("it is printable ASCII")
}

fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match text.strip_prefix(BASE64.0).and_then(|rest| rest.strip_suffix(BASE64.1)) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use mcpwire_engine::wire::json::{Dialect, Document};
    use serde_json::json;

    use super::*;

    fn learn(parameters: &mut Parameters, properties: serde_json::Value) -> Result<(), InvalidAnnotation> {
        let tool = json!({ "name": "t", "inputSchema": { "properties": properties } }).to_string();
        parameters.learn(Document::parse(tool.as_bytes(), Dialect::Strict).unwrap().root())
    }

    #[test]
    fn values_are_encoded_as_in_the_specifications_table() {
        for (value, header) in [
            ("us-west1", "us-west1"),
            ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
            (" padded ", "=?base64?IHBhZGRlZCA=?="),
            ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
            ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
        ] {
            assert_eq!(encode(value), header);
            assert_eq!(decode(&encode(value)).unwrap(), value);
        }
    }

    #[test]
    fn each_kind_of_invalid_annotation_is_told_apart() {
        let marked = |kind: &str, name: &str| json!({ "type": kind, ANNOTATION: name });
        for (properties, expected) in [
            (json!({ "a": marked("string", "") }), Err(InvalidAnnotation::Name)),
            (json!({ "a": marked("string", "a b") }), Err(InvalidAnnotation::Name)),
            (json!({ "a": marked("number", "A") }), Err(InvalidAnnotation::Type)),
            (
                json!({ "a": marked("string", "A"), "b": marked("string", "a") }),
                Err(InvalidAnnotation::Duplicate),
            ),
            (json!({ "a": { "items": marked("string", "A") } }), Err(InvalidAnnotation::Place)),
            (json!({ "a": { "oneOf": [marked("string", "A")] } }), Err(InvalidAnnotation::Place)),
            (json!({ ANNOTATION: { "type": "string", "default": { ANNOTATION: 1 } } }), Ok(())),
        ] {
            assert_eq!(learn(&mut Parameters::default(), properties.clone()), expected, "{properties}");
        }
    }

    #[test]
    fn a_nested_argument_becomes_a_header_and_a_null_does_not() {
        let mut parameters = Parameters::default();
        let inner = json!({ "properties": { "n": { "type": "integer", ANNOTATION: "N" } } });
        learn(&mut parameters, json!({ "a": inner, "b": { "type": "string", ANNOTATION: "B" } })).unwrap();
        let params = json!({ "name": "t", "arguments": { "a": { "n": 42.0 }, "b": null } });
        let call = json!({ "id": 1, "method": CALL_TOOL, "params": params });
        let headers = parameters.headers(&Message::own(format!("{call}\n").into()));
        assert_eq!((&headers["mcp-param-n"], &headers[NAME]), (&encode("42"), &encode("t")));
        assert!(!headers.contains_key("mcp-param-b"));
    }

    #[test]
    fn a_header_must_say_what_the_body_says_and_no_more() {
        let mut parameters = Parameters::default();
        learn(&mut parameters, json!({ "a": { "type": "string", ANNOTATION: "A" } })).unwrap();
        for (argument, header, matches) in [
            (json!(42), Some("42.0"), true),
            (json!("42"), Some("42"), true),
            (json!(null), None, true),
            (json!("42"), Some("042"), false),
            (json!("42"), None, false),
            (json!(null), Some("42"), false),
        ] {
            let call =
                json!({ "method": CALL_TOOL, "params": { "name": "t", "arguments": { "a": argument } } });
            let call = Message::own(format!("{call}\n").into());
            let mut headers = Parameters::default().headers(&call);
            headers.extend(header.map(|text| (HeaderName::from_static("mcp-param-a"), encode(text))));
            assert_eq!(parameters.mismatch(&call, &headers).is_none(), matches, "{argument} {header:?}");
        }
    }

    #[test]
    fn a_tool_cannot_ask_for_more_headers_than_a_request_holds() {
        let marked = |at: usize| (format!("a{at}"), json!({ "type": "string", ANNOTATION: at.to_string() }));
        let takes = |count| learn(&mut Parameters::default(), (0..count).map(marked).collect()).is_ok();
        assert!(takes(64) && !takes(65));
    }
}
