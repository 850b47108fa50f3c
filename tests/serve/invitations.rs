//! Who is admitted, to what, and until when.

use rustix::process::Signal;
use serde_json::json;

use crate::lasting::{Host, assert_has, assert_works};
use crate::support::{error_text, eventually};

const ONE: &str = "[server.a]\ncommand = [MOCK]\n";

#[test]
fn a_revoked_guest_is_told_so_and_the_others_notice_nothing() {
    let host = Host::new(ONE);
    let served = host.serve();
    let (ann, bob) = (host.invite("Ann", &[]), host.invite("bob", &[]));
    assert_ne!(ann.ticket(), bob.ticket());
    let (mut hers, mut his) = (ann.join("a"), bob.join("a"));
    let (pid, waiting) = (his.text("pid", json!({})), hers.begin_call("hang", json!({})));
    eventually("the call to arrive", || host.home.server_log().contains("hang").then_some(()));

    host.succeeds("revoke", &["ann"]);
    assert_has(error_text(&hers.response(waiting)), "revoked");
    assert_has(&ann.refusal(&ann.arguments("a")), "revoked");
    assert_eq!(his.text("pid", json!({})), pid);
    assert!(!his.finish().stdout.contains("list_changed"));

    // The name is free again, but the old ticket stays dead.
    assert_works(&mut host.invite("ann", &[]).join("a"));
    assert_has(&ann.refusal(&ann.arguments("a")), "revoked");
    assert!(!served.stderr().contains(&ann.ticket()[7..]));
}

#[test]
fn revocation_and_expiry_hold_for_a_share_that_was_not_running() {
    let host = Host::new(ONE);
    let served = host.serve();
    let (ann, bob, cy) =
        (host.invite("ann", &[]), host.invite("bob", &["--for", "1ms"]), host.invite("cy", &[]));
    drop(served);
    // A mistake in the file must not hold up a revocation.
    host.save("[server.a\n");
    host.succeeds("revoke", &["ann"]);
    host.save(ONE);
    let late = host.invite("di", &["--for", "forever"]);
    assert!(late.printed["expires"].is_null() && cy.printed["expires"].is_string());

    let _served = host.serve();
    assert_has(&ann.refusal(&ann.arguments("a")), "revoked");
    assert_has(&bob.refusal(&bob.arguments("a")), "expired");
    // It listens where it did before, so these configs still lead to it.
    [cy, late].iter().for_each(|guest| assert_works(&mut guest.join("a")));
    assert_eq!(
        ["ann", "bob", "cy"].map(|name| host.listed(name)["status"].clone()),
        ["revoked", "expired", "valid"]
    );
}

#[test]
fn a_session_ends_when_its_invitation_expires() {
    let host = Host::new(ONE);
    let served = host.serve();
    let ann = host.invite("ann", &["--for", "5s"]);
    let mut client = ann.home.start(&ann.arguments("a"));
    client.initialize(json!({}));
    assert_has(&client.refusal("hang", json!({})), "expired");
    served.wait_for_stderr("The invitation of ann has expired");
}

#[test]
fn the_first_device_binds_a_ticket_for_good() {
    let host = Host::new(ONE);
    let served = host.serve();
    let (ann, pair, open) = (
        host.invite("ann", &[]),
        host.invite("pair", &["--devices", "2"]),
        host.invite("open", &["--devices", "ANY"]),
    );
    let mut windows = [ann.join("a"), ann.join("a")];
    windows.iter_mut().for_each(assert_works);
    assert_eq!((&host.listed("ann")["devices"], &host.listed("ann")["connections"]), (&json!(1), &json!(2)));
    served.signal(Signal::KILL);
    drop((served, windows));
    assert_eq!(host.listed("ann")["connections"], 0);

    let served = host.serve();
    assert_has(&ann.on_another_device().refusal(&ann.arguments("a")), "another device");
    served.wait_for_stderr("ticket may have leaked");
    assert_works(&mut ann.join("a"));
    for guest in [&pair, &open] {
        (0..2).for_each(|_| assert_works(&mut guest.on_another_device().join("a")));
    }
    assert_has(&pair.refusal(&pair.arguments("a")), "another device");
    assert_works(&mut open.join("a"));
}

#[test]
fn a_role_narrows_the_servers_and_the_rules_and_opens_nothing() {
    let host = Host::new(
        "allow = ['echo', 'pid', 'read_*', 'big']\ndeny = 'big'\n\
         [server.a]\ncommand = [MOCK]\nallow = ['echo', '*_file', 'big']\n\
         [server.b]\ncommand = [MOCK]\n\
         [role.narrow]\nservers = ['A']\nallow = ['e*', 'pid', 'write_file', 'big']\nredact-field = 'dob'\n",
    );
    let _served = host.serve();
    let (ann, bob) = (host.invite("ann", &[]), host.invite("bob", &["--role", "Narrow"]));
    assert_eq!(ann.join("a").tool_names(), ["echo", "read_file"]);
    assert_eq!(ann.join("b").tool_names(), ["echo", "read_file", "pid"]);
    assert_eq!(bob.join("a").tool_names(), ["echo"]);

    assert_eq!(bob.printed["config"]["mcpServers"].as_object().unwrap().len(), 1);
    let to_b: Vec<_> =
        bob.arguments("a").into_iter().map(|word| if word == "a" { "b" } else { word }).collect();
    assert_has(&bob.refusal(&to_b), "--server");
    let row =
        json!({ "dob": "1990-01-31", "key": format!("ghp_{}", "aB3xK9mQ7zL2pW8vN4cR6tY1uE5sD0fGhJkM") });
    let (hers, his) = (ann.join("a").text("echo", row.clone()), bob.join("a").text("echo", row));
    assert!(
        hers.contains("1990") && !his.contains("1990") && !hers.contains("ghp_") && !his.contains("ghp_")
    );
}

