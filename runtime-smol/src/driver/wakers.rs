//! One waker for each guest, so that a message costs the same however many guests there are.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

/// The keys whose wakers have fired.
pub(super) struct Woken<K>(Arc<Mutex<Queue<K>>>);

struct Queue<K> {
    woken: Vec<Arc<Flag<K>>>,
    sleeper: Option<Waker>,
}

struct Flag<K> {
    key: K,
    is_queued: AtomicBool,
    queue: std::sync::Weak<Mutex<Queue<K>>>,
}

impl<K: Copy + Send + Sync + 'static> Woken<K> {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Queue { woken: Vec::new(), sleeper: None })))
    }

    /// A waker for `key`, which starts out woken.
    pub fn waker(&self, key: K) -> Waker {
        let flag = Flag { key, is_queued: AtomicBool::new(false), queue: Arc::downgrade(&self.0) };
        let waker = Waker::from(Arc::new(flag));
        waker.wake_by_ref();
        waker
    }

    /// Moves the woken keys into `keys`. The next to be woken wakes `sleeper`.
    pub fn take(&self, keys: &mut Vec<K>, sleeper: &Waker) {
        let mut queue = lock(&self.0);
        queue.sleeper = Some(sleeper.clone());
        for flag in queue.woken.drain(..) {
            flag.is_queued.store(false, Ordering::Release);
            keys.push(flag.key);
        }
    }
}

impl<K> Wake for Flag<K> {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::AcqRel)
            && let Some(queue) = self.queue.upgrade()
        {
            let mut queue = lock(&queue);
            queue.woken.push(self);
            let sleeper = queue.sleeper.take();
            drop(queue);
            sleeper.into_iter().for_each(Waker::wake);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
