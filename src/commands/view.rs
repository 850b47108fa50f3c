//! `mcpwire view`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};

use crate::audit::line::counted;
use crate::audit::reports::output::{Output, to_file, to_stdout};
use crate::audit::reports::page::{self, Wirelog};
use crate::audit::{Archive, Database, Masker, Selection, SessionRow};
use crate::values;

/// Open a session or a wirelog as a timeline, in one self-contained HTML page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire view                            the latest session
  mcpwire view 3fa9 --output review.html  a page to send to a colleague
  mcpwire view --since 1d                 a day of sessions
  mcpwire view session.wirelog")]
pub struct Args {
    /// A session's id or a prefix of it, or a wirelog file [default: the latest session, or all that pass the filters]
    #[arg(value_name = "ID|FILE", value_parser = values::path())]
    source: Option<PathBuf>,

    /// The page to write, or - for stdout [default: a temporary file]
    #[arg(long, short, value_name = "FILE", value_parser = values::path())]
    output: Option<PathBuf>,

    /// Do not open the page. With --output, it is opened only from a terminal
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    database: Database,

    #[command(flatten)]
    selection: Selection,
}

enum Source {
    Sessions(Archive, Vec<SessionRow>, Selection),
    Wirelog(Wirelog),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = Source::find(args.source.as_deref(), &args.database, &args.selection)?;
    let path = match &args.output {
        Some(path) if path == Path::new("-") => return to_stdout(|output| source.write(output)),
        Some(path) => path.clone(),
        None => temporary_page().context("cannot create a temporary file; name the page with --output")?,
    };
    let database = args.database.path().ok();
    let records: Vec<_> = database.iter().chain(&args.source).map(PathBuf::as_path).collect();
    to_file(&path, &records, |output| source.write(output))?;
    let status = crate::print(&path.to_string_lossy());
    if !args.no_open
        && (args.output.is_none() || io::stdout().is_terminal())
        && let Err(error) = open::that_detached(std::path::absolute(&path)?)
    {
        crate::say(&format!("cannot start a browser ({error}); open that file in one"));
    }
    status
}

impl Source {
    fn find(name: Option<&Path>, database: &Database, selection: &Selection) -> anyhow::Result<Self> {
        let is_id = |name: &Path| name.to_string_lossy().trim().bytes().all(|byte| byte.is_ascii_hexdigit());
        let Some(path) = name.filter(|name| name.is_file() || !is_id(name)) else {
            let archive = database.open()?;
            let sessions = archive.chosen_sessions(name.and_then(Path::to_str), selection)?;
            return Ok(Self::Sessions(archive, sessions, selection.clone()));
        };
        if !selection.is_empty() {
            bail!("filters apply to the database, not to a wirelog; the page has its own for guests");
        }
        let text = std::fs::read(path).map_err(|error| {
            anyhow!(
                "cannot read {}: {error}. Give a wirelog, or an id from `mcpwire sessions`.",
                path.display()
            )
        })?;
        let log = Wirelog::read(&text).with_context(|| format!("cannot show {}", path.display()))?;
        if let Some(first) = log.first_skipped {
            crate::say(&format!(
                "left out {}, starting at line {first}",
                counted(log.skipped, "unreadable line")
            ));
        }
        Ok(Self::Wirelog(log))
    }

    fn write(self, output: &mut Output) -> anyhow::Result<()> {
        match self {
            Self::Sessions(archive, sessions, selection) => {
                page::write_sessions(output, &archive, &sessions, selection)
            }
            Self::Wirelog(mut log) => {
                // MCPWire wrote its ticket into its wirelogs, and masked nothing.
                let mut masker = Masker::for_ticket(&log.header.ticket);
                log.texts().for_each(|text| masker.string(text));
                Ok(page::write_wirelog(output, &log)?)
            }
        }
    }
}

fn temporary_page() -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix("mcpwire-").suffix(".html").make(crate::private::create)?.keep()?.1)
}
