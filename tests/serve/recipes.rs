//! The recipes of the manual, with its own share files, against the reference servers in their sandboxes.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lasting::{Guest, Host, assert_has};
use crate::support::{Home, Running};

const MANUAL: &str = include_str!("../../docs/reference/serving.md");

/// A host with the manual's file of this name, on a private DHT.
struct Recipe {
    host: Host,
    _node: Running,
}

impl Recipe {
    fn new(name: &str) -> Self {
        let start = MANUAL.find(&format!("name = \"{name}\"")).unwrap();
        let (home, text) = (Home::new(), MANUAL[start..].split("```").next().unwrap());
        let (node, bootstrap) = home.node();
        let file = home.write(&format!("{name}.toml"), format!("bootstrap = '{bootstrap}'\n{text}"));
        ["data", "docs", "code/app"].iter().for_each(|folder| fs::create_dir_all(home.path(folder)).unwrap());
        Self { host: Host { home, file }, _node: node }
    }

    /// Returns once each of `servers` has been fetched and tried.
    fn serve(&self, servers: &[&str]) -> Running {
        let mut command = self.host.home.command(&["serve", &self.host.file, "--json"]);
        // Downloads are kept from test to test.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("guides");
        command
            .env_remove("MCPWIRE_BOOTSTRAP")
            .env("npm_config_cache", cache.join("npm"))
            .env("XDG_CACHE_HOME", cache);
        let served = Running::start(command);
        servers.iter().for_each(|server| served.wait_for_stderr(&format!("Server `{server}` is ready")));
        served
    }

    fn invite(&self, name: &str, flags: &[&str]) -> Guest {
        let guest = self.host.invite(name, flags);
        assert!(!guest.printed.to_string().contains("--peer-address"), "the DHT is to lead to the host");
        guest
    }
}

fn query(text: &str) -> Value {
    json!({ "query": text })
}

#[test]
#[ignore = "needs uv, a sandbox and the reference servers"]
fn a_contractor_reads_a_database_and_is_revoked_while_colleagues_stay() {
    let recipe = Recipe::new("acme");
    let served = recipe.serve(&["db"]);
    let [ann, bob] = ["ann", "bob"].map(|name| recipe.invite(name, &["--for", "forever"]));
    let contractor = recipe.invite("contractor", &["--role", "analyst", "--for", "7d"]);
    let [mut hers, mut his, mut theirs] = [&ann, &bob, &contractor].map(|guest| guest.join("db"));
    hers.text("create_table", query("CREATE TABLE people (name, dob)"));
    his.text("write_query", query("INSERT INTO people VALUES ('Kim', '1990-01-31')"));

    let all = query("SELECT * FROM people");
    assert_eq!(theirs.text("read_query", all.clone()), "[{'name': 'Kim', 'dob': '[REDACTED_BY_MCPWIRE]'}]");
    assert_has(&theirs.refusal("write_query", query("DELETE FROM people")), "not allowed");
    assert_eq!(recipe.host.listed("contractor")["calls_left"], 4999);

    recipe.host.succeeds("revoke", &["contractor"]);
    assert_has(&contractor.refusal(&contractor.arguments("db")), "revoked");
    [&mut hers, &mut his]
        .into_iter()
        .for_each(|client| assert_has(&client.text("read_query", all.clone()), "1990"));
    served.signal(Signal::TERM);
    served.wait();
    let replayed = recipe.host.home.run(&["replay"]).stdout;
    for (guest, deed) in [("ann", "CREATE TABLE"), ("bob", "INSERT"), ("contractor", "DELETE")] {
        assert!(replayed.lines().any(|line| line.contains(guest) && line.contains(deed)), "{replayed}");
    }
}

#[test]
#[ignore = "needs Node, uv, git, a sandbox and the reference servers"]
fn one_ticket_reaches_a_repository_through_two_servers() {
    let recipe = Recipe::new("pair");
    let (home, repository) = (&recipe.host.home, recipe.host.home.path("code/app"));
    let source = home.write("code/app/main.py", "print('hello')\n");
    assert!(Command::new("git").args(["init", "--quiet", &repository]).status().unwrap().success());
    let _served = recipe.serve(&["git", "files"]);
    let sam = recipe.invite("sam", &["--for", "4h"]);

    let (mut git, mut files) = (sam.join("git"), sam.join("files"));
    assert_eq!(files.text("read_text_file", json!({ "path": source })), "print('hello')\n");
    git.text("git_add", json!({ "repo_path": repository, "files": ["main.py"] }));
    assert_has(&git.text("git_status", json!({ "repo_path": repository })), "new file:   main.py");
    // There is no terminal here, so nobody approves.
    assert_has(&files.refusal("write_file", json!({ "path": source, "content": "" })), "denied");
    assert_eq!(fs::read_to_string(source).unwrap(), "print('hello')\n");
}

#[test]
#[ignore = "needs Node, a sandbox and the reference servers"]
fn a_laptop_keeps_its_home_servers_across_a_restart() {
    let recipe = Recipe::new("home");
    let note = recipe.host.home.write("docs/note.txt", "buy milk");
    let served = recipe.serve(&["notes", "memory"]);
    let laptop = recipe.invite("laptop", &["--for", "forever"]);
    let (mut notes, mut memory) = (laptop.join("notes"), laptop.join("memory"));
    let entity = json!({ "name": "Kim", "entityType": "person", "observations": ["likes tea"] });
    memory.text("create_entities", json!({ "entities": [entity] }));

    served.signal(Signal::TERM);
    served.wait();
    let _served = recipe.serve(&["notes", "memory"]);
    assert_eq!(notes.text("read_text_file", json!({ "path": note })), "buy milk");
    assert_has(&memory.text("read_graph", json!({})), "likes tea");
}
