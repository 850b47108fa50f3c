//! `mcpwire share`: offer a server to whoever holds the ticket.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use mcpwire_engine::record::Severity;
use mcpwire_engine::rules::{Grant, Principal, Rules};
use mcpwire_engine::{Event, ExitReason};
use mcpwire_runtime_smol::endpoints::Guests;
use mcpwire_runtime_smol::{Operator, RecordSink, Signals, Wiring, block_on, drive};
use mcpwire_transports::Host;
use smol::Timer;
use smol::future::FutureExt;

use crate::UsageError;
use crate::audit::{Audit, Mode};
use crate::config::identity_file::IdentityFile;
use crate::config::quota_file::QuotaFile;
use crate::config::server::Server;
use crate::config::{Config, Flags, Misplaced, Storage, Typed};
use crate::console::{self, Console};
use crate::invitations::Invitation;
use crate::mcp_client::Interrupted;
use crate::mcp_client::check::{self, Spinner};

/// How long the ticket waits for the address to reach the DHT. A guest that looks too early tries again.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(3);

const NOBODY_TO_ASK: &str = "There is no terminal to ask on, so every call that needs approval will be denied. \
                             Run the share in one, or use --allow instead.";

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
    -- uvx --with 'mcp<2' mcp-server-sqlite --db-path ~/data/app.db
  mcpwire share --read-only https://mcp.example.com/mcp")]
pub struct Args {
    /// The server's command line, or its URL
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD|URL")]
    command: Vec<OsString>,

    /// Choose the tools and the limits from a checklist
    #[arg(long, conflicts_with_all = ["allow", "no_check"], help_heading = "Share")]
    pick: bool,

    #[command(flatten)]
    flags: Typed<Flags>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let misplaced = Misplaced::find(&args.command);
    if let Some(flag) = misplaced.as_ref().filter(|flag| !flag.is_separated) {
        return Err(UsageError(flag.to_string()).into());
    }
    let mut config = Config::load(Mode::Share, &args.flags.0)?;
    let plan = config.server(&args.command)?;
    if let Some(explanation) = plan.explain() {
        return crate::print(&explanation);
    }
    if args.pick {
        console::require_terminal()?;
    }
    if config.share.renew && config.host.identity.is_none() {
        return Err(UsageError("--renew needs the ticket to renew: add --identity FILE".into()).into());
    }
    let mut network = config.host.resolve()?;
    // After the checks, so that a mistake in the flags leaves no file behind.
    let identity_file = config.host.identity.as_deref().map(IdentityFile::open).transpose()?;
    network.identity = identity_file.as_ref().map_or(network.identity, |file| file.identity.clone());
    let open_quota = |path| QuotaFile::open(path, &network.identity.ticket(), config.share.renew);
    let quota_file = config.host.identity.as_deref().map(QuotaFile::path_for).map(open_quota).transpose()?;
    let settings = config.settings()?;
    network.max_message = settings.max_message as u64;
    if let Some(shares) = settings.shares() {
        network.receive_window = network.receive_window.min(shares.receive_window as u64);
    }
    let mut warnings = plan.notices();
    warnings.extend(misplaced.map(|flag| flag.to_string()));
    let spinner = Spinner::start("Preparing the server");
    let server = plan.prepare().map_err(|error| check::explain(error, &config, &warnings))?;
    let mut signals = Signals::catch()?;

    block_on(async {
        // Listen first, so that a port in use is found at once and the address is published while the server is tried.
        let host = Host::start(network).await?;
        let shared = async {
            spinner.say("Starting the server to list its tools (the first time, npx or uvx downloads it)");
            let tools = check::try_server(&mut config, &server, &mut signals, &mut warnings).await?;
            spinner.say("Publishing the address");
            wait_for_publication(&host, &mut signals).await?;
            drop(spinner);
            if args.pick
                && !console::choose_rules(&mut config, tools.as_deref().unwrap_or_default(), &mut signals)
                    .await?
            {
                return Ok(ExitCode::SUCCESS);
            }
            if let Some(tools) = &tools {
                warnings.extend(check::check_names(&config.rules_by_name(), tools)?);
            }
            serve(config, &host, server, quota_file, &mut signals, warnings).await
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
    let timed_out = async {
        Timer::after(PUBLISH_TIMEOUT).await;
        Ok(())
    };
    let interrupted = async {
        signals.exit_reason().await;
        Err(Interrupted)
    };
    published.or(timed_out).or(interrupted).await
}

async fn serve(
    config: Config,
    host: &Host,
    server: Server,
    mut quota_file: Option<QuotaFile>,
    signals: &mut Signals,
    mut warnings: Vec<String>,
) -> anyhow::Result<ExitCode> {
    let (settings, asked) = (config.settings()?, config.rules.quota());
    let rules = Rules { are_names_checked: !config.share.no_check, ..config.engine_rules()? };
    let (quota, usage) = quota_file.as_mut().map_or(Ok((asked, None)), |file| file.begin(asked))?;
    let calls_left = quota.max_calls.map(|max| max - usage.as_ref().map_or(0, |usage| usage.calls));
    let is_locked = quota_file.as_ref().is_some_and(QuotaFile::is_locked);
    warnings.extend(quota_file.as_ref().and_then(QuotaFile::continuation));
    if !rules.confirm.is_empty() && !console::can_ask() {
        warnings.push(NOBODY_TO_ASK.into());
    }
    let invitation = Invitation::new(&config, host);
    let (operator, line) = Operator::connect();
    let session = config.session(invitation.name.clone());
    let (console, mut audit) = if console::available() && !config.share.plain {
        let share = console::Share {
            name: invitation.name.clone(),
            ticket: Some(console::Invited {
                ticket: invitation.ticket.clone(),
                config: invitation.config_text(),
            }),
            invitations: None,
            servers: vec![console::Server {
                name: invitation.name.clone(),
                command: config.masker().command(&config.command),
                rules: config.summary(),
            }],
            expires: quota.ttl.map(|ttl| SystemTime::now() + ttl),
            max_calls: calls_left,
            is_locked,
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

    let grant = Grant { quota, usage, ..Grant::new(&invitation.name, rules) };
    let reason = drive(Wiring {
        listener: &mut Guests::new(host, settings.max_connections, config.host.is_persistent()),
        settings,
        setup: vec![Event::Lock(is_locked), Event::Grant(Principal::default(), grant)],
        servers: server.servers().as_mut(),
        sink: &mut audit,
        store: &mut Storage { pins: config.pin_file(), quota: quota_file },
        signals,
        operator: Some(line),
    })
    .await;
    audit.finish();
    console.into_iter().for_each(Console::finish);
    match reason {
        ExitReason::SaveFailed(cause) => Err(anyhow::anyhow!(cause)),
        _ => Ok(ExitCode::SUCCESS),
    }
}
