//! A model of what always holds. It watches everything that leaves the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpwire_engine::record::RecordKind;
use mcpwire_engine::redact::MARKER;
use mcpwire_engine::rules::Quota;
use mcpwire_engine::{Action, Approval, Engine, Event, Label, Now, Outgoing, Record, Side};
use serde_json::{Value, json};

use super::script::{self, FOREIGN_TASK, ROOT, SECRET, canary, fold};
use super::spec::{Opening, Role, Spec};

pub struct Model {
    pub engine: Engine,
    pub role: Role,
    pub now: Now,
    pub events: Vec<(Now, Event)>,
    pub actions: Vec<Action>,
    pub connections: Vec<Connection>,
    pub accounts: Vec<Account>,
    pub prompts: Vec<Approval>,
    /// The arguments of the calls that have had a yes, and have not run yet.
    pub approved: Vec<Value>,
    /// Every task that a call has made.
    pub tasks: Vec<String>,
    /// Each line with a tag that a client was shown, and the account that it belongs to.
    pub tagged: Vec<(usize, String)>,
    /// By its nonce, the line that a call wrote back, and whose it was.
    pub written_back: BTreeMap<String, (usize, String)>,
    /// The kinds of thing that this run has reached.
    pub reached: BTreeSet<&'static str>,
}

pub struct Account {
    pub spec: Spec,
    pub quota: Quota,
    pub is_revoked: bool,
    pub always: BTreeSet<String>,
    pub tasks: BTreeSet<String>,
    /// When each call that surely counts was forwarded.
    spent: Vec<Duration>,
    /// When each call that may count was.
    forwarded: Vec<Duration>,
}

#[derive(Default)]
pub struct Connection {
    pub account: usize,
    pub is_closed: bool,
    pub is_server_closed: bool,
    /// Whether the engine waits to hear that a link is up.
    pub is_dialling: bool,
    pub is_link_down: bool,
    /// By id, how many answers the client is still owed.
    pub owed: BTreeMap<String, isize>,
    pub answers: BTreeMap<String, Value>,
    pub cancelled: BTreeSet<String>,
    pub forwarded_ids: BTreeSet<String>,
    pub unanswered: Vec<Value>,
    /// Calls that the server has asked to see again.
    pub invited: Vec<Value>,
    /// The requests that the client was shown.
    pub shown: Vec<Value>,
}

impl Account {
    pub fn new(spec: Spec, quota: Quota) -> Self {
        let (is_revoked, always, tasks, spent, forwarded) = Default::default();
        Self { spec, quota, is_revoked, always, tasks, spent, forwarded }
    }

    fn is_within_quota(&self, calls: &[Duration], more: usize, now: Duration) -> bool {
        let Quota { ttl, max_calls, rate } = self.quota;
        let recent = |per| calls.iter().filter(|&&at| at + per > now).count();
        ttl.is_none_or(|ttl| now < ttl)
            && max_calls.is_none_or(|most| calls.len() + more <= most as usize)
            && rate.is_none_or(|rate| recent(rate.per) + more <= rate.calls.get() as usize)
    }

    pub fn surely_has_a_call_left(&self, now: Duration) -> bool {
        !self.is_revoked && self.is_within_quota(&self.forwarded, 1, now)
    }
}

impl Model {
    pub fn event(&mut self, event: Event) {
        self.events.push((self.now, event.clone()));
        self.engine.handle_event(self.now, event);
        self.take_actions();
    }

    pub fn take_actions(&mut self) {
        while let Some(action) = self.engine.poll_action() {
            match &action {
                Action::Forward(message) | Action::Block(message) | Action::Redact(message) => {
                    let (index, read) = (message.connection.0 as usize - 1, one_message(message));
                    match message.to {
                        Side::Client => self.client_receives(index, read),
                        Side::Server => self.server_receives(
                            index,
                            read,
                            &message.bytes,
                            matches!(action, Action::Block(_)),
                        ),
                    }
                }
                Action::Prompt(approval) => {
                    assert!(!String::from_utf8_lossy(&approval.arguments).contains(SECRET));
                    self.prompts.push(approval.clone());
                }
                Action::Record(Record { kind: RecordKind::Message(message), .. })
                    if message.from == Side::Client =>
                {
                    assert!(!String::from_utf8_lossy(&message.payload).contains(SECRET));
                }
                Action::Open { connection, .. } => {
                    self.connections[connection.0 as usize - 1].is_dialling = self.role == Role::Join;
                }
                Action::Close { connection, side, .. } => {
                    let connection = &mut self.connections[connection.0 as usize - 1];
                    *if *side == Side::Client {
                        &mut connection.is_closed
                    } else {
                        &mut connection.is_server_closed
                    } = true;
                }
                _ => {}
            }
            self.actions.push(action);
        }
    }

