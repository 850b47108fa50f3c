//! Deadlines and timeouts.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_io::Timer;

/// A polled timer, for a deadline that may move with every packet.
///
/// Arming a timer costs a system call, so this one is re-armed only when its deadline moves earlier. If the
/// deadline moved later, the timer fires early and is set again, without the caller seeing anything.
#[derive(Debug, Default)]
pub struct Deadline {
    at: Option<Instant>,
    armed: Option<(Instant, Timer)>,
}

impl Deadline {
    /// Moves the deadline to `at`, earlier or later.
    pub fn set(&mut self, at: Instant) {
        self.at = Some(at);
    }

    /// Brings the deadline forward to `at`, or sets it if there is none. Returns whether it moved.
    pub fn no_later_than(&mut self, at: Instant) -> bool {
        let is_earlier = self.at.is_none_or(|set| at < set);
        if is_earlier {
            self.set(at);
        }
        is_earlier
    }

    /// Brings the deadline forward to `limit` from now.
    pub fn within(&mut self, limit: Duration) {
        self.no_later_than(Instant::now() + limit);
    }

    /// Whether the deadline has passed. It says so once, and is then unset.
    pub fn take_passed(&mut self, cx: &mut Context<'_>) -> bool {
        self.poll(cx).is_ready()
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(at) = self.at else { return Poll::Pending };
        loop {
            self.armed.take_if(|(armed, _)| at < *armed);
            let (_, timer) = self.armed.get_or_insert_with(|| (at, Timer::at(at)));
            ready!(Pin::new(timer).poll(cx));
            if self.armed.take().is_some_and(|(armed, _)| armed == at) {
                self.at = None;
                return Poll::Ready(());
            }
        }
    }
}

pub(crate) async fn sleep(duration: Duration) {
    Timer::after(duration).await;
}

/// What `future` yields, unless `limit` passes first.
pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(limit).await;
        None
    };
    smol::future::or(async { Some(future.await) }, expiry).await
}

/// The pause before another try, after `spent` trying: short after a blip, and longer in a long outage.
pub(crate) fn backoff(spent: Duration, shortest: Duration, rng: &mut fastrand::Rng) -> Duration {
    const LONGEST: Duration = Duration::from_secs(5);
    // Guests that lost the host together should not all return together.
    (spent / 12).clamp(shortest, LONGEST).mul_f32(0.8 + 0.4 * rng.f32())
}

/// [`backoff`], on the real clock.
pub(crate) struct Backoff {
    began: Instant,
    shortest: Duration,
}

impl Backoff {
    pub fn from(shortest: Duration) -> Self {
        Self { began: Instant::now(), shortest }
    }

    pub async fn pause(&self) {
        sleep(backoff(self.began.elapsed(), self.shortest, &mut fastrand::Rng::new())).await;
    }
}
