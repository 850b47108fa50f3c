//! The time, which the caller supplies.

use std::ops::Add;
use std::time::Duration;

/// A reading of two clocks. Latency and rates follow the steady one, which nobody can set. Expiry
/// also follows the wall clock, which goes on while the machine sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Time since the Unix epoch.
    pub wall: Duration,
    /// Time since any fixed moment.
    pub steady: Duration,
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, elapsed: Duration) -> Self {
        Self { wall: self.wall.saturating_add(elapsed), steady: self.steady.saturating_add(elapsed) }
    }
}

impl Now {
    /// The time since `earlier`, by whichever clock has gone further.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.steady.saturating_sub(earlier.steady).max(self.wall.saturating_sub(earlier.wall))
    }
}
