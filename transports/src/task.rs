//! The background tasks of hosts, dialers and sessions.
//!
//! This crate starts no event loop. Its tasks are smol's, and they run inside a [`scope`] that the caller
//! awaits, on the caller's thread, so their state needs no locks.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use smol::{LocalExecutor, Task};

/// How long tasks may go on waking one another before the reactor gets to look at sockets and timers.
const TURN: Duration = Duration::from_micros(200);

thread_local! {
    static TASKS: RefCell<Weak<LocalExecutor<'static>>> = RefCell::default();
}

/// Awaits `future`, and runs this thread's tasks meanwhile. They are cancelled when its last scope ends.
pub async fn scope<T>(future: impl Future<Output = T>) -> T {
    let tasks = TASKS.with_borrow(Weak::upgrade).unwrap_or_default();
    TASKS.set(Rc::downgrade(&tasks));
    // Each layer below would otherwise hold its own copy of the future, all of them on the stack.
    in_turns(tasks.run(Box::pin(future))).await
}

/// Starts a task in the current [`scope`], and panics if there is none. Dropping the handle cancels it.
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    TASKS.with_borrow(Weak::upgrade).expect("hosts and dialers are used inside `task::scope`").spawn(future)
}

/// Polls `future` again at once if it was woken while being polled, for up to a [`TURN`].
///
/// A message passes through up to four tasks on its way from a socket to a pipe. `block_on` would ask the reactor
/// for news between them, at five system calls each time.
async fn in_turns<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    let wakeup = Arc::new(Wakeup::default());
    let waker = Waker::from(wakeup.clone());
    poll_fn(|cx| {
        let began = Instant::now();
        loop {
            *wakeup.lock() = State::Polling;
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(output);
            }
            let mut state = wakeup.lock();
            if matches!(*state, State::Polling) {
                *state = State::Asleep(cx.waker().clone());
                return Poll::Pending;
            }
            if began.elapsed() >= TURN {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
    })
    .await
}

#[derive(Default)]
struct Wakeup(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Woken,
    Polling,
    Asleep(Waker),
}

impl Wakeup {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        let before = std::mem::take(&mut *self.lock());
        if let State::Asleep(waker) = before {
            waker.wake();
        }
    }
}

#[cfg(test)]
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    smol::block_on(scope(future))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_future_that_always_wakes_itself_still_returns_to_its_caller() {
        let mut busy = pin!(in_turns(async {
            loop {
                smol::future::yield_now().await;
            }
        }));
        let caller = Arc::new(Wakeup(Mutex::new(State::Polling)));
        let _: Poll<()> = busy.as_mut().poll(&mut Context::from_waker(&caller.clone().into()));
        assert!(matches!(*caller.lock(), State::Woken));
    }
}
