//! A call that needs approval runs only after a yes to that very call.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Glob, Rules};
use mcpwire_engine::{Answer, ConnectionEvent, Event, Settings};
use serde_json::json;

use crate::harness::*;

const DENIED: &str = "-32000 [MCPWire HITL] Host operator denied the call to 'write'.";

fn confirming() -> Rules {
    Rules { confirm: Glob::list("write"), ..redacting() }
}

fn answer(engine: &mut Harness, prompt: usize, answer: Answer) {
    engine.event(Event::Answered(engine.prompts[prompt].id, answer));
}

#[test]
fn each_answer_settles_its_own_call_while_others_flow() {
    let mut engine = Harness::share(confirming());
    let arguments = json!({ "to": "root@corp.example.com", "text": "x".repeat(10_000) });
    engine.client(call_with(1, "write", arguments.clone()));
    engine.client(call(2, "write"));
    engine.passes(call(3, "read"));
    assert_eq!(engine.prompts[0].arguments, arguments.to_string());
    answer(&mut engine, 1, Answer::No);
    assert_eq!(engine.error(), DENIED);
    for _ in 0..2 {
        answer(&mut engine, 0, Answer::Yes);
        answer(&mut engine, 1, Answer::Yes);
    }
    assert_eq!(engine.one(Server), call_with(1, "write", arguments));
}

#[test]
fn a_denial_carries_its_reason_to_the_client_and_runs_nothing() {
    let (quoted, long) = ("Use \"drafts\".\n{}", "€".repeat(400));
    let told = |reason: &str| format!("{DENIED} Reason: {reason}");
    for (reason, error) in [(quoted, told(quoted)), (" ", DENIED.into()), (&long, told(&long[..1023]))] {
        let mut engine = Harness::share(confirming());
        engine.client(call(1, "write"));
        answer(&mut engine, 0, Answer::NoBecause(reason.into()));
        assert_eq!(engine.error(), error);
        answer(&mut engine, 0, Answer::Yes);
        engine.nothing(Server);
    }
}

#[test]
fn a_cancel_withdraws_the_prompt_and_a_late_yes_runs_nothing() {
    let mut engine = Harness::share(confirming());
    engine.client(call(1, "write"));
    engine.client(cancel(1));
    assert_eq!(engine.withdrawn, [engine.prompts[0].id]);
    engine.client(call_with(1, "write", json!({ "other": true })));
    answer(&mut engine, 0, Answer::Always);
    engine.nothing(Server);
    engine.nothing(Client);
}

#[test]
fn always_covers_that_tool_for_every_guest() {
    let mut engine = Harness::share(Rules { confirm: Glob::list("*"), ..Rules::default() });
    engine.client(call(1, "write"));
    engine.arrive();
    engine.client(call(1, "write"));
    engine.client(call(2, "delete"));
    answer(&mut engine, 0, Answer::Always);
    assert_eq!(engine.one(Server), call(1, "write"));
    assert_eq!(engine.withdrawn, [engine.prompts[1].id]);
    engine.passes(call(3, "write"));
}

#[test]
fn with_nobody_to_ask_the_answer_is_no() {
    let mut engine = Harness::share(confirming());
    engine.client(initialize(json!({ "elicitation": {} })));
    engine.one(Server);
    engine.client(call(1, "write"));
    engine.event(Event::OperatorLeft);
    assert_eq!(engine.error(), DENIED);
    assert_eq!(engine.refused(call(2, "write")), DENIED);
    assert_eq!(engine.refused(call(3, "write")), DENIED);
    assert!(matches!(engine.notices()[..], [once] if once.contains("no terminal")));
}

#[test]
fn a_yes_does_not_outrank_the_budget() {
    let mut engine = Harness::limited(calls(1), confirming());
    engine.client(call(1, "write"));
    engine.passes(call(2, "read"));
    answer(&mut engine, 0, Answer::Yes);
    assert!(engine.error().contains("budget exhausted"));
    engine.nothing(Server);
}

#[test]
fn a_guest_that_leaves_takes_its_prompts_along() {
    let mut engine = Harness::share(confirming());
    engine.client(call(1, "write"));
    engine.connection_event(ConnectionEvent::ClientLeft("goodbye".into()));
    answer(&mut engine, 0, Answer::Yes);
    assert_eq!(engine.withdrawn.len(), 1);
    engine.nothing(Server);
}

