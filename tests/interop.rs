//! The official clients and the reference servers, through a DHT node and the tunnel.
//!
//! `.ci/parts/interop` installs them and runs this. The scripts in `interop/` take a plan (how to start
//! the server, a root to offer, and the calls to make) and print the tools and what each call gave.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::{Home, MCPWIRE, Running, Share};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

/// The first SDK speaks only with a handshake. The second speaks in either era.
const CLIENTS: [(&str, &str); 6] = [
    ("node", "sdk1"),
    ("node", "handshake"),
    ("node", "stateless"),
    ("python", "sdk1"),
    ("python", "handshake"),
    ("python", "stateless"),
];

fn tools_folder() -> String {
    std::env::var("MCPWIRE_TEST_TOOLS").expect("run this through .ci/parts/interop")
}

/// Package managers keep their caches across scratch homes.
fn with_tools(mut command: Command) -> Command {
    let tools = tools_folder();
    command.env("NODE_PATH", format!("{tools}/node_modules"));
    command
        .env("npm_config_cache", format!("{tools}/npm-cache"))
        .env("UV_CACHE_DIR", format!("{tools}/uv-cache"));
    command
}

fn share(home: &Home, flags: &[&str], server: &[&str]) -> (Running, Share) {
    let (node, bootstrap) = home.node();
    let mut command = with_tools(home.command(&[&["share", "--json"], flags, &["--"], server].concat()));
    command.env("MCPWIRE_BOOTSTRAP", bootstrap);
    (node, Share::start(command))
}

fn run_client(
    home: &Home,
    (language, era): (&str, &str),
    arguments: &[&str],
    calls: Value,
) -> (Vec<String>, Vec<Value>) {
    let tools = tools_folder();
    let (program, script) = match (language, era) {
        ("node", _) => ("node".to_owned(), "client.cjs"),
        (_, "sdk1") => (format!("{tools}/mcp1/bin/python"), "client.py"),
        _ => (format!("{tools}/mcp2/bin/python"), "client.py"),
    };
    let env = json!({ "NODE_PATH": format!("{tools}/node_modules") });
    let root = format!("file://{}", home.path("private"));
    let plan = json!({ "era": era, "command": MCPWIRE, "args": arguments, "env": env, "root": root, "calls": calls });
    let mut command = with_tools(home.program(&program));
    command.arg(format!("{SCRIPTS}/{script}")).arg(plan.to_string());
    let finished = Running::start(command).finish();
    assert!(finished.status.success(), "{language} {era}: {}", finished.stderr);
    let mut seen: Value = serde_json::from_str(&finished.stdout).unwrap();
    let mut names: Vec<String> = serde_json::from_value(seen["tools"].take()).unwrap();
    names.sort();
    (names, serde_json::from_value(seen["calls"].take()).unwrap())
}

