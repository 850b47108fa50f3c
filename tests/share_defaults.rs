//! What a share keeps from its guests without being asked: credentials, and mcpwire's own files.

mod support;

use mcpwire_engine::redact::MARKER;
use serde_json::{Value, json};
use support::{Finished, Home, Running, mock_server};

const KEY: &str = include_str!("golden/0.1.0/identity");
const CREDENTIAL: &str = "password: swordfish-Xk29";
const PERSONAL: &str = "ann@corp.example.com, card 4111 1111 1111 1111";

/// Whether a client is kept from a credential, and from personal data.
fn hidden_from(mut client: Running) -> [bool; 2] {
    [CREDENTIAL, PERSONAL].map(|text| {
        let answer = client.text("echo", json!({ "text": text }));
        assert!(answer == text || answer.contains(MARKER), "{answer}");
        answer != text
    })
}

#[test]
fn a_share_redacts_credentials_unless_told_to_do_more_or_less() {
    let pattern = "[[redact-pattern]]\nname = 'case'\nmatches = 'CASE-1'";
    let cases: [(&str, &[&str], [bool; 2], &str); 14] = [
        ("", &["--redact-field", "dob"], [true, false], "; credentials redacted; fields redacted: dob"),
        ("redact-field = ['password']", &["--no-redact"], [true, false], "credentials not redacted"),
        ("", &[], [true, false], "; credentials redacted."),
        ("", &["--redact-secrets"], [true, true], "; credentials and personal data redacted."),
        ("", &["--no-redact"], [false, false], "; no redaction."),
        ("", &["--redact-skip", "password"], [false, false], "; credentials redacted, except password."),
        ("redact-secrets = false", &[], [true, false], "; credentials redacted."),
        ("no-redact = true", &[], [false, false], "; no redaction."),
        ("no-redact = true", &["--redact"], [true, true], "personal data"),
        ("redact-secrets = true", &["--no-redact"], [false, false], "; no redaction."),
        ("redact-secrets = true\nno-redact = true", &[], [true, true], "personal data"),
        (pattern, &[], [true, true], "personal data"),
        (&format!("no-redact = true\n{pattern}"), &[], [true, true], "personal data"),
        (pattern, &["--no-redact"], [false, false], "; no redaction."),
    ];
    for (policy, flags, hidden, summary) in cases {
        let home = Home::new();
        let file = home.write("policy.toml", format!("version = 1\n{policy}"));
        let share = home.share(&[&["--policy", &file, "--record", "share.wirelog"], flags].concat());
        assert_eq!(hidden_from(home.join(&share, &[])), hidden, "{policy} {flags:?}");
        share.process.wait_for_stderr(summary);

        let session = support::eventually("the session", || {
            let sessions: Value = serde_json::from_str(&home.run(&["sessions", "--json"]).stdout).ok()?;
            sessions.get(0).cloned()
        });
        let page = home.run(&["view", "share.wirelog", "--output", "-"]).stdout;
        for (setting, expected) in [
            ("redact", !summary.contains("no redaction")),
            ("credentials_only", summary.contains("; credentials r")),
        ] {
            assert_eq!(session["settings"][setting], expected, "{setting} under {policy} {flags:?}");
            assert!(page.contains(&format!("\"{setting}\":{expected}")), "{setting} in the wirelog");
        }
    }
}

#[test]
fn wrap_redacts_only_when_told_to() {
    let home = Home::new();
    assert_eq!(hidden_from(home.wrap(&[])), [false, false]);
    assert_eq!(hidden_from(home.wrap(&["--redact-secrets"])), [true, true]);
}

#[test]
fn asking_for_redaction_and_for_none_is_a_mistake() {
    let finished = Home::new().run(&["share", "--no-redact", "--redact-secrets", "--", "server"]);
    assert!(finished.status.code() == Some(2) && finished.stderr.contains("cannot be used with"));
}

