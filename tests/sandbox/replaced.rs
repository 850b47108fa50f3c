//! A grant keeps its meaning when the file or folder behind it is replaced.

use std::fs;

use serde_json::json;

use crate::scene::{BOTH, Machine, PYTHON, Probe, SECRET, Scene};
use crate::support::error_text;

/// Saves as an editor does: a new file is renamed over the old one.
fn save(scene: &Scene, name: &str, text: &str) {
    let draft = scene.home.write("draft.tmp", text);
    scene.prepare("chown", &["--reference", name, &draft]);
    fs::rename(draft, scene.home.path(name)).unwrap();
}

#[track_caller]
fn assert_stopped(mut probe: Probe, tool: &str, path: &str) {
    let response = probe.0.call(tool, json!({ "on": path }));
    assert!(error_text(&response).contains("was replaced or removed"), "{response}");
    assert!(!probe.0.wait().status.success());
}

#[test]
#[ignore = "needs bubblewrap, Python and root"]
fn under_bubblewrap_a_server_sees_each_save_and_its_writes_are_kept() {
    for as_nobody in [false, true] {
        let mut scene = Scene::new(Machine::Bubblewrap);
        if as_nobody {
            scene.hand_to_nobody();
        }
        let mut probe = scene.start("--read readable/note --write writable/draft", &PYTHON);
        assert_eq!(probe.can("read", "readable/note"), "a note");
        for (text, draft) in [("first", "writable/draft"), ("second", "~/writable/draft")] {
            save(&scene, "readable/note", text);
            save(&scene, "writable/draft", text);
            assert_eq!(probe.can("read", "readable/note"), text);
            probe.cannot("write", "readable/note");
            assert_eq!(probe.can("read", draft), text);
            probe.can("write", draft);
            assert_eq!(scene.read("writable/draft"), "written");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn under_bubblewrap_a_folder_that_is_made_anew_is_followed() {
    let scene = Scene::new(Machine::Bubblewrap);
    let mut probe = scene.start("--write writable", &PYTHON);
    assert_eq!(probe.can("list", "writable"), "draft");
    scene.prepare("mv", &["writable", "old"]);
    scene.prepare("mkdir", &["writable"]);
    probe.can("write", "writable/new");
    assert_eq!(scene.read("writable/new"), "written");
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_read_only_file_inside_a_writable_folder_stays_so_after_a_save() {
    let scene = Scene::new(Machine::Bubblewrap);
    let mut probe = scene.start("--write writable --read writable/draft", &PYTHON);
    probe.cannot("write", "writable/draft");
    for text in ["first", "second"] {
        save(&scene, "writable/draft", "in between");
        save(&scene, "writable/draft", text);
        probe.cannot("write", "writable/draft");
        assert_eq!(probe.can("read", "writable/draft"), text);
    }
}

#[test]
#[ignore = "needs Landlock and Python"]
fn under_landlock_a_save_stops_the_server_with_the_reason() {
    let scene = Scene::new(Machine::Landlock);
    let mut probe = scene.start("--write writable/draft", &PYTHON);
    probe.can("read", "writable/draft");
    save(&scene, "writable/draft", "edited");
    assert_stopped(probe, "write", "writable/draft");
    assert_eq!(scene.read("writable/draft"), "edited");
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_grant_that_is_removed_or_becomes_a_link_stops_the_server() {
    for machine in BOTH {
        for change in [&["rm", "writable/draft"][..], &["ln", "-sf", "../secret", "writable/draft"]] {
            let scene = Scene::new(machine);
            let mut probe = scene.start("--write writable/draft", &PYTHON);
            probe.can("read", "writable/draft");
            scene.prepare(change[0], &change[1..]);
            assert_stopped(probe, "write", "writable/draft");
            assert_eq!(scene.read("secret"), SECRET);
        }
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_server_does_not_see_our_data_folder_when_that_is_made_anew() {
    let scene = Scene::new(Machine::Bubblewrap);
    let mut probe = scene.start("--read ~ --audit off --db .local/share/mcpwire/audit.db", &PYTHON);
    assert_eq!(probe.can("list", ".local/share/mcpwire"), "");
    fs::remove_dir_all(scene.home.path(".local/share/mcpwire")).unwrap();
    scene.home.write(".local/share/mcpwire/audit.db", "the record");
    assert_stopped(probe, "read", ".local/share/mcpwire/audit.db");
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn a_later_guest_gets_a_saved_file_and_never_a_links_target() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.home.write("private/note", SECRET);
        let share = scene.share("--read readable --read writable/draft");
        let read = |name: &str| {
            let mut guest = scene.home.join(&share, &[]);
            let greeting = guest.initialize(json!({}));
            let answer = greeting.get("result").map(|_| guest.call("read_file", json!({ "path": name })));
            // It stays connected, so that each guest gets a new process.
            (answer.unwrap_or(greeting).to_string(), guest)
        };
        save(&scene, "writable/draft", "edited");
        let (answer, _first) = read("writable/draft");
        assert!(answer.contains("edited"), "{answer}");

        scene.prepare("mv", &["readable", "old"]);
        scene.prepare("ln", &["-s", "private", "readable"]);
        let (answer, _second) = read("readable/note");
        assert!(answer.contains("now goes through a link") && !answer.contains(SECRET), "{answer}");
    }
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn reading_and_writing_the_same_path_is_a_mistake() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.prepare("ln", &["-s", "writable", "alias"]);
        for flags in ["--read writable --write writable", "--write ~/writable/ --read alias"] {
            let finished = scene.run(flags, &["true"]);
            assert_eq!(finished.status.code(), Some(2), "{flags}");
            assert!(finished.stderr.contains("contradicts --write"), "{}", finished.stderr);
        }
    }
}
