//! Skipped kinds, the user's patterns and the server's own secrets.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use mcpwire_engine::redact::{MARKER, Redactor, Rules, RulesError};

use crate::{assert_hides, example, message, text};

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

fn for_server(environment: &[(&str, &str)], command: &str) -> Redactor {
    let server_command = command.split(' ').map(String::from).collect();
    Redactor::new(&Rules { server_environment: pairs(environment), server_command, ..Rules::default() })
        .unwrap()
}

#[test]
fn a_skipped_kind_stays_however_its_name_is_typed() {
    let mut redactor =
        Redactor::new(&Rules { skip: vec![" Email ".into(), String::new()], ..Rules::default() }).unwrap();
    assert_hides(&mut redactor, "sam@example.com §", &example("github-token"));
}

#[test]
fn an_unknown_kind_is_refused_with_the_nearest_name() {
    for (name, nearest) in [("emails", "email"), ("credit_card", "credit-card"), ("card", "credit-card")] {
        let error = Redactor::new(&Rules { skip: vec![name.into()], ..Rules::default() }).err();
        assert_eq!(error, Some(RulesError::UnknownKind { name: name.into(), nearest: nearest.into() }));
    }
}

#[test]
fn a_pattern_matches_each_decoded_string_and_nothing_else() {
    let patterns = pairs(&[("staff", r"\bÉ-\d{4}\b"), ("whole", "^one.*$"), ("any", r"42|text")]);
    let mut redactor = Redactor::new(&Rules { patterns, ..Rules::default() }).unwrap();
    let line = |a: &str, b: &str| {
        format!(
            r#"{{"id":42,"result":{{"content":[{{"type":"text","text":"is {a}."}}],"x":["{b}","a one",42]}}}}"#
        )
    };
    assert_eq!(
        message(&mut redactor, "tools/call", &line(r"\u00c9-\u0031234", "one two")),
        line(MARKER, MARKER)
    );
    assert_eq!(redactor.redact_text("É-1234".as_bytes()).unwrap().findings, [("staff".into(), 1)].into());
}

#[test]
fn a_bad_pattern_is_refused_by_name() {
    for (pattern, reason) in [("(open", "unclosed group"), ("a*", "matches empty text")] {
        let error = Redactor::new(&Rules { patterns: pairs(&[("mine", pattern)]), ..Rules::default() })
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains("\"mine\"") && error.contains(reason), "{error}");
    }
}

#[test]
fn the_servers_own_secrets_are_hidden_wherever_they_come_back() {
    let environment =
        [("VENDOR_TOKEN", "plain words only"), ("DATABASE_URL", "postgres://app:horse%2Fbattery9@db/app")];
    let mut redactor =
        for_server(&environment, "server --api-key after-the-flag --password=after-the-equals");
    for secret in [
        "plain words only",
        "plain%20words%20only",
        "plain+words+only",
        "horse/battery9",
        "after-the-flag",
        "after-the-equals",
    ] {
        assert_hides(&mut redactor, "glued§on", secret);
    }
}

#[test]
fn the_servers_own_secrets_are_hidden_as_other_languages_escape_them() {
    let mut redactor = for_server(&[("APP_SECRET", "caf\u{e9}/au&lait<3+")], "server");
    for spelling in [
        r"café/au\u0026lait\u003c3+",
        r"caf\u00e9/au&lait<3+",
        r"caf\u00e9\/au&lait<3+",
        "caf%c3%a9%2fau%26lait%3c3%2b",
    ] {
        assert_hides(&mut redactor, "it is §.", spelling);
    }
}

#[test]
fn the_servers_own_secrets_are_hidden_in_base64_at_any_offset() {
    let secret = "what>is?this~thing";
    let mut redactor = for_server(&[("APP_SECRET", secret)], "server");
    for engine in [STANDARD, URL_SAFE] {
        assert_hides(&mut redactor, "it is §.", &engine.encode(secret));
        for user in ["al:", "sam:", "anna:"] {
            let redacted = text(&mut redactor, &engine.encode(format!("{user}{secret}")));
            assert!(redacted.contains(MARKER) && redacted.len() <= MARKER.len() + 8, "{redacted}");
        }
    }
}

#[test]
fn short_values_parts_of_values_and_other_settings_stay() {
    let environment = [
        ("DB_PASSWORD", "elevenchars"),
        ("APP_SECRET", "twelve-chars-or-more"),
        ("PWD", "/home/sam/project"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Zq8Xv2Lp9Kw4/agent.1"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google/account.json"),
        ("GIT_AUTHOR_NAME", "Samantha Example"),
    ];
    let echoed = "elevenchars twelve-chars-or /home/sam/project /tmp/ssh-Zq8Xv2Lp9Kw4/agent.1 /etc/google/account.json Samantha Example shared-folder";
    assert_eq!(
        text(
            &mut for_server(&environment, "server --root shared-folder --no-password shared-folder"),
            echoed
        ),
        echoed
    );
}
