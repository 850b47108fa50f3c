//! The record answers truly: it finds what happened, says what it could not look at, and can be narrowed.

mod support;

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};
use support::{Home, eventually};

/// Made of parts, so that no scanner takes this file for a leak.
fn token() -> String {
    format!("ghp_{}", "Zq8Lw3Kd7Rt2Vb9Xn4Hs6Jm1Pc5Fy0Ga8Ue3")
}

#[track_caller]
fn list(home: &Home, arguments: &[&str]) -> Vec<Value> {
    let finished = home.run(arguments);
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{}", finished.stderr))
}

fn read_secrets(home: &Home, flags: &[&str]) {
    let path = home.write(".env", format!("GITHUB_TOKEN={}\nDB_PASSWORD=hunter2hunter\n", token()));
    let mut client = home.wrap(flags);
    client.text("read_file", json!({ "path": path }));
    client.finish();
}

#[test]
fn a_share_keeps_whole_arguments_and_says_what_it_cut_or_did_not_keep() {
    let home = Home::new();
    let share = home.share(&["--max-payload", "4KiB"]);
    let mut guest = home.join(&share, &[]);
    for (padding, last) in [(1000, "ssn"), (5000, "salary"), (500_000, "salary")] {
        guest.text("echo", json!({ "text": format!("SELECT {} {last}", "a, ".repeat(padding)) }));
    }
    let found = eventually("the last result", || {
        Some(home.run(&["search", "ssn"])).filter(|found| found.stderr.contains("3 results were not kept"))
    });
    assert!(found.stdout.contains("a,  ssn"), "{}", found.stdout);
    let missed = home.run(&["search", "salary"]);
    assert!(missed.stdout.is_empty() && !missed.stderr.contains("nothing matches"));
    assert!(missed.stderr.contains("2 long messages were cut"), "{}", missed.stderr);
}

#[test]
fn a_masked_token_is_found_without_being_stored_and_a_chosen_password_is_not() {
    let home = Home::new();
    read_secrets(&home, &[]);
    let found = home.run(&["search", &token()]);
    assert!(
        found.stdout.contains("read_file") && found.stdout.contains("holds this secret"),
        "{}",
        found.stdout
    );
    for other in ["hunter2hunter", &token().replace('Z', "Y")] {
        let missed = home.run(&["search", other]);
        assert!(
            missed.stdout.is_empty() && missed.stderr.contains("2 secrets were masked"),
            "{}",
            missed.stderr
        );
    }
    assert_eq!(
        memchr::memmem::find(&fs::read(home.path("audit.db")).unwrap(), &token().as_bytes()[4..]),
        None
    );
    assert!(!mcpwire::private::is_exposed(home.path("audit.db-key").as_ref()).unwrap());

    fs::copy(home.path("audit.db"), home.path("copy.db")).unwrap();
    let missed = home.run(&["search", &token(), "--db", "copy.db"]);
    assert!(missed.stdout.is_empty() && missed.stderr.contains("key file"), "{}", missed.stderr);
}

#[test]
fn the_record_says_how_many_masked_secrets_reached_the_client() {
    let cases: [(&[&str], u32); 3] =
        [(&[], 2), (&["--redact"], 0), (&["--redact", "--redact-skip", "password"], 1)];
    for (flags, revealed) in cases {
        let home = Home::new();
        read_secrets(&home, flags);
        let events = list(&home, &["search", "--tool", "read_file", "--json"]);
        assert_eq!(
            (&events[1]["masked"], &events[1]["revealed"]),
            (&json!(2), &json!(revealed)),
            "{flags:?}"
        );
        assert_eq!(home.run(&["replay"]).stdout.contains("the client got"), revealed > 0);
    }
}

