//! Deadlines.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_io::Timer;

/// A timer for a deadline that moves with every packet.
///
/// Arming a timer wakes async-io's thread, so this one is re-armed only when its deadline moves earlier.
/// When it rings too soon it is set again, without the caller seeing anything.
#[derive(Debug)]
pub(crate) struct LazyTimer {
    timer: Timer,
    armed: Option<Instant>,
}

impl LazyTimer {
    pub fn new() -> Self {
        Self { timer: Timer::never(), armed: None }
    }

    pub fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        loop {
            if self.armed.is_none_or(|armed| deadline < armed) {
                self.timer.set_at(deadline);
                self.armed = Some(deadline);
            }
            ready!(Pin::new(&mut self.timer).poll(cx));
            if self.armed.take() == Some(deadline) {
                return Poll::Ready(());
            }
        }
    }
}

pub(crate) async fn sleep(duration: Duration) {
    Timer::after(duration).await;
}

/// What `future` yields, unless `limit` passes first.
pub(crate) async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(limit).await;
        None
    };
    smol::future::or(async { Some(future.await) }, expiry).await
}

/// Pauses that grow with the time spent trying: quick after a blip, gentle in a long outage.
pub(crate) struct Backoff {
    began: Instant,
    shortest: Duration,
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(5);

    pub fn from(shortest: Duration) -> Self {
        Self { began: Instant::now(), shortest }
    }

    pub async fn pause(&self) {
        let pause = (self.began.elapsed() / 12).clamp(self.shortest, Self::LONGEST);
        // Guests that lost the host together should not all return together.
        sleep(pause.mul_f32(0.8 + 0.4 * fastrand::f32())).await;
    }
}
