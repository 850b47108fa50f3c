//! Answers one HTTP request.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use mcpwire_transports::timer::within;
use smol::future::poll_fn;

use super::body::{Activity, Body, HEARTBEAT};
use super::gate::{self, Gate, Rejection};
use super::router::{BUSY, Kind, Router};
use super::sessions::{Reader, Sessions};
use crate::message::{INITIALIZE, Message, ReadError};
use crate::metadata::{PROTOCOL_VERSION, SESSION_ID};
use crate::{EVENT_STREAM, JSON, header_text, media_type};

/// The engine's code for a message that is too large.
const TOO_LARGE: i64 = -31003;
/// An error that decides a status is shorter than this, so a longer answer is not read again.
const MAX_ERROR: usize = 64 << 10;
const OLD_SESSION: &str = "sessionId=";
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

pub(super) struct Service {
    pub gate: Gate,
    pub sessions: RefCell<Sessions>,
    pub max_message: usize,
    /// The size of all the bodies that are being read.
    pub reading: Cell<usize>,
}

/// One body's part of [`Service::reading`].
struct Claim<'a>(&'a Cell<usize>, usize);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.update(|total| total - self.1);
    }
}

impl Service {
    pub async fn answer(&self, request: Request<Incoming>, activity: Rc<Activity>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let caller = self.gate.check_caller(&head.headers);
        let origin = head.headers.get(header::ORIGIN).filter(|_| caller.is_ok());
        let outcome = match caller {
            Ok(()) => self.dispatch(&head, body, &activity).await,
            Err(rejection) => Err(rejection),
        };
        let mut response = outcome.unwrap_or_else(refuse);
        if let Some(origin) = origin {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, SESSION_ID.into());
        }
        response.body_mut().activity = Some(activity);
        response
    }

    async fn dispatch(
        &self,
        head: &Parts,
        body: Incoming,
        activity: &Activity,
    ) -> Result<Response<Body>, Rejection> {
        // A browser asks this before it sends a token.
        if head.method == Method::OPTIONS {
            return Ok(preflight(&head.headers));
        }
        self.gate.check_token(head.uri.path(), &head.headers)?;
        activity.progress();
        match (&head.method, header_text(&head.headers, SESSION_ID)) {
            (&Method::POST, _) => {
                self.post(head, self.read(&head.headers, body, activity).await?, activity).await
            }
            (&Method::GET, Some(id)) => {
                gate::check_revision(&head.headers)?;
                let session = self.sessions.borrow().find(id, Kind::Session)?;
                Ok(stream(COMMENT, None, session.reader(session.change(Router::handle_get))))
            }
            // Only a client of HTTP+SSE opens a stream before it has said anything.
            (&Method::GET, None) if is_old_client(&head.headers) => {
                let (id, session) = self.sessions.borrow_mut().open(Kind::Old)?;
                let endpoint = format!("event: endpoint\ndata: {}?{OLD_SESSION}{id}\n\n", head.uri.path());
                Ok(stream(endpoint.into(), None, session.reader(session.change(Router::handle_get))))
            }
            (&Method::DELETE, Some(id)) => {
                gate::check_revision(&head.headers)?;
                self.sessions.borrow().find(id, Kind::Session)?;
                self.sessions.borrow_mut().end(id, "the client ended its session");
                Ok(empty(StatusCode::OK))
            }
            _ => Err(Rejection::wrong_method()),
        }
    }

    async fn read(
        &self,
        headers: &HeaderMap,
        mut body: Incoming,
        activity: &Activity,
    ) -> Result<Vec<Message>, Rejection> {
        if media_type(headers) != JSON {
            return Err(Rejection::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send application/json."));
        }
        let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let (mut whole, mut claim) = (Vec::new(), Claim(&self.reading, 0));
        let mut make_room = |size: usize| {
            if size > self.max_message {
                let text = format!(
                    "The message is too large: the limit is {} bytes (--max-message).",
                    self.max_message
                );
                return Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE, &text));
            }
            let more = size.saturating_sub(claim.1);
            claim.1 += more;
            self.reading.update(|total| total + more);
            if self.reading.get() > self.max_held() { Err(busy()) } else { Ok(()) }
        };
        make_room(stated)?;
        whole.reserve_exact(stated + 1);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Rejection::invalid(StatusCode::BAD_REQUEST, "The body is incomplete."))?;
            let chunk = frame.into_data().unwrap_or_default();
            make_room(whole.len() + chunk.len())?;
            whole.extend_from_slice(&chunk);
            activity.progress();
        }
        Message::read_body(whole).map_err(|error| {
            let code = if matches!(error, ReadError::Json(_)) { -32700 } else { gate::INVALID_REQUEST };
            Rejection::new(StatusCode::BAD_REQUEST, code, &format!("The body was refused: {error}."))
        })
    }

    /// The limit on the bodies that are being read, and again on those that wait for one server.
    fn max_held(&self) -> usize {
        self.max_message.saturating_mul(2).max(32 << 20)
    }

    async fn post(
        &self,
        head: &Parts,
        messages: Vec<Message>,
        activity: &Activity,
    ) -> Result<Response<Body>, Rejection> {
        let headers = &head.headers;
        let old_id = head.uri.query().and_then(|query| query.strip_prefix(OLD_SESSION));
        let is_stateless = old_id.is_none() && gate::is_stateless(headers, &messages)?;
        let is_only = |method| matches!(&messages[..], [only] if only.is(method) && only.id.is_some());
        let (is_single, is_discovery, mut new_id) = (messages.len() == 1, is_only("server/discover"), None);
        let session = match (old_id, header_text(headers, SESSION_ID)) {
            (Some(id), _) => self.sessions.borrow().find(id, Kind::Old)?,
            _ if is_stateless => self.sessions.borrow_mut().stateless()?,
            _ if is_only(INITIALIZE) => {
                let (id, session) = self.sessions.borrow_mut().open(Kind::Session)?;
                new_id = Some(id);
                session
            }
            (None, Some(id)) => self.sessions.borrow().find(id, Kind::Session)?,
            (None, None) => {
                let text = "Mcp-Session-Id is missing. Send `initialize` first.";
                return Err(Rejection::invalid(StatusCode::BAD_REQUEST, text));
            }
        };
        if session.read(Router::bytes_for_engine) > self.max_held() {
            return Err(busy());
        }
        let takes_events =
            header_text(headers, header::ACCEPT).is_some_and(|accepted| accepted.contains(EVENT_STREAM));
        let opened =
            session.change(|router| router.handle_post(Instant::now(), headers, messages, takes_events))?;
        let Some(reader) = opened.map(|id| session.reader(id)) else {
            return Ok(empty(StatusCode::ACCEPTED));
        };

        // The status depends on the answer, so the head waits for the first message, until a heartbeat is due.
        let first = loop {
            match within(HEARTBEAT, poll_fn(|cx| reader.poll_next(cx))).await {
                None if !takes_events => activity.progress(),
                first => break first.flatten(),
            }
        };
        let mut response = match first {
            Some((line, true)) if is_single => {
                let is_judged = (is_stateless || new_id.is_some()) && line.len() <= MAX_ERROR;
                let error_code =
                    is_judged.then(|| Message::read_line(line.clone()).ok()?.pop()?.error_code).flatten();
                if let Some(id) = new_id.take_if(|_| error_code.is_some()) {
                    self.sessions.borrow_mut().end(&id, "its handshake failed");
                }
                json(gate::status_for(error_code.filter(|_| is_stateless), is_discovery), line)
            }
            first => stream(COMMENT, first.map(|(line, _)| line), reader),
        };
        response
            .headers_mut()
            .extend(new_id.and_then(|id| Some((SESSION_ID, id.parse::<HeaderValue>().ok()?))));
        Ok(response)
    }
}