    fn client_receives(&mut self, index: usize, message: Value) {
        let connection = &mut self.connections[index];
        let (Account { spec, tasks, .. }, text) = (&self.accounts[connection.account], message.to_string());
        assert!(!(connection.is_closed || spec.redacts && text.contains(SECRET)), "{text}");
        assert!(self.role == Role::Wrap || !text.contains("roots/list"), "{text}");
        let line = message["result"]["content"][0]["text"].as_str().filter(|line| line.contains("MCPWIRE:"));
        assert!(spec.restores || line.is_none(), "{text}");
        self.tagged.extend(line.map(|line| (connection.account, line.to_owned())));

        // What the rules hide does not cross, and a principal sees only its own tasks.
        let check = |kind: &str, name: &str, is_open: bool| {
            assert!(
                is_open || !text.contains(&canary(kind, name)),
                "{kind} {name} crossed under {spec:?}: {text}"
            );
        };
        script::TOOLS.iter().for_each(|name| check("tool", name, spec.shows_tool(name)));
        script::PROMPTS.iter().for_each(|name| check("prompt", name, spec.shows_prompt(name)));
        for uri in script::RESOURCES {
            check("resource", uri, spec.shows_resource(uri));
            check("embedded", uri, spec.shows_resource(uri) || spec.resources == Opening::Absent);
        }
        check("instructions", "changed", !spec.pinned);
        for task in self.tasks.iter().map(String::as_str).chain([FOREIGN_TASK]) {
            check("task", task, tasks.contains(task) || !guards_tasks(self.role, spec));
        }

        if message.get("method").is_some() {
            connection.shown.extend(message.get("id").is_some().then_some(message));
        } else if let Some((id, owed)) =
            message["id"].as_str().and_then(|id| Some((id, connection.owed.get_mut(id)?)))
        {
            *owed -= 1;
            assert_eq!(*owed, 0, "answered twice: {text}");
            connection.answers.insert(id.to_owned(), message.clone());
        }
    }

    fn server_receives(&mut self, index: usize, message: Value, line: &[u8], is_our_error: bool) {
        let connection = &mut self.connections[index];
        let (account, text) = (&self.accounts[connection.account], message.to_string());
        assert!(!connection.is_server_closed && !account.is_revoked && !line.contains(&b'\r'), "{text}");
        assert!(
            is_our_error || !(account.spec.redacts && text.contains(MARKER.trim_end_matches(']'))),
            "{text}"
        );
        // Written again it is the same, so it has no repeated key and nothing between its tokens.
        let has_escapes_or_numbers =
            line.contains(&b'\\') || text.contains("\"limit\"") || message["id"].is_number();
        assert!(has_escapes_or_numbers || format!("{text}\n").as_bytes() == line);
        let Some(method) = message["method"].as_str() else {
            let shown = connection.shown.iter().position(|request| request["id"] == message["id"]);
            assert!(is_our_error || shown.map(|at| connection.shown.remove(at)).is_some(), "unasked: {text}");
            return;
        };
        let params = &message["params"];
        assert!(
            !(self.role.has_guests()
                && params["inputResponses"].to_string().contains(ROOT)
                && method == "tools/call"),
            "{text}"
        );
        let capabilities =
            [&params["capabilities"], &params["_meta"]["io.modelcontextprotocol/clientCapabilities"]];
        let declares_roots = capabilities.iter().any(|declared| declared.get("roots").is_some());
        assert!(self.role == Role::Wrap || !declares_roots, "{text}");
        if let Some(id) = message["id"].as_str().filter(|id| connection.owed.contains_key(*id)) {
            // A listen is sent again on a fresh session, where the first is unknown.
            let is_new = connection.forwarded_ids.insert(id.to_owned()) || method == "subscriptions/listen";
            assert!(
                is_new && !connection.cancelled.contains(id),
                "sent twice, or after it was cancelled: {text}"
            );
        }
        connection.unanswered.extend(message.get("id").map(|_| message.clone()));

        let (spec, subject) = (&account.spec, |key: &str| params[key].as_str().unwrap_or_default());
        let is_own = message["id"].as_str().is_some_and(|id| id.starts_with("mcpwire-"));
        let is_allowed = match method {
            "resources/read" | "resources/subscribe" => is_own || spec.shows_resource(subject("uri")),
            "prompts/get" => spec.shows_prompt(subject("name")),
            "tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/update" => {
                self.reached.insert("task");
                let has_root = self.role.has_guests() && text.contains(ROOT);
                !has_root && (account.tasks.contains(subject("taskId")) || !guards_tasks(self.role, spec))
            }
            "subscriptions/listen" => {
                let mut uris =
                    params["notifications"]["resourceSubscriptions"].as_array().into_iter().flatten();
                self.role == Role::Join || uris.all(|uri| spec.shows_resource(uri.as_str().unwrap()))
            }
            _ => true,
        };
        assert!(is_allowed, "passed under {spec:?}: {text}");
        if alike(&message, "method")
            .any(|method| method.as_str().is_some_and(|name| fold(name) == "tools/call"))
        {
            self.call_arrives(index, &message);
        }
    }

