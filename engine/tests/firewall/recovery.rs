//! `join` through a failed dial, a lost session and the end of a share.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::record::ExitReason;
use mcpwire_engine::rules::Rules;
use mcpwire_engine::{ConnectionEvent, Settings, UpstreamError, UpstreamErrorKind};
use serde_json::json;

use crate::harness::*;

fn connect(engine: &mut Harness) {
    engine.connection_event(ConnectionEvent::Connected { max_message: 1 << 20 });
}

fn joined() -> Harness {
    let mut engine = Harness::new(Settings::join(), Rules::default());
    connect(&mut engine);
    engine
}

#[test]
fn messages_wait_in_order_for_the_first_connection() {
    let mut engine = Harness::new(Settings::join(), Rules::default());
    let early = [initialize(json!({})), notification("notifications/initialized", json!({})), call(1, "a")];
    early.iter().chain(&[call(2, "b"), cancel(2)]).for_each(|message| engine.client(message));
    engine.connection_event(ConnectionEvent::ClientFinished);
    engine.wait(20.0);
    assert_eq!(engine.messages(Server), early[..1]);
    connect(&mut engine);
    assert_eq!(engine.messages(Server), early[1..]);
    engine.wait(9.0);
    assert!(engine.closed.is_empty());
}

#[test]
fn only_a_first_request_that_is_harmless_to_repeat_goes_before_the_welcome() {
    let listing = |id| request(id, "tools/list", json!({}));
    let cases = [(listing(1), 1), (call(1, "a"), 0), (request(1, "x/unknown", json!({})), 0)];
    for (first, early) in cases {
        let mut engine = Harness::new(Settings::join(), Rules::default());
        let messages = [first, listing(2)];
        messages.iter().for_each(|message| engine.client(message));
        assert_eq!(engine.messages(Server), messages[..early]);
        connect(&mut engine);
        assert_eq!(engine.messages(Server), messages[early..]);
    }
}

#[test]
fn a_failed_first_dial_is_told_to_a_request_before_or_after_it() {
    let mut engine = Harness::new(Settings::join(), Rules::default());
    engine.client(request(1, "server/discover", json!({})));
    assert_eq!(engine.messages(Server).len(), 1);
    engine.server_ends("the share is full");
    assert!(engine.error().contains("the share is full"));
    assert!(engine.refused(initialize(json!({}))).contains("the share is full"));
    engine.wait(5.0);
    assert_eq!(
        (engine.exit, engine.opened.len()),
        (Some(ExitReason::ServerGone("the share is full".into())), 1)
    );
}

#[test]
fn the_end_of_a_share_is_final() {
    let mut engine = joined();
    engine.connection_event(ConnectionEvent::ServerEnded(UpstreamError::new(
        UpstreamErrorKind::BudgetSpent,
        "spent",
    )));
    assert_eq!(engine.refused(call(1, "a")), "-32000 [MCPWire] Session call budget exhausted.");
    engine.wait(60.0);
    assert_eq!((engine.exit, engine.opened.len()), (Some(ExitReason::BudgetSpent), 1));
}

#[test]
fn a_fresh_session_repeats_the_handshake_but_never_a_call() {
    let mut engine = joined();
    engine.exchange(
        initialize(json!({ "elicitation": {} })),
        json!({ "capabilities": { "tools": {}, "prompts": {} } }),
    );
    for (method, uri) in [("subscribe", "a"), ("subscribe", "b"), ("unsubscribe", "a")] {
        engine.exchange(request(1, &format!("resources/{method}"), json!({ "uri": uri })), json!({}));
    }
    engine.passes(call(2, "pay"));
    engine.bytes(Server, "{\"jsonrpc\":\"2.0\",\"id\":2,\"res");
    engine.server_ends("the session was lost");
    assert!(engine.error().contains("may have run"));

    engine.client(call(3, "read"));
    engine.wait(1.0);
    assert_eq!(engine.opened.len(), 2);
    connect(&mut engine);
    let repeated = engine.one(Server);
    assert_eq!(repeated["params"], initialize(json!({ "elicitation": {} }))["params"]);
    engine.server(response(repeated["id"].clone(), json!({})));
    let sent = engine.messages(Server);
    assert_eq!(
        names(&json!(sent), "method"),
        ["notifications/initialized", "resources/subscribe", "tools/call"]
    );
    assert_eq!((&sent[1]["params"]["uri"], &sent[2]), (&json!("b"), &call(3, "read")));
    engine.server(response(sent[1]["id"].clone(), json!({})));
    let told = names(&json!(engine.messages(Client)), "method");
    assert_eq!(told, ["notifications/tools/list_changed", "notifications/prompts/list_changed"]);
}

