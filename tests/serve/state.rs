//! What a lasting share stores: private, shared safely between commands, and never trusted when damaged.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::lasting::{Host, assert_has, assert_works};
use crate::support::{error_text, eventually};

const ONE: &str = "[server.a]\ncommand = [MOCK]\n";

#[test]
fn commands_that_run_at_once_lose_nothing_and_the_state_is_private() {
    let host = Host::new(ONE);
    let names: Vec<_> = (0..12).map(|number| format!("guest{number}")).collect();
    let running: Vec<_> = names.iter().map(|name| host.home.start(&["invite", &host.file, name])).collect();
    let printed: Vec<_> = running.into_iter().map(|command| command.finish()).collect();
    assert!(printed.iter().all(|finished| finished.status.success()));
    assert_eq!(host.succeeds("guests", &[]).matches("valid").count(), 12);

    let ticket = &printed[0].stdout.split("wire://").nth(1).unwrap()[..64];
    for file in fs::read_dir(host.state("")).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
        assert!(!fs::read_to_string(file).unwrap().contains(ticket));
    }
}

#[test]
fn damaged_state_admits_nobody_and_is_left_as_it_is() {
    let host = Host::new(ONE);
    host.invite("ann", &[]);
    let whole = |name| fs::read_to_string(host.state(name)).unwrap();
    let roster = whole("invitations.json");
    let without_limit: Vec<_> = roster.lines().filter(|line| !line.contains("max_devices")).collect();
    let damages = [
        ("invitations.json", Some(String::new())),
        ("invitations.json", Some(roster[..roster.len() / 2].into())),
        ("invitations.json", Some(roster.replace("\"version\": 1", "\"version\": 2"))),
        ("invitations.json", Some(without_limit.join("\n"))),
        ("invitations.json", None),
        ("visits", Some(String::new())),
        ("visits", None),
        ("key", Some("gone".into())),
        ("key", None),
    ];
    for (name, damaged) in damages {
        let (path, original) = (host.state(name), whole(name));
        damaged.as_ref().map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        for (command, arguments) in [("serve", &[][..]), ("invite", &["bob"])] {
            let finished = host.run(command, arguments);
            assert_eq!(finished.status.code(), Some(1), "{name}");
            assert_has(&finished.stderr, &format!("{name} is damaged"));
        }
        assert_eq!(fs::read_to_string(&path).ok(), damaged);
        fs::write(&path, original).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    }
    assert_eq!(whole("invitations.json"), roster);
}

#[test]
fn damage_while_serving_ends_the_share() {
    let host = Host::new(ONE);
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    let mut client = ann.join("a");
    let waiting = client.begin_call("hang", json!({}));
    fs::write(host.state("invitations.json"), "{").unwrap();
    assert!(!error_text(&client.response(waiting)).contains("invitations.json"));
    let finished = served.wait();
    assert_eq!(finished.status.code(), Some(1));
    assert_has(&finished.stderr, "is damaged");
    assert_eq!(fs::read_to_string(host.state("invitations.json")).unwrap(), "{");
}

#[test]
fn a_moved_file_keeps_its_guests_but_a_copy_gets_none_and_a_share_runs_once() {
    let mut host = Host::new(ONE);
    let served = host.serve();
    let ann = host.invite("ann", &[]);
    assert_has(&host.run("serve", &[]).stderr, "is being served already");
    drop(served);

    let original = std::mem::replace(&mut host.file, host.home.path("copy.toml"));
    fs::copy(&original, &host.file).unwrap();
    assert_has(&host.run("serve", &[]).stderr, "give this file another `name`");
    fs::remove_file(original).unwrap();
    let _served = host.serve();
    assert_works(&mut ann.join("a"));
}

#[test]
fn a_copy_gets_no_guests_while_the_name_in_the_original_cannot_be_read() {
    let mut host = Host::new(ONE);
    host.succeeds("invite", &["ann"]);
    let original = std::mem::replace(&mut host.file, host.home.path("copy.toml"));
    fs::copy(&original, &host.file).unwrap();
    for text in [&b"nmae = 'acme'\n"[..], b"", b"\xff"] {
        fs::write(&original, text).unwrap();
        assert_has(&host.run("invite", &["bob"]).stderr, "whose `name` cannot be read");
    }
    fs::write(&original, "name = 'another'\n").unwrap();
    host.succeeds("invite", &["bob"]);
}

#[test]
fn a_copy_neither_lists_nor_revokes_the_guests_of_the_original() {
    let mut host = Host::new(ONE);
    host.succeeds("invite", &["ann"]);
    let roster = fs::read(host.state("invitations.json")).unwrap();
    let original = std::mem::replace(&mut host.file, host.home.path("copy.toml"));
    fs::copy(&original, &host.file).unwrap();
    assert_has(&host.run("guests", &[]).stderr, "give this file another `name`");
    assert_has(&host.run("revoke", &["ann"]).stderr, "give this file another `name`");
    assert_eq!(fs::read(host.state("invitations.json")).unwrap(), roster);
    fs::remove_file(original).unwrap();
    host.succeeds("revoke", &["ann"]);
}

