//! One memory budget for all connections, divided so that none starves another.
//!
//! A connection's usage is the unfinished lines in its framers, plus every message of its that is still alive: in a
//! pipe's queue, on a link, or waiting for the record. The budget is kept by not reading:
//!
//! - A connection under its small guaranteed share is always read, so small calls never wait.
//! - All are read while the total fits in the common pool.
//! - Otherwise they take turns. If all waited, each with part of a large message, none would ever finish one and free
//!   its memory. So one at a time goes on, into a reserve that is large enough for any message.
//!
//! A connection that stalls in its turn while others wait is closed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;

use crate::record::ConnectionId;

/// Memory is freed by whoever drops a message, without an event, so a connection that waits asks again this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// In its turn, a connection must add [`PROGRESS`] bytes to an unfinished line in this time.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(3);
const PROGRESS: usize = 512 << 10;
/// How much of a finished message has been taken cannot be seen, so there is more time for that.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// About what a message costs in queues and tables, beyond its bytes.
const OVERHEAD: usize = 128;

/// Counts the bytes of messages for as long as any clone or slice of them is alive.
#[derive(Clone, Default)]
pub(crate) struct Meter {
    own: Arc<AtomicUsize>,
    /// What this meter and all that were [split](Self::split) from the same one count together.
    total: Arc<AtomicUsize>,
}

struct Metered {
    bytes: Bytes,
    cost: usize,
    meter: Meter,
}

impl Meter {
    /// A new meter that adds to the same total.
    pub fn split(&self) -> Self {
        Self { own: Arc::default(), total: self.total.clone() }
    }

    pub fn track(&self, bytes: Bytes) -> Bytes {
        let cost = bytes.len() + OVERHEAD;
        self.track_at(cost, bytes)
    }

    /// Counts `bytes` as `cost`.
    pub fn track_at(&self, cost: usize, bytes: Bytes) -> Bytes {
        self.own.fetch_add(cost, Ordering::Relaxed);
        self.total.fetch_add(cost, Ordering::Relaxed);
        Bytes::from_owner(Metered { bytes, cost, meter: self.clone() })
    }

    pub fn own(&self) -> usize {
        self.own.load(Ordering::Relaxed)
    }

    pub fn total(&self) -> usize {
        self.total.load(Ordering::Relaxed)
    }
}

impl AsRef<[u8]> for Metered {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        self.meter.own.fetch_sub(self.cost, Ordering::Relaxed);
        self.meter.total.fetch_sub(self.cost, Ordering::Relaxed);
    }
}

/// How a budget is divided. Half of it is the reserve, since a message can be in memory four times at once: as it
/// came, decoded for the redactor, redacted, and masked for the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shares {
    /// What any connection may hold without waiting. An eighth of the budget, among all.
    pub guaranteed: usize,
    /// What a transport may buffer for one connection that is not being read. Another eighth, among all.
    pub receive_window: usize,
    /// What all may hold together before they take turns. A quarter of the budget.
    pub pool: usize,
}

impl Shares {
    pub(crate) fn new(budget: usize, connections: usize) -> Self {
        let each = budget / 8 / connections.max(1);
        Self { guaranteed: each, receive_window: each, pool: budget / 4 }
    }
}

/// What one connection holds that goes away by itself. Calls that wait for approval do not, and are left out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Footprint {
    pub unfinished: usize,
    pub in_transit: usize,
}

impl Footprint {
    pub fn total(self) -> usize {
        self.unfinished + self.in_transit
    }
}

/// Whose turn it is, and who waits for one.
#[derive(Default)]
pub(crate) struct Turns {
    turn: Option<Turn>,
    waiting: BTreeMap<ConnectionId, Waiter>,
}

struct Turn {
    holder: ConnectionId,
    peak: usize,
    progress: (Duration, usize),
}

struct Waiter {
    since: Duration,
    asked_at: Duration,
    holds: usize,
}

impl Turns {
    /// Whether a connection that is over its guaranteed share may be read while the pool is full.
    pub fn request(&mut self, now: Duration, connection: ConnectionId, footprint: Footprint) -> bool {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.holder == connection)
            && !turn.is_over(now, footprint)
        {
            return true;
        }
        self.release(connection, false);
        let waiter = self.waiting.entry(connection).or_insert(Waiter { since: now, asked_at: now, holds: 0 });
        (waiter.asked_at, waiter.holds) = (now, footprint.total());
        // The smallest goes first, being likely to finish soonest, unless another has waited long.
        let rank = |waiter: &Waiter| ((waiter.since + DRAIN_TIMEOUT).min(now), waiter.holds, waiter.since);
        let next = self.waiting.iter().min_by_key(|(_, waiter)| rank(waiter)).map(|(&next, _)| next);
        if self.turn.is_some() || next != Some(connection) {
            return false;
        }
        self.waiting.remove(&connection);
        let held = footprint.total();
        self.turn = Some(Turn { holder: connection, peak: held, progress: (now, held) });
        true
    }

    /// Ends a connection's turn, and with `is_done` its wait for one.
    pub fn release(&mut self, connection: ConnectionId, is_done: bool) {
        self.turn.take_if(|turn| turn.holder == connection);
        if is_done {
            self.waiting.remove(&connection);
        }
    }

    pub fn poll_timeout(&self, now: Duration) -> Option<Duration> {
        (!self.waiting.is_empty()).then_some(now + RETRY_INTERVAL)
    }

    /// Ends a turn that is over, and gives the holder if it has stalled.
    pub fn handle_timeout(
        &mut self,
        now: Duration,
        footprint: impl Fn(ConnectionId) -> Footprint,
    ) -> Option<ConnectionId> {
        // One that has stopped asking is not being read for some other reason, and must not hold up the rest.
        self.waiting.retain(|_, waiter| now < waiter.asked_at + 20 * RETRY_INTERVAL);
        let turn = self.turn.as_mut()?;
        let footprint = footprint(turn.holder);
        if turn.is_over(now, footprint) {
            self.turn = None;
            return None;
        }
        let timeout =
            if footprint.unfinished > footprint.in_transit { RECEIVE_TIMEOUT } else { DRAIN_TIMEOUT };
        let longest_wait = self.waiting.values().map(|waiter| waiter.since).min()?;
        self.turn.take_if(|turn| turn.progress.0.max(longest_wait) + timeout <= now).map(|turn| turn.holder)
    }
}

impl Turn {
    /// Notes progress. A turn is over once most of what it held has been freed.
    fn is_over(&mut self, now: Duration, footprint: Footprint) -> bool {
        let held = footprint.total();
        if held >= self.progress.1 + PROGRESS {
            self.progress = (now, held);
        }
        self.peak = self.peak.max(held);
        held <= self.peak / 2
    }
}
