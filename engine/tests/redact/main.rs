//! Redaction, through its public interface. Every secret here is generated as the tests run.

mod agreement;
mod context;
mod kinds;
mod messages;
mod rules;
mod texts;

use fastrand::Rng;
use mcpwire_engine::redact::{Format, MARKER, Redactor, Rules};
use mcpwire_engine::wire::json::{Dialect, Document};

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
