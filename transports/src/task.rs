//! The background tasks of hosts, dialers and sessions.
//!
//! This crate starts no event loop. Its tasks are smol's, and they run inside a [`scope`] that the caller
//! awaits, on the caller's thread, so their state needs no locks.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use smol::{LocalExecutor, Task};

thread_local! {
    static TASKS: RefCell<Weak<LocalExecutor<'static>>> = RefCell::default();
}

/// Awaits `future`, and runs this thread's tasks meanwhile. They are cancelled when its last scope ends.
pub async fn scope<T>(future: impl Future<Output = T>) -> T {
    let tasks = TASKS.with_borrow(Weak::upgrade).unwrap_or_default();
    TASKS.set(Rc::downgrade(&tasks));
    tasks.run(future).await
}

/// Starts a task in the current [`scope`], and panics if there is none. Dropping the handle cancels it.
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    TASKS.with_borrow(Weak::upgrade).expect("hosts and dialers are used inside `task::scope`").spawn(future)
}

#[cfg(test)]
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    smol::block_on(scope(future))
}
