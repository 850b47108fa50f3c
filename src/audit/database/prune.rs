//! Removes old events, in steps so small that running sessions go on writing between them, and that they fit on a
//! disk with almost no room.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

use super::{Archive, AuditError, location, schema};
use crate::audit::SessionRow;

/// How long the write lock is held at a time, and how long it is then left to others.
const TURN: Duration = Duration::from_millis(40);
const PAUSE: Duration = Duration::from_millis(10);
/// The most steps in a turn. A turn that fills the disk is taken again with fewer.
const MOST_STEPS: usize = 4096;
/// How many pages are freed without a journal, on a disk that has no room for one.
const PAGES_FOR_ROOM: i64 = 64;

/// What is to be deleted.
pub struct Plan {
    cutoff: i64,
    /// The sessions that go whole.
    pub whole: Vec<SessionRow>,
    /// The sessions that lose their start, each with the id of its first event that stays.
    pub trimmed: Vec<(SessionRow, i64)>,
    /// How many events those lose.
    pub trimmed_events: i64,
}

/// One run of a [`Plan`].
struct Pruner<'a> {
    connection: Connection,
    plan: &'a Plan,
    stop: &'a AtomicBool,
}

impl Archive {
    /// Plans to delete the sessions that are over and in which nothing has happened since `cutoff`, and the earlier
    /// events of those that are running. With `trims_all`, every other session loses its earlier events too.
    pub fn plan_prune(&self, cutoff: i64, trims_all: bool) -> anyhow::Result<Plan> {
        let mut plan = Plan { cutoff, whole: Vec::new(), trimmed: Vec::new(), trimmed_events: 0 };
        for session in
            self.select_sessions("WHERE min(started_at, last_at) < ? ORDER BY started_at", [cutoff])?
        {
            let is_running = session.status() == "running";
            if !is_running && session.last_at < cutoff {
                plan.whole.push(session);
            } else if is_running || trims_all {
                let (first_kept, count) =
                    self.explain(old_events(&self.connection, session.number, cutoff))?;
                plan.trimmed_events += count;
                plan.trimmed.extend((count > 0).then_some((session, first_kept)));
            }
        }
        Ok(plan)
    }

    /// Carries out `plan` unless `stop` is set first, and returns the space to the file system.
    pub fn prune(self, plan: &Plan, stop: &AtomicBool) -> anyhow::Result<()> {
        let (path, is_created) = (self.path().to_owned(), self.is_created());
        drop(self);
        if !is_created {
            return Ok(());
        }
        let run = || Pruner::open(&path, plan, stop, "NORMAL")?.run();
        let pruned = match run() {
            Err(AuditError::Full) => {
                Pruner::open(&path, plan, stop, "EXCLUSIVE").and_then(Pruner::make_room).and_then(|()| run())
            }
            other => other,
        };
        pruned
            .map_err(|error| match error {
                AuditError::Full => {
                    anyhow!("the disk is too full to delete anything; free a few megabytes on it first")
                }
                other => other.into(),
            })
            .with_context(|| format!("cannot prune the record in {}", path.display()))
    }
}

/// The bytes that a database takes on disk.
pub fn size(database: &Path) -> u64 {
    let [database, log, ..] = location::with_companions(database);
    [database, log].iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
}

/// The id from which a session's events stay, and how many come before it.
fn old_events(connection: &Connection, session: i64, cutoff: i64) -> rusqlite::Result<(i64, i64)> {
    let first_new = "SELECT id FROM entries WHERE session = ? AND at >= ? ORDER BY id LIMIT 1";
    let first_new: Option<i64> =
        connection.query_row(first_new, [session, cutoff], |row| row.get(0)).optional()?;
    connection.query_row(
        "SELECT coalesce(max(id), 0) + 1, count(*) FROM entries WHERE session = ? AND id < ? AND at < ?",
        [session, first_new.unwrap_or(i64::MAX), cutoff],
        |row| row.try_into(),
    )
}

