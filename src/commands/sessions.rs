//! `mcpwire sessions`.

use std::process::ExitCode;

/// List recorded sessions
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`sessions` is not built yet")
}
