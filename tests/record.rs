//! What `wrap` and `share` write down: the database, the live lines, the wirelog and the text log.

mod support;

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};
use support::{Home, mock_server};

const MARKER: &str = "[REDACTED_BY_MCPWIRE]";
const CARD: &str = "4111 1111 1111 1111";

/// Made of parts, so that no scanner takes this file for a leak.
fn token() -> String {
    format!("ghp_{}", "Zq8Lw3Kd7Rt2Vb9Xn4Hs6Jm1Pc5Fy0Ga8Ue3")
}

/// The rows of a query, each as the JSON array of `columns`.
fn select(home: &Home, columns: &str, rest: &str) -> Vec<Value> {
    let database = Connection::open(home.path("audit.db")).unwrap();
    let mut query = database.prepare(&format!("SELECT json_array({columns}) {rest}")).unwrap();
    let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|row| serde_json::from_str(&row.unwrap()).unwrap()).collect()
}

fn wirelog(home: &Home, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(home.path(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn file_text(home: &Home, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(home.path(name)).unwrap()).into_owned()
}

#[test]
fn wiretaps_query_gives_a_row_for_each_request_and_response() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    client.tool_names();
    client.call("sleep", json!({ "ms": 30 }));
    client.finish();

    let session = select(&home, "id", "FROM sessions")[0][0].as_str().unwrap().to_owned();
    let database = Connection::open(home.path("audit.db")).unwrap();
    let query = "SELECT timestamp, direction, method, tool_name, latency_ms FROM events WHERE session_id = ? ORDER BY timestamp;";
    type Row = (String, String, String, Option<String>, Option<f64>);
    let mut query = database.prepare(query).unwrap();
    let rows: Vec<Row> =
        query.query_map([session], |row| row.try_into()).unwrap().map(Result::unwrap).collect();

    let shape: Vec<_> =
        rows.iter().map(|row| (&*row.1, &*row.2, row.3.as_deref(), row.4.is_some())).collect();
    assert_eq!(
        shape,
        [
            ("client_to_server", "tools/list", None, false),
            ("server_to_client", "tools/list", None, true),
            ("client_to_server", "tools/call", Some("sleep"), false),
            ("server_to_client", "tools/call", Some("sleep"), true),
        ]
    );
    assert!(rows[3].4.unwrap() >= 30.0);
    let written: jiff::Timestamp = rows[0].0.parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(written).as_secs().abs() < 600);
}

#[test]
fn verdicts_errors_redactions_output_and_the_end_are_recorded() {
    let home = Home::new();
    let mut client = home.wrap(&["--deny", "write_file", "--redact-secrets"]);
    client.call("write_file", json!({}));
    client.call("fail", json!({ "text": "no such table" }));
    client.call("echo", json!({ "text": "root@corp.example.com" }));
    client.call("raw", json!({ "stderr": "warming up\n" }));
    client.wait_for_stderr("warming up");
    client.finish();

    let answers = select(
        &home,
        "tool_name, verdict, rule, outcome, redacted_kinds",
        "FROM events WHERE kind = 'response'",
    );
    assert_eq!(
        answers[..3],
        [
            json!(["write_file", "own", "deny", "error", null]),
            json!(["fail", "forwarded", null, "tool_error", null]),
            json!(["echo", "redacted", null, "ok", "email"]),
        ]
    );
    assert_eq!(
        select(&home, "tool_name, rule", "FROM events WHERE verdict = 'blocked'"),
        [json!(["write_file", "deny"])]
    );
    assert_eq!(select(&home, "detail", "FROM entries WHERE kind = 'stderr'"), [json!(["warming up"])]);
    let totals = select(&home, "calls, errors, blocked, redactions, lost, ending", "FROM sessions");
    assert_eq!(totals, [json!([3, 1, 1, 1, 0, "eof"])]);
}

#[test]
fn live_lines_take_wiretaps_form_and_cannot_steer_the_terminal() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    let tools = client.tool_names().len();
    client.call("big", json!({ "bytes": 2000 }));
    client.call("\u{1b}[2J\nfake", json!({}));
    let stderr = client.finish().stderr;

    let lines: Vec<_> = stderr.lines().map(|line| line.split_once(' ').unwrap()).collect();
    assert!(
        lines.iter().all(|(time, _)| time.len() == 12 && time.parse::<jiff::civil::Time>().is_ok()),
        "{stderr}"
    );
    assert!(lines[1].1.starts_with(&format!("◀── tools/list ({tools} tools) ")), "{stderr}");
    assert_eq!(lines[2].1, r#"──▶ tools/call big {"bytes":2000}"#);
    assert!(lines[3].1.starts_with("◀── tools/call big (2,0") && lines[3].1.ends_with('s'), "{stderr}");
    assert_eq!(lines[4].1, r"──▶ tools/call \u{1b}[2J\nfake {}");
    assert!(!stderr.contains('\u{1b}'));
}

