//! The console of `serve`: names, servers, inviting and revoking.

use serde_json::{Value, json};

use crate::support::{Home, Running, error_text, mock_server};
use crate::terminal::Terminal;
use crate::{DOWN, ESC, RIGHT, over_ssh};

struct Served {
    terminal: Terminal,
    home: Home,
}

fn share_file(rules_of_db: &str) -> String {
    let command = format!("command = [{:?}]", mock_server());
    format!(
        "name = 'acme'\nbind = '127.0.0.1'\n[server.db]\n{command}\n{rules_of_db}\n[server.files]\n{command}\n\
         [role.analyst]\nservers = ['db']\n[role.writer]\nservers = ['files']"
    )
}

impl Served {
    fn start() -> Self {
        let home = Home::new();
        home.write("acme.toml", share_file("confirm-tool = 'echo'"));
        let terminal = Terminal::start(over_ssh(home.command(&["serve", "acme.toml"])));
        terminal.sees(&["Only invited guests"]);
        Self { terminal, home }
    }

    fn invite(&self, name: &str) -> Value {
        self.home.start(&["invite", "acme.toml", name, "--json"]).receive()["config"].take()
    }

    fn join(&self, config: &Value, server: &str) -> Running {
        let entry = config["mcpServers"].as_object().unwrap().values().next().unwrap();
        let arguments: Vec<_> = entry["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        self.home.start(&[&arguments[..], &["--server", server]].concat())
    }
}

#[test]
fn calls_and_prompts_name_the_guest_and_the_server() {
    let served = Served::start();
    let (terminal, ann) = (&served.terminal, served.invite("annabel"));
    terminal.sees(&["Server", "db: "]);
    terminal.sees(&["Server", "files: "]);
    let (mut db, mut files) = (served.join(&ann, "db"), served.join(&ann, "files"));
    files.call("pid", json!({}));
    db.begin_call("echo", json!({}));
    terminal.sees(&["Allow this call from annabel on db?"]);
    terminal.sees(&["GUEST", "SERVER", "CALL"]);
    terminal.sees(&["annabel files ", "pid", "ok"]);
    terminal.sees(&["● annabel", "db", "127.0.0.1"]);
    terminal.sees(&["acme", "● 1 guest"]);
    terminal.sees(&["y allow"]);
    terminal.press("a");
    terminal.sees(&["echo is now allowed for annabel"]);
}

#[test]
fn a_guest_is_invited_with_a_role_and_revoked() {
    let served = Served::start();
    let terminal = &served.terminal;
    let mut ann = served.join(&served.invite("ann"), "files");
    terminal.press("1t");
    terminal.sees(&["a ticket of their own"]);
    terminal.press("iann\r");
    terminal.sees(&["ann has a valid invitation"]);
    terminal.press(&format!("\x15quill{RIGHT}"));
    terminal.sees(&["[writer]"]);
    terminal.press("\r");
    terminal.sees(&["Send quill this config"]);
    let config = terminal.copied("c", "the config");
    assert!(config.contains(&terminal.copied("t", "the ticket")));
    let mut quill = served.join(&serde_json::from_str(&config).unwrap(), "files");
    assert_eq!(quill.text("echo", json!({ "text": "in" })), "in");
    assert!(served.home.run(&["guests", "acme.toml"]).stdout.contains("writer"));

    // A `y` counts only straight after Enter.
    terminal.press(&format!("ry\r{DOWN}y\r"));
    terminal.sees(&["Revoke quill for good?"]);
    terminal.press("y");
    terminal.sees(&["Revoked quill"]);
    terminal.sees_no("wire://");
    terminal.press("2");
    terminal.sees(&["The invitation of quill was revoked"]);
    terminal.sees_no("● quill");
    assert!(
        error_text(&served.join(&serde_json::from_str(&config).unwrap(), "files").initialize(json!({})))
            .contains("revoked")
    );
    assert_eq!(ann.text("echo", json!({ "text": "still here" })), "still here");
}

#[test]
fn a_name_that_is_being_typed_answers_no_prompt() {
    let served = Served::start();
    let terminal = &served.terminal;
    let mut ann = served.join(&served.invite("ann"), "db");
    terminal.press("i");
    terminal.sees(&["Invite a guest"]);
    let call = ann.begin_call("echo", json!({}));
    terminal.sees(&["A call waits behind this form"]);
    for (columns, rows) in [(40, 10), (200, 60), (80, 24)] {
        terminal.resize(20, 4);
        terminal.sees(&["Still sharing"]);
        terminal.resize(columns, rows);
        terminal.sees(&["Invite a guest"]);
    }
    terminal.press("yaq");
    terminal.sees(&["Name yaq"]);
    terminal.press(ESC);
    terminal.sees(&["y allow"]);
    terminal.press("n");
    assert!(error_text(&ann.response(call)).contains("denied"));
}

#[test]
fn the_rules_on_show_follow_the_file() {
    let served = Served::start();
    served.terminal.sees(&["Rules", "approval for echo"]);
    served.home.write("acme.toml", share_file("allow = 'pid'"));
    served.terminal.sees(&["Rules", "only pid"]);
    served.terminal.sees_no("approval for echo");
}
