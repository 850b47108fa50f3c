//! A client that costs as little as it can, so that the path is what is measured.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// With its envelope, about 200 bytes.
pub const SMALL: &str = r#"{"path":"/srv/docs/reports/2026/fourth-quarter/summary-of-results.md","encoding":"utf-8","head":200,"tail":0}"#;

pub fn large_arguments(megabytes: usize) -> String {
    let text = "Some words for a file, and a \\\"quote\\\" on this line.\\n".repeat(megabytes * 18_500);
    format!(r#"{{"path":"/srv/docs/a.txt","content":"{text}"}}"#)
}

pub struct Client {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    request: Vec<u8>,
    last_id: u64,
}

impl Client {
    /// Starts the command, and shakes hands as a client does.
    pub fn start(mut command: Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let mut client = Self {
            child,
            input,
            output: BufReader::with_capacity(1 << 18, output),
            request: Vec::new(),
            last_id: 0,
        };
        client.initialize();
        client
    }

    fn initialize(&mut self) {
        let client = r#""clientInfo":{"name":"bench","version":"1"}"#;
        self.request(
            "initialize",
            &format!(r#"{{"protocolVersion":"2025-11-25","capabilities":{{}},{client}}}"#),
        );
        self.input.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n").unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Gives the size of the response.
    pub fn request(&mut self, method: &str, params: &str) -> usize {
        self.send(method, params);
        self.receive()
    }

    pub fn call(&mut self, tool: &str, arguments: &str) -> usize {
        self.request("tools/call", &call_params(tool, arguments))
    }

    pub fn pipeline(&mut self, calls: usize, in_flight: usize) -> usize {
        let params = call_params("small", SMALL);
        let mut bytes = 0;
        for step in 0..calls + in_flight {
            bytes += if step >= in_flight { self.receive() } else { 0 };
            if step < calls {
                self.send("tools/call", &params);
            }
        }
        bytes
    }

    /// Calls `tool`, and sends its text back as a file's content.
    pub fn write_back(&mut self, tool: &str, arguments: &str) -> usize {
        self.send("tools/call", &call_params(tool, arguments));
        let response = self.line();
        let text = response.split_once(r#""text":"#).unwrap().1.trim_end().trim_end_matches(['}', ']']);
        self.call("small", &format!(r#"{{"path":"/srv/docs/app.conf","content":{text}}}"#))
    }

    pub fn wait_for(&mut self, text: &str) {
        while !self.line().contains(text) {}
    }

    pub fn ping_until_refused(&mut self) {
        loop {
            self.send("ping", "{}");
            let response = std::iter::repeat_with(|| self.line()).find(|line| line.contains(r#""id":"#));
            if response.is_some_and(|response| response.contains(r#""error":"#)) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0, "the output has ended");
        line
    }

    fn send(&mut self, method: &str, params: &str) {
        self.last_id += 1;
        self.request.clear();
        writeln!(
            self.request,
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#,
            self.last_id
        )
        .unwrap();
        self.input.write_all(&self.request).unwrap();
    }

    fn receive(&mut self) -> usize {
        let mut size = 0;
        loop {
            let bytes = self.output.fill_buf().unwrap();
            let start = &bytes[..bytes.len().min(if size == 0 { 200 } else { 0 })];
            let has_failed = bytes.is_empty() || memchr::memmem::find(start, br#""error":{"#).is_some();
            assert!(!has_failed, "the call failed: {}", String::from_utf8_lossy(start));
            let end = memchr::memchr(b'\n', bytes);
            let taken = end.map_or(bytes.len(), |end| end + 1);
            self.output.consume(taken);
            size += taken;
            if end.is_some() {
                return size;
            }
        }
    }

    pub fn finish(mut self) {
        drop(self.input);
        self.child.wait().unwrap();
    }
}

fn call_params(tool: &str, arguments: &str) -> String {
    format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#)
}