#[test]
fn verbose_shows_payloads_and_quiet_shows_nothing() {
    let stderr = |flag| {
        let home = Home::new();
        let mut client = home.wrap(&[flag]);
        client.call("big", json!({ "bytes": 1200 }));
        client.finish().stderr
    };
    assert!(stderr("--verbose").contains(&"lorem ipsum ".repeat(100)));
    assert_eq!(stderr("--quiet"), "");
}

#[test]
fn credentials_reach_the_client_and_no_log() {
    let home = Home::new();
    let (token, password) = (token(), "correct-horse-battery-7");
    let (logs, variable) =
        (format!("MCP_WRAPPER_LOG_PATH={}", home.path("logs")), format!("DB_PASSWORD={password}"));
    let flags = ["wrap", "--verbose", "--record", "a.wirelog", "--env", &logs, "--env", &variable];
    let mut client = home.start(&[&flags[..], &["--", &mock_server(), "--token", &token]].concat());
    // The preview ends in the middle of this token.
    let straddling = format!("{} {token} {CARD} ann@example.com", "x".repeat(170));
    assert_eq!(client.text("echo", json!({ "text": straddling })), straddling);
    assert_eq!(client.text("env", json!({ "name": "DB_PASSWORD" })), password);
    client.call("fail", json!({ "text": token }));
    client.call(&token, json!({}));
    client.request("prompts/list", json!({ "cursor": token, "_meta": { "progressToken": token } }));
    client.write(format!("{{\"torn\": \"{token}\n"));
    client.call("raw", json!({ "stdout": format!("using {token}\n") }));
    let stderr = client.finish().stderr;

    let files = ["audit.db", "a.wirelog", "logs/mcp-proxy.log"].map(|name| file_text(&home, name));
    for log in files.iter().chain([&stderr]) {
        assert!(log.contains(MARKER));
        assert!(!log.contains(&token[..12]) && !log.contains(CARD) && !log.contains(password));
    }
    let echo =
        select(&home, "masked, payload LIKE '%ann@example.com%'", "FROM events WHERE tool_name = 'echo'");
    assert_eq!(echo, [json!([2, 1]), json!([2, 1])]);
}

