//! The places, other than a read or a listing, in which a hidden resource could be named or carried.

use serde_json::json;

use crate::record::Cause;
use crate::refusal::Refusal;
use crate::rules::{Rules, may_leave_folder};
use crate::wire::json::{Edits, Kind, Value};

/// Whether `uri` is the page of an MCP App, which a client shows for a tool.
pub(super) fn is_page(uri: &str) -> bool {
    uri.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("ui://"))
}

/// Whether `uri` is open only if an exposed tool names it as its page. An allow list of tools closes the other
/// resources, but a tool is of no use without its page. A list of resources has the last word.
pub(super) fn depends_on_tools(rules: &Rules, uri: &str) -> bool {
    rules.allow.is_some() && rules.allow_resources.is_none() && is_page(uri)
}

/// Checks the prompt or template that a completion is for, and the text that the server would complete.
pub(super) fn check_completion(rules: &Rules, params: Option<Value<'_>>) -> Result<(), Refusal> {
    let at = |key: &str| params.and_then(|params| params.at(&["ref", key]));
    let text = |key: &str| at(key).and_then(Value::as_str).unwrap_or_default();
    // Some servers go by the type and some by which member is there, so both must pass.
    if text("type") != "ref/resource" || (at("name").is_some() && at("uri").is_none()) {
        rules.check_prompt(&text("name"))?;
    }
    if rules.resources().is_none() || (text("type") == "ref/prompt" && at("uri").is_none()) {
        return Ok(());
    }
    rules.check_resource(&text("uri"))?;
    // A server lists the folder that the text so far leads to. Any string may be a part of that, whatever its key.
    let members = params.into_iter().flat_map(Value::members);
    let typed = members.filter(|member| !member.key.is("ref") && !member.key.is("_meta"));
    let mut texts = typed.flat_map(|member| member.value.descendants()).filter_map(Value::as_str);
    let escape = texts.find(|text| may_leave_folder(text));
    escape.map_or(Ok(()), |text| Err(Refusal::not_allowed("Resource", &text, Cause::AllowResource)))
}

/// Drops the completions that would lead out of an open template's folder.
pub(super) fn drop_hidden_completions(rules: &Rules, result: Value<'_>, edits: &mut Edits) {
    if let Some(values) = result.at(&["completion", "values"]).filter(|_| rules.allow_resources.is_some()) {
        let climbs = |value: &str| value.split(['/', '\\']).any(|segment| segment == "..");
        edits.retain_items(values, |value| !value.as_str().is_some_and(|value| climbs(&value)));
    }
}

/// Takes the hidden URIs out of a `subscriptions/listen`. The server's acknowledgement tells the client what is left.
pub(super) fn drop_hidden_subscriptions(
    rules: &Rules,
    params: Value<'_>,
    edits: &mut Edits,
) -> Result<(), Refusal> {
    let Some(uris) = params.at(&["notifications", "resourceSubscriptions"]) else { return Ok(()) };
    if rules.resources().is_some() && !matches!(uris.kind(), Kind::Array | Kind::Null) {
        return Err(Refusal::not_allowed(
            "Resource",
            &String::from_utf8_lossy(uris.raw()),
            Cause::AllowResource,
        ));
    }
    edits.retain_items(uris, |uri| rules.check_resource(&uri.as_str().unwrap_or_default()).is_ok());
    Ok(())
}

/// Replaces each content block that embeds a hidden resource, or links to one. Tools, prompts, tasks and sampling all
/// carry such blocks, and some servers repeat them in `structuredContent`, so the whole message is searched.
///
/// It takes a list of resources. Under an allow list of tools alone, what an allowed tool returns is its result.
pub(super) fn hide_embedded(rules: &Rules, message: Value<'_>, edits: &mut Edits) {
    if rules.allow_resources.is_none() {
        return;
    }
    for block in message.descendants().filter(|value| value.kind() == Kind::Object) {
        let uri = match block.get("type") {
            Some(kind) if kind.is("resource") => block.at(&["resource", "uri"]),
            Some(kind) if kind.is("resource_link") => block.get("uri"),
            _ => None,
        };
        if uri.and_then(Value::as_str).is_some_and(|uri| rules.check_resource(&uri).is_err()) {
            let text = "[MCPWire Firewall] A resource that is not allowed by host was left out here.";
            edits.replace(block.span(), json!({ "type": "text", "text": text }).to_string());
        }
    }
}