fn is_old_client(headers: &HeaderMap) -> bool {
    header_text(headers, PROTOCOL_VERSION).is_none_or(|revision| revision == "2024-11-05")
        && header_text(headers, header::ACCEPT).is_some_and(|accepted| accepted.contains(EVENT_STREAM))
}

fn busy() -> Rejection {
    Rejection::new(
        StatusCode::SERVICE_UNAVAILABLE,
        BUSY,
        "Too much request data is waiting. Retry when some requests have been answered.",
    )
}

fn respond(status: StatusCode, headers: &[(&'static str, &'static str)], body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    headers.iter().for_each(|(name, value)| {
        drop(response.headers_mut().insert(*name, HeaderValue::from_static(value)))
    });
    response
}

fn empty(status: StatusCode) -> Response<Body> {
    respond(status, &[], Body::default())
}

fn json(status: StatusCode, line: Bytes) -> Response<Body> {
    respond(status, &[("content-type", JSON)], Body::whole(line))
}

fn stream(opening: Bytes, first: Option<Bytes>, reader: Reader) -> Response<Body> {
    let headers =
        [("content-type", EVENT_STREAM), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    respond(StatusCode::OK, &headers, Body::events(opening, first, reader))
}

fn refuse(rejection: Rejection) -> Response<Body> {
    let more: &[_] = match rejection.status {
        StatusCode::UNAUTHORIZED => &[("www-authenticate", "Bearer"), ("connection", "close")],
        StatusCode::METHOD_NOT_ALLOWED => &[("allow", "POST")],
        StatusCode::SERVICE_UNAVAILABLE => &[("retry-after", "1")],
        _ => &[],
    };
    respond(rejection.status, &[&[("content-type", JSON)], more].concat(), Body::whole(rejection.body()))
}

fn preflight(headers: &HeaderMap) -> Response<Body> {
    let mut response = respond(
        StatusCode::NO_CONTENT,
        &[("access-control-allow-methods", "GET, POST, DELETE")],
        Body::default(),
    );
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    response.headers_mut().extend(asked.map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked)));
    response
}
