//! No process outlives us, however we end.

#![cfg(unix)]

mod support;

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use support::{Home, Running, is_running, mock_server, wait_until_gone};

/// Like `npx`: a shell above the server, and a child below it. All three ignore SIGTERM and their input's end.
fn start_stubborn_tree(home: &Home) -> (Running, [String; 2]) {
    let lines = format!("trap '' TERM; '{}' --stubborn; exit", mock_server());
    let mut wrap = home.start(&["wrap", "--", "sh", "-c", &lines]);
    let processes = ["pid", "spawn"].map(|tool| wrap.text(tool, json!({})));
    assert!(processes.iter().all(|pid| is_running(pid)));
    (wrap, processes)
}

#[test]
fn the_whole_tree_ends_when_our_input_does() {
    let home = Home::new();
    let (wrap, processes) = start_stubborn_tree(&home);
    wrap.finish();
    processes.iter().for_each(|pid| wait_until_gone(pid));
}

#[test]
fn the_whole_tree_ends_when_we_are_terminated_or_killed() {
    for signal in [Signal::TERM, Signal::KILL] {
        let home = Home::new();
        let (wrap, processes) = start_stubborn_tree(&home);
        wrap.signal(signal);
        wrap.wait();
        processes.iter().for_each(|pid| wait_until_gone(pid));
    }
}

#[test]
fn a_server_that_exits_takes_its_children_with_it() {
    let home = Home::new();
    let mut wrap = home.wrap(&[]);
    let child = wrap.text("spawn", json!({}));
    wrap.begin_call("exit", json!({ "status": 3 }));
    assert_eq!(wrap.wait().status.code(), Some(3));
    wait_until_gone(&child);
}

#[test]
fn a_server_gets_sigterm_before_sigkill_even_if_we_are_killed() {
    let home = Home::new();
    let lines = "exec 3>&2 2>/dev/null; trap ': > tidied; exit' TERM; echo ready >&3; while :; do sleep 9 & wait; done";
    let wrap = home.start(&["wrap", "--", "sh", "-c", lines]);
    wrap.wait_for_stderr("ready\n");
    wrap.signal(Signal::KILL);
    support::eventually("the handler to run", || fs::metadata(home.path("tidied")).ok());
}

#[test]
fn a_program_that_cannot_run_is_named_with_the_cure() {
    let home = Home::new();
    home.write("server.js", "");
    for (program, cure) in [("./server.js", "make it executable"), ("./absent", "check the path")] {
        let finished = home.run(&["wrap", "--", program]);
        assert_eq!(finished.status.code(), Some(1));
        assert!(finished.stderr.contains(program) && finished.stderr.contains(cure), "{}", finished.stderr);
    }
}
