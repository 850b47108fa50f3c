//! The flags as they were typed, or written in a policy file.

use std::path::PathBuf;

/// What the server may reach, and the variables that it is given.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = super::HEADING, about = None, long_about = None)]
pub struct ConfinementFlags {
    /// Run the server in a sandbox, with no access to your files or the network except what other flags grant
    #[arg(long)]
    pub sandbox: bool,

    /// Let the server read this file or folder (repeatable; implies --sandbox)
    #[arg(long, value_name = "PATH")]
    pub(super) read: Vec<PathBuf>,

    /// Let the server read and change this file or folder (repeatable; implies --sandbox)
    #[arg(long, value_name = "PATH")]
    pub(super) write: Vec<PathBuf>,

    /// Show a folder under another name, read-only unless :rw (repeatable; implies --sandbox)
    #[arg(long, value_name = "HOST:INNER[:rw]")]
    pub(super) mount: Vec<String>,

    /// Hide matching files and folders from the server, even inside --read or --write, as in .env or '*.pem'
    /// (repeatable; implies --sandbox)
    #[arg(long, value_name = "PATTERN")]
    pub(super) hide: Vec<String>,

    /// The hosts that the server may reach: none (the default), all, or a list such as
    /// api.github.com,*.example.com:443 (implies --sandbox)
    #[arg(long, value_name = "none|all|DOMAINS")]
    pub(super) net: Vec<String>,

    /// Give the server this variable; without a value, pass on yours (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(super) env: Vec<String>,

    /// Pass on this variable to the server if it is set (repeatable)
    #[arg(long, value_name = "NAME")]
    pub(super) env_optional: Vec<String>,

    /// Give the server the variables in this .env file (repeatable)
    #[arg(long, value_name = "FILE")]
    pub env_file: Vec<PathBuf>,

    /// Look for the server's program in this folder too, after those of PATH (repeatable)
    #[arg(long, value_name = "FOLDER")]
    pub(super) search_path: Vec<PathBuf>,

    /// Print what the sandbox would allow, and exit
    #[arg(long)]
    pub(super) sandbox_explain: bool,

    /// In a share file: the `env-file` of each other server. This one may read only those that are its own too,
    /// and may change none.
    #[arg(skip)]
    pub other_env_files: Vec<PathBuf>,
}

impl ConfinementFlags {
    /// Asks for the plan of the sandbox, if there is one.
    pub fn explain_if_wanted(&mut self) {
        self.sandbox_explain = self.wants_sandbox();
    }

    pub fn wants_sandbox(&self) -> bool {
        self.sandbox
            || self.sandbox_explain
            || self.grants_files()
            || self.sets_network()
            || !self.hide.is_empty()
    }

    pub fn grants_files(&self) -> bool {
        self.read.len() + self.write.len() + self.mount.len() > 0
    }

    pub fn sets_network(&self) -> bool {
        !self.net.is_empty()
    }
}
