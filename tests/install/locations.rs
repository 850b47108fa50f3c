//! Finding each client's config files.

use std::fs;

use serde_json::json;

use crate::{CODEX, CURSOR, Home, MCPWIRE, TICKET};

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
