//! As much of an MCP client as it takes to list tools and call one, in any protocol revision.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use anyhow::{Context, bail};
use mcpwire_engine::wire::json::{self, Dialect, Document};
use mcpwire_engine::wire::page_of;
use mcpwire_http::{FAILED, LOGIN_NEEDED};
use mcpwire_runtime_smol::endpoints::Conversation;
use mcpwire_transports::timer::within;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use smol::Timer;

use super::introduction::{Era, Introduction};

const MAX_PAGES: usize = 1000;
const MAX_ROUNDS: usize = 10;
const ROUND_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
#[error("the server did not answer within {} s; is it an MCP server that speaks on stdio?", .0.as_secs())]
pub struct Silence(Duration);

/// The other side's error response.
#[derive(Debug, thiserror::Error)]
pub struct Refused {
    code: i64,
    message: String,
    data: Option<String>,
    /// All of it, as it was written.
    pub json: String,
}

impl Refused {
    fn is_ours(&self) -> bool {
        self.message.starts_with("[MCPWire]") && self.code != FAILED
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, message, data, .. } = self;
        match data {
            // It ends in a command, to be copied.
            _ if *code == LOGIN_NEEDED => formatter.write_str(message),
            Some(data) => write!(formatter, "{message} (error {code}): {data}"),
            None => write!(formatter, "{message} (error {code})"),
        }
    }
}

#[derive(Default, Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub read_only: bool,
    /// The `ui://` page that a client shows for it, if it is an MCP App.
    pub page: Option<String>,
    /// Its whole definition, as the server wrote it.
    pub json: String,
}

pub struct Client {
    conversation: Conversation,
    introduction: Introduction,
    last_id: u64,
    is_stateless: bool,
}

/// The members of `params`. They are raw, so that the numbers in a call's arguments are sent as they were typed.
type Params = BTreeMap<&'static str, Box<RawValue>>;

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'a str,
    id: u64,
    method: &'a str,
    params: Params,
}

