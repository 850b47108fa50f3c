//! Where the database lives.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::values::expand_home;

/// Our folder within the user's data folder.
pub fn data_folder() -> Option<PathBuf> {
    directories::BaseDirs::new().map(|folders| folders.data_local_dir().join("mcpwire"))
}

/// The file named by `--db`, else by `MCPWIRE_DB`, else the one in the data folder.
pub fn database(flag: Option<&Path>) -> anyhow::Result<PathBuf> {
    let variable = || std::env::var_os("MCPWIRE_DB").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = (flag.map(Path::to_owned).or_else(variable))
        .or_else(|| Some(data_folder()?.join("audit.db")))
        .context("there is no home folder to keep the database in; name a file with --db or MCPWIRE_DB")?;
    // An absolute path is never taken for `:memory:` or a URI.
    std::path::absolute(expand_home(&path)).context("--db needs the name of a file")
}

/// A database and the files beside it: SQLite's log, index and journal, and the key of its fingerprints.
pub fn with_companions(database: &Path) -> [PathBuf; 5] {
    // SQLite follows a link, and keeps its files beside the target.
    let database =
        if database.is_symlink() { database.canonicalize().ok() } else { None }.unwrap_or(database.into());
    ["", "-wal", "-shm", "-journal", "-key"].map(|suffix| {
        let mut path = database.as_os_str().to_owned();
        path.push(suffix);
        path.into()
    })
}
