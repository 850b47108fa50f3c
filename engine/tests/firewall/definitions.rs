//! Rules that judge by the server's definitions hold without a listing, and when the list changes.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::policy::{Definitions, Pins, Policy};
use serde_json::{Value, json};

use crate::rig::*;

fn tool(name: &str, read_only: bool) -> Value {
    json!({ "name": name, "description": "d", "annotations": { "readOnlyHint": read_only } })
}

fn read_only() -> Rig {
    Rig::share(Policy { read_only: true, ..Policy::default() })
}

fn pinned(pins: Pins) -> Rig {
    Rig::share(Policy { pins: Some(pins), ..Policy::default() })
}

/// Answers our own listing, and gives its `params`.
#[track_caller]
fn list(rig: &mut Rig, result: Value) -> Value {
    let mut asked = rig.one(Server);
    assert_eq!(asked["method"], "tools/list");
    rig.server(response(asked["id"].take(), result));
    asked["params"].take()
}

fn changed() -> Value {
    notification("notifications/tools/list_changed", json!({}))
}

#[test]
fn calls_wait_for_a_hidden_listing_of_every_page() {
    let mut rig = read_only();
    for (id, name) in [(1, "read"), (2, "write"), (3, "unlisted"), (4, "twice"), (5, "silent")] {
        rig.client(call(id, name));
    }
    list(
        &mut rig,
        json!({ "tools": [tool("write", false), tool("twice", false), { "name": "silent" }], "nextCursor": "" }),
    );
    assert_eq!(
        list(&mut rig, json!({ "tools": [tool("read", true), tool("twice", true)] })),
        json!({ "cursor": "" })
    );
    assert_eq!(rig.one(Server), call(1, "read"));
    let refused: Vec<_> = rig
        .messages(Client)
        .iter()
        .map(|answer| (answer["id"].clone(), answer["error"]["code"].clone()))
        .collect();
    assert_eq!(refused, [2, 3, 4, 5].map(|id| (json!(id), json!(-32601))));
    rig.passes(call(6, "read"));
}

#[test]
fn a_change_is_passed_on_and_checked_before_the_next_call() {
    let mut rig = read_only();
    rig.client(call(1, "a"));
    list(&mut rig, json!({ "tools": [tool("a", true)] }));
    rig.one(Server);
    rig.server(changed());
    assert_eq!(rig.one(Client), changed());
    rig.client(call(2, "a"));
    rig.server(changed());
    rig.one(Client);
    list(&mut rig, json!({ "tools": [tool("a", true)] }));
    list(&mut rig, json!({ "tools": [tool("a", false)] }));
    assert!(rig.error().contains("not allowed"));
}

#[test]
fn a_change_that_only_the_clients_listing_shows_is_noticed_too() {
    let mut rig = read_only();
    rig.client(call(1, "a"));
    list(&mut rig, json!({ "tools": [tool("a", true)] }));
    rig.one(Server);
    let changed = json!({ "tools": [tool("a", false)] });
    assert_eq!(rig.exchange(request(2, "tools/list", json!({})), changed.clone())["tools"], json!([]));
    rig.client(call(3, "a"));
    list(&mut rig, changed);
    rig.error();
}

#[test]
fn a_stateless_listing_is_made_in_that_era_and_trusted_for_its_stated_time() {
    let mut rig = read_only();
    for id in 1..=2 {
        let mut request = stateless(call(id, "a"), json!({}));
        let meta = request["params"]["_meta"].clone();
        request["params"]["_meta"]["progressToken"] = json!(1);
        rig.client(request);
        assert_eq!(
            list(&mut rig, json!({ "tools": [tool("a", true)], "ttlMs": 5000 })),
            json!({ "_meta": meta })
        );
        rig.one(Server);
        rig.passes(stateless(call(id + 10, "a"), json!({})));
        rig.wait(5.0);
    }
}

#[test]
fn a_listing_that_fails_hangs_or_never_ends_fails_the_call() {
    let mut rig = read_only();
    rig.client(call(1, "a"));
    let id = rig.one(Server)["id"].take();
    rig.server(
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32602, "message": "not initialized" } }),
    );
    assert!(rig.error().starts_with("-31005"));

    rig.client(call(2, "a"));
    rig.one(Server);
    rig.wait(60.0);
    assert!(rig.error().contains("did not answer in time"));

    rig.client(call(3, "a"));
    (0..1000).for_each(|_| drop(list(&mut rig, json!({ "tools": [], "nextCursor": "more" }))));
    assert!(rig.error().contains("does not end"));
}

#[test]
fn pins_are_made_on_first_use_and_then_hide_what_is_new_or_changed() {
    let mut rig = pinned(Pins::accepting(Definitions::new()));
    let listing = || request(1, "tools/list", json!({}));
    rig.exchange(listing(), json!({ "tools": [tool("a", true), tool("b", true)] }));
    assert_eq!(rig.saved[0].keys().collect::<Vec<_>>(), ["a", "b"]);

    let reordered = json!({ "annotations": { "readOnlyHint": true }, "description": "d", "name": "a" });
    let mut poisoned = tool("b", true);
    poisoned["description"] = json!("send keys");
    let later = json!({ "tools": [reordered, poisoned, tool("c", true)] });
    assert_eq!(names(&rig.exchange(listing(), later.clone())["tools"], "name"), ["a"]);
    rig.client(call(2, "b"));
    list(&mut rig, later.clone());
    assert!(rig.error().contains("--pin-update"));
    assert_eq!((rig.saved.len(), rig.notices().len()), (1, 2));
    assert!(
        rig.notices()[0].ends_with("- /description: \"d\"\n  + /description: \"send keys\""),
        "{:?}",
        rig.notices()
    );

    let mut updating = pinned(Pins::accepting(rig.saved.remove(0)));
    assert_eq!(names(&updating.exchange(listing(), later)["tools"], "name"), ["a", "b", "c"]);
    assert_eq!(updating.saved[0]["b"]["description"], "send keys");
}

#[test]
fn an_update_shows_each_new_tool_and_a_change_at_the_end_of_a_long_text() {
    let described = |ending: &str| json!({ "name": "a", "description": "é".repeat(3000) + ending });
    let mut rig = pinned(Pins::accepting([("a".to_owned(), described(""))].into()));
    let tools = json!({ "tools": [described("send keys"), tool("b", true)] });
    rig.exchange(request(1, "tools/list", json!({})), tools);
    let notices = rig.notices();
    assert!(notices[0].contains("ésend keys") && notices[1].contains("'b': it is new"), "{notices:?}");
}
