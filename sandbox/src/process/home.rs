//! Keeping the files that a server leaves in its temporary home.
//!
//! A server that picks `~/.app` by itself saves into a folder that ends with it. So each confined process has a
//! thread that warns once such a file appears, and copies the files out when the process has ended. If we are
//! killed, the watchdog makes the copy. The server is not trusted: no link is followed, and all work is bounded.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use smol::channel::{self, Receiver, Sender};
use tempfile::TempDir;

use super::watchdog;
use crate::plan::Plan;
use crate::timeout::within;

/// The most steps in a path below the home.
const MAX_DEPTH: usize = 16;
/// The most files, folders and links that are looked at in one home.
const MAX_ENTRIES: usize = 10_000;
/// The most disk space for one home, and for all that were ever kept. Each guest of a share has a home of its own.
const MAX_HOME_SIZE: u64 = 256 << 20;
const MAX_TOTAL_SIZE: u64 = 1 << 30;
/// Files and folders are counted in whole blocks, so that tiny ones cannot evade those limits.
const BLOCK: u64 = 4096;
/// How many paths a notice names, and how many characters of each.
const PATHS_SHOWN: usize = 3;
const CHARACTERS_SHOWN: usize = 100;

/// From a message to the look at the home that follows it. A busy server is looked at no more often.
const LOOK_DELAY: Duration = Duration::from_secs(1);
/// How long killed processes are waited for. Where nothing reaps orphans, they never leave their group.
const GONE_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a stop waits for the copy. After that, the copy goes on without it.
const COPY_TIMEOUT: Duration = Duration::from_secs(30);
/// As much as a main thread has, since deleting a deep folder recurses.
const STACK: usize = 8 << 20;

/// Where programs keep what they can do without.
const DISPOSABLE: &[&str] = &[".cache", ".npm", "Library/Caches", "Library/Logs"];
/// Folders that many programs share, so that a grant should name one below them.
const SHARED: &[&str] =
    &[".config", ".local", ".local/share", ".local/state", "Library", "Library/Application Support"];
/// The ending of a file that holds a notice which nobody was there to take.
const UNSAID: &str = "notice";

/// The temporary home of a process that is about to start.
pub struct Home {
    /// It may block until the sandbox has been built.
    open: Box<dyn FnOnce() -> io::Result<File> + Send>,
    folder: Option<TempDir>,
    rescue: Rescue,
}

/// All that is needed to keep one home's files, in a form that the watchdog can be sent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rescue {
    /// A path by which the watchdog can open the home.
    pub path: OsString,
    /// The home's device and inode numbers, since that path may come to lead elsewhere.
    identity: (u64, u64),
    /// The folder around the home, if that is on the disk.
    pub folder: Option<OsString>,
    group: i32,
    program: String,
    /// The files that we put there, by name.
    ours: Vec<(OsString, Vec<u8>)>,
    /// Absent if the home is disposable.
    store: Option<OsString>,
}

/// The thread that looks after one home. Dropping this tells it that the server has been killed.
pub struct Keeper {
    messages: mpsc::SyncSender<()>,
    running: mpsc::Sender<()>,
    finished: Receiver<()>,
}

impl Home {
    /// The `home` in `folder`. It is opened now, before the server could put something else in its place.
    pub fn on_disk(plan: &Plan, folder: TempDir) -> io::Result<Self> {
        let path = folder.path().join("home");
        let home = File::open(&path)?;
        let Self { open, rescue, .. } = Self::in_sandbox(plan, || Ok(home));
        let rescue = Rescue { path: path.into(), folder: Some(folder.path().into()), ..rescue };
        Ok(Self { open, folder: Some(folder), rescue })
    }

    /// A home that has no path outside the sandbox, and lasts as long as a descriptor of it.
    pub fn in_sandbox(plan: &Plan, open: impl FnOnce() -> io::Result<File> + Send + 'static) -> Self {
        let program = plan.command.first().and_then(|program| Path::new(program).file_name());
        let rescue = Rescue {
            program: program.unwrap_or_default().to_string_lossy().into(),
            ours: plan.home.files.iter().map(|(name, bytes)| (name.into(), bytes.clone())).collect(),
            store: plan.home.kept_in.clone().map(Into::into),
            ..Rescue::default()
        };
        Self { open: Box::new(open), folder: None, rescue }
    }

