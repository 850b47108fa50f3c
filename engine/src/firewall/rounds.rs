//! Stateless calls that take several rounds.
//!
//! A server may answer `input_required`, and the client then sends the same request again with what
//! was asked for. That must not cost a second call or a second approval. But a client can invent a
//! `requestState`, so only an exact repeat of a request that we saw answered so is a later round.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::record::CallId;
use crate::upstream::MAX_REQUESTS;
use crate::wire::json::Value;
use crate::wire::message::{Known, Method, Request};

/// The official clients give up after ten.
const MAX_ROUNDS: u8 = 16;
/// Time for a person to fill in a form.
const ROUND_TIMEOUT: Duration = Duration::from_secs(600);

/// The requests that may come again, oldest first. Each can do so once.
#[derive(Debug, Default)]
pub(super) struct Rounds(VecDeque<Expected>);

#[derive(Debug)]
struct Expected {
    digest: [u8; 32],
    state: Option<[u8; 32]>,
    is_tool_call: bool,
    until: Duration,
    round: Round,
}

/// The next round of a call.
#[derive(Debug)]
pub(super) struct Round {
    pub call: CallId,
    /// How many rounds the server has answered. Zero if the question was our own.
    pub number: u8,
    /// The keys of the `inputRequests` that the client was shown.
    pub asked: Vec<String>,
}

impl Rounds {
    /// Notes that a request with this [`digest`] was answered with `input_required` and this `requestState`.
    pub fn expect(
        &mut self,
        now: Duration,
        method: &Method,
        digest: [u8; 32],
        state: Option<&str>,
        round: Round,
    ) {
        if round.number > MAX_ROUNDS {
            return;
        }
        if self.0.len() >= MAX_REQUESTS {
            self.0.pop_front();
        }
        let (state, is_tool_call) =
            (state.map(|state| hash(&[state.as_bytes()])), method.is(Known::CallTool));
        self.0.push_back(Expected { digest, state, is_tool_call, until: now + ROUND_TIMEOUT, round });
    }

    /// The round that a request with this [`digest`] and these `params` is, if it continues an earlier one.
    pub fn resume(&mut self, now: Duration, digest: [u8; 32], params: Value<'_>) -> Option<Round> {
        let state = params.get("requestState");
        state.or(params.get("inputResponses"))?;
        self.0.retain(|expected| expected.until > now);
        let state = state.and_then(Value::as_str).map(|state| hash(&[state.as_bytes()]));
        let found =
            self.0.iter().position(|expected| (expected.digest, expected.state) == (digest, state))?;
        self.0.remove(found).map(|expected| expected.round)
    }

    /// Until when a call that the budget has paid for may come back.
    pub fn paid_until(&self) -> Option<Duration> {
        let is_paid = |expected: &&Expected| expected.round.number > 0 && expected.is_tool_call;
        self.0.iter().rfind(is_paid).map(|expected| expected.until)
    }
}

/// Of what must stay the same from round to round, so that large arguments need not be kept.
/// `None` if the request can have no rounds.
pub(super) fn digest(request: &Request) -> Option<[u8; 32]> {
    (request.is_stateless() && request.method.has_rounds()).then(|| {
        let arguments = if request.method.is(Known::CallTool) { request.arguments() } else { Bytes::new() };
        hash(&[request.method.name.as_bytes(), request.subject().as_bytes(), &arguments])
    })
}

fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update(part.len().to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize().into()
}
