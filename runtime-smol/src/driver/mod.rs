//! The one loop behind every command: events into the engine, and its actions out.

mod connection;
#[cfg(test)]
mod tests;
mod wakers;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use mcpwire_engine::record::{RecordKind, Severity};
use mcpwire_engine::{
    Action, CloseReason, ConnectionEvent, ConnectionId, Engine, Event, ExitReason, Record, Save, Settings,
    Side,
};
use mcpwire_sandbox::Signal;
use mcpwire_transports::timer::Deadline;
use smol::channel::{Receiver, Sender};
use smol::stream::StreamExt;

use self::connection::Connection;
use self::wakers::Woken;
use crate::clock::{Clock, wall_time};
use crate::endpoints::{Endpoint, EndpointEvent, Listener, ListenerEvent, Servers};
use crate::operator::{OperatorLine, Order, Question};
use crate::signals::{self, Signals};

/// Events taken from one connection before the others get their turn.
const TURN: usize = 16;

/// Everything that is plugged into one run of the driver.
pub struct Wiring<'a> {
    /// Whom the engine trusts.
    pub settings: Settings,
    /// What the engine is told before any client comes: at least one [`Event::Grant`].
    pub setup: Vec<Event>,
    /// Where clients come from.
    pub listener: &'a mut dyn Listener,
    /// Where servers come from.
    pub servers: &'a mut dyn Servers,
    /// Who takes the records.
    pub sink: &'a mut dyn RecordSink,
    /// Where pins and quotas are kept.
    pub store: &'a mut dyn Store,
    /// The signals that end the run.
    pub signals: &'a mut Signals,
    /// Who answers prompts and gives orders, if anyone.
    pub operator: Option<OperatorLine>,
}

/// Takes the stream of records. It is called on the data path, so it only queues them.
pub trait RecordSink {
    /// Takes one record, whether or not there is room.
    fn record(&mut self, record: Record);

    /// Ready while the queue has room. Until then the driver reads no more messages.
    fn poll_room(&mut self, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    /// Ready when the sink stops being able to keep records (`true`), or can again. See [`Event::RecordFull`].
    fn poll_full(&mut self, _cx: &mut Context<'_>) -> Poll<bool> {
        Poll::Pending
    }

    /// Takes something that the operator should know, as of now.
    fn notice(&mut self, severity: Severity, text: String) {
        self.record(Record::new(wall_time(), RecordKind::Notice(severity, text)));
    }
}

/// Keeps what has to outlive the process.
pub trait Store {
    /// Stores it so that it survives a crash of this process, or says why it could not, and what to do.
    fn save(&mut self, save: Save) -> Result<(), String>;
}

/// Runs until the engine has ended and every server is gone. Call it under [`block_on`](crate::block_on).
pub async fn drive(wiring: Wiring<'_>) -> ExitReason {
    let mut driver = Driver::new(wiring);
    let mut keys = Vec::new();
    smol::future::poll_fn(|cx| driver.poll(cx, &mut keys)).await
}

#[derive(Clone, Copy)]
enum Key {
    /// Signals, the operator, the timer and arrivals.
    Control,
    Connection(ConnectionId),
}

struct Driver<'a> {
    engine: Engine,
    clock: Clock,
    max_message: usize,
    connections: BTreeMap<ConnectionId, Connection>,
    listener: &'a mut dyn Listener,
    servers: &'a mut dyn Servers,
    sink: &'a mut dyn RecordSink,
    store: &'a mut dyn Store,
    signals: &'a mut Signals,
    questions: Option<Sender<Question>>,
    orders: Option<Pin<Box<Receiver<Order>>>>,
    woken: Woken<Key>,
    control: Waker,
    timeout: Deadline,
    /// Whether some connection waits for the sink to have room.
    is_stalled: bool,
    /// The connections that wait for memory.
    paused: BTreeSet<ConnectionId>,
    events: u64,
    /// Set once something could not be stored, after which nobody is welcomed.
    save_failure: Option<CloseReason>,
    exit: Option<ExitReason>,
}

