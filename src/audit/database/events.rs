//! Reads events, a bounded part at a time.
//!
//! No read is open while a part is handed on. Whoever takes it may be a paused pager, and SQLite cannot empty its log
//! past an open read.

use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{FromSql, FromSqlResult, Value, ValueRef};
use rusqlite::{OptionalExtension, Statement, params_from_iter};

use super::fingerprint::{self, Key};
use super::schema::{self, EVENT_COLUMNS};
use super::selection::Conditions;
use super::{Archive, Search, Selection, Unseen, blobs};
use crate::audit::SessionRow;
use crate::audit::event::{Event, Kind};

/// The most ids that one read goes through, and about the most bytes that it takes.
const PART_IDS: i64 = 50_000;
const PART_BYTES: usize = 1 << 20;
/// The columns of a row: the event's, then its id and its session.
const COLUMNS: usize = 31;

/// Which events to read. Every part that is given must hold.
#[derive(Default)]
pub struct Filter {
    /// A [`SessionRow::number`].
    pub session: Option<i64>,
    /// Only those written after the one with this id.
    pub after: Option<i64>,
    pub selection: Selection,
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
    /// Whether the text that was searched for is a secret that was masked in it.
    pub holds_secret: bool,
}

/// Rows that have been copied out of the database.
#[derive(Default)]
struct Part {
    cells: Vec<Cell>,
    bytes: Vec<u8>,
}

enum Cell {
    Null,
    Integer(i64),
    Bytes(std::ops::Range<usize>),
}

impl Archive {
    /// The id and the time of the last event written, or zeros.
    pub fn last_event(&self) -> anyhow::Result<(i64, i64)> {
        let last =
            self.connection
                .query_row("SELECT id, at FROM entries ORDER BY id DESC LIMIT 1", [], |row| row.try_into());
        Ok(self.explain(last.optional())?.unwrap_or_default())
    }

