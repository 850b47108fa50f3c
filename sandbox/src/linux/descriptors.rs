//! Passing descriptors to a child.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::fs::{MemfdFlags, memfd_create};

/// Descriptors that one child inherits, and no other.
#[derive(Default)]
pub struct Descriptors(pub Vec<OwnedFd>);

impl Descriptors {
    pub fn add(&mut self, descriptor: OwnedFd) -> RawFd {
        self.0.push_mut(descriptor).as_raw_fd()
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> io::Result<RawFd> {
        let mut file = File::from(memfd_create("mcpwire", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.add(file.into()))
    }
}
