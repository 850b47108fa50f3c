//! The `mcpwire` command.

#![allow(dead_code)]

mod audit;
mod clients;
mod commands;
mod confinement;
mod console;
mod journal;
mod network;
mod text;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "mcpwire")]
enum Command {
    Node(commands::node::Args),
    Sessions(commands::sessions::Args),
    Replay(commands::replay::Args),
    Search(commands::search::Args),
    Export(commands::export::Args),
    View(commands::view::Args),
    Prune(commands::prune::Args),
    Redact(commands::redact::Args),
    Install(commands::install::Args),
    Uninstall(commands::uninstall::Args),
    Doctor(commands::doctor::Args),
}

/// A mistake in what the user typed. It ends the process with status 2, as clap's own errors do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Node(args) => commands::node::run(args),
        Command::Sessions(args) => commands::sessions::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Search(args) => commands::search::run(args),
        Command::Export(args) => commands::export::run(args),
        Command::View(args) => commands::view::run(args),
        Command::Prune(args) => commands::prune::run(args),
        Command::Redact(args) => commands::redact::run(args),
        Command::Install(args) => commands::install::run(args),
        Command::Uninstall(args) => commands::uninstall::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
    }
}