#[test]
fn a_stateless_listen_goes_on_in_the_fresh_session_and_tells_of_the_change() {
    let mut engine = joined();
    let wanted = json!({ "toolsListChanged": true });
    let listen = stateless(request(1, "subscriptions/listen", json!({ "notifications": wanted })), json!({}));
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 1 });
    let acknowledged = notification(
        "notifications/subscriptions/acknowledged",
        json!({ "_meta": meta, "notifications": wanted }),
    );
    engine.passes(&listen);
    engine.server(&acknowledged);
    assert_eq!(engine.one(Client), acknowledged);
    engine.server_ends("the session was lost");
    engine.wait(1.0);
    connect(&mut engine);
    assert_eq!(engine.one(Server), listen);
    engine.server(&acknowledged);
    assert_eq!(
        engine.one(Client),
        notification("notifications/tools/list_changed", json!({ "_meta": meta }))
    );
}

#[test]
fn a_server_that_keeps_crashing_is_started_only_for_a_request_and_ever_more_slowly() {
    let mut engine = joined();
    for _ in 0..4 {
        engine.server_ends("server exited with status 1");
        engine.wait(1.0);
        connect(&mut engine);
    }
    assert_eq!(engine.opened.len(), 4);
    engine.client(call(1, "a"));
    assert_eq!(engine.opened.len(), 4);
    engine.wait(1.0);
    assert_eq!(engine.opened.len(), 5);
}

#[test]
fn a_host_that_is_away_fails_waiting_calls_and_is_tried_again_for_the_next() {
    let mut engine = joined();
    engine.server_ends("the host stopped");
    engine.wait(1.0);
    engine.client(call(1, "a"));
    engine.server_ends("the host is unreachable");
    assert_eq!(engine.error(), "-31006 [MCPWire] Not answered: the host is unreachable.");
    engine.wait(3600.0);
    assert_eq!(engine.opened.len(), 2);
    engine.client(call(2, "a"));
    connect(&mut engine);
    assert_eq!(engine.one(Server), call(2, "a"));
}

