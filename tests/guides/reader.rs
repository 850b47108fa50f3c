//! Someone who follows one page, in a scratch home and on a private network on loopback.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Home, MCPWIRE, Running, Share, mock_server};
use crate::terminal::Terminal;
use crate::web::{self, Web};
use crate::{machine, pages, work};

/// What `SERVER` and `CMD` stand for.
const SERVER: [&str; 4] = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "~/docs"];
const CONFIGS: [&str; 3] =
    [".config/Claude/claude_desktop_config.json", ".cursor/mcp.json", ".codex/config.toml"];
/// Flags whose value we would contact or listen on.
const ADDRESS_FLAGS: [&str; 6] =
    ["--bootstrap", "--relay", "--peer-address", "--listen", "--bind", "--proxy"];

pub struct Reader {
    /// The page's first share, which `TICKET` stands for, and its command.
    share: Option<(Share, Vec<String>)>,
    /// Our own DHT node, then those that the page starts.
    nodes: Vec<Running>,
    bootstrap: String,
    /// The address that stands for `node.example`.
    example: String,
    /// The server that stands for `mcp.example.com`.
    remote: Web,
    home: Home,
}

impl Reader {
    /// The home has the files that the guides take for granted, and one recorded session.
    pub fn new() -> Self {
        let home = Home::new();
        home.write("docs/report.txt", work::REPORT);
        home.write("project/server.log", "started\n");
        home.write("project/server.py", include_str!("server.py"));
        let script = format!("require('child_process').spawn({:?}, {{ stdio: 'inherit' }});", mock_server());
        home.write("project/server.js", script);
        let entry = json!({ "command": SERVER[0], "args": SERVER[1..] });
        home.write(CONFIGS[1], json!({ "mcpServers": { "github": entry } }).to_string());
        home.write(CONFIGS[2], toml::to_string(&json!({ "mcp_servers": { "files": entry } })).unwrap());
        for folder in ["data", ".config/Claude", ".config/fish/completions"] {
            fs::create_dir_all(home.path(folder)).unwrap();
        }
        let (node, bootstrap) = home.node();
        let example = free_address();
        let reader =
            Self { share: None, nodes: vec![node], bootstrap, example, remote: Web::start(web::mcp), home };
        reader.record_a_call();
        reader
    }

    /// Any program, with little more in its environment than a client leaves.
    pub fn program(&self, program: &str) -> Command {
        let mut command = machine::bare_command(program, &self.home, &self.bootstrap);
        command.env("GITHUB_TOKEN", "made up").env("TOKEN", "made up");
        command
    }

    /// Runs what follows `mcpwire` on a line, and checks that it did its job.
    pub fn run(&mut self, line: &str) {
        let mut words = self.fill_in(shlex::split(line).unwrap());
        let output = words.iter().position(|word| word == ">").map(|at| words.split_off(at).remove(1));
        let has = |flag: &str| words.iter().take_while(|word| *word != "--").any(|word| word == flag);
        match words[0].as_str() {
            "share" if has("--pick") => self.pick(&words),
            "share" => self.share(words),
            "wrap" | "join" if has("--listen") => {
                let mut listener = self.start(&[&words[..1], &["--json".into()], &words[1..]].concat());
                let url = listener.receive()["url"].as_str().unwrap().to_owned();
                work::check(self.start(&["wrap".into(), url]), &words, &self.home);
            }
            first if first == "wrap" || first.starts_with("--") => {
                work::check(self.start(&words), &words, &self.home)
            }
            "join" => work::check(self.start(&words), &self.share.as_ref().unwrap().1, &self.home),
            "node" => {
                let mut node = self.start(&words);
                node.receive_line();
                self.nodes.push(node);
            }
            // This would reach the machine's own service manager. `tests/service` runs it with a stand-in.
            "service" => assert!(["install", "status", "uninstall"].contains(&&*words[1])),
            "replay" if has("--follow") => self.follow(&words),
            _ => self.finish(&words, output),
        }
        assert!(!fs::exists(self.home.path("project/~")).unwrap(), "a folder named ~ was made");
    }

