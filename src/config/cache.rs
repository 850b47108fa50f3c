//! The transports' hints between runs, as one small file each in the user's cache folder.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpwire_transports::Cache;

use crate::private;

/// Most hints are about a ticket, and most tickets die with their share.
const KEEP: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug)]
struct Folder(PathBuf);

/// `None` if there is no home folder.
pub fn open() -> Option<Arc<dyn Cache>> {
    Some(Arc::new(Folder(directories::ProjectDirs::from("", "", "mcpwire")?.cache_dir().join("addresses"))))
}

impl Cache for Folder {
    fn load(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.0.join(name)).ok()
    }

    fn store(&self, name: &str, text: &str) -> io::Result<()> {
        std::fs::create_dir_all(&self.0)?;
        let mut draft = private::draft_in(&self.0)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(self.0.join(name))?;
        for entry in self.0.read_dir()? {
            let path = entry?.path();
            if path.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP) {
                std::fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_kept_until_it_is_a_month_old() {
        let scratch = tempfile::tempdir().unwrap();
        let cache = Folder(scratch.path().join("new"));
        cache.store("old", "1").unwrap();
        let old = std::fs::File::options().write(true).open(cache.0.join("old")).unwrap();
        old.set_modified(std::time::SystemTime::now() - 2 * KEEP).unwrap();
        drop(old);
        cache.store("recent", "2").unwrap();
        assert_eq!([cache.load("old"), cache.load("recent")], [None, Some("2".into())]);
    }
}
