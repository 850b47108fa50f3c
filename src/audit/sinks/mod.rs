//! The places where a running session is shown or written down. A new one implements [`Sink`], and is
//! added to the list in [`open`].

mod file;
mod otlp;
mod retention;
mod sqlite;
mod terminal;
pub mod text_log;
mod wirelog;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use mcpwire_engine::record::Severity;

use self::otlp::Otlp;
use self::retention::Retention;
use self::sqlite::Sqlite;
pub(super) use self::terminal::Terminal;
use self::text_log::TextLog;
use self::wirelog::Wirelog;
use super::database::location;
use super::queue::Queue;
use super::{Entry, Mode, Session, SessionRow};
use crate::UsageError;
use crate::audit::{Level, RecordFlags};

/// Takes a session's entries, on the audit thread.
pub trait Sink: Send {
    /// Whether it leaves entries out when it cannot keep up, as a display does. One that may not makes the
    /// connection wait instead. Those that may drop are written first, and are told when another sink fails.
    fn may_drop(&self) -> bool;

    /// Takes the next entries, if any. An error is a warning for the operator, who is shown the first of each run of
    /// errors. So a sink that stays broken returns an error each time.
    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String>;

    /// Whether it cannot write, and has kept as much as it may. A share then refuses calls.
    fn is_full(&self) -> bool {
        false
    }

    /// Whether it uses messages that passed unchanged. If no sink does, small ones are neither queued nor masked.
    fn uses_forwarded(&self) -> bool {
        true
    }

    /// The size of the largest successful result whose payload it uses. Larger ones are not even masked.
    fn largest_result(&self) -> usize {
        0
    }

    /// How much of a request it uses, beyond a preview of the arguments.
    fn largest_request(&self) -> usize {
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
    let level = flags.level(session.mode);
    if let Some(url) = &flags.otlp {
        match otlp::Settings::read(url).map_err(|error| UsageError(format!("--otlp: {error}")))? {
            Some(settings) => sinks.push(Box::new(Otlp::start(settings)?)),
            None => say(Severity::Info, "no spans are exported, since OTEL_SDK_DISABLED is true".into()),
        }
    }
    if let Some(path) = &flags.record {
        let (wirelog, kept) = Wirelog::create(path, level == Level::Off).map_err(|error| {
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
    if level != Level::Off {
        match location::database(flags.db.as_deref()) {
            Ok(path) => sinks.push(Box::new(Sqlite::new(queue.clone(), path, flags, session.mode))),
            Err(error) if session.mode == Mode::Share => {
                bail!("{error}. To share without a record, give --audit off.")
            }
            Err(error) => say(Severity::Warning, format!("nothing is recorded: {error}")),
        }
    }
    if let Some(age) = flags.keep {
        sinks.push(Box::new(Retention::start(location::database(flags.db.as_deref())?, age)?));
    }
    Ok(sinks)
}

fn cannot_write(path: &Path, error: &dyn Display) -> String {
    format!("cannot write {}: {error}. The connection goes on without it.", path.display())
}
