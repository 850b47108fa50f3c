//! What a lasting share keeps, in a private folder of its name inside the data folder.
//!
//! | File | Holds | Written |
//! |---|---|---|
//! | `key` | the seed of every invitation's key | once |
//! | `invitations.json` | the [`Roster`] | whole and atomically, under the lock on `lock` |
//! | `visits` | a [`Visits`] for each invitation, in the same order | in place, before each call |
//! | `status.json` | the [`Status`] | by `serve`, which holds the lock on `serving` |

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mcpwire_transports::Identity;
use serde::{Deserialize, Serialize};

use super::{Guest, Standing, Visits};
use crate::audit::database::location::data_folder;
use crate::config::ShareFile;
use crate::config::identity_file::{self, IdentityError};
use crate::config::sector_file::{SECTOR, SectorFile};
use crate::text::command_line;
use crate::{UsageError, private};

const VERSION: u32 = 1;
const KEY: &str = "key";
const ROSTER: &str = "invitations.json";
const VISITS: &str = "visits";
const STATUS: &str = "status.json";
/// How long a command waits for `serve`: to apply a change, or to end after it was told to stop.
const SERVE_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Registry {
    name: String,
    folder: PathBuf,
}

/// Everyone who was ever invited.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Roster {
    version: u32,
    /// Counts the changes, so that a command can tell when `serve` has applied its own.
    pub generation: u64,
    /// The share file that these guests were invited to.
    file: PathBuf,
    /// The path by which that file was last served, with its links unresolved. `serve` reloads from this path, so
    /// the share follows a link that is pointed at another file.
    #[serde(default)]
    served_as: PathBuf,
    /// Whether the console has locked the share against new connections.
    pub locked: bool,
    pub guests: Vec<Guest>,
}

impl Roster {
    /// Whether the path that it was last served by now leads to `file`, which is canonical.
    fn is_served_from(&self, file: &Path) -> bool {
        self.served_as.canonicalize().is_ok_and(|target| target == file)
    }
}

/// What `serve` tells other commands. No rule depends on it.
#[derive(Default, Deserialize, Serialize)]
pub struct Status {
    /// The last [`Roster::generation`] that it applied.
    pub generation: u64,
    /// The port that it listens on, which the next run tries first.
    pub port: u16,
    /// What a guest must pass besides the ticket.
    pub guest_arguments: Vec<String>,
    /// Why it runs under the rules of an earlier version of its file, if it does.
    pub mistake: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("there is no data folder to keep the invitations in; set HOME")]
    NoHome,
    #[error("cannot use {0}: {1}")]
    Io(PathBuf, io::Error),
    #[error(
        "{0} is damaged, missing or from a newer mcpwire, so nobody is admitted. Restore it from a backup, or delete \
         its folder, which ends every invitation"
    )]
    Damaged(PathBuf),
    #[error(transparent)]
    Key(#[from] IdentityError),
    #[error(
        "the name `{0}` belongs to {1}, whose guests would be admitted here; give this file another `name`"
    )]
    NameTaken(String, PathBuf),
    #[error(
        "the name `{0}` may still belong to {1}, whose `name` cannot be read and whose guests would be admitted \
         here; give this file another `name`, or remove that file if this one replaces it"
    )]
    NameInDoubt(String, PathBuf),
    #[error("`{0}` is being served already; stop that first (`mcpwire service status FILE` finds a service)")]
    Served(String),
}

impl Registry {
    /// The registry of the share of this name, which need not exist.
    pub fn named(name: &str) -> Result<Self, RegistryError> {
        Ok(Self {
            name: name.into(),
            folder: data_folder().ok_or(RegistryError::NoHome)?.join("shares").join(name),
        })
    }

    /// The registry that is being served from this file, or else that of its `name`. They differ if the name was
    /// edited meanwhile, which must not keep anyone from being revoked. A copy of another share's file is refused.
    pub fn of_file(path: &Path, name: Result<String, UsageError>) -> anyhow::Result<Self> {
        let path = std::path::absolute(path)?;
        let file = path.canonicalize().unwrap_or_else(|_| path.clone());
        let shares =
            data_folder().into_iter().flat_map(|folder| folder.join("shares").read_dir()).flatten().flatten();
        let all = shares.filter_map(|folder| Self::named(folder.file_name().to_str()?).ok());
        let served: Vec<_> = all
            .filter(Self::is_served)
            .filter_map(|registry| Some((registry.read().ok()?, registry)))
            .collect();
        let by_link = || served.iter().find(|(roster, _)| roster.served_as == path);
        match served.iter().find(|(roster, _)| roster.file == file).or_else(by_link) {
            Some((_, registry)) => Ok(registry.clone()),
            None => {
                let registry = Self::named(&name?)?;
                registry.read_for(&file)?;
                Ok(registry)
            }
        }
    }

