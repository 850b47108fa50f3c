//! What the record is told: who decided, what failed, and no more than a ration of what costs its sender nothing.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::record::{Decider, Message, MessageKind, Omitted, Outcome, RecordKind, Verdict};
use mcpwire_engine::rules::{Glob, Grant, Rules};
use mcpwire_engine::{Answer, CloseReason, ConnectionEvent, Event, Settings};
use serde_json::json;

use crate::harness::*;

fn messages(engine: &Harness) -> Vec<&Message> {
    let all = engine.records.iter();
    all.filter_map(|record| if let RecordKind::Message(message) = record { Some(message) } else { None })
        .collect()
}

fn omitted(engine: &Harness) -> Vec<Omitted> {
    let all = engine.records.iter();
    all.filter_map(|record| if let RecordKind::Omitted(counts) = record { Some(*counts) } else { None })
        .collect()
}

fn send_refused(engine: &mut Harness, count: u64) {
    (0..count).for_each(|id| engine.client(call(id, "forbidden")));
}

#[test]
fn refused_calls_past_the_ration_are_answered_and_counted_and_allowed_ones_are_still_recorded() {
    let mut engine = Harness::share(allowing("a"));
    send_refused(&mut engine, 10_000);
    assert_eq!(engine.sent(Client).len(), 10_000);
    let kept = messages(&engine).len() as u64;
    assert!((10_000..13_000).contains(&kept) && kept.is_multiple_of(2), "{kept}");

    engine.exchange(call(1, "a"), json!({}));
    assert_eq!(messages(&engine).len() as u64, kept + 2);
    engine.wait(10.0);
    let [counts] = omitted(&engine)[..] else { panic!("{:?}", omitted(&engine)) };
    assert_eq!((counts.from, counts.events, counts.blocked), (Client, 20_000 - kept, 10_000 - kept / 2));

    send_refused(&mut engine, 10);
    assert_eq!((messages(&engine).len() as u64, engine.closed.len()), (kept + 22, 0));
}

#[test]
fn a_guest_that_keeps_flooding_is_disconnected_and_gains_no_ration_by_coming_back() {
    let mut engine = Harness::share(allowing("a"));
    send_refused(&mut engine, 40_000);
    assert_eq!(engine.closed[0], (engine.connection, Client, CloseReason::Flooding));
    let kept = messages(&engine).len();
    assert_eq!(kept as u64 / 2 + omitted(&engine)[0].blocked, engine.sent(Client).len() as u64);

    engine.arrive();
    send_refused(&mut engine, 100);
    assert_eq!(messages(&engine).len(), kept);
}

#[test]
fn pings_past_the_ration_pass_and_are_left_out_with_their_answers() {
    let mut engine = Harness::share(Rules::default());
    (0..40_000).for_each(|id| drop(engine.exchange(request(id, "ping", json!({})), json!({}))));
    let kept = messages(&engine);
    assert!(kept.len() < 16_000 && engine.closed.is_empty());
    assert!(kept.chunks(2).all(|pair| pair[0].call == pair[1].call));
}

#[test]
fn a_servers_output_is_rationed_under_wrap_too_but_the_users_own_client_is_not() {
    let mut engine = Harness::new(Settings::wrap(), allowing("a"));
    engine.connection_event(ConnectionEvent::Stderr("noise\n".repeat(50_000).into()));
    let lines = engine.records.len() as u64 - 1;
    assert!(lines < 17_000);
    send_refused(&mut engine, 40_000);
    assert_eq!(messages(&engine).len(), 80_000);
    engine.server_ends("server exited with status 0");
    let counts = Omitted {
        from: Server,
        events: 50_000 - lines,
        blocked: 0,
        redactions: 0,
        bytes: 5 * (50_000 - lines),
    };
    assert_eq!(omitted(&engine), [counts]);
}

#[test]
fn while_the_record_is_full_a_guests_calls_are_refused_even_if_approved_and_the_users_own_are_not() {
    let mut engine = Harness::share(Rules { confirm: Glob::list("held"), ..Rules::default() });
    engine.client(call(1, "held"));
    engine.event(Event::RecordFull(true));
    engine.event(Event::Answered(engine.prompts[0].id, Answer::Yes));
    assert!(engine.error().contains("cannot record"));
    for method in ["resources/read", "made/up"] {
        assert!(engine.refused(request(2, method, json!({ "uri": "memo://a" }))).contains("cannot record"));
    }
    engine.passes(request(3, "ping", json!({})));
    engine.event(Event::RecordFull(false));
    engine.passes(call(4, "a"));

    let mut engine = Harness::new(Settings::wrap(), allowing("a"));
    engine.event(Event::RecordFull(true));
    engine.passes(call(1, "a"));
}

