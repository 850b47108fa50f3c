//! A client's line that two parsers could read differently never reaches the server.

use mcpwire_engine::Settings;
use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Glob, Rules};
use serde_json::json;

use crate::harness::*;

fn denying() -> Rules {
    Rules { deny: Glob::list("write"), ..Rules::default() }
}

#[test]
fn no_spelling_of_a_denied_call_gets_through_and_each_is_answered() {
    let spellings = [
        (r#""method":"tools/call","params":{"name":"write","arguments":{"x":NaN}}"#, -32700),
        (r#""method":"tools/call","params":{"name":"read","arguments":{"x":"\ud800"}}"#, -32700),
        (r#""method":"tools/call","params":{"name":"write","name":"read"}"#, -32600),
        (r#""method":"tools/call","params":{"name":"write","n\u0061me":"read"}"#, -32600),
        (r#""method":"tools/call","params":{"name":"read","arguments":{"a":{"b":1,"b":2}}}"#, -32600),
        (r#""method":"tools/call","params":{"name":"read","Name":"write"}"#, -32600),
        (r#""method":"tools/call","params":{"name\u0000":"write","name":"read"}"#, -32600),
        (r#""method":"tools/call","params":{"name":"read"},"paramſ":{"name":"write"}"#, -32600),
        (r#""method":"ping","METHOD":"tools/call","params":{"name":"write"}"#, -32600),
        (r#""method":"Tools/Call","params":{"name":"write"}"#, -32600),
        (r#""method":"tools/call","params":{"name":"write"},"result":{}"#, -32600),
        (r#""method":["tools/call"],"params":{"name":"write"}"#, -32600),
        (r#""method":"tools\/call","params":{"name":"\u0077rite"}"#, -32601),
        (r#""method":"tools/call","params":{"name":["write"]}"#, -32602),
        (r#""method":"tools/call","params":{"name":"write\u0000"}"#, -32602),
        (r#""method":"tools/call","params":["write"]"#, -32602),
        (r#""method":"tools/call","params":{"name":"read","arguments":"{}"}"#, -32602),
        (
            r#""method":"ping"}{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write"}"#,
            -32700,
        ),
    ];
    for settings in [Settings::share(), Settings::wrap()] {
        let mut engine = Harness::new(settings, denying());
        for (members, code) in spellings {
            engine.client(format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#));
            engine.nothing(Server);
            let answer = engine.one(Client);
            assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(1), &json!(code)), "{members}");
        }
    }
}

#[test]
fn a_call_between_bare_carriage_returns_stays_inside_its_ping() {
    let mut engine = Harness::share(denying());
    engine.client(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":{{\"x\":\r{}\r}}}}\r",
        call(2, "write")
    ));
    let sent = engine.sent(Server).concat();
    assert_eq!(sent, format!("{}\n", request(1, "ping", json!({ "x": call(2, "write") }))).as_bytes());
}

#[test]
fn a_batch_is_refused_and_each_request_in_it_is_answered() {
    let mut engine = Harness::share(Rules::default());
    engine.client(json!([call(1, "a"), notification("notifications/initialized", json!({})), call(2, "b")]));
    let ids: Vec<_> = engine
        .messages(Client)
        .iter()
        .map(|answer| (answer["id"].clone(), answer["error"]["code"].clone()))
        .collect();
    assert_eq!(ids, [(json!(1), json!(-32600)), (json!(2), json!(-32600))]);
    assert!(engine.refused("[]").starts_with("-32600"));
}

#[test]
fn a_call_without_an_id_is_dropped_and_never_answered() {
    let mut engine = Harness::share(Rules::default());
    engine.client(notification("tools/call", json!({ "name": "read" })));
    engine.client(r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"a":1,"a":2}}"#);
    engine.client(" \r");
    engine.nothing(Server);
    engine.nothing(Client);
    assert!(format!("{:?}", engine.records).contains("a request needs an id"));
}

#[test]
fn an_id_that_cannot_be_read_is_left_out_of_the_error() {
    let mut engine = Harness::share(Rules::default());
    for line in [
        &b"hello"[..],
        b"\xff\xfe",
        b"42",
        br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#,
        br#"{"jsonrpc":"2.0","method":"ping""#,
    ] {
        engine.bytes(Client, [line, b"\n"].concat());
        let answer = engine.one(Client);
        assert!(answer.get("id").is_none() && answer["error"].is_object(), "{answer}");
    }
    engine.nothing(Server);
}

#[test]
fn ids_that_servers_would_respell_are_refused() {
    let mut engine = Harness::share(Rules::default());
    for id in ["1.0", "1e0", "-0", "1.5", "true", "9007199254740993"] {
        assert!(
            engine.refused(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#)).starts_with("-32600"),
            "{id}"
        );
    }
    for id in [json!(0), json!(""), json!("0"), json!(-9007199254740991_i64)] {
        assert_eq!(engine.passes(request(id.clone(), "ping", json!({})))["id"], id);
    }
}

#[test]
fn a_second_request_under_an_id_in_flight_is_refused() {
    let mut engine = Harness::share(Rules::default());
    engine.passes(call(1, "a"));
    assert!(engine.refused(call(1, "b")).contains("already in use"));
    engine.arrive();
    engine.passes(call(1, "c"));
}

#[test]
fn what_passes_keeps_its_number_text_its_order_and_its_unknown_members() {
    let line = r#"{"z":0,"params":{"_meta":{"progressToken":1.50},"arguments":{"n":12345678901234567890,"s":"a  \u00e9😀"},"name":"a"},"method":"tools/call","id":"x","jsonrpc":"2.0"}"#;
    let mut engine = Harness::share(denying());
    for byte in format!(" {} \r\n", line.replace(",\"", " ,\t\"")).bytes() {
        engine.bytes(Client, [byte]);
    }
    assert_eq!(engine.sent(Server), [format!("{line}\n")]);
}