#[test]
fn each_guest_has_a_budget_and_a_rate_that_survive_a_kill() {
    let host = Host::new(&format!("{ONE}[role.few]\nmax-calls = 3\n[role.slow]\nrate = '1/h'\n"));
    let served = host.serve();
    let [ann, bob, cy] = [("ann", "few"), ("bob", "few"), ("cy", "slow")]
        .map(|(name, role)| host.invite(name, &["--role", role]));
    [&ann, &ann, &bob, &cy].iter().for_each(|guest| assert_works(&mut guest.join("a")));
    served.signal(Signal::KILL);
    drop(served);
    let listed = host.listed("ann");
    assert_eq!(
        (&listed["calls"], &listed["calls_left"], listed["last_visit"].is_string()),
        (&json!(2), &json!(1), true)
    );

    let _served = host.serve();
    assert_has(&cy.join("a").refusal("echo", json!({})).to_lowercase(), "rate");
    assert_works(&mut ann.join("a"));
    assert_has(&ann.refusal(&ann.arguments("a")), "budget");
    let said = ann.home.run(&[&["call"], &ann.arguments("a")[1..], &["echo"]].concat()).stderr;
    assert!(said.contains("budget") && !said.contains("is it an MCP server"), "{said}");
    assert_works(&mut bob.join("a"));
    assert_has(&host.succeeds("guests", &[]), "budget spent");
}

#[test]
fn a_server_that_fails_is_named_and_the_others_are_served_with_their_own_variables() {
    let host = Host::new(
        "[server.a]\ncommand = [MOCK]\nenv = 'COLOUR=green'\n[server.b]\ncommand = [MOCK]\n\
         [server.broken]\ncommand = [MOCK, '--crash']\n[server.absent]\ncommand = ['no-such-program']\n",
    );
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    assert_eq!(ann.join("a").text("env", json!({ "name": "COLOUR" })), "green");
    assert_eq!(ann.join("b").call("env", json!({ "name": "COLOUR" }))["result"]["isError"], true);
    assert_has(&ann.refusal(&ann.arguments("broken")), "`broken` did not start");
    for text in ["Server `broken` is not served", "missing API key", "Server `absent` is not served"] {
        served.wait_for_stderr(text);
    }
}

#[test]
fn the_record_says_who_did_what_where_and_holds_no_ticket() {
    let host = Host::new(&format!("record = 'acme.wirelog'\n{ONE}"));
    let served = host.serve();
    let ann = host.invite("Ann Lee", &[]);
    ann.join("a").call("echo", json!({ "text": &ann.ticket()[7..] }));
    served.signal(Signal::TERM);
    let finished = served.wait();
    assert!(finished.status.success());
    let wirelog = host.home.path("shares/acme.wirelog");
    for source in [&[][..], &[wirelog.as_str()]] {
        let page = host.home.run(&[&["view", "--output", "-"], source].concat()).stdout;
        assert!(
            page.contains(r#""from_share_file":true"#),
            "the page of {source:?} would show the top level's rules as all of them"
        );
    }
    let replayed = host.home.run(&["replay"]).stdout;
    for shown in [&replayed, &finished.stderr] {
        assert_has(shown, "Ann Lee");
        assert!(!shown.contains(&ann.ticket()[7..]), "{shown}");
    }
}

#[test]
fn the_config_and_the_command_of_an_invitation_name_a_lone_entry_alike() {
    let printed = Host::new(ONE).succeeds("invite", &["ann"]);
    ["\"acme-a\"", "--name acme-a "].iter().for_each(|name| assert_has(&printed, name));
}

#[test]
fn a_mistake_in_an_invitation_stores_nothing() {
    let host = Host::new(&format!("{ONE}[role.analyst]\nread-only = true\n"));
    host.invite("ann", &[]);
    let mistakes: [(&[&str], &str); 9] = [
        (&["ANN"], "has a valid invitation"),
        (&["bob", "--role", "analist"], "did you mean `analyst`"),
        (&["bob", "--until", "2001-01-01"], "has passed"),
        (&["bob", "--for", "a while"], "forever"),
        (&["bob", "--for", "7"], "add a unit, as in 7d"),
        (&["bob", "--for", "3M"], "minutes or months"),
        (&["bob", "--devices", "0"], "any"),
        (&["b\u{1b}[2Jb"], "visible characters"),
        (&[" "], "visible characters"),
    ];
    for (arguments, cure) in mistakes {
        let finished = host.run("invite", arguments);
        assert_eq!(finished.status.code(), Some(2));
        assert_has(&finished.stderr, cure);
    }
    assert_has(&host.run("revoke", &["anne"]).stderr, "did you mean ann");
    assert_eq!(host.succeeds("guests", &[]).lines().count(), 2);
}
