//! The budget, the rate, and the limits on size and number.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::record::ExitReason;
use mcpwire_engine::rules::{Grant, Principal, Quota, Rules};
use mcpwire_engine::{CloseReason, ConnectionEvent, ConnectionId, Event, Save, Settings};
use serde_json::json;

use crate::harness::*;

#[test]
fn the_budget_spans_guests_and_the_last_answer_is_delivered() {
    let mut engine = Harness::limited(calls(2), allowing("a"));
    engine.exchange(request(1, "tools/list", json!({})), json!({ "tools": [] }));
    engine.refused(call(2, "blocked"));
    engine.exchange(call(3, "a"), json!({ "isError": true }));
    engine.arrive();
    engine.passes(request(9, "subscriptions/listen", json!({})));
    engine.passes(call(1, "a"));
    assert_eq!(engine.refused(call(2, "a")), "-32000 [MCPWire] Session call budget exhausted.");
    assert!(engine.closed.is_empty());
    engine.server(response(1, json!({})));
    assert_eq!(engine.messages(Client)[0]["result"], json!({}));
    assert_eq!(engine.closed.len(), 4);
    assert!(engine.closed.iter().all(|(.., reason)| *reason == CloseReason::Ended(ExitReason::BudgetSpent)));
}

#[test]
fn the_rate_holds_in_every_window_and_survives_a_rejoin() {
    let mut engine =
        Harness::limited(Quota { rate: "2/m".parse().ok(), ..Quota::default() }, Rules::default());
    engine.passes(call(1, "a"));
    engine.wait(50.0);
    engine.passes(call(2, "a"));
    engine.arrive();
    assert_eq!(engine.refused(call(3, "a")), "-31002 [MCPWire] Rate limit reached. Retry in 10.0 s.");
    engine.wait(10.0);
    engine.passes(call(3, "a"));
    engine.client(call(4, "a"));
    assert_eq!(engine.one(Client)["error"]["data"]["retryAfterMs"], 50_000);
}

#[test]
fn recent_calls_count_for_the_period_of_the_rate_that_is_in_force() {
    let limit = |rate: &str| Quota { rate: rate.parse().ok(), ..Quota::default() };
    let mut engine = Harness::limited(limit("1/m"), Rules::default());
    let change = |engine: &mut Harness, rate| {
        let grant = Grant { quota: limit(rate), ..Grant::new("server", Rules::default()) };
        engine.event(Event::Grant(Principal::default(), grant));
        engine.sent(Client);
    };
    engine.passes(call(1, "a"));
    change(&mut engine, "1/h");
    engine.wait(100.0);
    assert!(engine.refused(call(2, "a")).contains("Rate limit"));
    change(&mut engine, "1/s");
    engine.passes(call(2, "a"));
}

#[test]
fn a_message_past_the_limit_fails_its_call_even_if_the_id_comes_last() {
    for settings in [Settings::share(), Settings::wrap()] {
        let mut engine = Harness::new(Settings { max_message: 1024, ..settings }, Rules::default());
        let filler = json!({ "id": 9, "text": "\"id\":8,\\".repeat(500) });
        let feed = |engine: &mut Harness, from, line: String| {
            line.as_bytes().chunks(7).for_each(|chunk| engine.bytes(from, chunk))
        };

        feed(
            &mut engine,
            Client,
            format!("{{\"jsonrpc\":\"2.0\",\"method\":\"ping\",\"params\":{filler},\"id\":\"x\"}}\n"),
        );
        let answer = engine.one(Client);
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!("x"), &json!(-31003)));

        engine.passes(call(1, "a"));
        feed(&mut engine, Server, format!("{{\"result\":{filler},\"jsonrpc\":\"2.0\",\"id\":1}}\n"));
        assert!(engine.error().contains("too large"));

        engine.server(request(5, "elicitation/create", filler));
        assert_eq!(engine.one(Server)["id"], 5);
        engine.exchange(call(1, "a"), json!({}));
    }
}

