//! The `mcpwire` command.

#![allow(dead_code)]

mod audit;
mod cli;
mod clients;
mod commands;
mod confinement;
mod console;
mod controls;
mod journal;
mod network;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

/// A mistake in what the user typed. It ends the process with status 2, as clap's own errors do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

fn main() -> ExitCode {
    if let Some(code) = mcpwire_runtime_smol::process::run_helper() {
        return code;
    }
    cli::run().unwrap_or_else(|error| {
        // As in `mcpwire replay | head`.
        if error
            .root_cause()
            .downcast_ref::<io::Error>()
            .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        say(&format!("mcpwire: {error:#}"));
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}

/// Writes a command's whole result to stdout.
fn print(text: &str) -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{}", text.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Writes lines, which may hold other people's text, to stderr. If that is closed there is nobody to tell.
fn say(lines: &str) {
    let _ = writeln!(io::stderr(), "{}", text::visible_lines(lines));
}
