//! The file of accepted tool definitions.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use mcpwire_engine::policy::{Definitions, Pins};
use mcpwire_runtime_smol::PinStore;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::config::values::expand_home;

const VERSION: u32 = 1;

/// Why a file that is read at every start must not ask for an update.
pub const KEPT_PIN_UPDATE: &str = "pin-update would accept every later change as well; to accept the present \
                                   tools, run `mcpwire tools --pin FILE --pin-update` once on that share or server";

/// The pin flags of the commands that take no other rules.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct PinFlags {
    /// Hide a tool whose definition is not the one in this file, which is made on first use
    #[arg(long, value_name = "FILE")]
    pin: Option<PathBuf>,

    /// Accept the present tools into the pin file
    #[arg(long, requires = "pin")]
    pin_update: bool,
}

impl PinFlags {
    pub fn open(&self) -> anyhow::Result<(Option<Pins>, Option<PinStore>)> {
        Ok(self.pin.as_deref().map(|path| open(&expand_home(path), self.pin_update)).transpose()?.unzip())
    }
}

#[derive(Deserialize, Serialize)]
struct Contents<T> {
    version: u32,
    tools: T,
}

/// The pins in `path`, and the way to store new ones. With `update`, or no pins yet, the next listing is accepted.
pub fn open(path: &Path, update: bool) -> anyhow::Result<(Pins, PinStore)> {
    // Through a link, so that replacing the file does not replace the link.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let pins = match read(&target).with_context(|| format!("cannot read the pin file {}", path.display()))? {
        Some(accepted) if !update => Pins::fixed(accepted),
        earlier => {
            // Found out now, because pins that are never stored would accept anything on every run.
            beside(&target).with_context(|| format!("cannot write the pin file {}", path.display()))?;
            Pins::accepting(earlier.unwrap_or_default())
        }
    };
    let store = move |definitions: &Definitions| {
        write(&target, definitions)
            .map_err(|error| format!("Cannot write the pin file {}: {error}", target.display()))
    };
    Ok((pins, Box::new(store)))
}

fn read(path: &Path) -> anyhow::Result<Option<Definitions>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    let cure = "it is not a pin file; restore it, or delete it to pin the server's present tools";
    let contents: Contents<serde_json::Value> = serde_json::from_str(text).context(cure)?;
    if contents.version != VERSION {
        bail!(
            "it has format version {}, and this mcpwire reads version {VERSION}; upgrade mcpwire",
            contents.version
        );
    }
    Ok(Some(serde_json::from_value(contents.tools).context(cure)?))
}

fn write(path: &Path, tools: &Definitions) -> io::Result<()> {
    let mut file = beside(path)?;
    let text = serde_json::to_string_pretty(&Contents { version: VERSION, tools })?;
    writeln!(file, "{text}")?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = std::path::absolute(path)?.parent().map_or_else(PathBuf::new, Path::to_owned);
    std::fs::create_dir_all(&folder)?;
    crate::private::draft_in(&folder)
}
