//! The clocks that the engine is told about.

use std::time::{Duration, Instant, SystemTime};

use mcpwire_engine::Now;

#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Now {
        Now { wall: wall_time(), steady: self.0.elapsed() }
    }

    pub fn instant(self, steady: Duration) -> Instant {
        self.0 + steady
    }
}

/// The time since the Unix epoch, as a [`Record`](mcpwire_engine::Record) has it.
pub fn wall_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
