//! One server in a config, and what its client does in order to start it.

use std::env;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};

use mcpwire_sandbox::expand_home;
use serde_json::Value;

use super::Client;
use super::launch::{Launch, Role};
use super::url::Remote;

#[derive(PartialEq)]
pub struct Entry {
    pub name: String,
    /// The keys that lead to it from the top of the file.
    pub(super) keys: Vec<String>,
    pub(super) value: Value,
    pub(super) client: Client,
}

impl Entry {
    pub fn role(&self) -> Role {
        match Remote::of(self) {
            Some(remote) => remote.map_or_else(Role::Other, |_| Role::Url),
            None => Launch::of(&self.value).map_or_else(Role::Other, |launch| launch.role()),
        }
    }

    /// Whether its server is a URL, wrapped or not.
    pub(super) fn is_remote(&self) -> bool {
        self.role() == Role::Url || (self.role() == Role::Wrapped && Remote::unwrap(self, None).is_some())
    }

    pub(super) fn launch(&self) -> anyhow::Result<Launch<'_>> {
        Launch::of(&self.value).map_err(anyhow::Error::msg)
    }

    /// The server's own program and arguments, without any `wrap` in front of them.
    pub(super) fn command(&self) -> Vec<String> {
        self.launch().map(|launch| launch.server()).unwrap_or_default()
    }

    /// The variables that the client sets for the server. A null unsets one.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let tables = [&self.value["env"], &self.value["command"]["env"]];
        let set =
            tables.into_iter().filter_map(Value::as_object).flatten().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| {
            (name.as_str(), value.as_str().map_or_else(|| value.to_string(), String::from))
        })
    }

    /// The variables that Codex passes on from its own environment, if it has them.
    pub(super) fn forwarded_variables(&self) -> impl Iterator<Item = &str> {
        let listed = self.value["env_vars"].as_array().into_iter().flatten();
        listed.filter_map(|variable| variable.as_str().or(variable["name"].as_str()))
    }

    /// The `.env` file that VS Code or Cursor loads for the server.
    pub(super) fn env_file(&self) -> Option<&str> {
        self.value["envFile"].as_str().filter(|_| matches!(self.client, Client::Vscode | Client::Cursor))
    }

    /// Where the server starts. The current folder stands for whichever the client chooses.
    pub(super) fn folder(&self) -> PathBuf {
        let own = self.expand(self.value["cwd"].as_str().unwrap_or_default());
        env::current_dir().unwrap_or_default().join(expand_home(own.as_ref()))
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.value["disabled"] == true || self.value["enabled"] == false
    }

    pub(super) fn has_placeholder(&self, text: &str) -> bool {
        self.next_placeholder(text).is_some()
    }

    /// `text` with its placeholders filled in, as far as that can be done outside the client.
    pub(super) fn expand(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, name, after)) = self.next_placeholder(rest) {
            let written = &rest[before.len()..rest.len() - after.len()];
            expanded += before;
            expanded += placeholder_value(name).as_deref().unwrap_or(written);
            rest = after;
        }
        expanded + rest
    }

    /// What stands before the first `${NAME}`, the name, and what follows. Gemini CLI also takes `$NAME`.
    fn next_placeholder<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
        if matches!(self.client, Client::ClaudeDesktop | Client::Codex | Client::Zed) {
            return None;
        }
        text.match_indices('$').find_map(|(at, _)| {
            let rest = &text[at + 1..];
            let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let end =
                rest.find(|next: char| !next.is_ascii_alphanumeric() && next != '_').unwrap_or(rest.len());
            let bare = (self.client == Client::Gemini && end > 0).then(|| rest.split_at(end));
            braced.or(bare).map(|(name, after)| (&text[..at], name, after))
        })
    }
}

/// The current folder stands for the workspace.
fn placeholder_value(name: &str) -> Option<String> {
    let path = match name {
        "workspaceFolder" | "workspaceRoot" | "cwd" => env::current_dir().ok()?,
        "workspaceFolderBasename" => env::current_dir().ok()?.file_name()?.into(),
        "userHome" => env::home_dir()?,
        "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
        _ => {
            let name = name.strip_prefix("env:").unwrap_or(name);
            let (name, default) =
                name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
            return env::var(name).ok().or(default.map(String::from));
        }
    };
    path.to_str().map(String::from)
}
