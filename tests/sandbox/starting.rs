//! Servers start without fiddling, or not at all.

use std::{env, fs};

use rustix::process::Signal;
use serde_json::json;

use crate::scene::{BOTH, KEPT, Machine, PYTHON, Probe, Scene};
use crate::support::Running;

#[test]
#[ignore = "needs Landlock"]
fn what_cannot_be_enforced_is_refused_with_the_cure() {
    for (machine, flags) in [
        (Machine::Landlock, "--mount readable:/docs"),
        (Machine::Landlock, "--net example.com"),
        (Machine::Neither, "--sandbox"),
    ] {
        let scene = Scene::new(machine);
        let finished = scene.run(&format!("--write writable {flags}"), &["touch", "writable/started"]);
        assert_eq!(finished.status.code(), Some(1), "{flags}");
        assert!(finished.stderr.contains("RTM_NEWADDR") && finished.stderr.contains("user namespaces"));
        assert!(!fs::exists(scene.home.path("writable/started")).unwrap());
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_bwrap_that_the_server_could_have_written_is_not_run() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.script("tools/bwrap", &format!(": > {}", scene.home.path("ran")));
    assert!(scene.run("--write tools", &["true"]).status.success());
    assert!(!fs::exists(scene.home.path("ran")).unwrap());
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn the_server_gets_our_signal_and_we_get_its_status() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let lines = "trap 'exit 7' TERM; echo ready >&2; while :; do sleep 1 & wait; done";
        let Probe(running) = scene.start("--sandbox", &["sh", "-c", lines]);
        running.wait_for_stderr("ready\n");
        running.signal(Signal::TERM);
        assert_eq!(running.wait().status.code(), Some(7), "{machine:?}");
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock, Node and Python"]
fn a_script_brings_its_code_and_nothing_else_from_its_folder() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.home.write("server/.env", "KEY=1");
        scene.home.write("server/taxes.pdf", "");
        scene.home.write("server/main.py", "import probe");
        scene.home.write("server/package.json", r#"{"type": "module", "main": "dist/main.js"}"#);
        scene.home.write("server/dist/main.js", "import 'library'; import '../probe.mjs';");
        scene.home.write("server/node_modules/library/index.js", "");
        scene.home.write("server/space/app.py", "import probe");
        let mut in_folder = scene.command("--sandbox", &["python3", "-m", "space.app"]);
        in_folder.current_dir(scene.home.path("server"));
        Probe(Running::start(in_folder)).cannot("read", ".env");
        for server in
            [&["python3", "-u", "server/main.py"][..], &["node", "server/dist/main.js"], &["node", "server"]]
        {
            let mut probe = scene.start("--sandbox", server);
            for file in ["server/.env", "server/taxes.pdf", "secret"] {
                probe.cannot("read", file);
            }
        }
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock and Python"]
fn a_virtualenv_in_the_home_folder_works_directly_and_behind_a_shim() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        scene.prepare("/usr/bin/python3", &["-m", "venv", "--without-pip", ".pyenv/versions/one"]);
        let library =
            fs::read_dir(scene.home.path(".pyenv/versions/one/lib")).unwrap().next().unwrap().unwrap();
        fs::copy(scene.home.path(PYTHON[1]), library.path().join("site-packages/installed.py")).unwrap();
        let programs = scene.home.path(".pyenv/versions/one/bin");
        scene.script(".pyenv/bin/pyenv", &format!("[ $1 = which ] && echo {programs}/$2"));
        scene.script(".pyenv/shims/python", "exit 1");
        for python in [format!("{programs}/python"), "python".into()] {
            scene.start("--sandbox", &[&python, "-m", "installed"]).cannot("read", "secret");
        }
        scene.prepare("ln", &["-s", ".pyenv/versions/one", ".venv"]);
        scene.start("--sandbox", &["uv", "run", "-m", "installed"]).cannot("read", "secret");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_servers_own_files_cannot_have_more_opened_or_run_for_it() {
    let scene = Scene::new(Machine::Bubblewrap);
    let (secret, ran) = (scene.home.path("secret"), scene.home.path("ran"));
    scene.script("pyenv/bin/pyenv", &format!(": > {ran}"));
    let shim = scene.script("pyenv/shims/python", "");
    scene.home.write("app/pyvenv.cfg", "home = ../writable");
    scene.home.write("app/package.json", "{}");
    scene.prepare("ln", &["-s", &secret, "writable/python3"]);
    scene.prepare("ln", &["-s", &secret, "app/lib"]);
    for interpreter in [secret.clone(), shim, format!("/usr/bin/env -S -u {secret} sh")] {
        let program = scene.home.write("app/bin/server.js", format!("#!{interpreter}\n"));
        let plan = scene.run("--sandbox-explain", &[&program]).stdout;
        assert!(plan.contains(&program) && !plan.contains(&secret), "{plan}");
    }
    assert!(!fs::exists(ran).unwrap());
}

#[test]
#[ignore = "needs bubblewrap, Node and Python"]
fn a_data_file_is_never_taken_for_the_script() {
    let scene = Scene::new(Machine::Bubblewrap);
    let secret = scene.home.path("secret");
    scene.home.write("run", "");
    for start in
        [["bash", "-e", "run"], ["python3", "-u", "run"], ["python3", "-um", "x"], ["node", "-e", "0"]]
    {
        let plan = scene.run("--sandbox-explain", &[&start[..], &[&secret]].concat()).stdout;
        assert!(plan.contains(start[0]) && !plan.contains(&format!("{secret} (")), "{plan}");
    }
    let settings = scene.home.write("other/settings.py", "");
    for data in [&["-r", &secret][..], &[&settings]] {
        let plan =
            scene.run("--sandbox-explain", &[&["python3", "-X", "utf8", "-u", "run"], data].concat()).stdout;
        let opens = |path: &str| plan.contains(&format!("{path} (the server's code)"));
        assert!(opens("run") && !opens(&secret) && !opens(&settings), "{plan}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_policy_with_an_empty_list_of_grants_is_a_sandbox() {
    let scene = Scene::new(Machine::Bubblewrap);
    scene.home.write("policy.toml", "net = []");
    scene.start("--policy policy.toml", &PYTHON).cannot("read", "secret");
}

#[test]
#[ignore = "needs bubblewrap and Landlock"]
fn an_argument_that_was_not_granted_is_named_with_its_flag() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let finished = scene.run("--sandbox", &["cat", "secret"]);
        assert!(!finished.status.success());
        assert!(
            finished.stderr.contains(&format!("--read {}", scene.home.path("secret"))),
            "{}",
            finished.stderr
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn each_guest_of_a_share_gets_a_sandbox_of_its_own() {
    let scene = Scene::new(Machine::Bubblewrap);
    let share = scene.home.share(&["--transport", "tcp", "--mount", "readable:/docs"]);
    let mut guests = [(); 2].map(|()| scene.home.join(&share, &[]));
    for guest in &mut guests {
        guest.initialize(json!({}));
        assert_eq!(guest.text("read_file", json!({ "path": "/docs/note" })), "a note");
        for closed in [&scene.home.path("secret"), "/tmp/left"] {
            assert_eq!(guest.call("read_file", json!({ "path": closed }))["result"]["isError"], true);
        }
        assert_eq!(guest.text("write_file", json!({ "path": "/tmp/left", "content": "x" })), "written");
    }
}

/// With the package managers that CI installed within reach.
fn start_package(scene: &Scene, flags: &str, server: &[&str]) -> Running {
    let mut command = scene.command(flags, server);
    command.env("PATH", format!("{}:{}", scene.home.path("tools"), env::var("PATH").unwrap()));
    let mut running = Running::start(command);
    let greeting = running.initialize(json!({}));
    assert!(greeting.get("result").is_some(), "{greeting}\n{}", running.stderr());
    running
}

#[test]
#[ignore = "needs bubblewrap, Landlock, npx and the npm registry"]
fn the_filesystem_server_starts_through_npx_from_an_empty_cache() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let (note, secret) = (scene.home.path("readable/note"), scene.home.path("secret"));
        // The server is told that it may serve the whole home, so only the sandbox stands in its way.
        let server = ["npx", "-y", "@modelcontextprotocol/server-filesystem", &scene.home.path("")];
        for _ in 0..2 {
            let mut running = start_package(&scene, "--read readable", &server);
            assert_eq!(running.text("read_text_file", json!({ "path": note })), "a note");
            assert_eq!(running.call("read_text_file", json!({ "path": secret }))["result"]["isError"], true);
            let cached = fs::read_dir(scene.home.path(".cache/mcpwire/packages")).unwrap().flatten();
            let planted = cached.map(|entry| entry.path()).find(|path| path.is_dir()).unwrap().join(".npmrc");
            running.call("write_file", json!({ "path": planted, "content": "x" }));
            assert!(!planted.exists());
            // From here on, only the cache can serve.
            scene.script("tools/npm", "exit 1");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock, uvx and PyPI"]
fn the_sqlite_server_starts_through_uvx_from_an_empty_cache() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let server = ["uvx", "--with", "mcp<2", "mcp-server-sqlite", "--db-path", "writable/notes.db"];
        let mut running = start_package(&scene, "--write writable", &server);
        running.call("create_table", json!({ "query": "CREATE TABLE notes (text)" }));
        running.finish();
        let database = rusqlite::Connection::open(scene.home.path("writable/notes.db")).unwrap();
        assert!(database.table_exists(None, "notes").unwrap());
    }
}

#[test]
#[ignore = "needs bubblewrap, Landlock, npx, uvx and their registries"]
fn real_servers_find_the_grants_behind_a_tilde() {
    for machine in BOTH {
        let scene = Scene::new(machine);
        let server = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "~/readable"];
        let mut files = start_package(&scene, "--read ~/readable", &server);
        for path in ["~/readable/note", &scene.home.path("readable/note")] {
            assert_eq!(files.text("read_text_file", json!({ "path": path })), "a note");
        }

        let server = ["uvx", "--with", "mcp<2", "mcp-server-sqlite", "--db-path", "~/writable/notes.db"];
        let mut first = start_package(&scene, "--write ~/writable", &server);
        first.call("create_table", json!({ "query": "CREATE TABLE notes (text)" }));
        let first = first.finish().stderr;
        let mut second = start_package(&scene, "--write ~/writable", &server);
        assert!(second.text("list_tables", json!({})).contains("notes"));

        // Neither the package managers nor the servers leave anything that is worth a notice.
        for said in [first, files.finish().stderr, second.finish().stderr] {
            assert!(!said.contains("temporary home"), "{said}");
        }
        assert!(!fs::exists(scene.home.path(KEPT)).unwrap());
    }
}
