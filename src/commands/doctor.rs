//! `mcpwire doctor`.

use std::io::Write;
use std::net::IpAddr;
use std::process::ExitCode;

use anstyle::AnsiColor;
use mcpwire_runtime_smol::block_on;
use mcpwire_transports::{Bootstrap, DhtCheck, HostConfig, Mapping, Nat, Netcheck, netcheck};

use crate::config::network::HostFlags;
use crate::config::sandbox;
use crate::proxy::ProxyFlags;
use crate::text::visible;

const EXAMPLES: &str = "\
Examples:
  mcpwire doctor
  mcpwire doctor --bootstrap node.example:6881 --relay node.example:6881
  mcpwire doctor --bootstrap none                 Check only this machine";

/// Check the network and the sandbox
///
/// Publishes a test address record in the DHT, looks it up, sends itself a hole-punching request, and tries the
/// router and the relay, as `share` would with the same flags. It shares nothing. Exits with status 1 if the DHT or
/// the relay fails.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The nodes of a private DHT, as HOST:PORT,…, or `none` [default: the public DHT]
    #[arg(long, value_name = "LIST", env = "MCPWIRE_BOOTSTRAP")]
    bootstrap: Option<String>,

    /// A relay to try, as HOST:PORT or a wss:// URL
    #[arg(long, value_name = "ADDRESS", env = "MCPWIRE_RELAY")]
    relay: Option<String>,

    /// The relay's token, if it requires one
    #[arg(long, value_name = "TOKEN", env = "MCPWIRE_RELAY_TOKEN", hide_env_values = true)]
    relay_token: Option<String>,

    /// Look for a UPnP router, even if the public DHT is not used
    #[arg(long, overrides_with = "no_port_map")]
    port_map: bool,

    /// Do not look for a UPnP router
    #[arg(long)]
    no_port_map: bool,

    #[command(flatten)]
    proxy: ProxyFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Good,
    Unused,
    Limited,
    Failed,
}

type Finding = (Verdict, String);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { bootstrap, relay, relay_token, port_map, no_port_map, proxy } = args;
    let config =
        HostFlags { bootstrap, relay, relay_token, port_map, no_port_map, proxy, ..HostFlags::default() }
            .resolve()?;
    let netcheck = block_on(netcheck(&config));
    let mut findings = vec![
        ("Addresses", addresses(&netcheck)),
        ("DHT", dht(&netcheck, &config)),
        ("Rendezvous", rendezvous(&netcheck)),
        ("NAT", nat(&netcheck)),
        ("Port mapping", router(&netcheck)),
        ("Relay", self::relay(&netcheck, &config)),
    ];
    let sandboxes = sandbox::diagnose().into_iter();
    findings.extend(
        sandboxes
            .map(|(works, text)| ("Sandbox", (if works { Verdict::Good } else { Verdict::Limited }, text))),
    );

    let mut out = anstream::stdout().lock();
    for (subject, (verdict, text)) in &findings {
        let (word, colour) = match verdict {
            Verdict::Good => ("ok", AnsiColor::Green),
            Verdict::Unused => ("-", AnsiColor::BrightBlack),
            Verdict::Limited => ("warn", AnsiColor::Yellow),
            Verdict::Failed => ("FAIL", AnsiColor::Red),
        };
        let (style, text) = (colour.on_default(), text.replace('\n', " "));
        let _ = writeln!(out, "{style}{word:<4}{style:#}  {subject:<12}  {}", visible(&text));
    }
    let failed = findings.iter().any(|(_, (verdict, _))| *verdict == Verdict::Failed);
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn addresses(netcheck: &Netcheck) -> Finding {
    if netcheck.interfaces.is_empty() {
        return (Verdict::Limited, "only loopback: no other machine can be reached".into());
    }
    (Verdict::Good, Vec::from_iter(netcheck.interfaces.iter().map(IpAddr::to_string)).join(", "))
}

