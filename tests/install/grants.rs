//! The grants that are proposed for a sandbox. `tests/sandbox` starts servers with them.

use std::fs;

use serde_json::{Value, json};

use crate::{CURSOR, Home};

#[test]
fn grants_are_proposed_from_arguments_and_variables() {
    let home = Home::with("data/notes.db", "");
    for file in [
        "docs/a",
        "keys/ca.crt",
        "code/server.js",
        "serve/a",
        "project/.env",
        "code/notes/a",
        "code/state/a",
        "code/app/__main__.py",
        "code/build/a",
    ] {
        home.write(file, "");
    }
    let at = |name: &str| home.path(name).display().to_string();
    let proposed = |entry: Value, controls: &str| {
        home.write(CURSOR, json!({ "mcpServers": { "s": entry } }).to_string());
        let said = home.ok(&format!("install --wrap-all --client cursor --dry-run -- --sandbox {controls}"));
        let grants = said.lines().filter_map(|line| Some(line.strip_prefix("  --")?.split_once("  (")?.0));
        let skipped = said.lines().filter_map(|line| line.strip_prefix("Skipped 's': "));
        grants.chain(skipped).collect::<Vec<_>>().join("; ").replace(&at(""), "HOME/")
    };
    let run = |arguments: &[&str]| json!({ "command": "node", "args": arguments });
    let with = |variables: Value| json!({ "command": "s", "env": variables });
    let in_code = |arguments: &[&str]| json!({ "command": "s", "args": arguments, "cwd": at("code") });
    let list = |paths: [String; 2]| paths.join(if cfg!(windows) { ";" } else { ":" });
    for (entry, controls, expected) in [
        (in_code(&["notes", "--data-dir", "state"]), "", "write notes; write state"),
        (in_code(&["run", "build", "app", "--profile", "state", "notes"]), "", "write notes"),
        (
            with(json!({ "ALLOWED_DIRS": list([at("docs"), at("data")]) })),
            "",
            "write HOME/docs; write HOME/data",
        ),
        (
            run(&[&format!("root={}", at("docs")), &format!("db={}", at("data/new.db"))]),
            "",
            "write HOME/docs; write HOME/data",
        ),
        (
            run(&["--config", &json!({ "dir": at("docs"), "more": [{ "path": at("data") }] }).to_string()]),
            "",
            "write HOME/docs; write HOME/data",
        ),
        (run(&[&format!("PATH={}", at("docs")), &format!("DIR={} server", at("data/a"))]), "--net none", ""),
        (with(json!({ "REDIS_ADDR": "127.0.0.1:6380" })), "", "net 127.0.0.1:6380"),
        (run(&["host=127.0.0.1 port=5433 dbname=x"]), "", "net 127.0.0.1:5433"),
        (with(json!({ "DSN": "host=localhost dbname=x", "PORT": "80" })), "", "net localhost:5432"),
        (with(json!({ "DB": "Server=localhost;Port=3307;User Id=me" })), "", "net localhost:3307"),
        (
            run(&[r#"{"a":{"host":"localhost","port":1},"b":{"host":"localhost","port":2}}"#]),
            "",
            "net localhost:1; net localhost:2",
        ),
        (
            run(&[&at("code/server.js"), "serve", &at("docs"), "~/keys/ca.crt"]),
            "",
            "write HOME/docs; read ~/keys/ca.crt",
        ),
        (run(&["${userHome}/docs"]), "--read-only", "read '${userHome}/docs'"),
        (run(&["--db=${workspaceFolder}/data/new.db"]), "", "write '${workspaceFolder}/data'"),
        (run(&[&at("docs"), "http://127.0.0.1:81/x"]), "--read keys --net none", ""),
        (run(&["~"]), "", "write ~; hide HOME/.cursor/mcp.json"),
        (with(json!({ "PWD": at(""), "OLDPWD": "~", "OUT": at("docs") })), "", "write HOME/docs"),
        (with(json!({ "PWD": at("docs") })), "", "write HOME/docs"),
        (with(json!({ "URL": format!("sqlite:///{}", at("data/notes.db")) })), "", "write HOME/data"),
        (with(json!({ "DATABASE_URL": "postgres://me:pw@localhost/app" })), "", "net localhost:5432"),
        (with(json!({ "API_KEY": "${input:key}", "OUT": at("docs") })), "", "write HOME/docs; net all"),
        (
            json!({ "command": "s", "args": ["./project"], "envFile": "project/.env" }),
            "",
            "write ./project; hide HOME/project/.env",
        ),
        (json!({ "command": "uvx", "args": ["mcp-server-fetch"] }), "", "net all"),
        (json!({ "command": "uvx", "args": ["mcp-server-time==1.0"] }), "", ""),
    ] {
        assert_eq!(proposed(entry.clone(), controls), expected, "{entry}");
    }
    for (entry, reason) in [
        (json!({ "command": "docker", "args": ["run", "-i", "x"] }), "container"),
        (json!({ "command": "npx", "args": ["@playwright/mcp@latest"] }), "browser"),
        (json!({ "command": "uvx", "args": ["mcp-server-git"] }), "names no folder"),
        (json!({ "command": "s", "disabled": true }), "turned off"),
        (run(&["--db", "~/test.db"]), "a folder of its own"),
        (with(json!({ "ROOTS": "~/docs, ~" })), "its ROOTS would open all of"),
        (with(json!({ "XDG_CONFIG_HOME": at(".config") })), "would open all of HOME/.config"),
        (with(json!({ "ROOTS": list([at("docs"), at("")]) })), "its ROOTS would open all of"),
        (in_code(&["--data-dir", "new"]), "make it first"),
        (run(&["${input:folder}"]), "only the client"),
    ] {
        assert!(proposed(entry.clone(), "").contains(reason), "{entry}");
    }
}

#[test]
fn with_nobody_to_ask_no_server_is_started_and_nothing_is_changed() {
    let text = r#"{"mcpServers": {"s": {"command": "/usr/bin/touch", "args": ["started"]}}}"#;
    let home = Home::with(CURSOR, text);
    home.fails("install --wrap-all --client cursor -- --sandbox", 2, "--yes");
    assert_eq!(home.read(CURSOR), text);
    assert!(!home.path("started").exists());
}

#[test]
fn new_flags_for_a_sandbox_do_not_widen_it_and_what_they_replace_is_named() {
    let home = Home::with(CURSOR, r#"{"mcpServers": {"files": {"command": "server", "args": ["~/docs"]}}}"#);
    fs::create_dir(home.path("docs")).unwrap();
    let install = "install --wrap files --client cursor --force";
    home.ok(&format!("{install} --no-check -- --read ~/docs --hide .env --net a.example --deny exit"));
    let change = |flags: &str| home.ok(&format!("{install} --dry-run -- {flags}"));

    let said = change("--net b.example --hide *.pem");
    assert!(
        said.contains("--read ~/docs  (as before)") && said.contains("--hide .env  (as before)"),
        "{said}"
    );
    assert!(
        !said.contains("--write") && said.contains("no longer has: --net a.example --deny exit\n"),
        "{said}"
    );
    let said = change("--write ~/docs");
    assert!(
        said.contains("--net a.example  (as before)") && said.contains("--hide .env  (as before)"),
        "{said}"
    );
    assert!(change("--deny=exit").contains("no longer has: --read ~/docs --hide .env --net a.example\n"));
}
