//! The journal's thread: collect, mask, and give each reader its turn.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::anyhow;
use mcpwire_engine::record::Severity;

use super::mask::Masker;
use super::queue::Queue;
use super::sinks::sqlite::Store;
use super::sinks::terminal::Terminal;
use super::sinks::text_log::{self, TextLog};
use super::sinks::wirelog::{self, Wirelog};
use super::tickets::Tickets;
use super::{Entry, Mode, Printer, Reader, RecordFlags, Session};
use crate::audit::event::micros;
use crate::audit::{SessionRow, SessionSettings, database::location};
use crate::config::Level;

/// After this much silence the thread stops ticking, and the next record has to wake it.
const LINGER: Duration = Duration::from_millis(500);
/// Masking a larger result only for the console to show its start would slow a busy share.
const LARGEST_RESULT_ON_SCREEN: usize = 64 << 10;

/// What is settled before the thread starts. Anything slow happens on the thread.
pub struct Worker {
    flags: RecordFlags,
    session: Session,
    level: Level,
    id: String,
    started_at: Duration,
    tickets: Tickets,

    screen: Option<Box<dyn Reader>>,
    printer: Printer,
    wirelog: Option<(File, Option<PathBuf>)>,
}

/// A log in a plain file, which is complained about once.
struct FileLog<T> {
    log: T,
    path: PathBuf,
    has_failed: bool,
}

/// Closes the queue however the thread ends, so that the data path never waits for it in vain.
struct Closer<'a>(&'a Queue);

impl Worker {
    pub fn new(
        flags: &RecordFlags,
        session: Session,
        screen: Option<Box<dyn Reader>>,
        printer: Printer,
        tickets: Tickets,
    ) -> anyhow::Result<Self> {
        let level = match session.mode {
            Mode::Wrap => flags.audit.unwrap_or(Level::Full),
            Mode::Share => flags.audit.unwrap_or(Level::Meta),
            Mode::Join => Level::Off,
        };
        let create = |path: &Path| {
            wirelog::create(path).map_err(|error| {
                anyhow!("cannot create {}: {error}. Give --record another file.", path.display())
            })
        };
        let mut id = [0; 6];
        getrandom::fill(&mut id).map_err(|error| anyhow!("cannot draw a session id: {error}"))?;
        Ok(Self {
            wirelog: flags.record.as_deref().map(create).transpose()?,
            flags: flags.clone(),
            session,
            level,
            id: hex::encode(id),
            started_at: now(),
            tickets,

            screen,
            printer,
        })
    }

    /// The largest successful result that some reader would show.
    pub fn largest_result(&self) -> usize {
        match &self.screen {
            _ if self.level == Level::Full || self.flags.verbose => usize::MAX,
            Some(_) => LARGEST_RESULT_ON_SCREEN,
            None => 0,
        }
    }

    pub fn run(mut self, queue: &Queue) {
        let _closer = Closer(queue);
        let mut records = Vec::new();
        // Setting up waits for the first tick, when the first reply is already on its way.
        let mut is_open = queue.collect(&mut records, false);

        let mut masker = Masker::new(&self.session, &self.flags, self.tickets.clone());
        let row = self.session_row(&mut masker);
        let mut screen = (self.screen.take())
            .unwrap_or_else(|| Box::new(Terminal::new(&self.flags, self.session.mode, self.printer.clone())));
        let mut entries = Vec::new();
        let mut wirelog = self.start_wirelog(&row, &mut entries);
        let mut text_log = self.start_text_log(&row, &mut entries);
        let mut store = self.start_store(queue, row, &mut entries);

        let mut last_traffic = Instant::now();
        loop {
            if !records.is_empty() {
                last_traffic = Instant::now();
            }
            entries.extend(records.drain(..).map(|record| masker.entry(record)));
            let mut warnings = Vec::new();
            warnings.extend(wirelog.as_mut().and_then(|file| file.write(|log| log.write(&entries))));
            warnings.extend(text_log.as_mut().and_then(|file| file.write(|log| log.write(&entries))));
            if !entries.is_empty() {
                screen.read(&entries);
            }
            if let Some(store) = &mut store {
                store.write(entries.drain(..));
                if !is_open {
                    store.finish();
                }
                warnings.extend(store.take_warning());
            }
            entries.clear();
            for warning in warnings {
                screen.read(&[Entry::notice(now(), Severity::Warning, warning)]);
            }
            if !is_open {
                return;
            }
            let may_sleep = last_traffic.elapsed() > LINGER && !store.as_ref().is_some_and(Store::has_work);
            if may_sleep {
                (records, entries) = (Vec::new(), Vec::new());
                store.iter_mut().for_each(Store::rest);
                crate::memory::release();
            }
            is_open = queue.collect(&mut records, may_sleep);
        }
    }

    fn session_row(&self, masker: &mut Masker) -> SessionRow {
        let mut name = self.session.name.clone();
        masker.string(&mut name);
        SessionRow {
            id: self.id.clone(),
            mode: if self.session.mode == Mode::Share { "share" } else { "wrap" }.into(),
            name,
            command: masker.command(&self.session.command),
            settings: SessionSettings {
                payloads: self.level == Level::Full,
                raw: self.flags.audit_raw,
                ..self.session.settings.clone()
            },
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: micros(self.started_at),
            last_at: micros(self.started_at),
            ..SessionRow::default()
        }
    }

    fn start_wirelog(&mut self, row: &SessionRow, entries: &mut Vec<Entry>) -> Option<FileLog<Wirelog>> {
        let (file, kept) = self.wirelog.take()?;
        if let Some(kept) = kept {
            let text = format!("the earlier wirelog is now {}", kept.display());
            entries.push(Entry::notice(self.started_at, Severity::Info, text));
        }
        Some(FileLog { log: Wirelog::new(file, row), path: self.flags.record.clone()?, has_failed: false })
    }

    fn start_text_log(&self, row: &SessionRow, entries: &mut Vec<Entry>) -> Option<FileLog<TextLog>> {
        let folder =
            text_log::folder(&self.session.environment).filter(|_| self.session.mode != Mode::Join)?;
        let path = folder.join(text_log::FILE);
        let log = TextLog::open(&folder, row).inspect_err(|error| {
            entries.push(Entry::notice(self.started_at, Severity::Warning, cannot_write(&path, error)))
        });
        Some(FileLog { log: log.ok()?, path, has_failed: false })
    }

    fn start_store<'a>(
        &self,
        queue: &'a Queue,
        row: SessionRow,
        entries: &mut Vec<Entry>,
    ) -> Option<Store<'a>> {
        let payload_limit = match self.level {
            Level::Full => Some(self.flags.payload_limit()),
            Level::Meta => None,
            Level::Off => return None,
        };
        let path = location::database(self.flags.db.as_deref()).inspect_err(|error| {
            entries.push(Entry::notice(
                self.started_at,
                Severity::Warning,
                format!("nothing is recorded: {error}"),
            ))
        });
        Some(Store::new(queue, path.ok()?, row, payload_limit))
    }
}

impl<T> FileLog<T> {
    /// Returns a warning for the first write that fails.
    fn write(&mut self, write: impl FnOnce(&mut T) -> io::Result<()>) -> Option<String> {
        let error = write(&mut self.log).err()?;
        (!std::mem::replace(&mut self.has_failed, true)).then(|| cannot_write(&self.path, &error))
    }
}

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}. The connection goes on without it.", path.display())
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
