//! Policy files and pin files, as people write and save them.

mod support;

use serde_json::json;
use support::{Home, error_text, mock_server};

const POLICY: &str = r#"# What the agent may do
allow = ["read_*", "echo"]
deny = "big"
max-calls = 100
ttl = "1h"

[[argument]]
tool = "read_*"
name = "path"
under = "/srv/docs"

[[redact-pattern]]
name = "case-number"
matches = 'CASE-\d{6}'
"#;

#[test]
fn a_file_gives_the_same_rules_however_it_was_saved() {
    for saved in [POLICY.to_owned(), format!("\u{feff}{}", POLICY.replace('\n', "  \r\n"))] {
        let home = Home::new();
        let mut client = home.wrap(&["--policy", &home.write("policy.toml", saved)]);
        assert_eq!(client.tool_names(), ["echo", "read_file"]);
        assert!(
            client
                .refusal("read_file", json!({ "path": "/srv/docs/../../etc/passwd" }))
                .contains("under /srv/docs")
        );
        assert_eq!(
            client.call("read_file", json!({ "path": "/srv/docs/missing" }))["result"]["isError"],
            true
        );
        assert_eq!(client.text("echo", json!({ "text": "see CASE-123456" })), "see [REDACTED_BY_MCPWIRE]");
    }
}

#[test]
fn flags_add_to_lists_and_override_single_values() {
    let home = Home::new();
    let mut client = home.wrap(&[
        "--policy",
        &home.write("policy.toml", POLICY),
        "--allow",
        "pid,big",
        "--max-calls",
        "1",
    ]);
    assert_eq!(client.tool_names(), ["echo", "read_file", "pid"]);
    client.text("pid", json!({}));
    assert!(client.wait().status.success());
}

#[test]
fn a_mistake_stops_start_up_with_file_line_and_cure() {
    let home = Home::new();
    let mistakes = [
        ("allow = []\nredact_secrets = true", 2, "did you mean `redact-secrets`?"),
        ("\n\nDeny = 'x'", 3, "did you mean `deny`?"),
        ("ttl = 'soon'", 1, "1h30m"),
        ("\nread-only = 'yes'", 2, "boolean"),
        ("allow = [\n'a'\n'b']", 3, ""),
        ("[[arguments]]\ntool = 'a'", 1, "did you mean `argument`?"),
        ("[[argument]]\ntool = 'a'\nname = 'b'\nundr = '/x'", 4, "did you mean `under`?"),
        ("[[argument]]\ntool = 'a'\nname = 'b'\nmax = 1\ndeny = 'c'", 5, "before the first [[table]]"),
        ("[[argument]]\ntool = 'a'\nname = 'b'\nmatches = '('", 4, "unclosed group"),
        ("[[argument]]\ntool = 'a'\nname = 'b'\nunder = 'docs'", 4, "absolute"),
        ("\n[[argument]]\ntool = 'a'\nname = 'b'", 2, "checks nothing"),
        ("[[redact-pattern]]\nname = 'a'\nmatches = '['", 3, ""),
        ("[argument]\ntool = 'a'", 1, "double brackets"),
        ("pin = 'pins.json'\npin-update = true", 2, "every later change"),
        ("# nothing yet\n", 1, "no rules"),
        ("version = 2\nfuture = 1", 1, "upgrade"),
    ];
    for (text, line, cure) in mistakes {
        let finished = home.run(&["wrap", "--policy", &home.write("rules.toml", text), "--", &mock_server()]);
        assert_eq!(finished.status.code(), Some(2), "{text}");
        assert!(
            finished.stderr.contains(&format!("rules.toml, line {line}: ")) && finished.stderr.contains(cure),
            "{text}\n{}",
            finished.stderr
        );
    }
    assert_eq!(home.server_log(), "");
}

#[test]
fn one_file_serves_share_and_wrap_and_its_paths_start_at_its_folder() {
    let home = Home::new();
    let policy = home.write(
        "rules/policy.toml",
        "name = 'notes'\ntransport = 'tcp'\nread-only = true\nrate = '1/h'\npin = 'pins.json'",
    );
    let share = home.share(&["--policy", &policy]);
    assert!(
        share.printed["config"]["mcpServers"]["notes"].is_object() && share.join_arguments().contains(&"tcp")
    );
    assert!(std::fs::exists(home.path("rules/pins.json")).unwrap());
    for mut client in [home.join(&share, &[]), home.wrap(&["--policy", &policy])] {
        assert!(client.refusal("write_file", json!({})).contains("not allowed"));
        client.text("echo", json!({}));
        assert!(client.refusal("echo", json!({})).contains("Retry in"));
    }
}

