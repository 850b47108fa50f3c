//! Reading the head of a request to an HTTP proxy (RFC 9112, section 3.2). Nothing here does I/O.

use crate::network::{Target, split_authority};

/// The longest head that is read.
pub const MAX_HEAD: usize = 32 * 1024;
const MAX_HEADERS: usize = 128;
const HTTP_PORT: u16 = 80;

/// What a server asked the proxy for.
#[derive(Debug, PartialEq, Eq)]
pub struct ProxyRequest {
    /// Where to connect.
    pub target: Target,
    /// For plain HTTP, the head to send there. A `CONNECT` tunnel has none.
    pub forwarded_head: Option<Vec<u8>>,
    /// How many bytes the head took.
    pub length: usize,
}

/// Why a request cannot be served.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadProxyRequest {
    /// It does not parse.
    #[error("the proxy speaks only HTTP/1")]
    NotHttp,
    /// Its head passes the limit.
    #[error("the request's head is too long")]
    TooLong,
    /// It names no host that we can read.
    #[error("the proxy takes `CONNECT host:port` or an http:// URL")]
    Target,
}

impl ProxyRequest {
    /// The request at the start of `bytes`, or `None` if more are needed.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, BadProxyRequest> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let length = match head.parse(&bytes[..bytes.len().min(MAX_HEAD)]) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => return Ok(None),
            Ok(_) | Err(httparse::Error::TooManyHeaders) => return Err(BadProxyRequest::TooLong),
            Err(_) => return Err(BadProxyRequest::NotHttp),
        };
        let (target, forwarded_head) = route(&head).ok_or(BadProxyRequest::Target)?;
        Ok(Some(Self { target, forwarded_head, length }))
    }
}

fn route(head: &httparse::Request<'_, '_>) -> Option<(Target, Option<Vec<u8>>)> {
    let (method, url, version) = (head.method?, head.path?, head.version?);
    if method == "CONNECT" {
        let (host, port) = split_authority(url)?;
        return Some((Target { host, port: port? }, None));
    }
    let (_, rest) = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (host, port) = split_authority(authority)?;

    // The next request may be for another host, so it must come on a new connection to be judged.
    let slash = if path.starts_with('/') { "" } else { "/" };
    let mut forwarded =
        format!("{method} {slash}{path} HTTP/1.{version}\r\nHost: {authority}\r\nConnection: close\r\n")
            .into_bytes();
    for header in head.headers.iter() {
        let ours = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];
        if !ours.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
            forwarded.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    forwarded.extend(b"\r\n");
    Some((Target { host, port: port.unwrap_or(HTTP_PORT) }, Some(forwarded)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tunnel_is_read_once_its_head_is_whole() {
        let head = b"CONNECT Example.com:443 HTTP/1.1\r\nHost: other\r\n\r\n";
        for cut in 0..head.len() {
            assert_eq!(ProxyRequest::parse(&head[..cut]), Ok(None));
        }
        let request = ProxyRequest::parse(&[&head[..], b"\x16\x03"].concat()).unwrap().unwrap();
        assert_eq!((request.target.to_string(), request.length), ("example.com:443".into(), head.len()));
    }

    #[test]
    fn plain_http_goes_to_the_host_in_its_url_whatever_its_headers_say() {
        let head = b"GET http://a.test?q HTTP/1.1\r\nHOST: b.test\r\nConnection: keep-alive\r\nX: 1\r\n\r\n";
        let request = ProxyRequest::parse(head).unwrap().unwrap();
        assert_eq!(request.target.to_string(), "a.test:80");
        let expected = b"GET /?q HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\nX: 1\r\n\r\n";
        assert_eq!(request.forwarded_head.unwrap(), expected);
    }

    #[test]
    fn a_target_that_could_be_read_two_ways_is_refused() {
        for line in [
            "CONNECT a.test",
            "CONNECT a.test:443@b.test:443",
            "CONNECT 2130706433:80",
            "GET http://a.test@b.test/",
            "GET http://a.test\\.b.test/",
            "GET http://a.test#.b.test/",
            "GET https://a.test/",
            "GET /",
        ] {
            let head = format!("{line} HTTP/1.1\r\n\r\n");
            assert_eq!(ProxyRequest::parse(head.as_bytes()), Err(BadProxyRequest::Target), "{line}");
        }
        assert_eq!(ProxyRequest::parse(&[b'A'; MAX_HEAD]), Err(BadProxyRequest::TooLong));
    }
}
