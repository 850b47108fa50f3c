//! The two views, their keys, and how the console ends.

use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::support::{Home, error_text, eventually};
use crate::terminal::{self, Terminal};
use crate::{DOWN, END, ESC, Host, RIGHT, UP, join, share_command};

#[test]
fn the_first_screen_holds_the_ticket_the_config_and_the_limits() {
    let host = Host::start(&["--name", "docs", "--allow", "echo,ecko", "--ttl", "2h", "--max-calls", "50"]);
    let terminal = &host.terminal;
    terminal.sees(&["Ticket", host.invitation["ticket"].as_str().unwrap()]);
    terminal.sees(&["docs", "no guests", "1h 59m left", "50 calls left"]);
    terminal.sees(&["Rules", "only echo"]);
    terminal.sees(&["'ecko' matches no tool"]);
    terminal.sees(&["\"mcpServers\""]);
    for (key, view) in [("\t", "VERDICT"), ("1", "Ticket"), ("2", "VERDICT"), (RIGHT, "Ticket")] {
        terminal.press(key);
        terminal.sees(&[view]);
    }
}

#[test]
fn the_ticket_and_the_config_are_copied_through_the_terminal() {
    let host = Host::start(&[]);
    let copied = |key, what| host.terminal.copied(key, what);
    host.terminal.sees(&["Ticket"]);
    assert_eq!(copied("t", "the ticket"), host.invitation["ticket"]);
    assert_eq!(serde_json::from_str::<Value>(&copied("c", "the config")).unwrap(), host.invitation["config"]);
}