#[test]
fn a_call_that_needed_approval_says_who_decided() {
    let confirming = || Rules { confirm: Glob::list("a,b"), ..Rules::default() };
    let decisions = |engine: &Harness| -> Vec<_> {
        let calls = messages(engine).into_iter().filter(|message| message.kind == MessageKind::Request);
        let calls = calls.filter(|call| call.tool.is_some());
        calls.map(|call| (call.decided_by, call.verdict == Verdict::Forwarded)).collect()
    };
    let mut engine = Harness::share(confirming());
    for (id, answer) in [(0, Answer::No), (1, Answer::Always)] {
        engine.client(call(id, "a"));
        engine.event(Event::Answered(engine.prompts[id as usize].id, answer));
    }
    engine.client(call(2, "a"));
    engine.event(Event::OperatorLeft);
    engine.client(call(3, "b"));
    engine.client(call(4, "c"));
    let (operator, always, nobody) = (Some(Decider::Operator), Some(Decider::Always), Some(Decider::Nobody));
    assert_eq!(
        decisions(&engine),
        [(operator, false), (operator, true), (always, true), (nobody, false), (None, true)]
    );

    let mut engine = Harness::new(Settings::wrap(), confirming());
    engine.exchange(initialize(json!({ "elicitation": {} })), json!({}));
    engine.client(call(1, "a"));
    let form = engine.one(Client);
    engine
        .client(response(form["id"].clone(), json!({ "action": "accept", "content": { "approve": true } })));
    assert_eq!(decisions(&engine), [(Some(Decider::Client), true)]);
}

#[test]
fn a_task_that_failed_is_a_failure_in_either_revision() {
    for (result, expected) in [
        (json!({ "taskId": "t", "status": "working" }), Outcome::Ok),
        (json!({ "status": "failed" }), Outcome::Ok),
        (json!({ "taskId": "t", "status": "failed" }), Outcome::ToolError),
        (json!({ "task": { "taskId": "t", "status": "failed" } }), Outcome::ToolError),
        (json!({ "taskId": "t", "status": "completed", "result": { "isError": true } }), Outcome::ToolError),
    ] {
        let mut engine = Harness::new(Settings::wrap(), Rules::default());
        engine.exchange(request(1, "tasks/get", json!({ "taskId": "t" })), result);
        assert!(
            matches!(messages(&engine)[1].kind, MessageKind::Response { outcome, .. } if outcome == expected)
        );
    }
}

#[test]
fn a_task_fails_once_and_under_its_tool_with_or_without_rules() {
    let failed = json!({ "taskId": "k", "status": "failed" });
    for (status, first) in [("working", 2), ("failed", 0)] {
        for mut engine in [Harness::new(Settings::wrap(), Rules::default()), Harness::share(Rules::default())]
        {
            engine.exchange(call(1, "t"), json!({ "task": { "taskId": "k", "status": status } }));
            for (method, result) in [
                ("tasks/get", json!({ "taskId": "k", "status": "working" })),
                ("tasks/get", failed.clone()),
                ("tasks/get", failed.clone()),
                ("tasks/result", json!({ "isError": true })),
            ] {
                engine.exchange(request(2, method, json!({ "taskId": "k" })), result);
            }
            let responses: Vec<_> = messages(&engine).into_iter().filter(|it| it.from == Server).collect();
            assert!(responses.iter().all(|response| response.tool.as_deref() == Some("t")));
            let is_news = |response: &Message| {
                matches!(response.kind, MessageKind::Response { outcome: Outcome::ToolError, .. })
                    && !response.repeated
            };
            assert_eq!((0..5).filter(|&index| is_news(responses[index])).collect::<Vec<_>>(), [first]);
        }
    }
}

#[test]
fn calls_that_a_budget_does_not_count_are_recorded_whole_until_they_are_refused() {
    for method in ["no/such", "resources/read", "prompts/get"] {
        let padded = request(1, method, json!({ "uri": "x://y", "name": "a", "pad": "a".repeat(900_000) }));
        let mut engine = Harness::limited(calls(5), Rules::default());
        (0..5).for_each(|_| drop(engine.exchange(padded.clone(), json!({}))));
        assert_eq!(messages(&engine).len(), 10);
        let small = request(2, "resources/read", json!({ "uri": "x://secret" }));
        assert!(engine.refused(&small).ends_with("for the host to record. Retry in 76 s."));
        engine.client(notification("no/such", json!({})));
        engine.nothing(Server);
        engine.arrive();
        engine.refused(&small);
        engine.wait(76.0);
        engine.exchange(padded.clone(), json!({}));
        engine.refused(&small);
        engine.exchange(call(3, "a"), json!({}));
        engine.passes(small);

        let mut engine = Harness::share(Rules::default());
        (0..6).for_each(|_| drop(engine.exchange(padded.clone(), json!({}))));
    }
}

#[test]
fn the_results_of_such_calls_count_only_if_the_record_keeps_them() {
    for records_results in [false, true] {
        let grant = Grant { quota: calls(5), ..Grant::new("server", Rules::default()) };
        let mut engine = Harness::granting(Settings { records_results, ..Settings::share() }, grant);
        let read = request(1, "resources/read", json!({ "uri": "x://y" }));
        (0..5).for_each(|_| drop(engine.exchange(read.clone(), json!({ "pad": "a".repeat(900_000) }))));
        engine.client(read);
        assert_eq!(engine.sent(Server).is_empty(), records_results);
    }
}
