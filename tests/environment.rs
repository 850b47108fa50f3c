//! Which of our variables reach a server.

mod support;

use std::process::Command;

use serde_json::json;
use support::{Home, Running, Share, mock_server};

const RELAY_TOKEN: &str = "open sesame seeds";
const HOST: [(&str, &str); 9] = [
    ("MCPWIRE_RELAY_TOKEN", RELAY_TOKEN),
    ("COPY_OF_IT", RELAY_TOKEN),
    ("OP_SESSION_acme", "unlocked"),
    ("VAULT_UNSEAL", "shard"),
    ("CUSTOMER", "acme"),
    ("LANG", "C.UTF-8"),
    ("NVM_DIR", "/opt/nvm"),
    ("npm_config_registry", "http://127.0.0.1:1/"),
    ("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:1"),
];

/// `mcpwire WORDS -- mock_server`, on a host with those variables.
fn command(home: &Home, words: &[&str]) -> Command {
    let mut command = home.command(words);
    command.arg("--").arg(mock_server()).envs(HOST);
    command
}

fn share(home: &Home, flags: &[&str]) -> (Share, Running) {
    let share = Share::start(command(home, &[&["share", "--json", "--bind", "127.0.0.1"], flags].concat()));
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    (share, guest)
}

/// The variables of `HOST` that the server has.
fn seen_by(client: &mut Running) -> Vec<&'static str> {
    let mut is_set = |name: &str| client.call("env", json!({ "name": name }))["result"]["isError"] != true;
    HOST.into_iter().map(|(name, _)| name).filter(|name| is_set(name)).collect()
}

fn all_but_our_secret() -> Vec<&'static str> {
    HOST.into_iter().filter(|(_, value)| *value != RELAY_TOKEN).map(|(name, _)| name).collect()
}

#[test]
fn a_shared_server_gets_only_what_programs_need_and_the_host_is_told_once() {
    let home = Home::new();
    let (share, mut guest) = share(&home, &[]);
    assert_eq!(seen_by(&mut guest), ["LANG", "NVM_DIR", "npm_config_registry", "HTTPS_PROXY"]);
    assert_eq!(guest.text("env", json!({ "name": "HTTPS_PROXY" })), "http://127.0.0.1:1");
    assert_eq!(guest.text("env", json!({ "name": "PATH" })), std::env::var("PATH").unwrap());

    home.join(&share, &[]).initialize(json!({}));
    share.process.wait_for_stderr("--inherit-env");
    let printed = share.process.stderr();
    let notices: Vec<_> = printed.lines().filter(|line| line.contains("withholds")).collect();
    let [notice] = notices[..] else { panic!("{printed}") };
    for named in ["OP_SESSION_acme", "VAULT_UNSEAL", "the login in HTTPS_PROXY", "--env NAME"] {
        assert!(notice.contains(named), "{notice}");
    }
    assert!(!notice.contains("CUSTOMER") && !notice.contains("RELAY_TOKEN") && !printed.contains("hunter2"));
}

#[test]
fn named_variables_pass_but_never_our_own_secret() {
    let home = Home::new();
    home.write("host.env", format!("CUSTOMER=other\nMCPWIRE_RELAY_TOKEN={RELAY_TOKEN}\n"));
    let flags = ["--env", "VAULT_UNSEAL", "--env", "MCPWIRE_RELAY_TOKEN", "--env-file", "host.env"];
    let (share, mut guest) = share(&home, &flags);
    assert_eq!(seen_by(&mut guest), all_but_our_secret()[1..]);
    assert_eq!(guest.text("env", json!({ "name": "CUSTOMER" })), "other");
    share.process.wait_for_stderr("mcpwire's own secret");
}

#[test]
fn inherit_env_passes_everything_but_our_own_secret() {
    let home = Home::new();
    home.write("policy.toml", "inherit-env = true");
    for flags in [&["--inherit-env"][..], &["--policy", "policy.toml"]] {
        let (share, mut guest) = share(&home, flags);
        assert_eq!(seen_by(&mut guest), all_but_our_secret());
        assert!(!share.process.stderr().contains("withholds"));
    }
}

#[test]
fn a_token_that_was_given_as_a_flag_is_not_inherited_either() {
    let home = Home::new();
    let (_share, mut guest) = share(&home, &["--inherit-env", "--relay-token", "shard"]);
    assert!(!seen_by(&mut guest).contains(&"VAULT_UNSEAL"));
}

#[test]
fn a_local_server_gets_everything_but_our_own_secret() {
    let home = Home::new();
    assert_eq!(seen_by(&mut Running::start(command(&home, &["wrap"]))), all_but_our_secret());
    for (name, value) in HOST {
        let arguments = json!({ "name": name }).to_string();
        let finished = Running::start(command(&home, &["call", "env", &arguments])).finish();
        assert_eq!(finished.stdout.trim() == value, value != RELAY_TOKEN, "{name}: {}", finished.stderr);
    }
}

#[cfg(unix)]
#[test]
fn a_server_that_is_only_listed_does_not_get_our_secret() {
    let home = Home::new();
    let mut command = home.command(&["tools", "--", "sh", "-c", "env > seen; exec \"$0\"", &mock_server()]);
    command.envs(HOST);
    assert!(Running::start(command).finish().status.success());
    let seen = std::fs::read_to_string(home.path("seen")).unwrap();
    assert!(seen.contains("CUSTOMER=acme") && !seen.contains(RELAY_TOKEN));
}

#[test]
fn a_withheld_secret_is_still_redacted_where_the_server_finds_it() {
    let home = Home::new();
    let mut command = command(&home, &["share", "--json", "--bind", "127.0.0.1", "--redact-secrets"]);
    command.env("VENDOR_TOKEN", "only plain words");
    let share = Share::start(command);
    let mut guest = home.join(&share, &[]);
    guest.initialize(json!({}));
    let path = home.write("notes", "remember only plain words");
    assert_eq!(
        guest.text("read_file", json!({ "path": path })),
        format!("remember {}", mcpwire_engine::redact::MARKER)
    );
}

#[test]
fn inherit_env_cannot_be_combined_with_a_sandbox() {
    let home = Home::new();
    let flags = ["share", "--bind", "127.0.0.1", "--inherit-env", "--sandbox"];
    let finished = Running::start(command(&home, &flags)).finish();
    assert_eq!(finished.status.code(), Some(2));
    assert!(finished.stderr.contains("name each variable with --env"), "{}", finished.stderr);
}
