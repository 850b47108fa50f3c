//! `mcpwire install`.

use std::process::ExitCode;

/// Add a share to an MCP client
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`install` is not built yet")
}