    /// Why a running `serve` has not put its `file` in force as it is now, if so.
    pub fn mistake_in(&self, file: &Path) -> Result<Option<String>, RegistryError> {
        if !self.is_served() {
            return Ok(None);
        }
        let age =
            fs::metadata(file).and_then(|file| file.modified()).ok().and_then(|saved| saved.elapsed().ok());
        // It may not have seen the file yet. It looks at that before the roster, so an empty change waits for it.
        if age.is_none_or(|age| age < SERVE_TIMEOUT) {
            self.wait_until_applied(self.change(|roster| Ok::<_, RegistryError>(roster.generation))?);
        }
        Ok(self.status().and_then(|status| status.mistake))
    }

    /// The registry of this file, which is made if the share is new.
    pub fn open(share: &ShareFile) -> Result<Self, RegistryError> {
        let registry = Self::named(&share.name)?;
        // A running share stays with the file that it was started from, whose servers its guests reach.
        match registry.is_served() {
            true => drop(registry.read_for(&canonical_path(share)?)?),
            false => registry.assign_to(share, false)?,
        }
        Ok(registry)
    }

    /// The roster, unless it belongs to another file. A file that was moved or renamed keeps its guests, but a copy
    /// must not get them too.
    fn read_for(&self, file: &Path) -> Result<Roster, RegistryError> {
        let roster = self.read()?;
        if roster.file == file || roster.is_served_from(file) {
            return Ok(roster);
        }
        // After a link was changed, the first file may be gone and the share live on in the link's new target.
        if ShareFile::read_name(&roster.served_as).is_ok_and(|name| name == self.name) {
            return Err(RegistryError::NameTaken(self.name.clone(), roster.served_as));
        }
        if !roster.file.try_exists().unwrap_or(true) {
            return Ok(roster);
        }
        match ShareFile::read_name(&roster.file) {
            Ok(name) if name != self.name => Ok(roster),
            Ok(name) => Err(RegistryError::NameTaken(name, roster.file)),
            Err(_) => Err(RegistryError::NameInDoubt(self.name.clone(), roster.file)),
        }
    }

    fn assign_to(&self, share: &ShareFile, is_serving: bool) -> Result<(), RegistryError> {
        let file = canonical_path(share)?;
        let known = self.read_for(&file)?;
        // Another command's way to the same file must not make us forget the link that `serve` is started with.
        let served_as =
            if !is_serving && known.is_served_from(&file) { &known.served_as } else { &share.path };
        // Another command may have stored the first roster, and be about to make the key.
        let is_new = known.guests.is_empty() && !self.folder.join(KEY).exists();
        if known.file != file || known.served_as != *served_as || is_new {
            self.change(|roster| {
                (roster.file, roster.served_as) = (file, served_as.clone());
                Ok::<_, RegistryError>(())
            })?;
        }
        Ok(())
    }

    pub fn roster_path(&self) -> PathBuf {
        self.folder.join(ROSTER)
    }

    /// The roster, which is empty if the share is new.
    pub fn read(&self) -> Result<Roster, RegistryError> {
        // The key is made after the roster, so this order cannot mistake a new share for a damaged one.
        let has_key = self.folder.join(KEY).exists();
        match fs::read(self.roster_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !has_key => Ok(Roster::default()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(RegistryError::Io(self.roster_path(), error))
            }
            text => self.parse(&text.unwrap_or_default()),
        }
    }

    pub fn parse(&self, text: &[u8]) -> Result<Roster, RegistryError> {
        let is_whole = |roster: &Roster| {
            roster.version == VERSION && roster.guests.iter().all(|guest| guest.bindings().is_some())
        };
        serde_json::from_slice(text).ok().filter(is_whole).ok_or(RegistryError::Damaged(self.roster_path()))
    }

    /// Reads the roster, changes it and stores it, while no other process does. Every expiry so far is stored too.
    pub fn change<T, E: From<RegistryError>>(
        &self,
        change: impl FnOnce(&mut Roster) -> Result<T, E>,
    ) -> Result<T, E> {
        private::create_folder(&self.folder)
            .map_err(|error| RegistryError::Io(self.folder.clone(), error))?;
        let _lock = self
            .with_file("lock", |path| open_for_writing(path).and_then(|file| file.lock().map(|()| file)))?;
        let mut roster = self.read()?;
        let known = roster.guests.len();
        (roster.version, roster.generation) = (VERSION, roster.generation + 1);
        for guest in &mut roster.guests {
            guest.has_expired |= guest.standing(Timestamp::now()) == Standing::Expired;
        }
        let result = change(&mut roster)?;
        // A guest's visits are stored first, so that their absence always means damage, and never a fresh budget.
        if roster.guests.len() > known {
            let mut visits = self.open_visits()?;
            let mut added = roster.guests.iter().enumerate().skip(known);
            let fresh = |guest: &Guest| Visits { id: guest.id.clone(), ..Visits::default() };
            let stored = added.try_for_each(|(index, guest)| visits.write(index, &fresh(guest)));
            self.with_file(VISITS, |_| stored.and_then(|()| visits.sync()))?;
        }
        self.with_file(ROSTER, |path| private::replace(path, &serde_json::to_vec_pretty(&roster)?))?;
        if roster.guests.is_empty() && !self.folder.join(KEY).exists() {
            self.with_file(KEY, identity_file::make)?;
        }
        Ok(result)
    }

