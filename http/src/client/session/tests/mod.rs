//! A session against a scripted server.

mod answers;
mod expiry;
mod requests;
mod streams;

use serde_json::Value;

use super::*;
use crate::agent::SendError;
use crate::metadata::PROTOCOL_VERSION;

/// A session, and everything that has come out of it.
struct Harness {
    session: Session,
    started: VecDeque<(ExchangeId, Request, Duration)>,
    aborted: Vec<ExchangeId>,
    delivered: Vec<Value>,
    warnings: Vec<String>,
}

impl Harness {
    fn new(audience: Audience) -> Self {
        let (url, id_prefix) = ("https://a.example/mcp".parse().unwrap(), "own-".into());
        let settings =
            Settings { url, audience, max_message: 1000, has_client_credentials: false, id_prefix };
        Self {
            session: Session::new(settings),
            started: VecDeque::new(),
            aborted: Vec::new(),
            delivered: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// With session `one` set up, and no stream of the server's own.
    fn initialized() -> Self {
        let mut harness = Self::new(Audience::Owner);
        harness.send(json!({ "id": 0, "method": "initialize", "params": { "n": 1 } }));
        harness.send(json!({ "method": INITIALIZED }));
        harness.accept_handshake("one");
        harness.delivered.clear();
        harness
    }

    fn accept_handshake(&mut self, session: &str) {
        let (exchange, request) = self.expect("initialize");
        assert!(self.started.is_empty() && !request.headers.contains_key(SESSION_ID));
        let result =
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": { "listChanged": true } } });
        let body = json!({ "id": body_of(&request)["id"], "result": result }).to_string();
        self.respond(exchange, 200, &[("mcp-session-id", session)], &body);
        let exchange = self.expect(INITIALIZED).0;
        assert!(self.started.is_empty());
        self.respond(exchange, 202, &[], "");
        let exchange = self.expect("GET").0;
        self.respond(exchange, 405, &[], "");
    }

    fn drain(&mut self) {
        while let Some(output) = self.session.poll_output() {
            match output {
                Output::Start { id, request, delay, .. } => self.started.push_back((id, request, delay)),
                Output::Abort(id) => self.aborted.push(id),
                Output::Deliver(line) => {
                    assert_eq!(line.iter().position(|byte| b"\r\n".contains(byte)), Some(line.len() - 1));
                    self.delivered.push(serde_json::from_slice(&line).unwrap());
                }
                Output::Warn(text) => self.warnings.push(text),
                Output::Release(_) => {}
            }
        }
    }

    fn send(&mut self, message: Value) {
        self.session.handle_line(format!("{message}\n").into());
        self.drain();
    }

    fn call(&mut self, id: u32) -> ExchangeId {
        self.send(json!({ "id": id, "method": "tools/call", "params": { "name": "t" } }));
        self.expect("tools/call").0
    }

    /// The next request, which must have this JSON-RPC method, or else this HTTP method.
    #[track_caller]
    fn expect(&mut self, method: &str) -> (ExchangeId, Request) {
        let (id, request, _) = self.started.pop_front().unwrap_or_else(|| panic!("no {method}"));
        assert_eq!(body_of(&request)["method"].as_str().unwrap_or(request.method.as_str()), method);
        (id, request)
    }

    /// The body comes one byte at a time.
    fn begin(&mut self, id: ExchangeId, status: u16, headers: &[(&str, &str)], body: &str) {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        self.session.handle_head(id, status.try_into().unwrap(), &headers.collect());
        body.bytes().for_each(|byte| self.session.handle_chunk(id, vec![byte].into()));
        self.drain();
    }

    fn respond(&mut self, id: ExchangeId, status: u16, headers: &[(&str, &str)], body: &str) {
        self.begin(id, status, headers, body);
        self.session.handle_end(id, Ok(()));
        self.drain();
    }

    fn cut(&mut self, id: ExchangeId) {
        self.session.handle_end(id, Err(SendError::Cut("reset".into()).into()));
        self.drain();
    }

    /// The one message that the client has had, which must be an error.
    #[track_caller]
    fn error(&mut self, id: u32) -> String {
        let [response] = &std::mem::take(&mut self.delivered)[..] else { panic!("not one answer") };
        assert_eq!(response["id"], id);
        response["error"]["message"].as_str().unwrap().to_owned()
    }
}

const STREAM: &[(&str, &str)] = &[("content-type", "Text/Event-Stream; charset=utf-8")];

fn body_of(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

fn stateless(id: u32, method: &str) -> Value {
    let meta = json!({ mcpwire_engine::wire::META_VERSION: "2026-07-28" });
    json!({ "id": id, "method": method, "params": { "name": "t", "arguments": { "a": "x" }, "_meta": meta } })
}
