//! The grants that are proposed for a sandbox. `tests/sandbox` starts servers with them.

use std::fs;

use serde_json::{Value, json};

use crate::{CURSOR, Home};

#[test]
fn grants_are_proposed_from_arguments_and_variables() {
    let home = Home::with("data/notes.db", "");
    for file in ["docs/a", "keys/ca.crt", "code/server.js", "serve/a", "project/.env"] {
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
    for (entry, controls, expected) in [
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
