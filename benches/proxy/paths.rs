//! The ways from a client to the server, each as the processes that a user would run.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::Options;
use crate::client::Client;

const MCPWIRE: &str = env!("CARGO_BIN_EXE_mcpwire");
const BRIDGES: &str = "supergateway + mcp-remote";

pub struct Path {
    pub name: String,
    /// The baseline to compare it with.
    pub peer: Option<&'static str>,
    client: Vec<String>,
    /// The host first.
    daemons: Vec<Child>,
}

impl Path {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.client[0]);
        command.args(&self.client[1..]);
        command
    }

    /// A client that is ready for its first call.
    pub fn start(&self) -> Client {
        let mut client = Client::start(self.command());
        if self.name == BRIDGES || self.peer == Some(BRIDGES) {
            client.initialize();
        }
        client
    }

    pub fn host_id(&self) -> Option<u32> {
        self.daemons.first().map(Child::id)
    }
}

impl Drop for Path {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

pub struct Bench<'a> {
    options: &'a Options,
    folder: tempfile::TempDir,
    server: String,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Self {
        let server = std::env::current_exe().unwrap().to_str().unwrap().to_owned();
        Self { options, folder: tempfile::tempdir().unwrap(), server }
    }

    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn argument_rules(&self, count: usize) -> String {
        let conditions = ["under = '/srv/docs'", "matches = '/[a-z0-9/.-]+'"];
        let rule = |n: usize| format!("[[argument]]\ntool = 'small'\nname = 'path'\n{}\n", conditions[n % 2]);
        fs::write(self.file("rules.toml"), (0..count).map(rule).collect::<String>()).unwrap();
        self.file("rules.toml")
    }

    /// `share` with redaction and its default record. Over QUIC the guest finds it through a DHT node.
    pub fn share(&self, name: &str, transport: &str, flags: &[&str]) -> Option<Path> {
        self.is_wanted(name, &[])?;
        let (node, bootstrap) = self.node(&[]);
        let way = if transport == "tcp" { ["--transport", "tcp"] } else { ["--bootstrap", &bootstrap] };
        let words = self.share_command(&[&way, flags].concat());
        Some(self.joined(name, self.start_on_host(&words), node, &[]))
    }

