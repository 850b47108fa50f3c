//! Limits what a guest or a server can add to the record beyond the tool calls that a quota counts.
//!
//! Refused calls, pings and lines of stderr cost their sender nothing, so it could fill the disk with them, and then
//! act unrecorded. Each principal therefore has two allowances of bytes, one for its clients and one for its servers.
//! Time and forwarded calls refill them. What does not fit is counted, and the counts are recorded instead.
//!
//! A forwarded call is always recorded. So is the response to any request that was. A quota counts only tool calls, so
//! the other calls, such as reads of resources, draw on a third allowance. Leaving those out would hide what a guest
//! did, so they are refused while it is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::record::{CallId, ConnectionId, Message, MessageKind, Omitted, Record, RecordKind, Verdict};
use crate::refusal::Refusal;
use crate::rules::Principal;
use crate::settings::Settings;
use crate::time::Now;
use crate::wire::Side;

/// The most that an allowance holds, and what it starts with.
const BURST: i64 = 4 << 20;
const BYTES_PER_SECOND: i64 = 4096;
const BYTES_PER_CALL: i64 = 16 << 10;
/// About what a row takes in a log, besides its text.
const OVERHEAD: i64 = 256;
/// Logs cut long messages, so none costs more than this. An allowance is never further in debt either.
const GREATEST_COST: i64 = 1 << 20;
/// Counts are recorded this long after the first thing that they stand for.
const SUMMARY_DELAY: Duration = Duration::from_secs(10);
/// A client is flooding once refused messages of this cost have been left out, with no pause of [`SUMMARY_DELAY`].
const FLOOD: i64 = 8 << 20;
/// Requests may go unanswered for good, so only this many of those left out are remembered.
const MAX_OMITTED_CALLS: usize = 1 << 16;

pub(crate) struct Rations {
    trusts_client: bool,
    records_results: bool,
    /// What belongs to no connection is under `None`.
    allowances: BTreeMap<Option<Principal>, Allowances>,
    summaries: BTreeMap<(Option<ConnectionId>, Side), Summary>,
    omitted_calls: BTreeSet<CallId>,
    /// For each connection that is over its ration: the cost of its refused messages, and when the last one came.
    floods: BTreeMap<ConnectionId, (i64, Duration)>,
}

struct Allowances {
    /// What is left, by [`Side`].
    bytes: [i64; 2],
    /// What is left for calls that no quota counts. Many may be under way when it runs out, so its debt has no limit.
    for_calls: i64,
    refilled_at: Duration,
}

/// Counts that have yet to be recorded.
struct Summary {
    /// Says whose they are.
    record: Record,
    counts: Omitted,
    due: Duration,
}

impl Rations {
    pub fn new(settings: &Settings) -> Self {
        let (trusts_client, records_results) = (settings.trust_client, settings.records_results);
        let (allowances, summaries, omitted_calls, floods) = Default::default();
        Self { trusts_client, records_results, allowances, summaries, omitted_calls, floods }
    }

    /// Whether `record` is to be kept. Otherwise it is counted.
    pub fn admit(&mut self, now: Duration, principal: Option<&Principal>, record: &Record) -> bool {
        let Some((from, size)) = sender(&record.kind) else { return true };
        let cost = OVERHEAD + size.min(GREATEST_COST as usize) as i64;
        let (mut follows_request, mut request) = (None, None);
        if let RecordKind::Message(message) = &record.kind {
            match message.kind {
                MessageKind::Response { .. } if message.method.is_some() => {
                    follows_request = message.call.map(|call| !self.omitted_calls.remove(&call));
                }
                MessageKind::Request => request = message.call,
                _ => {}
            }
            if message.is_forwarded_call() {
                self.charge_call(now, principal, message, cost);
                return true;
            }
        }
        if from == Side::Client && self.trusts_client && follows_request != Some(false) {
            return true;
        }
        let left = &mut self.allowances(now, principal).bytes[from as usize];
        if follows_request.unwrap_or(*left > 0) {
            *left = (*left - cost).max(-GREATEST_COST);
            return true;
        }
        self.omitted_calls.extend(request);
        if self.omitted_calls.len() > MAX_OMITTED_CALLS {
            self.omitted_calls.pop_first();
        }
        self.count(now, from, size, cost, record);
        false
    }

    fn charge_call(&mut self, now: Duration, principal: Option<&Principal>, message: &Message, cost: i64) {
        if message.counted {
            let allowances = self.allowances(now, principal);
            allowances.refill(BYTES_PER_CALL);
            // Enough for the page or the task's output that goes with it, and no more than it could take itself.
            allowances.for_calls = (allowances.for_calls + GREATEST_COST).min(BURST);
        } else if message.method.as_deref() != Some("tools/call") {
            let is_kept = message.from == Side::Client || self.records_results;
            self.allowances(now, principal).for_calls -= if is_kept { cost } else { OVERHEAD };
        }
    }