impl<'a> Pruner<'a> {
    fn open(path: &Path, plan: &'a Plan, stop: &'a AtomicBool, locking: &str) -> Result<Self, AuditError> {
        let connection =
            Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        connection.pragma_update(None, "locking_mode", locking)?;
        // Deleted rows must not stay readable: FAST overwrites them in kept pages, and freed pages are truncated away.
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY",
        )?;
        Ok(Self { connection, plan, stop })
    }

    fn run(mut self) -> Result<(), AuditError> {
        self.add_columns()?;
        let plan = self.plan;
        self.in_turns(|connection, next| delete_some(connection, plan, next))?;
        self.in_turns(|connection, _| free_some(connection))?;
        Ok(self.checkpoint()?)
    }

    /// Frees a first megabyte in place. An exclusive connection needs no index file, and a journal in memory no log.
    /// A crash in the middle of this one short write could damage the file, so it is the last resort.
    fn make_room(mut self) -> Result<(), AuditError> {
        let mode: String = self.connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        self.connection.pragma_update(None, "journal_mode", "MEMORY")?;
        self.add_columns()?;
        let transaction = self.connection.transaction()?;
        let free_pages =
            || transaction.pragma_query_value(None, "freelist_count", |row| row.get::<_, i64>(0));
        let mut next = 0;
        while free_pages()? < PAGES_FOR_ROOM && delete_some(&transaction, self.plan, &mut next)? {}
        while free_some(&transaction)? {}
        transaction.commit()?;
        Ok(self.connection.pragma_update(None, "journal_mode", mode)?)
    }

    /// A trimmed session says so in a column that an older file lacks.
    fn add_columns(&mut self) -> Result<(), AuditError> {
        let is_needed =
            !self.plan.trimmed.is_empty() && !schema::missing_columns(&self.connection)?.is_empty();
        if is_needed { schema::create(&mut self.connection) } else { Ok(()) }
    }

    /// Repeats `step` until it finds nothing to do. Its number is for its own use, and is set back with a failed turn.
    fn in_turns(
        &mut self,
        step: impl Fn(&Connection, &mut usize) -> rusqlite::Result<bool>,
    ) -> Result<(), AuditError> {
        let (mut most_steps, mut progress) = (MOST_STEPS, 0);
        while !self.stop.load(Ordering::Relaxed) {
            let mut next = progress;
            let mut turn = || {
                let transaction =
                    self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let (began, mut steps, mut has_more) = (Instant::now(), 0, true);
                while has_more && steps < most_steps && began.elapsed() < TURN {
                    (has_more, steps) = (step(&transaction, &mut next)?, steps + 1);
                }
                transaction.commit().map(|()| (has_more, began.elapsed()))
            };
            match turn().map_err(AuditError::from) {
                Ok((false, _)) => break,
                Ok((true, took)) => {
                    progress = next;
                    // The next turn then writes over this one's log, and the file shrinks as it goes.
                    self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
                    thread::sleep(PAUSE.min(took));
                }
                Err(AuditError::Full) if most_steps > 1 => {
                    most_steps = most_steps.div_ceil(4);
                    self.checkpoint()?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Empties the log. This blocks writers while it waits for readers, so the wait is short.
    fn checkpoint(&self) -> rusqlite::Result<()> {
        self.connection.busy_timeout(10 * TURN)?;
        self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
        self.connection.busy_timeout(super::archive::LOCK_TIMEOUT)
    }
}

/// Deletes a few events of the session at place `next` in the plan, and moves on when it has none left.
fn delete_some(connection: &Connection, plan: &Plan, next: &mut usize) -> rusqlite::Result<bool> {
    let (session, first_kept) = match plan.whole.get(*next) {
        Some(session) => (session, None),
        None => match plan.trimmed.get(*next - plan.whole.len()) {
            Some((session, first_kept)) => (session, Some(*first_kept)),
            None => return Ok(false),
        },
    };
    if first_kept.is_some() {
        let mark = "UPDATE sessions SET pruned_before = ?1 WHERE id = ?2 AND coalesce(pruned_before, 0) < ?1";
        connection.prepare_cached(mark)?.execute(params![plan.cutoff, session.id])?;
    }
    let entries = "DELETE FROM entries WHERE id IN (SELECT id FROM entries
        WHERE session = (SELECT number FROM sessions WHERE id = ?) AND id < ? AND at < ? LIMIT 32)";
    // The time is tested too, since a deleted event's id may be used again.
    let (id, at) = first_kept.map_or((i64::MAX, i64::MAX), |id| (id, plan.cutoff));
    if connection.prepare_cached(entries)?.execute(params![session.id, id, at])? == 0 {
        // The session's row is deleted last, so that an interruption leaves no entry without its session.
        if first_kept.is_none() {
            connection.execute("DELETE FROM sessions WHERE id = ?", [&session.id])?;
        }
        *next += 1;
    }
    Ok(true)
}

/// Moves a few pages from the end of the file into freed ones.
fn free_some(connection: &Connection) -> rusqlite::Result<bool> {
    let mut vacuum = connection.prepare_cached("PRAGMA incremental_vacuum(4)")?;
    // It frees one page for each row that it yields.
    let freed = vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?;
    Ok(!freed.is_empty())
}
