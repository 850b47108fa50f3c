//! Gets entries into the database without ever letting it break the connection.
//!
//! While other processes are taking their turns at the database we wait for ours, which slows a busy
//! connection and loses nothing. When it is stuck or broken, we keep a bounded backlog. Once that is full, `wrap` lets
//! the oldest entries go. A share keeps them, refuses calls, and takes only the rest of the calls that are under way.
//! Either writes down how many entries were lost once the database works again.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use mcpwire_engine::record::RecordKind;

use super::{Batch, Sink};
use crate::audit::database::{AuditError, Writer};
use crate::audit::event::{Event, Kind, Verdict, grouped, micros};
use crate::audit::line::counted;
use crate::audit::queue::{Queue, weight};
use crate::audit::{Entry, Mode, SessionRow, is_request};
use crate::audit::{Level, RecordFlags};

/// How many bytes of entries, by [`weight`], may wait for the database.
const BACKLOG: usize = 16 << 20;
/// The most that a share keeps, with the calls that were under way when its backlog filled.
const LARGEST_BACKLOG: usize = 4 * BACKLOG;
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
    is_share: bool,
    keeps_results: bool,
    payload_limit: usize,
    backlog: VecDeque<Entry>,
    backlog_weight: usize,
    /// When the first entry was dropped since the last write, and how many were.
    gap: Option<(i64, i64)>,
    /// How many entries were dropped in all.
    lost: i64,
    health: Health,
    is_session_stored: bool,
}

enum Health {
    /// Nothing has been written yet, or the last write worked.
    Working,
    /// The database has been locked since this time, and nobody has written to it.
    Waiting(Instant),
    /// The database was stuck or broken when it was last tried, at this time.
    Failing(Instant, AuditError),
}

impl Sink for Sqlite {
    fn may_drop(&self) -> bool {
        false
    }

    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String> {
        let displaced = self.writer.displaced();
        // While all is well, entries are not copied into the backlog first.
        let is_direct = matches!(self.health, Health::Working)
            && self.backlog.is_empty()
            && batch.entries.iter().any(|entry| entry.event(None).is_some());
        if !(is_direct && self.attempt(batch.session, batch.entries)) {
            batch.entries.iter().for_each(|entry| self.accept(entry));
        }
        let is_resting = matches!(self.health, Health::Failing(tried, _) if tried.elapsed() < RETRY_INTERVAL);
        if self.has_work() && (batch.is_last || !is_resting) {
            self.attempt(batch.session, &[]);
        }
        while !self.is_failing() && (self.backlog_weight > BACKLOG || batch.is_last && self.has_work()) {
            self.attempt(batch.session, &[]);
        }
        while self.backlog_weight > BACKLOG && !self.is_share {
            let oldest = self.backlog.pop_front().expect("it has a weight");
            self.backlog_weight -= weight(&oldest.record);
            self.lose(&oldest);
        }
        if self.writer.displaced() > displaced {
            let path = self.path.display();
            return Err(format!(
                "{path} was moved, deleted or emptied. The record goes on in a new file there."
            ));
        }
        let Health::Failing(_, cause) = &self.health else { return Ok(()) };
        let unwritten = self.backlog.len() as i64 + self.gap.map_or(0, |(_, count)| count);
        let sequel = match (batch.is_last, self.is_share) {
            (true, _) => format!("It lacks this session's last {}", counted(unwritten, "event")),
            (false, true) => "Events wait in memory, and calls are refused once that is full".into(),
            (false, false) => "The connection goes on without it".into(),
        };
        Err(format!(
            "cannot write the record to {}: {cause}. {sequel}; --db names another file.",
            self.path.display()
        ))
    }

    fn is_full(&self) -> bool {
        self.is_share && self.is_failing() && self.backlog_weight > BACKLOG
    }

    fn largest_result(&self) -> usize {
        if self.keeps_results { usize::MAX } else { 0 }
    }

    fn largest_request(&self) -> usize {
        self.payload_limit
    }