    /// The key from which each invitation's is derived.
    pub fn identity(&self) -> Result<Identity, RegistryError> {
        let path = self.folder.join(KEY);
        identity_file::read(&path).map_err(|error| match error {
            IdentityError::Malformed(_) => RegistryError::Damaged(path),
            IdentityError::Io(_, cause) if cause.kind() == io::ErrorKind::NotFound => {
                RegistryError::Damaged(path)
            }
            other => other.into(),
        })
    }

    /// What each guest of `roster` has used, in its order.
    pub fn visits(&self, roster: &Roster) -> Result<Vec<Visits>, RegistryError> {
        let path = self.folder.join(VISITS);
        let read = || {
            let text = fs::read(&path).unwrap_or_default();
            let mut sectors = text.chunks(SECTOR).map(serde_json::from_slice::<Visits>);
            let of = |guest: &Guest| sectors.next()?.ok().filter(|visits| visits.id == guest.id);
            roster.guests.iter().map(of).collect::<Option<Vec<_>>>()
        };
        // A read can meet a write half way, if the share is being served.
        (0..3).find_map(|_| read()).ok_or(RegistryError::Damaged(path))
    }

    /// The latest invitation of each name, with what it has used.
    pub fn guests(&self) -> Result<Vec<(Guest, Visits)>, RegistryError> {
        let (roster, is_served) = (self.read()?, self.is_served());
        let mut latest: Vec<(Guest, Visits)> = Vec::new();
        for (guest, visits) in roster.guests.iter().zip(self.visits(&roster)?) {
            latest.retain(|(earlier, _)| !earlier.is_named(&guest.name));
            let connections = if is_served { visits.connections } else { 0 };
            latest.push((guest.clone(), Visits { connections, ..visits }));
        }
        Ok(latest)
    }

    pub fn open_visits(&self) -> Result<SectorFile, RegistryError> {
        self.with_file(VISITS, |path| SectorFile::new(open_for_writing(path)?))
    }

    /// The lock that `serve` holds for as long as it runs. With it, the share passes to this file.
    pub fn lock_for_serving(&self, share: &ShareFile) -> Result<File, RegistryError> {
        let file = self.with_file("serving", open_for_writing)?;
        // A file system without locks is no reason to refuse.
        match wait_until(|| !matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
            true => self.assign_to(share, true).map(|()| file),
            false => Err(RegistryError::Served(self.name.clone())),
        }
    }

    /// Lifts the console's lock. A running share would not notice, so this is for one that is about to start.
    pub fn unlock(&self) -> Result<(), RegistryError> {
        self.change(|roster| {
            roster.locked = false;
            Ok(())
        })
    }

    /// What to tell the host if the share of this `file` is locked, since a lock outlives the console that set it.
    pub fn lock_notice(&self, file: &Path) -> Option<String> {
        let file = file.display().to_string();
        self.read().is_ok_and(|roster| roster.locked).then(|| {
            format!(
                "The share is locked, so no guest can connect. Press l in its console, or start it again with `{}`, \
                 or as a service with `{}`.",
                command_line(&["mcpwire", "serve", &file, "--unlock"]),
                command_line(&["mcpwire", "service", "install", &file, "--unlock"]),
            )
        })
    }

    pub fn is_served(&self) -> bool {
        let file = File::open(self.folder.join("serving"));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// What `serve` said last, in this run or an earlier one.
    pub fn status(&self) -> Option<Status> {
        serde_json::from_slice(&fs::read(self.folder.join(STATUS)).ok()?).ok()
    }

    pub fn set_status(&self, status: &Status) -> Result<(), RegistryError> {
        self.with_file(STATUS, |path| private::replace(path, &serde_json::to_vec(status)?))
    }

    /// Waits until a running `serve` has applied this generation. False if it runs and has not done so in time.
    pub fn wait_until_applied(&self, generation: u64) -> bool {
        wait_until(|| {
            !self.is_served() || self.status().is_some_and(|status| status.generation >= generation)
        })
    }

    fn with_file<T>(
        &self,
        name: &str,
        action: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T, RegistryError> {
        let path = self.folder.join(name);
        action(&path).map_err(|error| RegistryError::Io(path, error))
    }
}

fn canonical_path(share: &ShareFile) -> Result<PathBuf, RegistryError> {
    share.path.canonicalize().map_err(|error| RegistryError::Io(share.path.clone(), error))
}

fn open_for_writing(path: &Path) -> io::Result<File> {
    private::open(path, File::options().read(true).write(true))
}

fn wait_until(mut is_done: impl FnMut() -> bool) -> bool {
    let give_up = Instant::now() + SERVE_TIMEOUT;
    while !is_done() {
        if Instant::now() > give_up {
            return false;
        }
        thread::sleep(RETRY_INTERVAL);
    }
    true
}
