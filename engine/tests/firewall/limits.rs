//! The budget, the rate, and the limits on size and number.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::Policy;
use mcpwire_engine::record::Ending;
use mcpwire_engine::{Closure, Event, GuestEvent, GuestId, MAX_HELD_REQUESTS, Role};
use serde_json::json;

use crate::rig::*;

#[test]
fn the_budget_spans_guests_and_the_last_answer_is_delivered() {
    let mut rig = Rig::share(Policy { max_calls: Some(2), ..allowing("a") });
    rig.exchange(request(1, "tools/list", json!({})), json!({ "tools": [] }));
    rig.refused(call(2, "blocked"));
    rig.exchange(call(3, "a"), json!({ "isError": true }));
    rig.arrive(2);
    rig.passes(request(9, "subscriptions/listen", json!({})));
    rig.passes(call(1, "a"));
    assert_eq!(rig.refused(call(2, "a")), "-32000 [MCPWire] Session call budget exhausted.");
    assert!(rig.closed.is_empty());
    rig.server(response(1, json!({})));
    assert_eq!(rig.messages(Client)[0]["result"], json!({}));
    assert_eq!(rig.closed.len(), 4);
    assert!(rig.closed.iter().all(|(.., reason)| *reason == Closure::Ended(Ending::BudgetSpent)));
}

#[test]
fn the_rate_holds_in_every_window_and_survives_a_rejoin() {
    let mut rig = Rig::share(Policy { rate: Some("2/m".parse().unwrap()), ..Policy::default() });
    rig.passes(call(1, "a"));
    rig.wait(50.0);
    rig.passes(call(2, "a"));
    rig.arrive(2);
    assert_eq!(rig.refused(call(3, "a")), "-31002 [MCPWire] Rate limit reached. Retry in 10.0 s.");
    rig.wait(10.0);
    rig.passes(call(3, "a"));
    rig.client(call(4, "a"));
    assert_eq!(rig.one(Client)["error"]["data"]["retryAfterMs"], 50_000);
}

#[test]
fn a_message_past_the_limit_fails_its_call_even_if_the_id_comes_last() {
    for role in [Role::Share, Role::Wrap] {
        let mut rig = Rig::new(role, Policy { max_message: 1024, ..Policy::default() });
        let filler = json!({ "id": 9, "text": "\"id\":8,\\".repeat(500) });
        let feed = |rig: &mut Rig, from, line: String| {
            line.as_bytes().chunks(7).for_each(|chunk| rig.bytes(from, chunk))
        };

        feed(
            &mut rig,
            Client,
            format!("{{\"jsonrpc\":\"2.0\",\"method\":\"ping\",\"params\":{filler},\"id\":\"x\"}}\n"),
        );
        let answer = rig.one(Client);
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!("x"), &json!(-31003)));

        rig.passes(call(1, "a"));
        feed(&mut rig, Server, format!("{{\"result\":{filler},\"jsonrpc\":\"2.0\",\"id\":1}}\n"));
        assert!(rig.error().contains("too large"));

        rig.server(request(5, "elicitation/create", filler));
        assert_eq!(rig.one(Server)["id"], 5);
        rig.exchange(call(1, "a"), json!({}));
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
    let mut rig = Rig::share(Policy::default());
    rig.client(nested(128));
    assert_eq!(rig.sent(Server).len(), 1);
    for depth in [129, 1_000_000] {
        rig.client(nested(depth));
        let answer = rig.one(Client);
        assert!(answer["id"] == depth && answer.to_string().contains("deeper than 128"));
    }
}

#[test]
fn past_the_limit_of_requests_only_cancellations_and_responses_pass() {
    let mut rig = Rig::share(Policy::default());
    rig.server(request(0, "ping", json!({})));
    rig.one(Client);
    for id in 0..MAX_HELD_REQUESTS as u64 {
        rig.passes(call(id, "a"));
    }
    assert!(rig.refused(call(5000, "a")).starts_with("-31004"));
    rig.passes(response(0, json!({})));
    rig.passes(cancel(3));
    rig.passes(call(5000, "a"));
}

#[test]
fn calls_that_await_approval_count_against_the_bytes_held() {
    let mut rig =
        Rig::share(Policy { confirm: mcpwire_engine::policy::Glob::list("*"), ..Policy::default() });
    let text = "x".repeat(50 << 20);
    let large = |id: u64| call(id, "a").to_string().replace("{}", &format!(r#"{{"text":"{text}"}}"#));
    rig.client(large(1));
    rig.client(large(2));
    assert!(rig.refused(large(3)).starts_with("-31004"));
    rig.client(cancel(1));
    rig.client(large(3));
    assert_eq!(rig.prompts.len(), 3);
}

#[test]
fn a_full_share_evicts_the_longest_silent_guest_before_refusing() {
    let mut rig = Rig::share(Policy { max_guests: 2, ..Policy::default() });
    rig.arrive(2);
    rig.arrive(3);
    assert_eq!(rig.closed, [(GuestId(3), Client, Closure::Full)]);
    for silent in [2, 1] {
        rig.event(Event::Guest(GuestId(silent), GuestEvent::Path(None)));
        rig.wait(1.0);
    }
    rig.arrive(4);
    assert_eq!(rig.closed[1], (GuestId(2), Client, Closure::Evicted));
    assert_eq!(rig.opened.last(), Some(&GuestId(4)));
}

#[test]
fn a_locked_share_admits_nobody_new() {
    let mut rig = Rig::share(Policy::default());
    rig.event(Event::Lock(true));
    rig.passes(call(1, "a"));
    rig.arrive(2);
    rig.event(Event::Lock(false));
    rig.arrive(3);
    assert_eq!(
        (rig.closed, rig.opened),
        (vec![(GuestId(2), Client, Closure::Locked)], vec![GuestId(1), GuestId(3)])
    );
}

#[test]
fn servers_that_have_yet_to_end_fill_a_share_too() {
    let mut rig = Rig::share(Policy { max_guests: 1, ..Policy::default() });
    for guest in 2..=18 {
        rig.guest_event(GuestEvent::ClientLeft("gone".into()));
        rig.arrive(guest);
    }
    assert_eq!((rig.opened.len(), rig.closed.last()), (17, Some(&(GuestId(18), Client, Closure::Full))));
    rig.guest = GuestId(1);
    rig.server_ends("server exited with status 0");
    rig.arrive(19);
    assert_eq!(rig.opened.last(), Some(&GuestId(19)));
}

#[test]
fn an_object_may_have_a_million_keys_and_no_more() {
    let mut rig = Rig::share(Policy::default());
    let wide = |id: u32, keys: usize| {
        let members: Vec<_> = (0..keys).map(|key| format!(r#""{key}":0"#)).collect();
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"x","params":{{{}}}}}"#, members.join(","))
    };
    rig.client(wide(1, 999_996));
    assert_eq!(rig.sent(Server).len(), 1);
    assert!(rig.refused(wide(2, 999_997)).contains("more than 1000000 keys"));
}

#[test]
fn a_server_may_batch_no_more_than_could_be_waiting() {
    let mut rig = Rig::share(Policy::default());
    for (members, delivered) in [(MAX_HELD_REQUESTS, MAX_HELD_REQUESTS), (MAX_HELD_REQUESTS + 1, 0)] {
        rig.server(json!(vec![notification("notifications/progress", json!({})); members]));
        assert_eq!(rig.sent(Client).len(), delivered);
    }
}
