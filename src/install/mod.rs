//! The config files of MCP clients: where they are, and how to change them and change them back.

mod config;
mod file;
mod json;
mod launch;
mod receipts;
mod toml;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;
use serde_json::{Value, json};

pub use self::config::ClientConfig;
pub use self::launch::Role;
use crate::UsageError;
use crate::config::values;

/// Which config to change.
#[derive(clap::Args)]
pub struct Target {
    /// The MCP client whose config to change
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub client: Client,
    /// Change the client's config for the project in this folder, not the user's
    #[arg(long, conflicts_with = "config")]
    pub project: bool,
    /// Change this file, written in the client's format
    #[arg(long, value_name = "FILE", value_parser = values::path())]
    config: Option<PathBuf>,
    /// Show the change and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(alias = "vs-code", alias = "code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    Windsurf,
    Zed,
}

impl Target {
    fn path(&self) -> anyhow::Result<PathBuf> {
        let path = match (&self.config, self.project) {
            (Some(path), _) => path.clone(),
            (None, true) => self.client.project_file()?.into(),
            (None, false) => self.client.user_file()?,
        };
        std::path::absolute(&path).with_context(|| format!("cannot find {}", path.display()))
    }
}

impl Client {
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Windsurf => "Windsurf",
            Self::Zed => "Zed",
        }
    }

    fn user_file(self) -> anyhow::Result<PathBuf> {
        let folders =
            directories::BaseDirs::new().context("there is no home folder; name the file with --config")?;
        let (home, settings) = (folders.home_dir(), folders.config_dir());
        let moved = |name| std::env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Ok(match self {
            Self::ClaudeDesktop => settings.join("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => moved("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Vscode => settings.join("Code/User/mcp.json"),
            Self::Codex => moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            Self::Gemini => home.join(".gemini/settings.json"),
            Self::Windsurf => Some(home.join(".config/devin/mcp_config.json"))
                .filter(|renamed| renamed.exists())
                .unwrap_or(home.join(".codeium/windsurf/mcp_config.json")),
            Self::Zed if cfg!(target_os = "macos") => home.join(".config/zed/settings.json"),
            Self::Zed => settings.join("zed/settings.json"),
        })
    }

    fn project_file(self) -> anyhow::Result<&'static str> {
        Ok(match self {
            Self::ClaudeCode => ".mcp.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::Vscode => ".vscode/mcp.json",
            Self::Codex => ".codex/config.toml",
            Self::Gemini => ".gemini/settings.json",
            Self::Zed => ".zed/settings.json",
            Self::ClaudeDesktop | Self::Windsurf => {
                bail!(UsageError(format!(
                    "{} has no config for a project; leave out --project",
                    self.title()
                )))
            }
        })
    }

    /// The keys that lead to each table of servers in `file`. New entries go in the first.
    fn sections(self, file: &Path) -> Vec<Vec<String>> {
        let key = match self {
            Self::Vscode if !file.ends_with(".mcp.json") => "servers",
            Self::Codex => "mcp_servers",
            Self::Zed => "context_servers",
            _ => "mcpServers",
        };
        let mut sections = vec![vec![key.to_owned()]];
        // `claude mcp add` files a server under the folder that it is run in.
        if self == Self::ClaudeCode
            && let Ok(folder) = std::env::current_dir()
        {
            sections.push(vec!["projects".into(), folder.to_string_lossy().into(), key.into()]);
        }
        sections
    }

    fn entry(self, command: &str, arguments: &[String]) -> Value {
        match self {
            Self::Vscode | Self::ClaudeCode => {
                json!({"type": "stdio", "command": command, "args": arguments})
            }
            // Codex may wait only 10 s, and `join` takes up to 30 s to say why it cannot connect.
            Self::Codex => json!({"command": command, "args": arguments, "startup_timeout_sec": 40}),
            _ => json!({"command": command, "args": arguments}),
        }
    }
}

/// Our absolute path, since a client started from the desktop has a bare `PATH`.
pub fn own_path() -> anyhow::Result<String> {
    let real = std::env::current_exe().context("cannot find the path of this program")?;
    // Prefer the link on `PATH`: a package manager deletes the versioned folder behind it at each upgrade.
    let link =
        which::which("mcpwire").ok().filter(|link| link.canonicalize().ok() == real.canonicalize().ok());
    let path = link.filter(|link| link.is_absolute()).unwrap_or(real);
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("{} cannot be written in a config; move mcpwire elsewhere", path.display()))
}

/// Codex and Claude Code take no other names for an entry, and other clients build tool names from them.
pub fn plain_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '_', "-")
}
