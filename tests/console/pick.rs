//! `share --pick`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::Home;
use crate::terminal::Terminal;
use crate::{DOWN, RIGHT, join, share_command};

fn checklist(home: &Home) -> Terminal {
    let terminal = Terminal::start(share_command(home, &["--pick"]));
    terminal.sees(&["[x] echo", "read-only"]);
    terminal.sees(&["[ ] write_file", "may write", "Writes `content`"]);
    terminal
}

#[test]
fn the_ticked_tools_are_shared_and_the_same_command_is_printed() {
    let home = Home::new();
    let mut terminal = checklist(&home);
    terminal.press("n\r");
    terminal.sees(&["Tick at least one"]);
    terminal.press(&format!("{DOWN} {DOWN} \r"));
    terminal.sees(&["Time limit", "[30m]"]);
    terminal.press(&format!("{DOWN}{DOWN}{RIGHT}\r"));

    let mut guest = join(&home, &terminal.invitation());
    guest.initialize(json!({}));
    assert_eq!(guest.tool_names(), ["read_file", "write_file"]);
    guest.begin_call("write_file", json!({}));
    terminal.sees(&["Allow this call"]);
    terminal.sees(&["59m", "left"]);
    terminal.press("q");
    assert!(terminal.ends_restored().success());
    let command = "--redact-secrets --confirm-tool write_file --ttl 1h";
    assert!(
        terminal
            .written()
            .replace('\'', "")
            .contains(&format!("share --allow read_file,write_file {command}"))
    );
}

#[test]
fn the_choice_of_redaction_takes_effect() {
    let text = json!({ "text": "password: swordfish-Xk29\nann@corp.example.com" });
    for (presses, markers) in [2, 1, 0].into_iter().enumerate() {
        let home = Home::new();
        let mut terminal = checklist(&home);
        terminal.press("\r");
        terminal.sees(&["Redact", "[all]", "credentials", "nothing"]);
        terminal.press(&format!("{}\r", RIGHT.repeat(presses)));
        let answer = join(&home, &terminal.invitation()).text("echo", text.clone());
        assert_eq!(answer.matches("[REDACTED_BY_MCPWIRE]").count(), markers, "{answer}");
    }
}

#[test]
fn leaving_the_checklist_shares_nothing_and_gives_the_terminal_back() {
    let ways: [fn(&Terminal); 3] =
        [|it| it.press("q"), |it| it.press("\r\x03"), |it| it.signal(Signal::TERM)];
    for leave in ways {
        let home = Home::new();
        let mut terminal = checklist(&home);
        leave(&terminal);
        assert!(terminal.ends_restored().success());
        assert!(!terminal.written().contains("wire://"));
    }
}

#[test]
fn without_a_terminal_it_says_what_to_do() {
    let finished = Home::new().run(&["share", "--pick", "--", "server"]);
    assert_eq!(finished.status.code(), Some(2));
    assert!(finished.stderr.contains("--allow"), "{}", finished.stderr);
}
