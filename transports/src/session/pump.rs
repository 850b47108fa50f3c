//! The task that carries a session's frames, keeps its time and, for a guest, redials or moves off the relay.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use smol::Task;

use super::{Reported, Session};
use crate::dial::{Answer, Goal, Opening, Racing};
use crate::link::{Frame, Link, Resume, Side, Welcome};
use crate::task::spawn;
use crate::timer::{Deadline, sleep, within};
use crate::transport::{Broken, Connection, Path};
use crate::{CloseReason, Dialer};

/// Bytes handled in each direction before other tasks get a turn. Small enough to stay in the cache.
const TURN: usize = 256 << 10;
/// What a frame counts for at least, so that a flood of empty ones ends the turn too.
const FRAME_COST: usize = 512;
/// The same for compressed data, each part of which may set up an expander.
const COMPRESSED_COST: usize = 16 << 10;
/// A connection that dies as soon as it is made is not redialled in a tight loop.
const REDIAL_SPACING: Duration = Duration::from_millis(100);
/// How long a relayed guest looks for a direct path at a time.
const DIRECT_SEARCH: Duration = Duration::from_secs(30);
/// The pause between two such searches. It doubles from the first to the second.
const DIRECT_SEARCH_PAUSE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(600));

pub(crate) struct State {
    pub link: Link,
    pub(super) side: Side,
    pub(super) terms: Welcome,
    pub(super) path: Path,
    connection: Option<Connection>,
    connected_at: Instant,
    /// Guest: the race that brought a relayed connection, which goes on for a direct one.
    race: Option<Racing>,
    /// Guest: between connections by choice. The link counts that as silence, and the user should not.
    pub(super) is_migrating: bool,
    pub(super) reported: Reported,
    pub(super) want_data: bool,
    pub(super) reader: Option<Waker>,
    pub(super) writer: Option<(usize, Waker)>,
    /// Those who wait for the session to end or fall silent.
    watchers: Vec<Waker>,
    pump: Option<Waker>,
}

/// Starts a session on `connection`. A guest brings its dialer, and the race that it won. `on_end` runs once it is over.
pub(crate) fn start(
    connection: Connection,
    terms: Welcome,
    guest: Option<(Dialer, Racing)>,
    on_end: impl FnOnce(CloseReason) + 'static,
) -> (Session, Rc<RefCell<State>>) {
    let (dialer, race) = guest.unzip();
    let side = if dialer.is_some() { Side::Guest } else { Side::Host };
    let now = Instant::now();
    let mut link = Link::new(side, &terms, now);
    if connection.path.is_local() {
        link.assume_fast();
    }
    let state = Rc::new(RefCell::new(State {
        link,
        side,
        terms,
        path: connection.path.clone(),
        connection: Some(connection),
        connected_at: now,
        race,
        is_migrating: false,
        reported: Reported { silent: false, path: true, closed: false },
        want_data: true,
        reader: None,
        writer: None,
        watchers: Vec::new(),
        pump: None,
    }));
    let mut pump =
        Pump { state: state.clone(), timer: Deadline::default(), dialer, redial: None, migration: None };
    spawn(async move { on_end(poll_fn(|cx| pump.poll(cx)).await) }).detach();
    (Session(state.clone()), state)
}

struct Pump {
    state: Rc<RefCell<State>>,
    timer: Deadline,
    dialer: Option<Dialer>,
    redial: Option<Task<()>>,
    migration: Option<Task<()>>,
}

impl Pump {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<CloseReason> {
        let state = &mut *self.state.borrow_mut();
        if state.is_migrating {
            // For one round trip. A link that is closing would give up if it saw itself without a connection.
            state.pump = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let now = Instant::now();
        let mut unfinished = state.receive(cx, now);
        state.link.handle_timeout(now);
        unfinished |= state.transmit(cx, now);
        state.wake_users();

        if let Some(reason) = state.link.ended().cloned() {
            if let Some(mut connection) = state.connection.take() {
                state.link.poll_transmit(now, &mut connection.outgoing);
                if state.link.owes_final_frame() {
                    spawn(connection.close_gracefully()).detach();
                }
            }
            return Poll::Ready(reason);
        }
        if let Some(dialer) = &self.dialer {
            let (is_silent, race) = (state.link.is_silent(), state.race.take());
            let wants_direct = !is_silent && matches!(state.path, Path::Relay(_)) && dialer.may_go_direct();
            run_while(is_silent, &mut self.redial, || redial(self.state.clone(), dialer.clone()));
            run_while(wants_direct, &mut self.migration, || {
                migrate(self.state.clone(), dialer.clone(), race)
            });
        }
        if let Some(deadline) = state.link.poll_timeout() {
            self.timer.set(deadline);
        }
        if self.timer.take_passed(cx) || unfinished {
            cx.waker().wake_by_ref();
        }
        state.pump = Some(cx.waker().clone());
        Poll::Pending
    }
}

/// Keeps a task running for as long as it is `wanted`.
fn run_while<F: Future<Output = ()> + 'static>(
    wanted: bool,
    task: &mut Option<Task<()>>,
    work: impl FnOnce() -> F,
) {
    if !wanted {
        *task = None;
    } else if task.as_ref().is_none_or(Task::is_finished) {
        *task = Some(spawn(work()));
    }
}

