//! `--hide`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::scene::{Machine, PYTHON, SECRET, Scene};
use crate::support::error_text;

const FLAGS: &str = "--write writable --read readable --hide .env --hide *.pem,deep/keys";
const HIDDEN: [&str; 4] =
    ["writable/.env", "writable/a/b/Key.PEM", "writable/deep/keys/one", "readable/.env"];

fn scene(machine: Machine) -> Scene {
    let scene = Scene::new(machine);
    HIDDEN.iter().for_each(|name| drop(scene.home.write(name, SECRET)));
    scene
}

#[test]
#[ignore = "needs bubblewrap, Python and root"]
fn a_hidden_file_cannot_be_read_renamed_linked_or_replaced() {
    for as_nobody in [false, true] {
        let mut scene = scene(Machine::Bubblewrap);
        fs::hard_link(scene.home.path("writable/.env"), scene.home.path("writable/twin")).unwrap();
        symlink(scene.home.write("readable/target", SECRET), scene.home.path("readable/link.pem")).unwrap();
        if as_nobody {
            scene.hand_to_nobody();
        }
        let mut probe = scene.start(FLAGS, &PYTHON);
        for name in HIDDEN.into_iter().chain(["writable/twin", "readable/link.pem", "readable/target"]) {
            for tool in ["read", "write", "truncate", "chmod", "rename", "link", "remove", "save"] {
                probe.cannot(tool, name);
            }
            assert_eq!(scene.read(name), SECRET);
        }
        for folder in ["writable/a", "writable/a/b", "writable/deep", "writable/deep/keys"] {
            probe.cannot("rename", folder);
        }
        probe.can("save", "writable/draft");
        probe.can("write", "writable/a/b/new");
        assert_eq!(scene.read("writable/a/b/new"), "written");
    }
}

#[test]
#[ignore = "needs bubblewrap, Python and root"]
fn a_file_that_is_saved_or_made_later_is_hidden_before_the_next_message() {
    for as_nobody in [false, true] {
        let mut scene = scene(Machine::Bubblewrap);
        if as_nobody {
            scene.hand_to_nobody();
        }
        let mut probe = scene.start(FLAGS, &PYTHON);
        probe.can("read", "writable/draft");
        for name in ["writable/.env", "writable/.env", "readable/new.pem", "writable/new/folder/.env"] {
            scene.home.write(&format!("{name}.draft"), SECRET);
            assert_eq!(probe.can("read", &format!("{name}.draft")), SECRET);
            fs::rename(scene.home.path(&format!("{name}.draft")), scene.home.path(name)).unwrap();
            probe.cannot("read", name);
        }
        scene.home.write("writable/new/deep/keys/two", SECRET);
        let response = probe.0.call("read", json!({ "on": "writable/new/deep/keys/two" }));
        assert!(
            error_text(&response).contains("cannot be hidden from a server that is running"),
            "{response}"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn what_cannot_be_hidden_is_refused() {
    let refusal = |scene: &Scene, flags: &str| {
        let finished = scene.run(flags, &PYTHON);
        assert!(!finished.status.success());
        finished.stderr
    };
    assert!(refusal(&scene(Machine::Landlock), FLAGS).contains("--hide cannot be enforced by Landlock"));
    let scene = scene(Machine::Bubblewrap);
    assert!(
        refusal(&scene, &format!("{FLAGS} --read writable/.env")).contains("remove the grant or the pattern")
    );
    assert!(
        refusal(&scene, &format!("{FLAGS} --read writable/deep/keys/one"))
            .contains("remove the grant or the pattern")
    );
    symlink("draft", scene.home.path("writable/link.pem")).unwrap();
    assert!(refusal(&scene, FLAGS).contains("is a symbolic link"));
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_hidden_env_file_may_lie_in_a_writable_grant() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.home.write("writable/.env", "A=1");
    let mut probe = scene.start("--write writable --env-file writable/.env --hide .env", &PYTHON);
    assert_eq!(probe.can("env", "A"), "1");
    probe.cannot("write", "writable/.env");
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn patterns_apply_in_the_servers_own_code_and_whole_paths_in_what_is_installed() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.prepare("python3", &["-m", "venv", "--without-pip", "venv"]);
    scene.home.write("server/pyproject.toml", "");
    let hidden =
        ["server/src/.env", "server/src/a/k.pem", "server/keys.py", "venv/lib/a/exact", "venv/lib/target"];
    let shown = ["server/src/note", "server/lib/site-packages/certifi/cacert.pem", "venv/lib/a/cacert.pem"];
    hidden.iter().chain(&shown).for_each(|name| drop(scene.home.write(name, SECRET)));
    symlink(scene.home.path("venv/lib/target"), scene.home.path("link")).unwrap();
    let whole = ["venv/lib/a/exact", "link"].map(|name| scene.home.path(name)).join(" --hide ");
    let flags = format!("--hide .env,*.pem,keys.py --hide {whole} --hide /usr/bin/env");
    let mut probe = scene.start(&flags, &["venv/bin/python3", "server/probe.py"]);
    for name in hidden.into_iter().chain(["/usr/bin/env"]) {
        probe.cannot("read", name);
    }
    for name in shown {
        assert_eq!(probe.can("read", name), SECRET);
    }
    for name in ["server/src/.env", "server/src/new.pem", "venv/lib/a/exact"] {
        fs::rename(scene.home.write("draft", SECRET), scene.home.path(name)).unwrap();
        probe.cannot("read", name);
    }
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn git_never_stages_a_hidden_file_and_adds_the_rest_once_that_is_ignored() {
    let scene = scene(Machine::Bubblewrap);
    scene.prepare("git", &["init", "--quiet", "writable"]);
    let add = "(cd writable; git add .; echo status $? staged $(git ls-files draft .env) end) >&2";
    for (ignored, expected) in [("", "status 128 staged end"), (".env", "status 0 staged draft end")] {
        scene.home.write("writable/.gitignore", ignored);
        let stderr = scene.start("--write writable --hide .env", &["sh", "-c", add]).0.wait().stderr;
        assert!(stderr.contains(expected), "{stderr}");
    }
}
