//! The places where a running session is shown or written down. A new one implements [`Sink`], and is
//! added to the list in [`open`].

mod sqlite;
mod terminal;
pub mod text_log;
mod wirelog;

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use mcpwire_engine::record::Severity;

use self::sqlite::Sqlite;
pub(super) use self::terminal::Terminal;
use self::text_log::TextLog;
use self::wirelog::Wirelog;
use super::database::location;
use super::queue::Queue;
use super::{Entry, Mode, Session, SessionRow};
use crate::config::{Level, RecordFlags};

/// Takes a session's entries, on the audit thread.
pub trait Sink: Send {
    /// Whether it leaves entries out when it cannot keep up, as a display does. One that may not makes the
    /// connection wait instead. Those that may drop are written first, and are told when another sink fails.
    fn may_drop(&self) -> bool;

    /// Takes the next entries, if any. An error is a warning for the operator, who is shown the first.
    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String>;

    /// The size of the largest successful result whose payload it uses. Larger ones are not even masked.
    fn largest_result(&self) -> usize {
        0
    }

    /// Whether it must be written to again even if nothing more happens.
    fn has_work(&self) -> bool {
        false
    }

    /// Frees the memory that a burst of traffic took.
    fn rest(&mut self) {}
}

/// What has happened since a sink was last written to.
pub struct Batch<'a> {
    /// The session, whose totals include these entries.
    pub session: &'a SessionRow,
    pub entries: &'a [Entry],
    pub is_last: bool,
}

/// The sinks that `flags` ask for, besides the display. What the operator should know goes into `notices`.
pub(super) fn open(
    flags: &RecordFlags,
    session: &Session,
    queue: &Arc<Queue>,
    notices: &mut Vec<Entry>,
) -> anyhow::Result<Vec<Box<dyn Sink>>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    let mut say = |severity, text| notices.push(Entry::notice(severity, text));
    if let Some(path) = &flags.record {
        let (wirelog, kept) = Wirelog::create(path).map_err(|error| {
            anyhow!("cannot create {}: {error}. Give --record another file.", path.display())
        })?;
        sinks.push(Box::new(wirelog));
        if let Some(kept) = kept {
            say(Severity::Info, format!("the earlier wirelog is now {}", kept.display()));
        }
    }
    if let Some(path) = text_log::path(&session.environment).filter(|_| session.mode != Mode::Join) {
        match TextLog::open(&path) {
            Ok(log) => sinks.push(Box::new(log)),
            Err(error) => say(Severity::Warning, cannot_write(&path, &error)),
        }
    }
    let level = flags.level(session.mode);
    if level != Level::Off {
        let payload_limit = (level == Level::Full).then(|| flags.payload_limit());
        match location::database(flags.db.as_deref()) {
            Ok(path) => sinks.push(Box::new(Sqlite::new(queue.clone(), path, payload_limit))),
            Err(error) => say(Severity::Warning, format!("nothing is recorded: {error}")),
        }
    }
    Ok(sinks)
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}. The connection goes on without it.", path.display())
}
