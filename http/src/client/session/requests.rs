//! The HTTP requests that a session makes.

use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use mcpwire_engine::wire::META_CAPABILITIES;
use serde_json::json;

use super::{Exchange, ExchangeId, Output, Purpose, Resume, Session, Transport};
use crate::agent::Request;
use crate::client::handshake::INITIALIZED;
use crate::message::{CANCELLED, INITIALIZE, Message};
use crate::metadata::{PROTOCOL_VERSION, SESSION_ID};
use crate::{EVENT_STREAM, JSON};

/// For whatever no client is waiting on with a time limit of its own.
const OWN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a stream has to name its endpoint, and so to prove that it is HTTP+SSE.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
const CLIENT_CREDENTIALS: &str = "io.modelcontextprotocol/oauth-client-credentials";

impl Session {
    pub(super) fn post_request(&self, message: &Message) -> Request {
        let mut request = self.request(Method::POST, message.body());
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        if message.revision.is_some() {
            request.headers.remove(SESSION_ID);
            request.headers.extend(self.parameters.headers(message));
        } else if message.is(INITIALIZE) {
            request.headers.remove(PROTOCOL_VERSION);
        }
        if let Transport::Old(Some(endpoint)) = &self.transport {
            request.url = endpoint.clone();
        }
        let method = message.method.as_deref().unwrap_or_default();
        request.is_repeatable = method.ends_with("/list")
            || [INITIALIZE, INITIALIZED, CANCELLED, "ping", "server/discover", "resources/read"]
                .contains(&method);
        request
    }

    pub(super) fn open_stream(&mut self, purpose: Purpose, delay: Duration, resume: Resume) -> ExchangeId {
        let mut request = self.request(Method::GET, Bytes::new());
        request.headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = resume.last_event_id.clone() {
            request.headers.insert("last-event-id", id);
        }
        if purpose == Purpose::OldEvents {
            request.headers.remove(PROTOCOL_VERSION);
        }
        self.start(purpose, request, delay, resume)
    }

    /// A request with the headers of the session.
    pub(super) fn request(&self, method: Method, body: Bytes) -> Request {
        let headers = [
            (ACCEPT, Some(HeaderValue::from_static("application/json, text/event-stream"))),
            (SESSION_ID, self.id.clone()),
            (PROTOCOL_VERSION, self.handshake.revision.as_ref().and_then(|revision| revision.parse().ok())),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Request { method, url: self.settings.url.clone(), headers, body, is_repeatable: true }
    }

    pub(super) fn start(
        &mut self,
        purpose: Purpose,
        request: Request,
        delay: Duration,
        resume: Resume,
    ) -> ExchangeId {
        self.counter += 1;
        let id = ExchangeId(self.counter);
        let timeout = match &purpose {
            Purpose::Request(id) if self.is_own(id) => Some(OWN_TIMEOUT),
            Purpose::OneWay | Purpose::Confirmation => Some(OWN_TIMEOUT),
            Purpose::OldEvents => Some(ENDPOINT_TIMEOUT),
            _ => None,
        };
        self.exchanges.insert(id, Exchange { purpose, generation: self.generation, reply: None, resume });
        self.outputs.push_back(Output::Start { id, request, delay, timeout });
        id
    }
}

/// Adds the extension to the capabilities that `message` states, if it states any.
pub(super) fn declare_client_credentials(message: &mut Message) {
    let keys: &[&str] = if message.is(INITIALIZE) {
        &["params", "capabilities"]
    } else {
        &["params", "_meta", META_CAPABILITIES]
    };
    message.edit(|root, edits| {
        let Some(stated) = root.at(keys) else { return };
        let Ok(mut capabilities) = serde_json::from_slice::<serde_json::Map<_, _>>(stated.raw()) else {
            return;
        };
        if let Some(extensions) = capabilities.entry("extensions").or_insert(json!({})).as_object_mut() {
            extensions.insert(CLIENT_CREDENTIALS.into(), json!({}));
            edits.replace(stated.span(), json!(capabilities).to_string());
        }
    });
}
