//! What may change in a message, and what may not. `§` is a secret that goes, and `¶` one that must stay.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use mcpwire_engine::redact::MARKER;
use mcpwire_engine::wire::json::{Dialect, Document};
use serde_json::{Value, json};

use crate::{armor, card, example, key_body, message, redactor, structured_by};

#[track_caller]
fn check(method: &str, template: &str) {
    let secret = example("github-token");
    let template = template.replace('¶', &secret);
    assert_eq!(
        message(&mut redactor(), method, &template.replace('§', &secret)),
        template.replace('§', MARKER)
    );
}

fn structured(content: Value) -> Value {
    structured_by(&mut redactor(), &content)
}

#[test]
fn secrets_go_from_every_sort_of_message() {
    check(
        "tools/call",
        "{\"id\":1, \"result\":{\"content\":[{\"type\":\"text\",\"text\":\"a\\n§\"}],\"n\":1.50}}\r\n",
    );
    check("tools/call", r#"{"id":1,"error":{"code":-1,"message":"§","data":{"id":"§"}}}"#);
    check("notifications/message", r#"{"method":"notifications/message","params":{"data":["§"]}}"#);
    check("notifications/progress", r#"{"params":{"progressToken":"¶","message":"§"}}"#);
    check("resources/read", r#"{"id":1,"result":{"contents":[{"uri":"file:///§","text":"§"}]}}"#);
    check("prompts/get", r#"{"id":1,"result":{"messages":[{"role":"user","content":{"text":"§"}}]}}"#);
    check(
        "tasks/get",
        r#"{"id":1,"result":{"taskId":"¶","statusMessage":"§","result":{"content":[{"text":"§"}]}}}"#,
    );
    check("initialize", r#"{"id":1,"result":{"instructions":"§"}}"#);
}

#[test]
fn opaque_values_stay_by_position_and_not_by_name() {
    check(
        "tools/call",
        r#"{"id":"¶","result":{"structuredContent":{"id":"§","nextCursor":"§","data":"§","_meta":{"taskId":"§"}}}}"#,
    );
    check(
        "tools/call",
        r#"{"id":1,"result":{"nextCursor":"§","status":{"a":"§"},"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"¶"},"note":"§"}}}"#,
    );
    check("vendor/whoami", r#"{"id":1,"result":{"name":"§","status":"§"}}"#);
    check("resources/list", r#"{"\u0069d":"¶","result":{"nextCursor":"¶","resources":[{"name":"§"}]}}"#);
    check(
        "tools/call",
        r#"{"result":{"requestState":"¶","inputRequests":{"¶":{"params":{"message":"§","elicitationId":"¶"}}}}}"#,
    );
    check(
        "tools/call",
        r#"{"id":1,"params":{"name":"¶","arguments":{"name":"§"},"_meta":{"progressToken":"¶"}}}"#,
    );
    check(
        "sampling/createMessage",
        r#"{"params":{"messages":[{"content":[{"id":"¶","name":"¶","input":{"id":"§"}}]}]}}"#,
    );
    check(
        "prompts/list",
        r#"{"result":{"prompts":[{"name":"¶","arguments":[{"name":"¶","description":"§"}]}]}}"#,
    );
}

#[test]
fn a_schema_keeps_what_the_server_will_check() {
    let schema =
        r#"{"properties":{"¶":{"enum":["¶"],"default":"§"},"enum":{"description":"§"}},"required":["¶"]}"#;
    check(
        "tools/list",
        &format!(r#"{{"result":{{"tools":[{{"name":"¶","description":"§","inputSchema":{schema}}}]}}}}"#),
    );
}

#[test]
fn a_member_whose_key_names_a_secret_loses_its_value() {
    let secrets = json!({"password": "open sesame", "clientSecret": "correct-horse", "db": {"api_key": "abc123def456"}});
    assert_eq!(
        structured(secrets),
        json!({"password": MARKER, "clientSecret": MARKER, "db": {"api_key": MARKER}})
    );
    assert_eq!(
        structured(json!({"password": 12345678, "port": 5432})),
        json!({"password": MARKER, "port": 5432})
    );
    let harmless = json!({"note": "password:", "next": "hunter22", "password": 1, "token": null, "b": "token", "Zq8Xv2Lp9Kw4Rt7Ym3Nc": 1});
    assert_eq!(structured(harmless.clone()), harmless);
}

#[test]
fn redacted_keys_stay_distinct() {
    let redacted = structured(json!({"a@example.com": 1, "b@example.com": 2, MARKER: 3, "c@example.com": 4}));
    let members = redacted.as_object().unwrap();
    assert_eq!(members.values().collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert!(members.keys().all(|key| key.starts_with(MARKER)));
}

#[test]
fn a_number_changes_only_if_it_is_a_card_in_the_servers_own_data() {
    let number = card(&mut Rng::with_seed(1), "4", 16);
    let template =
        r#"{"id":¶,"result":{"total":¶,"structuredContent":{"a":§,"b":-¶,"c":¶.5,"d":¶e1,"e":1e-¶}}}"#
            .replace('¶', &number);
    let expected = template.replace('§', &format!("\"{MARKER}\""));
    assert_eq!(message(&mut redactor(), "tools/call", &template.replace('§', &number)), expected);
}

#[test]
fn text_in_base64_is_redacted_and_stays_base64() {
    let template = r#"{"result":{"content":[{"resource":{"blob":"§"}}],"structuredContent":{"file":"§"}}}"#;
    let encoded =
        |secret: &str| template.replace('§', &STANDARD.encode(format!("Größe: 42\nContact: {secret}\n")));
    assert_eq!(message(&mut redactor(), "tools/call", &encoded("sam@example.com")), encoded(MARKER));
}

#[test]
fn binary_base64_stays_even_where_it_spells_a_token() {
    let (token, padding) = (example("aws-access-key"), "AAEC".repeat(80));
    let line = json!({"result": {
        "content": [{"type": "image", "data": token}, {"type": "audio", "data": format!("AAE/{token}/AAA")}],
        "structuredContent": {"data": format!("AAE/{token}/AAA{padding}")},
    }});
    assert_eq!(message(&mut redactor(), "tools/call", &line.to_string()), line.to_string());
}

#[test]
fn a_uri_stays_a_uri() {
    let link =
        |uri: &str| json!({"result": {"content": [{"type": "resource_link", "uri": uri}]}}).to_string();
    let redact = |uri: String| message(&mut redactor(), "tools/call", &link(&uri));
    let token = example("github-token");
    assert_eq!(
        redact(format!("https://example.com/{token}")),
        link(&format!("https://example.com/{MARKER}"))
    );
    assert_eq!(redact(format!("https://{token}.example.com/")), link(&format!("redacted:{MARKER}")));
}

#[test]
fn a_private_key_split_into_an_array_of_lines_loses_each_line() {
    let key = armor("PRIVATE KEY", &key_body(&mut Rng::with_seed(1)));
    let lines: Vec<&str> = key.lines().collect();
    assert_eq!(structured(json!(lines)), json!([lines[0], MARKER, MARKER, MARKER, MARKER, lines[5]]));
}

#[test]
fn what_lenient_clients_read_is_redacted_and_otherwise_kept() {
    let around = |secret: &str| {
        let nested = format!("{}\"{secret}\"{}", "[".repeat(9000), "]".repeat(9000));
        [
            br#"{"result":{"content":"#,
            nested.as_bytes(),
            b",\"a\":NaN,\"a\":\"\xff\\ud800 ",
            secret.as_bytes(),
            b"\"}}",
        ]
        .concat()
    };
    let line = around(&example("npm-token"));
    let redacted =
        redactor().redact_message(&Document::parse(&line, Dialect::Lenient).unwrap(), "tools/call").unwrap();
    assert!(redacted.bytes == around(MARKER));
    assert_eq!(redacted.findings, [("npm-token".into(), 2)].into());
}