#[test]
fn nesting_is_limited_to_128_levels() {
    let nested = |depth: usize| {
        format!(
            r#"{{"jsonrpc":"2.0","id":{depth},"method":"x","params":{}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    let mut engine = Harness::share(Rules::default());
    engine.client(nested(128));
    assert_eq!(engine.sent(Server).len(), 1);
    for depth in [129, 1_000_000] {
        engine.client(nested(depth));
        let answer = engine.one(Client);
        assert!(answer["id"] == depth && answer.to_string().contains("deeper than 128"));
    }
}

#[test]
fn past_the_limit_of_requests_only_cancellations_and_responses_pass() {
    let mut engine = Harness::share(Rules::default());
    engine.server(request(0, "ping", json!({})));
    engine.one(Client);
    for id in 0..MAX_REQUESTS as u64 {
        engine.passes(call(id, "a"));
    }
    assert!(engine.refused(call(5000, "a")).starts_with("-31004"));
    engine.passes(response(0, json!({})));
    engine.passes(cancel(3));
    engine.passes(call(5000, "a"));
}

#[test]
fn calls_that_await_approval_count_against_the_bytes_held() {
    let mut engine =
        Harness::share(Rules { confirm: mcpwire_engine::rules::Glob::list("*"), ..Rules::default() });
    let text = "x".repeat(50 << 20);
    let large = |id: u64| call(id, "a").to_string().replace("{}", &format!(r#"{{"text":"{text}"}}"#));
    engine.client(large(1));
    engine.client(large(2));
    assert!(engine.refused(large(3)).starts_with("-31004"));
    engine.client(cancel(1));
    engine.client(large(3));
    assert_eq!(engine.prompts.len(), 3);
}

#[test]
fn a_full_share_evicts_the_longest_silent_guest_before_refusing() {
    let mut engine = Harness::new(Settings { max_connections: 2, ..Settings::share() }, Rules::default());
    engine.arrive();
    engine.arrive();
    assert_eq!(engine.turned_away, [CloseReason::Full]);
    for silent in [2, 1] {
        engine.event(Event::Connection(ConnectionId(silent), ConnectionEvent::Path(None)));
        engine.wait(1.0);
    }
    engine.arrive();
    assert_eq!(engine.closed[0], (ConnectionId(2), Client, CloseReason::Evicted));
    assert_eq!(engine.opened.last(), Some(&ConnectionId(3)));
}

#[test]
fn a_locked_share_admits_nobody_new() {
    let mut engine = Harness::share(Rules::default());
    engine.event(Event::Lock(true));
    engine.passes(call(1, "a"));
    engine.arrive();
    engine.event(Event::Lock(false));
    engine.arrive();
    assert_eq!((engine.turned_away, engine.opened.len()), (vec![CloseReason::Locked], 2));
    assert_eq!(engine.saved, [Save::Lock(true), Save::Lock(false)]);
}

#[test]
fn servers_that_have_yet_to_end_fill_a_share_too() {
    let mut engine = Harness::new(Settings { max_connections: 1, ..Settings::share() }, Rules::default());
    for _ in 2..=18 {
        engine.connection_event(ConnectionEvent::ClientLeft("gone".into()));
        engine.arrive();
    }
    assert_eq!((engine.opened.len(), &engine.turned_away[..]), (17, &[CloseReason::Full][..]));
    engine.connection = ConnectionId(1);
    engine.server_ends("server exited with status 0");
    engine.arrive();
    assert_eq!(engine.opened.last(), Some(&ConnectionId(18)));
}

#[test]
fn an_object_may_have_a_million_keys_and_no_more() {
    let mut engine = Harness::share(Rules::default());
    let wide = |id: u32, keys: usize| {
        let members: Vec<_> = (0..keys).map(|key| format!(r#""{key}":0"#)).collect();
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"x","params":{{{}}}}}"#, members.join(","))
    };
    engine.client(wide(1, 999_996));
    assert_eq!(engine.sent(Server).len(), 1);
    assert!(engine.refused(wide(2, 999_997)).contains("more than 1000000 keys"));
}

#[test]
fn a_server_may_batch_no_more_than_could_be_waiting() {
    let mut engine = Harness::share(Rules::default());
    for (members, delivered) in [(MAX_REQUESTS, MAX_REQUESTS), (MAX_REQUESTS + 1, 0)] {
        engine.server(json!(vec![notification("notifications/progress", json!({})); members]));
        assert_eq!(engine.sent(Client).len(), delivered);
    }
}
