//! `mcpwire join`: be someone else's server, on stdio.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use mcpwire_engine::Role;
use mcpwire_engine::policy::Policy;
use mcpwire_engine::record::Ending;
use mcpwire_runtime_smol::ends::stdio;
use mcpwire_runtime_smol::{Clients, Signals, Wiring, block_on, drive};
use mcpwire_transports::Dialer;

use crate::audit::{Audit, Mode, Session};
use crate::config::RecordFlags;
use crate::config::network::GuestFlags;
use crate::config::pin_file::PinFlags;

const RUN_BY_HAND: &str = "\
`mcpwire join` is an MCP server for your client to start: it now waits for JSON-RPC on stdin. Ctrl+C ends it.
  To add this share to a client:  mcpwire install TICKET --client NAME
  To try it here:                 mcpwire tools TICKET";

/// Be the server that someone has shared, on stdio; an MCP client starts this
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  In a client's config, which `mcpwire install TICKET --client NAME` writes for you:
  {"mcpServers": {"shared-files": {"command": "mcpwire", "args": ["join", "wire://TICKET"]}}}

  mcpwire join wire://TICKET --pin ~/pins/shared-files.json"#)]
pub struct Args {
    /// The share's ticket
    ticket: String,

    #[command(flatten)]
    pins: PinFlags,

    /// Let the host's server use your client's model
    #[arg(long)]
    allow_sampling: bool,

    /// Print every message on stderr
    #[arg(long, conflicts_with = "quiet")]
    verbose: bool,

    /// Print only warnings
    #[arg(long, short)]
    quiet: bool,

    #[command(flatten)]
    network: GuestFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut dialer = Dialer::new(crate::parse_ticket(&args.ticket)?, args.network.resolve()?);
    let (pins, pin_store) = args.pins.open()?;
    if io::stdin().is_terminal() {
        crate::say(RUN_BY_HAND);
    }
    let flags = RecordFlags { verbose: args.verbose, quiet: args.quiet, ..RecordFlags::default() };
    let (name, command, environment, settings) = Default::default();
    let session = Session { mode: Mode::Join, name, command, environment, settings };
    let mut audit = Audit::open(&flags, session, None)?;
    audit.conceal(&args.ticket);

    let ending = block_on(drive(Wiring {
        role: Role::Join,
        policy: Policy { pins, allow_sampling: args.allow_sampling, ..Policy::default() },
        clients: Clients::Local(stdio()?),
        servers: &mut dialer,
        observer: &mut audit,
        signals: &mut Signals::catch()?,
        operator: None,
        refusals: None,
        pin_store,
    }));
    audit.finish();
    Ok(if matches!(ending, Ending::ServerGone(_)) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
