//! As much of an MCP client as it takes to list tools and call one, in either era.

use std::time::Duration;

use anyhow::{Context, bail};
use mcpwire_engine::json::{self, Dialect, Document, Kind};
use mcpwire_runtime_smol::ends::Conversation;
use serde_json::{Value, json};
use smol::Timer;
use smol::future::FutureExt;

const HANDSHAKE_VERSION: &str = "2025-11-25";
const STATELESS_VERSION: &str = "2026-07-28";
/// A first `npx` or `uvx` start downloads the server.
const START_PATIENCE: Duration = Duration::from_secs(120);
const MAX_PAGES: usize = 1000;
const MAX_ROUNDS: usize = 10;
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// How to open a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Era {
    /// `initialize`, or the stateless era if the server refuses that
    #[default]
    Auto,
    /// `initialize`, as from 2024-11-05 to 2025-11-25
    Handshake,
    /// 2026-07-28
    Stateless,
}

#[derive(Debug, thiserror::Error)]
#[error("the server did not answer within {} s; is it an MCP server that speaks on stdio?", START_PATIENCE.as_secs())]
pub struct Silence;

/// The other side's error response.
#[derive(Debug, thiserror::Error)]
#[error("{message} (error {code}){}", .data.as_ref().map_or(String::new(), |data| format!(": {data}")))]
pub struct Refused {
    code: i64,
    message: String,
    data: Option<String>,
    /// All of it, as it was written.
    pub json: String,
}

pub struct Tool {
    pub name: String,
    pub description: String,
    pub read_only: bool,
    /// Its whole definition, as the server wrote it.
    pub json: String,
}

pub struct Client {
    conversation: Conversation,
    last_id: u64,
    is_stateless: bool,
}

