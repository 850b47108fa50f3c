//! HTTP/1.1 requests over kept connections, with redirects followed inside one origin.

use std::cell::RefCell;
use std::error::Error;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{COOKIE, HOST, HeaderValue, LOCATION, USER_AGENT};
use hyper::{HeaderMap, Method, Response, StatusCode};
use mcpwire_transports::task::spawn;
use mcpwire_transports::timer::within;
use mcpwire_transports::{ConnectError, Connector};
use smol_hyper::rt::FuturesIo;
use url::{Origin, Position, Url};

use crate::header_text;
use crate::jar::Jar;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Node and uvicorn close an idle connection after five seconds. A tool call that crossed that close could not
/// be repeated, so a connection is given up earlier, unless the server states its own limit.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Routers forget idle connections, whatever the server says.
const LONGEST_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_IDLE: usize = 32;
const MAX_REDIRECTS: usize = 5;
/// The size of one read, and so the limit on a response's headers.
const BUFFER_SIZE: usize = 256 << 10;
const OWN_NAME: HeaderValue = HeaderValue::from_static(concat!("mcpwire/", env!("CARGO_PKG_VERSION")));

type Sender = SendRequest<Full<Bytes>>;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether it does no harm if it arrives twice.
    pub is_repeatable: bool,
}

/// The `Cookie` header of the request that a response answers.
#[derive(Clone)]
pub(crate) struct SentCookies(pub HeaderValue);

/// Why a request has no response, or only part of one. The text follows the name of what was asked.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// There is no connection.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// Connecting took too long.
    #[error("it cannot be reached (no answer in {} s)", CONNECT_TIMEOUT.as_secs())]
    ConnectTimeout,
    /// The connection failed after the request was sent.
    #[error("the connection was cut ({0})")]
    Cut(String),
    /// A redirect leads here, outside the origin.
    #[error("it redirects to another origin, {0}. If you trust that address, use it as the URL")]
    ForeignRedirect(String),
    /// A redirect leads here, and would turn a POST into a GET.
    #[error("it has moved to {0}. Use that as the URL")]
    Moved(String),
    /// Status 303 leads here. Unlike the other redirects, it says that the request was acted on.
    #[error("it points to {0} for the answer, which MCP does not allow")]
    SeeOther(String),
    /// The redirects do not end.
    #[error("it redirects more than {MAX_REDIRECTS} times")]
    RedirectLoop,
    /// The URL does not fit in a request.
    #[error("its URL cannot be sent")]
    Url,
    /// A body is longer than this.
    #[error("its answer is longer than {0} bytes")]
    TooLong(usize),
}

/// Makes requests. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Agent {
    connector: Connector,
    idle: Rc<RefCell<Vec<Idle>>>,
}

struct Idle {
    origin: Origin,
    sender: Sender,
    until: Instant,
}

/// A response's body. Its connection is used again if it is read to its end, and closed if not.
pub(crate) struct Body {
    incoming: Incoming,
    connection: Option<(Origin, Sender)>,
    idle_timeout: Duration,
    idle: Rc<RefCell<Vec<Idle>>>,
}

impl Agent {
    pub fn new(connector: Connector) -> Self {
        Self { connector, idle: Rc::default() }
    }

    pub async fn send(&self, request: &Request) -> Result<Response<Body>, SendError> {
        self.send_with(request, &RefCell::default()).await
    }

    /// Sends and stores the cookies of `jar`, at each redirect too. The response's extensions hold [`SentCookies`].
    pub async fn send_with(
        &self,
        request: &Request,
        jar: &RefCell<Jar>,
    ) -> Result<Response<Body>, SendError> {
        let mut redirected = None;
        for _ in 0..=MAX_REDIRECTS {
            let url = redirected.as_ref().unwrap_or(&request.url);
            let cookies = jar.borrow().header(url, request.headers.get(COOKIE), SystemTime::now());
            let mut response = self.send_to(url, request, cookies.as_ref()).await?;
            jar.borrow_mut().store(url, response.headers(), SystemTime::now());
            let status = response.status();
            let location = header_text(response.headers(), LOCATION).filter(|_| status.is_redirection());
            let Some(target) = location.and_then(|location| url.join(location).ok()) else {
                if let Some(cookies) = cookies {
                    response.extensions_mut().insert(SentCookies(cookies));
                }
                return Ok(response);
            };
            let shown = || target[..Position::AfterPath].to_owned();
            let keeps_body =
                matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            if status == StatusCode::SEE_OTHER && request.method != Method::GET {
                return Err(SendError::SeeOther(shown()));
            } else if target.origin() != url.origin() {
                return Err(SendError::ForeignRedirect(shown()));
            } else if !keeps_body && request.method != Method::GET {
                return Err(SendError::Moved(shown()));
            }
            response.into_body().release();
            redirected = Some(target);
        }
        Err(SendError::RedirectLoop)
    }

