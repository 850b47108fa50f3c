//! The network flags of hosts and guests, and the checked settings that they come to.

use std::net::{IpAddr, SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use mcpwire_transports::{Bootstrap, DialConfig, Host, HostConfig, Identity, RelayAddress, Transport};

use super::device_file::DeviceFile;
use crate::UsageError;
pub(super) use crate::proxy::HEADING;
use crate::proxy::ProxyFlags;
use crate::values::{duration, given, mistake};

const MAX_RESUME_WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);
/// A printed client config names no more of the host's addresses than this.
const MAX_PEER_ADDRESSES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TransportName {
    /// Encrypted UDP, found through the DHT
    Quic,
    /// Encrypted TCP, to a known address
    Tcp,
}

/// How a share listens and is found.
#[derive(Clone, Default, clap::Args)]
pub struct HostFlags {
    /// The port to listen on [default: any free one]
    #[arg(long, help_heading = HEADING)]
    pub port: Option<u16>,

    /// The one address to listen on [default: all]
    #[arg(long, value_name = "IP", help_heading = HEADING)]
    pub bind: Option<String>,

    /// The protocol that guests connect with [default: quic]
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    pub transport: Option<TransportName>,

    /// The nodes of a private DHT, as HOST:PORT,…, or `none` [default: the public DHT]
    #[arg(long, value_name = "LIST", env = "MCPWIRE_BOOTSTRAP", help_heading = HEADING)]
    pub bootstrap: Option<String>,

    /// A relay (`mcpwire node --relay`) for guests with no direct path, as HOST:PORT or a wss:// URL
    #[arg(long, value_name = "ADDRESS", env = "MCPWIRE_RELAY", help_heading = HEADING)]
    pub relay: Option<String>,

    /// The relay's token, if it requires one
    #[arg(long, value_name = "TOKEN", env = "MCPWIRE_RELAY_TOKEN", hide_env_values = true, help_heading = HEADING)]
    pub relay_token: Option<String>,

    /// Keep the key in this file, made if missing, so that the ticket survives restarts
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub identity: Option<PathBuf>,

    /// Ask the router to forward a port (UPnP), even if the public DHT is not used
    #[arg(long, overrides_with = "no_port_map", help_heading = HEADING)]
    pub port_map: bool,

    /// Never ask the router for a port
    #[arg(long, help_heading = HEADING)]
    pub no_port_map: bool,

    /// How long to keep a guest's server running after its connection drops [default: 5m]
    #[arg(long, value_name = "TIME", help_heading = HEADING)]
    pub resume_window: Option<String>,

    #[command(flatten)]
    pub proxy: ProxyFlags,
}

/// How a guest finds its host.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct GuestFlags {
    /// The server to use. Needed only if the ticket offers several
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,

    /// The protocol that the host uses [default: quic]
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    pub transport: Option<TransportName>,

    /// The nodes of a private DHT, as HOST:PORT,…, or `none` [default: the public DHT]
    #[arg(long, value_name = "LIST", env = "MCPWIRE_BOOTSTRAP", help_heading = HEADING)]
    pub bootstrap: Option<String>,

    /// The host's relay. Needed only if the DHT cannot be used
    #[arg(long, value_name = "ADDRESS", env = "MCPWIRE_RELAY", help_heading = HEADING)]
    pub relay: Option<String>,

    /// An address of the host to try, besides those found in the DHT (repeatable)
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', help_heading = HEADING)]
    pub peer_address: Vec<String>,

    #[command(flatten)]
    pub proxy: ProxyFlags,
}

impl HostFlags {
    /// Whether the ticket outlives this run.
    pub fn is_persistent(&self) -> bool {
        self.identity.is_some()
    }

    /// The checked settings, with a new identity. `share` replaces that with the one in `--identity`.
    pub fn resolve(&self) -> anyhow::Result<HostConfig> {
        let mut config =
            HostConfig::new(Identity::generate(), transport(self.transport), bootstrap(&self.bootstrap)?);
        config.may_return = self.is_persistent();
        config.cache = super::cache::open();
        config.port = self.port.unwrap_or(0);
        config.bind = given(&self.bind).map(bind_address).transpose()?;
        config.relay = relay(&self.relay)?;
        config.connector = self.proxy.resolve()?;
        config.relay_token = given(&self.relay_token).map(Into::into);
        let public = config.bootstrap == Bootstrap::Public && self.transport != Some(TransportName::Tcp);
        config.port_map = !self.no_port_map && (self.port_map || public);
        if let Some(window) = given(&self.resume_window) {
            config.resume_window =
                duration(window).filter(|window| *window <= MAX_RESUME_WINDOW).ok_or_else(|| {
                    mistake("--resume-window", window, "expected a time of up to 7 days, such as 30s or 5m")
                })?;
        }
        Ok(config)
    }

