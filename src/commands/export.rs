//! `mcpwire export`.

use std::process::ExitCode;

/// Export the record
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`export` is not built yet")
}
