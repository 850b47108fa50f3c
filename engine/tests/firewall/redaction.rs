//! What redaction asks of the firewall: no marker goes back, and a redacted result still validates.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::redact::{self, MARKER, PERSONAL_KINDS, Redactor};
use mcpwire_engine::rules::Rules;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_call_that_holds_the_marker_is_refused_in_any_spelling() {
    let mut engine = Harness::share(redacting());
    let write =
        call_with(1, "write", json!({ "edits": [{ "text": "key=[REDACTED_BY_MCPWIRE]" }] })).to_string();
    let blobs = ["k=", "key", "key="].map(|name| STANDARD.encode(format!("{name}{MARKER}\n")));
    let in_blobs = blobs.map(|blob| call_with(1, "write", json!({ "blob": blob })).to_string());
    let escaped = ["\\u005b\\u0052ED", "%5BRED"].map(|start| write.replace("[RED", start));
    for spelling in [write.clone()].into_iter().chain(escaped).chain(in_blobs) {
        assert!(engine.refused(spelling).contains("would destroy"));
    }
    Harness::share(Rules::default()).passes(write);
}

#[test]
fn no_other_message_carries_the_marker_to_the_server() {
    let mut engine = Harness::share(redacting());
    let form = json!({ "method": "elicitation/create" });
    engine.exchange(
        stateless(call(1, "a"), json!({})),
        json!({ "resultType": "input_required", "inputRequests": { "f": form } }),
    );
    let filled = json!({ "action": "accept", "content": { "token": MARKER } });
    for message in [
        stateless(call(2, "a"), json!({ "inputResponses": { "f": filled } })),
        request(3, "prompts/get", json!({ "name": "p", "arguments": { "a": MARKER } })),
        request(4, "resources/read", json!({ "uri": format!("memo://{MARKER}") })),
        request(5, "vendor/save", json!({ "text": MARKER })),
    ] {
        assert!(engine.refused(message).starts_with("-31001"));
    }
    engine.client(notification("notifications/progress", json!({ "message": MARKER })));
    engine.nothing(Server);

    engine.server(request(0, "elicitation/create", json!({})));
    engine.one(Client);
    assert_eq!(engine.passes(response(0, filled))["error"]["code"], -31001);
    engine.passes(call(6, "a"));
    assert_eq!(
        engine.passes(notification("notifications/cancelled", json!({ "requestId": 6, "reason": MARKER }))),
        cancel(6)
    );
}

#[test]
fn a_form_loses_a_default_that_would_be_a_marker() {
    let mut engine = Harness::share(redacting());
    let fields = json!({ "mail": { "default": "root@corp.example.com", "type": "string" }, "name": { "default": "Ada" } });
    let params = json!({ "requestedSchema": { "properties": fields } });
    let expected = json!({ "mail": { "type": "string" }, "name": { "default": "Ada" } });
    engine.server(request(0, "elicitation/create", params.clone()));
    assert_eq!(engine.one(Client)["params"]["requestedSchema"]["properties"], expected);
    let questions = json!({ "f": { "method": "elicitation/create", "params": params } });
    let shown = engine.exchange(
        stateless(call(1, "a"), json!({})),
        json!({ "resultType": "input_required", "inputRequests": questions }),
    );
    assert_eq!(shown["inputRequests"]["f"]["params"]["requestedSchema"]["properties"], expected);
}

fn loosened(rules: Rules, schema: &Value) -> Value {
    let tools = json!({ "tools": [{ "name": "a", "outputSchema": { "type": "object", "properties": { "pattern": schema } } }] });
    Harness::share(rules).exchange(request(1, "tools/list", json!({})), tools)["tools"][0]["outputSchema"]["properties"]["pattern"].take()
}

#[test]
fn an_output_schema_keeps_all_that_a_marker_cannot_violate() {
    for schema in [
        json!({ "type": "string", "minLength": 1, "description": "d" }),
        json!({ "type": "string", "enum": ["ok", "failed"] }),
        json!({ "type": "integer", "format": "int32", "minimum": 0, "maximum": 100 }),
        json!({ "type": "array", "minItems": 1, "items": { "type": "boolean" } }),
        json!({ "type": "object", "properties": { "format": { "const": 1 } }, "required": ["format"], "additionalProperties": false }),
        json!({ "oneOf": [{ "type": "string" }, { "type": "null" }] }),
    ] {
        assert_eq!(loosened(redacting(), &schema), schema);
    }
}

