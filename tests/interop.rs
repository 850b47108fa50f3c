//! The official clients and the reference servers, through a DHT node and the tunnel.
//!
//! `.ci/parts/interop` installs them and runs this. The scripts in `interop/` take a plan (how to start
//! the server, a root to offer, and the calls to make) and print the tools and what each call gave.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::{Home, MCPWIRE, Running, Share};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

/// The first SDK speaks only with a handshake. The second also speaks the stateless revision.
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
#[ignore = "needs Node"]
fn a_guest_edits_a_config_through_the_filesystem_server_and_never_sees_its_secrets() {
    const SECRETS: [&str; 2] = ["Tq7vLm2xRz9k", "hunter2"];
    let home = Home::new();
    let server = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", &home.path("app")];
    let config = |port: u16, ending: &str| {
        let [token, password] = SECRETS;
        format!("db:\n  port: {port}\n  password: {password}\n  api_key: \"{token}\"\n").replace('\n', ending)
    };
    let path = home.write("app/config.yaml", "");
    let (_node, share) = share(&home, &["--restore-in", "write_file,edit_file"], &server);
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    let mut call = |tool: &str, mut arguments: Value| {
        arguments["path"] = json!(path);
        let response = guest.request("tools/call", step(tool, arguments));
        assert!(SECRETS.iter().all(|secret| !response.to_string().contains(secret)), "{response}");
        response
    };
    let text = |response: Value| response["result"]["content"][0]["text"].as_str().unwrap().to_owned();
    let on_disk = || std::fs::read_to_string(&path).unwrap();

    for ending in ["\r\n", "\n"] {
        std::fs::write(&path, config(80, ending)).unwrap();
        let shown = text(call("read_text_file", json!({})));
        call("write_file", json!({ "content": shown.replace("port: 80", "port: 81") }));
        assert_eq!(on_disk(), config(81, ending));
    }

    // The server answers an edit with a diff, and a failed one with the text that it looked for.
    let shown = text(call("read_text_file", json!({})));
    let old = &shown[shown.find("port").unwrap()..];
    let edit = |new: String| json!({ "edits": [{ "oldText": old, "newText": new }] });
    assert!(text(call("edit_file", edit(old.replace("port: 81", "port: 82")))).contains("+  port: 82"));
    assert!(text(call("edit_file", edit(old.replace("port: 81", "port: 83")))).contains("Could not find"));
    assert_eq!(on_disk(), config(82, "\n"));

    let renamed = call("write_file", json!({ "content": shown.replace("password:", "note:") }));
    assert_eq!(renamed["error"]["code"], -31001);
    assert_eq!(on_disk(), config(82, "\n"));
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

const EVERYTHING: [&str; 3] = ["npx", "-y", "@modelcontextprotocol/server-everything@2026.8.31"];

#[test]
#[ignore = "needs Node"]
fn the_everything_server_gives_no_hidden_resource_and_no_foreign_task() {
    let home = Home::new();
    let (_node, share) = share(&home, &["--allow-resource", "demo://resource/static/*"], &EVERYTHING);
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    let prompt =
        json!({ "name": "resource-prompt", "arguments": { "resourceType": "Text", "resourceId": "1" } });
    for answer in [
        guest.request("prompts/get", prompt),
        guest.call("get-resource-reference", json!({ "resourceType": "Text", "resourceId": 1 })),
        guest.call("get-resource-links", json!({ "count": 2 })),
    ] {
        let text = answer.to_string();
        assert!(text.contains("was left out here") && !text.contains(r#""uri""#), "{text}");
    }
    let listed = guest.request("resources/list", json!({}));
    let open = guest.request("resources/read", json!({ "uri": listed["result"]["resources"][0]["uri"] }));
    assert!(open["result"]["contents"][0]["text"].is_string(), "{open}");

    let call = json!({ "name": "simulate-research-query", "arguments": { "topic": "x" }, "task": {} });
    let task = guest.request("tools/call", call)["result"]["task"]["taskId"].take();
    assert_eq!(guest.request("tasks/list", json!({}))["result"]["tasks"][0]["taskId"], task);
    assert!(guest.request("tasks/result", json!({ "taskId": task }))["result"]["content"].is_array());
    assert_eq!(guest.request("tasks/result", json!({ "taskId": "other" }))["error"]["code"], -32601);
}

#[test]
#[ignore = "needs Node, Python and the official SDKs"]
fn pins_made_by_tools_hide_nothing_from_any_official_client() {
    let filesystem = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2.0.1", "."];
    for server in [&EVERYTHING[..], &filesystem] {
        let home = Home::new();
        let (pins, caches) =
            (home.path("pins.json"), format!("npm_config_cache={}/npm-cache", tools_folder()));
        let pinning = with_tools(home.command(&[&["tools", "--pin", &pins, "--"], server].concat()));
        assert!(Running::start(pinning).finish().status.success());
        let wrap = [&["wrap", "--audit", "off", "--env", &caches, "--pin", &pins, "--"], server].concat();
        for client in [CLIENTS[0], CLIENTS[2], CLIENTS[5]] {
            assert!(run_client(&home, client, &wrap, json!([])).0.len() >= 13);
            assert!(
                !std::fs::exists(format!("{pins}.clients")).unwrap(),
                "something was hidden from {client:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs the official Python SDK"]
fn the_list_of_methods_has_all_that_the_official_sdk_knows() {
    let listed = include_str!("../engine/tests/data/methods.txt");
    let script = "import mcp.types as types, typing\n\
                  fields = [getattr(model, 'model_fields', {}).get('method') for model in vars(types).values()]\n\
                  print(*{name for field in fields if field for name in typing.get_args(field.annotation)})";
    for sdk in ["mcp1", "mcp2"] {
        let output = Command::new(format!("{}/{sdk}/bin/python", tools_folder()))
            .args(["-c", script])
            .output()
            .unwrap();
        let methods = String::from_utf8(output.stdout).unwrap();
        assert!(methods.split_whitespace().count() >= 20, "{}", String::from_utf8_lossy(&output.stderr));
        for method in methods.split_whitespace() {
            assert!(
                listed.lines().any(|line| line.split(' ').next() == Some(method)),
                "{method} has no stated rule"
            );
        }
    }
}
