//! The loop on Linux: a queue of tasks, and one edge-triggered epoll.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use async_task::{Runnable, Task};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use slab::Slab;

use super::lookout::Lookout;

/// Tasks run between two looks at the descriptors.
const TURNS: usize = 64;
const BELL: u64 = u64::MAX;
const READING: EventFlags = EventFlags::IN.union(EventFlags::RDHUP).union(EventFlags::ET);
const BROKEN: EventFlags = EventFlags::HUP.union(EventFlags::ERR);

thread_local! {
    static REACTOR: Arc<Reactor> = Arc::new(Reactor::new().expect("two descriptors are free at start-up"));
}

/// Runs `future`, and this thread's tasks, until `future` is done.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let reactor = REACTOR.with(Arc::clone);
    let main = Arc::new(Main { woken: AtomicBool::new(true), reactor: reactor.clone() });
    let waker = Waker::from(main.clone());
    let mut future = pin!(future);
    let (mut wakers, mut lookout) = (Vec::new(), Lookout::default());
    loop {
        for _ in 0..TURNS {
            let woken = main.woken.swap(false, Ordering::AcqRel);
            if woken && let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                // What is already due, such as a connection's last packet, still goes out.
                let due = std::iter::from_fn(|| lock(&reactor.queue).tasks.pop_front());
                due.take(TURNS).for_each(|task| _ = task.run());
                return output;
            }
            let task = lock(&reactor.queue).tasks.pop_front();
            match task {
                Some(task) => drop(task.run()),
                None if woken => {}
                None => break,
            }
        }
        reactor.wait(&main.woken, &mut lookout, &mut wakers);
        wakers.drain(..).for_each(Waker::wake);
    }
}

/// Starts a task on this thread. It runs while the thread is in [`block_on`].
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    let reactor = REACTOR.with(Arc::clone);
    let (runnable, task) = async_task::spawn_local(future, move |runnable| reactor.rouse(Some(runnable)));
    runnable.schedule();
    task
}

struct Reactor {
    epoll: OwnedFd,
    /// Rung by other threads when they wake a task while the loop sleeps.
    bell: OwnedFd,
    queue: Mutex<Queue>,
    sources: Mutex<Slab<Source>>,
}

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Runnable>,
    asleep: bool,
}

struct Source {
    fd: RawFd,
    /// No read can succeed before the next event.
    drained: bool,
    /// The end of the stream raises no event of its own once it was reported together with data.
    hung_up: bool,
    /// A socket reports room each time its peer reads, so we ask only while a writer needs to know.
    watching_room: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl Reactor {
    fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        // Each write to an eventfd is an edge, so it never has to be read.
        epoll::add(&epoll, &bell, EventData::new_u64(BELL), EventFlags::IN | EventFlags::ET)?;
        Ok(Self { epoll, bell, queue: Mutex::default(), sources: Mutex::default() })
    }

