//! The bounded queue between the data path and the audit thread.
//!
//! Pushing takes an uncontended lock and nothing else. The thread collects on a timer while there is
//! traffic, so it has to be woken only after a silence, or when the queue is filling up.

use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use mcpwire_engine::Record;
use mcpwire_engine::record::{ExitReason, RecordKind};

/// How often records are collected. What `kill -9` can lose is this, plus the time to write them. Each
/// collection may delay a call, so more often than this would show in the 99th percentile.
const TICK: Duration = Duration::from_millis(50);
/// An idle thread still wakes this often to free memory, which failed handshakes use without making a record.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);
/// The total [`weight`], in bytes, at which the data path has to wait.
const CAPACITY: usize = 4 << 20;
/// The bytes charged for a record besides its payload. This limits the queue to 2,048 records.
const OVERHEAD: usize = 2 << 10;

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    records: Vec<Record>,
    weight: usize,
    asleep: bool,
    closed: bool,
    signalled: bool,
    waiting_for_room: Option<Waker>,
    /// Whether some sink can keep no more, and what the data path was last told of that.
    is_full: bool,
    was_full: bool,
    watching_full: Option<Waker>,
}

impl State {
    fn is_urgent(&self) -> bool {
        self.closed || self.weight >= CAPACITY / 2
    }
}

/// Roughly the memory that a record holds.
pub fn weight(record: &Record) -> usize {
    OVERHEAD
        + match &record.kind {
            RecordKind::Message(message) => {
                message.payload.len() + message.delivered.as_ref().map_or(0, |line| line.len())
            }
            RecordKind::ServerOutput(_, line) => line.len(),
            _ => 0,
        }
}

impl Queue {
    pub fn push(&self, record: Record) {
        let mut state = self.lock();
        if state.closed {
            return;
        }
        if matches!(record.kind, RecordKind::Ended(ExitReason::Interrupted | ExitReason::Terminated, _)) {
            state.signalled = true;
        }
        let was_urgent = state.is_urgent();
        state.weight += weight(&record);
        state.records.push(record);
        if mem::take(&mut state.asleep) || state.is_urgent() != was_urgent {
            drop(state);
            self.changed.notify_one();
        }
    }

    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.lock();
        if state.weight < CAPACITY || state.closed {
            return Poll::Ready(());
        }
        state.waiting_for_room = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Says whether some sink can keep no more records.
    pub fn set_full(&self, is_full: bool) {
        let mut state = self.lock();
        if mem::replace(&mut state.is_full, is_full) != is_full
            && let Some(waker) = state.watching_full.take()
        {
            drop(state);
            waker.wake();
        }
    }

    pub fn poll_full(&self, cx: &mut Context<'_>) -> Poll<bool> {
        let state = &mut *self.lock();
        if mem::replace(&mut state.was_full, state.is_full) != state.is_full {
            return Poll::Ready(state.is_full);
        }
        state.watching_full = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Whether a signal ended the session. A sink that is waiting for the database cannot see that record yet.
    pub fn is_signalled(&self) -> bool {
        self.lock().signalled
    }

    /// Takes no more records, and never makes the data path wait again.
    pub fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        self.changed.notify_one();
        Self::release(state);
    }

    /// Waits for the next tick, which `may_sleep` puts off until there is a record, and swaps the
    /// queue's records into the empty `batch`. Returns whether more may follow.
    pub fn collect(&self, batch: &mut Vec<Record>, may_sleep: bool) -> bool {
        let mut state = self.lock();
        state.asleep = may_sleep && state.records.is_empty();
        (state, _) =
            (self.changed.wait_timeout_while(state, LONGEST_SLEEP, |state| state.asleep && !state.closed))
                .unwrap_or_else(PoisonError::into_inner);
        (state, _) = (self.changed.wait_timeout_while(state, TICK, |state| !state.is_urgent()))
            .unwrap_or_else(PoisonError::into_inner);
        mem::swap(&mut state.records, batch);
        state.weight = 0;
        let is_open = !state.closed;
        Self::release(state);
        is_open
    }

    fn release(mut state: MutexGuard<'_, State>) {
        let waiting = state.waiting_for_room.take();
        drop(state);
        if let Some(waker) = waiting {
            waker.wake();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
