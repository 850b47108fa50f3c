//! `mcpwire completions`: shell completions, from the same definitions as the help.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

/// Print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire completions bash > ~/.local/share/bash-completion/completions/mcpwire
  mcpwire completions fish > ~/.config/fish/completions/mcpwire.fish")]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::cli::Cli::command(), "mcpwire", &mut script);
    crate::print(&String::from_utf8_lossy(&script))
}
