//! Modes 0600 and 0700.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

/// Creates a file for writing. It is an error if one is there.
pub fn create(path: &Path) -> io::Result<File> {
    open(path, File::options().write(true).create_new(true))
}

/// Opens a file with `options`, creating it if it is missing. One that exists keeps its permissions.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.create(true).mode(0o600).open(path)
}

/// Creates a folder, and any that are missing above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(path)
}

/// Closes an existing file to everyone but its owner.
pub fn restrict(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o600))
}

/// What a user types to do as [`restrict`] does.
pub fn restrict_command(path: &Path) -> String {
    crate::text::command_line(&["chmod", "600", &path.to_string_lossy()])
}

/// Whether other users have any right to it.
pub fn is_exposed(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.mode() & 0o077 != 0)
}

/// Opens `draft` to the same people as the `original` that it is to replace.
pub fn copy_access(original: &Path, draft: &NamedTempFile) -> io::Result<()> {
    let original = original.metadata()?;
    fchown(draft, Some(original.uid()), Some(original.gid()))?;
    draft.as_file().set_permissions(original.permissions())
}

#[cfg(test)]
pub fn expose(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
}
