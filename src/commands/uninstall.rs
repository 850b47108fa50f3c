//! `mcpwire uninstall`.

use std::process::ExitCode;

use anyhow::bail;

use crate::install::wrap::moved_data;
use crate::install::{ClientConfig, Role, Target};
use crate::text::visible;

const EXAMPLES: &str = "\
Examples:
  mcpwire uninstall shared-files --client claude-desktop
  mcpwire uninstall --all --client cursor --dry-run";

/// Undo `install`: take a share out of an MCP client, or a server out from behind `wrap`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The entry's name in the client's config
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    name: Option<String>,
    /// Undo every entry that runs mcpwire
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut report = Vec::new();
    for target in args.target.files(args.name.as_deref())? {
        report.extend(undo(&target, args.name.as_deref())?);
    }
    if !report.is_empty() {
        super::install::announce(&args.target, &report);
    }
    Ok(ExitCode::SUCCESS)
}

/// Undoes the entry of this name, or all of ours, in one file. Gives a line for each.
fn undo(target: &Target, name: Option<&str>) -> anyhow::Result<Vec<String>> {
    let mut config = ClientConfig::open(target)?;
    let path = config.path.display().to_string();
    let is_ours = |role| matches!(role, Role::Share | Role::Wrapped);
    let mut report = Vec::new();
    loop {
        let entry = match name {
            Some(name) if report.is_empty() => config.entry(name)?,
            Some(_) => break,
            None => match config.entries()?.into_iter().rfind(|entry| is_ours(entry.role())) {
                Some(entry) => entry,
                None => break,
            },
        };
        let name = visible(&entry.name);
        if !is_ours(entry.role()) {
            bail!(
                "'{name}' in {path} is neither a share nor wrapped, so it was left alone; the client can remove it"
            );
        }
        report.push(match (entry.role(), config.undo(&entry)?) {
            (Role::Wrapped, _) => format!("Unwrapped '{name}' in {path}"),
            (_, true) => format!("Put back the '{name}' that the share replaced in {path}"),
            (_, false) => format!("Removed '{name}' from {path}"),
        });
        report.extend(moved_data(&entry).map(|variable| {
            format!(
                "In the sandbox it saved its data elsewhere. To go on with that, set {} in its entry.",
                visible(variable)
            )
        }));
    }
    if report.is_empty() {
        eprintln!("No server in {path} runs mcpwire.");
    } else {
        config.save(target.dry_run)?;
    }
    Ok(report)
}
