//! `install` and `uninstall`, run on config files in a scratch home folder.

// Windows finds the home folder through the system, where a test cannot move it.
#![cfg(unix)]

mod editing;
mod grants;
mod locations;
mod shares;
mod wrapping;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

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
