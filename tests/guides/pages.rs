//! Finding the commands in the docs.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The README and every guide. The flag reference is generated from the help, the protocol's labels only look like
/// commands, and `tests/serve` runs the recipes of lasting shares, which need a guest in another home.
pub fn all() -> Vec<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let guides = entries(root().join("docs")).flat_map(entries);
    let mut pages: Vec<_> = guides.filter(|page| page.extension() == Some("md".as_ref())).collect();
    pages
        .retain(|page| !["commands.md", "protocol.md", "serving.md"].iter().any(|name| page.ends_with(name)));
    pages.push(root().join("README.md"));
    pages.sort();
    pages
}

/// Each command line of a page, in order: in `sh` blocks, in clients' JSON configs, and in running text.
pub fn commands(page: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, part) in page.replace("\r\n", "\n").split("```").enumerate() {
        if index % 2 == 0 {
            // With no argument, `mcpwire share` only names a command. `doctor` takes none.
            let is_command = |span: &&str| span.split(' ').count() > 2 || *span == "mcpwire doctor";
            let spans = part.split('`').skip(1).step_by(2).filter(|span| span.starts_with("mcpwire "));
            lines.extend(spans.filter(is_command).map(String::from));
        } else if let Some(script) = part.strip_prefix("sh\n") {
            let script = script.replace("\\\n", " ");
            let commands =
                script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            lines.extend(commands.map(String::from));
        } else if let Some(config) =
            part.strip_prefix("json\n").and_then(|text| serde_json::from_str(text).ok())
        {
            let joined = |words: Vec<String>| shlex::try_join(words.iter().map(String::as_str)).unwrap();
            lines.extend(entries(&config).into_iter().map(joined));
        }
    }
    lines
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
