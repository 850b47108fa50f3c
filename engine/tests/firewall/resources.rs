//! A hidden resource does not cross, whichever message would carry it, and an open one does.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Glob, Rules};
use serde_json::{Value, json};

use crate::harness::*;

fn opening_docs() -> Harness {
    Harness::share(Rules { allow_resources: Some(Glob::list("file:///docs/*")), ..Rules::default() })
}

fn blocks() -> Value {
    json!([
        { "type": "resource", "resource": { "uri": "file:///docs/a", "text": "open" } },
        { "type": "resource", "resource": { "uri": "file:///secret", "text": "secret" } },
        { "type": "resource", "resource": { "uri": "file:///docs/../secret", "blob": "secret" } },
        { "type": "resource_link", "uri": "file:///secret", "name": "secret" },
    ])
}

#[test]
fn a_hidden_resource_is_left_out_of_prompts_tools_tasks_and_sampling() {
    let mut engine = opening_docs();
    let messages: Vec<_> = blocks()
        .as_array()
        .unwrap()
        .iter()
        .map(|block| json!({ "role": "user", "content": block }))
        .collect();
    engine.exchange(call(1, "a"), json!({ "task": { "taskId": "t" } }));
    let mut shown = vec![
        engine.exchange(request(1, "prompts/get", json!({ "name": "p" })), json!({ "messages": messages })),
        engine.exchange(
            call(1, "a"),
            json!({ "content": blocks(), "structuredContent": { "content": blocks() } }),
        ),
        engine.exchange(request(1, "tasks/result", json!({ "taskId": "t" })), json!({ "content": blocks() })),
    ];
    engine.server(notification(
        "notifications/tasks",
        json!({ "taskId": "t", "result": { "content": blocks() } }),
    ));
    engine.server(request(0, "sampling/createMessage", json!({ "messages": messages })));
    shown.extend(engine.messages(Client));
    for text in shown.iter().map(Value::to_string) {
        assert!(text.contains("open") && text.contains("left out") && !text.contains("secret"), "{text}");
    }
    assert_eq!(shown.len(), 5);
}

#[test]
fn an_allowed_tools_own_result_is_whole_without_a_list_of_resources() {
    let result = json!({ "content": blocks() });
    assert_eq!(Harness::share(allowing("a")).exchange(call(1, "a"), result.clone()), result);
}

#[test]
fn reading_a_folder_gives_only_the_contents_that_are_open() {
    let contents =
        json!([{ "uri": "file:///secret" }, { "uri": "file:///docs/a" }, { "uri": "file:///docs/../b" }]);
    let shown = opening_docs().exchange(
        request(1, "resources/read", json!({ "uri": "file:///docs/" })),
        json!({ "contents": contents }),
    );
    assert_eq!(names(&shown["contents"], "uri"), ["file:///docs/a"]);
}

#[test]
fn completion_does_not_lead_out_of_a_templates_folder() {
    let complete = |value: &str, earlier: &str| {
        let reference = json!({ "type": "ref/resource", "uri": "file:///docs/{folder}/{name}" });
        let (argument, context) =
            (json!({ "name": "name", "value": value }), json!({ "arguments": { "folder": earlier } }));
        request(
            1,
            "completion/complete",
            json!({ "ref": reference, "argument": argument, "context": context }),
        )
    };
    let mut engine = opening_docs();
    for escape in ["../", "..", "a/../../", "%2e%2e%2f", "/etc/", "..\\", "~/", "C:\\"] {
        engine.refused(complete(escape, "a"));
        engine.refused(complete("a", escape));
    }
    let shown = engine
        .exchange(complete("re", "a..b"), json!({ "completion": { "values": ["readme", "../secret"] } }));
    assert_eq!(shown["completion"]["values"], json!(["readme"]));
}

#[test]
fn a_listen_loses_its_hidden_uris_and_keeps_the_rest() {
    let listen = |uris: Value| {
        request(
            1,
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true, "resourceSubscriptions": uris } }),
        )
    };
    assert_eq!(
        opening_docs().passes(listen(json!(["file:///secret", "file:///docs/a", 5]))),
        listen(json!(["file:///docs/a"]))
    );
    assert_eq!(Harness::share(allowing("a")).passes(listen(json!(["file:///docs/a"]))), listen(json!([])));
}

#[test]
fn an_allowed_app_has_its_page_and_no_other() {
    let app =
        |name: &str| json!({ "name": name, "_meta": { "ui": { "resourceUri": format!("ui://{name}") } } });
    let read = |uri: &str| request(1, "resources/read", json!({ "uri": uri }));
    let mut engine = Harness::share(allowing("chart"));
    engine.client(read("ui://admin"));
    engine.list(json!({ "tools": [app("chart"), app("admin")] }));
    assert!(engine.error().starts_with("-32601"));
    let page = json!({ "contents": [{ "uri": "ui://chart", "text": "<p>" }] });
    assert_eq!(engine.exchange(read("ui://chart"), page.clone()), page);

    Harness::share(Rules { allow_resources: Some(vec![]), ..allowing("chart") }).refused(read("ui://chart"));
}

#[test]
fn a_request_without_its_subject_is_the_servers_to_refuse_unless_a_rule_needs_one() {
    let everything = Some(Glob::list("*"));
    let mut ruled = Harness::share(Rules {
        allow_resources: everything.clone(),
        allow_prompts: everything,
        ..Rules::default()
    });
    for method in ["resources/subscribe", "resources/unsubscribe", "resources/read", "prompts/get"] {
        let mut open = Harness::share(Rules::default());
        open.passes(request(1, method, json!({})));
        assert!(ruled.refused(request(1, method, json!({}))).starts_with("-32601"));
        assert!(open.refused(request(2, method, json!({ "uri": 1, "name": 1 }))).starts_with("-32602"));
        open.nothing(Server);
    }
}
