//! A host with a share file, and its guests, each in a home of their own.

use serde_json::{Value, json};

use crate::support::{Finished, Home, Running, mock_server};

pub struct Host {
    pub home: Home,
    pub file: String,
}

pub struct Guest {
    pub home: Home,
    /// What `invite --json` printed.
    pub printed: Value,
}

impl Host {
    /// A share named `acme` on loopback. In `tables`, `MOCK` stands for the mock server.
    pub fn new(tables: &str) -> Self {
        let home = Home::new();
        let host = Self { file: home.path("shares/acme.toml"), home };
        host.save(tables);
        host
    }

    pub fn save(&self, tables: &str) {
        let tables = tables.replace("MOCK", &format!("{:?}", mock_server()));
        self.home.write("shares/acme.toml", format!("name = 'acme'\nbind = '127.0.0.1'\n{tables}"));
    }

    pub fn serve(&self) -> Running {
        let mut served = self.home.start(&["serve", &self.file, "--json"]);
        served.receive();
        served
    }

    /// `mcpwire COMMAND FILE ARGUMENTS`.
    pub fn run(&self, command: &str, arguments: &[&str]) -> Finished {
        self.home.run(&[&[command, &self.file], arguments].concat())
    }

    #[track_caller]
    pub fn succeeds(&self, command: &str, arguments: &[&str]) -> String {
        let finished = self.run(command, arguments);
        assert!(finished.status.success(), "{}", finished.stderr);
        finished.stdout
    }

    #[track_caller]
    pub fn invite(&self, name: &str, flags: &[&str]) -> Guest {
        let printed = self.succeeds("invite", &[&[name, "--json"], flags].concat());
        Guest { home: Home::new(), printed: serde_json::from_str(&printed).unwrap() }
    }

    /// This guest's entry in `guests --json`.
    pub fn listed(&self, name: &str) -> Value {
        let guests: Vec<Value> = serde_json::from_str(&self.succeeds("guests", &["--json"])).unwrap();
        guests.into_iter().find(|guest| guest["name"] == name).unwrap()
    }

    /// A file of the share's stored state.
    pub fn state(&self, name: &str) -> String {
        let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
        self.home.path(&format!("{data}/mcpwire/shares/acme/{name}"))
    }
}

impl Guest {
    pub fn ticket(&self) -> &str {
        self.printed["ticket"].as_str().unwrap()
    }

    /// The arguments of the config's entry for this server.
    pub fn arguments(&self, server: &str) -> Vec<&str> {
        let mut entries = self.printed["config"]["mcpServers"].as_object().unwrap().iter();
        let (_, entry) = entries.find(|(name, _)| name.ends_with(&format!("-{server}"))).unwrap();
        entry["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn join(&self, server: &str) -> Running {
        let mut client = self.home.start(&self.arguments(server));
        let answer = client.initialize(json!({}));
        assert!(answer["error"].is_null(), "{answer}");
        client
    }

    /// Why a new client with these arguments is turned away.
    #[track_caller]
    pub fn refusal(&self, arguments: &[&str]) -> String {
        crate::support::error_text(&self.home.start(arguments).request("initialize", json!({}))).to_owned()
    }

    /// The same ticket in other hands.
    pub fn on_another_device(&self) -> Self {
        Self { home: Home::new(), printed: self.printed.clone() }
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_works(client: &mut Running) {
    assert_eq!(client.text("echo", json!({ "text": "here" })), "here");
}