    async fn send_to(
        &self,
        url: &Url,
        request: &Request,
        cookies: Option<&HeaderValue>,
    ) -> Result<Response<Body>, SendError> {
        let origin = url.origin();
        loop {
            let kept = self.take_idle(&origin);
            let is_kept = kept.is_some();
            let mut sender = match kept {
                Some(sender) => sender,
                None => {
                    // A TLS handshake's state is large, and unboxed it would be part of every future that awaits this.
                    within(CONNECT_TIMEOUT, Box::pin(self.connect(url)))
                        .await
                        .ok_or(SendError::ConnectTimeout)??
                }
            };
            if sender.ready().await.is_err() && is_kept {
                continue;
            }
            match sender.try_send_request(compose(url, request, cookies)?).await {
                Ok(response) => {
                    let (idle_timeout, idle) = (idle_timeout(response.headers()), self.idle.clone());
                    let connection = Some((origin, sender));
                    return Ok(response.map(|incoming| Body { incoming, connection, idle_timeout, idle }));
                }
                // The server may have closed a kept connection. hyper gives back a request that it never wrote.
                Err(error) if is_kept && (request.is_repeatable || error.message().is_some()) => {}
                Err(error) => return Err(cut(&error.into_error())),
            }
        }
    }

    fn take_idle(&self, origin: &Origin) -> Option<Sender> {
        let (mut idle, now) = (self.idle.borrow_mut(), Instant::now());
        idle.retain(|kept| kept.until > now && !kept.sender.is_closed());
        let newest = idle.iter().rposition(|kept| kept.origin == *origin)?;
        Some(idle.remove(newest).sender)
    }

    async fn connect(&self, url: &Url) -> Result<Sender, SendError> {
        let host = url.host_str().ok_or(SendError::Url)?.trim_matches(['[', ']']);
        let port = url.port_or_known_default().ok_or(SendError::Url)?;
        let stream = self.connector.connect(host, port, url.scheme() == "https").await?;
        // Some servers know header names only as they are usually written.
        let mut builder = Builder::new();
        builder.title_case_headers(true).writev(true).max_buf_size(BUFFER_SIZE);
        let (sender, connection) =
            builder.handshake(FuturesIo::new(stream)).await.map_err(|error| cut(&error))?;
        // It ends with its sender, and its errors reach the request.
        spawn(connection).detach();
        Ok(sender)
    }
}

fn compose(
    url: &Url,
    request: &Request,
    cookies: Option<&HeaderValue>,
) -> Result<hyper::Request<Full<Bytes>>, SendError> {
    let mut composed = hyper::Request::new(Full::new(request.body.clone()));
    *composed.method_mut() = request.method.clone();
    *composed.uri_mut() =
        url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| SendError::Url)?;
    let host = url[Position::BeforeHost..Position::AfterPort].parse().map_err(|_| SendError::Url)?;
    composed.headers_mut().extend([(HOST, host), (USER_AGENT, OWN_NAME)]);
    composed.headers_mut().extend(request.headers.clone());
    if let Some(cookies) = cookies {
        composed.headers_mut().insert(COOKIE, cookies.clone());
    }
    Ok(composed)
}

fn idle_timeout(headers: &HeaderMap) -> Duration {
    let parameters = header_text(headers, "keep-alive").unwrap_or_default().split(',');
    let stated =
        parameters.filter_map(|part| part.trim().strip_prefix("timeout=")?.parse::<u64>().ok()).next();
    stated.map_or(IDLE_TIMEOUT, |seconds| {
        Duration::from_secs(seconds.saturating_sub(1)).min(LONGEST_IDLE_TIMEOUT)
    })
}

fn cut(error: &hyper::Error) -> SendError {
    SendError::Cut(error.source().map_or_else(|| error.to_string(), ToString::to_string))
}

impl Body {
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, SendError>> {
        while let Some(frame) = ready!(Pin::new(&mut self.incoming).poll_frame(cx)) {
            if let Ok(chunk) = frame.map_err(|error| cut(&error))?.into_data() {
                return Poll::Ready(Ok(Some(chunk)));
            }
        }
        let mut idle = self.idle.borrow_mut();
        if let Some((origin, sender)) = self.connection.take().filter(|_| idle.len() < MAX_IDLE) {
            idle.push(Idle { origin, sender, until: Instant::now() + self.idle_timeout });
        }
        Poll::Ready(Ok(None))
    }

    /// All of it, if it is no longer than `limit`.
    pub async fn read(mut self, limit: usize) -> Result<Vec<u8>, SendError> {
        let mut whole = Vec::new();
        while let Some(chunk) = smol::future::poll_fn(|cx| self.poll_chunk(cx)).await? {
            whole.extend_from_slice(&chunk);
            if whole.len() > limit {
                return Err(SendError::TooLong(limit));
            }
        }
        Ok(whole)
    }

    /// Gives it a moment to end, so that its connection can be used again.
    pub fn release(self) {
        spawn(within(Duration::from_secs(1), self.read(BUFFER_SIZE))).detach();
    }
}
