//! Asking a server, with no token, for things that run nothing, in order to be told how to log in.

use bytes::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use mcpwire_engine::wire::{Id, META_CAPABILITIES, META_VERSION, compose};
use mcpwire_transports::Connector;
use mcpwire_transports::timer::within;
use serde_json::json;

use super::network::{REQUEST_TIMEOUT, shown};
use super::{Challenge, OauthError};
use crate::address::Address;
use crate::agent::{Agent, Request};
use crate::message::{INITIALIZE, LIST_TOOLS, Message};
use crate::metadata::{Parameters, SESSION_ID};

struct Prober<'a> {
    agent: Agent,
    address: &'a Address,
    session: Option<HeaderValue>,
}

/// The server's challenge, if it makes one.
pub(super) async fn probe(address: &Address, connector: &Connector) -> Result<Option<Challenge>, OauthError> {
    let client = json!({ "name": "mcpwire", "version": env!("CARGO_PKG_VERSION") });
    let handshake = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let stateless = json!({ "_meta": { META_VERSION: "2026-07-28", META_CAPABILITIES: {} } });
    let message =
        |method, params| Some(Message::own(compose::request(Some(&Id::Integer(0)), method, &params)));
    // Some servers guard only what follows the handshake, some refuse an old revision before they look for a token,
    // and an HTTP+SSE server has only its GET.
    let attempts = [
        (Method::POST, message(INITIALIZE, handshake)),
        (Method::POST, message(LIST_TOOLS, json!({}))),
        (Method::POST, message(LIST_TOOLS, stateless)),
        (Method::GET, None),
    ];
    let (mut prober, mut challenge) =
        (Prober { agent: Agent::new(connector.clone()), address, session: None }, None);
    for (method, message) in attempts {
        challenge = prober.ask(method, message).await?;
        if challenge.is_some() {
            break;
        }
    }
    if prober.session.is_some() {
        // If this fails, the session expires by itself.
        let _ = prober.ask(Method::DELETE, None).await;
    }
    Ok(challenge)
}

impl Prober<'_> {
    async fn ask(
        &mut self,
        method: Method,
        message: Option<Message>,
    ) -> Result<Option<Challenge>, OauthError> {
        let mut headers: HeaderMap = self.address.headers.clone();
        headers.remove(AUTHORIZATION);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(crate::JSON));
        match message.as_ref().filter(|message| message.revision.is_some()) {
            Some(stateless) => headers.extend(Parameters::default().headers(stateless)),
            None => headers.extend(self.session.clone().map(|id| (SESSION_ID, id))),
        }
        let (url, body) = (&self.address.url, message.map_or(Bytes::new(), |message| message.body()));
        let request = Request { method, url: url.clone(), headers, body, is_repeatable: true };
        let response = within(REQUEST_TIMEOUT, self.agent.send(&request))
            .await
            .ok_or(OauthError::Timeout(shown(url)))?;
        let response = response.map_err(|cause| OauthError::Send { url: shown(url), cause })?;
        self.session = self.session.take().or(response.headers().get(SESSION_ID).cloned());
        Ok((response.status() == StatusCode::UNAUTHORIZED).then(|| Challenge::read(response.headers())))
    }
}
