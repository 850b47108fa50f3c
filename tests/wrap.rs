//! `mcpwire wrap` as a real process: invisible without rules, and the same engine with them.

mod support;

use serde_json::json;
use support::{Home, error_text, mock_server};

#[test]
fn without_rules_both_directions_pass_byte_for_byte() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    let odd = "{ \"result\" : {\"n\":1.0e2,\"big\":12345678901234567890,\"s\":\"\\u0041\\/\"},\"id\":$ID, \"jsonrpc\":\"2.0\"}\r\n";
    let arguments = json!({ "stdout": odd, "silent": true });
    let sent = format!(
        "{{\"id\" : 7 , \"x\":1,\"x\":2,\"jsonrpc\":\"2.0\",\"method\":\"tools/call\",\"params\":{{\"name\":\"raw\",\"arguments\":{arguments}}}}}\r\n\
         not JSON at all\n\
         [{{\"jsonrpc\":\"2.0\",\"id\":8,\"method\":\"ping\"}}]\n"
    );
    client.write(&sent);
    assert_eq!(client.receive_line(), odd.replace("$ID", "7").as_bytes());
    assert_eq!(client.receive()["id"], 8);
    let finished = client.finish();
    assert_eq!((finished.stdout.as_str(), finished.status.code()), ("", Some(0)));
    assert_eq!(home.server_log(), sent);
}

#[test]
fn a_servers_batch_passes_whole_and_answers_its_requests() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    let batch = "[{\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}, {\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{}}]\n";
    client.begin_call("raw", json!({ "stdout": batch, "silent": true }));
    assert_eq!(client.receive_line(), batch.replace("$ID", "1").as_bytes());
    assert_eq!(client.finish().stdout, "");
}

#[test]
fn the_short_forms_mean_wrap() {
    let (home, mock_server) = (Home::new(), mock_server());
    for form in
        [&["--", &mock_server][..], &["--quiet", "--", &mock_server], &["wrap", &mock_server, "--quiet"]]
    {
        assert_eq!(home.start(form).text("echo", json!({ "text": "hello" })), "hello");
    }
}

#[test]
fn stdout_carries_only_messages_and_stderr_passes() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    let noise = json!({ "stdout": "Listening…\n{\"level\":\"info\",\"id\":$ID}\n", "stderr": "\u{1b}[1mbold\u{1b}[0m, no newline" });
    assert_eq!(client.text("raw", noise), "wrote");
    assert!(client.others.is_empty());
    let finished = client.finish();
    assert!(
        finished.stderr.contains("Listening…")
            && finished.stderr.contains("\u{1b}[1mbold\u{1b}[0m, no newline")
    );
}

#[test]
fn the_environment_is_inherited_and_can_be_added_to() {
    let home = Home::new();
    let mut command = home.command(&["wrap", "--env", "ADDED=2", "--", &mock_server()]);
    command.env("INHERITED", "1");
    let mut client = support::Running::start(command);
    assert_eq!(client.text("env", json!({ "name": "INHERITED" })), "1");
    assert_eq!(client.text("env", json!({ "name": "ADDED" })), "2");
}

#[test]
fn a_crash_answers_the_call_and_becomes_the_exit_status() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    assert!(client.refusal("exit", json!({ "status": 3 })).contains("server exited with status 3"));
    assert_eq!(client.wait().status.code(), Some(3));
}

#[cfg(unix)]
#[test]
fn a_crash_after_the_end_of_input_is_still_the_exit_status() {
    let finished = Home::new().run(&["wrap", "--", "sh", "-c", "cat >/dev/null; kill -USR1 $$"]);
    assert_eq!(finished.status.code(), Some(128 + rustix::process::Signal::USR1.as_raw()));
}

#[test]
fn calls_in_flight_are_answered_before_the_servers_input_closes() {
    let home = Home::new();
    let mut client = home.wrap(&[]);
    client.write(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "sleep", "arguments": { "ms": 300 } } }).to_string());
    assert!(client.finish().stdout.contains("slept"));
}

#[test]
fn a_missing_program_is_named_with_the_path_searched() {
    let finished = Home::new().run(&["wrap", "--quiet", "--", "no-such-server"]);
    assert_eq!(finished.status.code(), Some(1));
    assert!(
        finished.stderr.contains("no-such-server") && finished.stderr.contains("PATH"),
        "{}",
        finished.stderr
    );
}