#[test]
fn who_decided_is_stored_and_replayed() {
    let home = Home::new();
    let mut client = home.wrap(&["--confirm", "--record", "a.wirelog"]);
    client.initialize(json!({ "elicitation": {} }));
    for approve in [true, false] {
        let id = client.begin_call("echo", json!({}));
        let form = client.wait_for(|message| message["method"] == "elicitation/create");
        let result = json!({ "action": "accept", "content": { "approve": approve } });
        client.send(&json!({ "jsonrpc": "2.0", "id": form["id"], "result": result }));
        client.response(id);
    }
    client.finish();
    let replay = home.run(&["replay"]).stdout;
    assert!(
        replay.contains("approved by the client's user") && replay.contains("denied by the client's user")
    );
    assert_eq!(
        fs::read_to_string(home.path("a.wirelog")).unwrap().matches(r#""decidedBy":"client""#).count(),
        2
    );
}

#[test]
fn every_reading_command_takes_the_filters_and_sessions_without_calls_are_hidden() {
    let home = Home::new();
    for text in ["early", "late"] {
        let mut client = home.wrap(&[]);
        client.text("echo", json!({ "text": text }));
        client.finish();
    }
    home.wrap(&[]).finish();
    let day = 86_400_000_000_i64;
    let first = format!(
        "UPDATE sessions SET started_at = started_at - 2 * {day}, last_at = last_at - 2 * {day} WHERE number = 1;
         UPDATE entries SET at = at - 2 * {day}, guest_name = 'Ada', server = 'db' WHERE session = 1;
         UPDATE entries SET fingerprint = 'b7fe859d' WHERE session = 1 AND kind = 'joined'"
    );
    Connection::open(home.path("audit.db")).unwrap().execute_batch(&first).unwrap();
    assert_eq!(list(&home, &["sessions", "--json"]).len(), 2);
    assert_eq!(list(&home, &["sessions", "--json", "--all"]).len(), 3);

    let filters = [
        (["--guest", "ada"], "early"),
        (["--guest", "B7FE859D"], "early"),
        (["--server", "DB"], "early"),
        (["--until", "1d"], "early"),
        (["--since", "1d"], "late"),
    ];
    for (filter, expected) in filters {
        assert_eq!(list(&home, &[&["sessions", "--json"], &filter[..]].concat()).len(), 1, "{filter:?}");
        for command in [&["replay"][..], &["search", "text"], &["export"], &["view", "-o", "-"]] {
            let shown = home.run(&[command, &filter].concat()).stdout.replace('\\', "");
            let texts =
                ["early", "late"].into_iter().filter(|text| shown.contains(&format!(r#""text":"{text}""#)));
            assert_eq!(texts.collect::<Vec<_>>(), [expected], "{command:?} {filter:?}");
        }
    }
    assert!(home.run(&["replay", "--guest", "ada"]).stdout.contains("(Ada)"));
    assert!(home.run(&["replay", "--guest", "nobody"]).stderr.contains("no session passes"));
}

#[test]
fn nothing_matches_is_not_said_of_pruned_sessions_or_of_a_filter_that_cannot_match() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    client.text("echo", json!({ "text": "needle" }));
    client.finish();
    let said = |arguments: &[&str]| home.run(&[&["search"], arguments].concat()).stderr;
    assert_eq!(said(&["absent"]).trim(), "nothing matches");
    assert!(said(&["--tool", "ech"]).contains("--tool takes a tool's whole name"));
    assert_eq!(said(&["absent", "--tool", "ECHO"]).trim(), "nothing matches");
    assert!(said(&["--server", "typo"]).contains("no server 'typo' at all"));
    assert!(said(&["--guest", "guest 2"]).contains("no guest 'guest 2' at all"));
    assert_eq!(said(&["absent", "--guest", "guest 1"]).trim(), "nothing matches");
    assert!(home.run(&["search", "--guest", "guest 1"]).stdout.contains("needle"));
    assert!(said(&["--since", "2026-05-01", "--until", "2026-05-01"]).contains("a date means its start"));

    assert!(home.run(&["prune", "--older-than", "0s"]).status.success());
    assert!(
        said(&["needle"]).contains("not searched: 1 earlier session was pruned"),
        "{}",
        said(&["needle"])
    );
    home.wrap(&[]).finish();
    assert!(said(&["needle", "--since", "1d"]).contains("was pruned"));
    assert_eq!(said(&["needle", "--since", "0s"]).trim(), "nothing matches");
}

#[test]
fn text_in_base64_is_searched_and_binary_data_is_said_not_to_be() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    client.call("echo", json!({ "text": "a", "blob": "dGhlIG1lcmdl\nciBwbGFu" }));
    client.finish();
    assert!(home.run(&["search", "MERGER"]).stdout.contains("the merger plan"));
    assert_eq!(home.run(&["search", "absent"]).stderr.trim(), "nothing matches");

    let mut client = home.wrap(&[]);
    client.call("echo", json!({ "text": "a", "data": "iVBORw0KGgoAAAAN" }));
    client.finish();
    let said = home.run(&["search", "absent"]).stderr;
    assert!(said.contains("not searched: 1 message was partly binary"), "{said}");
}

#[test]
fn a_session_that_only_read_a_resource_or_got_a_prompt_is_listed() {
    let home = Home::new();
    for method in ["resources/read", "prompts/get", "resources/list", "ping"] {
        let mut client = home.wrap(&[]);
        client.request(method, json!({ "uri": "memo://open", "name": "greet" }));
        client.finish();
    }
    assert_eq!(list(&home, &["sessions", "--json"]).len(), 2);
    // As earlier releases wrote it.
    for change in ["UPDATE sessions SET other_calls = NULL", "ALTER TABLE sessions DROP other_calls"] {
        Connection::open(home.path("audit.db")).unwrap().execute_batch(change).unwrap();
        assert_eq!(list(&home, &["sessions", "--json"]).len(), 2, "{change}");
    }
}

#[test]
fn a_failed_task_is_one_error_of_its_tool() {
    let home = Home::new();
    let mut client = home.wrap(&["--record", "a.wirelog"]);
    client.request("tools/call", json!({ "name": "echo", "arguments": {}, "task": {} }));
    for method in ["tasks/get", "tasks/get", "tasks/get", "tasks/result"] {
        client.request(method, json!({ "taskId": "doomed" }));
    }
    client.finish();
    let session = &list(&home, &["sessions", "--json"])[0];
    assert_eq!((&session["calls"], &session["errors"]), (&json!(1), &json!(1)));
    let errors = list(&home, &["search", "--errors", "--tool", "echo", "--json"]);
    assert_eq!(errors.iter().map(|error| &error["detail"]).collect::<Vec<_>>(), ["it went badly"]);
    assert_eq!(list(&home, &["search", "quota", "--errors", "--tool", "echo", "--json"]).len(), 1);
    let page = home.run(&["view", "a.wirelog", "--output", "-"]).stdout;
    assert!(page.contains(r#""errors":1,"#));
}
