//! Sessions that expire, and errors that only look as if they had.

use super::*;

#[test]
fn an_expired_session_is_renewed_once_for_all_that_it_turned_down() {
    for (status, body) in [(404, ""), (400, "Bad Request: No valid session ID provided")] {
        let mut harness = Harness::initialized();
        harness.send(json!({ "id": 9, "method": "resources/subscribe", "params": { "uri": "a:b" } }));
        let exchange = harness.expect("resources/subscribe").0;
        harness.respond(exchange, 200, &[], r#"{"id":9,"result":{}}"#);
        let (first, second) = (harness.call(1), harness.call(2));
        harness.respond(first, status, &[], body);
        if status == 400 {
            let ping = harness.expect("ping").0;
            harness.respond(ping, status, &[], body);
        }
        assert_eq!(body_of(&harness.started[0].1)["params"], json!({ "n": 1 }));
        harness.accept_handshake("two");
        harness.expect("resources/subscribe");
        assert_eq!(harness.expect("tools/call").1.headers[SESSION_ID], "two");
        harness.respond(second, status, &[], body);
        let second = harness.expect("tools/call").0;
        assert_eq!(harness.delivered.pop().unwrap()["method"], "notifications/tools/list_changed");
        harness.delivered.clear();
        harness.respond(second, status, &[], body);
        assert!(harness.error(2).contains(&status.to_string()) && harness.started.is_empty());
    }
}

#[test]
fn a_subscription_that_the_new_session_turns_down_starts_no_further_session() {
    let mut harness = Harness::initialized();
    harness.send(json!({ "id": 9, "method": "resources/subscribe", "params": { "uri": "a:b" } }));
    let exchange = harness.expect("resources/subscribe").0;
    harness.respond(exchange, 200, &[], r#"{"id":9,"result":{}}"#);
    let exchange = harness.call(1);
    harness.respond(exchange, 404, &[], "");
    harness.accept_handshake("two");
    let exchange = harness.expect("resources/subscribe").0;
    harness.expect("tools/call");
    harness.respond(exchange, 404, &[], "no such resource");
    assert!(harness.started.is_empty());
}

#[test]
fn a_failed_renewal_answers_what_waited_and_the_next_request_tries_again() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 404, &[], "");
    let exchange = harness.expect("initialize").0;
    harness.respond(exchange, 429, &[], "");
    assert!(harness.error(1).contains("429") && harness.started.is_empty());
    harness.send(json!({ "id": 2, "method": "ping" }));
    harness.accept_handshake("two");
    harness.expect("ping");
}

#[test]
fn a_tools_own_error_about_a_session_repeats_the_call_only_if_a_ping_is_denied_too() {
    let error = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"invalid session id"}}"#;
    for status in [400, 404] {
        let mut harness = Harness::initialized();
        let exchange = harness.call(1);
        harness.respond(exchange, status, &[], error);
        let (exchange, ping) = harness.expect("ping");
        harness.respond(exchange, 200, &[], &json!({ "id": body_of(&ping)["id"], "result": {} }).to_string());
        assert!(harness.error(1) == "invalid session id" && harness.started.is_empty());

        let exchange = harness.call(1);
        harness.respond(exchange, status, &[], error);
        let exchange = harness.expect("ping").0;
        harness.cut(exchange);
        assert!(harness.error(1) == "invalid session id" && harness.started.is_empty());

        let exchange = harness.call(1);
        harness.respond(exchange, status, &[], error);
        let exchange = harness.expect("ping").0;
        harness.respond(exchange, status, &[], error);
        harness.accept_handshake("two");
        assert_eq!(harness.expect("tools/call").1.headers[SESSION_ID], "two");
    }
}

#[test]
fn a_400_that_speaks_of_a_session_repeats_no_call_while_a_ping_is_answered() {
    for body in [
        r#"{"detail":"browser session closed"}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"browser session closed"}}"#,
    ] {
        let mut harness = Harness::initialized();
        let exchange = harness.call(1);
        harness.respond(exchange, 400, &[], body);
        let (exchange, ping) = harness.expect("ping");
        harness.respond(exchange, 200, &[], &json!({ "id": body_of(&ping)["id"], "result": {} }).to_string());
        assert!(harness.error(1).contains("browser session closed") && harness.started.is_empty());
    }
}

