//! The audit thread: it collects records, masks and counts each once, and gives the batch to every sink.

use std::mem;
use std::time::{Duration, Instant};

use mcpwire_engine::record::Severity;

use super::queue::Queue;
use super::sinks::{Batch, Sink};
use super::{Entry, Masker, SessionRow};

/// After this much silence the thread stops ticking, and the next record has to wake it.
const LINGER: Duration = Duration::from_millis(500);

const REFUSING: &str = "Calls are refused until the record can be written again.";
const RESUMING: &str = "The record is being written again, and calls are accepted.";

/// Closes the queue however the thread ends, so that the data path never waits for it in vain.
struct Closer<'a>(&'a Queue);

/// Runs until `queue` is closed and empty. `entries` come before anything in it.
pub fn run(
    queue: &Queue,
    mut sinks: Vec<Box<dyn Sink>>,
    mut entries: Vec<Entry>,
    start: impl FnOnce() -> (Masker, SessionRow),
) {
    let _closer = Closer(queue);
    let mut records = Vec::new();
    // Building the masker waits for the first tick, so that it does not delay the first reply.
    let mut is_open = queue.collect(&mut records, false);
    let (mut masker, mut session) = start();
    // A slow disk then does not hold back what is on the screen.
    sinks.sort_by_key(|sink| !sink.may_drop());
    let mut last_errors = vec![None; sinks.len()];
    let mut was_full = false;
    let mut last_traffic = Instant::now();
    loop {
        if !records.is_empty() {
            last_traffic = Instant::now();
        }
        entries.extend(records.drain(..).map(|record| masker.entry(record)));
        entries.iter().for_each(|entry| session.note(entry));
        let batch = Batch { session: &session, entries: &entries, is_last: !is_open };
        let mut warnings = Vec::new();
        for (sink, last_error) in sinks.iter_mut().zip(&mut last_errors) {
            let error = sink.write(&batch).err();
            // A sink that may drop words each warning once, so another text is news.
            let is_news = mem::replace(last_error, error.clone())
                .is_none_or(|last| sink.may_drop() && Some(last) != error);
            warnings.extend(error.filter(|_| is_news).map(|text| Entry::notice(Severity::Warning, text)));
        }
        let is_full = session.is_share() && sinks.iter().any(|sink| sink.is_full());
        if mem::replace(&mut was_full, is_full) != is_full {
            queue.set_full(is_full);
            warnings.push(Entry::notice(Severity::Warning, if is_full { REFUSING } else { RESUMING }.into()));
        }
        for display in sinks.iter_mut().filter(|sink| sink.may_drop() && !warnings.is_empty()) {
            // If a display fails too, there is nowhere left to say so.
            let _ = display.write(&Batch { entries: &warnings, ..batch });
        }
        if !is_open {
            return;
        }
        entries.clear();
        let may_sleep = last_traffic.elapsed() > LINGER && !sinks.iter().any(|sink| sink.has_work());
        if may_sleep {
            (records, entries) = (Vec::new(), Vec::new());
            sinks.iter_mut().for_each(|sink| sink.rest());
            crate::memory::release();
        }
        is_open = queue.collect(&mut records, may_sleep);
    }
}

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}
