//! Which tools, resources, prompts and arguments a rules lets through.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{ArgumentRule, Condition, Glob, Rules};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_tool_that_is_not_allowed_gets_mcpwires_error() {
    let mut engine = Harness::share(allowing("read_*, list"));
    assert_eq!(
        engine.refused(call(1, "write")),
        "-32601 [MCPWire Firewall] Tool 'write' is not allowed by host."
    );
    for (id, name) in [(2, "READ_file"), (3, "list "), (4, "xlist"), (5, "")] {
        engine.refused(call(id, name));
    }
    engine.passes(call(6, "read_file"));
    engine.passes(call(7, "list"));
}

#[test]
fn deny_wins_in_any_spelling_that_a_server_might_accept() {
    let mut engine = Harness::share(Rules { deny: Glob::list("*_secret*,kill"), ..allowing("*") });
    for name in ["get_secrets", "KILL", " kill", "\u{212a}ill", "get_ſecret"] {
        assert!(engine.refused(call(1, name)).starts_with("-32601"), "{name}");
    }
    engine.passes(call(1, "killer"));
}

#[test]
fn a_star_matches_any_run_and_nothing_else_is_special() {
    let cases = [
        ("a*a", "a", false),
        ("a*a", "aa", true),
        ("*a*b*", "ba", false),
        ("*", "", true),
        ("a.?", "abc", false),
        ("a**b", "a/b", true),
    ];
    for (pattern, name, expected) in cases {
        assert_eq!(Glob::new(pattern).matches(name), expected, "{pattern} {name}");
    }
}

#[test]
fn an_empty_allow_list_exposes_nothing() {
    let mut engine = Harness::share(allowing(""));
    engine.refused(call(1, "read"));
    assert_eq!(
        engine.exchange(request(2, "tools/list", json!({})), json!({ "tools": [{ "name": "read" }] })),
        json!({ "tools": [] })
    );
}

#[test]
fn each_page_is_filtered_and_keeps_its_cursor() {
    let mut engine = Harness::share(allowing("b,d"));
    for (tools, expected) in [("a", ""), ("abcd", "bd"), ("bde", "bd"), ("acb", "b")] {
        let tools: Vec<_> = tools.chars().map(|name| json!({ "name": name })).collect();
        let page = json!({ "tools": tools, "nextCursor": "", "cacheScope": "public" });
        let shown = engine.exchange(request(1, "tools/list", json!({})), page);
        assert_eq!(names(&shown["tools"], "name").concat(), expected);
        assert_eq!((&shown["nextCursor"], &shown["cacheScope"]), (&json!(""), &json!("private")));
    }
}

#[test]
fn a_cancelled_listing_is_still_filtered_when_it_comes() {
    let mut engine = Harness::share(allowing("a"));
    engine.passes(request(1, "tools/list", json!({})));
    engine.passes(cancel(1));
    assert!(engine.refused(request(1, "ping", json!({}))).contains("already in use"));
    engine.server(response(1, json!({ "tools": [{ "name": "hidden" }] })));
    assert_eq!(engine.one(Client)["result"], json!({ "tools": [] }));
}

#[test]
fn cancelled_listings_never_block_a_session_and_a_late_one_never_passes_as_another_answer() {
    let mut engine = Harness::share(allowing("a"));
    for id in 1..3000 {
        engine.passes(request(id, "tools/list", json!({})));
        engine.passes(cancel(id));
    }
    engine.exchange(call(5000, "a"), json!({}));
    engine.server(response(2, json!({ "tools": [{ "name": "hidden" }] })));
    engine.nothing(Client);
    engine.passes(request(1, "ping", json!({})));
    engine.server(response(1, json!({ "tools": [{ "name": "hidden" }] })));
    assert!(engine.error().starts_with("-31005"));
}

#[test]
fn an_empty_list_of_resources_or_prompts_opens_none() {
    let mut engine = Harness::share(Rules {
        allow_resources: Some(vec![]),
        allow_prompts: Some(vec![]),
        ..Rules::default()
    });
    for message in about_resources_and_prompts("memo://a", "p") {
        engine.refused(message);
    }
}

fn about_resources_and_prompts(uri: &str, prompt: &str) -> Vec<Value> {
    vec![
        request(1, "resources/read", json!({ "uri": uri })),
        request(2, "resources/subscribe", json!({ "uri": uri })),
        request(4, "completion/complete", json!({ "ref": { "type": "ref/resource", "uri": uri } })),
        request(5, "completion/complete", json!({ "ref": { "type": "ref/prompt", "name": prompt } })),
        request(6, "prompts/get", json!({ "name": prompt })),
    ]
}

