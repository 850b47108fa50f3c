//! An engine with a virtual clock, and a pile for each kind of action.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::record::RecordKind;
use mcpwire_engine::redact::{self, Redactor};
use mcpwire_engine::rules::{Definitions, Glob, Grant, Principal, Quota, Rules};
use mcpwire_engine::{
    Action, Approval, ApprovalId, Arrival, CloseReason, ConnectionEvent, ConnectionId, Engine, Event,
    ExitReason, Now, Save, Settings, Side, UpstreamError,
};
use serde_json::{Value, json};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The documented limit on one connection's unanswered requests.
pub const MAX_REQUESTS: usize = 1024;

pub struct Harness {
    engine: Engine,
    pub now: Now,
    /// The connection that the other methods are about.
    pub connection: ConnectionId,
    lines: BTreeMap<(ConnectionId, Side), Vec<Bytes>>,
    pub prompts: Vec<Approval>,
    pub withdrawn: Vec<ApprovalId>,
    pub opened: Vec<ConnectionId>,
    pub closed: Vec<(ConnectionId, Side, CloseReason)>,
    pub turned_away: Vec<CloseReason>,
    pub saved: Vec<Save>,
    /// Whether every save fails.
    pub is_disk_full: bool,
    /// Without their payloads, which would count against a memory budget.
    pub records: Vec<RecordKind>,
    /// The guest that each of those records names.
    pub guests: Vec<Option<Arc<str>>>,
    pub exit: Option<ExitReason>,
}

impl Harness {
    /// An engine with no principal and no connection.
    pub fn empty(settings: Settings) -> Self {
        let now = Now { wall: Duration::from_secs(1_800_000_000), steady: Duration::ZERO };
        let (lines, prompts, withdrawn, opened, closed, turned_away, saved, is_disk_full, records, exit) =
            Default::default();
        let (engine, connection) = (Engine::new(settings, 7, now), ConnectionId(0));
        Self {
            engine,
            now,
            connection,
            lines,
            prompts,
            withdrawn,
            opened,
            closed,
            turned_away,
            saved,
            is_disk_full,
            records,
            guests: Vec::new(),
            exit,
        }
    }

    /// An engine with one connection under this grant.
    pub fn granting(settings: Settings, grant: Grant) -> Self {
        let mut harness = Self::empty(settings);
        harness.event(Event::Grant(Principal::default(), grant));
        harness.arrive();
        harness
    }

    pub fn new(settings: Settings, rules: Rules) -> Self {
        Self::granting(settings, Grant::new("server", rules))
    }

    pub fn share(rules: Rules) -> Self {
        Self::new(Settings::share(), rules)
    }

    pub fn limited(quota: Quota, rules: Rules) -> Self {
        Self::granting(Settings::share(), Grant { quota, ..Grant::new("server", rules) })
    }

    pub fn arrive(&mut self) {
        self.arrive_as(Arrival::default());
    }

    pub fn arrive_as(&mut self, arrival: Arrival) {
        match self.engine.admit(self.now, arrival) {
            Ok(connection) => self.connection = connection,
            Err(reason) => self.turned_away.push(reason),
        }
        self.take_actions();
    }

    pub fn event(&mut self, event: Event) {
        self.engine.handle_event(self.now, event);
        self.take_actions();
    }

    fn take_actions(&mut self) {
        while let Some(action) = self.engine.poll_action() {
            match action {
                Action::Forward(message) | Action::Block(message) | Action::Redact(message) => {
                    self.lines.entry((message.connection, message.to)).or_default().push(message.bytes);
                }
                Action::Prompt(approval) => self.prompts.push(approval),
                Action::Withdraw(id) => self.withdrawn.push(id),
                Action::Open { connection, .. } => self.opened.push(connection),
                Action::Close { connection, side, reason } => self.closed.push((connection, side, reason)),
                Action::Save(_) if self.is_disk_full => {
                    self.engine.handle_event(self.now, Event::SaveFailed("the disk is full".into()));
                }
                Action::Save(save) => self.saved.push(save),
                Action::Record(mut record) => {
                    if let RecordKind::Message(message) = &mut record.kind {
                        (message.payload, message.delivered) = (Bytes::new(), None);
                    }
                    self.guests.push(record.guest);
                    self.records.push(record.kind);
                }
                Action::Exit(reason) => self.exit = Some(reason),
            }
        }
    }

    pub fn connection_event(&mut self, event: ConnectionEvent) {
        self.event(Event::Connection(self.connection, event));
    }

    pub fn server_ends(&mut self, cause: &str) {
        self.connection_event(ConnectionEvent::ServerEnded(UpstreamError::lost(cause)));
    }

    pub fn may_read(&mut self, connection: u64) -> bool {
        self.engine.may_read(self.now, ConnectionId(connection))
    }

    /// All the definitions that were saved, as a pin file would hold them.
    pub fn pinned(&self, mut stored: Definitions) -> Definitions {
        for save in &self.saved {
            if let Save::Pins { accepted, .. } = save.clone() {
                accepted
                    .into_iter()
                    .for_each(|(section, pins)| stored.entry(section).or_default().extend(pins));
            }
        }
        stored
    }

