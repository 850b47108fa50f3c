//! Redaction, through its public interface. Every secret here is generated as the tests run.

mod agreement;
mod context;
mod damage;
mod fields;
mod json;
mod kinds;
mod messages;
mod output;
mod positions;
mod rules;
mod samples;
mod settings;
mod tables;
mod texts;

use fastrand::Rng;
use mcpwire_engine::redact::testing::Format;
use mcpwire_engine::redact::{MARKER, Redactor, Rules, Stream};
use mcpwire_engine::wire::json::{Dialect, Document};
use serde_json::{Value, json};

const ALNUM: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const HEX: &str = "0123456789abcdef";

fn redactor() -> Redactor {
    Redactor::new(&Rules::default()).unwrap()
}

fn draw(rng: &mut Rng, alphabet: &str, length: usize) -> String {
    (0..length).map(|_| char::from(*rng.choice(alphabet.as_bytes()).unwrap())).collect()
}

fn example(kind: &str) -> String {
    let mut rng = Rng::with_seed(7);
    let format = Format::all().find(|format| format.name() == kind).unwrap();
    format.shapes().next().unwrap().example(|below| rng.usize(..below))
}

/// A number of `length` digits that opens with `issuer` and passes Luhn's check.
fn card(rng: &mut Rng, issuer: &str, length: usize) -> String {
    let body = issuer.to_owned() + &draw(rng, "0123456789", length - issuer.len() - 1);
    let weighted =
        body.bytes().rev().enumerate().map(|(place, digit)| u32::from(digit - b'0') * (2 - place as u32 % 2));
    let sum: u32 = weighted.map(|product| product / 10 + product % 10).sum();
    format!("{body}{}", (10 - sum % 10) % 10)
}

fn armor(label: &str, body: &str) -> String {
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----")
}

fn key_body(rng: &mut Rng) -> String {
    [64, 64, 64, 22].map(|length| draw(rng, ALNUM, length)).join("\n") + "=="
}

fn text(redactor: &mut Redactor, text: &str) -> String {
    redactor
        .redact_text(text.as_bytes())
        .map_or(text.into(), |redacted| String::from_utf8(redacted.bytes).unwrap())
}

fn message(redactor: &mut Redactor, method: &str, line: &str) -> String {
    let document = Document::parse(line.as_bytes(), Dialect::Lenient).unwrap();
    redactor
        .redact_message(&document, method)
        .map_or(line.into(), |redacted| String::from_utf8(redacted.bytes).unwrap())
}

/// Asserts that `secret`, put in the place of each `§`, is hidden and that nothing else changes.
#[track_caller]
fn assert_hides(redactor: &mut Redactor, template: &str, secret: &str) {
    assert_eq!(text(redactor, &template.replace('§', secret)), template.replace('§', MARKER), "{secret}");
}

/// What comes of `input` as a text, as a tool's result and as a stream that arrives byte by byte.
fn in_each_way(redactor: &mut Redactor, input: &str) -> [String; 3] {
    let line = json!({ "result": { "content": [{ "type": "text", "text": input }] } }).to_string();
    let result: Value = serde_json::from_str(&message(redactor, "tools/call", &line)).unwrap();
    let (mut stream, mut streamed) = (Stream::new(redactor.clone()), Vec::new());
    input.as_bytes().chunks(1).for_each(|byte| stream.push(byte, &mut streamed));
    stream.finish(&mut streamed);
    let in_result = result["result"]["content"][0]["text"].as_str().unwrap().to_owned();
    [text(redactor, input), in_result, String::from_utf8(streamed).unwrap()]
}

/// Asserts that in each way what stands between `«` and `»` becomes the marker, and that nothing else changes.
#[track_caller]
fn assert_marked(redactor: &mut Redactor, cases: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut wrong = Vec::new();
    for case in cases {
        let parts = case.as_ref().split(['«', '»']).enumerate();
        let expected: String =
            parts.map(|(place, part)| if place % 2 == 1 { MARKER } else { part }).collect();
        let outputs = in_each_way(redactor, &case.as_ref().replace(['«', '»'], ""));
        let first_wrong = outputs.iter().enumerate().find(|(_, output)| **output != expected);
        wrong
            .extend(first_wrong.map(|(way, output)| format!("way {way}: {:?}", output.replace(MARKER, "█"))));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn structured_by(redactor: &mut Redactor, content: &Value) -> Value {
    let line = json!({ "id": 1, "result": { "structuredContent": content } }).to_string();
    serde_json::from_str::<Value>(&message(redactor, "tools/call", &line)).unwrap()["result"]["structuredContent"].take()
}

/// `text` as each of the tools that put something before a line would print it.
fn behind_gutters(text: &str) -> Vec<String> {
    let gutters: [fn(usize) -> String; 11] = [
        |line| format!("{}:", line + 9),
        |line| format!("{:6}\t", line + 9),
        |line| format!("{:4}→", line + 99),
        |_| "+".into(),
        |_| "-".into(),
        |line| if line == 0 { " " } else { "+" }.into(),
        |_| "deploy/app.yaml:".into(),
        |line| {
            format!(
                "services/payments/overlays/production/eu-west-1/deployment.yaml{0}{line}{0}",
                [":", "-"][line % 2]
            )
        },
        |line| format!("2026-03-01T10:00:{line:02}.{:03}Z ", 7 * line),
        |line| format!("[2026-03-01 10:00:{line:02}] {} app: ", ["INFO", "DEBUG"][line % 2]),
        |_| "web-1  | ".into(),
    ];
    let print = |gutter: fn(usize) -> String| {
        text.split_inclusive('\n').enumerate().map(|(number, line)| gutter(number) + line).collect()
    };
    gutters.into_iter().map(print).chain([text.to_owned(), text.replace('\n', "\r\n")]).collect()
}
