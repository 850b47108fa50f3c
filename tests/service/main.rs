//! `mcpwire service`, with a stand-in for `systemctl`. The tests play systemd's part, and run what the unit says.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;
mod systemd;

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use support::{Finished, Home, Running, error_text, eventually, mock_server};

const FILE: &str = "my shares/acme.toml";
const UNIT: &str = ".config/systemd/user/mcpwire-acme.service";

struct Machine(Home);

impl Machine {
    /// The server is found only through the installing shell's `PATH`.
    fn new(rules: &str) -> Self {
        let home = Home::new();
        systemd::add_stand_in(&home);
        symlink(mock_server(), home.path("bin/my-server")).unwrap();
        home.write(
            FILE,
            format!("name = 'acme'\nbind = '127.0.0.1'\n[server.db]\ncommand = ['my-server']\n{rules}"),
        );
        Self(home)
    }

    fn start(&self, action: &str) -> Running {
        let mut command =
            self.0.command(&Vec::from_iter(["service"].into_iter().chain(action.split(' ')).chain([FILE])));
        command
            .env("PATH", format!("{}:.:/usr/bin:/bin", self.0.path("bin")))
            .env("DB_PASSWORD", "hunter2-hunter2");
        command.env_remove("XDG_RUNTIME_DIR").env_remove("DBUS_SESSION_BUS_ADDRESS");
        Running::start(command)
    }

    fn run(&self, action: &str) -> Finished {
        self.start(action).finish()
    }

    fn wait_for_call(&self, call: &str) {
        systemd::wait_for_call(&self.0, call);
    }

    fn unit(&self) -> String {
        fs::read_to_string(self.0.path(UNIT)).unwrap()
    }

    fn start_unit(&self) -> Running {
        systemd::start_unit(&self.0, "acme", "none")
    }

    /// The service's process, and what `install` said.
    fn install(&self) -> (Running, Finished) {
        let install = self.start("install");
        let (service, installed) = (self.start_unit(), install.finish());
        assert!(installed.status.success(), "{}", installed.stderr);
        service.wait_for_stderr("Serving acme");
        (service, installed)
    }

