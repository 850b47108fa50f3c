use hyper::header::COOKIE;
use serde_json::Value;

use super::*;
use crate::agent::SendError;
use crate::metadata::PROTOCOL_VERSION;

/// A session, and everything that has come out of it.
struct Harness {
    session: Session,
    started: VecDeque<(ExchangeId, Request, Duration)>,
    aborted: Vec<ExchangeId>,
    delivered: Vec<Value>,
}

impl Harness {
    fn new(audience: Audience) -> Self {
        let (url, id_prefix) = ("https://a.example/mcp".parse().unwrap(), "own-".into());
        let settings =
            Settings { url, audience, max_message: 1000, has_client_credentials: false, id_prefix };
        Self {
            session: Session::new(settings),
            started: VecDeque::new(),
            aborted: Vec::new(),
            delivered: Vec::new(),
        }
    }

    /// With session `one` set up, and no stream of the server's own.
    fn initialized() -> Self {
        let mut harness = Self::new(Audience::Owner);
        harness.send(json!({ "id": 0, "method": "initialize", "params": { "n": 1 } }));
        harness.send(json!({ "method": INITIALIZED }));
        harness.accept_handshake("one");
        harness.delivered.clear();
        harness
    }

    fn accept_handshake(&mut self, session: &str) {
        let (exchange, request) = self.expect("initialize");
        assert!(self.started.is_empty() && !request.headers.contains_key(SESSION_ID));
        let result =
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": { "listChanged": true } } });
        let body = json!({ "id": body_of(&request)["id"], "result": result }).to_string();
        self.respond(exchange, 200, &[("mcp-session-id", session)], &body);
        let exchange = self.expect(INITIALIZED).0;
        assert!(self.started.is_empty());
        self.respond(exchange, 202, &[], "");
        let exchange = self.expect("GET").0;
        self.respond(exchange, 405, &[], "");
    }

    fn drain(&mut self) {
        while let Some(output) = self.session.poll_output() {
            match output {
                Output::Start { id, request, delay, .. } => self.started.push_back((id, request, delay)),
                Output::Abort(id) => self.aborted.push(id),
                Output::Deliver(line) => {
                    assert_eq!(line.iter().position(|byte| b"\r\n".contains(byte)), Some(line.len() - 1));
                    self.delivered.push(serde_json::from_slice(&line).unwrap());
                }
                Output::Release(_) | Output::Warn(_) => {}
            }
        }
    }

    fn send(&mut self, message: Value) {
        self.session.handle_line(format!("{message}\n").into());
        self.drain();
    }

    fn call(&mut self, id: u32) -> ExchangeId {
        self.send(json!({ "id": id, "method": "tools/call", "params": { "name": "t" } }));
        self.expect("tools/call").0
    }

    /// The next request, which must have this JSON-RPC method, or else this HTTP method.
    #[track_caller]
    fn expect(&mut self, method: &str) -> (ExchangeId, Request) {
        let (id, request, _) = self.started.pop_front().unwrap_or_else(|| panic!("no {method}"));
        assert_eq!(body_of(&request)["method"].as_str().unwrap_or(request.method.as_str()), method);
        (id, request)
    }

    /// The body comes one byte at a time.
    fn begin(&mut self, id: ExchangeId, status: u16, headers: &[(&str, &str)], body: &str) {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        self.session.handle_head(id, status.try_into().unwrap(), &headers.collect());
        body.bytes().for_each(|byte| self.session.handle_chunk(id, vec![byte].into()));
        self.drain();
    }

    fn respond(&mut self, id: ExchangeId, status: u16, headers: &[(&str, &str)], body: &str) {
        self.begin(id, status, headers, body);
        self.session.handle_end(id, Ok(()));
        self.drain();
    }

    fn cut(&mut self, id: ExchangeId) {
        self.session.handle_end(id, Err(SendError::Cut("reset".into()).into()));
        self.drain();
    }

    /// The one message that the client has had, which must be an error.
    #[track_caller]
    fn error(&mut self, id: u32) -> String {
        let [response] = &std::mem::take(&mut self.delivered)[..] else { panic!("not one answer") };
        assert_eq!(response["id"], id);
        response["error"]["message"].as_str().unwrap().to_owned()
    }
}

const STREAM: &[(&str, &str)] = &[("content-type", "Text/Event-Stream; charset=utf-8")];

