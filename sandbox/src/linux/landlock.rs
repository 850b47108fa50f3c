//! Landlock: the whole sandbox where bubblewrap does not work, and a second layer where it does.

use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::descriptors::open_without_links;
use crate::backend::{LANDLOCK_MOVES, LANDLOCK_SIGNALS};

/// The first version that can stop a file being emptied.
pub const TRUNCATION: u32 = 3;
/// The first version that can tell one unix socket's path from another's.
pub const UNIX_SOCKETS: u32 = 9;

const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// What runtimes read to size their heaps and thread pools.
const MACHINE_INFO: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
    "/proc/sys/vm/overcommit_memory",
    "/sys/devices/system/cpu",
];
const PROCESS_INFO: &[&str] = &["cmdline", "environ", "maps", "stat", "statm", "status"];
const PROCESS_CONTEXT: &[&str] = &["auxv", "cgroup", "fd", "limits", "mountinfo"];

#[derive(Serialize, Deserialize)]
pub enum Rules {
    /// Nothing but these paths. In `add_only`, files can be made and changed but not removed or renamed.
    Standalone {
        version: u32,
        read: Vec<OsString>,
        write: Vec<OsString>,
        add_only: Vec<OsString>,
        list: Vec<OsString>,
    },
    /// What bubblewrap leaves open: a socket that lies in a grant, and real paths in `/proc/PID/mountinfo`.
    UnderBubblewrap { version: u32, own_folders: [OsString; 2], hide_mounts: bool },
}

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The kernel's Landlock version, or 0.
#[expect(unsafe_code, reason = "the landlock crate keeps this query to itself")]
pub fn version() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes a null pointer and a zero size, and only returns a number.
    let answer = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    u32::try_from(answer).unwrap_or(0)
}

impl Rules {
    pub fn enforce(&self) -> Outcome {
        match *self {
            Self::Standalone { version, ref read, ref write, ref add_only, ref list } => {
                let all = AccessFs::from_all(ABI::from(version.cast_signed()));
                let mut rules = Builder::new(version, all)?;
                let reading = AccessFs::from_read(ABI::V1);
                let devices = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
                rules.allow_if_present(read, reading)?;
                write.iter().try_for_each(|path| rules.allow(path, !devices))?;
                add_only.iter().try_for_each(|path| rules.allow(path, !(devices | AccessFs::RemoveFile)))?;
                rules.allow_if_present(list, AccessFs::ReadDir.into())?;
                rules.allow_if_present(
                    DEVICES,
                    AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
                )?;
                rules.allow_if_present(MACHINE_INFO, reading)?;
                // Not the whole folder, which also shows the machine's sockets.
                PROCESS_INFO
                    .iter()
                    .chain(PROCESS_CONTEXT)
                    .try_for_each(|name| rules.allow_own_process(name, reading))?;
                rules.finish()
            }
            Self::UnderBubblewrap { version, ref own_folders, hide_mounts } => {
                let mut handled = BitFlags::<AccessFs>::EMPTY;
                handled.set(AccessFs::ResolveUnix, version >= UNIX_SOCKETS);
                handled.set(AccessFs::ReadFile, hide_mounts && version >= LANDLOCK_MOVES);
                if handled.is_empty() {
                    return Ok(());
                }
                let mut rules = Builder::new(version, handled | AccessFs::Refer)?;
                rules.allow("/", AccessFs::Refer.into())?;
                own_folders.iter().try_for_each(|path| rules.allow(path, AccessFs::ResolveUnix.into()))?;
                if handled.contains(AccessFs::ReadFile) {
                    rules.allow_all_but_processes()?;
                }
                rules.finish()
            }
        }
    }
}

struct Builder {
    ruleset: RulesetCreated,
    handled: BitFlags<AccessFs>,
}

impl Builder {
    fn new(version: u32, handled: BitFlags<AccessFs>) -> Outcome<Self> {
        let mut ruleset =
            Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled)?;
        if version >= LANDLOCK_SIGNALS {
            ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        Ok(Self { ruleset: ruleset.create()?, handled })
    }

    /// The plan's paths have no links in them. One that has a link now was tampered with, and is refused.
    fn allow(&mut self, path: impl AsRef<Path>, rights: BitFlags<AccessFs>) -> Outcome {
        let path = path.as_ref();
        let opened =
            open_without_links(path).map_err(|cause| format!("cannot open {}: {cause}", path.display()))?;
        self.allow_open(&opened.into(), rights)
    }

    fn allow_if_present(&mut self, paths: &[impl AsRef<Path>], rights: BitFlags<AccessFs>) -> Outcome {
        let mut present =
            paths.iter().filter(|path| fs::symlink_metadata(path).is_ok_and(|at| !at.is_symlink()));
        present.try_for_each(|path| self.allow(path, rights))
    }

    /// A rule is tied to an inode, and `/proc` drops the inode of a file that nobody holds, so the descriptor is leaked.
    fn allow_own_process(&mut self, name: &str, rights: BitFlags<AccessFs>) -> Outcome {
        let opened = rustix::fs::open(format!("/proc/self/{name}"), OFlags::PATH, Mode::empty())?;
        self.allow_open(&opened, rights)?;
        let _ = opened.into_raw_fd();
        Ok(())
    }

    fn allow_all_but_processes(&mut self) -> Outcome {
        let top = fs::read_dir("/")?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<PathBuf>>>()?;
        let top: Vec<_> = top.into_iter().filter(|path| path != Path::new("/proc")).collect();
        self.allow_if_present(&top, AccessFs::ReadFile.into())?;
        self.allow_if_present(MACHINE_INFO, AccessFs::ReadFile.into())?;
        PROCESS_INFO.iter().try_for_each(|name| self.allow_own_process(name, AccessFs::ReadFile.into()))
    }

    fn allow_open(&mut self, opened: &OwnedFd, mut rights: BitFlags<AccessFs>) -> Outcome {
        if !FileType::from_raw_mode(rustix::fs::fstat(opened)?.st_mode).is_dir() {
            rights &= AccessFs::from_file(ABI::V9);
        }
        rights &= self.handled;
        if !rights.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(opened, rights))?;
        }
        Ok(())
    }

    fn finish(self) -> Outcome {
        Ok(self.ruleset.restrict_self().map(drop)?)
    }
}