    /// A share whose console is drawn on a terminal.
    pub fn console(&self) -> Option<Path> {
        let name = "quic, console on";
        self.is_wanted(name, &["script"])?;
        let (node, bootstrap) = self.node(&[]);
        let share =
            shlex::try_join(self.share_command(&["--bootstrap", &bootstrap]).iter().map(String::as_str))
                .unwrap();
        let on_terminal = format!("stty rows 40 cols 120; TERM=xterm exec {share} >&3");
        let words = ["sh", "-c", r#"exec script -qc "$0" /dev/null 3>&1 >/dev/null"#, &on_terminal];
        Some(self.joined(name, self.start_on_host(&words), node, &[]))
    }

    /// A guest that has nothing but the relay's address.
    pub fn relayed(&self) -> Option<Path> {
        self.is_wanted("relay", &[])?;
        let (node, relay) = self.node(&["--relay"]);
        let words = self.share_command(&["--bootstrap", "none", "--relay", &relay]);
        Some(self.joined(
            "relay",
            self.start_on_host(&words),
            node,
            &["--bootstrap", "none", "--relay", &relay],
        ))
    }

    /// `wrap` with its default, full record.
    pub fn wrap(&self, name: &str, flags: &[&str]) -> Option<Path> {
        self.is_wanted(name, &[])?;
        let database = self.file("wrap.db");
        let client =
            [&[MCPWIRE, "wrap", "--db", &database], flags, &["--", &self.server, "--serve"]].concat();
        Some(Path { name: name.into(), peer: Some("socat"), client: owned(&client), daemons: Vec::new() })
    }

    /// `wrap --listen` and `wrap URL`, each with this level of record.
    pub fn http(&self, level: &str) -> Option<Path> {
        let name = format!("http, --audit {level}");
        self.is_wanted(&name, &[])?;
        let wrap = |database, rest: &[&str]| {
            owned(&[&[MCPWIRE, "wrap", "--audit", level, "--db", &self.file(database)], rest].concat())
        };
        let mut listener =
            self.start_on_host(&wrap("far.db", &["--listen", "0", "--json", "--", &self.server, "--serve"]));
        let printed: serde_json::Value = serde_json::from_str(&first_line(&mut listener)).unwrap();
        let client = wrap("near.db", &[printed["url"].as_str().unwrap()]);
        Some(Path { name, peer: Some(BRIDGES), client, daemons: vec![listener] })
    }

    /// The same job, done by the two usual tools.
    pub fn bridges(&self) -> Option<Path> {
        self.is_wanted(BRIDGES, &["node", "supergateway", "mcp-remote"])?;
        let (port, gateway) = (free_port(), which::which("supergateway").unwrap());
        let on_loopback = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/proxy/loopback.cjs");
        let (server, number) = (format!("{} --serve", self.server), port.to_string());
        let start = [
            "node",
            "--require",
            on_loopback,
            gateway.to_str().unwrap(),
            "--stdio",
            &server,
            "--port",
            &number,
        ];
        let flags = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"];
        let gateway = self.start_on_host(&[&start[..], &flags].concat());
        wait_for_port("127.0.0.1", port);
        let (home, url) =
            (format!("HOME={}", self.folder.path().display()), format!("http://127.0.0.1:{port}/mcp"));
        let client = owned(&["env", &home, "mcp-remote", &url, "--transport", "http-only", "--silent"]);
        Some(Path { name: BRIDGES.into(), peer: None, client, daemons: vec![gateway] })
    }

    pub fn socat(&self) -> Option<Path> {
        self.is_wanted("socat", &["socat"])?;
        let client =
            owned(&["socat", "-b", "262144", "STDIO", &format!("EXEC:{} --serve,pipes", self.server)]);
        Some(Path { name: "socat".into(), peer: None, client, daemons: Vec::new() })
    }

    /// OpenSSH with its default ciphers, running the server as its command. `flags` are for the client.
    pub fn ssh(&self, flags: &[&str]) -> Option<Path> {
        let name = [&["ssh"], flags].concat().join(" ");
        self.is_wanted(&name, &["ssh", "ssh-keygen", "/usr/sbin/sshd"])?;
        let key = self.file(&format!("key{}", flags.concat()));
        assert!(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f", &key])
                .status()
                .unwrap()
                .success()
        );
        let (address, port) = (&self.options.address, free_port());
        // An empty home keeps the user's own shell start-up out of the launch time.
        let home = self.folder.path().display();
        let config = format!(
            "ListenAddress {address}:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nUsePAM no\n\
             PasswordAuthentication no\nPidFile none\nSetEnv HOME={home}\n"
        );
        fs::write(self.file("sshd_config"), config).unwrap();
        // Only an sshd run as root needs this folder, and only root can make it.
        let _ = fs::create_dir_all("/run/sshd");
        let sshd = self.start_on_host(&["/usr/sbin/sshd", "-D", "-f", &self.file("sshd_config")]);
        wait_for_port(address, port);
        let trusting = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oBatchMode=yes"];
        let port = port.to_string();
        let client = [
            &["ssh", "-F", "none", "-T", "-i", &key, "-p", &port],
            &trusting[..],
            flags,
            &[address, &self.server, "--serve"],
        ]
        .concat();
        Some(Path {
            name,
            peer: (!flags.is_empty()).then_some("ssh"),
            client: owned(&client),
            daemons: vec![sshd],
        })
    }

    fn is_wanted(&self, name: &str, programs: &[&str]) -> Option<()> {
        if let Some(missing) = programs.iter().find(|program| which::which(program).is_err()) {
            eprintln!("{name} is left out: {missing} is not installed");
            return None;
        }
        self.options.only.split(',').any(|part| name.contains(part)).then_some(())
    }

    fn share_command(&self, flags: &[&str]) -> Vec<String> {
        let (database, address) = (self.file("share.db"), &self.options.address);
        let share = [MCPWIRE, "share", "--json", "--redact-secrets", "--db", &database, "--bind", address];
        owned(&[&share, flags, &["--", &self.server, "--serve"]].concat())
    }

    fn node(&self, flags: &[&str]) -> (Child, String) {
        let listen = format!("{}:0", self.options.address);
        let mut node = self.start_on_host(&[&[MCPWIRE, "node", "--listen", &listen], flags].concat());
        let address = first_line(&mut node);
        (node, address)
    }

    /// The guest of `share`, with the settings in its printed config unless others are given.
    fn joined(&self, name: &str, mut share: Child, node: Child, settings: &[&str]) -> Path {
        let printed: serde_json::Value = serde_json::from_str(&first_line(&mut share)).unwrap();
        let entry = printed["config"]["mcpServers"].as_object().unwrap().values().next().unwrap();
        let mut arguments: Vec<String> = serde_json::from_value(entry["args"].clone()).unwrap();
        if !settings.is_empty() {
            arguments.splice(2.., owned(settings));
        }
        // With no remembered address, each launch is a first one.
        let client =
            [owned(&["env", "HOME=/dev/null", "XDG_CACHE_HOME=/dev/null", MCPWIRE]), arguments].concat();
        Path { name: name.into(), peer: Some("ssh"), client, daemons: vec![share, node] }
    }

    fn start_on_host(&self, words: &[impl AsRef<str>]) -> Child {
        let prefix = self.options.namespace.iter().flat_map(|namespace| ["ip", "netns", "exec", namespace]);
        let mut words = prefix.chain(words.iter().map(AsRef::as_ref));
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_remove("MCPWIRE_BOOTSTRAP").env_remove("MCPWIRE_RELAY");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn wait_for_port(address: &str, port: u16) {
    let is_listening = |_: &u32| {
        std::thread::sleep(Duration::from_millis(50));
        TcpStream::connect((address, port)).is_ok()
    };
    (0..400).find(is_listening).expect("it listens");
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next().expect("it started").unwrap()
}

pub fn megabytes(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.unwrap() * 1024.0 / 1e6
}

/// The time that the threads now alive have run.
pub fn cpu_seconds(process: u32) -> f64 {
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten().filter_map(nanoseconds).sum::<f64>()
        / 1e9
}
