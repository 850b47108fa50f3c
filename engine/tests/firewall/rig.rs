//! An engine with a virtual clock, and a pile for each kind of action.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::policy::{Definitions, Glob, Policy};
use mcpwire_engine::record::{Ending, Fact};
use mcpwire_engine::redact::{Redactor, Rules};
use mcpwire_engine::{
    Action, Approval, ApprovalId, Closure, Engine, Event, GuestEvent, GuestId, Loss, Now, Role, Side,
};
use serde_json::{Value, json};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

pub struct Rig {
    engine: Engine,
    pub now: Now,
    /// The guest that the other methods are about.
    pub guest: GuestId,
    lines: BTreeMap<(GuestId, bool), Vec<Bytes>>,
    pub prompts: Vec<Approval>,
    pub withdrawn: Vec<ApprovalId>,
    pub opened: Vec<GuestId>,
    pub closed: Vec<(GuestId, Side, Closure)>,
    pub saved: Vec<Definitions>,
    pub facts: Vec<Fact>,
    pub ending: Option<Ending>,
}

impl Rig {
    pub fn new(role: Role, policy: Policy) -> Self {
        let now = Now { wall: Duration::from_secs(1_800_000_000), steady: Duration::ZERO };
        let mut rig = Self {
            engine: Engine::new(role, policy, 7, now),
            now,
            guest: GuestId(1),
            lines: BTreeMap::new(),
            prompts: Vec::new(),
            withdrawn: Vec::new(),
            opened: Vec::new(),
            closed: Vec::new(),
            saved: Vec::new(),
            facts: Vec::new(),
            ending: None,
        };
        rig.arrive(1);
        rig
    }

    pub fn share(policy: Policy) -> Self {
        Self::new(Role::Share, policy)
    }

    pub fn arrive(&mut self, guest: u64) {
        self.guest = GuestId(guest);
        self.event(Event::Arrived {
            guest: self.guest,
            fingerprint: format!("#{guest}"),
            path: "memory".into(),
        });
    }

    pub fn event(&mut self, event: Event) {
        self.engine.handle_event(self.now, event);
        while let Some(action) = self.engine.poll_action() {
            match action {
                Action::Forward { guest, to, bytes } | Action::Block { guest, to, bytes } => {
                    self.lines.entry((guest, to == Side::Client)).or_default().push(bytes);
                }
                Action::Redact { guest, bytes } => self.lines.entry((guest, true)).or_default().push(bytes),
                Action::Prompt(approval) => self.prompts.push(approval),
                Action::Withdraw(id) => self.withdrawn.push(id),
                Action::Open(guest) => self.opened.push(guest),
                Action::Close { guest, side, reason } => self.closed.push((guest, side, reason)),
                Action::SavePins(definitions) => self.saved.push(definitions),
                Action::Record(record) => self.facts.push(record.fact),
                Action::Exit(ending) => self.ending = Some(ending),
            }
        }
    }

    pub fn guest_event(&mut self, event: GuestEvent) {
        self.event(Event::Guest(self.guest, event));
    }

    pub fn server_ends(&mut self, cause: &str) {
        self.guest_event(GuestEvent::ServerEnded(Loss::new(cause)));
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
        self.guest_event(GuestEvent::Bytes(from, Bytes::copy_from_slice(bytes.as_ref())));
    }

    pub fn client(&mut self, message: impl ToString) {
        self.bytes(Side::Client, message.to_string() + "\n");
    }

    pub fn server(&mut self, message: impl ToString) {
        self.bytes(Side::Server, message.to_string() + "\n");
    }

    /// Takes the lines that one side has been sent.
    pub fn sent(&mut self, to: Side) -> Vec<Bytes> {
        self.lines.remove(&(self.guest, to == Side::Client)).unwrap_or_default()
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
        self.facts
            .iter()
            .filter_map(|fact| if let Fact::Notice(_, text) = fact { Some(text.as_str()) } else { None })
            .collect()
    }
}

pub fn allowing(list: &str) -> Policy {
    Policy { allow: Some(Glob::list(list)), ..Policy::default() }
}

pub fn redacting() -> Policy {
    Policy { redactor: Some(Redactor::new(&Rules::default()).unwrap()), ..Policy::default() }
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

/// `request` in the stateless era, with these members added to its `params`.
pub fn stateless(mut request: Value, members: Value) -> Value {
    request["params"]["_meta"] = json!({ VERSION: "2026-07-28", CAPABILITIES: { "elicitation": {} } });
    request["params"].as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    request
}

pub fn names(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|entry| entry[key].as_str().unwrap().to_owned()).collect()
}
