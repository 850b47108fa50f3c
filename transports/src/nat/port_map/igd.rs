//! The three requests of a UPnP Internet Gateway Device that port mapping needs, and finding one.
//!
//! The `igd-next` crate does this too, but always obeys `http_proxy`, and a proxy cannot reach our router.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::time::Duration;

use async_io::Async;
use http_body_util::{BodyExt, Limited};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::http::request;
use hyper::{Request, Uri};
use roxmltree::{Document, Node, ParsingOptions};
use smol::future::or;
use smol_hyper::rt::FuturesIo;

use crate::timer::within;
use crate::transport::tcp;

pub(super) const SSDP: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(239, 255, 255, 250), 1900);
/// Routers spread their answers over the second that the search gives them, and then have to be asked more.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY: usize = 256 << 10;
const MAX_NODES: u32 = 4096;
const DEVICES: [&str; 2] = ["InternetGatewayDevice:1", "InternetGatewayDevice:2"];
const SERVICES: [&str; 3] = [
    "urn:schemas-upnp-org:service:WANIPConnection:2",
    "urn:schemas-upnp-org:service:WANIPConnection:1",
    "urn:schemas-upnp-org:service:WANPPPConnection:1",
];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Protocol {
    Tcp,
    Udp,
}

/// Why a request did not work.
pub(super) enum Fault {
    /// The router's error code.
    Code(u16),
    NoAnswer,
}

/// A router whose connection to the outside is up.
#[derive(Clone)]
pub(super) struct Router {
    service: Service,
    /// Which of our addresses faces it.
    local_ip: Ipv4Addr,
    pub external_ip: Ipv4Addr,
}

#[derive(Clone)]
struct Service {
    kind: &'static str,
    control: Location,
}

/// A URL on the device that answered the search. No description can send us to another machine.
#[derive(Clone)]
struct Location {
    address: SocketAddr,
    path: String,
}

impl Router {
    /// Sends a search from `local` to `group`, and takes the first router that answers.
    pub async fn find(local: Ipv4Addr, group: SocketAddrV4) -> Option<Self> {
        let socket = Async::<UdpSocket>::bind((local, 0)).ok()?;
        for device in DEVICES {
            let search = format!(
                "M-SEARCH * HTTP/1.1\r\nHOST: {SSDP}\r\nMAN: \"ssdp:discover\"\r\nMX: 1\r\n\
                 ST: urn:schemas-upnp-org:device:{device}\r\n\r\n"
            );
            socket.send_to(search.as_bytes(), group).await.ok()?;
        }
        let listening = async {
            let mut datagram = vec![0; 1500];
            loop {
                let (length, from) = socket.recv_from(&mut datagram).await.ok()?;
                if let Some(location) = Location::announced(&datagram[..length], from)
                    && let Some(router) = Box::pin(Self::at(location, local)).await
                {
                    return Some(router);
                }
                smol::future::yield_now().await;
            }
        };
        within(SEARCH_TIMEOUT, listening).await?
    }

    async fn at(location: Location, local: Ipv4Addr) -> Option<Self> {
        // Connecting sends nothing, and shows which of our addresses faces the router.
        let facing = UdpSocket::bind((local, 0)).ok()?;
        facing.connect(location.address).ok()?;
        let SocketAddr::V4(facing) = facing.local_addr().ok()? else { return None };
        let (_, description) = location.fetch(Request::builder(), String::new()).await?;
        // A router may list a PPP and an IP connection, of which only one is up.
        for service in services(&description, &location)? {
            let answer = service.call("GetExternalIPAddress", &[]).await.unwrap_or_default();
            let external_ip =
                field(&answer, "NewExternalIPAddress").filter(|ip: &Ipv4Addr| !ip.is_unspecified());
            if let Some(external_ip) = external_ip {
                return Some(Self { service, local_ip: *facing.ip(), external_ip });
            }
        }
        None
    }

    /// A `duration` of zero asks for a permanent lease.
    pub async fn add_mapping(
        &self,
        protocol: Protocol,
        port: u16,
        local_port: u16,
        duration: Duration,
    ) -> Result<(), Fault> {
        let details = [
            ("NewInternalPort", local_port.to_string()),
            ("NewInternalClient", self.local_ip.to_string()),
            ("NewEnabled", "1".into()),
            ("NewPortMappingDescription", "mcpwire".into()),
            ("NewLeaseDuration", duration.as_secs().to_string()),
        ];
        self.service
            .call("AddPortMapping", &[&mapping_key(protocol, port)[..], &details].concat())
            .await
            .map(drop)
    }

    pub async fn delete_mapping(&self, protocol: Protocol, port: u16) -> Result<(), Fault> {
        self.service.call("DeletePortMapping", &mapping_key(protocol, port)).await.map(drop)
    }
}