    fn guest(&self, name: &str) -> (Running, Value) {
        let invitation = self.0.start(&["invite", FILE, name, "--json"]).receive();
        let entry = invitation["config"]["mcpServers"].as_object().unwrap().values().next().unwrap();
        let arguments: Vec<_> = entry["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        (self.0.start(&arguments), invitation.clone())
    }
}

#[test]
fn a_service_serves_its_guests_and_logs_no_ticket() {
    let machine = Machine::new("");
    assert_eq!(machine.run("status").status.code(), Some(3));
    let (service, installed) = machine.install();
    assert!(installed.stdout.contains("acme runs now") && installed.stdout.contains("journalctl"));
    assert_eq!(installed.stderr, "");
    assert!(machine.run("status").stdout.contains("installed and running.\nConnected: nobody"));

    let (mut ann, invitation) = machine.guest("ann");
    let _bob = machine.0.run(&["invite", FILE, "bob"]);
    assert_eq!(ann.text("echo", json!({ "text": "hello" })), "hello");
    let ticket = invitation["ticket"].as_str().unwrap();
    ann.call("echo", json!({ "text": ticket }));
    eventually("ann", || {
        machine.run("status").stdout.contains("Connected: ann (1 connection)\n").then_some(())
    });

    let uninstall = machine.start("uninstall");
    machine.wait_for_call("--user stop mcpwire-acme.service");
    service.signal(rustix::process::Signal::TERM);
    let ended = service.finish();
    assert!(ended.status.success(), "systemd would count this as a failure");
    assert!(
        ended.stderr.contains("ann") && !(ended.stderr + &ended.stdout).contains(&ticket["wire://".len()..])
    );
    assert!(uninstall.finish().stdout.contains("invitations are kept"));
    assert!(!fs::exists(machine.0.path(UNIT)).unwrap());
    assert!(machine.0.run(&["guests", FILE]).stdout.contains("ann"));
    assert!(machine.run("uninstall").stdout.contains("has no service"));
}

#[test]
fn install_says_what_a_service_cannot_do() {
    let machine = Machine::new(
        "confirm-tool = 'echo'\n[server.other]\ncommand = ['my-server']\nenv = ['DB_PASSWORD']\n",
    );
    let (_service, installed) = machine.install();
    assert!(installed.stderr.contains("needs approval will be denied"), "{}", installed.stderr);
    assert!(installed.stderr.contains("is not given DB_PASSWORD"), "{}", installed.stderr);
    assert!(!machine.unit().contains("hunter2"));
    let (mut ann, _) = machine.guest("ann");
    assert!(error_text(&ann.call("echo", json!({}))).contains("denied"));
}

#[test]
fn installing_again_restarts_and_a_service_outlives_its_file() {
    let machine = Machine::new("");
    let (service, _) = machine.install();
    let install = machine.start("install");
    machine.wait_for_call("--user stop mcpwire-acme.service");
    drop(service);
    let service = machine.start_unit();
    assert!(install.finish().status.success());

    drop(service);
    fs::remove_file(machine.0.path(FILE)).unwrap();
    let status = machine.run("status");
    assert_eq!(
        (status.status.code(), status.stdout.lines().next()),
        (Some(3), Some("acme is installed, but not running."))
    );
    assert!(machine.run("uninstall").status.success());
    assert!(!fs::exists(machine.0.path(UNIT)).unwrap());
}

#[test]
fn nothing_is_installed_for_a_mistaken_file_a_share_that_runs_or_a_manager_that_refuses() {
    let refuses = |machine: &Machine, cause: &str| {
        let finished = machine.run("install");
        assert!(!finished.status.success() && finished.stderr.contains(cause), "{}", finished.stderr);
        assert!(!fs::exists(machine.0.path(UNIT)).unwrap());
    };
    refuses(&Machine::new("alow = 'echo'"), "did you mean `allow`");

    let machine = Machine::new("");
    machine.0.write("bin/refuse", "enable\n");
    refuses(&machine, "the stand-in refuses");

    machine.0.write(
        FILE,
        format!("name = 'acme'\nbind = '127.0.0.1'\n[server.db]\ncommand = [{:?}]", mock_server()),
    );
    let mut by_hand = machine.0.start(&["serve", FILE, "--json"]);
    by_hand.receive();
    refuses(&machine, "is being served already");
    assert!(machine.run("status").stdout.contains("running, but has no service"));
}

#[test]
fn a_service_that_does_not_come_up_is_a_failure_that_names_the_log() {
    let finished = Machine::new("").run("install");
    assert_eq!(finished.status.code(), Some(1));
    assert!(
        finished.stderr.contains("does not run")
            && finished.stderr.contains("journalctl --user-unit mcpwire-acme")
    );
}

#[test]
fn a_locked_share_says_so_and_is_unlocked_only_when_asked() {
    let machine = Machine::new("");
    assert!(machine.0.run(&["invite", FILE, "ann"]).status.success());
    let roster = machine.0.path(".local/share/mcpwire/shares/acme/invitations.json");
    let locked = fs::read_to_string(&roster).unwrap().replace("\"locked\": false", "\"locked\": true");
    fs::write(&roster, locked).unwrap();
    assert!(machine.run("status").stdout.contains("--unlock"));
    assert_eq!(machine.run("status --unlock").status.code(), Some(2));

    let install = machine.start("install --unlock");
    let (_service, installed) = (machine.start_unit(), install.finish());
    assert!(installed.status.success() && !installed.stderr.contains("locked"), "{}", installed.stderr);
    let (mut client, _) = machine.guest("bob");
    assert!(client.initialize(json!({}))["error"].is_null());
}