    /// What a guest must pass besides the ticket. Clients strip the environment, so all of it is spelled out.
    pub fn guest_arguments(&self, host: &Host) -> Vec<String> {
        let addresses = if host.guests_need_address() { host.addresses() } else { Vec::new() };
        self.guest_arguments_for(
            addresses.iter().take(MAX_PEER_ADDRESSES).map(SocketAddr::to_string).collect(),
        )
    }

    /// The same for a share that is not running, and whose last run, if it had one, gave `earlier`.
    pub fn guest_arguments_ahead(&self, earlier: Option<Vec<String>>) -> Result<Vec<String>, UsageError> {
        let ip = given(&self.bind).map(bind_address).transpose()?.filter(|ip| !ip.is_unspecified());
        let earlier = earlier.unwrap_or_default();
        let earlier =
            earlier.windows(2).filter(|pair| pair[0] == "--peer-address").map(|pair| pair[1].clone());
        let is_local = ip.is_some_and(|ip| ip.is_loopback());
        Ok(self.guest_arguments_for(match ip.zip(self.port.filter(|&port| port != 0)) {
            _ if self.uses_dht() && !is_local => Vec::new(),
            Some(address) => vec![SocketAddr::from(address).to_string()],
            None => earlier.collect(),
        }))
    }

    pub fn uses_dht(&self) -> bool {
        let has_none = given(&self.bootstrap).is_some_and(|list| list.eq_ignore_ascii_case("none"));
        !has_none && self.transport != Some(TransportName::Tcp)
    }

    fn guest_arguments_for(&self, peer_address: Vec<String>) -> Vec<String> {
        // The record names the relay, but a guest that needs one may have no UDP to read the record with.
        let (transport, bootstrap, relay) = (self.transport, self.bootstrap.clone(), self.relay.clone());
        GuestFlags { transport, bootstrap, relay, peer_address, ..GuestFlags::default() }.arguments()
    }
}

impl GuestFlags {
    pub fn resolve(&self) -> anyhow::Result<DialConfig> {
        let mut config = DialConfig::new(transport(self.transport), bootstrap(&self.bootstrap)?);
        config.relay = relay(&self.relay)?;
        config.connector = self.proxy.resolve()?;
        config.server = given(&self.server).map(Into::into);
        config.device = Some(Arc::new(DeviceFile));
        for address in &self.peer_address {
            config.peer_addresses.extend(resolve("--peer-address", address)?);
        }
        if config.bootstrap != Bootstrap::None && self.transport != Some(TransportName::Tcp) {
            config.cache = super::cache::open();
        } else if config.peer_addresses.is_empty() && config.relay.is_none() {
            let cure = "with no DHT the host cannot be looked up: pass the --peer-address or --relay that it printed";
            return Err(UsageError(cure.into()).into());
        }
        Ok(config)
    }

    /// The same settings as arguments, those from the environment included.
    pub fn arguments(&self) -> Vec<String> {
        let tcp = self.transport == Some(TransportName::Tcp);
        let settings = [
            ("--server", given(&self.server)),
            ("--transport", tcp.then_some("tcp")),
            ("--bootstrap", given(&self.bootstrap).filter(|_| !tcp)),
            ("--relay", given(&self.relay)),
        ];
        let addresses = self.peer_address.iter().map(|address| ("--peer-address", Some(address.trim())));
        let present = settings.into_iter().chain(addresses).filter_map(|(flag, value)| Some([flag, value?]));
        present.flatten().map(String::from).collect()
    }
}

fn transport(name: Option<TransportName>) -> Transport {
    if name == Some(TransportName::Tcp) { Transport::Tcp } else { Transport::Quic }
}

pub fn bootstrap(list: &Option<String>) -> Result<Bootstrap, UsageError> {
    // An empty list, as `--bootstrap "$UNSET"` leaves, is a mistake: whoever wrote it wanted a private DHT.
    let Some(list) = list.as_deref().map(str::trim) else { return Ok(Bootstrap::Public) };
    if list.eq_ignore_ascii_case("none") {
        return Ok(Bootstrap::None);
    }
    let (mut nodes, mut names) = (Vec::<SocketAddrV4>::new(), Vec::new());
    for node in list.split([',', ' ', '\t', '\r', '\n']).filter(|node| !node.is_empty()) {
        names.extend(node.parse::<SocketAddr>().is_err().then(|| node.to_owned()));
        let known = nodes.len();
        nodes.extend(resolve("--bootstrap", node)?.into_iter().filter_map(|address| match address {
            SocketAddr::V4(address) => Some(address),
            SocketAddr::V6(_) => None,
        }));
        if nodes.len() == known {
            return Err(mistake("--bootstrap", node, "the DHT needs an IPv4 address"));
        }
    }
    if nodes.is_empty() {
        let cure =
            "expected HOST:PORT,… or none; for the public DHT, leave it out and unset MCPWIRE_BOOTSTRAP";
        return Err(mistake("--bootstrap", list, cure));
    }
    Ok(Bootstrap::Private { nodes, names })
}

