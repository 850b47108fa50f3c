//! Appends events to the database, a batch to a transaction.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use rusqlite::{Connection, TransactionBehavior, params};

use super::schema::{self, EVENT_COLUMNS, SESSION_COLUMNS};
use super::{AuditError, location};
use crate::audit::SessionRow;
use crate::audit::event::Event;
use crate::private;

/// How long one attempt waits for a lock.
const LOCK_WAIT: Duration = Duration::from_millis(30);

/// Opens the database when it is first needed, and again after any failure.
pub struct Writer {
    path: PathBuf,
    connection: Option<Connection>,
    data_version: Option<i64>,
}

impl Writer {
    pub fn new(path: PathBuf) -> Self {
        Self { path, connection: None, data_version: None }
    }

    /// Stores the events and the session as it stands after them, or else nothing.
    pub fn append<'a>(
        &mut self,
        session: &SessionRow,
        events: impl Iterator<Item = Event<'a>>,
    ) -> Result<(), AuditError> {
        // If the file was deleted, open a new one, or rows would be written where nobody can read them.
        self.connection.take_if(|_| !self.path.exists());
        let connection = match &mut self.connection {
            Some(connection) => connection,
            // SQLite does not wait for every lock that creating a database takes.
            closed => {
                closed.insert(open(&self.path).inspect_err(|_| thread::sleep(Duration::from_millis(2)))?)
            }
        };
        let written = insert(connection, session, events);
        if !matches!(written, Ok(()) | Err(AuditError::Locked)) {
            self.connection = None;
        }
        written
    }

    /// Frees the cache, and the statements, which keep room for the largest row that they have seen.
    pub fn rest(&self) {
        if let Some(connection) = &self.connection {
            connection.flush_prepared_statement_cache();
            // A failure only means that the memory stays in use.
            let _ = connection.release_memory();
        }
    }

    /// Whether another process has committed since this was last asked.
    pub fn others_have_written(&mut self) -> bool {
        let ask = |connection: &Connection| {
            connection.pragma_query_value(None, "data_version", |row| row.get(0)).ok()
        };
        let Some(now) = self.connection.as_ref().and_then(ask) else { return false };
        self.data_version.replace(now).is_some_and(|before| before != now)
    }
}

fn open(path: &Path) -> Result<Connection, AuditError> {
    if let Some(folder) = path.parent() {
        private::create_folder(folder)?;
    }
    match private::create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0) {
                private::restrict(path)?;
            }
        }
        created => drop(created?),
    }
    guard_companions(path)?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_WAIT)?;
    // In WAL mode this survives any crash of ours, and a power cut costs only the last commits.
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 33554432")?;
    // A small cache is enough, since appending seldom reads a page twice.
    connection.execute_batch("PRAGMA cache_size = -512")?;
    // Otherwise moving rows between pages leaves copies behind, which `prune` would never reach.
    connection.execute_batch("PRAGMA secure_delete = FAST")?;
    if !schema::is_created(&connection)? || !schema::missing_columns(&connection)?.is_empty() {
        schema::create(&mut connection)?;
    }
    // Again, since another process may have deleted the companion files before this connection opened them.
    guard_companions(path)?;
    Ok(connection)
}

/// On Unix, SQLite gives its log and index the database's permissions. On Windows they would get the folder's.
fn guard_companions(database: &Path) -> io::Result<()> {
    if cfg!(windows) && database.is_file() {
        let [_, log, index, _] = location::with_companions(database);
        for path in [log, index] {
            private::create(&path).map(drop).or_else(|_| private::restrict(&path))?;
        }
    }
    Ok(())
}

fn insert<'a>(
    connection: &mut Connection,
    session: &SessionRow,
    events: impl Iterator<Item = Event<'a>>,
) -> Result<(), AuditError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let number = store_session(&transaction, session)?;
    let mut insert = transaction.prepare_cached(&format!(
        "INSERT INTO entries (session, {EVENT_COLUMNS}, payload, {}) VALUES (?{})",
        schema::added_columns("entries", &[]),
        ", ?".repeat(25)
    ))?;
    for event in events {
        insert.execute(params![
            number,
            event.at,
            event.kind,
            event.guest,
            event.fingerprint,
            event.direction,
            event.message_id,
            event.method,
            event.tool,
            event.verdict,
            event.rule,
            event.outcome,
            event.error_code,
            event.latency_us,
            event.size,
            event.listed,
            event.redactions,
            event.redacted_kinds,
            event.masked,
            event.truncated,
            event.detail,
            event.preview,
            event.payload,
            event.call,
            event.guest_name,
            event.server,
        ])?;
    }
    drop(insert);
    Ok(transaction.commit()?)
}

/// Writes the whole row each time, which also brings the session back if the file was deleted.
fn store_session(connection: &Connection, session: &SessionRow) -> rusqlite::Result<i64> {
    let mut upsert = connection.prepare_cached(&format!(
        "INSERT INTO sessions (number, {SESSION_COLUMNS})
         VALUES ((SELECT number FROM sessions WHERE id = ?1), ?1{})
         ON CONFLICT DO UPDATE SET
             (last_at, ending, ending_detail, guests, messages, calls, errors, blocked, redactions, lost)
             = (?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18)
         RETURNING number",
        ", ?".repeat(17)
    ))?;
    let values = params![
        session.id,
        session.mode,
        session.name,
        session.command,
        serde_json::json!(session.settings).to_string(),
        session.version,
        session.pid,
        session.started_at,
        session.last_at,
        session.ending,
        session.ending_detail,
        session.guests,
        session.messages,
        session.calls,
        session.errors,
        session.blocked,
        session.redactions,
        session.lost,
    ];
    upsert.query_row(values, |row| row.get(0))
}
