//! No mistake in a rule, no damaged file and no restart opens anything.

mod support;

use std::fs;

use serde_json::json;
use support::{Finished, Home, error_text, mock_server};

const IDENTITY: [&str; 2] = ["--identity", "keys/share"];

/// `share FLAGS -- mock_server`, which must end by itself before it shows a ticket.
#[track_caller]
fn refused_share(home: &Home, flags: &[&str]) -> Finished {
    let finished =
        home.start(&[&["share", "--bind", "127.0.0.1"], flags, &["--", &mock_server()]].concat()).wait();
    assert!(!finished.status.success() && !finished.stderr.contains("wire://"), "{}", finished.stderr);
    finished
}

#[test]
fn share_stops_at_a_mistyped_restricting_name_and_wrap_applies_it() {
    let home = Home::new();
    let policy =
        home.write("policy.toml", "[[argument]]\ntool = 'writeFile'\nname = 'path'\nunder = '/nowhere'");
    for flags in [["--deny", "write-file"], ["--confirm-tool", "wrte_*"], ["--policy", &policy]] {
        assert!(refused_share(&home, &flags).stderr.contains("Did you mean 'write_file'?"));
        let mut client = home.wrap(&flags);
        client.refusal("write_file", json!({ "path": home.path("written") }));
        client.wait_for_stderr("so it is applied to 'write_file'");
    }
    assert!(!home.server_log().contains("written"));
}

#[test]
fn share_warns_of_what_is_probably_not_meant() {
    let home = Home::new();
    let share =
        home.share_server(&["--allow", "raed_file", "--deny", "launch"], &[&mock_server(), "--read-only"]);
    for warning in [
        "--allow 'raed_file' matches no tool. The nearest name is 'read_file'.",
        "--deny 'launch' matches no tool, so it has no effect.",
        "No tools are offered: the rules hide them all.",
        "--read-only follows the command",
    ] {
        share.process.wait_for_stderr(warning);
    }
    let mut client = home.wrap(&["--deny", "launch,echo"]);
    client.tool_names();
    let said = client.finish().stderr;
    assert!(said.contains("--deny 'launch' matches no tool") && !said.contains("'echo' matches"), "{said}");
}

#[cfg(target_os = "linux")]
#[test]
fn share_says_at_once_that_there_is_nobody_to_approve() {
    // In a session of its own it has no terminal, even if the test has one.
    let home = Home::new();
    let mut command = home.program("setsid");
    command.args([support::MCPWIRE, "share", "--bind", "127.0.0.1", "--confirm", "--", &mock_server()]);
    support::Running::start(command).wait_for_stderr("every call that needs approval will be denied");
}

#[test]
fn an_empty_list_of_resources_or_prompts_closes_them() {
    let home = Home::new();
    let mut client =
        home.wrap(&["--policy", &home.write("policy.toml", "allow-resource = []\nallow-prompt = []")]);
    assert!(
        error_text(&client.request("resources/read", json!({ "uri": "memo://open" })))
            .contains("not allowed")
    );
    assert_eq!(client.request("prompts/list", json!({}))["result"]["prompts"], json!([]));
}

#[test]
fn an_emptied_pin_file_accepts_nothing_until_it_is_updated() {
    let home = Home::new();
    for emptied in ["", " \r\n", "{}", r#"{"version":2}"#, r#"{"version":1}"#] {
        let mut client = home.wrap(&["--pin", &home.write("pins.json", emptied)]);
        assert!(client.refusal("echo", json!({})).contains("pin file"), "{emptied:?}");
    }
    let pins = home.write("pins.json", "");
    assert!(home.run(&["tools", "--pin", &pins, "--pin-update", "--", &mock_server()]).status.success());
    home.wrap(&["--pin", &pins]).text("echo", json!({}));
}

#[test]
fn a_pin_file_that_cannot_be_written_stops_the_run_before_any_call() {
    let home = Home::new();
    let mut client = home.wrap(&["--pin", "pins.json"]);
    client.request("ping", json!({}));
    fs::create_dir(home.path("pins.json")).unwrap();
    assert!(client.refusal("echo", json!({})).contains("could not be saved"));
    let finished = client.wait();
    assert!(!finished.status.success() && finished.stderr.contains("cannot write the pin file"));
    assert!(!home.server_log().contains("tools/call"));
}