#[test]
fn a_refused_handshake_fails_waiting_calls_unless_the_host_is_ending_that_session() {
    for (code, closes) in [(-32602, 1), (-31006, 0)] {
        let mut engine = joined();
        engine.exchange(initialize(json!({})), json!({}));
        engine.server_ends("the session was lost");
        engine.client(call(1, "a"));
        engine.wait(1.0);
        connect(&mut engine);
        let id = engine.one(Server)["id"].take();
        engine.server(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": "no" } }));
        assert_eq!(engine.closed.len(), closes);
        engine.server_ends("goodbye");
        let error = engine.error();
        assert!(error.starts_with("-31006") && error.contains("refused the handshake") == (closes == 1));
    }
}

/// A session that made this handshake, was lost, and has been sent the handshake again, whose id it gives.
fn restarting(result: serde_json::Value) -> (Harness, serde_json::Value) {
    let mut engine = joined();
    engine.exchange(initialize(json!({})), result);
    engine.server_ends("the session was lost");
    engine.wait(1.0);
    connect(&mut engine);
    let id = engine.one(Server)["id"].take();
    (engine, id)
}

#[test]
fn a_fresh_session_announces_only_the_lists_that_the_server_has() {
    let result = json!({ "protocolVersion": "2025-11-25", "capabilities": { "resources": {} } });
    let (mut engine, id) = restarting(result.clone());
    engine.server(response(id, result));
    assert_eq!(engine.one(Client)["method"], "notifications/resources/list_changed");
}

#[test]
fn a_fresh_session_under_another_protocol_revision_is_not_used() {
    let (mut engine, id) = restarting(json!({ "protocolVersion": "2025-11-25" }));
    engine.client(call(1, "a"));
    engine.server(response(id, json!({ "protocolVersion": "2024-11-05" })));
    engine.nothing(Server);
    engine.server_ends("goodbye");
    assert!(engine.error().contains("speaks protocol 2024-11-05, and the client has agreed on 2025-11-25"));
}

#[test]
fn a_server_that_is_slow_to_restart_is_waited_for_and_one_that_hangs_is_replaced() {
    let (mut engine, id) = restarting(json!({}));
    engine.client(call(1, "a"));
    engine.wait(62.0);
    engine.server(response(id, json!({})));
    assert_eq!(engine.messages(Server).last(), Some(&call(1, "a")));

    let (mut engine, _) = restarting(json!({}));
    engine.client(call(1, "a"));
    engine.wait(600.0);
    engine.server_ends("goodbye");
    assert_eq!(
        engine.error(),
        "-31006 [MCPWire] Not answered: the restarted server did not answer the handshake."
    );
    engine.wait(1.0);
    assert_eq!((engine.exit, engine.opened.len()), (None, 3));
}

#[test]
fn between_two_sessions_the_end_needs_no_report_from_a_server() {
    let mut engine = joined();
    engine.server_ends("the session was lost");
    engine.connection_event(ConnectionEvent::ClientFinished);
    assert_eq!((engine.exit, engine.closed.len()), (Some(ExitReason::ClientLeft), 1));
}

#[test]
fn a_late_answer_to_a_lost_servers_request_does_not_reach_the_next_server() {
    let ask = |id: u64| request(id, "elicitation/create", json!({}));
    let mut engine = joined();
    engine.server(ask(0));
    assert_eq!(engine.one(Client), ask(0));
    engine.connection_event(ConnectionEvent::ServerEnded(UpstreamError::lost("it crashed")));
    assert_eq!(engine.one(Client), cancel(0));
    engine.wait(1.0);
    connect(&mut engine);
    let [answered, cancelled, _] = [0, 1, 2].map(|id| {
        engine.server(ask(id));
        engine.one(Client)["id"].clone()
    });
    engine.client(response(0, json!({ "action": "accept" })));
    engine.nothing(Server);
    engine.client(response(answered, json!({ "action": "decline" })));
    assert_eq!(engine.one(Server), response(0, json!({ "action": "decline" })));
    engine.server(cancel(1));
    assert_eq!(engine.one(Client)["params"]["requestId"], cancelled);
    engine.connection_event(ConnectionEvent::ClientFinished);
    assert_eq!(engine.one(Server)["id"], 2);
}

#[test]
fn a_late_answer_to_a_request_that_the_lost_server_had_cancelled_does_not_reach_the_next_server() {
    let mut engine = joined();
    let mut earlier = Vec::new();
    for _ in 0..3 {
        engine.server(request(0, "elicitation/create", json!({})));
        let shown = engine.one(Client)["id"].clone();
        for id in earlier.iter().cloned() {
            engine.client(response(id, json!({ "action": "accept" })));
            engine.nothing(Server);
        }
        engine.server(cancel(0));
        assert_eq!(engine.one(Client)["params"]["requestId"], shown);
        earlier.push(shown);
        engine.connection_event(ConnectionEvent::ServerEnded(UpstreamError::lost("it crashed")));
        engine.wait(5.0);
        connect(&mut engine);
    }
}
