//! What a host sees and types, with real `share` and `join` processes and a real pseudo-terminal.

#![cfg(unix)]

mod approvals;
mod lasting;
mod pick;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod views;

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::{Home, Running, mock_server};
use crate::terminal::Terminal;

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const END: &str = "\x1b[F";
const ESC: &str = "\x1b";

/// `mcpwire share FLAGS -- mock_server`.
fn share_command(home: &Home, flags: &[&str]) -> Command {
    over_ssh(
        home.command(&[&["share", "--json", "--bind", "127.0.0.1"], flags, &["--", &mock_server()]].concat()),
    )
}

/// As if over SSH, so that it never touches this machine's clipboard.
fn over_ssh(mut command: Command) -> Command {
    for name in ["NO_COLOR", "DISPLAY", "WAYLAND_DISPLAY", "TMUX"] {
        command.env_remove(name);
    }
    command.env("TERM", "xterm-256color").env("SSH_TTY", "/dev/tty");
    command
}

/// Starts `join` as the invitation's config says.
fn join(home: &Home, invitation: &Value) -> Running {
    let entry = invitation["config"]["mcpServers"].as_object().unwrap().values().next().unwrap();
    home.start(&entry["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect::<Vec<_>>())
}

impl Terminal {
    /// Presses `key`, and gives what that sent to the clipboard.
    fn copied(&self, key: &str, what: &str) -> String {
        self.press(key);
        self.sees(&[what, "clipboard"]);
        let written = self.written();
        let encoded = written.rsplit_once("\x1b]52;c;").unwrap().1.split_once('\x07').unwrap().0;
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    }
}

struct Host {
    terminal: Terminal,
    invitation: Value,
    home: Home,
}

impl Host {
    fn start(flags: &[&str]) -> Self {
        let home = Home::new();
        let mut terminal = Terminal::start(share_command(&home, flags));
        Self { invitation: terminal.invitation(), terminal, home }
    }

    fn guest(&self) -> Running {
        let mut guest = join(&self.home, &self.invitation);
        let response = guest.initialize(json!({}));
        assert!(response.get("result").is_some(), "{response}");
        guest
    }
}
