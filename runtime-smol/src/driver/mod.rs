//! The one loop behind `share`, `join` and `wrap`: events into the engine, and its actions out.

mod descriptors;
mod lane;
mod wakers;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use mcpwire_engine::policy::{Definitions, Policy};
use mcpwire_engine::record::{Ending, Fact, Severity};
use mcpwire_engine::{
    Action, Answer, Approval, Closure, Engine, Event, GuestEvent, GuestId, Loss, Record, Role, Side,
};
use mcpwire_transports::timer::Deadline;
use mcpwire_transports::{Host, HostEvent, Incoming};
use smol::channel::Receiver;
use smol::stream::StreamExt;

use self::lane::Lane;
use self::wakers::Woken;
use crate::clock::{Clock, wall_time};
use crate::ends::tunnel::{Tunnel, close_reason};
use crate::ends::{End, EndEvent, Servers};
use crate::operator::{Observer, OperatorLine, Order, Questions};
use crate::signals::{self, Signals};
use mcpwire_sandbox::Refusal;

/// Events taken from one guest before the others get their turn.
const TURN: usize = 16;
/// The lane of a server that was prepared and never used. Guests are numbered from 1.
const NOBODY: GuestId = GuestId(0);

/// Where clients come from.
pub enum Clients<'a> {
    /// Just this one.
    Local(Box<dyn End>),
    /// Whoever holds the ticket.
    Guests {
        /// Where they arrive.
        host: &'a Host,
        /// Whether the ticket will work again after a restart, so that guests should wait for one.
        may_return: bool,
    },
}

/// Everything that is plugged into one run of the driver.
pub struct Wiring<'a> {
    /// Whom the engine trusts.
    pub role: Role,
    /// What may pass.
    pub policy: Policy,
    /// Where clients come from.
    pub clients: Clients<'a>,
    /// Where servers come from.
    pub servers: &'a mut dyn Servers,
    /// Who takes the records.
    pub observer: &'a mut dyn Observer,
    /// The signals that end the run.
    pub signals: &'a mut Signals,
    /// Who answers prompts. With nobody, a share denies whatever needs approval.
    pub operator: Option<OperatorLine>,
    /// Connections that a sandbox refused, for the record.
    pub refusals: Option<Receiver<Refusal>>,
    /// Where accepted tool definitions are kept.
    pub pin_store: Option<PinStore>,
}

/// Stores accepted tool definitions, or says why it could not. It is called about once in a run.
pub type PinStore = Box<dyn FnMut(&Definitions) -> Result<(), String>>;

/// Runs until the engine has ended and every server is gone. Call it under [`block_on`](crate::block_on).
pub async fn drive(wiring: Wiring<'_>) -> Ending {
    let mut driver = Driver::new(wiring);
    let mut keys = Vec::new();
    smol::future::poll_fn(|cx| driver.poll(cx, &mut keys)).await
}

#[derive(Clone, Copy)]
enum Key {
    /// Signals, the operator, the timer and arrivals.
    Control,
    Lane(GuestId),
}

struct Driver<'a> {
    engine: Engine,
    clock: Clock,
    max_message: usize,
    lanes: BTreeMap<GuestId, Lane>,
    admitted: u64,
    host: Option<&'a Host>,
    may_return: bool,
    /// The guest that the engine is deciding about.
    applicant: Option<Incoming>,
    servers: &'a mut dyn Servers,
    observer: &'a mut dyn Observer,
    signals: &'a mut Signals,
    questions: Option<Questions>,
    orders: Option<Pin<Box<Receiver<Order>>>>,
    refusals: Option<Pin<Box<Receiver<Refusal>>>>,
    pin_store: Option<PinStore>,
    woken: Woken<Key>,
    control: Waker,
    timeout: Deadline,
    /// Whether some lane waits for the observer to have room.
    stalled: bool,
    events: u64,
    ending: Option<Ending>,
}

impl<'a> Driver<'a> {
    fn new(wiring: Wiring<'a>) -> Self {
        let Wiring { role, policy, clients, servers, observer, signals, operator, refusals, pin_store } =
            wiring;
        let (clock, woken) = (Clock::start(), Woken::new());
        let (questions, orders) = operator.map(|line| (line.questions, Box::pin(line.orders))).unzip();
        let max_guests = policy.max_guests;
        let mut driver = Self {
            max_message: policy.max_message,
            engine: Engine::new(role, policy, random_seed(), clock.now()),
            clock,
            lanes: BTreeMap::new(),
            admitted: 0,
            host: None,
            may_return: false,
            applicant: None,
            servers,
            observer,
            signals,
            questions,
            orders,
            refusals: refusals.map(Box::pin),
            pin_store,
            control: woken.waker(Key::Control),
            woken,
            timeout: Deadline::default(),
            stalled: false,
            events: 0,
            ending: None,
        };
        if driver.questions.is_none() {
            driver.handle(Event::OperatorLeft, None);
        }
        match clients {
            Clients::Local(client) => {
                let guest = GuestId(1);
                driver.add_lane(guest, Some(client));
                driver
                    .handle(Event::Arrived { guest, fingerprint: String::new(), path: "stdio".into() }, None);
            }
            Clients::Guests { host, may_return } => {
                (driver.host, driver.may_return) = (Some(host), may_return);
                if let Err(warning) = descriptors::make_room(max_guests) {
                    driver.observer.notice(Severity::Warning, warning);
                }
                driver.servers.prepare();
            }
        }
        driver
    }

