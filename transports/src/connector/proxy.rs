//! Tunnels through an HTTP proxy, by CONNECT (RFC 9110, section 9.3.6).

use std::io;

use bytes::Bytes;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use smol::future::try_zip;
use smol::io::{AsyncReadExt, Cursor};
use smol_hyper::rt::FuturesIo;

use super::{ConnectError, Stream, Tls, authority, dial, is_loopback};
use crate::transport::memory::Duplex;

/// An HTTP proxy, and the hosts that are reached without it. This machine is always one of those.
#[derive(Debug)]
pub struct Proxy {
    /// `None` if the URL is of no use.
    matcher: Option<Matcher>,
    exemptions: Matcher,
}

/// One destination, and the proxy that leads to it.
pub(super) struct Route {
    proxy: Intercept,
    destination: String,
}

impl Proxy {
    /// `url` is written as in `HTTPS_PROXY`, and `exempt` as in `NO_PROXY`.
    ///
    /// A bad URL fails each connection that would need it, so that a variable which was meant for other
    /// programs stops nothing else. [`is_usable`](Self::is_usable) tells beforehand.
    pub fn new(url: &str, exempt: &str) -> Self {
        let matcher = Matcher::builder().https(url).build_lossy();
        let proxy = matcher.intercept(&Uri::from_static("https://any.example"));
        let is_http = proxy.is_some_and(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https")));
        // A matcher answers for its exemptions only if it has some proxy.
        let exemptions = Matcher::builder().https("any.example").no(exempt).build_lossy();
        Self { matcher: is_http.then_some(matcher), exemptions }
    }

    /// Whether the URL is that of an HTTP or HTTPS proxy.
    pub fn is_usable(&self) -> bool {
        self.matcher.is_some()
    }

    /// `None` means directly.
    pub(super) fn route(&self, host: &str, port: u16) -> Result<Option<Route>, ConnectError> {
        let destination = authority(host, port);
        let url = Uri::try_from(format!("https://{destination}"));
        let url = url.map_err(|error| ConnectError::Unreachable(io::Error::other(error)))?;
        if is_loopback(host) || self.exemptions.intercept(&url).is_none() {
            return Ok(None);
        }
        let proxy = self.matcher.as_ref().and_then(|matcher| matcher.intercept(&url));
        Ok(Some(Route { proxy: proxy.ok_or(ConnectError::UnusableProxy)?, destination }))
    }
}

impl Route {
    pub async fn tunnel(&self, tls: &Tls) -> Result<Stream, ConnectError> {
        let (host, port, secure) = self.endpoint();
        let mut stream: Stream =
            Box::new(dial(host, port, None).await.map_err(|cause| self.unreachable(cause))?);
        if secure {
            stream = tls.connect(host, stream).await.map_err(|cause| self.unreachable(cause))?;
        }
        let mut request = Request::connect(&self.destination).header(HOST, &self.destination);
        if let Some(credentials) = self.proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(String::new()).map_err(|cause| self.unreachable(cause))?;
        // Some proxies know header names only as they are usually written.
        let handshake = hyper::client::conn::http1::Builder::new()
            .title_case_headers(true)
            .handshake(FuturesIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(|cause| self.unreachable(cause))?;
        let asking = async {
            let status =
                sender.send_request(request).await.map_err(|cause| self.unreachable(cause))?.status();
            let refusal =
                || ConnectError::ProxyRefused { proxy: authority(host, port), status: status.as_u16() };
            status.is_success().then_some(()).ok_or_else(refusal)
        };
        // If the connection fails, so does the request, which has the better account of it.
        let carrying = async { Ok(connection.without_shutdown().await) };
        let parts = try_zip(asking, carrying).await?.1.map_err(|cause| self.unreachable(cause))?;
        Ok(with_prefix(parts.read_buf, parts.io.into_inner()))
    }

    /// The proxy's host and port, and whether it speaks TLS.
    fn endpoint(&self) -> (&str, u16, bool) {
        let url = self.proxy.uri();
        let secure = url.scheme_str() == Some("https");
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        (host, url.port_u16().unwrap_or(if secure { 443 } else { 80 }), secure)
    }

    fn unreachable(&self, cause: impl std::error::Error + Send + Sync + 'static) -> ConnectError {
        let (host, port, _) = self.endpoint();
        ConnectError::ProxyUnreachable { proxy: authority(host, port), cause: io::Error::other(cause) }
    }
}

/// A destination that speaks first may have its first bytes arrive together with the proxy's answer.
fn with_prefix(prefix: Bytes, stream: Stream) -> Stream {
    let (reader, writer) = smol::io::split(stream);
    Box::new(Duplex(Cursor::new(prefix).chain(reader), writer))
}

pub(super) fn cure(status: u16) -> &'static str {
    match status {
        401 | 407 => "it wants a user and password, as in --proxy http://USER:PASSWORD@HOST:PORT",
        403 | 405 => "many proxies allow only port 443; to go around this one, name the host in --no-proxy",
        _ => "check the name and port; to go around the proxy, name the host in --no-proxy",
    }
}

#[cfg(test)]
mod tests {
    use smol::future::zip;
    use smol::io::AsyncWriteExt;
    use smol::net::TcpListener;

