//! Everything that the `mcpwire` command does. It is not an API: to embed the firewall, use `mcpwire-engine`.

mod audit;
mod cli;
mod commands;
mod config;
mod console;
mod demo_server;
mod hosting;
mod install;
mod invitations;
mod mcp_client;
mod memory;
pub mod private;
mod proxy;
mod service;
mod startup_error;
mod text;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;

use mcpwire_transports::{Ticket, TicketError};

/// A mistake in what the user typed. It ends the process with status 2, as clap's own errors do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub String);

/// Runs the command that this process's arguments name, and gives its exit status.
pub fn run() -> ExitCode {
    if let Some(code) = mcpwire_sandbox::run_helper() {
        return code;
    }
    memory::keep_buffers();
    cli::run().unwrap_or_else(report)
}

/// Says what went wrong, and gives the exit status for it.
fn report(error: anyhow::Error) -> ExitCode {
    // A closed pipe, as in `mcpwire replay | head`, is no failure.
    let is_cut_off = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    if error.is::<mcp_client::Interrupted>() || error.root_cause().downcast_ref().is_some_and(is_cut_off) {
        return ExitCode::SUCCESS;
    }
    say(&format!("mcpwire: {error:#}"));
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

/// Tickets are not parsed by clap, whose error would copy a mistyped ticket into a client's log.
fn parse_ticket(text: &str) -> Result<Ticket, UsageError> {
    text.parse().map_err(|error: TicketError| UsageError(error.to_string()))
}

/// Writes a command's whole result to stdout.
fn print(text: &str) -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(text))?;
    Ok(ExitCode::SUCCESS)
}

/// Writes lines, which may hold other people's text, to stderr. A failure is ignored, since there is nowhere
/// to report it.
fn say(lines: &str) {
    let _ = writeln!(io::stderr(), "{}", text::visible_lines(lines));
}
