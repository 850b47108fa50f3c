//! `mcpwire prune`.

use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use crate::audit::Database;
use crate::audit::database::prune::size;
use crate::audit::line::counted;
use crate::audit::when;

/// Delete old sessions from the record, and shrink its file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire prune --older-than 30d
  mcpwire prune --older-than 2026-01-01 --dry-run")]
pub struct Args {
    /// Delete sessions in which nothing has happened for this long (30d, 12h) or since this date, and the
    /// earlier events of running ones
    #[arg(long, visible_alias = "keep", value_name = "AGE", value_parser = when::cutoff)]
    older_than: i64,

    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    database: Database,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let archive = args.database.open()?;
    let plan = archive.plan_prune(args.older_than, false)?;
    let messages = counted(plan.whole.iter().map(|session| session.messages).sum(), "message");
    let mut what = format!("{} with {messages}", counted(plan.whole.len() as i64, "session"));
    if !plan.trimmed.is_empty() {
        let sessions = counted(plan.trimmed.len() as i64, "running session");
        what += &format!(", and {} of {sessions}", counted(plan.trimmed_events, "event"));
    }
    if args.dry_run {
        return crate::print(&format!("would delete {what}"));
    }
    let path = archive.path().to_owned();
    let before = size(&path);
    archive.prune(&plan, &AtomicBool::new(false))?;
    let [before, after] = [before, size(&path)].map(|bytes| bytes as f64 / 1e6);
    crate::print(&format!("deleted {what}; the record went from {before:.1} MB to {after:.1} MB"))
}