/// A relay's name is looked up at each use, since its address may change and we may be offline now.
fn relay(name: &Option<String>) -> Result<Option<String>, UsageError> {
    let parse =
        |name| RelayAddress::from_str(name).map_err(|error| mistake("--relay", name, &error.to_string()));
    Ok(given(name).map(parse).transpose()?.map(|address| address.to_string()))
}

fn resolve(flag: &str, text: &str) -> Result<Vec<SocketAddr>, UsageError> {
    let text = text.trim();
    check_form(flag, text)?;
    let addresses =
        text.to_socket_addrs().map_err(|error| mistake(flag, text, &format!("{error}: check the name")))?;
    let addresses: Vec<_> = addresses.collect();
    if addresses.iter().any(|address| address.ip().is_unspecified()) {
        return Err(mistake(
            flag,
            text,
            "that address is for listening only: give one of the host's real addresses",
        ));
    }
    Ok(addresses)
}

fn check_form(flag: &str, text: &str) -> Result<(), UsageError> {
    let is_name = |host: &str| {
        !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    let port = match text.parse::<SocketAddr>() {
        Ok(address) => Some(address.port()),
        Err(_) => {
            text.rsplit_once(':').filter(|(host, _)| is_name(host)).and_then(|(_, port)| port.parse().ok())
        }
    };
    match port {
        Some(1..) if text.len() <= 255 => Ok(()),
        _ => Err(mistake(flag, text, "expected HOST:PORT, such as 192.0.2.7:4000 or [2001:db8::7]:4000")),
    }
}

fn bind_address(text: &str) -> Result<IpAddr, UsageError> {
    let ip = if text.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { text.trim_matches(['[', ']']) };
    ip.parse().map_err(|_| mistake("--bind", text, "expected an IP address alone; the port goes in --port"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::from_text;

    fn host(settings: &str) -> HostFlags {
        from_text(settings, &[]).host
    }

    #[test]
    fn the_router_is_asked_only_on_the_public_network_or_when_told_to() {
        let asks = |settings| host(settings).resolve().unwrap().port_map;
        assert!(asks("") && asks("transport = 'tcp'\nport-map = true"));
        for private in
            ["transport = 'TCP'", "bootstrap = 'none'", "bootstrap = ['10.0.0.1:1']", "no-port-map = true"]
        {
            assert!(!asks(private), "{private}");
        }
    }

    #[test]
    fn flags_override_a_file_but_an_empty_variable_does_not() {
        let file = "port = 1\nport-map = true\nbootstrap = ' 127.0.0.1:1, 127.0.0.1:2,'";
        let config = from_text(file, &["--port=2", "--no-port-map", "--bootstrap="]).host.resolve().unwrap();
        assert_eq!((config.port, config.port_map), (2, false));
        assert_eq!(
            config.bootstrap,
            Bootstrap::private(vec!["127.0.0.1:1".parse().unwrap(), "127.0.0.1:2".parse().unwrap()])
        );
    }

    #[test]
    fn a_mistake_names_its_flag_and_never_falls_back_to_the_public_network() {
        let mistakes = [
            ("bootstrap", "10.0.0.1"),
            ("bootstrap", ","),
            ("bootstrap", ""),
            ("bootstrap", "[::1]:4000"),
            ("bootstrap", "0.0.0.0:4000"),
            ("relay", "tcp://relay:1"),
            ("relay", "relay:0"),
            ("bind", "127.0.0.1:80"),
            ("resume-window", "soon"),
            ("resume-window", "100years"),
        ];
        for (flag, value) in mistakes {
            let error = host(&format!("{flag} = '{value}'")).resolve().err().unwrap();
            assert!(
                error.is::<UsageError>() && error.to_string().starts_with(&format!("--{flag} {value}:")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_policy_file_sets_the_proxy_and_a_mistake_in_it_shows_no_password() {
        let flags =
            host("proxy = 'socks5://ann:secret@proxy.example'\nno-proxy = ['a.example', 'b.example']");
        assert_eq!(flags.proxy.no_proxy, ["a.example", "b.example"]);
        let error = flags.resolve().err().unwrap().to_string();
        assert!(error.starts_with("--proxy: expected") && !error.contains("secret"), "{error}");
    }

    #[test]
    fn the_resume_window_is_read_like_any_other_duration() {
        for (text, seconds) in [("30M", 1800), ("90", 90), ("0s", 0)] {
            let config = host(&format!("resume-window = '{text}'")).resolve().unwrap();
            assert_eq!(config.resume_window.as_secs(), seconds, "{text}");
        }
    }

    #[test]
    fn a_guest_with_no_dht_needs_an_address() {
        let mut guest = GuestFlags { transport: Some(TransportName::Tcp), ..GuestFlags::default() };
        assert!(guest.resolve().unwrap_err().is::<UsageError>());
        guest.peer_address.push("127.0.0.1:9".into());
        assert_eq!(guest.resolve().unwrap().peer_addresses, ["127.0.0.1:9".parse().unwrap()]);
        assert_eq!(guest.arguments(), ["--transport", "tcp", "--peer-address", "127.0.0.1:9"]);
    }
}
