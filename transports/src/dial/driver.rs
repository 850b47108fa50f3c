//! The task that gives a [`Race`] its sockets, its clock, its DHT client and its connections.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mainline::MutableItem;
use smol::channel::{Receiver, Sender};
use smol::future::or;
use smol::stream::StreamExt;
use smol::{Task, Timer};

use super::hole_punch::Local;
use super::race::{Action, Race, Settings};
use super::route::{Failure, Route};
use super::{Progress, Shared};
use crate::ip::{Scope, interfaces};
use crate::nat::SocketId;
use crate::nat::sockets::{Received, Sockets};
use crate::task::spawn;
use crate::ticket::Purpose;
use crate::timer::within;
use crate::transport::noise::{Target, UnwantedHint, WrongHost};
use crate::transport::quic::{self, Endpoint};
use crate::transport::{Connection, Path, tcp};
use crate::{CloseReason, Ticket, Transport, relay};

/// One attempt. Retransmissions slow down, so a fresh attempt notices a returning network sooner.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);

/// A connection on which the host has proved itself, or why there will be none.
type Finish = Result<(Route, Connection), Option<CloseReason>>;

/// A race in progress. It ends when this is dropped.
pub(crate) struct Racing {
    race: Rc<RefCell<Race>>,
    events: Sender<Event>,
    finishers: Receiver<Finish>,
    _task: Task<()>,
}

/// What a race is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Session,
    /// Only to find the record and leave a punch request. Nothing is dialled.
    Netcheck,
}

enum Event {
    Datagram(Received),
    Record(MutableItem),
    SearchEnded { tickets: Vec<Ticket>, any_node_answered: bool },
    Failed(Route, Failure),
    Timeout,
}

struct Driver {
    dialer: Rc<Shared>,
    goal: Goal,
    sockets: Sockets,
    events: Sender<Event>,
    finishers: Sender<Finish>,
    tasks: Vec<Task<()>>,
}

impl Racing {
    pub(super) fn start(dialer: Rc<Shared>, goal: Goal) -> Self {
        let config = &dialer.config;
        let scope = config.bootstrap.serves(&config.transport).then(|| config.bootstrap.scope());
        let mut sockets = Sockets::new(Ipv4Addr::UNSPECIFIED.into());
        // On loopback there is no NAT to punch.
        let punches = |scope: &Scope| *scope != Scope::Loopback || goal == Goal::Netcheck;
        let settings = Settings {
            ticket: dialer.ticket,
            scope,
            routes: dialer.known_routes(),
            record: dialer.record.borrow().clone(),
            shared_record: dialer.shared_record.borrow().clone(),
            local: scope.filter(punches).and_then(|scope| bind(&mut sockets, scope).ok()),
            awaits_restart: dialer.has_connected.get(),
        };
        let race = Rc::new(RefCell::new(Race::new(Instant::now(), settings, fastrand::Rng::new())));
        let ((events, inbox), (finish, finishers)) = (smol::channel::unbounded(), smol::channel::unbounded());
        let driver =
            Driver { dialer, goal, sockets, events: events.clone(), finishers: finish, tasks: Vec::new() };
        Self { _task: spawn(driver.run(race.clone(), inbox)), race, events, finishers }
    }

    /// The next connection. The race goes on.
    pub async fn next(&self) -> Finish {
        self.finishers.recv().await.expect("the race holds a sender")
    }

    /// Says that the host did not answer on the connection of `route`.
    pub fn retry(&self, route: Route) {
        let _ = self.events.try_send(Event::Failed(route, Failure::NoWelcome));
    }

    /// The next connection that is not relayed.
    pub async fn first_direct(self) -> Connection {
        self.race.borrow_mut().stop_relays();
        loop {
            if let Ok((Route::Direct(_) | Route::Punched(..), connection)) = self.next().await {
                return connection;
            }
        }
    }

    pub fn progress(&self) -> Progress {
        self.race.borrow().progress()
    }
}

fn bind(sockets: &mut Sockets, scope: Scope) -> io::Result<Local> {
    let mut local = Local { interfaces: interfaces(), ..Local::default() };
    for (index, port) in local.ports.iter_mut().enumerate() {
        *port = sockets.bind(SocketId::V4(index), scope.local_ip().into())?;
    }
    if scope != Scope::Loopback {
        local.ipv6_port = sockets.bind(SocketId::V6, Ipv6Addr::UNSPECIFIED.into()).ok();
    }
    Ok(local)
}

impl Driver {
    async fn run(mut self, race: Rc<RefCell<Race>>, inbox: Receiver<Event>) {
        loop {
            let deadline = {
                let race = &mut *race.borrow_mut();
                while let Some(action) = race.poll_action() {
                    if matches!(action, Action::Search { .. }) {
                        race.handle_interfaces(&interfaces());
                    }
                    self.perform(action);
                }
                race.poll_timeout()
            };
            smol::future::yield_now().await;
            let timeout = async {
                deadline.map_or_else(Timer::never, Timer::at).await;
                Event::Timeout
            };
            let datagram = async { Event::Datagram(self.sockets.receive().await) };
            let event =
                or(async { inbox.recv().await.expect("we hold a sender") }, or(timeout, datagram)).await;
            let (race, now) = (&mut *race.borrow_mut(), Instant::now());
            match event {
                Event::Datagram((socket, from, bytes)) => race.handle_datagram(now, socket, from, &bytes),
                Event::Record(item) => race.handle_record(now, item),
                Event::SearchEnded { tickets, any_node_answered } => {
                    race.handle_search_end(&tickets, any_node_answered)
                }
                Event::Failed(route, failure) => race.handle_failure(now, route, failure),
                Event::Timeout => race.handle_timeout(now),
            }
        }
    }