    fn poll(&mut self, cx: &mut Context<'_>, keys: &mut Vec<Key>) -> Poll<Ending> {
        self.woken.take(keys, cx.waker());
        for key in keys.drain(..) {
            match key {
                Key::Control => self.poll_control(),
                Key::Lane(guest) => self.poll_lane(guest),
            }
        }
        if let Some(ending) = self.ending.take_if(|_| self.lanes.is_empty()) {
            return Poll::Ready(ending);
        }
        if self.engine.poll_timeout().is_some_and(|at| self.timeout.no_later_than(self.clock.instant(at))) {
            self.control.wake_by_ref();
        }
        Poll::Pending
    }

    fn poll_control(&mut self) {
        let waker = self.control.clone();
        let cx = &mut Context::from_waker(&waker);
        while let Poll::Ready(signal) = self.signals.poll_next(cx) {
            for lane in self.lanes.values_mut() {
                lane.client.iter_mut().chain(&mut lane.server).for_each(|end| end.signal(signal));
                lane.waker.wake_by_ref();
            }
            if let Some(ending) = signals::ending(signal) {
                self.retire_prepared(Some(signal));
                self.handle(Event::Stop(ending), None);
            }
        }
        while let Some(Poll::Ready(order)) = self.orders.as_mut().map(|orders| orders.poll_next(cx)) {
            self.orders.take_if(|_| order.is_none());
            self.handle(order.map_or(Event::OperatorLeft, Order::into_event), None);
        }
        while let Some(Poll::Ready(Some(refusal))) =
            self.refusals.as_mut().map(|refusals| refusals.poll_next(cx))
        {
            self.record(None, Fact::ConnectionRefused { target: refusal.target, reason: refusal.reason });
        }
        while let Some(Poll::Ready(event)) = self.host.map(|host| host.poll_event(cx)) {
            match event {
                HostEvent::Incoming(applicant) => {
                    let (fingerprint, path) = (applicant.fingerprint(), applicant.path());
                    self.applicant = Some(applicant);
                    self.handle(
                        Event::Arrived { guest: GuestId(self.admitted + 1), fingerprint, path },
                        None,
                    );
                    // Starting a server takes time, so between two the guests who are here get a turn.
                    waker.wake_by_ref();
                    break;
                }
                HostEvent::Notice { warning, text } => {
                    self.observer.notice(if warning { Severity::Warning } else { Severity::Info }, text);
                }
            }
        }
        if self.timeout.take_passed(cx) {
            self.handle(Event::Timeout, None);
        }
        if self.stalled && self.observer.poll_room(cx).is_ready() {
            self.stalled = false;
            // Longest waiting first, or one that floods would take all the room each time.
            let mut waiting: Vec<_> =
                self.lanes.iter().map(|(&guest, lane)| (lane.served_at, guest)).collect();
            waiting.sort_unstable();
            waiting.into_iter().for_each(|(_, guest)| self.poll_lane(guest));
        }
    }

    fn poll_lane(&mut self, guest: GuestId) {
        for turn in 0.. {
            let may_read =
                !self.stalled && self.observer.poll_room(&mut Context::from_waker(&self.control)).is_ready();
            self.stalled |= !may_read;
            let Some(lane) = self.lanes.get_mut(&guest) else { return };
            if turn == TURN {
                return lane.waker.wake_by_ref();
            }
            let Some((side, event)) = lane.poll_event(may_read) else {
                if let Some(server) = &mut lane.server {
                    server.set_urgent(self.engine.is_waiting(guest));
                }
                return;
            };
            self.events += 1;
            lane.served_at = self.events;
            let event = match (event, side) {
                (EndEvent::Data(bytes), _) => GuestEvent::Bytes(side, bytes),
                (EndEvent::Stderr(bytes), _) => GuestEvent::Stderr(bytes),
                (EndEvent::Connected(max_message), _) => GuestEvent::Connected { max_message },
                (EndEvent::Path(path), _) => GuestEvent::Path(path),
                (EndEvent::Finished, _) => GuestEvent::ClientFinished,
                (EndEvent::Lost(loss), Side::Client) => GuestEvent::ClientLeft(loss.cause),
                (EndEvent::Lost(loss), Side::Server) => GuestEvent::ServerEnded(loss),
                (EndEvent::RoundTrip(time), _) => {
                    self.record(Some(guest), Fact::RoundTrip(time));
                    continue;
                }
                (EndEvent::Done, _) => {
                    *lane.end(side) = None;
                    if lane.is_empty() {
                        self.lanes.remove(&guest);
                    }
                    if self.lanes.is_empty() && self.host.is_some() && self.ending.is_none() {
                        self.servers.prepare();
                    }
                    continue;
                }
            };
            self.handle(Event::Guest(guest, event), Some(guest));
        }
    }

