//! One of the computers in a recipe: a scratch home, with mcpwire installed and a DHT on loopback.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Home, MCPWIRE, Running};
use crate::{pages, systemd};

pub struct Machine {
    pub home: Home,
    pub bootstrap: String,
    /// What its user's shell has set. A client does not pass these on.
    pub variables: Vec<(&'static str, String)>,
    /// The words that run a program on it, if it is in a network namespace.
    pub entrance: Vec<String>,
}

impl Machine {
    pub fn new(bootstrap: &str) -> Self {
        let home = Home::new();
        systemd::add_stand_in(&home);
        symlink(MCPWIRE, home.path("bin/mcpwire")).unwrap();
        fs::create_dir(home.path("project")).unwrap();
        let path = format!("{}:{}", home.path("bin"), env::var("PATH").unwrap());
        Self { home, bootstrap: bootstrap.into(), variables: vec![("PATH", path)], entrance: Vec::new() }
    }

    /// `line`, as typed into a shell. The shell gives way to the program, so that a signal reaches it.
    pub fn typed(&self, line: &str) -> Command {
        let mut command = self.command(&["sh".into(), "-c".into(), format!("exec env {line}")]);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Starts the entry `name` of a client's config as the client would, and completes the handshake.
    #[track_caller]
    pub fn client(&self, config: &str, name: &str) -> Running {
        let entry = pages::entries(&self.config(config)["mcpServers"][name]).remove(0);
        let mut client = Running::start(self.command(&entry));
        let greeting = client.initialize(json!({}));
        assert!(greeting.get("result").is_some(), "{greeting}\n{}", client.stderr());
        client
    }

    pub fn config(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    /// A missing file reads as empty.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.path(file)).unwrap_or_default()
    }

    pub fn has(&self, file: &str) -> bool {
        fs::exists(self.home.path(file)).unwrap()
    }

    fn command(&self, words: &[String]) -> Command {
        let words = [&self.entrance, words].concat();
        let mut command = bare_command(&words[0], &self.home, &self.bootstrap);
        command.args(&words[1..]);
        command
    }
}

/// Any program, started in `~/project` with little more in its environment than a client leaves.
pub fn bare_command(program: &str, home: &Home, bootstrap: &str) -> Command {
    let is_kept = |name: &str| name == "PATH" || mcpwire_sandbox::CERTIFICATE_VARIABLES.contains(&name);
    let mut command = Command::new(program);
    command.current_dir(home.path("project")).env_clear();
    command.envs(env::vars().filter(|(name, _)| is_kept(name)));
    command
        .env("HOME", home.path(""))
        .env("TMPDIR", home.path("project"))
        .env("MCPWIRE_BOOTSTRAP", bootstrap);
    // Downloads are kept from test to test.
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("guides");
    command.env("npm_config_cache", cache.join("npm")).env("XDG_CACHE_HOME", cache);
    command
}