    /// Answers a listing of the engine's own, and gives its `params`.
    #[track_caller]
    pub fn list(&mut self, result: Value) -> Value {
        let mut asked = self.one(Side::Server);
        assert!(asked["method"].as_str().unwrap().ends_with("/list"), "{asked}");
        self.server(response(asked["id"].take(), result));
        asked["params"].take()
    }

    /// Lets time pass, waking the engine only when it has asked to be woken.
    pub fn wait(&mut self, seconds: f64) {
        let end = self.now.steady + Duration::from_secs_f64(seconds);
        while let Some(at) = self.engine.poll_timeout().filter(|&at| at <= end) {
            self.now = self.now + at.saturating_sub(self.now.steady);
            self.event(Event::Timeout);
            assert!(
                self.engine.poll_timeout().is_none_or(|next| next > self.now.steady),
                "the engine would spin"
            );
        }
        self.now = self.now + (end - self.now.steady);
    }

    pub fn bytes(&mut self, from: Side, bytes: impl AsRef<[u8]>) {
        self.connection_event(ConnectionEvent::Bytes(from, Bytes::copy_from_slice(bytes.as_ref())));
    }

    pub fn client(&mut self, message: impl ToString) {
        self.bytes(Side::Client, message.to_string() + "\n");
    }

    pub fn server(&mut self, message: impl ToString) {
        self.bytes(Side::Server, message.to_string() + "\n");
    }

    /// Takes the lines that one side has been sent.
    pub fn sent(&mut self, to: Side) -> Vec<Bytes> {
        self.lines.remove(&(self.connection, to)).unwrap_or_default()
    }

    pub fn messages(&mut self, to: Side) -> Vec<Value> {
        self.sent(to).iter().map(|line| serde_json::from_slice(line).unwrap()).collect()
    }

    /// Takes the only message that one side has been sent.
    #[track_caller]
    pub fn one(&mut self, to: Side) -> Value {
        let mut messages = self.messages(to);
        assert_eq!(messages.len(), 1, "to the {to:?}: {messages:?}");
        messages.remove(0)
    }

    #[track_caller]
    pub fn nothing(&mut self, to: Side) {
        assert_eq!(self.sent(to), Vec::<Bytes>::new());
    }

    /// Sends a client's message, which must reach the server, and gives it as it arrived there.
    #[track_caller]
    pub fn passes(&mut self, message: impl ToString) -> Value {
        self.client(message);
        self.nothing(Side::Client);
        self.one(Side::Server)
    }

    /// Sends a client's message, which must not reach the server, and gives the error that it gets.
    #[track_caller]
    pub fn refused(&mut self, message: impl ToString) -> String {
        self.client(message);
        self.nothing(Side::Server);
        self.error()
    }

    /// Takes the only message that the client has been sent, as `CODE MESSAGE`.
    #[track_caller]
    pub fn error(&mut self) -> String {
        let response = self.one(Side::Client);
        let message = response["error"]["message"].as_str().unwrap_or_else(|| panic!("no error: {response}"));
        format!("{} {message}", response["error"]["code"])
    }

    /// Has the server answer a request with `result`, and gives what the client sees of it.
    #[track_caller]
    pub fn exchange(&mut self, request: Value, result: Value) -> Value {
        let forwarded = self.passes(request);
        self.server(response(forwarded["id"].clone(), result));
        self.one(Side::Client)["result"].take()
    }

    pub fn notices(&self) -> Vec<&str> {
        self.records
            .iter()
            .filter_map(
                |record| if let RecordKind::Notice(_, text) = record { Some(text.as_str()) } else { None },
            )
            .collect()
    }
}

pub fn allowing(list: &str) -> Rules {
    Rules { allow: Some(Glob::list(list)), ..Rules::default() }
}

pub fn calls(most: u64) -> Quota {
    Quota { max_calls: Some(most), ..Quota::default() }
}

pub fn redacting() -> Rules {
    Rules { redactor: Some(Redactor::new(&redact::Rules::default()).unwrap().into()), ..Rules::default() }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub fn response(id: impl Into<Value>, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "result": result })
}

pub fn call(id: u64, tool: &str) -> Value {
    call_with(id, tool, json!({}))
}

pub fn call_with(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

pub fn cancel(id: u64) -> Value {
    notification("notifications/cancelled", json!({ "requestId": id }))
}

pub fn initialize(capabilities: Value) -> Value {
    request(0, "initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities }))
}

/// `request` as a stateless one, with these members added to its `params`.
pub fn stateless(mut request: Value, members: Value) -> Value {
    request["params"]["_meta"] = json!({ VERSION: "2026-07-28", CAPABILITIES: { "elicitation": {} } });
    request["params"].as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    request
}

pub fn names(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|entry| entry[key].as_str().unwrap().to_owned()).collect()
}
