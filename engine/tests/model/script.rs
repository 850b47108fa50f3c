//! Turns arbitrary bytes into the choices and the lines of a hostile guest and a careless server.

use serde_json::{Value, json};

/// Passed by the server in every answer. It must never reach a client.
pub const SECRET: &str = "root@corp.example.com";
/// Offered by the guest as a root. It must reach the server only as an answer that was asked for.
pub const ROOT: &str = "file:///private";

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

/// A call whose arguments bear its name.
pub fn call(choices: &mut Choices<'_>, id: &str) -> Value {
    let tool = choices.pick(&["open", "open", "asks", "denied", "DENIED"]);
    let mut params = json!({ "name": tool, "arguments": { "nonce": id } });
    match choices.below(8) {
        0 => params["arguments"]["text"] = json!("[REDACTED_BY_MCPWIRE]"),
        1..=4 => {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
            });
            if choices.below(4) == 0 {
                add_answers(&mut params);
            }
        }
        _ => {}
    }
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
}

pub fn add_answers(params: &mut Value) {
    params["requestState"] = json!("state");
    params["inputResponses"] = json!({ "who": {}, "where": { "roots": [{ "uri": ROOT }] } });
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

/// A server's answer, and whether it asks for another round.
pub fn answer(choices: &mut Choices<'_>, id: &Value) -> (String, bool) {
    let text = format!("mail {SECRET} now");
    let result = |result: Value| json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string();
    let plain = result(json!({ "content": [{ "type": "text", "text": text }] }));
    let questions = json!({ "where": { "method": "roots/list" }, "who": { "method": "elicitation/create", "params": { "message": text } } });
    let line = match choices.below(10) {
        0..=2 => {
            return (
                result(
                    json!({ "resultType": "input_required", "requestState": "state", "inputRequests": questions }),
                ),
                true,
            );
        }
        3 => plain.replace('@', r"\u0040"),
        4 => plain.replace("now", "\t"),
        5 => plain.replace("now", &"long ".repeat(500)),
        6 => format!("[{plain}]"),
        7 => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": 1, "message": text } }).to_string(),
        _ => plain,
    };
    (line, false)
}
