//! `sessions`, `replay`, `search`, `export`, `prune` and `view`, on sessions that really ran.

mod support;

use std::fs;
use std::io::Read;
use std::process::Stdio;

use rusqlite::Connection;
use serde_json::{Value, json};
use support::Home;

/// Runs these calls through `wrap`, and gives the live lines of their messages.
fn record(home: &Home, calls: &[(&str, Value)]) -> String {
    let mut client = home.wrap(&["--deny", "write_file"]);
    for (tool, arguments) in calls {
        client.call(tool, arguments.clone());
    }
    let stderr = client.finish().stderr;
    stderr.split_inclusive('\n').filter(|line| line.contains("──")).collect()
}

fn two_sessions() -> Home {
    let home = Home::new();
    record(
        &home,
        &[("echo", json!({ "text": "Grüße, ПРИВЕТ, 100%" })), ("write_file", json!({ "path": "C:\\x" }))],
    );
    record(&home, &[("fail", json!({ "text": "no such table" })), ("big", json!({ "bytes": 5000 }))]);
    home
}

#[track_caller]
fn stdout(home: &Home, arguments: &[&str]) -> String {
    let finished = home.run(arguments);
    assert!(finished.status.success(), "{}", finished.stderr);
    finished.stdout
}

#[track_caller]
fn list(home: &Home, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_str(&stdout(home, arguments)).unwrap()
}

fn session_ids(home: &Home) -> Vec<String> {
    list(home, &["sessions", "--json"]).iter().map(|session| session["id"].as_str().unwrap().into()).collect()
}

/// Moves the first session 40 days into the past.
fn age_first_session(home: &Home) {
    let days = 40 * 86_400_000_000_i64;
    let update = format!(
        "UPDATE entries SET at = at - {days} WHERE session = 1;
         UPDATE sessions SET started_at = started_at - {days}, last_at = last_at - {days} WHERE number = 1"
    );
    Connection::open(home.path("audit.db")).unwrap().execute_batch(&update).unwrap();
}

#[test]
fn with_no_record_each_command_says_so_and_makes_no_file() {
    let home = Home::new();
    assert_eq!(list(&home, &["sessions", "--json"]), [] as [Value; 0]);
    for (command, status) in
        [(&["sessions"][..], 0), (&["search", "x"], 0), (&["replay"], 1), (&["export"], 1), (&["view"], 1)]
    {
        let finished = home.run(command);
        assert_eq!(finished.status.code(), Some(status));
        assert!(finished.stderr.contains("mcpwire wrap"), "{}", finished.stderr);
    }
    assert!(stdout(&home, &["prune", "--older-than", "1d"]).contains("0 sessions"));
    let files: Vec<_> = fs::read_dir(home.path("")).unwrap().map(|file| file.unwrap().file_name()).collect();
    assert_eq!(files, ["mock-server.log"]);
}

#[test]
fn sessions_are_listed_newest_first_with_their_counts() {
    let home = two_sessions();
    let sessions = list(&home, &["sessions", "--json"]);
    let counts: Vec<_> = sessions
        .iter()
        .map(|one| json!([one["calls"], one["errors"], one["blocked"], one["status"]]))
        .collect();
    assert_eq!(counts, [json!([2, 1, 0, "eof"]), json!([1, 0, 1, "eof"])]);
    let table = stdout(&home, &["sessions", "--limit", "1"]);
    assert_eq!(table.lines().count(), 2);
    assert!(table.lines().last().unwrap().starts_with(sessions[0]["id"].as_str().unwrap()));
}

