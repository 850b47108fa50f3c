//! `mcpwire share`: offer a server to whoever holds the ticket.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use mcpwire_engine::Role;
use mcpwire_engine::record::Severity;
use mcpwire_runtime_smol::ends::Processes;
use mcpwire_runtime_smol::{Clients, Observer, Operator, Signals, Wiring, block_on, drive};
use mcpwire_sandbox::Launcher;
use mcpwire_transports::Host;
use smol::Timer;
use smol::future::FutureExt;

use crate::audit::{Audit, Mode};
use crate::config::identity_file::IdentityFile;
use crate::config::{Config, Flags, Typed, misplaced_control};
use crate::console::{self, Console};
use crate::invitations::Invitation;
use crate::mcp_client::Interrupted;
use crate::mcp_client::check::{self, Spinner};

/// A guest that comes before the record is out just looks again, so the ticket need not wait long for it.
const PUBLISHING_PATIENCE: Duration = Duration::from_secs(3);

/// Offer a local MCP server to whoever you give the ticket, under your rules
///
/// Each guest gets a server process of its own. Without rules, every tool is open, and credentials are
/// redacted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire share --pick -- npx -y @modelcontextprotocol/server-filesystem ~/docs
  mcpwire share --allow read_file,list_directory --redact-secrets --ttl 30m \\
    -- npx -y @modelcontextprotocol/server-filesystem ~/docs
  mcpwire share --confirm --max-calls 20 --write ~/data \\
    -- uvx --with 'mcp<2' mcp-server-sqlite --db-path ~/data/app.db")]
pub struct Args {
    /// The server's command line
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,

    /// Choose the tools and the limits from a checklist
    #[arg(long, conflicts_with_all = ["allow", "no_check"], help_heading = "Share")]
    pick: bool,

    #[command(flatten)]
    flags: Typed<Flags>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(doubt) = misplaced_control(&args.command) {
        return Err(crate::UsageError(doubt).into());
    }
    let mut config = Config::load(Mode::Share, &args.flags.0)?;
    let confinement = config.confine(&args.command)?;
    if let Some(plan) = confinement.explain() {
        return crate::print(&plan);
    }
    if args.pick {
        console::require_terminal()?;
    }
    let mut network = config.host.resolve()?;
    // After the checks, so that a mistake in the flags leaves no file behind.
    let identity_file = config.host.identity.as_deref().map(IdentityFile::open).transpose()?;
    network.identity = identity_file.as_ref().map_or(network.identity, |file| file.identity.clone());
    network.max_message = config.rules.policy()?.max_message as u64;
    let mut warnings = confinement.notices();
    let spinner = Spinner::start("Preparing the server");
    let launcher = confinement.launcher().map_err(|error| check::explain(error, &config, &warnings))?;
    let mut signals = Signals::catch()?;

    block_on(async {
        // First, so that a port in use is found at once, and the record goes out while the server is tried.
        let host = Host::start(network).await?;
        let shared = async {
            spinner.say("Starting the server to list its tools (the first time, npx or uvx downloads it)");
            let tools = check::try_server(&mut config, &launcher, &mut signals, &mut warnings).await?;
            spinner.say("Publishing the address");
            wait_for_publication(&host, &mut signals).await?;
            drop(spinner);
            if args.pick
                && !console::choose_rules(&mut config, tools.as_deref().unwrap_or_default(), &mut signals)
                    .await?
            {
                return Ok(ExitCode::SUCCESS);
            }
            warnings.extend(tools.iter().flat_map(|tools| check::unmatched_patterns(&config, tools)));
            serve(config, &host, launcher, &mut signals, warnings).await
        };
        let shared = shared.await;
        host.shutdown().await;
        shared
    })
}

async fn wait_for_publication(host: &Host, signals: &mut Signals) -> Result<(), Interrupted> {
    let published = async {
        host.published().await;
        Ok(())
    };
    let out_of_patience = async {
        Timer::after(PUBLISHING_PATIENCE).await;
        Ok(())
    };
    let interrupted = async {
        signals.ending().await;
        Err(Interrupted)
    };
    published.or(out_of_patience).or(interrupted).await
}

async fn serve(
    mut config: Config,
    host: &Host,
    launcher: Launcher,
    signals: &mut Signals,
    warnings: Vec<String>,
) -> anyhow::Result<ExitCode> {
    let (policy, pin_store) = config.take_policy()?;
    let invitation = Invitation::new(&config, host);
    let (operator, line) = Operator::connect();
    let session = config.session(invitation.name.clone());
    let (console, mut audit) = if console::available() && !config.share.plain {
        let share = console::Share {
            name: invitation.name.clone(),
            ticket: invitation.ticket.clone(),
            config: invitation.config_text(),
            command: config.masker().command(&config.command),
            rules: config.summary(),
            expires: policy.ttl.map(|ttl| SystemTime::now() + ttl),
            max_calls: policy.max_calls,
        };
        if config.share.json {
            crate::print(&invitation.to_json())?;
        }
        let (console, screen) = Console::start(share, operator)?;
        (Some(console), Audit::open(&config.record, session, Some(screen))?)
    } else {
        let audit = Audit::open(&config.record, session, None)?;
        crate::say(&invitation.to_text(&config.summary()));
        if config.share.json {
            crate::print(&invitation.to_json())?;
        }
        console::ask_plainly(operator, audit.printer());
        (None, audit)
    };
    audit.conceal(&invitation.ticket);
    warnings.into_iter().for_each(|warning| audit.notice(Severity::Warning, warning));

    let refusals = launcher.refusals();
    drive(Wiring {
        role: Role::Share,
        policy,
        clients: Clients::Guests { host, may_return: config.host.is_persistent() },
        servers: &mut Processes::new(launcher),
        observer: &mut audit,
        signals,
        operator: Some(line),
        refusals,
        pin_store,
    })
    .await;
    audit.finish();
    console.into_iter().for_each(Console::finish);
    Ok(ExitCode::SUCCESS)
}
