//! Gets entries into the database without ever letting it break the connection.
//!
//! While other processes are taking their turns at the database we wait for ours, which slows a busy
//! connection and loses nothing. When it is stuck or broken, we keep a bounded backlog, let the oldest
//! entries go, and write down how many once it works again.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use mcpwire_engine::record::{RecordKind, Verdict};

use super::{Batch, Sink};
use crate::audit::database::{AuditError, Writer};
use crate::audit::event::{Event, Kind, grouped, micros};
use crate::audit::line::counted;
use crate::audit::queue::{Queue, weight};
use crate::audit::{Entry, SessionRow};

/// How many bytes of entries, by [`weight`], may wait for the database.
const BACKLOG: usize = 16 << 20;
/// A database that stays locked for this long, with nobody writing to it, is stuck.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// The shorter wait after a signal, since the client may be about to kill us.
const SIGNAL_GRACE: Duration = Duration::from_millis(250);
/// How often a stuck or broken database is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct Sqlite {
    queue: Arc<Queue>,
    path: PathBuf,
    writer: Writer,
    payload_limit: Option<usize>,
    backlog: VecDeque<Entry>,
    backlog_weight: usize,
    /// When the first entry was dropped since the last write, and how many were.
    gap: Option<(i64, i64)>,
    /// How many entries were dropped in all.
    lost: i64,
    health: Health,
    is_session_stored: bool,
}

#[derive(Clone, Copy)]
enum Health {
    /// Nothing has been written yet, or the last write worked.
    Working,
    /// The database has been locked since this time, and nobody has written to it.
    Waiting(Instant),
    /// The database was stuck or broken when it was last tried, at this time.
    Failing(Instant),
}

impl Sink for Sqlite {
    fn may_drop(&self) -> bool {
        false
    }

    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String> {
        batch.entries.iter().for_each(|entry| self.accept(entry));
        let mut outcome = Ok(());
        if self.has_work()
            && !matches!(self.health, Health::Failing(tried) if tried.elapsed() < RETRY_INTERVAL)
        {
            outcome = self.attempt(batch.session);
        }
        while self.backlog_weight > BACKLOG {
            match self.health {
                Health::Failing(_) => self.drop_oldest(),
                _ => outcome = self.attempt(batch.session),
            }
        }
        while batch.is_last && self.has_work() {
            let lost = counted(self.backlog.len() as i64 + self.gap.map_or(0, |(_, count)| count), "event");
            self.attempt(batch.session)
                .map_err(|warning| format!("{warning} It lacks this session's last {lost}."))?;
        }
        outcome
    }

    fn largest_result(&self) -> usize {
        if self.payload_limit.is_some() { usize::MAX } else { 0 }
    }

    fn has_work(&self) -> bool {
        !self.is_session_stored || !self.backlog.is_empty() || self.gap.is_some()
    }

    fn rest(&mut self) {
        self.backlog.shrink_to_fit();
        self.writer.rest();
    }
}

impl Sqlite {
    /// Payloads are kept up to `payload_limit`, or not at all.
    pub(super) fn new(queue: Arc<Queue>, path: PathBuf, payload_limit: Option<usize>) -> Self {
        Self {
            queue,
            writer: Writer::new(path.clone()),
            path,
            payload_limit,
            backlog: VecDeque::new(),
            backlog_weight: 0,
            gap: None,
            lost: 0,
            health: Health::Working,
            is_session_stored: false,
        }
    }

    fn accept(&mut self, entry: &Entry) {
        let mut entry = entry.clone();
        match &mut entry.record.kind {
            RecordKind::RoundTrip(_) => return,
            RecordKind::Message(message) if self.payload_limit.is_none() => {
                message.payload = Bytes::new();
                // A server's error is part of its result, which this level does not keep.
                entry.error.take_if(|_| message.verdict != Verdict::Own);
            }
            _ => {}
        }
        self.backlog_weight += weight(&entry.record);
        self.backlog.push_back(entry);
    }

    /// Tries to write the backlog. A database that is merely busy is no error.
    fn attempt(&mut self, session: &SessionRow) -> Result<(), String> {
        let gap = self.gap.map(|(at, count)| Event {
            detail: Some(
                format!("{} events were lost while the database could not be written", grouped(count)).into(),
            ),
            size: Some(count),
            ..Event::new(at, Kind::Gap)
        });
        let events = self.backlog.iter().filter_map(|entry| entry.event(self.payload_limit));
        let timeout = if self.queue.is_signalled() { SIGNAL_GRACE } else { LOCK_TIMEOUT };
        let session = SessionRow { lost: self.lost, ..session.clone() };
        match (self.writer.append(&session, gap.into_iter().chain(events)), self.health) {
            (Ok(()), _) => {
                self.backlog.clear();
                self.backlog_weight = 0;
                self.gap = None;
                self.is_session_stored = true;
                self.health = Health::Working;
            }
            (Err(AuditError::Locked), Health::Working) => self.health = Health::Waiting(Instant::now()),
            (Err(AuditError::Locked), _) if self.writer.others_have_written() => {
                self.health = Health::Waiting(Instant::now());
            }
            (Err(AuditError::Locked), Health::Waiting(since)) if since.elapsed() < timeout => {}
            (Err(cause), _) => {
                self.health = Health::Failing(Instant::now());
                return Err(format!(
                    "cannot write the record to {}: {cause}. The connection goes on without it; --db names another file.",
                    self.path.display()
                ));
            }
        }
        Ok(())
    }

    fn drop_oldest(&mut self) {
        if let Some(entry) = self.backlog.pop_front() {
            self.backlog_weight -= weight(&entry.record);
            self.gap.get_or_insert((micros(entry.record.at), 0)).1 += 1;
            self.lost += 1;
        }
    }
}
