//! What users stored with a released version opens whole. `golden/README.md` describes the files.

mod support;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};
use support::Home;

fn golden(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/0.1.0").join(name)).unwrap()
}

fn golden_text(name: &str) -> String {
    String::from_utf8(golden(name)).unwrap()
}

/// A home with private copies of these golden files.
fn home_with(names: &[&str]) -> Home {
    let home = Home::new();
    for name in names {
        mcpwire::private::restrict(Path::new(&home.write(name, golden(name)))).unwrap();
    }
    home
}

#[track_caller]
fn output(home: &Home, arguments: &[&str]) -> String {
    let finished = home.run(arguments);
    assert!(finished.status.success() && finished.stderr.is_empty(), "{}", finished.stderr);
    finished.stdout
}

fn values(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

/// A later release may add fields, but may neither drop nor change one.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().for_each(|(key, value)| assert_keeps(&now[key], value));
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len());
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then));
        }
        _ => assert_eq!(now, then),
    }
}

/// The session and the events that a timeline page holds.
fn page(home: &Home, source: &str) -> (Value, Vec<Value>) {
    let html = output(home, &["view", source, "--output", "-"]);
    let element = |name: &str| {
        let (_, rest) = html.split_once(&format!("\"{name}\">")).unwrap();
        serde_json::from_str::<Value>(rest.split_once("</script>").unwrap().0).unwrap()
    };
    (element("session")["sessions"][0].take(), element("events").as_array().unwrap().clone())
}

#[test]
fn a_database_gives_every_session_and_event_before_and_after_more_is_recorded() {
    let home = home_with(&["audit.db"]);
    let (sessions, events) = (values(&golden_text("sessions.json")), values(&golden_text("events.jsonl")));
    let exported = || values(&output(&home, &["export", "--all", "--format", "jsonl"]));
    assert_keeps(&values(&output(&home, &["sessions", "--all", "--json"]))[0], &sessions[0]);
    assert_keeps(&exported().into(), &events.clone().into());
    assert!(home.run(&["search", "ПРИВЕТ"]).stdout.contains("tools/call echo"));
    assert!(output(&home, &["replay", "ef12"]).contains("BLOCKED (deny)"));
    let of_the_share = events.iter().filter(|event| event["session_id"] == "ef12bbdf97f2");
    assert_eq!(page(&home, "ef12").1.len(), of_the_share.count());

    let mut client = home.wrap(&["--quiet"]);
    client.text("echo", json!({ "text": "recorded later" }));
    assert_eq!(client.finish().stderr, "");
    assert_keeps(&exported()[..events.len()].into(), &events.into());
    assert!(home.run(&["search", "recorded later"]).stdout.contains("tools/call echo"));
}

#[test]
fn a_wirelog_gives_every_line() {
    let (session, events) = page(&home_with(&["share.wirelog"]), "share.wirelog");
    let expected = json!({
        "id": "ef12bbdf97f2", "name": "golden", "command": "mock-server", "status": "sigint",
        "settings": { "deny": "write_file", "redact": true, "ttl_ms": 3_600_000, "max_calls": 50 },
        "guests": 2, "errors": 2, "blocked": 1, "redactions": 1,
    });
    assert_keeps(&session, &expected);
    // The `meta` line is the session, and the `redacted` line is part of its response.
    assert_eq!(events.len(), golden_text("share.wirelog").lines().count() - 2);
}

#[test]
fn a_pin_file_accepts_its_tools_and_no_change_to_them() {
    let home = home_with(&["pins.json"]);
    let pins = values(&golden_text("pins.json")).remove(0);
    let pinned: Vec<_> = pins["tools"].as_object().unwrap().keys().cloned().collect();
    let mut client = home.wrap(&["--pin", "pins.json"]);
    let mut listed = client.tool_names();
    listed.sort();
    assert_eq!((listed.len(), &listed), (15, &pinned));
    client.text("mutate", json!({}));
    assert!(!client.tool_names().contains(&"echo".to_owned()));

    // Had the file been taken for an empty one, this change would be accepted.
    let home = Home::new();
    home.write("pins.json", golden_text("pins.json").replace("or else its arguments", "as before"));
    let listed = home.wrap(&["--pin", "pins.json"]).tool_names();
    assert!(listed.len() == 14 && !listed.contains(&"echo".to_owned()), "{listed:?}");
}

#[test]
fn an_identity_gives_its_ticket_and_answers_a_guest_of_that_release() {
    let home = home_with(&["identity"]);
    let share = home.share(&["--identity", "identity", "--transport", "tcp"]);
    assert_eq!(share.ticket(), golden_text("ticket").trim());
    let reply_to = |opening: &[u8]| {
        let mut stream = TcpStream::connect(share.printed["addresses"][0].as_str().unwrap()).unwrap();
        stream.write_all(opening).unwrap();
        let mut reply = [0; 48];
        stream.read_exact(&mut reply).unwrap();
        reply
    };
    let mut opening = hex::decode(golden_text("handshake.hex").trim()).unwrap();
    let accepted = reply_to(&opening);
    opening[40] ^= 1;
    // A host rejects a handshake with zeros.
    assert!(accepted != [0; 48] && reply_to(&opening) == [0; 48]);
    assert_eq!(fs::read(home.path("identity")).unwrap(), golden("identity"));
}

/// The value of every key is checked in `src/config/policy_file.rs`. This runs a share under those that
/// need no sandbox and no relay.
#[test]
fn a_policy_file_rules_a_share() {
    let home = home_with(&["identity"]);
    let left_out = ["sandbox", "read ", "write ", "mount ", "net ", "relay"];
    let policy = golden_text("policy.toml");
    let lines: Vec<_> =
        policy.lines().filter(|line| !left_out.iter().any(|key| line.starts_with(key))).collect();
    home.write("server.env", "SIZE=large\n");
    let share = home.share(&["--policy", &home.write("policy.toml", lines.join("\n"))]);
    assert_eq!(share.ticket(), golden_text("ticket").trim());
    assert!(share.printed["config"]["mcpServers"]["golden"].is_object());

    let mut guest = home.join(&share, &[]);
    assert_eq!(guest.tool_names(), ["echo", "read_file"]);
    let echo = |level| json!({ "text": "CASE-123456 a@corp.example.com", "options": { "level": level } });
    assert_eq!(guest.text("echo", echo(2)), "[REDACTED_BY_MCPWIRE] [REDACTED_BY_MCPWIRE]");
    for level in [3, 30] {
        assert_eq!(guest.call("echo", echo(level))["error"]["code"], -31001);
    }
    for path in ["/etc/a.txt", "/srv/docs/a.key"] {
        assert_eq!(guest.call("read_file", json!({ "path": path }))["error"]["code"], -31001);
    }
    let resources = guest.request("resources/list", json!({}));
    assert_eq!(resources["result"]["resources"], json!([{ "uri": "memo://open", "name": "a" }]));
    for made in ["pins.json", "logs.wirelog", "logs.db"] {
        support::eventually(made, || Path::new(&home.path(made)).exists().then_some(()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn receipts_give_back_a_config_byte_for_byte() {
    let home = home_with(&["client.json"]);
    let receipts = golden_text("installs.json").replace("/home/user/client.json", &home.path("client.json"));
    home.write(".local/share/mcpwire/installs.json", receipts);
    let finished =
        home.run(&["uninstall", "--all", "--client", "cursor", "--config", &home.path("client.json")]);
    assert!(finished.status.success(), "{}", finished.stderr);
    assert_eq!(fs::read_to_string(home.path("client.json")).unwrap(), golden_text("client-before.json"));
}
