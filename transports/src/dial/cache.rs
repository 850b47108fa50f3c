//! The address that worked last time: one small file for each ticket, named by its hash.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Ticket;

const SUFFIX: &str = "address";
/// Most tickets die with their share.
const KEEP: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn load(folder: &Path, ticket: &Ticket) -> Option<SocketAddr> {
    std::fs::read_to_string(file(folder, ticket)).ok()?.trim().parse().ok()
}

pub(super) fn store(folder: &Path, ticket: &Ticket, address: SocketAddr) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&draft, format!("{address}\n"))?;
    draft.persist(file(folder, ticket))?;
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let is_old = path.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP);
        if is_old && path.extension().is_some_and(|suffix| suffix == SUFFIX) {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn file(folder: &Path, ticket: &Ticket) -> PathBuf {
    folder.join(hex::encode(&ticket.secret("address cache")[..16])).with_extension(SUFFIX)
}