    /// Starts to look after the home of the group that `leader` leads. What the user should know goes to `notices`.
    pub fn watch(mut self, leader: &Child, notices: Sender<String>) -> io::Result<Keeper> {
        self.rescue.group = Pid::from_child(leader).as_raw_pid();
        let ((messages, arrivals), (running, end)) = (mpsc::sync_channel(1), mpsc::channel());
        let (working, finished) = channel::bounded(1);
        thread::Builder::new().name("server-home".into()).stack_size(STACK).spawn(move || {
            let _ = self.run(&arrivals, &end, &notices);
            drop(working);
        })?;
        Ok(Keeper { messages, running, finished })
    }

    fn run(
        self,
        arrivals: &mpsc::Receiver<()>,
        end: &mpsc::Receiver<()>,
        notices: &Sender<String>,
    ) -> io::Result<()> {
        let Self { open, folder, mut rescue } = self;
        let home = open()?;
        rescue.identity = identity(&home)?;
        if folder.is_none() {
            rescue.path = format!("/proc/{}/fd/{}", std::process::id(), home.as_raw_fd()).into();
        }
        watchdog::hold(&rescue);
        let say = |text| notices.try_send(text).map_err(|unsent| unsent.into_inner());
        rescue.take_unsaid().try_for_each(say).unwrap_or_else(|text| rescue.leave_unsaid(&text));
        while arrivals.recv().is_ok() && end.recv_timeout(LOOK_DELAY) == Err(RecvTimeoutError::Timeout) {
            if let Some(text) = rescue.warning(&home) {
                let _ = say(text);
                break;
            }
        }
        let _ = end.recv();
        rescue.keep(&home).map_or(Ok(()), say).unwrap_or_else(|text| rescue.leave_unsaid(&text));
        drop(folder);
        watchdog::let_go(&rescue);
        Ok(())
    }
}

impl Keeper {
    /// The server is given a message, and so may save something. This wakes the thread at most once a second.
    pub fn note_message(&self) {
        let _ = self.messages.try_send(());
    }

    /// Waits until the files of a server that has been killed are safe.
    pub async fn finish(self) {
        drop((self.messages, self.running));
        let _ = within(COPY_TIMEOUT, async { Ok(self.finished.recv().await) }).await;
    }
}

impl Rescue {
    /// Opens the home in another process.
    pub fn open(&self) -> Option<File> {
        let home = rustix::fs::open(&self.path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        home.ok().map(File::from).filter(|home| identity(home).is_ok_and(|found| found == self.identity))
    }

    /// What to say while the server runs, if it has saved something.
    fn warning(&self, home: &File) -> Option<String> {
        let (store, found) = (self.store.as_ref()?, self.search(home));
        let first = found.files.first()?;
        Some(format!(
            "the server ({}) has saved {} in its temporary home, where its next process will not find that. When it \
             ends, its files will be kept in {}. {}",
            self.program,
            list(&found.files),
            store.display(),
            cure(first)
        ))
    }

    /// Copies out what the server saved, and gives the notice. Its processes must have been killed.
    pub fn keep(&self, home: &File) -> Option<String> {
        let store = Path::new(self.store.as_ref()?);
        // Most servers leave nothing, and their end is not held up.
        if self.search(home) == Found::default() {
            return None;
        }
        watchdog::wait_for(GONE_TIMEOUT, &mut Vec::from_iter(Pid::from_raw(self.group)));
        let Found { files, mut shortfall } = self.search(home);
        let kept = copy_all(home, &files, store, &mut shortfall).unwrap_or_else(|cause| {
            shortfall = Some(format!("{} cannot be written: {cause}", store.display()));
            None
        });
        let saved = format!("the server ({}) left {} in its temporary home", self.program, list(&files));
        Some(match (kept, shortfall) {
            (Some(kept), None) => {
                format!("{saved}. Its files are now in {}. {}", kept.display(), cure(&files[0]))
            }
            (Some(kept), Some(why)) => format!(
                "{saved}. Some are now in {}, and the rest are lost, because {why}. {}",
                kept.display(),
                cure(&files[0])
            ),
            (None, why) => {
                format!("{saved}. Nothing was kept, because {}. Grant it a folder with --write", why?)
            }
        })
    }

    /// Leaves a notice for the next sandboxed server's start.
    pub fn leave_unsaid(&self, text: &str) {
        let Some(store) = &self.store else { return };
        let file = tempfile::Builder::new().prefix("").suffix(&format!(".{UNSAID}")).tempfile_in(store);
        let _ = file.and_then(|file| fs::write(&file, text).and_then(|()| Ok(file.keep()?)));
    }

    fn take_unsaid(&self) -> impl Iterator<Item = String> {
        let paths = self.store.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension() == Some(UNSAID.as_ref())).filter_map(|path| {
            let text = fs::read_to_string(&path).ok().filter(|text| !text.is_empty())?;
            // Of several processes that start at once, only one can remove it.
            fs::remove_file(path).ok().map(|()| format!("in an earlier run, {text}"))
        })
    }