#[test]
fn replay_repeats_the_live_lines_of_the_latest_session_or_of_a_prefix() {
    let home = Home::new();
    let first = record(&home, &[("echo", json!({ "text": "one" })), ("write_file", json!({}))]);
    let second = record(&home, &[("fail", json!({ "text": "two" }))]);
    let prefix = session_ids(&home)[1][..9].to_uppercase();
    assert_eq!((first.lines().count(), second.lines().count()), (4, 2));
    assert!(stdout(&home, &["replay"]).contains(&second));
    assert!(stdout(&home, &["replay", &prefix]).contains(&first));
    assert!(stdout(&home, &["replay", "--verbose"]).contains(r#""isError":true"#));

    Connection::open(home.path("audit.db"))
        .unwrap()
        .execute_batch("UPDATE sessions SET id = 'ab' || number")
        .unwrap();
    for (id, cause) in [("ab", "ab1, ab2"), ("a_", "mcpwire sessions")] {
        let finished = home.run(&["replay", id]);
        assert!(finished.status.code() == Some(1) && finished.stderr.contains(cause), "{}", finished.stderr);
    }
}

#[test]
fn follow_shows_every_session_from_before_there_is_a_database() {
    let home = Home::new();
    let mut follower = home.start(&["replay", "--follow", "--json"]);
    follower.wait_for_stderr("following");
    let mut clients = [home.wrap(&[]), home.wrap(&[])];
    let sessions = [0, 1].map(|index| {
        clients[index].call("echo", json!({ "text": format!("from {index}") }));
        let event = follower.wait_for(|event| event["preview"] == format!(r#"{{"text":"from {index}"}}"#));
        event["session_id"].as_str().unwrap().to_owned()
    });
    assert_ne!(sessions[0], sessions[1]);

    let one = home.start(&["replay", &sessions[0], "--follow"]);
    let [mut client, _other] = clients;
    client.call("echo", json!({ "text": "last words" }));
    client.finish();
    let printed = one.wait().stdout;
    assert!(
        printed.contains("from 0") && printed.contains("last words") && !printed.contains("from 1"),
        "{printed}"
    );
}

#[test]
fn search_is_literal_in_any_case_and_takes_filters() {
    let home = two_sessions();
    age_first_session(&home);
    let ids = session_ids(&home);
    let found = |arguments: &[&str]| -> Vec<String> {
        let events = list(&home, &[&["search", "--json"], arguments].concat());
        events.iter().map(|event| event["tool_name"].as_str().unwrap().into()).collect()
    };
    assert_eq!(found(&["grüsse, привет"]), ["echo", "echo"]);
    assert_eq!(found(&["0%"]), ["echo", "echo"]);
    assert_eq!(found(&["c:\\X"]), ["write_file"]);
    assert_eq!(found(&["LOREM"]), ["big"]);
    assert_eq!(found(&["--errors"]), ["fail"]);
    assert_eq!(found(&["--blocked"]), ["write_file"]);
    assert_eq!(found(&["--blocked", "--errors"]), ["write_file", "fail"]);
    assert_eq!(found(&["jsonrpc", "--tool", "big"]), ["big", "big"]);
    assert_eq!(found(&["arguments", "--since", "30d"]), ["fail", "big"]);
    assert_eq!(found(&["arguments", "--session", &ids[1]]), ["echo", "write_file"]);
    for nothing in ["l_rem", "l%m", "' OR 1=1 --"] {
        assert_eq!(found(&[nothing]), [] as [&str; 0]);
    }
    let printed = stdout(&home, &["search", "IPSUM"]);
    assert!(printed.contains(&ids[0]) && printed.contains("lorem ipsum") && printed.len() < 500, "{printed}");
    assert_eq!(home.run(&["search"]).status.code(), Some(2));
}

#[test]
fn every_format_exports_the_same_events() {
    let home = two_sessions();
    let ids = session_ids(&home);
    let all = list(&home, &["export", "--format", "json", "--all"]);
    let of = |id: &str| all.iter().filter(|event| event["session_id"] == id).cloned().collect::<Vec<_>>();
    assert_eq!(list(&home, &["export"]), of(&ids[0]));
    assert_eq!(list(&home, &["export", "--session", &ids[1]]), of(&ids[1]));
    assert_eq!(all.iter().filter(|event| event["method"] == "tools/call").count(), 8);

    let lines = stdout(&home, &["export", "--format", "jsonl", "--all"]);
    assert_eq!(lines.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>(), all);

    stdout(&home, &["export", "--all", "--output", "calls.CSV"]);
    let mut table = csv::Reader::from_path(home.path("calls.CSV")).unwrap();
    assert!(table.headers().unwrap().iter().eq(all[0].as_object().unwrap().keys()));
    let payloads: Vec<_> = table.records().map(|row| row.unwrap()[22].to_owned()).collect();
    assert!(payloads.iter().eq(all.iter().map(|event| event["payload"].as_str().unwrap_or_default())));
}

#[test]
fn exported_text_is_never_a_formula_or_a_terminal_command() {
    let home = Home::new();
    let names =
        ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1", "\t=1", "\r=1", "a;=1", "\u{1b}[2J\u{9b}2J\u{202e}"];
    record(&home, &names.map(|name| (name, json!({}))));
    let text = stdout(&home, &["export", "--format", "csv"]);
    assert!(text.contains(r#""'=1+1""#) && text.contains(r#""a;=1""#));
    for row in csv::Reader::from_reader(text.as_bytes()).records() {
        assert!(row.unwrap().iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
    }
    for command in
        [&["export", "--format", "csv"][..], &["export"], &["replay", "--verbose"], &["search", "2J"]]
    {
        assert!(!stdout(&home, command).contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{command:?}");
    }
    let exported = list(&home, &["export"]);
    assert!(names.iter().all(|name| exported.iter().any(|event| event["tool_name"] == *name)));
}

#[test]
fn the_record_is_never_overwritten_by_its_own_export() {
    let home = two_sessions();
    for command in ["export", "view"] {
        assert!(home.run(&[command, "--output", "./audit.db"]).stderr.contains("the record itself"));
    }
    assert!(home.run(&["wrap", "--record", "audit.db", "--", "x"]).stderr.contains("is the database"));
    home.run(&["wrap", "--audit", "off", "--record", "a.wirelog", "--", &support::mock_server()]);
    assert!(home.run(&["view", "a.wirelog", "-o", "audit.db"]).stderr.contains("the record itself"));
    assert_eq!(session_ids(&home).len(), 2);
}

#[test]
fn a_reader_that_leaves_early_ends_the_command_quietly() {
    let home = Home::new();
    record(&home, &[("big", json!({ "bytes": 900_000 }))]);
    let commands: [&[&str]; 5] = [
        &["export"],
        &["export", "--format", "csv"],
        &["replay", "--verbose"],
        &["search", "lorem", "--json"],
        &["view", "-o", "-"],
    ];
    for command in commands {
        let mut child = home.command(command).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let finished = child.wait_with_output().unwrap();
        assert!(finished.status.success() && finished.stderr.is_empty(), "{command:?}: {finished:?}");
    }
}

#[test]
fn prune_deletes_only_old_sessions_and_gives_their_space_back() {
    let home = Home::new();
    record(&home, &vec![("big", json!({ "bytes": 900_000 })); 8]);
    age_first_session(&home);
    let mut running = home.wrap(&[]);
    running.call("echo", json!({ "text": "before" }));
    support::eventually("the call and its answer to be stored", || {
        (list(&home, &["search", "--tool", "echo", "--json"]).len() == 2).then_some(())
    });

    assert!(
        stdout(&home, &["prune", "--older-than", "30d", "--dry-run"]).contains("1 session with 16 messages")
    );
    assert!(stdout(&home, &["prune", "--older-than", "50d"]).contains("0 sessions"));
    assert_eq!(home.run(&["prune", "--older-than", "30"]).status.code(), Some(2));
    assert_eq!(session_ids(&home).len(), 2);
    // On Windows a session cannot be seen to be running.
    stdout(&home, &["prune", "--older-than", if cfg!(unix) { "1ms" } else { "30d" }]);
    running.call("echo", json!({ "text": "after" }));
    running.finish();

    assert_eq!(session_ids(&home).len(), 1);
    // The running session has lost only what was older.
    let kept = home.run(&["search", "--tool", "echo"]).stdout;
    assert!(kept.contains("after") && kept.contains("before") != cfg!(unix), "{kept}");
    let file = fs::read(home.path("audit.db")).unwrap();
    assert!(file.len() < 300_000, "{}", file.len());
    assert_eq!(memchr::memmem::find(&file, b"lorem"), None);
}

#[test]
fn a_page_made_from_mcpwires_wirelog_has_no_ticket_or_credential() {
    let home = Home::new();
    let (ticket, key) = ("7c".repeat(32), format!("AKIA{}", "QX7LM2PD9RT4WZ6B"));
    let meta = json!({ "ts": 1, "t": "meta", "v": 1, "ticket": format!("wire://{ticket}"), "cmd": format!("serve {key}") });
    let call = json!({ "ts": 2, "t": "req", "id": 1, "method": "tools/call", "tool": "lookup", "argsPreview": format!("{key} {ticket}") });
    let clean =
        stdout(&home, &["view", &home.write("a.wirelog", format!("{meta}\n{call}\n")), "--output", "-"]);
    assert!(clean.contains("lookup") && !clean.contains(&ticket) && !clean.contains(&key));

    let saved = home.write("b.wirelog", format!("\u{feff}{meta}\r\n\r\n  {call} "));
    assert!(stdout(&home, &["view", &saved, "--output", "-"]) == clean);
    for (text, cause) in [("", "meta"), ("{\"t\":\"req\"}", "meta"), ("{\"t\":\"meta\",\"v\":2}", "upgrade")]
    {
        let finished = home.run(&["view", &home.write("c.wirelog", text), "--output", "c.html"]);
        assert!(finished.status.code() == Some(1) && finished.stderr.contains(cause), "{}", finished.stderr);
    }
    assert!(!fs::exists(home.path("c.html")).unwrap());
}
