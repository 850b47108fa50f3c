//! What Windows does differently: batch files, job objects, access lists, and no sandbox.

#![cfg(windows)]

mod support;

use std::path::Path;

use mcpwire::private::is_exposed;
use serde_json::json;
use support::{Home, Running, eventually, mock_server};

/// The mock server, behind a batch file that is found as `npx.cmd` is.
fn wrap_batch_file(home: &Home, arguments: &[&str]) -> Running {
    home.write("node tools/npx.cmd", format!("@\"{}\" %*\r\n", mock_server()));
    // npm puts a script for other shells beside it.
    home.write("node tools/npx", "#!/bin/sh\nexit 9\n");
    let mut command = home.command(&[&["wrap", "--", "npx"], arguments].concat());
    command.env("PATH", home.path("node tools"));
    let mut client = Running::start(command);
    client.initialize(json!({}));
    client
}

#[test]
fn a_batch_file_is_found_by_its_bare_name_and_its_arguments_are_not_commands() {
    let home = Home::new();
    let mut client = wrap_batch_file(&home, &["a&echo>injected", "b c"]);
    assert_eq!(client.text("echo", json!({ "text": "h\u{e9}llo\r\n" })), "h\u{e9}llo\r\n");
    assert!(client.finish().status.success());
    assert!(!Path::new(&home.path("injected")).exists());
}

#[test]
fn the_whole_tree_ends_whether_we_finish_or_are_killed() {
    for is_killed in [false, true] {
        let home = Home::new();
        let mut client = wrap_batch_file(&home, &["--stubborn"]);
        client.text("spawn", json!({}));
        // Each mock server holds the log open, and Windows grants sole use only of a file that nobody does.
        let is_held = || {
            let mut options = std::fs::File::options();
            std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 0);
            options.read(true).open(home.path("mock-server.log")).is_err()
        };
        assert!(is_held());
        if is_killed {
            drop(client)
        } else {
            drop(client.finish())
        }
        eventually("every mock server to end", || (!is_held()).then_some(()));
    }
}

#[test]
fn the_record_and_the_key_are_private_in_any_folder() {
    let home = Home::new();
    let everyone = home.program("icacls").args([".", "/grant", "*S-1-1-0:(OI)(CI)R"]).output().unwrap();
    assert!(everyone.status.success());
    assert!(is_exposed(Path::new(&home.write("ordinary", ""))).unwrap());
    let share = home.share(&["--identity", "key", "--record", "session.wirelog"]);
    home.join(&share, &[]).initialize(json!({}));
    for name in ["key", "session.wirelog", "audit.db", "audit.db-wal", "audit.db-shm"] {
        assert!(!is_exposed(Path::new(&home.path(name))).unwrap(), "{name}");
    }
}

#[test]
fn asking_for_a_sandbox_starts_nothing_and_names_the_way_out() {
    let home = Home::new();
    let server = home.write("server.cmd", "@echo yes> \"%~dp0started\"\r\n");
    let finished = home.run(&["wrap", "--sandbox", "--", &server]);
    assert!(!finished.status.success());
    assert!(finished.stderr.contains("WSL 2"), "{}", finished.stderr);
    assert!(!Path::new(&home.path("started")).exists());
    home.run(&["wrap", "--", &server]);
    assert!(Path::new(&home.path("started")).exists());
}