#[test]
fn an_output_schema_loses_what_a_marker_could_violate() {
    let cases = [
        (
            json!({ "type": "string", "format": "email", "pattern": "@", "minLength": 40, "maxLength": 9 }),
            json!({ "type": "string" }),
        ),
        (json!({ "enum": ["a", "root@corp.example.com"] }), json!({})),
        (json!({ "type": "integer", "minimum": 0 }), json!({ "type": ["integer", "string"], "minimum": 0 })),
        (
            json!({ "uniqueItems": true, "items": { "$defs": { "a": { "format": "uri" } } } }),
            json!({ "items": { "$defs": { "a": {} } } }),
        ),
        (
            json!({ "patternProperties": { "@": {} }, "propertyNames": {}, "additionalProperties": false }),
            json!({}),
        ),
        (json!({ "required": ["a", "root@corp.example.com"] }), json!({ "required": ["a"] })),
        (
            json!({ "oneOf": [{ "pattern": "a" }, { "pattern": "b" }], "not": { "const": "" } }),
            json!({ "anyOf": [{}, {}] }),
        ),
    ];
    for (schema, expected) in cases {
        assert_eq!(loosened(redacting(), &schema), expected);
        assert_eq!(loosened(allowing("a"), &schema), schema);
    }
    let credentials =
        redact::Rules { skip: PERSONAL_KINDS.map(String::from).into(), ..redact::Rules::default() };
    let rules = Rules { redactor: Some(Redactor::new(&credentials).unwrap().into()), ..Rules::default() };
    let numbers = |kind: Value| json!({ "properties": { "port": { "type": "integer" }, "password": { "type": kind }, "value": { "type": kind } } });
    assert_eq!(loosened(rules, &numbers(json!("integer"))), numbers(json!(["integer", "string"])));
}

#[test]
fn an_output_schema_admits_a_marker_for_a_field_of_any_type() {
    let rules = || {
        let fields = redact::Rules { fields: vec!["pattern".into()], ..redact::Rules::default() };
        Rules { redactor: Some(Redactor::new(&fields).unwrap().into()), ..Rules::default() }
    };
    for schema in [
        json!({ "type": "boolean" }),
        json!({ "$ref": "#/$defs/Date" }),
        json!({ "type": "array", "minItems": 1 }),
    ] {
        assert_eq!(loosened(rules(), &schema), json!({ "anyOf": [schema, { "type": "string" }] }));
    }
    assert_eq!(
        loosened(rules(), &json!({ "type": "string", "format": "date", "enum": ["a"] })),
        json!({ "type": "string" })
    );
}

#[test]
fn a_resource_whose_uri_was_redacted_is_refused_with_that_cause() {
    let read = request(1, "resources/read", json!({ "uri": format!("mail:///{MARKER}#2") }));
    assert!(Harness::share(redacting()).refused(read).contains("a part of its URI was hidden"));
}

#[test]
fn redacted_uris_stay_distinct_across_pages_and_keep_their_numbers_in_later_listings() {
    let mut engine = Harness::share(redacting());
    let uri = |user: &str| format!("mail:///{user}@example.com");
    let mut list = |users: [&str; 2]| {
        let page = json!({ "resources": users.map(|user| json!({ "name": "box", "uri": uri(user) })) });
        let shown = engine.exchange(request(1, "resources/list", json!({})), page);
        [0, 1].map(|place| shown["resources"][place]["uri"].as_str().unwrap().replace(MARKER, "§"))
    };
    assert_eq!(list(["ada", "bob"]), ["mail:///§", "mail:///§#2"]);
    assert_eq!(list(["cyd", "dee"]), ["mail:///§#3", "mail:///§#4"]);
    assert_eq!(list(["dee", "ada"]), ["mail:///§#4", "mail:///§"]);

    // An echoed guess must not show which listed resource it is.
    let link = json!({ "content": [{ "type": "resource_link", "name": "box", "uri": uri("bob") }] });
    assert_eq!(engine.exchange(call(2, "a"), link)["content"][0]["uri"], format!("mail:///{MARKER}#5"));
}

#[test]
fn a_record_is_cleared_only_if_no_part_of_its_message_holds_a_secret() {
    const TOKEN: &str = "ghp_R7mK2xQ9vL4nB8cZ1wT6yH3jF5dS0aGe7PuV";
    let cases = [
        (json!({ "content": [{ "type": "text", "text": "plain" }] }), true),
        (json!({ "content": [{ "type": "text", "text": TOKEN }] }), false),
        // This one passes unchanged, since it has to be sent back.
        (json!({ "content": [], "requestState": TOKEN }), false),
    ];
    for (result, is_cleared) in cases {
        let mut engine = Harness::share(redacting());
        engine.exchange(call(1, "a"), result);
        let Some(mcpwire_engine::record::RecordKind::Message(answer)) = engine.records.last() else {
            panic!()
        };
        assert_eq!(answer.cleared_by.is_some(), is_cleared, "{answer:?}");
    }
}

#[test]
fn a_scan_stands_in_only_for_one_that_looks_for_no_more() {
    let base = redact::Rules::default();
    let coverage = |rules: &redact::Rules| Redactor::new(rules).unwrap().coverage().clone();
    let pair = || vec![("a".to_owned(), "some-value".to_owned())];
    let wider = [
        redact::Rules { patterns: pair(), ..base.clone() },
        redact::Rules { server_environment: pair(), ..base.clone() },
        redact::Rules { fields: vec!["dob".into()], ..base.clone() },
    ];
    let narrower = redact::Rules { skip: vec!["credit-card".into()], ..base.clone() };
    for (more, less) in wider.iter().map(|rules| (rules, &base)).chain([(&base, &narrower)]) {
        assert!(coverage(more).includes(&coverage(less)) && !coverage(less).includes(&coverage(more)));
    }
    let command = redact::Rules { server_command: vec!["server".into()], ..base.clone() };
    assert!(
        [command, redact::Rules::default()].iter().all(|other| !coverage(&base).includes(&coverage(other)))
    );
}