#[test]
fn an_identity_key_reaches_neither_a_guest_nor_a_log() {
    let seed = KEY.split_whitespace().last().unwrap();
    for (flags, is_redacted) in [(&[][..], true), (&["--no-redact", "--audit-raw"], false)] {
        let home = Home::new();
        let share = home.share(&[&["--audit", "full", "--verbose"], flags].concat());
        let mut guest = home.join(&share, &[]);
        for saved in [KEY.to_owned(), KEY.to_uppercase().replace('\n', "\r\n"), KEY.replace("-1 ", "-1 \t ")]
        {
            let text = guest.text("read_file", json!({ "path": home.write("other.key", saved) }));
            assert_eq!(!text.to_lowercase().contains(seed), is_redacted, "{text}");
        }
        guest.text("echo", json!({ "text": "the last call" }));
        let exported = support::eventually("the record", || {
            Some(home.run(&["export"]).stdout).filter(|events| events.contains("the last call"))
        });
        share.process.wait_for_stderr("the last call");
        assert!(!(exported + &share.process.stderr()).to_lowercase().contains(seed));
    }
}

/// `share FLAGS -- mock_server ARGUMENTS`, which ends by itself, with the record out of the way.
fn try_share(home: &Home, flags: &[&str], arguments: &[&str]) -> Finished {
    let (elsewhere, server) = (Home::new(), mock_server());
    let mut own = vec!["share", "--bind", "127.0.0.1", "--ttl", "1ms", "--no-check"];
    own.extend(flags.contains(&"--identity").then_some("--renew"));
    let mut command = home.command(&[&own[..], flags, &["--", &server], arguments].concat());
    command.env("MCPWIRE_DB", elsewhere.path("audit.db"));
    Running::start(command).finish()
}

#[track_caller]
fn assert_refused(finished: &Finished, words: &[&str]) {
    let said = &finished.stderr;
    assert!(finished.status.code() == Some(2) && !said.contains("wire://"), "{words:?}: {said}");
    assert!(said.contains("a guest could reach") && words.iter().all(|word| said.contains(word)), "{said}");
}

#[test]
fn a_share_does_not_start_in_a_folder_that_holds_or_will_hold_a_file_of_ours() {
    let home = Home::new();
    home.write("rules/policy.toml", "read-only = true");
    let cases = [
        ("--identity", "new/keys/share.key", "new", "the identity file"),
        ("--pin", "new/pins.json", "new", "the pin file"),
        ("--db", "new/audit.db", "new", "the record"),
        ("--db", "new/audit.db", "new/audit.db-wal", "the record"),
        ("--record", "new/share.wirelog", "new", "the wirelog"),
        ("--policy", "rules/policy.toml", "rules", "the policy file"),
    ];
    for (flag, file, named, what) in cases {
        assert_refused(&try_share(&home, &[flag, file], &[named]), &[what, &format!("elsewhere ({flag})")]);
    }
    let text_log = try_share(&home, &["--env", "MCP_WRAPPER_LOG_PATH=new"], &["new"]);
    assert_refused(&text_log, &["mcp-proxy.log"]);
    let from_a_file = ["--policy", &home.write("other/policy.toml", "identity = '../new/share.key'")];
    assert_refused(&try_share(&home, &from_a_file, &["new"]), &["the identity file"]);
    assert!(!std::fs::exists(home.path("new")).unwrap(), "a refused share leaves nothing behind");
}

#[test]
fn a_share_does_not_start_in_a_folder_that_holds_another_shares_identity() {
    let home = Home::new();
    home.write("plain/deep/notes", KEY);
    home.write("edited/key", format!("{}{KEY}", "# A long note.\n".repeat(100)));
    home.write("edited/key.quota", "");
    for named in ["plain", "plain/deep/notes", "edited"] {
        assert_refused(
            &try_share(&home, &[], &[named]),
            &["another share's identity file", "keep that file elsewhere"],
        );
    }
    home.write(
        "docs/share.key",
        "mcpwire-identity-1 is the first word of a file that holds a key, and this holds none.",
    );
    assert!(try_share(&home, &[], &["docs"]).status.success());
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../plain/deep/notes", home.path("docs/link")).unwrap();
        assert_refused(&try_share(&home, &[], &["docs"]), &["another share's", "remove the link"]);
    }
}

