//! The flags that say what is recorded, and where.

use std::path::PathBuf;
use std::time::Duration;

use super::{Mode, when};
use crate::values::Size;

/// The most of one payload that is kept unless `--max-payload` says otherwise.
const DEFAULT_MAX_PAYLOAD: Size = Size(1 << 20);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Record", about = None, long_about = None)]
pub struct RecordFlags {
    /// Also log the calls to this JSON Lines file (a wirelog), for `mcpwire view FILE`; an existing file is renamed
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,

    /// How much the database keeps [default: full for wrap, meta for share]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    pub audit: Option<Level>,

    /// Do not mask credentials and card numbers in the logs
    #[arg(long)]
    pub audit_raw: bool,

    /// The database [default: $MCPWIRE_DB, or audit.db in your data folder]
    #[arg(long, value_name = "FILE")]
    pub db: Option<PathBuf>,

    /// How much of each message to keep, such as 64KiB [default: 1MiB]
    #[arg(long, value_name = "SIZE")]
    pub max_payload: Option<Size>,

    /// Delete every event in the database that is older than this (30d, 12h), now and while running
    #[arg(long, value_name = "AGE", value_parser = when::retention)]
    pub keep: Option<Duration>,

    /// Export a span for each call to this OpenTelemetry collector, or with `env` to $OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(long, value_name = "URL")]
    pub otlp: Option<String>,

    /// Print whole payloads
    #[arg(long, conflicts_with = "quiet")]
    pub verbose: bool,

    /// Print only warnings
    #[arg(long, short)]
    pub quiet: bool,

    /// The policy's own kinds of secret, by name and checked expression, which the logs mask too.
    #[arg(skip)]
    pub patterns: Vec<(String, String)>,
    /// The names from `--redact-field`, whose values the logs mask in what a server sends.
    #[arg(skip)]
    pub fields: Vec<String>,
}

/// How much the database keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Level {
    /// Every message, with its payload
    Full,
    /// Every message, with its arguments but not its result
    Meta,
    /// Nothing
    Off,
}

impl RecordFlags {
    pub fn level(&self, mode: Mode) -> Level {
        match mode {
            Mode::Wrap => self.audit.unwrap_or(Level::Full),
            Mode::Share => self.audit.unwrap_or(Level::Meta),
            Mode::Join => Level::Off,
        }
    }

    pub fn payload_limit(&self) -> usize {
        self.max_payload.unwrap_or(DEFAULT_MAX_PAYLOAD).0
    }
}
