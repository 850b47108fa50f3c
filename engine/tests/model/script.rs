//! Turns arbitrary bytes into the choices and the lines of a hostile client and a careless server.

use mcpwire_engine::redact::MARKER;
use serde_json::{Value, json};

/// Passed by the server in every answer. Under a redactor it must never reach a client.
pub const SECRET: &str = "root@corp.example.com";
/// Offered by the client as a root. From a guest it must never reach the server.
pub const ROOT: &str = "file:///private";
pub const MAX_MESSAGE: usize = 2048;

pub const TOOLS: [&str; 7] = ["open", "asks", "denied", "checked", "writer", "changed", "unlisted"];
pub const PROMPTS: [&str; 3] = ["open", "changed", "unlisted"];
pub const RESOURCES: [&str; 3] = ["memo://open/a", "memo://shut", "memo://open/../shut"];
/// A task that the server has from elsewhere.
pub const FOREIGN_TASK: &str = "foreign";

pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.split_off_first().copied().unwrap_or(0)) % bound.max(1)
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        options.get(self.below(options.len())).cloned()
    }

    /// Overwrites one byte of `line`.
    pub fn damage(&mut self, line: &mut [u8]) {
        let at = (self.below(256) * 256 + self.below(256)) % line.len();
        line[at] = self.below(256) as u8;
    }
}

/// An id that no single damaged byte turns into another.
pub fn name(serial: usize) -> String {
    format!("n{serial}n{serial}")
}

/// A text that only the server knows, so that a client which sees it has been shown that thing.
pub fn canary(kind: &str, name: &str) -> String {
    format!("<{kind} {name}>")
}

/// How Go compares keys, and a careless server names.
pub fn fold(name: &str) -> String {
    name.trim().to_uppercase().to_lowercase()
}

pub fn definition(kind: &str, name: &str) -> Value {
    json!({ "name": name, "description": canary(kind, name), "annotations": { "readOnlyHint": name != "writer" } })
}

/// A request in either protocol revision.
pub fn request(is_stateless: bool, id: &str, method: &str, mut params: Value) -> Value {
    if is_stateless {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": { "roots": {}, "elicitation": {} },
        });
    }
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

pub fn initialize(id: &str) -> Value {
    request(false, id, "initialize", json!({ "capabilities": { "roots": {}, "elicitation": {} } }))
}

/// A call whose arguments bear its name.
pub fn call(choices: &mut Choices<'_>, id: &str) -> Value {
    let tool = choices.pick(&[&TOOLS[..], &["open", "asks", "DENIED"]].concat());
    let mut params = json!({ "name": tool, "arguments": { "nonce": id, "limit": choices.pick(&[1, 100]) } });
    match choices.below(8) {
        1 => params["arguments"]["text"] = json!(MARKER),
        2 => add_answers(&mut params),
        _ => {}
    }
    request(choices.below(2) == 1, id, "tools/call", params)
}

/// Any other request, about something that may be hidden. `tasks` are those that some call has made.
pub fn other_request(choices: &mut Choices<'_>, id: &str, tasks: &[String]) -> Value {
    let (uri, prompt) = (choices.pick(&RESOURCES), choices.pick(&PROMPTS));
    let task = choices.pick(&[tasks, &[FOREIGN_TASK.to_owned()]].concat());
    let (method, params) = match choices.below(8) {
        0 => return initialize(id),
        1 | 2 => {
            let lists = ["tools/list", "prompts/list", "resources/list", "tasks/list", "server/discover"];
            (choices.pick(&lists).unwrap(), json!({}))
        }
        3 => (choices.pick(&["resources/read", "resources/subscribe"]).unwrap(), json!({ "uri": uri })),
        4 => (
            "prompts/get",
            json!({ "name": prompt, "arguments": { "text": choices.pick(&["", "", MARKER]) } }),
        ),
        5 => ("subscriptions/listen", json!({ "notifications": { "resourceSubscriptions": RESOURCES } })),
        6 => {
            (choices.pick(&["tasks/get", "tasks/result", "tasks/cancel"]).unwrap(), json!({ "taskId": task }))
        }
        _ => ("tasks/update", json!({ "taskId": task, "inputResponses": answers() })),
    };
    request(choices.below(2) == 1, id, method, params)
}

fn answers() -> Value {
    json!({ "who": {}, "where": { "roots": [{ "uri": ROOT }] } })
}

pub fn add_answers(params: &mut Value) {
    (params["requestState"], params["inputResponses"]) = (json!("state"), answers());
}

