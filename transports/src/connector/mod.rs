//! Outgoing TCP connections as an office network wants them: through its proxy, and with TLS under its CAs.

mod proxy;
mod tls;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use smol::io::{AsyncRead, AsyncWrite};
use socket2::{SockRef, TcpKeepalive};

use crate::task::spawn;
use crate::timer::sleep;
use crate::transport::tcp;
pub use proxy::Proxy;
pub use tls::CaError;
use tls::Tls;

/// The lead that each of a name's addresses has over the next (RFC 8305).
const STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: u32 = 4;
/// A silent connection is probed after this long, so that routers remember it and a dead one is noticed.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A connection, whatever it runs through. It may buffer, so a write must be flushed.
pub trait ByteStream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> ByteStream for T {}

pub(crate) type Stream = Box<dyn ByteStream>;

/// Opens connections. The default goes direct and trusts the system's CAs. Clones share the loaded CAs.
#[derive(Clone, Default)]
pub struct Connector {
    proxy: Option<Arc<Proxy>>,
    tls: Arc<Tls>,
    filter: Option<Arc<Filter>>,
}

type Filter = dyn Fn(SocketAddr) -> bool + Send + Sync;

/// Why there is no connection. The text follows the name of what was dialled.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The name does not resolve, or no address answers.
    #[error("it cannot be reached ({0})")]
    Unreachable(io::Error),
    /// The proxy's URL is not one that we can use.
    #[error("the proxy is not an http:// or https:// URL: check --proxy and HTTPS_PROXY")]
    UnusableProxy,
    /// The proxy does not answer, or not in HTTP.
    #[error("the proxy {proxy} cannot be used ({cause}): check --proxy and HTTPS_PROXY")]
    ProxyUnreachable {
        /// Its host and port, without credentials.
        proxy: String,
        /// What went wrong.
        cause: io::Error,
    },
    /// The proxy answered, and opened no tunnel.
    #[error("the proxy {proxy} answered with status {status}: {}", proxy::cure(*status))]
    ProxyRefused {
        /// Its host and port, without credentials.
        proxy: String,
        /// The HTTP status.
        status: u16,
    },
    /// No trusted CA vouches for the server.
    #[error("its certificate is not from a trusted CA: if it has a private one, pass --ca-file")]
    UnknownIssuer,
    /// TLS failed in another way.
    #[error("TLS with it failed ({0})")]
    Tls(io::Error),
}

impl Connector {
    /// Goes through `proxy`, for all but the hosts that it exempts.
    pub fn with_proxy(self, proxy: Proxy) -> Self {
        Self { proxy: Some(Arc::new(proxy)), ..self }
    }

    /// Trusts the certificates in `pem` as well as the system's.
    pub fn with_cas(self, pem: &[u8]) -> Result<Self, CaError> {
        Ok(Self { tls: Arc::new(Tls::with_cas(pem)?), ..self })
    }

    /// Dials only the addresses that `allows`, whatever a name resolves to. It is for names that others chose.
    /// The proxy is the user's own choice, and is not subject to it. If no address is allowed, the error's kind is
    /// [`AddrNotAvailable`](io::ErrorKind::AddrNotAvailable).
    pub fn confined(&self, allows: impl Fn(SocketAddr) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(allows)), ..self.clone() }
    }

    /// Connects to `host`, a name or an IP address without brackets, and starts TLS if `secure`.
    ///
    /// It must run inside a [`scope`](crate::task::scope), and the caller sets the time limit.
    pub async fn connect(
        &self,
        host: &str,
        port: u16,
        secure: bool,
    ) -> Result<Box<dyn ByteStream>, ConnectError> {
        self.connect_pinned(host, port, secure, &mut None).await
    }

    /// A direct connection goes to `pin` if that is set, and sets it otherwise. Several connections then reach
    /// the same one of a name's machines.
    pub async fn connect_pinned(
        &self,
        host: &str,
        port: u16,
        secure: bool,
        pin: &mut Option<SocketAddr>,
    ) -> Result<Stream, ConnectError> {
        let route = self.proxy.as_ref().map(|proxy| proxy.route(host, port)).transpose()?.flatten();
        let stream = match route {
            Some(route) => route.tunnel(&self.tls).await?,
            None => {
                let stream = match *pin {
                    Some(address) => tcp::connect(address).await,
                    None => dial(host, port, self.filter.as_deref()).await,
                };
                let stream = stream.map_err(ConnectError::Unreachable)?;
                *pin = stream.get_ref().peer_addr().ok();
                Box::new(stream)
            }
        };
        if secure { self.tls.connect(host, stream).await } else { Ok(stream) }
    }
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Connector").field("proxy", &self.proxy).finish_non_exhaustive()
    }
}

/// Races the addresses of `host`.
async fn dial(host: &str, port: u16, filter: Option<&Filter>) -> io::Result<tcp::Stream> {
    let name = (host.to_owned(), port);
    let addresses = match host.parse() {
        Ok(ip) => vec![SocketAddr::new(ip, port)].into_iter(),
        Err(_) => smol::unblock(move || name.to_socket_addrs()).await?,
    };
    let addresses = addresses.filter(|address| filter.is_none_or(|allows| allows(*address)));
    let (sender, results) = smol::channel::unbounded();
    let attempt = move |(rank, address)| {
        let sender = sender.clone();
        spawn(async move {
            if rank > 0 {
                sleep(STAGGER * rank).await;
            }
            let _ = sender.try_send(tcp::connect(address).await);
        })
    };
    let _attempts: Vec<_> = (0..MAX_ADDRESSES).zip(addresses).map(attempt).collect();
    let mut outcome = Err(io::Error::new(
        io::ErrorKind::AddrNotAvailable,
        "it has no address that mcpwire is allowed to connect to",
    ));
    while outcome.is_err()
        && let Ok(next) = results.recv().await
    {
        outcome = next;
    }
    let stream = outcome?;
    SockRef::from(stream.get_ref())
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3))?;
    Ok(stream)
}

/// Whether `host` is this machine, as far as its text shows.
pub(crate) fn is_loopback(host: &str) -> bool {
    let name = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    host.parse().map_or(name.eq_ignore_ascii_case("localhost"), |ip: std::net::IpAddr| {
        ip.to_canonical().is_loopback()
    })
}

/// `host:port`, with brackets around an IPv6 address.
pub(crate) fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confined_connector_judges_what_a_name_resolves_to() {
        crate::task::block_on(async {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let port = listener.local_addr().unwrap().port();
            let confined = Connector::default().confined(|address| !address.ip().is_loopback());
            for host in ["localhost", "127.0.0.1"] {
                assert!(confined.connect(host, port, false).await.is_err());
                assert!(Connector::default().connect(host, port, false).await.is_ok());
            }
        });
    }
}
