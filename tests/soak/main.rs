//! A share under load and faults, as real processes on loopback. `.ci/parts/soak [full]` runs it.
//!
//! Every load stops by itself. The tests judge answers, memory, descriptors and processes, never speed.

#![cfg(target_os = "linux")]

mod crowds;
mod direct;
mod faults;
mod floods;
mod gauge;
mod limits;
#[path = "../support/mod.rs"]
mod support;
mod unauthenticated;

use std::process::Command;

use serde_json::{Value, json};
use support::{Home, MCPWIRE, Share, mock_server};

const TRANSPORTS: [&str; 2] = ["quic", "tcp"];
const MIB: usize = 1 << 20;

/// One number for the short form, and another for the full one.
fn size<T>(short: T, full: T) -> T {
    if std::env::var_os("SOAK_FULL").is_some() { full } else { short }
}

/// Runs `test` over each transport, side by side.
fn over_each_transport(test: impl Fn(&'static str) + Sync) {
    std::thread::scope(|scope| {
        for transport in TRANSPORTS {
            let test = &test;
            std::thread::Builder::new()
                .name(transport.into())
                .spawn_scoped(scope, move || test(transport))
                .unwrap();
        }
    });
}

/// `mcpwire share FLAGS -- SERVER`, after `ulimit LIMIT`. An empty `server` means the mock server.
fn limited_share(home: &Home, limit: &str, flags: &[&str], server: &[&str]) -> Command {
    let mut command = home.program("sh");
    command.args(["-c", &format!(r#"ulimit {limit} && exec "$@""#), "sh", MCPWIRE]);
    command.args(["share", "--json", "--quiet", "--no-check", "--bind", "127.0.0.1"]).args(flags).arg("--");
    if server.is_empty() {
        command.arg(mock_server());
    }
    command.args(server);
    command
}

/// A share that is refused more than 512 MiB of memory, touched or not. Its servers keep no log.
fn capped_share(home: &Home, flags: &[&str], server: &[&str]) -> Share {
    let _ = std::fs::remove_file(home.path("mock-server.log"));
    Share::start(limited_share(home, "-d 524288", flags, server))
}

fn call(id: usize, tool: &str, arguments: Value) -> String {
    let params = json!({ "name": tool, "arguments": arguments });
    format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params }))
}

#[track_caller]
fn result_text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}
