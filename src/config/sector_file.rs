//! A file of small records that change with every call, each overwritten in place.
//!
//! A write goes to the kernel's cache, so it survives any crash of this process and does not wait for the disk.
//! Another thread then flushes it, so a power cut can lose only the writes of the last moment.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::mpsc::{self, SyncSender};

use serde::Serialize;

/// The length of a record: one disk sector, which is written whole or not at all.
pub const SECTOR: usize = 512;

pub struct SectorFile {
    file: File,
    flush: SyncSender<()>,
}

/// `record` as one line of JSON that fills a sector.
pub fn sector(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_string(record)?;
    if json.len() >= SECTOR {
        // Records are of bounded size. One that was not would overwrite the next.
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(format!("{json:width$}\n", width = SECTOR - 1).into())
}

impl SectorFile {
    pub fn new(file: File) -> io::Result<Self> {
        let ((flush, asked), flushed) = (mpsc::sync_channel(1), file.try_clone()?);
        std::thread::Builder::new()
            .name("flush".into())
            .spawn(move || asked.iter().for_each(|()| drop(flushed.sync_data())))?;
        Ok(Self { file, flush })
    }

    pub fn write(&mut self, index: usize, record: &impl Serialize) -> io::Result<()> {
        self.file.seek(SeekFrom::Start((index * SECTOR) as u64))?;
        self.file.write_all(&sector(record)?)?;
        // If a flush is asked for already, that one covers this write too.
        let _ = self.flush.try_send(());
        Ok(())
    }

    /// Waits until all that was written is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

impl Drop for SectorFile {
    fn drop(&mut self) {
        // Everything is in the kernel's cache already, and there is nobody left to tell of a failure.
        let _ = self.sync();
    }
}
