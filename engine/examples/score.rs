//! Scores the redactor.
//!
//! With no arguments it reads labelled cases from stdin, one JSON object on each line:
//! `{"kind": "…", "text": "…", "secret": "…"}`, where `secret` is null for text that must not change.
//! With folders as arguments it prints every finding in their text files, and the findings per MB.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{fs, io};

use mcpwire_engine::redact::{MARKER, Redactor, Rules};
use mcpwire_engine::wire::json::{Dialect, Document};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(serde::Deserialize)]
struct Case {
    #[serde(default)]
    kind: String,
    text: String,
    secret: Option<String>,
}

fn main() -> Outcome {
    let folders: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if folders.is_empty() { score_cases() } else { count_findings(&folders) }
}

fn score_cases() -> Outcome {
    let mut redactor = Redactor::new(&Rules::default())?;
    let (mut secrets, mut found, mut harmless, mut changed) = (0, 0, 0, 0);
    for case in serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter() {
        let Case { kind, text, secret } = case?;
        let output = as_tool_result(&mut redactor, &text)?;
        match secret {
            Some(secret) if is_gone(&secret, &text, &output) => (secrets, found) = (secrets + 1, found + 1),
            Some(_) => {
                secrets += 1;
                println!("missed {kind}: {output:?}");
            }
            None if output == text => harmless += 1,
            None => {
                (harmless, changed) = (harmless + 1, changed + 1);
                println!("changed {kind}: {text:?}");
            }
        }
    }
    println!("{found} of {secrets} secrets removed; {changed} of {harmless} look-alikes changed");
    Ok(())
}

/// What a client receives when a tool returns `text`.
fn as_tool_result(redactor: &mut Redactor, text: &str) -> Outcome<String> {
    let line = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": text}]}})
        .to_string();
    let redacted =
        redactor.redact_message(&Document::parse(line.as_bytes(), Dialect::Lenient)?, "tools/call");
    let message: Value =
        serde_json::from_slice(redacted.as_ref().map_or(line.as_bytes(), |redacted| &redacted.bytes))?;
    Ok(message["result"]["content"][0]["text"].as_str().ok_or("the result lost its text")?.to_owned())
}

/// Whether no eight bytes of `secret` are left, other than those that the rest of `text` also holds.
fn is_gone(secret: &str, text: &str, output: &str) -> bool {
    let rest = text.replace(secret, MARKER);
    let holds = |text: &str, piece: &[u8]| memchr::memmem::find(text.as_bytes(), piece).is_some();
    let mut pieces = secret.as_bytes().windows(secret.len().clamp(1, 8));
    !output.contains(secret) && pieces.all(|piece| !holds(output, piece) || holds(&rest, piece))
}

fn count_findings(folders: &[PathBuf]) -> Outcome {
    let mut redactor = Redactor::new(&Rules { skip: vec!["email".into()], ..Rules::default() })?;
    let (mut pending, mut bytes, mut findings) = (folders.to_vec(), 0, 0);
    while let Some(path) = pending.pop() {
        if path.is_symlink() {
            continue;
        } else if path.is_dir() {
            pending.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
        } else if let Ok(text) = fs::read_to_string(&path) {
            bytes += text.len();
            if let Some(redacted) = redactor.redact_text(text.as_bytes()) {
                findings += redacted.findings.values().sum::<u32>();
                show(&path, &text, &mut redactor);
            }
        }
    }
    let megabytes = bytes as f64 / 1e6;
    println!(
        "{findings} findings in {megabytes:.1} MB: {:.3} per MB, emails aside",
        f64::from(findings) / megabytes
    );
    Ok(())
}

/// Prints the lines that change on their own, and then the file's counts.
fn show(path: &Path, text: &str, redactor: &mut Redactor) {
    for line in text.lines() {
        if let Some(redacted) = redactor.redact_text(line.as_bytes()) {
            let marker = memchr::memmem::find(&redacted.bytes, MARKER.as_bytes()).unwrap_or(0);
            let around = &line.as_bytes()[marker.saturating_sub(50)..line.len().min(marker + 70)];
            println!("    {}", String::from_utf8_lossy(around).trim().escape_debug());
        }
    }
    println!(
        "{}: {:?}",
        path.display(),
        redactor.redact_text(text.as_bytes()).map(|redacted| redacted.findings)
    );
}