    fn rouse(&self, task: Option<Runnable>) {
        let mut queue = lock(&self.queue);
        queue.tasks.extend(task);
        if std::mem::take(&mut queue.asleep) {
            drop(queue);
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    /// Collects the wakers of ready descriptors, sleeping for one only if nothing else is due.
    fn wait(&self, main_woken: &AtomicBool, lookout: &mut Lookout, wakers: &mut Vec<Waker>) {
        let idle = {
            let mut queue = lock(&self.queue);
            queue.asleep = queue.tasks.is_empty() && !main_woken.load(Ordering::Acquire);
            queue.asleep
        };
        if idle {
            lookout.wait(|may_sleep| self.collect(may_sleep, wakers));
            lock(&self.queue).asleep = false;
        } else {
            self.collect(false, wakers);
        }
    }

    /// Returns whether there was any event.
    fn collect(&self, may_sleep: bool, wakers: &mut Vec<Waker>) -> bool {
        let mut space = [MaybeUninit::uninit(); 64];
        let events = epoll::wait(&self.epoll, &mut space, (!may_sleep).then_some(&Timespec::default()));
        // The only failure left for a valid epoll is a signal.
        let Some((events, _)) = events.ok().filter(|(events, _)| !events.is_empty()) else { return false };
        let mut sources = lock(&self.sources);
        for &mut epoll::Event { flags, data, .. } in events {
            let key = data.u64() as usize;
            let Some(source) = sources.get_mut(key) else { continue };
            source.hung_up |= flags.intersects(EventFlags::HUP | EventFlags::RDHUP);
            if flags.intersects(READING | BROKEN) {
                source.drained = false;
                wakers.extend(source.reader.take());
            }
            if flags.intersects(EventFlags::OUT | BROKEN) {
                match source.writer.take() {
                    Some(writer) => wakers.push(writer),
                    None => drop(self.watch_room(key, source, false)),
                }
            }
        }
        true
    }

    fn watch_room(&self, key: usize, source: &mut Source, watch: bool) -> io::Result<()> {
        if source.watching_room != watch {
            let flags = if watch { READING | EventFlags::OUT } else { READING };
            epoll::modify(&self.epoll, source.fd(), EventData::new_u64(key as u64), flags)?;
            source.watching_room = watch;
        }
        Ok(())
    }
}

impl Source {
    #[allow(unsafe_code)]
    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: an `Io` removes its source from the table before its descriptor closes.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }
}

struct Main {
    woken: AtomicBool,
    reactor: Arc<Reactor>,
}

impl Wake for Main {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, Ordering::AcqRel) {
            self.reactor.rouse(None);
        }
    }
}

/// A pipe or socket in non-blocking mode, polled on the thread that made it by one reader and one writer.
pub struct Io<T> {
    inner: T,
    key: usize,
    reactor: Arc<Reactor>,
}

impl<T: AsFd> Io<T> {
    /// Sets `inner` non-blocking and watches it. A regular file or `/dev/null` is refused.
    pub fn new(inner: T) -> io::Result<Self> {
        let reactor = REACTOR.with(Arc::clone);
        let key = lock(&reactor.sources).insert(Source {
            fd: inner.as_fd().as_raw_fd(),
            drained: false,
            hung_up: false,
            watching_room: false,
            reader: None,
            writer: None,
        });
        let io = Self { inner, key, reactor };
        epoll::add(&io.reactor.epoll, &io.inner, EventData::new_u64(key as u64), READING)?;
        rustix::io::ioctl_fionbio(&io.inner, true)?;
        Ok(io)
    }
}

impl<T> Io<T> {
    /// The pipe or socket itself.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Tries a read of the caller's own, and waits if it would block.
    pub fn poll_read_with<R>(
        &self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        let drained = self.with_source(|source| source.drained && !source.hung_up);
        if !drained && let Some(result) = unless_blocked(read(&self.inner)) {
            return Poll::Ready(result);
        }
        self.with_source(|source| {
            source.drained = true;
            source.reader.replace(cx.waker().clone())
        });
        Poll::Pending
    }

    /// Tries a write of the caller's own, and waits if it would block.
    pub fn poll_write_with<R>(
        &self,
        cx: &mut Context<'_>,
        mut write: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        let full = self.with_source(|source| source.writer.is_some());
        if !full && let Some(result) = unless_blocked(write(&self.inner)) {
            return Poll::Ready(result);
        }
        self.with_source(|source| {
            self.reactor
                .watch_room(self.key, source, true)
                .map(|()| source.writer.replace(cx.waker().clone()))
        })?;
        Poll::Pending
    }

    /// Says that the last read left nothing behind, which spares the read that would find that out.
    pub fn mark_drained(&self) {
        self.with_source(|source| source.drained = true);
    }

    /// A replaced waker is returned through here, since dropping one can end a task that owns an `Io`.
    fn with_source<R>(&self, action: impl FnOnce(&mut Source) -> R) -> R {
        action(&mut lock(&self.reactor.sources)[self.key])
    }
}

impl<T> Drop for Io<T> {
    fn drop(&mut self) {
        let source = lock(&self.reactor.sources).remove(self.key);
        let _ = epoll::delete(&self.reactor.epoll, source.fd());
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Io<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(formatter)
    }
}

fn unless_blocked<R>(result: io::Result<R>) -> Option<io::Result<R>> {
    Some(result).filter(|result| !matches!(result, Err(error) if error.kind() == io::ErrorKind::WouldBlock))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
