//! The flags that say what is recorded, and where.

use std::path::PathBuf;

use mcpwire_sandbox::Variables;

use crate::UsageError;
use crate::audit::Mode;
use crate::audit::database::location;
use crate::audit::sinks::text_log;
use crate::config::values::Size;

/// The most of one payload that is kept unless `--max-payload` says otherwise.
const DEFAULT_MAX_PAYLOAD: Size = Size(1 << 20);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Record", about = None, long_about = None)]
pub struct RecordFlags {
    /// Also write a wirelog, for `mcpwire view FILE`; a file already there is kept under a new name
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

    /// The most of one payload to keep, such as 64KiB [default: 1MiB]
    #[arg(long, value_name = "SIZE")]
    pub max_payload: Option<Size>,

    /// Print whole payloads
    #[arg(long, conflicts_with = "quiet")]
    pub verbose: bool,

    /// Print only warnings
    #[arg(long, short)]
    pub quiet: bool,

    /// The policy's own kinds of secret, by name and checked expression, which the logs mask too.
    #[arg(skip)]
    pub patterns: Vec<(String, String)>,
}

/// How much the database keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Level {
    /// Every message, with its payload
    Full,
    /// Every message, with a preview of its arguments
    Meta,
    /// Nothing
    Off,
}

impl RecordFlags {
    /// The files and folders that a confined server must not see. Some may not exist yet.
    pub fn private_files(&self, variables: &Variables) -> Vec<PathBuf> {
        location::data_folder()
            .into_iter()
            .chain(self.database_files())
            .chain(self.record.clone())
            .chain(text_log::path(variables))
            .collect()
    }

    /// A wirelog moves aside whatever is in its place.
    pub fn check(&self) -> Result<(), UsageError> {
        let wirelog = self.record.as_deref().and_then(|path| std::path::absolute(path).ok());
        match wirelog.filter(|wirelog| self.database_files().any(|file| file == *wirelog)) {
            Some(path) => {
                Err(UsageError(format!("{} is the database; give --record another file", path.display())))
            }
            None => Ok(()),
        }
    }

    fn database_files(&self) -> impl Iterator<Item = PathBuf> {
        location::database(self.db.as_deref()).into_iter().flat_map(|path| location::with_companions(&path))
    }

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
