//! The database's layout and version.

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

/// Kept in `PRAGMA user_version`. A release that raises it also migrates every earlier one.
const VERSION: i64 = 1;
/// Kept in `PRAGMA application_id`: "MCPW".
const APPLICATION: i64 = 0x4D43_5057;

/// The columns of `entries` that an [`Event`](crate::audit::event::Event) holds, in its order, up to `payload`.
pub const EVENT_COLUMNS: &str = "at, kind, guest, fingerprint, direction, message_id, method, tool_name, verdict, \
    rule, outcome, error_code, latency_us, size, listed, redactions, redacted_kinds, masked, truncated, detail, preview";

/// The columns of `sessions` in the order of a [`SessionRow`](crate::audit::SessionRow), less `number`.
pub const SESSION_COLUMNS: &str = "id, mode, name, command, settings, version, pid, started_at, last_at, ending, \
    ending_detail, guests, messages, calls, errors, blocked, redactions, lost";

/// A table, a column's name and its type.
pub type Column = (&'static str, &'static str, &'static str);

/// The columns that came after 0.1.0. It names the columns that it uses, so it can go on using a file that has these,
/// and the version stays. They are null in its rows.
const ADDED_COLUMNS: [Column; 11] = [
    ("entries", "call", "INTEGER"),
    ("entries", "guest_name", "TEXT"),
    ("entries", "server", "TEXT"),
    ("entries", "decided_by", "TEXT"),
    ("entries", "revealed", "INTEGER"),
    ("entries", "secrets", "BLOB"),
    ("entries", "repeated", "INTEGER"),
    ("sessions", "process", "TEXT"),
    ("sessions", "omitted", "INTEGER"),
    ("sessions", "pruned_before", "INTEGER"),
    ("sessions", "other_calls", "INTEGER"),
];

/// Why the database cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("another program has it locked")]
    Locked,
    #[error("it was written by a newer mcpwire (format {0}; this one reads {VERSION}); upgrade mcpwire")]
    Newer(i64),
    #[error("it is another program's database")]
    Foreign,
    #[error("it is damaged or is not a database; move it away, and mcpwire starts a new one")]
    Damaged,
    #[error("the disk is full; `mcpwire prune` can free some space")]
    Full,
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for AuditError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(
                ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed,
            ) => Self::Locked,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            Some(ErrorCode::DiskFull) => Self::Full,
            _ if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::Full
            }
            _ => Self::Sqlite(error),
        }
    }
}

/// Whether the tables exist. A database that is not ours to write is an error, and stays as it is.
pub fn is_created(connection: &Connection) -> Result<bool, AuditError> {
    let found: (i64, i64, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let error = match found {
        (0, 0, 0) => return Ok(false),
        (APPLICATION, VERSION, _) => return Ok(true),
        (APPLICATION, version, _) if version > VERSION => AuditError::Newer(version),
        _ => AuditError::Foreign,
    };
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Err(error)
}

/// The [`ADDED_COLUMNS`] that the file lacks, since nothing newer than their release has written to it.
pub fn missing_columns(connection: &Connection) -> rusqlite::Result<Vec<Column>> {
    let mut missing = Vec::new();
    for column @ (table, name, _) in ADDED_COLUMNS {
        if !connection.column_exists(None::<&str>, table, name)? {
            missing.push(column);
        }
    }
    Ok(missing)
}

/// An added column's name as part of a query, or `NULL` if it is one of those that are `missing`.
pub fn column(name: &'static str, missing: &[Column]) -> &'static str {
    if missing.iter().any(|column| column.1 == name) { "NULL" } else { name }
}

/// The added columns of `table` as part of a query, with `NULL` for those that are `missing`.
pub fn added_columns(table: &str, missing: &[Column]) -> String {
    let of_table = ADDED_COLUMNS.iter().filter(|added| added.0 == table);
    of_table.map(|added| column(added.1, missing)).collect::<Vec<_>>().join(", ")
}

/// Creates the tables, or the columns that they lack, unless another process gets there first.
pub fn create(connection: &mut Connection) -> Result<(), AuditError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if !is_created(&transaction)? {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION)?;
        transaction.pragma_update(None, "user_version", VERSION)?;
    }
    for (table, name, kind) in missing_columns(&transaction)? {
        transaction.execute_batch(&format!("ALTER TABLE {table} ADD COLUMN {name} {kind}"))?;
    }
    transaction.execute_batch(include_str!("events.sql"))?;
    Ok(transaction.commit()?)
}
