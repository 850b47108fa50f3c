//! The mechanisms that enforce a plan, and what each can do.

use std::path::PathBuf;

/// Under bubblewrap, the server's home and temp folder are made here.
pub const OWN_FOLDER: &str = "/run/mcpwire";
/// Under bubblewrap, the server has an empty one of its own.
pub const TEMP: &str = "/tmp";
/// The Landlock version (Linux 5.19) whose rules need not forbid moving a file between folders.
pub const LANDLOCK_MOVES: u32 = 2;
/// The Landlock version (Linux 6.12) that can keep signals inside a sandbox.
pub const LANDLOCK_SIGNALS: u32 = 6;

/// A mechanism that was found to work here.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(dead_code, reason = "each system builds only its own, and plans for all are tested on every one")]
pub enum Backend {
    Bubblewrap {
        program: PathBuf,
        /// The kernel's Landlock version, or 0. It closes gaps that namespaces leave.
        landlock: u32,
    },
    Landlock {
        version: u32,
        /// Why bubblewrap is not used, and the cure.
        instead_of: String,
    },
    Seatbelt,
}

impl Backend {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Bubblewrap { .. } => "bubblewrap",
            Self::Landlock { .. } => "Landlock",
            Self::Seatbelt => "Seatbelt",
        }
    }

    /// Whether the server gets a file tree of its own, and not ours with parts denied.
    pub fn has_own_root(&self) -> bool {
        matches!(self, Self::Bubblewrap { .. })
    }

    /// How this back end falls short of a full sandbox.
    pub fn weakness(&self) -> Option<String> {
        match self {
            Self::Bubblewrap { .. } => None,
            Self::Landlock { version, instead_of } => Some(format!(
                "the sandbox is Landlock, which is weaker than bubblewrap: the server can learn whether any path \
                 exists, with its size and times, and it cannot change modes or times, watch files{} even inside a \
                 grant. {instead_of}",
                if *version < LANDLOCK_SIGNALS { ", signal its own children or detach" } else { " or detach" }
            )),
            Self::Seatbelt => Some(
                "the sandbox is Seatbelt, whose profile has not been run on a Mac: the server can learn whether any \
                 path exists, and a process that it detaches stays confined but may outlive it"
                    .into(),
            ),
        }
    }
}