fn body_of(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

fn stateless(id: u32, method: &str) -> Value {
    let meta = json!({ mcpwire_engine::wire::META_VERSION: "2026-07-28" });
    json!({ "id": id, "method": method, "params": { "name": "t", "arguments": { "a": "x" }, "_meta": meta } })
}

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
fn a_cut_stream_is_resumed_after_its_delay_a_few_times() {
    let mut harness = Harness::initialized();
    let mut exchange = harness.call(1);
    harness.begin(exchange, 200, STREAM, "id: 7\nretry: 200\ndata:\n\nid: 8\ndata: {\"id");
    for millis in [200, 300, 450, 675] {
        harness.cut(exchange);
        assert_eq!(harness.started[0].2, Duration::from_millis(millis));
        let (next, request) = harness.expect("GET");
        assert_eq!(request.headers["last-event-id"], "7");
        exchange = next;
    }
    harness.cut(exchange);
    assert!(harness.error(1).contains("may have run") && harness.started.is_empty());
}

#[test]
fn a_call_is_not_posted_again_when_its_resumption_finds_the_session_gone() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 200, STREAM, "id: 7\ndata:\n\n");
    let exchange = harness.expect("GET").0;
    harness.respond(exchange, 404, &[], "");
    assert!(harness.error(1).contains("may have run") && harness.started.is_empty());
}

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
fn a_cut_listen_is_repeated_and_acknowledged_once() {
    let mut harness = Harness::new(Audience::Owner);
    let meta = json!({ mcpwire_engine::wire::META_SUBSCRIPTION: 1 });
    let acknowledgement =
        json!({ "method": "notifications/subscriptions/acknowledged", "params": { "_meta": meta } });
    harness.send(stateless(1, "subscriptions/listen"));
    for _ in 0..10 {
        let exchange = harness.expect("subscriptions/listen").0;
        harness.respond(exchange, 200, STREAM, &format!("data: {acknowledgement}\n\n"));
    }
    assert_eq!(harness.delivered, [acknowledgement]);
}

#[test]
fn a_listen_that_the_server_has_cancelled_is_not_repeated() {
    let mut harness = Harness::new(Audience::Owner);
    let meta = json!({ mcpwire_engine::wire::META_SUBSCRIPTION: 1 });
    let acknowledgement =
        json!({ "method": "notifications/subscriptions/acknowledged", "params": { "_meta": meta } });
    let cancel = json!({ "method": CANCELLED, "params": { "requestId": 1 } });
    harness.send(stateless(1, "subscriptions/listen"));
    let exchange = harness.expect("subscriptions/listen").0;
    harness.respond(exchange, 200, STREAM, &format!("data: {acknowledgement}\n\ndata: {cancel}\n\n"));
    assert_eq!(harness.delivered[..2], [acknowledgement, cancel]);
    assert!(harness.started.is_empty());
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
fn requests_past_the_limit_wait_and_closing_deletes_the_session() {
    let mut harness = Harness::initialized();
    (0..MAX_EXCHANGES + 1).for_each(|id| harness.send(json!({ "id": id, "method": "ping" })));
    assert!(harness.started.len() == MAX_EXCHANGES && harness.session.queued_bytes() > 0);
    let first = harness.started[0].0;
    harness.respond(first, 200, &[("set-cookie", "lb=3; Path=/")], r#"{"id":0,"result":{}}"#);
    assert_eq!(std::mem::take(&mut harness.started).len(), MAX_EXCHANGES + 1);
    harness.session.close();
    harness.drain();
    let headers = harness.expect("DELETE").1.headers;
    assert!(
        headers[SESSION_ID] == "one"
            && headers[COOKIE] == "lb=3"
            && headers[PROTOCOL_VERSION] == "2025-06-18"
    );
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
fn a_call_whose_answer_is_unreadable_may_have_run() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 200, &[("content-type", "application/json")], r#"{"id":1,"result":{"#);
    assert!(harness.error(1).contains("may have run"));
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
fn an_acknowledgement_that_names_a_call_does_not_make_it_repeatable() {
    let mut harness = Harness::initialized();
    let meta = json!({ mcpwire_engine::wire::META_SUBSCRIPTION: 1 });
    let acknowledgement =
        json!({ "method": "notifications/subscriptions/acknowledged", "params": { "_meta": meta } });
    let exchange = harness.call(1);
    harness.respond(exchange, 200, STREAM, &format!("data: {acknowledgement}\n\n"));
    assert!(harness.started.is_empty());
}

#[test]
fn the_servers_own_stream_is_asked_for_again_if_the_server_was_only_busy() {
    for (status, is_asked_again) in [(429, true), (503, true), (405, false), (500, false)] {
        let mut harness = Harness::initialized();
        harness.send(json!({ "method": INITIALIZED }));
        let exchange = harness.expect(INITIALIZED).0;
        harness.respond(exchange, 202, &[], "");
        let exchange = harness.expect("GET").0;
        harness.respond(exchange, status, &[], "");
        assert_eq!(harness.started.len(), usize::from(is_asked_again), "{status}");
    }
}

#[test]
fn an_event_id_is_sent_back_in_utf_8_and_one_that_no_header_can_hold_resumes_nothing() {
    let mut harness = Harness::initialized();
    let exchange = harness.call(1);
    harness.respond(exchange, 200, STREAM, "id: é7\ndata:\n\n");
    assert_eq!(harness.expect("GET").1.headers["last-event-id"].as_bytes(), "é7".as_bytes());
    let exchange = harness.call(2);
    harness.respond(exchange, 200, STREAM, "id: \x017\ndata:\n\n");
    assert!(harness.error(2).contains("may have run") && harness.started.is_empty());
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
