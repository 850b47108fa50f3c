//! `mcpwire node`.

use std::process::ExitCode;

/// Run a private DHT node, and a relay
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`node` is not built yet")
}