    /// Replaces the placeholders, and adds the flags that keep a command on this machine.
    fn fill_in(&mut self, typed: Vec<String>) -> Vec<String> {
        let mut words = Vec::new();
        for word in typed {
            let host = word.split(':').next().unwrap();
            match word.as_str() {
                "SERVER" | "CMD" | "CMD…" => words.extend(SERVER.map(String::from)),
                "FILE" => words.push("~/file".into()),
                "FILE.wirelog" => words.push("~/session.wirelog".into()),
                _ if word.starts_with("[--") => words.push(word.trim_matches(['[', ']']).into()),
                _ if word == "TICKET" || host == "wire" => words.push(self.ticket()),
                // A relay behind a web server is dialled directly here. `tests/office` has the web server.
                "127.0.0.1:6881" => {
                    self.example = free_address();
                    words.push(self.example.clone());
                }
                "https://mcp.example.com/mcp" => words.push(self.remote.url()),
                "8080" => words.push(free_address()),
                "wss://relay.example/mcpwire" => words.push(self.example.clone()),
                _ if host == "0.0.0.0" || host.ends_with(".example") => words.push(self.example.clone()),
                _ => words.push(word.replace("/home/me/", &self.home.path(""))),
            }
        }
        let added: &[&str] = match words[0].as_str() {
            "share" => &["--json", "--bind", "127.0.0.1", "--no-port-map"],
            "doctor" => &["--no-port-map"],
            "view" => &["--no-open"],
            _ => &[],
        };
        words.splice(1..1, added.iter().map(ToString::to_string));
        assert_stays_on_loopback(&words);
        words
    }

    fn ticket(&mut self) -> String {
        if self.share.is_none() {
            self.run("share -- SERVER");
        }
        self.share.as_ref().unwrap().0.ticket().into()
    }

    fn mcpwire(&self, words: &[String]) -> Command {
        let mut command = self.program(MCPWIRE);
        command.args(words);
        command
    }

    fn start(&self, words: &[String]) -> Running {
        Running::start(self.mcpwire(words))
    }

    fn share(&mut self, words: Vec<String>) {
        let share = Share::start(self.mcpwire(&words));
        self.join(&share.printed, &words);
        self.share.get_or_insert((share, words));
    }

    /// Joins as the invitation's config says.
    fn join(&self, invitation: &Value, share: &[String]) {
        work::check(self.start(&pages::entries(&invitation["config"])[0][1..]), share, &self.home);
    }

    /// Accepts the checklist as it is offered.
    fn pick(&self, words: &[String]) {
        let mut command = self.mcpwire(words);
        command.env("TERM", "xterm-256color").env("SSH_TTY", "/dev/tty");
        let mut terminal = Terminal::start(command);
        for question in ["[x] read_file", "Time limit"] {
            terminal.sees(&[question]);
            terminal.press("\r");
        }
        self.join(&terminal.invitation(), words);
    }

    fn follow(&self, words: &[String]) {
        let mut follower = self.start(words);
        // It shows only what happens after it has started, and does not say when that is.
        std::thread::scope(|scope| {
            let printed = scope.spawn(move || follower.receive_line());
            while !printed.is_finished() {
                self.record_a_call();
            }
        });
    }

    /// Runs a command that ends by itself. `output` is the file after `>`.
    fn finish(&self, words: &[String], output: Option<String>) {
        let finished = self.start(words).finish();
        assert!(finished.status.success(), "{}{}", finished.stdout, finished.stderr);
        if let Some(file) = output {
            assert!(!finished.stdout.is_empty());
            let file =
                Path::new(&self.home.path("project")).join(file.replacen("~/", &self.home.path(""), 1));
            fs::write(file, finished.stdout).unwrap();
        }
        if words[0] == "install" {
            self.start_installed_entries();
        }
    }

    fn start_installed_entries(&self) {
        let parse =
            |text: String| serde_json::from_str::<Value>(&text).or_else(|_| toml::from_str(&text)).unwrap();
        let configs =
            CONFIGS.iter().filter_map(|file| fs::read_to_string(self.home.path(file)).ok()).map(parse);
        let ours: Vec<_> =
            configs.flat_map(|config| pages::entries(&config)).filter(|entry| entry[0] == MCPWIRE).collect();
        assert!(!ours.is_empty(), "no entry starts mcpwire");
        for entry in ours {
            let server = if entry[1] == "join" { &self.share.as_ref().unwrap().1 } else { &entry };
            work::check(self.start(&entry[1..]), server, &self.home);
        }
    }

    fn record_a_call(&self) {
        let words = ["wrap", "--record", "~/session.wirelog", "--", &mock_server()].map(String::from);
        let mut client = self.start(&words);
        client.text("echo", json!({ "text": ".env" }));
        client.finish();
    }
}

/// A page may gain a command that names another machine. It must fail here, before it is run.
pub fn assert_stays_on_loopback(words: &[String]) {
    let ours: Vec<_> =
        words.iter().take_while(|word| *word != "--").flat_map(|word| word.splitn(2, '=')).collect();
    for (flag, value) in ours.iter().zip(&ours[1..]) {
        let is_loopback = ["none", "127.0.0.1"].contains(value)
            || value.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback());
        let is_address = ADDRESS_FLAGS.contains(flag) && !value.starts_with('-');
        let is_url =
            value.contains("://") && !value.starts_with("wire://") && !value.starts_with("http://127.0.0.1:");
        assert!(
            (is_loopback || !is_address) && !is_url && *value != "--port-map",
            "{value} would leave this machine"
        );
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
