//! The loopback address to which the browser brings the authorization server's answer (RFC 8252).

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::rc::Rc;

use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use mcpwire_transports::task::spawn;
use smol::Async;
use smol::channel::Sender;
use smol::future::FutureExt;
use smol_hyper::rt::FuturesIo;
use url::{Host, Url};

use super::OauthError;

/// Browsers open connections that they never use. Past this many, the oldest is closed.
const MAX_CONNECTIONS: usize = 32;

type Parameters = BTreeMap<String, String>;

pub(super) struct Callback {
    /// The redirect URI.
    pub uri: String,
    listener: Async<TcpListener>,
}

impl Callback {
    /// Listens at `wanted`, which is a port or a URL, or else on any free port.
    pub fn open(wanted: Option<&str>) -> Result<Self, OauthError> {
        let wanted = wanted.unwrap_or("0").trim();
        let uri_at = |port: u16| format!("http://127.0.0.1:{port}/callback");
        let uri = wanted.parse().map_or(wanted.to_owned(), uri_at);
        let url =
            Url::parse(&uri).ok().filter(|url| url.scheme() == "http" && crate::address::is_loopback(url));
        let url = url.ok_or(OauthError::Callback)?;
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(_)) => Ipv6Addr::LOCALHOST.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let port = url.port_or_known_default().unwrap_or_default();
        let taken = |error| OauthError::CallbackPort(port, error);
        let listener = Async::<TcpListener>::bind((address, port)).map_err(taken)?;
        let bound = listener.get_ref().local_addr().map_err(taken)?.port();
        // A registered URI is compared as text, so it stays as it was typed.
        Ok(Self { uri: if port == 0 { uri.replacen(":0", &format!(":{bound}"), 1) } else { uri }, listener })
    }

    /// The parameters of the first request that has this `state`. Any other is turned away, and changes nothing.
    pub async fn receive(self, state: &str) -> Parameters {
        let (state, (sender, received)) = (Rc::<str>::from(state), smol::channel::bounded(1));
        let accepting = async {
            let mut connections = VecDeque::new();
            loop {
                let stream = crate::next_connection(&self.listener).await;
                connections.push_front(spawn(serve(stream, state.clone(), sender.clone())));
                connections.truncate(MAX_CONNECTIONS);
            }
        };
        async { received.recv().await.expect("a sender is held beside it") }.or(accepting).await
    }
}

/// Answers one request, and reports it only then, so that the page is written before the login goes on.
async fn serve(stream: Async<TcpStream>, state: Rc<str>, sender: Sender<Parameters>) {
    let found = std::cell::Cell::new(None);
    let answer = service_fn(|request: hyper::Request<_>| {
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let parameters: Parameters = url::form_urlencoded::parse(query).into_owned().collect();
        let (status, text) = if parameters.get("state").is_some_and(|given| **given == *state) {
            found.set(Some(parameters));
            (
                StatusCode::OK,
                "mcpwire has the answer. You can close this tab: the terminal shows the outcome.\n",
            )
        } else {
            (StatusCode::BAD_REQUEST, "This is not the login that mcpwire is waiting for.\n")
        };
        let response = Response::builder().status(status).header("content-type", "text/plain; charset=utf-8");
        std::future::ready(Ok::<_, Infallible>(
            response.body(text.to_owned()).expect("its parts are constants"),
        ))
    });
    let _ = Builder::new().keep_alive(false).serve_connection(FuturesIo::new(stream), answer).await;
    let _ = found.take().map(|parameters| sender.try_send(parameters));
}
