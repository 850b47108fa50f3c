//! Removes old sessions, in steps short enough that running sessions go on writing between them.

use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use super::{Archive, location};
use crate::audit::SessionRow;

/// How long the write lock is held at a time, and how long it is then left to others.
const TURN: Duration = Duration::from_millis(40);
const PAUSE: Duration = Duration::from_millis(10);

impl Archive {
    /// The sessions that are over, and in which nothing has happened since `cutoff`.
    pub fn sessions_before(&self, cutoff: i64) -> anyhow::Result<Vec<SessionRow>> {
        let mut sessions = self.select_sessions("WHERE last_at < ? ORDER BY started_at", [cutoff])?;
        sessions.retain(|session| session.status() != "running");
        Ok(sessions)
    }

    /// Removes `sessions`, and returns their space to the file system.
    pub fn prune(&mut self, sessions: &[SessionRow]) -> anyhow::Result<()> {
        let pruned = prune(&mut self.connection, sessions);
        self.explain(pruned)
    }

    /// The bytes that the database takes on disk.
    pub fn size(&self) -> u64 {
        let [database, log, ..] = location::with_companions(self.path());
        [database, log].iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
    }
}

fn prune(connection: &mut Connection, sessions: &[SessionRow]) -> rusqlite::Result<()> {
    // Deleted rows must not stay readable: FAST overwrites them in kept pages, and freed pages are truncated away.
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST")?;
    let mut ids = sessions.iter().map(|session| &session.id).peekable();
    in_turns(connection, |connection| {
        let Some(id) = ids.peek() else { return Ok(false) };
        let entries = "DELETE FROM entries WHERE id IN
            (SELECT id FROM entries WHERE session = (SELECT number FROM sessions WHERE id = ?) LIMIT 200)";
        // The session's row is deleted last, so that an interruption leaves no entry without its session.
        if connection.prepare_cached(entries)?.execute([id])? == 0 {
            connection.execute("DELETE FROM sessions WHERE id = ?", [id])?;
            ids.next();
        }
        Ok(true)
    })?;
    in_turns(connection, |connection| {
        let mut vacuum = connection.prepare_cached("PRAGMA incremental_vacuum(256)")?;
        // It frees one page for each row that it yields.
        let freed = vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?;
        Ok(!freed.is_empty())
    })?;
    // This checkpoint blocks writers while it waits for readers, so the wait is short. A later one finishes the job.
    connection.busy_timeout(10 * TURN)?;
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
}

/// Repeats `step` until it finds nothing to do.
fn in_turns(
    connection: &mut Connection,
    mut step: impl FnMut(&Connection) -> rusqlite::Result<bool>,
) -> rusqlite::Result<()> {
    loop {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let began = Instant::now();
        while began.elapsed() < TURN {
            if !step(&transaction)? {
                return transaction.commit();
            }
        }
        transaction.commit()?;
        thread::sleep(PAUSE);
    }
}
