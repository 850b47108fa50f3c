//! mcp-wrapper's log: plain lines appended to `mcp-proxy.log`.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::file::{Special, deliver, is_special};
use super::{Batch, Sink};
use crate::audit::Spool;
use crate::audit::event::{Event, Kind};
use crate::audit::line::{Clock, Lines};
use crate::private;
use crate::text::visible;
use crate::values::expand_home;

/// The environment variable that names the folder.
pub const VARIABLE: &str = "MCP_WRAPPER_LOG_PATH";
const FILE: &str = "mcp-proxy.log";

/// Where the log is wanted, if it is: by the server's `variables`, or else by ours.
pub fn path(variables: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Option<PathBuf> {
    let given = variables.iter().rfind(|(name, _)| name.as_ref() == VARIABLE);
    let folder = given.map(|(_, folder)| folder.into()).or_else(|| std::env::var_os(VARIABLE));
    folder.filter(|folder| !folder.is_empty()).map(|folder| expand_home(folder.as_ref()).join(FILE))
}

pub struct TextLog {
    path: PathBuf,
    spool: Spool,
    lines: Lines,
    is_started: bool,
}

impl TextLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        private::create_folder(path.parent().unwrap_or(path))?;
        let gap = |count| {
            format!(
                "mcpwire: {count} lines were left out here because this file could not be written fast enough\n"
            )
        };
        let spool = match is_special(path) {
            true => Spool::to_file(Special::new(path), gap)?,
            false => Spool::to_file(private::open(path, File::options().append(true))?, gap)?,
        };
        Ok(Self { path: path.into(), spool, lines: Lines::new(Clock::Iso, false), is_started: false })
    }
}

impl Sink for TextLog {
    fn may_drop(&self) -> bool {
        false
    }

    fn write(&mut self, Batch { session, entries, is_last }: &Batch<'_>) -> Result<(), String> {
        let opening = (!std::mem::replace(&mut self.is_started, true)).then(|| Event {
            detail: Some(format!("session {} started: {}", session.id, session.command).into()),
            ..Event::new(session.started_at, Kind::Notice)
        });
        // Several servers may share the file, so each line has the name of its own.
        let (label, mut text) = (format!("[{}]", visible(&session.name)), String::new());
        self.lines.set_session(session);
        for event in opening.into_iter().chain(entries.iter().filter_map(|entry| entry.event(None))) {
            self.lines.write(&mut text, &label, &event);
        }
        deliver(&self.spool, &self.path, &text, *is_last)
    }
}
