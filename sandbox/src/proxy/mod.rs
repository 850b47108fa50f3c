//! A server's only ways out under a list of hosts: an HTTP proxy, and a forwarder for each listed port.

mod request;

use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, UdpSocket};
use std::time::Duration;
use std::{io, thread};

pub use request::{BadProxyRequest, ProxyRequest};
use smol::channel::{self, Sender};
use smol::future;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::lock::Semaphore;
use smol::net::{TcpListener, TcpStream};
use smol::{LocalExecutor, Timer};

use crate::denial::RecentRefusals;
use crate::network::{Allowlist, Host, Target};
use crate::timeout::within;

/// For the proxy of one server, and for each of its forwarded ports. Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 64;
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
pub const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
const COPY_BUFFER: usize = 64 * 1024;

/// Serves one server process. Dropping it closes every connection.
pub struct Proxy {
    _running: Sender<()>,
}

/// The hosts that a proxy connects to, and where it reports the connections that it refuses.
#[derive(Clone)]
pub struct EgressPolicy {
    pub allowlist: Allowlist,
    pub refusals: Sender<Refusal>,
    pub recent: RecentRefusals,
}

/// A connection that a sandboxed server asked for and did not get.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The host and port.
    pub target: String,
    /// Why it was refused.
    pub reason: String,
}

enum Failure {
    Refused(Refusal),
    Unreachable(io::Error),
}

/// A socket on which the server connects, with the target of a forwarded port. The proxy's own has none.
pub type Listener = (std::net::TcpListener, Option<Target>);

impl Proxy {
    /// Serves on a thread of its own, so a download never delays a message. `listeners` may block.
    pub fn start(
        egress: EgressPolicy,
        listeners: impl FnOnce() -> io::Result<Vec<Listener>> + Send + 'static,
    ) -> io::Result<Self> {
        let (running, dropped) = channel::bounded::<()>(1);
        thread::Builder::new().name("sandbox-proxy".into()).spawn(move || {
            let executor = LocalExecutor::new();
            for listener in listeners().unwrap_or_default() {
                executor.spawn(egress.accept(listener)).detach();
            }
            // Unlike smol's `block_on`, this one never takes the reactor from the thread that relays messages.
            let _ = future::block_on(executor.run(dropped.recv()));
        })?;
        Ok(Self { _running: running })
    }

    /// The variables that send a server's requests to a proxy on this loopback port. With `has_own_loopback`,
    /// `localhost` is left out of that, so that the server reaches its own helpers.
    pub fn variables(port: u16, has_own_loopback: bool) -> Vec<(&'static str, String)> {
        let names = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
        let mut variables = names.map(|name| (name, format!("http://127.0.0.1:{port}"))).to_vec();
        variables.push(("NODE_USE_ENV_PROXY", "1".into()));
        // Java reads no proxy variable, and leaves out loopback unless it is told otherwise.
        let java = ["http", "https"]
            .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
        let exceptions = if has_own_loopback { "" } else { " -Dhttp.nonProxyHosts=" };
        variables.push((JAVA_OPTIONS, java.join(" ") + exceptions));
        if has_own_loopback {
            variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".into())));
        }
        variables
    }
}

impl EgressPolicy {
    async fn accept(&self, (listener, target): Listener) -> io::Result<()> {
        let (listener, target) = (TcpListener::try_from(listener)?, target.as_ref());
        let slots = Semaphore::new(MAX_CONNECTIONS);
        let connections = LocalExecutor::new();
        let accept = async {
            loop {
                let slot = slots.acquire().await;
                let Ok((client, _)) = listener.accept().await else {
                    Timer::after(ACCEPT_RETRY).await;
                    continue;
                };
                let serve = async move {
                    let _slot = slot;
                    match target {
                        Some(target) => self.forward(client, target).await,
                        None => self.serve(client).await,
                    }
                };
                connections.spawn(serve).detach();
            }
        };
        connections.run(accept).await
    }

    /// There is no protocol in which to say why a connection fails, so it is only closed.
    async fn forward(&self, client: TcpStream, target: &Target) -> io::Result<()> {
        match self.dial(target).await {
            Ok(remote) => join(client, remote).await,
            Err(Failure::Refused(refusal)) => {
                self.report(refusal).await;
                Ok(())
            }
            Err(Failure::Unreachable(cause)) => Err(cause),
        }
    }

