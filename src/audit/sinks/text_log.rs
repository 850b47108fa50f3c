//! mcp-wrapper's log: plain lines appended to `mcp-proxy.log`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::audit::Entry;
use crate::audit::SessionRow;
use crate::audit::event::{Event, Kind};
use crate::audit::line::{Clock, Lines};
use crate::config::values::expand_home;
use crate::private;
use crate::text::visible;

/// The environment variable that names the folder.
const VARIABLE: &str = "MCP_WRAPPER_LOG_PATH";
pub const FILE: &str = "mcp-proxy.log";

/// Where the log is wanted, if it is: by the server's `variables`, or else by ours.
pub fn folder(variables: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Option<PathBuf> {
    let given = variables.iter().rfind(|(name, _)| name.as_ref() == VARIABLE);
    let folder = given.map(|(_, folder)| folder.into()).or_else(|| std::env::var_os(VARIABLE));
    folder.filter(|folder| !folder.is_empty()).map(|folder| expand_home(folder.as_ref()))
}

pub struct TextLog {
    file: File,
    lines: Lines,
    /// The server's name, since several may share the file.
    label: String,
    text: String,
}

impl TextLog {
    pub fn open(folder: &Path, session: &SessionRow) -> io::Result<Self> {
        private::create_folder(folder)?;
        let file = private::open(&folder.join(FILE), File::options().append(true))?;
        let mut lines = Lines::new(Clock::Iso, false);
        lines.names_guests = session.is_share();
        let label = format!("[{}]", visible(&session.name));
        let mut text = String::new();
        let detail = format!("session {} started: {}", session.id, session.command);
        let started = Event { detail: Some(detail.into()), ..Event::new(session.started_at, Kind::Notice) };
        lines.write(&mut text, &label, &started);
        Ok(Self { file, lines, label, text })
    }

    pub fn write(&mut self, entries: &[Entry]) -> io::Result<()> {
        for event in entries.iter().filter_map(|entry| entry.event(None)) {
            self.lines.write(&mut self.text, &self.label, &event);
        }
        // One append of whole lines, so that those of several processes do not mix.
        let written = self.file.write_all(self.text.as_bytes());
        self.text.clear();
        written
    }
}
