//! The file of accepted definitions, and beside it the list of clients from which one was hidden.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use mcpwire_engine::rules::{Definitions, Pin, PinMode, Pins, Section};
use serde::Serialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::values::expand_home;

const VERSION: u64 = 2;
/// Each is a start of the server in every later update.
const MAX_CLIENTS: usize = 4;

/// Why a file that is read at every start must not ask for an update.
pub const KEPT_PIN_UPDATE: &str = "pin-update would accept every later change as well; to accept the present \
                                   tools, run `mcpwire tools --pin FILE --pin-update` once on that share or server";

/// The pin flags of the commands that take no other rules.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct PinFlags {
    /// Store the server's tool and prompt definitions, pages and instructions in this file on first use, and hide any
    /// that change later
    #[arg(long, value_name = "FILE")]
    pin: Option<PathBuf>,

    /// Accept the current definitions into the pin file
    #[arg(long, requires = "pin")]
    pin_update: bool,
}

impl PinFlags {
    pub fn file(&self) -> Option<PinFile> {
        self.pin.as_deref().map(|path| PinFile::new(&expand_home(path), self.pin_update))
    }
}

/// A pin file, and whether this run updates it.
#[derive(Clone)]
pub struct PinFile {
    path: PathBuf,
    pub is_update: bool,
}

#[derive(Serialize)]
struct Contents<'a> {
    version: u64,
    #[serde(flatten)]
    sections: &'a Definitions,
}

impl PinFile {
    pub fn new(path: &Path, is_update: bool) -> Self {
        // Through a link, so that replacing the file does not replace the link.
        Self { path: path.canonicalize().unwrap_or_else(|_| path.to_owned()), is_update }
    }

    /// The pins as they are stored now, and what this run may add to them.
    pub fn load(&self) -> anyhow::Result<Arc<Pins>> {
        let stored =
            self.read().with_context(|| format!("cannot read the pin file {}", self.path.display()))?;
        // Found out now, because pins that are never stored would accept anything on every run.
        let writable = draft_beside(&self.path).and_then(|mut draft| draft.write_all(b"{}"));
        let mode = if self.is_update || stored.is_none() {
            writable.with_context(|| format!("cannot write the pin file {}", self.path.display()))?;
            if self.is_update { PinMode::Update } else { PinMode::FirstUse }
        } else if writable.is_ok() && !fs::metadata(&self.path)?.permissions().readonly() {
            PinMode::FirstUse
        } else {
            PinMode::Frozen
        };
        Ok(Arc::new(Pins { accepted: stored.unwrap_or_default(), mode }))
    }

    /// Adds `accepted` to what the file holds now, which another process may have added to as well.
    pub fn save(&self, accepted: Definitions) -> anyhow::Result<()> {
        let add = || {
            let mut sections = self.read()?.unwrap_or_default();
            accepted
                .into_iter()
                .for_each(|(section, pins)| sections.entry(section).or_default().extend(pins));
            replace(&self.path, &Contents { version: VERSION, sections: &sections })
        };
        add().with_context(|| format!("cannot write the pin file {}", self.path.display()))
    }

    fn read(&self) -> anyhow::Result<Option<Definitions>> {
        let text = match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.path.is_symlink() => {
                return Ok(None);
            }
            text => text?,
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        match text.is_empty() {
            true if self.is_update => Ok(None),
            true => bail!("it is empty; restore it, or pin the server as it is now with --pin-update"),
            false => parse(text).map(Some),
        }
    }

    /// Where the clients are listed that an update should also ask as.
    pub fn clients_path(&self) -> PathBuf {
        self.path.with_added_extension("clients")
    }

    /// How those clients introduced themselves. No rule depends on the list, so a damaged one counts as empty.
    pub fn clients(&self) -> Vec<Value> {
        fs::read(self.clients_path())
            .ok()
            .and_then(|text| serde_json::from_slice(&text).ok())
            .unwrap_or_default()
    }

    pub fn remember_client(&self, client: Value) {
        let mut clients = self.clients();
        if !clients.contains(&client) && client["clientInfo"]["name"] != "mcpwire" {
            clients.drain(..clients.len().saturating_sub(MAX_CLIENTS - 1));
            clients.push(client);
            let _ = replace(&self.clients_path(), &clients);
        }
    }
}

fn parse(text: &str) -> anyhow::Result<Definitions> {
    let cure = "it is not a pin file; restore it, or delete it to pin the server as it is now";
    let mut members: serde_json::Map<_, _> = serde_json::from_str(text).context(cure)?;
    match members.shift_remove("version").as_ref().and_then(Value::as_u64).context(cure)? {
        // Version 1 has only tools, each with one definition.
        1 => {
            let tools: BTreeMap<String, Value> =
                serde_json::from_value(members.remove("tools").into()).context(cure)?;
            let pins =
                tools.into_iter().map(|(name, definition)| (name, vec![Pin { revision: None, definition }]));
            Ok([(Section::Tools, pins.collect())].into())
        }
        // We never write a file with no section, and one would accept everything.
        VERSION if members.is_empty() => bail!(cure),
        VERSION => serde_json::from_value(members.into()).context(cure),
        other => {
            bail!("it has format version {other}, and this mcpwire reads up to {VERSION}; upgrade mcpwire")
        }
    }
}

fn replace(path: &Path, contents: &impl Serialize) -> anyhow::Result<()> {
    let mut file = draft_beside(path)?;
    writeln!(file, "{}", serde_json::to_string_pretty(contents)?)?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = std::path::absolute(path)?.parent().map_or_else(PathBuf::new, Path::to_owned);
    fs::create_dir_all(&folder)?;
    crate::private::draft_in(&folder)
}
