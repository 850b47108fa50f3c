//! A saved change to a share file or a policy file, while guests are connected.

use serde_json::json;

use crate::lasting::{Host, assert_has, assert_works};
use crate::support::{Home, Running, eventually, wait_until_gone};

const TWO: &str = "[server.a]\ncommand = [MOCK]\n[server.b]\ncommand = [MOCK]\n";

fn hears_of_a_change(client: &mut Running) {
    client.wait_for(|message| message["method"] == "notifications/tools/list_changed");
}

#[test]
fn new_rules_apply_to_a_running_server_and_a_mistake_leaves_the_old_ones() {
    let host = Host::new(TWO);
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    let mut client = ann.join("a");
    let pid = client.text("pid", json!({}));

    host.save(&format!("deny = 'echo'\nport = 1\n{TWO}"));
    hears_of_a_change(&mut client);
    assert_has(&client.refusal("echo", json!({})), "not allowed");
    served.wait_for_stderr("only after a restart: port");

    let mistakes = [
        (format!("denny = 'pid'\n{TWO}"), "line 3: unknown key `denny`; did you mean `deny`?"),
        (format!("{TWO}env-file = 'absent.env'\n"), "server `b`"),
        (String::new(), "it has no server"),
    ];
    for (tables, said) in mistakes {
        host.save(&tables);
        served.wait_for_stderr(said);
        assert_has(&client.refusal("echo", json!({})), "not allowed");
    }
    assert_eq!(served.stderr().matches("The old rules stay in force").count(), 3);
    assert_eq!(client.text("pid", json!({})), pid);
}

#[test]
fn a_changed_server_restarts_alone_and_its_new_secret_is_kept_from_guests_and_logs() {
    const SECRET: &str = "correct-horse-battery-staple";
    let host = Host::new(&format!("verbose = true\n{TWO}"));
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    let mut clients = [ann.join("a"), ann.join("b")];
    let before = clients.each_mut().map(|client| client.text("pid", json!({})));

    host.save(&format!("verbose = true\n{TWO}env = 'DB_PASSWORD={SECRET}'\n"));
    wait_until_gone(&before[1]);
    let [a, b] = &mut clients;
    // An earlier call could cross the host's close on the wire, and would rightly fail.
    b.wait_for_stderr("Started a fresh session");
    assert_eq!(a.text("pid", json!({})), before[0]);
    assert_eq!(b.text("env", json!({ "name": "DB_PASSWORD" })), "[REDACTED_BY_MCPWIRE]");
    hears_of_a_change(b);
    assert_eq!(a.text("echo", json!({ "text": SECRET })), "[REDACTED_BY_MCPWIRE]");
    b.call("raw", json!({ "stderr": format!("logging in with {SECRET}\n") }));
    served.wait_for_stderr("logging in with");
    assert!(!served.stderr().contains(SECRET), "{}", served.stderr());
}

#[test]
fn a_server_or_a_role_that_is_removed_is_closed_and_one_that_is_added_can_be_used_at_once() {
    let host = Host::new(&format!("{TWO}[role.old]\n"));
    let served = host.serve();
    let (ann, bob) = (host.invite("ann", &[]), host.invite("bob", &["--role", "old"]));
    let mut clients = [ann.join("b"), bob.join("a")];
    let pids = clients.each_mut().map(|client| client.text("pid", json!({})));

    host.save("[server.a]\ncommand = [MOCK]\n[server.c]\ncommand = [MOCK]\n[role.new]\nservers = 'c'\n");
    assert_works(&mut host.invite("cy", &["--role", "new"]).join("c"));
    pids.iter().for_each(|pid| wait_until_gone(pid));
    served.wait_for_stderr("bob cannot use any server");
    assert_works(&mut ann.join("a"));
}

#[test]
fn a_guest_whose_role_is_gone_is_told_so_and_goes_on_under_its_rate_once_it_is_back() {
    let with_role = format!("{TWO}[role.slow]\nrate = '2/h'\n");
    let host = Host::new(&with_role);
    let served = host.serve();
    let ann = host.invite("ann", &["--role", "slow"]);
    assert_works(&mut ann.join("a"));
    drop(served);

    host.save(TWO);
    let served = host.serve();
    assert_has(&ann.refusal(&ann.arguments("a")), "role was removed");
    assert_has(&ann.on_another_device().refusal(&ann.arguments("a")), "another device");
    host.save(&with_role);
    served.wait_for_stderr("Reloaded");
    let mut client = ann.join("a");
    assert_works(&mut client);
    assert_has(&client.refusal("echo", json!({})), "Rate limit");
}

#[test]
fn a_shares_policy_file_is_reloaded_under_its_flags_and_its_budget_goes_on() {
    let home = Home::new();
    let policy = home.write("policy.toml", "deny = 'pid'");
    let share = home.share(&["--policy", &policy, "--deny", "big", "--identity", &home.path("key")]);
    let mut client = home.join(&share, &[]);
    client.initialize(json!({}));
    assert_works(&mut client);

    home.write("policy.toml", "");
    share.process.wait_for_stderr("The old rules stay in force");
    assert_has(&client.refusal("pid", json!({})), "not allowed");

    home.write("policy.toml", "\u{feff}deny = 'echo'\r\nmax-calls = 2\r\n");
    hears_of_a_change(&mut client);
    ["echo", "big"].iter().for_each(|tool| assert_has(&client.refusal(tool, json!({})), "not allowed"));
    client.text("pid", json!({}));
    assert_has(&share.process.wait().stderr, "budget");
    let is_spent =
        || std::fs::read_to_string(home.path("key.quota")).ok().filter(|text| text.contains("\"calls\":2"));
    eventually("the budget to be stored", is_spent);
}