fn dht(netcheck: &Netcheck, config: &HostConfig) -> Finding {
    let kind = if config.bootstrap == Bootstrap::Public { "public" } else { "private" };
    let cure = "check --bootstrap; if UDP is blocked, use a --relay";
    match &netcheck.dht {
        None => (Verdict::Unused, "turned off: guests need --peer-address or --relay".into()),
        Some(Err(cause)) => (Verdict::Failed, format!("the {kind} DHT is out of reach ({cause}): {cure}")),
        Some(Ok(DhtCheck { stored_on, is_found, .. })) => {
            let plural = if *stored_on == 1 { "" } else { "s" };
            let stored = format!("{stored_on} node{plural} of the {kind} DHT took a test record");
            match is_found {
                true => (Verdict::Good, format!("{stored}, and a fresh search found it")),
                false => (Verdict::Failed, format!("{stored}, but a fresh search did not find it: {cure}")),
            }
        }
    }
}

fn rendezvous(netcheck: &Netcheck) -> Finding {
    match &netcheck.dht {
        Some(Ok(DhtCheck { is_request_read: true, .. })) => (
            Verdict::Good,
            "a test punch request came back through the DHT (hole punching itself needs a peer, and was not tried)"
                .into(),
        ),
        Some(Ok(DhtCheck { is_found: true, .. })) => (
            Verdict::Failed,
            "a punch request did not come back through the DHT: behind a NAT, share with a --relay".into(),
        ),
        _ => (Verdict::Unused, "not tried: it needs an address record in the DHT".into()),
    }
}

fn mapping(netcheck: &Netcheck) -> Option<Mapping> {
    netcheck.dht.as_ref()?.as_ref().ok()?.mapping
}

fn nat(netcheck: &Netcheck) -> Finding {
    let Some(Mapping { address, nat }) = mapping(netcheck) else {
        return (
            Verdict::Unused,
            "not measured: it needs DHT nodes on other machines that agree on your address".into(),
        );
    };
    let ip = IpAddr::from(*address.ip());
    match nat {
        Nat::Stable if netcheck.interfaces.contains(&ip) => (
            Verdict::Good,
            format!("none: {ip} is this machine's own address (a firewall would not show here)"),
        ),
        Nat::Stable => (
            Verdict::Good,
            format!("stable ports at {ip}: good for hole punching, unless a firewall at either end stops it"),
        ),
        Nat::Random => (
            Verdict::Limited,
            format!(
                "random ports at {ip}: hole punching is slower, and a peer with the same kind needs a --relay"
            ),
        ),
        Nat::Unknown => (
            Verdict::Limited,
            format!("at {ip}, perhaps with random ports: a second DHT node is needed to tell"),
        ),
    }
}

fn router(netcheck: &Netcheck) -> Finding {
    let public = mapping(netcheck).map(|mapping| IpAddr::from(*mapping.address.ip()));
    match netcheck.router {
        None => (Verdict::Unused, "off (--port-map turns it on)".into()),
        Some(None) => (
            Verdict::Limited,
            "no UPnP router answered: behind a NAT, guests take a few seconds longer".into(),
        ),
        Some(Some(ip)) if netcheck.router_is_behind_nat() || public.is_some_and(|public| public != ip) => {
            (Verdict::Limited, format!("a UPnP router at {ip} answered, but there is another NAT beyond it"))
        }
        Some(Some(ip)) => {
            (Verdict::Good, format!("a UPnP router at {ip} answered: `share` will ask it for a port"))
        }
    }
}

fn relay(netcheck: &Netcheck, config: &HostConfig) -> Finding {
    match config.relay.as_ref().zip(netcheck.relay.as_ref()) {
        None => (
            Verdict::Unused,
            "none named (--relay): needed only between two random NATs, or without UDP".into(),
        ),
        Some((name, Ok(time))) => {
            (Verdict::Good, format!("{name} accepted a test registration in {} ms", time.as_millis()))
        }
        Some((name, Err(cause))) => (Verdict::Failed, format!("{name}: {cause}")),
    }
}
