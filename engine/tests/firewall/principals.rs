//! Grants: each principal has its own, a replaced one holds at once, and what was used outlives a run.

use std::sync::Arc;
use std::time::Duration;

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Devices, Glob, Grant, Principal, Quota, Rules, Usage};
use mcpwire_engine::{
    Answer, Arrival, CloseReason, ConnectionId, Event, ExitReason, Lifetime, Save, Settings,
};
use serde_json::json;

use crate::harness::*;

fn confirming() -> Rules {
    Rules { confirm: Glob::list("*"), ..Rules::default() }
}

fn named(name: &str) -> Principal {
    Principal(name.into())
}

/// A lasting share with one connection for each of `a` and `b`, numbered 1 and 2.
fn two_principals(grant: Grant) -> Harness {
    let mut engine = Harness::empty(Settings { lifetime: Lifetime::Unlimited, ..Settings::share() });
    for principal in ["a", "b"].map(named) {
        engine.event(Event::Grant(principal.clone(), grant.clone()));
        engine.arrive_as(Arrival { principal, ..Arrival::default() });
    }
    engine
}

#[test]
fn a_quota_and_an_always_belong_to_one_principal() {
    let mut engine = two_principals(Grant { quota: calls(1), ..Grant::new("server", confirming()) });
    engine.client(call(1, "a"));
    engine.event(Event::Answered(engine.prompts[0].id, Answer::Always));
    engine.server(response(1, json!({})));
    let spent = CloseReason::Ended(ExitReason::BudgetSpent);
    assert_eq!(engine.closed, [Client, Server].map(|side| (ConnectionId(2), side, spent.clone())));
    engine.arrive_as(Arrival { principal: named("b"), ..Arrival::default() });
    assert_eq!(engine.turned_away, [spent]);

    engine.connection = ConnectionId(1);
    engine.client(call(1, "a"));
    assert_eq!((engine.prompts.len(), engine.exit), (2, None));
}

#[test]
fn revocation_drops_held_calls_and_admits_that_principal_no_more() {
    let mut engine = two_principals(Grant::new("server", confirming()));
    engine.client(call(1, "a"));
    engine.event(Event::Revoke(named("b")));
    engine.event(Event::Answered(engine.prompts[0].id, Answer::Yes));
    assert!(engine.error().contains("revoked"));
    engine.nothing(Server);
    for principal in ["b", "nobody"].map(named) {
        engine.arrive_as(Arrival { principal, ..Arrival::default() });
    }
    assert_eq!(engine.turned_away, [CloseReason::Revoked, CloseReason::Revoked]);
    assert!(engine.closed.iter().all(|(connection, ..)| *connection == ConnectionId(2)));
}

#[test]
fn a_connection_reaches_only_the_servers_in_its_grant() {
    let servers = |names: &[&str]| names.iter().map(|&name| (name.into(), Arc::default())).collect();
    let mut engine = Harness::empty(Settings::share());
    engine.event(Event::Grant(
        Principal::default(),
        Grant { servers: servers(&["git", "db"]), ..Grant::default() },
    ));
    for server in [None, Some("mail"), Some("db")] {
        engine.arrive_as(Arrival { server: server.map(Into::into), ..Arrival::default() });
    }
    assert_eq!((engine.turned_away.len(), engine.opened.len()), (2, 1));
    engine
        .event(Event::Grant(Principal::default(), Grant { servers: servers(&["git"]), ..Grant::default() }));
    assert_eq!(
        engine.closed[0],
        (ConnectionId(1), Client, CloseReason::UnknownServer { offered: vec!["git".into()] })
    );
}

#[test]
fn new_rules_judge_held_calls_again_and_the_client_hears_that_lists_changed() {
    let mut engine = Harness::share(confirming());
    engine.exchange(initialize(json!({})), json!({ "capabilities": { "tools": {} } }));
    for (id, tool) in [(1, "forbidden"), (2, "freed"), (3, "same")] {
        engine.client(call(id, tool));
    }
    let rules = Rules { deny: Glob::list("forbidden"), confirm: Glob::list("same"), ..Rules::default() };
    engine.event(Event::Grant(Principal::default(), Grant::new("server", rules)));
    let told = engine.messages(Client);
    assert_eq!(
        (&told[0]["error"]["code"], &told[1]["method"]),
        (&json!(-32601), &json!("notifications/tools/list_changed"))
    );
    assert_eq!(engine.one(Server), call(2, "freed"));
    assert_eq!(engine.withdrawn, [engine.prompts[0].id, engine.prompts[1].id]);
    for prompt in [0, 2] {
        engine.event(Event::Answered(engine.prompts[prompt].id, Answer::Yes));
    }
    assert_eq!(engine.one(Server), call(3, "same"));
}