#[test]
fn a_mistyped_tool_is_closed_and_holds_up_no_other_rule() {
    let host = Host::new(&format!("deny = 'writefile'\n{TWO}"));
    let served = host.serve();
    served.wait_for_stderr("Did you mean 'write_file'?");
    let ann = host.invite("ann", &[]);
    let mut client = ann.join("a");
    host.save(&format!("deny = ['writefile', 'pid']\n{TWO}"));
    hears_of_a_change(&mut client);
    ["pid", "write_file"].iter().for_each(|tool| assert_has(&client.refusal(tool, json!({})), "not allowed"));
}

#[test]
fn nobody_is_invited_under_rules_that_are_not_in_force_but_anyone_can_be_revoked() {
    let host = Host::new(TWO);
    let _served = host.serve();
    let ann = host.invite("ann", &[]);
    let renamed = std::fs::read_to_string(&host.file).unwrap().replace("'acme'", "'acme2'");
    std::fs::write(&host.file, renamed).unwrap();
    assert_has(&host.run("invite", &["bob"]).stderr, "nobody was invited: its `name` was acme");
    assert_eq!(host.listed("ann")["status"], "valid");
    host.succeeds("revoke", &["ann"]);
    assert_has(&ann.refusal(&ann.arguments("a")), "revoked");

    host.save(TWO);
    assert_works(&mut host.invite("bob", &[]).join("a"));
}

#[test]
fn a_guest_of_an_open_ticket_cannot_name_its_key_or_its_limits() {
    let home = Home::new();
    let share = home.share(&["--identity", &home.path("key"), "--max-calls", "9"]);
    let mut client = home.join(&share, &[]);
    client.initialize(json!({}));
    for path in ["key", "key.quota"].map(|name| home.path(name)) {
        assert_has(&client.refusal("write_file", json!({ "path": path, "content": "" })), "not shared");
    }
}

#[test]
fn a_guest_cannot_name_the_file_that_sets_the_rules() {
    let host = Host::new(TWO);
    let _served = host.serve();
    let ann = host.invite("ann", &[]);
    let mut client = ann.join("a");
    for path in ["acme.toml", "./x/../ACME.toml", "~/shares/acme.toml", &host.file] {
        assert_has(&client.refusal("write_file", json!({ "path": path, "content": "" })), "not shared");
    }
    let namesake = host.home.write("elsewhere/acme.toml", "another file");
    assert_eq!(client.text("read_file", json!({ "path": namesake })), "another file");
}

#[test]
fn a_server_that_could_not_start_anyway_holds_up_no_change_to_the_others() {
    let tables = format!("{TWO}env-file = 'absent.env'\n[server.c]\ncommand = [MOCK]\nenv-file = 'c.env'\n");
    let host = Host::new(&tables);
    let lost = host.home.write("shares/c.env", "A=1");
    let served = host.serve();
    for said in ["Server `a` is ready", "Server `b` is not served", "Server `c` is ready"] {
        served.wait_for_stderr(said);
    }
    std::fs::remove_file(lost).unwrap();

    host.save(&format!("env = 'COLOUR=green'\n{tables}"));
    served.wait_for_stderr("Server `c` is not served");
    let ann = host.invite("ann", &[]);
    assert_eq!(ann.join("a").text("env", json!({ "name": "COLOUR" })), "green");
    assert_has(&ann.refusal(&ann.arguments("c")), "did not start");
}

#[test]
fn saving_the_file_applies_an_edited_env_file_and_its_new_secret_is_kept_from_guests() {
    const SECRET: &str = "correct-horse-battery-staple";
    let tables = format!("{TWO}env-file = 'b.env'\n");
    let host = Host::new(&tables);
    let path = host.home.write("shares/b.env", "COLOUR=red\nDB_PASSWORD=the-one-before");
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    let [mut a, mut b] = [ann.join("a"), ann.join("b")];
    let pid = a.text("pid", json!({}));

    host.home.write("shares/b.env", format!("COLOUR=green\nDB_PASSWORD={SECRET}"));
    // Some file systems keep times too coarsely to tell this save from the last.
    std::fs::File::open(&host.file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    b.wait_for_stderr("Started a fresh session");
    assert_eq!(b.text("env", json!({ "name": "COLOUR" })), "green");
    assert_eq!(a.text("pid", json!({})), pid);
    for client in [&mut a, &mut b] {
        assert_eq!(client.text("echo", json!({ "text": SECRET })), "[REDACTED_BY_MCPWIRE]");
    }

    std::fs::remove_file(path).unwrap();
    host.save(&format!("deny = 'pid'\n{tables}"));
    served.wait_for_stderr("Server `b` keeps its old variables");
    let bob = host.invite("bob", &[]);
    let mut b = bob.join("b");
    assert_has(&b.refusal("pid", json!({})), "not allowed");
    assert_eq!(b.text("env", json!({ "name": "COLOUR" })), "green");
}