impl<'a> Driver<'a> {
    fn new(wiring: Wiring<'a>) -> Self {
        let Wiring { settings, setup, listener, servers, sink, store, signals, operator } = wiring;
        let (clock, woken) = (Clock::start(), Woken::new());
        let (questions, orders) = operator.map(|line| (line.questions, Box::pin(line.orders))).unzip();
        let mut driver = Self {
            max_message: settings.max_message,
            engine: Engine::new(settings, random_seed(), clock.now()),
            clock,
            connections: BTreeMap::new(),
            listener,
            servers,
            sink,
            store,
            signals,
            questions,
            orders,
            control: woken.waker(Key::Control),
            woken,
            timeout: Deadline::default(),
            is_stalled: false,
            paused: BTreeSet::new(),
            events: 0,
            save_failure: None,
            exit: None,
        };
        driver.servers.prepare();
        let nobody = driver.orders.is_none().then_some(Event::OperatorLeft);
        setup.into_iter().chain(nobody).for_each(|event| driver.handle(event, None));
        driver
    }

    fn poll(&mut self, cx: &mut Context<'_>, keys: &mut Vec<Key>) -> Poll<ExitReason> {
        self.woken.take(keys, cx.waker());
        for key in keys.drain(..) {
            match key {
                Key::Control => self.poll_control(),
                Key::Connection(id) => self.poll_connection(id),
            }
        }
        if let Some(reason) = self.exit.take_if(|_| self.connections.is_empty()) {
            return Poll::Ready(reason);
        }
        if self.engine.poll_timeout().is_some_and(|at| self.timeout.no_later_than(self.clock.instant(at))) {
            self.control.wake_by_ref();
        }
        Poll::Pending
    }

    fn poll_control(&mut self) {
        let waker = self.control.clone();
        let cx = &mut Context::from_waker(&waker);
        if let Poll::Ready(event) = self.listener.poll_event(cx) {
            self.accept(event);
            // Starting a server takes time, so between two arrivals the connections that are here get a turn.
            waker.wake_by_ref();
        }
        while let Poll::Ready(signal) = self.signals.poll_next(cx) {
            self.pass_signal(signal);
        }
        while let Some(Poll::Ready(order)) = self.orders.as_mut().map(|orders| orders.poll_next(cx)) {
            self.orders.take_if(|_| order.is_none());
            self.handle(order.map_or(Event::OperatorLeft, Order::into_event), None);
        }
        while let Poll::Ready(kind) = self.servers.poll_record(cx) {
            self.handle(Event::Report(kind), None);
        }
        while let Poll::Ready(is_full) = self.sink.poll_full(cx) {
            self.handle(Event::RecordFull(is_full), None);
        }
        if self.timeout.take_passed(cx) {
            self.handle(Event::Timeout, None);
            std::mem::take(&mut self.paused).into_iter().for_each(|id| self.poll_connection(id));
        }
        if self.is_stalled && self.sink.poll_room(cx).is_ready() {
            self.is_stalled = false;
            // Longest waiting first, or one that floods would take all the room each time.
            let mut waiting: Vec<_> =
                self.connections.iter().map(|(&id, waiting)| (waiting.served_at, id)).collect();
            waiting.sort_unstable();
            waiting.into_iter().for_each(|(_, id)| self.poll_connection(id));
        }
    }

    fn accept(&mut self, event: ListenerEvent) {
        match event {
            ListenerEvent::Incoming(arrival, incoming) => {
                let admitted = self.engine.admit(self.clock.now(), arrival);
                if let Ok(id) = admitted {
                    self.add_connection(id);
                }
                // The welcome waits for these, since one may bind the client's device.
                self.take_actions(None);
                let admitted = admitted.and_then(|id| self.save_failure.clone().map_or(Ok(id), Err));
                match admitted.map(|id| self.connections.get_mut(&id)) {
                    Ok(Some(connection)) => connection.client = Some(incoming.accept()),
                    Ok(None) => {}
                    Err(reason) => incoming.refuse(&reason),
                }
            }
            ListenerEvent::Changed(event) => self.handle(event, None),
            ListenerEvent::Notice(severity, text) => self.sink.notice(severity, text),
        }
    }

    fn pass_signal(&mut self, signal: Signal) {
        let exit_reason = signals::exit_reason(signal);
        if exit_reason.is_some() {
            self.retire_prepared();
        }
        for connection in self.connections.values_mut() {
            connection
                .client
                .iter_mut()
                .chain(&mut connection.server)
                .for_each(|endpoint| endpoint.signal(signal));
            connection.waker.wake_by_ref();
        }
        exit_reason.into_iter().for_each(|reason| self.handle(Event::Stop(reason), None));
    }

