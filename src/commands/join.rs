//! `mcpwire join`: be someone else's server, on stdio.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use mcpwire_engine::rules::{Grant, Principal, Rules};
use mcpwire_engine::{Event, ExitReason, Settings};
use mcpwire_runtime_smol::{Signals, Wiring, block_on, drive};
use mcpwire_transports::Dialer;

use crate::audit::RecordFlags;
use crate::audit::{Audit, Mode, Session};
use crate::config::Storage;
use crate::config::listen::ListenFlags;
use crate::config::network::GuestFlags;
use crate::config::pin_file::{PinFile, PinFlags};

const RUN_BY_HAND: &str = "\
`mcpwire join` is an MCP server for your client to start: it now waits for JSON-RPC on stdin. Ctrl+C ends it.
  To add this share to a client:  mcpwire install TICKET --client NAME
  To try it here:                 mcpwire tools TICKET";

/// Connect an MCP client to a shared server. The client runs this command, or uses the URL of --listen
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  In a client's config, which `mcpwire install TICKET --client NAME` writes for you:
  {"mcpServers": {"shared-files": {"command": "mcpwire", "args": ["join", "wire://TICKET"]}}}

  mcpwire join wire://TICKET --pin ~/pins/shared-files.json
  mcpwire join wire://TICKET --listen 8080"#)]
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

    #[command(flatten)]
    pub listen: ListenFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut dialer = Dialer::new(crate::parse_ticket(&args.ticket)?, args.network.resolve()?);
    let pin_file = args.pins.file();
    let rules = Rules { pins: pin_file.as_ref().map(PinFile::load).transpose()?, ..Rules::default() };
    if io::stdin().is_terminal() && !args.listen.is_on() {
        crate::say(RUN_BY_HAND);
    }
    let flags = RecordFlags { verbose: args.verbose, quiet: args.quiet, ..RecordFlags::default() };
    let (name, command, environment, settings) = Default::default();
    let session = Session { mode: Mode::Join, name, command, environment, settings };
    let mut audit = Audit::open(&flags, session, None)?;
    audit.secrets().conceal(&args.ticket);

    let mut settings = Settings { allow_sampling: args.allow_sampling, ..Settings::join() };
    let (bound, mut signals) = (args.listen.bind(&mut settings)?, Signals::catch()?);
    let reason = block_on(bound.serve(async |listener| {
        drive(Wiring {
            settings,
            setup: vec![Event::Grant(Principal::default(), Grant::new("", rules))],
            listener,
            servers: &mut dialer,
            sink: &mut audit,
            store: &mut Storage::for_pins(pin_file),
            signals: &mut signals,
            operator: None,
        })
        .await
    }))?;
    audit.finish();
    Ok(match reason {
        ExitReason::SaveFailed(cause) => crate::report(anyhow::anyhow!(cause)),
        ExitReason::ServerGone(_) => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}
