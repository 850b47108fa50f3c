//! Answers and failures, as the client gets them.

use super::*;

#[test]
fn an_answer_becomes_one_line_however_it_was_laid_out() {
    let mut harness = Harness::initialized();
    for (headers, body) in [
        (&[][..], "\u{feff}{\r\n \"id\": 1,\n \"result\": {}\n}\n"),
        (&[], r#"[{"id":1,"result":{}}]"#),
        (
            STREAM,
            "\u{feff}: hello\r\rid: 1\ndata:\n\nevent: message\r\ndata: {\"id\":1,\r\ndata: \"result\":{}}\r\n\r\n",
        ),
    ] {
        let exchange = harness.call(1);
        harness.respond(exchange, 200, headers, body);
        assert_eq!(std::mem::take(&mut harness.delivered), [json!({ "id": 1, "result": {} })]);
    }
}

#[test]
fn each_failure_answers_its_own_request_with_the_cause_and_repeats_nothing() {
    let mut harness = Harness::initialized();
    let long = "x".repeat(2000);
    for (status, headers, body, cause) in [
        (502, &[][..], "upstream\ndown", "502 Bad Gateway: upstream down. The call may have run"),
        (429, &[("retry-after", "7")], "", "429 Too Many Requests (Retry-After: 7)"),
        (200, &[("content-type", "text/html")], "<p>", "\"text/html\" and not with MCP"),
        (202, &[], "", "without an answer"),
        (200, STREAM, "data: {}\n\n", "without an answer. The call may have run"),
        (200, &[], &long, "--max-message"),
        (400, &[], r#"{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"its own"}}"#, "its own"),
        (400, &[], r#"{"jsonrpc":"2.0","error":{"code":1,"message":"its own"}}"#, "its own"),
    ] {
        let (other, exchange) = (harness.call(1), harness.call(2));
        harness.respond(exchange, status, headers, body);
        let error = harness.error(2);
        assert!(error.contains(cause), "{error}");
        harness.cut(other);
        assert!(harness.error(1).contains("may have run") && harness.started.is_empty());
    }
}

#[test]
fn large_answers_take_turns_and_small_ones_do_not_wait() {
    let mut harness = Harness::initialized();
    harness.session.settings.max_message = 4 * LARGE_ANSWER;
    let exchanges = [1, 2, 3].map(|id| harness.call(id));
    for (exchange, size) in exchanges.into_iter().zip([LARGE_ANSWER, 2 * LARGE_ANSWER, 10]) {
        harness.begin(exchange, 200, STREAM, "data: ");
        harness.session.handle_chunk(exchange, vec![b'x'; size].into());
    }
    assert_eq!(exchanges.map(|exchange| harness.session.may_read(exchange)), [false, true, true]);
    harness.session.handle_chunk(exchanges[1], "\n\n".into());
    assert!(harness.session.may_read(exchanges[0]));
}

#[test]
fn a_guest_is_told_no_body_and_no_challenge() {
    let mut harness = Harness::new(Audience::Guests);
    let exchange = harness.call(1);
    harness.respond(exchange, 403, &[], r#"{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"ann"}}"#);
    assert!(!harness.error(1).contains("ann"));
    let exchange = harness.call(2);
    harness.respond(exchange, 200, &[], r#"{"id":2,"result":{"_meta":{"mcp/www_authenticate":["Bearer"]}}}"#);
    assert_eq!(harness.delivered, [json!({ "id": 2, "result": { "_meta": {} } })]);
    let exchange = harness.call(3);
    harness.respond(exchange, 200, &[], r#"{"id":3,"result":{"_meta":{"mcp/www\u005fauthenticate":[]}}}"#);
    assert_eq!(harness.delivered[1], json!({ "id": 3, "result": { "_meta": {} } }));
}

#[test]
fn a_gateways_error_is_not_taken_for_json_rpc() {
    for body in [
        r#"{"error":{"code":429,"message":"quota of ann"}}"#,
        r#"{"jsonrpc":"2.0","error":{"code":"limit","message":"quota of ann"}}"#,
        r#"{"jsonrpc":"2.0","error":{"code":1,"detail":"quota of ann"}}"#,
    ] {
        let mut harness = Harness::new(Audience::Guests);
        let exchange = harness.call(1);
        harness.respond(exchange, 429, &[], body);
        assert_eq!(harness.delivered[0]["jsonrpc"], "2.0");
        assert!(harness.error(1).ends_with("it answered 429 Too Many Requests"));
    }
    let mut harness = Harness::new(Audience::Owner);
    let (exchange, error) = (harness.call(1), json!({ "code": 1, "message": "no", "data": 2 }));
    harness.respond(exchange, 400, &[], &json!({ "jsonrpc": "2.0", "error": error, "trace": 3 }).to_string());
    assert_eq!(harness.delivered, [json!({ "jsonrpc": "2.0", "id": 1, "error": error })]);
}

#[test]
fn a_call_whose_answer_is_unreadable_may_have_run() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 200, &[("content-type", "application/json")], r#"{"id":1,"result":{"#);
    assert!(harness.error(1).contains("may have run"));
}

const NULL_ID: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"too wide"}}"#;

#[test]
fn an_error_with_no_id_answers_the_request_whose_response_holds_it() {
    let mut harness = Harness::initialized();
    harness.call(1);
    let (event, without_id) = (format!("id: 1\ndata: {NULL_ID}\n\n"), NULL_ID.replace(r#""id":null,"#, ""));
    for (headers, body) in [(&[][..], NULL_ID), (&[], &without_id), (STREAM, &event)] {
        let exchange = harness.call(2);
        harness.respond(exchange, 200, headers, body);
        assert!(harness.error(2) == "too wide" && harness.started.is_empty());
    }
}

#[test]
fn a_gateways_error_with_status_200_is_quoted_to_the_owner_alone() {
    let body = r#"{"error":{"message":"quota of ann"}}"#;
    for audience in [Audience::Owner, Audience::Guests] {
        for (headers, body) in [(&[][..], body), (STREAM, &format!("data: {body}\n\n"))] {
            let mut harness = Harness::new(audience);
            let exchange = harness.call(1);
            harness.respond(exchange, 200, headers, body);
            let error = harness.error(1);
            assert!(error.contains("may have run"), "{error}");
            assert_eq!(error.contains("quota of ann"), audience == Audience::Owner);
        }
    }
}

#[test]
fn an_error_that_is_about_no_request_becomes_a_warning() {
    let mut harness = Harness::initialized();
    harness.call(1);
    for (method, status) in [("notifications/roots/list_changed", 200), (INITIALIZED, 400)] {
        harness.send(json!({ "method": method }));
        let exchange = harness.expect(method).0;
        harness.respond(exchange, status, &[], NULL_ID);
    }
    let stream = harness.expect("GET").0;
    harness.begin(stream, 200, STREAM, &format!("data: {NULL_ID}\n\n"));
    assert_eq!(harness.warnings.iter().filter(|warning| warning.contains("too wide")).count(), 3);
    assert!(harness.delivered.is_empty());
}

#[test]
fn a_refused_renewal_gives_the_servers_reason() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 404, &[], "");
    let exchange = harness.expect("initialize").0;
    harness.respond(exchange, 200, &[], NULL_ID);
    assert!(harness.error(1).ends_with("(error -32600: too wide)"));
}
