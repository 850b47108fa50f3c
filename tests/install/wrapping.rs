//! Putting a client's servers behind `wrap`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::{CODEX, CURSOR, Home, MCPWIRE, SERVERS_JSON, SERVERS_TOML, as_saved};

#[test]
fn wrapped_servers_keep_their_settings_and_unwrap_in_any_order() {
    for (client, file, section, text) in
        [("cursor", CURSOR, "mcpServers", SERVERS_JSON), ("codex", CODEX, "mcp_servers", SERVERS_TOML)]
    {
        for (text, order) in as_saved(text).iter().zip([[0, 1, 2], [2, 1, 0], [1, 0, 2], [1, 2, 0]]) {
            let home = Home::with(file, text);
            let mut expected = home.parsed(file);
            let said = home.ok(&format!("install --wrap-all --client {client} -- --redact-secrets"));
            assert!(said.contains("Skipped 'remote'"), "{said}");
            let names = ["files", "tall", "bare"];
            for name in names {
                let entry = &mut expected[section][name];
                let mut arguments =
                    ["wrap", "--name", name, "--redact-secrets", "--"].map(Value::from).to_vec();
                arguments.push(entry["command"].take());
                arguments.extend(entry["args"].as_array().cloned().unwrap_or_default());
                (entry["command"], entry["args"]) = (MCPWIRE.into(), arguments.into());
            }
            assert_eq!(home.parsed(file), expected);
            for index in order {
                home.ok(&format!("uninstall {} --client {client}", names[index]));
            }
            assert_eq!(&home.read(file), text);
        }
    }
}

#[test]
fn controls_that_could_never_work_are_not_installed() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    for (controls, cure) in [
        ("--policy missing.toml", "missing.toml"),
        ("--max-message 1", "1KiB"),
        ("--redact-skip emale", "email"),
        ("--pin pins.json --pin-update", "every later change"),
        ("--pin pins.json", "one server's tools"),
    ] {
        home.fails(&format!("install --wrap-all --client cursor -- {controls}"), 2, cure);
    }
    assert_eq!(home.read(CURSOR), SERVERS_JSON);
}

#[test]
fn controls_are_checked_given_absolute_paths_and_replaced_only_by_force() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    home.fails("install --wrap bare --client cursor -- --redact-secretz", 2, "--redact-secretz");
    home.fails("install --wrap bare --client cursor -- read-only", 2, "not a flag");
    home.ok("install --wrap bare --client cursor -- --redact-secrets");
    home.fails("install --wrap bare --client cursor", 1, "wrapped already");
    home.ok("install --wrap bare --client cursor --force -- --record calls.wirelog");
    let expected =
        json!(["wrap", "--name", "bare", "--record", home.path("calls.wirelog"), "--", "/opt/bare"]);
    assert_eq!(home.parsed(CURSOR)["mcpServers"]["bare"]["args"], expected);
    home.ok("uninstall bare --client cursor");
    assert_eq!(home.read(CURSOR), SERVERS_JSON);
}

#[test]
fn a_sandboxed_server_is_passed_the_variables_of_its_entry() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    home.ok("install --wrap tall --client cursor --no-check -- --sandbox");
    let expected =
        json!(["wrap", "--name", "tall", "--sandbox", "--env", "KEY", "--", "uvx", "--db", "café.db"]);
    assert_eq!(home.parsed(CURSOR)["mcpServers"]["tall"]["args"], expected);
}

#[test]
fn every_kind_of_variable_and_the_database_are_written_into_the_entry() {
    let codex = "[mcp_servers.s]\ncommand = 's'\nenv_vars = ['A', { name = 'B', source = 'local' }]\n";
    let entry = json!({ "command": "s", "envFile": "${workspaceFolder}/.env", "env": { "A": null, "B": 1 } });
    let vscode = json!({ "servers": { "s": entry } }).to_string();
    for (client, file, text, section, passed) in [
        ("codex", "c.toml", codex, "mcp_servers", ["--env-optional", "A", "--env-optional", "B"]),
        ("vscode", "c.json", &vscode, "servers", ["--env-file", "${workspaceFolder}/.env", "--env", "B"]),
    ] {
        let home = Home::with(file, text);
        let mut install = home
            .command(&format!("install --wrap s --client {client} --config {file} --no-check -- --sandbox"));
        assert!(install.env("MCPWIRE_DB", "my.db").output().unwrap().status.success());
        let database = home.path("my.db");
        let start = ["wrap", "--name", "s", "--sandbox", "--db", database.to_str().unwrap()];
        assert_eq!(
            home.parsed(file)[section]["s"]["args"],
            json!([&start[..], &passed, &["--", "s"]].concat())
        );
    }
}

#[test]
fn a_client_with_a_bare_path_finds_the_program_and_its_interpreter() {
    let home = Home::with(CURSOR, r#"{"mcpServers": {"s": {"command": "runner"}}}"#);
    home.write("runner.source", "#!/usr/bin/env own-shell\necho started >&2\n");
    let mut copy = Command::new("install");
    fs::create_dir(home.path("tools")).unwrap();
    assert!(copy.arg(home.path("runner.source")).arg(home.path("tools/runner")).status().unwrap().success());
    fs::create_dir(home.path("shells")).unwrap();
    symlink("/bin/sh", home.path("shells/own-shell")).unwrap();
    let path = std::env::join_paths([home.path("tools"), home.path("shells")]).unwrap();
    assert!(
        home.command("install --wrap s --client cursor").env("PATH", path).output().unwrap().status.success()
    );

    let arguments: Vec<String> =
        serde_json::from_value(home.parsed(CURSOR)["mcpServers"]["s"]["args"].take()).unwrap();
    let output = home.command("").args(arguments).env("PATH", "/usr/bin:/bin").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("started"), "{output:?}");
}

#[test]
fn a_path_with_a_space_is_told_from_a_command_line() {
    let wrap = |command: &str| {
        let home = Home::with(CURSOR, &json!({ "mcpServers": { "s": { "command": command } } }).to_string());
        home.ok("install --wrap-all --client cursor")
    };
    for path in ["${workspaceFolder}/my tools/run", "./my tools/run"] {
        assert!(wrap(path).contains("Wrapped 's'"), "{path}");
    }
    for line in ["node dist/server.js", "/bin/sh server.sh", "${workspaceFolder}/run --stdio"] {
        assert!(wrap(line).contains("move the arguments"), "{line}");
    }
}
