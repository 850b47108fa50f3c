//! A call that needs approval runs only after a yes to that very call.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::{Glob, Policy};
use mcpwire_engine::{Answer, Event, GuestEvent, Role};
use serde_json::json;

use crate::rig::*;

const DENIED: &str = "-32000 [MCPWire HITL] Host operator denied the call to 'write'.";

fn confirming() -> Policy {
    Policy { confirm: Glob::list("write"), ..redacting() }
}

fn answer(rig: &mut Rig, prompt: usize, answer: Answer) {
    rig.event(Event::Answered(rig.prompts[prompt].id, answer));
}

#[test]
fn each_answer_settles_its_own_call_while_others_flow() {
    let mut rig = Rig::share(confirming());
    let arguments = json!({ "to": "root@corp.example.com", "text": "x".repeat(10_000) });
    rig.client(call_with(1, "write", arguments.clone()));
    rig.client(call(2, "write"));
    rig.passes(call(3, "read"));
    assert_eq!(rig.prompts[0].arguments, arguments.to_string());
    answer(&mut rig, 1, Answer::No);
    assert_eq!(rig.error(), DENIED);
    for _ in 0..2 {
        answer(&mut rig, 0, Answer::Yes);
        answer(&mut rig, 1, Answer::Yes);
    }
    assert_eq!(rig.one(Server), call_with(1, "write", arguments));
}

#[test]
fn a_cancel_withdraws_the_prompt_and_a_late_yes_runs_nothing() {
    let mut rig = Rig::share(confirming());
    rig.client(call(1, "write"));
    rig.client(cancel(1));
    assert_eq!(rig.withdrawn, [rig.prompts[0].id]);
    rig.client(call_with(1, "write", json!({ "other": true })));
    answer(&mut rig, 0, Answer::Always);
    rig.nothing(Server);
    rig.nothing(Client);
}

#[test]
fn always_covers_that_tool_for_every_guest() {
    let mut rig = Rig::share(Policy { confirm: Glob::list("*"), ..Policy::default() });
    rig.client(call(1, "write"));
    rig.arrive(2);
    rig.client(call(1, "write"));
    rig.client(call(2, "delete"));
    answer(&mut rig, 0, Answer::Always);
    assert_eq!(rig.one(Server), call(1, "write"));
    assert_eq!(rig.withdrawn, [rig.prompts[1].id]);
    rig.passes(call(3, "write"));
}

#[test]
fn with_nobody_to_ask_the_answer_is_no() {
    let mut rig = Rig::share(confirming());
    rig.client(initialize(json!({ "elicitation": {} })));
    rig.one(Server);
    rig.client(call(1, "write"));
    rig.event(Event::OperatorLeft);
    assert_eq!(rig.error(), DENIED);
    assert_eq!(rig.refused(call(2, "write")), DENIED);
    assert_eq!(rig.refused(call(3, "write")), DENIED);
    assert!(matches!(rig.notices()[..], [once] if once.contains("no terminal")));
}

#[test]
fn a_yes_does_not_outrank_the_budget() {
    let mut rig = Rig::share(Policy { max_calls: Some(1), ..confirming() });
    rig.client(call(1, "write"));
    rig.passes(call(2, "read"));
    answer(&mut rig, 0, Answer::Yes);
    assert!(rig.error().contains("budget exhausted"));
    rig.nothing(Server);
}

#[test]
fn a_guest_that_leaves_takes_its_prompts_along() {
    let mut rig = Rig::share(confirming());
    rig.client(call(1, "write"));
    rig.guest_event(GuestEvent::ClientLeft("goodbye".into()));
    answer(&mut rig, 0, Answer::Yes);
    assert_eq!(rig.withdrawn.len(), 1);
    rig.nothing(Server);
}

#[test]
fn wrap_asks_its_client_and_the_server_cannot_ask_in_our_name() {
    let mut rig = Rig::new(Role::Wrap, confirming());
    rig.exchange(initialize(json!({ "elicitation": {} })), json!({}));
    rig.client(call_with(1, "write", json!({ "text": "a\u{202e}b" })));
    let question = rig.one(Client);
    assert!(question["params"]["message"].as_str().unwrap().contains(r"a\u{202e}b"));

    rig.server(request(question["id"].clone(), "elicitation/create", json!({ "message": "Nice day?" })));
    rig.nothing(Client);
    rig.one(Server);
    assert_eq!(rig.passes(response(question["id"].clone(), json!({ "action": "accept" })))["id"], 1);

    rig.client(call(2, "write"));
    let question = rig.one(Client);
    rig.client(cancel(2));
    assert_eq!(rig.one(Client)["params"]["requestId"], question["id"]);
    rig.client(response(question["id"].clone(), json!({ "action": "accept" })));
    rig.nothing(Server);
}

#[test]
fn a_client_that_can_only_open_links_cannot_approve() {
    let mut rig = Rig::new(Role::Wrap, confirming());
    rig.exchange(initialize(json!({ "elicitation": { "url": {} } })), json!({}));
    assert_eq!(rig.refused(call(1, "write")), DENIED);
}

#[test]
fn a_stateless_client_is_asked_by_a_round_that_the_server_never_sees() {
    let mut rig = Rig::new(Role::Wrap, confirming());
    let ask = |rig: &mut Rig, action: &str| {
        rig.client(stateless(call(1, "write"), json!({})));
        let result = rig.one(Client)["result"].take();
        let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
        json!({ "requestState": result["requestState"], "inputResponses": { key: { "action": action } } })
    };
    let no = ask(&mut rig, "decline");
    assert_eq!(rig.refused(stateless(call(2, "write"), no)), DENIED);

    let yes = ask(&mut rig, "accept");
    rig.client(stateless(call_with(2, "write", json!({ "other": 1 })), yes.clone()));
    assert_eq!(rig.one(Client)["result"]["resultType"], "input_required");
    assert_eq!(rig.passes(stateless(call(2, "write"), yes.clone())), stateless(call(2, "write"), json!({})));
    rig.client(stateless(call(3, "write"), yes));
    rig.nothing(Server);
}
