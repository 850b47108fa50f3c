//! What a server writes: read as leniently as clients read it, and never passed on unscanned.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::Policy;
use mcpwire_engine::record::{Fact, MessageKind, Outcome, Stream};
use mcpwire_engine::{GuestEvent, Role};
use serde_json::json;

use crate::rig::*;

#[test]
fn whatever_a_client_would_read_passes_byte_for_byte() {
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let results = [
        &b"{ \"n\" : 1.0e2, \"n\": NaN }"[..],
        b"\"\xff \\ud800\"",
        b"{\"big\":12345678901234567890}",
        deep.as_bytes(),
    ];
    let mut rig = Rig::share(redacting());
    for result in results {
        rig.passes(call(1, "a"));
        let line = [b" {\"result\":", result, b",\"id\":1.0,\"jsonrpc\":\"2.0\"}\r\n"].concat();
        rig.bytes(Server, &line);
        assert_eq!(rig.sent(Client), [line]);
    }
}

#[test]
fn other_lines_go_to_the_log() {
    for role in [Role::Share, Role::Wrap] {
        let mut rig = Rig::new(role, Policy::default());
        rig.passes(call(1, "a"));
        let echo = r#"got {"method":"tools/call","params":{},"jsonrpc":"2.0","id":1}"#;
        let noise = ["Server running", "{\"level\":\"info\",\"id\":1}", "[1,2]", "42", echo];
        noise.into_iter().for_each(|line| rig.server(line));
        rig.nothing(Client);
        let logged = rig.facts.iter().filter(|fact| matches!(fact, Fact::ServerOutput(Stream::Stdout, _)));
        assert_eq!(logged.count(), noise.len());
    }
}

#[test]
fn an_unreadable_answer_fails_its_call() {
    let mut rig = Rig::share(redacting());
    let broken = [
        "{\"jsonrpc\":\"2.0\",\"result\":{\"id\":2,\"text\":\"a\tb root@corp.example.com\"},\"id\":1}",
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}",
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{},\"Result\":{}}",
        "{\"id\":1,\"result\":{}}",
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","result":{}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/x"}{"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"loading {x... {"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"after a raw line feed"}]},"jsonrpc":"2.0","id":1}"#,
    ];
    for line in broken {
        rig.passes(call(1, "a"));
        rig.server(line);
        assert!(rig.error().starts_with("-31005"), "{line}");
    }
}

#[test]
fn only_the_first_answer_to_a_request_passes() {
    let mut rig = Rig::share(Policy::default());
    rig.passes(call(1, "a"));
    for id in [json!(2), json!(1), json!(1), json!("1")] {
        rig.server(response(id, json!({})));
    }
    assert_eq!(rig.one(Client)["id"], 1);
}

#[test]
fn a_number_echoed_as_a_string_is_judged_as_the_answer_that_clients_take_it_for() {
    let mut rig = Rig::share(allowing("a"));
    rig.passes(request(1, "tools/list", json!({})));
    rig.passes(request("1", "ping", json!({})));
    rig.server(response("1", json!({})));
    assert_eq!(rig.one(Client), response("1", json!({})));
    rig.server(response("1", json!({ "tools": [{ "name": "b" }] })));
    assert_eq!(rig.one(Client), response("1", json!({ "tools": [] })));
}

#[test]
fn members_written_as_null_count_as_absent() {
    let mut rig = Rig::new(Role::Wrap, Policy::default());
    rig.passes(call(1, "a"));
    let answer = json!({ "jsonrpc": "2.0", "id": 1, "method": null, "result": {} });
    rig.server(&answer);
    assert_eq!(rig.one(Client), answer);

    let mut rig = Rig::share(Policy { read_only: true, ..Policy::default() });
    let listing = rig.passes(call(1, "a"));
    let tools = json!([{ "name": "a", "annotations": { "readOnlyHint": true } }]);
    rig.server(json!({ "jsonrpc": "2.0", "id": listing["id"], "result": { "tools": tools }, "error": null }));
    assert_eq!(rig.one(Server), call(1, "a"));
}

#[test]
fn each_member_of_a_batch_is_judged() {
    let mut rig = Rig::share(allowing("a"));
    rig.passes(request(1, "tools/list", json!({})));
    rig.server(json!([
        request(0, "roots/list", json!({})),
        response(1, json!({ "tools": [{ "name": "b" }] }))
    ]));
    assert_eq!(rig.one(Client)["result"], json!({ "tools": [] }));
}

#[test]
fn secrets_are_taken_out_of_every_kind_of_message() {
    let mut rig = Rig::share(redacting());
    let text = "write to root@corp.example.com";
    rig.passes(call(1, "a"));
    rig.passes(call(2, "a"));
    rig.server(notification("notifications/message", json!({ "level": "info", "data": text })));
    rig.server(request(0, "elicitation/create", json!({ "message": text })));
    rig.server(response(1, json!({ "content": [{ "type": "text", "text": text }] })));
    rig.server(json!({ "jsonrpc": "2.0", "id": 2, "error": { "code": 1, "message": text } }));
    rig.server(json!({ "jsonrpc": "2.0", "error": { "code": 1, "message": text } }));
    let shown = rig.messages(Client);
    assert_eq!(shown.len(), 5);
    assert!(
        shown.iter().all(|message| message.to_string().contains("write to [REDACTED_BY_MCPWIRE]")),
        "{shown:?}"
    );
}

#[test]
fn a_response_is_recorded_with_its_tool_latency_and_outcome() {
    for role in [Role::Share, Role::Wrap] {
        let mut rig = Rig::new(role, Policy::default());
        rig.passes(call(1, "a"));
        rig.wait(0.25);
        rig.server(response(1, json!({ "isError": true })));
        let Some(Fact::Message(message)) = rig.facts.last() else { panic!("{:?}", rig.facts) };
        let latency = Some(std::time::Duration::from_millis(250));
        assert_eq!(
            message.kind,
            MessageKind::Response { outcome: Outcome::ToolError, latency, listed: None }
        );
        assert_eq!((message.method.as_deref(), message.tool.as_deref()), (Some("tools/call"), Some("a")));
    }
}

#[test]
fn a_last_line_without_its_ending_still_counts() {
    let mut rig = Rig::share(Policy::default());
    rig.passes(call(1, "a"));
    rig.bytes(Server, response(1, json!({})).to_string());
    rig.guest_event(GuestEvent::Stderr("bye".into()));
    rig.server_ends("server exited with status 0");
    assert_eq!(rig.one(Client)["result"], json!({}));
    assert!(rig.facts.contains(&Fact::ServerOutput(Stream::Stderr, "bye".into())));
}