/// Runs beside the old connection, and is dropped if that one is heard again first.
async fn redial(state: Rc<RefCell<State>>, dialer: Dialer) {
    let age = state.borrow().connected_at.elapsed();
    sleep(REDIAL_SPACING.saturating_sub(age)).await;
    let claim = || {
        let state = &mut *state.borrow_mut();
        state.connection = None;
        Opening::Resume(state.link.claim(state.terms.secret, Instant::now()))
    };
    let race = dialer.race(Goal::Session);
    let answer = dialer.reach(&race, claim).await;
    let state = &mut *state.borrow_mut();
    state.handle_answer(answer.unwrap_or(Err(CloseReason::SessionLost)));
    state.race = Some(race);
    state.wake_pump();
}

/// Moves a relayed session to a direct connection, once there is one. It is a resumption like any other.
async fn migrate(state: Rc<RefCell<State>>, dialer: Dialer, mut race: Option<Racing>) {
    let mut pause = DIRECT_SEARCH_PAUSE.0;
    let connection = loop {
        let race = race.take().unwrap_or_else(|| dialer.race(Goal::Session));
        if let Some(connection) = within(DIRECT_SEARCH, race.first_direct()).await {
            break connection;
        }
        sleep(pause).await;
        pause = (pause * 2).min(DIRECT_SEARCH_PAUSE.1);
    };
    // The relayed connection stays open until the host has moved, or the host would report a lost guest.
    let (_relayed, claim) = {
        let state = &mut *state.borrow_mut();
        state.is_migrating = true;
        (state.connection.take(), state.link.claim(state.terms.secret, Instant::now()))
    };
    let answer = dialer.greet(connection, Opening::Resume(claim)).await;
    let state = &mut *state.borrow_mut();
    state.is_migrating = false;
    // With no answer the link is left silent, and so is redialled.
    answer.into_iter().for_each(|answer| state.handle_answer(answer));
    state.wake_pump();
}

impl State {
    /// Host: continues on `connection`, unless its claim is stale.
    pub fn resume(&mut self, mut connection: Connection, claim: &Resume) {
        if let Some(received) = self.link.handle_claim(claim, Instant::now()) {
            connection.queue(&Frame::Welcome(Welcome { received, ..self.terms.clone() }));
            self.attach(connection);
            self.wake_pump();
        }
    }

    /// Ready once `condition` holds, which is looked at again when the link ends or is silent.
    pub fn poll_until(&mut self, cx: &mut Context<'_>, condition: impl Fn(&Link) -> bool) -> Poll<()> {
        if condition(&self.link) {
            return Poll::Ready(());
        }
        if !self.watchers.iter().any(|watcher| watcher.will_wake(cx.waker())) {
            self.watchers.push(cx.waker().clone());
        }
        Poll::Pending
    }

    pub fn wake_pump(&mut self) {
        if let Some(pump) = self.pump.take() {
            pump.wake();
        }
    }

    /// Guest: goes on as the host answered our claim.
    fn handle_answer(&mut self, answer: Answer) {
        match answer {
            Ok((connection, welcome)) => {
                self.link.handle_resumed(welcome.received, Instant::now());
                self.attach(connection);
            }
            Err(reason) => self.link.abandon(reason),
        }
    }

    fn attach(&mut self, connection: Connection) {
        if connection.path.is_local() {
            self.link.assume_fast();
        }
        self.path = connection.path.clone();
        self.reported.path = false;
        self.connection = Some(connection);
        self.connected_at = Instant::now();
    }

    fn disconnect(&mut self, now: Instant) {
        self.connection = None;
        self.link.handle_disconnect(now);
    }

    /// Returns whether the turn ended with more to do.
    fn receive(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        let mut handled = 0;
        while handled < TURN {
            let Some(connection) = &mut self.connection else { return false };
            match connection.poll_frame(cx) {
                Poll::Ready(Ok(frame)) => {
                    handled += match &frame {
                        Frame::Data(bytes) => FRAME_COST + bytes.len(),
                        Frame::Compressed(bytes) => COMPRESSED_COST + bytes.len(),
                        _ => FRAME_COST,
                    };
                    self.link.handle_frame(frame, now);
                }
                Poll::Ready(Err(Broken::Lost)) => self.disconnect(now),
                Poll::Ready(Err(Broken::Violated(violation))) => {
                    self.link.handle_violation(violation);
                    return false;
                }
                Poll::Pending => return false,
            }
        }
        true
    }

    /// Returns whether the turn ended with more to do.
    fn transmit(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        let backlog = self.link.backlog();
        while let Some(connection) = &mut self.connection {
            match connection.poll_flush(cx) {
                Poll::Ready(Ok(())) if backlog - self.link.backlog() >= TURN => return true,
                Poll::Ready(Ok(())) => self.link.poll_transmit(now, &mut connection.outgoing),
                Poll::Ready(Err(_)) => {
                    // What the peer said before it hung up can still be read, and reading finds the end.
                    connection.outgoing.clear();
                    return false;
                }
                Poll::Pending => return false,
            }
            if connection.outgoing.is_empty() {
                break;
            }
        }
        false
    }

    fn wake_users(&mut self) {
        if (self.wants_data() || self.next_notice().is_some())
            && let Some(reader) = self.reader.take()
        {
            reader.wake();
        }
        if let Some((_, writer)) = self.writer.take_if(|(below, _)| self.link.backlog() < *below) {
            writer.wake();
        }
        if self.link.ended().is_some() || self.link.is_silent() {
            self.watchers.drain(..).for_each(Waker::wake);
        }
    }
}