#[test]
fn a_late_doubtful_error_repeats_the_call_only_if_it_is_the_one_that_ended_the_session() {
    let error = |id: u32, text: &str| {
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32000, "message": text } }).to_string()
    };
    let mut harness = Harness::initialized();
    let (refused, ran) = (harness.call(1), harness.call(2));
    harness.send(json!({ "id": 3, "method": "tools/list" }));
    let exchange = harness.expect("tools/list").0;
    harness.respond(exchange, 400, &[], &error(3, "unknown session"));
    harness.accept_handshake("two");
    harness.expect("tools/list");
    harness.delivered.clear();
    harness.respond(ran, 400, &[], &error(2, "browser session closed"));
    assert!(harness.started.is_empty());
    assert_eq!(harness.error(2), "browser session closed");
    harness.respond(refused, 400, &[], &error(1, "unknown session"));
    assert_eq!(harness.expect("tools/call").1.headers[SESSION_ID], "two");
}

#[test]
fn a_call_that_waited_for_a_failed_renewal_did_not_run() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 404, &[], "");
    let exchange = harness.expect("initialize").0;
    harness.respond(exchange, 502, &[], "");
    assert!(harness.error(1).ends_with("502 Bad Gateway"));
}

#[test]
fn an_answer_to_an_expired_sessions_request_does_not_reach_the_next_session() {
    let event = |message: Value| format!("data: {message}\n\n");
    let ask = |id: u32| event(json!({ "id": id, "method": "elicitation/create" }));
    let cancel = |id: &Value| json!({ "jsonrpc": "2.0", "method": CANCELLED, "params": { "requestId": id } });
    let mut harness = Harness::initialized();
    let old = harness.call(1);
    harness.begin(old, 200, STREAM, &(ask(0) + &ask(1)));
    assert_eq!(std::mem::take(&mut harness.delivered)[0]["id"], 0);
    harness.send(json!({ "id": 1, "result": {} }));
    harness.expect("POST");
    let exchange = harness.call(2);
    harness.respond(exchange, 404, &[], "");
    assert_eq!(harness.delivered, [cancel(&json!(0))]);
    harness.accept_handshake("two");
    harness.delivered.clear();

    let new = harness.expect("tools/call").0;
    harness.begin(new, 200, STREAM, &(ask(0) + &ask(1)));
    harness.session.handle_chunk(old, (ask(2) + &event(cancel(&json!(0)))).into());
    harness.session.handle_chunk(new, event(cancel(&json!(1))).into());
    harness.send(json!({ "id": 0, "result": { "action": "accept" } }));
    assert!(harness.started.is_empty());
    let [first, second, _, cancelled] = &std::mem::take(&mut harness.delivered)[..] else { panic!() };
    assert!(first["id"].is_string() && first["id"] != second["id"] && *cancelled == cancel(&second["id"]));
    harness.send(json!({ "id": first["id"], "result": { "action": "decline" } }));
    assert_eq!(body_of(&harness.expect("POST").1), json!({ "id": 0, "result": { "action": "decline" } }));
}

#[test]
fn a_404_for_a_resource_or_a_prompt_ends_the_session_only_if_a_ping_gets_one_too() {
    let error = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32002,"message":"no such thing"}}"#;
    for (method, body) in
        [("resources/read", error), ("resources/read", "no such thing"), ("prompts/get", error)]
    {
        let mut harness = Harness::initialized();
        let refused = |harness: &mut Harness| {
            harness.send(json!({ "id": 1, "method": method, "params": { "uri": "a:b", "name": "p" } }));
            let exchange = harness.expect(method).0;
            harness.respond(exchange, 404, &[], body);
            harness.expect("ping")
        };
        let (exchange, ping) = refused(&mut harness);
        harness.respond(exchange, 200, &[], &json!({ "id": body_of(&ping)["id"], "result": {} }).to_string());
        assert!(harness.error(1).ends_with("no such thing") && harness.started.is_empty());

        let exchange = refused(&mut harness).0;
        harness.respond(exchange, 404, &[], "");
        harness.accept_handshake("two");
        assert_eq!(harness.expect(method).1.headers[SESSION_ID], "two");
    }
}

#[test]
fn a_404_for_a_notification_renews_the_session_if_a_ping_gets_one_too() {
    let (mut harness, method) = (Harness::initialized(), "notifications/roots/list_changed");
    let refused = |harness: &mut Harness| {
        harness.send(json!({ "method": method }));
        let exchange = harness.expect(method).0;
        harness.respond(exchange, 404, &[], "");
        harness.expect("ping")
    };
    let (exchange, ping) = refused(&mut harness);
    harness.respond(exchange, 200, &[], &json!({ "id": body_of(&ping)["id"], "result": {} }).to_string());
    assert!(harness.started.is_empty() && harness.delivered.is_empty());

    let exchange = refused(&mut harness).0;
    harness.respond(exchange, 404, &[], "");
    harness.accept_handshake("two");
    let (exchange, ping) = harness.expect("ping");
    assert_eq!(ping.headers[SESSION_ID], "two");
    harness.respond(exchange, 404, &[], "");
    assert!(harness.started.is_empty() && harness.delivered.iter().all(|message| message["id"].is_null()));
}
