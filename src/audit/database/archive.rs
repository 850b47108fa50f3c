//! Reads the database.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{FromSqlResult, ValueRef};
use rusqlite::{Connection, OpenFlags, Params, Row, ToSql};

use super::schema::{self, EVENT_COLUMNS, SESSION_COLUMNS};
use super::{AuditError, Search, location};
use crate::audit::SessionRow;
use crate::audit::event::Event;
use crate::text::visible;

/// The flag that every command which reads the record takes.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Database {
    /// The database [default: $MCPWIRE_DB, or audit.db in your data folder]
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
}

/// The recorded sessions.
pub struct Archive {
    pub(super) connection: Connection,
    path: PathBuf,
    is_created: bool,
}

/// Which events to read. Every part that is given must hold.
#[derive(Default)]
pub struct Filter {
    /// A [`SessionRow::number`].
    pub session: Option<i64>,
    /// Only those written after the one with this id.
    pub after: Option<i64>,
    /// Microseconds since the Unix epoch.
    pub since: Option<i64>,
    pub tool: Option<String>,
    /// With `blocked`, either will do.
    pub errors: bool,
    pub blocked: bool,
    pub text: Option<Search>,
    /// Whether to load payloads.
    pub payloads: bool,
}

/// An event, and where it is stored.
pub struct Found<'a> {
    pub id: i64,
    pub session: &'a SessionRow,
    pub event: Event<'a>,
}

impl Database {
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        location::database(self.db.as_deref())
    }

    /// Opens the record. Where there is none yet, it reads as empty and no file is made.
    pub fn open(&self) -> anyhow::Result<Archive> {
        let path = self.path()?;
        Archive::open(&path).with_context(|| format!("cannot read the record in {}", path.display()))
    }
}

