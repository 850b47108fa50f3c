//! A failure that the sandbox caused says so, to the client and in the record.

use std::fs;

use serde_json::json;

use crate::scene::{BOTH, Machine, PYTHON, Scene};
use crate::support::error_text;

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_failed_call_names_the_flag_that_would_allow_it() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let mut probe = scene.start("--read readable --write writable/draft --record temp/log", &PYTHON);
        let secret = scene.home.path("secret");
        let cases = [
            ("read", &*secret, format!("--read {secret}")),
            ("write", "readable/note", "is read-only; --write".into()),
            ("save", "writable/draft", format!("renaming; --write {} ", scene.home.path("writable"))),
            ("sqlite", "readable/new.db", "needs --write on a database's folder".into()),
            ("tcp", "9", "has no network".into()),
        ];
        for (tool, on, cure) in &cases {
            let error = probe.attempt(tool, on).unwrap_err();
            assert!(error.contains(cure), "{machine:?}: {error}");
        }
        let ordinary = probe.attempt("read", "readable/missing").unwrap_err();
        assert!(!ordinary.contains("sandbox"), "{ordinary}");
        probe.0.finish();
        assert!(cases.iter().all(|(_, _, cure)| scene.read("temp/log").contains(cure)));
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_hidden_file_and_a_refused_host_are_named_and_what_exists_is_not_given_away() {
    let scene = Scene::new(Machine::Bubblewrap);
    let mut probe = scene.start("--read readable --hide note --net 127.0.0.1:1", &PYTHON);
    assert!(probe.attempt("read", "readable/note").unwrap_err().contains("hidden by --hide"));
    assert!(
        probe.attempt("get", "http://127.0.0.1:2/").unwrap_err().contains("--net 127.0.0.1:2 would allow")
    );
    let [present, absent] = ["secret", "absent"]
        .map(|name| probe.attempt("read", &scene.home.path(name)).unwrap_err().replace(name, ""));
    assert!(present.contains("outside the sandbox"), "{present}");
    assert_eq!(present, absent);
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn a_server_that_exits_at_once_is_explained_to_a_client_that_speaks_later() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let (secret, server) =
            (scene.home.path("secret"), scene.script("tools/server", "cat \"$PWD/secret\""));
        let mut client = scene.start("--sandbox --record temp/log", &[&server]).0;
        let response = client.initialize(json!({}));
        assert!(error_text(&response).contains(&format!("--read {secret}")), "{response}");
        assert!(!client.finish().status.success());
        assert!(scene.read("temp/log").contains("is outside the sandbox"));
    }
}

#[test]
#[ignore = "needs Landlock and Python"]
fn a_stop_that_no_call_hears_of_is_printed_even_when_quiet() {
    let scene = Scene::new(Machine::Landlock);
    let mut probe = scene.start("-q --read readable/note", &PYTHON);
    probe.can("read", "readable/note");
    fs::rename(scene.home.write("new", ""), scene.home.path("readable/note")).unwrap();
    probe.0.send(&json!({ "jsonrpc": "2.0", "method": "notifications/roots/list_changed" }));
    let stderr = probe.0.wait().stderr;
    assert!(stderr.contains("was replaced or removed"), "{stderr}");
}