    /// Hands the engine one event, and does all that follows. `polling` is a lane that needs no waking.
    fn handle(&mut self, event: Event, polling: Option<GuestId>) {
        self.engine.handle_event(self.clock.now(), event);
        while let Some(action) = self.engine.poll_action() {
            match action {
                Action::Forward { guest, to, bytes } | Action::Block { guest, to, bytes } => {
                    self.with_end(guest, to, polling, |end| end.send(bytes));
                }
                Action::Redact { guest, bytes } => {
                    self.with_end(guest, Side::Client, polling, |end| end.send(bytes));
                }
                Action::Record(record) => self.observer.record(record),
                Action::Prompt(approval) => self.ask(approval),
                Action::Withdraw(id) => self.questions.iter().for_each(|questions| questions.withdraw(id)),
                Action::Open(guest) => self.open(guest),
                Action::Close { guest, side, reason } => self.close(guest, side, &reason),
                Action::SavePins(definitions) => self.save_pins(&definitions),
                Action::Exit(ending) => {
                    self.retire_prepared(None);
                    self.ending = Some(ending);
                }
            }
        }
    }

    fn with_end(
        &mut self,
        guest: GuestId,
        side: Side,
        polling: Option<GuestId>,
        action: impl FnOnce(&mut dyn End),
    ) -> Option<()> {
        let lane = self.lanes.get_mut(&guest)?;
        action(lane.end(side).as_deref_mut()?);
        if polling != Some(guest) {
            lane.waker.wake_by_ref();
        }
        Some(())
    }

    fn add_lane(&mut self, guest: GuestId, client: Option<Box<dyn End>>) -> &mut Lane {
        self.admitted = self.admitted.max(guest.0);
        let lane = Lane::new(client, self.woken.waker(Key::Lane(guest)), self.max_message);
        self.lanes.entry(guest).or_insert(lane)
    }

    fn open(&mut self, guest: GuestId) {
        if let Some(applicant) = self.applicant.take() {
            self.add_lane(guest, Some(Box::new(Tunnel::accepted(applicant.accept(), self.may_return))));
        }
        if let Some(lane) = self.lanes.get_mut(&guest) {
            (lane.server, lane.is_server_lost) = (Some(self.servers.open()), false);
            lane.waker.wake_by_ref();
        }
    }

    fn close(&mut self, guest: GuestId, side: Side, reason: &Closure) {
        if let Some(applicant) = self.applicant.take_if(|_| guest.0 > self.admitted) {
            return applicant.refuse(close_reason(reason, self.may_return));
        }
        self.with_end(guest, side, None, |end| end.close(reason));
        let will_report = |lane: &Lane| lane.server.is_some() && !lane.is_server_lost;
        if side == Side::Server && !self.lanes.get(&guest).is_some_and(will_report) {
            // Between two sessions there is no end to report back.
            let event = GuestEvent::ServerEnded(Loss::new(reason.to_string()));
            self.engine.handle_event(self.clock.now(), Event::Guest(guest, event));
        }
    }

    fn retire_prepared(&mut self, signal: Option<mcpwire_sandbox::Signal>) {
        if let Some(mut server) = self.servers.take_prepared() {
            server.close(&Closure::Ended(Ending::Operator));
            signal.into_iter().for_each(|signal| server.signal(signal));
            self.add_lane(NOBODY, None).server = Some(server);
        }
    }

    fn ask(&mut self, approval: Approval) {
        let id = approval.id;
        if !self.questions.as_mut().is_some_and(|questions| questions.ask(approval)) {
            self.engine.handle_event(self.clock.now(), Event::Answered(id, Answer::No));
        }
    }

    fn save_pins(&mut self, definitions: &Definitions) {
        if let Some(Err(error)) = self.pin_store.as_mut().map(|store| store(definitions)) {
            self.observer.notice(Severity::Warning, error);
        }
    }

    fn record(&mut self, guest: Option<GuestId>, fact: Fact) {
        self.observer.record(Record { at: wall_time(), guest, fact });
    }
}

fn random_seed() -> u128 {
    let mut seed = [0; 16];
    getrandom::fill(&mut seed).expect("the system has a random source");
    u128::from_le_bytes(seed)
}
