//! Every command in the README and the manual, against the real servers that it names.
//!
//! The commands are read from the pages, and one that a test cannot run fails it. `recipes` follows each recipe as its
//! readers would. The test in this file runs the commands of the other pages as a client would: from an argument list,
//! with no shell and a bare environment, so that `~` arrives as text.

#![cfg(target_os = "linux")]

mod machine;
#[path = "../office/network.rs"]
mod office;
mod pages;
#[path = "../http/provider.rs"]
#[allow(dead_code, reason = "the HTTP tests use the rest")]
mod provider;
mod reader;
mod recipe;
mod recipes;
#[path = "../support/mod.rs"]
mod support;
#[path = "../service/systemd.rs"]
mod systemd;
#[path = "../console/terminal.rs"]
#[allow(dead_code, reason = "the console's tests use the rest")]
mod terminal;
#[path = "../http/web.rs"]
#[allow(dead_code, reason = "the HTTP tests use the rest")]
mod web;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use reader::Reader;

/// Commands that build or install mcpwire: how each starts, the file that runs it, and how it does there.
const RUN_ELSEWHERE: &[(&str, &str, &str)] = &[
    ("cargo test", ".ci/run", "cargo test --workspace"),
    ("cargo install", ".ci/parts/package", "cargo install --locked"),
    (".ci/parts/", ".ci/lib", ".ci/parts/*"),
    ("tar -xzf mcpwire-", "tests/package.rs", "\"tar\""),
    ("npx --yes file:", "tests/package.rs", "\"--yes\""),
    ("npm install --global", "tests/package.rs", "\"--global\""),
];
/// These change the machine's own settings, or are benchmarks that take minutes, so no test runs them.
const NOT_RUN: &[&str] = &["sudo ", "cargo bench ", "RUSTFLAGS="];
/// These prepare files, and are meant for a shell.
const FOR_A_SHELL: &[&str] = &["mkdir ", "printf "];

#[test]
#[ignore = "needs bubblewrap, npx, uvx and their registries"]
fn every_command_in_the_readme_and_the_guides_works_without_a_shell() {
    let _turn = take_turn();
    let (mut count, mut failed) = (0, Vec::new());
    for page in pages::all() {
        let lines = pages::commands(&fs::read_to_string(&page).unwrap());
        count += lines.len();
        // Each page has a thread, so that a failure on one does not hide those on the others.
        let thread = thread::Builder::new().name(page.display().to_string());
        if !lines.is_empty() && thread.spawn(move || follow(&lines)).unwrap().join().is_err() {
            failed.push(page);
        }
    }
    assert!(failed.is_empty(), "a command failed in {failed:?}");
    assert!(count > 30, "only {count} commands were found");
}

/// The tests share npm's cache, which two first runs of `npx` at once can damage.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `line` is one of `RUN_ELSEWHERE`.
fn is_run_elsewhere(line: &str) -> bool {
    let Some((_, file, text)) = RUN_ELSEWHERE.iter().find(|(start, ..)| line.starts_with(start)) else {
        return false;
    };
    assert!(fs::read_to_string(pages::root().join(file)).unwrap().contains(text), "{file} does not run it");
    true
}

fn follow(lines: &[String]) {
    let mut reader = Reader::new();
    for line in lines {
        println!("$ {line}");
        let line = line.replace("cargo run --release --", "mcpwire");
        if is_run_elsewhere(&line) {
            continue;
        }
        if FOR_A_SHELL.iter().any(|start| line.starts_with(start)) {
            assert!(reader.program("sh").args(["-c", &line]).status().unwrap().success());
        } else if !NOT_RUN.iter().any(|start| line.starts_with(start)) {
            reader.run(line.strip_prefix("mcpwire ").expect("a command that this test knows how to run"));
        }
    }
}
