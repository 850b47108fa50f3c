//! The docs say what the binary does.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use support::{Home, Share, mock_server};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap().replace("\r\n", "\n")
}

fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = read(page);
    text.split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(String::from)
        .collect()
}

#[test]
fn the_flag_reference_is_the_help() {
    let home = Home::new();
    let help = |arguments: &[&str]| {
        let output =
            home.command(arguments).env("COLUMNS", "110").env_remove("MCPWIRE_BOOTSTRAP").output().unwrap();
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .map(|line| format!("{}\n", line.trim_end()))
            .collect::<String>()
    };
    let overview = help(&["-h"]);
    let mut reference = format!(
        "# Flag reference\n\nThis is what `-h` prints. `--help` says a little more.\n\n```text\n{overview}```\n"
    );
    let listed =
        overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for command in
        listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name))
    {
        let text = help(&[command, "-h"]);
        assert!(text.contains("Example"), "`{command} -h` has no example");
        reference += &format!("\n## {command}\n\n```text\n{text}```\n");
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(root().join("docs/reference/commands.md"), &reference).unwrap();
    }
    assert!(
        read("docs/reference/commands.md") == reference,
        "it has drifted: run UPDATE_DOCS=1 cargo test --test docs"
    );
}

/// A quick check, with the mock server in place of the real ones. `tests/guides` runs the commands as written.
#[test]
fn the_readmes_commands_run_without_their_sandbox_flags() {
    let home = Home::new();
    home.write("docs/report.txt", "");
    let (mock_server, mut share, mut has_wrapped) = (mock_server(), None::<Share>, false);
    for line in code_blocks("README.md", "sh").concat().lines() {
        let line = line.replace("cargo run --release --", "mcpwire");
        let words = shlex::split(&line).unwrap();
        let mut words: Vec<_> = words.iter().map(String::as_str).collect();
        if words[0] == "cargo" {
            let scripts = read(".ci/run") + &read(".ci/parts/package");
            assert!(scripts.contains(&words[..2].join(" ")), "CI does not run `{line}`");
            continue;
        }
        assert_eq!(words.remove(0), "mcpwire");
        if let Some(at) = words.iter().position(|word| *word == "--") {
            words.splice(at + 1.., [mock_server.as_str()]);
        }
        match words[0] {
            "share" => {
                share = Some(Share::start(
                    home.command(&[&["share", "--json", "--bind", "127.0.0.1"], &words[1..]].concat()),
                ))
            }
            "wrap" => {
                words.splice(1..words.len() - 1, []);
                let command = home.command(&words);
                let mut client = support::Running::start(command);
                assert_eq!(client.text("echo", json!({ "text": "recorded" })), "recorded");
                has_wrapped = client.finish().status.success();
            }
            _ => {
                if let Some(at) = words.iter().position(|word| *word == "TICKET") {
                    words.splice(at..=at, share.as_ref().unwrap().join_arguments().into_iter().skip(1));
                }
                let finished = home.run(&words);
                assert!(finished.status.success(), "`{line}` failed: {}", finished.stderr);
            }
        }
    }
    assert!(share.is_some() && has_wrapped);
}

#[cfg(unix)]
#[test]
fn a_tilde_means_the_home_folder_in_every_commands_paths() {
    let home = Home::new();
    let mut client = home.wrap(&["--record", "~/log"]);
    client.text("echo", json!({}));
    client.finish();
    let ticket = home.share(&[]).ticket().to_owned();
    for (words, made) in [
        (&["view", "~/log", "--output", "~/page.html"][..], "page.html"),
        (&["export", "--output", "$HOME/calls.json"], "calls.json"),
        (&["redact", "~/log"], "log"),
        (
            &[
                "install",
                &ticket,
                "--offline",
                "--peer-address",
                "127.0.0.1:1",
                "--client",
                "cursor",
                "--config",
                "~/mcp.json",
            ],
            "mcp.json",
        ),
    ] {
        let finished = home.run(words);
        assert!(finished.status.success(), "{words:?}: {}", finished.stderr);
        assert!(fs::exists(home.path(made)).unwrap(), "{words:?}");
    }
}

#[test]
fn the_example_policy_is_accepted() {
    let home = Home::new();
    let policy = home.write("policy.toml", &code_blocks("docs/reference/rules.md", "toml")[0]);
    assert_eq!(home.wrap(&["--policy", &policy]).tool_names(), ["read_file"]);
}

#[test]
fn every_link_leads_somewhere() {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let manual = entries(root().join("docs")).flat_map(entries);
    let pages = manual.chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|page| root().join(page)));
    let mut broken = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        for link in read(&page)
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target: PathBuf = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists()
                || !(anchor.is_empty() || read(&target).lines().any(|line| anchor_of(line) == anchor))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

fn anchor_of(line: &str) -> String {
    let heading = line.strip_prefix('#').unwrap_or_default().trim_start_matches(['#', ' ']);
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
}

#[test]
fn the_manual_states_a_rule_for_every_method() {
    let (methods, rules) =
        (include_str!("../engine/tests/data/methods.txt"), include_str!("../docs/reference/rules.md"));
    let (_, table) = rules.split_once("## Every method").unwrap();
    for method in
        methods.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split(' ').next())
    {
        assert!(table.contains(&format!("`{method}`")), "{method}");
    }
}
