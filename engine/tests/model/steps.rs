//! One run of the model: a hostile client, a careless server and a fickle operator, by arbitrary choices.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use mcpwire_engine::redact::MARKER;
use mcpwire_engine::rules::{Grant, Principal, Quota};
use mcpwire_engine::{
    Action, Answer, Arrival, ConnectionEvent, ConnectionId, Engine, Event, ExitReason, Now, Side,
    UpstreamError,
};
use serde_json::{Value, json};

use super::invariants::{Account, Connection, Model};
use super::script::{self, Choices, FOREIGN_TASK, ROOT, SECRET, Sequel};
use super::spec::{self, Role, Spec};

const MAX_STEPS: usize = 200;

/// Gives the kinds of thing that the run reached.
pub fn check(choices: &[u8]) -> BTreeSet<&'static str> {
    let choices = &mut Choices(choices);
    let role = choices.pick(&[Role::Share, Role::Lasting, Role::Wrap, Role::Join]).unwrap();
    let (now, events, actions, connections, accounts, prompts, approved, tasks, reached) = Default::default();
    let engine = Engine::new(role.settings(), 1, now);
    let mut model = Model {
        engine,
        role,
        now,
        events,
        actions,
        connections,
        accounts,
        prompts,
        approved,
        tasks,
        tagged: Vec::new(),
        written_back: Default::default(),
        reached,
    };
    for account in 0..1 + usize::from(role == Role::Lasting) {
        // A link's queue lies between a call's verdict and its arrival, so its time of arrival says nothing.
        let quota = if role == Role::Join { Quota::default() } else { spec::draw_quota(choices) };
        model.accounts.push(Account::new(Spec::draw(choices), quota));
        model.grant(account);
    }
    let grants = model.events.len();
    for index in 0..1 + usize::from(role.has_guests()) {
        let account = index % model.accounts.len();
        model.connections.push(Connection {
            account,
            is_link_down: role == Role::Join,
            ..Connection::default()
        });
        model.engine.admit(model.now, arrival(account)).unwrap();
        model.take_actions();
        model.connect(index);
    }
    let chunk = 1 + choices.below(40);
    for serial in 0..MAX_STEPS {
        if !choices.is_empty() {
            model.step(choices, &script::name(serial));
        }
    }
    model.finish();
    assert!(replay(&model, grants, chunk) == model.actions, "the output depends on how the input was cut");
    model.reached
}

fn principal(account: usize) -> Principal {
    Principal(account.to_string().into())
}

fn arrival(account: usize) -> Arrival {
    Arrival { principal: principal(account), ..Arrival::default() }
}

fn replay(model: &Model, grants: usize, chunk: usize) -> Vec<Action> {
    let mut engine = Engine::new(model.role.settings(), 1, Now::default());
    for (number, (now, event)) in model.events.iter().enumerate() {
        match event {
            Event::Connection(id, ConnectionEvent::Bytes(side, bytes)) => {
                bytes.chunks(chunk).for_each(|chunk| {
                    engine.handle_event(
                        *now,
                        Event::Connection(*id, ConnectionEvent::Bytes(*side, Bytes::copy_from_slice(chunk))),
                    );
                })
            }
            other => engine.handle_event(*now, other.clone()),
        }
        for connection in model.connections.iter().filter(|_| number + 1 == grants) {
            engine.admit(*now, arrival(connection.account)).unwrap();
        }
    }
    std::iter::from_fn(|| engine.poll_action()).collect()
}