#[test]
fn what_was_used_is_saved_with_each_call_and_counts_in_the_next_run() {
    let quota = Quota { rate: "20/m".parse().ok(), ..calls(21) };
    let grant = |usage| Grant { quota, usage: Some(usage), ..Grant::new("server", Rules::default()) };
    let mut first = Harness::granting(Settings::share(), grant(Usage::default()));
    for id in 0..20 {
        first.passes(call(id, "a"));
        first.wait(2.0);
    }
    let Some(Save::Usage(_, usage)) = first.saved.pop() else { panic!("nothing was saved") };
    assert!(usage.calls == 20 && usage.recent.len() <= 9, "{usage:?}");

    for clock_change in [Duration::ZERO, Duration::from_secs(86_400)] {
        let mut second = Harness::empty(Settings::share());
        second.now.wall = first.now.wall - clock_change;
        second.event(Event::Grant(Principal::default(), grant(usage.clone())));
        second.arrive();
        second.wait(19.9);
        assert!(second.refused(call(1, "a")).starts_with("-31002"));
        second.wait(40.2);
        second.exchange(call(1, "a"), json!({}));
        assert_eq!(second.closed[0].2, CloseReason::Ended(ExitReason::BudgetSpent));
    }
}

#[test]
fn the_first_devices_are_bound_and_no_other_learns_anything() {
    let devices = Devices { most: Some(2), bound: [[1; 32]].into() };
    let grant = Grant { devices, ..Grant::new("server", Rules::default()) };
    let mut engine = Harness::empty(Settings::share());
    engine.event(Event::Grant(Principal::default(), grant.clone()));
    let from = |device: u8| Arrival { device: Some([device; 32]), ..Arrival::default() };
    // Neither a client without a key nor one that is refused for another reason takes the free place.
    engine.arrive();
    engine.arrive_as(Arrival { server: Some("other".into()), ..from(9) });
    [2, 2, 1].into_iter().for_each(|device| engine.arrive_as(from(device)));
    assert_eq!(
        (engine.opened.len(), &engine.saved[..]),
        (3, &[Save::Device(Principal::default(), [2; 32])][..])
    );

    engine.turned_away.clear();
    engine.event(Event::Grant(Principal::default(), grant));
    engine.arrive_as(Arrival { server: Some("other".into()), ..from(3) });
    assert_eq!(engine.turned_away, [CloseReason::OtherDevice]);
}

#[test]
fn a_restart_closes_that_servers_connections_and_forgets_what_was_always_allowed() {
    let mut engine =
        two_principals(Grant { usage: Some(Usage::default()), ..Grant::new("server", confirming()) });
    engine.client(call(1, "a"));
    engine.event(Event::Answered(engine.prompts[0].id, Answer::Always));
    engine.event(Event::Restart("other".into()));
    assert!(engine.closed.is_empty());
    engine.event(Event::Restart("server".into()));
    assert!(engine.error().contains("restarted"));
    assert_eq!(engine.saved.last(), Some(&Save::Presence(named("b"), 0)));

    engine.arrive_as(Arrival { principal: named("b"), ..Arrival::default() });
    engine.client(call(1, "a"));
    assert_eq!(engine.prompts.len(), 2);
}

#[test]
fn a_role_opens_nothing_that_its_server_closes() {
    let server = Rules { deny: Glob::list("read_keys"), ..allowing("read_*,list") };
    let opens_all = Some(Glob::list("*"));
    let role =
        Rules { allow_resources: opens_all.clone(), allow_prompts: opens_all, ..allowing("*_file,*_keys") };
    let mut engine = Harness::share(server.narrowed(role));
    engine.passes(call(1, "read_file"));
    for tool in ["write_file", "read_keys", "read_dir", "list"] {
        engine.refused(call(2, tool));
    }
    engine.refused(request(3, "resources/read", json!({ "uri": "memo://a" })));
    engine.refused(request(4, "prompts/get", json!({ "name": "greet" })));

    // A role's list of tools closes the resources that its server lists.
    let server = Rules { allow_resources: Some(Glob::list("memo://*")), ..Rules::default() };
    Harness::share(server.narrowed(Rules::default())).passes(request(
        1,
        "resources/read",
        json!({ "uri": "memo://a" }),
    ));
    Harness::share(server.narrowed(allowing("a"))).refused(request(
        1,
        "resources/read",
        json!({ "uri": "memo://a" }),
    ));
}

#[test]
fn a_grants_name_is_in_every_record_of_its_connections_and_of_a_refusal() {
    let grant = Grant { name: Some("Ada".into()), ..Grant::new("server", Rules::default()) };
    let mut engine = Harness::granting(Settings::share(), grant);
    engine.exchange(call(1, "a"), json!({}));
    engine.event(Event::Lock(true));
    engine.arrive();
    assert_eq!(engine.guests, vec![Some("Ada".into()); 4]);
}
