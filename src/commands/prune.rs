//! `mcpwire prune`.

use std::process::ExitCode;

use crate::audit::Database;
use crate::audit::line::counted;
use crate::audit::reports::when;

/// Delete old sessions, and give their space back
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpwire prune --older-than 30d
  mcpwire prune --older-than 2026-01-01 --dry-run")]
pub struct Args {
    /// Delete sessions in which nothing has happened for this long (30d, 12h), or since this date
    #[arg(long, value_name = "AGE", value_parser = when::parse)]
    older_than: i64,

    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    database: Database,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut archive = args.database.open()?;
    let old = archive.sessions_before(args.older_than)?;
    let messages = counted(old.iter().map(|session| session.messages).sum(), "message");
    let what = format!("{} with {messages}", counted(old.len() as i64, "session"));
    if args.dry_run {
        return crate::print(&format!("would delete {what}"));
    }
    let before = archive.size();
    archive.prune(&old)?;
    let [before, after] = [before, archive.size()].map(|bytes| bytes as f64 / 1e6);
    crate::print(&format!("deleted {what}; the record went from {before:.1} MB to {after:.1} MB"))
}
