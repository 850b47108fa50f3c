//! `mcpwire sessions`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::audit::event::grouped;
use crate::audit::line::{BOLD, FAINT, GREEN, PLAIN, RED, YELLOW, local_time, span, wants_colour};
use crate::audit::reports::JsonList;
use crate::audit::reports::output::to_stdout;
use crate::audit::{Database, Selection, SessionRow};
use crate::text::visible;

/// How many sessions a terminal is shown unless more are asked for.
const SCREENFUL: u32 = 30;

const HEADINGS: [&str; 11] = [
    "ID", "STARTED", "LENGTH", "MODE", "CALLS", "ERRORS", "BLOCKED", "REDACTED", "STATUS", "NAME", "COMMAND",
];
const RIGHT_ALIGNED: [usize; 5] = [2, 4, 5, 6, 7];

/// List the recorded sessions that had calls, newest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire sessions
  mcpwire sessions --guest ada --since 7d
  mcpwire sessions --json --limit 1")]
pub struct Args {
    /// List only the latest N [default: 30 in a terminal, otherwise all]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,

    /// List every session, including those without calls
    #[arg(long)]
    all: bool,

    /// Print a JSON array
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    database: Database,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let archive = args.database.open()?;
    let is_screenful = args.limit.is_none() && !args.all && !args.json && io::stdout().is_terminal();
    let mut sessions = archive.sessions(
        &args.selection,
        !args.all,
        if is_screenful { Some(SCREENFUL + 1) } else { args.limit },
    )?;
    let has_more = is_screenful && sessions.len() > SCREENFUL as usize;
    sessions.truncate(sessions.len() - usize::from(has_more));
    to_stdout(|output| {
        if args.json {
            let mut list = JsonList::array();
            sessions.iter().try_for_each(|session| list.push(output, &session.to_json()))?;
            list.finish(output)?;
        } else if sessions.is_empty() {
            let has_any =
                |selection| archive.sessions(selection, false, Some(1)).map(|found| !found.is_empty());
            let everything = Selection::default();
            crate::say(&match (has_any(&args.selection)?, has_any(&everything)?) {
                (true, _) => "there are only sessions without calls; --all lists them".into(),
                (false, true) => "no session passes these filters".into(),
                (false, false) => archive.empty_note(),
            });
        } else {
            write_table(output, &sessions)?;
        }
        if has_more {
            writeln!(output, "There are older sessions; --all lists them.")?;
        }
        Ok(())
    })
}

fn write_table(output: &mut impl Write, sessions: &[SessionRow]) -> io::Result<()> {
    let coloured = wants_colour(&io::stdout());
    let headings = HEADINGS.map(|heading| (FAINT, heading.to_owned()));
    let rows: Vec<_> = std::iter::once(headings).chain(sessions.iter().map(cells)).collect();
    let widths: [usize; HEADINGS.len()] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0));
    for row in &rows {
        for (column, (style, text)) in row.iter().enumerate() {
            let style = if coloured { *style } else { PLAIN };
            let padding = widths[column] - text.width();
            match column {
                _ if column + 1 == row.len() => writeln!(output, "{style}{text}{style:#}")?,
                _ if RIGHT_ALIGNED.contains(&column) => {
                    write!(output, "{:padding$}{style}{text}{style:#}  ", "")?
                }
                _ => write!(output, "{style}{text}{style:#}{:padding$}  ", "")?,
            }
        }
    }
    Ok(())
}

fn cells(session: &SessionRow) -> [(Style, String); HEADINGS.len()] {
    let count = |count: i64, style| (if count == 0 { FAINT } else { style }, grouped(count).to_string());
    let status = match session.status() {
        "eof" => "closed",
        "server" => "server gone",
        "ttl" => "expired",
        "max-calls" => "budget spent",
        "sigint" | "sigterm" | "user" => "stopped",
        other => other,
    };
    [
        (BOLD, visible(&session.id).into()),
        (PLAIN, local_time(session.started_at, "%Y-%m-%d %H:%M:%S")),
        (PLAIN, span(session.last_at.saturating_sub(session.started_at)).to_string()),
        (PLAIN, visible(&session.mode).into()),
        count(session.calls, PLAIN),
        count(session.errors, RED),
        count(session.blocked, RED),
        count(session.redactions, YELLOW),
        (if status == "running" { GREEN } else { PLAIN }, visible(status).into()),
        (PLAIN, shortened(&session.name, 30)),
        (FAINT, shortened(&session.command, 80)),
    ]
}

fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((at, _)) => format!("{}…", visible(&text[..at])),
        None => visible(text).into(),
    }
}
