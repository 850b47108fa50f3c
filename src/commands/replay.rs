//! `mcpwire replay`.

use std::process::ExitCode;

/// Show a recorded session
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`replay` is not built yet")
}
