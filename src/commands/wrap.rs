//! `mcpwire wrap`: the engine between a local client and a local server.

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use mcpwire_engine::Role;
use mcpwire_engine::record::{Ending, Severity};
use mcpwire_runtime_smol::ends::{Processes, stdio};
use mcpwire_runtime_smol::{Clients, Observer, Signals, Wiring, block_on, drive};

use crate::controls::{Controls, ShareFlags};
use crate::journal::{Journal, Mode};
use crate::network::HostFlags;

/// Stand between a client and a local server, to record it, rule it and confine it
///
/// With no rules every message passes unchanged, and is recorded. `mcpwire -- CMD` means the same.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire wrap -- npx -y @modelcontextprotocol/server-filesystem ~/docs
  mcpwire wrap --read-only --redact-secrets node server.js
  mcpwire wrap --read ~/docs --net api.github.com -- uvx some-server")]
pub struct Args {
    /// The name of this server in the record [default: taken from the command]
    #[arg(long)]
    name: Option<String>,

    /// The server's command line
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,

    #[command(flatten)]
    controls: Controls,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let named = ShareFlags { name: args.name, ..ShareFlags::default() };
    let (mut setup, confinement) = args.controls.resolve(named, HostFlags::default(), &args.command)?;
    if let Some(plan) = confinement.explain() {
        return crate::print(&plan);
    }
    let (policy, pin_store) = setup.take_policy()?;
    let notices = confinement.notices();
    let launcher = confinement.launcher()?;

    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let name = setup.share.name.as_deref().or(setup.server_name()).unwrap_or(&program).to_owned();
    let mut journal = Journal::open(&setup.record, setup.session(Mode::Wrap, name), None)?;
    notices.into_iter().for_each(|notice| journal.notice(Severity::Warning, notice));

    let refusals = launcher.refusals();
    let mut signals = Signals::catch()?;
    let mut servers = Processes::transparent(launcher)?;
    let status = servers.last_status();
    let ending = block_on(drive(Wiring {
        role: Role::Wrap,
        policy,
        clients: Clients::Local(stdio()?),
        servers: &mut servers,
        observer: &mut journal,
        signals: &mut signals,
        operator: None,
        refusals,
        pin_store,
    }));
    journal.finish();
    match (ending, status.get()) {
        (Ending::Expired | Ending::BudgetSpent, _) | (_, None) => Ok(ExitCode::SUCCESS),
        // It was we who ended a server that outstayed its input.
        (Ending::ClientLeft, Some(status)) if status.code().is_none() => Ok(ExitCode::SUCCESS),
        (_, Some(status)) => Ok(exit_code(status)),
    }
}

/// A death by signal is reported as a shell reports it.
fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    ExitCode::from(status.code().map_or(1, |code| u8::try_from(code).unwrap_or(1)))
}
