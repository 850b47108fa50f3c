//! What the host passes on to a guest.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcpwire_transports::{Host, Ticket};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::config::Config;
use crate::install::plain_name;
use crate::text::command_line;

pub struct Invitation {
    pub name: String,
    pub ticket: String,
    /// The servers of a lasting share, each of which gets an entry.
    pub servers: Vec<Arc<str>>,
    /// The network settings that a guest needs. Clients strip the environment, so they are arguments.
    pub settings: Vec<String>,
}

impl Invitation {
    /// The one ticket of `share`.
    pub fn open(config: &Config, host: &Host) -> Self {
        let default_name = || format!("teleported-{}", config.server_name().unwrap_or("mcp"));
        Self {
            name: config.share.name.clone().unwrap_or_else(default_name),
            ticket: host.ticket().to_string(),
            servers: Vec::new(),
            settings: config.host.guest_arguments(host),
        }
    }

    pub(super) fn for_guest(
        share: &str,
        ticket: Ticket,
        servers: Vec<Arc<str>>,
        settings: Vec<String>,
    ) -> Self {
        Self { name: share.into(), ticket: ticket.to_string(), servers, settings }
    }

    /// The guest's config, with each entry's arguments as `write` gives them.
    fn entries<T: Serialize>(&self, write: impl Fn(serde_json::Value) -> T) -> impl Serialize {
        #[derive(Serialize)]
        struct Entry<T> {
            command: &'static str,
            args: T,
        }
        let entry = |choice: &[&str]| {
            let words = ["join", &self.ticket].into_iter().chain(choice.iter().copied());
            Entry {
                command: "mcpwire",
                args: write(words.chain(self.settings.iter().map(String::as_str)).collect()),
            }
        };
        // Even a lone server is named, so that the entry still works when the host adds another.
        let named = |server: &Arc<str>| (format!("{}-{server}", self.name), entry(&["--server", server]));
        let mut entries: BTreeMap<_, _> = self.servers.iter().map(named).collect();
        entries.extend(self.servers.is_empty().then(|| (self.name.clone(), entry(&[]))));
        BTreeMap::from([("mcpServers", entries)])
    }

    pub fn config(&self) -> serde_json::Value {
        json!(self.entries(|arguments| arguments))
    }

    /// The config as a person would write it: indented, with the arguments on one line.
    pub fn config_text(&self) -> String {
        let on_one_line = |arguments: serde_json::Value| {
            RawValue::from_string(arguments.to_string().replace("\",\"", "\", \""))
                .expect("spaces between items keep JSON valid")
        };
        serde_json::to_string_pretty(&self.entries(on_one_line)).expect("every key is a string")
    }

    /// The ticket and how to use it, for the host to read.
    pub fn instructions(&self) -> String {
        // `install` adds a server's name only if there are several, and both ways must make the same entry.
        let name = plain_name(&match &self.servers[..] {
            [only] => format!("{}-{only}", self.name),
            _ => self.name.clone(),
        });
        let install = ["mcpwire", "install", "TICKET", "--name", &name, "--client", "CLIENT"];
        let install: Vec<_> = install.into_iter().chain(self.settings.iter().map(String::as_str)).collect();
        format!(
            "  {}\n\nYour guest adds this to an MCP client's config:\n\n{}\n\nor runs: {}\n",
            self.ticket,
            self.config_text(),
            command_line(&install),
        )
    }
}
