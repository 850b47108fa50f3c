//! Stateless calls that take several rounds.
//!
//! A server may answer `input_required`, and the client then sends the same request again with what
//! was asked for. That must not cost a second call or a second approval. But a client can invent a
//! `requestState`, so only an exact repeat of a request that we saw answered so is a later round.

use std::collections::VecDeque;
use std::time::Duration;

use super::{MAX_HELD_BYTES, MAX_HELD_REQUESTS, elicitation};
use crate::context::Context;
use crate::engine::Role;
use crate::json::{Dialect, Document, Edits, Value};
use crate::message::{Known, Request};

/// The official clients give up after ten.
const MAX_ROUNDS: u8 = 16;
/// Time for a person to fill in a form.
const PATIENCE: Duration = Duration::from_secs(600);

/// How a request continues an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resumed {
    /// It is this round of a call that the server has begun.
    Round(u8),
    /// It brings a yes to our own question.
    Approved,
    /// It brings anything else.
    Declined,
}

impl Resumed {
    pub fn round(self) -> u8 {
        if let Self::Round(round) = self { round } else { 0 }
    }
}

#[derive(Debug, Default)]
pub(super) struct Rounds {
    /// Oldest first. Each can be used once.
    expected: VecDeque<Expected>,
}

#[derive(Debug)]
struct Expected {
    subject: Subject,
    state: Option<String>,
    asked: Vec<String>,
    /// Zero if the question was our own.
    round: u8,
    until: Duration,
}

/// What must stay the same from round to round.
#[derive(Debug, PartialEq, Eq)]
struct Subject {
    method: Option<Known>,
    name: String,
    arguments: Vec<u8>,
}

impl Subject {
    fn new(method: Option<Known>, params: Value<'_>) -> Self {
        let name = params.get(if method == Some(Known::ReadResource) { "uri" } else { "name" });
        Self {
            method,
            name: name.and_then(Value::as_str).unwrap_or_default().into_owned(),
            arguments: params.get("arguments").map_or(&b"{}"[..], Value::raw).to_vec(),
        }
    }

    fn of_line(method: Option<Known>, line: &[u8]) -> Option<Self> {
        Some(Self::new(method, Document::parse(line, Dialect::Lenient).ok()?.root().get("params")?))
    }
}

impl Expected {
    fn size(&self) -> usize {
        let texts = self.asked.iter().chain(&self.state).chain([&self.subject.name]);
        self.subject.arguments.len() + texts.map(String::len).sum::<usize>()
    }
}

impl Rounds {
    /// Notes that the server answered the request in `line`, which was its `round`, with `input_required`.
    pub fn expect(
        &mut self,
        now: Duration,
        method: Option<Known>,
        line: &[u8],
        round: u8,
        question: Question,
    ) {
        if let Some(subject) = Subject::of_line(method, line).filter(|_| round < MAX_ROUNDS) {
            let Question { state, asked } = question;
            self.push(Expected { subject, state, asked, round: round + 1, until: now + PATIENCE });
        }
    }

    pub fn expect_approval(&mut self, now: Duration, request: &Request, state: &str) {
        if let Some(subject) = Subject::of_line(request.method.known, &request.line) {
            let state = Some(state.to_owned());
            self.push(Expected { subject, state, asked: Vec::new(), round: 0, until: now + PATIENCE });
        }
    }

    fn push(&mut self, expected: Expected) {
        let mut size = expected.size() + self.expected.iter().map(Expected::size).sum::<usize>();
        while (size > MAX_HELD_BYTES || self.expected.len() >= MAX_HELD_REQUESTS)
            && let Some(oldest) = self.expected.pop_front()
        {
            size -= oldest.size();
        }
        self.expected.push_back(expected);
    }

    /// Matches a request to the round that it continues, and takes out answers to what was not asked.
    pub fn resume(
        &mut self,
        cx: &Context,
        request: &Request,
        params: Value<'_>,
        edits: &mut Edits,
    ) -> Option<Resumed> {
        let (state, responses) = (params.get("requestState"), params.get("inputResponses"));
        state.or(responses)?;
        self.expected.retain(|expected| expected.until > cx.now.steady);
        let (subject, state) = (Subject::new(request.method.known, params), state.and_then(Value::as_str));
        let is_match = |expected: &Expected| {
            expected.state.as_deref() == state.as_deref() && expected.subject == subject
        };
        let expected = self.expected.iter().position(is_match).and_then(|found| self.expected.remove(found));
        if expected.as_ref().is_some_and(|expected| expected.round == 0) {
            edits.retain_members(params, |member| {
                !member.key.is("requestState") && !member.key.is("inputResponses")
            });
            let answer = responses.and_then(|responses| responses.get(elicitation::QUESTION));
            return Some(if answer.is_some_and(elicitation::is_accepted) {
                Resumed::Approved
            } else {
                Resumed::Declined
            });
        }
        if cx.role == Role::Share {
            keep_asked_responses(params, expected.as_ref().map_or(&[], |expected| &expected.asked), edits);
        }
        expected.map(|expected| Resumed::Round(expected.round))
    }

    /// Until when a call that the budget has paid for may come back.
    pub fn paid_until(&self) -> Option<Duration> {
        let is_paid =
            |expected: &&Expected| expected.round > 0 && expected.subject.method == Some(Known::CallTool);
        self.expected.iter().rfind(is_paid).map(|expected| expected.until)
    }
}

/// What a server's `input_required` shows the client.
#[derive(Debug, Default)]
pub(super) struct Question {
    pub state: Option<String>,
    /// The keys of its `inputRequests`.
    pub asked: Vec<String>,
}

/// Servers hand a tool whatever `inputResponses` come, asked for or not, and roots could be among them.
pub(super) fn keep_asked_responses(params: Value<'_>, asked: &[String], edits: &mut Edits) {
    let Some(responses) = params.get("inputResponses") else { return };
    edits.retain_members(responses, |response| asked.iter().any(|key| response.key.is(key)));
}
