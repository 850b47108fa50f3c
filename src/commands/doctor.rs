//! `mcpwire doctor`.

use std::process::ExitCode;

/// Check the network and the sandbox
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`doctor` is not built yet")
}
