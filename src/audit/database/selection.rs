//! The filters that every reading command takes.

use rusqlite::Connection;
use rusqlite::types::Value;

use super::schema::{self, Column};
use crate::audit::when;

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct Selection {
    /// Only this guest: the name on its invitation, its fingerprint, or its number in a session
    #[arg(long, value_name = "NAME")]
    pub guest: Option<String>,

    /// Only the server of this name
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,

    /// Only since this long ago (2h, 7d), or since this local date or time (2026-05-01T14:30)
    #[arg(long, value_name = "WHEN", value_parser = when::parse)]
    pub since: Option<i64>,

    /// Only before this long ago, or before this local date or time
    #[arg(long, value_name = "WHEN", value_parser = when::parse)]
    pub until: Option<i64>,
}

/// A `WHERE` clause, and the values of its parameters.
#[derive(Default)]
pub(super) struct Conditions {
    parts: Vec<String>,
    pub values: Vec<Value>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds what a row of `entries` must meet.
    pub(super) fn on_entries(
        &self,
        connection: &Connection,
        missing: &[Column],
        all: &mut Conditions,
    ) -> rusqlite::Result<()> {
        all.add_with("at >= ?", self.since);
        all.add_with("at < ?", self.until);
        let server = schema::column("server", missing);
        let named = format!(
            "({server} = ? COLLATE NOCASE
              OR {server} IS NULL AND session IN (SELECT number FROM sessions WHERE name = ? COLLATE NOCASE))"
        );
        all.add_with(&named, self.server.as_deref().map(|name| name.trim().to_owned()));
        let Some(guest) = self.guest.as_deref().map(str::trim) else { return Ok(()) };
        let mut ways = vec![format!("{} = ? COLLATE NOCASE", schema::column("guest_name", missing))];
        // A line of the log calls it `guest 1`.
        let number = guest.to_ascii_lowercase().trim_start_matches("guest ").parse::<i64>();
        ways.extend(number.ok().map(|number| format!("guest = {number}")));
        if guest.len() >= 8 && guest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            // Only a guest's arrival has its fingerprint.
            let mut arrivals =
                connection.prepare("SELECT session, guest FROM entries WHERE fingerprint = lower(?)")?;
            for arrival in arrivals.query_map([guest], |row| <(i64, i64)>::try_from(row))? {
                ways.push(
                    arrival.map(|(session, guest)| format!("session = {session} AND guest = {guest}"))?,
                );
            }
        }
        all.add_with(&format!("({})", ways.join(" OR ")), Some(guest.to_owned()));
        Ok(())
    }
}

impl Conditions {
    pub fn add(&mut self, condition: String) {
        self.parts.push(condition);
    }

    /// Adds `condition` if there is a `value`, for which each `?` in it stands.
    pub fn add_with(&mut self, condition: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.values.push(value.into());
            self.add(condition.replace('?', &format!("?{}", self.values.len())));
        }
    }

    pub fn sql(&self) -> String {
        if self.parts.is_empty() { "true".into() } else { self.parts.join(" AND ") }
    }

    /// Turns the conditions on entries into one on the sessions that have such an entry.
    pub fn into_sessions(self) -> Self {
        let exists =
            format!("EXISTS (SELECT 1 FROM entries WHERE session = sessions.number AND {})", self.sql());
        Self { parts: vec![exists], ..self }
    }
}
