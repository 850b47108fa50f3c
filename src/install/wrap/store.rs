//! Moving the data of a server that keeps it beside its own code, which the sandbox makes read-only.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use mcpwire_sandbox::follow_links;
use sha2::{Digest, Sha256, Sha512};

use super::known::Store;
use crate::install::entry::Entry;
use crate::private;

/// Beside our own data folder, and not in it, since no server may see that.
const STORES: &str = "mcpwire-servers";

pub struct MovedStore {
    pub store: &'static Store,
    /// Where the bare server keeps its file, under one of `old_names`.
    pub old_folder: PathBuf,
    old_names: Vec<String>,
    pub folder: PathBuf,
}

impl MovedStore {
    /// `name` is the file's name, if the entry sets one.
    pub fn find(store: &'static Store, entry: &Entry, name: Option<&str>) -> Result<Self, String> {
        let old_folder = code_folder(store, entry).ok_or_else(|| {
            format!(
                "it keeps its data beside its code, which was not found; set {} in its entry",
                store.variable
            )
        })?;
        let old_names: Vec<_> = name
            .as_ref()
            .map_or(store.files, std::slice::from_ref)
            .iter()
            .map(|name| name.to_string())
            .collect();
        // Entries that shared a file go on sharing one.
        let origin = Sha256::digest(old_folder.join(&old_names[0]).as_os_str().as_encoded_bytes());
        let data = directories::BaseDirs::new().ok_or("there is no home folder; set HOME")?;
        let stem = store.files[0].split('.').next().unwrap_or_default();
        let folder = data.data_local_dir().join(STORES).join(format!("{stem}-{}", hex::encode(&origin[..4])));
        Ok(Self { store, old_folder, old_names, folder })
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(self.store.files[0])
    }

    /// The value for `--env`.
    pub fn assignment(&self) -> String {
        format!("{}={}", self.store.variable, self.file().display())
    }

    /// Copies the data, and leaves the old file as it is. Returns `false` if an earlier copy has moved on since.
    pub fn copy(&self) -> io::Result<bool> {
        private::create_folder(&self.folder)?;
        let old = self.old_names.iter().map(|name| self.old_folder.join(name)).find(|file| file.is_file());
        let changed = |file: &Path| file.metadata()?.modified();
        match (old, self.file()) {
            (None, new) => Ok(!new.exists()),
            (Some(old), new) if !new.exists() => fs::copy(old, new).map(|_| true),
            (Some(old), new) if fs::read(&old)? == fs::read(&new)? => Ok(true),
            (Some(old), new) if changed(&old)? <= changed(&new)? => Ok(false),
            (Some(old), new) => Err(io::Error::other(format!(
                "{} has changed since it was copied to {}; remove the one that you do not want",
                old.display(),
                new.display()
            ))),
        }
    }
}

/// The `NAME=FILE` by which an entry's data was moved, if it was.
pub fn moved_data(entry: &Entry) -> Option<&str> {
    let mut words = entry.value["args"].as_array()?.iter().filter_map(|word| word.as_str());
    words.find(|word| word.contains('=') && word.contains(STORES))
}

fn code_folder(store: &Store, entry: &Entry) -> Option<PathBuf> {
    let command: Vec<_> = entry.command().iter().map(|word| entry.expand(word)).collect();
    let (package_name, program) = (store.package.rsplit('/').next()?, which::which(&command[0]).ok()?);
    let named = command.iter().find(|word| word.contains(package_name))?;
    if !program.ends_with("npx") {
        let file = if *named == command[0] { program } else { entry.folder().join(named) };
        return follow_links(&file).0.parent().map(Into::into);
    }
    let mut npm = Command::new(program.with_file_name("npm"));
    npm.args(["config", "get", "cache"])
        .envs(entry.variables())
        .current_dir(entry.folder())
        .stdin(Stdio::null());
    let cache = String::from_utf8(npm.output().ok()?.stdout).ok()?;
    // npx names a package's folder by a hash of the package as it was typed.
    let hash = hex::encode(&Sha512::digest(named.trim_start_matches("--package="))[..8]);
    let fetched = Path::new(cache.trim()).join("_npx").join(hash);
    let code = |folder: &Path| folder.join("node_modules").join(store.package).join("dist");
    let installed = entry.folder().ancestors().map(code).find(|folder| folder.exists());
    installed.or(fetched.is_absolute().then(|| code(&fetched)))
}
