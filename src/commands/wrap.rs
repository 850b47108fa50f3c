//! `mcpwire wrap`: the engine between a local client and its server.

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use mcpwire_engine::Event;
use mcpwire_engine::record::{ExitReason, Severity};
use mcpwire_engine::rules::{Grant, Principal};
use mcpwire_runtime_smol::endpoints::{LastStatus, Processes, Servers};
use mcpwire_runtime_smol::{RecordSink, Signals, Wiring, block_on, drive};

use crate::audit::{Audit, Mode};
use crate::config::listen::ListenFlags;
use crate::config::sandbox::FAILURE_HINT;
use crate::config::server::Server;
use crate::config::{Config, Misplaced, Storage, Typed, WrapFlags};
use crate::proxy::ProxyFlags;

const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

/// Run a server for your own MCP client, with a record, and optionally rules and a sandbox
///
/// With no rules every message passes unchanged, and is recorded. `mcpwire -- CMD` means the same.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire wrap -- npx -y @modelcontextprotocol/server-filesystem ~/docs
  mcpwire wrap --read-only --redact-secrets node server.js
  mcpwire wrap --read ~/docs --net api.github.com -- uvx some-server
  mcpwire wrap https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
  mcpwire wrap --listen 8080 --token-file ~/.mcp-token -- node server.js")]
pub struct Args {
    /// The name of this server in the record [default: taken from the command]
    #[arg(long)]
    name: Option<String>,

    /// For `install`: list the server's tools, call this one if it is named, and exit
    #[arg(long, hide = true, value_name = "TOOL")]
    trial: Option<String>,

    /// The server's command line, or its URL
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD|URL")]
    command: Vec<OsString>,

    #[command(flatten)]
    flags: Typed<WrapFlags>,

    // `flags` takes in what is typed for these too.
    #[command(flatten)]
    _proxy: ProxyFlags,

    #[command(flatten)]
    pub listen: ListenFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut config = Config::load(Mode::Wrap, &args.flags.0)?;
    config.token_file.clone_from(&args.listen.token_file);
    let plan = config.server(&args.command)?;
    if let Some(witness) = &args.trial {
        return crate::install::wrap::print_listing(&config, plan, witness);
    }
    if let Some(explanation) = plan.explain() {
        return crate::print(&explanation);
    }
    let rules = config.engine_rules()?;
    let misplaced = Misplaced::find(&args.command).filter(|flag| !flag.is_separated);
    let notices = plan.notices().into_iter().chain(misplaced.map(|flag| flag.to_string()));
    let mut settings = config.settings()?;
    let bound = args.listen.bind(&mut settings)?;
    let server = plan.prepare()?;

    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let name = args
        .name
        .as_ref()
        .or(config.share.name.as_ref())
        .map(String::as_str)
        .or(config.server_name())
        .unwrap_or(&program)
        .to_owned();
    let stderr_filter = rules.stderr_filter();
    let grant = Grant { quota: config.rules.quota(), ..Grant::new(&name, rules) };
    let mut audit = Audit::open(&config.record, config.session(name), None)?;
    notices.for_each(|notice| audit.notice(Severity::Warning, notice));

    let mut signals = Signals::catch()?;
    let (status, mut servers): (_, Box<dyn Servers>) = match server {
        Server::Command(launcher) => {
            let processes = Processes::transparent(launcher, stderr_filter)?;
            (processes.last_status(), Box::new(processes))
        }
        remote => (LastStatus::default(), remote.servers()),
    };
    let reason = block_on(bound.serve(async |listener| {
        drive(Wiring {
            settings,
            setup: vec![Event::Grant(Principal::default(), grant)],
            listener,
            servers: servers.as_mut(),
            sink: &mut audit,
            store: &mut Storage::for_pins(config.pin_file()),
            signals: &mut signals,
            operator: None,
        })
        .await
    }))?;
    if config.sandbox.wants_sandbox() && status.get().is_some_and(|status| status.code() == Some(1)) {
        audit.notice(Severity::Warning, FAILURE_HINT.into());
    }
    audit.finish();
    // With `--quiet` the record is not printed, and no call may have been waiting to be told why.
    if let ExitReason::ServerGone(cause) = &reason
        && config.record.quiet
        && config.sandbox.wants_sandbox()
        && status.get().is_some_and(|status| !status.success())
    {
        crate::say(cause);
    }
    match (reason, status.get()) {
        (ExitReason::SaveFailed(cause), _) => Ok(crate::report(anyhow::anyhow!(cause))),
        // There were many servers, and none's status is ours.
        _ if args.listen.is_on() => Ok(ExitCode::SUCCESS),
        (ExitReason::Expired | ExitReason::BudgetSpent, _) | (_, None) => Ok(ExitCode::SUCCESS),
        // The signal was ours, sent because the server kept running after its input was closed.
        (ExitReason::ClientLeft, Some(status)) if matches!(signal_of(status), Some(SIGKILL | SIGTERM)) => {
            Ok(ExitCode::SUCCESS)
        }
        (_, Some(status)) => {
            // A death by signal is reported as a shell reports it.
            let code = signal_of(status).map(|signal| 128 + signal).or(status.code());
            Ok(ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)))
        }
    }
}

#[cfg(unix)]
fn signal_of(status: ExitStatus) -> Option<i32> {
    std::os::unix::process::ExitStatusExt::signal(&status)
}

#[cfg(not(unix))]
fn signal_of(_status: ExitStatus) -> Option<i32> {
    None
}
