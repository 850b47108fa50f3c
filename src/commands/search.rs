//! `mcpwire search`.

use std::process::ExitCode;

/// Search the record
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`search` is not built yet")
}