#[test]
fn an_allow_list_closes_resources_prompts_and_unknown_methods() {
    let (mut closed, mut open) =
        (Harness::share(allowing("*")), Harness::share(Rules { deny: Glob::list("x"), ..Rules::default() }));
    for message in
        about_resources_and_prompts("memo://a", "p").into_iter().chain([request(7, "skills/list", json!({}))])
    {
        assert!(closed.refused(&message).starts_with("-32601"), "{message}");
        assert_eq!(open.passes(&message), message);
    }
    closed.client(request(8, "resources/list", json!({})));
    assert_eq!(closed.one(Client)["result"], json!({ "resources": [] }));
    closed.client(stateless(request(9, "prompts/list", json!({})), json!({})));
    assert_eq!(
        closed.one(Client)["result"],
        json!({ "prompts": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private" })
    );
    closed.nothing(Server);
}

#[test]
fn patterns_open_some_resources_and_prompts() {
    let rules = || Rules {
        allow_resources: Some(Glob::list("file:///docs/*")),
        allow_prompts: Some(Glob::list("greet")),
        ..allowing("")
    };
    let mut engine = Harness::share(rules());
    for message in about_resources_and_prompts("file:///etc/passwd", "other") {
        engine.refused(message);
    }
    engine.refused(request(
        1,
        "completion/complete",
        json!({ "ref": { "type": "ref/prompt", "name": "greet", "uri": "file:///etc/x" } }),
    ));
    engine.refused(request(
        1,
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": "file:///etc/x" } }),
    ));
    for message in about_resources_and_prompts("file:///docs/a..b.txt", "greet") {
        engine.passes(message);
    }
    let listed = json!({ "resources": [{ "uri": "file:///docs/a" }, { "uri": "file:///etc/b" }] });
    assert_eq!(
        names(&engine.exchange(request(9, "resources/list", json!({})), listed)["resources"], "uri"),
        ["file:///docs/a"]
    );
    engine.server(notification("notifications/resources/updated", json!({ "uri": "file:///etc/b" })));
    engine.nothing(Client);
}

#[test]
fn a_resource_rule_closes_the_resource_methods_that_we_do_not_know() {
    let mut engine =
        Harness::share(Rules { allow_resources: Some(Glob::list("memo://open")), ..Rules::default() });
    for method in ["resources/directory/read", "skills/get"] {
        assert!(engine.refused(request(1, method, json!({ "uri": "memo://shut" }))).starts_with("-32601"));
    }
    engine.passes(request(1, "vendor/status", json!({})));
}

#[test]
fn a_dot_segment_is_refused_in_any_encoding() {
    let mut engine =
        Harness::share(Rules { allow_resources: Some(Glob::list("file:///docs/*")), ..Rules::default() });
    for tail in [
        "../x",
        "a/./x",
        "%2e%2E/x",
        ".%2e%2fx",
        "%252e%252e/x",
        "..\\x",
        ".\t./x",
        "..;/x",
        "a/..",
        "..?x",
        ".. /x",
        "%2525252525252e",
    ] {
        engine.refused(request(1, "resources/read", json!({ "uri": format!("file:///docs/{tail}") })));
    }
}

fn ruled(name: &str, condition: Condition) -> impl FnMut(Value) -> bool {
    let rule = ArgumentRule::new(Glob::list("read_*"), name, vec![condition]);
    let mut engine = Harness::share(Rules { checks: vec![std::sync::Arc::new(rule)], ..Rules::default() });
    engine.passes(call(0, "unrelated"));
    let mut id = 0;
    move |arguments| {
        id += 1;
        engine.client(call_with(id, "read_file", arguments));
        let passed = !engine.sent(Server).is_empty();
        assert!(passed || engine.error().starts_with("-31001"));
        passed
    }
}

#[test]
fn under_compares_whole_components_after_resolving_dots() {
    let mut passes = ruled("path", Condition::under("/srv/docs/").unwrap());
    for path in ["/srv/docs", "/srv/docs/a", "/srv//docs/./a/../b", "/srv/x/../docs/a", "/srv/docs/50% off"] {
        assert!(passes(json!({ "path": path })), "{path}");
    }
    let outside = [
        "/srv/docs2",
        "/srv/docs/../x",
        "/srv",
        "docs/a",
        "~/a",
        "/SRV/docs/a",
        "/srv/docs/a\\..\\..\\x",
        "/srv/docs/%2e%2e/x",
        "/etc/x\0/../../srv/docs",
        "",
    ];
    for path in outside {
        assert!(!passes(json!({ "path": path })), "{path}");
    }
    let mut passes = ruled("path", Condition::under("C:\\Docs").unwrap());
    assert!(
        passes(json!({ "path": "c:/docs\\a" }))
            && !passes(json!({ "path": "C:\\Docs\\..\\x" }))
            && !passes(json!({ "path": "/c:/docs/a" }))
    );
}

#[test]
fn an_argument_that_is_missing_mistyped_or_doubled_fails_its_rule() {
    let mut passes = ruled("path", Condition::under("/docs").unwrap());
    assert!(passes(json!({ "path": ["/docs/a", "/docs/b"] })));
    let failing = [
        json!({}),
        json!(null),
        json!({ "path": 1 }),
        json!({ "path": [] }),
        json!({ "path": ["/docs/a", "/etc"] }),
        json!({ "path": [["/docs/a"]] }),
        json!({ "path": "/docs/a", "PATH": "/etc" }),
        json!({ "Path": "/docs/a" }),
    ];
    for arguments in failing {
        assert!(!passes(arguments.clone()), "{arguments}");
    }
}

#[test]
fn patterns_choices_and_maximums_judge_the_whole_value() {
    let mut passes = ruled("/a~1b/0", Condition::matches("x|y+").unwrap());
    assert!(
        passes(json!({ "a/b": ["yy"] }))
            && !passes(json!({ "a/b": ["xy"] }))
            && !passes(json!({ "a/b": ["x\n"] }))
    );
    let mut passes = ruled("v", Condition::one_of(vec![json!("a"), json!(1)]));
    assert!(passes(json!({ "v": 1 })) && passes(json!({ "v": "a" })) && !passes(json!({ "v": "1" })));
    let mut passes = ruled("v", Condition::max(100.0));
    assert!(passes(json!({ "v": 100 })) && !passes(json!({ "v": 100.5 })) && !passes(json!({ "v": "5" })));
    assert!(Condition::matches("a)|(b").is_err() && Condition::under("docs").is_err());
}
