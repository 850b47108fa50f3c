//! The guest's commands with an invitation: `tools`, `call`, `install` and `join`.

use std::fs;

use serde_json::{Value, json};

use crate::lasting::{Guest, Host, assert_has, assert_works};
use crate::support::{Finished, Home, Running, mock_server};

const THREE: &str = "[server.a]\ncommand = [MOCK]\nallow = 'echo'\n\
    [server.b]\ncommand = [MOCK]\nallow = ['echo', 'pid']\n\
    [server.c]\ncommand = [MOCK]\n\
    [role.two]\nservers = ['a', 'b']\n[role.one]\nservers = ['a']\n";
const INSTALL: [&str; 4] = ["--client", "cursor", "--config", "client.json"];

/// `mcpwire COMMAND TICKET MORE`, with the printed way to the host and no choice of server.
fn run(guest: &Guest, command: &str, more: &[&str]) -> Finished {
    let mut words = guest.arguments("a");
    let choice = words.iter().position(|word| *word == "--server").unwrap();
    words.drain(choice..choice + 2);
    guest.home.run(&[&[command], &words[1..], more].concat())
}

#[track_caller]
fn assert_fails(finished: Finished, cause: &str) {
    assert!(!finished.status.success());
    assert_has(&finished.stderr, cause);
}

/// Each entry's name and arguments.
fn installed(home: &Home) -> Vec<(String, Vec<String>)> {
    let config: Value = serde_json::from_slice(&fs::read(home.path("client.json")).unwrap()).unwrap();
    let entries = config["mcpServers"].as_object().unwrap().iter();
    entries
        .map(|(name, entry)| (name.clone(), serde_json::from_value(entry["args"].clone()).unwrap()))
        .collect()
}

#[test]
fn tools_lists_every_server_of_the_role_and_the_other_commands_name_the_choice() {
    let host = Host::new(THREE);
    let _served = host.serve();
    let (two, one) = (host.invite("two", &["--role", "two"]), host.invite("one", &["--role", "one"]));
    let listed: Value = serde_json::from_str(&run(&two, "tools", &["--json"]).stdout).unwrap();
    let count = |server: &Value| json!([server["name"], server["tools"].as_array().unwrap().len()]);
    assert_eq!(
        Value::from_iter(listed["servers"].as_array().unwrap().iter().map(count)),
        json!([["a", 1], ["b", 2]])
    );
    let text = run(&two, "tools", &[]).stdout;
    assert!(text.starts_with("a:\n  echo") && text.contains("\n\nb:\n  "), "{text}");
    assert!(run(&one, "tools", &[]).stdout.starts_with("echo"));

    let echo = ["echo", r#"{"text": "hello"}"#];
    assert_eq!(run(&two, "call", &[&echo[..], &["--server", "b"]].concat()).stdout, "hello\n");
    assert_fails(run(&two, "call", &echo), "servers a, b: choose one with --server");
    assert_fails(run(&two, "tools", &["--server", "c"]), "servers a, b:");
    assert_fails(run(&two, "tools", &["--pin", "pins.json"]), "servers a, b:");
    let mut unnamed = two.arguments("a");
    unnamed.retain(|word| !["--server", "a"].contains(word));
    assert_has(&two.refusal(&unnamed), "servers a, b:");
    assert_fails(two.home.run(&["tools", "--server", "a", "--", &mock_server()]), "leave it out");
}

#[test]
fn tools_names_a_server_that_fails_and_lists_the_rest() {
    let host = Host::new("[server.a]\ncommand = ['false']\n[server.b]\ncommand = [MOCK]\nallow = 'echo'\n");
    let _served = host.serve();
    let listed = run(&host.invite("ann", &[]), "tools", &[]);
    assert!(!listed.status.success() && listed.stdout.starts_with("a:\n  error: "), "{}", listed.stdout);
    assert_has(&listed.stdout, "b:\n  echo");
}

#[test]
fn install_adds_a_working_entry_for_each_server_and_none_for_a_dead_ticket() {
    let host = Host::new(THREE);
    let _served = host.serve();
    for (role, names) in [("two", &["acme-a", "acme-b"][..]), ("one", &["acme"])] {
        let guest = host.invite(role, &["--role", role]);
        let install = |guest| run(guest, "install", &[&INSTALL[..], &["--name", "acme"]].concat());
        assert!(install(&guest).status.success());
        assert_has(&install(&guest).stderr, "already");
        let entries = installed(&guest.home);
        assert_eq!(Vec::from_iter(entries.iter().map(|(name, _)| name)), names);
        for ((_, arguments), tools) in entries.iter().zip(1..) {
            let mut client = guest.home.start(&Vec::from_iter(arguments.iter().map(String::as_str)));
            client.initialize(json!({}));
            assert_eq!(client.tool_names().len(), tools);
        }

        let other = guest.on_another_device();
        assert_fails(install(&other), "another device");
        host.succeeds("revoke", &[role]);
        assert_fails(install(&other), "revoked");
        assert!(!fs::exists(other.home.path("client.json")).unwrap());
    }
}

#[test]
fn install_without_the_host_adds_one_entry_and_says_so() {
    let host = Host::new(THREE);
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    drop(served);
    assert_has(&run(&ann, "install", &INSTALL).stderr, "could not be asked");
    assert!(!run(&ann, "install", &[&INSTALL[..], &["--server", "b"]].concat()).stderr.contains("asked"));
    let named =
        |(name, arguments): &(String, Vec<String>)| (name.clone(), arguments.contains(&"--server".into()));
    assert_eq!(
        Vec::from_iter(installed(&ann.home).iter().map(named)),
        [("teleported-mcp".into(), false), ("teleported-mcp-b".into(), true)]
    );
}

#[test]
fn eight_first_joins_at_once_are_one_device_and_its_key_is_not_shared() {
    let host = Host::new(THREE);
    let _served = host.serve();
    let ann = host.invite("ann", &[]);
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| assert_works(&mut ann.join("a")))));
    assert_eq!(host.listed("ann")["devices"], 1);

    let data = ann.home.path(if cfg!(target_os = "macos") { "Library" } else { ".local" });
    let share = ann.home.run(&["share", "--bind", "127.0.0.1", "--", &mock_server(), &data]);
    assert_fails(share, "this device's key");
}

#[test]
fn a_guest_with_no_writable_home_needs_one_only_for_a_binding() {
    let host = Host::new(THREE);
    let (_served, share) = (host.serve(), host.home.share(&[]));
    let (bound, unbound) = (host.invite("bound", &[]), host.invite("any", &["--devices", "any"]));
    let call = |join: &[&str]| {
        let mut command = host.home.command(&[&["call"], &join[1..], &["echo", r#"{"text": "x"}"#]].concat());
        command.env("HOME", "/dev/null");
        Running::start(command).finish()
    };
    assert_eq!([call(&share.join_arguments()).stdout, call(&unbound.arguments("a")).stdout], ["x\n", "x\n"]);
    assert_fails(call(&bound.arguments("a")), "needs a device key: cannot use /dev/null");
    assert_works(&mut bound.join("a"));
}
