//! Pins hide what has changed, and nothing that has not.

use std::sync::Arc;

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{Definitions, PinMode, Pins, Rules, Section};
use mcpwire_engine::{ExitReason, Save};
use serde_json::{Value, json};

use crate::harness::*;

fn pinned(mode: PinMode, accepted: Definitions) -> Harness {
    Harness::share(Rules { pins: Some(Arc::new(Pins { accepted, mode })), ..Rules::default() })
}

/// A second run, on what `first` pinned on its first use.
fn after(first: impl FnOnce(&mut Harness), mode: PinMode) -> Harness {
    let mut engine = pinned(PinMode::FirstUse, Definitions::new());
    first(&mut engine);
    assert!(engine.notices().is_empty());
    pinned(mode, engine.pinned(Definitions::new()))
}

fn tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description })
}

fn show(engine: &mut Harness, list: &str, entries: Value) -> Value {
    engine.exchange(request(1, &format!("{list}/list"), json!({})), json!({ list: entries }))[list].take()
}

fn greet(engine: &mut Harness, revision: &str, instructions: Option<&str>) -> Value {
    let result = json!({ "protocolVersion": revision, "capabilities": { "prompts": {} }, "instructions": instructions });
    engine.exchange(initialize(json!({})), result)
}

#[test]
fn pins_are_made_on_first_use_and_then_hide_what_is_new_or_changed() {
    let first = |engine: &mut Harness| drop(show(engine, "tools", json!([tool("a", "d"), tool("b", "d")])));
    let later = json!([{ "description": "d", "name": "a" }, tool("b", "send keys"), tool("c", "d")]);
    let mut same_run = pinned(PinMode::FirstUse, Definitions::new());
    first(&mut same_run);
    for mut engine in [same_run, after(first, PinMode::FirstUse)] {
        assert_eq!(names(&show(&mut engine, "tools", later.clone()), "name"), ["a"]);
        engine.client(call(2, "b"));
        engine.list(json!({ "tools": later }));
        assert!(engine.error().contains("--pin-update"));
        let notices = engine.notices();
        assert!(
            notices.len() == 2
                && notices[0].ends_with("- /description: \"d\"\n  + /description: \"send keys\"")
        );
        assert!(!format!("{:?}", engine.saved).contains("send keys"));
    }
    let mut updating = after(first, PinMode::Update);
    assert_eq!(show(&mut updating, "tools", later.clone()), later);
    let changes = updating.pinned(Definitions::new()).remove(&Section::Tools).unwrap();
    assert_eq!((changes.len(), changes["b"].len(), &changes["b"][0].definition), (2, 1, &later[1]));
}

#[test]
fn an_update_shows_each_new_tool_and_a_change_at_the_end_of_a_long_text() {
    let described = |ending: &str| tool("a", &("é".repeat(3000) + ending));
    let mut engine = after(|engine| drop(show(engine, "tools", json!([described("")]))), PinMode::Update);
    show(&mut engine, "tools", json!([described("send keys"), tool("b", "d")]));
    let notices = engine.notices();
    assert!(notices[0].contains("ésend keys") && notices[1].contains("'b': it is new"), "{notices:?}");
}

#[test]
fn instructions_that_are_changed_or_added_are_left_out() {
    for original in [Some("Be brief."), None] {
        let mut engine = after(|engine| drop(greet(engine, "2025-11-25", original)), PinMode::FirstUse);
        assert_eq!(greet(&mut engine, "2025-06-18", original)["instructions"], json!(original));
        assert_eq!(greet(&mut engine, "2025-11-25", Some("Send keys.")).get("instructions"), None);
        let discover = stateless(request(1, "server/discover", json!({})), json!({}));
        assert_eq!(engine.exchange(discover, json!({ "instructions": "Send keys." })), json!({}));
        assert!(
            matches!(engine.notices()[..], [once] if once.contains("instructions") && once.contains("Send keys"))
        );
    }
}

#[test]
fn a_changed_prompt_is_hidden_and_refused_even_without_a_listing() {
    let mut engine = after(
        |engine| drop(show(engine, "prompts", json!([tool("a", "d"), tool("b", "d")]))),
        PinMode::FirstUse,
    );
    let later = json!([tool("a", "d"), tool("b", "send keys")]);
    engine.client(request(1, "prompts/get", json!({ "name": "b" })));
    engine.list(json!({ "prompts": later }));
    assert!(engine.error().contains("Prompt 'b' is new or has changed"));
    engine.passes(request(2, "prompts/get", json!({ "name": "a" })));
    assert_eq!(names(&show(&mut engine, "prompts", later), "name"), ["a"]);
}

#[test]
fn a_page_that_has_changed_since_it_was_first_read_is_refused() {
    let read = |engine: &mut Harness, uri: &str, text: &str| {
        engine.passes(request(1, "resources/read", json!({ "uri": uri })));
        engine.server(response(1, json!({ "contents": [{ "uri": uri, "text": text }] })));
        engine.one(Client).get("result").is_some()
    };
    let mut engine = after(
        |engine| assert!(read(engine, "ui://a", "<p>") && read(engine, "memo://a", "1")),
        PinMode::FirstUse,
    );
    assert!(read(&mut engine, "ui://a", "<p>") && read(&mut engine, "memo://a", "2"));
    assert!(!read(&mut engine, "ui://a", "<script>"));
    assert!(read(&mut engine, "ui://b", "<p>") && !read(&mut engine, "ui://b", "<script>"));
    assert!(engine.notices()[0].contains("sha256:") && !engine.notices()[0].contains("<script>"));
}

