//! A scratch home with a secret in it, on a machine that has a given back end.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::support::{Finished, Home, MCPWIRE, Running, Share, mock_server};

pub const PYTHON: [&str; 2] = ["python3", "server/probe.py"];
pub const NODE: [&str; 2] = ["node", "server/probe.mjs"];
pub const SECRET: &str = "the secret";
pub const BOTH: [Machine; 2] = [Machine::Bubblewrap, Machine::Landlock];
/// Where the files that servers leave in their homes go.
pub const KEPT: &str = ".local/share/mcpwire/kept";
const PRELOAD: &str = "tools/older_landlock.so";
pub const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Machine {
    Bubblewrap,
    /// bubblewrap fails as it does on Ubuntu 24.04.
    Landlock,
    /// As above, with the Landlock of that release's Linux 6.8.
    OlderLandlock,
    BubblewrapWithoutLandlock,
    Neither,
}

impl Machine {
    fn pretended_landlock(self) -> Option<u32> {
        match self {
            Self::Bubblewrap | Self::Landlock => None,
            Self::OlderLandlock => Some(4),
            Self::BubblewrapWithoutLandlock | Self::Neither => Some(0),
        }
    }
}

pub struct Scene {
    pub home: Home,
    machine: Machine,
    /// Whether to run as `nobody`, which takes root.
    is_nobody: bool,
}

impl Scene {
    pub fn new(machine: Machine) -> Self {
        let home = Home::new();
        home.write("server/probe.py", include_str!("probe.py"));
        home.write("server/probe.mjs", include_str!("probe.mjs"));
        home.write("secret", SECRET);
        home.write("readable/note", "a note");
        home.write("writable/draft", "a draft");
        fs::create_dir(home.path("temp")).unwrap();
        let scene = Self { home, machine, is_nobody: false };
        if matches!(machine, Machine::Landlock | Machine::OlderLandlock | Machine::Neither) {
            scene.script("tools/bwrap", "echo 'bwrap: loopback: Failed RTM_NEWADDR' >&2; exit 1");
        }
        if let Some(version) = machine.pretended_landlock() {
            let source = scene.home.write("tools/older_landlock.c", include_str!("older_landlock.c"));
            let version = format!("-DVERSION={version}");
            scene.prepare(
                "cc",
                &["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", &version, "-o", PRELOAD, &source],
            );
        }
        scene
    }

    /// Hands the home, as it is now, to an ordinary user, who runs everything from here on.
    pub fn hand_to_nobody(&mut self) {
        // The build folder may be closed to that user.
        self.prepare("install", &["-D", MCPWIRE, "tools/mcpwire"]);
        self.prepare("chown", &["-hR", &format!("{NOBODY}:{NOBODY}"), "."]);
        self.is_nobody = true;
    }

    pub fn script(&self, name: &str, lines: &str) -> String {
        // Written by another process: a descriptor of ours could linger in a fork, and make the file busy.
        let source = self.home.write(&format!("{name}.source"), format!("#!/bin/sh\n{lines}\n"));
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        self.prepare("cp", &[&source, name]);
        self.home.path(name)
    }

    #[track_caller]
    pub fn prepare(&self, program: &str, arguments: &[&str]) {
        let output = self.home.program(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// `mcpwire wrap FLAGS -- SERVER`, with the flags split at spaces.
    pub fn command(&self, flags: &str, server: &[&str]) -> Command {
        self.subcommand(&["wrap"], flags, server)
    }

    /// `mcpwire share FLAGS -- mock_server`, on loopback.
    pub fn share(&self, flags: &str) -> Share {
        Share::start(self.subcommand(&["share", "--json", "--bind", "127.0.0.1"], flags, &[&mock_server()]))
    }

    fn subcommand(&self, start: &[&str], flags: &str, server: &[&str]) -> Command {
        let mcpwire = if self.is_nobody { self.home.path("tools/mcpwire") } else { MCPWIRE.into() };
        let mut command = self.home.program(&mcpwire);
        if self.machine.pretended_landlock().is_some() {
            command.env("LD_PRELOAD", self.home.path(PRELOAD));
        }
        command.args(start).args(flags.split_whitespace()).arg("--").args(server);
        let own = [self.home.path("tools"), self.home.path(".pyenv/shims")].join(":");
        command.env("PATH", format!("{own}:/usr/local/bin:/usr/bin:/bin"));
        command.env("TMPDIR", self.home.path("temp")).env("API_TOKEN", SECRET);
        if self.is_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn start(&self, flags: &str, server: &[&str]) -> Probe {
        Probe(Running::start(self.command(flags, server)))
    }

    pub fn run(&self, flags: &str, server: &[&str]) -> Finished {
        self.start(flags, server).0.finish()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.path(name)).unwrap()
    }
}

pub struct Probe(pub Running);

impl Probe {
    #[track_caller]
    pub fn attempt(&mut self, tool: &str, on: &str) -> Result<String, String> {
        let response = self.0.call(tool, json!({ "on": on }));
        let text = response["result"]["content"][0]["text"].as_str();
        let text = text.unwrap_or_else(|| panic!("{response}\n{}", self.0.stderr()));
        text.strip_prefix("ok ").map(String::from).ok_or_else(|| text.into())
    }

    #[track_caller]
    pub fn can(&mut self, tool: &str, on: &str) -> String {
        self.attempt(tool, on).unwrap_or_else(|error| panic!("{tool} {on}: {error}"))
    }

    #[track_caller]
    pub fn cannot(&mut self, tool: &str, on: &str) {
        let outcome = self.attempt(tool, on);
        assert!(outcome.is_err(), "{tool} {on}: {outcome:?}");
    }
}

/// Whether any live process has `text` in its command line.
pub fn is_listed(text: &str) -> bool {
    let mut lines =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("cmdline")));
    lines.any(|line| String::from_utf8_lossy(&line).contains(text))
}
