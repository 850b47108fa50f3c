//! The command line, and which module runs each command.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use mcpwire_http::Address;

use crate::{UsageError, commands, startup_error};

/// Share an MCP server with someone else's AI agent, peer to peer and under your rules, or record and sandbox a
/// server of your own
#[derive(Parser)]
#[command(
    name = "mcpwire",
    bin_name = "mcpwire",
    version,
    disable_version_flag = true,
    args_override_self = true,
    max_term_width = 110
)]
#[command(after_help = "Examples:
  mcpwire demo
  mcpwire share --pick -- npx -y @modelcontextprotocol/server-filesystem ~/docs
  mcpwire install wire://TICKET --client claude-desktop
  mcpwire -- node server.js")]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// Print the version
    #[arg(short, long, short_alias = 'V', action = ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
enum Command {
    Share(Box<commands::share::Args>),
    Join(commands::join::Args),
    Serve(Box<commands::serve::Args>),
    Invite(commands::invite::Args),
    Guests(commands::guests::Args),
    Revoke(commands::revoke::Args),
    Service(commands::service::Args),
    Wrap(Box<commands::wrap::Args>),
    Demo(commands::demo::Args),
    Tools(commands::tools::Args),
    Call(commands::call::Args),
    Login(commands::login::Args),
    Logout(commands::logout::Args),
    Install(commands::install::Args),
    Uninstall(commands::uninstall::Args),
    Sessions(commands::sessions::Args),
    Replay(commands::replay::Args),
    Search(commands::search::Args),
    View(commands::view::Args),
    Export(commands::export::Args),
    Prune(commands::prune::Args),
    Redact(commands::redact::Args),
    Node(commands::node::Args),
    Doctor(commands::doctor::Args),
    Completions(commands::completions::Args),
    Man(commands::man::Args),
}

pub fn run() -> anyhow::Result<ExitCode> {
    let arguments = arguments();
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(mistake)
            if mistake.use_stderr()
                && arguments.get(1).is_some_and(|name| name == "wrap" || name == "join")
                && !arguments.iter().take_while(|word| *word != "--").any(is_listen) =>
        {
            let text = mistake.to_string();
            return startup_error::answer(
                UsageError(text.trim_start_matches("error: ").trim_end().into()).into(),
            );
        }
        Err(mistake) => mistake.exit(),
    };
    let Some(command) = cli.command else {
        Cli::command().print_help()?;
        return Ok(ExitCode::SUCCESS);
    };
    match command {
        Command::Share(args) => commands::share::run(*args),
        // No client waits on stdio to be told of a failure.
        Command::Join(args) if args.listen.is_on() => commands::join::run(args),
        Command::Wrap(args) if args.listen.is_on() => commands::wrap::run(*args),
        Command::Join(args) => commands::join::run(args).or_else(startup_error::answer),
        Command::Wrap(args) => commands::wrap::run(*args).or_else(startup_error::answer),
        Command::Serve(args) => commands::serve::run(*args),
        Command::Invite(args) => commands::invite::run(args),
        Command::Guests(args) => commands::guests::run(args),
        Command::Service(args) => commands::service::run(args),
        Command::Revoke(args) => commands::revoke::run(args),
        Command::Demo(args) => commands::demo::run(args),
        Command::Tools(args) => commands::tools::run(args),
        Command::Call(args) => commands::call::run(args),
        Command::Login(args) => commands::login::run(args),
        Command::Logout(args) => commands::logout::run(args),
        Command::Install(args) => commands::install::run(args),
        Command::Uninstall(args) => commands::uninstall::run(args),
        Command::Sessions(args) => commands::sessions::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Search(args) => commands::search::run(args),
        Command::View(args) => commands::view::run(args),
        Command::Export(args) => commands::export::run(args),
        Command::Prune(args) => commands::prune::run(args),
        Command::Redact(args) => commands::redact::run(args),
        Command::Node(args) => commands::node::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
        Command::Completions(args) => commands::completions::run(args),
        Command::Man(args) => commands::man::run(args),
    }
}

fn is_listen(word: &OsString) -> bool {
    word == "--listen" || word.as_encoded_bytes().starts_with(b"--listen=")
}

/// `mcpwire [controls] -- CMD` is short for `mcpwire wrap [controls] -- CMD`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let names_no_command = arguments.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"));
    if names_no_command && arguments.iter().any(|argument| argument == "--") {
        arguments.insert(1, "wrap".into());
    }
    move_url_last(&mut arguments);
    arguments
}

/// Whatever follows a server's command is the server's. A URL takes no arguments, so what follows it is ours.
fn move_url_last(arguments: &mut [OsString]) {
    let is_url = |word: &OsString| word.to_str().is_some_and(Address::is_url);
    if !arguments.iter().rev().skip(1).any(is_url) {
        return;
    }
    let Ok(matches) = Cli::command().ignore_errors(true).try_get_matches_from(&*arguments) else { return };
    let Some(("share" | "wrap", matches)) = matches.subcommand() else { return };
    let Some(at) = matches.get_raw("command").map(|words| arguments.len() - words.len()) else { return };
    if is_url(&arguments[at]) {
        let start = if arguments[at - 1] == "--" { at - 1 } else { at };
        arguments[start..].rotate_left(at + 1 - start);
    }
}