fn step(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

#[track_caller]
fn assert_holds(seen: &Value, key: &str, text: &str) {
    assert!(seen[key].as_str().is_some_and(|seen| seen.contains(text)), "no {key} with {text:?} in {seen}");
}

#[test]
#[ignore = "needs Node, Python and the official SDKs"]
fn the_filesystem_walkthrough_runs_with_every_client() {
    let home = Home::new();
    let report = home.write("mcpwire-demo/report.txt", "Revenue: 42\nContact: root@corp.example.com\n");
    let private = home.write("private/diary.txt", "not shared");
    let flags =
        ["--name", "shared-files", "--allow", "read_file,list_directory", "--redact-secrets", "--ttl", "30m"];
    let server = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2.0.1", &home.path("mcpwire-demo")];
    let (_node, share) = share(&home, &flags, &server);
    assert!(share.printed["config"]["mcpServers"]["shared-files"].is_object());
    for client in CLIENTS {
        let calls = json!([
            step("read_file", json!({ "path": report })),
            step("write_file", json!({ "path": report, "content": "" })),
            step("read_file", json!({ "path": private })),
        ]);
        let (tools, calls) = run_client(&home, client, &share.join_arguments(), calls);
        assert_eq!(tools, ["list_directory", "read_file"]);
        assert_eq!(calls[0]["text"], "Revenue: 42\nContact: [REDACTED_BY_MCPWIRE]\n", "{client:?}");
        assert_holds(&calls[1], "error", "[MCPWire Firewall] Tool 'write_file' is not allowed by host.");
        assert_holds(&calls[2], "error", "Access denied");
    }
}

#[test]
#[ignore = "needs Node, Python, uv and the official SDKs"]
fn the_sqlite_walkthrough_runs_and_a_blocked_write_with_nan_does_not() {
    let home = Home::new();
    let flags = [
        "--name",
        "shared-sqlite",
        "--allow",
        "read_query,list_tables,describe_table",
        "--redact-secrets",
        "--ttl",
        "30m",
    ];
    let (_node, share) = share(
        &home,
        &flags,
        &["uvx", "--with", "mcp<2", "mcp-server-sqlite", "--db-path", &home.path("app.db")],
    );

    let mut raw = home.join(&share, &[]);
    raw.initialize(json!({}));
    let create = r#"{"name":"create_table","arguments":{"query":"CREATE TABLE t (x)","n":NaN}}"#;
    raw.write(format!("{{\"jsonrpc\":\"2.0\",\"id\":9,\"method\":\"tools/call\",\"params\":{create}}}\n"));
    assert_eq!(raw.response(9)["error"]["code"], -32700);
    assert_eq!(raw.request("resources/list", json!({}))["result"], json!({ "resources": [] }));

    // A stateless client falls back to the handshake, which is all that this server knows.
    for client in [("node", "sdk1"), ("node", "stateless"), ("python", "stateless")] {
        let query = json!({ "query": "SELECT 42 AS revenue, 'root@corp.example.com' AS contact" });
        let calls = json!([step("read_query", query), step("list_tables", json!({}))]);
        let (tools, calls) = run_client(&home, client, &share.join_arguments(), calls);
        assert_eq!(tools, ["describe_table", "list_tables", "read_query"]);
        assert_eq!(calls[0]["text"], "[{'revenue': 42, 'contact': '[REDACTED_BY_MCPWIRE]'}]");
        assert_eq!(calls[1]["text"], "[]");
    }
}

#[test]
#[ignore = "needs Node, Python and the official SDKs"]
fn progress_cancellation_elicitation_and_schemas_work_in_both_eras_and_roots_do_not() {
    let server = ["node", &format!("{SCRIPTS}/server.cjs")];
    for client in CLIENTS {
        let home = Home::new();
        // The budget covers exactly the calls below, so a probe or a second round must cost nothing.
        let flags = ["--deny", "hidden", "--redact-secrets", "--max-calls", "7", "--pin", "pins.json"];
        let (_node, share) = share(&home, &flags, &server);
        let mut calls = ["era", "count", "wait", "cancelled", "roots", "contact", "hidden", "greet"]
            .map(|name| step(name, json!({})));
        calls[2]["cancel"] = json!(true);
        let (tools, calls) = run_client(&home, client, &share.join_arguments(), json!(calls));
        assert_eq!(tools, ["cancelled", "contact", "count", "era", "greet", "roots", "wait"], "{client:?}");
        assert_eq!(calls[0]["text"], if client.1 == "stateless" { "stateless" } else { "handshake" });
        assert_eq!(calls[1], json!({ "progress": 3, "text": "counted" }), "{client:?}");
        assert_eq!(calls[3]["text"], "1", "{client:?}");
        assert!(
            calls[4]["error"].is_string() && !calls[4].to_string().contains("private"),
            "{client:?}: {}",
            calls[4]
        );
        assert_holds(&calls[5], "text", r#""email":"[REDACTED_BY_MCPWIRE]""#);
        assert_holds(&calls[6], "error", "not allowed by host");
        assert_eq!(calls[7]["text"], "hello guest", "{client:?}: {}", calls[7]);
        assert!(share.process.wait().status.success());
    }
}

#[test]
#[ignore = "needs Node, Python and the official SDKs"]
fn wrap_gets_approval_from_each_client_and_passes_its_roots() {
    let server = format!("{SCRIPTS}/server.cjs");
    for client in CLIENTS {
        let home = Home::new();
        let wrap = ["wrap", "--confirm", "--audit", "off", "--", "node", &server];
        let (_, calls) =
            run_client(&home, client, &wrap, json!([step("greet", json!({})), step("roots", json!({}))]));
        assert_eq!(calls[0]["text"], "hello guest", "{client:?}: {}", calls[0]);
        assert_holds(&calls[1], "text", "private");
    }
}
