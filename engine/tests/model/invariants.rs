//! A whole share, run against a small model of what always holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::policy::{Glob, Policy};
use mcpwire_engine::record::Ending;
use mcpwire_engine::redact::{MARKER, Redactor, Rules};
use mcpwire_engine::{Action, Answer, Approval, Engine, Event, GuestEvent, GuestId, Loss, Now, Role, Side};
use serde_json::{Value, json};

use super::script::{self, Choices, ROOT, SECRET};

const BUDGET: usize = 12;
const CALLS_A_SECOND: usize = 4;

struct Model {
    engine: Engine,
    now: Now,
    events: Vec<(Now, Event)>,
    actions: Vec<Action>,
    guests: [Guest; 2],
    prompts: Vec<Approval>,
    /// The arguments of the calls that have had a yes, and have not run yet.
    approved: Vec<Value>,
    always: BTreeSet<String>,
    /// When each call that counts was forwarded.
    spent: Vec<Duration>,
}

#[derive(Default)]
struct Guest {
    is_closed: bool,
    /// By id, how many answers the client is still owed.
    owed: BTreeMap<String, isize>,
    cancelled: BTreeSet<String>,
    forwarded_ids: BTreeSet<String>,
    unanswered: Vec<Value>,
    /// Calls that the server has asked to see again.
    invited: Vec<Value>,
    /// The ids of the server's requests that the client was shown.
    shown: Vec<Value>,
}

fn engine() -> Engine {
    let policy = Policy {
        deny: Glob::list("denied"),
        confirm: Glob::list("asks"),
        redactor: Some(Redactor::new(&Rules::default()).unwrap()),
        max_calls: Some(BUDGET as u64),
        rate: Some(format!("{CALLS_A_SECOND}/s").parse().unwrap()),
        ttl: Some(Duration::from_secs(60)),
        max_message: 2048,
        ..Policy::default()
    };
    Engine::new(Role::Share, policy, 1, Now::default())
}

pub fn check(choices: &[u8]) {
    let mut choices = Choices(choices);
    let (events, actions, guests, prompts, approved, always, spent) = Default::default();
    let mut model = Model {
        engine: engine(),
        now: Now::default(),
        events,
        actions,
        guests,
        prompts,
        approved,
        always,
        spent,
    };
    for guest in [GuestId(0), GuestId(1)] {
        model.event(Event::Arrived { guest, fingerprint: String::new(), path: String::new() });
    }
    let chunk = 1 + choices.below(40);
    for serial in 0..200 {
        if choices.is_empty() {
            break;
        }
        model.step(&mut choices, &script::name(serial));
    }
    model.event(Event::Stop(Ending::Operator));
    for (index, guest) in model.guests.iter().enumerate() {
        let unanswered = guest.owed.iter().find(|(id, owed)| **owed != 0 && !guest.cancelled.contains(*id));
        assert_eq!(unanswered, None, "guest {index} is still owed an answer");
    }
    for guest in [GuestId(0), GuestId(1)] {
        model.event(Event::Guest(guest, GuestEvent::ServerEnded(Loss::new("ended"))));
    }
    assert!(matches!(model.actions.last(), Some(Action::Exit(_))));
    assert!(replay(&model.events, chunk) == model.actions, "the output depends on how the input was cut");
}

fn replay(events: &[(Now, Event)], chunk: usize) -> Vec<Action> {
    let mut engine = engine();
    for (now, event) in events {
        match event {
            Event::Guest(guest, GuestEvent::Bytes(side, bytes)) => bytes.chunks(chunk).for_each(|chunk| {
                engine.handle_event(
                    *now,
                    Event::Guest(*guest, GuestEvent::Bytes(*side, Bytes::copy_from_slice(chunk))),
                );
            }),
            other => engine.handle_event(*now, other.clone()),
        }
    }
    std::iter::from_fn(|| engine.poll_action()).collect()
}

