//! Opens the database for reading, and lists its sessions.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, params_from_iter};

use super::schema::{self, Column, SESSION_COLUMNS};
use super::selection::Conditions;
use super::{AuditError, Selection, location};
use crate::audit::SessionRow;
use crate::audit::session::ROUTINE_METHODS;
use crate::text::visible;

pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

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
    /// The columns that this file lacks.
    pub(super) missing: Vec<Column>,
}

impl Database {
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        location::database(self.db.as_deref())
    }

    /// Opens the record. Where there is none yet, it reads as empty and no file is made.
    pub fn open(&self) -> anyhow::Result<Archive> {
        Archive::open(&self.path()?)
    }
}

impl Archive {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || -> Result<Self, AuditError> {
            let found = connect(path)?;
            let is_created = found.is_some();
            let connection = found.map_or_else(empty, Ok)?;
            let missing = schema::missing_columns(&connection)?;
            Ok(Self { connection, path: path.into(), is_created, missing })
        };
        open().with_context(|| format!("cannot read the record in {}", path.display()))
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

    /// The latest sessions in which something passes `selection`, newest first.
    pub fn sessions(
        &self,
        selection: &Selection,
        only_with_calls: bool,
        limit: Option<u32>,
    ) -> anyhow::Result<Vec<SessionRow>> {
        let mut all = Conditions::default();
        if selection.guest.is_some() || selection.server.is_some() {
            self.explain(selection.on_entries(&self.connection, &self.missing, &mut all))?;
            all = all.into_sessions();
        }
        all.add_with("last_at >= ?", selection.since);
        all.add_with("started_at < ?", selection.until);
        if only_with_calls {
            // Only the sessions of releases that kept no such total have their events read.
            all.add(format!(
                "(calls > 0 OR blocked > 0 OR coalesce({}, EXISTS (SELECT 1 FROM entries WHERE session = sessions.number
                  AND kind = 'request' AND direction = 'client_to_server' AND verdict = 'forwarded'
                  AND method NOT LIKE '%/list' AND method NOT IN ('{}'))) > 0)",
                schema::column("other_calls", &self.missing),
                ROUTINE_METHODS.join("', '"),
            ));
        }
        let rest =
            format!("WHERE {} ORDER BY started_at DESC LIMIT {}", all.sql(), limit.map_or(-1, i64::from));
        self.select_sessions(&rest, params_from_iter(all.values))
    }

    /// What a command is to show, oldest first: the session whose id starts with `prefix`, or else all in which
    /// something passes `selection`, or the latest if that has no filter.
    pub fn chosen_sessions(
        &self,
        prefix: Option<&str>,
        selection: &Selection,
    ) -> anyhow::Result<Vec<SessionRow>> {
        if prefix.is_some() || selection.is_empty() || !self.is_created {
            return Ok(vec![self.session(prefix)?]);
        }
        let mut sessions = self.sessions(selection, false, None)?;
        sessions.reverse();
        if sessions.is_empty() {
            bail!("no session passes these filters; `mcpwire sessions --all` lists them all");
        }
        Ok(sessions)
    }

    /// The sessions of that time which lack some of their events.
    pub fn incomplete_sessions(&self, selection: &Selection) -> anyhow::Result<Vec<SessionRow>> {
        let [omitted, pruned] = ["omitted", "pruned_before"].map(|name| schema::column(name, &self.missing));
        self.select_sessions(
            &format!(
                "WHERE (lost > 0 OR {omitted} > 0 OR {pruned} > ?1) AND last_at >= ?1 AND started_at < ?2"
            ),
            [selection.since.unwrap_or(0), selection.until.unwrap_or(i64::MAX)],
        )
    }

    /// How many sessions were deleted whole, if they could have had events of that time.
    pub fn pruned_sessions(&self, selection: &Selection) -> anyhow::Result<i64> {
        // Numbers are given out in turn and never used again. Pruning takes the sessions that ended first, so none
        // is missing after the end of one that is still here.
        let query =
            "SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'sessions'), 0) - count(*),
                     min(last_at) FROM sessions";
        let (count, first_end): (i64, Option<i64>) =
            self.explain(self.connection.query_row(query, [], |row| row.try_into()))?;
        let is_later = selection.since.zip(first_end).is_some_and(|(since, end)| since >= end);
        Ok(if is_later { 0 } else { count })
    }

    pub fn has_tool(&self, name: &str) -> anyhow::Result<bool> {
        let query = "SELECT EXISTS (SELECT 1 FROM entries WHERE tool_name = ? COLLATE NOCASE)";
        self.explain(self.connection.query_row(query, [name], |row| row.get(0)))
    }

    /// The sessions with no recorded end, oldest first.
    pub fn unfinished_sessions(&self) -> anyhow::Result<Vec<SessionRow>> {
        self.select_sessions("WHERE ending IS NULL ORDER BY started_at", [])
    }

    /// The one session whose id starts with `prefix`, or the latest.
    pub fn session(&self, prefix: Option<&str>) -> anyhow::Result<SessionRow> {
        let Some(prefix) = prefix.map(|prefix| prefix.trim().to_ascii_lowercase()) else {
            return self
                .sessions(&Selection::default(), false, Some(1))?
                .pop()
                .ok_or_else(|| anyhow!(self.empty_note()));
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

    pub(super) fn select_sessions(&self, rest: &str, values: impl Params) -> anyhow::Result<Vec<SessionRow>> {
        let added = schema::added_columns("sessions", &self.missing);
        let query = format!("SELECT number, {SESSION_COLUMNS}, {added} FROM sessions {rest}");
        let mut statement = self.explain(self.connection.prepare_cached(&query))?;
        self.explain(statement.query_map(values, session).and_then(Iterator::collect))
    }

    pub(super) fn explain<T>(&self, result: rusqlite::Result<T>) -> anyhow::Result<T> {
        result
            .map_err(AuditError::from)
            .with_context(|| format!("cannot use the record in {}", self.path.display()))
    }
}

/// `None` if nothing has been recorded there yet.
fn connect(path: &Path) -> Result<Option<Connection>, AuditError> {
    // SQLite deletes the log of an empty file, which a writer may have open.
    if !path.try_exists()? || path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
        return Ok(None);
    }
    let check = |connection: rusqlite::Result<Connection>| {
        let connection = connection?;
        connection.busy_timeout(LOCK_TIMEOUT)?;
        Ok(schema::is_created(&connection)?.then_some(connection))
    };
    let is_unwritable = |error: &rusqlite::Error| {
        matches!(error.sqlite_error_code(), Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly))
    };
    // Opened for writing, so that the last connection to close can remove the write-ahead log.
    match check(Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)) {
        Err(AuditError::Full) => check(connect_without_writing(path)),
        Err(AuditError::Sqlite(error)) if is_unwritable(&error) => check(connect_without_writing(path)),
        other => other,
    }
}

/// For a disk that is full or read-only, where SQLite cannot make the index of its log. No writer can either.
fn connect_without_writing(path: &Path) -> rusqlite::Result<Connection> {
    let [database, log, ..] = location::with_companions(path);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    if !log.exists() {
        let address =
            url::Url::from_file_path(&database).map_err(|()| rusqlite::Error::InvalidPath(database))?;
        return Connection::open_with_flags(format!("{address}?immutable=1"), flags);
    }
    // An exclusive connection keeps the index in memory, and these file systems of SQLite's take no lock for it.
    let connection = Connection::open_with_flags_and_vfs(
        database,
        flags,
        if cfg!(windows) { c"win32-none" } else { c"unix-none" },
    )?;
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    Ok(connection)
}

fn empty() -> Result<Connection, AuditError> {
    let mut connection = Connection::open_in_memory()?;
    schema::create(&mut connection)?;
    Ok(connection)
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
        process: row.get(19)?,
        omitted: row.get::<_, Option<_>>(20)?.unwrap_or(0),
        pruned_before: row.get(21)?,
        other_calls: row.get::<_, Option<_>>(22)?.unwrap_or(0),
    })
}
