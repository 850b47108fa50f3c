//! The config files of MCP clients: where they are, and how to change them and change them back.

mod config;
mod entry;
mod file;
mod json;
mod launch;
mod locations;
mod receipts;
pub mod servers;
mod toml;
mod url;
pub mod wrap;

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use serde_json::{Value, json};

pub use self::config::ClientConfig;
pub use self::launch::Role;
use crate::values;

/// Which config to change.
#[derive(Clone, clap::Args)]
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
    /// This config and any other that the client reads beside it, or only the one that has the server `name`.
    pub fn files(&self, name: Option<&str>) -> anyhow::Result<Vec<Self>> {
        let other =
            self.client.other_file(self.project).filter(|file| self.config.is_none() && file.exists());
        let Some(other) = other.map(|file| Self { config: Some(file), ..self.clone() }) else {
            return Ok(vec![self.clone()]);
        };
        let Some(name) = name else { return Ok(vec![self.clone(), other]) };
        let is_in_other =
            ClientConfig::read(self)?.entry(name).is_err() && ClientConfig::read(&other)?.entry(name).is_ok();
        Ok(vec![if is_in_other { other } else { self.clone() }])
    }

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