/// Makes `link` lead to `target`, with no moment at which it is missing.
fn point(link: &str, target: &str) {
    let draft = format!("{link}.new");
    symlink(target, &draft).unwrap();
    fs::rename(draft, link).unwrap();
}

#[test]
fn a_share_follows_the_link_that_it_is_served_through() {
    let mut host = Host::new(ONE);
    let first = std::mem::replace(&mut host.file, host.home.path("current.toml"));
    let [second, third, copy] = ["second", "third", "copy"].map(|name| host.home.path(name));
    [&second, &third, &copy].iter().for_each(|file| assert!(fs::copy(&first, file).is_ok()));
    point(&host.file, &first);
    let served = host.serve();
    ["ann", "bob", "cy"].iter().for_each(|name| drop(host.invite(name, &[])));

    point(&host.file, &second);
    host.succeeds("revoke", &["ann"]);
    assert_eq!(host.listed("ann")["status"], "revoked");
    let dee = host.invite("dee", &[]);
    assert_works(&mut dee.join("a"));
    point(&host.file, "nowhere");
    host.succeeds("revoke", &["bob"]);
    drop(served);

    point(&host.file, &third);
    host.succeeds("revoke", &["cy"]);
    fs::remove_file(first).unwrap();
    assert_has(&host.home.run(&["invite", &copy, "eve"]).stderr, "give this file another `name`");
    let _served = host.serve();
    assert_eq!(host.listed("dee")["status"], "valid");
}

#[test]
fn a_serve_that_is_refused_leaves_the_guests_with_the_running_share() {
    let mut host = Host::new(ONE);
    let _served = host.serve();
    host.succeeds("invite", &["ann"]);
    let original = std::mem::replace(&mut host.file, host.home.path("copy.toml"));
    fs::copy(&original, &host.file).unwrap();
    fs::write(&original, "name = 'another'\n").unwrap();
    assert_has(&host.run("serve", &[]).stderr, "is being served already");
    host.file = original;
    host.succeeds("revoke", &["ann"]);
}

#[test]
fn a_server_whose_arguments_lead_to_the_share_file_or_the_state_is_not_served() {
    for (folder, what) in [(".", "the share file"), ("~/.local", "the record's data")] {
        let host = Host::new(&format!("[server.a]\ncommand = [MOCK, '{folder}']\n"));
        let finished = host.run("serve", &[]);
        assert_eq!(finished.status.code(), Some(2));
        assert_has(&finished.stderr, what);
    }
}

#[test]
fn no_request_can_name_the_state_or_the_record_in_any_spelling() {
    let host = Host::new(ONE);
    let _served = host.serve();
    let mut client = host.invite("ann", &[]).join("a");
    let roster = host.state("invitations.json");
    let url = format!("file://{}", roster.replace("mcpwire/", "mcp%77ire/"));
    let padded = format!("{}acme.toml", "./".repeat(20_000));
    for path in [&roster, &host.state("../../logins/new"), &host.home.path("audit.db"), &url, &padded] {
        assert_has(&client.refusal("write_file", json!({ "path": path, "content": "" })), "not shared");
    }
    assert_has(error_text(&client.request("resources/read", json!({ "uri": url }))), "not allowed");
    for text in ["mcpwire", "src/mcpwire/key", "see acme.toml"] {
        assert_eq!(client.text("echo", json!({ "text": text })), text);
    }
}

#[test]
fn an_invitation_that_has_expired_stays_so_when_the_clock_goes_back() {
    let host = Host::new(ONE);
    let served = host.serve();
    let ann = host.invite("ann", &["--for", "1ms"]);
    let roster = || fs::read_to_string(host.state("invitations.json")).unwrap();
    eventually("the expiry to be stored", || roster().contains("\"has_expired\": true").then_some(()));
    drop(served);
    // An end that lies ahead again is what an earlier clock would show.
    fs::write(host.state("invitations.json"), roster().replace("\"expires\": \"2", "\"expires\": \"3"))
        .unwrap();

    let _served = host.serve();
    assert_has(&ann.refusal(&ann.arguments("a")), "expired");
    assert_eq!(host.listed("ann")["status"], "expired");
}

#[test]
fn a_lock_from_an_earlier_run_is_named_with_its_cure() {
    let host = Host::new(ONE);
    host.invite("ann", &[]);
    let roster = fs::read_to_string(host.state("invitations.json")).unwrap();
    fs::write(host.state("invitations.json"), roster.replace("\"locked\": false", "\"locked\": true"))
        .unwrap();

    let served = host.serve();
    served.wait_for_stderr("--unlock");
    assert_has(&host.run("invite", &["bob"]).stderr, "--unlock");
    assert_has(&host.run("guests", &[]).stderr, "--unlock");
    let cy = host.invite("cy", &[]);
    assert_has(&cy.refusal(&cy.arguments("a")), "locked");
    drop(served);

    let mut served = host.home.start(&["serve", &host.file, "--json", "--unlock"]);
    served.receive();
    assert_works(&mut host.invite("di", &[]).join("a"));
    assert!(!host.run("guests", &[]).stderr.contains("locked"));
}
