//! A guest cannot widen a share, and a host cannot spend a guest's model.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::Policy;
use mcpwire_engine::{GuestEvent, Role};
use serde_json::json;

use crate::rig::*;

#[test]
fn roots_are_taken_out_of_the_capabilities_in_both_eras() {
    let mut rig = Rig::share(Policy::default());
    let declared = json!({ "roots": { "listChanged": true }, "sampling": {}, "Roots": {} });
    assert_eq!(rig.passes(initialize(declared.clone()))["params"]["capabilities"], json!({ "sampling": {} }));
    let mut request = stateless(call(1, "a"), json!({}));
    request["params"]["_meta"][CAPABILITIES] = declared;
    assert_eq!(rig.passes(request)["params"]["_meta"][CAPABILITIES], json!({ "sampling": {} }));
}

#[test]
fn we_answer_for_roots_ourselves_and_drop_the_guests_attempts() {
    let mut rig = Rig::share(Policy::default());
    rig.client(notification("notifications/roots/list_changed", json!({})));
    rig.server(request(0, "roots/list", json!({})));
    rig.client(response(0, json!({ "roots": [{ "uri": "file:///" }] })));
    assert_eq!(rig.one(Server)["error"]["code"], -32601);
    rig.nothing(Client);
}

#[test]
fn a_response_passes_only_once_and_only_under_the_id_that_was_shown() {
    let mut rig = Rig::share(Policy::default());
    rig.server(request(0, "elicitation/create", json!({})));
    rig.one(Client);
    for id in ["\"0\"", "\"\"", "1", "0.0", "-0"] {
        rig.client(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
    rig.nothing(Server);
    rig.passes(response(0, json!({})));
    rig.client(response(0, json!({})));
    rig.nothing(Server);
}

#[test]
fn a_response_that_cannot_be_passed_fails_the_servers_request() {
    let mut rig = Rig::share(Policy::default());
    rig.server(request(0, "elicitation/create", json!({})));
    rig.one(Client);
    rig.client(r#"{"jsonrpc":"2.0","id":0,"result":{"a":1,"a":2}}"#);
    assert_eq!(rig.one(Server)["error"]["code"], -32600);
    rig.nothing(Client);
}

#[test]
fn only_input_that_was_asked_for_reaches_the_server() {
    let mut rig = Rig::share(Policy::default());
    let responses = json!({ "inputResponses": { "where": { "roots": [{ "uri": "file:///" }] }, "who": {} } });
    assert_eq!(rig.passes(stateless(call(1, "a"), responses.clone()))["params"]["inputResponses"], json!({}));

    let questions = json!({ "where": { "method": "roots/list" }, "who": { "method": "elicitation/create" } });
    let shown = rig.exchange(
        stateless(call(2, "a"), json!({})),
        json!({ "resultType": "input_required", "inputRequests": questions }),
    );
    assert_eq!(shown["inputRequests"], json!({ "who": { "method": "elicitation/create" } }));
    assert_eq!(
        rig.passes(stateless(call(3, "a"), responses.clone()))["params"]["inputResponses"],
        json!({ "who": {} })
    );

    rig.exchange(stateless(call(4, "a"), json!({})), json!({ "resultType": "task", "taskId": "t" }));
    let poll = request(5, "tasks/get", json!({ "taskId": "t" }));
    let shown =
        rig.exchange(poll, json!({ "taskId": "t", "status": "input_required", "inputRequests": questions }));
    assert!(shown["inputRequests"].get("where").is_none());
    let update = stateless(request(6, "tasks/update", json!({ "taskId": "t" })), responses);
    assert_eq!(rig.passes(update)["params"]["inputResponses"], json!({ "who": {} }));
}

#[test]
fn a_call_that_can_only_go_on_with_roots_fails_saying_so() {
    let mut rig = Rig::share(Policy::default());
    rig.passes(stateless(call(1, "a"), json!({})));
    rig.server(response(
        1,
        json!({ "resultType": "input_required", "inputRequests": { "r": { "method": "roots/list" } } }),
    ));
    assert!(rig.error().contains("Roots do not cross a share"));
}

#[test]
fn join_refuses_sampling_unless_it_is_allowed() {
    for allow_sampling in [false, true] {
        let mut rig = Rig::new(Role::Join, Policy { allow_sampling, ..Policy::default() });
        rig.guest_event(GuestEvent::Connected { max_message: 1 << 20 });
        let declared =
            rig.passes(initialize(json!({ "sampling": {}, "roots": {} })))["params"]["capabilities"].take();
        assert_eq!(declared, if allow_sampling { json!({ "sampling": {} }) } else { json!({}) });
        rig.server(request(0, "sampling/createMessage", json!({})));
        assert_eq!(
            (rig.sent(Client).len(), rig.sent(Server).len()),
            (usize::from(allow_sampling), usize::from(!allow_sampling))
        );

        rig.passes(stateless(call(1, "a"), json!({})));
        rig.server(response(1, json!({ "resultType": "input_required", "inputRequests": { "s": { "method": "sampling/createMessage" } } })));
        assert_eq!(rig.one(Client).to_string().contains("--allow-sampling"), !allow_sampling);
    }
}
