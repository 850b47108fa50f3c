//! `mcpwire export`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;

use crate::audit::line::counted;
use crate::audit::reports::export::{Exporter, Format};
use crate::audit::reports::output::{Output, to_file, to_stdout};
use crate::audit::{Database, Filter, Selection};
use crate::values;

/// Write recorded events as JSON, JSON Lines or CSV
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire export --format csv --output calls.csv     the latest session
  mcpwire export --format jsonl --all | jq .tool_name
  mcpwire export --session 3fa9 --output session.json")]
pub struct Args {
    /// The form to write [default: what the output file's name says, otherwise json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,

    /// Every session, not only the latest; a filter implies it
    #[arg(long, conflicts_with = "session")]
    all: bool,

    /// This session, given by its id or a prefix of it
    #[arg(long, value_name = "ID")]
    session: Option<String>,

    /// The file to write, readable only by you [default: stdout]
    #[arg(long, short, value_name = "FILE", value_parser = values::path())]
    output: Option<PathBuf>,

    #[command(flatten)]
    database: Database,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let archive = args.database.open()?;
    let session = archive.session(args.session.as_deref())?;
    let is_one = args.session.is_some() || !args.all && args.selection.is_empty();
    let session = is_one.then_some(session.number);
    let filter = Filter { session, selection: args.selection, payloads: true, ..Filter::default() };
    let path = args.output.as_deref().filter(|&path| path != Path::new("-"));
    let named = || Format::from_str(path?.extension()?.to_str()?, true).ok();
    let format = args.format.or_else(named).unwrap_or(Format::Json);

    let mut count = 0;
    let write = |output: &mut Output| {
        let mut exporter = Exporter::new(format, output);
        archive.read(&filter, |found| {
            count += 1;
            Ok(exporter.push(&found)?)
        })?;
        Ok(exporter.finish()?)
    };
    let Some(path) = path else { return to_stdout(write) };
    to_file(path, &[archive.path()], write)?;
    crate::say(&format!("wrote {} to {}", counted(count, "event"), path.display()));
    Ok(ExitCode::SUCCESS)
}