    fn poll_connection(&mut self, id: ConnectionId) {
        for turn in 0.. {
            self.is_stalled =
                self.is_stalled || self.sink.poll_room(&mut Context::from_waker(&self.control)).is_pending();
            let Some(connection) = self.connections.get_mut(&id) else { return };
            if turn == TURN {
                return connection.waker.wake_by_ref();
            }
            let has_memory = || {
                let may_read = self.engine.may_read(self.clock.now(), id);
                self.paused.extend((!may_read).then_some(id));
                may_read
            };
            let Some((side, event)) = connection.poll_event(!self.is_stalled, has_memory) else {
                return connection
                    .server
                    .iter_mut()
                    .for_each(|server| server.set_urgent(self.engine.is_waiting(id)));
            };
            self.events += 1;
            connection.served_at = self.events;
            let event = match (event, side) {
                (EndpointEvent::Data(bytes), _) => ConnectionEvent::Bytes(side, bytes),
                (EndpointEvent::Lost(error), Side::Client) => ConnectionEvent::ClientLeft(error.message),
                (EndpointEvent::Lost(error), Side::Server) => ConnectionEvent::ServerEnded(error),
                (EndpointEvent::Other(event), _) => event,
                (EndpointEvent::Warning(text), _) => {
                    self.sink.notice(Severity::Warning, text);
                    continue;
                }
                (EndpointEvent::Done, _) => {
                    *connection.endpoint(side) = None;
                    if connection.client.is_none() && connection.server.is_none() {
                        self.connections.remove(&id);
                    }
                    if self.connections.is_empty() && self.exit.is_none() {
                        self.servers.prepare();
                    }
                    continue;
                }
            };
            self.handle(Event::Connection(id, event), Some(id));
        }
    }

    /// Hands the engine one event, and does all that follows. `polling` is a connection that needs no waking.
    fn handle(&mut self, event: Event, polling: Option<ConnectionId>) {
        self.engine.handle_event(self.clock.now(), event);
        self.take_actions(polling);
    }

    fn take_actions(&mut self, polling: Option<ConnectionId>) {
        while let Some(action) = self.engine.poll_action() {
            match action {
                Action::Forward(message) | Action::Block(message) | Action::Redact(message) => {
                    self.with_endpoint(message.connection, message.to, polling, |endpoint| {
                        endpoint.send(message)
                    });
                }
                Action::Close { connection, side, reason } => {
                    self.with_endpoint(connection, side, None, |endpoint| endpoint.close(&reason));
                }
                Action::Open { connection, server } => {
                    if let Some(connection) = self.connections.get_mut(&connection) {
                        connection.server = Some(self.servers.open(&server));
                        connection.waker.wake_by_ref();
                    }
                }
                Action::Prompt(approval) => self.ask(Question::Ask(approval)),
                Action::Withdraw(id) => self.ask(Question::Withdraw(id)),
                Action::Save(save) => {
                    if let Err(cause) = self.store.save(save) {
                        self.save_failure = Some(CloseReason::Ended(ExitReason::SaveFailed(cause.clone())));
                        self.engine.handle_event(self.clock.now(), Event::SaveFailed(cause));
                    }
                }
                Action::Record(record) => self.sink.record(record),
                Action::Exit(reason) => {
                    self.retire_prepared();
                    self.exit = Some(reason);
                }
            }
        }
    }

    fn with_endpoint(
        &mut self,
        id: ConnectionId,
        side: Side,
        polling: Option<ConnectionId>,
        action: impl FnOnce(&mut dyn Endpoint),
    ) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if let Some(endpoint) = connection.endpoint(side) {
            action(endpoint.as_mut());
        }
        if polling != Some(id) {
            connection.waker.wake_by_ref();
        }
    }

    fn add_connection(&mut self, id: ConnectionId) -> &mut Connection {
        let connection = Connection::new(self.woken.waker(Key::Connection(id)), self.max_message);
        self.connections.entry(id).or_insert(connection)
    }

    /// Sees the servers that were prepared and never used to their end, under ids that the engine never gives out.
    fn retire_prepared(&mut self) {
        while let Some(server) = self.servers.close_prepared() {
            self.events += 1;
            self.add_connection(ConnectionId(u64::MAX - self.events)).server = Some(server);
        }
    }

    fn ask(&self, question: Question) {
        // If the operator has gone, the end of the orders says so.
        let _ = self.questions.as_ref().map(|questions| questions.try_send(question));
    }
}

fn random_seed() -> u128 {
    let mut seed = [0; 16];
    getrandom::fill(&mut seed).expect("the system has a random source");
    u128::from_le_bytes(seed)
}
