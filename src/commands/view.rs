//! `mcpwire view`.

use std::process::ExitCode;

/// Open a session as a timeline page
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`view` is not built yet")
}
