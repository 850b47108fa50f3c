//! How our client presents itself, which can decide what a server shows it.

use std::time::Duration;

use serde_json::{Value, json};

const HANDSHAKE_REVISION: &str = "2025-11-25";
const STATELESS_REVISION: &str = "2026-07-28";
/// A first `npx` or `uvx` start downloads the server.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// How to open a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Era {
    /// `initialize`, or the stateless protocol if the server refuses that
    #[default]
    Auto,
    /// `initialize`, as from 2024-11-05 to 2025-11-25
    Handshake,
    /// 2026-07-28
    Stateless,
}

#[derive(Clone)]
pub struct Introduction {
    pub(super) era: Era,
    /// If it is not the latest of its era.
    pub(super) revision: Option<Value>,
    pub(super) capabilities: Value,
    pub(super) client_info: Value,
    /// How long to wait for anything but a call.
    pub(super) timeout: Duration,
}

impl Introduction {
    /// What most clients can do. Some servers list a tool only to a client that could serve it.
    pub fn plain(era: Era) -> Self {
        let client_info = json!({ "name": "mcpwire", "version": env!("CARGO_PKG_VERSION") });
        let capabilities = json!({ "elicitation": {}, "sampling": {} });
        Self { era, revision: None, capabilities, client_info, timeout: START_TIMEOUT }
    }

    /// Everything that the protocol and its official extensions let a client declare.
    pub(super) fn fully_capable(era: Era) -> Self {
        let capabilities = json!({
            "elicitation": { "form": {}, "url": {} },
            "sampling": { "context": {}, "tools": {} },
            "roots": { "listChanged": true },
            "tasks": {
                "list": {},
                "cancel": {},
                "requests": { "sampling": { "createMessage": {} }, "elicitation": { "create": {} } },
            },
            "extensions": {
                "io.modelcontextprotocol/ui": { "mimeTypes": ["text/html;profile=mcp-app"] },
                "io.modelcontextprotocol/tasks": {},
            },
        });
        Self { capabilities, ..Self::plain(era) }
    }

    /// That of another client, as the engine reported it.
    pub(super) fn of_client(client: &Value) -> Option<Self> {
        let own = Self::plain(if client["stateless"] == true { Era::Stateless } else { Era::Handshake });
        let member = |key: &str| client.get(key).filter(|value| !value.is_null()).cloned();
        let (revision, capabilities) =
            (Some(member("protocolVersion")?), member("capabilities").unwrap_or(json!({})));
        Some(Self {
            revision,
            capabilities,
            client_info: member("clientInfo").unwrap_or(own.client_info),
            ..own
        })
    }

    /// The `params` of `initialize`.
    pub(super) fn handshake(&self) -> [(&'static str, Value); 3] {
        [
            ("protocolVersion", self.revision.clone().unwrap_or(json!(HANDSHAKE_REVISION))),
            ("capabilities", self.capabilities.clone()),
            ("clientInfo", self.client_info.clone()),
        ]
    }

    /// The `_meta` of a stateless request.
    pub(super) fn meta(&self) -> Value {
        json!({
            "io.modelcontextprotocol/protocolVersion": self.revision.clone().unwrap_or(json!(STATELESS_REVISION)),
            "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            "io.modelcontextprotocol/clientInfo": self.client_info,
        })
    }
}
