//! The requests of one side that the other has yet to answer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::MAX_HELD_REQUESTS;
use crate::message::{Id, Known, Method, Request};
use crate::refusal::Refusal;

#[derive(Clone, Debug)]
pub(super) struct Pending {
    pub method: Method,
    pub tool: Option<Arc<str>>,
    pub since: Duration,
    /// The request itself, where its answer cannot be dealt with without it.
    pub line: Option<Bytes>,
    /// How many rounds of the same call came before.
    pub round: u8,
    pub cancelled: bool,
    /// How many more requests share this id, which only an engine without rules lets happen.
    twins: usize,
}

impl Pending {
    pub fn new(request: &Request, since: Duration) -> Self {
        let (method, tool) = (request.method.clone(), request.tool.clone());
        Self { method, tool, since, line: None, round: 0, cancelled: false, twins: 0 }
    }

    /// How many answers the sender still waits for.
    pub fn answers_due(&self) -> usize {
        usize::from(!self.cancelled) + self.twins
    }

    /// `refusal`, with a warning if it is the loss of a tool call that the server may have got.
    pub fn failure(&self, refusal: &Refusal, was_sent: bool) -> Refusal {
        match refusal {
            Refusal::Gone(cause) if was_sent && self.method.is(Known::CallTool) => {
                Refusal::MayHaveRun(cause.clone())
            }
            other => other.clone(),
        }
    }

    fn size(&self) -> usize {
        self.line.as_ref().map_or(0, Bytes::len)
    }
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    pending: BTreeMap<Id, Pending>,
    /// Most servers never answer a cancelled request and some answer late, so the newest of their ids
    /// stay reserved without counting against the limit.
    cancelled: VecDeque<Id>,
    bytes: usize,
}

impl Requests {
    /// How many count against the limit.
    pub fn count(&self) -> usize {
        self.pending.len() - self.cancelled.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.pending.contains_key(id)
    }

    pub fn insert(&mut self, id: Id, pending: Pending) {
        if let Some(first) = self.pending.get_mut(&id) {
            first.twins += 1;
            return;
        }
        self.bytes += pending.size();
        self.pending.insert(id, pending);
    }

    /// The id that a response with this one is for. Official clients take `"1"` as the answer to request `1`.
    pub fn meant_by(&self, id: Id) -> Id {
        let Id::Text(text) = &id else { return id };
        let number = text.parse().ok().map(Id::Integer);
        number.filter(|number| !self.contains(&id) && self.contains(number)).unwrap_or(id)
    }

    /// Takes the request that a response with this id answers.
    pub fn take(&mut self, id: &Id) -> Option<Pending> {
        let mut pending = self.pending.remove(id)?;
        if pending.twins > 0 {
            self.pending.insert(id.clone(), Pending { twins: pending.twins - 1, ..pending.clone() });
            pending.twins = 0;
            return Some(pending);
        }
        if pending.cancelled {
            self.cancelled.retain(|cancelled| cancelled != id);
        }
        self.bytes -= pending.size();
        Some(pending)
    }

    pub fn cancel(&mut self, id: &Id) {
        let Some(pending) = self.pending.get_mut(id).filter(|pending| !pending.cancelled) else { return };
        pending.cancelled = true;
        self.bytes -= pending.size();
        pending.line = None;
        // A listing's id is never given up: its late answer would pass unfiltered as another's.
        if pending.method.listing().is_some() {
            return;
        }
        self.cancelled.push_back(id.clone());
        if self.cancelled.len() > MAX_HELD_REQUESTS
            && let Some(oldest) = self.cancelled.pop_front()
        {
            self.pending.remove(&oldest);
        }
    }

    /// Forgets a `subscriptions/listen` that the server has ended without an answer.
    pub fn end_listen(&mut self, id: &Id) {
        if self.pending.get(id).is_some_and(|pending| pending.method.is(Known::Listen)) {
            self.take(id);
        }
    }

    /// Takes them all, oldest first.
    pub fn take_all(&mut self) -> Vec<(Id, Pending)> {
        let mut all: Vec<_> = std::mem::take(self).pending.into_iter().collect();
        all.sort_by_key(|(_, pending)| pending.since);
        all
    }

    /// Whether any is worth waiting for. A `subscriptions/listen` stays unanswered while it lives.
    pub fn awaits_answers(&self) -> bool {
        self.live().any(|pending| !pending.method.is(Known::Listen))
    }

    pub fn has_live_call(&self) -> bool {
        self.live().any(|pending| pending.method.is(Known::CallTool) || pending.method.is(Known::TaskResult))
    }

    fn live(&self) -> impl Iterator<Item = &Pending> {
        self.pending.values().filter(|pending| pending.answers_due() > 0)
    }
}