impl Archive {
    fn open(path: &Path) -> Result<Self, AuditError> {
        if path.try_exists()? {
            // Opened for writing, so that the last connection to close can remove the write-ahead log.
            let connection =
                Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
            connection.busy_timeout(Duration::from_secs(5))?;
            if schema::is_created(&connection)? {
                return Ok(Self { connection, path: path.into(), is_created: true });
            }
        }
        let mut connection = Connection::open_in_memory()?;
        schema::create(&mut connection)?;
        Ok(Self { connection, path: path.into(), is_created: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// False if there is no database on disk yet, and this is an empty one in memory.
    pub fn is_created(&self) -> bool {
        self.is_created
    }

    /// What to tell someone who finds no session.
    pub fn empty_note(&self) -> String {
        format!(
            "no session is recorded in {} yet; `mcpwire wrap -- COMMAND` records one",
            self.path.display()
        )
    }

    /// The latest sessions, newest first.
    pub fn sessions(&self, limit: Option<u32>) -> anyhow::Result<Vec<SessionRow>> {
        self.select_sessions("ORDER BY started_at DESC LIMIT ?", [limit.map_or(-1, i64::from)])
    }

    /// The sessions with no recorded end, oldest first.
    pub fn unfinished_sessions(&self) -> anyhow::Result<Vec<SessionRow>> {
        self.select_sessions("WHERE ending IS NULL ORDER BY started_at", [])
    }

    /// The one session whose id starts with `prefix`, or the latest.
    pub fn session(&self, prefix: Option<&str>) -> anyhow::Result<SessionRow> {
        let Some(prefix) = prefix.map(|prefix| prefix.trim().to_ascii_lowercase()) else {
            return self.sessions(Some(1))?.pop().ok_or_else(|| anyhow!(self.empty_note()));
        };
        let mut found =
            self.select_sessions("WHERE substr(id, 1, length(?1)) = ?1 ORDER BY id LIMIT 6", [&prefix])?;
        let prefix = visible(&prefix);
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().map(|session| visible(&session.id)).collect();
            bail!("several session ids start with '{prefix}', such as {}; give more of it", ids.join(", "));
        }
        found
            .pop()
            .with_context(|| format!("no session id starts with '{prefix}'; `mcpwire sessions` lists them"))
    }

    /// The id of the last event written, or 0.
    pub fn last_event(&self) -> anyhow::Result<i64> {
        self.explain(
            self.connection.query_row("SELECT coalesce(max(id), 0) FROM entries", [], |row| row.get(0)),
        )
    }

    /// The size of each payload that a session keeps.
    pub fn payload_sizes(&self, session: &SessionRow) -> anyhow::Result<Vec<usize>> {
        let query = "SELECT coalesce(octet_length(payload), 0) FROM entries WHERE session = ?";
        let mut statement = self.explain(self.connection.prepare(query))?;
        let sizes = statement.query_map([session.number], |row| Ok(row.get::<_, u32>(0)? as usize));
        self.explain(sizes.and_then(Iterator::collect))
    }

    /// Hands each event that passes `filter` to `take`, in the order written, holding one at a time.
    pub fn read(
        &self,
        filter: &Filter,
        mut take: impl FnMut(Found<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (conditions, values) = self.explain(self.conditions(filter))?;
        let payload = if filter.payloads { "payload" } else { "NULL" };
        let added =
            schema::added_columns("entries", &self.explain(schema::missing_columns(&self.connection))?);
        let query = format!(
            "SELECT {EVENT_COLUMNS}, {payload}, {added}, id, session FROM entries WHERE {conditions} ORDER BY id"
        );
        let mut statement = self.explain(self.connection.prepare(&query))?;
        let mut rows = self.explain(statement.query(&*values))?;
        // Neighbouring rows belong to few sessions, so a small cache saves nearly every lookup.
        let mut recent: Vec<SessionRow> = Vec::new();
        while let Some(row) = self.explain(rows.next())? {
            let (event, id, number) = self.explain(event(row))?;
            if !recent.iter().any(|session| session.number == number) {
                recent.truncate(63);
                recent.splice(..0, self.select_sessions("WHERE number = ?", [number])?);
            }
            if let Some(session) = recent.iter().find(|session| session.number == number) {
                take(Found { id, session, event })?;
            }
        }
        Ok(())
    }

    fn conditions<'a>(&self, filter: &'a Filter) -> rusqlite::Result<(String, Vec<&'a dyn ToSql>)> {
        let mut conditions = vec![match (filter.errors, filter.blocked) {
            (false, false) => "true",
            (true, false) => "outcome <> 'ok' AND rule IS NULL",
            (false, true) => "verdict = 'blocked'",
            (true, true) => "(outcome <> 'ok' AND rule IS NULL OR verdict = 'blocked')",
        }];
        let mut values: Vec<&dyn ToSql> = Vec::new();
        for (condition, value) in
            [("session = ?", &filter.session), ("id > ?", &filter.after), ("at >= ?", &filter.since)]
        {
            if value.is_some() {
                conditions.push(condition);
                values.push(value);
            }
        }
        if let Some(tool) = &filter.tool {
            conditions.push("tool_name = ? COLLATE NOCASE");
            values.push(tool);
        }
        if let Some(search) = filter.text.clone() {
            self.connection.create_scalar_function("holds", 5, FunctionFlags::SQLITE_UTF8, move |call| {
                let text = |index| call.get_raw(index).as_bytes().unwrap_or_default();
                Ok((0..3).any(|index| search.is_in(text(index)))
                    || (3..5).any(|index| search.is_in_json(text(index))))
            })?;
            conditions.push("holds(method, tool_name, detail, preview, payload)");
        }
        Ok((conditions.join(" AND "), values))
    }

    pub(super) fn select_sessions(&self, rest: &str, values: impl Params) -> anyhow::Result<Vec<SessionRow>> {
        let query = format!("SELECT number, {SESSION_COLUMNS} FROM sessions {rest}");
        let mut statement = self.explain(self.connection.prepare_cached(&query))?;
        self.explain(statement.query_map(values, session).and_then(Iterator::collect))
    }

    pub(super) fn explain<T>(&self, result: rusqlite::Result<T>) -> anyhow::Result<T> {
        result
            .map_err(AuditError::from)
            .with_context(|| format!("cannot use the record in {}", self.path.display()))
    }
}

fn session(row: &Row<'_>) -> rusqlite::Result<SessionRow> {
    Ok(SessionRow {
        number: row.get(0)?,
        id: row.get(1)?,
        mode: row.get(2)?,
        name: row.get(3)?,
        command: row.get(4)?,
        settings: serde_json::from_str(row.get_ref(5)?.as_str()?).unwrap_or_default(),
        version: row.get(6)?,
        pid: row.get(7)?,
        started_at: row.get(8)?,
        last_at: row.get(9)?,
        ending: row.get(10)?,
        ending_detail: row.get(11)?,
        guests: row.get(12)?,
        messages: row.get(13)?,
        calls: row.get(14)?,
        errors: row.get(15)?,
        blocked: row.get(16)?,
        redactions: row.get(17)?,
        lost: row.get(18)?,
    })
}

/// The event in a row, then its id and its session.
fn event<'a>(row: &'a Row<'_>) -> rusqlite::Result<(Event<'a>, i64, i64)> {
    let text =
        |index| -> FromSqlResult<Option<&'a str>> { ValueRef::as_str_or_null(&row.get_ref_unwrap(index)) };
    let event = Event {
        at: row.get(0)?,
        kind: row.get(1)?,
        guest: row.get(2)?,
        fingerprint: text(3)?,
        direction: row.get(4)?,
        message_id: text(5)?,
        method: text(6)?,
        tool: text(7)?,
        verdict: row.get(8)?,
        rule: text(9)?,
        outcome: row.get(10)?,
        error_code: row.get(11)?,
        latency_us: row.get(12)?,
        size: row.get(13)?,
        listed: row.get(14)?,
        redactions: row.get(15)?,
        redacted_kinds: text(16)?.map(Into::into),
        masked: row.get(17)?,
        truncated: row.get(18)?,
        detail: text(19)?.map(Into::into),
        preview: text(20)?,
        payload: text(21)?.map(Into::into),
        call: row.get(22)?,
        guest_name: text(23)?,
        server: text(24)?,
        counted: false,
    };
    Ok((event, row.get(25)?, row.get(26)?))
}
