//! A guest cannot widen a share, and a host cannot spend a guest's model.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::Rules;
use mcpwire_engine::{ConnectionEvent, Settings};
use serde_json::json;

use crate::harness::*;

#[test]
fn roots_are_taken_out_of_the_capabilities_in_both_revisions() {
    let mut engine = Harness::share(Rules::default());
    let declared = json!({ "roots": { "listChanged": true }, "sampling": {}, "Roots": {} });
    assert_eq!(
        engine.passes(initialize(declared.clone()))["params"]["capabilities"],
        json!({ "sampling": {} })
    );
    let mut request = stateless(call(1, "a"), json!({}));
    request["params"]["_meta"][CAPABILITIES] = declared;
    assert_eq!(engine.passes(request)["params"]["_meta"][CAPABILITIES], json!({ "sampling": {} }));
}

#[test]
fn we_answer_for_roots_ourselves_and_drop_the_guests_attempts() {
    let mut engine = Harness::share(Rules::default());
    engine.client(notification("notifications/roots/list_changed", json!({})));
    engine.server(request(0, "roots/list", json!({})));
    engine.client(response(0, json!({ "roots": [{ "uri": "file:///" }] })));
    assert_eq!(engine.one(Server)["error"]["code"], -32601);
    engine.nothing(Client);
}

#[test]
fn a_response_passes_only_once_and_only_under_the_id_that_was_shown() {
    let mut engine = Harness::share(Rules::default());
    for id in ["0", "\"0\"", "0.0", "-0"] {
        engine.server(request(0, "elicitation/create", json!({})));
        engine.one(Client);
        for id in ["\"\"", "1", "\"0x0\"", id, id] {
            engine.client(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
        }
        assert_eq!(engine.sent(Server), [format!("{}\n", response(0, json!({})))]);
    }
}

#[test]
fn a_servers_id_above_what_javascript_can_hold_gets_its_answer_even_if_rounded() {
    for settings in [Settings::share(), Settings::wrap()] {
        let mut engine = Harness::new(settings, Rules::default());
        for echoed in [json!(9007199254740993_u64), json!(9007199254740992_u64), json!("9007199254740993")] {
            engine.server(request(9007199254740993_u64, "ping", json!({})));
            engine.one(Client);
            assert_eq!(engine.passes(response(echoed, json!({})))["id"], 9007199254740993_u64);
        }
    }
}

#[test]
fn a_clients_answer_over_several_lines_fails_the_servers_request() {
    let mut engine = Harness::share(Rules::default());
    engine.server(request(7, "ping", json!({})));
    engine.client(format!("{:#}", response(7, json!({ "a": 1 }))));
    assert_eq!(engine.one(Server)["id"], 7);
}

#[test]
fn a_response_that_cannot_be_passed_fails_the_servers_request() {
    let mut engine = Harness::share(Rules::default());
    engine.server(request(0, "elicitation/create", json!({})));
    engine.one(Client);
    engine.client(r#"{"jsonrpc":"2.0","id":0,"result":{"a":1,"a":2}}"#);
    assert_eq!(engine.one(Server)["error"]["code"], -32600);
    engine.nothing(Client);
}

#[test]
fn only_input_that_was_asked_for_reaches_the_server() {
    let mut engine = Harness::share(Rules::default());
    let responses = json!({ "inputResponses": { "where": { "roots": [{ "uri": "file:///" }] }, "who": {} } });
    assert_eq!(
        engine.passes(stateless(call(1, "a"), responses.clone()))["params"]["inputResponses"],
        json!({})
    );

    let questions = json!({ "where": { "method": "roots/list" }, "who": { "method": "elicitation/create" } });
    let shown = engine.exchange(
        stateless(call(2, "a"), json!({})),
        json!({ "resultType": "input_required", "inputRequests": questions }),
    );
    assert_eq!(shown["inputRequests"], json!({ "who": { "method": "elicitation/create" } }));
    assert_eq!(
        engine.passes(stateless(call(3, "a"), responses.clone()))["params"]["inputResponses"],
        json!({ "who": {} })
    );

    engine.exchange(stateless(call(4, "a"), json!({})), json!({ "resultType": "task", "taskId": "t" }));
    let poll = request(5, "tasks/get", json!({ "taskId": "t" }));
    let shown = engine
        .exchange(poll, json!({ "taskId": "t", "status": "input_required", "inputRequests": questions }));
    assert!(shown["inputRequests"].get("where").is_none());
    let update = stateless(request(6, "tasks/update", json!({ "taskId": "t" })), responses);
    assert_eq!(engine.passes(update)["params"]["inputResponses"], json!({ "who": {} }));
}

#[test]
fn a_call_that_can_only_go_on_with_roots_fails_saying_so() {
    let mut engine = Harness::share(Rules::default());
    engine.passes(stateless(call(1, "a"), json!({})));
    engine.server(response(
        1,
        json!({ "resultType": "input_required", "inputRequests": { "r": { "method": "roots/list" } } }),
    ));
    assert!(engine.error().contains("Roots do not cross a share"));
}

#[test]
fn join_refuses_sampling_unless_it_is_allowed() {
    for allow_sampling in [false, true] {
        let mut engine = Harness::new(Settings { allow_sampling, ..Settings::join() }, Rules::default());
        engine.connection_event(ConnectionEvent::Connected { max_message: 1 << 20 });
        let declared =
            engine.passes(initialize(json!({ "sampling": {}, "roots": {} })))["params"]["capabilities"]
                .take();
        assert_eq!(declared, if allow_sampling { json!({ "sampling": {} }) } else { json!({}) });
        engine.server(request(0, "sampling/createMessage", json!({})));
        assert_eq!(
            (engine.sent(Client).len(), engine.sent(Server).len()),
            (usize::from(allow_sampling), usize::from(!allow_sampling))
        );

        engine.passes(stateless(call(1, "a"), json!({})));
        engine.server(response(1, json!({ "resultType": "input_required", "inputRequests": { "s": { "method": "sampling/createMessage" } } })));
        assert_eq!(engine.one(Client).to_string().contains("--allow-sampling"), !allow_sampling);
    }
}
