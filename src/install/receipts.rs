//! What each install changed, kept so that `uninstall` can give back the very same bytes.
//!
//! A config cannot tell whether its empty table of servers, or the file itself, was there before
//! us, nor what `--force` replaced. Without a receipt, `uninstall` still takes our part out.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file;
use crate::private;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Receipts {
    version: u32,
    pub receipts: Vec<Receipt>,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub file: PathBuf,
    /// The keys that lead to the entry.
    pub keys: Vec<String>,
    /// Whether the entry was wrapped, rather than added.
    pub wrapped: bool,
    /// Whether the file was made for it, or for an entry that has been taken out since.
    pub created: bool,
    /// The entry that `--force` replaced, or the URL entry that was wrapped.
    pub replaced: Option<Value>,
    pub splice: Splice,
}

/// The one stretch of text in which a file differs before and after a change.
#[derive(Serialize, Deserialize)]
pub struct Splice {
    before: String,
    /// With tickets blanked.
    after: String,
}

impl Receipts {
    /// Waits until no other process holds the returned file. One lock serves every config, as the receipts do.
    pub fn lock() -> anyhow::Result<File> {
        let path = path()?.with_extension("lock");
        path.parent().map_or(Ok(()), private::create_folder)?;
        let file = private::open(&path, File::options().write(true))?;
        file.lock()?;
        Ok(file)
    }

    pub fn load() -> anyhow::Result<Self> {
        let path = path()?;
        let Some(text) = file::read(&path)? else {
            return Ok(Self { version: VERSION, receipts: Vec::new() });
        };
        let receipts: Self = serde_json::from_str(&text)
            .with_context(|| format!("{} is damaged; delete it", path.display()))?;
        ensure!(receipts.version <= VERSION, "{} is from a later mcpwire; upgrade this one", path.display());
        Ok(receipts)
    }

    pub fn save(&self) -> anyhow::Result<()> {
        let path = path()?;
        let text = serde_json::to_string_pretty(self)?;
        file::replace(&path, &text).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn path() -> anyhow::Result<PathBuf> {
    let folders =
        directories::ProjectDirs::from("", "", "mcpwire").context("there is no home folder; set HOME")?;
    Ok(folders.data_local_dir().join("installs.json"))
}

impl Splice {
    pub fn between(before: &str, after: &str) -> Self {
        let same = |(old, new): &(char, char)| old == new;
        let start: usize =
            before.chars().zip(after.chars()).take_while(same).map(|(c, _)| c.len_utf8()).sum();
        let from_end = before[start..].chars().rev().zip(after[start..].chars().rev());
        let end: usize = from_end.take_while(same).map(|(c, _)| c.len_utf8()).sum();
        Self {
            before: before[start..before.len() - end].into(),
            after: blanked(after)[start..after.len() - end].into(),
        }
    }

    /// Each text that reversing the change could make of `text`.
    pub fn reversals(&self, text: &str) -> impl Iterator<Item = String> {
        let blanked = blanked(text);
        let places = blanked.match_indices(&self.after).filter(|_| !self.after.is_empty());
        let places: Vec<usize> = places.map(|(at, _)| at).collect();
        places.into_iter().map(|at| [&text[..at], &self.before, &text[at + self.after.len()..]].concat())
    }
}

/// `text` with the digits of each ticket overwritten, and every position unchanged.
fn blanked(text: &str) -> String {
    let mut blanked = text.to_owned();
    for (at, scheme) in text.match_indices("wire://") {
        let start = at + scheme.len();
        let digits = text[start..].bytes().take_while(u8::is_ascii_hexdigit).count();
        blanked.replace_range(start..start + digits, &"x".repeat(digits));
    }
    blanked
}
