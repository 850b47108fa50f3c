//! The guest's device seed: one private file in the data folder, made when an invitation first needs it.

use std::io;
use std::path::{Path, PathBuf};

use mcpwire_transports::DeviceStore;

use super::identity_file::{create, parse};
use crate::audit::database::location::data_folder;
use crate::private;

const FORMAT: &str = "mcpwire-device-1";
const WARNING: &str = "Invitations are bound to this key. Without it, this device needs new ones.";

#[derive(Debug)]
pub struct DeviceFile;

/// `None` if there is no home folder.
pub fn path() -> Option<PathBuf> {
    Some(data_folder()?.join("device.key"))
}

impl DeviceStore for DeviceFile {
    fn seed(&self) -> io::Result<[u8; 32]> {
        let path =
            path().ok_or_else(|| io::Error::other("there is no home folder to keep it in: set HOME"))?;
        load(&path).map_err(|error| io::Error::other(format!("cannot use {}: {error}", path.display())))
    }
}

/// A damaged file is left as it is, since a new key would lose every invitation that is bound to the old one.
fn load(path: &Path) -> io::Result<[u8; 32]> {
    if !path.exists() {
        private::create_folder(path.parent().unwrap_or(path))?;
        create(path, FORMAT, WARNING)?;
    }
    if private::is_exposed(path)? {
        let cure = private::restrict_command(path);
        return Err(io::Error::other(format!("other users can reach it; run `{cure}`")));
    }
    parse(FORMAT, &String::from_utf8_lossy(&std::fs::read(path)?)).ok_or_else(|| {
        io::Error::other("it is damaged; restore it, or delete it and ask for a new invitation")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_that_start_at_once_get_one_private_seed() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, start) = (scratch.path().join("new/device.key"), std::sync::Barrier::new(8));
        let race = || {
            start.wait();
            load(&path).unwrap()
        };
        let seeds =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(race)).map(|it| it.join().unwrap()));
        assert_eq!(seeds, [load(&path).unwrap(); 8]);
        assert!(!private::is_exposed(&path).unwrap());
    }

    #[test]
    fn a_damaged_file_is_named_and_left_alone() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("device.key");
        load(&path).unwrap();
        std::fs::write(&path, "mcpwire-device-1 12").unwrap();
        assert!(load(&path).unwrap_err().to_string().contains("damaged"));
        assert_eq!(std::fs::read(&path).unwrap(), b"mcpwire-device-1 12");
    }
}