    use super::*;
    use crate::Connector;
    use crate::task::block_on;

    #[test]
    fn exempt_hosts_and_this_machine_are_reached_directly_even_if_the_proxy_is_of_no_use() {
        for url in ["proxy.example:3128", "HTTP://proxy.example/", "socks5://proxy.example:1080", "a b"] {
            let proxy = Proxy::new(url, " .corp.example, 10.0.0.0/8,other.example");
            assert_eq!(proxy.is_usable(), !url.starts_with(['s', 'a']), "{url}");
            for host in ["a.corp.example", "other.example", "10.1.2.3", "localhost", "127.0.0.2", "::1"] {
                assert!(matches!(proxy.route(host, 443), Ok(None)), "{host}");
            }
            for host in ["another.example", "11.0.0.1", "2001:db8::1", "localhost.example"] {
                match proxy.route(host, 443) {
                    Ok(route) => assert!(route.is_some() && proxy.is_usable(), "{host}"),
                    Err(error) => assert!(matches!(error, ConnectError::UnusableProxy) && !proxy.is_usable()),
                }
            }
        }
    }

    /// What a proxy that gives `answer` is asked, and what then comes through the tunnel.
    fn ask(answer: &str) -> (String, Result<String, ConnectError>) {
        block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://ann:p%40ss@{}", listener.local_addr().unwrap());
            let proxy = async {
                let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
                while !request.ends_with(b"\r\n\r\n") {
                    assert_eq!((&mut stream).take(1).read_to_end(&mut request).await.unwrap(), 1);
                }
                stream.write_all(answer.as_bytes()).await.unwrap();
                String::from_utf8(request).unwrap()
            };
            let client = async {
                let (connector, mut text) =
                    (Connector::default().with_proxy(Proxy::new(&url, "")), String::new());
                connector
                    .connect("relay.example", 443, false)
                    .await?
                    .read_to_string(&mut text)
                    .await
                    .unwrap();
                Ok(text)
            };
            zip(proxy, client).await
        })
    }

    #[test]
    fn the_proxy_gets_the_name_and_the_credentials_and_no_byte_is_lost() {
        let (request, tunnelled) = ask("HTTP/1.0 200 Connection established\r\n\r\nfirst words");
        assert!(request.starts_with("CONNECT relay.example:443 HTTP/1.1\r\n"), "{request}");
        assert!(request.contains("Proxy-Authorization: Basic YW5uOnBAc3M=\r\n"), "{request}");
        assert_eq!(tunnelled.unwrap(), "first words");
    }

    #[test]
    fn a_refusal_names_the_proxy_and_the_cure_but_not_the_password() {
        for (answer, expected) in [
            ("HTTP/1.1 407 Who\r\nContent-Length: 900\r\n\r\n", "user and password"),
            ("HTTP/1.1 403 No\r\n\r\n", "only port 443"),
            ("SSH-2.0-other\r\n", "cannot be used"),
            ("", "cannot be used"),
        ] {
            let error = ask(answer).1.unwrap_err().to_string();
            assert!(
                error.contains("proxy 127.0.0.1:") && error.contains(expected) && !error.contains("ann:"),
                "{error}"
            );
        }
    }
}
