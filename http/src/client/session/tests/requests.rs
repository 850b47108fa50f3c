//! What is posted, and when.

use super::*;

#[test]
fn a_server_that_rejects_initialize_is_tried_as_http_and_sse() {
    for (endpoint, is_followed) in [("/messages?s=1", true), ("https://b.example/messages", false)] {
        let mut harness = Harness::new(Audience::Owner);
        harness.send(json!({ "id": 0, "method": "initialize" }));
        let exchange = harness.expect("initialize").0;
        harness.respond(exchange, 405, &[], "");
        let stream = harness.expect("GET").0;
        harness.begin(stream, 200, STREAM, &format!("event: endpoint\ndata: {endpoint}\n\n"));
        if !is_followed {
            assert!(harness.error(0).contains("another origin") && harness.started.is_empty());
            continue;
        }
        let (exchange, request) = harness.expect("initialize");
        assert_eq!(request.url.as_str(), "https://a.example/messages?s=1");
        harness.respond(exchange, 202, &[], "Accepted");
        harness.session.handle_chunk(stream, "data: {\"id\":0,\"result\":{}}\n\n".into());
        let exchange = harness.call(1);
        harness.respond(exchange, 202, &[], "");
        assert_eq!(harness.delivered.remove(0)["id"], 0);
        harness.cut(stream);
        assert!(harness.error(1).contains("may have run"));
        harness.send(json!({ "id": 2, "method": "ping" }));
        harness.expect("GET");
    }
}

#[test]
fn a_header_mismatch_lists_the_tools_and_tries_once_more() {
    let mut harness = Harness::new(Audience::Owner);
    let mismatch = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32020,"message":"mismatch"}}"#;
    harness.send(stateless(1, "tools/call"));
    let exchange = harness.expect("tools/call").0;
    harness.respond(exchange, 400, &[], mismatch);
    let (exchange, request) = harness.expect("tools/list");
    let schema = json!({ "properties": { "a": { "type": "string", "x-mcp-header": "A" } } });
    let listing = json!({ "id": body_of(&request)["id"], "result": { "tools": [{ "name": "t", "inputSchema": schema }] } });
    harness.respond(exchange, 200, &[], &listing.to_string());
    let (exchange, request) = harness.expect("tools/call");
    assert_eq!(request.headers["mcp-param-a"], "x");
    harness.respond(exchange, 400, &[], mismatch);
    assert!(harness.error(1) == "mismatch" && harness.started.is_empty());
}

#[test]
fn a_stateless_cancel_closes_the_stream_and_an_older_one_is_posted() {
    let cancel = json!({ "method": CANCELLED, "params": { "requestId": 1 } });
    let mut harness = Harness::new(Audience::Owner);
    harness.send(stateless(1, "tools/call"));
    let exchange = harness.expect("tools/call").0;
    harness.send(cancel.clone());
    assert!(harness.aborted == [exchange] && harness.started.is_empty());
    let mut harness = Harness::initialized();
    harness.call(1);
    harness.send(cancel);
    harness.expect(CANCELLED);
}

#[test]
fn requests_past_the_limit_wait_and_closing_deletes_the_session() {
    let mut harness = Harness::initialized();
    (0..MAX_EXCHANGES + 1).for_each(|id| harness.send(json!({ "id": id, "method": "ping" })));
    assert!(harness.started.len() == MAX_EXCHANGES && harness.session.queued_bytes() > 0);
    let first = harness.started[0].0;
    harness.respond(first, 200, &[], r#"{"id":0,"result":{}}"#);
    assert_eq!(std::mem::take(&mut harness.started).len(), MAX_EXCHANGES + 1);
    harness.session.close();
    harness.drain();
    let headers = harness.expect("DELETE").1.headers;
    assert!(headers[SESSION_ID] == "one" && headers[PROTOCOL_VERSION] == "2025-06-18");
}
