//! What a lasting ticket has left of its time, its calls and its rate, and whether it is locked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use mcpwire_engine::rules::{Quota, Usage};
use mcpwire_transports::Ticket;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::sector_file::{SectorFile, sector};
use crate::private;

const VERSION: u32 = 1;

/// Why a file that is read at every start must not ask for a new period.
pub const KEPT_RENEW: &str =
    "renew would start a new period at every start; give --renew once, on the command line";

#[derive(Debug, thiserror::Error)]
pub enum QuotaError {
    #[error("cannot use {0}, which keeps the ticket's limits: {1}")]
    Io(PathBuf, io::Error),
    #[error(
        "{0} keeps the ticket's limits, and is damaged or from a newer mcpwire: restore it, or add --renew"
    )]
    Damaged(PathBuf),
    #[error("{0}, so this ticket no longer works: add --renew to start a new period for the same ticket")]
    Over(&'static str),
}

/// Times are in milliseconds since the Unix epoch.
#[derive(Default, Deserialize, Serialize)]
struct Period {
    version: u32,
    /// A digest of the ticket, so that a new key under the old name starts afresh.
    ticket: String,
    ends: Option<u64>,
    /// The latest time that a run has seen, so that setting the clock back gives no time back.
    seen: u64,
    max_calls: Option<u64>,
    locked: bool,
    #[serde(flatten)]
    usage: Usage,
}

pub struct QuotaFile {
    path: PathBuf,
    period: Period,
    is_continued: bool,
    /// When `period.seen` was last brought up to date.
    seen_at: Instant,
    /// The calls that earlier runs made.
    earlier_calls: u64,
    /// It is made only once there is something to keep.
    open: Option<SectorFile>,
}

impl QuotaFile {
    /// The file that belongs to the identity file at `identity`.
    pub fn path_for(identity: &Path) -> PathBuf {
        Self::beside(&identity.canonicalize().unwrap_or_else(|_| identity.into()))
    }

    /// The same, for a path that is known to be no link.
    pub(super) fn beside(identity: &Path) -> PathBuf {
        identity.with_added_extension("quota")
    }

    /// Reads the ticket's period, and refuses one that is over. With `renew` a new one is begun in its place.
    pub fn open(path: PathBuf, ticket: &Ticket, renew: bool) -> Result<Self, QuotaError> {
        let ticket = hex::encode(&Sha256::digest(ticket.to_string())[..8]);
        let stored = match fs::read(&path) {
            _ if renew => None,
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(QuotaError::Io(path, error)),
            Ok(text) => match serde_json::from_slice::<Period>(&text) {
                Ok(period) if period.version == VERSION => {
                    Some(period).filter(|period| period.ticket == ticket)
                }
                _ => return Err(QuotaError::Damaged(path)),
            },
        };
        let is_continued = stored.is_some();
        let period = stored.unwrap_or(Period { version: VERSION, ticket, ..Period::default() });
        let earlier_calls = period.usage.calls;
        let mut file =
            Self { path, period, is_continued, earlier_calls, seen_at: Instant::now(), open: None };
        let now = file.now();
        match &file.period {
            Period { ends: Some(ends), .. } if *ends <= now => {
                Err(QuotaError::Over("the time limit expired"))
            }
            Period { max_calls: Some(max), usage, .. } if *max <= usage.calls => {
                Err(QuotaError::Over("the call budget was spent"))
            }
            _ => Ok(file),
        }
    }

    /// Goes on with the period under the limits that this run asks for, which can shorten it but never extend it.
    /// Gives what is left, and what has been used if there is a reason to count.
    pub fn begin(&mut self, asked: Quota, always_count: bool) -> Result<(Quota, Option<Usage>), QuotaError> {
        let (now, period) = (self.now(), &mut self.period);
        let least = |stored: Option<u64>, asked: Option<u64>| stored.into_iter().chain(asked).min();
        period.ends = least(period.ends, asked.ttl.map(|ttl| now + ttl.as_millis() as u64));
        period.max_calls =
            least(period.max_calls, asked.max_calls.map(|calls| self.earlier_calls.saturating_add(calls)));
        let ttl = period.ends.map(|ends| Duration::from_millis(ends.saturating_sub(now)));
        let left = Quota { ttl, max_calls: period.max_calls, rate: asked.rate };
        let usage =
            (always_count || left.max_calls.is_some() || left.rate.is_some()).then(|| period.usage.clone());
        if left != Quota::default() || self.path.exists() {
            self.write()?;
        }
        Ok((left, usage))
    }

    /// What to tell the host if an earlier run left limits that go on.
    pub fn continuation(&self) -> Option<String> {
        let Period { ends, seen, max_calls, locked, usage, .. } = &self.period;
        let time =
            |ends: u64| humantime::format_duration(Duration::from_secs(ends.saturating_sub(*seen) / 1000));
        let left = [
            ends.map(|ends| format!("{} left", time(ends))),
            max_calls.map(|max| format!("{} calls left", max.saturating_sub(usage.calls))),
            locked.then(|| "locked against new guests".to_owned()),
        ];
        let left: Vec<_> = left.into_iter().flatten().filter(|_| self.is_continued).collect();
        (!left.is_empty()).then(|| {
            format!("This ticket goes on from its last run: {}. --renew resets its limits.", left.join(", "))
        })
    }

    pub fn is_locked(&self) -> bool {
        self.period.locked
    }

    pub fn save_lock(&mut self, locked: bool) -> Result<(), QuotaError> {
        self.period.locked = locked;
        self.write()
    }

    pub fn save_usage(&mut self, usage: Usage) -> Result<(), QuotaError> {
        self.period.usage = usage;
        self.write()
    }

    /// The wall clock, or what it would say had it never been set back.
    fn now(&mut self) -> u64 {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let elapsed = self.seen_at.elapsed().as_millis() as u64;
        self.seen_at += Duration::from_millis(elapsed);
        self.period.seen = wall.max(self.period.seen.saturating_add(elapsed));
        self.period.seen
    }

    fn write(&mut self) -> Result<(), QuotaError> {
        self.now();
        self.write_period().map_err(|error| QuotaError::Io(self.path.clone(), error))
    }

    fn write_period(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.open {
            return file.write(0, &self.period);
        }
        private::replace(&self.path, &sector(&self.period)?)?;
        self.open = Some(SectorFile::new(File::options().write(true).open(&self.path)?)?);
        Ok(())
    }
}

impl Drop for QuotaFile {
    fn drop(&mut self) {
        // The time that this run has used. Each call is in the file already, so a failure here loses nothing else.
        let _ = self.open.is_some().then(|| self.write());
    }
}