    /// The id after which to go on from an event with this id and time. After a prune, or in a new file, the id may
    /// be another event's.
    pub fn resume_after(&self, (id, at): (i64, i64)) -> anyhow::Result<i64> {
        let query = "SELECT coalesce((SELECT id FROM entries WHERE id = ?1 AND at = ?2),
            (SELECT id FROM entries WHERE at <= ?2 ORDER BY id DESC LIMIT 1), 0)";
        self.explain(self.connection.query_row(query, [id, at], |row| row.get(0)))
    }

    /// The size of each payload that passes `filter`.
    pub fn payload_sizes(&self, filter: &Filter) -> anyhow::Result<Vec<usize>> {
        let conditions = self.explain(self.conditions(filter))?;
        let query =
            format!("SELECT coalesce(octet_length(payload), 0) FROM entries WHERE {}", conditions.sql());
        let mut statement = self.explain(self.connection.prepare(&query))?;
        let sizes = statement
            .query_map(params_from_iter(conditions.values), |row| Ok(row.get::<_, u32>(0)? as usize));
        self.explain(sizes.and_then(Iterator::collect))
    }

    /// Hands each event that passes `filter` to `take`, in the order written. If the filter has a text, says what
    /// could not be searched for it.
    pub fn read(
        &self,
        filter: &Filter,
        mut take: impl FnMut(Found<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Unseen> {
        let (mut conditions, unseen) = (self.explain(self.conditions(filter))?, Arc::default());
        let secret = filter
            .text
            .as_ref()
            .and_then(|search| Some(Key::read(self.path())?.fingerprint(search.digest())));
        let bounds = conditions.values.len();
        conditions.add_with("id > ?", Some(0));
        conditions.add_with("id <= ?", Some(0));
        if let Some(search) = filter.text.clone() {
            let unseen = Arc::clone(&unseen);
            let holds = move |row: &mut Context<'_>| Ok(holds(row, &search, secret, &unseen));
            self.explain(self.connection.create_scalar_function(
                "holds",
                9,
                FunctionFlags::SQLITE_UTF8,
                holds,
            ))?;
            let secrets = schema::column("secrets", &self.missing);
            conditions.add(format!(
                "holds(method, tool_name, detail, preview, payload, kind, truncated, masked, {secrets})"
            ));
        }
        let query = format!(
            "SELECT {EVENT_COLUMNS}, {}, {}, id, session FROM entries WHERE {} ORDER BY id",
            if filter.payloads { "payload" } else { "NULL" },
            schema::added_columns("entries", &self.missing),
            conditions.sql(),
        );
        let mut statement = self.explain(self.connection.prepare(&query))?;
        let (mut after, last) = self.explain(self.id_range(filter))?;
        // Neighbouring rows belong to few sessions, so a small cache saves nearly every lookup.
        let (mut part, mut recent) = (Part::default(), Vec::<SessionRow>::new());
        while after < last {
            let until = last.min(after.saturating_add(PART_IDS));
            conditions.values.splice(bounds.., [after.into(), until.into()]);
            after = self.explain(part.fill(&mut statement, &conditions.values))?.unwrap_or(until);
            for row in part.cells.chunks(COLUMNS) {
                let value = |index: usize| part.value(&row[index]);
                let read =
                    event(value).and_then(|event| Ok((event, value(29).as_i64()?, value(30).as_i64()?)));
                let (event, id, number) = self.explain(read.map_err(Into::into))?;
                if !recent.iter().any(|session| session.number == number) {
                    recent.truncate(63);
                    recent.splice(..0, self.select_sessions("WHERE number = ?", [number])?);
                }
                if let Some(session) = recent.iter().find(|session| session.number == number) {
                    take(Found { id, session, event, holds_secret: has_fingerprint(value(27), secret) })?;
                }
            }
        }
        Ok(*unseen.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The id before the first that can pass `filter`, and the last.
    fn id_range(&self, filter: &Filter) -> rusqlite::Result<(i64, i64)> {
        let of = filter.session.map(|number| format!("WHERE session = {number}")).unwrap_or_default();
        let query = format!(
            "SELECT coalesce((SELECT min(id) FROM entries {of}) - 1, 0), coalesce((SELECT max(id) FROM entries {of}), 0)"
        );
        let (before, last): (i64, i64) = self.connection.query_row(&query, [], |row| row.try_into())?;
        Ok((before.max(filter.after.unwrap_or(0)), last))
    }

    fn conditions(&self, filter: &Filter) -> rusqlite::Result<Conditions> {
        let mut all = Conditions::default();
        // Each failure is listed once, but the text that is wanted may be only in a later account of it.
        let repeated = if filter.text.is_some() { "NULL" } else { schema::column("repeated", &self.missing) };
        let errors = format!("outcome <> 'ok' AND rule IS NULL AND {repeated} IS NULL");
        let either = [(filter.errors, errors.as_str()), (filter.blocked, "verdict = 'blocked'")];
        let either: Vec<_> =
            either.iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, test)| *test).collect();
        if !either.is_empty() {
            all.add(format!("({})", either.join(" OR ")));
        }
        all.add_with("session = ?", filter.session);
        all.add_with("tool_name = ? COLLATE NOCASE", filter.tool.clone());
        filter.selection.on_entries(&self.connection, &self.missing, &mut all)?;
        Ok(all)
    }
}

/// Whether a row holds what is searched for. What it no longer holds is added to `unseen`.
fn holds(
    row: &Context<'_>,
    search: &Search,
    secret: Option<[u8; fingerprint::LENGTH]>,
    unseen: &Mutex<Unseen>,
) -> bool {
    let text = |index| row.get_raw(index).as_bytes().unwrap_or_default();
    let number = |index| row.get_raw(index).as_i64().unwrap_or_default();
    let (preview, payload, secrets) = (text(3), text(4), row.get_raw(8));
    let is_cut = number(6) > 0 || payload.is_empty() && preview.ends_with("…".as_bytes());
    let is_not_kept = payload.is_empty() && !is_cut && text(5) == Kind::Response.name().as_bytes();
    let has_binary = blobs::has_binary(payload);
    if is_cut || is_not_kept || has_binary || number(7) > 0 {
        let mut unseen = unseen.lock().unwrap_or_else(PoisonError::into_inner);
        unseen.cut += i64::from(is_cut);
        unseen.not_kept += i64::from(is_not_kept);
        unseen.binary += i64::from(has_binary);
        unseen.masked += number(7);
        unseen.lacks_key |= secret.is_none() && secrets != ValueRef::Null;
    }
    // A whole payload holds its preview.
    let is_whole = !payload.is_empty() && !is_cut;
    search.is_in_json(payload)
        || !is_whole && search.is_in_json(preview)
        || (0..3).any(|index| search.is_in(text(index)))
        || has_fingerprint(secrets, secret)
}

fn has_fingerprint(secrets: ValueRef<'_>, wanted: Option<[u8; fingerprint::LENGTH]>) -> bool {
    wanted.zip(secrets.as_bytes().ok()).is_some_and(|(wanted, all)| all.as_chunks().0.contains(&wanted))
}

impl Part {
    /// Replaces its rows with the statement's. If they do not all fit, gives the id of the last that did.
    fn fill(&mut self, statement: &mut Statement<'_>, values: &[Value]) -> rusqlite::Result<Option<i64>> {
        self.cells.clear();
        self.bytes.clear();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            for index in 0..COLUMNS {
                self.cells.push(match row.get_ref(index)? {
                    ValueRef::Integer(number) => Cell::Integer(number),
                    ValueRef::Real(number) => Cell::Integer(number as i64),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                        self.bytes.extend_from_slice(bytes);
                        Cell::Bytes(self.bytes.len() - bytes.len()..self.bytes.len())
                    }
                    ValueRef::Null => Cell::Null,
                });
            }
            if self.bytes.len() + size_of_val(&self.cells[..]) >= PART_BYTES {
                return row.get(COLUMNS - 2);
            }
        }
        Ok(None)
    }

    fn value(&self, cell: &Cell) -> ValueRef<'_> {
        match cell {
            Cell::Null => ValueRef::Null,
            Cell::Integer(number) => ValueRef::Integer(*number),
            Cell::Bytes(range) => ValueRef::Text(&self.bytes[range.clone()]),
        }
    }
}

