//! Finding the commands in the docs.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::recipes;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A piece of a page that a reader acts on, or compares with what they see.
#[derive(Debug)]
pub enum Part {
    /// A command line, from an `sh` block or from running text.
    Command(String),
    /// Any other fenced block.
    Block { language: String, text: String },
}

/// The README and every page of the manual but three kinds. The command reference is generated from the help, the
/// protocol's labels only look like commands, and each recipe has a test of its own.
pub fn all() -> Vec<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<_> = entries(root().join("docs")).flat_map(entries).collect();
    let left_out = [&["commands", "protocol"], recipes::PAGES].concat();
    pages.retain(|page| {
        let is_left_out =
            left_out.iter().any(|name| page.ends_with(format!("{}.md", name.replace('_', "-"))));
        page.extension() == Some("md".as_ref()) && !is_left_out
    });
    pages.push(root().join("README.md"));
    pages.sort();
    pages
}

pub fn parts(page: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    for (index, piece) in page.replace("\r\n", "\n").split("```").enumerate() {
        if index % 2 == 0 {
            // With no argument, `mcpwire share` only names a command. `doctor` takes none.
            let is_command = |span: &&str| span.split(' ').count() > 2 || *span == "mcpwire doctor";
            let spans = piece.split('`').skip(1).step_by(2).filter(|span| span.starts_with("mcpwire "));
            parts.extend(spans.filter(is_command).map(|span| Part::Command(span.into())));
        } else if let Some(script) = piece.strip_prefix("sh\n") {
            let script = script.replace("\\\n", " ");
            let lines =
                script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            parts.extend(lines.map(|line| Part::Command(line.into())));
        } else {
            let (language, text) = piece.split_once('\n').unwrap();
            parts.push(Part::Block { language: language.into(), text: text.into() });
        }
    }
    parts
}

/// Each command line of a page, in order, including those in clients' JSON configs.
pub fn commands(page: &str) -> Vec<String> {
    let joined = |words: Vec<String>| shlex::try_join(words.iter().map(String::as_str)).unwrap();
    let lines = |part| match part {
        Part::Command(line) => vec![line],
        Part::Block { language, text } if language == "json" => {
            entries(&serde_json::from_str(&text).unwrap()).into_iter().map(joined).collect()
        }
        Part::Block { .. } => Vec::new(),
    };
    parts(page).into_iter().flat_map(lines).collect()
}

/// The command of each server in a client's config.
pub fn entries(config: &Value) -> Vec<Vec<String>> {
    let Some(members) = config.as_object() else { return Vec::new() };
    let Some(program) = members.get("command") else { return members.values().flat_map(entries).collect() };
    let words = [program].into_iter().chain(config["args"].as_array().into_iter().flatten());
    vec![words.map(|word| word.as_str().unwrap().to_owned()).collect()]
}

#[test]
fn commands_are_found_in_scripts_configs_and_text() {
    let page = "Run `mcpwire share`, or `mcpwire tools TICKET`.\n\n```sh\n# a note\nmcpwire wrap \\\n-- a\n```\n\
        ```text\nmcpwire printed this\n```\n```json\n{\"a\": {\"command\": \"mcpwire\", \"args\": [\"b c\"]}}\n```\n";
    assert_eq!(commands(page), ["mcpwire tools TICKET", "mcpwire wrap  -- a", "mcpwire 'b c'"]);
}
