//! What a server writes: read as leniently as clients read it, and never passed on unscanned.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::record::{MessageKind, Outcome, RecordKind, Stream};
use mcpwire_engine::rules::Rules;
use mcpwire_engine::{ConnectionEvent, Settings};
use serde_json::json;

use crate::harness::*;

#[test]
fn whatever_a_client_would_read_passes_byte_for_byte() {
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let results = [
        &b"{ \"n\" : 1.0e2, \"n\": NaN }"[..],
        b"\"\xff \\ud800\"",
        b"{\"big\":12345678901234567890}",
        deep.as_bytes(),
    ];
    let mut engine = Harness::share(redacting());
    for result in results {
        engine.passes(call(1, "a"));
        let line = [b" {\"result\":", result, b",\"id\":1.0,\"jsonrpc\":\"2.0\"}\r\n"].concat();
        engine.bytes(Server, &line);
        assert_eq!(engine.sent(Client), [line]);
    }
}

#[test]
fn other_lines_go_to_the_log() {
    for settings in [Settings::share(), Settings::wrap()] {
        let mut engine = Harness::new(settings, Rules::default());
        engine.passes(call(1, "a"));
        let echo = r#"got {"method":"tools/call","params":{},"jsonrpc":"2.0","id":1}"#;
        let noise = ["Server running", "{\"level\":\"info\",\"id\":1}", "[1,2]", "42", echo];
        noise.into_iter().for_each(|line| engine.server(line));
        engine.nothing(Client);
        let logged =
            engine.records.iter().filter(|fact| matches!(fact, RecordKind::ServerOutput(Stream::Stdout, _)));
        assert_eq!(logged.count(), noise.len());
    }
}

#[test]
fn an_unreadable_answer_fails_its_call_with_or_without_rules() {
    let indented = format!("{:#}", response(1, json!({ "content": [{ "id": 2, "text": "a" }] })));
    let id_last =
        format!("{:#}", json!({ "result": { "content": [{ "id": 2 }] }, "jsonrpc": "2.0", "id": 1 }));
    let broken = [
        "{\"jsonrpc\":\"2.0\",\"result\":{\"id\":2,\"text\":\"a\tb root@corp.example.com\"},\"id\":1}",
        r#"{"jsonrpc":"2.0","method":"notifications/x"}{"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"loading {x... {"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"Ready.{"id":1,"result":{},"jsonrpc":"2.0"}"#,
        r#"after a raw line feed"}]},"jsonrpc":"2.0","id":1}"#,
        "{\"jsonrpc\":\"2.0\",\"result\":{\"text\":\"a\nb\"},\"id\":1}",
        &indented,
        &id_last,
        &indented.replace('\n', "\r\n").replace("  ", ""),
        &format!("a log line with a stray {{ and \"\n{id_last}"),
    ];
    let ambiguous = [
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{},\"Result\":{}}",
        "{\"id\":1,\"result\":{}}",
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","result":{}}"#,
    ];
    for (rules, lines) in
        [(redacting(), [&broken[..], &ambiguous].concat()), (Rules::default(), broken.to_vec())]
    {
        let mut engine = Harness::new(Settings::wrap(), rules);
        for line in lines {
            engine.passes(call(1, "a"));
            engine.server(line);
            engine.wait(0.2);
            assert!(engine.error().starts_with("-31005"), "{line}");
        }
    }
}

#[test]
fn a_reply_that_is_logged_just_before_it_is_sent_and_one_behind_a_byte_order_mark_arrive() {
    for rules in [redacting(), Rules::default()] {
        let (mut engine, reply) = (Harness::new(Settings::wrap(), rules), response(1, json!({})));
        for written in [format!("sending {reply}\n{reply}"), format!("\u{feff}{reply}")] {
            engine.passes(call(1, "a"));
            engine.server(written);
            assert_eq!(engine.sent(Client), [format!("{reply}\n")]);
            engine.passes(call(1, "a"));
            engine.wait(1.0);
            engine.server(&reply);
            assert_eq!(engine.one(Client), reply);
        }
    }
}

#[test]
fn only_the_first_answer_to_a_request_passes() {
    let mut engine = Harness::share(Rules::default());
    engine.passes(call(1, "a"));
    for id in [json!(2), json!(1), json!(1), json!("1")] {
        engine.server(response(id, json!({})));
    }
    assert_eq!(engine.one(Client)["id"], 1);
}

#[test]
fn an_id_echoed_as_the_other_type_is_mended() {
    for rules in [allowing("a"), Rules::default()] {
        let mut engine = Harness::new(Settings::wrap(), rules);
        for (sent, echoed) in [(json!(1), json!("1")), (json!("1"), json!(1))] {
            engine.passes(request(sent.clone(), "ping", json!({})));
            engine.server(response(echoed, json!({})));
            assert_eq!(engine.one(Client), response(sent, json!({})));
        }
    }
}

