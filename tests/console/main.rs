//! What a host sees and types, with real `share` and `join` processes and a real pseudo-terminal.

#![cfg(unix)]

mod approvals;
mod pick;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod views;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Home, Running, mock_server};
use crate::terminal::Terminal;

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const END: &str = "\x1b[F";
const ESC: &str = "\x1b";

/// `mcpwire share FLAGS -- mock_server`, as if over SSH, so that it never touches this machine's clipboard.
fn share_command(home: &Home, flags: &[&str]) -> Command {
    let mut command =
        home.command(&[&["share", "--json", "--bind", "127.0.0.1"], flags, &["--", &mock_server()]].concat());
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
