//! `share --pick`.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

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
#[ignore = "needs a sandbox; .ci/parts/sandbox runs it"]
fn the_chosen_sandbox_confines_the_server_to_the_folder_that_it_names() {
    for (presses, flag) in [(1, "--read"), (2, "--write")] {
        let home = Home::new();
        let (inside, outside) = (home.write("docs/a.txt", "inside"), home.write("b.txt", "outside"));
        let mut command = share_command(&home, &["--pick"]);
        command.arg(home.path("docs"));
        let mut terminal = Terminal::start(command);
        terminal.sees(&["[x] echo"]);
        // Every tool, and no approvals.
        terminal.press(&format!("a\r{DOWN}{RIGHT}{RIGHT}{}{}", DOWN.repeat(4), RIGHT.repeat(presses)));
        terminal.sees(&[flag]);
        terminal.press("\r");
        let mut guest = join(&home, &terminal.invitation());
        terminal.sees(&["sandboxed"]);
        assert_eq!(guest.text("read_file", json!({ "path": inside })), "inside");
        assert!(!guest.call("read_file", json!({ "path": outside })).to_string().contains("outside"));
        guest.call("write_file", json!({ "path": inside, "content": "changed" }));
        assert_eq!(fs::read_to_string(&inside).unwrap() == "changed", flag == "--write");
    }
}

#[test]
fn a_sandbox_that_would_need_the_whole_home_is_not_made() {
    let home = Home::new();
    let mut command = share_command(&home, &["--pick", "--audit", "off"]);
    command.arg(home.write("app.db", ""));
    let terminal = Terminal::start(command);
    terminal.sees(&["[x] echo"]);
    terminal.press(&format!("\r{}{RIGHT}\r", DOWN.repeat(5)));
    terminal.sees(&["This server cannot run in the sandbox"]);
}

#[test]
fn the_choices_are_saved_as_a_share_file_that_serves_and_no_file_is_replaced() {
    let home = Home::new();
    let taken = home.write("share.toml", "mine");
    home.write("docs/a.txt", "");
    fs::create_dir(home.path("shares")).unwrap();
    let mut command = share_command(&home, &["--pick", "--deny", "read_file", "--rate", "9/s"]);
    command.arg("./docs").env("MCPWIRE_RELAY_TOKEN", "a-secret-for-the-relay");
    let mut terminal = Terminal::start(command);
    terminal.sees(&["[x] echo"]);
    terminal.press(&format!("n {DOWN} {DOWN} \rs\r"));
    terminal.sees(&["share.toml exists"]);
    terminal.press("\x15shares/Q Team.toml\r");
    assert!(terminal.ends_restored().success());
    assert_eq!(fs::read_to_string(taken).unwrap(), "mine");
    terminal.sees(&["mcpwire invite 'shares/Q Team.toml' NAME --for 30m"]);
    assert!(!terminal.written().contains("wire://"));

    let text = fs::read_to_string(home.path("shares/Q Team.toml")).unwrap();
    let file: Value = toml::from_str(&text).unwrap();
    assert_eq!((&file["name"], &file["rate"]), (&json!("q-team"), &json!("9/s")), "{text}");
    assert!(!text.contains("a-secret"));
    let server = &file["server"]["main"];
    assert_eq!(server["confirm-tool"], json!(["write_file"]));
    assert_eq!(
        fs::canonicalize(server["command"][1].as_str().unwrap()).ok(),
        fs::canonicalize(home.path("docs")).ok()
    );

    let mut served = home.start(&["serve", "shares/Q Team.toml", "--json"]);
    served.receive();
    let mut guest = join(&home, &home.start(&["invite", "shares/Q Team.toml", "ann", "--json"]).receive());
    guest.initialize(json!({}));
    assert_eq!(guest.tool_names(), ["echo", "write_file"]);
}

#[test]
fn a_second_share_file_does_not_take_over_the_guests_of_the_first() {
    let home = Home::new();
    home.write("old/share.toml", "name = 'share'\n[server.a]\ncommand = ['a']");
    assert!(home.run(&["invite", "old/share.toml", "ann"]).status.success());
    let terminal = checklist(&home);
    terminal.press("\rs\r");
    terminal.sees(&["has a share named share"]);
    assert!(!fs::exists(home.path("share.toml")).unwrap());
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
