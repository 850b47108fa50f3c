//! What the sinks that write lines to a file have in common. The file may be a pipe that nobody reads.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::cannot_write;
use crate::audit::Spool;

/// A pipe or a device. It is opened by the first write, since opening a pipe waits for its reader.
pub struct Special {
    path: PathBuf,
    file: Option<File>,
}

pub fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Queues `text`, and says if the file is not taking it.
pub fn deliver(spool: &Spool, path: &Path, text: &str, is_last: bool) -> Result<(), String> {
    if !text.is_empty() {
        spool.print(text);
    }
    if is_last {
        spool.close();
    }
    spool.check().map_err(|cause| cannot_write(path, &cause))
}

impl Special {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), file: None }
    }
}

impl Write for Special {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file.write(bytes),
            closed => closed.insert(File::options().append(true).open(&self.path)?).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
