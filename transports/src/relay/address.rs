//! Where a relay is, as a user or a record writes it.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use crate::connector::{authority, is_loopback};

/// A record has one byte for the length.
const MAX_LENGTH: usize = 255;

/// `HOST:PORT` for plain TCP, or a `wss://` or `ws://` URL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RelayAddress {
    pub(super) scheme: Scheme,
    pub(super) host: String,
    pub(super) port: u16,
    path: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Tcp,
    Ws,
    Wss,
}

/// Some text is not a [`RelayAddress`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected HOST:PORT, or a URL such as wss://relay.example/mcpwire with no user, query or fragment")]
pub struct RelayAddressError;

impl RelayAddress {
    /// The name in lower case, or the IP address without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Whether the relay is on this machine, as far as the text shows.
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }

    /// Whether a guest may follow it from a record. Plain `ws://` would let a host aim an HTTP request at a
    /// device on the guest's network, while `wss://` gets no further than TLS without a trusted certificate.
    pub(crate) fn suits_a_record(&self) -> bool {
        self.scheme != Scheme::Ws
    }
}

impl Scheme {
    fn prefix(self) -> &'static str {
        match self {
            Self::Tcp => "",
            Self::Ws => "ws://",
            Self::Wss => "wss://",
        }
    }

    fn default_port(self) -> Option<u16> {
        match self {
            Self::Tcp => None,
            Self::Ws => Some(80),
            Self::Wss => Some(443),
        }
    }
}

impl FromStr for RelayAddress {
    type Err = RelayAddressError;

    fn from_str(text: &str) -> Result<Self, RelayAddressError> {
        let (scheme, rest) = match text.split_once("://") {
            None => (Scheme::Tcp, text),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("ws") => (Scheme::Ws, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("wss") => (Scheme::Wss, rest),
            Some(_) => return Err(RelayAddressError),
        };
        let (endpoint, path) =
            rest.split_at(rest.find('/').filter(|_| scheme != Scheme::Tcp).unwrap_or(rest.len()));
        let (host, port) = host_and_port(endpoint)
            .or_else(|| host_and_port(&format!("{endpoint}:{}", scheme.default_port()?)))
            .filter(|_| text.len() <= MAX_LENGTH && consists_of(path, b"/.-_~"))
            .ok_or(RelayAddressError)?;
        Ok(Self { scheme, host, port, path: path.into() })
    }
}

fn host_and_port(text: &str) -> Option<(String, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    let is_valid = text.parse::<SocketAddr>().is_ok() || (!host.is_empty() && consists_of(host, b".-_"));
    let port = port.parse().ok().filter(|port| is_valid && *port != 0)?;
    Some((host.trim_matches(['[', ']']).to_ascii_lowercase(), port))
}

/// The address is shown to users and sent in a request, so it holds nothing that could steer either.
fn consists_of(text: &str, punctuation: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

impl fmt::Display for RelayAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoint = authority(&self.host, self.port);
        let endpoint = match endpoint.rsplit_once(':') {
            Some((host, _)) if self.scheme.default_port() == Some(self.port) => host,
            _ => &endpoint,
        };
        write!(formatter, "{}{endpoint}{}", self.scheme.prefix(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_host_and_port() {
        for (text, host, port, shown) in [
            ("Node.example:6881", "node.example", 6881, "node.example:6881"),
            ("[2001:db8::7]:1", "2001:db8::7", 1, "[2001:db8::7]:1"),
            ("WSS://relay.example:443/A/b", "relay.example", 443, "wss://relay.example/A/b"),
            ("wss://[::1]", "::1", 443, "wss://[::1]"),
            ("ws://192.0.2.1/", "192.0.2.1", 80, "ws://192.0.2.1/"),
            ("wss://relay.example:8443", "relay.example", 8443, "wss://relay.example:8443"),
        ] {
            let address: RelayAddress = text.parse().unwrap();
            assert_eq!((address.host(), address.port, &*address.to_string()), (host, port, shown));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let long = format!("wss://a/{}", "b".repeat(250));
        let texts = "relay relay:0 relay:1/path ::1:1 https://relay wss:// wss://a:0 wss://a:70000 wss://ann@a wss://a/?b wss://a/\x1b";
        for text in texts.split(' ').chain(["", "wss://a/b c", &long]) {
            assert_eq!(text.parse::<RelayAddress>(), Err(RelayAddressError), "{text}");
        }
    }
}
