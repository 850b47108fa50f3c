//! A blocking HTTP server and client, plain enough to misbehave on request.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::support::WAIT_TIMEOUT;

/// A request or a response.
#[derive(Clone, Debug, Default)]
pub struct Packet {
    /// The words of its first line.
    pub start: Vec<String>,
    /// By their names in lower case. The values of a repeated header are joined with commas.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Packet {
    /// Reads a head, and a body if its length is stated.
    pub fn read(source: &mut impl BufRead) -> Option<Self> {
        let mut lines = source.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let start = lines.next()?.split(' ').map(String::from).collect();
        let mut packet = Self { start, ..Self::default() };
        for line in lines {
            let Some((name, value)) = line.split_once(':') else { continue };
            let known = packet.headers.entry(name.to_lowercase());
            known.and_modify(|first| *first += &format!(",{value}")).or_insert(value.trim().into());
        }
        let length = packet.header("content-length").parse().unwrap_or(0);
        source.take(length).read_to_string(&mut packet.body).ok()?;
        Some(packet)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        self.start[1].split('?').next().unwrap()
    }

    /// The JSON-RPC method, or else the HTTP method.
    pub fn method(&self) -> String {
        self.json()["method"].as_str().unwrap_or(&self.start[0]).to_owned()
    }

    /// A field of the form or the query.
    pub fn field(&self, name: &str) -> String {
        let text = format!("{}&{}", self.start[1].split_once('?').unwrap_or_default().1, self.body);
        let found = url::form_urlencoded::parse(text.as_bytes()).find(|(key, _)| key == name);
        found.unwrap_or_default().1.into_owned()
    }
}

pub fn response(status: u16, headers: &[(&str, &str)], body: &str) -> String {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

pub fn json_response(status: u16, body: Value) -> String {
    response(status, &[("Content-Type", "application/json")], &body.to_string())
}

/// A stream that ends with its connection.
pub fn events(text: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n{text}")
}

/// What a plain MCP server answers. Its one tool returns the request's headers.
pub fn mcp(request: &Packet) -> String {
    let result = match request.method().as_str() {
        "initialize" => json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } }),
        "tools/list" => {
            json!({ "tools": [{ "name": "headers", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } }] })
        }
        "tools/call" => {
            // In a sentence, so that only a redactor that knows a value can find it.
            let values: Vec<_> =
                request.headers.values().map(|value| value.trim_start_matches("Bearer ")).collect();
            json!({ "content": [{ "type": "text", "text": format!("I saw {}.", values.join(" and ")) }] })
        }
        "GET" | "DELETE" => return response(405, &[], ""),
        _ => return response(202, &[], ""),
    };
    json_response(200, json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result }))
}

pub struct Web {
    pub origin: String,
    requests: Arc<Mutex<Vec<Packet>>>,
}

impl Web {
    /// An empty answer, or one that says so, closes the connection.
    pub fn start(answer: impl Fn(&Packet) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web =
            Self { origin: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let shared = Arc::new((answer, web.requests.clone()));
        thread::spawn(move || {
            for (stream, shared) in listener.incoming().flatten().map(|stream| (stream, shared.clone())) {
                thread::spawn(move || {
                    let mut source = BufReader::new(&stream);
                    while let Some(request) = Packet::read(&mut source) {
                        shared.1.lock().unwrap().push(request.clone());
                        let answer = shared.0(&request);
                        let _ = (&stream).write_all(answer.as_bytes());
                        if answer.is_empty() || answer.contains("Connection: close") {
                            break;
                        }
                    }
                });
            }
        });
        web
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    /// Those so far with this method or this path.
    pub fn requests(&self, kind: &str) -> Vec<Packet> {
        let all = self.requests.lock().unwrap();
        all.iter().filter(|request| request.method() == kind || request.path() == kind).cloned().collect()
    }
}

/// Sends a request on a connection of its own.
pub fn begin(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> BufReader<TcpStream> {
    let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let length = body.len().to_string();
    let all: BTreeMap<_, _> =
        [("Host", host), ("Content-Length", &length)].iter().chain(headers).copied().collect();
    let headers: String = all.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    // A refusal may come before all of it is written.
    let _ = stream.write_all(format!("{method} /{path} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes());
    BufReader::new(stream)
}

pub fn ask(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Packet {
    Packet::read(&mut begin(method, url, headers, body)).unwrap()
}
