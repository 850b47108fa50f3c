//! Writes lines from a thread of its own, so that a stderr or a pipe that nobody reads stalls nothing else.

use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// The longest that the last lines are waited for, however steadily they are being taken.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a file that cannot be written is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// Progress is noticed after this many bytes.
const PIECE: usize = 16 << 10;

/// A handle on the queue to stderr or to a file.
#[derive(Clone)]
pub struct Spool(Arc<Shared>);

/// Pauses a spool until it is dropped.
pub struct Hold(Spool);

struct Shared {
    outlet: Outlet,
    state: Mutex<State>,
    changed: Condvar,
}

/// How the thing that is written to is treated.
struct Outlet {
    /// Text beyond this waits for the outlet to catch up, or is left out.
    capacity: usize,
    /// An outlet that takes nothing for this long is not waited for until it moves again.
    stall_timeout: Duration,
    /// Whether text that cannot be written is kept and tried again.
    retries: bool,
    /// The line that stands for this many that were left out.
    gap: fn(usize) -> String,
}

#[derive(Default)]
struct State {
    text: String,
    lines_left_out: usize,
    pieces_written: u64,
    holds: usize,
    writing: bool,
    stalled: bool,
    closed: bool,
    /// Why the last write failed.
    error: Option<String>,
}

impl State {
    fn is_drained(&self) -> bool {
        self.text.is_empty() && self.lines_left_out == 0 && !self.writing
    }

    fn is_held(&self) -> bool {
        self.holds > 0 && !self.closed
    }
}

impl Spool {
    pub(super) fn to_stderr() -> io::Result<Self> {
        let gap =
            |count| format!("mcpwire: {count} lines were left out here because stderr was not being read\n");
        let outlet =
            Outlet { capacity: 1 << 20, stall_timeout: Duration::from_millis(250), retries: false, gap };
        Self::start(outlet, io::stderr())
    }

    /// `gap` makes the line that stands for a number of lines that were left out.
    pub(super) fn to_file(file: impl Write + Send + 'static, gap: fn(usize) -> String) -> io::Result<Self> {
        Self::start(
            Outlet { capacity: 8 << 20, stall_timeout: Duration::from_secs(1), retries: true, gap },
            file,
        )
    }

    fn start(outlet: Outlet, file: impl Write + Send + 'static) -> io::Result<Self> {
        let spool = Self(Arc::new(Shared { outlet, state: Mutex::default(), changed: Condvar::new() }));
        let own = spool.clone();
        thread::Builder::new().name("spool".into()).spawn(move || own.run(file))?;
        Ok(spool)
    }

    /// Queues `text`, which brings its own line endings.
    pub fn print(&self, text: &str) {
        let capacity = self.0.outlet.capacity;
        let mut state = self.wait_until(self.lock(), |state| state.text.len() < capacity);
        if state.text.len() < capacity {
            state.text.push_str(text);
        } else {
            state.lines_left_out += text.lines().count();
        }
        self.0.changed.notify_all();
    }

    /// Whether lines will soon be left out, unless the outlet catches up.
    pub(super) fn is_filling(&self) -> bool {
        self.lock().text.len() >= self.0.outlet.capacity / 2
    }

    /// Whether some lines have yet to be written.
    pub(super) fn is_busy(&self) -> bool {
        !self.lock().is_drained()
    }

    /// Why lines are not being written, if they are not.
    pub(super) fn check(&self) -> Result<(), String> {
        let state = self.lock();
        let is_stuck = state.stalled || state.closed && !state.is_drained();
        state.error.clone().or_else(|| is_stuck.then(|| "nothing is reading it".into())).map_or(Ok(()), Err)
    }

    /// Writes what is queued, and then nothing more until the result is dropped.
    pub fn hold(&self) -> Hold {
        self.wait_until(self.lock(), State::is_drained).holds += 1;
        Hold(self.clone())
    }

    /// Writes what is queued, and ends the thread.
    pub(super) fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        self.0.changed.notify_all();
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        drop(self.wait_until(state, |state| state.is_drained() || Instant::now() >= deadline));
    }

    /// Waits until `is_done`, but gives up if the outlet stalls or the spool is paused.
    fn wait_until<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        is_done: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        while !is_done(&state) && !state.stalled && !state.is_held() {
            let before = state.pieces_written;
            let is_stuck =
                |state: &mut State| state.pieces_written == before && !state.stalled && !is_done(state);
            let (woken, wait) =
                (self.0.changed.wait_timeout_while(state, self.0.outlet.stall_timeout, is_stuck))
                    .unwrap_or_else(PoisonError::into_inner);
            state = woken;
            state.stalled |= wait.timed_out();
        }
        state
    }

    fn run(&self, mut file: impl Write) {
        let mut state = self.lock();
        loop {
            let is_idle = |state: &mut State| state.is_held() || (state.is_drained() && !state.closed);
            state = self.0.changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
            if state.is_drained() {
                return;
            }
            let mut text = mem::take(&mut state.text);
            if let count @ 1.. = mem::take(&mut state.lines_left_out) {
                text += &(self.0.outlet.gap)(count);
            }
            state.writing = true;
            drop(state);
            self.write(&mut file, text.as_bytes());
            state = self.lock();
            state.writing = false;
            self.0.changed.notify_all();
        }
    }

    fn write(&self, file: &mut impl Write, mut text: &[u8]) {
        while !text.is_empty() {
            // Whole lines, since another process may be writing to the same file.
            let most = &text[..text.len().min(PIECE)];
            let end = memchr::memrchr(b'\n', most).or_else(|| memchr::memchr(b'\n', text));
            let written = file.write(end.map_or(most, |end| &text[..=end]));
            let mut state = self.lock();
            let pause = match written {
                Ok(count) if count > 0 => {
                    text = &text[count..];
                    state.pieces_written += 1;
                    (state.stalled, state.error) = (false, None);
                    Duration::ZERO
                }
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    Duration::from_millis(5)
                }
                Err(error) if self.0.outlet.retries => {
                    (state.stalled, state.error) = (true, Some(error.to_string()));
                    RETRY_INTERVAL
                }
                // It is closed, and there is nowhere to say so.
                _ => return,
            };
            drop(state);
            self.0.changed.notify_all();
            thread::sleep(pause);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.lock().holds -= 1;
        self.0.0.changed.notify_all();
    }
}