#[cfg(unix)]
#[test]
fn a_folder_is_recognised_however_an_argument_spells_it() {
    let home = Home::new();
    home.write("docs/a.txt", "");
    home.write("my keys/a.txt", "");
    std::os::unix::fs::symlink("my keys", home.path("link")).unwrap();
    let keys = home.path("my keys");
    let identity = ["--identity", "~/my keys/share.key"];
    let spellings: [&[&str]; 24] = [
        &["."],
        &[""],
        &[".."],
        &["/"],
        &["~"],
        &["~/my keys/"],
        &["$HOME"],
        &["${PWD}/my keys"],
        &["docs", "my keys"],
        &["docs/../my keys"],
        &["my keys/share.key"],
        &["link"],
        &[&keys],
        &["--root", "./my keys"],
        &["--root=~/my keys"],
        &["-dlink"],
        &["ROOT=link"],
        &["--roots=docs,link"],
        &["-v", "link:/data:ro"],
        &["--mount", "type=bind,src=link,dst=/data"],
        &[&format!("file://{}", keys.replace(' ', "%20"))],
        &["sqlite:///link/share.key"],
        &[r#"{"roots": ["docs", "~/my keys"]}"#],
        &["sh", "-c", "cd docs && exec server '../docs' \"$HOME/my keys\";"],
    ];
    for arguments in spellings {
        let finished = try_share(&home, &identity, arguments);
        assert_eq!(finished.status.code(), Some(2), "{arguments:?}");
        assert_refused(&finished, &[]);
    }
    let harmless: [&[&str]; 5] = [
        &[],
        &["docs", "~/docs", "my", "my keys/a.txt", "my keys/below"],
        &["--prefix", "", "--empty=", "-v"],
        &["https://example.com/", "a / b", "x.y"],
        &["my keys/../docs"],
    ];
    for arguments in harmless {
        let finished = try_share(&home, &identity, arguments);
        assert!(finished.status.success(), "{arguments:?}: {}", finished.stderr);
    }
}

#[cfg(unix)]
#[test]
fn a_link_to_a_file_of_ours_counts_as_that_file() {
    use std::os::unix::fs::symlink;
    let home = Home::new();
    for folder in ["safe", "one", "two", "three/deep", "four", "five"] {
        home.write(&format!("{folder}/a.txt"), "");
    }
    let policy = home.write("safe/policy.toml", "read-only = true");
    symlink("../safe/policy.toml", home.path("one/policy.toml")).unwrap();
    symlink("../safe", home.path("two/rules")).unwrap();
    symlink(home.path(""), home.path("three/deep/home")).unwrap();
    std::fs::hard_link(&policy, home.path("four/copy")).unwrap();
    symlink("loop", home.path("five/loop")).unwrap();
    symlink("../one/a.txt", home.path("five/other")).unwrap();

    for (given, named) in
        [("one/policy.toml", "one"), ("one/policy.toml", "safe"), ("two/rules/policy.toml", "two")]
    {
        assert_refused(&try_share(&home, &["--policy", given], &[named]), &["elsewhere (--policy)"]);
    }
    for named in ["one", "two", "three", "four"] {
        assert_refused(&try_share(&home, &["--policy", &policy], &[named]), &["remove the link"]);
    }
    assert!(try_share(&home, &["--policy", &policy], &["five", "five/loop"]).status.success());
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_record_is_kept_from_guests_even_by_a_share_that_does_not_use_it() {
    let (home, server) = (Home::new(), mock_server());
    let by_default = |arguments: &[&str]| {
        let mut command = home.command(&[arguments, &["--", &server, "~"]].concat());
        command.env_remove("MCPWIRE_DB");
        command
    };
    let share = ["share", "--json", "--bind", "127.0.0.1"];
    let unrecorded = [&share[..], &["--audit", "off"]].concat();
    let words = ["the record", ".local/share/mcpwire/", "add --read"];
    assert_refused(&Running::start(by_default(&share)).finish(), &words);
    drop(support::Share::start(by_default(&unrecorded)));

    // `wrap` has no guests, so it may serve any folder.
    let mut client = Running::start(by_default(&["wrap"]));
    client.text("echo", json!({}));
    assert!(client.finish().status.success());
    assert_refused(&Running::start(by_default(&unrecorded)).finish(), &words);
    assert_refused(&try_share(&home, &[], &["~/.local"]), &words);
}
