//! A mistyped name in a restricting rule restricts the tool that it was meant for.

use std::sync::Arc;

use mcpwire_engine::Settings;
use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::rules::{ArgumentRule, Condition, Glob, Rules};
use serde_json::{Value, json};

use crate::harness::*;

const TOOLS: [&str; 8] =
    ["read_file", "write_file", "move_file", "git_pull", "ls", "createIssue", "expect", "get-env"];

fn listing() -> Value {
    json!({ "tools": TOOLS.map(|name| json!({ "name": name })) })
}

fn denying(list: &str) -> Rules {
    Rules { deny: Glob::list(list), ..Rules::default() }
}

#[test]
fn a_near_miss_is_told_from_another_name() {
    let meant =
        |pattern: &str| denying(pattern).unmatched(TOOLS.into_iter()).pop().map(|typo| typo.meant.join(","));
    let typos =
        ["write-file", "writeFile", "write file", "wirte_file", "write_fil", "write_files", "file_write"];
    for typo in typos.into_iter().chain([
        "mcp__files__write_file",
        "files.write_file",
        "write-*",
        "wirte_*",
        "wrte_*",
        "“write_file”",
    ]) {
        assert_eq!(meant(typo).as_deref(), Some("write_file"), "{typo}");
    }
    assert_eq!(meant("create_issue").as_deref(), Some("createIssue"));
    assert_eq!(meant("get_env").as_deref(), Some("get-env"));
    for other in ["delete_file", "git_push", "rm", "exec*", "edit_file", "drop_*"] {
        assert_eq!(meant(other).as_deref(), Some(""), "{other}");
    }
    for matching in ["write_file", "WRITE_FILE", "*_file", "*"] {
        assert_eq!(meant(matching), None, "{matching}");
    }
}

#[test]
fn it_holds_for_a_client_that_never_lists_and_is_said_once() {
    let mut engine = Harness::new(Settings::wrap(), denying("write-file,launch"));
    engine.passes(call(1, "read_file"));
    engine.client(call(2, "write_file"));
    engine.list(listing());
    assert_eq!(engine.error(), "-32601 [MCPWire Firewall] Tool 'write_file' is not allowed by host.");
    engine.refused(call(3, "WRITE_FILE"));
    let listed = names(&engine.exchange(request(4, "tools/list", json!({})), listing())["tools"], "name");
    assert!(listed.len() == TOOLS.len() - 1 && !listed.contains(&"write_file".into()));
    let expected = [
        "--deny 'write-file' matches no tool, so it is applied to 'write_file'. Correct its spelling.",
        "--deny 'launch' matches no tool, so it has no effect.",
    ];
    assert_eq!(engine.notices(), expected);
}

#[test]
fn a_name_that_matches_a_tool_restricts_no_other() {
    let mut engine = Harness::new(Settings::wrap(), denying("write_files"));
    engine.client(call(1, "write_file"));
    engine.list(json!({ "tools": [{ "name": "write_file" }], "nextCursor": "2" }));
    engine.list(json!({ "tools": [{ "name": "write_files" }] }));
    assert_eq!(engine.one(Server), call(1, "write_file"));
    engine.passes(call(2, "write_file"));
    assert!(engine.notices().is_empty());
}

#[test]
fn approval_and_argument_rules_are_applied_too() {
    let rule = ArgumentRule::new(Glob::list("read-file"), "path", vec![Condition::under("/docs").unwrap()]);
    let mut engine = Harness::share(Rules {
        confirm: Glob::list("movefile"),
        checks: vec![Arc::new(rule)],
        ..Rules::default()
    });
    engine.client(call_with(1, "read_file", json!({ "path": "/etc" })));
    engine.client(call(2, "move_file"));
    engine.list(listing());
    assert!(engine.error().contains("under /docs"));
    assert_eq!(&*engine.prompts[0].tool, "move_file");
    engine.nothing(Server);
}

#[test]
fn when_the_tools_cannot_be_listed_a_call_in_doubt_is_refused() {
    let mut engine = Harness::new(Settings::wrap(), denying("write-file"));
    engine.client(call(1, "write_file"));
    engine.list(json!({}));
    assert!(engine.error().starts_with("-31005"));
    engine.nothing(Client);
}
