//! One call that takes several requests costs one call.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::record::RecordKind;
use mcpwire_engine::rules::{Glob, Rules};
use mcpwire_engine::{Answer, Event};
use serde_json::{Value, json};

use crate::harness::*;

fn one_call() -> Harness {
    Harness::limited(calls(1), Rules::default())
}

fn again(state: &str) -> Value {
    json!({ "resultType": "input_required", "requestState": state })
}

fn retry(id: u64, state: &str) -> Value {
    stateless(call(id, "a"), json!({ "requestState": state }))
}

#[test]
fn later_rounds_need_neither_budget_nor_approval_and_the_share_waits_for_them() {
    let mut engine = Harness::limited(calls(1), Rules { confirm: Glob::list("*"), ..Rules::default() });
    engine.client(stateless(call(1, "a"), json!({})));
    engine.event(Event::Answered(engine.prompts[0].id, Answer::Yes));
    engine.one(Server);
    engine.server(response(1, again("s1")));
    engine.one(Client);
    engine.wait(60.0);
    engine.exchange(retry(2, "s1"), again("s2"));
    assert!(engine.closed.is_empty());
    engine.exchange(retry(3, "s2"), json!({ "resultType": "complete" }));
    assert_eq!((engine.prompts.len(), engine.closed.len()), (1, 2));
}

#[test]
fn only_an_exact_repeat_is_a_later_round_and_only_once() {
    let mut engine = one_call();
    engine.arrive();
    engine.exchange(stateless(call(1, "a"), json!({})), again("s"));
    let state = json!({ "requestState": "s" });
    let others = [
        retry(2, "invented"),
        stateless(call(2, "b"), state.clone()),
        stateless(call_with(2, "a", json!({ "x": 1 })), state),
        stateless(call(2, "a"), json!({})),
    ];
    for other in others {
        assert!(engine.refused(&other).contains("budget exhausted"), "{other}");
    }
    engine.connection.0 = 1;
    engine.refused(retry(2, "s"));
    engine.connection.0 = 2;
    engine.passes(retry(2, "s"));
    engine.refused(retry(3, "s"));
}

#[test]
fn rounds_are_capped() {
    let mut engine = one_call();
    engine.exchange(stateless(call(0, "a"), json!({})), again("s"));
    let rounds = (1..100).take_while(|&id| {
        engine.exchange(retry(id, "s"), again("s"));
        engine.closed.is_empty()
    });
    assert_eq!(rounds.count(), 15);
}

#[test]
fn a_round_that_never_comes_does_not_keep_a_spent_share_open() {
    let mut engine = one_call();
    engine.exchange(stateless(call(1, "a"), json!({})), again("s"));
    engine.wait(601.0);
    assert_eq!(engine.closed.len(), 2);
}

#[test]
fn a_task_can_be_polled_to_its_end_after_the_budget_is_spent() {
    let about = |id: u64, method: &str| request(id, method, json!({ "taskId": "t" }));
    let mut engine = one_call();
    engine.exchange(call(1, "a"), json!({ "task": { "taskId": "t", "status": "working" } }));
    engine.exchange(about(2, "tasks/get"), json!({ "taskId": "t", "status": "completed" }));
    assert!(engine.closed.is_empty());
    engine.exchange(about(3, "tasks/result"), json!({ "content": [] }));
    assert_eq!(engine.closed.len(), 2);

    let mut engine = one_call();
    engine.exchange(stateless(call(1, "a"), json!({})), json!({ "resultType": "task", "taskId": "t" }));
    engine.exchange(about(2, "tasks/get"), json!({ "taskId": "t", "status": "working" }));
    assert!(engine.closed.is_empty());
    engine.exchange(about(3, "tasks/get"), json!({ "taskId": "t", "status": "completed", "result": {} }));
    assert_eq!(engine.closed.len(), 2);
}

#[test]
fn every_record_of_one_call_has_its_id_and_it_is_counted_once() {
    let mut engine = Harness::share(Rules { deny: Glob::list("denied"), ..Rules::default() });
    engine.exchange(stateless(call(1, "a"), json!({})), again("s"));
    engine.passes(retry(2, "s"));
    engine.passes(cancel(2));
    engine.refused(call(1, "denied"));
    let messages = engine.records.iter().filter_map(|record| match record {
        RecordKind::Message(message) => {
            Some((message.call.unwrap(), message.counted, message.refusal.is_some()))
        }
        _ => None,
    });
    let messages: Vec<_> = messages.collect();
    let (first, second) = (messages[0].0, messages[4].0);
    let rest = (first, false, false);
    assert_eq!(
        messages,
        [(first, true, false), rest, rest, rest, (second, false, false), (second, false, true)]
    );
    assert_ne!(first, second);
}
