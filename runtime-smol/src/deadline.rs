//! A timer that is polled, and that can only be brought forward.

use std::task::Context;
use std::time::{Duration, Instant};

use smol::Timer;
use smol::future::FutureExt;

/// Setting a timer wakes the thread that keeps timers, so a deadline that moves later is left to fire early.
#[derive(Default)]
pub(crate) struct Deadline(Option<(Instant, Timer)>);

impl Deadline {
    pub fn no_later_than(&mut self, at: Instant) -> bool {
        let is_earlier = self.0.as_ref().is_none_or(|(set, _)| at < *set);
        if is_earlier {
            self.0 = Some((at, Timer::at(at)));
        }
        is_earlier
    }

    pub fn within(&mut self, limit: Duration) {
        self.no_later_than(Instant::now() + limit);
    }

    /// Whether it has passed. It says so once, and is then unset.
    pub fn take_passed(&mut self, cx: &mut Context<'_>) -> bool {
        self.0.take_if(|(_, timer)| timer.poll(cx).is_ready()).is_some()
    }
}
