//! `mcpwire replay`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use crate::audit::line::{Clock, Lines, counted, local_time, wants_colour};
use crate::audit::reports::export::{Exporter, Format};
use crate::audit::reports::output::{Output, to_stdout};
use crate::audit::{Archive, Database, Filter, Found, SessionRow};
use crate::text::visible;

/// How often `--follow` looks for news.
const POLL: Duration = Duration::from_millis(100);

/// Print a recorded session as it appeared live, or follow the running ones
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire replay                  the latest session
  mcpwire replay 3fa9 --verbose   the session whose id starts so, with payloads
  mcpwire replay --follow         whatever any wrapped or shared server does from now on")]
pub struct Args {
    /// A session's id, or enough of its start [default: the latest]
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
}

/// Prints events in the form that was asked for.
struct Replayer<'a> {
    output: &'a mut Output,
    filter: Filter,
    /// Absent when JSON is wanted.
    lines: Option<Lines>,
    text: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let archive = args.database.open()?;
    let session = match (&args.id, args.follow) {
        (None, true) => None,
        (id, _) => Some(archive.session(id.as_deref())?),
    };
    let filter = Filter {
        session: session.as_ref().map(|session| session.number),
        payloads: args.verbose || args.json,
        ..Filter::default()
    };
    to_stdout(|output| {
        if args.json && !args.follow {
            let mut exporter = Exporter::new(Format::Json, output);
            archive.read(&filter, |found| Ok(exporter.push(&found)?))?;
            return Ok(exporter.finish()?);
        }
        let lines = (!args.json).then(|| Lines::new(Clock::TimeOfDay, wants_colour(&io::stdout())));
        let mut replayer = Replayer { output, filter, lines, text: String::new() };
        match session {
            Some(session) => replayer.replay(&archive, session, args.follow),
            None => replayer.follow_all(archive, &args.database),
        }
    })
}

impl Replayer<'_> {
    fn replay(&mut self, archive: &Archive, mut session: SessionRow, follow: bool) -> anyhow::Result<()> {
        if self.lines.is_some() {
            let started = local_time(session.started_at, "%Y-%m-%d %H:%M:%S");
            let SessionRow { id, mode, name, command, .. } = &session;
            writeln!(
                self.output,
                "{}",
                visible(&format!("session {id}, {started}, {mode} {name}: {command}"))
            )?;
        }
        loop {
            // Check for the end before reading, so that events written just before the end are not missed.
            let is_over = matches!(session.status(), "killed") || session.ending.is_some();
            self.catch_up(archive)?;
            if is_over || !follow {
                return Ok(());
            }
            thread::sleep(POLL);
            session = archive.session(Some(&session.id))?;
        }
    }

    fn follow_all(&mut self, mut archive: Archive, database: &Database) -> anyhow::Result<()> {
        self.filter.after = Some(archive.last_event()?);
        let running =
            archive.unfinished_sessions()?.iter().filter(|session| session.status() == "running").count();
        crate::say(&format!(
            "following {} and any new one; Ctrl+C stops",
            counted(running as i64, "running session")
        ));
        loop {
            if !archive.is_created() {
                archive = database.open()?;
            }
            // After a prune, ids are used again.
            self.filter.after = self.filter.after.min(Some(archive.last_event()?));
            self.catch_up(&archive)?;
            thread::sleep(POLL);
        }
    }

    fn catch_up(&mut self, archive: &Archive) -> anyhow::Result<()> {
        let filter = std::mem::take(&mut self.filter);
        let mut after = filter.after;
        archive.read(&filter, |found| {
            after = Some(found.id);
            Ok(self.print(&found, filter.session.is_none())?)
        })?;
        self.filter = Filter { after, ..filter };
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