#[test]
fn wrap_asks_its_client_and_the_server_cannot_ask_in_our_name() {
    let mut engine = Harness::new(Settings::wrap(), confirming());
    engine.exchange(initialize(json!({ "elicitation": {} })), json!({}));
    engine.client(call_with(1, "write", json!({ "text": "a\u{202e}b" })));
    let question = engine.one(Client);
    assert!(question["params"]["message"].as_str().unwrap().contains(r"a\u{202e}b"));

    engine.server(request(question["id"].clone(), "elicitation/create", json!({ "message": "Nice day?" })));
    engine.nothing(Client);
    engine.one(Server);
    assert_eq!(
        engine.passes(response(
            question["id"].clone(),
            json!({ "action": "accept", "content": { "approve": true } })
        ))["id"],
        1
    );

    engine.client(call(2, "write"));
    let question = engine.one(Client);
    engine.client(cancel(2));
    assert_eq!(engine.one(Client)["params"]["requestId"], question["id"]);
    engine.client(response(
        question["id"].clone(),
        json!({ "action": "accept", "content": { "approve": true } }),
    ));
    engine.nothing(Server);
}

#[test]
fn a_client_that_can_only_open_links_cannot_approve() {
    let mut engine = Harness::new(Settings::wrap(), confirming());
    engine.exchange(initialize(json!({ "elicitation": { "url": {} } })), json!({}));
    assert_eq!(engine.refused(call(1, "write")), DENIED);
}

#[test]
fn a_stateless_client_is_asked_by_a_round_that_the_server_never_sees() {
    let mut engine = Harness::new(Settings::wrap(), confirming());
    let ask = |engine: &mut Harness, action: &str| {
        engine.client(stateless(call(1, "write"), json!({})));
        let result = engine.one(Client)["result"].take();
        let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
        json!({ "requestState": result["requestState"], "inputResponses": { key: { "action": action, "content": { "approve": true } } } })
    };
    let no = ask(&mut engine, "decline");
    assert_eq!(engine.refused(stateless(call(2, "write"), no)), DENIED);

    let yes = ask(&mut engine, "accept");
    engine.client(stateless(call_with(2, "write", json!({ "other": 1 })), yes.clone()));
    assert_eq!(engine.one(Client)["result"]["resultType"], "input_required");
    assert_eq!(
        engine.passes(stateless(call(2, "write"), yes.clone())),
        stateless(call(2, "write"), json!({}))
    );
    engine.client(stateless(call(3, "write"), yes));
    engine.nothing(Server);
}

#[test]
fn a_form_that_is_accepted_without_a_true_in_its_one_field_approves_nothing() {
    let mut engine = Harness::new(Settings::wrap(), confirming());
    engine.exchange(initialize(json!({ "elicitation": {} })), json!({}));
    for content in [
        json!(null),
        json!({}),
        json!({ "approve": false }),
        json!({ "approve": "true" }),
        json!({ "approve": 1 }),
    ] {
        engine.client(call(1, "write"));
        let question = engine.one(Client);
        let schema = &question["params"]["requestedSchema"];
        assert_eq!(
            (&schema["required"], &schema["properties"]["approve"]["type"]),
            (&json!(["approve"]), &json!("boolean"))
        );
        assert!(schema["properties"]["approve"].get("default").is_none());
        let answer = json!({ "action": "accept", "content": content });
        assert_eq!(engine.refused(response(question["id"].clone(), answer.clone())), DENIED);

        engine.client(stateless(call(2, "write"), json!({})));
        let state = engine.one(Client)["result"]["requestState"].take();
        let retry = json!({ "requestState": state, "inputResponses": { "mcpwire-approval": answer } });
        assert_eq!(engine.refused(stateless(call(3, "write"), retry)), DENIED);
    }
}

#[test]
fn an_operator_who_reads_nothing_is_asked_only_so_much() {
    let mut engine = Harness::share(confirming());
    for id in 0..5000 {
        engine.client(call(id, "write"));
        engine.client(cancel(id));
    }
    assert_eq!(
        (engine.prompts.len(), engine.messages(Client).len()),
        (4 * MAX_REQUESTS, 5000 - 4 * MAX_REQUESTS)
    );
    engine.prompts.clear();
    engine.client(call(1, "write"));
    assert_eq!(engine.prompts.len(), 1);
}
