//! The flags of `share` and `wrap`, group by group. A policy file has the same names as keys.

use std::ffi::OsString;
use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::network::HostFlags;
use super::remote::{self, HeaderFlags};
use super::sandbox::ConfinementFlags;
use super::{Layer, RuleFlags};
use crate::audit::RecordFlags;
use crate::values::Size;

/// Every setting. `share` takes them all.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    #[command(flatten)]
    pub(super) share: ShareFlags,

    #[command(flatten)]
    pub(super) wrap: WrapFlags,

    #[command(flatten)]
    pub(super) host: HostFlags,
}

/// The settings that `wrap` takes too.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct WrapFlags {
    /// Read settings, argument rules and redaction patterns from this TOML file
    #[arg(long, value_name = "FILE", help_heading = "Rules")]
    pub(super) policy: Vec<PathBuf>,

    #[command(flatten)]
    pub(super) rules: RuleFlags,

    #[command(flatten)]
    pub(super) sandbox: ConfinementFlags,

    #[command(flatten)]
    pub(super) headers: HeaderFlags,

    #[command(flatten)]
    pub(super) record: RecordFlags,
}

/// How a share presents itself.
#[derive(Clone, Args)]
#[command(next_help_heading = "Share", about = None, long_about = None)]
pub struct ShareFlags {
    /// The name in the guest's config [default: teleported-X for a server-X or X-mcp, else teleported-mcp]
    #[arg(long)]
    pub name: Option<String>,

    /// Print plain lines in place of the console
    #[arg(long)]
    pub plain: bool,

    /// Print {"ticket", "addresses", "config"} as one line on stdout
    #[arg(long)]
    pub json: bool,

    /// Do not check that the server starts before showing the ticket
    #[arg(long)]
    pub no_check: bool,

    /// Do not redact credentials in the server's answers
    #[arg(long, conflicts_with = "redact_secrets", help_heading = "Rules")]
    pub no_redact: bool,

    /// Reset the time limit, call count, rate and lock that are stored for the ticket of --identity
    #[arg(long, help_heading = "Rules")]
    pub renew: bool,

    /// The memory for all guests' messages together [default: 512MiB, or eight times --max-message]
    #[arg(long, value_name = "SIZE", help_heading = "Rules")]
    pub max_memory: Option<Size>,

    /// Give the server all your environment variables, and not only basic ones such as PATH
    #[arg(long, help_heading = super::sandbox::HEADING)]
    pub inherit_env: bool,
}

/// Gives a command the flags of `T`, and keeps them as they were typed, to be merged with a policy file.
pub struct Typed<T>(pub Layer, PhantomData<T>);

impl<T: Args> Args for Typed<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        T::augment_args_for_update(command)
    }
}

impl<T> FromArgMatches for Typed<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Layer::from_matches(matches), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}

/// One of our flags among the server's arguments, where it has no effect on us.
pub struct Misplaced {
    flag: String,
    /// Whether `--` stands before the command, which suggests that the server is meant to have it.
    pub is_separated: bool,
}

impl Misplaced {
    /// Looks for the flags that protect something. Names such as `--header` and `--verbose` are as often a server's own.
    pub fn find(command: &[OsString]) -> Option<Self> {
        let wrap = WrapFlags::augment_args(Command::new("wrap"));
        let guards = wrap
            .get_arguments()
            .filter(|flag| !matches!(flag.get_help_heading(), Some("Record" | remote::HEADING)));
        let mut names: Vec<_> =
            guards.flat_map(|flag| flag.get_long_and_visible_aliases()).flatten().collect();
        names.extend(["pick", "max-memory"]);
        let mut flags =
            command.iter().filter_map(|word| word.to_str()?.strip_prefix("--")?.split('=').next());
        let flag = flags.find(|flag| names.contains(flag))?.to_owned();
        Some(Self {
            flag,
            is_separated: std::env::args_os().nth_back(command.len()).is_some_and(|word| word == "--"),
        })
    }
}

impl fmt::Display for Misplaced {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cure = match self.is_separated {
            true => "If it is meant for mcpwire, move it before the --.",
            false => "Move it before the command, or put -- there if the server is meant to have it.",
        };
        write!(
            formatter,
            "--{} follows the command, so it is passed to the server, and mcpwire does not apply it. {cure}",
            self.flag
        )
    }
}