    fn perform(&mut self, action: Action) {
        let (dialer, events) = (self.dialer.clone(), self.events.clone());
        match action {
            Action::Send(transmit) => self.sockets.send(&transmit),
            Action::Search { tickets, stalls } => self.start(async move {
                let any_node_answered = search(&dialer, &tickets, stalls, &events).await;
                let _ = events.try_send(Event::SearchEnded { tickets, any_node_answered });
            }),
            Action::Connect(_) if self.goal == Goal::Netcheck => {}
            Action::Connect(route) => {
                let hole = match route {
                    Route::Punched(socket, _) => self.sockets.endpoint(socket, None).ok(),
                    _ => None,
                };
                let finishers = self.finishers.clone();
                self.start(async move {
                    match connect(&dialer, &route, hole).await {
                        Ok(connection) => _ = finishers.try_send(Ok((route, connection))),
                        Err(failure) => _ = events.try_send(Event::Failed(route, failure)),
                    }
                });
            }
            Action::Keep(ticket, item) => dialer.keep_record(&ticket, item),
            Action::GiveUp(reason) => _ = self.finishers.try_send(Err(reason)),
        }
    }

    fn start(&mut self, work: impl Future<Output = ()> + 'static) {
        self.tasks.retain(|task| !task.is_finished());
        self.tasks.push(spawn(work));
    }
}

/// Passes on each copy of the records, and returns whether any node answered.
async fn search(dialer: &Rc<Shared>, tickets: &[Ticket], stalls: usize, events: &Sender<Event>) -> bool {
    let Ok(client) = dialer.dht.client(stalls).await else { return false };
    let search_one = |ticket: &Ticket| {
        let mut items = client.get(&ticket.blinded(Purpose::Record));
        let (dialer, client, events) = (dialer.clone(), client.clone(), events.clone());
        spawn(async move {
            let mut is_first = true;
            while let Some(item) = items.next().await {
                let _ = events.try_send(Event::Record(item));
                // The race may well be over before the search is.
                if std::mem::take(&mut is_first) {
                    dialer.dht.remember(&client).await;
                }
            }
        })
    };
    for search in Vec::from_iter(tickets.iter().map(search_one)) {
        search.await;
    }
    dialer.dht.remember(&client).await
}

async fn connect(dialer: &Shared, route: &Route, hole: Option<Endpoint>) -> Result<Connection, Failure> {
    let ticket = &dialer.ticket;
    let mut relayed = None;
    if let Route::Relay(name, scope) = route {
        let connector = &dialer.config.connector;
        let confined = scope.map(|scope| connector.confined(move |address| scope.allows_peer(address)));
        let stream = relay::client::call(name, confined.as_ref().unwrap_or(connector), ticket).await;
        relayed = Some(stream.map_err(|error| Failure::Other(error.to_string()))?);
    }
    let target =
        Target { ticket: *ticket, needs_hint: dialer.is_invitation() && !dialer.withholds_hint.get() };
    let handshake = async {
        match (route, &dialer.config.transport, hole, relayed) {
            (Route::Relay(name, _), _, _, Some(stream)) => {
                Connection::initiate(stream, target, Path::Relay(name.clone())).await
            }
            (&Route::Punched(_, address), _, Some(endpoint), _) => {
                let mut connection = endpoint.connect(address, target).await?;
                connection.path = Path::Punched(address);
                Ok(connection)
            }
            (Route::Memory, Transport::Memory(network), ..) => {
                Connection::initiate(network.connect().await?, target, Path::Memory).await
            }
            (&Route::Direct(address), Transport::Tcp, ..) => {
                Connection::initiate(tcp::connect(address).await?, target, Path::Tcp(address)).await
            }
            (&Route::Direct(address), ..) => endpoint_facing(address)?.connect(address, target).await,
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    };
    match within(DIAL_TIMEOUT, handshake).await {
        Some(Ok(connection)) => Ok(connection),
        Some(Err(error)) if WrongHost::caused(&error) => Err(Failure::WrongHost),
        Some(Err(error)) if UnwantedHint::caused(&error) => {
            dialer.withholds_hint.set(true);
            Err(Failure::Other(error.to_string()))
        }
        _ => Err(Failure::Other("the handshake failed".into())),
    }
}

/// Each direct attempt has a socket of its own: a NAT that saw one fail may treat that port differently.
fn endpoint_facing(address: SocketAddr) -> io::Result<Endpoint> {
    let local: IpAddr = match (address, address.ip().is_loopback()) {
        (SocketAddr::V4(_), true) => Ipv4Addr::LOCALHOST.into(),
        (SocketAddr::V4(_), false) => Ipv4Addr::UNSPECIFIED.into(),
        (SocketAddr::V6(_), true) => Ipv6Addr::LOCALHOST.into(),
        (SocketAddr::V6(_), false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    Endpoint::new(quic::bind(SocketAddr::new(local, 0))?, None)
}
