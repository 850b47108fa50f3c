//! Which requests are let in, and what they are. There is no I/O here.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::{HeaderMap, StatusCode};
use mcpwire_engine::wire::json::Kind;
use mcpwire_engine::wire::{Id, META_CAPABILITIES, compose};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use crate::header_text;
use crate::message::{INITIALIZE, Message};
use crate::metadata::{HEADER_MISMATCH, PROTOCOL_VERSION, SESSION_ID, UNSUPPORTED_VERSION};

/// The token stands before these, since some clients choose a transport by the ending, or replace any other path.
pub(super) const ENDINGS: [&str; 2] = ["/mcp", "/sse"];
const HANDSHAKE_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const STATELESS_REVISIONS: [&str; 1] = ["2026-07-28"];
/// The stateless protocol lacks these. They would change the one server that all its clients use.
const STATEFUL_METHODS: [&str; 5] =
    [INITIALIZE, "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

pub(super) const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const MISSING_CAPABILITY: i64 = -32021;

/// A request that we answer ourselves, with an error.
#[derive(Debug)]
pub(super) struct Rejection {
    pub status: StatusCode,
    id: Option<Id>,
    error: Value,
}

impl Rejection {
    pub fn new(status: StatusCode, code: i64, text: &str) -> Self {
        Self { status, id: None, error: json!({ "code": code, "message": format!("[MCPWire] {text}") }) }
    }

    pub fn invalid(status: StatusCode, text: &str) -> Self {
        Self::new(status, INVALID_REQUEST, text)
    }

    pub fn wrong_method() -> Self {
        Self::invalid(StatusCode::METHOD_NOT_ALLOWED, "This is an MCP server: POST a message to it.")
    }

    pub fn header_mismatch(name: &str) -> Self {
        let text = format!("The header {name} is missing, or differs from the body.");
        Self::new(StatusCode::BAD_REQUEST, HEADER_MISMATCH, &text)
    }

    pub fn answering(self, id: Option<&Id>) -> Self {
        Self { id: id.cloned(), ..self }
    }

    pub fn body(&self) -> bytes::Bytes {
        compose::error(self.id.as_ref(), &self.error)
    }
}

pub(super) struct Gate {
    pub token: String,
    /// Whether other machines may connect, and so name us by any of our addresses.
    pub is_remote: bool,
    /// More names for us, and for the pages that may call us.
    pub hosts: Vec<String>,
}

impl Gate {
    /// Keeps out web pages, also those that have pointed a name of their own at this machine.
    pub fn check_caller(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        let is_allowed = |url: &str, any_address: bool| {
            let Ok(url) = Url::parse(url) else { return false };
            let is_ours = |address: IpAddr| any_address || address.is_loopback();
            self.hosts.iter().any(|host| url.host_str().is_some_and(|named| named.eq_ignore_ascii_case(host)))
                || match url.host().filter(|_| url.username().is_empty()) {
                    Some(Host::Domain(name)) => name == "localhost",
                    Some(Host::Ipv4(address)) => is_ours(address.into()),
                    Some(Host::Ipv6(address)) => is_ours(address.into()),
                    None => false,
                }
        };
        let refusal = |header| {
            let text = format!(
                "The {header} header does not name this machine. To accept that name, add it with --allow-host."
            );
            Err(Rejection::invalid(StatusCode::FORBIDDEN, &text))
        };
        if !header_text(headers, HOST)
            .is_some_and(|host| is_allowed(&format!("http://{host}"), self.is_remote))
        {
            return refusal("Host");
        }
        match headers
            .get_all(ORIGIN)
            .iter()
            .all(|origin| origin.to_str().is_ok_and(|origin| is_allowed(origin, false)))
        {
            true => Ok(()),
            false => refusal("Origin"),
        }
    }

    pub fn check_token(&self, path: &str, headers: &HeaderMap) -> Result<(), Rejection> {
        let path = path.trim_end_matches('/');
        let in_path = ENDINGS
            .iter()
            .find_map(|ending| path.strip_suffix(ending))
            .map(|rest| rest.strip_prefix('/').unwrap_or(rest));
        let in_path = in_path
            .ok_or_else(|| Rejection::invalid(StatusCode::NOT_FOUND, "Use the URL that mcpwire printed."))?;
        let bearer = header_text(headers, AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        if [in_path]
            .into_iter()
            .chain(bearer)
            .any(|given| given.as_bytes().ct_eq(self.token.as_bytes()).into())
        {
            return Ok(());
        }
        let text = "The token is missing or wrong. Use the URL that mcpwire printed; --token-file keeps it the same.";
        Err(Rejection::invalid(StatusCode::UNAUTHORIZED, text))
    }
}

/// Whether these messages are of the stateless protocol. If they are, all but their `Mcp-*` headers is checked.
pub(super) fn is_stateless(headers: &HeaderMap, messages: &[Message]) -> Result<bool, Rejection> {
    if messages.iter().any(Message::has_unusable_id) {
        return Err(Rejection::invalid(StatusCode::BAD_REQUEST, "An id must be a short string or a number."));
    }
    let stated = header_text(headers, PROTOCOL_VERSION);
    let is_older = stated.is_none_or(|revision| HANDSHAKE_REVISIONS.contains(&revision));
    let is_known = stated.is_some_and(|revision| STATELESS_REVISIONS.contains(&revision));
    let [message] = messages else {
        let is_batch = is_older
            && !messages.is_empty()
            && !messages.iter().any(|it| it.revision.is_some() || it.is(INITIALIZE));
        return is_batch
            .then_some(false)
            .ok_or(Rejection::invalid(StatusCode::BAD_REQUEST, "Send one message at a time."));
    };
    let rejection = match (&message.revision, stated) {
        // The server settles the revision of a handshake, and may know a later one than we do.
        (None, _) if is_older || (!is_known && message.is(INITIALIZE)) => return Ok(false),
        (None, Some(revision)) if !is_known || headers.contains_key(SESSION_ID) => unsupported(revision),
        (Some(revision), _) if Some(revision.as_str()) != stated => {
            Rejection::header_mismatch("MCP-Protocol-Version")
        }
        (Some(revision), _) if !is_known => unsupported(revision),
        _ if message.method.is_none() => Rejection::invalid(
            StatusCode::BAD_REQUEST,
            "In this protocol revision, a client sends no responses.",
        ),
        _ if STATEFUL_METHODS.iter().any(|method| message.is(method)) => Rejection::new(
            StatusCode::NOT_FOUND,
            METHOD_NOT_FOUND,
            "This protocol revision has no such method.",
        ),
        _ if message.id.is_none() || (message.revision.is_some() && has_capabilities(message)) => {
            return Ok(true);
        }
        _ => Rejection::new(
            StatusCode::BAD_REQUEST,
            INVALID_PARAMS,
            "`_meta` must state the revision and the capabilities.",
        ),
    };
    Err(rejection.answering(message.request_id()))
}

/// Checks the revision that a GET or a DELETE in a session states.
pub(super) fn check_revision(headers: &HeaderMap) -> Result<(), Rejection> {
    let other = header_text(headers, PROTOCOL_VERSION).filter(|stated| !HANDSHAKE_REVISIONS.contains(stated));
    match other {
        // The stateless protocol has neither method.
        Some(revision) if STATELESS_REVISIONS.contains(&revision) => Err(Rejection::wrong_method()),
        Some(revision) => Err(unsupported(revision)),
        None => Ok(()),
    }
}

fn has_capabilities(message: &Message) -> bool {
    message.find(|root| Some(root.at(&["params", "_meta", META_CAPABILITIES])?.kind())) == Some(Kind::Object)
}

fn unsupported(revision: &str) -> Rejection {
    let mut rejection =
        Rejection::new(StatusCode::BAD_REQUEST, UNSUPPORTED_VERSION, "Unsupported protocol revision.");
    rejection.error["data"] = json!({ "supported": STATELESS_REVISIONS, "requested": revision });
    rejection
}

/// The status for a stateless request's answer.
pub(super) fn status_for(error_code: Option<i64>, is_discovery: bool) -> StatusCode {
    match error_code {
        // The server is of an older revision. A 404 would tell the client that it is not.
        Some(METHOD_NOT_FOUND | INVALID_PARAMS) if is_discovery => StatusCode::BAD_REQUEST,
        Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn gate(is_remote: bool) -> Gate {
        Gate { token: "right".into(), is_remote, hosts: vec!["box.example".into()] }
    }

    #[test]
    fn only_this_machine_and_named_hosts_are_let_in() {
        let allows =
            |is_remote, pairs: &[(&str, &str)]| gate(is_remote).check_caller(&headers(pairs)).is_ok();
        for host in ["localhost:1", "LOCALHOST", "127.0.0.1:80", "[::1]:1", "Box.example:1"] {
            assert!(allows(false, &[("host", host), ("origin", &format!("http://{host}"))]), "{host}");
        }
        for host in
            ["a.example", "localhost.a.example", "127.0.0.1.a.example", "a.example@localhost", "", "null"]
        {
            assert!(!allows(true, &[("host", host)]), "{host}");
            assert!(!allows(true, &[("host", "localhost"), ("origin", &format!("http://{host}"))]), "{host}");
        }
        assert!(!allows(false, &[]) && !allows(false, &[("host", "localhost"), ("origin", "null")]));
        assert!(!allows(false, &[("host", "10.0.0.1")]) && allows(true, &[("host", "10.0.0.1")]));
        assert!(!allows(true, &[("host", "10.0.0.1"), ("origin", "http://10.0.0.2")]));
    }

    #[test]
    fn the_whole_token_must_stand_in_the_path_or_be_the_bearer() {
        let status = |path, bearer: &str| {
            gate(false)
                .check_token(path, &headers(&[("authorization", bearer)]))
                .map_or_else(|it| it.status.as_u16(), |()| 200)
        };
        assert_eq!(
            [status("/right/mcp", ""), status("/right/sse/", "Bearer x"), status("/mcp", "bearer right")],
            [200; 3]
        );
        assert_eq!(
            [
                status("/mcp", ""),
                status("/righ/mcp", ""),
                status("/mcp/", "Basic right"),
                status("/mcp", "Bearer ")
            ],
            [401; 4]
        );
        assert_eq!([status("/rightmcp", ""), status("/.well-known/oauth-protected-resource", "")], [404; 2]);
    }

    #[test]
    fn a_token_in_base64_may_start_with_a_slash() {
        let gate = Gate { token: "/a/".into(), ..gate(false) };
        assert!(gate.check_token("//a//mcp", &HeaderMap::new()).is_ok());
    }
}
