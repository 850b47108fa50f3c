//! Requests to URLs that a server chose, which must not become a way into the user's own network.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use mcpwire_sandbox::is_public;
use mcpwire_transports::timer::within;
use mcpwire_transports::{ConnectError, Connector};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

use super::OauthError;
use crate::address::is_loopback;
use crate::agent::{Agent, Request, SendError};
use crate::{JSON, excerpt};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY: usize = 1 << 20;

/// How near to the user a server may send us: no nearer than it is itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reach {
    Public,
    Private,
    Loopback,
}

impl Reach {
    /// That of the server at `url`, which is `https://` unless it is on this machine.
    pub async fn of(url: &Url, connector: &Connector) -> Self {
        match url.host() {
            _ if is_loopback(url) => Self::Loopback,
            Some(Host::Domain(name)) => {
                Self::of_name(connector, name, url.port_or_known_default().unwrap_or_default(), true).await
            }
            Some(Host::Ipv4(address)) => Self::at(address.into()),
            Some(Host::Ipv6(address)) => Self::at(address.into()),
            None => Self::Public,
        }
    }

    /// A name's owner can make it resolve to anything for one lookup, so only an address at which the server shows
    /// its certificate counts. A server that is reached through a proxy is public.
    async fn of_name(connector: &Connector, name: &str, port: u16, secure: bool) -> Self {
        let mut peer = None;
        let connecting = Box::pin(connector.connect_pinned(name, port, secure, &mut peer));
        let is_proven = matches!(within(REQUEST_TIMEOUT, connecting).await, Some(Ok(_)));
        peer.filter(|_| is_proven).map_or(Self::Public, |peer| Self::at(peer.ip()))
    }

    fn at(address: IpAddr) -> Self {
        match address.to_canonical() {
            address if address.is_loopback() => Self::Loopback,
            address if is_public(address) => Self::Public,
            _ => Self::Private,
        }
    }

    fn allows(self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        // Cloud machines hand out their own credentials at a link-local address.
        let is_link_local = match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        match self {
            _ if is_link_local || address.is_unspecified() => false,
            Self::Public => is_public(address),
            Self::Private => !address.is_loopback(),
            Self::Loopback => true,
        }
    }

    /// Judges a URL by its text. What its name resolves to is judged when it is dialled.
    pub fn check(self, url: &Url) -> Result<(), OauthError> {
        let is_allowed = match url.host() {
            Some(Host::Ipv4(address)) => self.allows(address.into()),
            Some(Host::Ipv6(address)) => self.allows(address.into()),
            _ => self == Self::Loopback || !is_loopback(url),
        };
        match crate::address::is_confidential(url) {
            false => Err(OauthError::PlainText(shown(url))),
            true if !is_allowed => Err(OauthError::Private(shown(url))),
            true => Ok(()),
        }
    }
}

pub(super) struct Network {
    agent: Agent,
    pub reach: Reach,
}

pub(super) struct Answer {
    pub status: StatusCode,
    url: String,
    body: Vec<u8>,
}

impl Network {
    pub fn new(connector: &Connector, reach: Reach) -> Self {
        Self { agent: Agent::new(connector.confined(move |address| reach.allows(address.ip()))), reach }
    }

    pub async fn get(&self, url: &Url, headers: HeaderMap) -> Result<Answer, OauthError> {
        self.send(Method::GET, url, headers, Bytes::new()).await
    }

    pub async fn post(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        content_type: &'static str,
        body: String,
    ) -> Result<Answer, OauthError> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        self.send(Method::POST, url, headers, body.into()).await
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Answer, OauthError> {
        self.reach.check(url)?;
        headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        let request =
            Request { is_repeatable: method == Method::GET, method, url: url.clone(), headers, body };
        let asking = async {
            let response = self.agent.send(&request).await?;
            Ok(Answer {
                status: response.status(),
                url: shown(url),
                body: response.into_body().read(MAX_BODY).await?,
            })
        };
        within(REQUEST_TIMEOUT, asking).await.ok_or_else(|| OauthError::Timeout(shown(url)))?.map_err(
            |cause| match cause {
                SendError::Connect(ConnectError::Unreachable(cause))
                    if cause.kind() == std::io::ErrorKind::AddrNotAvailable =>
                {
                    OauthError::Private(shown(url))
                }
                cause => OauthError::Send { url: shown(url), cause },
            },
        )
    }
}

impl Answer {
    /// The body of a success, or OAuth's error. GitHub sends the latter with status 200.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, OauthError> {
        let mut value: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        // Many servers write a member that they have no value for as null or as an empty string.
        if let Some(members) = value.as_object_mut() {
            members.retain(|_, member| {
                !member.is_null() && !member.as_str().is_some_and(|it| it.trim().is_empty())
            });
        }
        let text = |key: &str| value[key].as_str().map(|text| excerpt(text.as_bytes()));
        let unexpected = |what: String| OauthError::Unexpected { url: self.url.clone(), what };
        match text("error") {
            Some(code) if !self.status.is_server_error() => {
                Err(OauthError::Refused { code, description: text("error_description").unwrap_or_default() })
            }
            _ if self.status.is_server_error() || matches!(self.status.as_u16(), 408 | 429) => {
                Err(OauthError::Unavailable { url: self.url.clone(), status: self.status })
            }
            _ if !self.status.is_success() => Err(unexpected(self.status.to_string())),
            // The parser's own error could quote a token.
            _ => serde_json::from_value(value)
                .map_err(|_| unexpected("with a body that is not an OAuth response".into())),
        }
    }
}

/// `url` without its query, which may hold a secret.
pub(super) fn shown(url: &Url) -> String {
    url[..Position::AfterPath].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_near_only_if_the_server_has_proved_itself_at_that_address() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        // It hangs up on both connections, so it shows no certificate.
        let server = std::thread::spawn(move || listener.incoming().take(2).for_each(drop));
        mcpwire_runtime_smol::block_on(async {
            for (needs_proof, reach) in [(true, Reach::Public), (false, Reach::Loopback)] {
                assert_eq!(
                    Reach::of_name(&Connector::default(), "localhost", port, needs_proof).await,
                    reach
                );
            }
        });
        server.join().unwrap();
    }

    #[test]
    fn a_server_cannot_send_us_nearer_than_it_is_itself() {
        let nearest_refusing = |url: &str| {
            let reaches = [Reach::Loopback, Reach::Private, Reach::Public];
            reaches.into_iter().find(|reach| reach.check(&url.parse().unwrap()).is_err())
        };
        assert_eq!(nearest_refusing("https://id.example/token"), None);
        assert_eq!(nearest_refusing("https://10.0.0.1/"), Some(Reach::Public));
        for url in ["http://localhost:1/", "https://127.0.0.1/", "https://[::ffff:127.0.0.1]/"] {
            assert_eq!(nearest_refusing(url), Some(Reach::Private), "{url}");
        }
        for url in ["https://169.254.0.1/", "http://id.example/", "file:///etc/passwd", "javascript:alert(1)"]
        {
            assert_eq!(nearest_refusing(url), Some(Reach::Loopback), "{url}");
        }
    }
}