#[test]
fn a_listing_is_never_taken_for_the_answer_to_a_request_with_a_similar_id() {
    let listing = || json!({ "tools": [{ "name": "hidden" }] });
    let mut engine = Harness::share(allowing("a"));
    engine.passes(request(1, "tools/list", json!({})));
    engine.passes(request("1", "ping", json!({})));
    engine.server(response("1", json!({})));
    assert_eq!(engine.one(Client), response("1", json!({})));
    engine.server(response("1", listing()));
    assert_eq!(engine.one(Client), response(1, json!({ "tools": [] })));

    for results in [[listing(), json!({})], [json!({}), listing()]] {
        for (lists, pings) in [(json!(1), json!("1")), (json!("1"), json!(1))] {
            engine.passes(request(lists, "tools/list", json!({})));
            engine.passes(request(pings, "ping", json!({})));
            results.iter().for_each(|result| engine.server(response(1, result.clone())));
            let answers = engine.messages(Client);
            assert!(answers.len() == 2 && !json!(answers).to_string().contains("hidden"), "{answers:?}");
        }
    }
}

#[test]
fn members_written_as_null_count_as_absent() {
    let mut engine = Harness::new(Settings::wrap(), Rules::default());
    engine.passes(call(1, "a"));
    let answer = json!({ "jsonrpc": "2.0", "id": 1, "method": null, "result": {} });
    engine.server(&answer);
    assert_eq!(engine.one(Client), answer);

    let mut engine = Harness::share(Rules { read_only: true, ..Rules::default() });
    let listing = engine.passes(call(1, "a"));
    let tools = json!([{ "name": "a", "annotations": { "readOnlyHint": true } }]);
    engine.server(
        json!({ "jsonrpc": "2.0", "id": listing["id"], "result": { "tools": tools }, "error": null }),
    );
    assert_eq!(engine.one(Server), call(1, "a"));
}

#[test]
fn each_member_of_a_batch_is_judged() {
    let mut engine = Harness::share(allowing("a"));
    engine.passes(request(1, "tools/list", json!({})));
    engine.server(json!([
        request(0, "roots/list", json!({})),
        response(1, json!({ "tools": [{ "name": "b" }] }))
    ]));
    assert_eq!(engine.one(Client)["result"], json!({ "tools": [] }));
}

#[test]
fn secrets_are_taken_out_of_every_kind_of_message() {
    let mut engine = Harness::share(redacting());
    let text = "write to root@corp.example.com";
    engine.passes(call(1, "a"));
    engine.passes(call(2, "a"));
    engine.server(notification("notifications/message", json!({ "level": "info", "data": text })));
    engine.server(request(0, "elicitation/create", json!({ "message": text })));
    engine.server(response(1, json!({ "content": [{ "type": "text", "text": text }] })));
    engine.server(json!({ "jsonrpc": "2.0", "id": 2, "error": { "code": 1, "message": text } }));
    engine.server(json!({ "jsonrpc": "2.0", "error": { "code": 1, "message": text } }));
    let shown = engine.messages(Client);
    assert_eq!(shown.len(), 5);
    assert!(
        shown.iter().all(|message| message.to_string().contains("write to [REDACTED_BY_MCPWIRE]")),
        "{shown:?}"
    );
}

#[test]
fn a_response_is_recorded_with_its_tool_latency_and_outcome() {
    for settings in [Settings::share(), Settings::wrap()] {
        let mut engine = Harness::new(settings, Rules::default());
        engine.passes(call(1, "a"));
        engine.wait(0.25);
        engine.server(response(1, json!({ "isError": true })));
        let Some(RecordKind::Message(message)) = engine.records.last() else {
            panic!("{:?}", engine.records)
        };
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
    let mut engine = Harness::share(Rules::default());
    engine.passes(call(1, "a"));
    engine.bytes(Server, response(1, json!({})).to_string());
    engine.connection_event(ConnectionEvent::Stderr("bye".into()));
    engine.server_ends("server exited with status 0");
    assert_eq!(engine.one(Client)["result"], json!({}));
    assert!(engine.records.contains(&RecordKind::ServerOutput(Stream::Stderr, "bye".into())));
}

#[test]
fn a_confined_servers_errors_say_what_was_refused_with_and_without_rules() {
    let explainer =
        mcpwire_engine::Explainer(std::sync::Arc::new(|text| text.contains("EROFS").then(|| "why".into())));
    let failed =
        |text: &str, is_error| json!({ "content": [{ "type": "text", "text": text }], "isError": is_error });
    for mut engine in [Harness::new(Settings::wrap(), Rules::default()), Harness::share(redacting())] {
        engine.connection_event(ConnectionEvent::Confined(explainer.clone()));
        for (result, shown) in [
            (failed("EROFS", true), failed("EROFS\nmcpwire's sandbox: why", true)),
            (failed("EROFS", false), failed("EROFS", false)),
            (failed("other", true), failed("other", true)),
        ] {
            engine.passes(call(1, "a"));
            engine.server(response(1, result));
            assert_eq!(engine.one(Client)["result"], shown);
        }
        engine.passes(call(2, "a"));
        engine.server(json!({ "jsonrpc": "2.0", "id": 2, "error": { "code": 1, "message": "EROFS" } }));
        assert_eq!(engine.error(), "1 EROFS\nmcpwire's sandbox: why");
        assert_eq!(engine.notices(), ["mcpwire's sandbox: why"; 2]);
    }
}
