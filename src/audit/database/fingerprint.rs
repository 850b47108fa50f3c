//! Finds a masked secret again without storing it.
//!
//! An event keeps a few bytes of a keyed hash for each generated secret that was masked in it. The key is a file
//! beside the database, so a copy of the database alone cannot confirm a guess. A secret that a person chose gets no
//! fingerprint, since whoever has both files could guess it.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::location;
pub use crate::audit::event::Digest;
use crate::private;

/// The bytes of one fingerprint.
pub const LENGTH: usize = 12;

#[derive(Clone)]
pub struct Key([u8; 32]);

pub fn digest(secret: &[u8]) -> Digest {
    Sha256::digest(secret).into()
}

impl Key {
    /// The key of this database, if it has one.
    pub fn read(database: &Path) -> Option<Self> {
        let [.., path] = location::with_companions(database);
        fs::read(path).ok()?.try_into().ok().map(Self)
    }

    pub fn read_or_create(database: &Path) -> io::Result<Self> {
        if let Some(key) = Self::read(database) {
            return Ok(key);
        }
        let ([.., path], mut key) = (location::with_companions(database), [0; 32]);
        getrandom::fill(&mut key).map_err(io::Error::other)?;
        let mut draft = private::draft_in(path.parent().unwrap_or(&path))?;
        draft.write_all(&key)?;
        draft.as_file().sync_all()?;
        // Of several processes, the first wins. A file that is no key is replaced.
        match draft.persist_noclobber(&path) {
            Ok(_) => Ok(Self(key)),
            Err(taken) => match Self::read(database) {
                Some(theirs) => Ok(theirs),
                None => Ok(taken.file.persist(&path).map(|_| Self(key))?),
            },
        }
    }

    /// Both parts have a fixed length and the hash is cut, so this needs none of HMAC's padding.
    pub fn fingerprint(&self, secret: &Digest) -> [u8; LENGTH] {
        let hash = Sha256::new().chain_update(self.0).chain_update(secret).finalize();
        std::array::from_fn(|index| hash[index])
    }
}