#[test]
fn a_file_can_stand_in_for_either_pipe() {
    let home = Home::new();
    let requests = home.write("requests", "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n");
    let mut command = home.command(&["--quiet", "--", &mock_server()]);
    command
        .stdin(std::fs::File::open(requests).unwrap())
        .stdout(std::fs::File::create(home.path("out")).unwrap());
    assert!(command.status().unwrap().success());
    assert_eq!(
        std::fs::read_to_string(home.path("out")).unwrap(),
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n"
    );
}

#[test]
fn roots_pass_because_the_client_is_the_users_own() {
    let home = Home::new();
    let mut client = home.wrap(&["--deny", "write_file"]);
    client.initialize(json!({ "roots": {} }));
    let call = client.begin_call("ask", json!({ "method": "roots/list" }));
    let request = client.wait_for(|message| message["method"] == "roots/list");
    client.send(
        &json!({ "jsonrpc": "2.0", "id": request["id"], "result": { "roots": [{ "uri": "file:///mine" }] } }),
    );
    assert!(client.response(call).to_string().contains("file:///mine"));
}

#[test]
fn approval_is_asked_through_the_client_or_denied() {
    let home = Home::new();
    let mut client = home.wrap(&["--confirm-tool", "echo"]);
    client.initialize(json!({ "elicitation": {} }));
    for (action, expected) in [("accept", "\"text\":\"hi\""), ("decline", "denied the call to 'echo'")] {
        let call = client.begin_call("echo", json!({ "text": "hi" }));
        let question = client.wait_for(|message| message["method"] == "elicitation/create");
        assert!(question["params"]["message"].as_str().unwrap().contains(r#"{"text":"hi"}"#));
        client.send(&json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": action, "content": { "approve": true } } }));
        assert!(client.response(call).to_string().contains(expected));
    }
    let mut unable = home.wrap(&["--confirm"]);
    unable.initialize(json!({}));
    assert_eq!(
        error_text(&unable.call("pid", json!({}))),
        "[MCPWire HITL] Host operator denied the call to 'pid'."
    );
}

#[test]
fn a_spent_budget_is_a_planned_end() {
    let home = Home::new();
    let mut client = home.wrap(&["--max-calls", "1"]);
    assert_eq!(client.text("sleep", json!({ "ms": 50 })), "slept");
    assert_eq!(client.wait().status.code(), Some(0));
}

#[cfg(unix)]
mod processes {
    use rustix::process::Signal;

    use super::*;
    use crate::support::wait_until_gone;

    #[test]
    fn a_server_that_closes_its_output_fails_its_calls_and_is_stopped() {
        let home = Home::new();
        let mut client = home.start(&["--", &mock_server(), "--stubborn"]);
        let server = client.text("pid", json!({}));
        assert!(client.refusal("close_stdout", json!({})).contains("server closed its output"));
        client.wait();
        wait_until_gone(&server);
    }

    #[test]
    fn a_signal_reaches_the_server_and_answers_what_was_in_flight() {
        let home = Home::new();
        let mut client = home.wrap(&[]);
        let call = client.begin_call("hang", json!({}));
        client.request("ping", json!({}));
        client.signal(Signal::INT);
        assert!(error_text(&client.response(call)).contains("stopped by a signal"));
        assert_eq!(client.wait().status.code(), Some(130));
    }

    #[test]
    fn no_descendant_outlives_the_end_of_input_or_a_signal_or_a_kill() {
        for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
            let home = Home::new();
            let mut client = home.start(&["--", &mock_server(), "--stubborn"]);
            let family = [client.text("pid", json!({})), client.text("spawn", json!({}))];
            match signal {
                Some(signal) => client.signal(signal),
                None => client.close_input(),
            }
            let status = client.wait().status;
            assert!(signal.is_some() || status.success());
            family.iter().for_each(|pid| wait_until_gone(pid));
        }
    }

    #[test]
    fn a_client_that_dies_with_a_call_in_flight_takes_the_server_with_it() {
        use std::io::{BufRead, BufReader, Write};
        use std::process::Stdio;

        let home = Home::new();
        let mut command = home.command(&["--quiet", "--", &mock_server()]);
        let mut wrap = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        for (id, name) in ["hang", "pid"].into_iter().enumerate() {
            let call =
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name } });
            writeln!(wrap.stdin.as_mut().unwrap(), "{call}").unwrap();
        }
        let answer = BufReader::new(wrap.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        wrap.wait().unwrap();
        wait_until_gone(answer["result"]["content"][0]["text"].as_str().unwrap());
    }
}