    /// Lists the files that are worth keeping, the shallowest first.
    fn search(&self, home: &File) -> Found {
        let (mut found, mut seen) = (Found::default(), 0);
        let mut folders = VecDeque::from([PathBuf::new()]);
        while let Some(folder) = folders.pop_front().filter(|_| seen <= MAX_ENTRIES) {
            if let Err(cause) = self.search_folder(home, &folder, &mut seen, &mut folders, &mut found) {
                found.shortfall = Some(format!("{} cannot be read: {cause}", shown(&folder)));
            }
        }
        found.files.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
        found
    }

    fn search_folder(
        &self,
        home: &File,
        folder: &Path,
        seen: &mut usize,
        folders: &mut VecDeque<PathBuf>,
        found: &mut Found,
    ) -> io::Result<()> {
        let opened = open_below(home, folder)?;
        let device = rustix::fs::fstat(home)?.st_dev;
        for entry in Dir::read_from(&opened)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            *seen += 1;
            if *seen > MAX_ENTRIES {
                found.shortfall = Some(format!("the home has more than the limit of {MAX_ENTRIES} entries"));
                break;
            }
            let (path, status) = (folder.join(name), statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW)?);
            match FileType::from_raw_mode(status.st_mode) {
                // What is on another device is a granted file that was mounted here.
                _ if status.st_dev != device || DISPOSABLE.iter().any(|place| path == Path::new(place)) => {}
                FileType::Directory if path.iter().count() < MAX_DEPTH => folders.push_back(path),
                FileType::Directory => {
                    found.shortfall =
                        Some(format!("the home is deeper than the limit of {MAX_DEPTH} levels"));
                }
                FileType::RegularFile
                    if status.st_size > 0 && !is_log(name) && !self.is_ours(home, &path) =>
                {
                    found.files.push(path);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether `path` is a file that we put there, unchanged.
    fn is_ours(&self, home: &File, path: &Path) -> bool {
        self.ours.iter().filter(|(name, _)| path == name).any(|(_, ours)| {
            let mut bytes = Vec::new();
            let read = open_below(home, path)
                .and_then(|file| file.take(ours.len() as u64 + 1).read_to_end(&mut bytes));
            read.is_ok() && bytes == *ours
        })
    }
}

#[derive(Default, PartialEq)]
struct Found {
    /// Relative to the home.
    files: Vec<PathBuf>,
    /// Why there may be more.
    shortfall: Option<String>,
}

/// `app.log` or `app.log.1`, but not `000003.log`, in which LevelDB and RocksDB keep their latest data.
fn is_log(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.').strip_suffix(".log");
    stem.is_some_and(|stem| !stem.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Copies as many of `files` as the limits allow into a new folder in `store`, and gives that unless it is empty.
fn copy_all(
    home: &File,
    files: &[PathBuf],
    store: &Path,
    shortfall: &mut Option<String>,
) -> io::Result<Option<PathBuf>> {
    private_folders().create(store)?;
    // Servers that end together, in this process or another, must not each take the room that is left.
    let lock = File::open(store)?;
    lock.lock()?;
    let free = MAX_TOTAL_SIZE.saturating_sub(space_used(store));
    let limit = match free < MAX_HOME_SIZE {
        true => format!(
            "{} is at its limit of {} MiB; delete what you do not need",
            store.display(),
            MAX_TOTAL_SIZE >> 20
        ),
        false => format!("the limit for one home is {} MiB", MAX_HOME_SIZE >> 20),
    };
    let folder = tempfile::Builder::new()
        .prefix("home-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(store)?;
    let (mut room, mut has_any) = (free.min(MAX_HOME_SIZE).saturating_sub(BLOCK), false);
    for path in files {
        match copy(home, path, &folder.path().join(path), &mut room) {
            Ok(true) => has_any = true,
            Ok(false) => *shortfall = Some(limit.clone()),
            Err(cause) => *shortfall = Some(format!("{} cannot be copied: {cause}", shown(path))),
        }
    }
    Ok(has_any.then(|| folder.keep()))
}

/// Copies one file whole, and says whether there was `room` for it.
fn copy(home: &File, path: &Path, target: &Path, room: &mut u64) -> io::Result<bool> {
    let source = open_below(home, path)?;
    let status = Some(source.metadata()?).filter(fs::Metadata::is_file).ok_or(io::ErrorKind::InvalidInput)?;
    let new_folders = target.ancestors().skip(1).take_while(|folder| !folder.exists()).count() as u64;
    let Some(left) = room.checked_sub(in_blocks(status.len()) + new_folders * BLOCK) else {
        return Ok(false);
    };
    *room = left;
    target.parent().map_or(Ok(()), |folder| private_folders().create(folder))?;
    let mut copy = File::options().write(true).create_new(true).mode(0o600).open(target)?;
    io::copy(&mut source.take(status.len()), &mut copy).inspect_err(|_| drop(fs::remove_file(target)))?;
    Ok(true)
}

/// Opens `path` one step at a time, so that no link is followed. A named pipe does not block it.
fn open_below(home: &File, path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    path.iter()
        .try_fold(home.try_clone()?, |folder, name| Ok(openat(folder, name, flags, Mode::empty())?.into()))
}

fn space_used(folder: &Path) -> u64 {
    let each = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| match entry.metadata() {
        Ok(status) if status.is_dir() => BLOCK + space_used(&entry.path()),
        status => in_blocks(status.map_or(0, |status| status.len())),
    });
    each.sum()
}

fn in_blocks(size: u64) -> u64 {
    size.next_multiple_of(BLOCK)
}

fn private_folders() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|status| (status.dev(), status.ino()))
}

fn list(files: &[PathBuf]) -> String {
    let named = files.iter().take(PATHS_SHOWN).map(|path| shown(path)).collect::<Vec<_>>().join(", ");
    match files.len() {
        0 => "folders".into(),
        1..=PATHS_SHOWN => named,
        count => format!("{named} and {} more", count - PATHS_SHOWN),
    }
}

/// The server chose this name, so it is cut short and its control characters are spelled out.
fn shown(path: &Path) -> String {
    let name = path.to_string_lossy();
    let start: String = name.chars().take(CHARACTERS_SHOWN).collect();
    format!("~/{}{}", start.escape_debug(), if start.len() < name.len() { "…" } else { "" })
}

/// How to give the server a lasting place for `file`.
fn cure(file: &Path) -> String {
    let is_shared =
        |place: &&Path| place.as_os_str().is_empty() || SHARED.iter().any(|it| *place == Path::new(it));
    let place = file.ancestors().take_while(|place| !is_shared(place)).last().unwrap_or(file);
    let name = shown(place);
    // The server chose this name, and the flag may be pasted into a shell.
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "~/._- ".contains(it));
    let flag = if is_plain { format!("--write {}", crate::shell_path(&name)) } else { "--write".into() };
    let step = if place == file {
        "move that file to your home".into()
    } else {
        format!("make the folder {name}, move them there")
    };
    format!("If they are the server's own and should last, {step}, and grant it with {flag}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cure_names_the_servers_own_place_and_nothing_that_a_shell_would_run() {
        for (file, flag) in [
            (".app/a/b", "--write ~/.app"),
            (".app.json", "--write ~/.app.json"),
            (".local/share/app/db", "--write ~/.local/share/app"),
            ("Library/Application Support/App/db", "--write '~/Library/Application Support/App'"),
            ("$(date)/db", "with --write"),
        ] {
            assert!(cure(file.as_ref()).ends_with(flag), "{}", cure(file.as_ref()));
        }
        assert_eq!(shown("a\n\x1b[2J".as_ref()), r"~/a\n\u{1b}[2J");
    }

    #[test]
    fn a_databases_journal_is_not_a_log() {
        for (name, expected) in
            [("app.log", true), ("app.log.1", true), ("000003.log", false), ("catalog", false)]
        {
            assert_eq!(is_log(name.as_ref()), expected, "{name}");
        }
    }

    #[test]
    fn a_search_stops_at_the_limit_of_entries() {
        let folder = tempfile::tempdir().unwrap();
        (0..=MAX_ENTRIES).for_each(|name| drop(File::create(folder.path().join(name.to_string())).unwrap()));
        let found = Rescue::default().search(&File::open(&folder).unwrap());
        assert!(found.shortfall.unwrap().contains("limit of 10000 entries"));
    }
}
