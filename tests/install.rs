//! `install` and `uninstall`, run on config files in a scratch home folder.

// Windows finds the home folder through the system, where a test cannot move it.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const MCPWIRE: &str = env!("CARGO_BIN_EXE_mcpwire");
// Public keys from the test vectors of RFC 8032.
const TICKET: &str = "wire://d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
const NEW_TICKET: &str = "wire://3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c";
const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";

const SERVERS_JSON: &str = r#"// My servers
{
  "theme": "dark", /* stays first */
  "big": 12345678901234567890.10,
  "mcpServers": {
    // Files
    "files": { "command": "npx", "args": ["-y", "server-files", "--", "/srv"] }, // the main one
    "tall": {
      "args": [
        "--db", // which
        "caf\u00e9.db"
      ],
      "env": { "KEY": "v" },
      "command": "uvx"
    },
    "bare": {
      "command": "/opt/bare"
    },
    "remote": { "url": "wss://example.com/mcp" },
  },
}
"#;

const SERVERS_TOML: &str = r#"# My servers
model = "o3"

[mcp_servers.files] # the main one
command = "npx" # from npm
args = ["-y", 'server-files', "--", "/srv"]

[mcp_servers.files.env]
KEY = "v"

# Tall
[mcp_servers.tall]
args = [
  "--db", # which
  "café.db",
]
command = "uvx"

[mcp_servers.bare]
command = "/opt/bare"

[mcp_servers.remote]
url = "wss://example.com/mcp"

[tui]
theme = "dark"
# The end
"#;

struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(file: &str, text: &str) -> Self {
        let home = Self::new();
        home.write(file, text);
        home
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(file)
    }

    fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn parsed(&self, file: &str) -> Value {
        let text = self.read(file);
        match file.ends_with(".toml") {
            true => toml::from_str(&text).unwrap(),
            false => jsonc_parser::parse_to_serde_value(&text, &Default::default()).unwrap(),
        }
    }

    fn mode(&self, file: &str) -> u32 {
        fs::metadata(self.path(file)).unwrap().permissions().mode() & 0o777
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(MCPWIRE);
        // Otherwise `install` would look for these tickets' hosts on the public DHT.
        let line = if line.contains("--wrap") {
            line.into()
        } else {
            format!(" {line}").replacen(" install ", " install --offline ", 1)
        };
        command.args(shlex::split(&line).unwrap()).env_clear().env("HOME", self.path(""));
        command.current_dir(self.path(""));
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let output = self.run(line);
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{line}: {said}");
        said
    }

    #[track_caller]
    fn fails(&self, line: &str, status: i32, cause: &str) {
        let output = self.run(line);
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {said}");
        assert!(said.contains(cause), "{line}: {said}");
    }
}

/// A text as editors and other systems save it.
fn as_saved(text: &str) -> [String; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [text.into(), windows, text.replace("  ", "\t"), text.trim_end().into()]
}

#[test]
fn each_client_gets_a_private_file_in_its_own_place_and_format() {
    let settings = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    for (client, file, section) in [
        ("claude-desktop", format!("{settings}/Claude/claude_desktop_config.json").as_str(), "mcpServers"),
        ("claude-code", ".claude.json", "mcpServers"),
        ("claude-code --project", ".mcp.json", "mcpServers"),
        ("cursor", CURSOR, "mcpServers"),
        ("vscode", &format!("{settings}/Code/User/mcp.json"), "servers"),
        ("VSCode --project", ".vscode/mcp.json", "servers"),
        ("vscode --config .mcp.json", ".mcp.json", "mcpServers"),
        ("codex", CODEX, "mcp_servers"),
        ("gemini", ".gemini/settings.json", "mcpServers"),
        ("windsurf", ".codeium/windsurf/mcp_config.json", "mcpServers"),
        ("windsurf --project", ".devin/mcp_config.json", "mcpServers"),
        ("zed", ".config/zed/settings.json", "context_servers"),
    ] {
        let home = Home::new();
        home.ok(&format!("install {TICKET} --name docs --client {client}"));
        let entry = &home.parsed(file)[section]["docs"];
        assert_eq!((&entry["command"], &entry["args"]), (&json!(MCPWIRE), &json!(["join", TICKET])));
        assert_eq!(home.mode(file), 0o600);
        home.ok(&format!("uninstall docs --client {client}"));
        assert!(!home.path(file).exists(), "{client}");
    }
}

#[test]
fn a_pasted_ticket_is_tidied_and_network_settings_become_arguments() {
    let home = Home::new();
    let pasted = TICKET[7..].to_uppercase();
    home.ok(&format!("install ' {pasted} ' --client cursor --bootstrap 127.0.0.1:6881 -- --allow-sampling"));
    let expected = json!(["join", TICKET, "--bootstrap", "127.0.0.1:6881", "--allow-sampling"]);
    assert_eq!(home.parsed(CURSOR)["mcpServers"]["teleported-mcp"]["args"], expected);
}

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
fn another_entry_is_replaced_only_by_force_and_comes_back() {
    for (client, file, text) in [("cursor", CURSOR, SERVERS_JSON), ("codex", CODEX, SERVERS_TOML)] {
        let home = Home::with(file, text);
        home.fails(&format!("install {TICKET} --client {client} --name files"), 1, "--force");
        home.fails(&format!("uninstall files --client {client}"), 1, "left alone");
        assert_eq!(home.read(file), text);
        home.ok(&format!("install {TICKET} --client {client} --name files --force"));
        assert!(home.ok(&format!("install {TICKET} --client {client} --name files")).contains("already"));
        home.ok(&format!("install {NEW_TICKET} --client {client} --name files --force"));
        let installed = home.read(file);
        assert!(installed.contains(NEW_TICKET) && !installed.contains(TICKET) && !installed.contains("/srv"));
        home.ok(&format!("uninstall files --client {client}"));
        assert_eq!(home.read(file), text);
    }
}

