//! What a server saves in its temporary home is kept, within limits, and the user is told.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::json;

use crate::scene::{BOTH, KEPT, PYTHON, Scene};
use crate::support::eventually;

/// Runs a server that does `script` in its home, and gives what mcpwire said.
fn run(scene: &Scene, flags: &str, script: &str) -> String {
    let server = scene.script("server/save", &format!("set -e; cd; {script}"));
    let finished = scene.run(flags, &[&server]);
    assert!(finished.status.success(), "{}", finished.stderr);
    finished.stderr
}

fn kept_homes(scene: &Scene) -> Vec<PathBuf> {
    let entries = fs::read_dir(scene.home.path(KEPT)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

/// The one home that was kept.
#[track_caller]
fn kept_home(scene: &Scene) -> PathBuf {
    let [home] = kept_homes(scene).try_into().unwrap();
    home
}

/// The mode and name of `path` and of everything below it.
fn listing(path: &Path) -> Vec<String> {
    let mode = fs::symlink_metadata(path).unwrap().permissions().mode() & 0o7777;
    let mut lines = vec![format!("{mode:o} {}", path.file_name().unwrap().display())];
    let mut below: Vec<_> = fs::read_dir(path).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    below.sort();
    lines.extend(below.iter().flat_map(|path| listing(path)));
    lines
}

#[test]
#[ignore = "needs bubblewrap, Landlock and root"]
fn files_left_in_the_home_are_kept_privately_and_named_once() {
    for (machine, as_nobody) in BOTH.into_iter().flat_map(|machine| [(machine, false), (machine, true)]) {
        let mut scene = Scene::new(machine);
        let script = "set -e; cd; umask 0; mkdir -p .app/more; echo notes > .app/db; echo x > .app/more/run
            chmod 4777 .app/more/run || :; ln -s \"$(readlink writable)/../secret\" .app/file
            ln -s writable/ .app/folder; mkfifo .app/pipe; exit 3";
        let server = scene.script("server/save", script);
        if as_nobody {
            scene.hand_to_nobody();
        }
        let said = scene.run("--write ~/writable", &[&server]).stderr;
        let kept = kept_home(&scene);
        let notice = format!(
            "left ~/.app/db, ~/.app/more/run in its temporary home. Its files are now in {}.",
            kept.display()
        );
        assert_eq!(said.matches(&notice).count(), 1, "{said}");
        assert!(said.contains("make the folder ~/.app, move them there, and grant it with --write ~/.app"));
        assert_eq!(listing(&kept)[1..], ["700 .app", "600 db", "700 more", "600 run"]);
        assert!(listing(&kept)[0].starts_with("700 "));
        assert_eq!(fs::read_to_string(kept.join(".app/db")).unwrap(), "notes\n");
        assert_eq!(fs::read_dir(scene.home.path("temp")).unwrap().count(), 0);
        assert!(scene.home.run(&["replay"]).stdout.contains(&notice));
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and git"]
fn what_is_disposable_is_not_kept() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.home.write(".gitconfig", "[user]\nname = Ada\n");
        scene.home.write(".config/git/ignore", "*.tmp\n");
        scene.home.write(".state", "old");
        let flags = "--write ~/writable --write ~/.state";
        let script = "grep -q Ada .gitconfig; mkdir -p .cache .npm Library/Caches .app; : > .app/lock
            for file in .cache/a .npm/a Library/Caches/a .app/app.log writable/a .state; do echo x > $file; done";
        let said = run(&scene, flags, script);
        assert!(!said.contains("temporary home") && !fs::exists(scene.home.path(KEPT)).unwrap(), "{said}");

        assert!(run(&scene, flags, "echo '[core]' >> .gitconfig").contains("left ~/.gitconfig in"));
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn the_user_is_warned_early_and_files_are_kept_even_if_mcpwire_is_killed() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let mut probe = scene.start("--sandbox", &PYTHON);
        probe.can("write", "~/.notes");
        eventually("the warning", || {
            probe.can("place", "");
            probe.0.stderr().contains("has saved ~/.notes in its temporary home").then_some(())
        });
        probe.0.signal(Signal::KILL);
        eventually("the notice for the next run", || {
            let mut entries = fs::read_dir(scene.home.path(KEPT)).ok()?.flatten();
            entries.find(|entry| fs::read(entry.path()).is_ok_and(|text| !text.is_empty()))
        });
        assert_eq!(fs::read_to_string(kept_home(&scene).join(".notes")).unwrap(), "written");
        let earlier = "in an earlier run, the server (python3";
        assert!(run(&scene, "--sandbox", ":").contains(earlier));
        assert!(!run(&scene, "--sandbox", ":").contains(earlier));
    }
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn a_guests_files_are_kept_when_it_leaves() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let share = scene.share("--sandbox");
        let mut guest = scene.home.join(&share, &[]);
        guest.initialize(json!({}));
        let home = guest.text("env", json!({ "name": "HOME" }));
        guest.call("write_file", json!({ "path": format!("{home}/notes"), "content": "a guest's" }));
        let said = guest.finish().stderr;
        share.process.wait_for_stderr("left ~/notes in its temporary home");
        assert_eq!(fs::read_to_string(kept_home(&scene).join("notes")).unwrap(), "a guest's");
        assert!(!said.contains(KEPT), "{said}");
    }
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn a_limit_that_cuts_the_copy_short_is_named() {
    let deep = "d/".repeat(16);
    for machine in BOTH {
        for (script, limit) in [
            ("truncate -s 257M large".into(), "the limit for one home is 256 MiB"),
            (format!("mkdir -p {deep}; echo x > {deep}file"), "the limit of 16 levels"),
        ] {
            let scene = Scene::new(machine);
            let said = run(&scene, "--sandbox", &format!("echo x > small; {script}"));
            assert!(said.contains("the rest are lost") && said.contains(limit), "{said}");
            assert_eq!(listing(&kept_home(&scene))[1..], ["600 small"]);
        }

        let scene = Scene::new(machine);
        let earlier = scene.home.write(&format!("{KEPT}/home-earlier/large"), "");
        fs::File::create(earlier).unwrap().set_len(1 << 30).unwrap();
        let said = run(&scene, "--sandbox", "echo x > small");
        assert!(said.contains("Nothing was kept") && said.contains("its limit of 1024 MiB"), "{said}");
        assert!(kept_home(&scene).ends_with("home-earlier"));
    }
}