impl Client {
    pub(super) async fn connect(conversation: Conversation, era: Era) -> anyhow::Result<Self> {
        let mut client = Self { conversation, last_id: 0, is_stateless: era == Era::Stateless };
        if client.is_stateless {
            return Ok(client);
        }
        let members = [
            ("protocolVersion", json::quote(HANDSHAKE_VERSION)),
            ("capabilities", capabilities().to_string()),
            ("clientInfo", identity().to_string()),
        ];
        match promptly(client.request("initialize", &members)).await {
            Ok(_) => client.send(r#""method":"notifications/initialized""#).await,
            Err(error) if era == Era::Auto && error.is::<Refused>() => {
                client.is_stateless = true;
                promptly(client.request("server/discover", &[])).await.map_err(|_| {
                    error.context("it refuses both `initialize` and `server/discover`; is it an MCP server?")
                })?;
            }
            Err(error) if error.is::<Refused>() => {
                return Err(error.context("it refuses `initialize`; try --era auto"));
            }
            Err(error) => return Err(error),
        }
        Ok(client)
    }

    pub async fn list_tools(&mut self) -> anyhow::Result<Vec<Tool>> {
        let (mut tools, mut cursor) = (Vec::new(), Vec::new());
        for _ in 0..MAX_PAGES {
            let page = match promptly(self.request("tools/list", &cursor)).await {
                // It has only resources or prompts.
                Err(error) if matches!(error.downcast_ref(), Some(Refused { code: -32601, .. })) => {
                    return Ok(tools);
                }
                page => page?,
            };
            let page = Document::parse(page.as_bytes(), Dialect::Lenient)?;
            tools.extend(
                page.root().get("tools").into_iter().flat_map(json::Value::items).filter_map(Tool::read),
            );
            match page.root().get("nextCursor").filter(|next| next.kind() == Kind::String) {
                Some(next) => cursor = vec![("cursor", text_of(next))],
                None => return Ok(tools),
            }
        }
        bail!("the server's list of tools did not end after {MAX_PAGES} pages")
    }

    /// The result, as JSON. `arguments` is JSON on one line.
    pub async fn call(&mut self, tool: &str, arguments: &str) -> anyhow::Result<String> {
        let mut members = vec![("name", json::quote(tool)), ("arguments", arguments.to_owned())];
        for _ in 0..MAX_ROUNDS {
            let result = self.request("tools/call", &members).await?;
            let document = Document::parse(result.as_bytes(), Dialect::Lenient)?;
            let root = document.root();
            if !root.get("resultType").is_some_and(|kind| kind.is("input_required")) {
                return Ok(text_of(root));
            }
            if root.get("inputRequests").is_some_and(|requests| requests.members().next().is_some()) {
                bail!("'{tool}' asks for input from a person or a model; call it from an MCP client");
            }
            members.truncate(2);
            members.extend(root.get("requestState").map(|state| ("requestState", text_of(state))));
            Timer::after(ROUND_PAUSE).await;
        }
        bail!("'{tool}' had not finished after {MAX_ROUNDS} rounds")
    }

    /// Sends `params` made of these keys and JSON values, and gives the result as JSON.
    async fn request(&mut self, method: &str, members: &[(&str, String)]) -> anyhow::Result<String> {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
            "io.modelcontextprotocol/clientCapabilities": capabilities(),
            "io.modelcontextprotocol/clientInfo": identity(),
        });
        let meta = self.is_stateless.then(|| ("_meta", meta.to_string()));
        let params: Vec<_> =
            members.iter().chain(&meta).map(|(key, value)| format!(r#""{key}":{value}"#)).collect();
        self.last_id += 1;
        self.send(&format!(r#""id":{},"method":"{method}","params":{{{}}}"#, self.last_id, params.join(",")))
            .await;
        loop {
            let line = self.conversation.receive().await.context("the connection ended")?;
            let document = Document::parse(&line, Dialect::Lenient)?;
            let message = document.root();
            let Some(id) = message.get("id") else { continue };
            if let Some(method) = message.get("method") {
                let answer = if method.is("ping") {
                    r#""result":{}"#
                } else {
                    r#""error":{"code":-32601,"message":"Method not found"}"#
                };
                self.send(&format!(r#""id":{},{answer}"#, text_of(id))).await;
            } else if id.as_f64() == Some(self.last_id as f64) {
                return message.get("result").map(text_of).ok_or_else(|| Refused::read(message).into());
            }
        }
    }

    async fn send(&self, members: &str) {
        self.conversation.send(format!("{{\"jsonrpc\":\"2.0\",{members}}}\n")).await;
    }
}

impl Tool {
    fn read(definition: json::Value<'_>) -> Option<Self> {
        Some(Self {
            name: definition.get("name")?.as_str()?.into_owned(),
            description: definition
                .get("description")
                .and_then(json::Value::as_str)
                .unwrap_or_default()
                .into_owned(),
            read_only: definition.at(&["annotations", "readOnlyHint"]).is_some_and(json::Value::is_true),
            json: text_of(definition),
        })
    }
}

impl Refused {
    fn read(response: json::Value<'_>) -> Self {
        Self {
            json: response.get("error").map_or("null".into(), text_of),
            data: response.at(&["error", "data"]).map(text_of),
            code: response.at(&["error", "code"]).and_then(json::Value::as_f64).unwrap_or(0.0) as i64,
            message: response
                .at(&["error", "message"])
                .and_then(json::Value::as_str)
                .unwrap_or_default()
                .into_owned(),
        }
    }
}

/// Some servers list a tool only to a client that could serve it, and a pin file must hold those too.
fn capabilities() -> Value {
    json!({ "elicitation": {}, "sampling": {} })
}

fn identity() -> Value {
    json!({ "name": "mcpwire", "version": env!("CARGO_PKG_VERSION") })
}

fn text_of(value: json::Value<'_>) -> String {
    String::from_utf8_lossy(value.raw()).into_owned()
}

async fn promptly<T>(request: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let silence = async {
        Timer::after(START_PATIENCE).await;
        Err(Silence.into())
    };
    request.or(silence).await
}
