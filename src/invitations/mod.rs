//! What the host passes on to a guest.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use mcpwire_transports::Host;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::config::Config;
use crate::install::plain_name;
use crate::text::command_line;

pub struct Invitation {
    pub name: String,
    pub ticket: String,
    addresses: Vec<SocketAddr>,
    /// The network settings that a guest needs. Clients strip the environment, so they are arguments.
    settings: Vec<String>,
}

impl Invitation {
    pub fn new(config: &Config, host: &Host) -> Self {
        let default_name = || format!("teleported-{}", config.server_name().unwrap_or("mcp"));
        Self {
            name: config.share.name.clone().unwrap_or_else(default_name),
            ticket: host.ticket().to_string(),
            addresses: host.addresses(),
            settings: config.host.guest_arguments(host),
        }
    }

    fn arguments(&self) -> Vec<&str> {
        ["join", &self.ticket].into_iter().chain(self.settings.iter().map(String::as_str)).collect()
    }

    fn config(&self, args: impl Serialize) -> impl Serialize {
        #[derive(Serialize)]
        struct Entry<T> {
            command: &'static str,
            args: T,
        }
        BTreeMap::from([("mcpServers", BTreeMap::from([(&self.name, Entry { command: "mcpwire", args })]))])
    }

    pub fn to_json(&self) -> String {
        let config = self.config(self.arguments());
        json!({ "ticket": self.ticket, "addresses": self.addresses, "config": config }).to_string()
    }

    /// The config as a person would write it: indented, with the arguments on one line.
    pub fn config_text(&self) -> String {
        let one_line = json!(self.arguments()).to_string().replace("\",\"", "\", \"");
        let args = RawValue::from_string(one_line).expect("spaces between items keep JSON valid");
        serde_json::to_string_pretty(&self.config(args)).expect("every key is a string")
    }

    pub fn to_text(&self, rules: &[String]) -> String {
        let with_settings = |words: &[&str]| {
            command_line(
                &words.iter().copied().chain(self.settings.iter().map(String::as_str)).collect::<Vec<_>>(),
            )
        };
        format!(
            "Sharing {name}: {rules}.\n\n\
             Whoever has this ticket can connect, so send it privately:\n\n  {ticket}\n\n\
             Your guest adds this to an MCP client's config:\n\n{config}\n\n\
             or runs: {install}\n",
            name = self.name,
            rules = rules.join("; "),
            ticket = self.ticket,
            config = self.config_text(),
            install = with_settings(&[
                "mcpwire",
                "install",
                "TICKET",
                "--name",
                &plain_name(&self.name),
                "--client",
                "CLIENT"
            ]),
        )
    }
}