    async fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let mut received = Vec::new();
        let request = match within(HEAD_TIMEOUT, read_request(&mut client, &mut received)).await? {
            Ok(request) => request,
            Err(fault) => {
                let refusal = Refusal { target: "an unreadable target".into(), reason: fault.to_string() };
                return self.refuse(&mut client, "400 Bad Request", refusal).await;
            }
        };
        let mut remote = match self.dial(&request.target).await {
            Ok(remote) => remote,
            Err(Failure::Refused(refusal)) => {
                return self.refuse(&mut client, "403 Forbidden", refusal).await;
            }
            Err(Failure::Unreachable(cause)) => {
                let text = format!("cannot reach {}: {cause}", request.target);
                return answer(&mut client, "502 Bad Gateway", &text).await;
            }
        };
        match &request.forwarded_head {
            Some(head) => remote.write_all(head).await?,
            None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
        }
        remote.write_all(&received[request.length..]).await?;
        join(client, remote).await
    }

    /// Resolves once and dials the address that was checked, which defeats DNS rebinding.
    async fn dial(&self, target: &Target) -> Result<TcpStream, Failure> {
        let refused = |reason| Failure::Refused(Refusal { target: target.to_string(), reason });
        if !self.allowlist.lists(target) {
            return Err(refused(format!("it is not listed; --net {target} would allow it")));
        }
        let addresses = match &target.host {
            Host::Address(address) => vec![SocketAddr::new(*address, target.port)],
            Host::Name(name) => {
                smol::net::resolve((name.as_str(), target.port)).await.map_err(Failure::Unreachable)?
            }
        };
        let (open, closed): (Vec<_>, Vec<_>) = addresses
            .into_iter()
            .partition(|&address| self.allowlist.may_dial(&target.host, address, is_our_own));
        let mut failure = match closed.first() {
            Some(address) => refused(format!(
                "it resolves to a local or private address; --net {address} would allow that"
            )),
            None => Failure::Unreachable(io::ErrorKind::NotFound.into()),
        };
        for address in open {
            match within(DIAL_TIMEOUT, TcpStream::connect(address)).await {
                Ok(remote) => return Ok(remote),
                Err(cause) => failure = Failure::Unreachable(cause),
            }
        }
        Err(failure)
    }

    async fn refuse(&self, client: &mut TcpStream, status: &str, refusal: Refusal) -> io::Result<()> {
        let text = format!("refused {}: {}", refusal.target, refusal.reason);
        self.report(refusal).await;
        answer(client, status, &text).await
    }

    async fn report(&self, refusal: Refusal) {
        self.recent.add(refusal.clone());
        // A full queue holds this connection's slot, so a flood is slowed and no refusal goes unrecorded.
        let _ = self.refusals.send(refusal).await;
    }
}

async fn read_request(
    client: &mut TcpStream,
    received: &mut Vec<u8>,
) -> io::Result<Result<ProxyRequest, BadProxyRequest>> {
    let mut chunk = [0; 4096];
    loop {
        let count = client.read(&mut chunk).await?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // Parsing only after a line break keeps a sender of single bytes from costing a parse for each.
        let may_decide = received.is_empty() || chunk[..count].contains(&b'\n');
        received.extend(&chunk[..count]);
        if (may_decide || received.len() >= request::MAX_HEAD)
            && let Some(outcome) = ProxyRequest::parse(received).transpose()
        {
            return Ok(outcome);
        }
    }
}

async fn answer(client: &mut TcpStream, status: &str, text: &str) -> io::Result<()> {
    let body = format!("mcpwire's sandbox: {text}\n");
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}", body.len());
    client.write_all(format!("{head}\r\nConnection: close\r\n\r\n{body}").as_bytes()).await?;
    client.shutdown(Shutdown::Write)?;
    // Closing on unread bytes would reset the connection, and the answer could be lost.
    within(HEAD_TIMEOUT, smol::io::copy(client, smol::io::sink())).await.map(drop)
}

async fn join(client: TcpStream, remote: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    remote.set_nodelay(true)?;
    future::try_zip(relay(client.clone(), remote.clone()), relay(remote, client)).await.map(drop)
}

async fn relay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    let mut buffer = vec![0; COPY_BUFFER];
    loop {
        match from.read(&mut buffer).await? {
            0 => return to.close().await,
            count => to.write_all(&buffer[..count]).await?,
        }
    }
}

/// Whether a public address is this machine's. Connecting a UDP socket picks a route and sends nothing.
fn is_our_own(address: SocketAddr) -> bool {
    let any = match address {
        SocketAddr::V4(_) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)),
    };
    let source = UdpSocket::bind(any).and_then(|socket| socket.connect(address).and(socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address.ip())
}
