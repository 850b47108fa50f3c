//! Gets entries into the database without ever letting it break the connection.
//!
//! While other processes are taking their turns at the database we wait for ours, which slows a busy
//! connection and loses nothing. When it is stuck or broken, we keep a bounded backlog, let the oldest
//! entries go, and write down how many once it works again.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::Bytes;
use mcpwire_engine::record::Fact;

use crate::audit::Entry;
use crate::audit::SessionRow;
use crate::audit::database::{AuditError, Writer};
use crate::audit::event::{Event, Kind, Verdict, grouped, micros};
use crate::audit::line::counted;
use crate::audit::queue::{Queue, weight};

/// The weight of entries that may wait for the database.
const BACKLOG: usize = 16 << 20;
/// A database that stays locked for this long, with nobody writing to it, is stuck.
const PATIENCE: Duration = Duration::from_secs(3);
/// The same after a signal, when a client is about to kill us.
const HASTE: Duration = Duration::from_millis(250);
/// How often a stuck or broken database is tried again.
const RETRY: Duration = Duration::from_millis(250);

pub struct Store<'a> {
    queue: &'a Queue,
    path: PathBuf,
    writer: Writer,
    session: SessionRow,
    payload_limit: Option<usize>,
    backlog: VecDeque<Entry>,
    backlog_weight: usize,
    /// When the first entry was let go, and how many were.
    gap: Option<(i64, i64)>,
    health: Health,
    has_warned: bool,
    warning: Option<String>,
    is_session_stored: bool,
}

#[derive(Clone, Copy)]
enum Health {
    /// Nothing has been written yet, or the last write worked.
    Working,
    /// It has been locked, with no sign of progress, since then.
    Waiting(Instant),
    /// It was last found stuck or broken then.
    Failing(Instant),
}

impl<'a> Store<'a> {
    /// Payloads are kept up to `payload_limit`, or not at all.
    pub fn new(queue: &'a Queue, path: PathBuf, session: SessionRow, payload_limit: Option<usize>) -> Self {
        Self {
            queue,
            writer: Writer::new(path.clone()),
            path,
            session,
            payload_limit,
            backlog: VecDeque::new(),
            backlog_weight: 0,
            gap: None,
            health: Health::Working,
            has_warned: false,
            warning: None,
            is_session_stored: false,
        }
    }

    /// Whether it should be called again even if nothing more happens.
    pub fn has_work(&self) -> bool {
        !self.is_session_stored || !self.backlog.is_empty() || self.gap.is_some()
    }

    /// What the operator has to be told. This happens once.
    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    pub fn write(&mut self, entries: impl Iterator<Item = Entry>) {
        entries.for_each(|entry| self.accept(entry));
        if self.has_work() && !matches!(self.health, Health::Failing(tried) if tried.elapsed() < RETRY) {
            self.attempt();
        }
        while self.backlog_weight > BACKLOG {
            match self.health {
                Health::Failing(_) => self.drop_oldest(),
                _ => self.attempt(),
            }
        }
    }

    /// Writes what is left. If the trouble only shows now, its warning says how much is lost.
    pub fn finish(&mut self) {
        while self.has_work() {
            self.attempt();
            if matches!(self.health, Health::Failing(_)) {
                let lost = self.backlog.len() as i64 + self.gap.map_or(0, |(_, count)| count);
                if let Some(warning) = &mut self.warning {
                    *warning += &format!(" It lacks this session's last {}.", counted(lost, "event"));
                }
                return;
            }
        }
    }

    /// Lets go of the room that a burst took.
    pub fn rest(&mut self) {
        self.backlog.shrink_to_fit();
        self.writer.rest();
    }

    fn accept(&mut self, mut entry: Entry) {
        let Some(event) = entry.event(None) else { return };
        self.session.count(&event);
        let is_own = event.verdict == Some(Verdict::Own);
        match &mut entry.record.fact {
            Fact::Message(message) if self.payload_limit.is_none() => {
                message.payload = Bytes::new();
                // A server's error is part of its result.
                entry.error = entry.error.take().filter(|_| is_own);
            }
            Fact::Ended(ending, _) => {
                self.session.ending = Some(ending.name().into());
                self.session.ending_detail = Some(ending.to_string());
            }
            _ => {}
        }
        self.backlog_weight += weight(&entry.record);
        self.backlog.push_back(entry);
    }

    fn attempt(&mut self) {
        let gap = self.gap.map(|(at, count)| Event {
            detail: Some(
                format!("{} events were lost while the database could not be written", grouped(count)).into(),
            ),
            size: Some(count),
            ..Event::new(at, Kind::Gap)
        });
        let events = self.backlog.iter().filter_map(|entry| entry.event(self.payload_limit));
        let patience = if self.queue.is_signalled() { HASTE } else { PATIENCE };
        match (self.writer.append(&self.session, gap.into_iter().chain(events)), self.health) {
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
            (Err(AuditError::Locked), Health::Waiting(since)) if since.elapsed() < patience => {}
            (Err(error), _) => self.fail(&error),
        }
    }

    fn fail(&mut self, cause: &AuditError) {
        self.health = Health::Failing(Instant::now());
        if !std::mem::replace(&mut self.has_warned, true) {
            self.warning = Some(format!(
                "cannot write the record to {}: {cause}. The connection goes on without it; --db names another file.",
                self.path.display()
            ));
        }
    }

    fn drop_oldest(&mut self) {
        if let Some(entry) = self.backlog.pop_front() {
            self.backlog_weight -= weight(&entry.record);
            self.gap.get_or_insert((micros(entry.record.at), 0)).1 += 1;
            self.session.lost += 1;
        }
    }
}
