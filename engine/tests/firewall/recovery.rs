//! `join` through a failed dial, a lost session and the end of a share.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::Policy;
use mcpwire_engine::record::Ending;
use mcpwire_engine::{GuestEvent, Loss, Role};
use serde_json::json;

use crate::rig::*;

fn connect(rig: &mut Rig) {
    rig.guest_event(GuestEvent::Connected { max_message: 1 << 20 });
}

fn joined() -> Rig {
    let mut rig = Rig::new(Role::Join, Policy::default());
    connect(&mut rig);
    rig
}

#[test]
fn messages_wait_in_order_for_the_first_connection() {
    let mut rig = Rig::new(Role::Join, Policy::default());
    let early = [initialize(json!({})), notification("notifications/initialized", json!({})), call(1, "a")];
    early.iter().chain(&[call(2, "b"), cancel(2)]).for_each(|message| rig.client(message));
    rig.guest_event(GuestEvent::ClientFinished);
    rig.wait(20.0);
    rig.nothing(Server);
    connect(&mut rig);
    assert_eq!(rig.messages(Server), early);
    rig.wait(9.0);
    assert!(rig.closed.is_empty());
}

#[test]
fn a_failed_first_dial_is_told_to_a_request_before_or_after_it() {
    let mut rig = Rig::new(Role::Join, Policy::default());
    rig.client(request(1, "server/discover", json!({})));
    rig.server_ends("the share is full");
    assert!(rig.error().contains("the share is full"));
    assert!(rig.refused(initialize(json!({}))).contains("the share is full"));
    rig.wait(5.0);
    assert_eq!((rig.ending, rig.opened.len()), (Some(Ending::ServerGone("the share is full".into())), 1));
}

#[test]
fn the_end_of_a_share_is_final() {
    let mut rig = joined();
    rig.guest_event(GuestEvent::ServerEnded(Loss {
        cause: "spent".into(),
        ending: Some(Ending::BudgetSpent),
    }));
    assert_eq!(rig.refused(call(1, "a")), "-32000 [MCPWire] Session call budget exhausted.");
    rig.wait(60.0);
    assert_eq!((rig.ending, rig.opened.len()), (Some(Ending::BudgetSpent), 1));
}

#[test]
fn a_fresh_session_repeats_the_handshake_but_never_a_call() {
    let mut rig = joined();
    rig.exchange(
        initialize(json!({ "elicitation": {} })),
        json!({ "capabilities": { "tools": {}, "prompts": {} } }),
    );
    for (method, uri) in [("subscribe", "a"), ("subscribe", "b"), ("unsubscribe", "a")] {
        rig.exchange(request(1, &format!("resources/{method}"), json!({ "uri": uri })), json!({}));
    }
    rig.passes(call(2, "pay"));
    rig.bytes(Server, "{\"jsonrpc\":\"2.0\",\"id\":2,\"res");
    rig.server_ends("the session was lost");
    assert!(rig.error().contains("may have run"));

    rig.client(call(3, "read"));
    rig.wait(1.0);
    assert_eq!(rig.opened.len(), 2);
    connect(&mut rig);
    let repeated = rig.one(Server);
    assert_eq!(repeated["params"], initialize(json!({ "elicitation": {} }))["params"]);
    rig.server(response(repeated["id"].clone(), json!({})));
    let sent = rig.messages(Server);
    assert_eq!(
        names(&json!(sent), "method"),
        ["notifications/initialized", "resources/subscribe", "tools/call"]
    );
    assert_eq!((&sent[1]["params"]["uri"], &sent[2]), (&json!("b"), &call(3, "read")));
    rig.server(response(sent[1]["id"].clone(), json!({})));
    let told = names(&json!(rig.messages(Client)), "method");
    assert_eq!(told, ["notifications/tools/list_changed", "notifications/prompts/list_changed"]);
}

#[test]
fn a_stateless_listen_goes_on_in_the_fresh_session_and_tells_of_the_change() {
    let mut rig = joined();
    let wanted = json!({ "toolsListChanged": true });
    let listen = stateless(request(1, "subscriptions/listen", json!({ "notifications": wanted })), json!({}));
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 1 });
    let acknowledged = notification(
        "notifications/subscriptions/acknowledged",
        json!({ "_meta": meta, "notifications": wanted }),
    );
    rig.passes(&listen);
    rig.server(&acknowledged);
    assert_eq!(rig.one(Client), acknowledged);
    rig.server_ends("the session was lost");
    rig.wait(1.0);
    connect(&mut rig);
    assert_eq!(rig.one(Server), listen);
    rig.server(&acknowledged);
    assert_eq!(rig.one(Client), notification("notifications/tools/list_changed", json!({ "_meta": meta })));
}

#[test]
fn a_server_that_keeps_crashing_is_started_only_for_a_request_and_ever_more_slowly() {
    let mut rig = joined();
    for _ in 0..4 {
        rig.server_ends("server exited with status 1");
        rig.wait(1.0);
        connect(&mut rig);
    }
    assert_eq!(rig.opened.len(), 4);
    rig.client(call(1, "a"));
    assert_eq!(rig.opened.len(), 4);
    rig.wait(1.0);
    assert_eq!(rig.opened.len(), 5);
}

#[test]
fn a_host_that_is_away_fails_waiting_calls_and_is_tried_again_for_the_next() {
    let mut rig = joined();
    rig.server_ends("the host stopped");
    rig.wait(1.0);
    rig.client(call(1, "a"));
    rig.server_ends("the host is unreachable");
    assert_eq!(rig.error(), "-31006 [MCPWire] Not answered: the host is unreachable.");
    rig.wait(3600.0);
    assert_eq!(rig.opened.len(), 2);
    rig.client(call(2, "a"));
    connect(&mut rig);
    assert_eq!(rig.one(Server), call(2, "a"));
}

#[test]
fn a_refused_handshake_fails_waiting_calls_unless_the_host_is_ending_that_session() {
    for (code, closes) in [(-32602, 1), (-31006, 0)] {
        let mut rig = joined();
        rig.exchange(initialize(json!({})), json!({}));
        rig.server_ends("the session was lost");
        rig.client(call(1, "a"));
        rig.wait(1.0);
        connect(&mut rig);
        let id = rig.one(Server)["id"].take();
        rig.server(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": "no" } }));
        assert_eq!(rig.closed.len(), closes);
        rig.server_ends("goodbye");
        let error = rig.error();
        assert!(error.starts_with("-31006") && error.contains("refused the handshake") == (closes == 1));
    }
}