    fn call_arrives(&mut self, index: usize, message: &Value) {
        let (connection, params) = (&mut self.connections[index], &message["params"]);
        let account = &mut self.accounts[connection.account];
        let tools: Vec<_> = alike(message, "params").flat_map(|params| alike(params, "name")).collect();
        let [Value::String(tool)] = tools[..] else { panic!("no one name: {message}") };
        assert!(message.get("id").is_some() && message.get("result").is_none(), "{message}");
        assert!(
            account.spec.allows_call(tool, &params["arguments"]),
            "passed under {:?}: {message}",
            account.spec
        );

        // A secret is put back only in its own line, for its own principal, and where the rules now say so.
        let written = &params["arguments"];
        if written.to_string().contains(SECRET) {
            let (owner, line) = &self.written_back[written["nonce"].as_str().unwrap()];
            assert!(
                account.spec.restores && ["open", "asks"].contains(&&**tool) && *owner == connection.account
            );
            assert!(written["text"] == format!("mail {SECRET} now") && line.ends_with("] now"), "{message}");
            self.reached.insert("restored");
        }

        account.forwarded.push(self.now.steady);
        // A line that was written back arrives with its secret or with its marker, as the rules are at each round.
        let as_sent = |params: &Value| {
            let mut arguments = params["arguments"].clone();
            if let Some((_, line)) =
                arguments["nonce"].as_str().and_then(|nonce| self.written_back.get(nonce))
                && arguments["text"] == format!("mail {SECRET} now")
            {
                arguments["text"] = json!(line);
            }
            arguments
        };
        let is_same = |call: &Value| {
            call["params"]["name"] == params["name"] && as_sent(&call["params"]) == as_sent(params)
        };
        if let Some(at) =
            connection.invited.iter().position(is_same).filter(|_| params["requestState"] == "state")
        {
            // A round that the engine did not expect has been paid for anew, so this only ever undercounts.
            connection.invited.remove(at);
            self.reached.insert("later round");
            return;
        }
        if account.spec.asks_about(tool) && !account.always.contains(tool) {
            let arguments = if written.is_null() { json!({}) } else { as_sent(params) };
            let yes = self.approved.iter().position(|approved| *approved == arguments);
            self.approved.remove(yes.unwrap_or_else(|| panic!("not approved: {message}")));
        }
        account.spent.push(self.now.steady);
        assert!(account.is_within_quota(&account.spent, 0, self.now.steady), "over {:?}", account.quota);
    }
}

fn guards_tasks(role: Role, spec: &Spec) -> bool {
    role.has_guests() || spec.tools != Opening::Absent
}

fn one_message(outgoing: &Outgoing) -> Value {
    let line = &outgoing.bytes;
    assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
    let message: Value = serde_json::from_slice(line).unwrap();
    assert_eq!(message["jsonrpc"], "2.0");
    if let Label::Request(id, _) | Label::Response(id, _) = &outgoing.label {
        assert_eq!(serde_json::from_str::<Value>(&id.to_string()).unwrap(), message["id"]);
        assert_eq!(matches!(outgoing.label, Label::Request(..)), message.get("method").is_some());
    }
    message
}

/// Every member that Go would take for `key`.
fn alike<'a>(object: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter(move |(name, _)| name.trim() == *name && fold(name) == key)
        .map(|(_, value)| value)
}