impl Model {
    fn step(&mut self, choices: &mut Choices<'_>, id: &str) {
        let index = choices.below(2);
        let guest = &mut self.guests[index];
        match choices.below(32) {
            0..=8 => {
                let call = script::call(choices, id);
                self.request(index, id, script::respell(choices, &call));
            }
            9..=10 => {
                let Some(mut call) = choices.pick(&guest.invited) else { return };
                call["id"] = json!(id);
                script::add_answers(&mut call["params"]);
                self.request(index, id, call.to_string());
            }
            11..=12 => {
                let mut line = script::call(choices, &format!("damaged-{id}")).to_string().into_bytes();
                choices.damage(&mut line);
                self.line(index, Side::Client, line);
            }
            13 => {
                let params = json!({ "capabilities": { "roots": {} } });
                self.request(
                    index,
                    id,
                    json!({ "jsonrpc": "2.0", "id": id, "method": "initialize", "params": params })
                        .to_string(),
                );
            }
            14..=15 => {
                let Some(id) = choices.pick(&guest.owed.keys().cloned().collect::<Vec<_>>()) else { return };
                guest.cancelled.insert(id.clone());
                let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } });
                self.line(index, Side::Client, cancel.to_string());
            }
            16 => {
                let id = choices.pick(&[json!(0), json!(1), json!("0"), json!("")]);
                let response =
                    json!({ "jsonrpc": "2.0", "id": id, "result": { "roots": [{ "uri": ROOT }] } });
                self.line(index, Side::Client, response.to_string());
            }
            17..=22 if !guest.unanswered.is_empty() => {
                let request = guest.unanswered.remove(choices.below(guest.unanswered.len()));
                let (line, invites) = script::answer(choices, &request["id"]);
                guest
                    .invited
                    .extend(invites.then_some(request).filter(|request| request["method"] == "tools/call"));
                for _ in 0..=choices.below(8) / 7 {
                    self.line(index, Side::Server, line.clone());
                }
            }
            23 => {
                let method = choices.pick(&["roots/list", "elicitation/create"]);
                let request = json!({ "jsonrpc": "2.0", "id": choices.below(2), "method": method, "params": { "message": SECRET } });
                self.line(index, Side::Server, request.to_string());
            }
            24 => self.line(index, Side::Server, format!("log: {SECRET}")),
            25..=28 => {
                let Some(prompt) = choices.pick(&self.prompts) else { return };
                let answer = choices
                    .pick(&[Answer::Yes, Answer::Yes, Answer::Yes, Answer::No, Answer::Always])
                    .unwrap();
                self.approved.extend(
                    (answer == Answer::Yes).then(|| serde_json::from_slice(&prompt.arguments).unwrap()),
                );
                self.always.extend((answer == Answer::Always).then(|| prompt.tool.to_string()));
                self.event(Event::Answered(prompt.id, answer));
            }
            29 if choices.below(4) == 0 => {
                self.event(Event::Guest(
                    GuestId(index as u64),
                    GuestEvent::ServerEnded(Loss::new("crashed")),
                ));
            }
            _ => {
                self.now = self.now + Duration::from_millis(20 * choices.below(256) as u64);
                self.event(Event::Timeout);
            }
        }
    }

    fn request(&mut self, guest: usize, id: &str, line: String) {
        if !self.guests[guest].is_closed {
            self.guests[guest].owed.insert(id.to_owned(), 1);
        }
        self.line(guest, Side::Client, line);
    }

    fn line(&mut self, guest: usize, from: Side, line: impl Into<Vec<u8>>) {
        for line in line.into().split(|&byte| byte == b'\n') {
            self.event(Event::Guest(
                GuestId(guest as u64),
                GuestEvent::Bytes(from, [line, b"\n"].concat().into()),
            ));
        }
    }

    fn event(&mut self, event: Event) {
        self.events.push((self.now, event.clone()));
        self.engine.handle_event(self.now, event);
        while let Some(action) = self.engine.poll_action() {
            match &action {
                Action::Forward { guest, to: Side::Server, bytes }
                | Action::Block { guest, to: Side::Server, bytes } => {
                    self.server_receives(guest.0 as usize, bytes, matches!(action, Action::Block { .. }));
                }
                Action::Forward { guest, bytes, .. }
                | Action::Block { guest, bytes, .. }
                | Action::Redact { guest, bytes } => {
                    self.client_receives(guest.0 as usize, bytes);
                }
                Action::Prompt(approval) => self.prompts.push(approval.clone()),
                Action::Close { guest, side: Side::Client, .. } => {
                    self.guests[guest.0 as usize].is_closed = true
                }
                _ => {}
            }
            self.actions.push(action);
        }
    }

    fn client_receives(&mut self, guest: usize, line: &[u8]) {
        let (guest, message) = (&mut self.guests[guest], one_message(line));
        assert!(!guest.is_closed && !message.to_string().contains(SECRET), "{message}");
        assert!(!message.to_string().contains("roots/list"), "{message}");
        if message.get("method").is_some() {
            guest.shown.extend(message.get("id").cloned());
        } else if let Some(owed) = message["id"].as_str().and_then(|id| guest.owed.get_mut(id)) {
            *owed -= 1;
            assert_eq!(*owed, 0, "answered twice: {message}");
        }
    }

    fn server_receives(&mut self, guest: usize, line: &[u8], is_our_error: bool) {
        let (guest, message) = (&mut self.guests[guest], one_message(line));
        assert!(!line.contains(&b'\r'));
        // Written again it is the same, so it has no repeated key and nothing between its tokens.
        let has_escapes_or_numbers = line.contains(&b'\\') || message["id"].is_number();
        assert!(has_escapes_or_numbers || format!("{message}\n").as_bytes() == line);
        let Some(method) = message.get("method") else {
            let shown = guest.shown.iter().position(|id| *id == message["id"]);
            assert!(is_our_error || shown.map(|at| guest.shown.remove(at)).is_some(), "unasked: {message}");
            return;
        };
        let params = &message["params"];
        assert!(!params["inputResponses"].to_string().contains(ROOT) || method != "tools/call", "{message}");
        assert!(params["capabilities"].get("roots").is_none());
        assert!(params["_meta"]["io.modelcontextprotocol/clientCapabilities"].get("roots").is_none());
        if let Some(id) = message["id"].as_str().filter(|id| guest.owed.contains_key(*id)) {
            assert!(guest.forwarded_ids.insert(id.to_owned()), "sent twice: {message}");
            assert!(!guest.cancelled.contains(id), "run after it was cancelled: {message}");
        }
        guest.unanswered.extend(message.get("id").map(|_| message.clone()));

        let is_call = alike(&message, "method")
            .any(|method| method.as_str().is_some_and(|name| fold(name) == "tools/call"));
        if !is_call {
            return;
        }
        let tools: Vec<_> = alike(&message, "params").flat_map(|params| alike(params, "name")).collect();
        let [Value::String(tool)] = tools[..] else { panic!("no one name: {message}") };
        assert!(
            fold(tool) != "denied" && message.get("id").is_some() && message.get("result").is_none(),
            "{message}"
        );
        assert!(!params["arguments"].to_string().contains(MARKER));

        let is_same =
            |call: &Value| ["name", "arguments"].iter().all(|key| call["params"][key] == params[key]);
        if let Some(at) = guest.invited.iter().position(is_same).filter(|_| params["requestState"] == "state")
        {
            // An invitation that we turned down may still have been paid for anew, so this only ever undercounts.
            guest.invited.remove(at);
            return;
        }
        if fold(tool) == "asks" && !self.always.contains(tool) {
            let arguments = params.get("arguments").cloned().unwrap_or(json!({}));
            let yes = self.approved.iter().position(|approved| *approved == arguments);
            self.approved.remove(yes.unwrap_or_else(|| panic!("not approved: {message}")));
        }
        self.spent.push(self.now.steady);
        let recent = self.spent.iter().filter(|&&at| at + Duration::from_secs(1) > self.now.steady);
        assert!(
            self.spent.len() <= BUDGET && recent.count() <= CALLS_A_SECOND && self.now.steady.as_secs() < 60
        );
    }
}

fn one_message(line: &[u8]) -> Value {
    assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
    let message: Value = serde_json::from_slice(line).unwrap();
    assert_eq!(message["jsonrpc"], "2.0");
    message
}

/// Every member that Go would take for `key`.
fn alike<'a>(object: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter(move |(name, _)| fold(name) == key)
        .map(|(_, value)| value)
}

fn fold(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}
