//! One call that takes several requests costs one call.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::{Glob, Policy};
use mcpwire_engine::{Answer, Event};
use serde_json::{Value, json};

use crate::rig::*;

fn one_call() -> Policy {
    Policy { max_calls: Some(1), ..Policy::default() }
}

fn again(state: &str) -> Value {
    json!({ "resultType": "input_required", "requestState": state })
}

fn retry(id: u64, state: &str) -> Value {
    stateless(call(id, "a"), json!({ "requestState": state }))
}

#[test]
fn later_rounds_need_neither_budget_nor_approval_and_the_share_waits_for_them() {
    let mut rig = Rig::share(Policy { confirm: Glob::list("*"), ..one_call() });
    rig.client(stateless(call(1, "a"), json!({})));
    rig.event(Event::Answered(rig.prompts[0].id, Answer::Yes));
    rig.one(Server);
    rig.server(response(1, again("s1")));
    rig.one(Client);
    rig.wait(60.0);
    rig.exchange(retry(2, "s1"), again("s2"));
    assert!(rig.closed.is_empty());
    rig.exchange(retry(3, "s2"), json!({ "resultType": "complete" }));
    assert_eq!((rig.prompts.len(), rig.closed.len()), (1, 2));
}

#[test]
fn only_an_exact_repeat_is_a_later_round_and_only_once() {
    let mut rig = Rig::share(one_call());
    rig.arrive(2);
    rig.exchange(stateless(call(1, "a"), json!({})), again("s"));
    let state = json!({ "requestState": "s" });
    let others = [
        retry(2, "invented"),
        stateless(call(2, "b"), state.clone()),
        stateless(call_with(2, "a", json!({ "x": 1 })), state),
        stateless(call(2, "a"), json!({})),
    ];
    for other in others {
        assert!(rig.refused(&other).contains("budget exhausted"), "{other}");
    }
    rig.guest.0 = 1;
    rig.refused(retry(2, "s"));
    rig.guest.0 = 2;
    rig.passes(retry(2, "s"));
    rig.refused(retry(3, "s"));
}

#[test]
fn rounds_are_capped() {
    let mut rig = Rig::share(one_call());
    rig.exchange(stateless(call(0, "a"), json!({})), again("s"));
    let rounds = (1..100).take_while(|&id| {
        rig.exchange(retry(id, "s"), again("s"));
        rig.closed.is_empty()
    });
    assert_eq!(rounds.count(), 15);
}

#[test]
fn a_round_that_never_comes_does_not_keep_a_spent_share_open() {
    let mut rig = Rig::share(one_call());
    rig.exchange(stateless(call(1, "a"), json!({})), again("s"));
    rig.wait(601.0);
    assert_eq!(rig.closed.len(), 2);
}

#[test]
fn a_task_can_be_polled_to_its_end_after_the_budget_is_spent() {
    let about = |id: u64, method: &str| request(id, method, json!({ "taskId": "t" }));
    let mut rig = Rig::share(one_call());
    rig.exchange(call(1, "a"), json!({ "task": { "taskId": "t", "status": "working" } }));
    rig.exchange(about(2, "tasks/get"), json!({ "taskId": "t", "status": "completed" }));
    assert!(rig.closed.is_empty());
    rig.exchange(about(3, "tasks/result"), json!({ "content": [] }));
    assert_eq!(rig.closed.len(), 2);

    let mut rig = Rig::share(one_call());
    rig.exchange(stateless(call(1, "a"), json!({})), json!({ "resultType": "task", "taskId": "t" }));
    rig.exchange(about(2, "tasks/get"), json!({ "taskId": "t", "status": "working" }));
    assert!(rig.closed.is_empty());
    rig.exchange(about(3, "tasks/get"), json!({ "taskId": "t", "status": "completed", "result": {} }));
    assert_eq!(rig.closed.len(), 2);
}
