//! `--keep`: deletes old events from a thread of its own, at the start and then from time to time.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::{Batch, Sink};
use crate::audit::Archive;
use crate::audit::event::{micros, now};

/// Events outlive their age by a tenth of it at most, and within these bounds.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
/// How long the end of a session waits for a pass, so that short sessions get the job done too.
const EXIT_GRACE: Duration = Duration::from_millis(500);

pub struct Retention {
    /// Dropping it ends the thread after its present pass.
    alive: Option<Sender<()>>,
    /// Ends that pass early.
    stop: Arc<AtomicBool>,
    failures: Receiver<String>,
}

impl Retention {
    pub fn start(database: PathBuf, age: Duration) -> io::Result<Self> {
        let ((alive, ended), (report, failures)) = (mpsc::channel(), mpsc::sync_channel(1));
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        thread::Builder::new().name("retention".into()).spawn(move || {
            let mut has_failed = false;
            loop {
                let failure = prune(&database, age, &stopped).err();
                let is_news = !std::mem::replace(&mut has_failed, failure.is_some());
                if let Some(error) = failure.filter(|_| is_news) {
                    // If it is full, a warning is already waiting.
                    let _ = report.try_send(format!("--keep: {error:#}"));
                }
                let interval = (age / 10).clamp(LEAST_INTERVAL, LONGEST_INTERVAL);
                if ended.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        })?;
        Ok(Self { alive: Some(alive), stop, failures })
    }
}

fn prune(database: &Path, age: Duration, stop: &AtomicBool) -> anyhow::Result<()> {
    let archive = Archive::open(database)?;
    let plan = archive.plan_prune(micros(now().saturating_sub(age)), true)?;
    if plan.whole.is_empty() && plan.trimmed.is_empty() { Ok(()) } else { archive.prune(&plan, stop) }
}

impl Sink for Retention {
    fn may_drop(&self) -> bool {
        false
    }

    fn write(&mut self, batch: &Batch<'_>) -> Result<(), String> {
        if !batch.is_last {
            return self.failures.try_recv().map_or(Ok(()), Err);
        }
        self.alive = None;
        let failure = self.failures.recv_timeout(EXIT_GRACE);
        self.stop.store(true, Ordering::Relaxed);
        failure.or_else(|_| self.failures.recv_timeout(EXIT_GRACE)).map_or(Ok(()), Err)
    }
}
