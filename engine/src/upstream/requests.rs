//! The requests of one side that the other has yet to answer.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::discriminant;
use std::sync::Arc;

use bytes::Bytes;

use crate::output::Asked;
use crate::record::CallId;
use crate::refusal::Refusal;
use crate::wire::Id;
use crate::wire::json::Value;
use crate::wire::message::{Known, Method};

/// The most requests that one side of a connection may have unanswered, those awaiting approval included.
pub(crate) const MAX_REQUESTS: usize = 1024;
/// The most bytes of a client's requests that are kept for one connection.
pub const MAX_HELD_BYTES: usize = 128 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Pending {
    pub asked: Asked,
    /// The id that its sender gave it, if it was passed on under another.
    pub original_id: Option<Id>,
    /// The protocol revision, if the request stated it.
    pub revision: Option<Arc<str>>,
    /// The request itself, where its answer cannot be dealt with without it.
    pub line: Option<Bytes>,
    /// Of what a later round must repeat, for a stateless request that may have one.
    pub digest: Option<[u8; 32]>,
    /// How many rounds of the same call came before.
    pub round: u8,
    pub cancelled: bool,
    /// Whether secrets were put back into it.
    pub has_secrets: bool,
    /// How many more requests share this id, which only a connection without rules lets happen.
    duplicates: usize,
}

impl Pending {
    pub fn new(asked: Asked) -> Self {
        Self {
            asked,
            original_id: None,
            revision: None,
            line: None,
            digest: None,
            round: 0,
            cancelled: false,
            has_secrets: false,
            duplicates: 0,
        }
    }

    pub fn is(&self, method: Known) -> bool {
        self.asked.method.is(method)
    }

    pub fn subject(&self) -> &str {
        self.asked.subject.as_deref().unwrap_or_default()
    }

    /// How many answers the sender still waits for.
    pub fn answers_due(&self) -> usize {
        usize::from(!self.cancelled) + self.duplicates
    }

    /// `refusal`, with a warning if it is the loss of a tool call that the server may have got.
    pub fn failure(&self, refusal: &Refusal, was_sent: bool) -> Refusal {
        match refusal {
            Refusal::Gone(cause) if was_sent && self.is(Known::CallTool) => {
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
pub(crate) struct Requests {
    /// Boxed, since the map shifts its values about.
    pending: BTreeMap<Id, Box<Pending>>,
    /// Most servers never answer a cancelled request and some answer late, so the newest of their ids
    /// stay reserved without counting against the limit.
    cancelled: VecDeque<Id>,
    /// For the cancelled requests whose ids were given up, the members that would mark their results.
    forgotten: BTreeSet<&'static str>,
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

    pub fn get(&self, id: &Id) -> Option<&Pending> {
        self.pending.get(id).map(Box::as_ref)
    }

    pub fn insert(&mut self, id: Id, pending: Pending) {
        self.pending.entry(id).and_modify(|first| first.duplicates += 1).or_insert_with(|| {
            self.bytes += pending.size();
            Box::new(pending)
        });
    }

    /// The id of the request that a response with this id is meant for, however carelessly it was copied.
    pub fn meant_by(&self, id: &Id) -> Id {
        let resembling = || self.pending.keys().find(|pending| pending.resembles(id));
        if self.pending.contains_key(id) { id } else { resembling().unwrap_or(id) }.clone()
    }

    /// Whether `result` seems to answer another request than the one with `id`. Taken for the answer to a ping, a
    /// listing would pass unfiltered.
    ///
    /// A client can bring that about in two ways. It can use the id of a cancelled request again once we have given
    /// it up. Or it can send both `1` and `"1"` to a server that confuses them, so that an id has to be mended.
    pub fn is_misplaced(&self, id: &Id, was_mended: bool, result: Value<'_>) -> bool {
        let [first, last] = [self.pending.first_key_value(), self.pending.last_key_value()]
            .map(|entry| entry.map(|(id, _)| discriminant(id)));
        let may_be_confused = was_mended || first != last;
        let expected = || self.get(id).and_then(|pending| pending.asked.method.result_key());
        let mut suspects =
            Method::RESULT_KEYS.into_iter().filter(|key| may_be_confused || self.forgotten.contains(key));
        suspects.any(|key| result.get(key).is_some() && Some(key) != expected())
    }

    /// Takes the request that a response with this id answers.
    pub fn take(&mut self, id: &Id) -> Option<Pending> {
        let mut pending = *self.pending.remove(id)?;
        if pending.duplicates > 0 {
            self.pending.insert(
                id.clone(),
                Box::new(Pending { duplicates: pending.duplicates - 1, ..pending.clone() }),
            );
            pending.duplicates = 0;
            return Some(pending);
        }
        if pending.cancelled {
            self.cancelled.retain(|cancelled| cancelled != id);
        }
        self.bytes -= pending.size();
        Some(pending)
    }

    /// Stops waiting for a request, and gives its call.
    pub fn cancel(&mut self, id: &Id) -> Option<CallId> {
        let pending = self.pending.get_mut(id).filter(|pending| !pending.cancelled)?;
        let call = pending.asked.call;
        pending.cancelled = true;
        self.bytes -= pending.size();
        pending.line = None;
        self.cancelled.push_back(id.clone());
        if self.cancelled.len() > MAX_REQUESTS {
            let oldest = self.cancelled.pop_front().and_then(|oldest| self.pending.remove(&oldest));
            self.forgotten.extend(oldest.and_then(|oldest| oldest.asked.method.result_key()));
        }
        Some(call)
    }

    /// Takes them all, oldest first.
    pub fn take_all(&mut self) -> Vec<(Id, Pending)> {
        let mut all: Vec<_> =
            std::mem::take(self).pending.into_iter().map(|(id, pending)| (id, *pending)).collect();
        all.sort_by_key(|(_, pending)| pending.asked.since);
        all
    }

    /// Those that the sender still waits for.
    pub fn live(&self) -> impl Iterator<Item = (&Id, &Pending)> {
        self.pending
            .iter()
            .filter(|(_, pending)| pending.answers_due() > 0)
            .map(|(id, pending)| (id, &**pending))
    }
}
