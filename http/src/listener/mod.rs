//! Local clients that take only a URL, as the driver's [`Listener`].

mod body;
pub(crate) mod fuzzing;
mod gate;
mod router;
mod service;
mod sessions;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use mcpwire_engine::Arrival;
use mcpwire_runtime_smol::endpoints::{Listener, ListenerEvent};
use mcpwire_transports::task::spawn;
use mcpwire_transports::timer::within;
use smol::channel::Receiver;
use smol::future::FutureExt;
use smol::stream::StreamExt;
use smol::{Async, Task, Timer};
use smol_hyper::rt::FuturesIo;

use self::body::Activity;
use self::gate::{ENDINGS, Gate};
use self::service::Service;
use self::sessions::{Session, Sessions};

/// Past this many, the connection that has been idle longest is closed, first of those that never showed the token.
const MAX_CONNECTIONS: usize = 512;
/// The size of one read, and so the limit on a request's headers.
const BUFFER_SIZE: usize = 64 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long the last answers wait for their clients.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

/// Who is let in, and how much they may ask.
pub struct ListenOptions {
    /// What every request must show, in its path or as a bearer.
    pub token: String,
    /// Names that `Host` and `Origin` may have, besides those of loopback.
    pub hosts: Vec<String>,
    /// How many sessions at once. All stateless clients share one.
    pub max_sessions: usize,
    /// The longest body, in bytes.
    pub max_message: usize,
}

/// Serves Streamable HTTP in every revision, and HTTP+SSE. Each session is one client of the engine.
pub struct HttpListener {
    url: String,
    arrivals: Pin<Box<Receiver<Session>>>,
    connections: Connections,
    _accepting: Task<()>,
}

type Connections = Rc<RefCell<Vec<(Rc<Activity>, Task<()>)>>>;

impl HttpListener {
    /// Starts to accept on `socket`. It must run inside a `mcpwire_transports::task::scope`.
    pub fn start(socket: TcpListener, options: ListenOptions) -> io::Result<Self> {
        let ListenOptions { token, hosts, max_sessions, max_message } = options;
        let (bound, (arrive, arrivals)) = (socket.local_addr()?, smol::channel::bounded(2 * max_sessions));
        let shown = match bound {
            SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
            named => named,
        };
        let url = format!("http://{shown}/{token}{}", ENDINGS[0]);
        let gate = Gate { token, hosts, is_remote: !bound.ip().is_loopback() };
        let sessions = RefCell::new(Sessions::new(max_sessions, arrive));
        let service = Rc::new(Service { gate, sessions, max_message, reading: Cell::new(0) });
        let connections = Connections::default();
        let accepting = accept(Async::new(socket)?, service.clone(), connections.clone());
        let accepting = spawn(accepting.or(sweep(service, connections.clone())));
        Ok(Self { url, arrivals: Box::pin(arrivals), connections, _accepting: accepting })
    }

    /// What to give a client. It holds the token.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Gives the last answers a moment to be written.
    pub async fn finish(self) {
        self.arrivals.close();
        let is_busy = || {
            self.connections.borrow().iter().any(|(activity, task)| activity.is_busy() && !task.is_finished())
        };
        within(CLOSE_GRACE, async {
            while is_busy() {
                Timer::after(Duration::from_millis(5)).await;
            }
        })
        .await;
    }
}

impl Listener for HttpListener {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<ListenerEvent> {
        let Poll::Ready(Some(session)) = self.arrivals.poll_next(cx) else { return Poll::Pending };
        Poll::Ready(ListenerEvent::Incoming(
            Arrival { path: "http".into(), ..Arrival::default() },
            Box::new(session),
        ))
    }
}

async fn accept(socket: Async<TcpListener>, service: Rc<Service>, connections: Connections) {
    loop {
        // A flood of connections must leave time for those already made.
        smol::future::yield_now().await;
        let stream = crate::next_connection(&socket).await;
        let mut open = connections.borrow_mut();
        open.retain(|(_, task)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            let ranked =
                open.iter().enumerate().filter_map(|(at, (activity, _))| Some((activity.rank()?, at)));
            let Some((_, idlest)) = ranked.min() else { continue };
            drop(open.swap_remove(idlest));
        }
        let activity = Rc::new(Activity::new());
        open.push((activity.clone(), spawn(serve(stream, service.clone(), activity))));
    }
}

async fn sweep(service: Rc<Service>, connections: Connections) {
    loop {
        let now: Instant = Timer::after(SWEEP_INTERVAL).await;
        connections.borrow_mut().retain(|(activity, task)| !task.is_finished() && !activity.is_overdue(now));
        service.sessions.borrow_mut().expire(now);
    }
}

async fn serve(stream: Async<TcpStream>, service: Rc<Service>, activity: Rc<Activity>) {
    let _ = stream.get_ref().set_nodelay(true);
    let answer =
        service_fn(|request| async { Ok::<_, Infallible>(service.answer(request, activity.clone()).await) });
    // A connection that fails concerns only its client.
    let _ = Builder::new()
        .writev(true)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(FuturesIo::new(stream), answer)
        .await;
}