#[test]
fn calls_show_their_verdict_latency_and_redactions_and_add_up_in_the_summary() {
    let mut host = Host::start(&["--deny", "write_file", "--redact-secrets", "--max-calls", "10"]);
    let mut guest = host.guest();
    guest.call("echo", json!({ "text": "root@corp.example.com" }));
    guest.call("write_file", json!({ "path": "x" }));
    guest.call("fail", json!({ "text": "no" }));
    let hung = guest.begin_call("hang", json!({}));

    let terminal = &host.terminal;
    terminal.sees(&["guest 1", "127.0.0.1", "3 calls"]);
    terminal.sees(&["guest 1", "rtt"]);
    terminal.sees(&["echo", "1 redacted", "ok", "s"]);
    terminal.sees(&["write_file", r#"{"path":"x"}"#, "blocked"]);
    terminal.sees(&["fail", "tool error"]);
    terminal.sees(&["hang", "running"]);
    terminal.sees(&["1 guest", "7 calls left"]);
    guest.send(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": hung } }),
    );
    terminal.sees(&["hang", "cancelled"]);

    terminal.press(&format!("{UP}{UP}\r"));
    terminal.sees(&["Verdict", "blocked (deny)"]);
    terminal.sees(&[r#""path": "x""#]);
    terminal.press(ESC);
    terminal.sees_no("Verdict");
    terminal.press(&format!("{UP}\r"));
    terminal.sees(&["Redacted", "1 email"]);

    terminal.press("qq");
    assert!(host.terminal.ends_restored().success());
    host.terminal.sees(&["The share ended", "stopped by the operator"]);
    host.terminal.sees(&["1 guest, 3 calls, 1 blocked, 1 redaction."]);
}

#[test]
fn the_chosen_guest_is_disconnected_and_a_lock_keeps_newcomers_out() {
    let host = Host::start(&[]);
    let (mut first, second) = (host.guest(), host.guest());
    let terminal = &host.terminal;
    terminal.sees(&["2 guests"]);
    terminal.press(&format!("ld{DOWN}\r"));
    terminal.sees(&["2", "left:"]);
    terminal.sees(&["LOCKED"]);
    second.wait_for_stderr("disconnected");

    let refused = join(&host.home, &host.invitation).initialize(json!({}));
    assert!(error_text(&refused).contains("locked"), "{refused}");
    assert_eq!(first.text("echo", json!({ "text": "still here" })), "still here");
    terminal.press("l");
    terminal.sees_no("LOCKED");
    host.guest();
}

#[test]
fn a_lock_survives_a_kill_of_a_share_with_an_identity() {
    let flags = ["--identity", "keys/share"];
    let Host { terminal, invitation, home } = Host::start(&flags);
    terminal.press("l");
    terminal.sees(&["LOCKED"]);
    assert!(error_text(&join(&home, &invitation).initialize(json!({}))).contains("locked"));
    drop(terminal);

    let mut terminal = Terminal::start(share_command(&home, &flags));
    let host = Host { invitation: terminal.invitation(), terminal, home };
    host.terminal.sees(&["LOCKED"]);
    assert!(error_text(&join(&host.home, &host.invitation).initialize(json!({}))).contains("locked"));
    host.terminal.press("l");
    host.terminal.sees_no("LOCKED");
    host.guest();
}

#[test]
fn text_from_a_guest_or_a_server_never_steers_the_terminal() {
    let host = Host::start(&["--allow", "raw"]);
    let mut guest = host.guest();
    let trick = "\x1b]0;title\x07\u{202e}";
    guest.call("raw", json!({ "stderr": format!("{trick}\n") }));
    host.terminal.press("2v");
    host.terminal.sees(&["server:", r"\u{1b}]0;title"]);
    guest.call(trick, json!({ trick: trick }));
    host.terminal.sees(&[r"\u{1b}]0;title", "blocked"]);
    host.terminal.press("\r");
    host.terminal.sees(&["Tool", r"\u{202e}"]);
    assert!(!host.terminal.written().contains("\x1b]") && !host.terminal.written().contains('\u{202e}'));
}

#[test]
fn every_view_survives_any_size() {
    let host = Host::start(&["--ttl", "1h"]);
    let mut guest = host.guest();
    guest.call("echo", json!({ "text": "漢字😀".repeat(50) }));
    let terminal = &host.terminal;
    for (keys, landmark) in
        [("1", "Ticket"), ("2", "CALL"), ("\r", "Details"), ("q?", "Keys"), ("qd", "which guest")]
    {
        terminal.press(keys);
        for (columns, rows) in [(40, 10), (200, 60), (41, 11)] {
            terminal.resize(20, 4);
            terminal.sees(&["Still sharing"]);
            terminal.resize(columns, rows);
            terminal.sees(&[landmark]);
        }
    }
}

#[test]
fn a_key_and_a_resize_that_come_together_both_count() {
    let host = Host::start(&[]);
    let terminal = &host.terminal;
    terminal.sees(&["copy ticket"]);
    // While the share is stopped, both become ready before it can look at either.
    for (key, landmark, columns) in [("2", "VERDICT", 100), ("1", "Ticket", 90), ("2", "VERDICT", 110)] {
        terminal.suspend();
        terminal.resize(columns, 24);
        terminal.press(key);
        terminal.signal(Signal::CONT);
        terminal.sees(&[landmark]);
        terminal.sees(&[&"─".repeat(usize::from(columns) - 2)]);
    }
}

#[test]
fn routine_lines_neither_hide_calls_nor_push_them_out() {
    let host = Host::start(&[]);
    let mut guest = host.guest();
    guest.call("echo", json!({ "text": "the call" }));
    guest.tool_names();
    let terminal = &host.terminal;
    terminal.sees(&["v shows", "routine"]);
    terminal.sees(&["the call", "ok"]);
    assert!(["joined", "initialize", "tools/list"].iter().all(|line| !terminal.screen().contains(line)));
    terminal.press("v");
    for line in ["joined", "initialize", "the call", "tools/list"] {
        terminal.sees(&[line]);
    }
    terminal.press("v");
    for _ in 0..1100 {
        guest.tool_names();
    }
    guest.call("pid", json!({}));
    terminal.sees(&["pid", "ok"]);
    terminal.sees(&["v shows 500 routine"]);
    terminal.sees(&["the call", "ok"]);
}

#[test]
fn a_guest_that_leaves_is_routine_and_a_server_that_dies_is_not() {
    let host = Host::start(&[]);
    host.guest().finish();
    let mut guest = host.guest();
    let server = Pid::from_raw(guest.text("pid", json!({})).parse().unwrap()).unwrap();
    rustix::process::kill_process(server, Signal::KILL).unwrap();
    host.terminal.sees(&[" 2 ", "left:", "server"]);
    let screen = host.terminal.screen();
    assert!(!screen.lines().any(|row| row.contains(" 1     ")), "{screen}");
    host.terminal.press("v");
    host.terminal.sees(&[" 1     ", "left:"]);
}

#[test]
fn no_color_leaves_out_every_colour() {
    let coloured_cells = |no_color| {
        let home = Home::new();
        let mut command = share_command(&home, &[]);
        command.env("NO_COLOR", no_color);
        let terminal = Terminal::start(command);
        terminal.sees(&["copy ticket"]);
        let display = terminal.display();
        let cell = |index: u16| display.parser.screen().cell(index / 80, index % 80).unwrap();
        assert!(cell(80 + 2).inverse(), "the current view is marked");
        (0..24 * 80).filter(|&index| cell(index).fgcolor() != vt100::Color::Default).count()
    };
    assert_eq!(coloured_cells("1"), 0);
    assert_ne!(coloured_cells(""), 0);
}

#[test]
fn however_the_share_ends_the_terminal_is_given_back() {
    type End = fn(&Host);
    let spend_budget: End = |host| {
        let mut guest = host.guest();
        guest.call("pid", json!({}));
        guest.wait();
    };
    let endings: [(&[&str], End, &str); 4] = [
        (&[], |host| host.terminal.press("\x03"), "stopped by the operator"),
        (&[], |host| host.terminal.signal(Signal::TERM), "stopped by a signal"),
        (&["--ttl", "1s"], |_| (), "time limit"),
        (&["--max-calls", "1"], spend_budget, "budget"),
    ];
    for (flags, end, cause) in endings {
        let mut host = Host::start(flags);
        eventually("the console", || host.terminal.written().contains("Ticket").then_some(()));
        end(&host);
        assert!(host.terminal.ends_restored().success());
        host.terminal.sees(&["The share ended", cause]);
    }
}

#[test]
fn closing_the_window_ends_the_share() {
    let home = Home::new();
    let (mut share, window, _) = terminal::spawn(share_command(&home, &[]));
    let mut guest = join(&home, &terminal::invitation(&mut share));
    guest.initialize(json!({}));
    drop(window);
    assert!(eventually("the share to end", || share.try_wait().unwrap()).success());
}

#[test]
fn calls_flow_while_the_terminal_is_stalled_and_history_is_bounded() {
    let host = Host::start(&[]);
    let mut guest = host.guest();
    host.terminal.sees(&["1 guest"]);
    host.terminal.stall(true);
    for number in 1..=3000 {
        guest.call("echo", json!({ "n": number }));
    }
    host.terminal.stall(false);
    host.terminal.sees(&[r#"{"n":3000}"#, "ok"]);
    host.terminal.sees(&["3,000 calls"]);
    host.terminal.press("\x1b[H");
    host.terminal.sees(&[r#"{"n":2001}"#]);
    assert!(!host.terminal.screen().contains(r#"{"n":2000}"#));
    host.terminal.press(END);
    host.terminal.sees(&[r#"{"n":3000}"#]);
}

#[test]
fn an_idle_console_writes_nothing() {
    let host = Host::start(&[]);
    host.terminal.sees(&["copy ticket"]);
    let is_silent = || {
        let before = host.terminal.written().len();
        std::thread::sleep(Duration::from_millis(1500));
        (host.terminal.written().len() == before).then_some(())
    };
    eventually("silence", is_silent);
}