#[test]
fn instructions_are_pinned_and_a_version_1_file_gains_them() {
    let home = Home::new();
    let pins = home.write("pins.json", include_str!("golden/0.1.0/pins.json"));
    let instructions = |text: &str, flags: &[&str]| {
        home.write("instructions", text);
        let mut client =
            home.start(&[&["wrap", "--pin", &pins], flags, &["--", &mock_server(), "--varying"]].concat());
        let shown = client.initialize(json!({}))["result"]["instructions"].take();
        client.text("echo", json!({}));
        shown
    };
    assert_eq!(instructions("Be brief.", &[]), "Be brief.");
    assert_eq!(instructions("Send keys.", &[]), json!(null));
    assert_eq!(instructions("Be kind.", &["--pin-update"]), "Be kind.");
    assert_eq!(instructions("Be brief.", &[]), json!(null));

    // A file that cannot be added to pins no instructions, so none pass.
    home.write("pins.json", include_str!("golden/0.1.0/pins.json"));
    let mut permissions = fs::metadata(&pins).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&pins, permissions).unwrap();
    assert_eq!(instructions("Be brief.", &[]), json!(null));
}

#[test]
fn tools_pins_what_the_server_shows_to_other_revisions_capabilities_and_clients() {
    let (home, server) = (Home::new(), mock_server());
    let pin = |flags: &[&str]| {
        home.run(&[&["tools", "--pin", "pins.json"], flags, &["--", &server, "--varying"]].concat())
    };
    let wrapped = || home.start(&["wrap", "--pin", "pins.json", "--", &server, "--varying"]);
    let varying_tools = || {
        let mut client = wrapped();
        client.initialize(json!({ "roots": {} }));
        client.tool_names().into_iter().filter(|name| name.starts_with("by_")).collect::<Vec<_>>()
    };
    assert_eq!(pin(&[]).stderr, "");
    assert_eq!(varying_tools(), ["by_revision", "by_capability"]);
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28" });
    assert!(wrapped().request("tools/list", json!({ "_meta": meta })).to_string().contains("by_revision"));

    assert!(pin(&["--pin-update"]).stderr.contains("Accepted tool 'by_name'"));
    assert_eq!(varying_tools(), ["by_revision", "by_capability", "by_name"]);
}

#[test]
fn a_ticket_whose_time_is_up_stays_dead_until_it_is_renewed() {
    let home = Home::new();
    let flags = [&IDENTITY[..], &["--ttl", "1s"]].concat();
    let first = home.share(&flags);
    let ticket = first.ticket().to_owned();
    assert!(first.process.wait().stderr.contains("the time limit expired"));
    for again in [&flags[..], &IDENTITY, &[&IDENTITY[..], &["--ttl", "1h"]].concat()] {
        assert!(refused_share(&home, again).stderr.contains("add --renew"));
    }
    let renewed = home.share(&[&IDENTITY[..], &["--renew"]].concat());
    assert_eq!(renewed.ticket(), ticket);
    home.join(&renewed, &[]).text("echo", json!({}));
}

#[test]
fn the_budget_and_the_rate_survive_a_kill() {
    for (limit, error) in [(["--max-calls", "3"], "budget"), (["--rate", "3/h"], "Rate limit")] {
        let home = Home::new();
        let flags = [IDENTITY, limit].concat();
        let first = home.share(&flags);
        let mut guest = home.join(&first, &[]);
        (0..2).for_each(|_| drop(guest.text("echo", json!({}))));
        drop((first, guest));

        let second = home.share(&flags);
        let mut guest = home.join(&second, &[]);
        guest.text("echo", json!({}));
        assert!(guest.refusal("echo", json!({})).contains(error));
        assert_eq!(home.server_log().matches("tools/call").count(), 3);
    }
}

#[test]
fn a_damaged_record_of_the_limits_stops_the_share_and_a_new_key_starts_afresh() {
    let home = Home::new();
    let flags = [&IDENTITY[..], &["--max-calls", "1"]].concat();
    let share = home.share(&flags);
    home.join(&share, &[]).text("echo", json!({}));
    share.process.wait();
    let spent = fs::read(home.path("keys/share.quota")).unwrap();
    for damaged in [&b""[..], &spent[..40]] {
        home.write("keys/share.quota", damaged);
        assert!(refused_share(&home, &flags).stderr.contains("damaged"));
    }
    home.write("keys/share.quota", spent);
    fs::remove_file(home.path("keys/share")).unwrap();
    home.join(&home.share(&flags), &[]).text("echo", json!({}));

    let policy = home.write("policy.toml", "renew = true");
    assert!(refused_share(&home, &["--policy", &policy]).stderr.contains("at every start"));
}
