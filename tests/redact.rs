//! `mcpwire redact` as a real process, and redaction as a client of `wrap` meets it.

mod support;

use mcpwire_engine::redact::{MARKER, kinds};
use serde_json::json;
use support::{Home, Running, mock_server};

const REPORT: &str = "Revenue: 42\nContact: root@corp.example.com\nDB_PASSWORD=hunter2\n";

#[test]
fn a_file_is_filtered_and_its_secrets_are_counted_by_kind() {
    let home = Home::new();
    let finished = home.run(&["redact", &home.write("report.txt", REPORT)]);
    assert_eq!(finished.stdout, format!("Revenue: 42\nContact: {MARKER}\nDB_PASSWORD={MARKER}\n"));
    assert_eq!(finished.stderr, "Redacted: 1 email, 1 password\n");
    assert!(finished.status.success());
}

#[test]
fn a_copy_goes_from_a_file_however_far_before_its_secret_it_stands() {
    let home = Home::new();
    let log = |secret: &str| format!("seen {secret}\n{}DB_PASSWORD={secret}", "a line\n".repeat(200_000));
    let finished = home.run(&["redact", &home.write("app.log", log("Tq7vLm2xRz9k"))]);
    assert!(finished.stdout == log(MARKER));
    assert_eq!(finished.stderr, "Redacted: 2 password\n");
}

#[test]
fn each_line_of_stdin_comes_out_before_the_next_goes_in() {
    let home = Home::new();
    let mut filter = home.start(&["redact", "--quiet", "-"]);
    filter.write("from root@corp.example.com\r\nDB_PASS");
    assert_eq!(filter.receive_line(), format!("from {MARKER}\r\n").as_bytes());
    filter.write("WORD=hunter2");
    let finished = filter.finish();
    assert_eq!((finished.stdout, finished.stderr), (format!("DB_PASSWORD={MARKER}"), String::new()));
}

#[test]
fn every_other_byte_stays_as_it_was() {
    let (home, mut rng) = (Home::new(), fastrand::Rng::with_seed(1));
    let noise: Vec<u8> = std::iter::repeat_with(|| rng.u8(..) | 0x80).take(3 << 20).collect();
    let around =
        |secret: &str| [b"\xEF\xBB\xBF", secret.as_bytes(), b"\0", &noise, b" ", secret.as_bytes()].concat();
    let output = home.command(&["redact", &home.write("noise", around("sam@example.com"))]).output().unwrap();
    assert!(output.stdout == around(MARKER));
}

#[test]
fn skipped_kinds_stay_and_a_misspelt_kind_is_a_usage_error() {
    let home = Home::new();
    let report = home.write("report.txt", REPORT);
    assert_eq!(home.run(&["redact", "--redact-skip", "Email, password", &report]).stdout, REPORT);
    let refused = home.run(&["redact", "--redact-skip", "emial", &report]);
    assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(2), ""));
    assert!(refused.stderr.contains("did you mean \"email\""), "{}", refused.stderr);
}

#[test]
fn input_that_cannot_be_read_as_text_is_refused_with_the_cause() {
    let home = Home::new();
    let utf16: Vec<u8> = format!("\u{feff}{REPORT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (path, cause) in [(home.write("wide.txt", utf16), "is UTF-16"), (home.path("absent"), "cannot read")]
    {
        let refused = home.run(&["redact", &path]);
        assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(1), ""));
        assert!(refused.stderr.contains(cause) && refused.stderr.contains(&path), "{}", refused.stderr);
    }
}

#[test]
fn the_list_has_a_line_for_each_kind() {
    let listed = Home::new().run(&["redact", "--list"]).stdout;
    assert_eq!(listed.lines().count(), kinds().count());
    assert!(kinds().all(|(name, _)| listed.lines().any(|line| line.starts_with(&format!("{name} ")))));
}

#[test]
fn a_server_cannot_hand_back_the_secret_that_it_was_given() {
    let home = Home::new();
    let mut command = home.command(&["wrap", "--redact-secrets", "--", &mock_server()]);
    command.env("VENDOR_TOKEN", "only plain words");
    let mut client = Running::start(command);
    client.initialize(json!({}));
    assert_eq!(client.text("env", json!({ "name": "VENDOR_TOKEN" })), MARKER);
    assert!(!client.finish().stderr.contains("only plain words"));
}

#[test]
fn named_fields_go_through_redact_and_wrap() {
    let home = Home::new();
    let table = |dob: &str| format!("id,dob,mail\n1,{dob},sam@example.com\n");
    let path = home.write("users.csv", table("1815-12-10"));
    let filtered = home.run(&["redact", "--redact-skip", "email", "--redact-field", "DOB,phone", &path]);
    assert_eq!((filtered.stdout, filtered.stderr.as_str()), (table(MARKER), "Redacted: 1 field\n"));

    let mut client = home.start(&["wrap", "--redact-field", "dob, phone", "--", &mock_server()]);
    client.initialize(json!({}));
    assert_eq!(client.text("read_file", json!({ "path": path })), table(MARKER));
    for names in ["", "dob;phone"] {
        assert_eq!(home.run(&["wrap", "--redact-field", names, "--", &mock_server()]).status.code(), Some(2));
    }
}

#[test]
fn the_record_masks_the_fields_that_a_server_sends_and_keeps_what_a_client_asks() {
    for (flags, is_kept) in [(&[][..], false), (&["--audit-raw"], true)] {
        let home = Home::new();
        let path = home.write("users.csv", "id,dob\n1,1815-12-10\n");
        let mut client = home.wrap(&[&["--redact-field", "dob,id"], flags].concat());
        client.text("read_file", json!({ "path": path }));
        client.call("fail", json!({ "text": "no such row", "sql": "dob=1; drop table users" }));
        assert!(client.finish().status.success());
        let log = home.run(&["export"]).stdout;
        assert_eq!(log.contains("1815-12-10"), is_kept, "{log}");
        assert!(log.contains("id,dob") && log.contains("dob=1; drop table users"), "{log}");
    }
}

#[test]
fn a_file_is_edited_through_redaction_and_keeps_its_secret() {
    let home = Home::new();
    let config = |port: u16| format!("PORT={port}\nDB_PASSWORD=Tq7vLm2xRz9k\n");
    let path = home.write("app.env", config(80));
    let mut client = home.start(&["wrap", "--restore-in", "write_file", "--", &mock_server()]);
    client.initialize(json!({}));
    let shown = client.text("read_file", json!({ "path": path }));
    assert!(shown.starts_with("PORT=80\nDB_PASSWORD=[REDACTED_BY_MCPWIRE:"), "{shown}");
    client.text("write_file", json!({ "path": path, "content": shown.replace("PORT=80", "PORT=8080") }));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), config(8080));
}

#[test]
#[cfg(unix)]
fn a_servers_stderr_is_redacted_only_if_its_messages_are() {
    let home = Home::new();
    // The token comes in two writes, and the last line has no end.
    let server = [
        "sh",
        "-c",
        "printf 'Authorization: Bearer Tq7vLm2x' >&2; sleep 0.1; printf 'Rz9k\\nDB_PASSWORD=hunter2' >&2",
    ];
    let stderr = |flags: &[&str]| home.run(&[&["wrap"], flags, &["--"], &server].concat()).stderr;
    let printed =
        |token: &str, password: &str| format!("Authorization: Bearer {token}\nDB_PASSWORD={password}");
    assert!(stderr(&["--redact-secrets"]).contains(&printed(MARKER, MARKER)));
    assert!(stderr(&[]).contains(&printed("Tq7vLm2xRz9k", "hunter2")));
}
