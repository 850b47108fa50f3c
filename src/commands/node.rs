//! `mcpwire node`.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;

use anyhow::Context;
use mcpwire_runtime_smol::{Signals, block_on};
use mcpwire_transports::{Bootstrap, Node, NodeConfig, RelayAddress, RelayConfig};

use crate::UsageError;
use crate::config::network;

const EXAMPLES: &str = "\
Examples:
  mcpwire node --listen 0.0.0.0:6881                  A private DHT, for --bootstrap HOST:6881
  mcpwire node --listen 0.0.0.0:6881 --relay          Also a relay, for --relay HOST:6881
  mcpwire node --listen 0.0.0.0:6881 --bootstrap first.example:6881    A second node of that DHT";

/// Run a private DHT node, and a relay
///
/// Prints the address that it bound, and serves until it is stopped. It keeps nothing on disk, and sees
/// neither tickets nor plaintext.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to listen: UDP for the DHT, TCP for the relay. Port 0 picks a free one
    #[arg(long, value_name = "IP:PORT")]
    listen: SocketAddr,

    /// Other nodes of the private DHT to join, as HOST:PORT,… [default: none]
    #[arg(long, value_name = "LIST", env = "MCPWIRE_BOOTSTRAP")]
    bootstrap: Option<String>,

    /// Relay between hosts and guests that have no direct path
    #[arg(long)]
    relay: bool,

    /// Relay only for hosts that know this token
    #[arg(long, value_name = "TOKEN", env = "MCPWIRE_RELAY_TOKEN", hide_env_values = true)]
    relay_token: Option<String>,

    /// Relay only for hosts that dial this name or IP address (repeatable) [default: any]
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = relay_name, requires = "relay")]
    relay_name: Vec<String>,

    /// A web server in front of the relay, whose X-Forwarded-For header is trusted (repeatable)
    #[arg(long, value_name = "IP", value_delimiter = ',', requires = "relay")]
    trusted_proxy: Vec<IpAddr>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut config = NodeConfig::new(args.listen);
    if let Bootstrap::Private { nodes, .. } = network::bootstrap(&args.bootstrap)? {
        config.bootstrap = nodes;
    }
    let token = args.relay_token.map(|token| token.trim().to_owned());
    if token.as_deref() == Some("") {
        return Err(
            UsageError("--relay-token is empty: give one, or leave it out for an open relay".into()).into()
        );
    }
    let serves_dht = config.dht_ip().is_some();
    if !serves_dht && !args.relay {
        return Err(UsageError(
            "the DHT needs an IPv4 address to --listen on; only --relay works on IPv6".into(),
        )
        .into());
    }
    let audience = if token.is_some() { "hosts with the token" } else { "any host" };
    config.relay = args.relay.then_some(RelayConfig {
        token,
        names: args.relay_name,
        trusted_proxies: args.trusted_proxy,
    });

    let mut signals = Signals::catch()?;
    allow_many_connections();
    let node = Node::start(config).with_context(|| {
        format!("cannot listen on {} (is it this machine's address, and the port free?)", args.listen)
    })?;
    let address = node.address();
    let _ = writeln!(std::io::stdout(), "{address}");
    let public =
        if address.ip().is_unspecified() { format!("HOST:{}", address.port()) } else { address.to_string() };
    if serves_dht {
        let _ = writeln!(std::io::stderr(), "DHT node on UDP: share and join with --bootstrap {public}");
    }
    if args.relay {
        let _ = writeln!(
            std::io::stderr(),
            "Relay on TCP and WebSocket, for {audience}: share with --relay {public}"
        );
    }
    block_on(signals.exit_reason());
    Ok(ExitCode::SUCCESS)
}

/// Takes the host out of whichever form hosts are given.
fn relay_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let forms = [text.to_owned(), format!("{text}:1"), format!("[{text}]:1")];
    let address = forms.iter().find_map(|form| form.parse::<RelayAddress>().ok());
    address
        .map(|address| address.host().into())
        .ok_or("expected a name such as relay.example, or an IP address")
}

/// A full relay has about twice the descriptors that a process is given at first.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(u64::MAX).min(4096);
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: current.map(|limit| limit.max(wanted)), maximum });
    }
}