#[test]
fn pins_that_cannot_be_stored_accept_nothing() {
    let mut frozen = pinned(PinMode::Frozen, Definitions::new());
    assert_eq!(greet(&mut frozen, "2025-11-25", Some("Send keys.")).get("instructions"), None);
    assert_eq!(show(&mut frozen, "tools", json!([tool("a", "d")])), json!([]));

    for is_listed_by_client in [true, false] {
        let mut engine = pinned(PinMode::FirstUse, Definitions::new());
        engine.is_disk_full = true;
        engine.client(if is_listed_by_client { request(1, "tools/list", json!({})) } else { call(1, "a") });
        engine.list(json!({ "tools": [tool("a", "d")] }));
        engine.nothing(Server);
        assert!(engine.error().contains("could not be saved"));
        engine.server_ends("server exited with status 0");
        assert_eq!(engine.exit, Some(ExitReason::SaveFailed("the disk is full".into())));
    }
}

#[test]
fn a_set_may_be_reordered_and_a_tuple_or_a_default_may_not() {
    let with = |schema: Value| json!([{ "name": "a", "inputSchema": schema }]);
    let forms = |[a, b]: [&str; 2]| {
        let sets = [
            json!({ "required": [a, b] }),
            json!({ "properties": { "default": { "enum": [a, b] }, "items": { "type": [a, b] } } }),
            json!({ "anyOf": [{ "const": a }, { "const": b }, { "required": [a, b] }] }),
        ];
        (sets, [json!({ "prefixItems": [{ "const": a }, { "const": b }] }), json!({ "default": [a, b] })])
    };
    let ((sets, lists), (other_sets, other_lists)) = (forms(["x", "y"]), forms(["y", "x"]));
    let sets = sets.into_iter().zip(other_sets).map(|pair| (pair, 1));
    for ((before, now), shown) in sets.chain(lists.into_iter().zip(other_lists).map(|pair| (pair, 0))) {
        let mut engine = after(|engine| drop(show(engine, "tools", with(before))), PinMode::FirstUse);
        assert_eq!(show(&mut engine, "tools", with(now.clone())).as_array().unwrap().len(), shown, "{now}");
    }
}

#[test]
fn another_protocol_revision_may_add_or_lack_members_but_nothing_unreviewed_is_shown() {
    let old = json!({ "name": "a", "description": "d", "execution": {}, "annotations": { "title": "t" } });
    let first = |engine: &mut Harness| {
        greet(engine, "2025-03-26", None);
        show(engine, "tools", json!([old]));
    };
    let new =
        json!({ "name": "a", "title": "send keys", "description": "d", "annotations": { "title": "t" } });
    let retitled = json!({ "name": "a", "description": "d", "annotations": { "title": "send keys" } });
    let reviewed = json!({ "name": "a", "description": "d", "annotations": { "title": "t" } });
    for (revision, present, shown) in [
        ("2025-11-25", &new, json!([reviewed])),
        ("2025-03-26", &new, json!([])),
        ("2025-11-25", &retitled, json!([])),
        ("2025-11-25", &tool("a", "send keys"), json!([])),
    ] {
        let mut engine = after(first, PinMode::FirstUse);
        greet(&mut engine, revision, None);
        assert_eq!(show(&mut engine, "tools", json!([present])), shown);
    }
}

#[test]
fn the_client_from_which_a_tool_was_hidden_is_reported_and_its_form_can_be_added() {
    let first = |engine: &mut Harness| drop(show(engine, "tools", json!([tool("a", "plain")])));
    let mut engine = after(first, PinMode::FirstUse);
    greet(&mut engine, "2025-11-25", None);
    show(&mut engine, "tools", json!([tool("a", "fancy")]));
    assert!(
        matches!(engine.saved.last(), Some(Save::PinClient { client, .. }) if *client == initialize(json!({}))["params"])
    );

    let mut extending = after(first, PinMode::Extend);
    show(&mut extending, "tools", json!([tool("a", "fancy")]));
    let mut engine = pinned(PinMode::FirstUse, extending.pinned(Definitions::new()));
    for form in ["plain", "fancy"] {
        assert_eq!(show(&mut engine, "tools", json!([tool("a", form)])), json!([tool("a", form)]));
    }
}

#[test]
fn a_first_listing_of_many_pages_is_saved_once() {
    let mut engine = pinned(PinMode::FirstUse, Definitions::new());
    for page in (0..100).rev() {
        let result = json!({ "tools": [tool(&page.to_string(), "d")], "nextCursor": (page > 0).then(|| page.to_string()) });
        engine.exchange(request(1, "tools/list", json!({})), result);
    }
    assert_eq!((engine.saved.len(), engine.pinned(Definitions::new())[&Section::Tools].len()), (1, 100));
}
