//! Rules that judge by the server's definitions hold without a listing, and when the list changes.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::Rules;
use mcpwire_engine::{ConnectionEvent, Settings};
use serde_json::{Value, json};

use crate::harness::*;

fn tool(name: &str, read_only: bool) -> Value {
    json!({ "name": name, "description": "d", "annotations": { "readOnlyHint": read_only } })
}

fn read_only() -> Harness {
    Harness::share(Rules { read_only: true, ..Rules::default() })
}

fn changed() -> Value {
    notification("notifications/tools/list_changed", json!({}))
}

#[test]
fn calls_wait_for_a_hidden_listing_of_every_page() {
    let mut engine = read_only();
    for (id, name) in [(1, "read"), (2, "write"), (3, "unlisted"), (4, "twice"), (5, "silent")] {
        engine.client(call(id, name));
    }
    engine.list(json!({ "tools": [tool("write", false), tool("twice", false), { "name": "silent" }], "nextCursor": "" }),
    );
    assert_eq!(
        engine.list(json!({ "tools": [tool("read", true), tool("twice", true)] })),
        json!({ "cursor": "" })
    );
    assert_eq!(engine.one(Server), call(1, "read"));
    let refused: Vec<_> = engine
        .messages(Client)
        .iter()
        .map(|answer| (answer["id"].clone(), answer["error"]["code"].clone()))
        .collect();
    assert_eq!(refused, [2, 3, 4, 5].map(|id| (json!(id), json!(-32601))));
    engine.passes(call(6, "read"));
}

#[test]
fn a_change_is_passed_on_and_checked_before_the_next_call() {
    let mut engine = read_only();
    engine.client(call(1, "a"));
    engine.list(json!({ "tools": [tool("a", true)] }));
    engine.one(Server);
    engine.server(changed());
    assert_eq!(engine.one(Client), changed());
    engine.client(call(2, "a"));
    engine.server(changed());
    engine.one(Client);
    engine.list(json!({ "tools": [tool("a", true)] }));
    engine.list(json!({ "tools": [tool("a", false)] }));
    assert!(engine.error().contains("not allowed"));
}

#[test]
fn a_change_that_only_the_clients_listing_shows_is_noticed_too() {
    let mut engine = read_only();
    engine.client(call(1, "a"));
    engine.list(json!({ "tools": [tool("a", true)] }));
    engine.one(Server);
    let changed = json!({ "tools": [tool("a", false)] });
    assert_eq!(engine.exchange(request(2, "tools/list", json!({})), changed.clone())["tools"], json!([]));
    engine.client(call(3, "a"));
    engine.list(changed);
    engine.error();
}

#[test]
fn a_stateless_listing_is_made_in_that_revision_and_trusted_for_its_stated_time() {
    let mut engine = read_only();
    for id in 1..=2 {
        let mut request = stateless(call(id, "a"), json!({}));
        let meta = request["params"]["_meta"].clone();
        request["params"]["_meta"]["progressToken"] = json!(1);
        engine.client(request);
        assert_eq!(
            engine.list(json!({ "tools": [tool("a", true)], "ttlMs": 5000 })),
            json!({ "_meta": meta })
        );
        engine.one(Server);
        engine.passes(stateless(call(id + 10, "a"), json!({})));
        engine.wait(5.0);
    }
}

/// After a first call to `a`, the one tool of a list with a lifetime of zero.
fn listed_with_zero_lifetime() -> Harness {
    let mut engine = read_only();
    engine.client(call(1, "a"));
    engine.list(json!({ "tools": [tool("a", true)], "ttlMs": 0 }));
    assert_eq!(engine.one(Server), call(1, "a"));
    engine
}

#[test]
fn a_list_with_a_lifetime_of_zero_is_read_again_behind_calls() {
    let mut engine = listed_with_zero_lifetime();
    (2..10).for_each(|id| drop(engine.passes(call(id, "a"))));
    engine.wait(1.0);
    engine.client(call(10, "a"));
    let sent = engine.messages(Server);
    assert_eq!((sent.len(), &sent[0], &sent[1]["method"]), (2, &call(10, "a"), &json!("tools/list")));
    engine.passes(call(11, "a"));

    let changed = json!({ "tools": [tool("a", false)], "ttlMs": 0 });
    engine.server(json!({ "jsonrpc": "2.0", "id": sent[1]["id"], "result": changed }));
    engine.client(call(12, "a"));
    engine.list(changed);
    assert!(engine.error().contains("not allowed"));
}

