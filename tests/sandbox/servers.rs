//! One `install` confines a config of real servers, and each then does real work that lasts.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::scene::{KEPT, Machine, NOBODY, Scene};
use crate::support::{Running, eventually};

const CONFIG: &str = ".cursor/mcp.json";
const MEMORY: &str = "@modelcontextprotocol/server-memory@2026.8.31";

/// A database of this test's own, on loopback. Postgres refuses to run as root.
struct Postgres {
    process: Child,
    port: u16,
    _folder: tempfile::TempDir,
}

impl Postgres {
    fn start() -> Self {
        let versions = fs::read_dir("/usr/lib/postgresql").unwrap().map(|version| version.unwrap().path());
        let programs =
            versions.map(|version| version.join("bin")).find(|bin| bin.join("initdb").exists()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        let command = |name| {
            let mut command = Command::new(programs.join(name));
            command.uid(NOBODY).gid(NOBODY).current_dir(&folder).args(["-D", "data"]).stdout(Stdio::null());
            command
        };
        assert!(
            command("initdb")
                .args(["--auth=trust", "--username=me", "--no-sync"])
                .status()
                .unwrap()
                .success()
        );
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = command("postgres");
        server.args(["-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]).stderr(Stdio::null());
        let postgres = Self { process: server.spawn().unwrap(), port, _folder: folder };
        eventually("Postgres", || TcpStream::connect(("127.0.0.1", port)).ok());
        postgres
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::INT);
        let _ = self.process.wait();
    }
}

/// Starts an entry as a client does. Once it is wrapped, the client may have a bare `PATH`.
fn session(scene: &Scene, name: &str) -> Running {
    let entry = serde_json::from_str::<Value>(&scene.read(CONFIG)).unwrap()["mcpServers"][name].take();
    let mut command = scene.home.program(entry["command"].as_str().unwrap());
    if entry["args"][0] == "wrap" {
        command.env_clear().env("HOME", scene.home.path("")).env("PATH", "/usr/bin:/bin").current_dir("/");
    }
    command.args(entry["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    command.envs(
        entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap())),
    );
    let mut client = Running::start(command);
    client.initialize(json!({}));
    client
}

/// Makes the calls in a session of their own, and gives the last result.
#[track_caller]
fn work(scene: &Scene, name: &str, calls: Value) -> String {
    let (mut client, mut last) = (session(scene, name), Value::Null);
    for call in calls.as_array().unwrap() {
        last = client.call(call[0].as_str().unwrap(), call[1].clone());
        assert!(
            last["result"].is_object() && last["result"]["isError"] != true,
            "{name}: {last}\n{}",
            client.stderr()
        );
    }
    let said = client.finish().stderr;
    assert!(!said.contains("temporary home"), "{name}: {said}");
    last["result"].to_string()
}

fn serve_page() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/page", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nthe page").unwrap();
        }
    });
    url
}

#[test]
#[ignore = "needs bubblewrap, git, Postgres, root, npx, uvx and their registries"]
fn one_command_leaves_every_real_server_working_and_confined() {
    let (scene, postgres) = (Scene::new(Machine::Bubblewrap), Postgres::start());
    let (files, repo, file) =
        (scene.home.path("writable"), scene.home.path("repo"), scene.home.path("writable/new"));
    scene.home.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
    scene.home.write("repo/a.txt", "a");
    scene.prepare("git", &["init", "--quiet", "repo"]);
    fs::create_dir(scene.home.path("data")).unwrap();
    let npx = |arguments: &[&str]| json!({ "command": "npx", "args": ([&["-y"], arguments].concat()) });
    let uvx = |arguments: &[&str]| json!({ "command": "uvx", "args": ([&["--with", "mcp<2"], arguments].concat()) });
    let url = |scheme, host| format!("{scheme}://me@{host}:{}/postgres", postgres.port);
    let mut alchemy = uvx(&["--with", "psycopg2-binary", "mcp-alchemy"]);
    alchemy["env"] = json!({ "DB_URL": url("postgresql+psycopg2", "127.0.0.1") });
    let servers = json!({
        "files": npx(&["@modelcontextprotocol/server-filesystem@2026.8.31", &files]),
        "git": uvx(&["mcp-server-git", "--repository", &repo]),
        "memory": npx(&[MEMORY]),
        "sqlite": uvx(&["mcp-server-sqlite", "--db-path", &scene.home.path("data/notes.db")]),
        "fetch": uvx(&["mcp-server-fetch", "--allow-private-ips"]),
        "everything": npx(&["@modelcontextprotocol/server-everything@2026.8.31"]),
        "postgres": npx(&["@modelcontextprotocol/server-postgres@0.6.2", &url("postgresql", "localhost")]),
        "alchemy": alchemy,
        "container": { "command": "docker", "args": ["run", "-i", "--rm", "mcp/time"] },
    });
    let before = json!({ "mcpServers": servers }).to_string();
    scene.home.write(CONFIG, &before);
    let remember = |name| json!([["create_entities", { "entities": [{ "name": name, "entityType": "t", "observations": [] }] }]]);
    work(&scene, "memory", remember("from before"));

    let install = ["install", "--wrap-all", "--client", "cursor", "--yes", "--", "--sandbox"];
    let said = String::from_utf8(scene.home.command(&install).output().unwrap().stderr).unwrap();
    assert!(said.matches("Wrapped '").count() == 8 && said.contains("Skipped 'container'"), "{said}");

    let sql = |tool, query| json!([tool, { "query": query }]);
    work(&scene, "files", json!([["write_file", { "path": file, "content": "kept" }]]));
    work(
        &scene,
        "git",
        json!([["git_add", { "repo_path": repo, "files": ["a.txt"] }], ["git_commit", { "repo_path": repo, "message": "kept" }]]),
    );
    work(&scene, "memory", remember("kept"));
    work(
        &scene,
        "sqlite",
        json!([
            sql("create_table", "create table t (a)"),
            sql("write_query", "insert into t values ('kept')")
        ]),
    );
    work(&scene, "alchemy", json!([sql("execute_query", "create table t as select 'kept' as a")]));
    for (name, call, expected) in [
        ("files", json!(["read_text_file", { "path": file }]), &["kept"][..]),
        ("git", json!(["git_log", { "repo_path": repo }]), &["kept", "Ada"]),
        ("memory", json!(["read_graph", {}]), &["kept", "from before"]),
        ("sqlite", sql("read_query", "select * from t"), &["kept"]),
        ("postgres", json!(["query", { "sql": "select * from t" }]), &["kept"]),
        ("fetch", json!(["fetch", { "url": serve_page() }]), &["the page"]),
        ("everything", json!(["get-sum", { "a": 20, "b": 22 }]), &["42"]),
    ] {
        let result = work(&scene, name, json!([call]));
        assert!(expected.iter().all(|text| result.contains(text)), "{name}: {result}");
    }

    let mut everything = session(&scene, "everything");
    let variables = everything.text("get-env", json!({}));
    assert!(variables.contains("/run/mcpwire/home"), "{variables}");
    everything.finish();
    assert!(!fs::exists(scene.home.path(KEPT)).unwrap());
    let sessions = scene.home.run(&["sessions"]).stdout;
    assert!(["files", "git", "alchemy"].iter().all(|name| sessions.contains(name)), "{sessions}");

    let undone = scene.home.run(&["uninstall", "--all", "--client", "cursor"]);
    assert!(undone.stderr.contains("set MEMORY_FILE_PATH="), "{}", undone.stderr);
    assert_eq!(scene.read(CONFIG), before);
}
