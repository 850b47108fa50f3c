//! The flags as they were typed, or written in a policy file.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::config::values::{expand_home, one_or_many};

/// What the server may reach, and the variables that it is given.
#[derive(Clone, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Sandbox and environment", about = None, long_about = None)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ConfinementFlags {
    /// Confine the server: none of your files, no network, an almost empty environment
    #[arg(long)]
    pub sandbox: bool,

    /// Let the server read this file or folder (repeatable; implies --sandbox)
    #[arg(long, value_name = "PATH")]
    #[serde(deserialize_with = "one_or_many")]
    pub(super) read: Vec<PathBuf>,

    /// Let the server read and change this file or folder (repeatable; implies --sandbox)
    #[arg(long, value_name = "PATH")]
    #[serde(deserialize_with = "one_or_many")]
    pub(super) write: Vec<PathBuf>,

    /// Show a folder under another name, read-only unless :rw (repeatable; implies --sandbox)
    #[arg(long, value_name = "HOST:INNER[:rw]")]
    #[serde(deserialize_with = "one_or_many")]
    pub(super) mount: Vec<String>,

    /// none (the default), all, or a list such as api.github.com,*.example.com:443 (implies --sandbox)
    #[arg(long, value_name = "none|all|DOMAINS")]
    #[serde(deserialize_with = "one_or_many")]
    pub(super) net: Vec<String>,

    /// Give the server this variable; without a value, the one that it has here (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    #[serde(deserialize_with = "one_or_many")]
    pub(super) env: Vec<String>,

    /// Give the server the variables in this .env file (repeatable)
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_many")]
    pub(super) env_file: Vec<PathBuf>,

    /// Print what the sandbox would allow, and exit
    #[arg(long)]
    pub(super) sandbox_explain: bool,
}

impl ConfinementFlags {
    /// These flags laid over a policy file's: lists add up, and `--net none` or `all` replaces the file's.
    pub fn or(self, file: Self) -> Self {
        let is_single = |net: &[String]| net.iter().any(|entry| is_net_keyword(entry));
        let replaces_net = !self.net.is_empty() && (is_single(&self.net) || is_single(&file.net));
        Self {
            sandbox: self.sandbox || file.sandbox,
            read: [file.read, self.read].concat(),
            write: [file.write, self.write].concat(),
            mount: [file.mount, self.mount].concat(),
            net: if replaces_net { self.net } else { [file.net, self.net].concat() },
            env: [file.env, self.env].concat(),
            env_file: [file.env_file, self.env_file].concat(),
            sandbox_explain: self.sandbox_explain || file.sandbox_explain,
        }
    }

    /// Makes a policy file's relative paths start at `folder`, since clients start us anywhere.
    pub fn relative_to(mut self, folder: &Path) -> Self {
        for path in self.read.iter_mut().chain(&mut self.write).chain(&mut self.env_file) {
            *path = folder.join(expand_home(path));
        }
        for mount in &mut self.mount {
            *mount = folder.join(expand_home(Path::new(mount))).to_string_lossy().into_owned();
        }
        self
    }

    pub fn wants_sandbox(&self) -> bool {
        let grants = self.read.len() + self.write.len() + self.mount.len() + self.net.len();
        self.sandbox || self.sandbox_explain || grants > 0
    }
}

fn is_net_keyword(entry: &str) -> bool {
    ["none", "all"].iter().any(|keyword| entry.trim().eq_ignore_ascii_case(keyword))
}