fn params<const N: usize>(members: [(&'static str, Value); N]) -> Params {
    members.into_iter().map(|(key, value)| (key, to_raw_value(&value).unwrap_or_default())).collect()
}

fn code_of(error: &anyhow::Error) -> Option<i64> {
    error.downcast_ref().map(|refused: &Refused| refused.code)
}

impl Client {
    pub(super) async fn connect(
        conversation: Conversation,
        introduction: &Introduction,
    ) -> anyhow::Result<Self> {
        let (era, introduction) = (introduction.era, introduction.clone());
        let mut client = Self { conversation, introduction, last_id: 0, is_stateless: era == Era::Stateless };
        if client.is_stateless {
            return Ok(client);
        }
        match client.ask("initialize", params(client.introduction.handshake())).await {
            Ok(_) => client.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?,
            Err(error) if code_of(&error) == Some(LOGIN_NEEDED) => return Err(error),
            // The share itself has said why, and asking in another way would get the same answer.
            Err(error) if error.downcast_ref().is_some_and(Refused::is_ours) => return Err(error),
            Err(error) if era == Era::Auto && error.is::<Refused>() => {
                client.is_stateless = true;
                client.ask("server/discover", Params::new()).await.map_err(|second| {
                    match [&error, &second].map(code_of) {
                        [Some(FAILED), _] => error,
                        [_, Some(FAILED | LOGIN_NEEDED)] => second,
                        _ => error.context(
                            "it refuses both `initialize` and `server/discover`; is it an MCP server?",
                        ),
                    }
                })?;
            }
            Err(error) if code_of(&error).is_some_and(|code| code != FAILED) => {
                return Err(error.context("it refuses `initialize`; try --era auto"));
            }
            Err(error) => return Err(error),
        }
        Ok(client)
    }

    pub async fn list_tools(&mut self) -> anyhow::Result<Vec<Tool>> {
        self.list("tools", Tool::read).await
    }

    /// Asks for everything that is pinned, so that the engine sees it. Gives the tools.
    pub(super) async fn read_definitions(&mut self) -> anyhow::Result<Vec<Tool>> {
        if self.introduction.era == Era::Stateless {
            self.ask("server/discover", Params::new()).await?;
        }
        let tools = self.list_tools().await?;
        // What a server will not show now is pinned when a client is first shown it.
        let _ = self.list("prompts", |_| Some(())).await;
        for page in tools.iter().filter_map(|tool| tool.page.as_ref()).collect::<BTreeSet<_>>() {
            let _ = self.ask("resources/read", params([("uri", json!(page))])).await;
        }
        Ok(tools)
    }

    /// Every entry of the list of `what`, each name once.
    async fn list<T>(
        &mut self,
        what: &str,
        read: impl Fn(json::Value<'_>) -> Option<T>,
    ) -> anyhow::Result<Vec<T>> {
        let (mut entries, mut names, mut cursors, mut cursor) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new(), None);
        for _ in 0..MAX_PAGES {
            let members = cursor.as_ref().map_or(Params::new(), |cursor| params([("cursor", json!(cursor))]));
            let page = match self.ask(&format!("{what}/list"), members).await {
                // It has no such list, or it wrote an empty cursor to mean that there are no more pages.
                Err(error)
                    if error.downcast_ref().is_some_and(|refused: &Refused| {
                        refused.code == -32601 || cursor.as_deref() == Some("")
                    }) =>
                {
                    return Ok(entries);
                }
                page => page?,
            };
            let page = Document::parse(page.as_bytes(), Dialect::Lenient)?;
            let listed = page.root().get(what).into_iter().flat_map(json::Value::items);
            entries.extend(
                listed.filter(|entry| names.insert(entry.get("name").map(text_of))).filter_map(&read),
            );
            cursor = page.root().get("nextCursor").and_then(json::Value::as_str).map(String::from);
            if cursor.is_none() || !cursors.insert(cursor.clone()) {
                return Ok(entries);
            }
        }
        bail!("the server's list of {what} did not end after {MAX_PAGES} pages")
    }

    /// The result, as JSON. `arguments` is JSON on one line.
    pub async fn call(&mut self, tool: &str, arguments: &str) -> anyhow::Result<String> {
        let mut members = params([("name", json!(tool))]);
        members.insert("arguments", RawValue::from_string(arguments.to_owned())?);
        for _ in 0..MAX_ROUNDS {
            let result = self.request("tools/call", members.clone()).await?;
            let document = Document::parse(result.as_bytes(), Dialect::Lenient)?;
            let root = document.root();
            if !root.get("resultType").is_some_and(|kind| kind.is("input_required")) {
                return Ok(text_of(root));
            }
            if root.get("inputRequests").is_some_and(|requests| requests.members().next().is_some()) {
                bail!("'{tool}' asks for input from a person or a model; call it from an MCP client");
            }
            members.remove("requestState");
            if let Some(state) = root.get("requestState") {
                members.insert("requestState", RawValue::from_string(text_of(state))?);
            }
            Timer::after(ROUND_PAUSE).await;
        }
        bail!("'{tool}' had not finished after {MAX_ROUNDS} rounds")
    }

    /// A request that should be answered promptly, unlike a call.
    async fn ask(&mut self, method: &str, members: Params) -> anyhow::Result<String> {
        let timeout = self.introduction.timeout;
        within(timeout, self.request(method, members)).await.ok_or(Silence(timeout))?
    }

    /// Gives the result as JSON.
    async fn request(&mut self, method: &str, mut members: Params) -> anyhow::Result<String> {
        if self.is_stateless {
            members.extend(params([("_meta", self.introduction.meta())]));
        }
        self.last_id += 1;
        self.send(&Request { jsonrpc: "2.0", id: self.last_id, method, params: members }).await?;
        loop {
            let line = self.conversation.receive().await.context("the connection ended")?;
            let document = Document::parse(&line, Dialect::Lenient)?;
            let message = document.root();
            let Some(id) = message.get("id") else { continue };
            if let Some(method) = message.get("method") {
                let (outcome, answer) = match method.is("ping") {
                    true => ("result", json!({})),
                    false => ("error", json!({ "code": -32601, "message": "Method not found" })),
                };
                let mut response = params([("jsonrpc", json!("2.0")), (outcome, answer)]);
                response.insert("id", RawValue::from_string(text_of(id))?);
                self.send(&response).await?;
            } else if id.as_f64() == Some(self.last_id as f64) {
                return message.get("result").map(text_of).ok_or_else(|| Refused::read(message).into());
            }
        }
    }

    async fn send(&self, message: &impl Serialize) -> anyhow::Result<()> {
        self.conversation.send(serde_json::to_string(message)? + "\n").await;
        Ok(())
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
            page: page_of(definition).map(|page| page.to_string()),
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

fn text_of(value: json::Value<'_>) -> String {
    String::from_utf8_lossy(value.raw()).into_owned()
}
