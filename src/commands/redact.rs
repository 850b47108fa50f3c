//! `mcpwire redact`.

use std::process::ExitCode;

/// Remove secrets from a file or stdin
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`redact` is not built yet")
}
