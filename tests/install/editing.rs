//! What an edit keeps, and how `uninstall` takes it back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{CODEX, CURSOR, Home, SERVERS_JSON, SERVERS_TOML, TICKET, as_saved};

#[test]
fn uninstall_gives_back_the_very_bytes() {
    let json = [
        "",
        "{}",
        "{\n  \"mcpServers\": {}\n}\n",
        r#"{"a":1,"mcpServers":{"b":{}}}"#,
        "// only this\n",
        SERVERS_JSON,
    ];
    let toml =
        ["", "model = 'o3'\n", "[mcp_servers]\n", "mcp_servers = { b = { url = 'x' } }\n", SERVERS_TOML];
    for (client, file, texts) in [("cursor", CURSOR, &json[..]), ("codex", CODEX, &toml)] {
        for text in texts.iter().flat_map(|text| as_saved(text)) {
            let home = Home::with(file, &text);
            home.ok(&format!("install {TICKET} --client {client}"));
            let installed = home.read(file);
            assert!(home.parsed(file).to_string().contains(TICKET));
            for comment in text.lines().filter_map(|line| Some(&line[line.find(['#', '/'])?..])) {
                assert!(installed.contains(comment.trim_end_matches([',', '}', ' '])), "{installed}");
            }
            if text.contains('\r') {
                assert!(installed.starts_with('\u{feff}') && !installed.replace("\r\n", "").contains('\n'));
            }
            home.ok(&format!("uninstall teleported-mcp --client {client}"));
            assert_eq!(home.read(file), text);
        }
    }
}

#[test]
fn a_config_copied_from_another_machine_is_undone_with_its_comments() {
    for (client, file, text) in [("cursor", CURSOR, SERVERS_JSON), ("codex", CODEX, SERVERS_TOML)] {
        let home = Home::with(file, text);
        let before = home.parsed(file);
        home.ok(&format!("install {TICKET} --client {client}"));
        home.ok(&format!("install --wrap-all --client {client}"));
        let other = Home::with(file, &home.read(file));
        other.ok(&format!("uninstall --all --client {client}"));
        assert_eq!(other.parsed(file), before);
        for comment in ["My servers", "the main one", "which"] {
            assert!(other.read(file).contains(comment), "{}", other.read(file));
        }
    }
}

#[test]
fn later_edits_survive_uninstall() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    home.ok(&format!("install {TICKET} --client cursor"));
    home.ok("install --wrap files --client cursor");
    let edit = |text: &str| text.replace("dark", "light").replace("/srv", "/home");
    home.write(CURSOR, edit(&home.read(CURSOR)));
    home.ok("uninstall --all --client cursor");
    assert_eq!(home.read(CURSOR), edit(SERVERS_JSON));
}

#[test]
fn links_and_permissions_are_kept() {
    let home = Home::with("dotfiles/mcp.json", "{}");
    fs::set_permissions(home.path("dotfiles/mcp.json"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(home.path(".cursor")).unwrap();
    symlink("../dotfiles/mcp.json", home.path(CURSOR)).unwrap();
    home.ok(&format!("install {TICKET} --client cursor"));
    assert!(home.path(CURSOR).is_symlink() && home.read("dotfiles/mcp.json").contains(TICKET));
    assert_eq!(home.mode(CURSOR), 0o640);
    assert_eq!(fs::read_dir(home.path("dotfiles")).unwrap().count(), 1);

    fs::set_permissions(home.path(CURSOR), fs::Permissions::from_mode(0o440)).unwrap();
    home.fails("uninstall teleported-mcp --client cursor", 1, "read-only");
}

#[test]
fn a_file_that_cannot_be_read_for_sure_is_left_alone() {
    let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (client, text, cause) in [
        ("cursor", &b"{\n\"a\": 1\n\"b\": 2}"[..], "line 2"),
        ("cursor", b"[]", "JSON object"),
        ("cursor", br#"{"mcpServers": []}"#, "not an object"),
        ("cursor", br#"{"mcpServers": {}, "mcpServers": {}}"#, "twice"),
        ("cursor", b"\xff\xfe{\0}\0", "UTF-8"),
        ("cursor", deep.as_bytes(), "left alone"),
        ("codex", b"a = 1\nb = \n", "line 2"),
        ("codex", b"mcp_servers = 3\n", "not a table"),
    ] {
        let home = Home::new();
        home.write("config", text);
        home.fails(&format!("install {TICKET} --client {client} --config config"), 1, cause);
        assert_eq!(fs::read(home.path("config")).unwrap(), text);
    }
}

#[test]
fn a_dry_run_shows_the_change_and_writes_nothing() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    let said = home.ok(&format!("install {TICKET} --client cursor --dry-run"));
    assert!(said.lines().any(|line| line.starts_with('+') && line.contains(TICKET)), "{said}");
    assert_eq!(home.read(CURSOR), SERVERS_JSON);
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 1);
}

#[test]
fn installs_at_once_lose_no_entry_and_no_receipt() {
    let names = || (0..8).map(|number| format!("s{number}"));
    let servers: serde_json::Map<_, _> =
        names().map(|name| (name.clone(), json!({ "command": name }))).collect();
    let text = json!({ "mcpServers": servers }).to_string();
    let home = Home::with(CURSOR, &text);
    let at_once = |line: &str| {
        let start = |name| home.command(&format!("{line} {name}")).stderr(Stdio::piped()).spawn().unwrap();
        for child in names().map(start).collect::<Vec<_>>() {
            let output = child.wait_with_output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    };
    for _ in 0..3 {
        at_once(&format!("install {TICKET} --client cursor --force --name"));
        assert_eq!(home.read(CURSOR).matches(TICKET).count(), 8);
        at_once("uninstall --client cursor");
        assert_eq!(home.parsed(CURSOR), serde_json::from_str::<Value>(&text).unwrap());
    }
}
