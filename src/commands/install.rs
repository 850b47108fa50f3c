//! `mcpwire install`.

use std::process::ExitCode;

use clap::{ArgGroup, CommandFactory};
use mcpwire_transports::{Dialer, Ticket};

use crate::UsageError;
use crate::audit::Mode;
use crate::cli::Cli;
use crate::config::network::GuestFlags;
use crate::config::pin_file::KEPT_PIN_UPDATE;
use crate::config::{Config, Layer, takes_path};
use crate::install::wrap::Request;
use crate::install::{ClientConfig, Target, plain_name, servers};

const DEFAULT_NAME: &str = "teleported-mcp";

const EXAMPLES: &str = "\
Examples:
  mcpwire install wire://4e2d…a84 --client claude-desktop --name shared-files
  mcpwire install --wrap github --client cursor -- --read-only --redact-secrets
  mcpwire install --wrap-all --client claude-code -- --sandbox
  mcpwire install --wrap-all --client vscode --project --dry-run";

/// Add a share to an MCP client, or put the client's servers behind `wrap`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("what").required(true))]
#[command(mut_arg("server", |server| server.conflicts_with_all(["wrap", "wrap_all"])))]
pub struct Args {
    /// The ticket of the share to add
    #[arg(group = "what")]
    ticket: Option<String>,
    /// What the client will call the share; with several servers, NAME-SERVER [default: teleported-mcp]
    #[arg(long, value_parser = entry_name, conflicts_with_all = ["wrap", "wrap_all"])]
    name: Option<String>,
    /// Add one entry, without asking the host which servers it offers
    #[arg(long, conflicts_with_all = ["wrap", "wrap_all"])]
    offline: bool,
    /// Put this configured server behind `wrap` (repeatable)
    #[arg(long, value_name = "SERVER", group = "what")]
    wrap: Vec<String>,
    /// Put every configured server behind `wrap`
    #[arg(long, group = "what")]
    wrap_all: bool,
    #[command(flatten)]
    target: Target,
    /// Replace an entry of the same name, or the flags of a server that is already wrapped
    #[arg(long)]
    force: bool,
    /// Accept the grants that are proposed for a sandbox, without being asked
    #[arg(long, short)]
    yes: bool,
    /// Write a sandbox's flags as they are typed: propose no grant, and start no server
    #[arg(long)]
    no_check: bool,
    /// More flags for the `wrap` or `join` command that is installed
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
    #[command(flatten)]
    network: GuestFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let flags = with_absolute_paths(&args.flags)?;
    match &args.ticket {
        Some(ticket) => add_share(&args, ticket, flags)?,
        None => wrap_servers(&args, &flags)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn add_share(args: &Args, ticket: &str, flags: Vec<String>) -> anyhow::Result<()> {
    let ticket: Ticket = ticket.parse().map_err(|error| UsageError(format!("{error}")))?;
    let proxy = args.network.proxy.arguments(args.network.relay.is_some())?;
    let has_flag = |name| flags.iter().any(|flag| flag.split('=').next() == Some(name));
    let arguments = |choice: &[String]| {
        [&["join".into(), ticket.to_string()], choice, &args.network.arguments(), &proxy, &flags].concat()
    };
    check(&arguments(&[]))?;
    // An address with a mistake in it is better found here than inside the client.
    let network = args.network.resolve()?;
    let name = args.name.clone().unwrap_or_else(|| match &network.server {
        Some(server) => format!("{DEFAULT_NAME}-{}", plain_name(server)),
        None => DEFAULT_NAME.into(),
    });
    let asks = !args.offline && network.server.is_none() && !has_flag("--server");
    // A config that cannot be edited is found before the wait, and is not kept locked through it.
    drop(ClientConfig::open(&args.target)?);
    let offered = if asks { servers::offered(&Dialer::new(ticket, network))? } else { Vec::new() };
    if offered.len() > 1 && has_flag("--pin") {
        let cure =
            "a pin file holds one server's tools; install each with its --server, and a --pin of its own";
        return Err(UsageError(format!("this ticket offers {}, and {cure}", offered.join(", "))).into());
    }
    let mut config = ClientConfig::open(&args.target)?;
    let (path, mut report) = (config.path.display().to_string(), Vec::new());
    for (name, choice) in servers::entries(&name, &offered) {
        match config.add(&name, &arguments(&choice), args.force)? {
            true => report.push(format!("Added '{name}' to {path}")),
            false => eprintln!("'{name}' is already in {path}."),
        }
    }
    if report.is_empty() {
        return Ok(());
    }
    conclude(&config, &args.target, &report)?;
    if args.target.dry_run {
        return Ok(());
    }
    if config.others_can_read() {
        let cure = crate::private::restrict_command(&config.path);
        eprintln!(
            "Other users of this machine can read that file, and so the ticket. To stop them, run `{cure}`."
        );
    }
    if args.target.project {
        eprintln!("Whoever has the ticket can join the share, so keep that file out of version control.");
    }
    Ok(())
}

fn wrap_servers(args: &Args, controls: &[String]) -> anyhow::Result<()> {
    let settings = check(&[&["wrap".into()], controls, &["--".into(), "server".into()]].concat())?;
    let request = Request {
        target: &args.target,
        names: &args.wrap,
        controls,
        settings,
        proxy: &args.network.proxy,
        force: args.force,
        checks: !args.no_check,
        is_agreed: args.yes,
    };
    let report = request.run()?;
    if !report.is_empty() {
        announce(&args.target, &report);
    }
    Ok(())
}

/// Saves the config, and says what was done and what to do next.
fn conclude(config: &ClientConfig, target: &Target, report: &[String]) -> anyhow::Result<()> {
    config.save(target.dry_run)?;
    announce(target, report);
    Ok(())
}

pub(super) fn announce(target: &Target, report: &[String]) {
    if target.dry_run {
        eprintln!("Nothing was written. Leave out --dry-run to make this change.");
    } else {
        eprintln!("{}\nRestart {} to load the change.", report.join("\n"), target.client.title());
    }
}

/// A mistake would otherwise show only inside the client, as a server that does not start.
/// Gives the settings of a `wrap`, if they can be known here.
fn check(arguments: &[String]) -> Result<Option<Config>, UsageError> {
    let line = ["mcpwire"].into_iter().chain(arguments.iter().map(String::as_str));
    let name = &arguments[0];
    let mistake =
        |cause: &str| UsageError(format!("after `--`: {cause}; `mcpwire {name} --help` lists the flags"));
    let unreadable = |error: clap::Error| {
        mistake(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    };
    let matches = Cli::command().try_get_matches_from(line).map_err(unreadable)?;
    if arguments.iter().any(|flag| flag == "--pin-update") {
        return Err(UsageError(KEPT_PIN_UPDATE.into()));
    }
    let Some(wrap) = matches.subcommand_matches("wrap") else { return Ok(None) };
    // `wrap` takes the first word that is no flag for the start of the server's command.
    if let Some(mut words) = wrap.get_raw("command").filter(|words| words.len() > 1) {
        return Err(mistake(&format!("{:?} is not a flag", words.next().unwrap_or_default())));
    }
    // Only the client can tell which file `${workspaceFolder}/policy.toml` is.
    if wrap
        .get_raw("policy")
        .is_some_and(|mut paths| paths.any(|path| path.as_encoded_bytes().contains(&b'$')))
    {
        return Ok(None);
    }
    Config::load(Mode::Wrap, &Layer::from_matches(wrap)).map(Some)
}

/// A client starts its servers in a folder of its own choice, where a relative path would mean another file.
fn with_absolute_paths(flags: &[String]) -> anyhow::Result<Vec<String>> {
    // `${workspaceFolder}` and its like are the client's to fill in.
    let absolute = |path: &str| match path.starts_with(['$', '~']) || path.is_empty() {
        true => Ok(path.to_owned()),
        false => std::path::absolute(path).map(|path| path.to_string_lossy().into_owned()),
    };
    let mut resolved = Vec::new();
    for (index, flag) in flags.iter().enumerate() {
        resolved.push(match flag.split_once('=') {
            _ if index > 0 && takes_path(&flags[index - 1]) => absolute(flag)?,
            Some((name, path)) if takes_path(name) => format!("{name}={}", absolute(path)?),
            _ => flag.clone(),
        });
    }
    Ok(resolved)
}

fn entry_name(name: &str) -> Result<String, &'static str> {
    let name = name.trim();
    let is_plain = !name.is_empty() && name == plain_name(name);
    is_plain.then(|| name.to_owned()).ok_or("use only letters, digits, - and _")
}
