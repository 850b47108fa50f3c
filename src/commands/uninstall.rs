//! `mcpwire uninstall`.

use std::process::ExitCode;

/// Undo an install
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`uninstall` is not built yet")
}
