//! Files that only their owner can read, from the moment they are made and whatever folder they are in.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

pub use os::{copy_access, create, create_folder, is_exposed, open, restrict, restrict_command};
use tempfile::NamedTempFile;

/// A new file in `folder`, which is deleted unless it is persisted.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".mcpwire-").make_in(folder, create)
}

/// Gives the file at `path` these contents, all at once and on the disk before it returns.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut draft = draft_in(folder)?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    // The new name is an entry of the folder. Windows cannot open a folder, and some file systems cannot flush one.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_way_of_making_a_file_makes_it_private() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name| scratch.path().join(name);
        create(&path("created")).unwrap();
        open(&path("opened"), File::options().append(true)).unwrap();
        draft_in(scratch.path()).unwrap().persist(path("persisted")).unwrap();
        create_folder(&path("outer/inner")).unwrap();
        for name in ["created", "opened", "persisted", "outer", "outer/inner"] {
            assert!(!is_exposed(&path(name)).unwrap(), "{name}");
        }
    }

    #[test]
    fn what_exists_is_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("log");
        create(&path).unwrap().write_all(b"one").unwrap();
        assert_eq!(create(&path).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        open(&path, File::options().append(true)).unwrap().write_all(b" two").unwrap();
        create_folder(scratch.path()).unwrap();
        assert!(create_folder(&path).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"one two");
    }

    #[test]
    fn access_can_be_copied_and_taken_away() {
        let scratch = tempfile::tempdir().unwrap();
        let draft = draft_in(scratch.path()).unwrap();
        let public = scratch.path().join("public");
        create(&public).unwrap();
        os::expose(&public);
        copy_access(&public, &draft).unwrap();
        assert!(is_exposed(draft.path()).unwrap());
        restrict(draft.path()).unwrap();
        assert!(!is_exposed(draft.path()).unwrap());
    }
}
