//! `mcpwire share`: offer a server to whoever holds the ticket.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use mcpwire_runtime_smol::{Signals, block_on};
use mcpwire_transports::Host;
use serde_json::json;
use smol::Timer;
use smol::future::FutureExt;

use crate::UsageError;
use crate::audit::Mode;
use crate::config::identity_file::IdentityFile;
use crate::config::quota_file::QuotaFile;
use crate::config::{Config, Flags, Misplaced, Offer, Typed};
use crate::console;
use crate::hosting::{Hosting, OpenTicket, Reader, ServerSet, WatchedFile};
use crate::invitations::Invitation;
use crate::mcp_client::Interrupted;
use crate::mcp_client::check::{self, Spinner};

/// How long the ticket waits for the address to reach the DHT. A guest that looks too early tries again.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(3);

/// Share an MCP server with anyone to whom you give its ticket
///
/// Each guest gets a server process of its own. Without rules, guests can call every tool. Credentials that mcpwire
/// recognises are redacted.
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
    let mut network = config.host_config()?;
    // After the checks, so that a mistake in the flags leaves no file behind.
    let identity_file = config.host.identity.as_deref().map(IdentityFile::open).transpose()?;
    network.identity = identity_file.as_ref().map_or(network.identity, |file| file.identity.clone());
    let open_quota = |path| QuotaFile::open(path, &network.identity.ticket(), config.share.renew);
    let quota_file = config.host.identity.as_deref().map(QuotaFile::path_for).map(open_quota).transpose()?;
    let mut warnings = plan.notices();
    let notice_count = warnings.len();
    warnings.extend(misplaced.map(|flag| flag.to_string()));
    let spinner = Spinner::start("Preparing the server");
    let mut server = plan.prepare().map_err(|error| check::explain(error, &config, &warnings))?;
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
            let was_sandboxed = config.sandbox.wants_sandbox();
            let offered = tools.as_deref().unwrap_or_default();
            if args.pick && !console::choose_rules(&mut config, &args.command, offered, &mut signals).await? {
                return Ok(ExitCode::SUCCESS);
            }
            if config.sandbox.wants_sandbox() != was_sandboxed {
                let spinner = Spinner::start("Trying the server in its sandbox");
                let plan = config.server(&args.command)?;
                // These notices replace those about the server as it was without one.
                warnings.splice(..notice_count, plan.notices());
                server = plan.prepare().map_err(|error| check::explain(error, &config, &warnings))?;
                check::try_server(&mut config, &server, &mut signals, &mut warnings).await?;
                drop(spinner);
            }
            if let Some(tools) = &tools {
                let found = check::check_names(&config.rules_by_name(), tools);
                warnings.extend(found.map_err(|typo| UsageError(format!("nothing was shared: {typo}")))?);
            }
            let name = Invitation::open(&config, &host).name;
            let (servers, offer) =
                (ServerSet::ready(&name, &server, tools), Offer::single(&name, config, args.command));
            serve(offer, &host, servers, quota_file, &mut signals, warnings).await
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
    offer: Offer,
    host: &Host,
    servers: ServerSet,
    quota_file: Option<QuotaFile>,
    signals: &mut Signals,
    mut warnings: Vec<String>,
) -> anyhow::Result<ExitCode> {
    let (config, invitation) = (&offer.common, Invitation::open(&offer.common, host));
    let mut ticket = OpenTicket::new(invitation.ticket.clone(), quota_file);
    let (quota, usage) = ticket.quota(config)?;
    warnings.extend(ticket.continuation());
    let watch = |(path, text): (PathBuf, String)| {
        let file = WatchedFile::new(path.clone(), text)?;
        Some((file, Box::new(move |offer: &Offer, text: &str| offer.with_policy(&path, text)) as Reader))
    };
    let hosting = Hosting {
        host,
        servers,
        file: config.policy_file().and_then(watch),
        console: console::Share {
            name: invitation.name.clone(),
            ticket: Some(console::Invited {
                ticket: invitation.ticket.clone(),
                config: invitation.config_text(),
            }),
            expires: quota.ttl.map(|ttl| SystemTime::now() + ttl),
            max_calls: quota.max_calls.map(|max| max.saturating_sub(usage.map_or(0, |usage| usage.calls))),
            ..console::Share::default()
        },
        greeting: format!(
            "Sharing {}: {}.\n\nWhoever has this ticket can connect, so send it privately:\n\n{}",
            invitation.name,
            config.summary().join("; "),
            invitation.instructions()
        ),
        json: json!({ "ticket": invitation.ticket, "addresses": host.addresses(), "config": invitation.config() }),
        session: config.session(invitation.name),
        warnings,
        offer,
    };
    hosting.open(ticket, signals).await
}