#[test]
fn a_share_that_was_pasted_by_hand_comes_back_too() {
    let entry = json!({ "command": "mcpwire", "args": ["join", TICKET, "--pin", "/p"], "env": { "X": "1" } });
    let text = json!({ "mcpServers": { "s": entry } }).to_string();
    let home = Home::with(CURSOR, &text);
    home.ok(&format!("install {NEW_TICKET} --client cursor --name s --force"));
    home.ok("uninstall s --client cursor");
    assert_eq!(home.read(CURSOR), text);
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
fn servers_that_claude_code_and_old_zed_keep_elsewhere_are_wrapped() {
    let home = Home::new();
    let folder = home.0.path().canonicalize().unwrap().display().to_string();
    let claude =
        json!({"projects": {&folder: {"mcpServers": {"db": {"command": "uvx", "args": []}}}}}).to_string();
    home.write(".claude.json", &claude);
    home.ok("install --wrap db --client claude-code");
    assert_eq!(
        home.parsed(".claude.json")["projects"][&folder]["mcpServers"]["db"]["args"],
        json!(["wrap", "--name", "db", "--", "uvx"])
    );
    home.ok("uninstall db --client claude-code");
    assert_eq!(home.read(".claude.json"), claude);

    home.write("zed.json", r#"{"context_servers": {"db": {"command": {"path": "uvx", "args": ["db"]}}}}"#);
    home.ok("install --wrap db --client zed --config zed.json");
    let expected = json!({"path": MCPWIRE, "args": ["wrap", "--name", "db", "--", "uvx", "db"]});
    assert_eq!(home.parsed("zed.json")["context_servers"]["db"]["command"], expected);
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
fn mistakes_name_their_cure() {
    let home = Home::with(CURSOR, SERVERS_JSON);
    home.fails("install wire://1234 --client cursor", 2, "ticket");
    home.fails(&format!("install {TICKET} --client cursor --name 'a b'"), 2, "letters");
    home.fails(&format!("install {TICKET} --client cursor --transport tcp"), 2, "--peer-address");
    home.fails(&format!("install {TICKET} --client claude-desktop --project"), 2, "leave out --project");
    home.fails("install --wrap file --client cursor", 1, "files, tall, bare, remote");
    home.fails("install --wrap files --wrap remote --client cursor", 1, "does not start with http");
    assert_eq!(home.read(CURSOR), SERVERS_JSON);
}

#[test]
fn the_ticket_is_stored_in_the_config_alone() {
    let home = Home::new();
    home.ok(&format!("install {TICKET} --client cursor"));
    home.ok("install --wrap-all --client cursor");
    let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let receipts = format!("{data}/mcpwire/installs.json");
    assert!(!home.read(&receipts).contains(&TICKET[7..23]));
    assert_eq!(home.mode(&receipts), 0o600);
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
fn claude_codes_servers_are_found_from_a_subfolder_and_from_a_worktree() {
    let home = Home::with("repo/.git/HEAD", "");
    home.write("repo/.git/objects/pack", "");
    home.write("repo/.git/worktrees/tree/commondir", "../..\n");
    home.write("tree/.git", "gitdir: ../repo/.git/worktrees/tree\n");
    let root = home.path("repo").display().to_string();
    for folder in ["repo/deep/down", "tree/down"] {
        home.write(
            ".claude.json",
            json!({"projects": {&root: {"mcpServers": {"db": {"command": "db"}}}}}).to_string(),
        );
        fs::create_dir_all(home.path(folder)).unwrap();
        home.command("install --wrap-all --client claude-code")
            .current_dir(home.path(folder))
            .output()
            .unwrap();
        assert_eq!(home.parsed(".claude.json")["projects"][&root]["mcpServers"]["db"]["command"], MCPWIRE);
    }
}

#[test]
fn configs_that_are_moved_or_kept_in_a_second_file_are_found() {
    let text = r#"{"mcpServers": {"s": {"command": "s"}}}"#;
    for (client, variable, file) in [
        ("vscode", "UNUSED", ".copilot/mcp-config.json"),
        ("vscode", "COPILOT_HOME", "moved/mcp-config.json"),
        ("gemini", "GEMINI_CLI_HOME", "moved/.gemini/settings.json"),
        ("windsurf", "UNUSED", ".config/devin/mcp_config.json"),
        ("windsurf --project", "UNUSED", ".devin/mcp_config.local.json"),
    ] {
        let home = Home::with(file, text);
        for (install, uninstall) in [("--wrap-all", "--all"), ("--wrap s", "s")] {
            let run = |line| {
                home.command(&format!("{line} --client {client}")).env(variable, home.path("moved")).output()
            };
            run(format!("install {install}")).unwrap();
            assert_eq!(home.parsed(file)["mcpServers"]["s"]["command"], MCPWIRE, "{file}");
            run(format!("uninstall {uninstall}")).unwrap();
            assert_eq!(home.read(file), text);
        }
    }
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
        (run(&["${userHome}/docs"]), "--read-only", "read ${userHome}/docs"),
        (run(&["--db=${workspaceFolder}/data/new.db"]), "", "write ${workspaceFolder}/data"),
        (run(&[&at("docs"), "http://127.0.0.1:81/x"]), "--read keys --net none", ""),
        (run(&["~"]), "", "write ~; hide HOME/.cursor/mcp.json"),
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