#[test]
fn the_preview_of_a_huge_request_is_masked_in_any_spelling() {
    let (home, token) = (Home::new(), token());
    let mut client = home.wrap(&["--audit", "meta"]);
    let text = format!("\\u{:04x}{} {}", token.as_bytes()[0], &token[1..], "é\\n".repeat(100_000));
    let params = format!(r#"{{"name":"pid","arguments":{{"text":"{text}"}}}}"#);
    client.write(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#) + "\n");
    client.finish();
    let stored = json!(select(&home, "preview, size > 400000", "FROM events WHERE kind = 'request'"));
    assert!(
        stored[0][0].as_str().unwrap().starts_with(&format!(r#"{{"text":"{MARKER} é"#)) && stored[0][1] == 1
    );
}

#[test]
fn a_policys_own_patterns_are_masked_too() {
    let home = Home::new();
    let policy = home.write("policy.toml", "[[redact-pattern]]\nname = 'badge'\nmatches = 'ACME-[0-9]+'\n");
    let mut client = home.wrap(&["--policy", &policy]);
    client.call("echo", json!({ "text": "ACME-90210" }));
    for log in [client.finish().stderr, file_text(&home, "audit.db")] {
        assert!(log.contains(MARKER) && !log.contains("ACME-90210"));
    }
}

#[test]
fn a_private_key_printed_line_by_line_is_masked() {
    let home = Home::new();
    let body = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gt";
    let fence = |word| format!("-----{word} OPENSSH PRIVATE KEY-----");
    let as_node_prints = format!("  '{body}\\n' +\n  'QyNTUx==\\n' +");
    let printed =
        format!("{}\n{body}\nlog: {body}\n{as_node_prints}\n{}\nready\n", fence("BEGIN"), fence("END"));
    let mut client = home.wrap(&[]);
    client.call("raw", json!({ "stderr": printed }));
    client.wait_for_stderr("\nready\n");
    client.finish();

    let stored = json!(select(&home, "detail", "FROM entries WHERE kind = 'stderr'")).to_string();
    assert!(!stored.contains(body) && !stored.contains("QyNTUx") && stored.contains("ready"), "{stored}");
}

#[test]
fn a_password_is_masked_in_a_flag_with_spaces_and_in_a_coloured_line() {
    let home = Home::new();
    let mut client =
        home.start(&["wrap", "--", &mock_server(), "--password", "hunter two", "--pass=Blue Sky 42"]);
    client.call("raw", json!({ "stderr": "\x1b[3mpassword\x1b[0m\x1b[2m=\x1b[0mSummer2024x\n" }));
    client.wait_for_stderr("Summer2024x\n");
    client.finish();
    let stored = [
        select(&home, "detail", "FROM entries WHERE kind = 'stderr'"),
        select(&home, "command", "FROM sessions"),
    ];
    let stored = json!(stored).to_string();
    assert!(
        stored.contains("[3mpassword")
            && ["hunter", "Sky", "Summer"].iter().all(|word| !stored.contains(word)),
        "{stored}"
    );
}

#[test]
fn audit_raw_keeps_credentials_but_never_a_ticket() {
    let home = Home::new();
    let digits = "5e".repeat(32);
    let mut client = home.wrap(&["--audit-raw"]);
    client.call("echo", json!({ "text": format!("{} wire://{digits}", token()) }));
    let stderr = client.finish().stderr;
    for log in [stderr, file_text(&home, "audit.db")] {
        assert!(log.contains(&token()) && !log.contains(&digits));
    }
}

#[test]
fn a_payload_over_the_limit_is_cut_between_characters_and_marked() {
    for (flags, limit) in [(&[][..], 1 << 20), (&["--max-payload", "1KiB"], 1024)] {
        let home = Home::new();
        let mut client = home.wrap(flags);
        client.call("echo", json!({ "text": "語".repeat(400_000) }));
        client.call("pid", json!({}));
        client.finish();
        let rows =
            select(&home, "truncated, octet_length(payload), size, substr(payload, -1)", "FROM events");
        for row in &rows[..2] {
            assert_eq!((&row[0], &row[3]), (&json!(1), &json!("語")));
            assert!(
                (limit - 2..=limit).contains(&row[1].as_u64().unwrap()) && row[2].as_u64() > Some(1_200_000)
            );
        }
        assert_eq!(rows[3][0], 0);
    }
}

#[test]
fn meta_keeps_arguments_but_no_results_and_off_keeps_nothing() {
    let home = Home::new();
    let mut client = home.wrap(&["--audit", "off"]);
    client.call("pid", json!({}));
    client.finish();
    assert!(!fs::exists(home.path("audit.db")).unwrap());

    let path = home.write("report.txt", "Revenue: 42");
    let mut client = home.wrap(&["--audit", "meta"]);
    client.call("read_file", json!({ "path": path }));
    client.call("unknown", json!({ "text": "é".repeat(500) }));
    client.finish();
    let stored = file_text(&home, "audit.db");
    assert!(
        stored.contains("report.txt") && !stored.contains("Revenue") && !stored.contains("no tool is called")
    );
    assert_eq!(select(&home, "count(payload), max(length(preview))", "FROM events"), [json!([2, 200])]);
}

#[test]
fn the_text_log_is_appended_to_in_a_folder_that_is_made() {
    let home = Home::new();
    for text in ["first", "second"] {
        let mut command = home.command(&["wrap", "--quiet", &mock_server()]);
        command.env("MCP_WRAPPER_LOG_PATH", home.path("new/logs"));
        let mut client = support::Running::start(command);
        client.call("fail", json!({ "text": text }));
        client.finish();
    }
    let log = file_text(&home, "new/logs/mcp-proxy.log");
    assert!(
        log.lines().all(|line| line.split(' ').next().unwrap().parse::<jiff::Timestamp>().is_ok()),
        "{log}"
    );
    assert!(
        log.contains(r#"tools/call fail {"text":"first"}"#) && log.contains("tool error: second"),
        "{log}"
    );
}

#[test]
fn a_wirelog_has_mcpwires_lines_without_its_faults() {
    let home = Home::new();
    let flags = [
        "--record",
        "s.wirelog",
        "--name",
        "demo",
        "--allow",
        "echo,fail",
        "--redact-secrets",
        "--max-calls",
        "2",
    ];
    let share = home.share(&flags);
    let digits = share.ticket().trim_start_matches("wire://").to_owned();
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    guest.call("write_file", json!({}));
    guest.call("fail", json!({ "text": digits }));
    guest.call("echo", json!({ "text": "root@corp.example.com" }));
    let stderr = share.process.wait().stderr;

    let log = wirelog(&home, "s.wirelog");
    let find = |wanted: Value| {
        let is_like =
            |line: &Value| wanted.as_object().unwrap().iter().all(|(key, value)| line[key] == *value);
        log.iter().position(is_like).unwrap_or_else(|| panic!("no {wanted} in {log:#?}"))
    };
    let policy = json!({ "allow": "echo,fail", "deny": null, "confirm": false });
    assert_eq!(
        find(json!({ "t": "meta", "v": 1, "name": "demo", "policy": policy, "redact": true, "maxCalls": 2 })),
        0
    );
    let guest = &log[find(json!({ "t": "peer", "event": "connected" }))]["guest"];
    assert!(guest.is_u64());
    find(json!({ "t": "res", "id": 1, "method": "initialize", "ok": true }));
    find(json!({ "t": "blocked", "tool": "write_file", "reason": "firewall", "guest": guest }));
    find(json!({ "t": "req", "id": 3, "tool": "fail", "guest": guest }));
    find(json!({ "t": "res", "id": 3, "tool": "fail", "ok": false }));
    let redacted = find(json!({ "t": "redacted", "id": 4, "count": 1, "kinds": ["email"] }));
    assert_eq!(find(json!({ "t": "res", "id": 4, "ok": true })), redacted + 1);
    let end =
        json!({ "t": "end", "reason": "max-calls", "calls": 2, "blocked": 1, "redactions": 1, "peers": 1 });
    assert_eq!(find(end), log.len() - 1);
    assert!(log.iter().all(|line| line["ts"].is_u64() && !(line["t"] == "res" && line["id"] == 2)));

    assert!(["s.wirelog", "audit.db"].iter().all(|name| !file_text(&home, name).contains(&digits)));
    assert_eq!(select(&home, "count(payload)", "FROM events WHERE kind <> 'request'"), [json!([0])]);
    assert!(
        stderr.contains(&format!("guest {guest} ──▶ tools/call write_file {{}} BLOCKED (allow)")),
        "{stderr}"
    );
}

#[test]
fn an_earlier_wirelog_is_kept_under_a_new_name() {
    let home = Home::new();
    let stderr = ["a", "b", "c"].map(|name| {
        let mut client = home.wrap(&["--record", "s.wirelog"]);
        client.call(name, json!({}));
        client.finish().stderr
    });
    for (file, tool) in [("s.1.wirelog", "a"), ("s.2.wirelog", "b"), ("s.wirelog", "c")] {
        assert!(wirelog(&home, file).iter().any(|line| line["tool"] == tool));
    }
    assert!(stderr[2].contains("s.2.wirelog"));
}

#[test]
fn a_wirelog_that_cannot_be_made_is_an_error_before_anything_runs() {
    let finished = Home::new().wrap(&["--record", "missing/s.wirelog"]).finish();
    assert!(!finished.status.success() && finished.stderr.contains("missing/s.wirelog"));
}

#[cfg(unix)]
#[test]
fn every_file_is_its_owners_alone() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::new();
    let mut command = home.command(&["wrap", "--record", "s.wirelog", "--db", "~/data/a.db", &mock_server()]);
    command.env("MCP_WRAPPER_LOG_PATH", "logs");
    let mut client = support::Running::start(command);
    client.call("pid", json!({}));
    for name in ["data", "data/a.db", "data/a.db-wal", "data/a.db-shm", "s.wirelog", "logs/mcp-proxy.log"] {
        let file = support::eventually(name, || fs::metadata(home.path(name)).ok());
        assert_eq!(file.permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn a_call_has_one_id_and_counts_once_however_many_rounds_it_takes() {
    let home = Home::new();
    let mut client = home.wrap(&["--deny", "write_file", "--record", "calls.wirelog"]);
    let again = r#"{"jsonrpc":"2.0","id":$ID,"result":{"resultType":"input_required","requestState":"s"}}"#;
    let mut params = json!({
        "name": "raw",
        "arguments": { "stdout": format!("{again}\n"), "silent": true },
        "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" },
    });
    client.request("tools/call", params.clone());
    params["requestState"] = "s".into();
    client.request("tools/call", params);
    client.refusal("write_file", json!({}));
    let hung = client.begin_call("hang", json!({}));
    client.send(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": hung } }),
    );
    client.request("ping", json!({}));
    client.finish();

    let calls =
        "FROM entries WHERE call IS NOT NULL AND method NOT LIKE '%/list' GROUP BY call ORDER BY min(id)";
    assert_eq!(
        select(&home, "coalesce(max(tool_name), method), count(*)", calls),
        [json!(["raw", 4]), json!(["write_file", 2]), json!(["hang", 2]), json!(["ping", 2])]
    );
    assert_eq!(select(&home, "calls, blocked, errors", "FROM sessions"), [json!([2, 1, 0])]);
    let end = wirelog(&home, "calls.wirelog").pop().unwrap();
    assert_eq!([&end["calls"], &end["blocked"]], [2, 1]);
    let page = home.run(&["view", "calls.wirelog", "--output", "-"]).stdout;
    assert!(page.contains(r#""calls":2,"errors":0,"blocked":1"#));
}