    fn has_work(&self) -> bool {
        !self.is_session_stored || !self.backlog.is_empty() || self.gap.is_some()
    }

    fn rest(&mut self) {
        self.backlog.shrink_to_fit();
        self.writer.close();
    }
}

impl Sqlite {
    pub(super) fn new(queue: Arc<Queue>, path: PathBuf, flags: &RecordFlags, mode: Mode) -> Self {
        Self {
            queue,
            writer: Writer::new(path.clone()),
            path,
            is_share: mode == Mode::Share,
            keeps_results: flags.level(mode) == Level::Full,
            payload_limit: flags.payload_limit(),
            backlog: VecDeque::new(),
            backlog_weight: 0,
            gap: None,
            lost: 0,
            health: Health::Working,
            is_session_stored: false,
        }
    }

    fn accept(&mut self, entry: &Entry) {
        let is_needed = match &entry.record.kind {
            RecordKind::RoundTrip(_) => return,
            RecordKind::Message(message) => message.is_forwarded_call(),
            kind => matches!(kind, RecordKind::Opened { .. } | RecordKind::Closed(_) | RecordKind::Ended(..)),
        };
        if self.is_full() && (!is_needed || self.backlog_weight > LARGEST_BACKLOG) {
            return self.lose(entry);
        }
        let mut entry = entry.clone();
        let limit = self.payload_limit(&entry);
        if let RecordKind::Message(message) = &mut entry.record.kind {
            // A few more bytes show that it was cut. They are copied, so that the rest can be freed.
            let kept = limit.map_or(0, |limit| limit.saturating_add(8));
            if message.payload.len() > kept && (kept == 0 || self.is_failing()) {
                message.payload = Bytes::copy_from_slice(&message.payload[..kept]);
            }
        }
        self.backlog_weight += weight(&entry.record);
        self.backlog.push_back(entry);
    }

    /// How much of its payload is stored, if any. That of a client's request always is, for its arguments.
    fn payload_limit(&self, entry: &Entry) -> Option<usize> {
        let is_request = matches!(&entry.record.kind, RecordKind::Message(message) if is_request(message));
        (self.keeps_results || is_request).then_some(self.payload_limit)
    }

    fn event<'a>(&self, entry: &'a Entry) -> Option<Event<'a>> {
        let mut event = entry.event(self.payload_limit(entry))?;
        // A server's error is part of its result.
        if event.payload.is_none() && matches!(event.verdict, Some(Verdict::Forwarded | Verdict::Redacted)) {
            event.detail = None;
        }
        Some(event)
    }

    fn is_failing(&self) -> bool {
        matches!(self.health, Health::Failing(..))
    }

    /// Tries to write the backlog and `more`, and says whether it did. A database that is merely busy is no failure.
    fn attempt(&mut self, session: &SessionRow, more: &[Entry]) -> bool {
        let gap = self.gap.map(|(at, count)| Event {
            detail: Some(
                format!("{} events were lost while the database could not be written", grouped(count)).into(),
            ),
            size: Some(count),
            ..Event::new(at, Kind::Gap)
        });
        let mut events = Vec::with_capacity(self.backlog.len() + more.len() + 1);
        events.extend(self.backlog.iter().chain(more).filter_map(|entry| self.event(entry)));
        if let Some(gap) = gap {
            events.insert(events.partition_point(|event| event.at < gap.at), gap);
        }
        let timeout = if self.queue.is_signalled() { SIGNAL_GRACE } else { LOCK_TIMEOUT };
        let session = SessionRow { lost: self.lost, ..session.clone() };
        match (self.writer.append(&session, &events), &self.health) {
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
            (Err(cause), _) => self.health = Health::Failing(Instant::now(), cause),
        }
        matches!(self.health, Health::Working)
    }

    fn lose(&mut self, entry: &Entry) {
        self.gap.get_or_insert((micros(entry.record.at), 0)).1 += 1;
        self.lost += 1;
    }
}
