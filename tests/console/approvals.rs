//! `--confirm`, in the console and as a plain prompt.

use serde_json::{Value, json};

use crate::support::{Home, Running, error_text};
use crate::terminal::Terminal;
use crate::{END, ESC, Host, join, share_command};

const READY: &[&str] = &["y allow", "n deny"];
const PLAIN_READY: &str = "then Enter:";

fn cancel(guest: &mut Running, id: u64) {
    guest.send(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
    );
}

fn ask(guest: &mut Running, text: &str) -> u64 {
    guest.begin_call("echo", json!({ "text": text }))
}

fn is_denied(response: &Value) -> bool {
    error_text(response).contains("Host operator denied")
}

impl Host {
    /// Waits for the console's prompt about `text` to take an answer, and gives one.
    #[track_caller]
    fn answer(&self, text: &str, key: &str) {
        self.terminal.sees(&[&format!(r#""text": "{text}""#)]);
        // A frame can arrive in pieces, so the last prompt's keys may still be showing.
        std::thread::sleep(std::time::Duration::from_millis(100));
        self.terminal.sees(READY);
        self.terminal.press(key);
    }

    /// An empty line is no answer, so the question comes again unless something had been typed before.
    #[track_caller]
    fn enter_nothing(&self) {
        let asked = self.terminal.written().matches(PLAIN_READY).count();
        self.terminal.press("\n");
        self.terminal
            .until("the question again", |_| self.terminal.written().matches(PLAIN_READY).count() > asked);
    }

    /// Waits for the plain prompt about `text`.
    #[track_caller]
    fn sees_plain_prompt(&self, text: &str) {
        let is_asking =
            |screen: &str| screen.split_once(text).is_some_and(|(_, below)| below.contains(PLAIN_READY));
        self.terminal.until(text, is_asking);
    }
}

#[test]
fn prompts_queue_and_other_calls_flow_meanwhile() {
    let host = Host::start(&["--confirm-tool", "echo"]);
    let mut guest = host.guest();
    let calls = ["one", "two", "three", "four", "five"].map(|text| ask(&mut guest, text));
    host.terminal.sees(&["Allow this call from guest 1 "]);
    host.terminal.sees(&["4 more waiting"]);
    guest.text("pid", json!({}));
    host.terminal.sees(&["pid", "ok"]);

    for (text, key) in [("one", "y"), ("two", "n"), ("three", ESC), ("four", "a")] {
        host.answer(text, key);
    }
    let responses = calls.map(|id| guest.response(id));
    assert_eq!(responses.each_ref().map(|it| it.get("result").is_some()), [true, false, false, true, true]);
    assert!(is_denied(&responses[1]) && is_denied(&responses[2]));
    host.terminal.sees_no("Allow this call");
    host.terminal.sees(&["two", "denied"]);
    assert!(!host.home.server_log().contains("two"));
}

#[test]
fn a_prompt_shows_all_arguments_unmasked_with_hidden_characters_spelled_out() {
    let host = Host::start(&["--confirm", "--redact-secrets"]);
    let mut guest = host.guest();
    let token = format!("ghp_{}", "aB3xK9mQ2vL7".repeat(3));
    let path = "safe\u{202e}\x1b[2J.txt";
    guest.begin_call(
        "write_file",
        json!({ "token": token, "content": "padding\n".repeat(500), "path": path }),
    );
    host.terminal.sees(&[&token]);
    host.terminal.sees(&["more lines"]);
    host.terminal.press(END);
    host.terminal.sees(&[r#""path": "safe\u{202e}\u001b[2J.txt""#]);
    host.terminal.sees_no("more lines");
}

#[test]
fn a_cancelled_call_withdraws_its_prompt_and_a_key_meant_for_it_answers_no_other() {
    let host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    let (harmless, other) = (ask(&mut guest, "harmless"), ask(&mut guest, "other"));
    host.terminal.sees(READY);
    // With the terminal stalled the next prompt is not drawn, so this key cannot be an answer to it.
    host.terminal.stall(true);
    cancel(&mut guest, harmless);
    guest.request("ping", json!({}));
    host.terminal.press("y");
    std::thread::sleep(std::time::Duration::from_secs(1));
    host.terminal.stall(false);

    host.answer("other", "n");
    assert!(is_denied(&guest.response(other)));
    host.terminal.sees(&["harmless", "cancelled"]);
    assert!(!host.home.server_log().contains("tools/call"));
}

#[test]
fn a_long_text_is_shown_as_its_lines() {
    let host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    guest.begin_call("write_file", json!({ "content": "print(\"a\\b\")\nexit()", "path": "x.py" }));
    for row in [r#""content": text, 2 lines"#, r#"│ print("a\b")"#, "│ exit()", r#""path": "x.py""#] {
        host.terminal.sees(&[row]);
    }
}

#[test]
fn a_denial_tells_the_agent_why() {
    let host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    let call = ask(&mut guest, "one");
    host.answer("one", "w");
    host.terminal.sees(&["Tell the agent why"]);
    host.terminal.press("query only!\x7f, \x1b[200~as agreed\x1b[201~\r");
    assert_eq!(
        error_text(&guest.response(call)),
        "[MCPWire HITL] Host operator denied the call to 'echo'. Reason: query only, as agreed"
    );
    host.terminal.sees(&["one", "denied"]);
    assert!(!host.home.server_log().contains("tools/call"));
}

#[test]
fn a_reason_for_a_withdrawn_call_answers_no_other() {
    let host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    let (first, second) = (ask(&mut guest, "one"), ask(&mut guest, "two"));
    host.answer("one", "w");
    host.terminal.sees(&["Tell the agent why"]);
    cancel(&mut guest, first);
    host.terminal.sees(&["That call no longer waits"]);
    host.terminal.press("yay quit\r");
    host.terminal.sees_no("That call no longer waits");
    host.answer("two", "n");
    assert!(error_text(&guest.response(second)).ends_with("the call to 'echo'."));
}

#[test]
fn a_waiting_call_rings_and_marks_the_title_until_it_is_answered_or_the_share_ends() {
    const RESTORE: &str = "\x1b]2;\x07\x1b[23;2t";
    let mut host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    let has_written = |text: &str| host.terminal.until(text, |_| host.terminal.written().contains(text));
    assert!(!host.terminal.written().contains('\x07'));
    ask(&mut guest, "one");
    has_written("\x07\x1b[22;2t\x1b]2;(!) mcpwire: guest 1 asks to call echo\x07");
    host.answer("one", "y");
    has_written(RESTORE);

    guest.begin_call("a\x07\x1b[2J\u{9c}ќ", json!({}));
    has_written("asks to call a\\u{7}\\u{1b}[2J\\u{9c}\\u{45c}\x07");
    host.terminal.press("\x03");
    assert!(host.terminal.ends_restored().success());
    assert_eq!(host.terminal.written().matches(RESTORE).count(), 2);
}

#[test]
fn the_plain_prompt_rings_and_takes_a_reason() {
    let host = Host::start(&["--plain", "--confirm"]);
    let mut guest = host.guest();
    let call = ask(&mut guest, "first");
    host.sees_plain_prompt("first");
    assert!(host.terminal.written().contains('\x07'));
    host.terminal.press("n Ask Ann first\n");
    assert!(error_text(&guest.response(call)).ends_with("'echo'. Reason: Ask Ann first"));
}

#[test]
fn a_service_denies_a_call_even_if_it_has_a_terminal() {
    let home = Home::new();
    let mut command = share_command(&home, &["--plain", "--confirm"]);
    command.env("MCPWIRE_UNATTENDED", "1");
    let mut terminal = Terminal::start(command);
    assert!(is_denied(&join(&home, &terminal.invitation()).call("echo", json!({}))));
}

#[test]
fn pasted_text_answers_nothing() {
    let host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    let call = ask(&mut guest, "one");
    host.terminal.sees(READY);
    host.terminal.press("\x1b[200~yes, always\x1b[201~n");
    assert!(is_denied(&guest.response(call)));
}

#[test]
fn a_guest_that_floods_the_prompts_can_be_disconnected_from_one() {
    let host = Host::start(&["--confirm"]);
    let mut guest = host.guest();
    for _ in 0..50 {
        ask(&mut guest, "again");
    }
    host.answer("again", "d");
    host.terminal.sees(&["no guests"]);
    host.terminal.sees_no("Allow this call");
    assert!(!host.home.server_log().contains("tools/call"));
}

#[test]
fn the_plain_prompt_shows_the_call_and_ignores_what_was_typed_ahead() {
    let host = Host::start(&["--plain", "--confirm"]);
    let mut guest = host.guest();
    host.terminal.press("y\ny\nalways");
    host.terminal.sees(&["always"]);
    let call = ask(&mut guest, "first\u{202e}");
    host.sees_plain_prompt(r#"|   "text": "first\u{202e}""#);
    host.enter_nothing();
    host.terminal.press("No\n");
    assert!(is_denied(&guest.response(call)));

    let call = ask(&mut guest, "second");
    host.sees_plain_prompt("second");
    host.terminal.press(" Y \n");
    assert_eq!(guest.response(call)["result"]["content"][0]["text"], "second");
}

#[test]
fn a_withdrawn_plain_prompt_says_so_and_its_answer_does_not_carry_over() {
    let mut host = Host::start(&["--plain", "--confirm"]);
    let mut guest = host.guest();
    let (harmless, other) = (ask(&mut guest, "harmless"), ask(&mut guest, "another"));
    host.sees_plain_prompt("harmless");
    host.terminal.press("y");
    host.terminal.sees(&["Enter: y"]);
    cancel(&mut guest, harmless);
    host.terminal.sees(&["no longer waits"]);
    host.sees_plain_prompt("another");
    host.enter_nothing();
    host.terminal.press("n\n");
    assert!(is_denied(&guest.response(other)));

    ask(&mut guest, "pending");
    host.sees_plain_prompt("pending");
    host.terminal.press("\x03");
    assert!(host.terminal.ends_restored().success());
    assert!(!host.home.server_log().contains("tools/call"));
}
