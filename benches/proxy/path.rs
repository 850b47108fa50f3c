//! A way from a client to the server, as the processes that a user would run.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::Options;
use crate::client::Client;

pub const MCPWIRE: &str = env!("CARGO_BIN_EXE_mcpwire");

pub struct Path {
    pub name: String,
    /// The baseline to compare it with.
    pub peer: Option<&'static str>,
    pub largest_burst: usize,
    client: Vec<String>,
    /// The host first.
    daemons: Vec<Child>,
}

impl Path {
    pub fn new(name: &str, peer: Option<&'static str>, client: Vec<String>, daemons: Vec<Child>) -> Self {
        Self { name: name.into(), peer, largest_burst: usize::MAX, client, daemons }
    }

    /// A client that has had its first reply.
    pub fn start(&self) -> Client {
        Client::start(command(&self.client))
    }

    pub fn host_id(&self) -> Option<u32> {
        self.daemons.first().map(Child::id)
    }

    pub fn is_ours(&self) -> bool {
        self.client.iter().any(|word| word == MCPWIRE)
    }
}

impl Drop for Path {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

/// What all paths share.
pub struct Bench {
    pub options: Options,
    /// This program, which `--serve` makes the server.
    pub server: String,
    folder: tempfile::TempDir,
}

impl Bench {
    pub fn new(options: Options) -> Self {
        let server = std::env::current_exe().unwrap().to_str().unwrap().to_owned();
        Self { options, folder: tempfile::tempdir().unwrap(), server }
    }

    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn is_on_loopback(&self) -> bool {
        self.options.address == "127.0.0.1"
    }

    pub fn is_wanted(&self, name: &str, programs: &[&str]) -> Option<()> {
        let fits = |part: &String| part.strip_suffix('$').map_or(name.contains(part), |whole| whole == name);
        self.options.only.iter().any(fits).then_some(())?;
        let missing = programs.iter().find(|program| which::which(program).is_err());
        missing
            .inspect(|missing| eprintln!("{name} is left out: {missing} is not installed"))
            .is_none()
            .then_some(())
    }

    pub fn start_on_host(&self, words: &[impl AsRef<str>]) -> Child {
        let prefix = self.options.namespace.iter().flat_map(|namespace| ["ip", "netns", "exec", namespace]);
        start(&Vec::from_iter(prefix.chain(words.iter().map(AsRef::as_ref))))
    }
}

pub fn command(words: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new(words[0].as_ref());
    command
        .args(words[1..].iter().map(AsRef::as_ref))
        .env_remove("MCPWIRE_BOOTSTRAP")
        .env_remove("MCPWIRE_RELAY");
    command
}

pub fn start(words: &[impl AsRef<str>]) -> Child {
    command(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

/// Runs a command that has to succeed.
pub fn output_of(words: &[String]) -> String {
    let output = command(words).output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

pub fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next().expect("it started").unwrap()
}
