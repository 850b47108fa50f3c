//! Staying awake between the calls of a burst.
//!
//! Waking a core that has gone idle takes longer than all our work on a small call, and a call needs six
//! wake-ups. So after an event that came quickly, the loop looks out for the next before it sleeps.

use std::thread;
use std::time::{Duration, Instant};

/// A wait shorter than this counts as quick, and this is as long as we look out.
const QUICK: Duration = Duration::from_micros(100);
/// Getting the core back this late means that other work wants it, and a sleeper would have been served sooner.
const CROWDED: Duration = Duration::from_micros(500);
/// How long we then only sleep. It grows for as long as the core is found crowded again this soon.
const RESTS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(2));
const SOON: Duration = Duration::from_millis(15);

#[derive(Default)]
pub(super) struct Lookout {
    was_quick: bool,
    /// The end and the length of the latest rest.
    rest: Option<(Instant, Duration)>,
}

impl Lookout {
    /// Waits for an event. `collect` says whether it found one, and is told whether it may sleep for it.
    pub fn wait(&mut self, mut collect: impl FnMut(bool) -> bool) {
        let began = Instant::now();
        if !(self.is_worthwhile(began) && self.look_out(began, || collect(false))) {
            collect(true);
        }
        self.was_quick = began.elapsed() < QUICK;
    }

    fn is_worthwhile(&self, now: Instant) -> bool {
        self.was_quick && self.rest.is_none_or(|(end, _)| end <= now)
    }

    fn look_out(&mut self, began: Instant, mut look: impl FnMut() -> bool) -> bool {
        while !look() {
            // The process that we wait for may need this very core.
            thread::yield_now();
            let waited = began.elapsed();
            if waited >= CROWDED {
                self.handle_crowding(began, began + waited);
            }
            if waited >= QUICK {
                return false;
            }
        }
        true
    }

    fn handle_crowding(&mut self, from: Instant, to: Instant) {
        let recent = self.rest.filter(|&(end, _)| from < end + SOON);
        let length = recent.map_or(RESTS.0, |(_, length)| (8 * length).min(RESTS.1));
        self.rest = Some((to + length, length));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_slow_event_it_goes_straight_to_sleep() {
        let (mut lookout, mut calls) = (Lookout { was_quick: true, rest: None }, Vec::new());
        for _ in 0..2 {
            lookout.wait(|may_sleep| {
                calls.push(may_sleep);
                thread::sleep(QUICK);
                may_sleep
            });
        }
        assert_eq!(calls, [false, true, true]);
    }

    #[test]
    fn a_core_that_stays_crowded_is_left_alone_for_ever_longer() {
        let (mut lookout, mut now) = (Lookout { was_quick: true, rest: None }, Instant::now());
        let mut rest_after = |calm: u64| {
            now += Duration::from_millis(calm);
            lookout.handle_crowding(now, now);
            let mut rest = 0;
            while !lookout.is_worthwhile(now) {
                (now, rest) = (now + Duration::from_millis(1), rest + 1);
            }
            rest
        };
        assert_eq!([0, 1, 1, 1, 1, 1, 50].map(&mut rest_after), [1, 8, 64, 512, 2000, 2000, 1]);
    }
}