fn mapping_key(protocol: Protocol, port: u16) -> [(&'static str, String); 3] {
    let protocol = match protocol {
        Protocol::Tcp => "TCP",
        Protocol::Udp => "UDP",
    };
    [
        ("NewRemoteHost", String::new()),
        ("NewExternalPort", port.to_string()),
        ("NewProtocol", protocol.into()),
    ]
}

impl Service {
    /// Returns the body of the answer. Every name and value is our own, so none needs escaping.
    async fn call(&self, action: &str, arguments: &[(&str, String)]) -> Result<String, Fault> {
        let kind = self.kind;
        let arguments =
            String::from_iter(arguments.iter().map(|(name, value)| format!("<{name}>{value}</{name}>")));
        let envelope = format!(
            "<?xml version=\"1.0\"?>\n<s:Envelope xmlns:s=\"http://schemas.xmlsoap.org/soap/envelope/\" \
             s:encodingStyle=\"http://schemas.xmlsoap.org/soap/encoding/\"><s:Body>\
             <u:{action} xmlns:u=\"{kind}\">{arguments}</u:{action}></s:Body></s:Envelope>"
        );
        let request = Request::builder()
            .method("POST")
            .header(CONTENT_TYPE, "text/xml; charset=\"utf-8\"")
            .header("soapaction", format!("\"{kind}#{action}\""));
        match Box::pin(self.control.fetch(request, envelope)).await.ok_or(Fault::NoAnswer)? {
            (true, body) => Ok(body),
            (false, body) => Err(field(&body, "errorCode").map_or(Fault::NoAnswer, Fault::Code)),
        }
    }
}

impl Location {
    /// Where an answer to the search says that its sender's description is.
    fn announced(datagram: &[u8], from: SocketAddr) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut answer = httparse::Response::new(&mut headers);
        answer.parse(datagram).ok()?;
        let url = answer.headers.iter().find(|header| header.name.eq_ignore_ascii_case("location"))?.value;
        Self { address: from, path: String::new() }.join(str::from_utf8(url).ok()?)
    }

    /// Resolves `reference` against this URL.
    fn join(&self, reference: &str) -> Option<Self> {
        if !reference.contains("://") {
            let folder = self.path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let path =
                if reference.starts_with('/') { reference.into() } else { format!("{folder}/{reference}") };
            return Some(Self { address: self.address, path });
        }
        let url: Uri = reference.parse().ok()?;
        let address = SocketAddr::new(url.host()?.parse().ok()?, url.port_u16().unwrap_or(80));
        let path = url.path_and_query().map_or("/", |path| path.as_str()).into();
        (url.scheme_str() == Some("http") && address.ip() == self.address.ip())
            .then_some(Self { address, path })
    }

    /// Whether the status is one of success, and the body.
    async fn fetch(&self, request: request::Builder, body: String) -> Option<(bool, String)> {
        let request = request.uri(&self.path).header(HOST, self.address.to_string()).body(body).ok()?;
        let exchange = async {
            let stream = FuturesIo::new(tcp::connect(self.address).await.ok()?);
            // Some routers know header names only as they are usually written.
            let handshake =
                hyper::client::conn::http1::Builder::new().title_case_headers(true).handshake(stream);
            let (mut sender, connection) = handshake.await.ok()?;
            let asking = async {
                let (head, body) = sender.send_request(request).await.ok()?.into_parts();
                let body = Limited::new(body, MAX_BODY).collect().await.ok()?.to_bytes();
                Some((head.status.is_success(), String::from_utf8_lossy(&body).trim().into()))
            };
            let carrying = async {
                let _ = connection.await;
                std::future::pending().await
            };
            or(asking, carrying).await
        };
        within(REQUEST_TIMEOUT, Box::pin(exchange)).await?
    }
}

/// The services in a device's description that can map ports.
fn services(description: &str, location: &Location) -> Option<Vec<Service>> {
    let document = parse(description)?;
    let base = text_of(document.root(), "URLBase").and_then(|base| location.join(base));
    let service = |node: Node| {
        let kind = SERVICES.into_iter().find(|kind| text_of(node, "serviceType") == Some(kind))?;
        Some(Service { kind, control: base.as_ref().unwrap_or(location).join(text_of(node, "controlURL")?)? })
    };
    Some(
        document
            .descendants()
            .filter(|node| node.tag_name().name() == "service")
            .filter_map(service)
            .collect(),
    )
}

fn field<T: std::str::FromStr>(xml: &str, name: &str) -> Option<T> {
    text_of(parse(xml)?.root(), name)?.parse().ok()
}

fn parse(xml: &str) -> Option<Document<'_>> {
    Document::parse_with_options(xml, ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() })
        .ok()
}

fn text_of<'a>(within: Node<'a, '_>, name: &str) -> Option<&'a str> {
    Some(within.descendants().find(|node| node.tag_name().name() == name)?.text()?.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_followed_only_on_the_device_that_gave_it() {
        let base = Location { address: "192.0.2.1:5000".parse().unwrap(), path: "/igd/root.xml".into() };
        let join = |reference| base.join(reference).map(|url| format!("{}{}", url.address, url.path));
        assert_eq!(join("ctl").unwrap(), "192.0.2.1:5000/igd/ctl");
        assert_eq!(join("/ctl?a=b").unwrap(), "192.0.2.1:5000/ctl?a=b");
        assert_eq!(join("http://192.0.2.1/ctl").unwrap(), "192.0.2.1:80/ctl");
        for elsewhere in ["http://192.0.2.2:5000/ctl", "http://router.example/ctl", "ftp://192.0.2.1/ctl"] {
            assert_eq!(join(elsewhere), None, "{elsewhere}");
        }
    }

    #[test]
    fn a_description_of_absurd_size_is_refused() {
        assert!(parse(&("<service>".repeat(10_000) + &"</service>".repeat(10_000))).is_none());
    }
}
