//! `mcpwire revoke`: end one person's invitation.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::config::ShareFile;
use crate::invitations::{self, Registry};
use crate::values::path;

/// End one guest's invitation to a lasting share
///
/// The guest's sessions close, and the ticket never works again. The share need not be running.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire revoke acme.toml ann")]
pub struct Args {
    /// The share file
    #[arg(value_parser = path())]
    file: PathBuf,

    /// The guest, as `mcpwire guests` lists them
    name: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let registry = Registry::of_file(&args.file, ShareFile::read_name(&args.file))?;
    let name = invitations::revoke(&registry, &args.name)?;
    crate::say(&format!("Revoked the invitation of {name}."));
    Ok(ExitCode::SUCCESS)
}
