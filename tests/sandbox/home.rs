//! `~` leads to the grants, and nothing that a server is told to save goes to a folder that we delete.

use std::fs;

use crate::scene::{BOTH, Machine, PYTHON, Probe, Scene};
use crate::support::{Running, error_text};

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn the_servers_home_leads_to_the_grants_and_to_nothing_else() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.home.write("dotfiles/git", "[user]");
        scene.home.write(".config/app/settings", "dark");
        scene.prepare("ln", &["-s", "dotfiles/git", ".gitconfig"]);
        let flags = "--write ~/writable --read $HOME/readable --read ~/.gitconfig --read .config/app";
        let mut probe = scene.start(flags, &PYTHON);
        probe.can("write", "~/writable/new");
        assert_eq!(scene.read("writable/new"), "written");
        assert_eq!(probe.can("read", "~/readable/note"), "a note");
        assert_eq!(probe.can("read", "~/.gitconfig"), "[user]");
        assert_eq!(probe.can("read", "~/.config/app/settings"), "dark");
        probe.cannot("write", "~/readable/note");
        probe.cannot("read", "~/secret");
        probe.cannot("read", "~/readable/../secret");

        // The rest of its home is its own, and deleting it leaves the grants alone.
        probe.can("save", "~/.config/scratch");
        probe.0.finish();
        assert!(!fs::exists(scene.home.path(".config/scratch")).unwrap());
        assert_eq!(scene.read("writable/new"), "written");
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_home_that_is_granted_whole_is_the_servers_home() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.start("--write ~ --db .local/share/mcpwire/audit.db", &PYTHON).can("save", "~/new");
    assert_eq!(scene.read("new"), "saved");
    scene.start("--read ~ --db .local/share/mcpwire/audit.db", &PYTHON).cannot("write", "~/other");
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn a_tilde_is_expanded_in_the_command_and_in_variables() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.script("server/save", r#"echo 1 > "$1/a"; echo 2 > "${2#--to=}"; echo 3 > "$STORE""#);
        let arguments = ["~/writable", "--to=${HOME}/writable/b"];
        for start in [&["~/server/save"][..], &["sh", "~/server/save"]] {
            let finished =
                scene.run("--write ~/writable --env STORE=~/writable/c", &[start, &arguments].concat());
            assert!(finished.status.success(), "{}", finished.stderr);
            for (name, text) in [("writable/a", "1\n"), ("writable/b", "2\n"), ("writable/c", "3\n")] {
                assert_eq!(scene.read(name), text);
                fs::remove_file(scene.home.path(name)).unwrap();
            }
        }
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn a_tilde_under_a_mount_becomes_the_inner_name() {
    let scene = Scene::new(Machine::Bubblewrap);
    let flags = "--mount ~/writable:/out:rw --env STORE=~/writable/b";
    let mut probe = scene.start(flags, &[PYTHON[0], PYTHON[1], "~/writable/a"]);
    assert_eq!(probe.can("place", ""), "/ /out/a");
    assert_eq!(probe.can("env", "STORE"), "/out/b");
    let home = probe.can("env", "HOME");
    assert_eq!(probe.can("list", &home), "");
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_granted_file_in_the_home_is_written_in_place_or_not_at_all() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.home.write(".state", "old");
        let mut probe = scene.start("--write ~/.state", &PYTHON);
        probe.cannot("save", "~/.state");
        probe.can("write", "~/.state");
        assert_eq!(scene.read(".state"), "written");
    }
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn data_that_would_go_to_a_deleted_folder_stops_the_start() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        for (flags, argument, expected) in [
            ("", "~/notes/a.db", "add --write ~/notes"),
            ("", "--db-path=~/a.db", "a folder of its own"),
            ("", "/tmp/a.db", "argument /tmp/a.db"),
            ("--env MEMORY_FILE_PATH=~/notes/memory.json", "", "variable MEMORY_FILE_PATH"),
        ] {
            let server = ["sh", "-c", ": > writable/started", argument];
            let finished = scene.run(&format!("--write writable {flags}"), &server);
            assert_eq!(finished.status.code(), Some(2), "{argument}: {}", finished.stderr);
            assert!(finished.stderr.contains(expected), "{}", finished.stderr);
            assert!(!fs::exists(scene.home.path("writable/started")).unwrap());
        }
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_server_started_in_the_temp_folder_cannot_seem_to_save_there() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let mut command = scene.command("--sandbox", &[PYTHON[0], &scene.home.path(PYTHON[1])]);
        command.current_dir("/tmp");
        let mut probe = Probe(Running::start(command));
        probe.cannot("write", "notes.db");
        let temp = probe.can("env", "TMPDIR");
        probe.can("write", &format!("{temp}/scratch"));
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_server_that_removes_its_link_to_a_grant_is_stopped_before_it_saves_there() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let mut probe = scene.start("--write ~/writable", &PYTHON);
        let home = probe.can("env", "HOME");
        probe.can("rename", &format!("{home}/writable"));
        let response = probe.0.call("write", serde_json::json!({ "on": "~/writable" }));
        assert!(error_text(&response).contains("~/writable, its link to a grant"), "{response}");
    }
}
