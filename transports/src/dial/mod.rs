//! The guest: it finds the host of a ticket, by whichever path answers first.

mod driver;
pub(crate) mod hole_punch;
mod progress;
pub(crate) mod race;
mod requester;
pub(crate) mod route;

use std::cell::{Cell, OnceCell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use mainline::MutableItem;

use crate::device::DeviceKey;
use crate::discovery::cache::Hints;
use crate::discovery::client::Dht;
use crate::discovery::record::Record;
use crate::link::{Frame, Hello, Resume, Welcome};
use crate::timer::within;
use crate::transport::noise::Handshake;
use crate::transport::{Connection, Path};
use crate::{CloseReason, DialConfig, Session, Ticket, Transport, session};
pub(crate) use driver::{Goal, Racing};
pub use progress::Progress;
pub(crate) use progress::{Lookup, Punch};
use route::Route;

const WELCOME_TIMEOUT: Duration = Duration::from_secs(5);
/// With the hello, this fits into the 16 KiB that a host takes from a peer that it has not yet admitted.
const MAX_EARLY_DATA: usize = 8 << 10;

/// Which session a hello asks for.
pub(crate) enum Opening {
    /// A new one, whose first message may follow at once.
    New(Option<Bytes>),
    Resume(Resume),
}

/// What a host says to a hello.
pub(crate) type Answer = Result<(Connection, Welcome), CloseReason>;

/// Reaches one host, as often as needed.
#[derive(Clone)]
pub struct Dialer(Rc<Shared>);

/// What one race leaves for the next, which tries it before the DHT has answered.
struct Shared {
    ticket: Ticket,
    config: DialConfig,
    hints: Hints,
    dht: Rc<Dht>,
    record: RefCell<Option<MutableItem>>,
    shared_record: RefCell<Option<MutableItem>>,
    address: Cell<Option<SocketAddr>>,
    has_connected: Cell<bool>,
    /// Whether a hint that was sent unasked has spoiled a handshake.
    withholds_hint: Cell<bool>,
    offered: RefCell<Vec<String>>,
    /// Loaded when a host first shows that the ticket is an invitation. An error says why there is none.
    device: OnceCell<Result<DeviceKey, String>>,
}

/// Why there is no session.
#[derive(Debug, Clone, thiserror::Error)]
pub enum DialError {
    /// The host said no, in person or in its last record.
    #[error("{0}")]
    Refused(CloseReason),
    /// The host was not reached. The text says how far the attempt got, and what to try.
    #[error("{0}")]
    Unreachable(Box<Progress>),
    /// The invitation admits only known devices, and this one cannot keep a key, for the reason given.
    #[error("this invitation needs a device key: {0}")]
    NoDeviceKey(String),
}

impl Dialer {
    /// Nothing is sent before [`connect`](Self::connect).
    pub fn new(ticket: Ticket, config: DialConfig) -> Self {
        let hints = Hints(config.cache.clone());
        let record = hints.record(&ticket);
        let pointer = record.as_ref().and_then(|item| Record::open(&ticket, item.value())?.pointer);
        Self(Rc::new(Shared {
            dht: Dht::new(config.bootstrap.clone(), hints.clone()),
            record: record.into(),
            shared_record: pointer.and_then(|shared| hints.record(&shared)).into(),
            address: hints.address(&ticket).into(),
            has_connected: Cell::new(false),
            withholds_hint: Cell::new(false),
            offered: RefCell::default(),
            device: OnceCell::new(),
            ticket,
            config,
            hints,
        }))
    }

    /// Starts a new session, trying every path again and again until `timeout` is over. If the relay is
    /// first, the session starts there, and moves when a direct path appears.
    pub async fn connect(&self, timeout: Duration) -> Result<Session, DialError> {
        self.connect_with(timeout, &OnceCell::new()).await
    }

    /// The same, for a session that begins with `first`, if that is set before this returns.
    ///
    /// If it is short and set in time, it goes out behind the hello, which saves a round trip. A hello that gets no
    /// answer is sent again on another connection, so the host may see the message in more than one session: it must
    /// be harmless to repeat.
    pub async fn connect_with(
        &self,
        timeout: Duration,
        first: &OnceCell<Bytes>,
    ) -> Result<Session, DialError> {
        let (race, mut was_early) = (self.race(Goal::Session), false);
        let opening = || {
            let early = first.get().filter(|bytes| bytes.len() <= MAX_EARLY_DATA);
            was_early = early.is_some();
            Opening::New(early.cloned())
        };
        let answer = within(timeout, self.reach(&race, opening)).await.flatten();
        let answer = answer.ok_or_else(|| DialError::Unreachable(Box::new(race.progress())))?;
        let (connection, welcome) = answer.map_err(|reason| self.0.explain(reason))?;
        let (session, _) = session::start(connection, welcome, Some((self.clone(), race)), drop);
        match first.get().cloned() {
            Some(bytes) if was_early => session.sent_early(bytes),
            Some(bytes) => session.send(bytes),
            None => {}
        }
        Ok(session)
    }

    /// The names of the servers that this invitation may see. `None` for the ticket of an open share, whose
    /// one server has no name. No session is started.
    pub async fn servers(&self, timeout: Duration) -> Result<Option<Vec<String>>, DialError> {
        let race = self.race(Goal::Session);
        let ask = async {
            loop {
                let (route, connection) = match race.next().await {
                    Ok(finisher) => finisher,
                    Err(reason) => return reason.map(Err),
                };
                if !connection.handshake.is_invitation {
                    return Some(Ok(None));
                }
                match self.say_hello(connection, Opening::New(None), Some(String::new())).await {
                    Some(Err(CloseReason::ChooseServer { offered })) => return Some(Ok(Some(offered))),
                    Some(answer) => return Some(answer.map(|_| None)),
                    None => race.retry(route),
                }
            }
        };
        let answer = within(timeout, ask).await.flatten();
        let answer = answer.ok_or_else(|| DialError::Unreachable(Box::new(race.progress())))?;
        answer.map_err(|reason| self.0.explain(reason))
    }

    /// The servers that the host has told this dialer to choose from, if it has.
    pub fn offered(&self) -> Vec<String> {
        self.0.offered.borrow().clone()
    }

    pub(crate) fn race(&self, goal: Goal) -> Racing {
        Racing::start(self.0.clone(), goal)
    }

    /// Whether there is any route to try besides a relay.
    pub(crate) fn may_go_direct(&self) -> bool {
        let config = &self.0.config;
        config.bootstrap.serves(&config.transport) || !config.peer_addresses.is_empty()
    }

    /// Goes on until the host answers a hello with what `opening` gives. `None` if every path leads to
    /// somebody else.
    pub(crate) async fn reach(&self, race: &Racing, mut opening: impl FnMut() -> Opening) -> Option<Answer> {
        loop {
            let (route, connection) = match race.next().await {
                Ok(finisher) => finisher,
                Err(reason) => return reason.map(Err),
            };
            match self.greet(connection, opening()).await {
                Some(answer) => return Some(answer),
                None => race.retry(route),
            }
        }
    }

    /// Says hello. `None` if the host does not answer.
    pub(crate) async fn greet(&self, connection: Connection, opening: Opening) -> Option<Answer> {
        self.say_hello(connection, opening, self.0.config.server.clone()).await
    }

    async fn say_hello(
        &self,
        mut connection: Connection,
        opening: Opening,
        server: Option<String>,
    ) -> Option<Answer> {
        let punched = matches!(connection.path, Path::Punched(_));
        let Handshake { is_invitation, hash, .. } = connection.handshake;
        let key = if is_invitation { self.0.device_key().await } else { None };
        let device = key.map(|key| key.prove(&hash));
        let (resume, early) = match opening {
            Opening::New(early) => (None, early),
            Opening::Resume(claim) => (Some(claim), None),
        };
        connection.queue(&Frame::Hello(Hello { punched, resume, server, device, ..Hello::default() }));
        early.into_iter().for_each(|bytes| connection.queue(&Frame::Data(bytes)));
        Some(match within(WELCOME_TIMEOUT, connection.exchange()).await?? {
            Frame::Welcome(welcome) => {
                self.0.keep_path(&connection.path);
                Ok((connection, welcome))
            }
            Frame::Close(reason) => {
                if let CloseReason::ChooseServer { offered } = &reason {
                    self.0.offered.replace(offered.clone());
                }
                Err(reason)
            }
            _ => Err(CloseReason::Protocol("no welcome".into())),
        })
    }
}

impl Shared {
    async fn device_key(&self) -> Option<&DeviceKey> {
        if self.device.get().is_none() {
            let store = self.config.device.clone()?;
            let seed = smol::unblock(move || store.seed()).await.map_err(|error| error.to_string());
            let _ = self.device.set(seed.map(|seed| DeviceKey::new(&seed, &self.ticket)));
        }
        self.device.get()?.as_ref().ok()
    }

    /// Whether the ticket seems to be an invitation, by its record or by an earlier handshake.
    fn is_invitation(&self) -> bool {
        self.shared_record.borrow().is_some() || self.device.get().is_some()
    }

    /// The host cannot know why a guest showed no device.
    fn explain(&self, reason: CloseReason) -> DialError {
        match (reason, self.device.get()) {
            (CloseReason::OtherDevice, Some(Err(cause))) => DialError::NoDeviceKey(cause.clone()),
            (reason, _) => DialError::Refused(reason),
        }
    }

    fn known_routes(&self) -> Vec<Route> {
        let DialConfig { transport, bootstrap, peer_addresses, relay, .. } = &self.config;
        let last = self
            .address
            .get()
            .filter(|address| bootstrap.serves(transport) && bootstrap.scope().allows_peer(*address));
        let direct = peer_addresses.iter().copied().chain(last).map(Route::Direct);
        let relay = relay.clone().map(|name| Route::Relay(name, None));
        direct
            .chain(relay)
            .chain(matches!(transport, Transport::Memory(_)).then_some(Route::Memory))
            .collect()
    }

    fn keep_record(&self, ticket: &Ticket, item: MutableItem) {
        let kept = if *ticket == self.ticket { &self.record } else { &self.shared_record };
        if kept.borrow().as_ref() != Some(&item) && !self.config.bootstrap.is_loopback() {
            self.hints.store_record(ticket, &item);
        }
        kept.replace(Some(item));
    }

    fn keep_path(&self, path: &Path) {
        self.has_connected.set(true);
        if let &Path::Quic(address) = path
            && self.address.replace(Some(address)) != Some(address)
            && !address.ip().is_loopback()
        {
            self.hints.store_address(&self.ticket, address);
        }
    }
}
