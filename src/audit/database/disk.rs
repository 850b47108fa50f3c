//! What the database needs to know of its file system.

use std::path::Path;

/// The bytes that are free beside `path`, where the system says.
#[cfg(unix)]
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path.parent()?).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
pub fn free_space(_path: &Path) -> Option<u64> {
    None
}

/// Whether other machines may have `path` open too.
#[cfg(target_os = "linux")]
#[allow(clippy::unnecessary_cast, reason = "the field's type differs between targets")]
pub fn is_remote(path: &Path) -> bool {
    /// From statfs(2): NFS, SMB, CIFS, SMB2, 9P, AFS, Ceph, OCFS2, and FUSE, which may be sshfs.
    const REMOTE: [u32; 9] = [
        0x6969,
        0x517B,
        0xFF53_4D42,
        0xFE53_4D42,
        0x0102_1997,
        0x5346_414F,
        0x00C3_6400,
        0x7461_636F,
        0x6573_5546,
    ];
    rustix::fs::statfs(path).is_ok_and(|disk| REMOTE.contains(&(disk.f_type as u32)))
}

#[cfg(target_os = "macos")]
pub fn is_remote(path: &Path) -> bool {
    const MNT_LOCAL: u32 = 0x1000;
    rustix::fs::statfs(path).is_ok_and(|disk| disk.f_flags & MNT_LOCAL == 0)
}

/// A path on a mapped drive resolves to its share's name.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_remote(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| path.to_string_lossy().starts_with(r"\\?\UNC\"))
}

/// What tells a file from another that later has its name. On Windows, a file in use keeps its name.
pub fn identity(file: &std::fs::Metadata) -> (u64, u64) {
    #[cfg(unix)]
    return (std::os::unix::fs::MetadataExt::dev(file), std::os::unix::fs::MetadataExt::ino(file));
    #[cfg(not(unix))]
    return (u64::from(file.is_file()), 0);
}
