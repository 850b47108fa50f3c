//! `install` on entries that are URLs, which are then started as each client would start them.

// Windows finds the home folder through the system, where a test cannot move it.
#![cfg(unix)]

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, Running};
use crate::web::{Web, mcp};

/// Each client, its table of servers, and an entry in its own words. All send `Bearer secret` and `X-Team: blue`.
const ENTRIES: [(&str, &str, &str); 8] = [
    (
        "claude-desktop",
        "mcpServers",
        r#""url": "URL", "headers": {"Authorization": "Bearer secret", "X-Team": "blue"}"#,
    ),
    (
        "claude-code",
        "mcpServers",
        r#""type": "http", "url": "URL", "headers": {"Authorization": "Bearer ${TOKEN}", "X-Team": "blue"}"#,
    ),
    (
        "cursor",
        "mcpServers",
        r#""url": "URL", "headers": {"Authorization": "Bearer ${env:TOKEN}", "X-Team": "blue"}"#,
    ),
    (
        "vscode",
        "servers",
        r#""type": "sse", "url": "URL", "headers": {"Authorization": "Bearer ${input:TOKEN}", "X-Team": "blue"}"#,
    ),
    (
        "gemini",
        "mcpServers",
        r#""httpUrl": "URL", "headers": {"Authorization": "Bearer $TOKEN", "X-Team": "blue"}"#,
    ),
    (
        "windsurf",
        "mcpServers",
        r#""serverUrl": "URL", "headers": {"Authorization": "Bearer ${env:TOKEN}", "X-Team": "blue"}"#,
    ),
    (
        "zed",
        "context_servers",
        r#""url": "URL", "headers": {"Authorization": "Bearer secret", "X-Team": "blue"}"#,
    ),
    (
        "codex",
        "mcp_servers",
        "url = 'URL' # ours\nbearer_token_env_var = 'TOKEN'\nenv_http_headers = { X-Unset = 'UNSET' }\ntimeout = 5\n\n\
         [mcp_servers.remote.http_headers]\nX-Team = 'blue'\n",
    ),
];

struct Config<'a> {
    home: Home,
    client: &'a str,
    section: &'a str,
    original: String,
}

impl<'a> Config<'a> {
    fn new((client, section, members): (&'a str, &'a str, &str), url: &str) -> Self {
        let original = match (client, members.replace("URL", url)) {
            ("codex", members) => format!("# Mine\n[{section}.remote]\n{members}\n[tui]\ntheme = 'dark'\n"),
            (_, members) => format!(
                "{{\r\n\t\"{section}\": {{\r\n\t\t\"remote\": {{ {members}, /* kept */ \"timeout\": 5 }}\r\n\t}}\r\n}}"
            ),
        };
        let home = Home::new();
        home.write("config", &original);
        Self { home, client, section, original }
    }

    #[track_caller]
    fn run(&self, command: &[&str], controls: &[&str]) -> String {
        let finished =
            self.home.run(&[command, &["--client", self.client, "--config", "config"], controls].concat());
        assert!(finished.status.success(), "{}: {}", self.client, finished.stderr);
        finished.stderr
    }

    fn text(&self) -> String {
        fs::read_to_string(self.home.path("config")).unwrap()
    }

    fn entry(&self) -> Value {
        let config: Value = match self.client {
            "codex" => toml::from_str(&self.text()).unwrap(),
            _ => jsonc_parser::parse_to_serde_value(&self.text(), &Default::default()).unwrap(),
        };
        config[self.section]["remote"].clone()
    }

    /// Fills in the placeholders, and passes only the variables that the entry names.
    fn start(&self) -> Running {
        let (entry, is_codex) = (self.entry(), self.client == "codex");
        let fill = |text: &Value| {
            let placeholders =
                ["${TOKEN}", "${env:TOKEN}", "${input:TOKEN}", "$TOKEN"].into_iter().filter(|_| !is_codex);
            placeholders.fold(text.as_str().unwrap().to_owned(), |text, placeholder| {
                text.replace(placeholder, "secret")
            })
        };
        let mut command = self.home.program(entry["command"].as_str().unwrap());
        command
            .args(entry["args"].as_array().unwrap().iter().map(fill))
            .env_clear()
            .env("HOME", self.home.path(""));
        command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, fill(value))));
        command.envs(
            entry["env_vars"]
                .as_array()
                .is_some_and(|names| names.contains(&json!("TOKEN")))
                .then_some(("TOKEN", "secret")),
        );
        Running::start(command)
    }
}