#[test]
fn a_changed_tool_is_hidden_until_it_is_accepted() {
    let home = Home::new();
    let names = |flags: &[&str]| {
        let mut client = home.wrap(&[&["--pin", "pins.json"], flags].concat());
        (client.tool_names(), client.finish().stderr)
    };
    assert!(names(&[]).0.contains(&"echo".to_owned()));
    let pinned = std::fs::read_to_string(home.path("pins.json")).unwrap();
    home.write(
        "pins.json",
        format!("\u{feff}{}", pinned.replace("or else its arguments", "as before").replace('\n', "\r\n")),
    );

    let (listed, stderr) = names(&[]);
    assert!(!listed.contains(&"echo".to_owned()) && listed.contains(&"pid".to_owned()));
    assert!(stderr.contains("- /description") && stderr.contains("as before"), "{stderr}");
    assert!(names(&["--pin-update"]).0.contains(&"echo".to_owned()));
    assert_eq!(std::fs::read_to_string(home.path("pins.json")).unwrap(), pinned);
}

#[test]
fn a_pin_file_that_cannot_be_read_is_an_error_and_is_left_alone() {
    let home = Home::new();
    for (text, cure) in [("{\"tools\": ", "not a pin file"), ("{\"version\": 3, \"tools\": []}", "upgrade")] {
        let path = home.write("pins.json", text);
        let finished = home.run(&["wrap", "--pin", &path, "--pin-update", "--", &mock_server()]);
        assert!(!finished.status.success() && finished.stderr.contains(cure), "{}", finished.stderr);
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }
}

#[cfg(unix)]
#[test]
fn tools_accepts_a_change_into_a_pin_file_and_shows_it() {
    let home = Home::new();
    let tools = |flags: &[&str]| {
        home.run(&[&["tools", "--pin=~/pins.json"], flags, &["--", &mock_server()]].concat())
    };
    assert_eq!(tools(&[]).stderr, "");
    let pinned = std::fs::read_to_string(home.path("pins.json")).unwrap();
    home.write("pins.json", pinned.replace("or else its arguments", "as before"));
    assert!(!tools(&[]).stdout.lines().any(|line| line.starts_with("echo ")));
    assert!(tools(&["--pin-update"]).stderr.contains("Accepted tool 'echo'"));
    assert!(home.wrap(&["--pin=~/pins.json"]).tool_names().contains(&"echo".to_owned()));
}

#[test]
fn no_rule_is_dropped_in_silence() {
    let (home, mock_server) = (Home::new(), mock_server());
    let policy = home.write("policy.toml", "deny = 'write_file'");
    let twice = home.run(&["wrap", "--policy", &policy, "--policy", &policy, "--", &mock_server]);
    assert!(twice.status.code() == Some(2) && twice.stderr.contains("one file"), "{}", twice.stderr);

    let late = home.run(&["share", "--bind", "127.0.0.1", &mock_server, "--allow", "echo"]);
    assert!(late.status.code() == Some(2) && late.stderr.contains("--allow follows"), "{}", late.stderr);
    assert!(home.run(&["wrap", &mock_server, "--read-only"]).stderr.contains("--read-only follows"));
    assert!(!home.run(&["wrap", "--", &mock_server, "--read-only"]).stderr.contains("follows"));
}

#[test]
fn a_client_is_told_why_its_command_cannot_start() {
    let home = Home::new();
    let mistakes: [(&[&str], &str); 4] = [
        (&["wrap", "--rate", "10", "--", "server"], "--rate"),
        (&["wrap", "--", "no-such-server"], "no-such-server"),
        (&["wrap", "--policy", "missing.toml", "--", "server"], "missing.toml"),
        (&["join", "wire://abc"], "ticket"),
    ];
    for (arguments, cause) in mistakes {
        let mut client = home.start(arguments);
        assert!(error_text(&client.initialize(json!({}))).contains(cause));
        let finished = client.finish();
        assert!(!finished.status.success() && finished.stderr.contains(cause));
    }
}

#[cfg(unix)]
#[test]
fn a_call_that_is_refused_or_interrupted_fails() {
    let (home, mock_server) = (Home::new(), mock_server());
    let refused =
        home.run(&["call", "--json", "echo", "--", support::MCPWIRE, "wrap", "--deny", "echo", &mock_server]);
    assert!(!refused.status.success() && refused.stdout.starts_with(r#"{"error":{"code":-32601"#));
    let call = home.start(&["call", "hang", "--", &mock_server]);
    support::eventually("the call", || home.server_log().contains(r#""hang""#).then_some(()));
    call.signal(rustix::process::Signal::TERM);
    assert_eq!(call.wait().status.code(), Some(1));
}
