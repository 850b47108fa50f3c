//! `mcpwire replay`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, SystemTime};

use crate::audit::database::location;
use crate::audit::line::{Clock, Lines, counted, local_time, wants_colour};
use crate::audit::reports::export::{Exporter, Format};
use crate::audit::reports::output::{Output, to_stdout};
use crate::audit::{Archive, Database, Filter, Found, Selection, SessionRow};
use crate::text::visible;

/// How often `--follow` looks for news.
const POLL: Duration = Duration::from_millis(100);
/// A database that has not changed for this long is left alone until it does.
const SETTLED: Duration = Duration::from_secs(3);

/// Print a recorded session as it appeared live, or follow the running ones
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire replay                  the latest session
  mcpwire replay 3fa9 --verbose   the session with this id prefix, with payloads
  mcpwire replay --follow         whatever any wrapped or shared server does from now on")]
pub struct Args {
    /// A session's id, or a unique prefix of it [default: the latest, or all that pass the filters]
    id: Option<String>,

    /// Keep printing what happens: in that session until it ends or, with no ID, in all of them
    #[arg(long, short)]
    follow: bool,

    /// Print whole payloads
    #[arg(long)]
    verbose: bool,

    /// Print a JSON array of events, or one event to a line with --follow
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    database: Database,

    #[command(flatten)]
    selection: Selection,
}

/// Prints events in the form that was asked for.
struct Replayer<'a> {
    output: &'a mut Output,
    filter: Filter,
    /// Absent when JSON is wanted.
    lines: Option<Lines>,
    text: String,
    /// The id and the time of the last event that was printed.
    last: (i64, i64),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let archive = args.database.open()?;
    let sessions = match (&args.id, args.follow) {
        (None, true) => Vec::new(),
        (id, _) => archive.chosen_sessions(id.as_deref(), &args.selection)?,
    };
    let mut filter =
        Filter { selection: args.selection, payloads: args.verbose || args.json, ..Filter::default() };
    to_stdout(|output| {
        if args.json && !args.follow {
            let mut exporter = Exporter::new(Format::Json, output);
            for session in &sessions {
                filter.session = Some(session.number);
                archive.read(&filter, |found| Ok(exporter.push(&found)?))?;
            }
            return Ok(exporter.finish()?);
        }
        let lines = (!args.json).then(|| Lines::new(Clock::TimeOfDay, wants_colour(&io::stdout())));
        let mut replayer = Replayer { output, filter, lines, text: String::new(), last: (0, 0) };
        for session in &sessions {
            replayer.replay(&archive, session)?;
        }
        match args.follow {
            true => replayer.follow(archive, sessions.first()),
            false => Ok(()),
        }
    })
}

impl Replayer<'_> {
    fn replay(&mut self, archive: &Archive, session: &SessionRow) -> anyhow::Result<()> {
        if self.lines.is_some() {
            let started = local_time(session.started_at, "%Y-%m-%d %H:%M:%S");
            let SessionRow { id, mode, name, command, .. } = session;
            writeln!(
                self.output,
                "{}",
                visible(&format!("session {id}, {started}, {mode} {name}: {command}"))
            )?;
            if let Some(at) = session.pruned_before {
                writeln!(
                    self.output,
                    "its events before {} were pruned",
                    local_time(at, "%Y-%m-%d %H:%M:%S")
                )?;
            }
        }
        self.filter.session = Some(session.number);
        self.catch_up(archive)
    }

    /// Prints what happens in one session until it ends, or in all of them.
    fn follow(&mut self, archive: Archive, only: Option<&SessionRow>) -> anyhow::Result<()> {
        if only.is_none() {
            if self.filter.selection.since.is_none() {
                self.last = archive.last_event()?;
            }
            let running =
                archive.unfinished_sessions()?.iter().filter(|session| session.status() == "running").count();
            crate::say(&format!(
                "following {} and any new one; Ctrl+C stops",
                counted(running as i64, "running session")
            ));
        }
        let path = archive.path().to_owned();
        drop(archive);
        let mut seen = None;
        loop {
            // Check for the end before reading, so that events written just before the end are not missed.
            let is_gone = only.is_some_and(|session| !matches!(session.status(), "running" | "unfinished"));
            let now = Some(stamp(&path));
            if seen != now || is_gone {
                // Opened anew each time, since the file may have been replaced.
                let has_ended = self.look(&Archive::open(&path)?, only)?;
                if has_ended || is_gone {
                    return Ok(());
                }
                // A file's time may be too coarse to show a change that comes this soon after the last.
                seen = now.filter(|(_, changed)| changed.elapsed().is_ok_and(|age| age > SETTLED));
            }
            thread::sleep(POLL);
        }
    }

    /// Prints what is new, and says whether the `only` session has ended.
    fn look(&mut self, archive: &Archive, only: Option<&SessionRow>) -> anyhow::Result<bool> {
        let Ok(session) = only.map(|session| archive.session(Some(&session.id))).transpose() else {
            // A new file has the session only once something happens in it.
            return Ok(false);
        };
        self.filter.session = session.as_ref().map(|session| session.number);
        self.filter.after = Some(archive.resume_after(self.last)?);
        self.catch_up(archive)?;
        Ok(session.is_some_and(|session| session.ending.is_some()))
    }

    fn catch_up(&mut self, archive: &Archive) -> anyhow::Result<()> {
        let filter = std::mem::take(&mut self.filter);
        archive.read(&filter, |found| {
            self.last = (found.id, found.event.at);
            Ok(self.print(&found, filter.session.is_none())?)
        })?;
        self.filter = filter;
        Ok(self.output.flush()?)
    }

    fn print(&mut self, found: &Found<'_>, names_session: bool) -> io::Result<()> {
        let Some(lines) = &mut self.lines else {
            return Exporter::new(Format::Jsonl, &mut *self.output).push(found);
        };
        lines.set_session(found.session);
        self.text.clear();
        lines.write(
            &mut self.text,
            &if names_session { found.session.label() } else { String::new() },
            &found.event,
        );
        self.output.write_all(self.text.as_bytes())
    }
}

/// The size of a database, and when it was last written to. An empty log is only the trace of a reader.
fn stamp(database: &Path) -> (u64, SystemTime) {
    let [database, log, ..] = location::with_companions(database);
    let files =
        [database, log].into_iter().filter_map(|path| path.metadata().ok()).filter(|file| file.len() > 0);
    files.fold((0, SystemTime::UNIX_EPOCH), |(size, changed), file| {
        (size + file.len(), file.modified().map_or(changed, |modified| changed.max(modified)))
    })
}
