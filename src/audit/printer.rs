//! Writes to stderr from a thread of its own, so that a stderr nobody reads stalls nothing else.

use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// Text beyond this waits for stderr to catch up, or is left out.
const CAPACITY: usize = 1 << 20;
/// A stderr that takes nothing for this long is not waited for until it moves again.
const STALL_TIMEOUT: Duration = Duration::from_millis(250);
/// Progress is noticed after this many bytes.
const PIECE: usize = 16 << 10;

/// A handle on the queue to stderr.
#[derive(Clone)]
pub struct Printer(Arc<Shared>);

/// Pauses the printer until it is dropped.
pub struct Hold(Printer);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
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
}

impl State {
    fn is_drained(&self) -> bool {
        self.text.is_empty() && self.lines_left_out == 0 && !self.writing
    }

    fn is_held(&self) -> bool {
        self.holds > 0 && !self.closed
    }
}

impl Printer {
    pub(super) fn start() -> io::Result<Self> {
        let printer = Self(Arc::default());
        let own = printer.clone();
        thread::Builder::new().name("printer".into()).spawn(move || own.run())?;
        Ok(printer)
    }

    /// Queues `text`, which brings its own line endings.
    pub fn print(&self, text: &str) {
        let mut state = self.wait_until(self.lock(), |state| state.text.len() < CAPACITY);
        if state.text.len() < CAPACITY {
            state.text.push_str(text);
        } else {
            state.lines_left_out += text.lines().count();
        }
        self.0.changed.notify_all();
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
        drop(self.wait_until(state, State::is_drained));
    }

    /// Waits until `is_done`, but gives up if stderr stalls or the printer is paused.
    fn wait_until<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        is_done: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        while !is_done(&state) && !state.stalled && !state.is_held() {
            let before = state.pieces_written;
            let is_stuck = |state: &mut State| state.pieces_written == before && !is_done(state);
            let (woken, wait) = (self.0.changed.wait_timeout_while(state, STALL_TIMEOUT, is_stuck))
                .unwrap_or_else(PoisonError::into_inner);
            state = woken;
            state.stalled = wait.timed_out();
        }
        state
    }

    fn run(&self) {
        let mut state = self.lock();
        loop {
            let is_idle = |state: &mut State| state.is_held() || (state.is_drained() && !state.closed);
            state = self.0.changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
            if state.is_drained() {
                return;
            }
            let mut text = mem::take(&mut state.text);
            if let count @ 1.. = mem::take(&mut state.lines_left_out) {
                text +=
                    &format!("mcpwire: {count} lines were left out here while stderr was not taking them\n");
            }
            state.writing = true;
            drop(state);
            self.write(text.as_bytes());
            state = self.lock();
            state.writing = false;
            self.0.changed.notify_all();
        }
    }

    fn write(&self, mut text: &[u8]) {
        while !text.is_empty() {
            // Whole lines where possible, since the server may be writing to the same stderr.
            let most = &text[..text.len().min(PIECE)];
            let piece = memchr::memrchr(b'\n', most).map_or(most, |end| &most[..=end]);
            match io::stderr().write(piece) {
                Ok(count @ 1..) => {
                    text = &text[count..];
                    let mut state = self.lock();
                    state.pieces_written += 1;
                    state.stalled = false;
                    self.0.changed.notify_all();
                }
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    thread::sleep(Duration::from_millis(5));
                }
                // It is closed, and there is nowhere to say so.
                _ => return,
            }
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
