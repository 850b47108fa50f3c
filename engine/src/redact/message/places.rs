//! Where in a message a value stands, which decides whether it may change.
//!
//! A key's name alone decides nothing: a tool's own data may hold a secret under `id` or `cursor`.

use std::ops::Range;

use crate::wire::json::{Kind, Value};

/// Deeper than the protocol's own structures and any sensible schema.
const MAX_DEPTH: usize = 48;
const MAX_WORD: usize = 14;

/// What may be done in a stretch of a message. Elsewhere, strings are redacted and numbers are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    /// It is echoed or matched, and must not change.
    Keep,
    /// It must stay base64.
    Base64,
    /// It must stay a URI.
    Uri,
    /// It is the server's own data, where even a number may become a marker.
    Data,
    /// It is going into a log, where anything may change, and lies outside the structured content.
    Logged,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Leaf(Treatment),
    Text,
    Message,
    /// One of a few short words, such as a role. Anything longer is not the protocol's.
    Word,
    /// A body that names a tool, a prompt or an argument.
    Params,
    /// A request's `params` or a response's `result`.
    Body,
    Error,
    /// An error's own data, which may also hold the protocol's.
    ErrorData,
    Meta,
    Content,
    /// Content in which a model calls a tool.
    ToolUse,
    Resource,
    /// A tool, a prompt or a prompt's argument.
    Definition,
    Icon,
    Schema,
    /// Maps whose keys are matched later.
    Schemas,
    Requests,
    Responses,
}

/// The treatments of the parts of `message` that any of `targets` (in order) starts in, in order.
/// Without a `method`, the message is going into a log.
pub(super) fn treatments(
    message: Value<'_>,
    method: Option<&str>,
    targets: &[usize],
) -> Vec<(Range<usize>, Treatment)> {
    let Some(method) = method else {
        let data = message.at(&["result", "structuredContent"]).map_or(0..0, Value::span);
        let (before, after) = (0..data.start, data.end..usize::MAX);
        return vec![(before, Treatment::Logged), (data, Treatment::Data), (after, Treatment::Logged)];
    };
    let mut walk = Walk { method, targets, found: Vec::new() };
    walk.visit(message, Place::Message, 0);
    walk.found
}

struct Walk<'a> {
    method: &'a str,
    targets: &'a [usize],
    found: Vec<(Range<usize>, Treatment)>,
}

impl Walk<'_> {
    fn holds_target(&mut self, value: Value<'_>) -> bool {
        let span = value.span();
        while self.targets.first().is_some_and(|&target| target < span.start) {
            self.targets = &self.targets[1..];
        }
        self.targets.first().is_some_and(|&target| target < span.end)
    }

    fn visit(&mut self, value: Value<'_>, place: Place, depth: usize) {
        if place == Place::Text || depth == MAX_DEPTH || !self.holds_target(value) {
            return;
        }
        match (place, value.kind()) {
            (Place::Leaf(Treatment::Data), _) => self.found.push((value.span(), Treatment::Data)),
            (Place::ErrorData, kind) if kind != Kind::Object => {
                self.found.push((value.span(), Treatment::Data))
            }
            (_, Kind::Array) => value.items().for_each(|item| self.visit(item, place, depth + 1)),
            // An object where the protocol has a plain value is not that value.
            (Place::Leaf(_) | Place::Word, Kind::Object) => {}
            (Place::Word, _) if value.as_str().is_some_and(|word| word.len() > MAX_WORD) => {}
            (Place::Word, _) => self.found.push((value.span(), Treatment::Keep)),
            (Place::Leaf(treatment), _) => self.found.push((value.span(), treatment)),
            _ => {
                let place = if place == Place::Content && value.get("input").is_some() {
                    Place::ToolUse
                } else {
                    place
                };
                for member in value.members() {
                    let key = member.key.as_str().unwrap_or_default();
                    if self.holds_target(member.key) && keeps_key(place, &key) {
                        self.found.push((member.key.span(), Treatment::Keep));
                    }
                    self.visit(member.value, self.child(place, &key), depth + 1);
                }
            }
        }
    }

    fn child(&self, place: Place, key: &str) -> Place {
        use Place::*;
        const KEEP: Place = Leaf(Treatment::Keep);
        const DATA: Place = Leaf(Treatment::Data);
        match (place, key) {
            (Message, "jsonrpc" | "id" | "method") => KEEP,
            (Message, "params") | (Params, "ref" | "argument") => Params,
            (Params, "name") => KEEP,
            (Params, _) => self.child(Body, key),
            (Message, "result") | (Responses, _) => Body,
            (Message | Body, "error") => Error,
            (Error, "data") => ErrorData,
            (ErrorData, "elicitations") => Body,
            (ErrorData, "taskId" | "elicitationId") => KEEP,
            (ErrorData, _) => DATA,
            (Schemas, _) => Schema,
            (Requests, _) => Message,
            (Schema, "properties" | "patternProperties" | "$defs" | "definitions") => Schemas,
            (Schema, "enum" | "const" | "pattern" | "required" | "$ref" | "type" | "format" | "$schema") => {
                KEEP
            }
            (Schema, "default" | "examples") => Text,
            (Schema, _) => Schema,
            (_, "_meta") => Meta,
            (_, "icons") => Icon,
            (_, "mimeType") => KEEP,
            (Meta, "progressToken" | "traceparent" | "tracestate" | "taskId" | "elicitationId") => KEEP,
            (Meta, "io.modelcontextprotocol/subscriptionId" | "io.modelcontextprotocol/protocolVersion") => {
                KEEP
            }
            (Meta, "io.modelcontextprotocol/related-task" | "io.modelcontextprotocol/task") => Meta,
            (Meta, _) if !key.starts_with("io.modelcontextprotocol/") && !key.starts_with("ui") => DATA,
            (Body, "cursor" | "nextCursor") if self.method != "tools/call" => KEEP,
            (
                Body,
                "requestId" | "progressToken" | "subscriptionId" | "requestState" | "taskId"
                | "elicitationId",
            ) => KEEP,
            (
                Body,
                "resultType" | "status" | "role" | "level" | "mode" | "action" | "cacheScope" | "version",
            )
            | (Content | ToolUse, "type") => Word,
            (Body, "protocolVersion" | "supportedVersions" | "createdAt" | "lastUpdatedAt") => KEEP,
            (Body, "result" | "task" | "tasks" | "messages" | "serverInfo" | "clientInfo") => Body,
            (Body | Content, "structuredContent") | (Body, "arguments" | "data") | (ToolUse, "input") => DATA,
            (Body | Content, "content") => Content,
            (Body, "contents" | "resources" | "resourceTemplates") | (Content, "resource") => Resource,
            (Body, "tools" | "prompts") | (Definition, "arguments") => Definition,
            (Body, "inputRequests") => Requests,
            (Body, "inputResponses") => Responses,
            (Body, "requestedSchema") | (Definition, "inputSchema" | "outputSchema") => Schema,
            (Content, "toolUseId") | (ToolUse, "id" | "name") | (Definition, "name") => KEEP,
            (Content, "data") | (Resource, "blob") => Leaf(Treatment::Base64),
            (Body | Content | Resource, "uri" | "url" | "uriTemplate") | (Icon, "src") => {
                Leaf(Treatment::Uri)
            }
            _ => Text,
        }
    }
}

/// Whether a key is one that is matched later, or a word of the protocol.
fn keeps_key(place: Place, key: &str) -> bool {
    matches!(place, Place::Schemas | Place::Requests | Place::Responses)
        || key.starts_with("io.modelcontextprotocol/")
        || key.len() <= 20
            && key.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$'))
}