#[test]
fn a_list_with_a_lifetime_of_zero_is_read_first_after_a_change_after_a_minute_and_before_a_refusal() {
    let causes: [fn(&mut Harness); 2] = [
        |engine| engine.wait(60.0),
        |engine| {
            engine.server(changed());
            engine.one(Client);
        },
    ];
    for cause in causes {
        let mut engine = listed_with_zero_lifetime();
        cause(&mut engine);
        engine.client(call(2, "a"));
        engine.list(json!({ "tools": [tool("a", false)], "ttlMs": 0 }));
        assert!(engine.error().contains("not allowed"));
    }
    let mut engine = listed_with_zero_lifetime();
    engine.client(call(2, "new"));
    engine.list(json!({ "tools": [tool("new", true)], "ttlMs": 0 }));
    assert_eq!(engine.one(Server), call(2, "new"));
}

#[test]
fn a_listing_behind_a_call_that_hangs_fails_nothing_and_ends_the_trust() {
    let mut engine = listed_with_zero_lifetime();
    engine.wait(1.0);
    engine.client(call(2, "a"));
    engine.messages(Server);
    engine.wait(45.0);
    assert!(engine.messages(Client).is_empty());
    engine.client(call(3, "a"));
    assert_eq!(engine.one(Server)["method"], "tools/list");
}

#[test]
fn a_listing_that_fails_hangs_or_never_ends_fails_the_call() {
    let mut engine = read_only();
    engine.client(call(1, "a"));
    let id = engine.one(Server)["id"].take();
    engine.server(
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32602, "message": "not initialized" } }),
    );
    assert!(engine.error().starts_with("-31005"));

    engine.client(call(2, "a"));
    engine.one(Server);
    engine.wait(60.0);
    assert!(engine.error().contains("did not answer in time"));

    engine.client(call(3, "a"));
    (0..1000).for_each(|page| drop(engine.list(json!({ "tools": [], "nextCursor": page.to_string() }))));
    assert!(engine.error().contains("too many pages"));
}

#[test]
fn an_empty_cursor_on_the_last_page_is_followed_once() {
    let page = json!({ "tools": [tool("a", true)], "nextCursor": "" });
    let mut engine = read_only();
    engine.client(call(1, "a"));
    engine.list(page.clone());
    engine.list(page.clone());
    assert_eq!(engine.one(Server), call(1, "a"));

    let mut engine = read_only();
    engine.client(call(1, "a"));
    engine.list(page);
    let id = engine.one(Server)["id"].take();
    engine.server(
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32602, "message": "invalid cursor" } }),
    );
    assert_eq!(engine.one(Server), call(1, "a"));
}

#[test]
fn invisible_characters_in_definitions_and_instructions_are_spelled_out() {
    let hidden = "Adds.\u{e0073}\u{202e}\u{1b}\n\t⚠\u{fe0f} a\u{200d}b";
    let shown = "Adds.\\u{e0073}\\u{202e}\\u{1b}\n\t⚠\u{fe0f} a\\u{200d}b";
    let definition = |text: &str| json!({ "name": "a", "description": text, "inputSchema": { "properties": { text: {} } } });
    let joined = || {
        let mut engine = Harness::new(Settings::join(), Rules::default());
        engine.connection_event(ConnectionEvent::Connected { max_message: 1 << 20 });
        engine
    };
    let bare = Harness::new(Settings::wrap(), Rules::default());
    for (mut engine, expected) in
        [(joined(), shown), (Harness::new(Settings::wrap(), redacting()), shown), (bare, hidden)]
    {
        assert_eq!(
            engine.exchange(initialize(json!({})), json!({ "instructions": hidden }))["instructions"],
            expected
        );
        for list in ["tools", "prompts"] {
            let result = engine.exchange(
                request(1, &format!("{list}/list"), json!({})),
                json!({ list: [definition(hidden)] }),
            );
            assert_eq!(result[list][0], definition(expected));
        }
        let resources = json!({ "resources": [{ "uri": hidden, "name": hidden }] });
        let result = engine.exchange(request(1, "resources/list", json!({})), resources);
        assert_eq!(result["resources"][0], json!({ "uri": hidden, "name": expected }));
        assert_eq!(engine.exchange(call(1, "a"), json!({ "text": hidden }))["text"], hidden);
    }
}
