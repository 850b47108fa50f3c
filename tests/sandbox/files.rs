//! Grants, mounts, our own files and the environment.

use std::fs;

use crate::scene::{Machine, NODE, PYTHON, SECRET, Scene, is_listed};

#[test]
#[ignore = "needs bubblewrap, Landlock, Node and Python"]
fn a_mount_shows_a_folder_and_never_its_real_name() {
    let scene = Scene::new(Machine::Bubblewrap);
    let flags = "--mount readable:/docs --mount ~/writable:/out:rw --mount server:/app";
    let mut probe = scene.start(flags, &[PYTHON[0], PYTHON[1], &scene.home.path("readable/note")]);
    assert_eq!(probe.can("place", ""), "/ /docs/note");
    assert_eq!(probe.can("read", "/docs/note"), "a note");
    probe.cannot("write", "/docs/note");
    probe.can("write", "/out/new");
    assert_eq!(scene.read("writable/new"), "written");

    let real = scene.home.path("");
    probe.cannot("list", &real);
    for file in ["self/mountinfo", "self/environ", "self/cmdline", "self/maps", "1/mountinfo", "1/cmdline"] {
        let text = probe.attempt("read", &format!("/proc/{file}")).unwrap_or_default();
        assert!(!text.contains(&real), "{file}: {text}");
    }
    scene.start(flags, &NODE).can("memory", "");
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn our_folders_stay_hidden_and_in_place_inside_a_grant() {
    let scene = Scene::new(Machine::Bubblewrap);
    let database = scene.home.path(".local/share/mcpwire/audit.db");
    let mut probe = scene.start(&format!("--write ~ --read readable --db {database}"), &PYTHON);
    assert_eq!(probe.can("read", "secret"), SECRET);
    probe.cannot("write", "readable/note");
    crate::support::eventually("the database", || fs::metadata(&database).ok());
    for folder in [".local/share/mcpwire", ".cache/mcpwire/packages"] {
        assert_eq!(probe.can("list", folder), "");
        probe.cannot("write", &format!("{folder}/planted"));
    }
    for folder in [".local", ".local/share", ".local/share/mcpwire", ".cache"] {
        probe.cannot("rename", folder);
    }
    probe.can("rename", "writable");
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn a_grant_that_holds_one_of_our_files_is_refused() {
    for machine in [Machine::Bubblewrap, Machine::Landlock] {
        let scene = Scene::new(machine);
        scene.home.write("readable/policy.toml", "sandbox = true");
        for own in [
            "--record readable/log.jsonl",
            "--db readable/x.db",
            "--policy readable/policy.toml",
            "--pin readable/pins",
            "--env MCP_WRAPPER_LOG_PATH=readable",
        ] {
            let finished = scene.run(&format!("--read readable {own}"), &["true"]);
            assert_eq!(finished.status.code(), Some(2), "{own}: {}", finished.stderr);
            assert!(finished.stderr.contains("keeps private"), "{}", finished.stderr);
        }
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn only_named_variables_pass_and_no_process_list_shows_them() {
    for machine in [Machine::Bubblewrap, Machine::Landlock] {
        let scene = Scene::new(machine);
        let value = scene.home.path("a-value");
        scene.home.write("keys.env", format!("\u{feff}# keys\r\nFROM_FILE={value}\r\n"));
        let mut command =
            scene.command(&format!("--sandbox --env-file keys.env --env TYPED={value} --env OURS"), &PYTHON);
        let kept: Vec<_> = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
            .collect();
        command.env_clear().envs(kept).env("OURS", &value).env("LANG", "C.UTF-8");
        let mut probe = crate::scene::Probe(crate::support::Running::start(command));
        assert_eq!(probe.can("env", ""), "FROM_FILE HOME LANG OURS PATH TMPDIR TYPED");
        for name in ["FROM_FILE", "TYPED", "OURS"] {
            assert_eq!(probe.can("env", name), value);
        }
        assert!(!is_listed(&value));
        probe.0.wait_for_stderr("withholds API_TOKEN");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn explaining_prints_the_plan_and_starts_nothing() {
    let scene = Scene::new(Machine::Bubblewrap);
    let flags =
        "--sandbox-explain --write writable --mount readable:/docs --net example.com:443 --env API_TOKEN";
    let finished = scene.run(flags, &["touch", "writable/started", "secret"]);
    let (writable, secret) = (scene.home.path("writable"), scene.home.path("secret"));
    for expected in
        ["bubblewrap", &writable, "/docs", "example.com:443", "API_TOKEN", &format!("--read {secret}")]
    {
        assert!(finished.stdout.contains(expected), "no {expected} in:\n{}", finished.stdout);
    }
    assert!(finished.status.success() && !finished.stdout.contains(SECRET));
    assert!(!fs::exists(scene.home.path("writable/started")).unwrap());
}

#[test]
fn a_mistaken_flag_is_a_usage_error_that_names_it() {
    let scene = Scene::new(Machine::Bubblewrap);
    for flags in [
        "--mount readable",
        "--net https://example.com",
        "--net all,example.com",
        "--env UNSET",
        "--env-file none",
    ] {
        let finished = scene.run(flags, &["true"]);
        assert_eq!(finished.status.code(), Some(2), "{flags}");
        assert!(finished.stderr.contains(flags.split(' ').next().unwrap()), "{}", finished.stderr);
    }
}
