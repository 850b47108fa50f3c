//! Codex and Gemini CLI start the entries that `install` wrote, and call their tools.
//!
//! Neither needs a model for that. `.ci/parts/clients` runs these in a network namespace that has only loopback.

#![cfg(target_os = "linux")]

mod support;

use std::fs;

use serde_json::{Value, json};
use support::{Home, Running, Share};

const SERVER: &str = "mcp-server-filesystem";

/// Shares one folder, and installs that as `shared` beside a sandboxed `own`. Gives a `write_file` for each.
fn install(home: &Home, client: &str) -> (Share, [(&'static str, Value); 2]) {
    let interfaces = fs::read_to_string("/proc/net/route").unwrap();
    assert!(interfaces.lines().count() <= 1, "these clients call home; run .ci/parts/clients full");
    let calls = ["own", "shared"].map(|name| {
        let path = home.write(&format!("{name}/note"), "");
        (name, json!({ "path": path, "content": "written" }))
    });
    let share = home.share_server(&[], &[SERVER, &home.path("shared")]);
    let add = [&["install", "--client", client, "--name", "shared"], &share.join_arguments()[1..]].concat();
    for arguments in [&add[..], &["install", "--client", client, "--wrap", "own", "--yes", "--", "--sandbox"]]
    {
        let finished = home.run(arguments);
        assert!(finished.status.success(), "{}", finished.stderr);
    }
    (share, calls)
}

#[track_caller]
fn assert_written_and_recorded(home: &Home, output: &str) {
    for name in ["own", "shared"] {
        assert_eq!(fs::read_to_string(home.path(&format!("{name}/note"))).unwrap(), "written", "{output}");
    }
    support::eventually("the wrapped call in the record", || {
        home.run(&["search", "own/note"]).stdout.contains("write_file").then_some(())
    });
}

#[test]
#[ignore = "needs Codex, bubblewrap, the filesystem server and an empty network"]
fn codex_calls_a_wrapped_and_a_joined_server() {
    let home = Home::new();
    let entry =
        format!("command = '{SERVER}'\nargs = ['{}']\nenv_vars = ['SURELY_UNSET']\n", home.path("own"));
    home.write(".codex/config.toml", format!("[mcp_servers.own]\n{entry}"));
    let (_share, calls) = install(&home, "codex");

    let mut command = home.program("codex");
    command.arg("app-server").env_remove("CODEX_HOME");
    let mut codex = Running::start(command);
    codex.request("initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
    let thread = codex.request("thread/start", json!({}))["result"]["thread"]["id"].take();
    let responses = calls.map(|(server, arguments)| {
        let call =
            json!({ "threadId": thread, "server": server, "tool": "write_file", "arguments": arguments });
        codex.request("mcpServer/tool/call", call)
    });
    codex.finish();
    assert_written_and_recorded(&home, &json!(responses).to_string());
}

#[test]
#[ignore = "needs Gemini CLI, bubblewrap, the filesystem server and an empty network"]
fn gemini_calls_a_wrapped_and_a_joined_server() {
    let home = Home::new();
    let settings = json!({
        "mcpServers": { "own": { "command": SERVER, "args": ["$HOME/own"] } },
        "security": { "auth": { "selectedType": "gemini-api-key" }, "folderTrust": { "enabled": false } },
    });
    home.write(".gemini/settings.json", settings.to_string());
    let (_share, calls) = install(&home, "gemini");

    // What the model would say.
    let calls = calls.map(|(server, arguments)| json!({ "functionCall": { "name": format!("mcp_{server}_write_file"), "args": arguments } }));
    let turns = calls.into_iter().chain([json!({ "text": "done" })]).map(|part| {
        let candidate = json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
        format!(
            "{}\n",
            json!({ "method": "generateContentStream", "response": [{ "candidates": [candidate] }] })
        )
    });
    let script = home.write("model.jsonl", turns.collect::<String>());
    let mut command = home.program("gemini");
    command.args([
        "--fake-responses",
        &script,
        "--model",
        "gemini-2.5-flash",
        "--yolo",
        "-o",
        "stream-json",
        "-p",
        "go",
    ]);
    // The filesystem server takes its client's folder in place of its own argument.
    command.current_dir(home.path("own")).env("GEMINI_API_KEY", "unused").env_remove("GEMINI_CLI_HOME");
    let finished = Running::start(command).finish();
    assert_written_and_recorded(&home, &(finished.stdout + &finished.stderr));
}