impl Model {
    fn step(&mut self, choices: &mut Choices<'_>, id: &str) {
        let index = choices.below(self.connections.len());
        let connection = &mut self.connections[index];
        match choices.below(48) {
            0..=7 => {
                let mut call = script::call(choices, id);
                if let Some((owner, line)) = choices.pick(&self.tagged).filter(|_| choices.below(2) == 1) {
                    let line = if choices.below(4) == 1 { line + " and more" } else { line };
                    call["params"]["arguments"]["text"] = json!(line);
                    self.written_back.insert(id.to_owned(), (owner, line));
                }
                self.request(index, id, script::respell(choices, &call));
            }
            8..=13 => self.request(index, id, script::other_request(choices, id, &self.tasks).to_string()),
            14..=16 => {
                let Some(mut call) = choices.pick(&connection.invited) else { return };
                if let Some((_, line)) = call["params"]["arguments"]["nonce"]
                    .as_str()
                    .and_then(|nonce| self.written_back.get(nonce))
                {
                    call["params"]["arguments"]["text"] = json!(line);
                }
                call["id"] = json!(id);
                script::add_answers(&mut call["params"]);
                self.request(index, id, call.to_string());
            }
            17..=18 => {
                let mut line = script::call(choices, &format!("damaged-{id}")).to_string().into_bytes();
                choices.damage(&mut line);
                self.line(index, Side::Client, line);
            }
            19..=20 => {
                let Some(id) = choices.pick(&connection.owed.keys().cloned().collect::<Vec<_>>()) else {
                    return;
                };
                let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } });
                connection.cancelled.insert(id);
                self.line(index, Side::Client, cancel.to_string());
            }
            21..=23 => self.client_answers(choices, index),
            24..=33 if !connection.unanswered.is_empty() => self.server_answers(choices, index),
            34..=35 => self.server_speaks(choices, index),
            36..=38 => {
                let Some(prompt) = choices.pick(&self.prompts) else { return };
                let answer = choices
                    .pick(&[
                        Answer::Yes,
                        Answer::Yes,
                        Answer::Yes,
                        Answer::No,
                        Answer::NoBecause("no".into()),
                        Answer::Always,
                    ])
                    .unwrap();
                let account = &mut self.accounts[self.connections[prompt.connection.0 as usize - 1].account];
                account.always.extend((answer == Answer::Always).then(|| prompt.tool.to_string()));
                self.approved.extend(
                    (answer == Answer::Yes).then(|| serde_json::from_slice(&prompt.arguments).unwrap()),
                );
                self.event(Event::Answered(prompt.id, answer));
            }
            39..=42 => self.probe(choices, index, id),
            43 if self.role == Role::Join || choices.below(4) == 1 => self.lose_server(index),
            // What waits for a link has been let through already.
            44 if !connection.is_link_down
                && connection.unanswered.iter().all(|asked| asked["method"] != "initialize") =>
            {
                let account = connection.account;
                if self.role == Role::Lasting && choices.below(4) == 1 {
                    self.accounts[account].is_revoked = true;
                    self.reached.insert("revocation");
                    self.event(Event::Revoke(principal(account)));
                } else if !self.accounts[account].is_revoked {
                    self.accounts[account].spec = Spec::draw(choices);
                    self.reached.insert("new rules");
                    self.grant(account);
                }
            }
            _ => {
                self.wait(Duration::from_millis(20 * choices.below(256) as u64));
                self.connect(index);
            }
        }
    }

    fn grant(&mut self, account: usize) {
        let Account { spec, quota, .. } = self.accounts[account];
        let quota = Quota { ttl: quota.ttl.map(|ttl| ttl.saturating_sub(self.now.steady)), ..quota };
        self.event(Event::Grant(principal(account), Grant { quota, ..Grant::new("server", spec.rules()) }));
    }

    fn client_answers(&mut self, choices: &mut Choices<'_>, index: usize) {
        let shown = choices.pick(&self.connections[index].shown);
        let guessed = [json!(0), json!(1), json!("0"), json!("")];
        let id =
            shown.as_ref().map_or_else(|| choices.pick(&guessed).unwrap(), |request| request["id"].clone());
        let content =
            choices.pick(&[json!({ "approve": true }), json!({}), json!({ "text": MARKER })]).unwrap();
        if let Some(form) = shown.filter(|_| content["approve"] == true) {
            self.note_approval(&form["params"]);
        }
        let result = json!({ "action": "accept", "content": content, "roots": [{ "uri": ROOT }] });
        self.line(index, Side::Client, script::response(&json!({ "id": id }), result));
    }

    /// Notes a yes to a form, if it is one of ours. Its message ends with the call's arguments.
    fn note_approval(&mut self, form: &Value) {
        let arguments = form["message"].as_str().and_then(|message| message.split_once("?\n\n"));
        self.approved.extend(arguments.map(|(_, arguments)| {
            // The form spells out invisible characters as Rust does, and a damaged line may have brought one.
            serde_json::from_str(&arguments.replace("\\u{7f}", "\u{7f}")).unwrap()
        }));
        self.reached.insert("form");
    }

    fn server_answers(&mut self, choices: &mut Choices<'_>, index: usize) {
        let connection = &mut self.connections[index];
        let request = connection.unanswered.remove(choices.below(connection.unanswered.len()));
        if request["method"] == "initialize" && is_own(&request) {
            return self.answer_properly(index, &request);
        }
        let (line, sequel) = script::careless_answer(choices, &request, &self.tasks);
        match sequel {
            Sequel::None => {}
            Sequel::Round => connection.invited.push(request),
            Sequel::Task(task) => {
                self.accounts[connection.account].tasks.insert(task.clone());
                self.tasks.push(task);
            }
        }
        for _ in 0..=choices.below(8) / 7 {
            self.line(index, Side::Server, line.clone());
        }
    }

    fn answer_properly(&mut self, index: usize, request: &Value) {
        self.line(index, Side::Server, script::response(request, script::result(request, &self.tasks)));
    }

    fn server_speaks(&mut self, choices: &mut Choices<'_>, index: usize) {
        let (task, uri) = (
            choices.pick(&self.tasks).unwrap_or(FOREIGN_TASK.into()),
            choices.pick(&script::RESOURCES).unwrap(),
        );
        let (id, method, params) = match choices.below(6) {
            0 => return self.line(index, Side::Server, format!("log: {SECRET}")),
            1 => (None, "notifications/tasks", script::task_state(&task)),
            2 => (
                None,
                "notifications/resources/updated",
                json!({ "uri": uri, "title": script::canary("resource", uri) }),
            ),
            3 => (None, "notifications/tools/list_changed", json!({})),
            _ => (
                Some(choices.below(2)),
                choices.pick(&["roots/list", "elicitation/create"]).unwrap(),
                json!({ "message": SECRET }),
            ),
        };
        let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        id.into_iter().for_each(|id| message["id"] = json!(id));
        self.line(index, Side::Server, message.to_string());
    }

    /// An allowed request arrives and its answer comes back, whatever has happened before.
    fn probe(&mut self, choices: &mut Choices<'_>, index: usize, id: &str) {
        // Whatever a careless answer has left waiting is settled first, since it could use up the quota.
        self.wait(Duration::from_secs(1));
        self.serve_own_requests(index);
        let (connection, is_stateless) = (&self.connections[index], choices.below(2) == 1);
        let (account, tool) = (&self.accounts[connection.account], choices.pick(&script::TOOLS).unwrap());
        let (spec, arguments) = (account.spec, json!({ "nonce": id, "limit": 1 }));
        let (is_allowed, method, params) = match choices.below(4) {
            1 => (spec.shows_resource("memo://open/a"), "resources/read", json!({ "uri": "memo://open/a" })),
            2 => (spec.shows_prompt("open"), "prompts/get", json!({ "name": "open" })),
            _ => (
                spec.allows_call(tool, &arguments),
                "tools/call",
                json!({ "name": tool, "arguments": arguments }),
            ),
        };
        if !is_allowed
            || connection.is_closed
            || connection.is_server_closed
            || !account.surely_has_a_call_left(self.now.steady)
        {
            return;
        }
        let greeting = format!("{id}-greeting");
        self.request(index, &greeting, script::initialize(&greeting).to_string());
        let (mut request, prompts) = (script::request(is_stateless, id, method, params), self.prompts.len());
        self.request(index, id, request.to_string());
        self.serve_own_requests(index);
        let is_approved = self.approve(index, &mut request, prompts);
        self.serve_own_requests(index);

        let unanswered = &mut self.connections[index].unanswered;
        let arrived = unanswered.extract_if(.., |arrived| arrived["id"] == request["id"]).next();
        let answer =
            |model: &Self| model.connections[index].answers.get(request["id"].as_str().unwrap()).cloned();
        let arrived = arrived.unwrap_or_else(|| panic!("under {spec:?}, {request} got {:?}", answer(self)));
        assert_eq!(arrived["params"]["arguments"], request["params"]["arguments"]);
        self.answer_properly(index, &arrived);
        let answer = answer(self).unwrap_or_default()["result"].to_string();
        assert!(answer.contains("mail ") || answer.contains("memo://open/a"), "{request} got {answer}");
        self.reached.insert(if is_approved { "approved probe" } else { "probe" });
    }

    /// Says yes to the question about `call`, in whichever way it was asked. False if there was none.
    fn approve(&mut self, index: usize, call: &mut Value, earlier_prompts: usize) -> bool {
        let (connection, id) = (&self.connections[index], call["id"].as_str().unwrap().to_owned());
        let yes = json!({ "action": "accept", "content": { "approve": true } });
        let is_about_it = |form: &&Value| form["params"]["message"].to_string().contains(&id);
        if let Some(prompt) = self.prompts[earlier_prompts..].last().cloned() {
            self.approved.push(serde_json::from_slice(&prompt.arguments).unwrap());
            self.event(Event::Answered(prompt.id, Answer::Yes));
        } else if let Some(form) = connection.shown.iter().find(is_about_it).cloned() {
            self.note_approval(&form["params"]);
            self.line(index, Side::Client, script::response(&form, yes));
        } else if let Some(result) =
            connection.answers.get(&id).and_then(|answer| answer.get("result")).cloned()
        {
            self.note_approval(&result["inputRequests"]["mcpwire-approval"]["params"]);
            call["params"]["requestState"] = result["requestState"].clone();
            call["params"]["inputResponses"] = json!({ "mcpwire-approval": yes });
            call["id"] = json!(format!("{id}-again"));
            self.request(index, &format!("{id}-again"), call.to_string());
        } else {
            return false;
        }
        true
    }

    /// Brings the link up, and answers the engine's own requests as a good server would.
    fn serve_own_requests(&mut self, index: usize) {
        if self.connections[index].is_link_down {
            self.wait(Duration::from_secs(16));
            self.connect(index);
        }
        while let Some(found) = self.connections[index].unanswered.iter().position(is_own) {
            let request = self.connections[index].unanswered.remove(found);
            self.answer_properly(index, &request);
        }
    }

    fn connect(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        if std::mem::take(&mut connection.is_dialling) {
            connection.is_link_down = false;
            self.reached.extend((self.now != Now::default()).then_some("reconnection"));
            self.connection_event(index, ConnectionEvent::Connected { max_message: script::MAX_MESSAGE });
        }
    }

    fn lose_server(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        if !connection.is_link_down || std::mem::take(&mut connection.is_dialling) {
            connection.is_link_down = true;
            connection.unanswered.clear();
            self.connection_event(index, ConnectionEvent::ServerEnded(UpstreamError::lost("crashed")));
        }
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        self.event(Event::Timeout);
        assert!(
            self.engine.poll_timeout().is_none_or(|next| next > self.now.steady),
            "the engine would spin"
        );
    }

    fn finish(&mut self) {
        self.event(Event::Stop(ExitReason::Operator));
        (0..self.connections.len()).for_each(|index| self.lose_server(index));
        assert!(matches!(self.actions.last(), Some(Action::Exit(_))));
        for connection in &self.connections {
            let unanswered =
                connection.owed.iter().find(|(id, owed)| **owed != 0 && !connection.cancelled.contains(*id));
            assert_eq!(unanswered, None, "a client is still owed an answer");
        }
    }

    fn request(&mut self, index: usize, id: &str, line: String) {
        if !self.connections[index].is_closed {
            self.connections[index].owed.insert(id.to_owned(), 1);
        }
        self.line(index, Side::Client, line);
    }

    fn line(&mut self, index: usize, from: Side, line: impl Into<Vec<u8>>) {
        if from == Side::Client || !self.connections[index].is_link_down {
            for line in line.into().split(|&byte| byte == b'\n') {
                self.connection_event(index, ConnectionEvent::Bytes(from, [line, b"\n"].concat().into()));
            }
        }
    }

    fn connection_event(&mut self, index: usize, event: ConnectionEvent) {
        self.event(Event::Connection(ConnectionId(index as u64 + 1), event));
    }
}

fn is_own(request: &Value) -> bool {
    request["id"].as_str().is_some_and(|id| id.starts_with("mcpwire-"))
}
