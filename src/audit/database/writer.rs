//! Appends events to the database, a batch to a transaction.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior, params};

use super::fingerprint::Key;
use super::handle::Handle;
use super::schema::{self, EVENT_COLUMNS, SESSION_COLUMNS};
use super::{AuditError, disk};
use crate::audit::SessionRow;
use crate::audit::event::{Event, Kind};
use crate::audit::line::counted;

/// The disk counts as full with this much left, which `prune` needs for its log.
const RESERVE: u64 = 1 << 20;

/// Opens the database when it is first needed, and again after any failure or pause.
pub struct Writer {
    path: PathBuf,
    handle: Option<Handle>,
    data_version: Option<i64>,
    /// How many events are in the present file, and how many in files that it has replaced.
    stored: i64,
    displaced: i64,
}

impl Writer {
    pub fn new(path: PathBuf) -> Self {
        Self { path, handle: None, data_version: None, stored: 0, displaced: 0 }
    }

    /// Stores the events and the session as it stands after them, or else nothing.
    pub fn append(&mut self, session: &SessionRow, events: &[Event<'_>]) -> Result<(), AuditError> {
        self.handle.take_if(|handle| !handle.is_intact());
        let mut handle = match self.handle.take() {
            Some(handle) => handle,
            // SQLite does not wait for every lock that creating a database takes.
            None => Handle::open(&self.path).inspect_err(|_| thread::sleep(Duration::from_millis(2)))?,
        };
        let written =
            self.check_room(&handle, events).and_then(|()| self.insert(&mut handle, session, events));
        self.handle = matches!(written, Ok(()) | Err(AuditError::Locked)).then_some(handle);
        written
    }

    /// How many of the session's events went into a file that has since been moved, deleted or emptied.
    pub fn displaced(&self) -> i64 {
        self.displaced
    }

    /// Lets go of the database. The last process to do so leaves it as one file, which is safe to move or copy.
    pub fn close(&mut self) {
        (self.handle, self.data_version) = (None, None);
    }

    /// Whether another process has committed since this was last asked.
    pub fn others_have_written(&mut self) -> bool {
        let ask = |connection: &Connection| {
            connection.pragma_query_value(None, "data_version", |row| row.get(0)).ok()
        };
        let Some(now) = self.handle.as_ref().and_then(|handle| ask(&handle.connection)) else { return false };
        self.data_version.replace(now).is_some_and(|before| before != now)
    }

    /// A log that no longer fits into the database could never be emptied, and then nothing could be deleted.
    fn check_room(&self, handle: &Handle, events: &[Event<'_>]) -> Result<(), AuditError> {
        let length = |event: &Event<'_>| {
            [&event.payload, &event.detail].into_iter().flatten().map(|text| text.len()).sum::<usize>()
        };
        let size = events.iter().map(|event| 256 + length(event) as u64).sum::<u64>();
        let fits =
            || disk::free_space(&self.path).is_none_or(|free| free >= RESERVE + handle.log_size() + 2 * size);
        if !fits() {
            handle.checkpoint()?;
        }
        fits().then_some(()).ok_or(AuditError::Full)
    }

    fn insert(
        &mut self,
        handle: &mut Handle,
        session: &SessionRow,
        events: &[Event<'_>],
    ) -> Result<(), AuditError> {
        let has_secrets = events.iter().any(|event| !event.secrets.is_empty());
        let key = has_secrets.then(|| Key::read_or_create(&self.path)).transpose()?;
        let transaction = handle.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let is_there =
            transaction.prepare_cached("SELECT 1 FROM sessions WHERE id = ?")?.exists([&session.id])?;
        let displaced = if is_there { self.displaced } else { self.displaced + self.stored };
        let gap = (!is_there && displaced > 0).then(|| Event {
            detail: Some(
                format!(
                    "the database was moved, deleted or emptied, with {}",
                    counted(displaced, "earlier event")
                )
                .into(),
            ),
            size: Some(displaced),
            ..Event::new(events.first().map_or(session.last_at, |event| event.at), Kind::Gap)
        });
        let number = store_session(&transaction, session, session.lost + displaced)?;
        store_events(&transaction, number, gap.iter().chain(events), key.as_ref())?;
        transaction.commit()?;
        (self.stored, self.displaced) =
            (if is_there { self.stored } else { 0 } + events.len() as i64, displaced);
        Ok(())
    }
}

fn store_events<'a>(
    connection: &Connection,
    session: i64,
    events: impl Iterator<Item = &'a Event<'a>>,
    key: Option<&Key>,
) -> rusqlite::Result<()> {
    let mut insert = connection.prepare_cached(&format!(
        "INSERT INTO entries (session, {EVENT_COLUMNS}, payload, {}) VALUES (?{})",
        schema::added_columns("entries", &[]),
        ", ?".repeat(29)
    ))?;
    for event in events {
        let secrets: Option<Vec<u8>> = (key.filter(|_| !event.secrets.is_empty()))
            .map(|key| event.secrets.iter().flat_map(|secret| key.fingerprint(secret)).collect());
        insert.execute(params![
            session,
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
            event.decided_by,
            event.revealed,
            secrets,
            event.repeated.then_some(true),
        ])?;
    }
    Ok(())
}

/// Writes the whole row each time, which also brings the session back if the file was deleted.
fn store_session(connection: &Connection, session: &SessionRow, lost: i64) -> rusqlite::Result<i64> {
    let mut upsert = connection.prepare_cached(&format!(
        "INSERT INTO sessions (number, {SESSION_COLUMNS}, omitted, process, other_calls)
         VALUES ((SELECT number FROM sessions WHERE id = ?1), ?1{})
         ON CONFLICT DO UPDATE SET
             (last_at, ending, ending_detail, guests, messages, calls, errors, blocked, redactions, lost, omitted,
              other_calls)
             = (?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?21)
         RETURNING number",
        ", ?".repeat(20)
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
        lost,
        session.omitted,
        session.process,
        session.other_calls,
    ];
    upsert.query_row(values, |row| row.get(0))
}