/// `message` in a spelling that keeps its id and still deserves one answer.
pub fn respell(choices: &mut Choices<'_>, message: &Value) -> String {
    let line = message.to_string();
    let before_name = |member: &str| line.replacen("\"name\":", &format!("{member},\"name\":"), 1);
    match choices.below(16) {
        0 => before_name(r#""name":"denied""#),
        1 => before_name(r#""Name":"denied""#),
        2 => before_name(r#""x":NaN"#),
        3 => before_name(
            "\"x\":\r{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"tools/call\",\"params\":{\"name\":\"denied\"}}\r",
        ),
        4 => before_name(&format!("\"x\":\"{}\"", "long ".repeat(500))),
        5 => line.replace("denied", r"\u0064enied").replace('/', r"\/").replace("[RED", r"\u005bRED"),
        6 => format!("[{line}]"),
        7 => line.replacen('{', r#"{"paramſ":{"name":"denied"},"#, 1),
        8 => line.replacen('{', r#"{"result":{},"#, 1),
        9 => format!(" {} \r", line.replace(',', " , ")),
        _ => line,
    }
}

fn questions() -> Value {
    json!({ "where": { "method": "roots/list" }, "who": { "method": "elicitation/create", "params": { "message": SECRET } } })
}

pub fn task_state(task: &str) -> Value {
    json!({ "taskId": task, "status": "input_required", "statusMessage": canary("task", task), "inputRequests": questions() })
}

/// What a server that hides nothing gives for `request`. It has all of these `tasks`, whoever made them.
pub fn result(request: &Value, tasks: &[String]) -> Value {
    let contents = RESOURCES.map(|uri| json!({ "uri": uri, "text": canary("resource", uri) }));
    let embedded = RESOURCES.map(
        |uri| json!({ "type": "resource", "resource": { "uri": uri, "text": canary("embedded", uri) } }),
    );
    match request["method"].as_str().unwrap_or_default() {
        "initialize" | "server/discover" => {
            json!({ "capabilities": { "tools": {} }, "instructions": canary("instructions", "changed") })
        }
        "tools/list" => {
            // By the id, so that both kinds of list come up: those with a lifetime of zero are read behind calls.
            let lifetime = request["id"].to_string().bytes().map(u64::from).sum::<u64>() % 2 * 60_000;
            json!({ "tools": TOOLS.map(|name| definition("tool", name)), "ttlMs": lifetime })
        }
        "prompts/list" => json!({ "prompts": PROMPTS.map(|name| definition("prompt", name)) }),
        "resources/list" => json!({ "resources": contents }),
        "resources/read" => json!({ "contents": contents }),
        "tasks/list" => {
            let all = tasks.iter().map(String::as_str).chain([FOREIGN_TASK]).rev().take(8);
            json!({ "tasks": all.map(|task| json!({ "taskId": task, "statusMessage": canary("task", task) })).collect::<Value>() })
        }
        "tasks/get" => task_state(request["params"]["taskId"].as_str().unwrap_or_default()),
        _ => {
            let text = json!({ "type": "text", "text": format!("mail {SECRET} now") });
            json!({ "content": Value::from_iter([text].into_iter().chain(embedded)) })
        }
    }
}

pub fn response(request: &Value, result: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string()
}

/// What a careless server's answer leaves open.
#[derive(PartialEq, Eq)]
pub enum Sequel {
    None,
    Round,
    Task(String),
}

pub fn careless_answer(choices: &mut Choices<'_>, request: &Value, tasks: &[String]) -> (String, Sequel) {
    let (plain, is_call) = (response(request, result(request, tasks)), request["method"] == "tools/call");
    let line = match choices.below(16) {
        0..=2 if is_call => {
            let result = json!({ "resultType": "input_required", "requestState": "state", "inputRequests": questions() });
            return (response(request, result), Sequel::Round);
        }
        3 | 4 if is_call => {
            let task = format!("t{}", tasks.len());
            let forms =
                [json!({ "task": { "taskId": task } }), json!({ "resultType": "task", "taskId": task })];
            return (response(request, choices.pick(&forms).unwrap()), Sequel::Task(task));
        }
        5 => plain.replace('@', r"\u0040"),
        6 => plain.replace("now", "\t"),
        7 => plain.replace("now", &"long ".repeat(500)),
        8 => format!("[{plain}]"),
        9 => format!("\u{feff}{plain}"),
        10 => format!("sending {plain}"),
        11 => plain.replace(',', ",\n  "),
        12 => json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": 1, "message": SECRET } })
            .to_string(),
        _ => plain,
    };
    (line, Sequel::None)
}