#[test]
fn every_clients_url_entry_works_wrapped_and_comes_back_byte_for_byte() {
    for entry in ENTRIES {
        let web = Web::start(mcp);
        let config = Config::new(entry, &web.url());
        config.run(&["install", "--wrap-all"], &["--", "--deny", "headers"]);
        config.run(&["install", "--wrap-all", "--force"], &["--", "--read-only"]);
        let wrapped = config.entry();
        assert!(wrapped["timeout"] == 5 && !wrapped["args"].to_string().contains("blue"), "{wrapped}");
        assert!(
            ["url", "httpUrl", "serverUrl", "headers", "http_headers"]
                .iter()
                .all(|key| wrapped[key].is_null())
        );
        let mut client = config.start();
        client.initialize(json!({}));
        client.text("headers", json!({}));
        let call = &web.requests("tools/call")[0];
        assert_eq!(
            [call.header("authorization"), call.header("x-team")],
            ["Bearer secret", "blue"],
            "{}",
            entry.0
        );
        assert!(!call.headers.contains_key("x-unset"));
        config.run(&["uninstall", "--all"], &[]);
        assert_eq!(config.text(), config.original);
    }
}

#[test]
fn uninstall_keeps_a_changed_header_and_needs_no_receipt() {
    for entry in ENTRIES {
        for keeps_receipt in [true, false] {
            let config = Config::new(entry, "https://a.example/mcp");
            let expected = config.entry().to_string().replace("blue", "green");
            config.run(&["install", "--wrap", "remote"], &[]);
            config.home.write("config", config.text().replace("blue", "green"));
            for folder in [".local", "Library"].into_iter().filter(|_| !keeps_receipt) {
                let _ = fs::remove_dir_all(config.home.path(folder));
            }
            config.run(&["uninstall", "remote"], &[]);
            let expected = if keeps_receipt { expected } else { expected.replace("\"sse\"", "\"http\"") };
            assert_eq!(config.entry(), serde_json::from_str::<Value>(&expected).unwrap(), "{}", entry.0);
        }
    }
}

#[test]
fn an_entry_that_would_stop_working_is_skipped_with_the_reason() {
    for (members, controls, reason) in [
        (r#""type": "ws", "url": "wss://a.example""#, &[][..], "does not start with http"),
        (r#""url": "URL", "headersHelper": "print-token""#, &[], "in a way that mcpwire does not support"),
        (r#""url": "http://a.example", "headers": {"X-Key": "1"}"#, &[], "over plain HTTP"),
        (r#""url": "http://a.example/s/${API_KEY}/mcp""#, &[], "over plain HTTP"),
        (r#""url": "URL""#, &["--", "--sandbox"], "no sandbox can confine"),
    ] {
        let config = Config::new(("claude-code", "mcpServers", members), "https://a.example/mcp");
        let said = config.run(&["install", "--wrap-all"], controls);
        assert!(said.contains("Skipped 'remote'") && said.contains(reason), "{said}");
        assert_eq!(config.text(), config.original);
    }
}

#[test]
fn a_clients_oauth_settings_become_the_login_to_run_and_its_proxy_is_written_in() {
    let members =
        r#""type": "http", "url": "URL", "oauth": {"clientId": "mine", "callbackPort": 81, "scopes": "a b"}"#;
    let config = Config::new(("claude-code", "mcpServers", members), "https://a.example/mcp");
    let said = config.run(&["install", "--wrap-all", "--proxy", "http://proxy.example:3128"], &[]);
    let login = "mcpwire login https://a.example/mcp --client-id mine --scope 'a b' --callback http://localhost:81/callback";
    assert!(said.contains(login), "{said}");
    assert!(config.entry()["args"].to_string().contains(r#""--proxy","http://proxy.example:3128""#));
}
