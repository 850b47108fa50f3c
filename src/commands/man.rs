//! `mcpwire man`: man pages, from the same definitions as the help.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use crate::values::expand_home;

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire man ~/.local/share/man/man1 && man mcpwire-share")]
pub struct Args {
    /// The folder to write them in, which is made if it is missing
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let folder = expand_home(&args.folder);
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(crate::cli::Cli::command(), &folder))
        .with_context(|| format!("name a folder that you can write in, rather than {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