/// The event in a row, whose columns are given by `value`.
fn event<'a>(value: impl Fn(usize) -> ValueRef<'a>) -> FromSqlResult<Event<'a>> {
    fn get<T: FromSql>(value: ValueRef<'_>) -> FromSqlResult<T> {
        T::column_result(value)
    }
    let text = |index| -> FromSqlResult<Option<&'a str>> { value(index).as_str_or_null() };
    Ok(Event {
        at: get(value(0))?,
        kind: get(value(1))?,
        guest: get(value(2))?,
        fingerprint: text(3)?,
        direction: get(value(4))?,
        message_id: text(5)?,
        method: text(6)?,
        tool: text(7)?,
        verdict: get(value(8))?,
        rule: text(9)?,
        outcome: get(value(10))?,
        error_code: get(value(11))?,
        latency_us: get(value(12))?,
        size: get(value(13))?,
        listed: get(value(14))?,
        redactions: get(value(15))?,
        redacted_kinds: text(16)?.map(Into::into),
        masked: get(value(17))?,
        truncated: get(value(18))?,
        detail: text(19)?.map(Into::into),
        preview: text(20)?,
        payload: text(21)?.map(Into::into),
        call: get(value(22))?,
        guest_name: text(23)?,
        server: text(24)?,
        decided_by: text(25)?,
        revealed: get(value(26))?,
        secrets: &[],
        repeated: get::<Option<bool>>(value(28))?.unwrap_or(false),
        counted: false,
    })
}