    /// Whether the record has room for a call that no quota counts. A principal whose tool calls have no limit could
    /// fill the disk with those, so nothing is gained by holding it to one here.
    pub fn check_call(
        &mut self,
        now: Duration,
        principal: &Principal,
        is_limited: bool,
    ) -> Result<(), Refusal> {
        let left = &mut self.allowances(now, Some(principal)).for_calls;
        if !is_limited {
            *left = BURST;
        }
        match *left {
            1.. => Ok(()),
            debt => Err(Refusal::RationSpent { seconds: 1 - debt / BYTES_PER_SECOND }),
        }
    }

    fn allowances(&mut self, now: Duration, principal: Option<&Principal>) -> &mut Allowances {
        let full = Allowances { bytes: [BURST; 2], for_calls: BURST, refilled_at: now };
        let allowances = self.allowances.entry(principal.cloned()).or_insert(full);
        // In whole seconds, so that frequent refills do not each round down to nothing.
        let seconds = now.saturating_sub(allowances.refilled_at).as_secs();
        allowances.refilled_at += Duration::from_secs(seconds);
        allowances.refill(seconds.cast_signed().saturating_mul(BYTES_PER_SECOND));
        allowances
    }

    fn count(&mut self, now: Duration, from: Side, size: usize, cost: i64, record: &Record) {
        let (is_blocked, redactions) = match &record.kind {
            RecordKind::Message(message) => match &message.verdict {
                Verdict::Redacted(findings) => (false, findings.values().sum()),
                verdict => (matches!(verdict, Verdict::Blocked { .. }), 0),
            },
            other => (matches!(other, RecordKind::EgressRefused { .. }), 0),
        };
        if let Some(connection) = record.connection.filter(|_| is_blocked && from == Side::Client) {
            let (total, last) = self.floods.entry(connection).or_default();
            let earlier = if now.saturating_sub(*last) < SUMMARY_DELAY { *total } else { 0 };
            (*total, *last) = (earlier + cost, now);
        }
        let nothing = Omitted { from, events: 0, blocked: 0, redactions: 0, bytes: 0 };
        let Summary { counts, .. } =
            self.summaries.entry((record.connection, from)).or_insert_with(|| Summary {
                // Without what it held, which may be large.
                record: Record {
                    kind: RecordKind::Omitted(nothing),
                    guest: record.guest.clone(),
                    server: record.server.clone(),
                    ..*record
                },
                counts: nothing,
                due: now + SUMMARY_DELAY,
            });
        counts.events += 1;
        counts.blocked += u64::from(is_blocked);
        counts.redactions = counts.redactions.saturating_add(redactions);
        counts.bytes += size as u64;
    }

    /// Whether this connection's client keeps sending what is refused, long after its ration ran out.
    pub fn is_flooding(&self, connection: ConnectionId) -> bool {
        self.floods.get(&connection).is_some_and(|&(total, _)| total >= FLOOD)
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        self.summaries.values().map(|summary| summary.due).min()
    }

    /// The counts that are due, and those that must come before `next`, since it ends their connection or the run.
    pub fn take_summaries(&mut self, now: Now, next: Option<&Record>) -> Vec<Record> {
        let is_ended = |connection: Option<ConnectionId>| {
            next.is_some_and(|next| next.connection.is_none() || next.connection == connection)
        };
        self.floods.retain(|&connection, _| !is_ended(Some(connection)));
        let taken = (self.summaries)
            .extract_if(.., |&(connection, _), summary| summary.due <= now.steady || is_ended(connection));
        taken
            .map(|(_, Summary { record, counts, .. })| Record {
                at: now.wall,
                kind: RecordKind::Omitted(counts),
                ..record
            })
            .collect()
    }
}

impl Allowances {
    fn refill(&mut self, bytes: i64) {
        self.bytes = self.bytes.map(|left| left.saturating_add(bytes).min(BURST));
        self.for_calls = self.for_calls.saturating_add(bytes).min(BURST);
    }
}

/// The side that can cause this at will, if one can, and its size.
fn sender(kind: &RecordKind) -> Option<(Side, usize)> {
    match kind {
        RecordKind::Message(message) => {
            // A response is the doing of whoever asked, or sent what we refused.
            let is_reply = matches!(message.kind, MessageKind::Response { .. })
                && (message.method.is_some() || message.refusal.is_some());
            Some((if is_reply { message.from.other() } else { message.from }, message.size))
        }
        RecordKind::ServerOutput(_, line) => Some((Side::Server, line.len())),
        RecordKind::EgressRefused { target, .. } => Some((Side::Server, target.len())),
        RecordKind::Refused { .. } | RecordKind::PathChanged(_) => Some((Side::Client, 0)),
        _ => None,
    }
}
