//! `mcpwire prune`.

use std::process::ExitCode;

/// Delete old sessions
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`prune` is not built yet")
}
