//! Running the real binary in a scratch home, with a client that speaks MCP to it.

#![allow(dead_code, reason = "each test file uses its own part of this")]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

/// Only a test that fails waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
pub const MCPWIRE: &str = env!("CARGO_BIN_EXE_mcpwire");

/// The server in `mock_server.rs`, which cargo builds as an example.
pub fn mock_server() -> String {
    let name = format!("mock_server{}", std::env::consts::EXE_SUFFIX);
    let path = Path::new(MCPWIRE).with_file_name("examples").join(name);
    assert!(path.exists(), "build the test server first: cargo build --example mock_server");
    path.to_str().unwrap().to_owned()
}

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A scratch home folder, which also holds the record and the mock server's log.
pub struct Home(tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.write("mock-server.log", "");
        home
    }

    /// The path of `name` in it.
    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self.path(name)
    }

    /// `mcpwire ARGUMENTS`, kept to this folder. No DHT is used unless the arguments name one.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(MCPWIRE);
        command.args(arguments);
        command
    }

    /// Any program, in the same surroundings.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("HOME", self.0.path());
        for name in
            ["XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MCPWIRE_RELAY", "MCP_WRAPPER_LOG_PATH"]
        {
            command.env_remove(name);
        }
        for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
            command.env_remove(name);
        }
        command.env("MCPWIRE_DB", self.path("audit.db")).env("MCPWIRE_BOOTSTRAP", "none");
        command
    }

    /// Runs `mcpwire ARGUMENTS` to its end, with no input.
    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(arguments))
    }

    /// `mcpwire wrap FLAGS -- mock_server`.
    pub fn wrap(&self, flags: &[&str]) -> Running {
        self.start(&[&["wrap"], flags, &["--", &mock_server()]].concat())
    }

    /// `mcpwire share FLAGS -- mock_server` on loopback, once it has shown its ticket.
    pub fn share(&self, flags: &[&str]) -> Share {
        self.share_server(flags, &[&mock_server()])
    }

    pub fn share_server(&self, flags: &[&str], server: &[&str]) -> Share {
        Share::start(
            self.command(&[&["share", "--json", "--bind", "127.0.0.1"], flags, &["--"], server].concat()),
        )
    }

    /// `mcpwire join`, exactly as the share's printed config has it, plus `flags`.
    pub fn join(&self, share: &Share, flags: &[&str]) -> Running {
        self.start(&[&share.join_arguments()[..], flags].concat())
    }

    /// A private DHT of one node on loopback, and its address.
    pub fn node(&self) -> (Running, String) {
        let mut node = self.start(&["node", "--listen", "127.0.0.1:0"]);
        let address = String::from_utf8(node.receive_line()).unwrap().trim().to_owned();
        (node, address)
    }

    /// Every line that any mock server has received.
    pub fn server_log(&self) -> String {
        fs::read_to_string(self.path("mock-server.log")).unwrap_or_default()
    }
}

pub struct Share {
    pub process: Running,
    /// What `--json` printed.
    pub printed: Value,
}

impl Share {
    pub fn start(command: Command) -> Self {
        let mut process = Running::start(command);
        let printed = process.receive();
        Self { process, printed }
    }

    pub fn ticket(&self) -> &str {
        self.printed["ticket"].as_str().unwrap()
    }

    pub fn join_arguments(&self) -> Vec<&str> {
        let entry = self.printed["config"]["mcpServers"].as_object().unwrap().values().next().unwrap();
        entry["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()).collect()
    }
}

pub struct Finished {
    pub status: ExitStatus,
    /// What had not been received yet.
    pub stdout: String,
    pub stderr: String,
}

/// A process with an MCP client on its stdio. It is killed when dropped.
pub struct Running {
    child: Child,
    input: Option<ChildStdin>,
    lines: Receiver<Vec<u8>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: Option<thread::JoinHandle<()>>,
    next_id: u64,
    /// What arrived while a response was awaited.
    pub others: Vec<Value>,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            let mut line = Vec::new();
            while stdout.read_until(b'\n', &mut line).unwrap_or(0) > 0
                && sender.send(std::mem::take(&mut line)).is_ok()
            {}
        });
        let (stderr, mut source) = (Arc::<Mutex<Vec<u8>>>::default(), child.stderr.take().unwrap());
        let collected = stderr.clone();
        let stderr_reader = Some(thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = source.read(&mut buffer) {
                collected.lock().unwrap().extend(&buffer[..count]);
            }
        }));
        Self {
            input: child.stdin.take(),
            child,
            lines,
            stderr,
            stderr_reader,
            next_id: 0,
            others: Vec::new(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n"));
    }

    /// The next line, with its ending.
    #[track_caller]
    pub fn receive_line(&mut self) -> Vec<u8> {
        let line = self.lines.recv_timeout(WAIT_TIMEOUT);
        line.unwrap_or_else(|error| {
            thread::sleep(Duration::from_millis(200));
            panic!("no message: {error}. Its stderr:\n{}", self.stderr())
        })
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        serde_json::from_slice(&self.receive_line()).unwrap()
    }

    /// Sends a request, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.send(&json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params }));
        self.next_id
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message.get("method").is_none())
    }

    /// The first message, new or set aside, that `is_wanted`.
    #[track_caller]
    pub fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(found) = self.others.iter().position(&is_wanted) {
                return self.others.remove(found);
            }
            let message = self.receive();
            self.others.push(message);
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.response(id)
    }

    #[track_caller]
    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let client = json!({ "name": "test", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client });
        let response = self.request("initialize", params);
        if response.get("result").is_some() {
            self.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        }
        response
    }

    /// The whole response to a call.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin_call(tool, arguments);
        self.response(id)
    }

    /// The text that a call returns.
    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value) -> String {
        let response = self.call(tool, arguments);
        response["result"]["content"][0]["text"]
            .as_str()
            .unwrap_or_else(|| panic!("no text in {response}"))
            .to_owned()
    }

    /// The message of the error that a call gets.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        error_text(&self.call(tool, arguments)).to_owned()
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        let listing = self.request("tools/list", json!({}));
        let tools = listing["result"]["tools"].as_array().unwrap_or_else(|| panic!("no tools in {listing}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while !self.stderr().contains(text) {
            assert!(Instant::now() < deadline, "no {text:?} in:\n{}", self.stderr());
            thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and waits for it to end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.close_input();
        self.wait()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = eventually("the process to end", || self.child.try_wait().unwrap());
        self.stderr_reader.take().unwrap().join().unwrap();
        let stdout = String::from_utf8_lossy(&self.lines.iter().collect::<Vec<_>>().concat()).into_owned();
        Finished { status, stdout, stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn error_text(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {response}"))
}

/// Whether this process is still running. One that nobody has reaped yet is not.
#[cfg(unix)]
pub fn is_running(pid: &str) -> bool {
    let is_zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    !is_zombie && rustix::process::test_kill_process(pid).is_ok()
}

#[cfg(unix)]
#[track_caller]
pub fn wait_until_gone(pid: &str) {
    eventually("a process to end", || (!is_running(pid)).then_some(()));
}
